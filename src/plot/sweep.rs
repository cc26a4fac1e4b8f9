//! The plots of cost and time along a swept setting.

use indexmap::IndexSet;

use super::axis::{Axis, Scale};
use super::benchmark::{BenchmarkPlotter, TIME_AXIS_TITLE};
use super::figure::Figure;
use super::xy::{Mark, Series, XyChart};
use crate::results::summary::{self, Totals};

/// A numeric sweep with more values than this gets ticks at round numbers.
const MAX_LABELED_VALUES: usize = 12;

/// Plots cost and time against the setting `name`. Series that do not depend on it are horizontal dashed lines.
pub(super) fn plot_sweep(
    plotter: &BenchmarkPlotter,
    name: &str,
    swept: &summary::Axis,
) -> [Option<Figure>; 2] {
    let values: IndexSet<&String> =
        swept.series.values().flat_map(|totals| totals.keys().flatten()).collect();
    let (setting, x_title) =
        if name == "regs" { ("register count", "registers per bank") } else { (name, name) };
    let plot_metric = |metric: &str, y_title: &str, note: &str, measure: fn(&Totals) -> Option<f64>| {
        let (x_axis, xs) = create_sweep_axis(x_title, &values);
        let series = swept.series.iter().map(|(allocator, by_value)| {
            let constant = by_value.get(&None).filter(|_| by_value.len() == 1);
            let mark = constant.map_or(Mark::Joined, |_| Mark::Dashed);
            let mut series = Series::new(plotter.get_style(allocator), mark, Vec::new());
            for (&value, &x) in values.iter().zip(&xs) {
                let key = constant.is_none().then(|| value.clone());
                series.points.extend(by_value.get(&key).and_then(measure).map(|y| (x, y)));
                let by_seed = swept
                    .by_seed
                    .get(&(allocator.clone(), key))
                    .filter(|by_seed| by_seed.len() > 1 && !by_seed.contains_key(&None));
                let samples = by_seed.into_iter().flat_map(|by_seed| by_seed.values()).filter_map(measure);
                let extremes = samples.clone().reduce(f64::min).zip(samples.reduce(f64::max));
                series.error_bars.extend(extremes.map(|(low, high)| (x, low, high)));
            }
            series.points.sort_by(|a, b| a.0.total_cmp(&b.0));
            series
        });
        let chart = XyChart::new([x_axis, Axis::new(y_title, Scale::Log)], series.collect());
        let has_error_bars = chart.series.iter().any(|series| !series.error_bars.is_empty());
        let note = format!("{note}{}", if has_error_bars { " Error bars span the seeds." } else { "" });
        let file_name = format!("sweep-{name}-{}", metric.to_lowercase());
        plotter.create_xy_figure(&file_name, [&format!("{metric} against {setting}"), &note], chart)
    };
    let cost_note = "Geometric mean over functions, weighted by their size.";
    [
        plot_metric("Cost", "cost per call + 1", cost_note, |totals| totals.cost.get()),
        plot_metric("Time", TIME_AXIS_TITLE, "Over all functions.", Totals::ns_per_instr),
    ]
}

/// Creates the axis for the `values` of a sweep, and returns the position of each. Numbers are drawn to scale.
fn create_sweep_axis(title: &str, values: &IndexSet<&String>) -> (Axis, Vec<f64>) {
    let numbers: Option<Vec<f64>> =
        values.iter().map(|value| value.parse().ok().filter(|x: &f64| x.is_finite())).collect();
    let Some(numbers) = numbers else {
        let names = values.iter().map(|&value| value.clone()).collect();
        return (
            Axis::new(title, Scale::Named(names)),
            (0..values.len()).map(|index| index as f64).collect(),
        );
    };
    let mut sorted = numbers.clone();
    sorted.sort_by(f64::total_cmp);
    let smallest_positive = sorted.iter().copied().find(|&x| x > 0.0).unwrap_or(f64::INFINITY);
    let is_wide = sorted.last().is_some_and(|&largest| largest > 30.0 * smallest_positive);
    let scale = match sorted.first() {
        Some(&smallest) if is_wide && smallest > 0.0 => Scale::Log,
        Some(0.0) if is_wide => Scale::LogPlusOne,
        _ => Scale::Linear,
    };
    let tick_values = if sorted.len() <= MAX_LABELED_VALUES { sorted } else { Vec::new() };
    (Axis { tick_values, ..Axis::new(title, scale) }, numbers)
}
