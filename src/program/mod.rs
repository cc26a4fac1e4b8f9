//! Whole programs: builds them with each allocator, runs them and measures them. This is `ralab run`.
//!
//! ```no_run
//! use ralab::program::ProgramExperiment;
//! use ralab::{ExperimentRunner, Workbench};
//!
//! let experiment = ProgramExperiment { programs: vec!["lua".into()], ..ProgramExperiment::default() };
//! let runner = ExperimentRunner::new(Workbench::default());
//! for build in runner.run_programs(&experiment, "ralab-out".as_ref())? {
//!     let row = build.to_row();
//!     println!("{}: {:?} spill loads and stores", row.allocator, row.spill_traffic);
//! }
//! # anyhow::Ok(())
//! ```

mod comparison;
mod compiler;
mod experiment;
mod files;
mod invocation;
mod labels;
mod pgo;
mod project;
mod report;
mod results;
mod sources;
mod staging;
mod statistics;
mod tables;
mod valgrind;

pub(crate) use comparison::compare_programs;
pub use experiment::{ProgramExperiment, Project};
pub(crate) use files::{has_results, list_names, read_builds};
pub use report::write_report;
pub use results::{BuildResult, FunctionRow, REFERENCE_NAME, RunRow, SampleRow};
pub use statistics::Verdict;
pub(crate) use tables::build_tables;
