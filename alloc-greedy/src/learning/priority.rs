//! Priority as a function of features.

use alloc_core::{Assignment, IntervalId};

use super::features::{COST_BIAS, Feature, Features, compute_log, define_features};
use super::summary::IntervalSummary;
use crate::priority::{has_known_hint, is_global};
use crate::state::{Cascade, IntervalState, Stage};

/// Computes the priorities of intervals from their features.
pub trait PriorityScorer: Send + Sync {
    /// Sets one element of `priorities` for each row of `features`. On entry they hold the priorities that the
    /// [`PriorityAdvisor`](crate::PriorityAdvisor) gives. The highest is allocated first.
    ///
    /// The first call for a function has all its original intervals. Each later call has one interval that was
    /// evicted, deferred or newly created.
    fn score_intervals(&self, features: &[PriorityFeatures], priorities: &mut [u32]);
}

/// Returns a priority that is ordered as `score` is. NaN is the lowest.
#[inline]
pub fn encode_priority(score: f32) -> u32 {
    // Adding zero turns a negative zero into a positive one.
    match (score + 0.0).to_bits() {
        _ if score.is_nan() => 0,
        bits if bits >> 31 == 0 => bits | 1 << 31,
        bits => !bits,
    }
}

define_features! {
    /// An interval that enters the queue. Logarithms are decimal.
    PriorityFeatures {
        /// 1 if a copy connects the interval to a fixed or already assigned register.
        has_hint,
        /// 1 if LLVM orders it by size: it spans blocks, is long, or is past its first stage.
        is_global,
        /// The allocation priority of its register class.
        class_priority,
        /// The logarithm of its size in program points if `is_global`, and else 0.
        global_size,
        /// Its start as a fraction of the function's length unless `is_global`, and else 0.
        local_start,
        /// The logarithm of the cost model's charge for spilling it at every use.
        spill_cost,
        /// The logarithm of the lower of that cost and the cost of spilling it only around calls.
        split_cost,
        /// The logarithm of the frequency of its most frequent use.
        max_frequency,
        /// The logarithm of the total cost of the copies to and from it.
        copy_cost,
        /// The logarithm of the number of registers that its instructions accept.
        allowed_count,
        /// 1 if it is live across a call.
        crosses_call,
        /// 1 if its value is rematerialized and needs no spill slot.
        is_remat,
        /// 1 if it covers one use of a spilled value, and must get a register.
        is_minimal,
        /// 1 if it is a product of splitting.
        is_split_product,
        /// 1 if it has evicted or has been evicted.
        has_cascade,
        /// 1 if it is deferred for splitting. Deferred intervals are ordered only among themselves.
        is_deferred,
        /// The logarithm of its size if `is_deferred`, and else 0.
        deferred_size,
        /// `spill_cost` if `is_deferred`, and else 0.
        deferred_spill_cost,
    }
}

impl PriorityFeatures {
    pub(crate) fn new(
        assignment: &Assignment,
        id: IntervalId,
        state: &IntervalState,
        summary: &IntervalSummary,
    ) -> Self {
        let (analyses, interval) = (assignment.analyses, &assignment.intervals[id]);
        let class = analyses.target.class(analyses.function.vreg_classes()[interval.vreg]);
        let is_global = f32::from(is_global(assignment, id, state.stage, false));
        let is_deferred = f32::from(state.stage == Stage::Split);
        let start = assignment.intervals.span(id).start.raw() as f32 / analyses.function.end().raw() as f32;
        let (size, spill_cost) =
            (compute_log(summary.size.max(1.0)), compute_log(summary.spill_cost + COST_BIAS));
        Self {
            has_hint: has_known_hint(assignment, id).into(),
            is_global,
            class_priority: class.priority.into(),
            global_size: is_global * size,
            local_start: (1.0 - is_global) * start,
            spill_cost,
            split_cost: compute_log(summary.split_cost + COST_BIAS),
            max_frequency: compute_log(summary.max_frequency + COST_BIAS),
            copy_cost: compute_log(summary.copy_cost + COST_BIAS),
            allowed_count: compute_log(interval.allowed.len().max(1) as f32),
            crosses_call: (summary.call_frequency > 0.0).into(),
            is_remat: summary.is_remat.into(),
            is_minimal: summary.is_minimal.into(),
            is_split_product: (state.split_depth > 0).into(),
            has_cascade: (state.cascade != Cascade::NONE).into(),
            is_deferred,
            deferred_size: is_deferred * size,
            deferred_spill_cost: is_deferred * spill_cost,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priorities_are_ordered_as_scores_are() {
        let scores = [f32::NAN, f32::NEG_INFINITY, -2.0, -1e-30, 0.0, 1e-30, 3.5, f32::INFINITY];
        assert!(scores.map(encode_priority).is_sorted_by(|a, b| a < b));
        assert_eq!(encode_priority(-0.0), encode_priority(0.0));
    }
}
