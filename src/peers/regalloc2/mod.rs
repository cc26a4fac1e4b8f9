//! Cranelift's allocators, from the regalloc2 crate, as peers.
//!
//! regalloc2 takes SSA code with block parameters, no critical edges and at most three classes of
//! non-overlapping registers. The adapter merges overlapping registers, rebuilds SSA, turns physical register
//! operands into fixed constraints, and splits critical edges. It then translates the resulting locations and
//! moves back into an [`Allocation`]. The conversions are timed as a separate phase.
//!
//! A function that needs tuples, sub-classes or moves on unsplittable edges is reported as unsupported.

mod operands;
mod output;
mod program;
mod registers;
mod ssa;

use std::cell::RefCell;

use alloc_core::{AllocError, Allocation, Allocator, AllocatorKind, Function, Phase, Recorder};
use regalloc2::{Algorithm, Ctx, RegallocOptions};

use output::OutputReader;
use program::Program;
use registers::RegisterMap;

/// Returns `regalloc2-ion`, the backtracking allocator.
pub fn ion() -> AllocatorKind {
    create_kind("regalloc2-ion", "regalloc2's backtracking allocator", Algorithm::Ion)
}

/// Returns `regalloc2-fast`, the single-pass allocator.
pub fn fast() -> AllocatorKind {
    create_kind("regalloc2-fast", "regalloc2's single-pass allocator", Algorithm::Fastalloc)
}

fn create_kind(name: &'static str, about: &'static str, algorithm: Algorithm) -> AllocatorKind {
    let options = RegallocOptions { algorithm, ..RegallocOptions::default() };
    AllocatorKind::new(name, about, Vec::new(), move |_| Ok(Box::new(Regalloc2(options))))
}

struct Regalloc2(RegallocOptions);

thread_local! {
    /// regalloc2's reusable buffers. They are not `Send`, as an [`Allocator`] must be.
    static CONTEXT: RefCell<Ctx> = RefCell::default();
}

impl Allocator for Regalloc2 {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        recorder.enter_phase(Phase::Convert);
        let allocation = CONTEXT.with_borrow_mut(|context| {
            let registers = RegisterMap::new(function)?;
            let program = Program::new(function, &registers)?;
            if matches!(self.0.algorithm, Algorithm::Fastalloc) && program.has_defining_branch() {
                return fail_unsupported("regalloc2-fast does not support a branch that defines a value");
            }
            recorder.enter_phase(Phase::Assign);
            let output = regalloc2::run_with_ctx(&program, &registers.env, &self.0, context);
            recorder.enter_phase(Phase::Convert);
            match output {
                Ok(output) => OutputReader::read(function, &registers, &program, output),
                Err(error) => fail_unsupported(format!("regalloc2 fails with {error}")),
            }
        });
        recorder.enter_phase(None);
        allocation
    }
}

fn fail_unsupported<T>(reason: impl Into<String>) -> Result<T, AllocError> {
    Err(AllocError::Unsupported(reason.into()))
}
