//! LLVM's region splitting: one search per candidate register.
//!
//! For each register, the solver finds the region in which the value can stay in that register with the least
//! frequent split copies. The cheapest region over all registers is split off, if it costs less than a block
//! split. The *compact region*, which ignores interference and connects only the blocks that use the value, is
//! then split from the complement. What remains is split per block.
//!
//! The time is linear in the number of candidates with distinct interference. Costs count copies, and do not
//! distinguish a copy from a reload. The products are enqueued, so a region may not get its register.

use alloc_core::intervals::{SplitPlan, covers};
use alloc_core::matrix::Footprint;
use alloc_core::{Decision, IntervalId, OrderIndex, Point, RegSet, ids};
use smallvec::SmallVec;

use super::block::{BlockSplitter, estimate_block_split_cost};
use crate::affinity::iter_coalesced_affinities;
use crate::context::Context;
use crate::costs::SplitCosts;
use crate::query::IntervalQuery;
use crate::region::{RegionSolver, SearchLimits};
use crate::state::Stage;

/// An interval at a greater split depth is not split around a hint.
const MAX_HINT_SPLIT_DEPTH: u8 = 1;

#[derive(Default)]
pub(crate) struct RegionSplitter {
    footprint: Footprint,
    plan: SplitPlan,
    block_splitter: BlockSplitter,
}

impl RegionSplitter {
    /// Splits the interval around the best region of any enabled register, or else around its compact region.
    pub(super) fn try_split(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
    ) -> bool {
        let id = query.id();
        let has_compact_region = find_compact_region(context, solver, query.footprint());
        let max_cost = if has_compact_region {
            f32::INFINITY
        } else {
            estimate_block_split_cost(context.assignment, id)
        };
        let candidates = query.hints().allowed() & context.availability.get_enabled(context.assignment, id);
        self.try_split_for_candidates(context, solver, query, candidates, max_cost, Decision::RegionSplit)
            || has_compact_region && self.try_split_compact_region(context, solver, id)
    }

    /// Splits the interval around the interference in its hint `index`, if the split copies are less frequent
    /// than the copies that the hint coalesces: LLVM's `trySplitAroundHintReg`.
    pub fn try_split_around_hint(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        index: OrderIndex,
    ) -> bool {
        let (assignment, id) = (&*context.assignment, query.id());
        let state = &context.worklist[id];
        if state.stage >= Stage::SecondSplit || state.split_depth > MAX_HINT_SPLIT_DEPTH {
            return false;
        }
        // A copy from a value that stays live after it is needed whatever the value's register.
        let is_live_after =
            |point: Point| point.is_early() && covers(assignment.intervals.segments(id), point + 1);
        let copy_frequency: f32 = iter_coalesced_affinities(assignment, id, index)
            .filter(|affinity| !is_live_after(affinity.point))
            .map(|affinity| affinity.cost / assignment.analyses.target.costs().copy)
            .sum();
        let max_cost = copy_frequency * context.config.hint_split_threshold as f32 / 100.0;
        max_cost > 0.0
            && self.try_split_for_candidates(
                context,
                solver,
                query,
                RegSet::single(index),
                max_cost,
                Decision::HintSplit,
            )
    }

    /// Splits the interval around the cheapest region of any of `candidates`, if one costs under `max_cost`.
    pub fn try_split_for_candidates(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        candidates: RegSet,
        max_cost: f32,
        decision: Decision,
    ) -> bool {
        let (assignment, id) = (&*context.assignment, query.id());
        if assignment.is_local(id) || !solver.allows_region_split(assignment, id) {
            return false;
        }
        solver.load_interval(
            assignment,
            context.worklist.states(),
            query.footprint(),
            SplitCosts::COPY_COUNT,
        );
        let Some((index, cost)) = find_cheapest_candidate(context, solver, query, candidates, max_cost, true)
        else {
            return false;
        };
        let name = &assignment.analyses.target.register(assignment.order(id).reg(index)).name;
        context
            .assignment
            .record(decision, id, || format!("around where {name} is free, for a cost of {cost:.3}"));
        let complement = self.split_solved_region(context, solver, id);
        if decision != Decision::RegionSplit
            || context.assignment.intervals[complement].size == 0
            || !self.try_split_compact_region(context, solver, complement)
        {
            self.split_complement(context, solver, complement);
        }
        true
    }

