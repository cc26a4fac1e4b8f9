//! Reports: a self-contained HTML page with the answer, tables and plots, and those as files for a paper.

mod answer;
mod benchmark;
mod export;
mod page;

use std::fs;
use std::path::Path;

use alloc_core::format_suggestion;
use anyhow::{Result, bail};
use maud::Markup;
use ralab_llvm::files::write_whole;
use rayon::prelude::*;

pub use answer::format_change;
pub use benchmark::{TABLE_STEMS, build_benchmark_report};
pub use page::is_report;

use crate::output::{check_generated_output, has_generated_marker};
use crate::plot::{Figure, PlotOptions};
use crate::results::table::Table;

const PLOT_EXTENSIONS: [&str; 3] = ["svg", "png", "pdf"];
const TABLE_EXTENSIONS: [&str; 2] = ["tex", "md"];

pub struct Report {
    pub title: &'static str,
    /// The name of the HTML file.
    pub page_name: &'static str,
    /// The sentences that open the page.
    pub answer: Vec<String>,
    pub sections: Vec<Section>,
    pub figures: Vec<Figure>,
    /// The end of the page.
    pub appendix: Markup,
}

/// A table of a report.
pub struct Section {
    pub table: Table,
    /// The stem of the table's LaTeX and Markdown files, if it has those.
    pub file_stem: Option<&'static str>,
    /// A paragraph below the title.
    pub note: &'static str,
    /// An additional last cell for each row, or none.
    pub actions: Vec<Markup>,
}

impl Section {
    /// Replaces the names in `table` by their labels, and removes its empty columns.
    pub fn new(table: Table, file_stem: Option<&'static str>, options: &PlotOptions) -> Self {
        let mut table = table.without_empty_columns();
        for cell in table.rows.iter_mut().flat_map(|row| &mut row[..table.text_columns]) {
            *cell = options.get_label(cell).into();
        }
        Self { table, file_stem, note: "", actions: Vec::new() }
    }
}

/// Fails if `options` has a label for anything but one of `names`.
pub fn check_labels(options: &PlotOptions, names: &[String]) -> Result<()> {
    match options.labels.keys().find(|labeled| !names.contains(labeled)) {
        Some(name) => bail!(
            "cannot label `{name}`: the results have no such name{}",
            format_suggestion(name, names.iter().map(String::as_str))
        ),
        None => Ok(()),
    }
}

/// A sweep's name is part of a plot's, and may contain a path separator.
pub fn format_file_name(stem: &str, extension: &str) -> String {
    format!("{}.{extension}", stem.replace(['/', '\\'], "-"))
}

/// Fails if a plot or table with one of these stems is in `directory`, and neither has ralab's marker nor `is_recorded`.
pub fn check_generated_files<'a>(
    directory: &Path,
    plot_stems: impl IntoIterator<Item = &'a str>,
    table_stems: impl IntoIterator<Item = &'static str>,
    is_recorded: impl Fn(&Path) -> bool,
) -> Result<()> {
    let plots = plot_stems
        .into_iter()
        .flat_map(|stem| PLOT_EXTENSIONS.map(|extension| format_file_name(stem, extension)));
    let tables = table_stems
        .into_iter()
        .flat_map(|stem| TABLE_EXTENSIONS.map(|extension| format_file_name(stem, extension)));
    let mut paths = plots.chain(tables).map(|name| directory.join(name));
    paths.try_for_each(|path| {
        check_generated_output(&path, |_| is_recorded(&path) || has_generated_marker(&path))
    })
}

/// Removes the plots and tables with one of `stems` that ralab wrote into `directory`.
pub fn remove_generated_files<'a>(directory: &Path, stems: impl IntoIterator<Item = &'a str>) {
    for stem in stems {
        for extension in PLOT_EXTENSIONS.into_iter().chain(TABLE_EXTENSIONS) {
            let path = directory.join(format_file_name(stem, extension));
            if has_generated_marker(&path) {
                _ = fs::remove_file(path);
            }
        }
    }
}

impl Report {
    fn iter_exported_tables(&self) -> impl Iterator<Item = (&'static str, &Table)> {
        self.sections.iter().filter_map(|section| Some((section.file_stem?, &section.table)))
    }

    /// Fails if [`Self::write_files`] would replace a plot or table that ralab did not write. A plot for whose path
    /// `is_recorded` holds needs no marker.
    pub fn check_files(&self, directory: &Path, is_recorded: impl Fn(&Path) -> bool) -> Result<()> {
        let plot_stems = self.figures.iter().map(|figure| &*figure.name);
        check_generated_files(
            directory,
            plot_stems,
            self.iter_exported_tables().map(|(stem, _)| stem),
            is_recorded,
        )
    }

    pub fn write_files(&self, directory: &Path) -> Result<()> {
        let get_path = |stem: &str, extension| directory.join(format_file_name(stem, extension));
        let write_plot = |figure: &Figure| {
            let svg = figure.render_svg()?;
            write_whole(&get_path(&figure.name, "svg"), &svg)?;
            write_whole(&get_path(&figure.name, "png"), figure.render_png()?)?;
            write_whole(&get_path(&figure.name, "pdf"), figure.render_pdf()?)?;
            anyhow::Ok(svg)
        };
        let svgs = self.figures.par_iter().map(write_plot).collect::<Result<Vec<_>>>()?;
        for (stem, table) in self.iter_exported_tables() {
            write_whole(&get_path(stem, "tex"), export::format_latex(table))?;
            write_whole(&get_path(stem, "md"), export::format_markdown(table))?;
        }
        write_whole(&directory.join(self.page_name), page::render_page(self, &svgs))
    }

    pub fn render_html(&self) -> Result<String> {
        Ok(page::render_page(self, &self.figures.iter().map(Figure::render_svg).collect::<Result<Vec<_>>>()?))
    }
}
