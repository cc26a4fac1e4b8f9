//! Scatter and line charts.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, Frame, draw_dashed_line, draw_error_bar};
use super::canvas::{Area, DrawResult, Metrics, SeriesStyle};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    /// A small translucent marker, for series with many points.
    Faint,
    Small,
    Large,
    /// Markers joined by a line.
    Joined,
    /// A line with a few markers along it.
    Line,
    /// Markers joined by a dashed line.
    Dashed,
}

pub(super) struct Series {
    pub style: SeriesStyle,
    pub mark: Mark,
    pub points: Vec<(f64, f64)>,
    /// The x, the lowest y and the highest y of each error bar.
    pub error_bars: Vec<(f64, f64, f64)>,
}

impl Series {
    pub fn new(style: SeriesStyle, mark: Mark, points: Vec<(f64, f64)>) -> Self {
        Self { style, mark, points, error_bars: Vec::new() }
    }
}

pub(super) struct XyChart {
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// The ends of a dashed black line, which is drawn over the series.
    pub reference_line: Option<[(f64, f64); 2]>,
    /// Whether each series has a panel of its own. All panels have the same axes.
    pub has_panels: bool,
}

impl XyChart {
    pub fn new([x, y]: [Axis; 2], mut series: Vec<Series>) -> Self {
        series.retain(|series| !series.points.is_empty());
        Self { x, y, series, reference_line: None, has_panels: false }
    }

    /// Places one frame for each panel, below `top`. Returns them with the lines of both axis titles.
    fn layout(&self, metrics: &Metrics, top: i32) -> (Vec<Frame>, [Vec<String>; 2]) {
        let error_bars = self.series.iter().flat_map(|series| &series.error_bars);
        let points =
            self.series.iter().flat_map(|series| &series.points).chain(self.reference_line.iter().flatten());
        let x_range = self.x.compute_range(points.clone().map(|point| point.0));
        let y_range = self
            .y
            .compute_range(points.map(|point| point.1).chain(error_bars.flat_map(|bar| [bar.1, bar.2])));

        let panel_count = if self.has_panels { self.series.len() as i32 } else { 1 };
        let row_count = (panel_count - 1) / (metrics.width / metrics.scale(280)).max(1) + 1;
        let column_count = (panel_count - 1) / row_count + 1;
        let height = match panel_count {
            1 => (metrics.width * 2 / 5).max(metrics.scale(300)),
            _ => (metrics.width / column_count * 3 / 4).min(metrics.width * 2 / 5),
        };
        let heading_height = metrics.scale(12) + if self.has_panels { metrics.line_height } else { 0 };
        let row_height = heading_height + height + Frame::get_label_height(metrics);

        let y = self.y.fit(y_range.clone(), height, |_| metrics.line_height * 3 / 2);
        let y_title =
            metrics.wrap_text(&self.y.format_title(&y_range), row_count * row_height - heading_height);
        let left = metrics.margin + y_title.len() as i32 * metrics.line_height;
        let (label_width, column_width) = (
            y.measure_labels(metrics) + metrics.scale(18),
            (metrics.width - left - metrics.margin - metrics.scale(20)) / column_count,
        );
        let x = self.x.fit(x_range.clone(), column_width - label_width, |label| {
            metrics.measure_text(label) + metrics.scale(14)
        });
        let create_frame = |panel: i32| {
            let (left, top) = (
                left + panel % column_count * column_width,
                top + panel / column_count * row_height + heading_height,
            );
            Frame {
                x: x.clone(),
                y: y.clone(),
                horizontal: left + label_width..left + column_width,
                vertical: top..top + height,
            }
        };
        let x_title = metrics
            .wrap_text(&self.x.format_title(&x_range), metrics.width - left - label_width - metrics.margin);
        ((0..panel_count).map(create_frame).collect(), [x_title, y_title])
    }

    pub fn compute_height(&self, metrics: &Metrics) -> i32 {
        let (frames, [x_title, _]) = self.layout(metrics, 0);
        frames[frames.len() - 1].vertical.end
            + Frame::get_label_height(metrics)
            + x_title.len() as i32 * metrics.line_height
    }

