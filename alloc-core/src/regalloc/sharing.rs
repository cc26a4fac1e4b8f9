//! Value-aware interference between an interval and the physical registers that it is copied to.
//!
//! After `$rdi = COPY %v`, the live range of `$rdi` overlaps that of `%v` if `%v` is used later. Both hold
//! the same value, so `%v` can still be assigned `$rdi`, which coalesces the copy. This module tests whether
//! all of an interval's fixed interference is of that kind. The equality is tracked only within the copy's
//! block, for [`MAX_SCAN_DISTANCE`] instructions, and ends at a call or a def of either register.

use crate::analysis::intervals::{CopyAffinity, CopyRelatedOperand, IntervalId, Segment};
use crate::regalloc::Assignment;
use crate::regalloc::matrix::{Chunk, Footprint};
use crate::target::{OrderIndex, PReg};
use crate::util::ids;

/// The maximum number of instructions to scan after a copy. Its reader usually follows it closely.
const MAX_SCAN_DISTANCE: usize = 8;

impl Assignment<'_> {
    /// Whether the interval of `footprint` is copied to the register at `index` of its allocation order, and
    /// interferes with that register only where it holds such a copy.
    pub fn interferes_only_with_copies(&self, footprint: &Footprint, index: OrderIndex) -> bool {
        let (id, target) = (footprint.interval(), self.analyses.target);
        let mut copies = self
            .intervals
            .affinities(id)
            .iter()
            .filter(|affinity| affinity.is_fixed() && affinity.point.is_early());
        let copies = std::iter::from_fn(move || {
            copies.find(|affinity| self.find_coalescing_index(id, affinity) == Some(index))
        });
        let mut equal_ranges =
            copies.filter_map(|affinity| self.find_equal_value_range(id, affinity)).peekable();
        if equal_ranges.peek().is_none() {
            return false;
        }
        let equal_ranges: smallvec::SmallVec<(PReg, Segment), 8> = equal_ranges.collect();
        let mut remaining = &equal_ranges[..];
        footprint.chunks().iter().all(|&chunk| {
            while remaining.first().is_some_and(|(_, span)| span.end.index() <= chunk.word * 64) {
                remaining = &remaining[1..];
            }
            target.unit_groups(self.order(id).reg(index)).iter().all(|&(group, _)| {
                let in_word = remaining.iter().take_while(|(_, span)| span.start.index() / 64 <= chunk.word);
                let in_group = in_word
                    .filter(|&&(reg, _)| target.unit_groups(reg).iter().any(|&(other, _)| other == group));
                let chunks = in_group
                    .flat_map(|&(_, span)| Chunk::of(span))
                    .filter(|equal_chunk| equal_chunk.word == chunk.word);
                let equal_points = chunks.fold(0, |points, equal_chunk| points | equal_chunk.points);
                self.matrix.get_fixed_points(chunk.word, group) & chunk.points & !equal_points == 0
                    && self.matrix.iter_interference(chunk, group).next().is_none()
            })
        })
    }

    /// The destination register of the copy `affinity`, and the range in which it equals interval `id`.
    fn find_equal_value_range(&self, id: IntervalId, affinity: &CopyAffinity) -> Option<(PReg, Segment)> {
        let (function, target) = (self.analyses.function, self.analyses.target);
        let (CopyRelatedOperand::Fixed(reg), copy) = (affinity.copy_related, affinity.point.inst()) else {
            return None;
        };
        let end = function.blocks()[function.block_of(copy)].insts.end.min(copy + 1 + MAX_SCAN_DISTANCE);
        let may_redefine = |inst| {
            let mut defs = function.operands(inst).iter().filter(|operand| operand.is_def());
            function.insts()[inst].call_mask.is_some()
                || defs.any(|def| match def.reg.as_physical() {
                    Some(written) => target.overlap(written, reg),
                    None => def.reg == self.intervals[id].vreg.into(),
                })
        };
        let end = ids(copy + 1..end).find(|&inst| may_redefine(inst)).unwrap_or(end);
        Some((reg, Segment { start: copy.late(), end: end.early() }))
    }
}
