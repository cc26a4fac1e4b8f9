//! The live-register matrix: which register is occupied at which point, and by which interval.
//!
//! An allocator's most frequent query is whether an interval interferes with anything in a register. LLVM
//! answers it from an interval tree per register unit. Here each [`UnitGroup`] has a bit per program point,
//! and the interval is loaded once into a [`Footprint`] of the same layout, so that one `AND` tests 32
//! instructions. A second bit table holds the fixed interference alone: the live ranges of physical
//! registers. Call clobbers are a bit row per call mask. To find which intervals interfere, each word of
//! each unit group has a list of the intervals that are assigned in it.
//!
//! Memory and the time of [`LiveRegMatrix::reset`] are proportional to unit groups times points, and a
//! query is linear in the length of the interval, not in its number of segments.

mod cover;
mod fixed;
mod footprint;
mod interference;
mod point_set;
mod segment_queries;
mod updates;

use std::ops::ControlFlow;

use oxc_index::IndexVec;

pub use cover::{CoverFinder, RegisterCover};
pub use fixed::FixedWrite;
pub(crate) use footprint::Chunk;
pub use footprint::Footprint;
pub use interference::{Interference, InterferenceQuery, Widening};
pub use point_set::{LivePointSet, PointSet};

use crate::analysis::intervals::{IntervalId, Segment};
use crate::define_ids;
use crate::ir::{Function, InstId, Point};
use crate::target::{AllocationOrder, MaskId, PReg, RegSet, SaveSet, Target, UnitGroup};

define_ids! {
    /// An entry in the list of intervals that occupy one word of one row.
    IntervalEntryId(u32) = "entry{}";
}

/// Terminates a list of entries.
const NO_ENTRY: IntervalEntryId = IntervalEntryId::from_raw_unchecked(0);

/// The points that one interval occupies in one word of one unit group.
#[derive(Clone, Copy, Debug, Default)]
struct IntervalEntry {
    points: u64,
    interval: IntervalId,
    next: IntervalEntryId,
}

/// The late points of the calls with one mask.
#[derive(Debug)]
struct CallRow {
    mask: MaskId,
    points: Vec<u64>,
}

/// The occupancy of every allocatable register at every program point.
///
/// It is changed through [`Assignment`](crate::Assignment), which keeps the map in step.
#[derive(Debug, Default)]
pub struct LiveRegMatrix {
    /// The number of words in the row of one unit group.
    word_count: usize,
    /// A row per unit group: the points that are fixed, assigned or reserved.
    busy: Vec<u64>,
    /// A row per unit group: the points at which a physical register is live in it.
    fixed: Vec<u64>,
    /// A row per unit group: the assigned points. Maintained only for debug assertions.
    assigned: Vec<u64>,
    /// The list of intervals for each word and unit group. Unlike the bit tables, it is word-major.
    list_heads: Vec<IntervalEntryId>,
    group_count: usize,
    entries: IndexVec<IntervalEntryId, IntervalEntry>,
    /// The list of unused entries for each word.
    free_lists: Vec<IntervalEntryId>,
    calls: Vec<CallRow>,
    written_saves: SaveSet,
    /// The buffers of earlier functions' `calls`.
    spare_rows: Vec<Vec<u64>>,
    accesses: fixed::Accesses,
}

impl LiveRegMatrix {
    /// Starts on a function, with no interval assigned.
    pub fn reset(&mut self, function: &Function) {
        self.word_count = function.end().index().div_ceil(64);
        self.group_count = function.target().unit_group_count();
        let size = self.group_count * self.word_count;
        self.fixed.clear();
        // A segment query reads two adjacent words, even at the end of the last row.
        self.fixed.resize(size + 1, 0);
        // If no interval was assigned in the previous function, every list is still empty.
        if self.entries.len() > 1 {
            self.list_heads.clear();
        }
        self.list_heads.resize(size.max(self.list_heads.len()), NO_ENTRY);
        crate::util::reset_table(&mut self.entries, 1, IntervalEntry::default());
        self.free_lists.clear();
        self.free_lists.resize(self.word_count, NO_ENTRY);
        self.spare_rows.extend(self.calls.drain(..).map(|calls| calls.points));
        self.written_saves = SaveSet::NONE;
        self.mark_fixed(function);
        self.busy.clone_from(&self.fixed);
        if cfg!(debug_assertions) {
            self.assigned.clear();
            self.assigned.resize(size, 0);
        }
    }

    #[inline]
    fn get_word_index(&self, word: usize, group: UnitGroup) -> usize {
        group.index() * self.word_count + word
    }

