//! The priority queue of intervals.

use std::collections::BinaryHeap;

use alloc_core::IntervalId;

/// Yields intervals by decreasing priority, and on a tie by increasing id.
///
/// Most intervals are known at the start, and sorting those once is faster than a heap.
#[derive(Debug, Default)]
pub(crate) struct Queue {
    initial: Vec<u64>,
    added: BinaryHeap<u64>,
}

#[inline]
fn encode_key(priority: u32, id: IntervalId) -> u64 {
    u64::from(priority) << 32 | u64::from(!id.raw())
}

impl Queue {
    /// Replaces the contents by `entries`, each a priority and an interval.
    #[inline]
    pub fn reset(&mut self, entries: impl IntoIterator<Item = (u32, IntervalId)>) {
        self.added.clear();
        self.initial.clear();
        self.initial.extend(entries.into_iter().map(|(priority, id)| encode_key(priority, id)));
        self.initial.sort_unstable();
    }

    pub fn is_empty(&self) -> bool {
        self.initial.is_empty() && self.added.is_empty()
    }

    #[inline]
    pub fn push(&mut self, priority: u32, id: IntervalId) {
        self.added.push(encode_key(priority, id));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<IntervalId> {
        let key = if self.initial.last() > self.added.peek() { self.initial.pop() } else { self.added.pop() };
        key.map(|key| IntervalId::from_raw(!(key as u32)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_initial_and_added_intervals_by_priority_and_then_id() {
        let mut queue = Queue::default();
        queue.reset([(5, 2), (9, 3), (5, 0)].map(|(priority, id)| (priority, IntervalId::new(id))));
        queue.push(5, IntervalId::new(1));
        queue.push(u32::MAX, IntervalId::new(4));
        let order = Vec::from_iter(std::iter::from_fn(|| queue.pop()).map(IntervalId::index));
        assert_eq!(order, [4, 3, 0, 1, 2]);
    }
}
