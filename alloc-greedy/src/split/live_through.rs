//! Evicting a live-through interval from one loop (`evict-idle`).
//!
//! A spill weight is an average over a whole interval. So a value that is hot in one loop keeps its register
//! through another loop that hardly uses it, and forces spill code there. Before an interval is split to memory,
//! each loop in which it has no free register is examined at one blocked point. If an interval that holds a
//! register there would cost much less in memory for that loop, it is split at the loop's boundary. It keeps its
//! register outside the loop, and the part inside is deferred.
//!
//! Both costs are estimates, and freeing a register at one point need not free it for the whole loop.

use alloc_core::analysis::LoopId;
use alloc_core::intervals::{Segment, SplitPlan, Use, covers};
use alloc_core::matrix::{Footprint, PointSet};
use alloc_core::{Assignment, Decision, IntervalId, Point, RegSet};
use smallvec::SmallVec;

use crate::affinity::find_assigned_index;
use crate::context::Context;
use crate::costs::SplitCosts;
use crate::query::query_interference;
use crate::state::Stage;

/// The benefit must be this many times the victim's cost, since both are estimates.
const MIN_BENEFIT_RATIO: f32 = 2.0;
/// An interval with more uses is not considered as a victim.
const MAX_VICTIM_USES: usize = 256;
/// Uses that account for less than this fraction of the interval's split cost are ignored.
const MIN_COST_FRACTION: f32 = 0.01;
/// The interval size that one unit of search effort covers.
const POINTS_PER_EFFORT: f32 = 30.0;

/// A point in a loop at which an interval has no free register.
#[derive(Clone, Copy)]
struct PressurePoint {
    point: Point,
    loop_id: LoopId,
    /// The cost that a register in the loop would save the interval.
    benefit: f32,
}

#[derive(Default)]
pub(super) struct LiveThroughEvictor {
    plan: SplitPlan,
}

impl LiveThroughEvictor {
    /// Evicts for the interval of `footprint`, which otherwise pays `split_cost` for spill code around the
    /// points in `blocked`, where none of `candidates` is free. Returns whether it evicted any interval.
    pub fn try_evict(
        &mut self,
        context: &mut Context,
        footprint: &Footprint,
        candidates: RegSet,
        blocked: &PointSet,
        split_cost: f32,
    ) -> bool {
        let id = footprint.interval();
        if !context.config.evict_live_through
            || !context.budget.allows_search(context.assignment, id, split_cost, POINTS_PER_EFFORT)
        {
            return false;
        }
        let mut has_evicted = false;
        for mut pressure in
            collect_pressure_points(context.assignment, id, blocked, split_cost * MIN_COST_FRACTION)
        {
            pressure.benefit = pressure.benefit.min(split_cost);
            if let Some((victim, cost)) = select_victim(context, footprint, candidates, pressure) {
                let reason = || format!("spilling it in a loop with no free register costs only {cost:.3}");
                context.assignment.record_against(Decision::Evicted, victim, Some(id), reason);
                self.split_around_loop(context, victim, pressure.loop_id);
                has_evicted = true;
            }
        }
        has_evicted
    }

    /// Splits the assigned interval `id` so that it keeps its register everywhere but in the loop.
    fn split_around_loop(&mut self, context: &mut Context, id: IntervalId, loop_id: LoopId) {
        let analyses = context.assignment.analyses;
        let index = find_assigned_index(context.assignment, id)
            .unwrap_or_else(|| panic!("the victim {id:?} has no register"));
        let mut blocks = analyses.loops.blocks(loop_id).to_vec();
        blocks.sort_unstable();
        self.plan.clear();
        let part = self.plan.add_product();
        for block in blocks.into_iter().map(|block| &analyses.function.blocks()[block]) {
            self.plan.add_segment(Segment { start: block.start(), end: block.end() }, part);
        }
        context.assignment.unassign(id);
        let products = context.worklist.split(context.assignment, id, &self.plan, false);
        if context.assignment.intervals[products.complement].size > 0 {
            context.worklist[products.complement].stage = Stage::Assign;
            context.assign_register(products.complement, index, "it keeps its register outside the loop");
        }
        context.worklist.enqueue_products(context.assignment, products.parts, Stage::Split);
    }
}

