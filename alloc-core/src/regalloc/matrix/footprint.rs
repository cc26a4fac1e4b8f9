//! Intervals in the word layout of the matrix.

use std::ops::Range;

use crate::analysis::intervals::{IntervalId, LiveIntervals, Segment, UseFlags};
use crate::ir::Point;
use crate::target::LaneMask;

/// A subset of the 64 points that share a word of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk {
    /// The index of the word in a row.
    pub word: usize,
    /// Bit `n` stands for point `64 * word + n`.
    pub points: u64,
}

impl Chunk {
    /// The chunks of the non-empty `segment`, in order.
    #[inline]
    pub fn of(segment: Segment) -> impl DoubleEndedIterator<Item = Chunk> {
        let (start, last) = (segment.start.index(), segment.end.index() - 1);
        (start / 64..last / 64 + 1).map(move |word| {
            let from_start = if word == start / 64 { !0 << (start % 64) } else { !0 };
            let to_last = if word == last / 64 { !0 >> (63 - last % 64) } else { !0u64 };
            Chunk { word, points: from_start & to_last }
        })
    }

    /// The first of `points`, which must not be empty.
    #[inline]
    pub fn first(self) -> Point {
        Point::new(self.word * 64 + self.points.trailing_zeros() as usize)
    }

    /// The last of `points`, which must not be empty.
    #[inline]
    pub fn last(self) -> Point {
        Point::new(self.word * 64 + 63 - self.points.leading_zeros() as usize)
    }
}

/// An interval in the form in which the matrix tests it. Load it once, then query many registers.
#[derive(Debug, Default)]
pub struct Footprint {
    interval: IntervalId,
    chunks: Vec<Chunk>,
    /// The chunks of the main range come first, and end here.
    main_range_end: usize,
    /// The lanes and chunks of each sub-range.
    sub_ranges: Vec<(LaneMask, Range<usize>)>,
    /// The calls that define the value, and so do not clobber it.
    pub(super) defining_calls: Vec<Point>,
}

impl Footprint {
    /// Replaces the footprint by that of the interval `id`.
    #[inline]
    pub fn load(&mut self, intervals: &LiveIntervals, id: IntervalId) {
        self.interval = id;
        self.chunks.clear();
        self.sub_ranges.clear();
        self.defining_calls.clear();
        self.main_range_end = self.append_chunks(intervals.segments(id)).end;
        for (lanes, segments) in intervals.sub_ranges(id) {
            let chunks = self.append_chunks(segments);
            self.sub_ranges.push((lanes, chunks));
        }
        if intervals[id].has_call_result {
            let calls =
                intervals.uses(id).iter().filter(|use_site| use_site.flags.contains(UseFlags::CALL_RESULT));
            self.defining_calls.extend(calls.map(|use_site| use_site.inst.late()));
        }
    }

    #[inline]
    fn append_chunks(&mut self, segments: &[Segment]) -> Range<usize> {
        let first = self.chunks.len();
        for &segment in segments {
            for chunk in Chunk::of(segment) {
                match self.chunks[first..].last_mut() {
                    Some(last) if last.word == chunk.word => last.points |= chunk.points,
                    _ => self.chunks.push(chunk),
                }
            }
        }
        first..self.chunks.len()
    }

    /// The interval that was loaded last.
    #[inline]
    pub fn interval(&self) -> IntervalId {
        self.interval
    }

    /// The points at which any lane is live: sorted, one chunk for each word.
    #[inline]
    pub(crate) fn chunks(&self) -> &[Chunk] {
        &self.chunks[..self.main_range_end]
    }

    #[inline]
    pub(super) fn has_lanes(&self) -> bool {
        !self.sub_ranges.is_empty()
    }

    /// Whether `predicate` holds for any chunk in which one of `lanes` is live.
    #[inline]
    pub(super) fn any_chunk(&self, lanes: LaneMask, mut predicate: impl FnMut(Chunk) -> bool) -> bool {
        if self.sub_ranges.is_empty() {
            return self.chunks.iter().any(|&chunk| predicate(chunk));
        }
        let live = self.sub_ranges.iter().filter(|(sub_range_lanes, _)| sub_range_lanes.intersects(lanes));
        live.flat_map(|(_, chunks)| &self.chunks[chunks.clone()]).any(|&chunk| predicate(chunk))
    }
}
