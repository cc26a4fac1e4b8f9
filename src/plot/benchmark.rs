//! The plots of `ralab bench`, apart from those of sweeps.

use std::cmp::Reverse;

use indexmap::IndexSet;

use super::axis::{Axis, Scale};
use super::canvas::SeriesStyle;
use super::colors::{ColorMap, create_part_styles};
use super::figure::{Chart, Figure};
use super::options::PlotOptions;
use super::rows::{Row, RowChart, RowGroup, RowValue};
use super::xy::{Mark, Series, XyChart};
use crate::results::summary::by_kind::{KIND_NAMES, KindValues};
use crate::results::summary::{ScatterPoint, Summary, Totals, TotalsByAllocator, compute_cost_ratio};

pub(super) const TIME_AXIS_TITLE: &str = "allocation time (ns per instruction)";
const PER_FUNCTION_NOTE: &str = "Each mark is a function; a large run is sampled.";
const MEAN_BAR_NOTE: &str = "A bar is the geometric mean over functions, split by each kind's mean share.";
const MAX_BARS: usize = 120;
const MAX_PANELS: usize = 12;

pub(super) struct BenchmarkPlotter<'a> {
    summary: &'a Summary,
    options: &'a PlotOptions,
    color_map: ColorMap,
}

impl<'a> BenchmarkPlotter<'a> {
    pub fn new(summary: &'a Summary, options: &'a PlotOptions) -> Self {
        Self { summary, options, color_map: ColorMap::new(summary.series.keys().map(String::as_str)) }
    }

    pub fn plot_standard_figures(&self) -> [Option<Figure>; 7] {
        [
            self.plot_costs(),
            self.plot_static_counts(),
            self.plot_weighted_counts(),
            self.plot_cost_against_time(),
            self.plot_cost_against_baseline(),
            self.plot_ratio_distribution(),
            self.plot_time_against_size(),
        ]
    }

    /// Returns the style of a series, or of one point of a sweep over its options.
    pub fn get_style(&self, name: &str) -> SeriesStyle {
        let mut all = self.summary.series.iter();
        let point =
            all.find_map(|(series, points)| Some((&**series, points.get_index_of(name)?, points.len())));
        let (series, index, count) = point.unwrap_or((name, 0, 1));
        SeriesStyle {
            label: self.options.get_label(name).into(),
            color: self.color_map.get_shade(series, index, count),
            shape: self.color_map.get_index(series),
        }
    }

    /// Creates a figure with a legend of its series, or `None` if `chart` has none.
    pub fn create_xy_figure(&self, name: &str, heading: [&str; 2], chart: XyChart) -> Option<Figure> {
        chart.series.first()?;
        let mut labels = IndexSet::new();
        let styles = chart.series.iter().map(|series| &series.style).filter(|_| !chart.has_panels);
        let legend = styles.filter(|style| labels.insert(&style.label)).cloned().collect();
        Some(Figure::new(name, heading, legend, Chart::Xy(chart), self.options))
    }

    fn format_ratio_title(&self) -> String {
        format!("cost ratio against {}", self.options.get_label(&self.summary.baseline))
    }

    fn plot_costs(&self) -> Option<Figure> {
        let note = format!("{MEAN_BAR_NOTE} Shorter is better.");
        let get_parts = |totals: &Totals, _: &TotalsByAllocator| {
            Some(totals.by_kind.cost.split(totals.cost_ratio.get()?))
        };
        let mut chart =
            self.build_bar_chart(self.format_ratio_title(), get_parts, Totals::compute_bound_ratios)?;
        chart.reference_value = Some(1.0);
        Some(self.create_bar_figure("costs", ["Cost by workload", &note], chart))
    }

    fn plot_static_counts(&self) -> Option<Figure> {
        let get_parts = |totals: &Totals, _: &TotalsByAllocator| {
            Some(totals.by_kind.counts.map(|count| 1e3 * count / totals.instrs as f64))
        };
        let chart =
            self.build_bar_chart("static count per 1,000 instructions".into(), get_parts, |_| None)?;
        Some(self.create_bar_figure("counts", ["Inserted code by workload", ""], chart))
    }

