//! Hint repair: reassigning intervals after allocation, so that more copies are coalesced.
//!
//! An interval misses its hint if the register is occupied, or the copy-related interval is assigned later.
//! Repair visits the intervals by decreasing cost of such copies. A trial moves the interval to a hint, moves
//! up to `hint-repair-victims` interfering intervals to free registers, and then propagates the new registers
//! along copy affinities. It is rolled back unless the total cost of copies falls.
//!
//! This is a local search in one pass. It never splits, spills or uses a new callee-saved register.

use alloc_core::intervals::{CopyAffinity, CopyRelatedOperand};
use alloc_core::matrix::Footprint;
use alloc_core::{Assignment, Decision, IntervalId, OrderIndex, RegSet, ids};
use smallvec::SmallVec;

use crate::affinity::{
    compute_broken_cost, find_assigned_index, iter_broken_affinities, iter_coalesced_affinities,
};
use crate::context::Context;
use crate::eviction::collect_victims;
use crate::query::IntervalQuery;
use crate::undo_log::UndoLog;

/// Propagation stops when a trial has moved this many intervals.
const MAX_MOVES: usize = 12;
/// An interval with more affinities is moved only by its own trials.
const MAX_AFFINITIES: usize = 48;
/// The maximum number of hints tried for one interval.
const MAX_HINTS: usize = 3;
/// The interval size that one unit of search effort covers.
const POINTS_PER_EFFORT: f32 = 12.0;
/// A trial must save this fraction of the hint's gain, so that rounding errors do not count as savings.
const MIN_SAVING_FRACTION: f32 = 0.01;

pub(crate) struct HintRepairer {
    query: IntervalQuery,
    footprint: Footprint,
    /// The intervals with broken hints before the repair, by decreasing cost.
    broken: Vec<(f32, IntervalId)>,
    log: UndoLog,
    /// The cost of the copies that the trial has coalesced, less those that it has broken.
    saving: f32,
}

impl HintRepairer {
    /// `query` is a buffer.
    pub fn new(query: IntervalQuery) -> Self {
        let (footprint, broken, log) = Default::default();
        Self { query, footprint, broken, log, saving: 0.0 }
    }

