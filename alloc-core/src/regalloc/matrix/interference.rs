//! Interference queries for splitters: at which points of an interval registers are blocked, and by what.
//!
//! A register is *blocked* at a point if it holds an assigned interval or a fixed value there, or a call
//! clobbers it. The queries take the place of LLVM's `InterferenceCache`. They read the matrix directly, so
//! nothing needs invalidation, and they treat all lanes of the interval as live.

use std::ops::ControlFlow;

use super::LiveRegMatrix;
use super::footprint::{Chunk, Footprint};
use super::point_set::PointSet;
use crate::analysis::intervals::{IntervalId, Segment};
use crate::ir::Point;
use crate::target::{AllocationOrder, OrderIndex, RegSet, Target};

const EARLY_POINTS: u64 = 0x5555_5555_5555_5555;

/// How interference at one point of an instruction extends to its other point. No copy or reload can be
/// inserted between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Widening {
    /// A register that is blocked at the early point is also blocked at the late point. This suits a split
    /// to memory, where a value can leave its register, but not enter one, within an instruction.
    Forward,
    /// A register that is blocked at either point is blocked at both. This suits a split between registers.
    WholeInstruction,
}

#[inline]
fn widen_forward(points: u64) -> u64 {
    points | (points & EARLY_POINTS) << 1
}

#[inline]
pub(super) fn widen_to_instructions(points: u64) -> u64 {
    widen_forward(points | (points >> 1) & EARLY_POINTS)
}

/// What blocks a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interference {
    /// A fixed value or a call, which no eviction removes.
    Fixed,
    /// An assigned interval.
    Interval(IntervalId),
}

/// Queries the matrix about the registers of one interval's allocation order.
#[derive(Clone, Copy)]
pub struct InterferenceQuery<'a> {
    /// The matrix.
    pub matrix: &'a LiveRegMatrix,
    /// The function's target.
    pub target: &'a Target,
    /// The allocation order of the interval's class. Every [`RegSet`] and [`OrderIndex`] refers to it.
    pub order: &'a AllocationOrder,
    /// The interval.
    pub footprint: &'a Footprint,
}

impl InterferenceQuery<'_> {
    #[inline]
    fn find_all_blocked(&self, chunk: Chunk, regs: RegSet, widen: impl Fn(u64) -> u64) -> u64 {
        self.matrix.find_all_blocked_points(self.target, chunk, self.order, regs, widen)
    }

    /// Fills `points` with the interval's points at which all of `regs` are blocked. Returns whether there
    /// are any.
    #[inline]
    pub fn collect_all_blocked(&self, regs: RegSet, widening: Widening, points: &mut PointSet) -> bool {
        let (word_count, chunks) = (self.matrix.word_count, self.footprint.chunks());
        match widening {
            Widening::Forward => points
                .fill_chunks(word_count, chunks, |chunk| self.find_all_blocked(chunk, regs, widen_forward)),
            Widening::WholeInstruction => points.fill_chunks(word_count, chunks, |chunk| {
                self.find_all_blocked(chunk, regs, widen_to_instructions)
            }),
        }
    }

    /// Fills `points` with the interval's points at which the register `index` is blocked. Returns a hash of
    /// those points, by which a caller can skip registers with the same interference.
    #[inline]
    pub fn collect_blocked(&self, index: OrderIndex, points: &mut PointSet) -> u64 {
        let (chunks, mut words) = (self.footprint.chunks(), std::mem::take(&mut points.chunk_words));
        words.clear();
        self.matrix.append_blocked(self.target, chunks, self.order.reg(index), &mut words);
        let mut blocked = words.iter().copied();
        points.fill_chunks(self.matrix.word_count, chunks, |_| blocked.next().unwrap_or_default());
        points.chunk_words = words;
        let mix = |hash: u64, word: &u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        points.chunk_words.iter().fold(0, mix)
    }

    /// Visits in order the interval's points at which all of `regs` are blocked, with [`Widening::Forward`].
    /// If `filter` is given, only its points are considered.
    #[inline]
    pub fn visit_all_blocked(
        &self,
        regs: RegSet,
        filter: Option<&PointSet>,
        mut visit: impl FnMut(Point) -> ControlFlow<()>,
    ) {
        for &(mut chunk) in self.footprint.chunks() {
            chunk.points = filter.map_or(chunk.points, |filter| filter.intersect_chunk(chunk));
            chunk.points = self.find_all_blocked(chunk, regs, widen_forward);
            while chunk.points != 0 {
                if visit(chunk.first()).is_break() {
                    return;
                }
                chunk.points &= chunk.points - 1;
            }
        }
    }

    /// Whether all of `regs` are blocked at `point`.
    #[inline]
    pub fn are_all_blocked_at(&self, regs: RegSet, point: Point) -> bool {
        self.find_all_blocked(make_point_chunk(point), regs, |points| points) != 0
    }

    /// Returns the interval that is assigned to the first unit of the register `index` at `point`.
    #[inline]
    pub fn find_interval_at(&self, index: OrderIndex, point: Point) -> Option<IntervalId> {
        let (group, _) = self.target.unit_groups(self.order.reg(index))[0];
        self.matrix.iter_interference(make_point_chunk(point), group).next().map(|(id, _)| id)
    }

    /// Visits what blocks the register `index` within `segment`, which must not be empty. An interval may be
    /// visited more than once.
    #[inline]
    pub fn visit_interference_in(
        &self,
        index: OrderIndex,
        segment: Segment,
        mut visit: impl FnMut(Interference) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (matrix, target, reg) = (self.matrix, self.target, self.order.reg(index));
        for chunk in Chunk::of(segment) {
            if matrix.get_blocked_points(target, chunk.word, reg) & chunk.points == 0 {
                continue;
            }
            if matrix.fixed(target, chunk.word, reg) & chunk.points != 0 {
                visit(Interference::Fixed)?;
            }
            for &(group, _) in target.unit_groups(reg) {
                for (id, _) in matrix.iter_interference(chunk, group) {
                    visit(Interference::Interval(id))?;
                }
            }
        }
        ControlFlow::Continue(())
    }
}

#[inline]
fn make_point_chunk(point: Point) -> Chunk {
    Chunk { word: point.index() / 64, points: 1 << (point.index() % 64) }
}

impl LiveRegMatrix {
    /// Whether any call mask applies in the function. If none does, it is a leaf function.
    #[inline]
    pub fn has_call_masks(&self) -> bool {
        !self.calls.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_stays_within_each_instruction() {
        // From the lowest bits up: an early point, no point, and a late point.
        let points = 0b10_00_01;
        assert_eq!(widen_forward(points), 0b10_00_11);
        assert_eq!(widen_to_instructions(points), 0b11_00_11);
    }
}
