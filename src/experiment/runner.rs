//! Runs the jobs of an experiment in parallel.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use rayon::prelude::*;

use super::cancellation::Cancellation;
use super::job::ParsedJob;
use super::journal::Journal;
use super::measure::{Measurer, TimeoutContext};
use super::plan::{AllocatorConfig, Job, Plan, list_sources};
use super::results::Results;
use super::timeout::{AbandonThread, TimeoutPolicy};
use crate::Workbench;
use crate::backend::AllocatorBackend;
use crate::config::Experiment;
use crate::input::{Loader, Source, ToolPaths};
use crate::results::{HostMachine, InputRecord, Row, RunRecord, Shard};
use crate::threads::Threads;
use crate::weights_file::compute_weights_hash;

const DEFAULT_TIMEOUT_SECONDS: f64 = 60.0;

/// An event in a run. A *job* is one input file at one point of the sweeps over inputs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A message for the user, such as the start of a corpus build.
    Notice(&'a str),
    /// The experiment is valid, and its jobs are about to start.
    Started {
        /// The number of jobs in this run, or in its shard.
        job_count: usize,
    },
    /// A thread has started a job.
    JobStarted {
        /// The workload that the job's input belongs to.
        workload: &'a str,
    },
    /// A thread has finished a job.
    JobFinished {
        /// The job's rows.
        rows: &'a [Row],
    },
}

/// Runs experiments in the calling process. Its settings affect only which rows are produced and how fast.
///
/// A function that is malformed, makes an allocator panic or exceeds the experiment's timeout becomes a row
/// with that status, and the run continues. After a timeout, the allocator's thread is abandoned: it runs
/// until the allocator returns or the process exits.
///
/// ```
/// use std::sync::mpsc;
///
/// use ralab::{Experiment, ExperimentRunner, Progress, Workbench};
///
/// let experiment = Experiment::parse("inputs = ['gen:random:size=40']\nsweep = { seed = '1..3' }")?;
/// let (sender, row_counts) = mpsc::channel();
/// let runner = ExperimentRunner::new(Workbench::default()).with_thread_count(1).with_observer(move |event| {
///     if let Progress::JobFinished { rows } = event {
///         sender.send(rows.len()).unwrap();
///     }
/// });
/// assert_eq!(runner.run(&experiment)?.rows.len(), 6);
/// assert_eq!(Vec::from_iter(row_counts.try_iter()), [2, 2, 2]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct ExperimentRunner {
    pub(super) workbench: Workbench,
    pub(super) threads: Threads,
    pub(super) cancellation: Cancellation,
    tool_paths: ToolPaths,
    shard: Option<Shard>,
    bypass_llvm_cache: bool,
    observer: Arc<dyn Fn(Progress) + Send + Sync>,
}

/// A validated experiment that has not started.
pub(super) struct PreparedRun {
    pub measurer: Measurer,
    pub sources: Vec<Source>,
    /// The jobs of the runner's shard.
    pub jobs: Vec<Job>,
    /// Lacks `inputs` and `tools`, which [`CompletedRun::new`] adds.
    pub record: RunRecord,
}

pub(super) struct JobResult {
    pub record: InputRecord,
    /// Empty if the rows are in the journal.
    pub rows: Vec<Row>,
    /// Whether an earlier run had stored the rows in the journal.
    pub is_resumed: bool,
    /// The reason that the input is unreadable.
    pub input_error: Option<String>,
}

/// The results of all jobs, in job order.
pub(super) struct CompletedRun {
    pub record: RunRecord,
    pub rows: Vec<Row>,
    pub input_errors: Vec<String>,
    pub resumed_job_count: usize,
    /// False if no input has a function. A shard always has results, even if it has no job.
    pub has_results: bool,
}

impl ExperimentRunner {
    /// A runner for the allocators of `workbench`, with one thread per core.
    pub fn new(workbench: Workbench) -> Self {
        Self {
            workbench,
            threads: Threads::default(),
            cancellation: Cancellation::default(),
            tool_paths: ToolPaths::default(),
            shard: None,
            bypass_llvm_cache: false,
            observer: Arc::new(|_| {}),
        }
    }

