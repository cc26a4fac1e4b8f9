//! A log of tentative reassignments, so that a search can roll them back.

use alloc_core::{Assignment, IntervalId, PReg};

/// The intervals that a search has moved, each with its register before the search. An interval appears once.
#[derive(Default)]
pub(crate) struct UndoLog {
    entries: Vec<(IntervalId, Option<PReg>)>,
}

impl UndoLog {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The interval that was logged at `position`.
    #[inline]
    pub fn get(&self, position: usize) -> Option<IntervalId> {
        self.entries.get(position).map(|&(id, _)| id)
    }

    #[inline]
    pub fn contains(&self, id: IntervalId) -> bool {
        self.entries.iter().any(|&(logged, _)| logged == id)
    }

    /// Logs the register of `id`, if it has one, and unassigns it.
    #[inline]
    pub fn unassign(&mut self, assignment: &mut Assignment, id: IntervalId) {
        debug_assert!(!self.contains(id), "{id:?} is moved twice");
        self.entries.push((id, assignment.unassign(id)));
    }

    /// Restores the registers of the intervals that were logged from `position` on.
    pub fn roll_back(&mut self, assignment: &mut Assignment, position: usize) {
        // An interval's old register may be held by another logged interval, so all are unassigned first.
        for &(id, _) in &self.entries[position..] {
            assignment.unassign(id);
        }
        for (id, reg) in self.entries.drain(position..) {
            reg.into_iter().for_each(|reg| assignment.assign(id, reg));
        }
    }

    /// Accepts all moves and empties the log. Yields each interval with its old register.
    pub fn commit(&mut self) -> impl Iterator<Item = (IntervalId, Option<PReg>)> {
        self.entries.drain(..)
    }
}
