//! The state of the rewrite, and its primitives: assigning registers to operands and appending
//! instructions.

use alloc_core::debug::DebugEdit;
use alloc_core::{
    Allocation, ClassId, InstId, Location, OperandId, PReg, Slot, SlotId, SubRegIdx, Target, VReg,
};
use bumpalo::Bump;
use hashbrown::HashSet;
use smallvec::SmallVec;

use super::layout::Layout;
use super::{OutputFunction, OutputInst, SlotAccess, Substitution};
use crate::mir::{Arg, MirFunction, MirInst, ParsedFunction, RegArg, RegFlags, Result};
use crate::targets::{Template, TemplateArg};

/// The result of rewriting one instruction. The caller adds the source line to the error.
pub(super) type RewriteResult<T = ()> = Result<T, String>;

pub(super) const MISMATCH: &str = "the allocation does not match the operands of this instruction";

/// The state of the `debug-instr-number` attributes.
#[derive(Default)]
pub(super) struct InstrNumbers {
    /// The highest number in use. Computed on first use.
    pub highest: Option<u64>,
    /// The deleted instructions whose numbers a remat has inherited.
    pub inherited: HashSet<InstId>,
    /// New entries of the function's `debugValueSubstitutions`.
    pub substitutions: Vec<Substitution>,
}

pub(super) struct Rewriter<'r, 'a> {
    pub mir: &'a MirFunction<'a>,
    pub parsed: &'a ParsedFunction<'a>,
    pub target: &'static Target,
    pub allocation: &'r Allocation,
    pub layout: &'r Layout,
    /// The debug edits that have not been emitted yet.
    pub debug_edits: &'r [DebugEdit],
    pub has_debug_insts: bool,
    pub numbers: InstrNumbers,
    /// Owns the instructions and text that are not borrowed from the input.
    pub arena: &'a Bump,
    pub code: OutputFunction<'a>,
    /// Implicit super-register operands to append to the current instruction, for its sub-register defs.
    pub implicit_operands: SmallVec<RegArg, 2>,
}

/// An operand's register: the sub-register `sub` of `whole`.
#[derive(Clone, Copy)]
pub(super) struct SubRegOperand {
    pub whole: PReg,
    pub sub: SubRegIdx,
    pub flags: RegFlags,
    pub tracks_lanes: bool,
}

