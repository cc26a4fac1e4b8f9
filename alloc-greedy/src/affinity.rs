//! Which of an assigned interval's copies are coalesced, and which are not.

use alloc_core::intervals::CopyAffinity;
use alloc_core::{Assignment, IntervalId, OrderIndex};

/// Returns the index, in its allocation order, of the register that `id` is assigned.
#[inline]
pub(crate) fn find_assigned_index(assignment: &Assignment, id: IntervalId) -> Option<OrderIndex> {
    assignment.order(id).rank(assignment.map.reg(id)?)
}

/// The affinities of `id` that another register would coalesce, each with that register. An unassigned
/// interval has none.
#[inline]
pub(crate) fn iter_broken_affinities<'a>(
    assignment: &'a Assignment,
    id: IntervalId,
) -> impl Iterator<Item = (&'a CopyAffinity, OrderIndex)> {
    let affinities = assignment.intervals.affinities(id);
    let assigned = if affinities.is_empty() { None } else { find_assigned_index(assignment, id) };
    assigned
        .map_or(&[][..], |_| affinities)
        .iter()
        .filter_map(move |affinity| Some((affinity, assignment.find_coalescing_index(id, affinity)?)))
        .filter(move |&(_, index)| Some(index) != assigned)
}

/// Returns the total cost of the copies in [`iter_broken_affinities`].
#[inline]
pub(crate) fn compute_broken_cost(assignment: &Assignment, id: IntervalId) -> f32 {
    iter_broken_affinities(assignment, id).map(|(affinity, _)| affinity.cost).sum()
}

/// The affinities of `id` that are coalesced if it has the register `index`.
#[inline]
pub(crate) fn iter_coalesced_affinities<'a>(
    assignment: &'a Assignment,
    id: IntervalId,
    index: OrderIndex,
) -> impl Iterator<Item = &'a CopyAffinity> {
    let affinities = assignment.intervals.affinities(id).iter();
    affinities.filter(move |affinity| assignment.find_coalescing_index(id, affinity) == Some(index))
}
