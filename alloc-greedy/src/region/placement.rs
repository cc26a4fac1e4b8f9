//! Spill placement: selecting the edge bundles at which a value is inside the region.
//!
//! Each node has a cost for each side, and each edge has a cost if its nodes are on different sides. Edge costs
//! are not negative, so a minimum s-t cut minimizes the total exactly ([`MinCutPlacement`]). LLVM instead
//! iterates a Hopfield network to a fixed point ([`HopfieldPlacement`]), which can be a local minimum.

use alloc_core::IndexVec;
use alloc_core::min_cut::{FlowNetwork, Node, UNCUTTABLE};

use crate::costs::PerSide;

/// Decides at which edge bundles a value is inside a region. Any result is safe: one of infinite cost only
/// causes the region to be rejected.
pub trait SpillPlacement: Send + Sync {
    /// Sets `inside`, which is initially all false, for the nodes in the region. `network` is a scratch buffer.
    fn place(&self, problem: &PlacementProblem, network: &mut FlowNetwork, inside: &mut IndexVec<Node, bool>);
}

/// A graph with a node for each edge bundle near the value's uses. Costs may be infinite.
#[derive(Debug, Default)]
pub struct PlacementProblem {
    /// The bias of each node: its cost on each side, independent of the other nodes.
    pub nodes: IndexVec<Node, PerSide<f32>>,
    /// The edges between the nodes.
    pub couplings: Vec<BundleEdge>,
}

/// A block or a CFG edge along which the value flows from one node to another.
#[derive(Clone, Copy, Debug)]
pub struct BundleEdge {
    /// The node that the value comes from.
    pub from: Node,
    /// The node that the value goes to.
    pub to: Node,
    /// The transition cost if the nodes are on different sides, indexed by the side of `to`.
    pub switches: PerSide<f32>,
}

impl PlacementProblem {
    /// Returns the total cost if the region consists of the nodes for which `inside` is true.
    ///
    /// # Panics
    /// If `inside` does not have one entry per node.
    pub fn cost(&self, inside: &IndexVec<Node, bool>) -> f32 {
        assert_eq!(inside.len(), self.nodes.len(), "`inside` must have one entry per node");
        let nodes = self.nodes.iter().zip(inside).map(|(costs, &inside)| costs[inside]);
        let cut = self.couplings.iter().filter(|edge| inside[edge.from] != inside[edge.to]);
        nodes.chain(cut.map(|edge| edge.switches[inside[edge.to]])).sum()
    }
}

/// Finds a placement of minimum cost by a minimum cut. Of several, it returns the smallest region.
#[derive(Clone, Copy, Debug)]
pub struct MinCutPlacement;

impl SpillPlacement for MinCutPlacement {
    fn place(
        &self,
        problem: &PlacementProblem,
        network: &mut FlowNetwork,
        inside: &mut IndexVec<Node, bool>,
    ) {
        let to_capacity = |cost: f32| f64::from(cost).min(UNCUTTABLE);
        network.clear();
        for costs in &problem.nodes {
            let node = network.add_node();
            network.add_supply(node, to_capacity(costs.inside));
            network.add_demand(node, to_capacity(costs.outside));
        }
        for &BundleEdge { from, to, switches } in &problem.couplings {
            network.add_arcs(from, to, to_capacity(switches.inside), to_capacity(switches.outside));
        }
        network.solve();
        for (node, inside) in inside.iter_mut_enumerated() {
            *inside = network.is_on_sink_side(node);
        }
    }
}

/// LLVM's method: each node takes the side that its bias and its decided neighbors favor, until no node
/// changes. The result is a local minimum.
#[derive(Clone, Copy, Debug)]
pub struct HopfieldPlacement;

/// The iteration stops after this many updates per node, even if it has not converged.
const MAX_UPDATES_PER_NODE: usize = 10;

impl SpillPlacement for HopfieldPlacement {
    fn place(
        &self,
        problem: &PlacementProblem,
        network: &mut FlowNetwork,
        inside: &mut IndexVec<Node, bool>,
    ) {
        let node_count = problem.nodes.len();
        network.clear();
        for _ in 0..node_count {
            network.add_node();
        }
        for &BundleEdge { from, to, switches } in &problem.couplings {
            let weight = f64::from(switches.inside + switches.outside).min(UNCUTTABLE) / 2.0;
            network.add_arcs(from, to, weight, weight);
        }

        // Each node has an input and an output of -1 (outside), 0 (undecided) or 1 (inside). Its input is its
        // bias plus the weighted outputs of its neighbors.
        let mut states: IndexVec<Node, (f64, i8)> =
            problem.nodes.iter().map(|costs| (f64::from(costs.outside - costs.inside), 0)).collect();
        let mut pending: Vec<Node> = problem.nodes.indices().rev().collect();
        // During the iteration, `inside` marks the nodes that are in `pending`.
        inside.raw.fill(true);
        let mut remaining_updates = MAX_UPDATES_PER_NODE * node_count;
        while let Some(node) = pending.pop().filter(|_| remaining_updates > 0) {
            inside[node] = false;
            let (input, old_output) = states[node];
            let output = i8::from(input > DECISION_THRESHOLD) - i8::from(input < -DECISION_THRESHOLD);
            if output == old_output {
                continue;
            }
            (states[node].1, remaining_updates) = (output, remaining_updates - 1);
            for (other, weight) in network.iter_neighbors(node) {
                states[other].0 += weight * f64::from(output - old_output);
                if (states[other].1 != output) & !inside[other] {
                    inside[other] = true;
                    pending.push(other);
                }
            }
        }
        for (inside, (_, output)) in inside.iter_mut().zip(states) {
            *inside = output > 0;
        }
    }
}

/// A node stays undecided if the magnitude of its input is below this fraction of the entry frequency.
const DECISION_THRESHOLD: f64 = 1.0 / 8192.0;
