//! Backward dataflow propagation of proof obligations to a fixed point.
//!
//! The first pass visits the reachable blocks in postorder and creates an obligation for each read.
//! Obligations that reach the top of a block are propagated to its predecessors, through the edits on each
//! edge. Blocks with pending obligations are revisited in postorder sweeps until none is left, and those
//! that reach the function entry are checked against the incoming values.
//!
//! The transfer functions are distributive: each obligation is transformed independently. The result is
//! therefore exact over all paths, and a revisit processes only new obligations. Every control-flow path is
//! considered feasible.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::CheckContext;
use super::id_set::IdSet;
use super::obligation::Failure;
use super::transfer::Transfer;
use crate::ir::{BlockId, EdgeId, Function, InsertPoint};
use crate::target::PReg;
use crate::util::ids;

/// Proves the reads whose numbers are in `reads`.
pub(super) fn prove_reads(context: CheckContext, reads: Range<usize>) -> Result<(), Failure> {
    let mut blocks = index_vec![BlockState::default(); context.function.blocks().len()];
    let order = compute_postorder(context.function, &mut blocks);
    let edits = &context.allocation.edits;
    let mut solver = Solver {
        context,
        transfer: Transfer::new(context, reads),
        blocks,
        this_sweep: BinaryHeap::new(),
        next_sweep: BinaryHeap::new(),
        first_edge_edit: edits.partition_point(|edit| matches!(edit.insert_point, InsertPoint::After(_))),
        defined_at_exit: HashMap::new(),
    };
    for &block in &order {
        solver.visit_block(block, true)?;
    }
    while !solver.next_sweep.is_empty() {
        std::mem::swap(&mut solver.this_sweep, &mut solver.next_sweep);
        while let Some(Reverse(postorder_index)) = solver.this_sweep.pop() {
            solver.visit_block(order[postorder_index as usize], false)?;
        }
    }
    Ok(())
}

#[derive(Clone, Default)]
struct BlockState {
    /// The index in postorder. `None` for an unreachable block, whose reads are not checked.
    postorder_index: Option<u32>,
    is_queued: bool,
    /// Obligations at the block's exit that have not been propagated through it.
    pending: IdSet,
    /// Obligations at the block's entry that have already been propagated to its predecessors.
    propagated: IdSet,
}

/// Returns the reachable blocks in postorder, records their indices and marks them as queued.
fn compute_postorder(function: &Function, blocks: &mut IndexVec<BlockId, BlockState>) -> Vec<BlockId> {
    let mut order = Vec::with_capacity(blocks.len());
    let mut stack = Vec::with_capacity(blocks.len());
    stack.push((BlockId::ENTRY, function.succs(BlockId::ENTRY)));
    while let Some((block, succs)) = stack.last_mut() {
        if let Some(succ) = succs.find(|&succ| !blocks[succ].is_queued) {
            blocks[succ].is_queued = true;
            stack.push((succ, function.succs(succ)));
        } else {
            blocks[*block].postorder_index = Some(order.len() as u32);
            order.push(*block);
            stack.pop();
        }
    }
    blocks[BlockId::ENTRY].is_queued = true;
    order
}

struct Solver<'a> {
    context: CheckContext<'a>,
    transfer: Transfer<'a>,
    blocks: IndexVec<BlockId, BlockState>,
    this_sweep: BinaryHeap<Reverse<u32>>,
    next_sweep: BinaryHeap<Reverse<u32>>,
    first_edge_edit: usize,
    /// Memoized results of `is_defined_at_exit`.
    defined_at_exit: HashMap<(BlockId, PReg), bool>,
}

