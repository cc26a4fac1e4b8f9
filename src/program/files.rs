//! The CSV files of `ralab run`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ralab_llvm::files::write_whole_with;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::results::{BuildResult, REFERENCE_NAME, RunRow, SampleRow};
use super::statistics::{TimeComparison, Verdict};
use crate::output::{OutputLock, check_generated_output, check_not_input};
use crate::results::{escape_formula, unescape_formula};

/// The name of each file, and the leading columns by which it is recognized as ralab's.
const FILES: [(&str, &str); 3] = [
    (
        "runs.csv",
        "program,target,allocator,status,code_bytes,time_ns,instructions,data_refs,executable,message",
    ),
    ("run-functions.csv", "program,allocator,function,instructions,data_reads,data_writes"),
    ("run-samples.csv", "program,allocator,round,position,time_ns"),
];

/// Locks the files of `ralab run` in `directory` against other processes. Fails if [`write_files`] would replace
/// one of `input_files` or a file that ralab did not write.
pub fn lock_files(directory: &Path, input_files: &[&PathBuf]) -> Result<OutputLock> {
    let lock = OutputLock::acquire(directory, "run")?;
    for (name, header) in FILES {
        check_not_input(&directory.join(name), input_files)?;
        check_generated_output(&directory.join(name), |text| text.starts_with(header))?;
    }
    Ok(lock)
}

pub fn write_files(results: &[BuildResult], directory: &Path) -> Result<()> {
    let [runs, functions, samples] = FILES.map(|(name, _)| directory.join(name));
    write_rows(&runs, results.iter().map(BuildResult::to_row))?;
    write_rows(&functions, results.iter().flat_map(BuildResult::list_function_rows))?;
    write_rows(&samples, results.iter().flat_map(BuildResult::list_sample_rows))
}

/// A build, as the files record it.
pub struct RecordedBuild {
    pub row: RunRow,
    /// `None` for the reference build, and for a build that failed.
    pub time_comparison: Option<TimeComparison>,
}

impl RecordedBuild {
    pub fn is_ok(&self) -> bool {
        self.row.status == "ok"
    }
}

pub fn has_results(directory: &Path) -> bool {
    directory.join(FILES[0].0).exists()
}

/// Returns the programs and allocators of the run in `directory`.
pub fn list_names(directory: &Path) -> Result<Vec<String>> {
    Ok(read_builds(directory)?
        .into_iter()
        .flat_map(|build| [build.row.program, build.row.allocator])
        .collect())
}

/// Reads the builds that [`write_files`] wrote, in the same order.
pub fn read_builds(directory: &Path) -> Result<Vec<RecordedBuild>> {
    let [runs_path, _, samples_path] = FILES.map(|(name, _)| directory.join(name));
    let rows: Vec<RunRow> = read_rows(&runs_path)?;
    // Earlier releases wrote no samples.
    let samples: Vec<SampleRow> = if samples_path.exists() { read_rows(&samples_path)? } else { Vec::new() };
    let list_times = |row: &RunRow| {
        let own_samples = samples
            .iter()
            .filter(|sample| (&sample.program, &sample.allocator) == (&row.program, &row.allocator));
        let times = Vec::from_iter(own_samples.map(|sample| sample.time_ns));
        if times.is_empty() { Vec::from_iter(row.time_ns) } else { times }
    };
    let programs = Vec::from_iter(rows.chunk_by(|_, next| next.allocator != REFERENCE_NAME));
    let (mut builds, mut round_count) = (Vec::new(), None);
    for program in &programs {
        ensure!(
            program[0].allocator == REFERENCE_NAME
                && program.iter().map(|row| &row.allocator).eq(programs[0].iter().map(|row| &row.allocator)),
            "{}: the rows of {} do not start with `{REFERENCE_NAME}`, or have other allocators than the first program",
            runs_path.display(),
            program[0].program
        );
        let reference_times = list_times(&program[0]);
        for (index, row) in program.iter().enumerate() {
            let times = list_times(row);
            ensure!(
                times.is_empty()
                    || times.len() == reference_times.len()
                        && times.len() == *round_count.get_or_insert(times.len()),
                "{}: {} under {} has another number of rounds than the other builds",
                samples_path.display(),
                row.program,
                row.allocator
            );
            let time_comparison = (index > 0 && !times.is_empty()).then(|| TimeComparison {
                log_ratios: times
                    .iter()
                    .zip(&reference_times)
                    .map(|(&time, &base)| (time as f64 / base as f64).ln())
                    .collect(),
                comparison_count: program.len() - 1,
                has_identical_code: row.time_verdict == Some(Verdict::IdenticalCode),
            });
            builds.push(RecordedBuild { row: row.clone(), time_comparison });
        }
    }
    Ok(builds)
}

fn read_rows<Row: DeserializeOwned>(path: &Path) -> Result<Vec<Row>> {
    let read = || {
        let mut reader = csv::Reader::from_path(path)?;
        let header = reader.headers()?.clone();
        let parse_record = |record: csv::Result<csv::StringRecord>| {
            let record = record?;
            let mut unescaped = csv::StringRecord::from_iter(record.iter().map(unescape_formula));
            unescaped.set_position(record.position().cloned());
            unescaped.deserialize(Some(&header))
        };
        reader.records().map(parse_record).collect::<csv::Result<_>>()
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Writes the header even if there are no `rows`, and escapes text that a spreadsheet would take for a formula.
fn write_rows<Row: Default + Serialize>(path: &Path, rows: impl Iterator<Item = Row>) -> Result<()> {
    let list_cells = |row: Row| serde_json::from_value::<serde_json::Map<_, _>>(serde_json::to_value(row)?);
    write_whole_with(path, |out| {
        let mut out = csv::Writer::from_writer(out);
        out.write_record(list_cells(Row::default())?.keys())?;
        for row in rows {
            out.write_record(list_cells(row)?.values().map(|cell| match cell {
                Value::Null => String::new(),
                Value::String(text) => escape_formula(text).into(),
                _ => cell.to_string(),
            }))?;
        }
        Ok(out.flush()?)
    })
}
