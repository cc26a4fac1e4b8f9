//! The plots of `ralab run`: one row per build, grouped by program.

use indexmap::IndexMap;

use super::axis::{Axis, Scale};
use super::canvas::SeriesStyle;
use super::colors::{ColorMap, create_part_styles};
use super::figure::{Chart, Figure};
use super::options::PlotOptions;
use super::rows::{Row, RowChart, RowGroup, RowValue};

/// One build's value in a plot, which is `None` if it was not measured.
pub struct BuildMeasurement<'a, T> {
    pub program: &'a str,
    pub allocator: &'a str,
    pub value: Option<T>,
}

/// The texts of one plot of ratios to the reference build.
pub struct ProgramPlotter<'a> {
    pub name: &'a str,
    /// The title, and a note on how to read the plot.
    pub heading: [&'a str; 2],
    pub axis_title: String,
    pub options: &'a PlotOptions,
}

/// A ratio, and the bounds of its confidence interval if it has one.
type RatioWithInterval = (f64, Option<(f64, f64)>);

impl ProgramPlotter<'_> {
    /// Plots ratios, each with its confidence interval if it has one.
    pub fn plot_ratios(&self, builds: Vec<BuildMeasurement<RatioWithInterval>>) -> Option<Figure> {
        self.create_figure(builds, Vec::new(), |(ratio, interval)| RowValue::Dot(ratio, interval))
    }

    /// Plots ratios as stacked bars, whose parts are `part_names`.
    pub fn plot_parts(&self, part_names: &[&str], builds: Vec<BuildMeasurement<Vec<f64>>>) -> Option<Figure> {
        self.create_figure(builds, create_part_styles(part_names.iter().copied()), RowValue::Bar)
    }

    /// Returns `None` if no build has a value.
    fn create_figure<T>(
        &self,
        builds: Vec<BuildMeasurement<T>>,
        legend: Vec<SeriesStyle>,
        to_row_value: impl Fn(T) -> RowValue,
    ) -> Option<Figure> {
        builds.iter().find(|build| build.value.is_some())?;
        let color_map = ColorMap::new(builds.iter().map(|build| build.allocator));
        let mut rows_by_program = IndexMap::<&str, Vec<Row>>::new();
        for BuildMeasurement { program, allocator, value } in builds {
            let label = self.options.get_label(allocator).into();
            let style = SeriesStyle {
                label,
                color: color_map.get_color(allocator),
                shape: color_map.get_index(allocator),
            };
            let value = value.map_or(RowValue::Missing("not measured"), &to_row_value);
            rows_by_program.entry(program).or_default().push(Row { style, value });
        }
        let create_group = |(program, rows)| RowGroup { label: self.options.get_label(program).into(), rows };
        let groups = rows_by_program.into_iter().map(create_group).collect();
        let chart =
            RowChart { axis: Axis::new(&self.axis_title, Scale::Linear), groups, reference_value: Some(1.0) };
        Some(Figure::new(self.name, self.heading, legend, Chart::Rows(chart), self.options))
    }
}
