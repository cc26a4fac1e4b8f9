//! The allocation checker: a translation validator that uses no analysis shared with the allocators.
//!
//! The problem is to prove that every use in the allocated code reads the value that it reads in the
//! original function, in every lane and on every path. The proof has two parts:
//!
//! 1. `inst_rules`, `edit_rules` and `debug_rules` check register classes, ties, early clobbers, folds,
//!    slot sizes and the ranges of debug locations.
//! 2. `dataflow` turns each read into a proof obligation, "this location holds this value here", and
//!    propagates it backward to the definitions of the value, with the functions in `transfer`.
//!
//! The checker is sound but not complete: it knows that two values are equal only through copies and
//! rematerialization. Reads in unreachable blocks create no obligations.

mod dataflow;
mod debug_rules;
mod diagnostics;
mod edit_rules;
mod id_set;
mod inst_rules;
mod lanes;
mod obligation;
mod obligation_set;
mod transfer;

use std::ops::Range;

use crate::ir::{Allocation, DebugValueId, Function, InstId, Location, Operand, OperandId, VReg};
use crate::target::{ClassId, PReg, Target};

/// The first violation that [`check`] detects in an allocation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CheckError {
    /// The offending instruction, or the one that precedes the offending edit.
    pub inst: Option<InstId>,
    /// The violated rule, with the registers and locations involved.
    pub message: String,
}

/// Proves that `allocation` is correct for `function`: every read gets the expected value in every lane on
/// every path, and every instruction and edit satisfies its constraints.
///
/// `function` must have passed [`validate`](crate::validate). `allocation` may be arbitrary.
///
/// # Errors
///
/// Returns the first violated constraint or, if there is none, the first read of a wrong value.
///
/// # Examples
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// # let allocation = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/allocation.rs"));
/// use alloc_core::{Location, OperandId, PReg, check};
///
/// // i1: %0 = def; i2: %1 = def; i3: %2 = COPY %0; i4: use %1, %2
/// assert!(check(&function, &allocation).is_ok());
///
/// // Define %1 in the register of %0, which is still live.
/// let mut allocation = allocation;
/// allocation.locations[OperandId::new(1)] = Location::Reg(PReg::new(0));
/// assert!(check(&function, &allocation).is_err());
/// ```
pub fn check(function: &Function, allocation: &Allocation) -> Result<(), CheckError> {
    let context = CheckContext { function, target: function.target(), allocation };
    inst_rules::check(context)?;
    debug_rules::check(context)?;
    let reads = 0..context.encode_read(Read::DebugEdit(allocation.debug.edits.len()));
    match dataflow::prove_reads(context, reads.clone()) {
        Ok(()) => Ok(()),
        Err(_) => Err(diagnose_first_failure(context, reads)),
    }
}

/// Returns the error for the first of `reads` that fails. Reads share obligations, so a failed obligation
/// does not identify its read. Bisection avoids tracking that in the proofs that succeed.
#[cold]
fn diagnose_first_failure(context: CheckContext, mut reads: Range<usize>) -> CheckError {
    while reads.len() > 1 {
        let middle = reads.start + reads.len() / 2;
        let fails_early = dataflow::prove_reads(context, reads.start..middle).is_err();
        reads = if fails_early { reads.start..middle } else { middle..reads.end };
    }
    let failure = dataflow::prove_reads(context, reads.clone())
        .expect_err("a set of reads fails only if one of them does");
    context.describe_failure(context.decode_read(reads.start), failure)
}

/// The function and the allocation under check.
#[derive(Clone, Copy)]
struct CheckContext<'a> {
    function: &'a Function,
    target: &'a Target,
    allocation: &'a Allocation,
}

/// An operand and its location.
#[derive(Clone, Copy)]
struct LocatedOperand {
    id: OperandId,
    operand: Operand,
    location: Location,
}

/// A source of proof obligations.
#[derive(Clone, Copy)]
enum Read {
    Operand(OperandId),
    /// The inputs of the remat edit with this index.
    RematInputs(usize),
    DebugValue(DebugValueId),
    DebugEdit(usize),
}

