//! The loop nesting forest, including irreducible loops.
//!
//! The outermost loops are the strongly connected components of the control-flow graph. The headers of a loop
//! are its blocks that have a predecessor outside it, and its inner loops are the components that remain when
//! the edges to its headers are removed (Steensgaard's definition). Tarjan's algorithm runs once per loop,
//! and also yields a topological order of the blocks in which each loop is contiguous.
//!
//! The running time is the size of the graph times the nesting depth, which [`MAX_LOOP_DEPTH`] bounds.
//! Unreachable blocks are in no loop.

use std::ops::Range;

use oxc_index::{IndexSlice, IndexVec};

use crate::define_ids;
use crate::ir::{BlockId, Function};
use crate::util::reset_table;

define_ids! {
    /// A loop. An inner loop has a higher index than the loops that contain it.
    LoopId(u32) = "loop{}";
}

/// The maximum loop depth. Cycles nested deeper are not reported as loops, which keeps the analysis linear.
pub const MAX_LOOP_DEPTH: u32 = 48;

/// A strongly connected set of blocks. It is irreducible if it has several headers.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The innermost loop that contains this one.
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// The loop's blocks, as positions in [`Loops::order`].
    pub positions: Range<u32>,
    headers: Range<u32>,
}

/// The loops of a function, and a block order that is consistent with them.
#[derive(Debug, Default)]
pub struct Loops {
    loops: IndexVec<LoopId, Loop>,
    headers: Vec<BlockId>,
    order: Vec<BlockId>,
    blocks: IndexVec<BlockId, BlockInfo>,
    tarjan: TarjanState,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockInfo {
    innermost: Option<LoopId>,
    position: u32,
    is_header: bool,
    reachable: bool,
}

/// The state of Tarjan's algorithm. It follows edges backward, starting from each block in layout order, so a
/// block is emitted as soon as its predecessors have been, and the order stays close to the layout.
#[derive(Debug, Default)]
struct TarjanState {
    /// The lowest index in `stack` that a block is known to reach, or `UNVISITED` or `FINISHED`.
    low_link: IndexVec<BlockId, u32>,
    stack: Vec<BlockId>,
    path: Vec<Visit>,
    members: Vec<BlockId>,
    next_position: u32,
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    block: BlockId,
    /// The index of `block` in the component stack.
    stack_index: u32,
    visited_pred_count: u32,
}

const UNVISITED: u32 = u32::MAX;
const FINISHED: u32 = u32::MAX - 1;

impl Loops {
    /// Computes the loops of `function`, reusing the buffers.
    pub fn compute(&mut self, function: &Function) {
        let count = function.blocks().len();
        self.loops.clear();
        self.headers.clear();
        reset_table(&mut self.blocks, count, BlockInfo::default());
        reset_table(&mut self.tarjan.low_link, count, UNVISITED);
        self.order.resize(count, BlockId::ENTRY);
        self.tarjan.next_position = 0;
        self.emit_unreachable_blocks(function);
        for block in function.blocks().indices() {
            self.find_components(function, block, None);
        }

        let mut next = LoopId::new(0);
        while next < self.loops.next_idx() {
            self.find_inner_loops(function, next);
            next += 1;
        }
    }

    fn emit_unreachable_blocks(&mut self, function: &Function) {
        let (blocks, worklist) = (&mut self.blocks[..], &mut self.tarjan.stack);
        blocks[BlockId::ENTRY].reachable = true;
        for edge in function.edges() {
            let is_reached = blocks[edge.from].reachable;
            // This pass has already visited the successors of an earlier block, so the worklist must revisit
            // them.
            if is_reached & !blocks[edge.to].reachable & (edge.to < edge.from) {
                worklist.push(edge.to);
            }
            blocks[edge.to].reachable |= is_reached;
        }
        while let Some(block) = worklist.pop() {
            worklist.extend(
                function.succs(block).filter(|&succ| !std::mem::replace(&mut blocks[succ].reachable, true)),
            );
        }
        for block in function.blocks().indices() {
            if !self.blocks[block].reachable {
                self.emit_block(block, None);
            }
        }
    }

    fn find_inner_loops(&mut self, function: &Function, outer: LoopId) {
        let Loop { positions, depth, .. } = self.loops[outer].clone();
        let mut members = std::mem::take(&mut self.tarjan.members);
        members.clear();
        members.extend_from_slice(self.blocks(outer));
        members.sort_unstable();
        let first_header = self.headers.len();
        for &block in &members {
            self.tarjan.low_link[block] = UNVISITED;
            if function.preds(block).any(|pred| !self.contains(outer, pred) && self.blocks[pred].reachable) {
                self.blocks[block].is_header = true;
                self.headers.push(block);
            }
        }
        self.loops[outer].headers = first_header as u32..self.headers.len() as u32;
        self.tarjan.next_position = positions.start;
        for index in first_header..self.headers.len() {
            self.emit_block(self.headers[index], Some(outer));
        }
        for &block in &members {
            if depth < MAX_LOOP_DEPTH {
                self.find_components(function, block, Some(outer));
            } else if !self.blocks[block].is_header {
                self.emit_block(block, Some(outer));
            }
        }
        self.tarjan.members = members;
    }

