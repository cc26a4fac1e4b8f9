//! Minimum s-t cuts, for problems that label each node with one of two choices.
//!
//! Store placement and region splitting minimize a sum of per-node costs and of costs for edges whose ends
//! are labeled differently. That is a minimum cut. The source and sink are implicit: their arcs are folded
//! into each node's excess.
//!
//! [`FlowNetwork::solve`] first eliminates nodes by series and parallel reductions, which remove almost all
//! of a typical control-flow graph in linear time. It then runs highest-label push-relabel, with periodic
//! global relabeling, on the remaining nodes. It computes only a preflow, so it gives the cut but not a
//! maximum flow. Capacities must not be negative, and solving consumes them.

mod reduce;

use std::ops::Range;

use oxc_index::IndexVec;

use crate::define_ids;

define_ids! {
    /// A node of a [`FlowNetwork`].
    Node(u32) = "n{}";
    /// An arc of the residual graph.
    ArcId(u32) = "arc{}";
}

/// An effectively infinite capacity.
pub const UNCUTTABLE: f64 = 1e30;

const NO_ARC: ArcId = ArcId::from_raw_unchecked(u32::MAX);
const NO_NODE: Node = Node::from_raw_unchecked(u32::MAX);
const UNREACHABLE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct NodeState {
    /// If positive, the excess flow. If negative, the residual capacity to the sink.
    excess: f64,
    first_arc: ArcId,
    /// A lower bound on the distance to a node with residual capacity to the sink.
    height: u32,
    next_active: Node,
    /// The number of arcs to nodes that are not removed.
    degree: u32,
    is_removed: bool,
    /// The index of its first arc in `FlowNetwork::remaining_arcs`.
    first_remaining_arc: u32,
}

impl NodeState {
    #[inline]
    fn remaining_arcs(&self) -> Range<usize> {
        self.first_remaining_arc as usize..(self.first_remaining_arc + self.degree) as usize
    }
}

/// An arc of the residual graph. Its index differs from that of its reverse in the lowest bit.
#[derive(Clone, Copy, Debug)]
struct Arc {
    to: Node,
    next: ArcId,
    residual: f64,
}

/// A directed graph with a source and a sink. The cost of a cut is the total capacity of the arcs from its
/// source side to its sink side.
///
/// ```
/// use alloc_core::min_cut::FlowNetwork;
///
/// // source -5-> a -1-> b -3-> sink
/// let mut network = FlowNetwork::default();
/// let (a, b) = (network.add_node(), network.add_node());
/// network.add_supply(a, 5.0);
/// network.add_arcs(a, b, 1.0, 0.0);
/// network.add_demand(b, 3.0);
/// network.solve();
/// assert!(!network.is_on_sink_side(a) && network.is_on_sink_side(b));
/// ```
#[derive(Debug, Default)]
pub struct FlowNetwork {
    nodes: IndexVec<Node, NodeState>,
    arcs: IndexVec<ArcId, Arc>,
    /// The nodes with excess, in a list for each height.
    active: Vec<Node>,
    queue: Vec<Node>,
    removed: Vec<reduce::RemovedNode>,
    /// The nodes that the reductions did not remove.
    remaining_nodes: Vec<Node>,
    /// Their arcs, contiguous for each node. In a dense network, traversing the linked lists would miss the
    /// cache.
    remaining_arcs: Vec<ArcId>,
}