    pub fn draw<B: DrawingBackend>(&self, area: &Area<B>, metrics: &Metrics, top: i32) -> DrawResult<B> {
        let (frames, [x_title, y_title]) = self.layout(metrics, top);
        let (first, bottom) = (&frames[0], frames[frames.len() - 1].vertical.end);
        let (style, label_height) =
            (metrics.create_text_style(HPos::Center), Frame::get_label_height(metrics));
        let get_offsets = || (metrics.line_height / 2..).step_by(metrics.line_height as usize);
        for (line, offset) in x_title.iter().zip(get_offsets()) {
            area.draw_text(
                line,
                &style,
                (
                    (first.horizontal.start + metrics.width - metrics.margin) / 2,
                    bottom + label_height + offset,
                ),
            )?;
        }
        for (line, offset) in y_title.iter().zip(get_offsets()) {
            let position = (metrics.margin + offset, (first.vertical.start + bottom + label_height) / 2);
            area.draw_text(line, &style.transform(FontTransform::Rotate270), position)?;
        }
        for (frame, series) in frames.iter().zip(self.series.chunks(self.series.len() / frames.len())) {
            frame.draw(area, metrics)?;
            if self.has_panels {
                let label = metrics
                    .fit_text(&series[0].style.label, frame.horizontal.len() as i32 + metrics.scale(28));
                let center = (frame.horizontal.start + frame.horizontal.end) / 2;
                area.draw_text(&label, &style, (center, frame.vertical.start - metrics.line_height * 2 / 3))?;
            }
            self.draw_series(area, metrics, frame, series)?;
        }
        Ok(())
    }

    fn draw_series<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        metrics: &Metrics,
        frame: &Frame,
        all_series: &[Series],
    ) -> DrawResult<B> {
        let to_pixel =
            |&(x, y): &(f64, f64)| frame.to_pixel((self.x.to_coordinate(x), self.y.to_coordinate(y)));
        let mut markers = Vec::new();
        for (series_index, Series { style, mark, points, error_bars }) in all_series.iter().enumerate() {
            let mut pixels = Vec::from_iter(points.iter().map(to_pixel));
            pixels.dedup();
            match mark {
                Mark::Joined | Mark::Line => {
                    area.draw(&PathElement::new(
                        pixels.clone(),
                        style.color.stroke_width(metrics.scale(5) as u32 / 2),
                    ))?;
                }
                Mark::Dashed => draw_dashed_line(area, metrics, pixels.clone(), style.color)?,
                Mark::Faint | Mark::Small | Mark::Large => {}
            }
            for &(x, low, high) in error_bars {
                draw_error_bar(area, metrics, [(x, low), (x, high)].each_ref().map(to_pixel), style.color)?;
            }
            if *mark == Mark::Line {
                // Each series starts at another offset, so that the markers of coinciding lines differ.
                let stride = pixels.len().div_ceil(6);
                pixels = pixels
                    .into_iter()
                    .skip(stride * series_index / all_series.len())
                    .step_by(stride)
                    .collect();
            }
            let count = pixels.len() as f64;
            markers.extend(
                pixels
                    .into_iter()
                    .enumerate()
                    .map(|(index, pixel)| (index as f64 / count, style, *mark, pixel)),
            );
        }
        // The series take turns, so that none is drawn over all the others.
        markers.sort_by(|a, b| (a.2 == Mark::Large).cmp(&(b.2 == Mark::Large)).then(a.0.total_cmp(&b.0)));
        for (_, style, mark, pixel) in markers {
            let (radius, opacity) = match mark {
                Mark::Faint => (4, 0.5),
                Mark::Small => (6, 0.65),
                Mark::Joined | Mark::Line | Mark::Dashed => (7, 1.0),
                Mark::Large => (12, 1.0),
            };
            style.draw_marker(area, pixel, metrics.scale(radius), opacity)?;
        }
        self.reference_line.map_or(Ok(()), |ends| {
            draw_dashed_line(area, metrics, ends.iter().map(to_pixel).collect(), BLACK)
        })
    }
}
