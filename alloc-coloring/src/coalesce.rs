//! Conservative coalescing: merges the operands of a copy if that cannot make the graph harder to color.
//!
//! Briggs's test accepts a merged node with fewer neighbors of significant degree than registers. George's
//! accepts merging `b` into `a` if each neighbor of `b` has insignificant degree or is a neighbor of `a`
//! already; with a candidate set per node, `b` must also allow every candidate of `a`. A copy of a physical
//! register takes George's test, with that register as `a`.

use alloc_core::{Assignment, IntervalId, OrderIndex, PReg, RegSet};

use crate::Coalescing;
use crate::graph::{CopyPartner, Graph};

impl Graph {
    /// Tests the copy at `index`, and coalesces it if it passes. Returns the node that results from a merge.
    pub fn try_coalesce(
        &mut self,
        assignment: &Assignment,
        test: Coalescing,
        index: u32,
    ) -> Option<IntervalId> {
        self.copy_worklist.remove(index);
        let copy = self.copies[index as usize];
        let a = self.groups.get_representative(copy.node);
        let b = match copy.partner {
            CopyPartner::Node(other) => self.groups.get_representative(other),
            CopyPartner::Precolored(reg_index) => {
                self.try_precolor(assignment, test, index, a, reg_index);
                return None;
            }
        };
        let (target, intervals) = (assignment.analyses.target, &*assignment.intervals);
        let candidates = self.nodes[a].candidates & self.nodes[b].candidates;
        let is_constrained =
            intervals[a].class != intervals[b].class || candidates.is_empty() || self.edges.has_edge(a, b);
        if a == b || is_constrained {
            self.coalesced_count += u64::from(a == b);
            self.remove_copy(index);
        } else if self.is_merge_safe(test, a, b, candidates) {
            self.remove_copy(index);
            if self.groups.try_merge(target, intervals, a, b) {
                self.merge_nodes(a, b, candidates);
                return Some(a);
            }
        }
        None
    }

    fn is_merge_safe(&self, test: Coalescing, a: IntervalId, b: IntervalId, candidates: RegSet) -> bool {
        let passes_george = || self.passes_george_test(a, b) || self.passes_george_test(b, a);
        match test {
            Coalescing::None => false,
            Coalescing::Briggs => self.passes_briggs_test(a, b, candidates),
            Coalescing::George => passes_george(),
            Coalescing::Both => passes_george() || self.passes_briggs_test(a, b, candidates),
            Coalescing::Aggressive => true,
        }
    }

    fn passes_briggs_test(&self, a: IntervalId, b: IntervalId, candidates: RegSet) -> bool {
        // A common neighbor loses one edge in the merge.
        let remains_significant = |&id: &IntervalId| {
            let is_common = self.edges.has_edge(a, id) && self.edges.has_edge(b, id);
            self.edges.get_degree(id) - usize::from(is_common) >= self.nodes[id].candidates.len()
        };
        let only_of_b = self.edges.iter_neighbors(b).filter(|&id| !self.edges.has_edge(a, id));
        let mut significant = self.edges.iter_neighbors(a).chain(only_of_b).filter(remains_significant);
        significant.nth(candidates.len() - 1).is_none()
    }

    fn passes_george_test(&self, a: IntervalId, b: IntervalId) -> bool {
        let is_safe = |id| !self.has_significant_degree(id) || self.edges.has_edge(a, id);
        self.nodes[b].candidates.covers(self.nodes[a].candidates) && self.edges.iter_neighbors(b).all(is_safe)
    }

    fn merge_nodes(&mut self, a: IntervalId, b: IntervalId, candidates: RegSet) {
        let common = Vec::from_iter(self.edges.iter_neighbors(b).filter(|&id| self.edges.has_edge(a, id)));
        self.edges.merge_nodes(a, b);
        let merged = std::mem::take(&mut self.nodes[b]);
        let node = &mut self.nodes[a];
        node.candidates = candidates;
        node.spill_cost += merged.spill_cost;
        node.copies |= merged.copies;
        self.copy_worklist |= &node.copies;
        self.coalesced_count += 1;
        self.remaining.remove(b.raw());
        self.classify_node(a);
        self.classify_node(b);
        common.into_iter().for_each(|id| self.update_after_degree_decrease(id));
    }

    /// Tests the copy at `index`, between the node `id` and its register at `reg_index`.
    fn try_precolor(
        &mut self,
        assignment: &Assignment,
        test: Coalescing,
        index: u32,
        id: IntervalId,
        reg_index: OrderIndex,
    ) {
        if !self.nodes[id].candidates.has(reg_index) {
            return self.remove_copy(index);
        }
        let reg = assignment.order(id).reg(reg_index);
        let is_safe = |neighbor| {
            !self.has_significant_degree(neighbor)
                || self.find_aliasing_candidates(assignment, neighbor, reg).is_empty()
        };
        if test != Coalescing::Aggressive && !self.edges.iter_neighbors(id).all(is_safe) {
            return;
        }
        // The node's copies to other nodes become copies between those and the physical register.
        for copy_index in std::mem::take(&mut self.nodes[id].copies) {
            let copy = &mut self.copies[copy_index as usize];
            let ends = if let CopyPartner::Node(other) = copy.partner { [copy.node, other] } else { [id; 2] };
            let other = ends.into_iter().find(|&end| self.groups.get_representative(end) != id);
            match other.and_then(|other| Some((other, assignment.order(other).rank(reg)?))) {
                Some((other, other_index)) => {
                    (copy.node, copy.partner) = (other, CopyPartner::Precolored(other_index));
                    self.copy_worklist.insert(copy_index);
                }
                None => self.remove_copy(copy_index),
            }
        }
        self.coalesced_count += 1;
        self.precolored.push((id, reg_index));
        let neighbors = Vec::from_iter(self.edges.iter_neighbors(id));
        for &neighbor in &neighbors {
            let aliasing = self.find_aliasing_candidates(assignment, neighbor, reg);
            self.nodes[neighbor].candidates &= !aliasing;
        }
        self.remove_node(id);
        neighbors.into_iter().for_each(|neighbor| self.classify_node(neighbor));
    }

    fn find_aliasing_candidates(&self, assignment: &Assignment, id: IntervalId, reg: PReg) -> RegSet {
        let (target, order) = (assignment.analyses.target, assignment.order(id));
        self.nodes[id].candidates.iter().filter(|&index| target.overlap(order.reg(index), reg)).collect()
    }
}
