//! Redundant reload elimination, enabled by [`reuse_leftovers`](crate::SpillOptions::reuse_leftovers).
//!
//! A register still holds a value after the value's segment ends, until something overwrites it. If one
//! register holds the current value on every path to a reload, the reload is deleted, or becomes a copy if
//! its destination is another register. For each reload and each register that the value ever occupies, a
//! breadth-first search walks the CFG backward. Every path must reach a segment in that register before it
//! reaches a def elsewhere or any interference. The ranges that it crossed are then assigned to the value,
//! so that no parallel copy uses the register as scratch.
//!
//! The search visits at most [`MAX_SEARCH_BLOCKS`] blocks. Values that are rematerialized, written in
//! their slot, tracked by lane or copied through a cross-copy class are skipped.

use oxc_index::IndexVec;

use super::block_segments::{BlockSegments, MEMORY, ValueOrigin};
use super::demand::Transfer;
use super::split_value::SplitValue;
use crate::analysis::intervals::{LiveIntervals, Segment};
use crate::ir::{BlockId, Point};
use crate::regalloc::matrix::Chunk;
use crate::regalloc::{AssignedSegment, Assignment};
use crate::target::{PReg, RegSet};

/// The maximum number of blocks that the search for one reload and one register visits.
const MAX_SEARCH_BLOCKS: usize = 64;

/// The state of the backward search.
#[derive(Debug, Default)]
pub(super) struct RedundantReloadEliminator {
    /// The blocks of the current search, each with the point up to which the register must be preserved.
    queue: Vec<(BlockId, Point)>,
    /// For each block, the `search_id` of the last search that reached its end.
    visited_by: IndexVec<BlockId, u64>,
    search_id: u64,
    /// The ranges by which a successful search extends the value's occupancy of the register.
    extensions: Vec<Segment>,
    /// The extensions of all eliminated reloads. They enter the matrix last, since two reloads may share one.
    retained: Vec<AssignedSegment>,
}

impl RedundantReloadEliminator {
    /// Keeps scratch registers out of the ranges that the eliminated reloads rely on.
    pub fn commit_retained_segments(&mut self, assignment: &mut Assignment) {
        self.retained.drain(..).for_each(|retained| assignment.retain_segment(retained));
    }

    /// Removes the redundant reloads of `value` from `transfers`, or turns them into copies.
    pub fn eliminate_reloads(
        &mut self,
        assignment: &Assignment,
        value: &SplitValue,
        transfers: &mut Vec<Transfer>,
    ) {
        let (target, root) = (assignment.analyses.target, LiveIntervals::root(value.vreg));
        if value.trivial_remat.or(value.remat_with_operands).is_some()
            || value.has_folded_write
            || assignment.intervals.sub_ranges(root).len() > 0
            || target.class(assignment.intervals[root].class).cross_copy.is_some()
        {
            return;
        }
        self.visited_by.resize(self.visited_by.len().max(assignment.analyses.function.blocks().len()), 0);
        let order = assignment.order(root);
        let runs = value.segments.list[MEMORY + 1..].raw.chunk_by(|a, b| a.reg == b.reg);
        let occupied_regs: RegSet = runs.filter_map(|run| order.rank(run[0].reg)).collect();

        for reload in transfers.iter_mut().filter(|transfer| transfer.from.is_none()) {
            let is_cheaper = |reg| target.copy_cost(reload.to, reg) < target.costs().reload;
            let copy_sources = occupied_regs
                .iter()
                .map(|index| order.reg(index))
                .filter(|&reg| reg != reload.to && is_cheaper(reg));
            reload.from = [reload.to]
                .into_iter()
                .chain(copy_sources)
                .find(|&reg| self.is_available_in(assignment, &value.segments, reload, reg));
            if let Some(reg) = reload.from {
                let vreg = value.vreg;
                self.retained.extend(self.extensions.iter().map(|&segment| AssignedSegment {
                    vreg,
                    segment,
                    reg,
                }));
            }
        }
        transfers.retain(|transfer| transfer.from != Some(transfer.to));
    }

    /// Whether `reg` holds the current value on every path to `reload`. If so, sets `self.extensions`.
    fn is_available_in(
        &mut self,
        assignment: &Assignment,
        segments: &BlockSegments,
        reload: &Transfer,
        reg: PReg,
    ) -> bool {
        let (function, at) = (assignment.analyses.function, reload.at);
        // At a block entry, the matrix shows the reload's destination as occupied by this value itself.
        let end = at.before + usize::from(!(at.is_block_entry() && reg == reload.to));
        // Most searches fail at this first point, so it is tested before any buffer is set up.
        if end > at.before && !is_free_throughout(assignment, Segment { start: at.before, end }, reg) {
            return false;
        }
        self.search_id += 1;
        self.extensions.clear();
        self.queue.clear();
        self.queue.push((function.block_of(at.before.inst()), end));
        for index in 0..MAX_SEARCH_BLOCKS {
            let Some(&(block, end)) = self.queue.get(index) else { return true };
            let mut earlier =
                segments.find_starting_before(block, if index == 0 { at.before } else { end }).iter();
            let last = earlier.rfind(|segment| segment.reg == reg || segment.origin != ValueOrigin::Incoming);
            // A def in another register makes `reg` stale, and a segment without demand never receives the value.
            if last.is_some_and(|last| {
                last.reg != reg || last.origin == ValueOrigin::Incoming && !last.is_supplied
            }) {
                return false;
            }
            let start = last.map_or(function.blocks()[block].start(), |last| last.end);
            if start < end {
                if !is_free_throughout(assignment, Segment { start, end }, reg) {
                    return false;
                }
                self.extensions.push(Segment { start, end });
            }
            if last.is_none() {
                if block == BlockId::ENTRY || !(1..MAX_SEARCH_BLOCKS).contains(&function.preds(block).len()) {
                    return false;
                }
                for pred in function.preds(block) {
                    if std::mem::replace(&mut self.visited_by[pred], self.search_id) != self.search_id {
                        self.queue.push((pred, function.blocks()[pred].end()));
                    }
                }
            }
        }
        false
    }
}

/// Whether no interval, fixed interference or call clobber touches `reg` in `range`.
#[inline]
fn is_free_throughout(assignment: &Assignment, range: Segment, reg: PReg) -> bool {
    let target = assignment.analyses.target;
    Chunk::of(range)
        .rev()
        .all(|chunk| assignment.matrix.get_blocked_points(target, chunk.word, reg) & chunk.points == 0)
}
