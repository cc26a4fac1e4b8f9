//! Drawing primitives that all charts share: dimensions, text styles, markers and number formatting.

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::options::PlotWidth;
use crate::names::truncate_middle;

pub(super) const GRID_COLOR: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
/// A font size is the height of a line of the built-in font, which is this many ems.
pub(super) const FONT_SIZE_IN_EMS: f64 = 1.164;
const FONT: &str = "sans-serif";
const SCREEN_FONT_SIZE: i32 = 23;

pub(super) type Area<B> = DrawingArea<B, Shift>;
pub(super) type DrawResult<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

/// The dimensions of a figure, in pixels.
#[derive(Clone, Copy)]
pub(super) struct Metrics {
    pub width: i32,
    pub pixels_per_inch: f64,
    pub margin: i32,
    pub line_height: i32,
    font_size: i32,
}

impl Metrics {
    pub fn new(width: PlotWidth) -> Self {
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| {
            let font = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
            assert!(font.is_ok(), "the built-in font is valid");
        });
        let PlotWidth::Inches(inches) = width else {
            return Self {
                width: 1400,
                pixels_per_inch: 144.0,
                margin: 24,
                line_height: 28,
                font_size: SCREEN_FONT_SIZE,
            };
        };
        let pixels_per_inch = 300.0;
        let font_size = (8.0 / 72.0 * pixels_per_inch * FONT_SIZE_IN_EMS).round() as i32;
        Self {
            width: (inches * pixels_per_inch).round() as i32,
            pixels_per_inch,
            margin: 6,
            line_height: font_size + 3,
            font_size,
        }
    }

    /// Converts a length that suits the screen's font size to one that suits this one.
    pub fn scale(&self, length: i32) -> i32 {
        length * self.font_size / SCREEN_FONT_SIZE
    }

    /// Creates a text style that is vertically centered and horizontally aligned by `anchor`.
    pub fn create_text_style(&self, anchor: HPos) -> TextStyle<'static> {
        TextStyle::from((FONT, self.font_size)).pos(Pos::new(anchor, VPos::Center))
    }

    /// These metrics for the text of a title.
    pub fn enlarge_font(&self) -> Self {
        Self { font_size: self.font_size * 5 / 4, line_height: self.line_height * 5 / 4, ..*self }
    }

    pub fn measure_text(&self, text: &str) -> i32 {
        self.create_text_style(HPos::Left).font.box_size(text).map_or(0, |(width, _)| width as i32)
    }

    /// Elides the middle of `text` until it fits into `max_width`.
    pub fn fit_text(&self, text: &str, max_width: i32) -> String {
        const MAX_LENGTH: usize = 200;
        let lengths = (2..=text.chars().count().clamp(2, MAX_LENGTH)).rev();
        let mut candidates = lengths.map(|length| truncate_middle(text, length));
        candidates.find(|candidate| self.measure_text(candidate) <= max_width).unwrap_or_default()
    }

    /// Breaks `text` at spaces into lines that fit into `max_width`.
    pub fn wrap_text(&self, text: &str, max_width: i32) -> Vec<String> {
        let mut lines = Vec::<String>::new();
        for word in text.split_whitespace() {
            match lines.last_mut().filter(|line| self.measure_text(&format!("{line} {word}")) <= max_width) {
                Some(line) => line.extend([" ", word]),
                None => lines.push(word.into()),
            }
        }
        lines.iter().map(|line| self.fit_text(line, max_width)).collect()
    }
}

/// The label, color and marker of one series.
#[derive(Clone)]
pub(super) struct SeriesStyle {
    pub label: String,
    pub color: RGBColor,
    pub shape: usize,
}

impl SeriesStyle {
    /// The shape of a series whose color alone identifies it.
    pub const SQUARE: usize = 1;

    pub fn draw_marker<B: DrawingBackend>(
        &self,
        area: &Area<B>,
        center: (i32, i32),
        radius: i32,
        opacity: f64,
    ) -> DrawResult<B> {
        area.draw(
            &(EmptyElement::at(center) + Polygon::new(self.compute_marker(radius), self.color.mix(opacity))),
        )
    }

    /// Returns the vertices of the marker polygon. Markers distinguish series in grayscale.
    fn compute_marker(&self, radius: i32) -> Vec<(i32, i32)> {
        /// The vertex count, the rotation in vertices, and the radius scales of even and odd vertices.
        const SHAPES: [(u32, f64, [f64; 2]); 8] = [
            (12, 0.0, [1.0; 2]),
            (4, 0.5, [1.2; 2]),
            (3, 0.0, [1.4; 2]),
            (4, 0.0, [1.3; 2]),
            (3, 0.5, [1.4; 2]),
            (8, 0.0, [1.6, 0.6]),
            (8, 1.0, [1.6, 0.6]),
            (10, 0.0, [1.5, 0.65]),
        ];
        let (corners, rotation, scales) = SHAPES[self.shape % SHAPES.len()];
        let corner = |index: u32| {
            let scale = scales[index as usize % 2];
            let angle = (f64::from(index) + rotation) / f64::from(corners) * std::f64::consts::TAU;
            let to_pixels = |along: f64| (along * scale * f64::from(radius)).round() as i32;
            (to_pixels(angle.sin()), to_pixels(-angle.cos()))
        };
        (0..corners).map(corner).collect()
    }
}

/// Formats `value` with three significant digits, and a k, M or G suffix if it is large.
pub(super) fn format_compact(value: f64) -> String {
    let (scaled, suffix) = match value.abs() {
        1e12.. => return format!("{value:.0e}"),
        1e9.. => (value / 1e9, "G"),
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let rounded: f64 = format!("{scaled:.2e}").parse().unwrap_or(scaled);
    format!("{rounded}{suffix}")
}
