//! Positions the new blocks on split edges so that few of them need an extra jump.
//!
//! A new block that replaces its predecessor's unconditional jump, or that falls through to its successor,
//! adds no jump. Only one block can precede each successor: the one on the fallthrough edge if that is
//! split, and otherwise the most probable. All other new blocks go at the end of the function. The input's
//! blocks keep their order.

use std::ops::Range;

use alloc_core::{Allocation, EdgeId};
use hashbrown::HashMap;

use crate::mir::{Arg, MirFunction};
use crate::targets::OpcodeFlags as Is;

/// Where a new block goes in the layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// After its predecessor, whose final jump moves into the new block.
    AfterSource,
    /// Before its successor, to which it falls through.
    BeforeTarget,
    /// After all blocks of the input.
    Last,
}

/// A new block on an edge between two MIR blocks.
pub struct SplitBlock {
    pub edge: EdgeId,
    pub from: usize,
    pub to: usize,
    pub number: u32,
    pub position: Position,
}

/// An index into the input's blocks or into [`Layout::splits`].
#[derive(Clone, Copy)]
pub enum LayoutBlock {
    Block(usize),
    Split(usize),
}

impl LayoutBlock {
    /// The block's range in `OutputFunction::blocks`.
    pub fn get_parts(self, mir: &MirFunction) -> Range<usize> {
        let (first_parts, part_count) = (&mir.flow.first_parts, mir.flow.parts.len());
        match self {
            Self::Block(block) => {
                first_parts[block].index()..first_parts.get(block + 1).map_or(part_count, |next| next.index())
            }
            Self::Split(index) => part_count + index..part_count + index + 1,
        }
    }
}

pub struct Layout {
    /// Sorted by edge.
    pub splits: Vec<SplitBlock>,
    /// All blocks in output order.
    pub order: Vec<LayoutBlock>,
    /// The number of each new block, by its predecessor's index and its successor's number.
    split_numbers: HashMap<(usize, u32), u32>,
    /// For each input block, whether its final jump moves to a new block.
    pub loses_jump: Vec<bool>,
}

impl Layout {
    pub fn new(mir: &MirFunction, allocation: &Allocation) -> Self {
        let (parsed, edges) = (&mir.parsed, mir.function.edges());
        let first_number = parsed.blocks.iter().map(|block| block.number + 1).max().unwrap_or(0);
        let splits = allocation.iter_split_edges().zip(first_number..).map(|((edge, _), number)| {
            let (from, to) = (mir.flow.parts[edges[edge].from].block, mir.flow.parts[edges[edge].to].block);
            SplitBlock { edge, from, to, number, position: Position::Last }
        });
        let mut splits: Vec<SplitBlock> = splits.collect();

        // For each successor, the split whose block precedes it.
        let mut before: HashMap<usize, usize> = HashMap::new();
        let mut loses_jump = vec![false; parsed.blocks.len()];
        for (index, split) in splits.iter().enumerate() {
            let get_priority =
                |split: &SplitBlock| (split.to == split.from + 1, edges[split.edge].probability);
            if split.to != split.from + 1 && ends_in_jump(mir, split) {
                loses_jump[split.from] = true;
            } else if split.to == split.from + 1 || split.to > 0 && !parsed.falls_through(split.to - 1) {
                let best = before.entry(split.to).or_insert(index);
                *best = if get_priority(split) > get_priority(&splits[*best]) { index } else { *best };
            }
        }
        for (index, split) in splits.iter_mut().enumerate() {
            if before.get(&split.to) == Some(&index) {
                split.position = Position::BeforeTarget;
            } else if loses_jump[split.from] && split.to != split.from + 1 && ends_in_jump(mir, split) {
                split.position = Position::AfterSource;
            }
        }

        let mut order: Vec<LayoutBlock> = (0..parsed.blocks.len())
            .map(LayoutBlock::Block)
            .chain((0..splits.len()).map(LayoutBlock::Split))
            .collect();
        order.sort_by_key(|&layout_block| match layout_block {
            LayoutBlock::Block(block) => (block, 1),
            LayoutBlock::Split(index) => match splits[index] {
                SplitBlock { position: Position::BeforeTarget, to, .. } => (to, 0),
                SplitBlock { position: Position::AfterSource, from, .. } => (from, 2),
                SplitBlock { position: Position::Last, .. } => (usize::MAX, 0),
            },
        });
        let split_numbers =
            splits.iter().map(|split| ((split.from, parsed.blocks[split.to].number), split.number));
        Self { split_numbers: split_numbers.collect(), splits, order, loses_jump }
    }

    /// The `N` of the block's `bb.N`.
    pub fn get_number(&self, mir: &MirFunction, block: LayoutBlock) -> u32 {
        match block {
            LayoutBlock::Block(block) => mir.parsed.blocks[block].number,
            LayoutBlock::Split(index) => self.splits[index].number,
        }
    }

    /// The number of the block that a branch from `block` to block number `to` must name.
    #[inline]
    pub fn get_branch_target(&self, block: usize, to: u32) -> u32 {
        self.split_numbers.get(&(block, to)).copied().unwrap_or(to)
    }
}

/// Whether the split edge is taken by a plain jump at the end of its block.
fn ends_in_jump(mir: &MirFunction, split: &SplitBlock) -> bool {
    let parsed = &mir.parsed;
    parsed.get_last_inst(split.from).is_some_and(|last| {
        last.is(Is::BARRIER) && parsed.args(last) == [Arg::Block(parsed.blocks[split.to].number)]
    })
}
