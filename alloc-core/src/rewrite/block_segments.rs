//! The register-resident parts of one split virtual register, cut at block boundaries.
//!
//! The rewriter's dataflow problems (which segments are read, which hold an unstored value) are solved
//! per virtual register, so they must not cost time for every block of the function. This structure is
//! their sparse graph: a node for each block-local segment, in layout order, and for each block its first
//! and its live-out segment. Edges are implicit: a segment continues either the one before it in its
//! block or the live-out segments of the predecessors. Building and clearing take time linear in the
//! number of segments; blocks in which the value is in memory cost nothing.

use std::hint::select_unpredictable;

use oxc_index::IndexVec;

use crate::define_ids;
use crate::ir::{BlockId, EdgeId, EdgeSite, Function, InstId, Point};
use crate::regalloc::AssignedSegment;
use crate::target::PReg;
use crate::util::reset_table;

define_ids! {
    /// An index into [`BlockSegments::list`].
    SegmentId(u32) = "segment{}";
}

/// The sentinel segment for every point at which the value has no register. It spares the traversals a
/// branch on an `Option`.
pub(super) const MEMORY: SegmentId = SegmentId::from_raw_unchecked(0);
/// The register of [`MEMORY`]. It differs from every real register.
const NO_REGISTER: PReg = PReg::from_raw_unchecked(u16::MAX);

/// A range of program points within one block, over which the value stays in one register.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockSegment {
    pub block: BlockId,
    pub start: Point,
    pub end: Point,
    /// The last def in the segment. Meaningless if `origin` is [`ValueOrigin::Incoming`].
    pub def: InstId,
    pub reg: PReg,
    pub origin: ValueOrigin,
    /// The segment starts with its block, and receives the value on the incoming edges.
    pub is_live_in: bool,
    /// A use in the segment reads the incoming value.
    pub is_start_demanded: bool,
    /// The value at the end of the segment is read, in the segment or downstream of it.
    pub is_end_demanded: bool,
    /// The incoming value is demanded, and the transfers that supply it have been created.
    pub is_supplied: bool,
    /// A def reaches the end of the segment through registers alone, so the spill slot may be stale.
    pub is_dirty: bool,
}

/// The origin of the value that a segment's register holds at its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ValueOrigin {
    /// The segment has no def: the value is the one that it starts with.
    #[default]
    Incoming,
    Def,
    /// An implicit def, whose result need not be stored.
    Undefined,
}

/// The segments of one block that its edges connect to. Either may be [`MEMORY`].
#[derive(Clone, Copy, Debug, Default)]
struct BlockInfo {
    first: SegmentId,
    live_out: SegmentId,
}

/// The block segments of the virtual register that is being rewritten.
#[derive(Debug, Default)]
pub(super) struct BlockSegments {
    /// [`MEMORY`], then the segments in layout order.
    pub list: IndexVec<SegmentId, BlockSegment>,
    blocks: IndexVec<BlockId, BlockInfo>,
    /// Whether the block has an incoming [`EdgeSite::Blocked`] edge. Empty if no block does.
    has_blocked_edge: IndexVec<BlockId, bool>,
}

impl BlockSegments {
    /// Prepares for the virtual registers of `function`.
    pub fn reset(&mut self, function: &Function) {
        reset_table(&mut self.blocks, function.blocks().len(), BlockInfo::default());
        self.list.clear();
        self.has_blocked_edge.clear();
        for (id, edge) in function.edges().iter_enumerated().filter(|(_, edge)| !edge.splittable) {
            if function.edge_site(id) == EdgeSite::Blocked {
                self.has_blocked_edge.resize(function.blocks().len(), false);
                self.has_blocked_edge[edge.to] = true;
            }
        }
    }

    /// Replaces the segments with those of `assigned`, which must be sorted and disjoint.
    #[inline]
    pub fn build(&mut self, function: &Function, assigned: &[AssignedSegment]) {
        debug_assert!(
            assigned.is_sorted_by(|a, b| a.segment.end <= b.segment.start),
            "assigned segments overlap or are unsorted: {assigned:?}"
        );
        let blocks = &mut self.blocks[..];
        self.list.drain(..).for_each(|segment| blocks[segment.block] = BlockInfo::default());
        // `MEMORY` starts out demanded, so that it never enters the demand worklist.
        self.list.push(BlockSegment { reg: NO_REGISTER, is_end_demanded: true, ..BlockSegment::default() });
        for &AssignedSegment { segment, reg, .. } in assigned {
            let (mut start, mut block) = (segment.start, function.block_of(segment.start.inst()));
            while start < segment.end {
                let (bounds, info) = (&function.blocks()[block], &mut blocks[block]);
                let (end, is_live_in) = (segment.end.min(bounds.end()), start == bounds.start());
                let id = self.list.push(BlockSegment {
                    block,
                    start,
                    end,
                    reg,
                    is_live_in,
                    ..BlockSegment::default()
                });
                info.first = select_unpredictable(info.first == MEMORY, id, info.first);
                info.live_out = select_unpredictable(end == bounds.end(), id, MEMORY);
                (start, block) = (end, block + 1);
            }
        }
    }

    /// Where an incoming edge would need a move but can hold no code, routes the value through memory:
    /// the segment stops being live-in, so it is reloaded at the top of its block.
    #[inline]
    pub fn detach_blocked_edges(&mut self, function: &Function) {
        if self.has_blocked_edge.is_empty() {
            return;
        }
        for id in self.list.indices() {
            let BlockSegment { block, reg, is_live_in, .. } = self.list[id];
            let needs_impossible_move = |&edge: &EdgeId| {
                self.list[self.get_live_out(function.edges()[edge].from)].reg != reg
                    && function.edge_site(edge) == EdgeSite::Blocked
            };
            if is_live_in
                && self.has_blocked_edge[block]
                && function.pred_edges(block).iter().any(needs_impossible_move)
            {
                self.list[id].is_live_in = false;
            }
        }
    }

    /// The segment that covers `point`, which is in `block`, or [`MEMORY`].
    #[inline]
    pub fn find_covering(&self, block: BlockId, point: Point) -> SegmentId {
        let mut id = self.blocks[block].first;
        if self.list[id].end <= point && id != MEMORY {
            id += self.list[id..].raw.partition_point(|segment| segment.end <= point);
        }
        self.list.get(id).filter(|segment| segment.start <= point).map_or(MEMORY, |_| id)
    }

    /// The segments of `block` that start before `point`.
    #[inline]
    pub fn find_starting_before(&self, block: BlockId, point: Point) -> &[BlockSegment] {
        match self.blocks[block].first {
            MEMORY => &[],
            first => {
                let segments = &self.list[first..].raw;
                &segments[..segments.partition_point(|segment| segment.start < point)]
            }
        }
    }

    /// The segment that receives the value on the edges into `block`, or [`MEMORY`].
    #[inline]
    pub fn get_live_in(&self, block: BlockId) -> SegmentId {
        let first = self.blocks[block].first;
        select_unpredictable(self.list[first].is_live_in, first, MEMORY)
    }

    /// The segment that reaches the end of `block`, or [`MEMORY`].
    #[inline]
    pub fn get_live_out(&self, block: BlockId) -> SegmentId {
        self.blocks[block].live_out
    }

    /// Whether segment `id` starts where the previous one ends, in the same block.
    #[inline]
    pub fn continues_previous(&self, id: SegmentId) -> bool {
        let (previous, segment) = (&self.list[id - 1], &self.list[id]);
        (previous.end == segment.start) & (previous.block == segment.block) & (id - 1 != MEMORY)
    }
}
