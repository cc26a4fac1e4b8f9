//! Spill weights: the cost of spilling an interval, divided by its size.
//!
//! Eviction compares weights, so that a register goes to the interval that saves the most per program point.
//! There are two estimates of the cost: the cost model's
//! ([`compute_interval_spill_cost`](crate::costs::compute_interval_spill_cost)), and LLVM's count of accesses
//! ([`compute_access_cost`]). A weight is an average over the whole interval, so it does not show where in the
//! interval the register is needed. Splitting addresses that.

use alloc_core::intervals::{Use, UseFlags, covers};
use alloc_core::{Assignment, IntervalId};

use crate::costs::count_accesses;

/// Estimates the cost of spilling an interval: the numerator of its spill weight.
pub(crate) type SpillCostEstimator = fn(&Assignment, IntervalId) -> f32;

/// Added to every size, so that the weight of a short interval depends mainly on its uses.
const SIZE_BIAS: f32 = 50.0;
/// The factor for a def that is likely to update a loop's induction variable.
const INDUCTION_FACTOR: f32 = 3.0;
/// The factor for an interval with a copy affinity, which only breaks ties.
const HINT_FACTOR: f32 = 1.01;
/// The factor for a rematerializable interval.
const REMAT_FACTOR: f32 = 0.5;
/// The maximum number of successors that are tested for a loop exit. A computed goto can have thousands.
const MAX_SUCCESSORS: usize = 16;

/// Returns the spill weight of an interval of `size` points whose spill cost is `cost`.
#[inline]
pub(crate) fn normalize_weight(cost: f32, size: u32) -> f32 {
    cost / (size as f32 + SIZE_BIAS)
}

/// Returns LLVM's estimate of the spill cost of `id`: the total frequency of its reads, writes and split
/// copies, with factors for induction variables, hints and rematerialization.
pub(crate) fn compute_access_cost(assignment: &Assignment, id: IntervalId) -> f32 {
    let (intervals, costs) = (&assignment.intervals, assignment.analyses.target.costs());
    let (uses, affinities) = (intervals.uses(id), intervals.affinities(id));
    if let [def, last] = uses
        && !def.reads()
        && last.inst == def.inst + 1
        && intervals[id].size <= 3
    {
        // The def is adjacent to the only use, so spilling would not shorten the interval.
        return f32::MAX;
    }
    let compute_use_cost = |use_site: &Use| {
        let is_induction = use_site.writes() && is_induction_update(assignment, id, use_site);
        let factor = if is_induction { INDUCTION_FACTOR } else { 1.0 };
        if use_site.flags.contains(UseFlags::UNDEFINES) {
            0.0
        } else {
            count_accesses(use_site) * factor * use_site.frequency
        }
    };
    let vreg = intervals[id].vreg;
    let split_copy_frequencies = affinities
        .iter()
        .filter(|affinity| affinity.is_split_copy_of(vreg))
        .map(|affinity| affinity.cost / costs.copy.max(f32::MIN_POSITIVE));
    let hint_factor = if affinities.is_empty() { 1.0 } else { HINT_FACTOR };
    let can_remat = assignment.find_remat(vreg).is_some() || assignment.estimate_remat_cost(id).is_some();
    let remat_factor = if can_remat { REMAT_FACTOR } else { 1.0 };
    (uses.iter().map(compute_use_cost).sum::<f32>() + split_copy_frequencies.sum::<f32>())
        * hint_factor
        * remat_factor
}

/// Whether `def` is in an exiting block of its loop, and the interval `id` is live out of that block.
fn is_induction_update(assignment: &Assignment, id: IntervalId, def: &Use) -> bool {
    let (function, loops) = (assignment.analyses.function, assignment.analyses.loops);
    loops.innermost(def.block).is_some_and(|loop_id| {
        function.succs(def.block).take(MAX_SUCCESSORS).any(|succ| !loops.contains(loop_id, succ))
            && covers(assignment.intervals.segments(id), function.blocks()[def.block].end() - 1)
    })
}
