//! A complete figure: the title, legend and chart, rendered as SVG, PNG or PDF.

use anyhow::{Result, anyhow};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{Area, DrawResult, Metrics, SeriesStyle};
use super::options::PlotOptions;
use super::pdf;
use super::rows::RowChart;
use super::xy::XyChart;
use crate::output::GENERATED_MARKER;

pub(super) enum Chart {
    Rows(RowChart),
    Xy(XyChart),
}

/// One plot.
pub struct Figure {
    /// The file name, without an extension.
    pub name: String,
    metrics: Metrics,
    /// The lines of the title and of the note below it, each with its vertical center.
    heading_lines: [Vec<(String, i32)>; 2],
    legend: Vec<SeriesStyle>,
    /// The left end and vertical center of each entry of `legend`.
    legend_positions: Vec<(i32, i32)>,
    chart_top: i32,
    pub(super) chart: Chart,
}

impl Figure {
    /// Lays out a figure whose `heading` is its title and a note on how to read it.
    pub(super) fn new(
        name: &str,
        heading: [&str; 2],
        mut legend: Vec<SeriesStyle>,
        chart: Chart,
        options: &PlotOptions,
    ) -> Self {
        let metrics = Metrics::new(options.width);
        let (max_width, mut top) = (metrics.width - 2 * metrics.margin, metrics.margin);
        let heading_lines =
            [(heading[0], metrics.enlarge_font()), (heading[1], metrics)].map(|(text, font)| {
                let lines = font.wrap_text(if options.titles { text } else { "" }, max_width).into_iter();
                Vec::from_iter(lines.map(|line| {
                    top += font.line_height;
                    (line, top - font.line_height / 2)
                }))
            });
        top += if options.titles { metrics.scale(8) } else { 0 };

        let (marker_width, mut left) = (metrics.scale(26), metrics.width);
        let place_entry = |style: &mut SeriesStyle| {
            style.label = metrics.fit_text(&style.label, max_width - marker_width);
            let width = marker_width + metrics.measure_text(&style.label);
            if left + width > metrics.width - metrics.margin {
                (left, top) = (metrics.margin, top + metrics.line_height);
            }
            let position = (left, top - metrics.line_height / 2);
            left += width + metrics.scale(18);
            position
        };
        let legend_positions = legend.iter_mut().map(place_entry).collect();
        let chart_top = top + metrics.scale(6);
        Self { name: name.into(), metrics, heading_lines, legend, legend_positions, chart_top, chart }
    }

    /// Renders an SVG document, whose size is in points.
    pub fn render_svg(&self) -> Result<String> {
        let (mut svg, (width, height)) = (String::new(), self.compute_size());
        self.draw(SVGBackend::with_string(&mut svg, (width, height)))?;
        let [width_in_points, height_in_points] =
            [width, height].map(|pixels| f64::from(pixels) * self.get_points_per_pixel());
        let size = format!(r#"width="{width_in_points:.2}pt" height="{height_in_points:.2}pt""#);
        Ok(svg.replacen(&format!(r#"width="{width}" height="{height}""#), &size, 1)
            + &format!("<!-- {GENERATED_MARKER} -->\n"))
    }

    /// Renders a PNG file, which records its resolution.
    pub fn render_png(&self) -> Result<Vec<u8>> {
        const INCHES_PER_METER: f64 = 39.37;
        let (width, height) = self.compute_size();
        let mut pixels = vec![0; width as usize * height as usize * 3];
        self.draw(BitMapBackend::with_buffer(&mut pixels, (width, height)))?;
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let resolution = (self.metrics.pixels_per_inch * INCHES_PER_METER).round() as u32;
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: resolution,
            yppu: resolution,
            unit: png::Unit::Meter,
        }));
        encoder.add_text_chunk("Comment".into(), GENERATED_MARKER.into())?;
        encoder.write_header()?.write_image_data(&pixels)?;
        Ok(file)
    }

    /// Renders a PDF file with one page, vector graphics and an embedded font.
    pub fn render_pdf(&self) -> Result<Vec<u8>> {
        pdf::render_page(self.compute_size(), self.get_points_per_pixel() as f32, |backend| {
            self.draw(backend)
        })
    }

    fn get_points_per_pixel(&self) -> f64 {
        72.0 / self.metrics.pixels_per_inch
    }

    fn compute_size(&self) -> (u32, u32) {
        let chart_height = match &self.chart {
            Chart::Rows(rows) => rows.compute_height(&self.metrics),
            Chart::Xy(xy) => xy.compute_height(&self.metrics),
        };
        (self.metrics.width as u32, (self.chart_top + chart_height + self.metrics.margin) as u32)
    }

    fn draw<B: DrawingBackend>(&self, backend: B) -> Result<()> {
        self.draw_on(&backend.into_drawing_area())
            .map_err(|error| anyhow!("cannot draw {}: {error}", self.name))
    }

    fn draw_on<B: DrawingBackend>(&self, area: &Area<B>) -> DrawResult<B> {
        let (metrics, text_style) = (&self.metrics, self.metrics.create_text_style(HPos::Left));
        area.fill(&WHITE)?;
        let heading_styles = [
            metrics.enlarge_font().create_text_style(HPos::Left),
            text_style.color(&RGBColor(0x55, 0x55, 0x55)),
        ];
        for (lines, style) in self.heading_lines.iter().zip(&heading_styles) {
            lines.iter().try_for_each(|(line, y)| area.draw_text(line, style, (metrics.margin, *y)))?;
        }
        for (style, &(x, y)) in self.legend.iter().zip(&self.legend_positions) {
            style.draw_marker(area, (x + metrics.scale(10), y), metrics.scale(8), 1.0)?;
            area.draw_text(&style.label, &text_style, (x + metrics.scale(26), y))?;
        }
        match &self.chart {
            Chart::Rows(rows) => rows.draw(area, metrics, self.chart_top, &self.legend)?,
            Chart::Xy(xy) => xy.draw(area, metrics, self.chart_top)?,
        }
        area.present()
    }
}
