//! Turns a solved placement into a split plan.
//!
//! The placement fixes the sides at the ends of each block, and the block solver then gives the segments inside
//! the region. A union-find over the nodes groups those segments into connected components. Each component
//! becomes an interval of its own, since the components need not share a register.

use alloc_core::intervals::{ProductIndex, Segment, SplitPlan};
use alloc_core::min_cut::Node;
use alloc_core::{Assignment, BlockId, IndexVec, IntervalId, reset_table};

use super::analysis::BlockInfo;
use super::block_solver::BlockSolver;
use super::bundles::{BlockEnd, EdgeBundles};
use super::constraints::RegionConstraints;
use super::disjoint_sets::DisjointSets;
use super::graph::BundleGraph;

/// A segment of the region within one block.
#[derive(Clone, Copy, Debug)]
struct RegionSegment {
    span: Segment,
    /// A node that the segment is connected to. Without one, it is a component by itself.
    node: Option<Node>,
}

#[derive(Debug, Default)]
pub(super) struct SplitPlanner {
    /// In program order.
    segments: Vec<RegionSegment>,
    components: DisjointSets<Node>,
    /// The part of each component, indexed by its representative.
    parts: IndexVec<Node, Option<ProductIndex>>,
}

impl SplitPlanner {
    /// Writes a part to `plan` for each connected component of the region in `graph`.
    pub fn plan_region(
        &mut self,
        assignment: &Assignment,
        constraints: &RegionConstraints,
        graph: &mut BundleGraph,
        solver: &mut BlockSolver,
        plan: &mut SplitPlan,
    ) {
        let (function, bundles) = (assignment.analyses.function, &constraints.bundles);
        self.segments.clear();
        self.components.reset(graph.node_count());
        let mut live_through = std::mem::take(&mut graph.live_through_blocks);
        let is_inside = |end| graph.is_bundle_inside(bundles.info(end).bundle);
        live_through.retain(|&block| is_inside(BlockEnd::entry(block)) || is_inside(BlockEnd::exit(block)));
        live_through.sort_unstable();
        live_through.dedup();

        // Merge the two sorted lists of blocks, since a plan takes its segments in program order.
        let mut remaining = live_through.iter().copied().peekable();
        for info in constraints.analysis.use_blocks().iter().map(Some).chain([None]) {
            while let Some(block) = remaining.next_if(|&block| info.is_none_or(|info| block < info.block)) {
                self.add_block(assignment, constraints, graph, solver, block, None);
            }
            if let Some(info) = info {
                self.add_block(assignment, constraints, graph, solver, info.block, Some(info));
            }
        }
        graph.live_through_blocks = live_through;

        // `add_block` connects nodes through blocks. The CFG edges between bundles remain.
        for segment in &self.segments {
            let block = function.block_of(segment.span.start.inst());
            let (entry, Some(node)) = (bundles.info(BlockEnd::entry(block)), segment.node) else { continue };
            if entry.has_inter_bundle_edges && segment.span.start == function.blocks()[block].start() {
                function
                    .preds(block)
                    .filter(|&pred| constraints.analysis.is_live_at(function.blocks()[pred].end() - 1))
                    .filter_map(|pred| graph.get_node(bundles.info(BlockEnd::exit(pred)).bundle))
                    .filter(|&other| graph.is_inside[other])
                    .for_each(|other| self.components.union(node, other));
            }
        }
        self.write_parts(graph.node_count(), plan);
    }

    /// Writes a part to `plan` for each connected component of `id`, and returns their number. `graph` is a
    /// buffer that numbers the bundles.
    pub fn plan_components(
        &mut self,
        assignment: &Assignment,
        id: IntervalId,
        bundles: &EdgeBundles,
        graph: &mut BundleGraph,
        plan: &mut SplitPlan,
    ) -> usize {
        let function = assignment.analyses.function;
        graph.clear();
        self.segments.clear();
        self.components.reset(0);
        for &Segment { mut start, end } in assignment.intervals.segments(id) {
            let mut block = function.block_of(start.inst());
            while start < end {
                let contents = &function.blocks()[block];
                let span = Segment { start, end: end.min(contents.end()) };
                let mut add_node = |end| graph.get_or_add_node(bundles.info(end).bundle);
                let entry = (span.start == contents.start()).then(|| add_node(BlockEnd::entry(block)));
                let exit = (span.end == contents.end()).then(|| add_node(BlockEnd::exit(block)));
                self.components.grow(graph.node_count());
                self.add_segment(span, entry, exit);
                (start, block) = (span.end, block + 1);
            }
        }
        self.write_parts(graph.node_count(), plan)
    }

    /// Adds a segment that connects the nodes at its two ends.
    #[inline]
    fn add_segment(&mut self, span: Segment, entry: Option<Node>, exit: Option<Node>) {
        if let (Some(entry), Some(exit)) = (entry, exit) {
            self.components.union(entry, exit);
        }
        self.segments.push(RegionSegment { span, node: entry.or(exit) });
    }

    /// Adds the region's segments in `block`, which is live-through if `info` is `None`.
    fn add_block(
        &mut self,
        assignment: &Assignment,
        constraints: &RegionConstraints,
        graph: &BundleGraph,
        solver: &mut BlockSolver,
        block: BlockId,
        info: Option<&BlockInfo>,
    ) {
        let contents = &assignment.analyses.function.blocks()[block];
        let span = info.map_or(Segment { start: contents.start(), end: contents.end() }, |info| info.span);
        let constraint = constraints.make_block_constraint(assignment, block, span);
        let entry_bundle = constraints.bundles.info(BlockEnd::entry(block)).bundle;
        let exit_bundle = constraints.bundles.info(BlockEnd::exit(block)).bundle;
        let (entry_side, exit_side) =
            (graph.is_bundle_inside(entry_bundle), graph.is_bundle_inside(exit_bundle));
        let mut entry = constraint.entry.and(graph.get_node(entry_bundle));
        let exit = constraint.exit.and(graph.get_node(exit_bundle));
        if info.is_none() && entry_side && exit_side && !constraints.has_interference_in(span) {
            return self.add_segment(span, entry, exit);
        }
        constraints.load_block_solver(
            solver,
            span,
            info.map_or(&[], |info| constraints.analysis.use_constraints(info)),
        );
        solver.visit_cheapest_path(&constraint, entry_side, exit_side, |segment, is_inside| {
            // Only the first segment touches the entry, and only the last touches the exit.
            let (entry, exit) =
                (entry.take(), exit.filter(|_| segment.end == span.end && is_inside == exit_side));
            if let (Some(entry), Some(exit)) = (entry, exit) {
                self.components.union(entry, exit);
            }
            if segment.start < segment.end && is_inside {
                self.segments.push(RegionSegment { span: segment, node: entry.or(exit) });
            }
        });
    }

    /// Writes the segments to `plan`, and returns the number of parts.
    fn write_parts(&mut self, node_count: usize, plan: &mut SplitPlan) -> usize {
        debug_assert!(self.segments.is_sorted_by(|a, b| a.span.end <= b.span.start), "segments overlap");
        plan.clear();
        let mut last_part = SplitPlan::COMPLEMENT;
        reset_table(&mut self.parts, node_count, None);
        for segment in &self.segments {
            let part = match segment.node {
                Some(node) => {
                    *self.parts[self.components.find(node)].get_or_insert_with(|| plan.add_product())
                }
                None => plan.add_product(),
            };
            plan.add_segment(segment.span, part);
            last_part = last_part.max(part);
        }
        last_part.index()
    }
}
