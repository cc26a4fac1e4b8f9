//! Region growing: extends the placement problem from the blocks with uses through the live-through blocks.
//!
//! Adding every bundle of a long interval would make each split linear in the function's size. So the nodes are
//! visited in order of creation. A live-through block without interference, or a CFG edge between two bundles,
//! links the node to a neighboring bundle. The neighbor becomes a node too, unless this node is outside in every
//! optimal solution. A bundle that is never added is outside, and its links become biases of their nodes.
//!
//! If the number of nodes is limited, the link with the highest transition cost is followed first, and the
//! solution may be suboptimal. The search fails once it has visited `grow-region-complexity-budget` block ends.

use std::collections::BinaryHeap;

use alloc_core::min_cut::Node;
use alloc_core::{Assignment, BlockId, EdgeId};

use super::bundles::{BlockEnd, Bundle, BundleMember};
use super::constraints::RegionConstraints;
use super::graph::BundleGraph;
use super::placement::BundleEdge;
use crate::costs::PerSide;

/// The relative rounding error that is tolerated in sums of frequencies.
const ROUNDING_TOLERANCE: f32 = 1e-4;
/// The cost of a store on a critical edge, relative to a store of the same frequency in a block. It includes no
/// jump, since the store seldom has to be on the edge itself.
const EDGE_STORE_FACTOR: f32 = 1.5;

/// A live-through block or a CFG edge along which the value flows between a node and a neighboring bundle.
#[derive(Clone, Copy, Debug)]
struct Link {
    neighbor: Bundle,
    /// Whether the value flows from `neighbor` to the node.
    is_incoming: bool,
    transition_costs: PerSide<f32>,
    /// The live-through block, or `None` for a CFG edge.
    block: Option<BlockId>,
}

/// The links and the costs around one node.
#[derive(Debug, Default)]
struct Neighborhood {
    links: Vec<Link>,
    /// The cost of the node being inside that is independent of its neighbors.
    inside_cost: f32,
    /// The transition costs that the node saves by being inside, if all its neighbors are inside.
    max_saving: f32,
}

/// The links to bundles that were not nodes when they were found.
#[derive(Debug, Default)]
struct Frontier {
    links: Vec<(Node, Link)>,
    /// The bits of each link's cost in the high half, and its index in `links` in the low half.
    heap: BinaryHeap<u64>,
}

#[derive(Debug, Default)]
pub(super) struct RegionGrower {
    neighborhood: Neighborhood,
    frontier: Frontier,
}

impl RegionGrower {
    /// Adds at most `max_added_nodes` nodes to `graph`, and the costs around all its nodes. Returns false if
    /// that would visit more than `budget` block ends.
    pub fn try_grow(
        &mut self,
        assignment: &Assignment,
        constraints: &RegionConstraints,
        graph: &mut BundleGraph,
        max_added_nodes: usize,
        mut budget: u32,
    ) -> bool {
        let Self { neighborhood, frontier } = self;
        frontier.links.clear();
        frontier.heap.clear();
        let first_added = graph.problem.nodes.next_idx();
        let max_nodes = first_added.index().saturating_add(max_added_nodes);
        let mut node = Node::new(0);
        while let Some(bundle) =
            graph.get_bundle(node).or_else(|| frontier.add_costliest_neighbor(graph, max_nodes))
        {
            let members = constraints.bundles.members(bundle);
            let Some(remaining_budget) = budget.checked_sub(members.len() as u32) else { return false };
            budget = remaining_budget;
            let bias = graph.problem.nodes[node];
            (neighborhood.inside_cost, neighborhood.max_saving) = (bias.inside, 0.0);
            for member in members {
                neighborhood.add_member(
                    assignment,
                    constraints,
                    bundle,
                    member,
                    &mut graph.live_through_blocks,
                );
            }
            graph.problem.nodes[node].inside = neighborhood.inside_cost;

            // Growing beyond a node is useless if it is outside even when all its neighbors are inside.
            let is_outside = neighborhood.inside_cost.is_infinite()
                || node >= first_added
                    && neighborhood.inside_cost - bias.outside
                        >= neighborhood.max_saving * (1.0 - ROUNDING_TOLERANCE);
            for link in neighborhood.links.drain(..) {
                match graph.get_node(link.neighbor) {
                    // Both nodes find a link, and the later one adds the edge.
                    Some(other) if other > node => {}
                    Some(other) => {
                        let (from, to) = if link.is_incoming { (other, node) } else { (node, other) };
                        let edge = BundleEdge { from, to, switches: link.transition_costs };
                        graph.problem.couplings.extend((other != node).then_some(edge));
                        graph.live_through_blocks.extend(link.block);
                    }
                    None if is_outside => add_outside_neighbor(graph, node, link),
                    None if max_nodes == usize::MAX => _ = graph.get_or_add_node(link.neighbor),
                    None => frontier.push(node, link),
                }
            }
            node += 1;
        }
        debug_assert!(graph.node_count() <= max_nodes, "the region has more than {max_nodes} nodes");
        for &(node, link) in &frontier.links {
            if graph.get_node(link.neighbor).is_none() {
                add_outside_neighbor(graph, node, link);
            }
        }
        true
    }
}

