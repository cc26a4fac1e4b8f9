//! What the plots of small runs contain.

use super::axis::Scale;
use super::figure::Chart;
use super::rows::RowValue;
use super::*;
use crate::{Experiment, ExperimentRunner, Workbench};

fn summarize(experiment: &str) -> Summary {
    let runner = ExperimentRunner::new(Workbench::default()).with_thread_count(1);
    runner.run(&Experiment::parse(experiment).unwrap()).unwrap().summary
}

fn find_figure(summary: &Summary, options: &PlotOptions, name: &str) -> Figure {
    build_figures(summary, options).into_iter().find(|figure| figure.name == name).unwrap()
}

#[test]
fn a_numeric_sweep_is_sorted_and_to_scale_with_error_bars_over_seeds() {
    let summary = summarize("inputs = ['gen:random:size=80']\nsweep = { regs = '12,6,8', seed = '1..3' }");
    let Chart::Xy(chart) = find_figure(&summary, &PlotOptions::default(), "sweep-regs-cost").chart else {
        panic!()
    };
    assert_eq!(chart.x.scale, Scale::Linear);
    for series in &chart.series {
        assert_eq!(Vec::from_iter(series.points.iter().map(|point| point.0)), [6.0, 8.0, 12.0]);
        for &(x, y) in &series.points {
            assert!(series.error_bars.iter().any(|&(bar_x, low, high)| bar_x == x && low < y && y < high));
        }
    }
}

#[test]
fn bars_include_saves_and_restores_and_cost_bars_add_up_to_the_ratio() {
    let summary = summarize("inputs = ['sample:parser']\nallocators = ['linear', 'greedy']");
    for name in ["costs", "counts", "counts-weighted"] {
        let figure = find_figure(&summary, &PlotOptions::default(), name);
        let svg = figure.render_svg().unwrap();
        assert!(svg.contains("saves") && svg.contains("restores"));
        let Chart::Rows(chart) = figure.chart else { panic!() };
        let RowValue::Bar(parts) = &chart.groups[0].rows[1].value else { panic!() };
        assert!(parts[2] > 0.0 && parts[3] > 0.0, "{name}: {parts:?}");
        let difference = parts.iter().sum::<f64>() - summary.overall["greedy"].cost_ratio.get().unwrap();
        assert!(name != "costs" || difference.abs() < 1e-9, "{difference}");
    }
}

#[test]
fn no_series_covers_another_or_the_reference_line() {
    let summary =
        summarize("inputs = ['sample:parser']\nallocators = ['greedy', 'linear', 'greedy:preset=llvm']");
    let Chart::Xy(scatter) = find_figure(&summary, &PlotOptions::default(), "cost-vs-baseline").chart else {
        panic!()
    };
    assert!(scatter.has_panels && scatter.series.len() == 2);
    let svg = find_figure(&summary, &PlotOptions::default(), "ratios").render_svg().unwrap();
    let last_shape = svg.lines().rfind(|line| line.starts_with("<poly")).unwrap();
    assert!(last_shape.starts_with("<polyline") && last_shape.contains("#000000"), "{last_shape}");
}

#[test]
fn a_plot_for_a_paper_has_its_width_labels_and_no_title_in_every_format() {
    let summary = summarize("inputs = ['sample:hash']\nallocators = ['greedy', 'linear']");
    let labels = [("linear".into(), "Scan <2>".into())].into();
    let options = PlotOptions { width: "3in".parse().unwrap(), titles: false, labels };
    for figure in build_figures(&summary, &options) {
        let svg = figure.render_svg().unwrap();
        assert!(svg.contains(r#"width="216.00pt""#) && svg.contains("Scan &lt;2&gt;"), "{}", figure.name);
        assert!(!svg.contains("linear") && !svg.contains("Cost"), "{}", figure.name);
        let png = png::Decoder::new(std::io::Cursor::new(figure.render_png().unwrap())).read_info().unwrap();
        assert_eq!(png.info().width, 900);
        let pdf = String::from_utf8_lossy(&figure.render_pdf().unwrap()).replace(' ', "");
        assert!(
            pdf.starts_with("%PDF") && pdf.contains("/MediaBox[00216") && pdf.contains("/FontFile"),
            "{}",
            figure.name
        );
    }
}