    /// Sets the number of threads. A `thread_count` of 0 means one per core.
    pub fn with_thread_count(self, thread_count: usize) -> Self {
        Self { threads: Threads { jobs: NonZeroUsize::new(thread_count) }, ..self }
    }

    /// Names compilers to use instead of those on `PATH`.
    pub fn with_tool_paths(self, tool_paths: ToolPaths) -> Self {
        Self { tool_paths, ..self }
    }

    /// Runs only the jobs of `shard`. [`merge_shards`](crate::merge_shards) joins the written results.
    pub fn with_shard(self, shard: impl Into<Option<Shard>>) -> Self {
        Self { shard: shard.into(), ..self }
    }

    /// If `enabled` is false, LLVM's allocators run even if their results and times are cached.
    pub fn with_llvm_cache(self, enabled: bool) -> Self {
        Self { bypass_llvm_cache: !enabled, ..self }
    }

    /// Lets another thread stop a run by setting `cancellation`.
    pub fn with_cancellation(self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self }
    }

    /// Calls `observer` on each event. The calls come from the worker threads, and may be concurrent.
    pub fn with_observer(self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Arc::new(observer), ..self }
    }

    /// Runs every allocator of `experiment` on every function of its inputs.
    ///
    /// # Errors
    /// If the experiment is invalid, an input does not exist, or the inputs contain no function. An input that
    /// fails to compile or parse is reported in [`Results::input_errors`].
    pub fn run(&self, experiment: &Experiment) -> Result<Results> {
        self.threads.install(|| {
            let PreparedRun { measurer, jobs, record, .. } = self.prepare_run(experiment, None)?;
            let policy = AbandonThread::new(&self.cancellation);
            let results = self.run_jobs(jobs, |job| run_job(job, &measurer, &policy, None))?;
            CompletedRun::new(record, &measurer, results).into_results()
        })
    }

    /// Creates a loader with the settings of `experiment`, whose notices go to the observer.
    pub(super) fn create_loader(&self, experiment: &Experiment) -> Result<Loader> {
        let observer = Arc::clone(&self.observer);
        let notify = move |message: &str| observer(Progress::Notice(message));
        Loader::new(experiment.to_settings(), self.tool_paths.clone(), notify)
    }

    /// Validates and plans `experiment`. It must be called in the thread pool. If `sources` is given, the
    /// experiment's inputs are not searched again.
    pub(super) fn prepare_run(
        &self,
        experiment: &Experiment,
        sources: Option<&[Source]>,
    ) -> Result<PreparedRun> {
        if let Some(shard) = self.shard {
            ensure!(shard.is_valid(), "invalid shard {shard}: expected I/N, with I from 1 to N");
        }
        let loader = self.create_loader(experiment)?;
        // Allocator specs are parsed first, because listing the sources may build the corpus.
        let backends = AllocatorBackend::parse_all(&experiment.allocators, &self.workbench)?;
        let sources =
            sources.map_or_else(|| list_sources(experiment, &loader), |sources| Ok(sources.into()))?;
        let Plan { configs, baseline, mut jobs, uses_stored_llvm_output } =
            Plan::new(experiment, backends, &sources, &self.workbench, &loader)?;
        jobs.retain(|job| self.shard.is_none_or(|shard| shard.contains_job(job.index)));

        let repeat_count = experiment.repeat.unwrap_or(1);
        ensure!(repeat_count > 0, "repeat must be at least 1");
        let timeout_seconds = experiment.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let time_limit = Duration::try_from_secs_f64(timeout_seconds * f64::from(repeat_count))
            .ok()
            .filter(|limit| !limit.is_zero())
            .with_context(|| format!("timeout must be a number of seconds above 0, not {timeout_seconds}"))?;

        let record = self.create_record(experiment, &configs, baseline)?;
        let measurer = Measurer {
            loader,
            configs,
            repeat_count,
            timeout_seconds,
            time_limit,
            bypass_llvm_cache: self.bypass_llvm_cache,
            uses_stored_llvm_output,
            computes_lower_bound: experiment.lower_bound.unwrap_or(false),
        };
        Ok(PreparedRun { measurer, sources, jobs, record })
    }

    fn create_record(
        &self,
        experiment: &Experiment,
        configs: &[AllocatorConfig],
        baseline: String,
    ) -> Result<RunRecord> {
        let list_defaults = |config: &AllocatorConfig| {
            let options = config.backend.declared_options().iter();
            let defaults = options.map(|option| (option.name.into(), option.default.clone()));
            let weights_hash = compute_weights_hash(&config.name).map(|hash| ("weights-sha256".into(), hash));
            (config.name.clone(), defaults.chain(weights_hash).collect())
        };
        Ok(RunRecord {
            format: RunRecord::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            command: std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            started: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs()),
            experiment: experiment.clone().resolve_paths(&std::env::current_dir()?),
            allocators: configs.iter().map(list_defaults).collect(),
            baseline,
            machines: vec![HostMachine::detect()],
            shard: self.shard,
            ..RunRecord::default()
        })
    }

    /// Calls `run` on all `jobs` in parallel and reports progress. The results are in no particular order.
    pub(super) fn run_jobs(
        &self,
        jobs: Vec<Job>,
        run: impl Fn(&Job) -> Result<JobResult> + Sync,
    ) -> Result<Vec<JobResult>> {
        (self.observer)(Progress::Started { job_count: jobs.len() });
        // `par_bridge` gives a thread no second job while it is in one, so few inputs are in memory at once.
        let results = jobs.into_iter().par_bridge().map(|job| {
            self.cancellation.ensure_not_cancelled()?;
            (self.observer)(Progress::JobStarted { workload: &job.source.workload });
            let result = run(&job)?;
            // The rows of a cancelled job are incomplete.
            self.cancellation.ensure_not_cancelled()?;
            (self.observer)(Progress::JobFinished { rows: &result.rows });
            Ok(result)
        });
        results.collect()
    }
}

