//! The allocator fuzzer.
//!
//! It generates functions that are known to have an allocation, allocates each with random options, and
//! verifies the result with the checker. Each function is allocated twice, by a new allocator and by a reused
//! one, to detect state that leaks between functions. Allocators run in worker processes, so that hangs and
//! crashes are reported as failures too. A failure is then reduced to a small reproducer.
//!
//! LLVM's allocators run in llc, so their cases are generated as IR, and reduced as MIR.
//!
//! Cases are small, so limits that only large functions reach are tested only through lowered options.
//! Workers are started by re-executing the current program, which must call `Workbench::main`.

mod allocator;
mod campaign;
mod cases;
mod llc;
mod mir_reduction;
mod reproducer;
mod sandbox;
mod symptom;
mod trial;
pub mod worker;

pub use allocator::TestedAllocator;
pub use campaign::{Campaign, Finding};
pub use cases::{CaseConfig, CaseGenerator};
pub use llc::LlcRunner;
pub use mir_reduction::{MirCostRatio, MirReproducer, format_mir_file};
pub use reproducer::{Reproducer, reduce_failure};
pub use sandbox::Sandbox;
pub use symptom::Symptom;
pub use trial::{Failure, FailureKind, Measurement};

/// Parses a command-line duration in seconds.
pub fn parse_seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (1e-6..=1e9).contains(seconds));
    seconds.map(std::time::Duration::from_secs_f64).ok_or("expected a number of seconds above 0")
}

/// Iterates over the `name=value` settings of `spec`.
fn iter_settings(spec: &crate::Spec) -> impl Iterator<Item = &str> {
    spec.options().split(',').map(str::trim).filter(|setting| !setting.is_empty())
}
