//! Register assignment for the virtual operands of a single instruction.
//!
//! If every instruction has such an assignment, the function can be allocated by keeping all values in memory
//! between instructions. The search backtracks over the allocation orders, smallest class first. With
//! overlapping registers it is exponential, so it has a budget and can miss an assignment.

use alloc_core::{ClassId, IndexSlice, Operand, OperandFlags, PReg, Target, VReg};
use smallvec::SmallVec;

/// The search budget: the maximum number of candidate registers that are tried for one instruction.
const MAX_ATTEMPTS: u32 = 2000;

/// The physical register of one virtual register, and whether it is occupied before and after the
/// instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OperandAssignment {
    pub vreg: VReg,
    pub reg: PReg,
    before: bool,
    after: bool,
}

/// The physical registers that are live before and after an instruction.
#[derive(Clone, Copy)]
pub(crate) struct LiveRegisters<'a> {
    pub before: &'a [PReg],
    pub after: &'a [PReg],
}

/// Whether the register of `operand` is occupied when the instruction reads its inputs.
fn is_needed_before(operand: &Operand) -> bool {
    !operand.is_def() || operand.is_partial_def() || operand.flags.contains(OperandFlags::EARLY_CLOBBER)
}

/// Assigns a register to each virtual register in `operands`, avoiding the `live` registers.
pub(crate) fn find_assignment(
    target: &Target,
    classes: &IndexSlice<VReg, [ClassId]>,
    operands: &[Operand],
    live: LiveRegisters,
) -> Option<SmallVec<OperandAssignment, 4>> {
    let mut assignments = SmallVec::<OperandAssignment, 4>::new();
    for operand in operands {
        let Some(vreg) = operand.reg.as_virtual() else { continue };
        let (before, after) = (is_needed_before(operand), operand.is_def());
        match assignments.iter_mut().find(|assignment| assignment.vreg == vreg) {
            Some(existing) => {
                (existing.before, existing.after) = (existing.before || before, existing.after || after)
            }
            None => assignments.push(OperandAssignment { vreg, reg: PReg::default(), before, after }),
        }
    }
    assignments.sort_by_key(|assignment| target.order(classes[assignment.vreg]).regs().len());
    let mut search = Search { target, classes, operands, live, attempt_count: 0 };
    search.assign_from(&mut assignments, 0).then_some(assignments)
}

struct Search<'a> {
    target: &'a Target,
    classes: &'a IndexSlice<VReg, [ClassId]>,
    operands: &'a [Operand],
    live: LiveRegisters<'a>,
    attempt_count: u32,
}

impl Search<'_> {
    fn assign_from(&mut self, assignments: &mut [OperandAssignment], index: usize) -> bool {
        let Some(&next) = assignments.get(index) else { return true };
        for &reg in self.target.order(self.classes[next.vreg]).regs() {
            self.attempt_count += 1;
            if self.attempt_count > MAX_ATTEMPTS {
                break;
            }
            assignments[index].reg = reg;
            if self.is_free(assignments[index], &assignments[..index])
                && self.assign_from(assignments, index + 1)
            {
                return true;
            }
        }
        false
    }

    fn is_free(&self, candidate: OperandAssignment, others: &[OperandAssignment]) -> bool {
        let interferes = |reg: PReg, before: bool, after: bool| {
            (before && candidate.before || after && candidate.after)
                && self.target.overlap(reg, candidate.reg)
        };
        let interferes_with_fixed = |operand: &Operand| {
            operand
                .reg
                .as_physical()
                .is_some_and(|reg| interferes(reg, is_needed_before(operand), operand.is_def()))
        };
        !(others.iter().any(|other| interferes(other.reg, other.before, other.after))
            || self.operands.iter().any(interferes_with_fixed)
            || self.live.before.iter().any(|&reg| interferes(reg, true, false))
            || self.live.after.iter().any(|&reg| interferes(reg, false, true)))
    }
}