impl<'a> CheckContext<'a> {
    /// The read numbers at which remat inputs, debug values and debug edits start. Operands start at 0.
    #[inline]
    fn get_read_offsets(self) -> [usize; 3] {
        let inputs = self.function.all_operands().len();
        let values = inputs + self.allocation.edits.len();
        [inputs, values, values + self.allocation.debug.initial.len()]
    }

    /// Returns the index of `read` in one sequence of all reads, so that a range selects a subset.
    #[inline]
    fn encode_read(self, read: Read) -> usize {
        let [inputs, values, edits] = self.get_read_offsets();
        match read {
            Read::Operand(id) => id.index(),
            Read::RematInputs(index) => inputs + index,
            Read::DebugValue(id) => values + id.index(),
            Read::DebugEdit(index) => edits + index,
        }
    }

    /// The inverse of [`Self::encode_read`].
    fn decode_read(self, number: usize) -> Read {
        match self.get_read_offsets() {
            [.., edits] if number >= edits => Read::DebugEdit(number - edits),
            [_, values, _] if number >= values => Read::DebugValue(DebugValueId::new(number - values)),
            [inputs, ..] if number >= inputs => Read::RematInputs(number - inputs),
            _ => Read::Operand(OperandId::new(number)),
        }
    }

    #[inline(always)]
    fn iter_operands(self, inst: InstId) -> impl Iterator<Item = LocatedOperand> + Clone + use<'a> {
        let range = self.function.operand_ids(inst);
        let operands = &self.function.all_operands()[range.clone()].raw;
        let both = operands.iter().zip(&self.allocation.locations[range.clone()].raw).enumerate();
        both.map(move |(index, (&operand, &location))| LocatedOperand {
            id: range.start + index,
            operand,
            location,
        })
    }

    #[inline(always)]
    fn iter_defs(self, inst: InstId) -> impl Iterator<Item = LocatedOperand> + Clone + use<'a> {
        self.iter_operands(inst).filter(|located| located.operand.is_def())
    }

    /// The virtual uses of an instruction: the inputs of its remats.
    fn iter_remat_inputs(self, inst: InstId) -> impl Iterator<Item = (LocatedOperand, VReg)> + use<'a> {
        let uses = self.iter_operands(inst).filter(|located| !located.operand.is_def());
        uses.filter_map(|located| Some((located, located.operand.reg.as_virtual()?)))
    }

    /// Whether `inst` is rematerializable and has no virtual register input.
    fn is_trivial_remat(self, inst: InstId) -> bool {
        self.function.insts()[inst].remat.is_some() && self.iter_remat_inputs(inst).next().is_none()
    }

    #[inline]
    fn get_operand(self, inst: InstId, index: usize) -> LocatedOperand {
        let id = self.function.operand_ids(inst).start + index;
        LocatedOperand {
            id,
            operand: self.function.all_operands()[id],
            location: self.allocation.locations[id],
        }
    }

    #[inline]
    fn class_of(self, vreg: VReg) -> ClassId {
        self.function.vreg_classes()[vreg]
    }

    #[inline]
    fn tracks_lanes(self, vreg: VReg) -> bool {
        self.target.tracks_lanes(self.class_of(vreg))
    }

    /// The register that an operand names once its sub-register index is applied.
    #[inline]
    fn get_accessed_reg(self, located: LocatedOperand) -> Option<PReg> {
        let Location::Reg(reg) = located.location else { return None };
        self.target.sub_reg(reg, located.operand.sub)
    }

    /// The register that `def` clobbers. A virtual register without lane tracking occupies its entire
    /// physical register from its first def on.
    #[inline]
    fn get_clobbered_reg(self, def: LocatedOperand) -> Option<PReg> {
        let Location::Reg(reg) = def.location else { return None };
        let takes_all = |vreg| !def.operand.is_partial_def() && !self.tracks_lanes(vreg);
        if def.operand.reg.as_virtual().is_none_or(takes_all) {
            Some(reg)
        } else {
            self.get_accessed_reg(def)
        }
    }
}
