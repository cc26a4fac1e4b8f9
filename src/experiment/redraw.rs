//! Writes the report of a finished run again, from its files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;
use ralab_llvm::files::write_whole;

use super::directory::{OutputDirectory, format_explanation_name};
use super::runner::ExperimentRunner;
use crate::config::Experiment;
use crate::explain;
use crate::output::check_generated_output;
use crate::plot::PlotOptions;
use crate::report::build_benchmark_report;
use crate::results::{Regression, RowReader, RunRecord, Summary};

/// What [`ExperimentRunner::write_report`] writes.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// The appearance of the plots and tables.
    pub plots: PlotOptions,
    /// Whether to write and link the explanation of each function that the report lists as a regression. This
    /// reads those functions and allocates them again.
    pub explains_regressions: bool,
}

/// Returns the allocators, series and workloads of the run in `results_directory`.
pub fn list_benchmark_names(results_directory: &Path) -> Result<Vec<String>> {
    let mut reader = RowReader::open(&OutputDirectory::new(results_directory).get_csv_path())?;
    let mut names = IndexSet::new();
    while let Some(row) = reader.next_row()? {
        names.extend([row.allocator, row.series, row.workload]);
    }
    Ok(names.into_iter().collect())
}

impl ExperimentRunner {
    /// Writes the report, plots and tables of the `bench` run in `results_directory` into `output_directory`,
    /// which may be the same. Returns the path of the report. Nothing is measured again.
    ///
    /// # Errors
    /// Besides I/O errors: if a file that ralab did not write would be replaced.
    /// A function that cannot be explained causes only a notice.
    pub fn write_report(
        &self,
        results_directory: &Path,
        output_directory: &Path,
        options: &ReportOptions,
    ) -> Result<PathBuf> {
        let (input, output) =
            (OutputDirectory::new(results_directory), OutputDirectory::new(output_directory));
        let record = input.read_record()?;
        let summary = Summary::read_csv(&input.get_csv_path(), &record.baseline)?;

        let _lock = output.lock()?;
        let regressions = if options.explains_regressions { &summary.regressions[..] } else { &[] };
        let (loader, mut pages) = (self.create_loader(&Experiment::default())?, Vec::new());
        for (index, regression) in regressions.iter().enumerate() {
            let name = format_explanation_name(index);
            check_generated_output(&output_directory.join(&name), explain::is_page)?;
            let page = self.explain_regression(&record, regression).inspect_err(|error| {
                loader.send_notice(&format!("cannot explain {}: {error:#}", regression.row.function));
            });
            pages.push(page.ok().map(|page| (name, page)));
        }
        let page_names = Vec::from_iter(pages.iter().map(|page| Some(page.as_ref()?.0.clone())));
        let report = build_benchmark_report(&record, &summary, &options.plots, &page_names);
        output.check_report(&report)?;
        self.threads.install(|| report.write_files(output_directory))?;
        pages
            .iter()
            .flatten()
            .try_for_each(|(name, page)| write_whole(&output_directory.join(name), page))?;
        Ok(output_directory.join(report.page_name))
    }

    fn explain_regression(&self, record: &RunRecord, Regression { row, .. }: &Regression) -> Result<String> {
        let settings = record.experiment.to_settings().with_variant(&row.variant)?;
        let experiment = Experiment {
            inputs: vec![row.input.clone()],
            allocators: vec![row.allocator.clone(), record.baseline.clone()],
            regs: settings.regs,
            cost: settings.cost,
            sweep: Default::default(),
            ..record.experiment.clone()
        };
        self.explain(&experiment, Some(&row.function))?.render_html()
    }
}
