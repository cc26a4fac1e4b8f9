//! The input of regalloc2: a function in SSA form, in loop order, with no critical edges.

use alloc_core::analysis::{Loops, Profile};
use alloc_core::{AllocError, BlockId, EdgeId, Function, IndexVec, InstId};
use regalloc2::{self as ra2, OperandConstraint as Constraint, OperandKind, OperandPos, PRegSet, RegClass};

use super::fail_unsupported;
use super::operands::{PendingInst, PendingOperand, Translator};
use super::registers::RegisterMap;
use super::ssa::{Phi, Ssa, Value, Variable};

/// A block whose frequency per call is below this is reported to regalloc2 as cold.
const COLD_FREQUENCY: f32 = 0.05;

#[derive(Default)]
pub struct Block {
    /// The edge that this block splits, or `None` for a block of the original function.
    pub edge: Option<EdgeId>,
    pub insts: std::ops::Range<usize>,
    pub succs: Vec<ra2::Block>,
    preds: Vec<ra2::Block>,
    params: Vec<ra2::VReg>,
    /// The arguments for the parameters of its only successor.
    arguments: Vec<ra2::VReg>,
    cold: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Fallthrough,
    Branch,
    Return,
}

pub struct Inst {
    pub pending_inst: PendingInst,
    pub operands: Vec<ra2::Operand>,
    flow: Flow,
}

#[derive(Default)]
pub struct Program {
    pub blocks: Vec<Block>,
    pub insts: Vec<Inst>,
    /// The copies that were coalesced during SSA construction.
    pub coalesced_copies: Vec<InstId>,
    vreg_count: usize,
    numbers: IndexVec<Value, Option<ra2::VReg>>,
}

impl Program {
    pub fn new(function: &Function, registers: &RegisterMap) -> Result<Self, AllocError> {
        let profile = Profile::new(function);

        let loops = profile.loops();
        check_control_flow(function, loops)?;

        let mut translator = Translator {
            function,
            registers,
            ssa: Ssa::default(),
            coalesced_copies: Vec::new(),
            last_writes: Default::default(),
        };
        let pending_insts = function.blocks().indices().map(|block| translator.translate_block(block));
        let mut pending_insts: IndexVec<BlockId, _> = pending_insts.collect::<Result<_, _>>()?;
        let mut ssa = translator.ssa;
        let (incoming, phis): (Vec<_>, Vec<_>) =
            ssa.finish(function).into_iter().partition(|phi| phi.block == BlockId::ENTRY);
        pending_insts[BlockId::ENTRY].insert(0, create_entry_inst(function, &ssa, &incoming));

        let mut program = Self {
            numbers: IndexVec::from_vec(vec![None; ssa.value_count()]),
            coalesced_copies: translator.coalesced_copies,
            ..Self::default()
        };
        let mut block_indices: IndexVec<BlockId, usize> = function.blocks().iter().map(|_| 0).collect();
        // For each edge, the index of the block that passes its arguments.
        let mut source_indices: IndexVec<EdgeId, usize> = function.edges().iter().map(|_| 0).collect();
        for &block in loops.order() {
            let pending_insts = std::mem::take(&mut pending_insts[block]);
            let is_plain_jump = function.succs(block).len() == 1
                && pending_insts
                    .last()
                    .is_some_and(|last| last.operands.is_empty() && last.clobbers.len() == 0);
            let last = if function.succs(block).len() == 0 { Flow::Return } else { Flow::Branch };
            block_indices[block] =
                program.add_block(&mut ssa, pending_insts, last, profile.block_frequency(block));
            for edge in function.succ_edges(block) {
                source_indices[edge] = block_indices[block];
                if !is_plain_jump && function.preds(function.edges()[edge].to).len() > 1 {
                    let jump = vec![PendingInst::after(function.blocks()[block].last())];
                    source_indices[edge] = program.add_block(
                        &mut ssa,
                        jump,
                        Flow::Branch,
                        profile.edge_frequency(function, edge),
                    );
                    program.blocks[source_indices[edge]].edge = Some(edge);
                    program.connect(block_indices[block], source_indices[edge]);
                }
            }
        }
        for (id, edge) in function.edges().iter_enumerated() {
            program.connect(source_indices[id], block_indices[edge.to]);
        }
        for phi in phis {
            let param = program.get_vreg(&mut ssa, phi.value);
            program.blocks[block_indices[phi.block]].params.push(param);
            for (&edge, &value) in function.pred_edges(phi.block).iter().zip(&phi.arguments) {
                let argument = program.get_vreg(&mut ssa, value);
                program.blocks[source_indices[edge]].arguments.push(argument);
            }
        }
        Ok(program)
    }

