//! The results of a run, in memory.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value};

use super::directory::{OutputDirectory, WrittenResults};
use crate::plot::PlotOptions;
use crate::report::build_benchmark_report;
use crate::results::{Row, RunRecord, Summary, convert_rows, write_csv};

/// Everything that an experiment produced.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// One row per function and allocator, ordered by input, function and allocator.
    pub rows: Vec<Row>,
    /// The totals and cost ratios of `rows`.
    pub summary: Summary,
    /// What is needed to repeat the run.
    pub record: RunRecord,
    /// One message per input that failed to compile or parse. Such an input has a failed row per allocator.
    pub input_errors: Vec<String>,
}

impl Results {
    pub(super) fn new(record: RunRecord, rows: Vec<Row>, input_errors: Vec<String>) -> Self {
        Self { summary: Summary::from_rows(&rows, &record.baseline), rows, record, input_errors }
    }

    /// Writes the rows in the format of `results.csv`.
    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        write_csv(&self.rows, out)
    }

    /// Returns an object for each row, with every column of `results.csv`. An empty cell is null.
    pub fn list_row_objects(&self) -> Result<Vec<Map<String, Value>>> {
        convert_rows(&self.rows)
    }

    /// Returns the lines of the table, as in the `summary` of `results.json`.
    pub fn list_summary_objects(&self) -> Vec<Value> {
        self.summary.list_lines().iter().map(|line| line.to_json()).collect()
    }

    /// Renders `report.html`, which needs no other file.
    pub fn render_report(&self, options: &PlotOptions) -> Result<String> {
        build_benchmark_report(&self.record, &self.summary, options, &[]).render_html()
    }

    /// Writes the files of `ralab bench` into `directory`: CSV, JSON, plots and the report.
    ///
    /// # Errors
    /// Besides I/O errors: if another run is writing there, or a file that ralab did not write would be replaced.
    pub fn write_directory(&self, directory: impl AsRef<Path>) -> Result<WrittenResults> {
        let directory = OutputDirectory::new(directory.as_ref());
        let _lock = directory.lock()?;
        directory.write_results(self.record.clone(), None, |out| self.write_csv(out))
    }
}
