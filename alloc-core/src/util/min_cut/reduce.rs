//! Shrinks a flow network without changing its minimum cut.
//!
//! A node with at most two neighbors is replaced by an arc between them (a series reduction), and parallel
//! arcs are merged. A node whose excess or deficit exceeds the capacity of all its arcs is on a known side,
//! and is removed too. After the remaining network is solved, the removed nodes are labeled in reverse order.
//! Two sweeps are made, so the result may not be fully reduced.

use super::{ArcId, FlowNetwork, NO_ARC, Node, UNREACHABLE, get_reverse};

const MAX_ARCS_SEARCHED: u32 = 16;

/// The capacities of the two arcs between a node and a neighbor.
#[derive(Clone, Copy, Debug)]
struct ArcPair {
    neighbor: Node,
    outward: f64,
    inward: f64,
}

/// A removed node. Its side follows from the sides of the neighbors that it had when it was removed.
#[derive(Clone, Copy, Debug)]
pub(super) struct RemovedNode {
    node: Node,
    excess: f64,
    pairs: [ArcPair; 2],
}

impl FlowNetwork {
    /// Reduces the network, and returns whether any node remains.
    pub(super) fn reduce(&mut self) -> bool {
        self.removed.clear();
        self.queue.clear();

        // The first sweep moves excess to the remaining nodes, which may make them removable in the second.
        for _ in 0..2 {
            if self.removed.len() < self.nodes.len() {
                self.sweep_nodes();
            }
        }
        self.remaining_nodes.clear();
        if self.removed.len() < self.nodes.len() {
            self.remaining_nodes.extend(self.nodes.indices().filter(|&node| !self.nodes[node].is_removed));
            self.index_remaining_arcs();
        }
        !self.remaining_nodes.is_empty()
    }

    /// Groups the remaining arcs by tail node, most recently added first.
    fn index_remaining_arcs(&mut self) {
        let mut end = 0;
        for &node in &self.remaining_nodes {
            end += self.nodes[node].degree;
            self.nodes[node].first_remaining_arc = end;
        }
        self.remaining_arcs.resize(end as usize, NO_ARC);
        for arc in self.arcs.indices() {
            if self.is_enabled(arc) & self.is_enabled(get_reverse(arc)) {
                let index = &mut self.nodes[self.arcs[get_reverse(arc)].to].first_remaining_arc;
                *index -= 1;
                self.remaining_arcs[*index as usize] = arc;
            }
        }
    }

    fn sweep_nodes(&mut self) {
        for node in self.nodes.indices().rev() {
            self.try_remove(node);
            while let Some(node) = self.queue.pop() {
                self.try_remove(node);
            }
        }
    }

    #[inline]
    fn try_remove(&mut self, node: Node) {
        let state = &self.nodes[node];
        if state.is_removed {
        } else if state.degree <= 2 {
            self.reduce_series(node);
        } else if state.excess != 0.0 {
            self.try_fix_side(node);
        }
    }

    /// Disables `arc` and its reverse, and queues its head if that now has at most two neighbors.
    #[inline]
    fn disable_arc(&mut self, arc: ArcId) -> ArcPair {
        let pair = ArcPair {
            neighbor: self.arcs[arc].to,
            outward: self.arcs[arc].residual,
            inward: self.arcs[get_reverse(arc)].residual,
        };
        (self.arcs[arc].residual, self.arcs[get_reverse(arc)].residual) = (0.0, 0.0);
        self.nodes[pair.neighbor].degree -= 1;
        if self.nodes[pair.neighbor].degree <= 2 {
            self.queue.push(pair.neighbor);
        }
        pair
    }

    #[inline]
    fn is_enabled(&self, arc: ArcId) -> bool {
        !self.nodes[self.arcs[arc].to].is_removed
    }