impl FlowNetwork {
    /// Removes all nodes and arcs, retaining the buffers.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.arcs.clear();
    }

    /// Adds a node with no arcs.
    #[inline]
    pub fn add_node(&mut self) -> Node {
        self.nodes.push(NodeState {
            excess: 0.0,
            first_arc: NO_ARC,
            height: UNREACHABLE,
            next_active: NO_NODE,
            degree: 0,
            is_removed: false,
            first_remaining_arc: 0,
        })
    }

    /// The head and the residual capacity of each arc from `node`.
    #[inline]
    pub fn iter_neighbors(&self, node: Node) -> impl Iterator<Item = (Node, f64)> {
        let arcs =
            std::iter::successors(self.arcs.get(self.nodes[node].first_arc), |arc| self.arcs.get(arc.next));
        arcs.map(|arc| (arc.to, arc.residual))
    }

    /// Adds an arc of capacity `forward` from `from` to a different node `to`, and one of capacity `backward`
    /// in the opposite direction.
    #[inline]
    pub fn add_arcs(&mut self, from: Node, to: Node, forward: f64, backward: f64) {
        for (from, to, residual) in [(from, to, forward), (to, from, backward)] {
            let node = &mut self.nodes[from];
            node.first_arc = self.arcs.push(Arc { to, next: node.first_arc, residual });
            node.degree += 1;
        }
    }

    /// Adds an arc from the source: the cost of `node` being on the sink side.
    #[inline]
    pub fn add_supply(&mut self, node: Node, capacity: f64) {
        self.nodes[node].excess += capacity;
    }

    /// Adds an arc to the sink: the cost of `node` being on the source side.
    #[inline]
    pub fn add_demand(&mut self, node: Node, capacity: f64) {
        self.nodes[node].excess -= capacity;
    }

    /// Finds the minimum cut that has the smallest sink side.
    pub fn solve(&mut self) {
        if self.reduce() {
            while let Some(work) = self.relabel_globally() {
                self.push_flow(2 + work / 6);
            }
        }
        self.label_removed_nodes();
    }

    /// Whether `node` is on the sink side of the cut that [`solve`](Self::solve) computed.
    #[inline]
    pub fn is_on_sink_side(&self, node: Node) -> bool {
        self.nodes[node].height != UNREACHABLE
    }

    /// Sets each height to the exact distance, by breadth-first search. Returns the number of nodes and arcs
    /// visited, or `None` if no excess can reach the sink.
    fn relabel_globally(&mut self) -> Option<usize> {
        self.queue.clear();
        for &id in &self.remaining_nodes {
            let node = &mut self.nodes[id];
            node.height = UNREACHABLE;
            if node.excess < 0.0 {
                node.height = 0;
                self.queue.push(id);
            }
        }
        let (mut next, mut work, mut any_excess) = (0, 0, false);
        while let Some(&node) = self.queue.get(next) {
            next += 1;
            let NodeState { height, excess, degree, .. } = self.nodes[node];
            any_excess |= excess > 0.0;
            work += 1 + degree as usize;
            for &arc in &self.remaining_arcs[self.nodes[node].remaining_arcs()] {
                let to = self.arcs[arc].to;
                if self.nodes[to].height == UNREACHABLE && self.arcs[get_reverse(arc)].residual > 0.0 {
                    self.nodes[to].height = height + 1;
                    self.queue.push(to);
                }
            }
        }
        any_excess.then_some(work)
    }

    /// Discharges active nodes, highest first, until none is left or relabeling has scanned `scan_budget`
    /// arcs.
    fn push_flow(&mut self, mut scan_budget: usize) {
        self.active.clear();
        self.active.resize(self.queue.len() + 1, NO_NODE);
        let mut max_height = 0;
        for index in 0..self.queue.len() {
            let node = self.queue[index];
            if self.nodes[node].excess > 0.0 {
                max_height = self.activate(node);
            }
        }
        loop {
            while max_height > 0 && self.active[max_height] == NO_NODE {
                max_height -= 1;
            }
            let node = self.active[max_height];
            if node == NO_NODE || scan_budget == 0 {
                return;
            }
            self.active[max_height] = self.nodes[node].next_active;
            let (min_height, scanned_count) = self.discharge(node);
            if self.nodes[node].excess > 0.0 {
                scan_budget = scan_budget.saturating_sub(scanned_count + 1);
                self.nodes[node].height = min_height.saturating_add(1);
                if (self.nodes[node].height as usize) < self.active.len() {
                    max_height = self.activate(node);
                } else {
                    self.nodes[node].height = UNREACHABLE;
                }
            }
        }
    }

    #[inline]
    fn activate(&mut self, node: Node) -> usize {
        let height = self.nodes[node].height as usize;
        self.nodes[node].next_active = std::mem::replace(&mut self.active[height], node);
        height
    }

    /// Pushes the excess of `node` along admissible arcs. Returns the minimum height among its other residual
    /// neighbors, and the number of arcs scanned.
    #[inline]
    fn discharge(&mut self, node: Node) -> (u32, usize) {
        let NodeState { mut excess, height, .. } = self.nodes[node];
        let (mut min_height, mut scanned_count) = (UNREACHABLE, 0);
        for arc_index in self.nodes[node].remaining_arcs() {
            if excess <= 0.0 {
                break;
            }
            let arc = self.remaining_arcs[arc_index];
            let Arc { to, residual, .. } = self.arcs[arc];
            if residual > 0.0 && self.nodes[to].height < height {
                let (amount, previous_excess) = (excess.min(residual), self.nodes[to].excess);
                excess -= amount;
                self.arcs[arc].residual -= amount;
                self.arcs[get_reverse(arc)].residual += amount;
                self.add_supply(to, amount);
                if previous_excess <= 0.0 && self.nodes[to].excess > 0.0 {
                    self.activate(to);
                }
            } else if residual > 0.0 {
                min_height = min_height.min(self.nodes[to].height);
            }
            scanned_count += 1;
        }
        self.nodes[node].excess = excess;
        (min_height, scanned_count)
    }
}

#[inline]
fn get_reverse(arc: ArcId) -> ArcId {
    ArcId::from_raw(arc.raw() ^ 1)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn finds_the_minimum_cut_with_the_smallest_sink_side() {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
        let mut network = FlowNetwork::default();
        for _ in 0..2000 {
            let (count, sparsity) = (rng.random_range(1..9), rng.random_range(1..40));
            let mut amount = |sparsity: i32| f64::from(rng.random_range(-sparsity..6).max(0));
            let terminals: Vec<_> = (0..count).map(|_| (amount(4), amount(4))).collect();
            let arcs: Vec<_> =
                (0..count * count).map(|pair| (pair / count, pair % count, amount(sparsity))).collect();
            let compute_cut_cost = |sink_side: u32| {
                let is_on_sink_side = |node: usize| sink_side >> node & 1 == 1;
                let ends = (0..count)
                    .map(|node| if is_on_sink_side(node) { terminals[node].0 } else { terminals[node].1 });
                ends.chain(
                    arcs.iter()
                        .filter(|arc| !is_on_sink_side(arc.0) && is_on_sink_side(arc.1))
                        .map(|arc| arc.2),
                )
                .sum::<f64>()
            };
            let expected = (0..1u32 << count)
                .min_by_key(|&side| (compute_cut_cost(side) as u32, side.count_ones()))
                .unwrap();

            network.clear();
            for &(supply, demand) in &terminals {
                let node = network.add_node();
                network.add_supply(node, supply);
                network.add_demand(node, demand);
            }
            for &(from, to, capacity) in arcs.iter().filter(|arc| arc.0 != arc.1 && arc.2 > 0.0) {
                network.add_arcs(Node::new(from), Node::new(to), capacity, 0.0);
            }
            network.solve();
            assert!(
                (0..count)
                    .all(|node| network.is_on_sink_side(Node::new(node)) == (expected >> node & 1 == 1))
            );
        }
    }
}
