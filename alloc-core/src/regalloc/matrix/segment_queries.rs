//! Queries about one register in a segment or at a point. Call clobbers do not count in any of them.

use super::LiveRegMatrix;
use crate::analysis::intervals::Segment;
use crate::ir::Point;
use crate::target::{PReg, Target};

impl LiveRegMatrix {
    /// Whether `reg` is unoccupied at `point`.
    #[inline]
    pub fn is_free_at(&self, target: &Target, reg: PReg, point: Point) -> bool {
        self.read_word(&self.busy, target, point.index() / 64, reg) >> (point.index() % 64) & 1 == 0
    }

    /// Whether `reg` is unoccupied throughout the non-empty `segment`.
    #[inline(always)]
    pub fn is_free_in(&self, target: &Target, reg: PReg, segment: Segment) -> bool {
        self.find_first_point(&self.busy, target, reg, segment).is_none()
    }

    /// Returns the first point of the non-empty `segment` at which `reg` overlaps a live physical register.
    #[inline(always)]
    pub fn find_first_fixed_point(&self, target: &Target, reg: PReg, segment: Segment) -> Option<Point> {
        self.find_first_point(&self.fixed, target, reg, segment)
    }

    /// Returns the first point of `segment` that is set in `bits` for a unit group of `reg`. Each iteration
    /// tests 64 points, so there is no loop where a caller bounds the segment's size by that.
    #[inline(always)]
    fn find_first_point(&self, bits: &[u64], target: &Target, reg: PReg, segment: Segment) -> Option<Point> {
        debug_assert!(segment.start < segment.end, "{segment:?} is empty");
        let (mut start, mut size) = (segment.start.raw(), segment.size());
        loop {
            let (mut low, mut high) = (0, 0);
            target.for_each_unit_group(reg, |group| {
                let words = &bits[self.get_word_index(start as usize / 64, group)..][..2];
                (low, high) = (low | words[0], high | words[1]);
            });
            let window = ((u128::from(high) << 64 | u128::from(low)) >> (start % 64)) as u64;
            let points = window & !0 >> 64u32.saturating_sub(size);
            if points != 0 {
                return Some(Point::from_raw_unchecked(start + points.trailing_zeros()));
            }
            if size <= 64 {
                return None;
            }
            (start, size) = (start + 64, size - 64);
        }
    }
}
