//! An interval with its footprint and hints: the argument of each step that looks for a register.

use std::sync::Arc;

use alloc_core::matrix::{Footprint, InterferenceQuery};
use alloc_core::policy::{HintPolicy, Hints};
use alloc_core::{Assignment, IntervalId, OrderIndex, RegSet};

/// An interval that is prepared for queries about many registers. The buffers are reused between intervals.
pub(crate) struct IntervalQuery {
    /// `None` if hints are disabled.
    hint_policy: Option<Arc<dyn HintPolicy>>,
    footprint: Footprint,
    hints: Hints,
}

impl IntervalQuery {
    pub fn new(hint_policy: Option<Arc<dyn HintPolicy>>) -> Self {
        Self { hint_policy, footprint: Footprint::default(), hints: Hints::default() }
    }

    /// Loads the footprint of `id`, and computes its hints from the registers that are assigned now.
    #[inline]
    pub fn load(&mut self, assignment: &Assignment, id: IntervalId) {
        self.footprint.load(assignment.intervals, id);
        match &self.hint_policy {
            Some(policy) => self.hints.load(&**policy, assignment, id),
            None => self.hints.clear(assignment.intervals[id].allowed),
        }
    }

    #[inline]
    pub fn id(&self) -> IntervalId {
        self.footprint.interval()
    }

    #[inline]
    pub fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    #[inline]
    pub fn hints(&self) -> &Hints {
        &self.hints
    }

    /// The hinted registers, best first.
    #[inline]
    pub fn iter_hints(&self) -> impl Iterator<Item = OrderIndex> + Clone {
        self.hints.list().iter().map(|hint| hint.rank)
    }

    /// The hinted registers among `candidates`, and then the others in allocation order.
    #[inline]
    pub fn iter_hints_first(&self, candidates: RegSet) -> impl Iterator<Item = OrderIndex> {
        let unhinted = candidates & !self.iter_hints().collect::<RegSet>();
        self.iter_hints().filter(move |&index| candidates.has(index)).chain(unhinted.iter())
    }

    /// Returns the best hint among `candidates` that is free, or holds only copies of the same value.
    #[inline]
    pub fn find_free_hint(&self, assignment: &Assignment, candidates: RegSet) -> Option<OrderIndex> {
        self.iter_hints().find(|&index| {
            candidates.has(index)
                && (assignment.first_free(&self.footprint, RegSet::single(index)).is_some()
                    || assignment.interferes_only_with_copies(&self.footprint, index))
        })
    }
}

/// Returns a query for the interference with the interval of `footprint`.
#[inline]
pub(crate) fn query_interference<'a>(
    assignment: &'a Assignment,
    footprint: &'a Footprint,
) -> InterferenceQuery<'a> {
    let (target, order) = (assignment.analyses.target, assignment.order(footprint.interval()));
    InterferenceQuery { matrix: assignment.matrix, target, order, footprint }
}
