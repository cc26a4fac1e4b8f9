//! Store placement: where a split value is written to its spill slot.
//!
//! The slot must hold the value wherever the value is live and has no register. So every path from a def
//! to a *spill point*, at which the value leaves its last register, needs a store. A value that came from a
//! reload needs none. This module marks the segments that a def reaches through registers (the *dirty*
//! ones), and walks backward from their spill points to build a [`StoreGraph`]. Its arcs are the candidate
//! store sites: after a def, at the top of a join, or on an edge. The
//! [`StorePlacement`](crate::policy::StorePlacement) policy then selects a cut of that graph.
//!
//! The policy can skip the graph and store after the defs. All sites in a block cost the same, so only the
//! earliest is a candidate. A value is never stored in parts.

use oxc_index::IndexVec;

use super::block_segments::{BlockSegment, BlockSegments, MEMORY, SegmentId, ValueOrigin};
use super::demand::DemandAnalysis;
use super::moves::{Move, MoveKind, MovePoint};
use super::split_value::SplitValue;
use crate::analysis::intervals::{LiveIntervals, covers};
use crate::ir::{EdgeId, InsertPoint};
use crate::regalloc::Assignment;
use crate::regalloc::policy::{SlotTraffic, StoreGraph, StoreSite};
use crate::util::min_cut::{FlowNetwork, Node};
use crate::util::{filter_keys_into, ids, reset_table};

/// The extra cost of a store site. A store outside a shrink-wrapped frame would move every callee-saved
/// register's save and restore to the function's entry and exits.
fn get_frame_penalty(is_in_frame: bool) -> f32 {
    if is_in_frame { 0.0 } else { 100.0 }
}

/// Stores `value` after each of its defs, if that is possible and the policy accepts it without a search.
/// Returns whether it did.
fn try_store_at_defs(
    assignment: &Assignment,
    value: &mut SplitValue,
    demand: &mut DemandAnalysis,
    moves: &mut Vec<Move>,
) -> bool {
    let (analyses, policy) = (assignment.analyses, &assignment.spill_options.stores);
    let (has_one_def, last) =
        (assignment.intervals.get_unique_def(value.vreg).is_some(), value.last_def_segment);
    let candidates = if has_one_def { last..last + 1 } else { MEMORY..last + 1 };
    let (mut store_frequency, mut is_possible) = (0.0, last != MEMORY);
    for segment in
        value.segments.list[candidates.clone()].iter().filter(|segment| segment.origin == ValueOrigin::Def)
    {
        store_frequency += analyses.profile.block_frequency(segment.block);
        is_possible &= assignment.frame.covers_block(segment.block)
            && !analyses.function.insts()[segment.def].is_terminator();
    }
    let accesses = SlotTraffic { stores: store_frequency, loads: demand.load_frequency, has_one_def };
    if !(is_possible && policy.settles(accesses)) {
        return false;
    }
    for id in ids(candidates) {
        if let BlockSegment { origin: ValueOrigin::Def, def, reg, .. } = value.segments.list[id] {
            moves.push(Move {
                at: MovePoint::after_inst(def),
                vreg: value.vreg,
                kind: MoveKind::Spill { from: reg },
            });
            demand.demand_end(&mut value.segments, id);
        }
    }
    true
}

/// Builds the store graph of one value at a time.
#[derive(Default)]
pub(super) struct StorePlacer {
    graph: StoreGraph,
    network: FlowNetwork,
    /// For each site of `graph`: its insert point, and the segment whose register a store there reads.
    site_sources: Vec<(InsertPoint, SegmentId)>,
    /// For each live-out segment that has been visited, the node for the end of its block.
    exit_nodes: IndexVec<SegmentId, Option<Node>>,
    /// Dirty segments yet to be visited, each with the node at its end, or `None` for a spill point.
    worklist: Vec<(SegmentId, Option<Node>)>,
    /// The edges that are spill points.
    spill_edges: Vec<EdgeId>,
    dirty_queue: Vec<SegmentId>,
}

impl StorePlacer {
    /// Appends the stores of `value` to `moves`. A store reads a register, so it may add transfers to `demand`.
    pub fn place_stores(
        &mut self,
        assignment: &Assignment,
        value: &mut SplitValue,
        demand: &mut DemandAnalysis,
        moves: &mut Vec<Move>,
    ) {
        if !try_store_at_defs(assignment, value, demand, moves) {
            self.find_spill_points(assignment, value);
            self.build_graph(assignment, &value.segments);
            if self.graph.node_count > 0 {
                assignment.spill_options.stores.choose(&mut self.graph, &mut self.network);
            }
            self.add_chosen_stores(assignment, value, demand, moves);
        }
        demand.propagate_demand(assignment.analyses, &mut value.segments);
    }

    fn add_chosen_stores(
        &self,
        assignment: &Assignment,
        value: &mut SplitValue,
        demand: &mut DemandAnalysis,
        moves: &mut Vec<Move>,
    ) {
        assert_eq!(
            self.graph.sites.len(),
            self.site_sources.len(),
            "the store placement added or removed sites"
        );
        let sites = self.graph.sites.iter().zip(&self.site_sources);
        for (site, &(insert_point, source)) in sites.filter(|(site, _)| site.chosen) {
            let kind = MoveKind::Spill { from: value.segments.list[source].reg };
            // A chosen site that can hold no code gets no store, and the checker reports the stale slot.
            let at = match insert_point {
                InsertPoint::After(inst) => site.cost.map(|_| MovePoint::after_inst(inst)),
                InsertPoint::Edge(edge) => MovePoint::on_edge(assignment.analyses.function, edge),
            };
            moves.extend(at.map(|at| Move { at, vreg: value.vreg, kind }));
            demand.demand_end(&mut value.segments, source);
        }
    }

