//! Runs every allocator configuration on the functions of one job.
//!
//! Functions are measured in parallel, and the in-process allocators take turns on each. LLVM's allocators
//! run afterward, once per module. The rows are ordered by function, then by configuration.

use std::sync::Arc;
use std::time::Duration;

use alloc_core::cost::score;
use alloc_ilp::{DEFAULT_WORK_LIMIT, compute_lower_bound};
use anyhow::Result;
use ralab_llvm::mir::MirFunction;
use ralab_llvm::toolchain::Unsupported;
use rayon::prelude::*;

use super::job::{FunctionEntry, ParsedJob};
use super::journal::Journal;
use super::plan::AllocatorConfig;
use super::timeout::{AllocationTask, TimeoutPolicy};
use crate::allocate::{AllocatorPool, Failure, catch_panic};
use crate::backend::AllocatorBackend;
use crate::input::{LoadedFunction, Loader, ParsedInput};
use crate::peers::llvm::{self, LlvmOutput, LlvmPeer};
use crate::results::{CompileMode, Row, Status};

/// The state that all jobs of a run share.
pub struct Measurer {
    pub loader: Loader,
    pub configs: Vec<AllocatorConfig>,
    pub repeat_count: u32,
    /// The limit for one repetition, as the experiment gives it.
    pub timeout_seconds: f64,
    /// The limit for all repetitions.
    pub time_limit: Duration,
    pub bypass_llvm_cache: bool,
    pub uses_stored_llvm_output: bool,
    pub computes_lower_bound: bool,
}

/// How the allocations of one job are timed out.
#[derive(Clone, Copy)]
pub struct TimeoutContext<'a> {
    pub policy: &'a dyn TimeoutPolicy,
    /// In a resumable run, the journal and the job's key in it.
    pub journal: Option<(&'a Journal, &'a str)>,
}

impl Measurer {
    pub fn has_llvm_allocator(&self) -> bool {
        self.configs.iter().any(|config| config.backend.is_llvm())
    }

    pub fn measure_job(&self, job: &ParsedJob, timeouts: TimeoutContext) -> Vec<Row> {
        let has_llvm_allocator = self.has_llvm_allocator();
        let measure = |function_index| {
            let entry = job.load_entry(function_index);
            let rows = self.measure_function(&entry, function_index, timeouts);
            // A function is freed at once unless LLVM's output has to be scored against it.
            (rows, entry.loaded.filter(|_| has_llvm_allocator))
        };
        let mut functions: Vec<_> =
            (0..job.entry_count()).into_par_iter().with_max_len(1).map(measure).collect();

        for (config_index, config) in self.configs.iter().enumerate() {
            let (AllocatorBackend::Llvm(peer), Ok(parsed)) = (&config.backend, &job.parsed) else { continue };
            let loaded_functions = functions
                .iter_mut()
                .filter_map(|(rows, loaded)| Some((loaded.as_ref()?, &mut rows[config_index])));
            if let Some(reason) = parsed.find_llc_limitation() {
                loaded_functions.for_each(|(_, row)| row.set_failure(Status::Unsupported, reason));
                continue;
            }
            let (mir_functions, rows): (Vec<_>, Vec<_>) =
                loaded_functions.filter_map(|(loaded, row)| Some((loaded.mir()?, row))).unzip();
            self.measure_llvm(peer, parsed, &mir_functions, rows);
        }
        functions.into_iter().flat_map(|(rows, _)| rows).collect()
    }

    /// Returns one row per configuration. The rows of LLVM's allocators have no result yet.
    pub fn measure_function(
        &self,
        entry: &FunctionEntry,
        function_index: usize,
        timeouts: TimeoutContext,
    ) -> Vec<Row> {
        let template = self.add_lower_bound(entry);
        let measure = |(config_index, config): (usize, &AllocatorConfig)| {
            let mut row = Row {
                allocator: config.name.clone(),
                series: config.series.clone(),
                swept: config.swept_options.clone(),
                ..template.clone()
            };
            if let (AllocatorBackend::Native(pool), Some(loaded)) = (&config.backend, &entry.loaded)
                && template.message.is_empty()
                && let Err(failure) =
                    self.measure_native(pool, loaded, (function_index, config_index), timeouts, &mut row)
            {
                row.set_failure(failure.status, loaded.format_error(failure.inst, failure.message));
            }
            row
        };
        self.configs.iter().enumerate().map(measure).collect()
    }