    #[inline]
    fn get_list_index(&self, word: usize, group: UnitGroup) -> usize {
        word * self.group_count + group.index()
    }

    /// The callee-saved registers that the function's instructions write as physical operands.
    #[inline]
    pub fn fixed_saves(&self) -> SaveSet {
        self.written_saves
    }

    /// Returns the registers of `order` that every call preserves that the footprint's interval is live across.
    #[inline]
    pub fn find_call_preserved(&self, footprint: &Footprint, order: &AllocationOrder) -> RegSet {
        let is_crossed = |calls: &&CallRow| {
            footprint.chunks().iter().any(|chunk| {
                let mut crossed = Chunk { points: chunk.points & calls.points[chunk.word], ..*chunk };
                while crossed.points != 0 && footprint.defining_calls.binary_search(&crossed.first()).is_ok()
                {
                    crossed.points &= crossed.points - 1;
                }
                crossed.points != 0
            })
        };
        self.calls.iter().filter(is_crossed).fold(order.all, |set, calls| set & order.preserved(calls.mask))
    }

    /// Whether `reg` is unoccupied wherever the footprint's interval is live. Call clobbers do not count: see
    /// [`Self::find_call_preserved`].
    #[inline]
    pub fn is_free(&self, target: &Target, footprint: &Footprint, reg: PReg) -> bool {
        !self.intersects(&self.busy, target, footprint, reg)
    }

    /// Whether `reg` overlaps a live physical register where the footprint's interval is live, so that no
    /// eviction can free it. Call clobbers do not count.
    #[inline]
    pub fn has_fixed_interference(&self, target: &Target, footprint: &Footprint, reg: PReg) -> bool {
        self.intersects(&self.fixed, target, footprint, reg)
    }

    #[inline]
    fn intersects(&self, bits: &[u64], target: &Target, footprint: &Footprint, reg: PReg) -> bool {
        if !footprint.has_lanes() {
            let intersects =
                |chunk: &Chunk| self.read_word(bits, target, chunk.word, reg) & chunk.points != 0;
            return footprint.chunks().iter().any(intersects);
        }
        let intersects_in = |group, lanes| {
            footprint
                .any_chunk(lanes, |chunk| bits[self.get_word_index(chunk.word, group)] & chunk.points != 0)
        };
        target.unit_groups(reg).iter().any(|&(group, lanes)| intersects_in(group, lanes))
    }

