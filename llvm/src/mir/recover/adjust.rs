//! The changes that make the input function describe what LLVM did to it.
//!
//! This module is trusted. No change adds, removes or reorders an instruction or an operand, or alters which
//! value an operand of a kept instruction reads or writes.

use std::borrow::Cow;

use alloc_core::{
    ClassId, Function, FunctionBuilder, Inst, InstId, InstKind, OperandFlags, OperandId, RematCost,
    SubRegIdx, VReg, ids, validate,
};
use hashbrown::{HashMap, HashSet};

#[derive(Default)]
pub(super) struct Adjustments {
    /// Operands that become foldable, because the output has their memory form.
    pub foldable: HashSet<OperandId>,
    /// Operands that get a wider class, within what the output's opcode accepts.
    pub classes: HashMap<OperandId, ClassId>,
    /// Instructions without side effects that the output lacks. They are marked rematerializable, and
    /// lose their ties, which lets the checker accept their deletion if their results are never read.
    pub dead_insts: HashSet<InstId>,
    /// Moves between register banks that become copies, so that edits can replace them.
    pub copies: HashSet<InstId>,
    /// The classes of additional virtual registers. They have no operands, and give edits their widths.
    width_classes: Vec<ClassId>,
}

impl Adjustments {
    /// An additional virtual register of `class`, for an edit in `function`.
    pub fn get_width_register(&mut self, function: &Function, class: ClassId) -> VReg {
        let index = self.width_classes.iter().position(|&existing| existing == class).unwrap_or_else(|| {
            self.width_classes.push(class);
            self.width_classes.len() - 1
        });
        VReg::new(function.vreg_classes().len() + index)
    }

    /// Returns the adjusted function, unless it is invalid.
    pub fn apply<'f>(&self, function: &'f Function) -> Result<Cow<'f, Function>, String> {
        if self.foldable.is_empty()
            && self.classes.is_empty()
            && self.dead_insts.is_empty()
            && self.copies.is_empty()
            && self.width_classes.is_empty()
        {
            return Ok(Cow::Borrowed(function));
        }
        let mut builder = FunctionBuilder::new(&function.name, function.target().clone());
        function
            .vreg_classes()
            .iter()
            .chain(&self.width_classes)
            .for_each(|&class| _ = builder.add_vreg(class));
        for (block_id, block) in function.blocks().iter_enumerated() {
            builder.start_block();
            function.live_ins(block_id).iter().for_each(|&reg| builder.add_live_in(reg));
            for id in ids(block.insts.clone()).skip(1) {
                let mut inst = function.insts()[id];
                if self.copies.contains(&id) {
                    (inst.kind, inst.remat) = (InstKind::Copy, None);
                }
                let remat = inst.remat.or(self.dead_insts.contains(&id).then_some(RematCost::Plain));
                let operands = ids(function.operand_ids(id)).map(|operand_id| {
                    let mut operand = function.all_operands()[operand_id];
                    if self.foldable.contains(&operand_id) {
                        operand.flags |= OperandFlags::FOLDABLE;
                    }
                    if self.dead_insts.contains(&id) {
                        operand.flags -= OperandFlags::TIED;
                        // Without lane tracking, a read of any lane keeps a partial def alive.
                        if operand.is_partial_def() && !function.target().tracks_lanes(operand.class) {
                            operand.sub = SubRegIdx::WHOLE;
                        }
                    }
                    operand.class = self.classes.get(&operand_id).copied().unwrap_or(operand.class);
                    operand
                });
                let mnemonic = builder.mnemonic(function.mnemonic(id));
                builder.add_inst(Inst { mnemonic, remat, ..inst }, operands);
            }
            for edge in &function.edges()[block.succs.clone()] {
                builder.add_edge(edge.to, edge.probability, edge.splittable);
            }
        }
        let mut adjusted = builder.finish();
        adjusted.instruction_count = function.instruction_count;
        adjusted.entry_count = function.entry_count;
        adjusted.returns_twice = function.returns_twice;
        adjusted.shrink_wraps = function.shrink_wraps;
        adjusted.optimizes_size = function.optimizes_size;
        validate(&adjusted).map_err(|error| format!("the adjusted function is invalid: {error}"))?;
        Ok(Cow::Owned(adjusted))
    }
}
