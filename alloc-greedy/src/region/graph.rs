//! The placement problem under construction, and the mapping between its nodes and edge bundles.

use alloc_core::min_cut::Node;
use alloc_core::{BlockId, IndexVec};

use super::block_solver::BlockCosts;
use super::bundles::Bundle;
use super::placement::{BundleEdge, PlacementProblem};
use crate::costs::PerSide;

#[derive(Default)]
pub(super) struct BundleGraph {
    pub problem: PlacementProblem,
    /// The solution: the side of each node.
    pub is_inside: IndexVec<Node, bool>,
    /// The live-through blocks that are adjacent to a node, in any order and with duplicates.
    pub live_through_blocks: Vec<BlockId>,
    /// The cost that is independent of the solution.
    constant_cost: f32,
    nodes: IndexVec<Bundle, Option<Node>>,
    bundles: IndexVec<Node, Bundle>,
}

impl BundleGraph {
    /// Makes the graph accept the bundles with ids below `id_bound`.
    pub fn reserve_bundles(&mut self, id_bound: usize) {
        self.nodes.resize(self.nodes.len().max(id_bound), None);
    }

    /// Removes all nodes, in time proportional to their number.
    pub fn clear(&mut self) {
        for bundle in self.bundles.drain(..) {
            self.nodes[bundle] = None;
        }
        self.problem.nodes.clear();
        self.problem.couplings.clear();
        self.live_through_blocks.clear();
        self.constant_cost = 0.0;
    }

    #[inline]
    pub fn node_count(&self) -> usize {
        self.bundles.len()
    }

    #[inline]
    pub fn get_node(&self, bundle: Bundle) -> Option<Node> {
        self.nodes[bundle]
    }

    #[inline]
    pub fn get_bundle(&self, node: Node) -> Option<Bundle> {
        self.bundles.get(node).copied()
    }

    #[inline]
    pub fn get_or_add_node(&mut self, bundle: Bundle) -> Node {
        *self.nodes[bundle].get_or_insert_with(|| {
            self.bundles.push(bundle);
            self.problem.nodes.push(PerSide::default())
        })
    }

    /// Whether the solution has `bundle` in the region. A bundle without a node is outside.
    #[inline]
    pub fn is_bundle_inside(&self, bundle: Bundle) -> bool {
        self.nodes[bundle].is_some_and(|node| self.is_inside[node])
    }

    /// Returns the total cost of the solution.
    pub fn compute_cost(&self) -> f32 {
        self.constant_cost + self.problem.cost(&self.is_inside)
    }

    /// Adds the `costs` of a block, as biases of its `entry` and `exit` nodes and an edge between them. With
    /// `are_ends_independent`, `costs` is the sum of a term for each end, and needs no edge.
    #[inline]
    pub fn add_block_costs(
        &mut self,
        entry: Option<Node>,
        exit: Option<Node>,
        costs: BlockCosts,
        are_ends_independent: bool,
    ) {
        let get_entry_costs =
            |exit_side: bool| PerSide { outside: costs.outside[exit_side], inside: costs.inside[exit_side] };
        let (both_outside, both_inside) = (costs.outside.outside, costs.inside.inside);
        let (from, to) = match (entry, exit) {
            (None, None) => return self.constant_cost += both_outside,
            (Some(node), None) => return self.add_bias(node, get_entry_costs(false)),
            (None, Some(node)) => return self.add_bias(node, costs.outside),
            (Some(from), Some(to)) if from == to => {
                return self.add_bias(from, PerSide { outside: both_outside, inside: both_inside });
            }
            (Some(from), Some(to)) => (from, to),
        };
        if are_ends_independent {
            // Each of the two biases includes `both_outside`.
            self.add_bias(from, get_entry_costs(false));
            self.constant_cost -= both_outside;
            return self.add_bias(to, costs.outside);
        }
        // The differences below need finite costs. If one end cannot be on a side, only the other end is free.
        if let Some(side) = [true, false].into_iter().find(|&side| costs[side][side].is_infinite()) {
            let (forced, other, other_costs) = match costs[side][!side].is_infinite() {
                true => (from, to, costs[!side]),
                false => (to, from, get_entry_costs(!side)),
            };
            self.problem.nodes[forced][side] = f32::INFINITY;
            return self.add_bias(other, other_costs);
        }
        // Divide the extra cost of being inside between the two nodes, as evenly as non-negative edge costs allow.
        let (only_entry, only_exit) =
            (costs.inside.outside - both_outside, costs.outside.inside - both_outside);
        let extra_cost = both_inside - both_outside;
        let entry_bias = (extra_cost / 2.0).min(only_entry).max(extra_cost - only_exit);
        let exit_bias = extra_cost - entry_bias;
        self.constant_cost += both_outside + entry_bias.min(0.0) + exit_bias.min(0.0);
        self.add_bias(from, PerSide { outside: (-entry_bias).max(0.0), inside: entry_bias.max(0.0) });
        self.add_bias(to, PerSide { outside: (-exit_bias).max(0.0), inside: exit_bias.max(0.0) });
        let switches =
            PerSide { outside: (only_entry - entry_bias).max(0.0), inside: (only_exit - exit_bias).max(0.0) };
        if switches != PerSide::default() {
            self.problem.couplings.push(BundleEdge { from, to, switches });
        }
    }

    #[inline]
    fn add_bias(&mut self, node: Node, costs: PerSide<f32>) {
        debug_assert!(costs.outside >= 0.0 && costs.inside >= 0.0, "the bias of {node:?} is {costs:?}");
        self.problem.nodes[node].outside += costs.outside;
        self.problem.nodes[node].inside += costs.inside;
    }
}
