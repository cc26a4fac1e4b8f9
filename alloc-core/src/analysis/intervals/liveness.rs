//! Computes the live segments of values by backward dataflow from their uses.
//!
//! A value is a virtual register or one of its subranges. Values are solved in batches of 64, one per bit of
//! a word. Upward-exposed uses seed a worklist, and liveness propagates to predecessors until it reaches a
//! block that accesses the value. Segment boundaries then come from two sorted lists: those at uses, and
//! those between consecutive blocks of the layout where liveness changes.
//!
//! The work is proportional to the blocks in which a batch is live, plus one bit-set scan per batch. A value
//! that is undefined on some path is live up to the start of the entry block.

use std::hint::select_unpredictable;
use std::ops::Range;

use oxc_index::IndexVec;

use super::block_set::BlockSet;
use super::{Segment, Use};
use crate::analysis::Loops;
use crate::ir::{BlockId, Function, Point};
use crate::target::LaneMask;
use crate::util::reset_table;

/// A set of values of a batch, by index.
type ValueSet = LaneMask;

/// The sentinel at the end of a sorted list of points.
const SENTINEL: Point = Point::from_raw_unchecked(u32::MAX);

#[derive(Debug, Default)]
pub(super) struct Liveness {
    block_states: IndexVec<BlockId, BlockLiveness>,
    /// The blocks that any value is live into or out of.
    reached: BlockSet,
    /// Holds the blocks by their `positions`, and is popped from the end. Each block is therefore visited after
    /// its successors, except along back edges, and the values of a batch propagate together.
    worklist: BlockSet,
    /// The blocks in topological order, and the index of each in that order.
    order: IndexVec<BlockId, BlockId>,
    positions: IndexVec<BlockId, BlockId>,
    live_blocks: Vec<BlockId>,
    values: Vec<BatchValue>,
    batch_size: usize,
    /// The segment boundaries of one value that are at its uses.
    use_bounds: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockLiveness {
    accessed: ValueSet,
    live_in: ValueSet,
    live_out: ValueSet,
}

#[derive(Debug, Default)]
struct BatchValue {
    uses: Range<usize>,
    /// Its segment boundaries that are between blocks.
    block_bounds: Vec<Point>,
}

impl Liveness {
    pub(super) fn reset(&mut self, function: &Function, loops: &Loops) {
        self.order.clear();
        self.order.raw.extend_from_slice(loops.order());
        self.positions.clear();
        self.positions
            .extend(function.blocks().indices().map(|block| BlockId::from_raw(loops.position(block))));
        reset_table(&mut self.block_states, function.blocks().len(), BlockLiveness::default());
        self.reached.reset(function);
        self.worklist.reset(function);
        self.values.resize_with(ValueSet::CAPACITY, BatchValue::default);
    }

    pub(super) fn is_full(&self) -> bool {
        self.batch_size == ValueSet::CAPACITY
    }

    /// Adds to the batch the value whose uses are `uses[range]`.
    #[inline]
    pub(super) fn add_value(&mut self, uses: &[Use], range: Range<usize>) {
        debug_assert!(!self.is_full(), "the batch must be solved before another value is added");
        let value_bit = ValueSet::single(self.batch_size);
        for use_site in &uses[range.clone()] {
            let state = &mut self.block_states[use_site.block];
            let is_exposed = !state.accessed.intersects(value_bit) & use_site.reads();
            state.accessed |= value_bit;
            state.live_in |= select_unpredictable(is_exposed, value_bit, ValueSet::NONE);
            self.worklist.insert_if(self.positions[use_site.block], is_exposed);
        }
        self.values[self.batch_size].uses = range;
        self.batch_size += 1;
    }

    /// Solves and empties the batch. For each of its values in order, appends the segments to `segments` and
    /// passes their index range and total size to `on_solved`.
    pub(super) fn solve(
        &mut self,
        function: &Function,
        uses: &[Use],
        segments: &mut Vec<Segment>,
        mut on_solved: impl FnMut(Range<u32>, u32),
    ) {
        self.propagate_backward(function);
        self.find_block_bounds(function);
        for index in 0..std::mem::take(&mut self.batch_size) {
            let (value, value_bit) = (&mut self.values[index], ValueSet::single(index));
            let count = find_use_bounds(&uses[value.uses.clone()], &mut self.use_bounds, |block| {
                self.block_states[block].accessed = ValueSet::NONE;
                self.block_states[block].live_out.intersects(value_bit)
            });
            value.block_bounds.push(SENTINEL);
            let (range, size) = merge_bounds(&self.use_bounds[..count], &value.block_bounds, segments);
            value.block_bounds.clear();
            on_solved(range, size);
        }
        self.live_blocks.drain(..).for_each(|block| self.block_states[block] = BlockLiveness::default());
    }