/// Loads and measures `job`. With a `journal`, the rows are stored there, unless it already has them.
pub(super) fn run_job(
    job: &Job,
    measurer: &Measurer,
    policy: &dyn TimeoutPolicy,
    journal: Option<&Journal>,
) -> Result<JobResult> {
    let settings = measurer.loader.settings.with_variant(&job.variant)?;
    let job = ParsedJob::new(job, &measurer.loader, &settings);
    let record = InputRecord { rows: job.entry_count() * measurer.configs.len(), ..job.record.clone() };
    let key = journal.map(|journal| journal.compute_key(&record));
    let timeouts = TimeoutContext { policy, journal: journal.zip(key.as_deref()) };

    // An unreadable input has no content hash, so its journal entry cannot be validated.
    let is_resumed =
        job.parsed.is_ok() && timeouts.journal.is_some_and(|(journal, key)| journal.contains(key));
    let mut rows = Vec::new();
    if !is_resumed {
        rows = measurer.measure_job(&job, timeouts);
        assert_eq!(rows.len(), record.rows, "row count of {}", record.input);
        if let Some(journal) = journal {
            journal.store_rows(&record, &std::mem::take(&mut rows))?;
        }
    }
    Ok(JobResult { record, rows, is_resumed, input_error: job.parsed.err() })
}

impl CompletedRun {
    pub fn new(mut record: RunRecord, measurer: &Measurer, mut results: Vec<JobResult>) -> Self {
        results.sort_by_key(|result| result.record.index);
        record.tools = measurer.loader.toolchain.versions();
        record.inputs = results.iter().map(|result| result.record.clone()).collect();
        // The jobs of one source report the same error.
        let input_errors =
            IndexSet::<_>::from_iter(results.iter().filter_map(|result| result.input_error.clone()));
        let has_function =
            results.iter().any(|result| result.input_error.is_none() && result.record.rows > 0);
        Self {
            input_errors: input_errors.into_iter().collect(),
            resumed_job_count: results.iter().filter(|result| result.is_resumed).count(),
            has_results: record.shard.is_some() || has_function,
            rows: results.into_iter().flat_map(|result| result.rows).collect(),
            record,
        }
    }

    pub fn ensure_not_empty(&self) -> Result<()> {
        ensure!(self.has_results || !self.input_errors.is_empty(), "the inputs contain no function");
        Ok(())
    }

    pub fn into_results(self) -> Result<Results> {
        self.ensure_not_empty()?;
        Ok(Results::new(self.record, self.rows, self.input_errors))
    }
}
