//! Axes: scales, ticks, and the frame of a chart with its grid.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{Area, DrawResult, GRID_COLOR, Metrics, format_compact};
use crate::names::truncate_middle;

#[derive(Debug, PartialEq)]
pub(super) enum Scale {
    Linear,
    Log,
    /// The logarithm of the value plus one, for a wide range that includes zero.
    LogPlusOne,
    /// A categorical scale. Value `i` denotes the name at index `i`.
    Named(Vec<String>),
}

pub(super) struct Axis {
    pub title: String,
    pub scale: Scale,
    /// The values that get ticks, in order. If it is empty, round values do.
    pub tick_values: Vec<f64>,
}

/// The range and ticks of an axis, in the linear coordinates of [`Axis::to_coordinate`].
#[derive(Clone)]
pub(super) struct FittedAxis {
    pub range: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn new(title: impl Into<String>, scale: Scale) -> Self {
        Self { title: title.into(), scale, tick_values: Vec::new() }
    }

    pub fn to_coordinate(&self, value: f64) -> f64 {
        match self.scale {
            Scale::Log => value.max(1e-9).log10(),
            Scale::LogPlusOne => (value + 1.0).log10(),
            Scale::Linear | Scale::Named(_) => value,
        }
    }

    /// Formats the title. A logarithmic scale is mentioned only if `range` is wide enough to look nonlinear.
    pub fn format_title(&self, range: &Range<f64>) -> String {
        let is_visibly_logarithmic =
            matches!(self.scale, Scale::Log | Scale::LogPlusOne) && range.end - range.start > 0.1;
        format!("{}{}", self.title, if is_visibly_logarithmic { ", log scale" } else { "" })
    }

    /// Returns the range of the coordinates of `values`, with some padding.
    pub fn compute_range(&self, values: impl Iterator<Item = f64> + Clone) -> Range<f64> {
        let positions = values.map(|value| self.to_coordinate(value));
        let (low, high) = (positions.clone().fold(f64::MAX, f64::min), positions.fold(f64::MIN, f64::max));
        let padding = if high - low > 1e-9 { (high - low) * 0.05 } else { (high.abs() * 0.05).max(0.1) };
        low - padding..high + padding
    }

    /// Chooses ticks for `range` on an axis of `length` pixels. A label needs `get_extent` pixels of those.
    pub fn fit(&self, range: Range<f64>, length: i32, get_extent: impl Fn(&str) -> i32) -> FittedAxis {
        let (span, max_count) =
            (range.end - range.start, (length / get_extent("0.000").max(1)).clamp(3, 10) as usize);
        let list_round_values = |range: Range<f64>| RangedCoordf64::from(range).key_points(max_count);
        let mut values: Vec<f64> = match &self.scale {
            _ if !self.tick_values.is_empty() => self.tick_values.clone(),
            Scale::Linear => list_round_values(range.clone()),
            Scale::Named(names) => (0..names.len()).map(|index| index as f64).collect(),
            Scale::Log if span < 0.9 => list_round_values(10f64.powf(range.start)..10f64.powf(range.end)),
            Scale::Log | Scale::LogPlusOne => {
                let steps: &[f64] =
                    if span < 2.0 || 3.0 * span < max_count as f64 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let decades = range.start.floor() as i32..=range.end.ceil() as i32;
                decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade))).collect()
            }
        };
        values.retain(|&value| (range.start..=range.end).contains(&self.to_coordinate(value)));
        // Close ticks, and the values of a sweep, need more than three digits.
        let needs_all_digits = !self.tick_values.is_empty()
            || values.windows(2).any(|pair| format_compact(pair[0]) == format_compact(pair[1]));
        let format_label = |value: f64| match &self.scale {
            Scale::Named(names) => truncate_middle(&names[value as usize], 12),
            _ if needs_all_digits => format!("{}", value as f32),
            _ => format_compact(value),
        };
        let mut ticks =
            Vec::from_iter(values.into_iter().map(|value| (self.to_coordinate(value), format_label(value))));
        let overlap = |first: &(f64, String), second: &(f64, String)| {
            (second.0 - first.0) / span * f64::from(length)
                < f64::from(get_extent(&first.1) + get_extent(&second.1)) / 2.0
        };
        // Regular ticks stay regular. Of a sweep's values, as many are kept as fit.
        if self.tick_values.is_empty() {
            let fits = |&stride: &usize| {
                !ticks.iter().zip(&ticks[stride..]).any(|(first, second)| overlap(first, second))
            };
            let stride = (1..=ticks.len()).find(fits).unwrap_or(1);
            ticks = ticks.into_iter().step_by(stride).collect();
        }
        ticks.dedup_by(|second, first| overlap(first, second));
        FittedAxis { range, ticks }
    }
}