    /// Marks the dirty segments by a forward search from the defs. Their spill points go to
    /// `self.spill_edges` or, within a block, to `self.worklist`.
    fn find_spill_points(&mut self, assignment: &Assignment, value: &mut SplitValue) {
        debug_assert!(self.worklist.is_empty());
        let (function, segments) = (assignment.analyses.function, &mut value.segments);
        let live_range = assignment.intervals.segments(LiveIntervals::root(value.vreg));
        self.spill_edges.clear();
        filter_keys_into(&mut self.dirty_queue, segments.list.iter_mut_enumerated(), |segment| {
            segment.is_dirty = segment.origin == ValueOrigin::Def;
            segment.is_dirty
        });
        let (mut head, mut tail) = (0, self.dirty_queue.len());
        // With a spare entry, `mark_dirty` can write unconditionally and advance `tail` without a branch.
        self.dirty_queue.resize(segments.list.len() + 1, MEMORY);
        while head < tail {
            let id = self.dirty_queue[head];
            let BlockSegment { block, end, .. } = segments.list[id];
            head += 1;
            let mut mark_dirty = |segments: &mut BlockSegments, id| {
                let segment: &mut BlockSegment = &mut segments.list[id];
                let is_new = !segment.is_dirty & (segment.origin == ValueOrigin::Incoming);
                (self.dirty_queue[tail], segment.is_dirty) = (id, segment.is_dirty | is_new);
                tail += usize::from(is_new);
            };
            if segments.get_live_out(block) == id {
                for edge in function.succ_edges(block) {
                    let succ = function.edges()[edge].to;
                    match segments.get_live_in(succ) {
                        MEMORY if covers(live_range, function.blocks()[succ].start()) => {
                            self.spill_edges.push(edge)
                        }
                        MEMORY => {}
                        live_in => mark_dirty(segments, live_in),
                    }
                }
            } else if id < segments.list.last_idx() && segments.continues_previous(id + 1) {
                mark_dirty(segments, id + 1);
            } else if live_range
                .get(live_range.partition_point(|live| live.end <= end))
                .is_some_and(|live| live.start < end)
            {
                self.worklist.push((id, None));
            }
        }
    }

    /// Builds `self.graph` by a backward search from the spill points through the dirty segments.
    fn build_graph(&mut self, assignment: &Assignment, segments: &BlockSegments) {
        let function = assignment.analyses.function;
        self.graph.node_count = 0;
        self.graph.sites.clear();
        self.site_sources.clear();
        reset_table(&mut self.exit_nodes, segments.list.len(), None);

        for index in 0..self.spill_edges.len() {
            self.add_edge_site(assignment, segments, self.spill_edges[index], None);
        }
        while let Some((mut id, to)) = self.worklist.pop() {
            // Go back through the block's split copies, to the def or the live-in segment.
            while segments.list[id].origin == ValueOrigin::Incoming && !segments.list[id].is_live_in {
                debug_assert!(segments.continues_previous(id), "dirty {id} has no predecessor");
                id -= 1;
            }
            let segment = &segments.list[id];
            let (from, inst) = match (segment.origin, function.pred_edges(segment.block)) {
                (ValueOrigin::Def, _) => (None, segment.def),
                // The top of a block with one predecessor is the same site as its incoming edge.
                (_, &[edge]) => {
                    self.add_edge_site(assignment, segments, edge, to);
                    continue;
                }
                (_, edges) => {
                    let entry_node = Some(self.add_node());
                    edges.iter().for_each(|&edge| self.add_edge_site(assignment, segments, edge, entry_node));
                    (entry_node, function.blocks()[segment.block].label())
                }
            };
            let frequency = assignment.analyses.profile.block_frequency(segment.block);
            let cost =
                frequency * assignment.analyses.target.costs().spill + assignment.spill_options.size_cost;
            let cost = cost + get_frame_penalty(assignment.frame.covers_block(segment.block));
            let cost = (!function.insts()[inst].is_terminator()).then_some(cost);
            self.add_site(from, to, cost, (InsertPoint::After(inst), id));
        }
    }

    /// Adds the site on `edge`, which leads to node `to`, if the value is dirty on that edge.
    #[inline]
    fn add_edge_site(
        &mut self,
        assignment: &Assignment,
        segments: &BlockSegments,
        edge: EdgeId,
        to: Option<Node>,
    ) {
        let function = assignment.analyses.function;
        let live_out = segments.get_live_out(function.edges()[edge].from);
        if !segments.list[live_out].is_dirty {
            return;
        }
        if self.exit_nodes[live_out].is_none() {
            self.exit_nodes[live_out] = Some(self.add_node());
            self.worklist.push((live_out, self.exit_nodes[live_out]));
        }
        let cost = assignment.compute_edge_cost(edge, assignment.analyses.target.costs().spill);
        let cost = cost.map(|cost| cost + get_frame_penalty(assignment.frame.covers_edge(function, edge)));
        self.add_site(self.exit_nodes[live_out], to, cost, (InsertPoint::Edge(edge), live_out));
    }

    fn add_node(&mut self) -> Node {
        self.graph.node_count += 1;
        Node::new(self.graph.node_count - 1)
    }

    fn add_site(
        &mut self,
        from: Option<Node>,
        to: Option<Node>,
        cost: Option<f32>,
        source: (InsertPoint, SegmentId),
    ) {
        // A def and a spill point in the same block leave no choice.
        self.graph.sites.push(StoreSite { from, to, cost, chosen: from.is_none() && to.is_none() });
        self.site_sources.push(source);
    }
}