impl<'a> Rewriter<'_, 'a> {
    /// Whether the input's virtual register `vreg` is left to a later allocation run.
    pub(super) fn stays_virtual(&self, vreg: VReg) -> bool {
        self.mir.is_partial
            && self.parsed.virtuals.class(vreg).is_some_and(|class| !self.target.class(class).scalable)
    }

    /// Appends `inst` with the operands that were pushed since the previous instruction.
    #[inline(always)]
    pub(super) fn push_inst(&mut self, inst: &'a MirInst<'a>, access: Option<SlotAccess>) {
        if !self.implicit_operands.is_empty() {
            self.code.args.extend(self.implicit_operands.drain(..).map(Arg::Reg));
        }
        let args = self.code.insts.last().map_or(0, |output| output.args.end)..self.code.args.len();
        self.code.insts.push(OutputInst { inst, args, access });
    }

    /// Creates an instruction with opcode `name`, no source line and no operands.
    pub(super) fn create_inst(&self, name: &str, defs: usize) -> MirInst<'a> {
        let (name, opcode) = self.parsed.subtarget.isa().find_opcode(name).expect("extracted opcodes exist");
        MirInst {
            line: 0,
            text: "",
            modifiers: "",
            name,
            opcode,
            args: 0..0,
            defs,
            mask: None,
            has_block_operand: false,
            attributes: "",
            memory: "",
        }
    }

    pub(super) fn push_new_inst(&mut self, name: &str, defs: usize, access: Option<SlotAccess>) {
        self.push_inst(self.arena.alloc(self.create_inst(name, defs)), access);
    }

    /// The location of an instruction's operand, if it is a register that was allocated.
    #[inline]
    pub(super) fn get_location(&self, inst: &MirInst, index: usize) -> Option<Location> {
        Some(self.allocation.locations[self.mir.operands[inst.args.start + index]?])
    }

    #[inline]
    pub(super) fn class_of(&self, arg: &RegArg) -> Option<ClassId> {
        self.parsed.virtuals.class(arg.reg.as_virtual()?)
    }

    /// The physical operand for a virtual one whose whole register is `whole`.
    #[inline(always)]
    pub(super) fn assign_register(&mut self, arg: &RegArg, whole: PReg) -> RewriteResult<RegArg> {
        let tracks_lanes = arg.sub != SubRegIdx::WHOLE
            && self.class_of(arg).is_some_and(|class| self.target.tracks_lanes(class));
        let reg =
            self.resolve_sub_reg(SubRegOperand { whole, sub: arg.sub, flags: arg.flags, tracks_lanes })?;
        let undef = if arg.is_def() { RegFlags::UNDEF } else { RegFlags::empty() };
        Ok(RegArg {
            tied_to: arg.tied_to,
            ..RegArg::physical(reg, (arg.flags - undef) | RegFlags::RENAMABLE)
        })
    }

    /// Returns the sub-register. For a def without lane tracking, also adds implicit operands on `whole`.
    #[inline(always)]
    pub(super) fn resolve_sub_reg(
        &mut self,
        SubRegOperand { whole, sub, flags, tracks_lanes }: SubRegOperand,
    ) -> RewriteResult<PReg> {
        if sub != SubRegIdx::WHOLE && flags.contains(RegFlags::DEF) && !tracks_lanes {
            self.add_super_reg_operands(whole, flags);
        }
        self.target.sub_reg(whole, sub).ok_or_else(|| MISMATCH.into())
    }

    /// Adds an implicit def of `whole` and, unless `flags` has `undef`, an implicit use.
    fn add_super_reg_operands(&mut self, whole: PReg, flags: RegFlags) {
        let read = (!flags.contains(RegFlags::UNDEF)).then_some(RegFlags::IMPLICIT);
        for flags in read.into_iter().chain([RegFlags::IMPLICIT | RegFlags::DEF]) {
            let implicit = RegArg::physical(whole, flags);
            self.implicit_operands.extend((!self.implicit_operands.contains(&implicit)).then_some(implicit));
        }
    }

    /// Replaces the virtual register in `arg` with its physical register, if `operand` was allocated.
    #[inline(always)]
    fn assign_arg(&mut self, arg: &mut Arg<'a>, operand: Option<OperandId>) -> RewriteResult {
        match (arg, operand.map(|operand| self.allocation.locations[operand])) {
            (Arg::Reg(arg), Some(Location::Reg(whole))) => *arg = self.assign_register(arg, whole)?,
            (_, Some(_)) => return Err(MISMATCH.into()),
            (_, None) => {}
        }
        Ok(())
    }

    /// The operand `index` of `inst` with its register assigned. It must not be in a slot.
    pub(super) fn get_assigned_arg(&mut self, inst: &MirInst<'a>, index: usize) -> RewriteResult<Arg<'a>> {
        let mut arg = self.parsed.args(inst)[index];
        self.assign_arg(&mut arg, self.mir.operands[inst.args.start + index]).map(|()| arg)
    }

    pub(super) fn push_args(&mut self, inst: &MirInst<'a>, indices: std::ops::Range<usize>) -> RewriteResult {
        let (input_args, mut args) =
            (&self.parsed.args(inst)[indices.clone()], std::mem::take(&mut self.code.args));
        let (first, operands) = (args.len(), &self.mir.operands[inst.args.start + indices.start..]);
        args.extend_from_slice(input_args);
        let assigned = args[first..]
            .iter_mut()
            .zip(operands)
            .try_for_each(|(arg, &operand)| self.assign_arg(arg, operand));
        self.code.args = args;
        assigned
    }

    pub(super) fn create_slot_access(
        &self,
        slot: SlotId,
        class: ClassId,
        loads: bool,
        stores: bool,
    ) -> SlotAccess {
        let slot_layout = Slot { size: self.target.class(class).spill_size, ..self.allocation.slots[slot] };
        SlotAccess { id: self.mir.first_slot_id() + slot.raw(), slot_layout, loads, stores }
    }

    /// Pushes the operands of `template`. `operand` resolves each placeholder from its operand index and
    /// sub-register index.
    pub(super) fn push_template(
        &mut self,
        template: &Template,
        access: Option<SlotAccess>,
        mut operand: impl FnMut(&mut Self, usize, SubRegIdx) -> RewriteResult<Arg<'a>>,
    ) -> RewriteResult {
        for &arg in &template.args {
            let arg = match (arg, access) {
                (TemplateArg::Literal(Template::SLOT), Some(access)) => Arg::Slot(access.id),
                (TemplateArg::Literal(text), _) => Arg::Text(text),
                (TemplateArg::Operand(index), _) => operand(self, index, SubRegIdx::WHOLE)?,
                (TemplateArg::Part(index, sub), _) => operand(self, index, sub)?,
            };
            self.code.args.push(arg);
        }
        Ok(())
    }
}
