//! The interface of the region solver.

use std::sync::Arc;

use alloc_core::intervals::SplitPlan;
use alloc_core::matrix::{Footprint, PointSet, Widening};
use alloc_core::min_cut::FlowNetwork;
use alloc_core::policy::{HugeRematRule, SplitPolicy, select_split_policy};
use alloc_core::{Assignment, IntervalId, OrderIndex, RegSet, reset_table};

use super::block_solver::BlockSolver;
use super::bundles::BlockEnd;
use super::constraints::RegionConstraints;
use super::graph::BundleGraph;
use super::growth::RegionGrower;
use super::placement::SpillPlacement;
use super::planner::SplitPlanner;
use crate::config::Config;
use crate::costs::{PerSide, SplitCosts};
use crate::query::query_interference;
use crate::state::IntervalStates;

/// The bounds on one search.
#[derive(Clone, Copy)]
pub(crate) struct SearchLimits {
    /// A solution must cost less than this.
    pub max_cost: f32,
    /// The maximum number of nodes that region growing adds.
    pub max_nodes: usize,
}

/// Finds regions. A caller loads the interference and the interval, solves, and then plans the split. The
/// interference can be replaced between solutions for one interval.
pub(crate) struct RegionSolver {
    config: Config,
    placement: Arc<dyn SpillPlacement>,
    split_policy: Option<Arc<dyn SplitPolicy>>,
    has_bundles: bool,
    /// The interval whose solution the graph holds, if the last search succeeded.
    solved_interval: Option<IntervalId>,
    constraints: RegionConstraints,
    graph: BundleGraph,
    block_solver: BlockSolver,
    grower: RegionGrower,
    network: FlowNetwork,
    planner: SplitPlanner,
}

impl RegionSolver {
    pub fn new(
        config: &Config,
        placement: Arc<dyn SpillPlacement>,
        split_policy: Option<Arc<dyn SplitPolicy>>,
    ) -> Self {
        let (constraints, graph, block_solver, grower, network, planner) = Default::default();
        Self {
            config: *config,
            placement,
            split_policy,
            has_bundles: false,
            solved_interval: None,
            constraints,
            graph,
            block_solver,
            grower,
            network,
            planner,
        }
    }

    /// Starts on a function.
    pub fn reset(&mut self) {
        (self.has_bundles, self.solved_interval) = (false, None);
    }

    /// Whether the option `region-split` and the split policy allow a region split of `id`.
    pub fn allows_region_split(&self, assignment: &Assignment, id: IntervalId) -> bool {
        let default = HugeRematRule { huge_size: self.config.huge_size_for_split };
        self.config.region_split
            && select_split_policy(self.split_policy.as_ref(), assignment.analyses.target, &default)
                .allows_region_split(assignment, id)
    }

    /// Computes the edge bundles on first use, since most functions need no split.
    #[inline]
    fn ensure_bundles(&mut self, assignment: &Assignment) {
        if !std::mem::replace(&mut self.has_bundles, true) {
            self.constraints.bundles.compute(assignment.analyses, self.config.split_critical_edges);
            self.graph.reserve_bundles(self.constraints.bundles.id_bound());
        }
    }

    /// Excludes from the region the points at which all of `regs` are blocked. Returns whether there are any.
    pub fn load_pooled_interference(
        &mut self,
        assignment: &Assignment,
        footprint: &Footprint,
        regs: RegSet,
    ) -> bool {
        query_interference(assignment, footprint).collect_all_blocked(
            regs,
            Widening::Forward,
            &mut self.constraints.blocked.inside,
        )
    }

    /// Excludes from the region the points at which the register `index` is blocked. Returns their hash.
    pub fn load_register_interference(
        &mut self,
        assignment: &Assignment,
        footprint: &Footprint,
        index: OrderIndex,
    ) -> u64 {
        query_interference(assignment, footprint).collect_blocked(index, &mut self.constraints.blocked.inside)
    }

    /// Excludes from each side the instructions at which all of its `regs` are blocked.
    pub fn load_interference_per_side(
        &mut self,
        assignment: &Assignment,
        footprint: &Footprint,
        regs: PerSide<RegSet>,
    ) {
        let query = query_interference(assignment, footprint);
        for side in [false, true] {
            query.collect_all_blocked(
                regs[side],
                Widening::WholeInstruction,
                &mut self.constraints.blocked[side],
            );
        }
    }

    /// The interval's points that are excluded from the region.
    pub fn blocked_points(&self) -> &PointSet {
        &self.constraints.blocked.inside
    }

