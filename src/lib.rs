//! A register allocator research workbench: experiments as a library, and the `ralab` command line.
//!
//! A [`Workbench`] is a set of allocators. An [`Experiment`] names inputs, allocators and sweeps. An
//! [`ExperimentRunner`] runs it and returns [`Results`]: one [`results::Row`] per function and allocator, and
//! their [`results::Summary`]. The library prints nothing, and writes result files only on request.
//!
//! ```
//! use ralab::{Experiment, ExperimentRunner, Workbench};
//!
//! let experiment = Experiment {
//!     inputs: vec!["gen:random:size=60".into()],
//!     allocators: vec!["greedy".into(), "linear".into()],
//!     ..Experiment::default()
//! };
//! let results = ExperimentRunner::new(Workbench::default()).run(&experiment)?;
//!
//! assert_eq!(results.rows.len(), 2);
//! assert_eq!(results.summary.failure_count, 0);
//! assert_eq!(results.summary.overall["greedy"].cost_ratio.get(), Some(1.0));
//! # anyhow::Ok(())
//! ```
//!
//! [`Workbench::main`] is the whole command line, so a program that adds its own allocator gets every command.

mod allocate;
mod backend;
mod catalog;
mod cli;
mod compiler;
mod config;
mod experiment;
mod explain;
pub mod function_text;
mod fuzz;
mod guarded_assignment;
mod host;
mod input;
mod names;
mod output;
pub mod peers;
pub mod plot;
pub mod program;
mod report;
pub mod results;
mod shell;
mod spec;
mod threads;
mod weights_file;
mod workbench;

pub use config::Experiment;
pub use experiment::{
    Cancellation, Evaluation, Evaluator, ExperimentRunner, FunctionSet, Progress, ReportOptions, Results,
    WrittenResults, merge_shards,
};
pub use explain::Explanation;
pub use guarded_assignment::{GuardedAssignment, convert_regions};
pub use host::Host;
pub use input::ToolPaths;
pub use spec::Spec;
pub use threads::STACK_BYTES;
pub use weights_file::save_weights;
pub use workbench::Workbench;
