//! The spill problem of one register bank: a list of steps for each block, and the transition costs of each edge.

use std::ops::Range;

use alloc_core::intervals::Segment;
use alloc_core::{BlockId, EdgeId, IndexVec, Point};

use super::message::{Columns, Message, TransitionCosts, Vector, to_indicator};

#[derive(Debug, Default)]
pub(super) struct Problem {
    pub blocks: IndexVec<BlockId, BlockProblem>,
    /// The blocks in which a column is live, in topological order.
    pub order: Vec<BlockId>,
    pub edges: IndexVec<EdgeId, EdgeProblem>,
    pub steps: Vec<Step>,
    pub edge_vectors: Vec<EdgeVector>,
    /// The vectors of all block entries and exits. At the end by which the last sweep left a block they hold the
    /// beliefs. At the other end they hold the changes that have not entered the block yet.
    pub block_ends: Vec<Message<Vector>>,
    /// The most callee-saved registers that any constraint could use.
    pub max_useful_saved: u8,
}

/// Indexes the side before a point: the source of an edge, or the entry of a block.
pub(super) const BEFORE: usize = 0;
/// Indexes the side after a point: the destination of an edge, or the exit of a block.
pub(super) const AFTER: usize = 1;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockProblem {
    pub first_step: u32,
    pub step_count: u32,
    /// The number of vectors that hold the columns that are live in the block.
    pub vector_count: u32,
    /// The index into [`Problem::block_ends`] of the entry's vectors. Those of the exit follow.
    pub first_end: u32,
    pub live_in: Columns,
}

impl BlockProblem {
    /// A range of [`Problem::steps`].
    #[inline]
    pub fn steps(&self) -> Range<usize> {
        self.first_step as usize..self.first_step as usize + self.step_count as usize
    }

    /// The range of [`Problem::block_ends`] for the end on `side`.
    #[inline]
    pub fn get_end(&self, side: usize) -> Range<usize> {
        let first = self.first_end as usize + side * self.vector_count as usize;
        first..first + self.vector_count as usize
    }
}

/// An edge, on which each live value may change its state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EdgeProblem {
    pub live: Columns,
    /// The live columns that need a slot, and are not rematerialized.
    pub with_slot: Columns,
    /// The live columns that are live on no other edge from the source.
    pub exclusive: Columns,
    pub store_cost: f32,
    /// The fraction of the belief on each side that is sent along this edge.
    pub shares: [f32; 2],
    /// The index into [`Problem::block_ends`] of each side's vectors.
    pub ends: [u32; 2],
    pub first_vector: u32,
    pub vector_count: u32,
    /// Whether the edge leads against [`Problem::order`].
    pub is_back_edge: bool,
}

impl EdgeProblem {
    /// A range of [`Problem::edge_vectors`].
    #[inline]
    pub fn vectors(&self) -> Range<usize> {
        self.first_vector as usize..self.first_vector as usize + self.vector_count as usize
    }

    /// The costs for `vector`, which is the one at `index` of this edge.
    #[inline]
    pub fn get_costs(&self, vector: &EdgeVector, index: usize) -> TransitionCosts<Vector> {
        let store = to_indicator(self.with_slot, index) * self.store_cost;
        TransitionCosts { load: vector.load_cost, store, stay_in_memory: Vector::ZERO }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EdgeVector {
    /// Is 0 for a column that is not live.
    pub load_cost: Vector,
    /// The message to each side.
    pub messages: [Message<Vector>; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Access(Access),
    Constraint(Constraint),
}

/// The consecutive uses of one value between two constraints. The value may change its state before and after them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub column: u8,
    /// Whether the value is live on each side. If it is not live before, `costs.load` is that of its def.
    pub is_live: [bool; 2],
    pub writes: bool,
    /// Whether the uses can do without a register.
    pub is_foldable: bool,
    pub span: Segment,
    pub costs: TransitionCosts<f32>,
    /// The message that arrived in the last sweep and the one that left, each indexed by its side.
    pub messages: [Message<f32>; 2],
}

/// A limit on the number of `members` that are in registers at a point.
#[derive(Clone, Copy, Debug)]
pub(super) struct Constraint {
    pub members: Columns,
    pub point: Point,
    /// The limit without callee-saved registers. It is negative if the other values already exceed it.
    pub base_capacity: i32,
    /// The most callee-saved registers that can hold a value here.
    pub max_saved: u8,
    pub member_count: u8,
    /// The Lagrange multiplier: the cost that each member is charged for being in a register.
    pub price: f32,
    /// The cost of a store at this point.
    pub store_cost: f32,
}

/// The cost of evicting a value that is not planned, relative to that of a store: at least a store and a reload.
const DEFICIT_COST_RATIO: f32 = 8.0;

impl Constraint {
    /// The cost of each register that is lacking even with all members in memory.
    #[inline]
    pub fn get_deficit_cost(&self) -> f32 {
        DEFICIT_COST_RATIO * self.store_cost
    }

    /// The limit if the function uses `saved_count` callee-saved registers.
    #[inline]
    pub fn get_capacity(&self, saved_count: u8) -> i32 {
        self.base_capacity + i32::from(saved_count.min(self.max_saved))
    }
}