    pub fn has_defining_branch(&self) -> bool {
        let branches = self.insts.iter().filter(|inst| inst.flow == Flow::Branch);
        branches.flat_map(|inst| &inst.operands).any(|operand| operand.kind() == OperandKind::Def)
    }

    fn add_block(
        &mut self,
        ssa: &mut Ssa,
        pending_insts: Vec<PendingInst>,
        last: Flow,
        frequency: f32,
    ) -> usize {
        let insts = self.insts.len()..self.insts.len() + pending_insts.len();
        for pending_inst in pending_insts {
            let operand = |pending: &PendingOperand| {
                ra2::Operand::new(
                    self.get_vreg(ssa, pending.value),
                    pending.constraint,
                    pending.kind,
                    pending.position,
                )
            };
            let operands = pending_inst.operands.iter().map(operand).collect();
            let flow = if self.insts.len() + 1 == insts.end { last } else { Flow::Fallthrough };
            self.insts.push(Inst { pending_inst, operands, flow });
        }
        self.blocks.push(Block { insts, cold: frequency < COLD_FREQUENCY, ..Block::default() });
        self.blocks.len() - 1
    }

    fn connect(&mut self, from: usize, to: usize) {
        self.blocks[from].succs.push(ra2::Block::new(to));
        self.blocks[to].preds.push(ra2::Block::new(from));
    }

    /// Numbers values densely, because regalloc2's running time grows with the highest number.
    fn get_vreg(&mut self, ssa: &mut Ssa, value: Value) -> ra2::VReg {
        let value = ssa.resolve(value);
        *self.numbers[value].get_or_insert_with(|| {
            self.vreg_count += 1;
            ra2::VReg::new(self.vreg_count - 1, ssa.variable(value).class())
        })
    }
}

fn check_control_flow(function: &Function, loops: &Loops) -> Result<(), AllocError> {
    if function.returns_twice {
        return fail_unsupported(
            "regalloc2 shares spill slots, which a function that returns twice must not",
        );
    }
    for block in function.blocks().indices() {
        if !loops.is_reachable(block) {
            return fail_unsupported("regalloc2 does not support unreachable blocks");
        }
        let has_unsplittable_pred =
            function.pred_edges(block).iter().any(|&edge| !function.edges()[edge].splittable);
        if has_unsplittable_pred && !function.live_ins(block).is_empty() {
            return fail_unsupported("regalloc2 does not support physical live-ins on an unsplittable edge");
        }
    }
    Ok(())
}

/// Creates the instruction that defines the arguments, and any register that some path reads before writing.
fn create_entry_inst(function: &Function, ssa: &Ssa, incoming: &[Phi]) -> PendingInst {
    let define = |&Phi { value, .. }: &Phi| {
        let constraint = match ssa.variable(value) {
            Variable::Fixed(reg) => Constraint::FixedReg(reg),
            Variable::Virtual(..) => Constraint::Any,
        };
        PendingOperand { value, constraint, kind: OperandKind::Def, position: OperandPos::Late, origin: None }
    };
    let label = function.blocks()[BlockId::ENTRY].label();
    PendingInst { operands: incoming.iter().map(define).collect(), ..PendingInst::after(label) }
}

impl ra2::Function for Program {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> ra2::Block {
        ra2::Block::new(0)
    }

    fn block_insns(&self, block: ra2::Block) -> ra2::InstRange {
        let insts = &self.blocks[block.index()].insts;
        ra2::InstRange::new(ra2::Inst::new(insts.start), ra2::Inst::new(insts.end))
    }

    fn block_succs(&self, block: ra2::Block) -> &[ra2::Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: ra2::Block) -> &[ra2::Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: ra2::Block) -> &[ra2::VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: ra2::Inst) -> bool {
        self.insts[inst.index()].flow == Flow::Return
    }

    fn is_branch(&self, inst: ra2::Inst) -> bool {
        self.insts[inst.index()].flow == Flow::Branch
    }

    fn branch_blockparams(&self, block: ra2::Block, _: ra2::Inst, _: usize) -> &[ra2::VReg] {
        &self.blocks[block.index()].arguments
    }

    fn inst_operands(&self, inst: ra2::Inst) -> &[ra2::Operand] {
        &self.insts[inst.index()].operands
    }

    fn inst_clobbers(&self, inst: ra2::Inst) -> PRegSet {
        self.insts[inst.index()].pending_inst.clobbers
    }

    fn num_vregs(&self) -> usize {
        self.vreg_count
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: ra2::Block) -> bool {
        self.blocks[block.index()].cold
    }
}
