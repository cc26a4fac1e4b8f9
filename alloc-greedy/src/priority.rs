//! The order in which intervals are allocated.
//!
//! Large intervals are the hardest to fit, so they go first, and small ones fill the gaps. Intervals within one
//! block go in instruction order instead, which colors an interval graph optimally. The priority is computed
//! when an interval is enqueued, and is not updated when a copy-related interval is assigned later.

use alloc_core::{Assignment, IntervalId};

use crate::costs::compute_interval_spill_cost;
use crate::state::Stage;

/// Orders the intervals in the queue.
pub trait PriorityAdvisor: Send + Sync {
    /// Returns the priority of `candidate`. The highest is allocated first. Intervals in [`Stage::Split`] are
    /// deferred until no others are left, and are ordered only among themselves.
    fn priority(&self, assignment: &Assignment, candidate: Candidate) -> u32;
}

/// An interval that is being enqueued.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// The interval.
    pub id: IntervalId,
    /// The stage in which it is enqueued.
    pub stage: Stage,
}

/// LLVM's order: intervals with a known hint, then global intervals by class priority and size, then local
/// intervals in instruction order.
#[derive(Clone, Copy, Debug)]
pub struct LargestFirst {
    /// Allocate local intervals in reverse instruction order.
    pub reverse_local: bool,
    /// Order the deferred intervals by decreasing spill cost, and not by decreasing size.
    pub split_by_spill_cost: bool,
}

/// The number of low bits of a priority that hold the size or the position of the interval.
const SIZE_BITS: u32 = 25;

/// Log2 of the program-point window that groups intervals for cache locality.
const WINDOW_BITS: u32 = 13;

/// Orders by decreasing size, except that intervals smaller than a window are grouped by the window in which
/// they start. The order of distant intervals hardly affects the result, and ordering by size alone would
/// cause cache misses for each interval of a huge function.
fn compute_size_priority(assignment: &Assignment, id: IntervalId) -> u32 {
    let (size, end) = (assignment.intervals[id].size, assignment.analyses.function.end().raw());
    let window = match size >> WINDOW_BITS {
        0 => (end - assignment.intervals.span(id).start.raw()) >> WINDOW_BITS,
        _ => end >> WINDOW_BITS,
    };
    (window << WINDOW_BITS) + size
}

/// Whether the interval `id` is ordered by size, and not by position.
#[inline]
pub(crate) fn is_global(assignment: &Assignment, id: IntervalId, stage: Stage, reverse_local: bool) -> bool {
    let (analyses, interval) = (assignment.analyses, &assignment.intervals[id]);
    let class = analyses.target.class(analyses.function.vreg_classes()[interval.vreg]);
    // A long local interval is likely to be evicted, which is cheaper early, so it counts as global.
    let is_long = !reverse_local && interval.size as usize / 2 > 2 * interval.allowed.len();
    stage != Stage::Assign || class.global_priority || is_long || !assignment.is_local(id)
}

/// Whether a copy connects the interval `id` to a fixed or assigned register.
#[inline]
pub(crate) fn has_known_hint(assignment: &Assignment, id: IntervalId) -> bool {
    assignment
        .intervals
        .affinities(id)
        .iter()
        .any(|affinity| assignment.find_copy_related_reg(affinity).is_some())
}

impl PriorityAdvisor for LargestFirst {
    #[inline]
    fn priority(&self, assignment: &Assignment, Candidate { id, stage }: Candidate) -> u32 {
        let (function, interval) = (assignment.analyses.function, &assignment.intervals[id]);
        if stage == Stage::Split {
            return if self.split_by_spill_cost {
                // Non-negative floats are ordered as their bit patterns are.
                compute_interval_spill_cost(assignment, id).to_bits()
            } else {
                compute_size_priority(assignment, id)
            };
        }
        let class = assignment.analyses.target.class(function.vreg_classes()[interval.vreg]);
        let span = assignment.intervals.span(id);
        let is_global = is_global(assignment, id, stage, self.reverse_local);
        let low_bits = match (is_global, self.reverse_local) {
            (true, _) => interval.size,
            (false, true) => span.end.raw(),
            (false, false) => function.end().raw() - span.start.raw(),
        };
        u32::from(has_known_hint(assignment, id)) << 31
            | u32::from(is_global) << 30
            | u32::from(class.priority.min(31)) << SIZE_BITS
            | low_bits.min((1 << SIZE_BITS) - 1)
    }
}

/// The order of `pricing=model`: as [`LargestFirst`], but a global interval that is live across a call counts as one
/// with a known hint. It has few registers to choose from, and a spill plan may leave none of those spare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConstrainedFirst(pub LargestFirst);

impl PriorityAdvisor for ConstrainedFirst {
    fn priority(&self, assignment: &Assignment, candidate: Candidate) -> u32 {
        let priority = self.0.priority(assignment, candidate);
        let is_global_without_hint = candidate.stage != Stage::Split && priority >> 30 == 1;
        priority | u32::from(is_global_without_hint && crosses_call(assignment, candidate.id)) << 31
    }
}

/// Whether the interval `id` is live where a call clobbers registers.
#[inline]
pub(crate) fn crosses_call(assignment: &Assignment, id: IntervalId) -> bool {
    assignment.intervals.segments(id).iter().any(|&segment| assignment.matrix.has_call_in(segment))
}