    /// Emits the components within `outer` from which `root` is reachable, and then the component of `root`.
    #[inline]
    fn find_components(&mut self, function: &Function, root: BlockId, outer: Option<LoopId>) {
        if self.tarjan.low_link[root] != UNVISITED {
            return;
        }
        if function.preds(root).all(|pred| self.tarjan.low_link[pred] == FINISHED) {
            return self.emit_block(root, outer);
        }
        let mut visit = self.start_visit(root);
        loop {
            let Visit { block, stack_index, visited_pred_count } = visit;
            let (mut low_link, mut unvisited) = (self.tarjan.low_link[block], None);
            for pred in function.preds(block).skip(visited_pred_count as usize) {
                visit.visited_pred_count += 1;
                if self.tarjan.low_link[pred] == UNVISITED {
                    unvisited = Some(pred);
                    break;
                }
                low_link = low_link.min(self.tarjan.low_link[pred]);
            }
            self.tarjan.low_link[block] = low_link;
            if let Some(pred) = unvisited {
                self.tarjan.path.push(visit);
                visit = self.start_visit(pred);
                continue;
            }
            if low_link == stack_index {
                self.emit_component(function, stack_index as usize, outer);
            }
            let Some(parent) = self.tarjan.path.pop() else { return };
            self.tarjan.low_link[parent.block] =
                self.tarjan.low_link[parent.block].min(self.tarjan.low_link[block]);
            visit = parent;
        }
    }

    #[inline]
    fn start_visit(&mut self, block: BlockId) -> Visit {
        let stack_index = self.tarjan.stack.len() as u32;
        self.tarjan.low_link[block] = stack_index;
        self.tarjan.stack.push(block);
        Visit { block, stack_index, visited_pred_count: 0 }
    }

    #[inline]
    fn emit_component(&mut self, function: &Function, stack_index: usize, outer: Option<LoopId>) {
        let (root, size) = (self.tarjan.stack[stack_index], (self.tarjan.stack.len() - stack_index) as u32);
        let innermost = if size > 1 || function.succs(root).any(|succ| succ == root) {
            let depth = outer.map_or(0, |outer| self.loops[outer].depth) + 1;
            let positions = self.tarjan.next_position..self.tarjan.next_position + size;
            Some(self.loops.push(Loop { parent: outer, depth, positions, headers: 0..0 }))
        } else {
            outer
        };
        for index in stack_index..self.tarjan.stack.len() {
            self.emit_block(self.tarjan.stack[index], innermost);
        }
        self.tarjan.stack.truncate(stack_index);
    }

    #[inline]
    fn emit_block(&mut self, block: BlockId, innermost: Option<LoopId>) {
        let position = self.tarjan.next_position;
        (self.order[position as usize], self.tarjan.low_link[block]) = (block, FINISHED);
        (self.blocks[block].position, self.blocks[block].innermost) = (position, innermost);
        self.tarjan.next_position += 1;
    }

    /// All loops. A loop precedes the loops that it contains.
    pub fn loops(&self) -> &IndexSlice<LoopId, [Loop]> {
        &self.loops
    }

    /// All blocks. The unreachable ones come first. The others are in topological order, ignoring back edges,
    /// with each loop contiguous and starting with its headers.
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The index of `block` in [`Self::order`].
    #[inline]
    pub fn position(&self, block: BlockId) -> u32 {
        self.blocks[block].position
    }

    /// The blocks of the loop `id`, including those of its inner loops.
    pub fn blocks(&self, id: LoopId) -> &[BlockId] {
        let positions = &self.loops[id].positions;
        &self.order[positions.start as usize..positions.end as usize]
    }

    /// The headers of the loop `id`.
    pub fn headers(&self, id: LoopId) -> &[BlockId] {
        let headers = &self.loops[id].headers;
        &self.headers[headers.start as usize..headers.end as usize]
    }

    /// The innermost loop that contains `block`.
    #[inline]
    pub fn innermost(&self, block: BlockId) -> Option<LoopId> {
        self.blocks[block].innermost
    }

    /// Whether `block` is a header of its innermost loop. It cannot be a header of any other loop.
    #[inline]
    pub fn is_header(&self, block: BlockId) -> bool {
        self.blocks[block].is_header
    }

    /// Whether `block` is reachable from the entry block.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.blocks[block].reachable
    }

    /// The number of loops that contain `block`.
    #[inline]
    pub fn depth(&self, block: BlockId) -> u32 {
        self.innermost(block).map_or(0, |id| self.loops[id].depth)
    }

    /// Whether the loop `id` or one of its inner loops contains `block`.
    #[inline]
    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.loops[id].positions.contains(&self.position(block))
    }
}
