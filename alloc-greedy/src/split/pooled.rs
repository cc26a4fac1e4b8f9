//! Pooled region splitting: one search against all candidate registers at once, at the cost model's costs.
//!
//! If there are points at which every candidate is blocked, the value must be in memory there. One search finds
//! the cheapest stores and reloads around those points. The complement is spilled, and the region's components
//! are enqueued. If instead some register is free at every point, though no single one throughout, the interval
//! moves between registers by copies. Only if those cost more than spilling is each register searched in turn.
//!
//! The first search assumes that changing registers is free, so it can underestimate the cost. A component that
//! fits no single register returns here, and takes the second path.

use alloc_core::intervals::SplitPlan;
use alloc_core::{Decision, IntervalId};

use super::block::BlockSplitter;
use super::live_through::LiveThroughEvictor;
use super::multi_register::MultiRegisterSplitter;
use super::region::find_cheapest_candidate;
use crate::context::Context;
use crate::costs::{SplitCosts, compute_interval_spill_cost};
use crate::query::IntervalQuery;
use crate::region::{RegionSolver, SearchLimits};
use crate::state::Stage;

/// An interval with at most this many uses is spilled without a search if its spill cost is negligible.
const MAX_USES_WITHOUT_SEARCH: usize = 3;
/// A cost under this fraction of the function's accumulated cost is negligible.
const NEGLIGIBLE_COST_FRACTION: f32 = 0.02;

/// The decision for an interval that needs splitting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SplitOutcome {
    /// The interval was replaced by its products.
    Split,
    /// The interval is unchanged, and the caller must spill it.
    Spill,
    /// The interval is unchanged, but interfering intervals were split, so a register may be free now.
    InterferenceEvicted,
}

#[derive(Default)]
pub(super) struct PooledRegionSplitter {
    plan: SplitPlan,
    live_through_evictor: LiveThroughEvictor,
    multi_register_splitter: MultiRegisterSplitter,
    block_splitter: BlockSplitter,
}

impl PooledRegionSplitter {
    /// Returns `None` if the search finds no solution within its budget.
    pub fn try_split(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        may_evict: bool,
    ) -> Option<SplitOutcome> {
        let (assignment, id, footprint) = (&*context.assignment, query.id(), query.footprint());
        let candidates =
            query.hints().allowed() & context.availability.get_enabled_for_products(assignment, footprint);
        let costs = SplitCosts::for_memory(assignment, assignment.intervals[id].vreg);
        let decision = if assignment.is_local(id) { Decision::LocalSplit } else { Decision::RegionSplit };

        if !solver.load_pooled_interference(assignment, footprint, candidates) {
            let spill_cost = compute_interval_spill_cost(assignment, id);
            if context.worklist[id].can_split_twice()
                && self
                    .multi_register_splitter
                    .try_split(context, solver, query, candidates, decision, spill_cost)
            {
                return Some(SplitOutcome::Split);
            }
            solver.load_interval(context.assignment, context.worklist.states(), footprint, costs);
            let (_, cost) =
                find_cheapest_candidate(context, solver, query, candidates, f32::INFINITY, false)?;
            return Some(self.split_to_memory(context, solver, id, decision, cost));
        }

        if let Some(cost) = find_negligible_spill_cost(context, id) {
            context.budget.add_cost(cost);
            return Some(SplitOutcome::Spill);
        }
        solver.load_interval(assignment, context.worklist.states(), footprint, costs);
        let max_nodes = context.budget.compute_max_region_nodes(assignment, id);
        let cost = solver.solve(assignment, SearchLimits { max_cost: f32::INFINITY, max_nodes })?;
        // Two alternatives avoid memory altogether, and are taken if they cost less.
        if may_evict
            && self.live_through_evictor.try_evict(
                context,
                footprint,
                candidates,
                solver.blocked_points(),
                cost,
            )
        {
            return Some(SplitOutcome::InterferenceEvicted);
        }
        if self.block_splitter.try_inflate_class(context, solver, footprint, cost) {
            return Some(SplitOutcome::Split);
        }
        Some(self.split_to_memory(context, solver, id, decision, cost))
    }

    /// Splits `id` by the solver's solution, which costs `cost`, and spills the complement.
    fn split_to_memory(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
        decision: Decision,
        cost: f32,
    ) -> SplitOutcome {
        let (assignment, worklist) = (&mut *context.assignment, &mut *context.worklist);
        solver.plan_split(assignment, id, &mut self.plan);
        context.budget.add_cost(cost);
        if self.plan.is_empty() {
            return SplitOutcome::Spill;
        }
        assignment
            .record(decision, id, || format!("to memory where no register is free, for a cost of {cost:.3}"));
        let products = worklist.split(assignment, id, &self.plan, false);
        worklist.enqueue_products(assignment, products.parts, Stage::New);
        if assignment.intervals[products.complement].size > 0 {
            worklist.spill(assignment, products.complement, "it is the complement of the cheapest region");
        }
        SplitOutcome::Split
    }
}

/// Returns the spill cost of `id`, if it is too low for a search to be worthwhile.
fn find_negligible_spill_cost(context: &Context, id: IntervalId) -> Option<f32> {
    let assignment = &*context.assignment;
    let uses = assignment.intervals.uses(id);
    if uses.len() > MAX_USES_WITHOUT_SEARCH {
        return None;
    }
    // The spill cost of a constant is net of its deleted def, which a split may delete as well.
    let remat_cost = assignment.find_remat(assignment.intervals[id].vreg).map_or(0.0, |(_, cost)| {
        uses.iter().filter(|use_site| use_site.reads()).map(|use_site| use_site.frequency * cost).sum()
    });
    let cost = compute_interval_spill_cost(assignment, id);
    (cost.max(remat_cost) < NEGLIGIBLE_COST_FRACTION * context.budget.reference_cost()).then_some(cost)
}
