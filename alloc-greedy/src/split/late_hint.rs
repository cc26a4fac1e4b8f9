//! Splitting around a hint after allocation.
//!
//! An interval's hint may be free where its frequent copies are, and occupied only on a cold path. Hint repair
//! cannot help, since it moves whole intervals. This splitter divides the interval between its assigned
//! register and the hint of its costliest broken copy, if the copies then cost less in total. It evicts
//! nothing and tries one hint per interval, which must not be callee-saved.

use alloc_core::intervals::{CopyAffinity, covers};
use alloc_core::{Assignment, Decision, IntervalId, OrderIndex, RegSet};

use super::multi_register::MultiRegisterSplitter;
use crate::affinity::{compute_broken_cost, find_assigned_index, iter_broken_affinities};
use crate::context::Context;
use crate::costs::PerSide;
use crate::query::IntervalQuery;
use crate::region::RegionSolver;

/// The interval size that one unit of search effort covers.
const POINTS_PER_EFFORT: f32 = 8.0;

#[derive(Default)]
pub(crate) struct LateHintSplitter {
    splitter: MultiRegisterSplitter,
}

impl LateHintSplitter {
    /// Moves part of the assigned interval `id` to a hint, if that is profitable. `query` is a buffer.
    pub fn try_split(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &mut IntervalQuery,
        id: IntervalId,
    ) {
        let assignment = &*context.assignment;
        let (Some(assigned), false) = (find_assigned_index(assignment, id), assignment.is_local(id)) else {
            return;
        };
        let Some((copy_cost, hint)) = find_costliest_broken_hint(assignment, id) else { return };
        if !context.budget.allows_search(assignment, id, copy_cost, POINTS_PER_EFFORT) {
            return;
        }
        let min_saving = copy_cost * (1.0 - context.config.hint_split_threshold as f32 / 100.0);
        let old_cost = compute_broken_cost(assignment, id);
        query.load(assignment, id);
        if !solver.allows_region_split(assignment, id) || !query.hints().allowed().has(hint) {
            return;
        }
        let regs = PerSide { outside: RegSet::single(assigned), inside: RegSet::single(hint) };
        // While it is assigned, the interval would interfere with itself.
        context.assignment.unassign(id);
        match MultiRegisterSplitter::solve_between(
            context,
            solver,
            query.footprint(),
            regs,
            old_cost - min_saving,
        ) {
            Some(new_cost) => {
                let reason = || format!("its copies cost {new_cost:.3} instead of {old_cost:.3}");
                context.assignment.record(Decision::HintSplit, id, reason);
                self.splitter.split_between(context, solver, id, regs);
            }
            None => context.assignment.assign(id, context.assignment.order(id).reg(assigned)),
        }
    }
}

/// Returns the cost and the register of the costliest broken copy of `id` that a split could coalesce.
fn find_costliest_broken_hint(assignment: &Assignment, id: IntervalId) -> Option<(f32, OrderIndex)> {
    let (target, order) = (assignment.analyses.target, assignment.order(id));
    let candidates = assignment.intervals[id].allowed & !order.callee_saved;
    // The hint must be free wherever the interval is live at the copy.
    let can_coalesce = |affinity: &CopyAffinity, index| {
        [affinity.point.inst().early(), affinity.point.inst().late()].into_iter().all(|point| {
            !covers(assignment.intervals.segments(id), point)
                || assignment.matrix.is_free_at(target, order.reg(index), point)
        })
    };
    iter_broken_affinities(assignment, id)
        .filter(|&(affinity, index)| candidates.has(index) && can_coalesce(affinity, index))
        .map(|(affinity, index)| (affinity.cost, index))
        .max_by(|a, b| a.0.total_cmp(&b.0))
}
