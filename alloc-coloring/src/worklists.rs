//! The main loop of iterated register coalescing, which empties the graph.
//!
//! It takes the first step that applies: *simplify* a node of insignificant degree that has no copies,
//! *coalesce* a copy, *freeze* the copies of a node of insignificant degree, or remove a *potential spill*.
//! Simplifying lowers degrees, so a copy that failed its test is tested again when the degree of one of its
//! nodes, or of one of their neighbors, becomes insignificant.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use alloc_core::{Assignment, IntervalId};

use crate::Config;
use crate::graph::{CopyPartner, Graph};

/// A node that was removed from the graph.
#[derive(Clone, Copy)]
pub(crate) struct StackEntry {
    pub node: IntervalId,
    pub is_potential_spill: bool,
}

/// The nodes by increasing [`Graph::compute_spill_priority`]. An entry may be out of date.
type SpillQueue = BinaryHeap<Reverse<(u32, IntervalId)>>;

impl Graph {
    /// Removes every node, and returns those that are neither merged nor precolored, in order of removal.
    pub fn reduce(&mut self, assignment: &Assignment, config: &Config) -> Vec<StackEntry> {
        let ids = self.remaining.iter().map(IntervalId::from_raw);
        let mut spill_queue: SpillQueue =
            ids.map(|id| Reverse((self.compute_spill_priority(id), id))).collect();
        let mut stack = Vec::new();
        loop {
            if let Some(node) = self.simplify_worklist.min().map(IntervalId::from_raw) {
                self.remove_node(node);
                stack.push(StackEntry { node, is_potential_spill: false });
            } else if let Some(copy) = self.copy_worklist.min() {
                let merged = self.try_coalesce(assignment, config.coalescing, copy);
                spill_queue.extend(merged.map(|id| Reverse((self.compute_spill_priority(id), id))));
            } else if let Some(node) = self.find_node_to_freeze() {
                self.freeze_copies(node);
            } else if let Some(node) = self.pop_potential_spill(&mut spill_queue) {
                self.freeze_copies(node);
                self.remove_node(node);
                stack.push(StackEntry { node, is_potential_spill: true });
            } else {
                assert!(self.remaining.is_empty(), "nodes {:?} are in no worklist", self.remaining);
                return stack;
            }
        }
    }

    /// Chaitin's spill cost per neighbor, as bits that sort like the non-negative number.
    fn compute_spill_priority(&self, id: IntervalId) -> u32 {
        (self.nodes[id].spill_cost / self.edges.get_degree(id).max(1) as f32).to_bits()
    }

    /// A priority only rises until its node is merged, so an outdated entry is requeued when it is reached.
    fn pop_potential_spill(&self, queue: &mut SpillQueue) -> Option<IntervalId> {
        while let Some(Reverse((queued_priority, id))) = queue.pop() {
            if self.remaining.contains(id.raw()) {
                let priority = self.compute_spill_priority(id);
                if priority <= queued_priority {
                    return Some(id);
                }
                queue.push(Reverse((priority, id)));
            }
        }
        None
    }

    /// Of the first few nodes of the freeze worklist, the one whose most expensive copy is the cheapest.
    fn find_node_to_freeze(&self) -> Option<IntervalId> {
        const MAX_CANDIDATES: usize = 64;
        let candidates = self.freeze_worklist.iter().take(MAX_CANDIDATES).map(IntervalId::from_raw);
        candidates.max_by_key(|&id| self.nodes[id].copies.min())
    }

    /// Removes `id`, which has no copies, and its edges.
    pub fn remove_node(&mut self, id: IntervalId) {
        debug_assert!(self.nodes[id].copies.is_empty(), "{id} is removed with pending copies");
        self.remaining.remove(id.raw());
        self.classify_node(id);
        for neighbor in self.edges.remove_node(id) {
            self.update_after_degree_decrease(neighbor);
        }
    }

    /// If the degree of `id` has just become insignificant, enables the copies whose test that may change.
    pub fn update_after_degree_decrease(&mut self, id: IntervalId) {
        if self.edges.get_degree(id) + 1 == self.nodes[id].candidates.len() {
            for node in self.edges.iter_neighbors(id).chain([id]) {
                self.copy_worklist |= &self.nodes[node].copies;
            }
            self.classify_node(id);
        }
    }

    fn freeze_copies(&mut self, id: IntervalId) {
        for copy in self.nodes[id].copies.clone() {
            self.remove_copy(copy);
        }
    }

    /// Stops considering the copy at `index`: it is coalesced, constrained or frozen.
    pub fn remove_copy(&mut self, index: u32) {
        self.copy_worklist.remove(index);
        let copy = self.copies[index as usize];
        let other = if let CopyPartner::Node(other) = copy.partner { other } else { copy.node };
        for id in [copy.node, other].map(|id| self.groups.get_representative(id)) {
            self.nodes[id].copies.remove(index);
            self.classify_node(id);
        }
    }
}
