//! The function model: machine code just before register allocation.

mod builder;
mod debug;
mod validate;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use oxc_index::{IndexSlice, IndexVec};

pub use builder::FunctionBuilder;
pub(crate) use validate::require;
pub use validate::{InvalidFunction, MAX_FUNCTION_SIZE, MAX_OPERANDS, validate};

use crate::ir::{
    BlockId, DebugValue, DebugValueId, EdgeId, EdgeSite, Inst, InstId, Mnemonic, Operand, OperandId, Point,
    VReg,
};
use crate::target::{ClassId, PReg, Target};
use crate::util::ids;

/// A basic block.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// The block's instructions. The first is its label, so the range is never empty.
    pub insts: Range<InstId>,
    /// The edges that leave the block; at most one to each successor.
    pub succs: Range<EdgeId>,
    preds: Range<u32>,
    live_ins: Range<u32>,
}

impl Block {
    /// The first instruction, which is an [`InstKind::Label`](crate::InstKind::Label).
    #[inline]
    pub fn label(&self) -> InstId {
        self.insts.start
    }

    /// The last instruction.
    #[inline]
    pub fn last(&self) -> InstId {
        self.insts.end - 1
    }

    /// The first point of the block.
    #[inline]
    pub fn start(&self) -> Point {
        self.insts.start.early()
    }

    /// The first point after the block.
    #[inline]
    pub fn end(&self) -> Point {
        self.insts.end.early()
    }
}

/// A control-flow edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    /// The predecessor.
    pub from: BlockId,
    /// The successor.
    pub to: BlockId,
    /// The fraction of `from`'s executions that take the edge.
    pub probability: f32,
    /// Whether a new block may be inserted on the edge.
    pub splittable: bool,
}

/// A function in two-address form, with no phis. Create one with [`FunctionBuilder`].
///
/// Operands are virtual registers with a class, or physical registers. A value reaches a particular physical
/// register through a copy. Each block lists its live-in physical registers. Reserved registers are always
/// considered defined, and operands that name them may be omitted.
#[derive(Clone, Debug)]
pub struct Function {
    /// The symbol name.
    pub name: String,
    /// The size of the source in instructions, which weights the function in averages.
    pub instruction_count: usize,
    /// The number of calls in a profiled run, if the input has a profile.
    pub entry_count: Option<u64>,
    /// Whether the function calls something like `setjmp`, so that no two values may share a spill slot.
    pub returns_twice: bool,
    /// Whether shrink-wrapping is enabled: callee-saved registers may be saved only on the paths that use
    /// them.
    pub shrink_wraps: bool,
    /// Whether allocators minimize code size instead of execution cost, as for LLVM's `optsize` and `minsize`.
    pub optimizes_size: bool,
    /// Only on a target that has locals: the virtual registers that are defined on entry, in the first
    /// locals.
    pub parameters: Vec<VReg>,
    /// The debug values, sorted by the instructions that they follow.
    pub debug_values: IndexVec<DebugValueId, DebugValue>,
    target: Arc<Target>,
    vreg_classes: IndexVec<VReg, ClassId>,
    blocks: IndexVec<BlockId, Block>,
    edges: IndexVec<EdgeId, Edge>,
    edge_sites: IndexVec<EdgeId, EdgeSite>,
    pred_edges: Vec<EdgeId>,
    /// The source of each of `pred_edges`.
    preds: Vec<BlockId>,
    live_ins: Vec<PReg>,
    insts: IndexVec<InstId, Inst>,
    inst_blocks: IndexVec<InstId, BlockId>,
    /// One entry longer than `insts`.
    first_operands: IndexVec<InstId, OperandId>,
    operands: IndexVec<OperandId, Operand>,
    operand_insts: IndexVec<OperandId, InstId>,
    mnemonics: IndexVec<Mnemonic, Cow<'static, str>>,
}

