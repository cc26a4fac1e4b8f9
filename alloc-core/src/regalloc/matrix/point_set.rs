//! Sets of program points, stored in the same word layout as the rows of the matrix.

use super::footprint::{Chunk, Footprint};
use crate::analysis::intervals::Segment;
use crate::ir::Point;

/// A dense set of program points.
///
/// An [`InterferenceQuery`](super::InterferenceQuery) fills the set only where its interval is live, so
/// that the time is proportional to the interval and not to the function. Queries about other points then
/// return stale answers.
#[derive(Debug, Default)]
pub struct PointSet {
    words: Vec<u64>,
    /// A buffer with one word per chunk of a footprint.
    pub(super) chunk_words: Vec<u64>,
}

impl PointSet {
    /// Removes all points. The set must be filled again before any query but [`Self::intersects`].
    pub fn clear(&mut self) {
        self.words.clear();
    }

    /// Replaces the set by the points before `end` that are in none of `segments`.
    pub fn fill_complement(&mut self, segments: &[Segment], end: Point) {
        self.words.clear();
        self.words.resize(end.index().div_ceil(64), !0);
        for chunk in segments.iter().flat_map(|&segment| Chunk::of(segment)) {
            self.words[chunk.word] &= !chunk.points;
        }
    }

    /// Whether the set contains `point`.
    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        self.words[point.index() / 64] >> (point.index() % 64) & 1 != 0
    }

    /// Whether the set contains any point at which the interval of `footprint` is live.
    #[inline]
    pub fn intersects(&self, footprint: &Footprint) -> bool {
        !self.words.is_empty() && footprint.chunks().iter().any(|&chunk| self.intersect_chunk(chunk) != 0)
    }

    /// Whether the set contains every point at which the interval of `footprint` is live.
    pub fn contains_all(&self, footprint: &Footprint) -> bool {
        footprint.chunks().iter().all(|&chunk| self.intersect_chunk(chunk) == chunk.points)
    }

    /// Returns the first point of the set within `segment`, which may be empty.
    #[inline]
    pub fn find_first_in(&self, segment: Segment) -> Option<Point> {
        if segment.start >= segment.end {
            return None;
        }
        let word = segment.start.index() / 64;
        let mut chunk = Chunk { word, points: self.words[word] & !0 << (segment.start.index() % 64) };
        while chunk.points == 0 {
            if (chunk.word + 1) * 64 >= segment.end.index() {
                return None;
            }
            chunk = Chunk { word: chunk.word + 1, points: self.words[chunk.word + 1] };
        }
        Some(chunk.first()).filter(|&first| first < segment.end)
    }

    /// Returns the last point of the set before `end`.
    ///
    /// # Panics
    /// If there is none.
    #[inline]
    pub fn find_last_before(&self, end: Point) -> Point {
        let last = end.index() - 1;
        let mut chunk = Chunk { word: last / 64, points: self.words[last / 64] & !0 >> (63 - last % 64) };
        while chunk.points == 0 {
            chunk = Chunk { word: chunk.word - 1, points: self.words[chunk.word - 1] };
        }
        chunk.last()
    }

    /// Returns the points of `chunk` that are in the set.
    #[inline]
    pub(super) fn intersect_chunk(&self, chunk: Chunk) -> u64 {
        chunk.points & self.words[chunk.word]
    }

    /// Grows the set to `word_count` words, and overwrites the word of each of `chunks` with the points of
    /// the chunk that `get_points` returns. Returns whether there are any.
    #[inline]
    pub(super) fn fill_chunks(
        &mut self,
        word_count: usize,
        chunks: &[Chunk],
        mut get_points: impl FnMut(Chunk) -> u64,
    ) -> bool {
        self.words.resize(self.words.len().max(word_count), 0);
        let mut union = 0;
        for &chunk in chunks {
            self.words[chunk.word] = get_points(chunk) & chunk.points;
            union |= self.words[chunk.word];
        }
        union != 0
    }
}

/// The points at which one interval is live, for membership tests in constant time anywhere in the function.
#[derive(Debug, Default)]
pub struct LivePointSet {
    points: PointSet,
    /// The chunks of the loaded interval, so that the next load clears only those.
    chunks: Vec<Chunk>,
}

impl LivePointSet {
    /// Replaces the set by the points of `footprint`, in a function whose points are before `end`.
    #[inline]
    pub fn load(&mut self, footprint: &Footprint, end: Point) {
        self.chunks.drain(..).for_each(|chunk| self.points.words[chunk.word] = 0);
        self.chunks.extend_from_slice(footprint.chunks());
        self.points.fill_chunks(end.index().div_ceil(64), &self.chunks, |_| !0);
    }

    /// Whether the interval is live at `point`.
    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        self.points.contains(point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_segment(start: usize, end: usize) -> Segment {
        Segment { start: Point::new(start), end: Point::new(end) }
    }

    #[test]
    fn searches_agree_with_a_linear_search_across_word_boundaries() {
        let excluded = [make_segment(1, 63), make_segment(65, 200), make_segment(201, 256)];
        let members = [0, 63, 64, 200, 256, 257];
        let mut set = PointSet::default();
        set.fill_complement(&excluded, Point::new(258));
        for end in 1..=258 {
            assert_eq!(set.contains(Point::new(end - 1)), members.contains(&(end - 1)));
            let last = members.into_iter().rfind(|&member| member < end);
            assert_eq!(Some(set.find_last_before(Point::new(end)).index()), last);
            for start in 0..=end {
                let first = members.into_iter().find(|member| (start..end).contains(member));
                assert_eq!(set.find_first_in(make_segment(start, end)), first.map(Point::new));
            }
        }
    }
}