    /// Visits the assigned intervals that interfere with the footprint's interval in `reg`, some of them more
    /// than once, until `visit` breaks.
    #[inline]
    pub fn visit_interference(
        &self,
        target: &Target,
        footprint: &Footprint,
        reg: PReg,
        mut visit: impl FnMut(IntervalId) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut last = None;
        let is_stopped = target.unit_groups(reg).iter().any(|&(group, lanes)| {
            footprint.any_chunk(lanes, |chunk| {
                self.iter_interference(chunk, group)
                    .any(|(id, _)| last.replace(id) != Some(id) && visit(id).is_break())
            })
        });
        if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// The intervals that occupy `group` at points of `chunk`, each with those points.
    #[inline]
    pub(crate) fn iter_interference(
        &self,
        chunk: Chunk,
        group: UnitGroup,
    ) -> impl Iterator<Item = (IntervalId, u64)> {
        let index = self.get_word_index(chunk.word, group);
        // The walk stops once every occupied point is attributed to an interval.
        let mut unattributed = chunk.points & self.busy[index] & !self.fixed[index];
        let mut next = self.list_heads[self.get_list_index(chunk.word, group)];
        std::iter::from_fn(move || {
            while unattributed != 0 && next != NO_ENTRY {
                let entry = &self.entries[next];
                next = entry.next;
                if entry.points & unattributed != 0 {
                    unattributed &= !entry.points;
                    return Some((entry.interval, entry.points & chunk.points));
                }
            }
            None
        })
    }

    /// The points of `word` at which `reg` is occupied or clobbered by a call.
    #[inline]
    pub(crate) fn get_blocked_points(&self, target: &Target, word: usize, reg: PReg) -> u64 {
        self.get_clobbered_points(target, word, reg) | self.read_word(&self.busy, target, word, reg)
    }

    /// The points of `chunk` at which all of `regs` are occupied or clobbered. `widen` extends the blocked
    /// points of each register before they are intersected.
    #[inline]
    fn find_all_blocked_points(
        &self,
        target: &Target,
        chunk: Chunk,
        order: &AllocationOrder,
        regs: RegSet,
        widen: impl Fn(u64) -> u64,
    ) -> u64 {
        let (mut blocked, mut remaining) = (chunk.points, regs);
        let calls = self.calls(chunk.word).fold(0, |all, (_, points)| all | points) & chunk.points;
        let (call_points, sole_preserved) = (
            widen(calls),
            if let [calls] = &self.calls[..] { Some(order.preserved(calls.mask)) } else { None },
        );
        // The last caller-saved registers in the order are the least occupied, so they end the loop soonest.
        while let Some(index) =
            (remaining & !order.callee_saved).last().or(remaining.last()).filter(|_| blocked != 0)
        {
            remaining &= !RegSet::single(index);
            let busy = self.read_word(&self.busy, target, chunk.word, order.reg(index));
            let clobbered = match sole_preserved {
                Some(preserved) => {
                    if preserved.has(index) {
                        0
                    } else {
                        calls
                    }
                }
                None => self
                    .calls(chunk.word)
                    .filter(|&(mask, _)| !order.preserved(mask).has(index))
                    .fold(0, |all, (_, points)| all | points),
            };
            blocked &= widen((busy | clobbered) & chunk.points);
            // If only call points remain, only a register that the calls preserve can clear them.
            if let Some(preserved) = sole_preserved.filter(|_| blocked & !call_points == 0) {
                remaining &= preserved;
            }
        }
        blocked
    }

    /// Appends, for each chunk, its points at which `reg` is occupied or clobbered by a call.
    fn append_blocked(&self, target: &Target, chunks: &[Chunk], reg: PReg, words: &mut Vec<u64>) {
        let first = words.len();
        words.resize(first + chunks.len(), 0);
        let group_rows =
            target.unit_groups(reg).iter().map(|&(group, _)| &self.busy[self.get_word_index(0, group)..]);
        let calls = self.calls.iter().filter(|calls| !target.preserves(calls.mask, reg));
        for row in group_rows.chain(calls.map(|calls| &calls.points[..])) {
            words[first..]
                .iter_mut()
                .zip(chunks)
                .for_each(|(word, chunk)| *word |= row[chunk.word] & chunk.points);
        }
    }

    /// The points of `word` at which `reg` has fixed interference or is clobbered by a call.
    #[inline]
    fn fixed(&self, target: &Target, word: usize, reg: PReg) -> u64 {
        self.get_clobbered_points(target, word, reg) | self.read_word(&self.fixed, target, word, reg)
    }

    /// The points of `word` at which a physical register is live in `group`. Call clobbers do not count.
    #[inline]
    pub(crate) fn get_fixed_points(&self, word: usize, group: UnitGroup) -> u64 {
        self.fixed[self.get_word_index(word, group)]
    }

    /// Whether a call clobbers registers at a point of the non-empty `segment`.
    #[inline]
    pub fn has_call_in(&self, segment: Segment) -> bool {
        self.calls
            .iter()
            .any(|calls| Chunk::of(segment).any(|chunk| calls.points[chunk.word] & chunk.points != 0))
    }

    /// Visits in order the points at which a live physical register overlaps `reg`. Call clobbers do not count.
    #[inline]
    pub fn visit_fixed_points(&self, target: &Target, reg: PReg, mut visit: impl FnMut(Point)) {
        for word in 0..self.word_count {
            let mut chunk = Chunk { word, points: self.read_word(&self.fixed, target, word, reg) };
            while chunk.points != 0 {
                visit(chunk.first());
                chunk.points &= chunk.points - 1;
            }
        }
    }

    /// The function's writes to physical registers, in order.
    #[inline]
    pub fn fixed_writes(&self) -> &[FixedWrite] {
        &self.accesses.writes
    }

    /// The function's calls, in order.
    pub fn call_insts(&self) -> &[InstId] {
        &self.accesses.calls
    }

    /// Returns the union of `word` of `bits` over the unit groups of `reg`.
    #[inline]
    fn read_word(&self, bits: &[u64], target: &Target, word: usize, reg: PReg) -> u64 {
        target.union_unit_group_rows(reg, |group| bits[self.get_word_index(word, group)])
    }

    #[inline]
    fn get_clobbered_points(&self, target: &Target, word: usize, reg: PReg) -> u64 {
        let clobbering =
            self.calls(word).filter(|&(mask, points)| points != 0 && !target.preserves(mask, reg));
        clobbering.fold(0, |all, (_, points)| all | points)
    }

    /// For each call mask of the function, the late points of its calls within `word`.
    #[inline]
    fn calls(&self, word: usize) -> impl Iterator<Item = (MaskId, u64)> {
        self.calls.iter().map(move |calls| (calls.mask, calls.points[word]))
    }
}
