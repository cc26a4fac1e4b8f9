//! Next-use analysis with branch probabilities.
//!
//! Belady's rule evicts the value whose next use is furthest away, but layout distance misjudges loops and
//! cold paths. This backward dataflow analysis instead computes, for each block and each value with a
//! [`DataflowIndex`], the probability that the value is read before any call, and a probability that it is
//! read at all that is discounted by distance. In a block that uses the value, the first use determines
//! both. In any other, they are the successors' probabilities, weighted by edge probability and discounted
//! for the block's length.
//!
//! Probabilities are 16-bit fixed-point numbers, so that a block's transfer function vectorizes. The
//! analysis does not iterate to a fixed point: it visits each loop twice, which underestimates reads that
//! are several back edges away.

use std::cell::Cell;
use std::ops::Range;

use alloc_core::intervals::LiveIntervals;
use alloc_core::{Analyses, BlockId, Edge, Function, InstId, VReg, filter_keys_into};

use crate::call_index::CallIndex;
use crate::dataflow_index::{DataflowIndex, DataflowIndices};
use crate::spill_costs::ValueCosts;

/// A distant read is discounted, since the value occupies its register for longer.
const DISCOUNT_PER_INST: f32 = 0.02;
const DISCOUNT_PER_CALL: f32 = 0.3;

const INDICES_PER_VECTOR: usize = 8;

/// The fixed-point `before_call` probabilities of [`INDICES_PER_VECTOR`] indices, then their `discounted` ones.
type Vector = [u16; 2 * INDICES_PER_VECTOR];

/// The low bit of a fixed-point probability: set if a use in the block determines it.
const HAS_LOCAL_USE: u16 = 1;

/// A value with a lower `before_call` probability at a loop header is not reloaded before the loop.
const MIN_HOISTING_PROBABILITY: u16 = u16::MAX / 64;

/// The probability of a value's next read, from some program point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct NextUseProbability {
    /// The probability that the read precedes any call.
    pub before_call: f32,
    /// The probability that there is a read, discounted for each instruction and call before it.
    pub discounted: f32,
}

impl NextUseProbability {
    const CERTAIN: Self = Self { before_call: 1.0, discounted: 1.0 };

    /// For a read that directly follows the straight-line instructions `insts`.
    #[inline]
    pub fn from_distance(calls: &CallIndex, insts: Range<InstId>) -> Self {
        let inst_count = (insts.end.raw() - insts.start.raw()) as f32;
        let call_count = calls.count_calls_in(insts);
        let discounted = 1.0 / (1.0 + inst_count * DISCOUNT_PER_INST + call_count as f32 * DISCOUNT_PER_CALL);
        Self { before_call: f32::from(call_count == 0), discounted }
    }

    /// For a value with these `costs`, from a block of `block_frequency`, if its reads, the calls and the
    /// executions of the block came in random order.
    #[inline]
    pub fn from_frequencies(costs: &ValueCosts, block_frequency: f32) -> Self {
        let get_probability = |call_weight: f32| {
            costs.read_frequency
                / (costs.read_frequency + block_frequency + costs.call_frequency * call_weight)
        };
        Self { before_call: get_probability(1.0), discounted: get_probability(DISCOUNT_PER_CALL) }
    }

    /// The probability along this path followed by the path of `next`.
    #[inline]
    pub fn then(self, next: Self) -> Self {
        Self {
            before_call: self.before_call * next.before_call,
            discounted: self.discounted * next.discounted,
        }
    }