impl Solver<'_> {
    fn visit_block(&mut self, block: BlockId, is_first_pass: bool) -> Result<(), Failure> {
        self.transfer.is_first_pass = is_first_pass;
        self.blocks[block].is_queued = false;
        self.transfer.obligations.load(std::mem::take(&mut self.blocks[block].pending));
        self.transfer_block(block)?;
        if block == BlockId::ENTRY {
            return self.transfer.resolve_at_entry();
        }

        let mut new_obligations = self.transfer.obligations.unload();
        new_obligations.difference_with(&self.blocks[block].propagated);
        if is_first_pass || !new_obligations.is_empty() {
            for &edge in self.context.function.pred_edges(block) {
                self.propagate_over_edge(edge, &new_obligations)?;
            }
        }
        match &mut self.blocks[block].propagated {
            propagated if propagated.is_empty() => *propagated = new_obligations,
            propagated => propagated.union_with(&new_obligations),
        }
        Ok(())
    }

    fn transfer_block(&mut self, block: BlockId) -> Result<(), Failure> {
        let insts = self.context.function.blocks()[block].insts.clone();
        let edits = &self.context.allocation.edits[..self.first_edge_edit];
        let mut edit = edits.partition_point(|edit| edit.insert_point < InsertPoint::After(insts.end));
        for inst in ids(insts.clone()).rev() {
            if !self.transfer.is_first_pass && self.transfer.obligations.is_empty() {
                return Ok(());
            }
            let end = edit;
            while edit > 0 && edits[edit - 1].insert_point == InsertPoint::After(inst) {
                edit -= 1;
            }
            self.transfer.transfer_insert_point(InsertPoint::After(inst), edit..end)?;
            if inst != insts.start {
                self.transfer.transfer_inst(inst)?;
            }
        }
        self.transfer.transfer_label(block);
        Ok(())
    }

    /// Propagates `obligations` from the entry of the successor of `edge` to the exit of its predecessor.
    fn propagate_over_edge(&mut self, edge: EdgeId, obligations: &IdSet) -> Result<(), Failure> {
        let function = self.context.function;
        let (from, to) = (function.edges()[edge].from, function.edges()[edge].to);
        let Some(postorder_index) = self.blocks[from].postorder_index else { return Ok(()) };
        // A live-in that the predecessor does not define, such as an exception pointer, is defined by the
        // edge.
        let mut edge_defs = SmallVec::<PReg, 4>::new();
        for &reg in function.live_ins(to) {
            edge_defs.extend((!self.is_defined_at_exit(from, reg)).then_some(reg));
        }
        let edits = self.find_edge_edits(edge);
        if edge_defs.is_empty() && edits.is_empty() {
            self.blocks[from].pending.union_with(obligations);
        } else {
            self.transfer.obligations.load(obligations.clone());
            self.transfer.transfer_edge_defs(edge, &edge_defs)?;
            self.transfer.transfer_insert_point(InsertPoint::Edge(edge), edits)?;
            self.blocks[from].pending.union_with(&self.transfer.obligations.unload());
        }

        let is_in_this_sweep = Some(postorder_index) > self.blocks[to].postorder_index;
        let state = &mut self.blocks[from];
        if !state.is_queued && !state.pending.is_empty() {
            state.is_queued = true;
            if is_in_this_sweep { &mut self.this_sweep } else { &mut self.next_sweep }
                .push(Reverse(postorder_index));
        }
        Ok(())
    }

    /// The indices of the edits on `edge`.
    fn find_edge_edits(&self, edge: EdgeId) -> Range<usize> {
        if !self.context.function.edges()[edge].splittable {
            return 0..0;
        }
        let edits = &self.context.allocation.edits[self.first_edge_edit..];
        let before = edits.partition_point(|edit| edit.insert_point < InsertPoint::Edge(edge));
        let count =
            edits[before..].iter().take_while(|edit| edit.insert_point == InsertPoint::Edge(edge)).count();
        let start = self.first_edge_edit + before;
        start..start + count
    }

    /// Whether part of the physical register `reg` has a value at the exit of `block`.
    fn is_defined_at_exit(&mut self, block: BlockId, reg: PReg) -> bool {
        let CheckContext { function, target, .. } = self.context;
        *self.defined_at_exit.entry((block, reg)).or_insert_with(|| {
            for inst in ids(function.blocks()[block].insts.clone()).rev() {
                let defs = function.operands(inst).iter().filter(|operand| operand.is_def());
                if defs.filter_map(|def| def.reg.as_physical()).any(|def| target.overlap(def, reg)) {
                    return true;
                }
                if function.insts()[inst].call_mask.is_some_and(|mask| !target.preserves(mask, reg)) {
                    return false;
                }
            }
            function.live_ins(block).iter().any(|&live_in| target.overlap(live_in, reg))
        })
    }
}
