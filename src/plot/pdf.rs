//! A plotters backend that draws on a PDF page of krilla. It has the primitives that the charts use.

use std::convert::Infallible;

use ab_glyph::{Font as _, FontRef};
use anyhow::{Context, Result, anyhow};
use krilla::Document;
use krilla::color::rgb;
use krilla::geom::{PathBuilder, Point, Transform};
use krilla::metadata::Metadata;
use krilla::num::NormalizedF32;
use krilla::page::PageSettings;
use krilla::paint::{Fill, LineJoin, Stroke};
use krilla::surface::Surface;
use krilla::text::{Font, GlyphId, KrillaGlyph};
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontTransform,
};

use super::canvas::FONT_SIZE_IN_EMS;
use crate::output::GENERATED_MARKER;

type BackendResult = Result<(), DrawingErrorKind<Infallible>>;

pub(super) struct PdfBackend<'a, 'page> {
    surface: &'a mut Surface<'page>,
    font: Font,
    /// The same font, for the metrics that plotters lays text out with.
    font_metrics: FontRef<'static>,
    size: (u32, u32),
}

/// Returns a PDF file with one page of `size` pixels, on which `draw` has drawn.
pub(super) fn render_page(
    size: (u32, u32),
    points_per_pixel: f32,
    draw: impl FnOnce(PdfBackend) -> Result<()>,
) -> Result<Vec<u8>> {
    let font = Font::new(dejavu::sans::regular().into(), 0).expect("the built-in font is valid");
    let font_metrics = FontRef::try_from_slice(dejavu::sans::regular())?;
    let settings = PageSettings::from_wh(size.0 as f32 * points_per_pixel, size.1 as f32 * points_per_pixel);
    let mut document = Document::new();
    document.set_metadata(Metadata::new().creator(GENERATED_MARKER.into()));
    let mut page = document.start_page_with(settings.context("the plot is empty")?);
    let mut surface = page.surface();
    surface.push_transform(&Transform::from_scale(points_per_pixel, points_per_pixel));
    let result = draw(PdfBackend { surface: &mut surface, font, font_metrics, size });
    surface.pop();
    surface.finish();
    page.finish();
    result?;
    document.finish().map_err(|error| anyhow!("cannot write the PDF: {error:?}"))
}

fn create_fill(BackendColor { alpha, rgb: (red, green, blue) }: BackendColor) -> Fill {
    let opacity = NormalizedF32::new(alpha as f32).unwrap_or(NormalizedF32::ONE);
    Fill { paint: rgb::Color::new(red, green, blue).into(), opacity, ..Fill::default() }
}

impl PdfBackend<'_, '_> {
    /// Returns one glyph for each character of `text`, with its advance in ems.
    fn layout_glyphs(&self, text: &str) -> Vec<KrillaGlyph> {
        let (metrics, units_per_em) = (&self.font_metrics, self.font.units_per_em());
        let create_glyph = |(start, character): (usize, char)| {
            let (id, end) = (metrics.glyph_id(character), start + character.len_utf8());
            let kerning = text[end..]
                .chars()
                .next()
                .map_or(0.0, |next| metrics.kern_unscaled(id, metrics.glyph_id(next)));
            let advance = (metrics.h_advance_unscaled(id) + kerning) / units_per_em;
            KrillaGlyph::new(GlyphId::new(id.0.into()), advance, 0.0, 0.0, 0.0, start..end, None)
        };
        text.char_indices().map(create_glyph).collect()
    }

    /// Draws the polygon `points` if `is_filled`, and otherwise the line through them.
    fn draw_points(
        &mut self,
        points: impl IntoIterator<Item = BackendCoord>,
        style: &impl BackendStyle,
        is_filled: bool,
    ) -> BackendResult {
        let mut builder = PathBuilder::new();
        for (index, (x, y)) in points.into_iter().enumerate() {
            let add_point = if index == 0 { PathBuilder::move_to } else { PathBuilder::line_to };
            add_point(&mut builder, x as f32, y as f32);
        }
        let Some(path) = builder.finish().filter(|_| style.color().alpha > 0.0) else { return Ok(()) };
        let fill = create_fill(style.color());
        self.surface.set_stroke((!is_filled).then(|| Stroke {
            paint: fill.paint.clone(),
            opacity: fill.opacity,
            width: style.stroke_width() as f32,
            line_join: LineJoin::Round,
            ..Stroke::default()
        }));
        self.surface.set_fill(is_filled.then_some(fill));
        self.surface.draw_path(&path);
        Ok(())
    }
}

impl DrawingBackend for PdfBackend<'_, '_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        self.size
    }

    fn ensure_prepared(&mut self) -> BackendResult {
        Ok(())
    }

    fn present(&mut self) -> BackendResult {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, color: BackendColor) -> BackendResult {
        self.draw_rect((x, y), (x + 1, y + 1), &color, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> BackendResult {
        self.draw_points([from, to], style, false)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        style: &S,
        fill: bool,
    ) -> BackendResult {
        self.draw_points(
            [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)],
            style,
            fill,
        )
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> BackendResult {
        self.draw_points(path, style, false)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        vertices: I,
        style: &S,
    ) -> BackendResult {
        self.draw_points(vertices, style, true)
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> BackendResult {
        let (em, glyphs) = ((style.size() / FONT_SIZE_IN_EMS) as f32, self.layout_glyphs(text));
        let width = em * glyphs.iter().map(|glyph| glyph.x_advance).sum::<f32>();
        let left = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => -width / 2.0,
            HPos::Right => -width,
        };
        let baseline = match style.anchor().v_pos {
            VPos::Top => 0.76 * em,
            VPos::Center => 0.33 * em,
            VPos::Bottom => -0.24 * em,
        };
        let (cosine, sine) = match style.transform() {
            FontTransform::None => (1.0, 0.0),
            FontTransform::Rotate90 => (0.0, 1.0),
            FontTransform::Rotate180 => (-1.0, 0.0),
            FontTransform::Rotate270 => (0.0, -1.0),
        };
        self.surface.push_transform(&Transform::from_row(cosine, sine, -sine, cosine, x as f32, y as f32));
        self.surface.set_stroke(None);
        self.surface.set_fill(Some(create_fill(style.color())));
        self.surface.draw_glyphs(Point::from_xy(left, baseline), &glyphs, self.font.clone(), text, em, false);
        self.surface.pop();
        Ok(())
    }
}