    #[inline]
    fn to_fixed_point(self, scale: f32) -> [u16; 2] {
        // Adding this leaves the nearest integer in the low bits, which is faster than a saturating cast.
        const ROUNDING_BIAS: f32 = (1 << (f32::MANTISSA_DIGITS - 1)) as f32;
        [self.before_call, self.discounted].map(|probability| {
            (probability * (scale * f32::from(u16::MAX - 1)) + ROUNDING_BIAS).to_bits() as u16
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct NextUseAnalysis {
    pub indices: DataflowIndices,
    vectors_per_row: usize,
    /// A row for the entry of each block, and a last one for the exit of `cached_exit`.
    rows: Vec<Vector>,
    cached_exit: Option<BlockId>,
}

impl NextUseAnalysis {
    pub fn compute(
        &mut self,
        analyses: Analyses,
        intervals: &LiveIntervals,
        calls: &CallIndex,
        max_index_count: usize,
    ) {
        let Analyses { function, loops, .. } = analyses;
        self.indices.compute(analyses, intervals, max_index_count);
        (self.vectors_per_row, self.cached_exit) = (self.indices.len().div_ceil(INDICES_PER_VECTOR), None);
        self.rows.clear();
        self.rows.resize(self.vectors_per_row * (function.blocks().len() + 1), Vector::default());
        if self.vectors_per_row == 0 {
            return;
        }
        self.initialize_local_uses(function, intervals, calls);

        // Each outermost loop is swept twice, to propagate its headers' probabilities over the back edges.
        let mut propagate = |block: BlockId| {
            let discount = NextUseProbability::from_distance(calls, function.blocks()[block].insts.clone());
            self.merge_successors(function, block, discount, block)
        };
        let mut sweep_end = loops.order().len();
        let outermost = loops.loops().iter().rev().filter(|info| info.parent.is_none());
        for positions in outermost.map(|info| info.positions.start as usize..info.positions.end as usize) {
            loops.order()[positions.start..sweep_end].iter().rev().for_each(|&block| propagate(block));
            sweep_end = positions.end;
        }
        loops.order()[..sweep_end].iter().rev().for_each(|&block| propagate(block));
    }

    fn initialize_local_uses(&mut self, function: &Function, intervals: &LiveIntervals, calls: &CallIndex) {
        for (vreg, index) in self.indices.iter() {
            let (offset, lane) = (index.index() / INDICES_PER_VECTOR, index.index() % INDICES_PER_VECTOR);
            // In reverse, so that the first use in each block is written last.
            for use_site in intervals.uses(LiveIntervals::root(vreg)).iter().rev() {
                let distance = function.blocks()[use_site.block].label()..use_site.inst;
                let [before_call, discounted] = NextUseProbability::from_distance(calls, distance)
                    .to_fixed_point(f32::from(use_site.reads()));
                let vector = &mut self.rows[use_site.block.index() * self.vectors_per_row + offset];
                vector[lane] = before_call | HAS_LOCAL_USE;
                vector[INDICES_PER_VECTOR + lane] = discounted | HAS_LOCAL_USE;
            }
        }
    }

    /// Writes the probabilities at the exit of `block`, multiplied by `scale`, to the row `destination`.
    #[inline]
    fn merge_successors(
        &mut self,
        function: &Function,
        block: BlockId,
        scale: NextUseProbability,
        destination: BlockId,
    ) {
        let (width, rows) = (self.vectors_per_row, Cell::from_mut(&mut self.rows[..]).as_slice_of_cells());
        let get_row = |block: BlockId| &rows[block.index() * width..][..width];
        let get_term = |edge: &Edge| {
            let weights = scale.to_fixed_point(edge.probability);
            (get_row(edge.to), std::array::from_fn(|lane| weights[lane / INDICES_PER_VECTOR]))
        };
        let (edges, sum) =
            (&function.edges()[function.blocks()[block].succs.clone()].raw, get_row(destination));
        let [first, others @ ..] = edges else {
            return write_weighted_sum(sum, (sum, Vector::default()), (sum, Vector::default()));
        };
        let zero_edge = Edge { probability: 0.0, ..*first };
        write_weighted_sum(sum, get_term(first), get_term(others.first().unwrap_or(&zero_edge)));
        for edge in edges.iter().skip(2) {
            write_weighted_sum(sum, (sum, [u16::MAX; _]), get_term(edge));
        }
    }

    /// Replaces `candidates` by the values that may be read before any call from the loop header `header`.
    /// It may include values that are not live there.
    pub fn collect_hoisting_candidates(&self, header: BlockId, candidates: &mut Vec<VReg>) {
        let row = &self.rows[header.index() * self.vectors_per_row..][..self.vectors_per_row];
        let probabilities = row.iter().flat_map(|vector| &vector[..INDICES_PER_VECTOR]);
        let values = self.indices.get_values_at_header(header).iter().copied();
        filter_keys_into(candidates, values.zip(probabilities), |&before_call| {
            before_call > MIN_HOISTING_PROBABILITY
        });
    }

    #[inline]
    pub fn get_at_entry(&self, block: BlockId, index: DataflowIndex) -> NextUseProbability {
        let vector = &self.rows[block.index() * self.vectors_per_row + index.index() / INDICES_PER_VECTOR];
        let get_lane = |lane: usize| f32::from(vector[lane] & !HAS_LOCAL_USE) * (1.0 / f32::from(u16::MAX));
        let lane = index.index() % INDICES_PER_VECTOR;
        NextUseProbability { before_call: get_lane(lane), discounted: get_lane(INDICES_PER_VECTOR + lane) }
    }

    #[inline]
    pub fn get_at_exit(
        &mut self,
        function: &Function,
        block: BlockId,
        index: DataflowIndex,
    ) -> NextUseProbability {
        let exit_row = BlockId::new(function.blocks().len());
        if self.cached_exit.replace(block) != Some(block) {
            self.merge_successors(function, block, NextUseProbability::CERTAIN, exit_row);
        }
        self.get_at_entry(exit_row, index)
    }
}

/// Writes the weighted sum of the rows `a` and `b` to the lanes of `destination` that have no local use.
#[inline(always)]
fn write_weighted_sum(
    destination: &[Cell<Vector>],
    (a, a_weights): (&[Cell<Vector>], Vector),
    (b, b_weights): (&[Cell<Vector>], Vector),
) {
    let multiply =
        |probability: u16, weight: u16| ((u32::from(probability) * u32::from(weight)) >> 16) as u16;
    for ((destination, a), b) in destination.iter().zip(a).zip(b) {
        let (old, a, b) = (destination.get(), a.get(), b.get());
        destination.set(std::array::from_fn(|lane| {
            let sum = multiply(a[lane], a_weights[lane]).saturating_add(multiply(b[lane], b_weights[lane]));
            let local_mask = (old[lane] & HAS_LOCAL_USE).wrapping_neg();
            (old[lane] & local_mask) | (sum & !local_mask & !HAS_LOCAL_USE)
        }));
    }
}
