//! Recovers an [`Allocation`] from MIR that LLVM allocated, so that the checker can verify it.
//!
//! LLVM's output does not say where its instructions come from. Identity copies and dead definitions are
//! gone, a remat looks like its original, and a folded move looks like a reload. Recovery has three steps:
//!
//! 1. `align` chooses which input instruction each output instruction is, and which are inserted. It is a
//!    heuristic, and is not trusted.
//! 2. `translate` follows that alignment through both functions, and turns every output instruction into
//!    operand locations or edits with the same effect. It fails on an instruction that is left over, or that
//!    is not what the alignment says. `unknown_forms` then decides whether the output is wrong or only unknown.
//! 3. The checker proves the allocation correct.
//!
//! A wrong alignment can therefore reject correct code, but cannot accept wrong code. The trusted code is
//! `translate`, the equivalences that `matcher` applies, and the changes to the function in `adjust`; each
//! module says whether it is trusted.
//!
//! Debug values, liveness flags, live-in lists and memory operands are not verified.

mod adjust;
mod align;
mod copies;
mod folded_loads;
mod forms;
mod matcher;
mod moves;
mod slots;
mod stack_maps;
mod systemz;
mod translate;
mod unknown_forms;

use std::borrow::Cow;

use alloc_core::{Allocation, AssignedSegment, CheckError, Function};

use super::{MirError, MirFunction, ParsedFunction};
use align::Aligner;
use matcher::Matcher;
pub use translate::InstRole;

/// The allocation that LLVM's output implements. It has not been checked.
#[derive(Clone, Debug)]
pub struct RecoveredAllocation<'f> {
    /// The function that `allocation` is for. It has the input's blocks, instructions, operands and virtual
    /// registers, under the same indices. It may have more foldable operands, wider operand classes, and
    /// additional virtual registers without operands, which only give edits their widths.
    pub function: Cow<'f, Function>,
    /// The locations and edits. A move or remat from memory to memory is several edits.
    pub allocation: Allocation,
    /// For each instruction of the output, what it is in terms of the input.
    pub roles: Vec<InstRole>,
}

/// The reason that LLVM's output is not verified.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    /// The output may be right, but has a form that ralab does not know. The line is the input's.
    #[error("LLVM's allocation cannot be recovered: {}", .0.message)]
    Unrecovered(MirError),
    /// The output changes, lacks, adds or reorders an instruction as no allocator may. The line is the input's.
    #[error("LLVM's output is not an allocation of its input: {}", .0.message)]
    Mismatched(MirError),
    /// The checker rejects the recovered allocation.
    #[error("the checker rejects LLVM's allocation: {0}")]
    Rejected(CheckError),
}

impl VerifyError {
    /// Whether the output is reported as wrong, and not merely as unverified.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Unrecovered(_))
    }
}

impl MirFunction<'_> {
    /// Recovers the allocation that turns this function into `allocated`, the output of LLVM's rewriter.
    ///
    /// # Errors
    ///
    /// Fails if the control flow differs, or if an instruction of either function cannot be accounted for.
    pub fn recover_allocation(
        &self,
        allocated: &ParsedFunction,
    ) -> Result<RecoveredAllocation<'_>, VerifyError> {
        let matcher = Matcher::new(self, allocated).map_err(VerifyError::Unrecovered)?;
        let (adjustments, allocation, roles) =
            translate::translate(&matcher, &Aligner::new(&matcher).align())?;
        let function = adjustments.apply(&self.function).map_err(super::attach_line(self.parsed.line));
        let function = function.map_err(VerifyError::Unrecovered)?;
        Ok(RecoveredAllocation { function, allocation, roles })
    }

    /// Recovers the allocation of `allocated`, and returns it if the checker accepts it.
    ///
    /// # Errors
    ///
    /// See [`VerifyError`].
    pub fn verify_allocated(
        &self,
        allocated: &ParsedFunction,
    ) -> Result<RecoveredAllocation<'_>, VerifyError> {
        let recovered = self.recover_allocation(allocated)?;
        alloc_core::check(&recovered.function, &recovered.allocation).map_err(VerifyError::Rejected)?;
        Ok(recovered)
    }

    /// The segments in which `allocated` keeps each virtual register in a physical one. A segment
    /// ends at the last read of its register.
    ///
    /// # Errors
    ///
    /// Fails if the control flow differs.
    pub fn recover_segments(&self, allocated: &ParsedFunction) -> Result<Vec<AssignedSegment>, MirError> {
        let matcher = Matcher::new(self, allocated)?;
        Ok(Aligner::new(&matcher).collect_segments())
    }
}
