//! Expands edits into copy, spill, reload and remat instructions.

use alloc_core::{ClassId, Edit, EditKind, InsertPoint, InstId, LaneMask, PReg, SlotId, SubRegIdx};

use super::rewriter::{MISMATCH, RewriteResult, Rewriter, SubRegOperand};
use crate::mir::{Arg, MirInst, RegArg, RegFlags};

impl<'a> Rewriter<'_, 'a> {
    /// Emits the `edits` at `point`, interleaved with the debug edits there.
    pub(super) fn emit_edits(&mut self, point: InsertPoint, edits: &[Edit]) -> RewriteResult {
        self.emit_debug_edits(point, 0);
        for (edit, position) in edits.iter().zip(1..) {
            let class = self.target.widest_class(self.mir.function.vreg_classes()[edit.vreg]);
            match edit.kind {
                EditKind::Copy { from, to, lanes } => self.emit_copies(class, from, to, lanes),
                EditKind::Spill { from, to } => {
                    self.emit_slot_access(class, to, create_renamable_arg(from, RegFlags::empty()))?
                }
                EditKind::Reload { from, to } => {
                    self.emit_slot_access(class, from, create_renamable_arg(to, RegFlags::DEF))?
                }
                EditKind::Remat { inst, to, ref inputs, flag_safe } => {
                    self.emit_remat(inst, to, inputs, flag_safe)?
                }
            }
            self.emit_debug_edits(point, position);
        }
        Ok(())
    }

    /// Copies `lanes` one sub-register at a time, in an order that overwrites no source before it is read.
    fn emit_copies(&mut self, class: ClassId, from: PReg, to: PReg, lanes: LaneMask) {
        for (from, to) in self.target.decompose_copy(class, from, to, lanes) {
            self.code.args.extend(
                [create_renamable_arg(to, RegFlags::DEF), create_renamable_arg(from, RegFlags::empty())]
                    .map(Arg::Reg),
            );
            self.push_new_inst("COPY", 1, None);
        }
    }

    /// Emits a reload of `reg` if it is a def, and otherwise a spill.
    pub(super) fn emit_slot_access(&mut self, class: ClassId, slot: SlotId, reg: RegArg) -> RewriteResult {
        let Some(transfer) = self.parsed.subtarget.transfer(class) else {
            return Err(format!("LLVM has no way to spill class {}", self.target.class(class).name));
        };
        let template = if reg.is_def() { &transfer.reload } else { &transfer.spill };
        let access = self.create_slot_access(slot, class, reg.is_def(), !reg.is_def());
        let whole = reg.reg.as_physical().ok_or(MISMATCH)?;
        self.push_template(template, Some(access), |this, _, sub| {
            let part = this.resolve_sub_reg(SubRegOperand {
                whole,
                sub,
                flags: reg.flags | RegFlags::UNDEF,
                tracks_lanes: false,
            })?;
            Ok(Arg::Reg(RegArg::physical(part, reg.flags)))
        })?;
        self.push_new_inst(template.opcode, template.defs, Some(access));
        Ok(())
    }

    /// Emits a clone of `original` with its def in `to` and its virtual uses in `inputs`.
    pub(super) fn emit_remat(
        &mut self,
        original: InstId,
        to: PReg,
        inputs: &[PReg],
        flag_safe: bool,
    ) -> RewriteResult {
        let inst = self.parsed.insts[self.mir.sources[original].clone()].first().ok_or(MISMATCH)?;
        let args = self.parsed.args(inst);
        let mut inputs = inputs.iter().copied();
        let mut operand = |this: &mut Self, index: usize, _| match &args[index] {
            Arg::Reg(arg) if arg.reg.as_virtual().is_some() => {
                // Only an undefined passthru operand names the def's register again.
                let is_result = args[0].as_reg().is_some_and(|def| def.reg == arg.reg);
                let whole = if is_result { to } else { inputs.next().ok_or(MISMATCH)? };
                this.assign_register(arg, whole).map(Arg::Reg)
            }
            arg => Ok(*arg),
        };
        let mut clone = MirInst { attributes: self.get_remat_attributes(original, inst), ..inst.clone() };
        if let Some(template) = inst.opcode.flag_safe.as_ref().filter(|_| flag_safe) {
            self.push_template(template, None, operand)?;
            MirInst { name: clone.name, opcode: clone.opcode, .. } = self.create_inst(template.opcode, 1);
        } else {
            for index in 0..args.len() {
                let arg = operand(self, index, SubRegIdx::WHOLE)?;
                self.code.args.push(arg);
            }
        }
        self.push_inst(self.arena.alloc(clone), None);
        Ok(())
    }
}

fn create_renamable_arg(reg: PReg, flags: RegFlags) -> RegArg {
    RegArg::physical(reg, flags | RegFlags::RENAMABLE)
}
