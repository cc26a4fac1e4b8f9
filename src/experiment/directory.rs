//! The files in a run's output directory.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ralab_llvm::files::{write_whole, write_whole_with};

use crate::explain;
use crate::output::{OutputLock, check_generated_output, find_available_path, is_same_file};
use crate::plot::PlotOptions;
use crate::report::{self, Report};
use crate::results::summary::MAX_LISTED_ROWS;
use crate::results::{RowReader, RunRecord, Summary};

/// The plot formats that `run.json` vouches for. Earlier releases wrote those without a marker.
const RECORDED_PLOT_EXTENSIONS: [&str; 2] = ["svg", "png"];

/// Each result file with a fixed name, its first characters, and a string that occurs soon after them.
const SIGNATURES: [(&str, &str, &str); 4] = [
    ("results.csv", "workload,function,target,allocator,status,instrs,", ",cost,alloc_ns,"),
    ("results.json", "{\"format\":", "\n\"summary\":["),
    ("run.json", "{\n  \"format\": ", "\n  \"command\": ["),
    ("report.html", "<!DOCTYPE html>", "<title>ralab bench</title>"),
];

/// The contents and main paths of a written output directory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WrittenResults {
    /// The contents of `run.json`.
    pub record: RunRecord,
    /// The summary of `results.csv`.
    pub summary: Summary,
    /// The path of `results.csv`.
    pub csv_path: PathBuf,
    /// The path of `report.html`.
    pub report_path: PathBuf,
    /// The path of `experiment.toml`, or a numbered name if that file is the user's.
    pub experiment_path: PathBuf,
}

/// The name of the explanation of the regression at `index` in the report's list.
pub fn format_explanation_name(index: usize) -> String {
    format!("report-explain-{}.html", index + 1)
}

pub struct OutputDirectory {
    path: PathBuf,
}

impl OutputDirectory {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn get_csv_path(&self) -> PathBuf {
        self.path.join("results.csv")
    }

    fn get_record_path(&self) -> PathBuf {
        self.path.join("run.json")
    }

    pub fn read_record(&self) -> Result<RunRecord> {
        let path = self.get_record_path();
        let read = || {
            let record: RunRecord = serde_json::from_slice(&fs::read(&path)?)?;
            ensure!(
                (1..=RunRecord::FORMAT).contains(&record.format),
                "this release does not support format {}",
                record.format
            );
            Ok(record)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Locks the result files against other processes. Fails if one of their names is taken by a file that
    /// ralab did not write.
    pub fn lock(&self) -> Result<OutputLock> {
        let lock = OutputLock::acquire(&self.path, "bench")?;
        for (name, prefix, marker) in SIGNATURES {
            check_generated_output(&self.path.join(name), |text| {
                text.starts_with(prefix) && text.contains(marker)
            })?;
        }
        Ok(lock)
    }

    /// Writes `results.csv` with `write_csv`, and derives the other files from it. `experiment_file` is an
    /// input, and is not overwritten. The caller must hold [`Self::lock`].
    pub fn write_results(
        &self,
        mut record: RunRecord,
        experiment_file: Option<&Path>,
        write_csv: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<WrittenResults> {
        // The plots' names depend on the rows, and no file is replaced until those names are checked.
        let staging_directory = tempfile::Builder::new().prefix(".ralab-").tempdir_in(&self.path)?;
        let staged_csv = staging_directory.path().join("results.csv");
        write_whole_with(&staged_csv, write_csv)?;
        let summary = Summary::read_csv(&staged_csv, &record.baseline)?;
        let report = report::build_benchmark_report(&record, &summary, &PlotOptions::default(), &[]);
        record.plots = report.figures.iter().map(|figure| figure.name.clone()).collect();
        let previous_record = self.read_record().unwrap_or_default();
        self.check_report(&report)?;

        let csv_path = self.get_csv_path();
        write_whole_with(&csv_path, |out| Ok(io::copy(&mut fs::File::open(staged_csv)?, out).map(drop)?))?;
        self.remove_report_files(&previous_record);
        write_whole(&self.get_record_path(), serde_json::to_vec_pretty(&record)?)?;
        let experiment_path = self.write_experiment(&record, &previous_record, experiment_file)?;

        let (report_result, json_result) =
            rayon::join(|| report.write_files(&self.path), || self.write_json(&summary));
        json_result.and(report_result)?;
        let report_path = self.path.join(report.page_name);
        Ok(WrittenResults { record, summary, csv_path, report_path, experiment_path })
    }

    /// Writes `experiment.toml` and returns its path. If that file is `experiment_file`, or the user wrote or
    /// edited it, a numbered name is used instead.
    fn write_experiment(
        &self,
        record: &RunRecord,
        previous_record: &RunRecord,
        experiment_file: Option<&Path>,
    ) -> Result<PathBuf> {
        let (text, previous_text) = (record.experiment.to_toml()?, previous_record.experiment.to_toml()?);
        let has_text = |path: &Path, text: &str| fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes());
        let path = find_available_path(&self.path, "experiment", ".toml", |path| {
            let is_input = experiment_file.is_some_and(|input| is_same_file(path, input));
            has_text(path, &text) || (has_text(path, &previous_text) && !is_input)
        });
        if !has_text(&path, &text) {
            write_whole(&path, text)?;
        }
        Ok(path)
    }

    /// Fails if a plot or table of `report` would replace a file that ralab did not write.
    pub fn check_report(&self, report: &Report) -> Result<()> {
        let recorded_plots = self.list_recorded_plots(&self.read_record().unwrap_or_default());
        report.check_files(&self.path, |path| recorded_plots.iter().any(|plot| plot == path))
    }

    /// Removes the plots, tables and explanations of the run of `record`, which the next run may not replace.
    fn remove_report_files(&self, record: &RunRecord) {
        report::remove_generated_files(
            &self.path,
            record.plots.iter().map(String::as_str).chain(report::TABLE_STEMS),
        );
        let explanations = (0..MAX_LISTED_ROWS).map(|index| self.path.join(format_explanation_name(index)));
        let explanations = explanations.filter(|path| check_generated_output(path, explain::is_page).is_ok());
        for path in self.list_recorded_plots(record).into_iter().chain(explanations) {
            _ = fs::remove_file(path);
        }
    }

    fn list_recorded_plots(&self, record: &RunRecord) -> Vec<PathBuf> {
        let names = record.plots.iter().flat_map(|stem| {
            RECORDED_PLOT_EXTENSIONS.map(|extension| report::format_file_name(stem, extension))
        });
        names.map(|name| self.path.join(name)).collect()
    }

    fn write_json(&self, summary: &Summary) -> Result<()> {
        write_whole_with(&self.path.join("results.json"), |out| {
            let lines: Vec<_> = summary.list_lines().iter().map(|line| line.to_json()).collect();
            let lines = serde_json::to_string(&lines)?;
            write!(out, "{{\"format\":{},\n\"summary\":{lines},\n\"rows\":[", RunRecord::FORMAT)?;
            let (mut reader, mut separator) = (RowReader::open(&self.get_csv_path())?, "");
            while let Some(object) = reader.next_object()? {
                write!(out, "{separator}\n{}", serde_json::to_string(&object)?)?;
                separator = ",";
            }
            Ok(writeln!(out, "\n]}}")?)
        })
    }
}