    /// Returns the template of `entry`, with the lower bound if the experiment computes it. If that panics, the
    /// template has the error.
    fn add_lower_bound(&self, entry: &FunctionEntry) -> Row {
        let mut template = entry.template.clone();
        if let Some(loaded) = entry.loaded.as_ref().filter(|_| self.computes_lower_bound) {
            match catch_panic(|| Ok(compute_lower_bound(loaded.function(), DEFAULT_WORK_LIMIT))) {
                Ok(bound) => {
                    (template.lower_bound, template.lower_bound_costs) = (Some(bound.cost), bound.costs)
                }
                Err(panic) => template.set_failure(panic.status, loaded.format_error(None, panic.message)),
            }
        }
        template
    }

    fn measure_native(
        &self,
        pool: &Arc<AllocatorPool>,
        function: &LoadedFunction,
        (function_index, config_index): (usize, usize),
        timeouts: TimeoutContext,
        row: &mut Row,
    ) -> Result<(), Failure> {
        let create_timeout_failure = || Failure {
            status: Status::Timeout,
            inst: None,
            message: format!("no checked allocation after {} s", self.timeout_seconds),
        };
        let mut timeout_marker = None;
        if let Some((journal, job_key)) = timeouts.journal {
            let marker_name = format!("{job_key}-{function_index}-{config_index}");
            if journal.contains(&marker_name) {
                return Err(create_timeout_failure());
            }
            timeout_marker = Some(journal.get_path(&marker_name));
        }
        let (repeat_count, time_limit) = (self.repeat_count, self.time_limit);
        let task = AllocationTask { pool, function, repeat_count, time_limit, timeout_marker };
        let timed = timeouts.policy.run_task(task)?.ok_or_else(create_timeout_failure)?;
        let score = catch_panic(|| Ok(score(function.function(), &timed.allocation)))?;
        row.set_score(Status::Ok, function.function(), score, Some(timed.time.as_nanos() as u64));
        row.recorder = Some(timed.recorder);
        Ok(())
    }

    /// Fills in `rows`, which has one row for each of `functions`.
    fn measure_llvm(
        &self,
        peer: &LlvmPeer,
        parsed: &ParsedInput,
        functions: &[&MirFunction],
        rows: Vec<&mut Row>,
    ) {
        let results = catch_panic(|| Ok(self.get_llvm_output(peer, parsed)?.score(functions)?));
        let mode = match parsed.input.compilation {
            Some(_) => CompileMode::Uninterrupted,
            None => CompileMode::Restarted,
        };
        for (index, row) in rows.into_iter().enumerate() {
            match results.as_ref().map(|results| &results[index]) {
                Ok(Ok(result)) => {
                    row.llvm_compile = Some(mode);
                    let Err(error) = &result.verification else {
                        row.set_score(Status::Ok, &functions[index].function, result.score, result.alloc_ns);
                        continue;
                    };
                    let message = format!("{}: in {}: {error}", row.input, row.function);
                    if error.is_failure() {
                        row.set_failure(Status::Failed, message);
                    } else {
                        row.set_score(
                            Status::External,
                            &functions[index].function,
                            result.score,
                            result.alloc_ns,
                        );
                        row.message = message;
                    }
                }
                Ok(Err(error)) => {
                    row.set_failure(Status::Failed, format!("{}: in {}: {error:#}", row.input, row.function))
                }
                Err(failure) => {
                    row.set_failure(failure.status, format!("{}: {}", row.input, failure.message))
                }
            }
        }
    }

    fn get_llvm_output(&self, peer: &LlvmPeer, parsed: &ParsedInput) -> Result<LlvmOutput> {
        let Loader { settings, toolchain, .. } = &self.loader;
        let run_llvm = || llvm::allocate_input(peer, parsed, toolchain, self.bypass_llvm_cache);
        let Some(stored_output) = llvm::find_stored_output(peer, parsed, settings)? else {
            return run_llvm();
        };
        // The stored allocation is also used if the installed llc is not the release that compiled the sample.
        match (!self.uses_stored_llvm_output).then(run_llvm) {
            Some(result) if !result.as_ref().is_err_and(anyhow::Error::is::<Unsupported>) => result,
            _ => Ok(stored_output),
        }
    }
}