    fn try_split_compact_region(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
    ) -> bool {
        self.footprint.load(context.assignment.intervals, id);
        if !find_compact_region(context, solver, &self.footprint) {
            return false;
        }
        context.assignment.record(Decision::RegionSplit, id, || "around its compact region".into());
        let complement = self.split_solved_region(context, solver, id);
        self.split_complement(context, solver, complement);
        true
    }

    /// Splits `id` by the solver's solution, enqueues the components of the region, and returns the complement.
    fn split_solved_region(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
    ) -> IntervalId {
        solver.plan_split(context.assignment, id, &mut self.plan);
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        for product in ids(products.parts) {
            // A product with more than 15/16 of the points would be split in the same way again.
            let get_size = |id: IntervalId| u64::from(context.assignment.intervals[id].size);
            let stage =
                if get_size(product) * 16 <= get_size(id) * 15 { Stage::New } else { Stage::SecondSplit };
            context.worklist.enqueue_product(context.assignment, product, stage);
        }
        products.complement
    }

    /// Splits `complement` per block if that applies, and otherwise enqueues it.
    fn split_complement(&mut self, context: &mut Context, solver: &mut RegionSolver, complement: IntervalId) {
        if context.assignment.is_local(complement)
            || !context.config.block_split
            || !self.block_splitter.try_split_blocks(context, solver, complement)
        {
            self.block_splitter.enqueue_complement(context, solver, complement);
        }
    }
}

/// Solves for the compact region of the interval, and returns whether it is worth splitting off.
fn find_compact_region(context: &Context, solver: &mut RegionSolver, footprint: &Footprint) -> bool {
    let assignment = &*context.assignment;
    solver.load_interval(assignment, context.worklist.states(), footprint, SplitCosts::COPY_COUNT);
    let max_nodes = context.budget.compute_max_region_nodes(assignment, footprint.interval());
    solver.solve_compact(assignment, SearchLimits { max_cost: f32::INFINITY, max_nodes }).is_some()
        && solver.region_contains_bundle()
        && solver.has_live_through_blocks()
}

/// Solves the interval, which is loaded in `solver`, against each of `candidates`. Returns the register with
/// the lowest cost under `max_cost` and that cost, and leaves its solution in `solver`. With `must_be_global`,
/// a region that contains no edge bundle does not count.
pub(super) fn find_cheapest_candidate(
    context: &Context,
    solver: &mut RegionSolver,
    query: &IntervalQuery,
    candidates: RegSet,
    mut max_cost: f32,
    must_be_global: bool,
) -> Option<(OrderIndex, f32)> {
    let assignment = &*context.assignment;
    let max_nodes = context.budget.compute_max_region_nodes(assignment, query.id());
    let (mut best, mut is_best_in_solver) = (None, false);
    let mut interference_hashes = SmallVec::<u64, 32>::new();
    for index in query.iter_hints_first(candidates) {
        let hash = solver.load_register_interference(assignment, query.footprint(), index);
        is_best_in_solver = false;
        // Registers with the same interference have the same region.
        if interference_hashes.contains(&hash) {
            continue;
        }
        interference_hashes.push(hash);
        if let Some(cost) = solver.solve(assignment, SearchLimits { max_cost, max_nodes })
            && (!must_be_global || solver.region_contains_bundle())
        {
            (best, max_cost, is_best_in_solver) = (Some((index, cost)), cost, true);
        }
    }
    let (index, _) = best?;
    if !is_best_in_solver {
        solver.load_register_interference(assignment, query.footprint(), index);
        solver.solve(assignment, SearchLimits { max_cost: f32::INFINITY, max_nodes })?;
    }
    best
}
