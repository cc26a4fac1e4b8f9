//! The assigned segments of all split virtual registers, grouped by virtual register.

use std::ops::Range;

use oxc_index::IndexVec;

use crate::analysis::intervals::{IntervalId, LiveIntervals};
use crate::ir::{Point, VReg};
use crate::regalloc::{AssignedSegment, Assignment};
use crate::target::PReg;
use crate::util::reset_table;

/// Merges the two forms in which an allocator can assign part of a live range: the intervals that
/// splitting produced, and segments that were assigned directly.
#[derive(Debug, Default)]
pub(super) struct AssignedSegments {
    segments: Vec<AssignedSegment>,
    /// The indices into `segments` for each virtual register.
    ranges: IndexVec<VReg, Range<u32>>,
}

impl AssignedSegments {
    /// Groups the segments of `assignment` by a counting sort. Each group is left unsorted.
    pub fn collect_segments(&mut self, assignment: &Assignment) {
        let vreg_count = assignment.analyses.function.vreg_classes().len();
        // The first `vreg_count` intervals are the original ones.
        let iter_split_products = || {
            assignment.map.assigned(IntervalId::new(vreg_count)).flat_map(|(id, reg)| {
                let vreg = assignment.intervals[id].vreg;
                assignment.intervals.segments(id).iter().map(move |&segment| AssignedSegment {
                    vreg,
                    segment,
                    reg,
                })
            })
        };
        let iter_segments = || assignment.map.segments().iter().copied().chain(iter_split_products());
        reset_table(&mut self.ranges, vreg_count, 0..0);
        iter_segments().for_each(|assigned| self.ranges[assigned.vreg].end += 1);
        let mut total = 0;
        for range in &mut self.ranges {
            total += std::mem::replace(range, total..total).end;
        }
        self.segments.resize(total as usize, AssignedSegment::default());
        iter_segments().for_each(|assigned| {
            self.segments[self.ranges[assigned.vreg].end as usize] = assigned;
            self.ranges[assigned.vreg].end += 1;
        });
    }

    /// Sorts the segments of `vreg` by start point, which the queries below require.
    #[inline]
    pub fn sort_segments(&mut self, vreg: VReg) {
        let range = &self.ranges[vreg];
        self.segments[range.start as usize..range.end as usize]
            .sort_unstable_by_key(|assigned| assigned.segment.start);
    }

    #[inline]
    pub fn get_segments(&self, vreg: VReg) -> &[AssignedSegment] {
        &self.segments[self.ranges[vreg].start as usize..self.ranges[vreg].end as usize]
    }

    /// The register of `vreg`, split or not, at a `point` at which it is live.
    pub fn find_reg_at(&self, assignment: &Assignment, vreg: VReg, point: Point) -> Option<PReg> {
        assignment.map.reg(LiveIntervals::root(vreg)).or_else(|| {
            let segments = self.get_segments(vreg);
            let assigned =
                segments.get(segments.partition_point(|assigned| assigned.segment.end <= point))?;
            (assigned.segment.start <= point).then_some(assigned.reg)
        })
    }
}
