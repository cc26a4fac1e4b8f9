//! The results of `ralab run`, and the rows of its CSV files.

use std::path::PathBuf;

use ralab_llvm::toolchain::Machine;
use serde::{Deserialize, Serialize};

use super::statistics::{TimeComparison, Verdict, compute_median};
use super::valgrind::ExecutionProfile;

/// The value of the `allocator` column for the reference build.
pub const REFERENCE_NAME: &str = "plain";

/// The result of one program under one allocator.
#[derive(Clone, Debug)]
pub struct BuildResult {
    pub(super) program: String,
    pub(super) machine: Machine,
    pub(super) allocator: String,
    pub(super) is_profile_guided: bool,
    /// `None` if the build failed before it was linked.
    pub(super) executable: Option<PathBuf>,
    /// An error message unless the build behaves like the reference build.
    pub(super) measurements: Result<Measurements, String>,
}

#[derive(Clone, Debug)]
pub struct Measurements {
    pub code_bytes: u64,
    pub left_to_llvm_count: usize,
    /// One for each round.
    pub samples: Vec<Sample>,
    /// `None` for the reference build.
    pub time_comparison: Option<TimeComparison>,
    pub profile: Option<ExecutionProfile>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The index of the execution in its round.
    pub position: usize,
    pub time_ns: u64,
}

/// A row of `runs.csv`: one build. A value that was not measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunRow {
    /// The name of the program.
    pub program: String,
    /// The name of the machine.
    pub target: String,
    /// The allocator's spec, or [`REFERENCE_NAME`].
    pub allocator: String,
    /// `ok` if the build behaves like the reference build, or else `failed`.
    pub status: String,
    /// The size of the allocated code.
    pub code_bytes: Option<u64>,
    /// The shortest wall-clock time.
    pub time_ns: Option<u64>,
    /// The instructions that the whole process executes.
    pub instructions: Option<u64>,
    /// The loads and stores that the whole process executes.
    pub data_refs: Option<u64>,
    /// The kept executable, or the kept directory of a project.
    pub executable: Option<String>,
    /// The reason for a failure.
    pub message: String,
    /// The median wall-clock time.
    pub median_time_ns: Option<u64>,
    /// The geometric mean, over rounds, of the ratio to the reference build's time.
    pub time_ratio: Option<f64>,
    /// The lower bound of the confidence interval of `time_ratio`.
    pub time_ratio_low: Option<f64>,
    /// The upper bound of the confidence interval of `time_ratio`.
    pub time_ratio_high: Option<f64>,
    /// Whether the time differs significantly from the reference build's.
    pub time_verdict: Option<Verdict>,
    /// Executed loads from spill slots.
    pub reloads: Option<u64>,
    /// Executed stores to spill slots.
    pub spills: Option<u64>,
    /// Executed saves of callee-saved registers.
    pub saves: Option<u64>,
    /// Executed restores of callee-saved registers.
    pub restores: Option<u64>,
    /// Executed register copies.
    pub copies: Option<u64>,
    /// The sum of `reloads`, `spills`, `saves` and `restores`.
    pub spill_traffic: Option<u64>,
    /// Whether the build was compiled with a profile.
    pub profile_guided: bool,
    /// The number of functions that the allocator does not support, and that LLVM allocated instead.
    pub left_to_llvm: Option<usize>,
}

/// A row of `run-functions.csv`: what one allocated function executes, without its callees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FunctionRow {
    /// The name of the program.
    pub program: String,
    /// The allocator's spec, or [`REFERENCE_NAME`].
    pub allocator: String,
    /// The symbol name. Local functions of one name share a row.
    pub function: String,
    /// Instructions.
    pub instructions: u64,
    /// Loads.
    pub data_reads: u64,
    /// Stores.
    pub data_writes: u64,
    /// Loads from spill slots.
    pub reloads: u64,
    /// Stores to spill slots.
    pub spills: u64,
    /// Saves of callee-saved registers.
    pub saves: u64,
    /// Restores of callee-saved registers.
    pub restores: u64,
    /// Register copies.
    pub copies: u64,
}

