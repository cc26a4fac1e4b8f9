//! Charts with one labeled row per allocator, in one group per workload: stacked bars, or dots with error bars.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, FittedAxis, Frame, draw_dashed_line, draw_error_bar};
use super::canvas::{Area, DrawResult, Metrics, SeriesStyle, format_compact};

pub(super) enum RowValue {
    /// The length of each part of a bar, in the order of the legend.
    Bar(Vec<f64>),
    /// A value, and the ends of its error bar.
    Dot(f64, Option<(f64, f64)>),
    /// The text that replaces a missing value.
    Missing(&'static str),
}

pub(super) struct Row {
    pub style: SeriesStyle,
    pub value: RowValue,
}

pub(super) struct RowGroup {
    pub label: String,
    pub rows: Vec<Row>,
}

pub(super) struct RowChart {
    /// A linear axis.
    pub axis: Axis,
    pub groups: Vec<RowGroup>,
    /// The position of a dashed line.
    pub reference_value: Option<f64>,
}

impl Row {
    /// Returns the lowest and the highest value that the row draws, and the text after it.
    fn describe(&self) -> Option<(f64, f64, String)> {
        match self.value {
            RowValue::Bar(ref parts) => {
                let total = parts.iter().sum();
                Some((0.0, total, if total < 10.0 { format!("{total:.2}") } else { format_compact(total) }))
            }
            RowValue::Dot(value, interval) => {
                let (low, high) = interval.unwrap_or((value, value));
                Some((low, high, format!("{value:.3}")))
            }
            RowValue::Missing(_) => None,
        }
    }
}

impl RowChart {
    fn iter_rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.groups.iter().flat_map(|group| &group.rows)
    }

    /// Returns the frame below `top`, and the lines of the axis title.
    fn layout(&self, metrics: &Metrics, top: i32) -> (Frame, Vec<String>) {
        let labels =
            self.iter_rows().map(|row| &row.style.label).chain(self.groups.iter().map(|group| &group.label));
        let label_width = labels.map(|label| metrics.measure_text(label)).max().unwrap_or(0);
        let left = metrics.margin + label_width.min(metrics.width * 2 / 5) + metrics.scale(22);
        let extents = self.iter_rows().filter_map(Row::describe);
        let text_width = extents.clone().map(|(.., text)| metrics.measure_text(&text)).max().unwrap_or(0);
        let horizontal = left..metrics.width - metrics.margin - text_width - metrics.scale(10);

        let mut range = self
            .axis
            .compute_range(extents.flat_map(|(low, high, _)| [low, high]).chain(self.reference_value));
        range.start = range.start.max(0.0);
        let x = self
            .axis
            .fit(range, horizontal.len() as i32, |label| metrics.measure_text(label) + metrics.scale(14));
        let line_count = (self.groups.len() + self.iter_rows().count()) as i32;
        let vertical = top..top + line_count * metrics.line_height + metrics.scale(6);
        let title = metrics.wrap_text(&self.axis.title, metrics.width - 2 * metrics.margin);
        (Frame { x, y: FittedAxis::without_ticks(0.0..1.0), horizontal, vertical }, title)
    }

    pub fn compute_height(&self, metrics: &Metrics) -> i32 {
        let (frame, title) = self.layout(metrics, 0);
        frame.vertical.end + Frame::get_label_height(metrics) + title.len() as i32 * metrics.line_height
    }

    /// `legend` has the style of each part of a bar.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        metrics: &Metrics,
        top: i32,
        legend: &[SeriesStyle],
    ) -> DrawResult<B> {
        let (frame, title) = self.layout(metrics, top);
        frame.draw(area, metrics)?;
        let to_pixel = |value| frame.to_pixel((value, 0.0)).0;
        if let Some(x) = self.reference_value.map(to_pixel) {
            draw_dashed_line(area, metrics, vec![(x, frame.vertical.start), (x, frame.vertical.end)], BLACK)?;
        }
        let (left_aligned, right_aligned) =
            (metrics.create_text_style(HPos::Left), metrics.create_text_style(HPos::Right));
        let (label_end, half_height) =
            (frame.horizontal.start - metrics.scale(10), metrics.line_height * 2 / 5);
        let mut y = top - metrics.line_height / 2;
        for group in &self.groups {
            y += metrics.line_height;
            area.draw_text(
                &metrics.fit_text(&group.label, label_end - metrics.margin),
                &left_aligned,
                (metrics.margin, y),
            )?;
            let rule = [metrics.margin, label_end].map(|x| (x, y + metrics.line_height / 2 - 1));
            area.draw(&PathElement::new(rule, BLACK.mix(0.4)))?;
            for row in &group.rows {
                y += metrics.line_height;
                area.draw_text(
                    &metrics.fit_text(&row.style.label, label_end - metrics.margin),
                    &right_aligned,
                    (label_end, y),
                )?;
                match row.value {
                    RowValue::Bar(ref parts) => {
                        let mut start = 0.0;
                        for (length, style) in parts.iter().zip(legend) {
                            let (left, right) = (to_pixel(start), to_pixel(start + length));
                            start += length;
                            if right > left {
                                area.draw(&Rectangle::new(
                                    [(left, y - half_height), (right, y + half_height)],
                                    style.color.filled(),
                                ))?;
                            }
                        }
                    }
                    RowValue::Dot(value, interval) => {
                        if let Some((low, high)) = interval {
                            draw_error_bar(
                                area,
                                metrics,
                                [(to_pixel(low), y), (to_pixel(high), y)],
                                row.style.color,
                            )?;
                        }
                        row.style.draw_marker(area, (to_pixel(value), y), metrics.scale(7), 1.0)?;
                    }
                    RowValue::Missing(text) => {
                        area.draw_text(text, &left_aligned, (frame.horizontal.start + metrics.scale(8), y))?
                    }
                }
                if let Some((.., text)) = row.describe() {
                    area.draw_text(&text, &right_aligned, (metrics.width - metrics.margin, y))?;
                }
            }
        }
        let first_y = frame.vertical.end + Frame::get_label_height(metrics) + metrics.line_height / 2;
        for (line, y) in title.iter().zip((first_y..).step_by(metrics.line_height as usize)) {
            let max_center = metrics.width - metrics.margin - metrics.measure_text(line) / 2;
            let center = ((frame.horizontal.start + frame.horizontal.end) / 2).min(max_center);
            area.draw_text(line, &metrics.create_text_style(HPos::Center), (center, y))?;
        }
        Ok(())
    }
}
