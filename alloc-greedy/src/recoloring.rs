//! Last-chance recoloring: finding a register for a minimal interval, which cannot be split or spilled.
//!
//! The search assigns the interval a register, unassigns the interfering intervals, and recursively does the
//! same for each of those. No interval moves twice, and a branch that fails is rolled back. `lcr-max-depth`,
//! `lcr-max-interf` and [`MAX_TRIALS`] bound the search, so it can miss a solution. The fallback is an
//! exhaustive search over the operands of the interval's instruction, which evicts any other interval.
//! Allocation fails only if that finds no solution either.

use alloc_core::matrix::Footprint;
use alloc_core::{AllocError, Decision, IntervalId};

use crate::context::Context;
use crate::eviction::{Evictor, collect_victims};
use crate::query::IntervalQuery;
use crate::undo_log::UndoLog;

/// The maximum number of registers tried in one search, which is otherwise exponential in its depth.
const MAX_TRIALS: u32 = 256;

pub(crate) struct Recolorer {
    query: IntervalQuery,
    footprint: Footprint,
    log: UndoLog,
    remaining_trials: u32,
}

impl Recolorer {
    /// `query` is a buffer.
    pub fn new(query: IntervalQuery) -> Self {
        Self { query, footprint: Footprint::default(), log: UndoLog::default(), remaining_trials: 0 }
    }

    /// Assigns a register to the minimal interval `id`, whatever the cost.
    pub fn force_assign(
        &mut self,
        context: &mut Context,
        evictor: &mut Evictor,
        id: IntervalId,
    ) -> Result<(), AllocError> {
        assert!(context.assignment.intervals[id].minimal, "{id:?} is recolored but is not minimal");
        self.log = UndoLog::default();
        self.log.unassign(context.assignment, id);
        self.remaining_trials = MAX_TRIALS;
        if self.try_recolor(context, id, context.config.recoloring_max_depth) {
            for (moved, old_reg) in self.log.commit() {
                let decision = if old_reg.is_some() { Decision::Recolored } else { Decision::Assigned };
                context
                    .assignment
                    .record_against(decision, moved, Some(id), || "last-chance recoloring".into());
                context.mark_callee_saved_used(moved);
            }
            return Ok(());
        }
        assert_eq!(self.log.len(), 1, "the failed recoloring of {id:?} was not rolled back");

        let mut victims = Vec::new();
        context.assignment.fit_operand(id, &mut victims)?;
        context
            .assignment
            .record(Decision::Assigned, id, || "by a search over its instruction's operands".into());
        context.mark_callee_saved_used(id);
        evictor.evict_victims(context, id, &victims);
        Ok(())
    }

    /// Assigns a register to the unassigned interval `id`, recursing at most `depth` levels. Changes nothing
    /// if it fails.
    fn try_recolor(&mut self, context: &mut Context, id: IntervalId, depth: u32) -> bool {
        debug_assert!(self.log.contains(id), "{id:?} is recolored without an undo entry");
        self.query.load(context.assignment, id);
        let candidates = context.availability.get_candidates(context.assignment, &self.query);
        let order = context.assignment.order(id);
        if let Some(index) = context.assignment.first_free(self.query.footprint(), candidates) {
            context.assignment.assign(id, order.reg(index));
            return true;
        }
        if depth == 0 {
            return false;
        }
        let (checkpoint, cutoff) = (self.log.len(), context.config.recoloring_max_interference);
        for index in candidates.iter() {
            // The recursion overwrites the buffer.
            self.footprint.load(context.assignment.intervals, id);
            let is_movable = |victim| self.remaining_trials > 0 && !self.log.contains(victim);
            let Some(victims) =
                collect_victims(context.assignment, &self.footprint, index, cutoff, is_movable)
            else {
                continue;
            };
            self.remaining_trials = self.remaining_trials.saturating_sub(1);
            victims.iter().for_each(|&victim| self.log.unassign(context.assignment, victim));
            context.assignment.assign(id, order.reg(index));
            if victims.iter().all(|&victim| self.try_recolor(context, victim, depth - 1)) {
                return true;
            }
            context.assignment.unassign(id);
            self.log.roll_back(context.assignment, checkpoint);
        }
        false
    }
}
