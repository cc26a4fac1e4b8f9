//! Which value is in which register, at the scan's position and at every block exit that it has passed.
//!
//! The scan must not spend time on a value that merely stays in its register, or dies. It therefore proceeds
//! in *chains*: blocks that are consecutive both in the layout and in the scan. An [`AssignedSegment`] is
//! created with the end of the value's live segment as its end, continues from block to block within a chain,
//! and is truncated only if the value loses the register. Each value and each unit group stores the
//! [`Timestamp`] at which its latest segment ends, so a register becomes free without any update. Starting a
//! chain advances the epoch of the timestamps, which frees every register at once.
//!
//! Block exits are summarized as [`VRegSignature`]s. These are lossy, which can make a heuristic choice worse
//! but never an allocation wrong: the rewriter resolves any mismatch on an edge.

use std::ops::{Index, Range};

use alloc_core::intervals::Segment;
use alloc_core::{
    AssignedSegment, BlockId, Function, Operand, PReg, Point, Target, UnitGroup, VReg, define_ids,
    filter_keys_into, reset_table,
};
use oxc_index::IndexVec;

use crate::dataflow_index::DataflowIndices;

/// A lossy 64-bit set of values. Few values that are live together share a bit.
pub(crate) type VRegSignature = alloc_core::LaneMask;

define_ids! {
    /// An [`AssignedSegment`] of a [`RegisterState`].
    SegmentId(u32) = "segment{}";
}

/// The epoch of a chain in the high half, and a program point in the low half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Timestamp(u64);