impl Function {
    /// The target that the function's registers and classes refer to.
    #[inline]
    pub fn target(&self) -> &Arc<Target> {
        &self.target
    }

    /// Replaces the target by one with the same registers and classes, but other allocation orders or costs.
    pub fn retarget(&mut self, target: Arc<Target>) {
        self.target = target;
    }

    /// The class of each virtual register.
    #[inline]
    pub fn vreg_classes(&self) -> &IndexSlice<VReg, [ClassId]> {
        &self.vreg_classes
    }

    /// The blocks, in layout order.
    #[inline]
    pub fn blocks(&self) -> &IndexSlice<BlockId, [Block]> {
        &self.blocks
    }

    /// The control-flow edges, sorted by predecessor.
    #[inline]
    pub fn edges(&self) -> &IndexSlice<EdgeId, [Edge]> {
        &self.edges
    }

    /// Where code for `edge` is inserted.
    #[inline]
    pub fn edge_site(&self, edge: EdgeId) -> EdgeSite {
        self.edge_sites[edge]
    }

    /// The instructions, in layout order.
    #[inline]
    pub fn insts(&self) -> &IndexSlice<InstId, [Inst]> {
        &self.insts
    }

    /// The operands of all instructions.
    #[inline]
    pub fn all_operands(&self) -> &IndexSlice<OperandId, [Operand]> {
        &self.operands
    }

    /// The indices of the operands of `inst`.
    #[inline]
    pub fn operand_ids(&self, inst: InstId) -> Range<OperandId> {
        let bounds = &self.first_operands.raw[inst.index()..inst.index() + 2];
        bounds[0]..bounds[1]
    }

    /// The operands of `inst`.
    #[inline]
    pub fn operands(&self, inst: InstId) -> &[Operand] {
        &self.operands[self.operand_ids(inst)].raw
    }

    /// The instruction that each operand belongs to.
    #[inline]
    pub fn operand_insts(&self) -> &IndexSlice<OperandId, [InstId]> {
        &self.operand_insts
    }

    /// The block that contains `inst`.
    #[inline]
    pub fn block_of(&self, inst: InstId) -> BlockId {
        self.inst_blocks[inst]
    }

    /// The edges that leave `block`.
    #[inline]
    pub fn succ_edges(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = EdgeId> + ExactSizeIterator + Clone + use<> {
        ids(self.blocks[block].succs.clone())
    }

    /// The edges that enter `block`.
    #[inline]
    pub fn pred_edges(&self, block: BlockId) -> &[EdgeId] {
        let preds = &self.blocks[block].preds;
        &self.pred_edges[preds.start as usize..preds.end as usize]
    }

    /// The successors of `block`.
    #[inline]
    pub fn succs(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + Clone {
        self.edges[self.blocks[block].succs.clone()].iter().map(|edge| edge.to)
    }

    /// The predecessors of `block`.
    #[inline]
    pub fn preds(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + Clone {
        let preds = &self.blocks[block].preds;
        self.preds[preds.start as usize..preds.end as usize].iter().copied()
    }

    /// The physical registers that are live into `block`. One that a predecessor has not written is defined
    /// by the edge, as a landing pad's exception pointer is.
    #[inline]
    pub fn live_ins(&self, block: BlockId) -> &[PReg] {
        let live_ins = &self.blocks[block].live_ins;
        &self.live_ins[live_ins.start as usize..live_ins.end as usize]
    }

    /// The terminator of `block`, or `None` if it falls through or never returns.
    #[inline]
    pub fn terminator(&self, block: BlockId) -> Option<InstId> {
        Some(self.blocks[block].last()).filter(|&last| self.insts[last].is_terminator())
    }

    /// The opcode name of `inst`.
    pub fn mnemonic(&self, inst: InstId) -> &str {
        &self.mnemonics[self.insts[inst].mnemonic]
    }

    /// The first point after the function.
    #[inline]
    pub fn end(&self) -> Point {
        self.insts.next_idx().early()
    }
}
