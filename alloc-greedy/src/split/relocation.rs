//! Keeping an interval in registers if the spill plan has left room for it, but no single register is free.
//!
//! The plan bounds the register pressure, which does not make the intervals colorable. So such an interval is split
//! between registers at once, while the smaller intervals can still adapt to it. Two obstacles are removed first. If
//! a few instructions constrain it to a small class, those are split off. And where every register is occupied in
//! some part of an instruction, the smallest intervals that occupy one of them are evicted.
//!
//! If neither helps, the interval takes the usual path of eviction and spilling.

use std::ops::ControlFlow;

use alloc_core::intervals::{Segment, SplitPlan};
use alloc_core::matrix::{Interference, PointSet, Widening};
use alloc_core::{Assignment, Decision, IntervalId, OrderIndex, Point, RegSet};

use super::block::add_constraining_parts;
use super::multi_register::MultiRegisterSplitter;
use crate::context::{Context, compute_callee_saved_cost};
use crate::costs::compute_product_spill_cost;
use crate::eviction::{Evictor, Victims};
use crate::query::{IntervalQuery, query_interference};
use crate::region::RegionSolver;
use crate::state::Stage;

/// An interval of at most this many points has no room for a copy.
const MAX_UNSPLIT_SIZE: u32 = 4;

/// Copies must seem this many times costlier than a save to justify one, since their estimate is high.
const SAVE_COST_FACTOR: f32 = 4.0;

#[derive(Default)]
pub(crate) struct Relocator {
    splitter: MultiRegisterSplitter,
    blocked: PointSet,
    plan: SplitPlan,
}

impl Relocator {
    /// Returns whether it split the interval of `query`, or assigned it.
    pub fn try_relocate(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        evictor: &mut Evictor,
        query: &IntervalQuery,
    ) -> bool {
        let (assignment, id, footprint) = (&*context.assignment, query.id(), query.footprint());
        let candidates =
            query.hints().allowed() & context.availability.get_enabled_for_products(assignment, footprint);
        let unused = context.availability.get_candidates(assignment, query)
            & !context.availability.get_enabled(assignment, id);
        let unused = assignment.first_free(footprint, unused);
        let save_cost = if unused.is_some() {
            compute_callee_saved_cost(context.assignment) * SAVE_COST_FACTOR
        } else {
            f32::MAX
        };
        // The cost of a split includes the copies to other values, which would remain in that register too.
        let max_cost = save_cost + query.hints().list().iter().map(|hint| hint.gain).sum::<f32>();
        let may_split = context.assignment.intervals[id].size > MAX_UNSPLIT_SIZE
            && context.worklist[id].can_split_twice()
            && solver.allows_region_split(context.assignment, id);
        if may_split && self.try_split(context, solver, evictor, query, candidates, max_cost) {
            return true;
        }
        let Some(index) = unused.filter(|_| compute_product_spill_cost(context.assignment, id) > save_cost)
        else {
            return false;
        };
        context.assign_queried(query, index, "a callee-saved register costs less than copies or spill code");
        true
    }

    /// Splits the interval between `candidates`, unless that seems to cost more than `max_cost`.
    fn try_split(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        evictor: &mut Evictor,
        query: &IntervalQuery,
        candidates: RegSet,
        max_cost: f32,
    ) -> bool {
        let (id, footprint) = (query.id(), query.footprint());
        let interference = query_interference(context.assignment, footprint);
        if interference.collect_all_blocked(candidates, Widening::WholeInstruction, &mut self.blocked) {
            if self.estimate_copy_cost(context.assignment, id) > max_cost {
                return false;
            }
            if self.try_split_off_constraints(context, id) {
                return true;
            }
            if !self.try_evict_at_blocked_points(context, evictor, query, candidates) {
                return false;
            }
            if let Some(index) =
                context.assignment.first_free(footprint, candidates & context.assignment.usable(footprint))
            {
                context.assign_queried(query, index, "evicted smaller intervals");
                return true;
            }
        }
        let decision =
            if context.assignment.is_local(id) { Decision::LocalSplit } else { Decision::RegionSplit };
        self.splitter.try_split(context, solver, query, candidates, decision, max_cost)
    }

    /// Returns the cost of two copies in each block in which `id` has a point of `self.blocked`.
    fn estimate_copy_cost(&self, assignment: &Assignment, id: IntervalId) -> f32 {
        let (analyses, Segment { mut start, end }, mut frequency) =
            (assignment.analyses, assignment.intervals.span(id), 0.0);
        while let Some(point) = self.blocked.find_first_in(Segment { start, end }) {
            let block = analyses.function.block_of(point.inst());
            (start, frequency) = (
                analyses.function.blocks()[block].end(),
                frequency + analyses.profile.block_frequency(block),
            );
        }
        2.0 * frequency * analyses.target.costs().copy
    }

    /// Gives each use that constrains the class of `id` an interval of its own. Returns whether there is any.
    fn try_split_off_constraints(&mut self, context: &mut Context, id: IntervalId) -> bool {
        let assignment = &*context.assignment;
        // A rematerialization constrains the class wherever it is inserted.
        if !context.config.instruction_split
            || assignment.find_trivial_remat_def(assignment.intervals[id].vreg).is_some()
        {
            return false;
        }
        self.plan.clear();
        add_constraining_parts(&mut self.plan, assignment, id);
        if self.plan.is_empty() {
            return false;
        }
        context.assignment.record(Decision::InstructionSplit, id, || {
            "around the instructions that constrain its class".into()
        });
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        context.worklist.enqueue_products(context.assignment, products.all(), Stage::New);
        true
    }

    /// Frees one of `candidates` in each instruction of `self.blocked`. Returns false at the first where it cannot.
    fn try_evict_at_blocked_points(
        &self,
        context: &mut Context,
        evictor: &mut Evictor,
        query: &IntervalQuery,
        candidates: RegSet,
    ) -> bool {
        let Segment { mut start, end } = context.assignment.intervals.span(query.id());
        while let Some(point) = self.blocked.find_first_in(Segment { start, end }) {
            let choices = candidates
                .iter()
                .filter_map(|index| collect_smaller_victims(context, evictor, query, index, point));
            let Some((_, victims)) = choices.min_by_key(|&(size, _)| size) else { return false };
            evictor.evict_victims(context, query.id(), &victims);
            start = point.inst().late() + 1;
        }
        true
    }
}

/// Returns the total size of the intervals that occupy the register `index` where the interval of `query` is live in
/// the instruction of `point`, and those intervals, if all are smaller than it and may be evicted.
fn collect_smaller_victims(
    context: &Context,
    evictor: &Evictor,
    query: &IntervalQuery,
    index: OrderIndex,
    point: Point,
) -> Option<(u32, Victims)> {
    let (intervals, id) = (&context.assignment.intervals, query.id());
    let (mut size, mut victims) = (0, Victims::new());
    let is_live_late = alloc_core::intervals::covers(intervals.segments(id), point.inst().late());
    let span = Segment { start: point, end: point.inst().late() + usize::from(is_live_late) };
    let flow = query_interference(context.assignment, query.footprint()).visit_interference_in(
        index,
        span,
        |found| match found {
            Interference::Interval(victim) if victims.contains(&victim) => ControlFlow::Continue(()),
            Interference::Interval(victim)
                if intervals[victim].size < intervals[id].size && evictor.may_evict(context, id, victim) =>
            {
                size += intervals[victim].size;
                victims.push(victim);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(()),
        },
    );
    flow.is_continue().then_some((size, victims))
}