/// Returns the first blocked use in each sequence of uses of `id` in one loop whose spill code costs at least
/// `min_benefit`, and then the most frequent blocked point in any loop.
fn collect_pressure_points(
    assignment: &Assignment,
    id: IntervalId,
    blocked: &PointSet,
    min_benefit: f32,
) -> SmallVec<PressurePoint, 8> {
    let loops = assignment.analyses.loops;
    let costs = SplitCosts::for_memory(assignment, assignment.intervals[id].vreg);
    let sequences =
        assignment.intervals.uses(id).chunk_by(|a, b| loops.innermost(a.block) == loops.innermost(b.block));
    let at_uses = sequences.filter_map(|uses| {
        let loop_id = loops.innermost(uses[0].block)?;
        let point = uses.iter().find_map(|use_site| blocked.find_first_in(use_site.span()))?;
        Some(PressurePoint { point, loop_id, benefit: sum_memory_costs(&costs, uses) })
    });
    let mut points: SmallVec<_, 8> = at_uses.filter(|pressure| pressure.benefit >= min_benefit).collect();
    points.extend(find_hottest_blocked_point(assignment, id, blocked).map(|(point, loop_id)| {
        PressurePoint { point, loop_id, benefit: compute_loop_spill_cost(assignment, id, loop_id) }
    }));
    points
}

/// Returns the interval in one of `candidates` at the pressure point that costs least to spill in its loop, and
/// that cost, if it is well below the benefit.
fn select_victim(
    context: &Context,
    footprint: &Footprint,
    candidates: RegSet,
    PressurePoint { point, loop_id, benefit }: PressurePoint,
) -> Option<(IntervalId, f32)> {
    let assignment = &*context.assignment;
    let interference = query_interference(assignment, footprint);
    // An eviction for an earlier pressure point may have freed a register.
    if !interference.are_all_blocked_at(candidates, point) {
        return None;
    }
    let (analyses, intervals) = (assignment.analyses, &assignment.intervals);
    let header = analyses.loops.headers(loop_id)[0];
    let entry_frequency: f32 = (analyses.function.pred_edges(header).iter())
        .filter(|&&edge| !analyses.loops.contains(loop_id, analyses.function.edges()[edge].from))
        .map(|&edge| analyses.profile.edge_frequency(analyses.function, edge))
        .sum();

    let (mut best, mut max_cost) = (None, benefit / MIN_BENEFIT_RATIO);
    for victim in candidates.iter().filter_map(|index| interference.find_interval_at(index, point)) {
        if context.worklist[victim].can_split_twice()
            && context.worklist[victim].stage < Stage::SecondSplit
            && intervals.uses(victim).len() <= MAX_VICTIM_USES
            // Split products occupy all lanes, so they could collide with intervals in the victim's dead lanes.
            && intervals.sub_ranges(victim).len() == 0
            && covers(intervals.segments(victim), analyses.function.blocks()[header].start())
        {
            let costs = SplitCosts::for_memory(assignment, intervals[victim].vreg);
            let cost = costs.compute_leave_and_enter_cost(entry_frequency)
                + compute_loop_spill_cost(assignment, victim, loop_id);
            if cost < max_cost {
                (best, max_cost) = (Some((victim, cost)), cost);
            }
        }
    }
    best
}

/// Returns the most frequent point of `id` that is in `blocked` and in a loop, and its innermost loop.
fn find_hottest_blocked_point(
    assignment: &Assignment,
    id: IntervalId,
    blocked: &PointSet,
) -> Option<(Point, LoopId)> {
    let analyses = assignment.analyses;
    let (mut hottest, mut max_frequency) = (None, 0.0);
    for &Segment { mut start, end } in assignment.intervals.segments(id) {
        while let Some(point) = blocked.find_first_in(Segment { start, end }) {
            let block = analyses.function.block_of(point.inst());
            if let Some(loop_id) = analyses.loops.innermost(block)
                && analyses.profile.block_frequency(block) > max_frequency
            {
                (hottest, max_frequency) = (Some((point, loop_id)), analyses.profile.block_frequency(block));
            }
            start = analyses.function.blocks()[block].end();
        }
    }
    hottest
}

/// Returns the cost of the uses of `id` in the loop if it has no register there.
fn compute_loop_spill_cost(assignment: &Assignment, id: IntervalId, loop_id: LoopId) -> f32 {
    let (intervals, loops) = (&assignment.intervals, assignment.analyses.loops);
    let uses = intervals.uses(id).iter().filter(|use_site| loops.contains(loop_id, use_site.block));
    sum_memory_costs(&SplitCosts::for_memory(assignment, intervals[id].vreg), uses)
}

fn sum_memory_costs<'a>(costs: &SplitCosts, uses: impl IntoIterator<Item = &'a Use>) -> f32 {
    uses.into_iter().map(|use_site| costs.compute_use_costs(use_site).outside).sum()
}
