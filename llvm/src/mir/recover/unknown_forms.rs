//! Tells an output that ralab may be unable to express from one that is wrong, once translation has failed.
//!
//! Allocation keeps an instruction's opcode and its operands other than virtual registers, unless it folds a memory
//! access into it. It inserts only moves and remats, and deletes only copies and unused definitions. ralab knows most
//! of the folds and remats, but not all. So an output is wrong unless an instruction that failed could be one of the
//! others. That test ignores the alignment, which one unknown instruction upsets for the rest of its block.
//!
//! This module is not trusted: it selects the error, and cannot make an output pass.

use alloc_core::Location;

use super::matcher::{Binding, Matcher};
use super::moves::Move;
use super::translate::is_empty_inst;
use crate::mir::{MirInst, RegFlags};
use crate::targets::OpcodeFlags;

impl Matcher<'_> {
    /// Whether an output instruction of `block` could be a fold, a remat or a move that recovery does not know.
    pub(super) fn may_be_unknown_form(&self, block: usize, output_index: usize) -> bool {
        let (inst, decoded) = (&self.output.insts[output_index], self.moves[output_index]);
        if is_empty_inst(inst, decoded) || decoded.is_some_and(|decoded| decoded.is_edit) {
            return false;
        }
        let inputs = || self.input.insts.iter().enumerate();
        let is_unknown_remat = |(index, original): (usize, &MirInst)| {
            original.name == inst.name
                && self.may_llvm_rematerialize(original)
                && !self.is_rematerializable(index)
                && self.bind_inst(index, output_index).is_some()
        };
        if inputs().any(is_unknown_remat) {
            return true;
        }
        let is_kept = |index| {
            self.bind_inst(index, output_index)
                .is_some_and(|binding| self.is_known_fold(&binding, output_index))
        };
        let is_remat = |index| {
            self.is_rematerializable(index)
                && self.bind_inst(index, output_index).is_some_and(|binding| binding.folded_load.is_none())
        };
        if self.input.blocks[block].insts.clone().any(is_kept) || (0..self.input.insts.len()).any(is_remat) {
            return false;
        }

        let count_opcode = |insts: &[MirInst]| insts.iter().filter(|other| other.name == inst.name).count();
        let is_additional = count_opcode(self.output.get_block_insts(block))
            > count_opcode(self.input.get_block_insts(block));
        decoded.is_some_and(|decoded| self.may_be_split_copy(decoded))
            || self.output.args(inst).iter().any(|arg| self.slots.find_slot(arg).is_some())
            || is_additional && inst.is(OpcodeFlags::MAY_LOAD)
            || inst.is(OpcodeFlags::REMAT) && count_opcode(&self.input.insts) == 0
    }

    /// Whether LLVM could have deleted an input instruction that ralab must keep.
    pub(super) fn may_be_unknown_deletion(&self, input_index: usize) -> bool {
        let inst = &self.input.insts[input_index];
        let mut defs = self.input.regs(inst).filter(|arg| arg.is_def());
        !inst.is(OpcodeFlags::CALL | OpcodeFlags::TERMINATOR | OpcodeFlags::MAY_STORE)
            && defs.clone().any(|def| def.reg.as_virtual().is_some())
            && defs.all(|def| def.flags.contains(RegFlags::DEAD))
    }

    /// Whether a move is between two allocatable registers with equally many sub-registers, as a split copy is.
    fn may_be_split_copy(&self, Move { to, from, .. }: Move) -> bool {
        let (Location::Reg(to), Location::Reg(from)) = (to, from) else { return false };
        let count_parts = |reg| self.target.register(reg).sub_registers.len();
        !self.target.is_reserved(to) && !self.target.is_reserved(from) && count_parts(to) == count_parts(from)
    }

    /// Whether an input instruction meets LLVM's conditions for a remat: its opcode allows one, it loads nothing that
    /// can change, and it defines a virtual register that it does not read.
    fn may_llvm_rematerialize(&self, inst: &MirInst) -> bool {
        let mut regs = self.input.regs(inst);
        let Some(def) = regs.next().filter(|def| def.is_def() && def.reg.as_virtual().is_some()) else {
            return false;
        };
        inst.is(OpcodeFlags::REMAT)
            && (!inst.is(OpcodeFlags::MAY_LOAD) || self.input.is_invariant_load(inst))
            && regs.all(|arg| arg.reg != def.reg || arg.is_def() || arg.is_undef())
    }

    /// Whether an allocation can express whatever `binding` folds.
    fn is_known_fold(&self, binding: &Binding, output_index: usize) -> bool {
        let has_origin = |load| {
            let mut origins = self.inst_ids.iter().flatten();
            origins.any(|&origin| self.bind_folded_load(origin, output_index, load).is_some())
        };
        !self.is_partly_folded(binding) && binding.folded_load.as_ref().is_none_or(has_origin)
    }
}
