//! Assignment of registers to parts of a value, without splitting its interval.
//!
//! An allocator that decides point by point, as linear scan does, would create an interval only to assign
//! it at once. [`Assignment::assign_segment`] states the same result directly, and updates the matrix and
//! the map as [`Assignment::assign`] does. Before rewriting, the segments of a value that cover its whole
//! live range in one register are merged into an assignment of its root interval, so that the rewriter
//! need not trace the value.
//!
//! A segment has no [`IntervalId`](crate::IntervalId), so it cannot be unassigned or evicted, and it
//! occupies all lanes of its register.

use crate::analysis::intervals::{IntervalId, LiveIntervals, Segment};
use crate::ir::VReg;
use crate::regalloc::matrix::{Chunk, Footprint};
use crate::regalloc::virt_reg_map::SegmentCoverage;
use crate::regalloc::{AssignedSegment, Assignment};
use crate::target::PReg;
use crate::util::reset_table;

impl Assignment<'_> {
    /// Assigns `reg` to `vreg` at the points of `segment`, which may be empty. The assignment is final.
    ///
    /// Where a live value has no register, it is in its spill slot or is rematerialized. Segments of one
    /// value may meet where the parts of a [`SplitPlan`](crate::intervals::SplitPlan) may.
    ///
    /// # Panics
    /// With debug assertions, unless `reg` is in the allocation order of `vreg`, `vreg` is live and has no
    /// other register throughout `segment`, and no other value is assigned an overlapping register there.
    #[inline]
    pub fn assign_segment(&mut self, vreg: VReg, segment: Segment, reg: PReg) {
        let root = LiveIntervals::root(vreg);
        debug_assert!(self.order(root).contains(reg), "{reg} is not in the allocation order of {vreg}");
        debug_assert!(self.map.reg(root).is_none(), "{vreg} is already assigned a register");
        debug_assert!(self.is_live_throughout(root, segment), "{vreg} is not live throughout {segment:?}");
        if segment.start < segment.end {
            self.matrix.assign_segment(self.analyses.target, segment, reg);
        }
        self.map.segments.push(AssignedSegment { vreg, segment, reg });
    }

    /// Marks `reg` as occupied in `segment`, with no owning value.
    ///
    /// The mark is advisory: the matrix reports the register as not free, but it may still be assigned
    /// there. Unassigning an interval from it clears the mark at the interval's points.
    #[inline]
    pub fn reserve_register(&mut self, segment: Segment, reg: PReg) {
        if segment.start < segment.end {
            self.matrix.reserve(self.analyses.target, Chunk::of(segment), reg);
        }
    }

    /// As [`Self::reserve_register`], for all points of `footprint`.
    #[inline]
    pub fn reserve_footprint(&mut self, footprint: &Footprint, reg: PReg) {
        self.matrix.reserve(self.analyses.target, footprint.chunks().iter().copied(), reg);
    }

    /// Removes all reservations, so that the rewriter can use those registers as scratch registers.
    ///
    /// # Panics
    /// With debug assertions, if an interval or a segment is assigned.
    pub fn clear_reservations(&mut self) {
        debug_assert!(self.map.segments.is_empty() && self.map.assigned(IntervalId::new(0)).next().is_none());
        self.matrix.clear_reservations();
    }

    /// Records that the rewriter relies on a register retaining a value beyond its assigned segments, so
    /// that the register is not used as a scratch register there.
    pub(crate) fn retain_segment(&mut self, retained: AssignedSegment) {
        self.reserve_register(retained.segment, retained.reg);
        self.map.segments.push(retained);
    }

    /// Replaces the segments of each value that is in one register throughout by an assignment of its root
    /// interval, and drops empty segments. No interval may be unassigned afterwards.
    pub(crate) fn merge_segments(&mut self) {
        if self.map.segments.is_empty() {
            return;
        }
        debug_assert_eq!(self.find_doubly_assigned(), None, "a value has two registers at one point");
        let (target, classes) = (self.analyses.target, self.analyses.function.vreg_classes());
        let map = &mut *self.map;
        reset_table(&mut map.coverage, classes.len(), SegmentCoverage::EMPTY);
        for &AssignedSegment { vreg, segment, reg } in &map.segments {
            let SegmentCoverage { min_reg, max_reg, size } = &mut map.coverage[vreg];
            (*min_reg, *max_reg, *size) = (reg.min(*min_reg), reg.max(*max_reg), *size + segment.size());
        }
        for ((vreg, coverage), (assigned, &class)) in
            map.coverage.iter_enumerated().zip(map.regs.iter_mut().zip(classes))
        {
            let is_whole = (coverage.min_reg == coverage.max_reg)
                & (coverage.size == self.intervals[LiveIntervals::root(vreg)].size);
            // Undef uses get the root's register too, and they may accept only the declared class.
            if is_whole && target.order(class).contains(coverage.min_reg) {
                *assigned = Some(coverage.min_reg);
            }
        }
        map.segments.retain(|&AssignedSegment { vreg, segment, .. }| {
            map.regs[LiveIntervals::root(vreg)].is_none() & (segment.start < segment.end)
        });
    }

    fn is_live_throughout(&self, id: IntervalId, segment: Segment) -> bool {
        let segments = self.intervals.segments(id);
        let mut live_end = segment.start;
        for live in &segments[segments.partition_point(|live| live.end <= segment.start)..] {
            if live.start > live_end || live_end >= segment.end {
                break;
            }
            live_end = live.end;
        }
        live_end >= segment.end
    }

    /// Returns a value of which two assigned segments or intervals overlap.
    fn find_doubly_assigned(&self) -> Option<VReg> {
        let mut segments: Vec<_> = self.map.segments.iter().map(|each| (each.vreg, each.segment)).collect();
        for (id, _) in self.map.assigned(IntervalId::new(0)) {
            segments.extend(self.intervals.segments(id).iter().map(|&each| (self.intervals[id].vreg, each)));
        }
        segments.retain(|(_, segment)| segment.start < segment.end);
        segments.sort_unstable_by_key(|&(vreg, segment)| (vreg, segment.start));
        segments.array_windows().find(|[a, b]| a.0 == b.0 && a.1.end > b.1.start).map(|[a, _]| a.0)
    }
}
