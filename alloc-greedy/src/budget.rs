//! Limits on the compile time of the optional searches.
//!
//! Region growing, hint repair and live-through eviction each take time proportional to an interval's size,
//! which is quadratic in total if many intervals are large. A proportional budget gives a search that could
//! save `cost` an effort of `cost / (accumulated cost + 1)` times the function's instruction count. The time
//! then goes to the decisions that affect the result most. The accumulated cost is an estimate, and it is low
//! early in the allocation, so early searches get more.

use alloc_core::{Assignment, IntervalId};

use crate::costs::compute_interval_spill_cost;

/// Every region may grow by this many edge bundles.
pub(crate) const MIN_REGION_NODES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) enum EffortLimit {
    /// Every search runs in full, as in LLVM.
    Unlimited,
    /// A region may grow by `region_effort` edge bundles per unit of effort.
    Proportional { region_effort: f32 },
}

pub(crate) struct SearchBudget {
    limit: EffortLimit,
    /// The estimated cost of the splits and callee-saved registers so far.
    accumulated_cost: f32,
}

impl SearchBudget {
    pub fn new(limit: EffortLimit) -> Self {
        Self { limit, accumulated_cost: 0.0 }
    }

    #[inline]
    pub fn add_cost(&mut self, cost: f32) {
        debug_assert!(!cost.is_nan(), "the cost of a decision is NaN");
        self.accumulated_cost += cost;
    }

    /// The accumulated cost plus 1, which makes it a safe divisor.
    #[inline]
    pub fn reference_cost(&self) -> f32 {
        self.accumulated_cost + 1.0
    }

    #[inline]
    fn compute_effort(&self, assignment: &Assignment, cost: f32) -> f32 {
        cost / self.reference_cost() * assignment.analyses.function.insts().len() as f32
    }

    /// Whether a search over the interval `id` that could save `cost` is within budget, if one unit of effort
    /// covers `points_per_effort` points.
    #[inline]
    pub fn allows_search(
        &self,
        assignment: &Assignment,
        id: IntervalId,
        cost: f32,
        points_per_effort: f32,
    ) -> bool {
        matches!(self.limit, EffortLimit::Unlimited)
            || self.compute_effort(assignment, cost) * points_per_effort
                >= assignment.intervals[id].size as f32
    }

    /// Returns the number of edge bundles by which a region of the interval `id` may grow.
    pub fn compute_max_region_nodes(&self, assignment: &Assignment, id: IntervalId) -> usize {
        let EffortLimit::Proportional { region_effort } = self.limit else { return usize::MAX };
        let effort = self.compute_effort(assignment, compute_interval_spill_cost(assignment, id));
        MIN_REGION_NODES.saturating_add((region_effort * effort) as usize)
    }
}