    /// Analyzes the interval of `footprint`. If the complement is in a register, its interference must be
    /// loaded first.
    pub fn load_interval(
        &mut self,
        assignment: &Assignment,
        states: &IntervalStates,
        footprint: &Footprint,
        costs: SplitCosts,
    ) {
        self.ensure_bundles(assignment);
        self.solved_interval = None;
        let constraints = &mut self.constraints;
        constraints.analysis.load(assignment, states, footprint, &costs, &constraints.blocked.outside);
        constraints.costs = costs;
    }

    /// Returns the cost of the best region, if one is found within `limits`.
    pub fn solve(&mut self, assignment: &Assignment, limits: SearchLimits) -> Option<f32> {
        self.constraints.is_compact = false;
        self.find_region(assignment, limits)
    }

    /// As [`Self::solve`], but ignores interference, and penalizes every live-through block in the region.
    pub fn solve_compact(&mut self, assignment: &Assignment, limits: SearchLimits) -> Option<f32> {
        self.constraints.is_compact = true;
        self.find_region(assignment, limits)
    }

    fn find_region(&mut self, assignment: &Assignment, limits: SearchLimits) -> Option<f32> {
        assert!(self.has_bundles, "no interval of this function is loaded");
        let Self { constraints, graph, .. } = self;
        self.solved_interval = None;
        graph.clear();
        let mut lower_bound = 0.0;
        for info in constraints.analysis.use_blocks() {
            let constraint = constraints.make_block_constraint(assignment, info.block, info.span);
            let costs = constraints.compute_block_costs(&mut self.block_solver, info, &constraint);
            lower_bound += costs
                .outside
                .outside
                .min(costs.outside.inside)
                .min(costs.inside.outside.min(costs.inside.inside));
            if lower_bound >= limits.max_cost {
                return None;
            }
            let mut add_node = |end| graph.get_or_add_node(constraints.bundles.info(end).bundle);
            let entry = constraint.entry.map(|_| add_node(BlockEnd::entry(info.block)));
            let exit = constraint.exit.map(|_| add_node(BlockEnd::exit(info.block)));
            graph.add_block_costs(entry, exit, costs, constraints.costs.is_complement_requeued());
        }
        if !self.grower.try_grow(
            assignment,
            constraints,
            graph,
            limits.max_nodes,
            self.config.grow_region_budget,
        ) {
            return None;
        }

        reset_table(&mut graph.is_inside, graph.problem.nodes.len(), false);
        if !graph.is_inside.is_empty() {
            self.placement.place(&graph.problem, &mut self.network, &mut graph.is_inside);
            // A user's placement may have changed the length.
            graph.is_inside.resize(graph.problem.nodes.len(), false);
        }
        let cost = Some(graph.compute_cost()).filter(|&cost| cost < limits.max_cost)?;
        self.solved_interval = Some(constraints.analysis.interval());
        Some(cost)
    }

    /// Whether the region that was found contains an edge bundle, and so crosses a CFG edge.
    pub fn region_contains_bundle(&self) -> bool {
        debug_assert!(self.solved_interval.is_some(), "the last search found no region");
        self.graph.is_inside.iter().any(|&is_inside| is_inside)
    }

    /// Whether the last search reached a live-through block.
    pub fn has_live_through_blocks(&self) -> bool {
        !self.graph.live_through_blocks.is_empty()
    }

    /// Returns the cost of the loaded interval if all of it is inside the region.
    pub fn compute_unsplit_cost(&self) -> f32 {
        self.constraints.analysis.compute_inside_cost()
    }

    /// Writes the solution for `id` to `plan`, with a part for each connected component of the region.
    pub fn plan_split(&mut self, assignment: &Assignment, id: IntervalId, plan: &mut SplitPlan) {
        assert_eq!(self.solved_interval, Some(id), "the solver holds no solution for the interval");
        self.planner.plan_region(
            assignment,
            &self.constraints,
            &mut self.graph,
            &mut self.block_solver,
            plan,
        );
    }

    /// Writes a part to `plan` for each connected component of `id`, and returns their number. This discards
    /// the last solution.
    pub fn plan_components(
        &mut self,
        assignment: &Assignment,
        id: IntervalId,
        plan: &mut SplitPlan,
    ) -> usize {
        self.ensure_bundles(assignment);
        self.solved_interval = None;
        self.planner.plan_components(assignment, id, &self.constraints.bundles, &mut self.graph, plan)
    }
}
