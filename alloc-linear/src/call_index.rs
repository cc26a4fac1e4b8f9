//! Prefix sums over a function's calls: how many lie between two instructions, and how often they execute.
//! Also, how likely each loop is to make a call.

use std::ops::Range;

use alloc_core::analysis::LoopId;
use alloc_core::intervals::Segment;
use alloc_core::{Analyses, InstId, reset_table};
use oxc_index::IndexVec;

use crate::code_size::SIZE_FREQUENCY;

#[derive(Debug, Default)]
pub(crate) struct CallIndex {
    /// The number of calls before each instruction, and before the function's end.
    counts_before: IndexVec<InstId, u32>,
    /// Element `n` is the total frequency of the first `n` calls, with [`SIZE_FREQUENCY`] for each.
    frequency_sums: Vec<f64>,
    /// An upper bound on the probability that an iteration of each loop makes a call.
    loop_probabilities: IndexVec<LoopId, f32>,
}

impl CallIndex {
    /// Indexes `calls`, the function's call instructions in layout order.
    pub fn compute(&mut self, analyses: Analyses, calls: &[InstId]) {
        let Analyses { function, profile, .. } = analyses;
        debug_assert!(calls.is_sorted());
        let mut frequency_sum = 0.0;
        self.counts_before.clear();
        self.frequency_sums.clear();
        self.frequency_sums.push(frequency_sum);
        for (count, &call) in (0..).zip(calls) {
            self.counts_before.raw.resize(call.index() + 1, count);
            frequency_sum += f64::from(profile.block_frequency(function.block_of(call)) + SIZE_FREQUENCY);
            self.frequency_sums.push(frequency_sum);
        }
        self.counts_before.raw.resize(function.insts().len() + 1, calls.len() as u32);
        self.compute_loop_probabilities(analyses, calls);
    }

    fn compute_loop_probabilities(&mut self, analyses: Analyses, calls: &[InstId]) {
        let Analyses { function, loops, profile, .. } = analyses;
        reset_table(&mut self.loop_probabilities, loops.loops().len(), 0.0);
        if loops.loops().is_empty() {
            return;
        }
        for block_calls in calls.chunk_by(|&a, &b| function.block_of(a) == function.block_of(b)) {
            let block = function.block_of(block_calls[0]);
            if let Some(id) = loops.innermost(block) {
                self.loop_probabilities[id] += profile.block_frequency(block);
            }
        }
        // An inner loop has a higher index than its parent.
        for id in loops.loops().indices().rev() {
            let call_frequency = self.loop_probabilities[id];
            if let Some(parent) = loops.loops()[id].parent {
                self.loop_probabilities[parent] += call_frequency;
            }
            let iteration_frequency: f32 =
                loops.headers(id).iter().map(|&header| profile.block_frequency(header)).sum();
            self.loop_probabilities[id] = (call_frequency / iteration_frequency).min(1.0);
        }
    }

    /// Returns an upper bound on the probability that an iteration of the loop `id` makes a call.
    #[inline]
    pub fn get_loop_probability(&self, id: LoopId) -> f32 {
        self.loop_probabilities[id]
    }

    #[inline]
    pub fn count_calls_in(&self, insts: Range<InstId>) -> u32 {
        self.counts_before[insts.end] - self.counts_before[insts.start]
    }

    #[inline]
    pub fn count_calls_before(&self, inst: InstId) -> usize {
        self.counts_before[inst] as usize
    }

    /// Returns the total frequency of the calls that a value is live across in `segment`.
    #[inline]
    pub fn sum_crossed_frequency(&self, segment: Segment) -> f32 {
        let sum_before = |inst| self.frequency_sums[self.count_calls_before(inst)];
        (sum_before(segment.end.inst()) - sum_before((segment.start + 1).inst())).max(0.0) as f32
    }
}