    /// Repairs the hints of a complete assignment. Returns the intervals that had broken hints, costliest first.
    pub fn repair_hints(&mut self, context: &mut Context) -> impl Iterator<Item = IntervalId> + use<'_> {
        assert!(context.worklist.is_empty(), "hints are repaired before all intervals are allocated");
        let all_ids = ids(IntervalId::new(0)..context.assignment.intervals.next_id());
        let costs = all_ids.map(|id| (compute_broken_cost(context.assignment, id), id));
        self.broken.clear();
        self.broken.extend(costs.filter(|&(cost, _)| cost > 0.0));
        self.broken.sort_by(|a, b| b.0.total_cmp(&a.0));
        for position in 0..self.broken.len() {
            let (cost, id) = self.broken[position];
            if context.budget.allows_search(context.assignment, id, cost, POINTS_PER_EFFORT) {
                self.repair_interval(context, id);
            }
        }
        self.broken.iter().map(|&(_, id)| id)
    }

    /// Loads `id` into the query, and returns the registers that it can move to without a new save.
    fn load_candidates(&mut self, context: &mut Context, id: IntervalId) -> RegSet {
        self.query.load(context.assignment, id);
        context.availability.get_candidates(context.assignment, &self.query)
            & context.availability.get_without_new_save(context.assignment, id)
    }

    fn repair_interval(&mut self, context: &mut Context, id: IntervalId) {
        // An earlier trial may have repaired it.
        if iter_broken_affinities(context.assignment, id).next().is_none() {
            return;
        }
        let (candidates, assigned) =
            (self.load_candidates(context, id), find_assigned_index(context.assignment, id));
        let hints = self.query.hints().list().iter();
        let hints = hints.filter(|hint| candidates.has(hint.rank) && Some(hint.rank) != assigned);
        for hint in hints.take(MAX_HINTS).copied().collect::<SmallVec<_, MAX_HINTS>>() {
            debug_assert!(
                self.log.is_empty(),
                "the trial before {id:?} was neither committed nor rolled back"
            );
            self.saving = 0.0;
            if self.try_move(context, id, hint.rank) && self.saving > hint.gain * MIN_SAVING_FRACTION {
                for (moved, _) in self.log.commit() {
                    debug_assert!(context.assignment.map.reg(moved).is_some(), "{moved:?} lost its register");
                    context.assignment.record(Decision::HintRepaired, moved, || "fewer copies remain".into());
                }
                return;
            }
            self.log.roll_back(context.assignment, 0);
        }
    }

    /// Moves `id` to the register `index`, and the interfering intervals to free registers. Returns whether all
    /// of them have a register.
    fn try_move(&mut self, context: &mut Context, id: IntervalId, index: OrderIndex) -> bool {
        let intervals = &*context.assignment.intervals;
        self.footprint.load(intervals, id);
        let is_movable = |victim| victim != id && intervals.affinities(victim).len() <= MAX_AFFINITIES;
        let cutoff = context.config.hint_repair_victims + 1;
        let Some(victims) = collect_victims(context.assignment, &self.footprint, index, cutoff, is_movable)
        else {
            return false;
        };
        for &moved in [id].iter().chain(&victims) {
            self.unassign(context.assignment, moved);
        }
        self.assign(context.assignment, id, index);
        for victim in victims {
            let candidates = self.load_candidates(context, victim);
            let free_hint = self.query.find_free_hint(context.assignment, candidates);
            let Some(index) =
                free_hint.or_else(|| context.assignment.first_free(self.query.footprint(), candidates))
            else {
                return false;
            };
            self.assign(context.assignment, victim, index);
        }
        self.propagate_moves(context);
        true
    }

    /// Moves copy-related intervals to the new registers of the moved ones, breadth first, and keeps the prefix
    /// of those moves that saves the most.
    fn propagate_moves(&mut self, context: &mut Context) {
        let (mut position, mut best_saving, mut best_length) = (0, self.saving, self.log.len());
        while let Some(id) = self.log.get(position) {
            position += 1;
            for index in 0..context.assignment.intervals.affinities(id).len().min(MAX_AFFINITIES) {
                let affinity = context.assignment.intervals.affinities(id)[index];
                if let CopyRelatedOperand::Virtual { end, .. } = affinity.copy_related
                    && self.log.len() < MAX_MOVES
                    && self.try_coalesce(context, context.assignment.intervals.interval_at(end), id)
                    && self.saving > best_saving
                {
                    (best_saving, best_length) = (self.saving, self.log.len());
                }
            }
        }
        self.log.roll_back(context.assignment, best_length);
        self.saving = best_saving;
    }

    /// Moves `id` to the register that coalesces its copy with `moved`, if that register is free.
    fn try_coalesce(&mut self, context: &mut Context, id: IntervalId, moved: IntervalId) -> bool {
        let intervals = &*context.assignment.intervals;
        if intervals.affinities(id).len() > MAX_AFFINITIES || self.log.contains(id) {
            return false;
        }
        let is_with_moved = |affinity: &CopyAffinity| matches!(affinity.copy_related, CopyRelatedOperand::Virtual { end, .. } if intervals.interval_at(end) == moved);
        let broken =
            iter_broken_affinities(context.assignment, id).find(|(affinity, _)| is_with_moved(affinity));
        let Some((_, index)) = broken else { return false };
        let candidate = self.load_candidates(context, id) & RegSet::single(index);
        let is_free = context.assignment.first_free(self.query.footprint(), candidate).is_some();
        if is_free {
            self.unassign(context.assignment, id);
            self.assign(context.assignment, id, index);
        }
        is_free
    }

    fn unassign(&mut self, assignment: &mut Assignment, id: IntervalId) {
        let assigned = find_assigned_index(assignment, id);
        self.saving -= assigned.map_or(0.0, |index| compute_coalesced_cost(assignment, id, index));
        self.log.unassign(assignment, id);
    }

    fn assign(&mut self, assignment: &mut Assignment, id: IntervalId, index: OrderIndex) {
        assignment.assign(id, assignment.order(id).reg(index));
        self.saving += compute_coalesced_cost(assignment, id, index);
    }
}

/// Returns the cost of the copies that are coalesced if `id` has the register `index`.
fn compute_coalesced_cost(assignment: &Assignment, id: IntervalId, index: OrderIndex) -> f32 {
    iter_coalesced_affinities(assignment, id, index).map(|affinity| affinity.cost).sum()
}