impl FittedAxis {
    pub fn without_ticks(range: Range<f64>) -> Self {
        Self { range, ticks: Vec::new() }
    }

    pub fn measure_labels(&self, metrics: &Metrics) -> i32 {
        self.ticks.iter().map(|(_, label)| metrics.measure_text(label)).max().unwrap_or(0)
    }
}

impl Ranged for FittedAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(position, _)| position).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for FittedAxis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|(position, _)| position == value)
            .map(|(_, label)| label.clone())
            .unwrap_or_default()
    }
}

/// A rectangle of pixels in which the coordinates of two axes are plotted.
pub(super) struct Frame {
    pub x: FittedAxis,
    pub y: FittedAxis,
    pub horizontal: Range<i32>,
    pub vertical: Range<i32>,
}

impl Frame {
    /// The space that the tick labels take below a frame.
    pub fn get_label_height(metrics: &Metrics) -> i32 {
        metrics.line_height + metrics.scale(12)
    }

    pub fn to_pixel(&self, (x, y): (f64, f64)) -> (i32, i32) {
        (
            self.x.map(&x, (self.horizontal.start, self.horizontal.end - 1)),
            self.y.map(&y, (self.vertical.end - 1, self.vertical.start)),
        )
    }

    /// Draws the axes and the grid, and the tick labels to the left of the frame and below it.
    pub fn draw<B: DrawingBackend>(&self, area: &Area<B>, metrics: &Metrics) -> DrawResult<B> {
        let ((width, height), label_height) = (area.dim_in_pixel(), Self::get_label_height(metrics));
        let mut builder = ChartBuilder::on(area);
        builder.margin_top(self.vertical.start).margin_right(width as i32 - self.horizontal.end);
        builder.margin_bottom(height as i32 - self.vertical.end - label_height);
        builder.y_label_area_size(self.horizontal.start).x_label_area_size(label_height);
        let mut chart = builder.build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let line_width = metrics.scale(3) as u32 / 2;
        let mut mesh = chart.configure_mesh();
        mesh.label_style(metrics.create_text_style(HPos::Left)).set_all_tick_mark_size(metrics.scale(5));
        mesh.axis_style(BLACK.stroke_width(line_width)).bold_line_style(GRID_COLOR.stroke_width(line_width));
        mesh.light_line_style(TRANSPARENT).draw()
    }
}

/// Draws a dashed line through the pixels `points`.
pub(super) fn draw_dashed_line<B: DrawingBackend>(
    area: &Area<B>,
    metrics: &Metrics,
    points: Vec<(i32, i32)>,
    color: RGBColor,
) -> DrawResult<B> {
    area.draw(&DashedPathElement::new(
        points,
        metrics.scale(10),
        metrics.scale(7),
        color.stroke_width(metrics.scale(2) as u32),
    ))
}

/// Draws an error bar between the pixels `from` and `to`, which are in one row or one column.
pub(super) fn draw_error_bar<B: DrawingBackend>(
    area: &Area<B>,
    metrics: &Metrics,
    [from, to]: [(i32, i32); 2],
    color: RGBColor,
) -> DrawResult<B> {
    let (cap, style) = (metrics.scale(6), color.stroke_width(metrics.scale(2) as u32));
    let (dx, dy) = if from.0 == to.0 { (cap, 0) } else { (0, cap) };
    let get_cap = |(x, y): (i32, i32)| [(x - dx, y - dy), (x + dx, y + dy)];
    [[from, to], get_cap(from), get_cap(to)]
        .into_iter()
        .try_for_each(|line| area.draw(&PathElement::new(line, style)))
}
