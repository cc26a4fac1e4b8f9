//! Splitting an interval between registers, with copies and no spill code.
//!
//! This applies if some register is free at every instruction of the interval, but no single one throughout. A
//! small set of registers that covers the interval is divided into the primary register and the others. The
//! region solver then places the copies between those two sides, counting the copies that each side coalesces.
//! A side with one register is assigned at once. A side with several is enqueued, and is divided again if
//! needed, so the copies are optimal only for each two-way division.

use alloc_core::intervals::SplitPlan;
use alloc_core::matrix::{CoverFinder, Footprint, RegisterCover};
use alloc_core::{Decision, IntervalId, RegSet, ids};

use crate::budget::MIN_REGION_NODES;
use crate::context::Context;
use crate::costs::{PerSide, SplitCosts};
use crate::query::{IntervalQuery, query_interference};
use crate::region::{RegionSolver, SearchLimits};
use crate::state::Stage;

/// Copies cost less than reloads, so a region between registers gets this many times fewer nodes.
const MAX_NODES_DIVISOR: usize = 4;

#[derive(Default)]
pub(super) struct MultiRegisterSplitter {
    cover_finder: CoverFinder,
    plan: SplitPlan,
}

impl MultiRegisterSplitter {
    /// Splits the interval between some of `candidates`, if the copies cost less than `max_cost`.
    pub fn try_split(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        candidates: RegSet,
        decision: Decision,
        max_cost: f32,
    ) -> bool {
        let (id, interference) = (query.id(), query_interference(context.assignment, query.footprint()));
        let cover = self
            .cover_finder
            .find_cover(interference, candidates, |index| query.hints().gain(index).to_bits());
        let Some(RegisterCover { primary, secondary }) = cover else { return false };
        let regs = PerSide { outside: RegSet::single(primary), inside: secondary };
        let Some(cost) = Self::solve_between(context, solver, query.footprint(), regs, max_cost) else {
            return false;
        };
        let reason = || format!("between {} registers, for a cost of {cost:.3}", secondary.len() + 1);
        context.assignment.record(decision, id, reason);
        self.split_between(context, solver, id, regs);
        true
    }

    /// Returns the cost of the copies if each side of the interval is in its `regs`, if it is under `max_cost`.
    pub fn solve_between(
        context: &Context,
        solver: &mut RegionSolver,
        footprint: &Footprint,
        regs: PerSide<RegSet>,
        max_cost: f32,
    ) -> Option<f32> {
        let assignment = &*context.assignment;
        debug_assert!(!regs.inside.intersects(regs.outside), "a register is on both sides of {regs:?}");
        solver.load_interference_per_side(assignment, footprint, regs);
        solver.load_interval(
            assignment,
            context.worklist.states(),
            footprint,
            SplitCosts::for_registers(assignment, regs),
        );
        let max_nodes = context.budget.compute_max_region_nodes(assignment, footprint.interval());
        let max_nodes = max_nodes.div_ceil(MAX_NODES_DIVISOR).max(MIN_REGION_NODES);
        solver.solve(assignment, SearchLimits { max_cost, max_nodes })
    }

    /// Splits `id` by the solution of [`Self::solve_between`]. Assigns the products on a side with one register,
    /// and enqueues the others.
    pub fn split_between(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
        regs: PerSide<RegSet>,
    ) {
        solver.plan_split(context.assignment, id, &mut self.plan);
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        for product in ids(products.all()) {
            let regs = regs[product != products.complement];
            match regs.first().filter(|_| regs.len() == 1 && context.assignment.intervals[product].size > 0) {
                Some(index) => {
                    context.worklist[product].stage = Stage::Assign;
                    context.assign_register(product, index, "the register that it was split for");
                }
                None => context.worklist.enqueue_product(context.assignment, product, Stage::New),
            }
        }
    }
}
