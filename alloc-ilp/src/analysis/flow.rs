//! The reachable control-flow graph, with frequencies that conserve flow.
//!
//! The relaxation delays each move to the last point that can use it, which must not make it more expensive:
//! a block's frequency must be at most the sum over its incoming edges, and at least the sum over its outgoing
//! ones. The profile violates that in irreducible loops. There, smaller frequencies that satisfy it are
//! computed by iterating from zero.

use alloc_core::cost::{AllocatedFunction, MachineInst};
use alloc_core::{BlockId, EdgeId, Function, Profile};
use oxc_index::{IndexVec, index_vec};

/// The relative error that single-precision frequencies may have.
pub const FREQUENCY_TOLERANCE: f64 = 1e-6;
/// The number of sweeps that approximate the flow through irreducible loops from below.
const FLOW_SWEEP_COUNT: usize = 200;

pub struct Flow {
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<BlockId>,
    /// The index of each reachable block in `order`.
    pub positions: IndexVec<BlockId, Option<u32>>,
    /// The control-flow graph with a new block on every splittable edge. The other blocks keep their indices.
    pub split_graph: Function,
    /// The profile of `split_graph`, whose frequencies are the scorer's.
    pub profile: Profile,
    /// For each edge, its block in `split_graph`, or its predecessor if it is not splittable.
    pub edge_blocks: IndexVec<EdgeId, BlockId>,
    /// Conserved frequencies, which are at most the scorer's.
    pub block_flows: IndexVec<BlockId, f64>,
    pub edge_flows: IndexVec<EdgeId, f64>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let splittable = function.edges().indices().filter(|&edge| function.edges()[edge].splittable);
        let edge_insts = splittable.map(|edge| (edge, MachineInst::default()));
        let empty_blocks = index_vec![Vec::new(); function.blocks().len()];
        let split_graph = AllocatedFunction::from_insts(function, empty_blocks, edge_insts).graph;
        let profile = Profile::new(&split_graph);
        let get_edge_block = |edge: EdgeId| match function.edges()[edge] {
            original if original.splittable => split_graph.edges()[edge].to,
            original => original.from,
        };
        let edge_blocks: IndexVec<EdgeId, _> = function.edges().indices().map(get_edge_block).collect();
        let get_edge_frequency = |edge: EdgeId| match function.edges()[edge].splittable {
            true => profile.block_frequency(edge_blocks[edge]),
            false => profile.edge_frequency(&split_graph, edge),
        };

        let order = compute_reverse_postorder(function);
        let mut positions = index_vec![None; function.blocks().len()];
        (0..).zip(&order).for_each(|(position, &block)| positions[block] = Some(position));
        let mut flow = Self {
            block_flows: function
                .blocks()
                .indices()
                .map(|block| profile.block_frequency(block).into())
                .collect(),
            edge_flows: function.edges().indices().map(|edge| get_edge_frequency(edge).into()).collect(),
            order,
            positions,
            split_graph,
            profile,
            edge_blocks,
        };
        if !flow.is_conserved(function) {
            flow.reduce_to_conserved(function);
        }
        flow
    }

    /// The frequency at which the scorer charges the instructions of `block`.
    pub fn get_frequency(&self, block: BlockId) -> f64 {
        self.profile.block_frequency(block).into()
    }

    /// The edges into `block` from reachable blocks.
    pub fn iter_pred_edges(
        &self,
        function: &Function,
        block: BlockId,
    ) -> impl Iterator<Item = EdgeId> + Clone {
        let edges = function.pred_edges(block).iter().copied();
        edges.filter(move |&edge| self.positions[function.edges()[edge].from].is_some())
    }

    /// Whether `edge` leads to a block that is not later in `order`.
    pub fn is_back_edge(&self, function: &Function, edge: EdgeId) -> bool {
        let edge = function.edges()[edge];
        self.positions[edge.to] <= self.positions[edge.from]
    }

    fn compute_inflow(&self, function: &Function, block: BlockId) -> f64 {
        let inflow: f64 = self.iter_pred_edges(function, block).map(|edge| self.edge_flows[edge]).sum();
        inflow + f64::from(block == BlockId::ENTRY)
    }

    fn is_conserved(&self, function: &Function) -> bool {
        // The profile raises frequencies to at least 1e-15.
        let is_at_most = |a: f64, b: f64| a <= b * (1.0 + FREQUENCY_TOLERANCE) + 1e-12;
        self.order.iter().all(|&block| {
            let outflow = function.succ_edges(block).map(|edge| self.edge_flows[edge]).sum();
            is_at_most(outflow, self.block_flows[block])
                && is_at_most(self.block_flows[block], self.compute_inflow(function, block))
        })
    }

    /// Every sweep only raises the flows, so each block's stays at most its inflow.
    fn reduce_to_conserved(&mut self, function: &Function) {
        let edge_limits = std::mem::replace(&mut self.edge_flows, index_vec![0.0; function.edges().len()]);
        let get_probability = |edge: EdgeId| f64::from(function.edges()[edge].probability);
        for _ in 0..FLOW_SWEEP_COUNT {
            for &block in &self.order {
                let flow = self.compute_inflow(function, block).min(self.get_frequency(block));
                self.block_flows[block] = flow;
                let total_probability = function.succ_edges(block).map(get_probability).sum::<f64>().max(1.0);
                for edge in function.succ_edges(block) {
                    self.edge_flows[edge] =
                        edge_limits[edge].min(flow * get_probability(edge) / total_probability);
                }
            }
        }
    }
}

fn compute_reverse_postorder(function: &Function) -> Vec<BlockId> {
    let mut is_visited = index_vec![false; function.blocks().len()];
    let (mut order, mut stack) = (Vec::new(), vec![(BlockId::ENTRY, function.succs(BlockId::ENTRY))]);
    while let Some((block, succs)) = stack.last_mut() {
        if let Some(succ) = succs.find(|&succ| !is_visited[succ]) {
            is_visited[succ] = true;
            stack.push((succ, function.succs(succ)));
        } else {
            order.push(*block);
            stack.pop();
        }
    }
    order.reverse();
    order
}