    /// Removes a node with at most two neighbors. Pushes its excess to them, and connects them by arcs with
    /// the capacity that remains through it.
    #[inline]
    fn reduce_series(&mut self, node: Node) {
        let mut pairs = [ArcPair { neighbor: node, outward: 0.0, inward: 0.0 }; 2];
        let (mut arc, degree, excess) =
            (self.nodes[node].first_arc, self.nodes[node].degree, self.nodes[node].excess);
        for pair in &mut pairs[..degree as usize] {
            while !self.is_enabled(arc) {
                arc = self.arcs[arc].next;
            }
            (*pair, arc) = (self.disable_arc(arc), self.arcs[arc].next);
        }
        if degree == 2 && pairs[0].neighbor == pairs[1].neighbor {
            let [first, second] = &mut pairs;
            (first.outward, first.inward) = (first.outward + second.outward, first.inward + second.inward);
            *second = ArcPair { neighbor: node, outward: 0.0, inward: 0.0 };
        }
        self.nodes[node].is_removed = true;
        self.removed.push(RemovedNode { node, excess, pairs });

        // A deficit is an excess in the reversed graph.
        let orient = |pair: ArcPair| {
            if excess < 0.0 { ArcPair { outward: pair.inward, inward: pair.outward, ..pair } } else { pair }
        };
        let (a, b, amount) = (orient(pairs[0]), orient(pairs[1]), excess.abs());
        let to_a = amount.min(a.outward);
        let to_b = (amount - to_a).min(b.outward);
        self.nodes[a.neighbor].excess += to_a.copysign(excess);
        self.nodes[b.neighbor].excess += to_b.copysign(excess);
        let a_to_b = (b.outward - to_b).min(amount - to_b + a.inward);
        let b_to_a = (a.outward - to_a).min(amount - to_a + b.inward);
        if b.neighbor != node && a_to_b + b_to_a > 0.0 {
            let (from, to) = if excess < 0.0 { (b.neighbor, a.neighbor) } else { (a.neighbor, b.neighbor) };
            self.merge_arcs(from, to, a_to_b, b_to_a);
        }
    }

    /// Like `add_arcs`, but increases the capacities of an existing pair of arcs if there is one.
    #[inline]
    fn merge_arcs(&mut self, from: Node, to: Node, forward: f64, backward: f64) {
        let (tail, head, outward, inward) = match self.nodes[from].degree <= self.nodes[to].degree {
            true => (from, to, forward, backward),
            false => (to, from, backward, forward),
        };
        // Searching between two high-degree nodes would be slow, and parallel arcs are still correct.
        let arc =
            if self.nodes[tail].degree > MAX_ARCS_SEARCHED { NO_ARC } else { self.find_arc(tail, head) };
        if arc == NO_ARC {
            return self.add_arcs(tail, head, outward, inward);
        }
        self.arcs[arc].residual += outward;
        self.arcs[get_reverse(arc)].residual += inward;
    }

    /// The arc from `tail` to `head`, or `NO_ARC`. Unlinks the disabled arcs that precede it.
    #[inline]
    fn find_arc(&mut self, tail: Node, head: Node) -> ArcId {
        let (mut previous, mut arc) = (NO_ARC, self.nodes[tail].first_arc);
        while arc != NO_ARC && self.arcs[arc].to != head {
            let next = self.arcs[arc].next;
            match (self.is_enabled(arc), previous) {
                (true, _) => previous = arc,
                (false, NO_ARC) => self.nodes[tail].first_arc = next,
                (false, _) => self.arcs[previous].next = next,
            }
            arc = next;
        }
        arc
    }

    /// Removes `node` if its excess or deficit exceeds the total capacity of its arcs, which fixes its side.
    fn try_fix_side(&mut self, node: Node) {
        let (first, excess) = (self.nodes[node].first_arc, self.nodes[node].excess);
        let (mut arc, mut surplus) = (first, excess.abs());
        while arc != NO_ARC && surplus > 0.0 {
            surplus -= self.arcs[if excess > 0.0 { arc } else { get_reverse(arc) }].residual;
            arc = self.arcs[arc].next;
        }
        if surplus <= 0.0 {
            return;
        }
        arc = first;
        while arc != NO_ARC {
            if self.is_enabled(arc) {
                let pair = self.disable_arc(arc);
                self.nodes[pair.neighbor].excess += if excess > 0.0 { pair.outward } else { -pair.inward };
            }
            arc = self.arcs[arc].next;
        }
        self.nodes[node].is_removed = true;
        self.removed.push(RemovedNode {
            node,
            excess,
            pairs: [ArcPair { neighbor: node, outward: 0.0, inward: 0.0 }; 2],
        });
    }

    /// Assigns a side to each removed node, in reverse order of removal.
    pub(super) fn label_removed_nodes(&mut self) {
        for &RemovedNode { node, excess, pairs } in self.removed.iter().rev() {
            let (mut source_side_cost, mut sink_side_cost) = ((-excess).max(0.0), excess.max(0.0));
            for pair in pairs {
                if self.nodes[pair.neighbor].height == UNREACHABLE {
                    sink_side_cost += pair.inward
                } else {
                    source_side_cost += pair.outward
                }
            }
            self.nodes[node].height = if sink_side_cost < source_side_cost { 0 } else { UNREACHABLE };
        }
    }
}