    fn plot_weighted_counts(&self) -> Option<Figure> {
        let baseline = &self.summary.baseline;
        let get_parts = |totals: &Totals, group: &TotalsByAllocator| {
            let reference = group.get(baseline).filter(|reference| reference.compared == totals.compared)?;
            totals.by_kind.executions.split_ratio(&reference.by_kind.executions)
        };
        let axis_title = format!("estimated executions relative to {}", self.options.get_label(baseline));
        let chart =
            RowChart { reference_value: Some(1.0), ..self.build_bar_chart(axis_title, get_parts, |_| None)? };
        Some(self.create_bar_figure(
            "counts-weighted",
            ["Inserted code, weighted by frequency", MEAN_BAR_NOTE],
            chart,
        ))
    }

    fn create_bar_figure(&self, name: &str, heading: [&str; 2], chart: RowChart) -> Figure {
        Figure::new(name, heading, create_part_styles(KIND_NAMES), Chart::Rows(chart), self.options)
    }

    /// Builds a group for all workloads together, and one for each of the largest. A group has a bar for each
    /// allocator, and one for the lower bound if `get_bound_parts` returns that for the baseline's totals.
    fn build_bar_chart(
        &self,
        mut axis_title: String,
        get_parts: impl Fn(&Totals, &TotalsByAllocator) -> Option<KindValues>,
        get_bound_parts: impl Fn(&Totals) -> Option<KindValues>,
    ) -> Option<RowChart> {
        let Summary { overall, by_workload, baseline, .. } = self.summary;
        let get_bar = |totals: &Totals, group: &TotalsByAllocator| {
            get_parts(totals, group).filter(|_| totals.instrs > 0)
        };
        by_workload.values().find(|group| group.values().any(|totals| get_bar(totals, group).is_some()))?;
        let mut workloads = Vec::from_iter(by_workload.iter().map(|(name, totals)| (name.as_str(), totals)));
        let max_count = MAX_BARS / overall.len();
        if workloads.len() > max_count.max(1) {
            workloads.sort_by_key(|(_, by_allocator)| {
                Reverse(by_allocator.values().map(|totals| totals.instrs).max())
            });
            workloads.truncate(max_count);
            axis_title += &format!(" ({max_count} of {} workloads, by size)", by_workload.len());
        }
        if by_workload.len() > 1 {
            workloads.insert(0, ("all workloads", overall));
        }
        let create_row = |name: &str, parts: Option<KindValues>| Row {
            style: self.get_style(name),
            value: parts.map_or(RowValue::Missing("no common function"), |parts| RowValue::Bar(parts.into())),
        };
        let create_group = |(workload, by_allocator): (&str, &TotalsByAllocator)| {
            let rows = by_allocator
                .iter()
                .map(|(allocator, totals)| create_row(allocator, get_bar(totals, by_allocator)));
            let bound = by_allocator
                .get(baseline)
                .and_then(&get_bound_parts)
                .map(|parts| create_row("lower bound", Some(parts)));
            RowGroup { label: self.options.get_label(workload).into(), rows: rows.chain(bound).collect() }
        };
        let groups = workloads.into_iter().map(create_group).collect();
        Some(RowChart { axis: Axis::new(axis_title, Scale::Linear), groups, reference_value: None })
    }

    fn plot_cost_against_time(&self) -> Option<Figure> {
        let get_point = |totals: &Totals| totals.ns_per_instr().zip(totals.cost_ratio.get());
        let mut series = Vec::new();
        for (allocator, overall) in &self.summary.overall {
            let workloads = self
                .summary
                .by_workload
                .values()
                .filter_map(|by_allocator| get_point(&by_allocator[allocator]));
            series.push(Series::new(self.get_style(allocator), Mark::Small, workloads.collect()));
            series.push(Series::new(
                self.get_style(allocator),
                Mark::Large,
                Vec::from_iter(get_point(overall)),
            ));
        }
        let axes = [Axis::new(TIME_AXIS_TITLE, Scale::Log), Axis::new(self.format_ratio_title(), Scale::Log)];
        let note = "Small marks are workloads, and large ones all together. Lower left is better.";
        self.create_xy_figure(
            "cost-vs-time",
            ["Cost against allocation time", note],
            XyChart::new(axes, series),
        )
    }

