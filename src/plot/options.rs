//! The user's choices for plots and tables.

use std::str::FromStr;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::peers::llvm::TUNED_LLVM;

/// How plots are drawn, and what plots and tables call things.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlotOptions {
    /// The width of every plot.
    pub width: PlotWidth,
    /// Whether a plot has a title and a note on how to read it. A paper has a caption instead.
    pub titles: bool,
    /// The text to show instead of an allocator's spec, or the name of a workload or a program.
    pub labels: IndexMap<String, String>,
}

impl Default for PlotOptions {
    fn default() -> Self {
        Self { width: PlotWidth::Screen, titles: true, labels: IndexMap::new() }
    }
}

impl PlotOptions {
    /// Returns the text to show for `name`.
    pub(crate) fn get_label<'a>(&'a self, name: &'a str) -> &'a str {
        let default = if name == TUNED_LLVM { "llvm-greedy (tuned)" } else { name };
        self.labels.get(name).map_or(default, String::as_str)
    }
}

/// The width of a plot, written `screen`, `column`, `page` or as a length in `cm`, `mm`, `in` or `pt`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum PlotWidth {
    /// 1,400 pixels.
    Screen,
    /// This many inches, with 8-point type.
    Inches(f64),
}

impl FromStr for PlotWidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const UNITS_PER_INCH: [(&str, f64); 4] = [("cm", 2.54), ("mm", 25.4), ("in", 1.0), ("pt", 72.27)];
        let parse_length =
            |(unit, per_inch)| Some(text.strip_suffix::<&str>(unit)?.trim().parse::<f64>().ok()? / per_inch);
        match (text, UNITS_PER_INCH.into_iter().find_map(parse_length)) {
            ("screen", _) => Ok(Self::Screen),
            // The column and text widths of ACM's two-column format.
            ("column", _) => Ok(Self::Inches(3.33)),
            ("page", _) => Ok(Self::Inches(7.0)),
            (_, Some(inches @ 2.0..=20.0)) => Ok(Self::Inches(inches)),
            _ => Err(format!(
                "invalid width `{text}`: expected screen, column, page, or 2in to 20in in cm, mm, in or pt"
            )),
        }
    }
}

impl TryFrom<String> for PlotWidth {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widths_are_names_or_lengths_in_range() {
        assert_eq!("12.7cm".parse(), Ok(PlotWidth::Inches(5.0)));
        assert_eq!("page".parse(), Ok(PlotWidth::Inches(7.0)));
        for invalid in ["1in", "NaNcm", "8", "wide", "1e9mm"] {
            assert!(invalid.parse::<PlotWidth>().is_err(), "{invalid}");
        }
    }
}
