//! An exhaustive search for registers for the operands of one instruction.
//!
//! Minimal intervals cannot be split or spilled further. Assigning them one at a time can fail although a
//! solution exists, when their classes overlap or they are tuples. This module treats the minimal intervals
//! of an instruction as a constraint satisfaction problem, and solves it by backtracking, always on the
//! operand with the fewest remaining candidates. Longer intervals are ignored, and evicted afterward.
//!
//! The search is exponential in the worst case. After [`MAX_SEARCH_STEPS`] it reports failure.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::analysis::intervals::{IntervalId, Segment};
use crate::regalloc::matrix::{Chunk, Footprint};
use crate::regalloc::{AllocError, Assignment};
use crate::target::{PReg, Target, UnitGroup};
use crate::util::ids;

/// The search budget. Each trial assignment costs one step per constraint.
const MAX_SEARCH_STEPS: u32 = 2_000_000;

/// The register requirement of one value at an instruction.
pub struct OperandConstraint {
    /// The program points over which the register is occupied.
    pub span: Segment,
    /// The acceptable registers, most preferred first.
    pub candidates: SmallVec<PReg, 16>,
    /// The solution. A register that is set before the search is kept.
    pub chosen: Option<PReg>,
}

/// Chooses a candidate for each of `constraints`, so that no two with overlapping spans have overlapping
/// registers. Returns `false` if there is no solution or the search budget runs out.
pub fn solve_operand_constraints(target: &Target, constraints: &mut [OperandConstraint]) -> bool {
    search_assignments(target, constraints, &mut { MAX_SEARCH_STEPS })
}

impl Assignment<'_> {
    /// Assigns a register to the minimal interval `id`. It may reassign the other minimal intervals of the
    /// same instruction, and evict any longer interval. Evicted intervals are appended to `evicted`.
    ///
    /// # Errors
    /// [`AllocError::OutOfRegisters`] if the search finds no solution. The assignment is then unchanged.
    pub fn fit_operand(&mut self, id: IntervalId, evicted: &mut Vec<IntervalId>) -> Result<(), AllocError> {
        let (target, mut footprint) = (self.analyses.target, Footprint::default());
        let mut constraints = Vec::new();
        let mut operands = self.find_minimal_neighbors(id);
        operands.push(id);
        for &id in &operands {
            footprint.load(self.intervals, id);
            let order = self.order(id);
            let usable = self.usable(&footprint).iter().map(|index| order.reg(index));
            let mut candidates: SmallVec<_, _> =
                usable.filter(|&reg| !self.matrix.has_fixed_interference(target, &footprint, reg)).collect();
            let requires_eviction =
                |reg| Some(reg) != self.map.reg(id) && !self.matrix.is_free(target, &footprint, reg);
            // The sort is stable, so the allocation order breaks ties.
            candidates.sort_by_key(|&reg| requires_eviction(reg));
            constraints.push(OperandConstraint { span: self.intervals.span(id), candidates, chosen: None });
        }
        if !solve_operand_constraints(target, &mut constraints) {
            return Err(self.make_out_of_registers_error(id));
        }

        for &id in &operands {
            self.unassign(id);
        }
        for (id, reg) in
            operands.iter().zip(&constraints).filter_map(|(&id, constraint)| Some((id, constraint.chosen?)))
        {
            footprint.load(self.intervals, id);
            let mut interfering = SmallVec::<IntervalId, 4>::new();
            let _ = self.matrix.visit_interference(target, &footprint, reg, |other| {
                interfering.push(other);
                ControlFlow::Continue(())
            });
            evicted.extend(interfering.into_iter().filter(|&other| self.unassign(other).is_some()));
            self.assign(id, reg);
        }
        Ok(())
    }

    /// The assigned minimal intervals at the instruction of interval `id`.
    fn find_minimal_neighbors(&self, id: IntervalId) -> Vec<IntervalId> {
        let inst = self.intervals.span(id).start.inst();
        let groups = ids(UnitGroup::new(0)..UnitGroup::new(self.analyses.target.unit_group_count()));
        let chunks = Chunk::of(Segment { start: inst.early(), end: inst.late() + 1 });
        let interfering = chunks.flat_map(|chunk| {
            groups.clone().flat_map(move |group| self.matrix.iter_interference(chunk, group))
        });
        let mut minimal: Vec<_> =
            interfering.map(|(id, _)| id).filter(|&id| self.intervals[id].minimal).collect();
        minimal.sort_unstable();
        minimal.dedup();
        minimal
    }
}

/// Solves the constraints that have no register yet. On failure, they still have none.
fn search_assignments(
    target: &Target,
    constraints: &mut [OperandConstraint],
    remaining_steps: &mut u32,
) -> bool {
    let filter_candidates = |constraint: &OperandConstraint| -> SmallVec<PReg, 16> {
        let overlaps_span = |other: &&OperandConstraint| {
            other.span.start < constraint.span.end && constraint.span.start < other.span.end
        };
        let iter_occupied = || constraints.iter().filter(overlaps_span).filter_map(|other| other.chosen);
        constraint
            .candidates
            .iter()
            .copied()
            .filter(|&reg| iter_occupied().all(|other| !target.overlap(reg, other)))
            .collect()
    };
    let unsolved = constraints.iter().enumerate().filter(|(_, constraint)| constraint.chosen.is_none());
    let Some((index, regs)) = unsolved
        .map(|(index, constraint)| (index, filter_candidates(constraint)))
        .min_by_key(|(_, regs)| regs.len())
    else {
        return true;
    };
    for reg in regs {
        *remaining_steps = remaining_steps.saturating_sub(constraints.len() as u32);
        constraints[index].chosen = Some(reg);
        if *remaining_steps > 0 && search_assignments(target, constraints, remaining_steps) {
            return true;
        }
    }
    constraints[index].chosen = None;
    false
}
