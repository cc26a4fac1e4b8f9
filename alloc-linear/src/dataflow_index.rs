//! Dense dataflow indices for the values that are live across block boundaries.
//!
//! The next-use analysis keeps a vector per block, and one element per value would make it quadratic. Values
//! whose block ranges are disjoint in the layout therefore share an index. Indices are allocated first fit, in
//! order of virtual register number.
//!
//! Only the end of each index's latest range is remembered, so the numbering is not minimal. A value that
//! finds no index within the limit gets none.

use alloc_core::intervals::LiveIntervals;
use alloc_core::{Analyses, BlockId, VReg, define_ids, filter_keys_into, reset_table};
use oxc_index::IndexVec;

define_ids! {
    /// The position of a value in each block's dataflow vector.
    DataflowIndex(u16) = "index{}";
}

/// Bounds the work per block. The next use of a value without an index is estimated from frequencies.
pub(crate) const MAX_INDEX_COUNT: usize = 64;

/// The blocks, inclusive, in which a value owns its index.
#[derive(Clone, Copy, Debug, Default)]
struct IndexLiveRange {
    vreg: VReg,
    first: BlockId,
    last: BlockId,
}

#[derive(Debug, Default)]
pub(crate) struct DataflowIndices {
    live_ranges: Vec<IndexLiveRange>,
    indices: IndexVec<VReg, Option<DataflowIndex>>,
    /// The last block of each index's latest live range.
    last_blocks: IndexVec<DataflowIndex, BlockId>,
    /// The number of loop headers before each block, and before the function's end.
    header_counts_before: IndexVec<BlockId, u32>,
    /// For each loop header, the value that owns each index.
    header_values: Vec<VReg>,
}

impl DataflowIndices {
    /// Numbers the function's global values with at most `max_count` indices.
    pub fn compute(&mut self, analyses: Analyses, intervals: &LiveIntervals, max_count: usize) {
        assert!(max_count <= MAX_INDEX_COUNT);
        self.live_ranges.clear();
        if max_count > 0 {
            self.collect_live_ranges(analyses, intervals);
        }
        reset_table(&mut self.indices, analyses.function.vreg_classes().len(), None);
        self.last_blocks.clear();
        for &IndexLiveRange { vreg, first, last } in &self.live_ranges {
            let free_index = self.last_blocks.position(|&previous_last| previous_last < first);
            self.indices[vreg] = free_index
                .or_else(|| (self.last_blocks.len() < max_count).then(|| self.last_blocks.push(last)));
            self.indices[vreg].into_iter().for_each(|index| self.last_blocks[index] = last);
        }
        self.collect_header_values(analyses);
    }

    fn collect_live_ranges(&mut self, Analyses { function, .. }: Analyses, intervals: &LiveIntervals) {
        let live_ranges = intervals.roots().map(|root| {
            let span = intervals.span(root);
            let (first, last) =
                (function.block_of(span.start.inst()), function.block_of((span.end - 1).inst()));
            let is_global = (first < last) | (span.start == function.blocks()[first].start());
            (IndexLiveRange { vreg: intervals[root].vreg, first, last }, is_global)
        });
        filter_keys_into(&mut self.live_ranges, live_ranges, |is_global| is_global);
    }

    fn collect_header_values(&mut self, Analyses { function, loops, .. }: Analyses) {
        if loops.loops().is_empty() {
            return;
        }
        let mut header_count = 0;
        reset_table(&mut self.header_counts_before, 1, 0);
        self.header_counts_before.extend(function.blocks().indices().map(|block| {
            header_count += u32::from(loops.is_header(block));
            header_count
        }));
        let index_count = self.len();
        self.header_values.clear();
        self.header_values.resize(header_count as usize * index_count, VReg::default());
        for &IndexLiveRange { vreg, first, last } in &self.live_ranges {
            let Some(index) = self.indices[vreg] else { continue };
            for header in self.header_counts_before[first]..self.header_counts_before[last + 1] {
                self.header_values[header as usize * index_count + index.index()] = vreg;
            }
        }
    }

    /// The number of indices in use.
    pub fn len(&self) -> usize {
        self.last_blocks.len()
    }

    #[inline]
    pub fn get(&self, vreg: VReg) -> Option<DataflowIndex> {
        self.indices[vreg]
    }

    /// The values that have an index, each with that index.
    pub fn iter(&self) -> impl Iterator<Item = (VReg, DataflowIndex)> {
        self.live_ranges.iter().filter_map(|range| Some((range.vreg, self.indices[range.vreg]?)))
    }

    /// Returns the value that owns each index at the loop header `header`: an arbitrary one for a free index.
    pub fn get_values_at_header(&self, header: BlockId) -> &[VReg] {
        let counts = &self.header_counts_before;
        debug_assert!(counts[header] < counts[header + 1], "{header} is not a loop header");
        &self.header_values[counts[header] as usize * self.len()..][..self.len()]
    }
}
