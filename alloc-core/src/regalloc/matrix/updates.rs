//! Adds intervals, segments and reservations to the matrix, and removes intervals from it.

use super::{Chunk, IntervalEntry, IntervalEntryId, LiveRegMatrix, NO_ENTRY};
use crate::analysis::intervals::{IntervalId, LiveIntervals, Segment};
use crate::target::{LaneMask, PReg, Target, UnitGroup};
use crate::util::ids;

/// The number of list entries that a word's free list is refilled with. They are contiguous, since
/// eviction reads the lists of one word for one register after another.
const ENTRY_BATCH_SIZE: usize = 32;

impl LiveRegMatrix {
    /// Marks `reg` as occupied in `chunks` with no owning interval.
    #[inline]
    pub(crate) fn reserve(&mut self, target: &Target, chunks: impl IntoIterator<Item = Chunk>, reg: PReg) {
        for chunk in chunks {
            target.for_each_unit_group(reg, |group| {
                self.busy[group.index() * self.word_count + chunk.word] |= chunk.points
            });
        }
    }

    /// Frees every point that has no fixed interference. Nothing may be assigned.
    pub(crate) fn clear_reservations(&mut self) {
        self.busy.copy_from_slice(&self.fixed);
    }

    /// Marks all lanes of `reg` as assigned in the non-empty `segment`. Irreversible.
    #[inline]
    pub(crate) fn assign_segment(&mut self, target: &Target, segment: Segment, reg: PReg) {
        if cfg!(debug_assertions) {
            for &(group, _) in target.unit_groups(reg) {
                for chunk in Chunk::of(segment) {
                    self.assert_unassigned(chunk, group, reg);
                    let index = self.get_word_index(chunk.word, group);
                    self.assigned[index] |= chunk.points;
                }
            }
        }
        // Most segments lie within one word, and need no loop.
        let (word, shift) = (segment.start.index() / 64, segment.start.raw() % 64);
        if shift + segment.size() <= 64 {
            self.reserve(target, [Chunk { word, points: !0 >> (64 - segment.size()) << shift }], reg);
        } else {
            self.reserve_multiword_segment(target, segment, reg);
        }
    }

    #[inline(never)]
    fn reserve_multiword_segment(&mut self, target: &Target, segment: Segment, reg: PReg) {
        self.reserve(target, Chunk::of(segment), reg);
    }

    /// Marks the live lanes of `reg` as assigned to the interval `id`.
    #[inline]
    pub(crate) fn assign(&mut self, target: &Target, intervals: &LiveIntervals, id: IntervalId, reg: PReg) {
        // This is a separate pass because two sub-ranges of the interval may share a unit group.
        if cfg!(debug_assertions) {
            for_each_chunk(target, intervals, id, reg, |chunk, group| {
                self.assert_unassigned(chunk, group, reg)
            });
        }
        for_each_chunk(target, intervals, id, reg, |chunk, group| {
            let (index, list) =
                (self.get_word_index(chunk.word, group), self.get_list_index(chunk.word, group));
            self.busy[index] |= chunk.points;
            if cfg!(debug_assertions) {
                self.assigned[index] |= chunk.points;
            }
            // An entry that this call added is still the head of its list.
            let head = self.list_heads[list];
            if head != NO_ENTRY && self.entries[head].interval == id {
                self.entries[head].points |= chunk.points;
                return;
            }
            let entry = self.allocate_entry(chunk.word);
            self.entries[entry] = IntervalEntry { points: chunk.points, interval: id, next: head };
            self.list_heads[list] = entry;
        });
    }

    /// Reverts [`Self::assign`] with the same arguments.
    pub(crate) fn unassign(&mut self, target: &Target, intervals: &LiveIntervals, id: IntervalId, reg: PReg) {
        for_each_chunk(target, intervals, id, reg, |chunk, group| {
            let (index, list) =
                (self.get_word_index(chunk.word, group), self.get_list_index(chunk.word, group));
            // An earlier chunk in the same word has removed the entry with all of the interval's points.
            if self.busy[index] & chunk.points == 0 {
                return;
            }
            let (mut previous, mut entry) = (NO_ENTRY, self.list_heads[list]);
            while entry != NO_ENTRY && self.entries[entry].interval != id {
                (previous, entry) = (entry, self.entries[entry].next);
            }
            if entry != NO_ENTRY {
                let IntervalEntry { points, next, .. } = self.entries[entry];
                // An interval may share points with a physical register that holds a copy of it.
                self.busy[index] = self.busy[index] & !points | self.fixed[index];
                if cfg!(debug_assertions) {
                    self.assigned[index] &= !points;
                }
                if previous == NO_ENTRY {
                    self.list_heads[list] = next;
                } else {
                    self.entries[previous].next = next;
                }
                self.entries[entry].next = std::mem::replace(&mut self.free_lists[chunk.word], entry);
            }
        });
    }

    fn assert_unassigned(&self, chunk: Chunk, group: UnitGroup, reg: PReg) {
        let overlap =
            Chunk { points: chunk.points & self.assigned[self.get_word_index(chunk.word, group)], ..chunk };
        assert!(overlap.points == 0, "{reg} overlaps an assigned register at {:?}", overlap.first());
    }

    #[inline]
    fn allocate_entry(&mut self, word: usize) -> IntervalEntryId {
        let head = &mut self.free_lists[word];
        if *head == NO_ENTRY {
            *head = self.entries.next_idx();
            let successors = ids(*head + 1..*head + ENTRY_BATCH_SIZE).chain([NO_ENTRY]);
            self.entries.extend(successors.map(|next| IntervalEntry { next, ..IntervalEntry::default() }));
        }
        let next = self.entries[*head].next;
        std::mem::replace(head, next)
    }
}

/// Visits each chunk of the interval `id` with each unit group of `reg` that holds a lane live in it.
#[inline]
fn for_each_chunk(
    target: &Target,
    intervals: &LiveIntervals,
    id: IntervalId,
    reg: PReg,
    mut visit: impl FnMut(Chunk, UnitGroup),
) {
    let mut visit_lanes = |live: LaneMask, segments: &[Segment]| {
        for &(group, _) in target
            .unit_groups(reg)
            .iter()
            .filter(|(_, lanes)| live == LaneMask::ALL || lanes.intersects(live))
        {
            for &segment in segments {
                Chunk::of(segment).for_each(|chunk| visit(chunk, group));
            }
        }
    };
    match intervals.sub_ranges(id) {
        none if none.len() == 0 => visit_lanes(LaneMask::ALL, intervals.segments(id)),
        sub_ranges => sub_ranges.for_each(|(lanes, segments)| visit_lanes(lanes, segments)),
    }
}
