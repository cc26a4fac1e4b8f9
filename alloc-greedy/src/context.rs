//! The state of one function's allocation that all components share.

use alloc_core::{Assignment, Decision, IntervalId, OrderIndex};

use crate::availability::RegisterAvailability;
use crate::budget::SearchBudget;
use crate::config::Config;
use crate::query::IntervalQuery;
use crate::worklist::Worklist;

/// What the components read and update. It holds no buffers, no algorithm and no current interval. Its methods
/// only keep the parts consistent when a register is assigned.
pub(crate) struct Context<'a, 'f> {
    pub assignment: &'a mut Assignment<'f>,
    pub config: &'a Config,
    pub worklist: &'a mut Worklist,
    pub availability: &'a mut RegisterAvailability,
    pub budget: SearchBudget,
}

impl Context<'_, '_> {
    /// Assigns the free register `index` to the interval of `query`, and notes whether it is the best hint.
    #[inline]
    pub fn assign_queried(&mut self, query: &IntervalQuery, index: OrderIndex, reason: &'static str) {
        self.worklist[query.id()].has_hint = query.iter_hints().next() == Some(index);
        self.assign_register(query.id(), index, reason);
    }

    /// Assigns the free register `index` to the interval `id`.
    #[inline]
    pub fn assign_register(&mut self, id: IntervalId, index: OrderIndex, reason: &'static str) {
        debug_assert!(
            self.assignment.intervals[id].allowed.has(index),
            "{id:?} may not have register {index}"
        );
        let order = self.assignment.order(id);
        self.assignment.assign(id, order.reg(index));
        self.assignment.record(Decision::Assigned, id, || reason.into());
        if order.callee_saved.has(index) {
            self.mark_callee_saved_used(id);
        }
    }

    /// Records the saves that the register of the assigned interval `id` requires.
    pub fn mark_callee_saved_used(&mut self, id: IntervalId) {
        let reg = self.assignment.map.reg(id).unwrap_or_else(|| panic!("{id:?} has no register"));
        let saves = self.assignment.analyses.target.saves(reg);
        if !self.availability.used_callee_saved.saves().covers(saves) {
            self.availability.used_callee_saved.add(saves);
            if self.config.price_callee_saved {
                self.budget.add_cost(compute_callee_saved_cost(self.assignment));
            }
            self.assignment
                .record(Decision::CalleeSavedFirstUse, id, || "no cheaper register is free".into());
        }
    }
}

/// Returns the cost of one more callee-saved register: its save and restore, and their code size.
pub(crate) fn compute_callee_saved_cost(assignment: &mut Assignment) -> f32 {
    assignment.frame.compute_save_cost(assignment.analyses) + 2.0 * assignment.spill_options.size_cost
}
