//! Finds a few registers of which at least one is free at each instruction of an interval.
//!
//! An interval that fits no single register can still avoid memory by moving between the registers of such
//! a cover. A minimum cover is an instance of set cover, so this is the greedy approximation: repeatedly take
//! the register that is free at the most uncovered points, then drop each register that the others make
//! redundant. The method counts points, and ignores the frequency of the copies between the registers.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::interference::{InterferenceQuery, widen_to_instructions};
use crate::target::{OrderIndex, RegSet};

/// Registers of which at least one is free at each instruction of an interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RegisterCover {
    /// The register that was selected first, of those that are not redundant.
    pub primary: OrderIndex,
    /// The other registers.
    pub secondary: RegSet,
}

/// Computes [`RegisterCover`]s, and owns the buffer for that.
#[derive(Debug, Default)]
pub struct CoverFinder {
    /// The uncovered points of the interval, followed by the blocked points of each candidate.
    words: Vec<u64>,
}

impl CoverFinder {
    /// Returns a cover of the interval of `query` from `candidates`, if there is one. Of registers that cover
    /// equally many points, the one with the highest `get_preference` is taken, and then the first.
    pub fn find_cover(
        &mut self,
        query: InterferenceQuery,
        candidates: RegSet,
        get_preference: impl Fn(OrderIndex) -> u32,
    ) -> Option<RegisterCover> {
        let chunks = query.footprint.chunks();
        assert!(!chunks.is_empty(), "{:?} is empty", query.footprint.interval());
        self.words.clear();
        self.words.extend(chunks.iter().map(|chunk| chunk.points));
        for index in candidates.iter() {
            query.matrix.append_blocked(query.target, chunks, query.order.reg(index), &mut self.words);
        }
        let (uncovered, blocked) = self.words.split_at_mut(chunks.len());
        blocked.iter_mut().for_each(|points| *points = widen_to_instructions(*points));

        let mut cover = SmallVec::<(OrderIndex, &[u64]), 8>::new();
        while uncovered.iter().any(|&points| points != 0) {
            let count_covered = |row: &[u64]| {
                row.iter()
                    .zip(&*uncovered)
                    .map(|(blocked, points)| (points & !blocked).count_ones())
                    .sum::<u32>()
            };
            let rows = candidates.iter().zip(blocked.chunks(chunks.len()));
            let scores =
                rows.map(|(index, row)| (count_covered(row), get_preference(index), Reverse(index), row));
            let (1.., _, Reverse(index), row) = scores.max()? else { return None };
            uncovered.iter_mut().zip(row).for_each(|(points, blocked)| *points &= blocked);
            cover.push((index, row));
        }
        for (index, _) in cover.clone() {
            let is_covered_by_others = |position: usize| {
                let others = cover.iter().filter(|&&(other, _)| other != index);
                others.fold(chunks[position].points, |points, (_, row)| points & row[position]) == 0
            };
            if (0..chunks.len()).all(is_covered_by_others) {
                cover.retain_mut(|&mut (other, _)| other != index);
            }
        }
        let (&(primary, _), others) = cover.split_first()?;
        Some(RegisterCover { primary, secondary: others.iter().map(|&(index, _)| index).collect() })
    }
}
