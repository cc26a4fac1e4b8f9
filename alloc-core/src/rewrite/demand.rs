//! Demand analysis: which block segments of a split value must receive it, and from where.
//!
//! An allocator may assign a register over a range in which nothing reads the value. A copy or reload
//! into that range would be dead code. So transfers are created backward from the reads: a segment whose
//! incoming value is demanded gets a transfer from each predecessor that holds the value elsewhere, and
//! demands the end of each predecessor segment in turn. Propagation stops at defs and at memory.
//!
//! Most demand flows against the layout order, so one reverse sweep over the segments does most of the
//! work; only demand on a segment that the sweep has passed uses the worklist. Demand only grows, so later
//! stages can add reads (stores, for example) and propagate again. Each segment is supplied at most once.

use super::block_segments::{BlockSegment, BlockSegments, MEMORY, SegmentId, ValueOrigin};
use super::moves::MovePoint;
use super::split_value::SplitValue;
use crate::analysis::Analyses;
use crate::ir::{BlockId, Function, Point};
use crate::target::PReg;

/// A change of the value's location, before it is lowered to a copy, a reload or a rematerialization.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub at: MovePoint,
    /// `None` if the value is in no register.
    pub from: Option<PReg>,
    pub to: PReg,
}

/// The demand on one value's segments. The per-segment flags are in [`BlockSegment`].
#[derive(Debug, Default)]
pub(super) struct DemandAnalysis {
    pub transfers: Vec<Transfer>,
    /// The total frequency of the folded reads and of the transfers from memory.
    pub load_frequency: f32,
    /// The sweep has visited this segment and all later ones.
    sweep_cursor: SegmentId,
    worklist: Vec<SegmentId>,
}

impl DemandAnalysis {
    /// Starts on `value`, whose uses have been analyzed.
    #[inline]
    pub fn reset(&mut self, value: &SplitValue) {
        debug_assert!(self.worklist.is_empty(), "demand on the previous value was not propagated");
        self.transfers.clear();
        self.load_frequency = value.folded_read_frequency;
        self.sweep_cursor = value.segments.list.next_idx();
    }

    /// Demands the value at `point`. It must have a single def, so that the value at `point` is the one at
    /// the end of the covering segment.
    pub fn demand_at(&mut self, function: &Function, segments: &mut BlockSegments, point: Point) {
        let id = segments.find_covering(function.block_of(point.inst()), point);
        debug_assert!(id != MEMORY, "the value is demanded at {point}, where it has no register");
        self.demand_end(segments, id);
    }

    /// Demands the value at the end of segment `id`. This has no effect on [`MEMORY`].
    #[inline]
    pub fn demand_end(&mut self, segments: &mut BlockSegments, id: SegmentId) {
        if !std::mem::replace(&mut segments.list[id].is_end_demanded, true) & (id >= self.sweep_cursor) {
            self.worklist.push(id);
        }
    }

    /// Propagates all demand to a fixed point, and appends the resulting transfers.
    pub fn propagate_demand(&mut self, analyses: Analyses, segments: &mut BlockSegments) {
        while let Some(id) = self.pop_segment() {
            let segment = &mut segments.list[id];
            let is_demanded = segment.is_start_demanded
                | segment.is_end_demanded & (segment.origin == ValueOrigin::Incoming);
            if is_demanded & !segment.is_supplied {
                segment.is_supplied = true;
                self.supply_segment(analyses, segments, id);
            }
        }
    }

    #[inline]
    fn pop_segment(&mut self) -> Option<SegmentId> {
        if self.sweep_cursor > MEMORY + 1 {
            self.sweep_cursor -= 1;
            return Some(self.sweep_cursor);
        }
        self.worklist.pop()
    }

    /// Creates the transfers that bring the value to the start of segment `id`.
    #[inline]
    fn supply_segment(&mut self, analyses: Analyses, segments: &mut BlockSegments, id: SegmentId) {
        let BlockSegment { block, start, reg: to, is_live_in, .. } = segments.list[id];
        // One reload at the top of a join replaces a reload on each of its edges.
        if is_live_in && !is_join_from_memory(analyses.function, segments, block) {
            return self.supply_from_edges(analyses, segments, block, to);
        }
        let (bounds, frequency) =
            (&analyses.function.blocks()[block], analyses.profile.block_frequency(block));
        if start == bounds.start() {
            return self.add_transfer(
                segments,
                MovePoint::at_block_entry(bounds.label()),
                MEMORY,
                to,
                frequency,
            );
        }
        let from = if segments.continues_previous(id) { id - 1 } else { MEMORY };
        self.demand_end(segments, from);
        if segments.list[from].reg != to {
            let at = MovePoint::after_inst(start.inst() - usize::from(start.is_early()));
            self.add_transfer(segments, at, from, to, frequency);
        }
    }

    #[inline]
    fn supply_from_edges(
        &mut self,
        Analyses { function, profile, .. }: Analyses,
        segments: &mut BlockSegments,
        block: BlockId,
        to: PReg,
    ) {
        for (index, pred) in function.preds(block).enumerate() {
            let from = segments.get_live_out(pred);
            self.demand_end(segments, from);
            if segments.list[from].reg != to {
                let edge = function.pred_edges(block)[index];
                let at =
                    MovePoint::on_edge(function, edge).expect("segments are detached from blocked edges");
                self.add_transfer(segments, at, from, to, profile.edge_frequency(function, edge));
            }
        }
    }

    #[inline]
    fn add_transfer(
        &mut self,
        segments: &BlockSegments,
        at: MovePoint,
        from: SegmentId,
        to: PReg,
        frequency: f32,
    ) {
        self.load_frequency += frequency * f32::from(from == MEMORY);
        self.transfers.push(Transfer { at, from: (from != MEMORY).then_some(segments.list[from].reg), to });
    }
}

/// Whether `block` has several predecessors, none of which has the value live-out in a register.
#[inline]
fn is_join_from_memory(function: &Function, segments: &BlockSegments, block: BlockId) -> bool {
    function.preds(block).all(|pred| segments.get_live_out(pred) == MEMORY) && function.preds(block).len() > 1
}