    /// Builds one series per allocator, with one point per function.
    fn build_scatter_series(
        &self,
        with_baseline: bool,
        get_point: impl Fn(&ScatterPoint) -> Option<(f64, f64)>,
    ) -> Vec<Series> {
        let shown = self
            .summary
            .scatter_points
            .iter()
            .filter(|(name, _)| with_baseline || **name != self.summary.baseline);
        let create_series = |(allocator, samples): (&String, &Vec<ScatterPoint>)| {
            let mark = if samples.len() > 200 { Mark::Faint } else { Mark::Small };
            Series::new(self.get_style(allocator), mark, samples.iter().filter_map(&get_point).collect())
        };
        shown.map(create_series).collect()
    }

    fn plot_cost_against_baseline(&self) -> Option<Figure> {
        let series =
            self.build_scatter_series(false, |sample| Some((sample.baseline_cost? + 1.0, sample.cost + 1.0)));
        let baselines = series.iter().flat_map(|series| &series.points).map(|point| point.0);
        let (low, high) = (baselines.clone().reduce(f64::min)?, baselines.reduce(f64::max)?);
        let x_title = format!("cost + 1 under {}", self.options.get_label(&self.summary.baseline));
        let mut chart =
            XyChart::new([Axis::new(x_title, Scale::Log), Axis::new("cost + 1", Scale::Log)], series);
        chart.reference_line = Some([(low, low), (high, high)]);
        chart.has_panels = chart.series.len() <= MAX_PANELS;
        let note = format!("{PER_FUNCTION_NOTE} Below the dashed line is better than the baseline.");
        self.create_xy_figure("cost-vs-baseline", ["Cost per function against the baseline", &note], chart)
    }

    fn plot_ratio_distribution(&self) -> Option<Figure> {
        let mut series = self.build_scatter_series(false, |sample| {
            Some((compute_cost_ratio(sample.cost, sample.baseline_cost?), 0.0))
        });
        for Series { mark, points, .. } in &mut series {
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let to_percent = |count: usize| 100.0 * count as f64 / points.len() as f64;
            let (mut steps, mut below) = (Vec::new(), 0);
            for equal in points.chunk_by(|a, b| a.0 == b.0) {
                steps
                    .extend([(equal[0].0, to_percent(below)), (equal[0].0, to_percent(below + equal.len()))]);
                below += equal.len();
            }
            (*mark, *points) = (Mark::Line, steps);
        }
        let axes = [
            Axis::new(self.format_ratio_title(), Scale::Log),
            Axis::new("functions at or below the ratio (%)", Scale::Linear),
        ];
        let chart =
            XyChart { reference_line: Some([(1.0, 0.0), (1.0, 100.0)]), ..XyChart::new(axes, series) };
        let note = "Left of the dashed line is better than the baseline. A large run is sampled.";
        self.create_xy_figure("ratios", ["Distribution of cost ratios", note], chart)
    }

    fn plot_time_against_size(&self) -> Option<Figure> {
        let series = self.build_scatter_series(true, |sample| {
            Some((sample.instrs.max(1) as f64, sample.alloc_ns?.max(1) as f64 / 1e3))
        });
        let axes = [
            Axis::new("function size (instructions)", Scale::Log),
            Axis::new("allocation time (µs)", Scale::Log),
        ];
        let heading = ["Allocation time against function size", PER_FUNCTION_NOTE];
        self.create_xy_figure("time-vs-size", heading, XyChart::new(axes, series))
    }
}
