//! Functions that are loaded once and then allocated any number of times.

use std::sync::Arc;

use alloc_core::Function;
use anyhow::{Result, ensure};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::job::{FunctionEntry, ParsedJob};
use super::measure::{Measurer, TimeoutContext};
use super::plan::Job;
use super::results::Results;
use super::runner::{CompletedRun, ExperimentRunner, JobResult, PreparedRun, run_job};
use super::timeout::AbandonThread;
use crate::config::Experiment;
use crate::input::{LoadedFunction, Loader, Source};
use crate::results::{InputRecord, Row};

/// The functions of an experiment's inputs: compiled, parsed, validated and held in memory.
///
/// ```
/// use ralab::{Experiment, ExperimentRunner, Workbench};
///
/// let runner = ExperimentRunner::new(Workbench::default());
/// let functions = runner.load_functions(&Experiment::parse("inputs = ['sample:hash']")?)?;
/// assert!(functions.iter().any(|function| function.name == "compress"));
///
/// for spec in ["linear", "greedy:preset=llvm"] {
///     let results = runner.run_allocators(&functions, &[spec])?;
///     assert_eq!(results.rows.len(), functions.iter().count());
/// }
/// # anyhow::Ok(())
/// ```
pub struct FunctionSet {
    experiment: Experiment,
    sources: Vec<Source>,
    jobs: Vec<LoadedJob>,
    /// The versions of the tools that compiled the inputs.
    tool_versions: std::collections::BTreeMap<String, String>,
}

struct LoadedJob {
    /// Retains the input's text, which LLVM's allocators need.
    job: Job,
    record: InputRecord,
    entries: Vec<FunctionEntry<'static>>,
    input_error: Option<String>,
}

impl FunctionSet {
    /// Iterates over the valid functions, in row order. The others appear as failed rows in every run.
    pub fn iter(&self) -> impl Iterator<Item = &Function> {
        let entries = self.jobs.iter().flat_map(|job| &job.entries);
        entries.filter_map(|entry| Some(entry.loaded.as_ref()?.function()))
    }

    /// Iterates over all functions, each with the columns that its rows share. Where the function is `None`, the
    /// row has the status and the message of the failure to load it.
    pub fn iter_entries(&self) -> impl Iterator<Item = (&Row, Option<Arc<Function>>)> {
        let entries = self.jobs.iter().flat_map(|job| &job.entries);
        entries.map(|entry| (&entry.template, entry.loaded.as_ref().map(LoadedFunction::to_shared_function)))
    }
}

impl LoadedJob {
    fn load(job: Job, loader: &Loader) -> Result<Self> {
        let settings = loader.settings.with_variant(&job.variant)?;
        let parsed_job = ParsedJob::new(&job, loader, &settings);
        let load_entry = |index| {
            let FunctionEntry { template, loaded } = parsed_job.load_entry(index);
            FunctionEntry { template, loaded: loaded.map(LoadedFunction::into_owned) }
        };
        let entries = (0..parsed_job.entry_count()).into_par_iter().map(load_entry).collect();
        let (record, input_error) = (parsed_job.record, parsed_job.parsed.err());
        Ok(Self { job, record, entries, input_error })
    }

    fn run(&self, measurer: &Measurer, policy: &AbandonThread) -> Result<JobResult> {
        // Scoring LLVM's output requires the MIR functions, which borrow the text, so it is parsed again.
        if measurer.has_llvm_allocator() {
            return run_job(&self.job, measurer, policy, None);
        }
        let timeouts = TimeoutContext { policy, journal: None };
        let entries = self.entries.par_iter().enumerate().with_max_len(1);
        let rows: Vec<_> = entries
            .flat_map_iter(|(index, entry)| measurer.measure_function(entry, index, timeouts))
            .collect();
        let record = InputRecord { rows: rows.len(), ..self.record.clone() };
        Ok(JobResult { record, rows, is_resumed: false, input_error: self.input_error.clone() })
    }
}

impl ExperimentRunner {
    /// Loads the inputs of `experiment` at every point of its sweeps over inputs, and runs no allocator.
    pub fn load_functions(&self, experiment: &Experiment) -> Result<FunctionSet> {
        self.threads.install(|| {
            let PreparedRun { measurer: Measurer { loader, .. }, sources, jobs, .. } =
                self.prepare_run(experiment, None)?;
            let load_job =
                |job| self.cancellation.ensure_not_cancelled().and_then(|()| LoadedJob::load(job, &loader));
            let jobs = jobs.into_par_iter().map(load_job).collect::<Result<_>>()?;
            let tool_versions = loader.toolchain.versions();
            Ok(FunctionSet { experiment: experiment.clone(), sources, jobs, tool_versions })
        })
    }

    /// Runs the experiment that `functions` was loaded from, with the specs in `allocators` instead of its
    /// own. No input is read again. The experiment's baseline applies if it is one of `allocators`.
    pub fn run_allocators(&self, functions: &FunctionSet, allocators: &[impl AsRef<str>]) -> Result<Results> {
        let mut experiment = functions.experiment.clone();
        experiment.allocators = allocators.iter().map(|spec| spec.as_ref().into()).collect();
        experiment.baseline.take_if(|baseline| !experiment.allocators.contains(baseline));
        let loaded_jobs: HashMap<_, _> =
            functions.jobs.iter().map(|loaded| (loaded.job.index, loaded)).collect();

        self.threads.install(|| {
            let PreparedRun { measurer, jobs, record, .. } = self.prepare_run(&experiment, Some(&functions.sources))?;
            for job in &jobs {
                ensure!(
                    loaded_jobs.get(&job.index).is_some_and(|loaded| loaded.job.variant == job.variant),
                    "the function set lacks {} (variant `{}`): it was loaded for another shard or other sweeps",
                    job.source.format_label(),
                    job.variant
                );
            }
            let policy = AbandonThread::new(&self.cancellation);
            let results = self.run_jobs(jobs, |job| loaded_jobs[&job.index].run(&measurer, &policy))?;
            let mut completed = CompletedRun::new(record, &measurer, results);
            completed.record.tools.extend(functions.tool_versions.clone());
            completed.into_results()
        })
    }
}