impl Timestamp {
    #[inline]
    fn with_point(self, point: Point) -> Self {
        debug_assert_eq!(self.0 as u32, 0, "the timestamp already has a point");
        Self(self.0 | u64::from(point.raw()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct ValueState {
    /// The end, identity and register of the value's latest segment.
    end: Timestamp,
    segment: SegmentId,
    reg: PReg,
    signature_bit: u8,
    /// The segment continues into the block that is being entered.
    is_continued: bool,
    /// The register may be newer than the spill slot.
    is_dirty: bool,
    /// The value has had a register outside its class, which some of its instructions may not accept.
    is_inflated: bool,
    /// The split policy's answer, once it has been queried.
    allows_region_split: Option<bool>,
}

/// The latest segment in a unit group.
#[derive(Clone, Copy, Debug, Default)]
struct UnitGroupState {
    end: Timestamp,
    segment: SegmentId,
}

/// The values that are in registers at a block's exit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExitSummary {
    pub in_register: VRegSignature,
    /// Those whose register may be newer than their spill slot.
    pub dirty: VRegSignature,
}

#[derive(Clone, Debug, Default)]
struct BlockState {
    /// The segments of the chain that starts at this block, if one does, and the chain's end.
    chain_segments: Range<SegmentId>,
    chain_end: Point,
    /// A range of [`RegisterState::exit_segments`].
    exit_range: Range<u32>,
    /// `None` until the block is scanned.
    exit_summary: Option<ExitSummary>,
}

#[derive(Debug, Default)]
pub(crate) struct RegisterState {
    /// Includes the segments of chains that were rescanned since.
    segments: IndexVec<SegmentId, AssignedSegment>,
    blocks: IndexVec<BlockId, BlockState>,
    /// The segments that reach each block's exit, concatenated.
    exit_segments: Vec<SegmentId>,
    /// The first block of the current chain.
    chain_head: BlockId,
    epoch: Timestamp,
    /// The segments of the current chain that may not have ended.
    active: Vec<SegmentId>,
    /// Has one extra element, which stands for every physical register operand.
    values: IndexVec<VReg, ValueState>,
    unit_groups: IndexVec<UnitGroup, UnitGroupState>,
    has_refused_values: bool,
}

impl RegisterState {
    pub fn reset(&mut self, function: &Function, indices: &DataflowIndices) {
        self.segments.clear();
        self.exit_segments.clear();
        reset_table(&mut self.blocks, function.blocks().len(), BlockState::default());
        self.values.clear();
        self.values.extend(function.vreg_classes().indices().map(|vreg| {
            let bit = indices.get(vreg).map_or(vreg.index(), |index| index.index()) % VRegSignature::CAPACITY;
            ValueState { signature_bit: bit as u8, ..ValueState::default() }
        }));
        self.values.push(ValueState { end: Timestamp(u64::MAX), ..ValueState::default() });
        reset_table(&mut self.unit_groups, function.target().unit_group_count(), UnitGroupState::default());
        (self.epoch, self.has_refused_values) = (Timestamp::default(), false);
    }

    /// Starts a chain at `block`, with every register free. This discards any earlier scan of the chain.
    #[inline]
    pub fn start_chain(&mut self, block: BlockId) {
        (self.chain_head, self.epoch) = (block, Timestamp(self.epoch.0 + (1 << u32::BITS)));
        self.blocks[block].chain_segments.start = self.segments.next_idx();
        self.active.clear();
    }

    /// Enters the block at `start` with the `selected` values of the exit of `pred`.
    ///
    /// An active segment continues if `pred` has its value in the same register, and is truncated otherwise.
    /// `pending` receives the other selected exit segments, for which the caller begins new segments.
    #[inline(always)]
    pub fn continue_segments(
        &mut self,
        target: &Target,
        (pred, start): (BlockId, Point),
        selected: ExitSummary,
        pending: &mut Vec<SegmentId>,
    ) {
        let (exits, now) = (self.blocks[pred].exit_range.clone(), self.epoch.with_point(start));
        let (segments, values) = (&self.segments[..], &mut self.values[..]);
        let exits = self.exit_segments[exits.start as usize..exits.end as usize].iter().map(|&id| {
            let value = &mut values[segments[id].vreg];
            let is_selected = selected.in_register.has(value.signature_bit.into());
            value.is_continued = is_selected & (value.end > now) & (value.reg == segments[id].reg);
            value.is_dirty = selected.dirty.has(value.signature_bit.into());
            (id, is_selected & !value.is_continued)
        });
        filter_keys_into(pending, exits, |is_pending| is_pending);

        let mut active_count = 0;
        for index in 0..self.active.len() {
            let id = self.active[index];
            let AssignedSegment { vreg, segment, .. } = self.segments[id];
            let is_continued = std::mem::take(&mut self.values[vreg].is_continued);
            self.active[active_count] = id;
            active_count += usize::from(is_continued);
            if !is_continued & (segment.end > start) {
                self.truncate_segment(target, id, start);
            }
        }
        self.active.truncate(active_count);
    }

    /// Records the segments that reach `end`, the exit of `block`.
    #[inline]
    pub fn record_exit(&mut self, target: &Target, block: BlockId, end: Point) {
        if self.has_refused_values {
            self.end_refused_segments(target, end);
        }
        let (segments, values, active) = (&self.segments[..], &self.values[..], &mut self.active[..]);
        let (mut active_count, mut in_register, mut dirty) = (0, VRegSignature::NONE, VRegSignature::NONE);
        // Whether a segment reaches the exit is unpredictable, so this loop has no branch.
        for index in 0..active.len() {
            let assigned = &segments[active[index]];
            let (value, reaches_exit) = (&values[assigned.vreg], assigned.segment.end >= end);
            (active[active_count], active_count) = (active[index], active_count + usize::from(reaches_exit));
            in_register.0 |= u64::from(reaches_exit) << value.signature_bit;
            dirty.0 |= u64::from(value.is_dirty) << value.signature_bit;
        }
        self.active.truncate(active_count);
        let first_exit = self.exit_segments.len() as u32;
        self.exit_segments.extend_from_slice(&self.active);
        self.blocks[block].exit_range = first_exit..self.exit_segments.len() as u32;
        self.blocks[block].exit_summary = Some(ExitSummary { in_register, dirty: dirty & in_register });
        let head = &mut self.blocks[self.chain_head];
        (head.chain_segments.end, head.chain_end) = (self.segments.next_idx(), end);
    }

    /// Ends at `block_end` the segments of the values that the split policy refused, and deactivates them so
    /// that no successor inherits them.
    #[cold]
    fn end_refused_segments(&mut self, target: &Target, block_end: Point) {
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&id| {
            let AssignedSegment { vreg, segment, .. } = self.segments[id];
            let is_refused = self.values[vreg].allows_region_split == Some(false);
            if is_refused && segment.end > block_end {
                self.truncate_segment(target, id, block_end);
            }
            !is_refused
        });
        self.active = active;
    }

    /// Removes from [`Self::active`] the segments that end at or before `point`, which must not decrease.
    #[inline]
    pub fn expire_segments(&mut self, point: Point) {
        let (active, mut active_count) = (&mut self.active[..], 0);
        for index in 0..active.len() {
            active[active_count] = active[index];
            active_count += usize::from(self.segments[active[index]].segment.end > point);
        }
        self.active.truncate(active_count);
    }

    #[inline]
    pub fn active(&self) -> &[SegmentId] {
        &self.active
    }

    #[inline]
    pub fn is_scanned(&self, block: BlockId) -> bool {
        self.blocks[block].exit_summary.is_some()
    }

    /// Returns `None` if `block` has not been scanned.
    #[inline]
    pub fn get_exit_summary(&self, block: BlockId) -> Option<ExitSummary> {
        self.blocks[block].exit_summary
    }

    #[inline]
    pub fn get_signature(&self, vreg: VReg) -> VRegSignature {
        VRegSignature::single(self.values[vreg].signature_bit.into())
    }

    /// Returns the segments that reach the exit of `block`: none if it has not been scanned.
    #[inline]
    pub fn get_exit_segments(&self, block: BlockId) -> &[SegmentId] {
        let range = &self.blocks[block].exit_range;
        &self.exit_segments[range.start as usize..range.end as usize]
    }

    /// Returns the segments that begin at `start`, the first point of `block`, which must head a chain.
    pub fn find_entry_segments(&self, block: BlockId, start: Point) -> Range<SegmentId> {
        debug_assert!(self.blocks[block].chain_end > start, "{block} does not head a chain");
        let chain = self.blocks[block].chain_segments.clone();
        chain.start
            ..chain.start + self.segments[chain].iter().take_while(|each| each.segment.start == start).count()
    }

    /// Returns the latest segment of `vreg`, if it extends beyond `point`.
    #[inline]
    pub fn find_segment(&self, vreg: VReg, point: Point) -> Option<SegmentId> {
        let ValueState { end, segment, .. } = self.values[vreg];
        (end > self.epoch.with_point(point)).then_some(segment)
    }

    /// Returns whether `operand`, of the instruction whose early point is `early`, needs no decision: it is
    /// physical, or its value is in a register of its class. Such a def marks the value dirty.
    ///
    /// This is the scan's innermost loop, and has no branch.
    #[inline(always)]
    pub fn try_satisfy_operand(&mut self, operand: &Operand, early: Point) -> bool {
        let physical = self.values.last_idx();
        let value = &mut self.values[operand.reg.virtual_or(physical)];
        let is_satisfied =
            (value.end > self.epoch.with_point(early + usize::from(operand.is_def()))) & !value.is_inflated;
        value.is_dirty |= is_satisfied & operand.is_def();
        is_satisfied
    }

    /// Whether no value is in `reg` from `point` on.
    #[inline]
    pub fn is_free(&self, target: &Target, reg: PReg, point: Point) -> bool {
        let mut end = Timestamp::default();
        target.for_each_unit_group(reg, |group| end = end.max(self.unit_groups[group].end));
        end <= self.epoch.with_point(point)
    }

    /// Returns the segment that occupies `group` beyond `point`.
    #[inline]
    pub fn find_interfering_segment(&self, group: UnitGroup, point: Point) -> Option<SegmentId> {
        let UnitGroupState { end, segment } = self.unit_groups[group];
        (end > self.epoch.with_point(point)).then_some(segment)
    }

    /// Adds a segment. From its start on, its register must be free and its value must have no other.
    #[inline(always)]
    pub fn begin_segment(&mut self, target: &Target, assigned: AssignedSegment, is_dirty: bool) {
        let AssignedSegment { vreg, segment, reg } = assigned;
        debug_assert!(segment.start < segment.end, "{assigned:?} is empty");
        debug_assert!(self.is_free(target, reg, segment.start), "the register of {assigned:?} is occupied");
        debug_assert!(self.find_segment(vreg, segment.start).is_none(), "{vreg} already has a register");
        let (id, end) = (self.segments.push(assigned), self.epoch.with_point(segment.end));
        self.active.push(id);
        let value = &mut self.values[vreg];
        (value.end, value.segment, value.reg, value.is_dirty) = (end, id, reg, is_dirty);
        target
            .for_each_unit_group(reg, |group| self.unit_groups[group] = UnitGroupState { end, segment: id });
    }

    /// Ends the segment `id` at `end`. A segment that starts at or after `end` becomes empty.
    #[inline]
    pub fn truncate_segment(&mut self, target: &Target, id: SegmentId, end: Point) {
        debug_assert!(id >= self.blocks[self.chain_head].chain_segments.start, "{id} is of an earlier chain");
        let (assigned, timestamp) = (&mut self.segments[id], self.epoch.with_point(end));
        debug_assert!(end <= assigned.segment.end, "truncating {assigned:?} at {end:?} would extend it");
        assigned.segment = Segment { start: assigned.segment.start.min(end), end };
        if self.values[assigned.vreg].segment == id {
            self.values[assigned.vreg].end = timestamp;
        }
        target.for_each_unit_group(assigned.reg, |group| {
            if self.unit_groups[group].segment == id {
                self.unit_groups[group].end = timestamp;
            }
        });
    }

    #[inline]
    pub fn is_dirty(&self, vreg: VReg) -> bool {
        self.values[vreg].is_dirty
    }

    #[inline]
    pub fn mark_dirty(&mut self, vreg: VReg) {
        self.values[vreg].is_dirty = true;
    }

    #[inline]
    pub fn is_inflated(&self, vreg: VReg) -> bool {
        self.values[vreg].is_inflated
    }

    #[inline]
    pub fn mark_inflated(&mut self, vreg: VReg) {
        self.values[vreg].is_inflated = true;
    }

    /// Returns what [`Self::set_split_decision`] stored for `vreg`.
    #[inline]
    pub fn get_split_decision(&self, vreg: VReg) -> Option<bool> {
        self.values[vreg].allows_region_split
    }

    /// Unless `allows_region_split`, the segments of `vreg` end at each block exit from now on.
    #[inline]
    pub fn set_split_decision(&mut self, vreg: VReg, allows_region_split: bool) {
        self.values[vreg].allows_region_split = Some(allows_region_split);
        self.has_refused_values |= !allows_region_split;
    }

    /// The segments from the last scan of each chain, clipped to the chain, with the chains in layout order.
    #[inline]
    pub fn iter_final_segments(&self) -> impl Iterator<Item = AssignedSegment> {
        self.blocks.iter().flat_map(|block| {
            self.segments[block.chain_segments.clone()].iter().map(|&assigned| {
                let segment = Segment { end: assigned.segment.end.min(block.chain_end), ..assigned.segment };
                AssignedSegment { segment, ..assigned }
            })
        })
    }
}

impl Index<SegmentId> for RegisterState {
    type Output = AssignedSegment;

    #[inline]
    fn index(&self, id: SegmentId) -> &AssignedSegment {
        &self.segments[id]
    }
}