/// A row of `run-samples.csv`: one timed execution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SampleRow {
    /// The name of the program.
    pub program: String,
    /// The allocator's spec, or [`REFERENCE_NAME`].
    pub allocator: String,
    /// The index of the round, in which every build of the program ran once.
    pub round: usize,
    /// The index of the execution in its round.
    pub position: usize,
    /// The wall-clock time.
    pub time_ns: u64,
}

impl BuildResult {
    /// Whether the build behaves like the reference build.
    pub fn is_ok(&self) -> bool {
        self.measurements.is_ok()
    }

    /// The build's row of `runs.csv`.
    pub fn to_row(&self) -> RunRow {
        let measurements = self.measurements.as_ref().ok();
        let times = measurements.map(|it| it.samples.iter().map(|sample| sample.time_ns));
        let comparison = self.get_time_comparison();
        let (time_ratio_low, time_ratio_high) = comparison.and_then(TimeComparison::compute_interval).unzip();
        let total = self.get_profile().map(|profile| profile.total);
        // An executable that was linked with `-s` has no labels.
        let labeled_profile = self.get_profile().filter(|profile| !profile.functions.is_empty());
        let spill_code = labeled_profile.map(|profile| profile.total.spill_code);
        RunRow {
            program: self.program.clone(),
            target: self.machine.name().into(),
            allocator: self.allocator.clone(),
            status: if self.is_ok() { "ok" } else { "failed" }.into(),
            code_bytes: measurements.map(|it| it.code_bytes),
            time_ns: times.clone().and_then(Iterator::min),
            instructions: total.map(|total| total.instructions),
            data_refs: total.map(|total| total.reads + total.writes),
            executable: self.executable.as_ref().map(|path| path.to_string_lossy().into()),
            message: self.measurements.as_ref().err().cloned().unwrap_or_default(),
            median_time_ns: times.map(compute_median),
            time_ratio: measurements.map(|_| comparison.map_or(1.0, TimeComparison::compute_ratio)),
            time_ratio_low,
            time_ratio_high,
            time_verdict: comparison.map(TimeComparison::compute_verdict),
            reloads: spill_code.map(|counts| counts.reloads),
            spills: spill_code.map(|counts| counts.spills),
            saves: spill_code.map(|counts| counts.saves),
            restores: spill_code.map(|counts| counts.restores),
            copies: spill_code.map(|counts| counts.copies),
            spill_traffic: spill_code.map(|it| it.reloads + it.spills + it.saves + it.restores),
            profile_guided: self.is_profile_guided,
            left_to_llvm: measurements.map(|it| it.left_to_llvm_count),
        }
    }

    /// The build's rows of `run-functions.csv`.
    pub fn list_function_rows(&self) -> Vec<FunctionRow> {
        let functions = self.get_profile().into_iter().flat_map(|profile| &profile.functions);
        Vec::from_iter(functions.map(|(function, counts)| FunctionRow {
            program: self.program.clone(),
            allocator: self.allocator.clone(),
            function: function.clone(),
            instructions: counts.instructions,
            data_reads: counts.reads,
            data_writes: counts.writes,
            reloads: counts.spill_code.reloads,
            spills: counts.spill_code.spills,
            saves: counts.spill_code.saves,
            restores: counts.spill_code.restores,
            copies: counts.spill_code.copies,
        }))
    }

    /// The build's rows of `run-samples.csv`.
    pub fn list_sample_rows(&self) -> Vec<SampleRow> {
        let samples = self.measurements.iter().flat_map(|measurements| &measurements.samples);
        Vec::from_iter(samples.enumerate().map(|(round, &Sample { position, time_ns })| SampleRow {
            program: self.program.clone(),
            allocator: self.allocator.clone(),
            round,
            position,
            time_ns,
        }))
    }

    pub(super) fn get_time_comparison(&self) -> Option<&TimeComparison> {
        self.measurements.as_ref().ok()?.time_comparison.as_ref()
    }

    fn get_profile(&self) -> Option<&ExecutionProfile> {
        self.measurements.as_ref().ok()?.profile.as_ref()
    }
}
