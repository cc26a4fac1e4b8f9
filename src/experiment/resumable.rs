//! Runs an experiment into an output directory, with its rows in a journal instead of in memory.

use std::path::Path;

use anyhow::{Result, bail};

use super::directory::{OutputDirectory, WrittenResults};
use super::journal::Journal;
use super::runner::{CompletedRun, ExperimentRunner, PreparedRun, run_job};
use super::timeout::TimeoutPolicy;
use crate::config::Experiment;
use crate::results::RunRecord;

/// A run that skips the jobs which an interrupted run of the same experiment finished.
pub struct ResumableRun<'a> {
    pub experiment: &'a Experiment,
    /// The file that `experiment` was read from, which must not be overwritten.
    pub experiment_file: Option<&'a Path>,
    pub output_directory: &'a Path,
    /// Identifies the build of the allocators. Rows from another build are not reused.
    pub build_id: &'a str,
    pub timeout_policy: &'a dyn TimeoutPolicy,
}

pub struct ResumableOutcome {
    /// `None` if no input was readable. The files of an earlier run are then left in place.
    pub written: Option<WrittenResults>,
    pub input_errors: Vec<String>,
    pub job_count: usize,
    pub resumed_job_count: usize,
}

impl ResumableRun<'_> {
    pub fn run(&self, runner: &ExperimentRunner) -> Result<ResumableOutcome> {
        runner.threads.install(|| {
            let PreparedRun { measurer, jobs, record, .. } = runner.prepare_run(self.experiment, None)?;
            let directory = OutputDirectory::new(self.output_directory);
            self.check_no_sibling_shard(&directory, &record)?;
            let _lock = directory.lock()?;
            let fingerprint = format!(
                "{} {:?} {} {}",
                record.experiment.to_toml()?,
                record.allocators,
                measurer.uses_stored_llvm_output,
                self.build_id
            );
            let journal = Journal::open(self.output_directory, fingerprint)?;

            let results =
                runner.run_jobs(jobs, |job| run_job(job, &measurer, self.timeout_policy, Some(&journal)))?;
            let completed = CompletedRun::new(record, &measurer, results);
            let write_results = || {
                directory.write_results(completed.record.clone(), self.experiment_file, |out| {
                    journal.write_csv(&completed.record.inputs, out)
                })
            };
            let written = completed.has_results.then(write_results).transpose()?;
            journal.remove_files()?;
            completed.ensure_not_empty()?;
            Ok(ResumableOutcome {
                written,
                input_errors: completed.input_errors,
                job_count: completed.record.inputs.len(),
                resumed_job_count: completed.resumed_job_count,
            })
        })
    }

    /// Fails if `directory` has the results of another shard of the same run.
    fn check_no_sibling_shard(&self, directory: &OutputDirectory, record: &RunRecord) -> Result<()> {
        if let Ok(RunRecord { shard: Some(existing), experiment, .. }) = directory.read_record()
            && record.shard.is_some_and(|shard| shard != existing && shard.count == existing.count)
            && experiment == record.experiment
        {
            let path = self.output_directory.display();
            bail!("{path} holds shard {existing} of this run: give each shard its own --out");
        }
        Ok(())
    }
}
