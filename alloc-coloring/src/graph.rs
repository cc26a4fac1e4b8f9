//! The interference graph of one round, with its copies and worklists.
//!
//! The literature gives every node the same K colors, and models calls and fixed operands with precolored
//! nodes. Here each node has its own set of candidate registers, from which its class, calls and physical
//! live ranges have removed some. That is equivalent: a precolored neighbor adds one to the degree where
//! this subtracts one from K. A register pair counts as one neighbor although it blocks two registers, so a
//! node of insignificant degree can still fail in select, and is then spilled.

use alloc_core::analysis::{InterferenceGraph, IntervalGroups};
use alloc_core::intervals::{CopyRelatedOperand, LiveIntervals};
use alloc_core::{AllocError, Assignment, IndexVec, IntervalId, OrderIndex, RegSet, SubRegIdx};
use roaring::RoaringBitmap;

use crate::{Coalescing, Config};

/// The most pairs of overlapping segments that a function may have. Time and memory are linear in them.
const MAX_OVERLAP_COUNT: u64 = 50_000_000;

/// An interval, or the representative of a group of coalesced intervals.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub candidates: RegSet,
    /// Infinite for a minimal interval.
    pub spill_cost: f32,
    /// The indices in [`Graph::copies`] of the node's copies that may still be coalesced.
    pub copies: RoaringBitmap,
}

/// The other operand of a [`Copy`].
#[derive(Clone, Copy)]
pub(crate) enum CopyPartner {
    Node(IntervalId),
    /// A physical register, as the register of the node that eliminates the copy.
    Precolored(OrderIndex),
}

/// A coalescing candidate.
#[derive(Clone, Copy)]
pub(crate) struct Copy {
    pub node: IntervalId,
    pub partner: CopyPartner,
    cost: f32,
}

/// The state of one round. The sets hold raw interval ids, or indices of copies.
pub(crate) struct Graph {
    /// The edges between the nodes of `remaining`.
    pub edges: InterferenceGraph,
    pub groups: IntervalGroups,
    pub nodes: IndexVec<IntervalId, Node>,
    /// Sorted by decreasing cost, so that the lowest index in a worklist is the most expensive copy.
    pub copies: Vec<Copy>,
    /// The nodes that are not yet simplified, merged into another or precolored.
    pub remaining: RoaringBitmap,
    /// Nodes of insignificant degree with no copies.
    pub simplify_worklist: RoaringBitmap,
    /// Nodes of insignificant degree with copies.
    pub freeze_worklist: RoaringBitmap,
    /// The copies to test. Any other copy of a node failed its last test.
    pub copy_worklist: RoaringBitmap,
    /// The nodes that were coalesced with a physical register.
    pub precolored: Vec<(IntervalId, OrderIndex)>,
    pub coalesced_count: u64,
}

impl Graph {
    pub fn new(assignment: &Assignment, config: &Config, ids: &[IntervalId]) -> Self {
        let intervals = &*assignment.intervals;
        let mut graph = Self {
            edges: InterferenceGraph::new(assignment.analyses.target, intervals, ids),
            groups: IntervalGroups::default(),
            nodes: IndexVec::from_vec(vec![Node::default(); intervals.next_id().index()]),
            copies: Vec::new(),
            remaining: ids.iter().map(|id| id.raw()).collect(),
            simplify_worklist: RoaringBitmap::new(),
            freeze_worklist: RoaringBitmap::new(),
            copy_worklist: RoaringBitmap::new(),
            precolored: Vec::new(),
            coalesced_count: 0,
        };
        for &id in ids {
            graph.nodes[id].candidates = assignment.find_candidate_regs(id);
            graph.nodes[id].spill_cost = sum_spill_costs(assignment, id);
        }
        if config.coalescing != Coalescing::None {
            graph.collect_copies(assignment, ids);
        }
        ids.iter().for_each(|&id| graph.classify_node(id));
        graph
    }

    fn collect_copies(&mut self, assignment: &Assignment, ids: &[IntervalId]) {
        let intervals = &*assignment.intervals;
        // A minimal interval must remain free to take any register. A spilled interval is not a node.
        let is_mergeable = |id: IntervalId| self.remaining.contains(id.raw()) && !intervals[id].minimal;
        for &node in ids.iter().filter(|&&id| is_mergeable(id)) {
            for affinity in intervals.affinities(node) {
                let partner = match affinity.copy_related {
                    CopyRelatedOperand::Fixed(_) => {
                        assignment.find_coalescing_index(node, affinity).map(CopyPartner::Precolored)
                    }
                    CopyRelatedOperand::Virtual { sub, end, .. } => {
                        let other = intervals.interval_at(end);
                        let is_whole = [sub, affinity.sub] == [SubRegIdx::WHOLE; 2];
                        (is_whole && node < other && is_mergeable(other)).then_some(CopyPartner::Node(other))
                    }
                };
                self.copies.extend(partner.map(|partner| Copy { node, partner, cost: affinity.cost }));
            }
        }
        self.copies.sort_by(|left, right| right.cost.total_cmp(&left.cost));
        for (index, copy) in (0..).zip(&self.copies) {
            self.copy_worklist.insert(index);
            self.nodes[copy.node].copies.insert(index);
            if let CopyPartner::Node(other) = copy.partner {
                self.nodes[other].copies.insert(index);
            }
        }
    }

    /// Whether `id` has at least as many neighbors as candidate registers.
    pub fn has_significant_degree(&self, id: IntervalId) -> bool {
        self.edges.get_degree(id) >= self.nodes[id].candidates.len()
    }

    /// Moves `id` to the worklist for its degree and copies. A node of significant degree is in neither.
    pub fn classify_node(&mut self, id: IntervalId) {
        self.simplify_worklist.remove(id.raw());
        self.freeze_worklist.remove(id.raw());
        if self.remaining.contains(id.raw()) && !self.has_significant_degree(id) {
            match self.nodes[id].copies.is_empty() {
                true => self.simplify_worklist.insert(id.raw()),
                false => self.freeze_worklist.insert(id.raw()),
            };
        }
    }
}

/// Refuses a function whose interference graph is too large, before building it.
pub(crate) fn check_size(intervals: &LiveIntervals, ids: &[IntervalId]) -> Result<(), AllocError> {
    let segments = ids.iter().flat_map(|&id| intervals.segments(id));
    let mut boundaries = Vec::from_iter(segments.flat_map(|each| [(each.start, true), (each.end, false)]));
    boundaries.sort_unstable();
    let (mut live_count, mut overlap_count) = (0, 0);
    for (_, is_start) in boundaries {
        overlap_count += if is_start { live_count } else { 0 };
        live_count = if is_start { live_count + 1 } else { live_count - 1 };
    }
    if overlap_count > MAX_OVERLAP_COUNT {
        return Err(AllocError::Unsupported(format!(
            "{overlap_count} pairs of live segments overlap, and the limit is {MAX_OVERLAP_COUNT}"
        )));
    }
    Ok(())
}

/// The frequency-weighted cost of a reload before each read of `id` and a store after each write.
fn sum_spill_costs(assignment: &Assignment, id: IntervalId) -> f32 {
    if assignment.intervals[id].minimal {
        return f32::INFINITY;
    }
    let cost = assignment.compute_spill_cost(assignment.intervals[id].vreg);
    let (mut read_frequency, mut write_frequency) = (0.0, 0.0);
    for site in assignment.intervals.uses(id) {
        read_frequency += if site.reads() { site.frequency } else { 0.0 };
        write_frequency += if site.writes() { site.frequency } else { 0.0 };
    }
    read_frequency * cost.reload + write_frequency * cost.store
}
