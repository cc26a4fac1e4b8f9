//! Rewrites the copies of the input.

use alloc_core::{InstDisposition, InstId, Location, PReg, SlotId, SubRegIdx};

use super::rewriter::{MISMATCH, RewriteResult, Rewriter};
use crate::mir::lower::find_spill_class;
use crate::mir::{Arg, MirInst, RegArg, RegFlags};

impl<'a> Rewriter<'_, 'a> {
    /// Rewrites a copy, which may be deleted or become a `KILL`, spill, reload or remat.
    pub(super) fn rewrite_copy(&mut self, id: InstId, inst: &'a MirInst<'a>) -> RewriteResult {
        let operands = self.mir.function.operand_ids(id);
        let (to, from) =
            (self.allocation.locations[operands.start], self.allocation.locations[operands.start + 1]);
        let mut regs = self.parsed.regs(inst).copied();
        let (mut def, source) = regs.next().zip(regs.next()).ok_or(MISMATCH)?;
        let widens = inst.name == "SUBREG_TO_REG";
        if widens {
            (def.sub, def.flags) = (self.mir.function.operands(id)[0].sub, def.flags | RegFlags::UNDEF);
        }
        let is_same =
            |to: PReg, from: PReg| self.target.sub_reg(to, def.sub) == self.target.sub_reg(from, source.sub);
        let is_deleted = self.allocation.dispositions[id] == InstDisposition::Deleted;

        match (to, from) {
            (Location::Reg(_), Location::Reg(_)) if widens => self.push_args(inst, 0..inst.args.len())?,
            (Location::Reg(to), Location::Reg(from)) if is_same(to, from) => {
                return self.rewrite_identity_copy(inst, &def, to, &source);
            }
            _ if is_deleted => return Ok(()),
            (Location::Reg(_), Location::Reg(_)) => self.push_args(inst, 0..inst.args.len())?,
            (Location::Reg(to), Location::Remat(original)) => {
                let to = self.assign_copy_operand(&def, to)?;
                return self.emit_remat_for_copy(
                    original,
                    to,
                    source.sub,
                    self.allocation.dispositions[id] == InstDisposition::FlagSafe,
                );
            }
            (Location::Reg(to), Location::Slot(slot)) => {
                return self.emit_folded_copy(&source, slot, &def, to);
            }
            (Location::Slot(slot), Location::Reg(from)) => {
                return self.emit_folded_copy(&def, slot, &source, from);
            }
            _ => return Err(MISMATCH.into()),
        }
        if inst.name == "KILL" {
            let MirInst { name, opcode, .. } = self.create_inst("COPY", 1);
            self.push_inst(self.arena.alloc(MirInst { name, opcode, ..inst.clone() }), None);
        } else {
            self.push_inst(inst, None);
        }
        Ok(())
    }

    fn assign_copy_operand(&mut self, arg: &RegArg, whole: PReg) -> RewriteResult<RegArg> {
        if arg.reg.as_physical().is_some() { Ok(*arg) } else { self.assign_register(arg, whole) }
    }

    /// An identity copy remains as a `KILL` if it changes which register units are defined.
    fn rewrite_identity_copy(
        &mut self,
        inst: &'a MirInst<'a>,
        def: &RegArg,
        whole: PReg,
        source: &RegArg,
    ) -> RewriteResult {
        let isa = self.parsed.subtarget.isa();
        let widens =
            self.target.sub_reg(whole, def.sub).is_some_and(|part| isa.units(part) != isa.units(whole));
        let tracks_lanes = self.class_of(def).is_some_and(|class| self.target.tracks_lanes(class));
        if source.is_undef() || def.is_undef() && widens && !tracks_lanes {
            self.push_args(inst, 0..2)?;
            self.push_new_inst("KILL", 1, None);
        }
        Ok(())
    }

    /// Emits the spill or reload for a copy between `spilled`, in `slot`, and `other`, in the register
    /// `whole`.
    fn emit_folded_copy(
        &mut self,
        spilled: &RegArg,
        slot: SlotId,
        other: &RegArg,
        whole: PReg,
    ) -> RewriteResult {
        let other = self.assign_copy_operand(other, whole)?;
        let (class, reg) = self.class_of(spilled).zip(other.reg.as_physical()).ok_or(MISMATCH)?;
        let class = find_spill_class(self.parsed.subtarget, class, spilled.sub, reg).ok_or(MISMATCH)?;
        self.emit_slot_access(class, slot, other)
    }

    /// Emits a remat of `original` in place of a copy of its sub-register `sub` to `to`.
    fn emit_remat_for_copy(
        &mut self,
        original: InstId,
        to: RegArg,
        sub: SubRegIdx,
        flag_safe: bool,
    ) -> RewriteResult {
        let class = self.mir.function.operands(original).first().ok_or(MISMATCH)?.class;
        let part = to.reg.as_physical().ok_or(MISMATCH)?;
        let whole =
            if sub == SubRegIdx::WHOLE { Some(part) } else { self.target.super_reg(part, sub, class) };
        let first = self.code.args.len();
        self.emit_remat(original, whole.ok_or(MISMATCH)?, &[], flag_safe)?;
        if let Arg::Reg(def) = &mut self.code.args[first] {
            def.flags.set(RegFlags::RENAMABLE, to.flags.contains(RegFlags::RENAMABLE));
        }
        Ok(())
    }
}