/// Accounts for a `link` from `node` to a bundle that stays outside.
#[inline]
fn add_outside_neighbor(graph: &mut BundleGraph, node: Node, link: Link) {
    graph.problem.nodes[node].inside += link.transition_costs[link.is_incoming];
    graph.live_through_blocks.extend(link.block);
}

impl Frontier {
    #[inline]
    fn push(&mut self, node: Node, link: Link) {
        let cost = link.transition_costs.inside + link.transition_costs.outside;
        self.heap.push(u64::from(cost.to_bits()) << 32 | self.links.len() as u64);
        self.links.push((node, link));
    }

    /// Adds a node for the neighbor behind the costliest link, unless `graph` already has `max_nodes` nodes.
    #[inline]
    fn add_costliest_neighbor(&mut self, graph: &mut BundleGraph, max_nodes: usize) -> Option<Bundle> {
        while graph.node_count() < max_nodes {
            let (_, Link { neighbor, .. }) = self.links[self.heap.pop()? as u32 as usize];
            if graph.get_node(neighbor).is_none() {
                graph.get_or_add_node(neighbor);
                return Some(neighbor);
            }
        }
        None
    }
}

impl Neighborhood {
    #[inline(always)]
    fn add_link(&mut self, link: Link) {
        self.max_saving += link.transition_costs[!link.is_incoming];
        self.links.push(link);
    }

    /// Adds the block and the CFG edges at one block end of `bundle`.
    #[inline(always)]
    fn add_member(
        &mut self,
        assignment: &Assignment,
        constraints: &RegionConstraints,
        bundle: Bundle,
        member: &BundleMember,
        live_through_blocks: &mut Vec<BlockId>,
    ) {
        let (function, analysis) = (assignment.analyses.function, &constraints.analysis);
        let BundleMember { end, span, has_inter_bundle_edges, .. } = *member;
        if !analysis.is_live_at(if end.is_entry() { span.start } else { span.end - 1 }) {
            return;
        }
        if !analysis.has_use_block_at(end) {
            self.add_live_through_block(constraints, member, live_through_blocks);
        }
        // A split product can be live into a block but not out of a predecessor, and is then reloaded.
        let may_reload = !analysis.is_original() & constraints.costs.is_complement_in_memory();
        if !(has_inter_bundle_edges | may_reload & end.is_entry()) {
            return;
        }
        if end.is_entry() {
            let edges = function.pred_edges(end.block()).iter();
            edges.for_each(|&edge| self.add_cfg_edge(assignment, constraints, bundle, edge, true));
        } else {
            let edges = function.succ_edges(end.block());
            edges.for_each(|edge| self.add_cfg_edge(assignment, constraints, bundle, edge, false));
        }
    }

    #[inline(always)]
    fn add_live_through_block(
        &mut self,
        constraints: &RegionConstraints,
        member: &BundleMember,
        live_through_blocks: &mut Vec<BlockId>,
    ) {
        let BundleMember { end, span, allows_edge_transition, opposite_bundle: neighbor, .. } = *member;
        let transition_costs = constraints.costs.compute_transition_costs(member.frequency);
        let blocked = &constraints.blocked.inside;
        if constraints.is_compact {
            self.inside_cost += transition_costs.inside + transition_costs.outside;
        } else if blocked.find_first_in(span).is_some() {
            // The value is outside somewhere in the block, so the two ends are independent.
            let boundary = if end.is_entry() { span.start } else { span.end - 2 };
            let must_be_outside =
                !allows_edge_transition & (blocked.contains(boundary) | blocked.contains(boundary + 1));
            self.inside_cost +=
                if must_be_outside { f32::INFINITY } else { transition_costs[!end.is_entry()] };
        } else {
            return self.add_link(Link {
                neighbor,
                is_incoming: !end.is_entry(),
                transition_costs,
                block: Some(end.block()),
            });
        }
        live_through_blocks.push(end.block());
    }

    /// Adds the CFG edge `id`, which enters `bundle` if `is_incoming` and otherwise leaves it.
    #[inline]
    fn add_cfg_edge(
        &mut self,
        assignment: &Assignment,
        constraints: &RegionConstraints,
        bundle: Bundle,
        id: EdgeId,
        is_incoming: bool,
    ) {
        let (function, costs) = (assignment.analyses.function, constraints.costs);
        let edge = &function.edges()[id];
        let (other_end, other_point) = match is_incoming {
            true => (BlockEnd::exit(edge.from), function.blocks()[edge.from].end() - 1),
            false => (BlockEnd::entry(edge.to), function.blocks()[edge.to].start()),
        };
        let get_frequency = || assignment.analyses.profile.edge_frequency(function, id);
        let compute_enter_cost =
            || assignment.compute_edge_cost(id, costs.enter).unwrap_or_else(|| costs.enter * get_frequency());
        let neighbor = constraints.bundles.info(other_end).bundle;
        if !constraints.analysis.is_live_at(other_point) {
            if is_incoming && costs.is_complement_in_memory() {
                self.inside_cost += compute_enter_cost();
            }
        } else if neighbor != bundle {
            let inside = compute_enter_cost();
            let outside = match costs.is_complement_in_memory() {
                true => EDGE_STORE_FACTOR * costs.compute_transition_costs(get_frequency()).outside,
                false => inside,
            };
            self.add_link(Link {
                neighbor,
                is_incoming,
                transition_costs: PerSide { outside, inside },
                block: None,
            });
        }
    }
}
