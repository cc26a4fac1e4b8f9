//! Runs experiments.
//!
//! `plan` expands an experiment into allocator configurations and jobs, and `measure` turns one job into
//! rows. [`ExperimentRunner`] runs all jobs in parallel and returns the rows. The command line uses
//! `resumable` instead, which keeps the rows in a `journal` on disk.

mod cancellation;
mod directory;
mod evaluator;
mod explain;
mod function_set;
mod job;
mod journal;
mod measure;
mod merge;
mod plan;
mod programs;
mod redraw;
mod results;
mod resumable;
mod runner;
mod timeout;

pub use cancellation::Cancellation;
pub use directory::{OutputDirectory, WrittenResults};
pub use evaluator::{Evaluation, Evaluator};
pub use function_set::FunctionSet;
pub use merge::merge_shards;
pub use redraw::{ReportOptions, list_benchmark_names};
pub use results::Results;
pub use resumable::ResumableRun;
pub use runner::{ExperimentRunner, Progress};
pub use timeout::{AllocationTask, TaskResult, TimeoutPolicy};