    /// Like [`Self::solve`] for one value, but returns `None` unless it is local to one block.
    ///
    /// A use that neither reads nor writes kills the previous value, and covers no points unless the
    /// undefined value after it is read.
    #[inline]
    pub(super) fn solve_local(
        &mut self,
        uses: &[Use],
        segments: &mut Vec<Segment>,
    ) -> Option<(Range<u32>, u32)> {
        let is_local =
            uses.first().is_none_or(|first| first.block == uses[uses.len() - 1].block && !first.reads());
        let count = is_local.then(|| find_use_bounds(uses, &mut self.use_bounds, |_| false))?;
        Some(merge_bounds(&self.use_bounds[..count], &[SENTINEL], segments))
    }

    fn propagate_backward(&mut self, function: &Function) {
        let block_states = &mut self.block_states[..];
        while let Some(position) = self.worklist.pop_last() {
            let block = self.order[position];
            let live = block_states[block].live_in;
            self.reached.insert(block);
            for pred in function.preds(block) {
                let state = &mut block_states[pred];
                let live_through = live & !state.accessed & !state.live_in;
                (state.live_out, state.live_in) = (state.live_out | live, state.live_in | live_through);
                self.reached.insert(pred);
                self.worklist.insert_if(self.positions[pred], !live_through.is_empty());
            }
        }
    }

    /// Records a segment boundary between two consecutive blocks for each value that is live on only one
    /// side.
    fn find_block_bounds(&mut self, function: &Function) {
        let mut add_bound =
            |set: ValueSet, point| set.iter().for_each(|index| self.values[index].block_bounds.push(point));
        let (mut previous_live_out, mut end) = (ValueSet::NONE, Point::new(0));
        self.reached.drain_into(&mut self.live_blocks);
        for &id in &self.live_blocks {
            let (block, state) = (&function.blocks()[id], &self.block_states[id]);
            if end != block.start() {
                add_bound(std::mem::take(&mut previous_live_out), end);
            }
            add_bound(previous_live_out ^ state.live_in, block.start());
            (previous_live_out, end) = (state.live_out, block.end());
        }
        add_bound(previous_live_out, end);
    }
}

/// Writes to `bounds` the points at which `uses` start and end segments, then [`SENTINEL`]. Returns the
/// number of points written.
#[inline(always)]
fn find_use_bounds(
    uses: &[Use],
    bounds: &mut Vec<Point>,
    mut is_live_out: impl FnMut(BlockId) -> bool,
) -> usize {
    if bounds.len() <= 2 * uses.len() {
        bounds.resize(2 * uses.len() + 1, SENTINEL);
    }
    let (bounds, mut count) = (&mut bounds[..], 0);
    for (index, use_site) in uses.iter().enumerate() {
        let (span, next) = (use_site.span(), &uses[(index + 1).min(uses.len() - 1)]);
        let is_last_in_block = (index + 1 == uses.len()) | (next.block != use_site.block);
        let is_live_after = select_unpredictable(is_last_in_block, is_live_out(use_site.block), next.reads());
        bounds[count] = span.start;
        count += usize::from(!use_site.reads());
        bounds[count] = span.end;
        count += usize::from(!is_live_after);
    }
    bounds[count] = SENTINEL;
    count + 1
}

/// Merges two sorted lists of boundaries into segments. Returns their index range and total size.
#[inline(always)]
fn merge_bounds(
    use_bounds: &[Point],
    block_bounds: &[Point],
    segments: &mut Vec<Segment>,
) -> (Range<u32>, u32) {
    let (mut use_index, mut block_index) = (0, 0);
    let mut next = || {
        let (use_bound, block_bound) = (use_bounds[use_index], block_bounds[block_index]);
        use_index += usize::from(use_bound <= block_bound);
        block_index += usize::from(use_bound > block_bound);
        use_bound.min(block_bound)
    };
    let (first, mut size) = (segments.len() as u32, 0);
    for _ in 0..(use_bounds.len() + block_bounds.len()) / 2 - 1 {
        let segment = Segment { start: next(), end: next() };
        size += segment.size();
        if segment.size() > 0 {
            segments.push(segment);
        }
    }
    (first..segments.len() as u32, size)
}
