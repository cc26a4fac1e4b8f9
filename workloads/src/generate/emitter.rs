//! The function builder of the generators. It rejects instructions that have no register assignment.

use std::sync::Arc;

use alloc_core::{
    BlockId, ClassId, Function, IndexVec, Inst, InstFlags, InstKind, Operand, OperandFlags, PReg, Target,
    VReg,
};
use smallvec::SmallVec;

use crate::inst_assignment::{self, LiveRegisters};
use crate::mutable_function::{MutableBlock, MutableEdge, MutableFunction, MutableInst};

alloc_core::define_ids! {
    /// A forward reference to a block.
    Label(u32) = "label{}";
}

pub(super) type Operands = SmallVec<Operand, 3>;

pub(super) const USE: OperandFlags = OperandFlags::empty();
pub(super) const DEF: OperandFlags = OperandFlags::DEF;

pub(super) fn create_inst(kind: InstKind) -> Inst {
    Inst { kind, ..Inst::default() }
}

pub(super) fn create_terminator() -> Inst {
    Inst { flags: InstFlags::TERMINATOR, ..Inst::default() }
}

pub(super) struct Emitter {
    pub function: MutableFunction<'static>,
    /// The physical registers that are live at the insertion point. They are live-in to each new block.
    pub live_registers: Vec<PReg>,
    /// The block of each label. Until [`Self::finish`], edges hold label indices instead of block IDs.
    blocks: IndexVec<Label, BlockId>,
    inst_count: usize,
}

impl Emitter {
    pub fn new(name: String, target: Arc<Target>) -> Self {
        Self {
            function: MutableFunction::new(name, target),
            live_registers: Vec::new(),
            blocks: IndexVec::new(),
            inst_count: 0,
        }
    }

    /// The number of instructions emitted so far.
    pub fn inst_count(&self) -> usize {
        self.inst_count
    }

    pub fn add_vreg(&mut self, class: ClassId) -> VReg {
        self.function.vreg_classes.push(class)
    }

    pub fn class(&self, vreg: VReg) -> ClassId {
        self.function.vreg_classes[vreg]
    }

    pub fn create_operand(&self, vreg: VReg, flags: OperandFlags) -> Operand {
        Operand::virt(vreg, self.class(vreg), flags)
    }

    pub fn create_label(&mut self) -> Label {
        self.blocks.push(BlockId::ENTRY)
    }

    pub fn start_block(&mut self, label: Label) {
        let block = MutableBlock { live_ins: self.live_registers.clone(), ..MutableBlock::default() };
        self.blocks[label] = self.function.blocks.push(block);
    }

    /// Ends the current block with a fallthrough edge to `label`, and starts that block.
    pub fn fall_through_to(&mut self, label: Label) {
        self.add_edge(label, 1.0, true);
        self.start_block(label);
    }

    pub fn emit_jump(&mut self, label: Label) {
        self.emit("jump", create_terminator(), Operands::new());
        self.add_edge(label, 1.0, true);
    }

    pub fn add_edge(&mut self, label: Label, weight: f32, splittable: bool) {
        self.current_block().edges.push(MutableEdge { to: BlockId::new(label.index()), weight, splittable });
    }

    /// Whether `reg` overlaps a live physical register.
    pub fn overlaps_live_register(&self, reg: PReg) -> bool {
        self.live_registers.iter().any(|&live_registers| self.function.target.overlap(live_registers, reg))
    }

    /// Appends an instruction, dropping trailing untied uses until its operands have a register assignment.
    /// Returns false, and appends nothing, if there is still none.
    pub fn emit(&mut self, mnemonic: &'static str, inst: Inst, mut operands: Operands) -> bool {
        let live = LiveRegisters { before: &self.live_registers, after: &self.live_registers };
        while inst_assignment::find_assignment(
            &self.function.target,
            &self.function.vreg_classes,
            &operands,
            live,
        )
        .is_none()
        {
            let is_optional_use = |operand: &Operand| {
                operand.reg.as_virtual().is_some() && !operand.flags.intersects(DEF | OperandFlags::TIED)
            };
            match operands.iter().rposition(is_optional_use).filter(|_| inst.kind == InstKind::Plain) {
                Some(index) => operands.remove(index),
                None => return false,
            };
        }
        self.current_block().insts.push(MutableInst {
            mnemonic: mnemonic.into(),
            inst,
            operands,
            debug: None,
        });
        self.inst_count += 1;
        true
    }

    pub fn emit_copy(&mut self, to: Operand, from: Operand) -> bool {
        self.emit("copy", create_inst(InstKind::Copy), [to, from].into_iter().collect())
    }

    pub fn finish(mut self) -> Function {
        let mut pred_counts = IndexVec::<BlockId, u32>::from_vec(vec![0; self.function.blocks.len()]);
        for edge in self.function.blocks.iter_mut().flat_map(|block| &mut block.edges) {
            edge.to = self.blocks[Label::new(edge.to.index())];
            pred_counts[edge.to] += 1;
        }
        // A value that a terminator defines may need a copy, on a split edge or in a successor with one
        // predecessor.
        for block in &mut self.function.blocks {
            let exit = block.insts.last().filter(|last| last.inst.is_terminator());
            if exit.is_some_and(|exit| {
                exit.operands.iter().any(|def| def.is_def() && def.reg.as_virtual().is_some())
            }) {
                block.edges.iter_mut().for_each(|edge| edge.splittable |= pred_counts[edge.to] > 1);
            }
        }
        self.function.build()
    }

    fn current_block(&mut self) -> &mut MutableBlock<'static> {
        self.function.blocks.last_mut().expect("the entry block is started first")
    }
}
