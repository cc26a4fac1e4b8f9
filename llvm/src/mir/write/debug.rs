//! Emits debug instructions with their locations after allocation.

use std::fmt::Write;

use alloc_core::debug::DebugValueId;
use alloc_core::{InsertPoint, InstId, Location, SubRegIdx, VReg, ids};
use smallvec::SmallVec;

use super::print::put;
use super::rewriter::Rewriter;
use crate::mir::{Arg, MirInst, RegArg, RegFlags};
use crate::targets::{OpcodeFlags, UnitSet};

const NO_REG: Arg = Arg::Text("$noreg");

/// The byte range of an operand within its spill slot.
#[derive(Clone, Copy)]
struct SlotRange {
    offset: u32,
    size: u32,
}

impl<'a> Rewriter<'_, 'a> {
    /// Emits the debug instructions that follow `id`. They precede its edits, which may overwrite the
    /// registers that they name.
    pub(super) fn emit_debug_insts_after(&mut self, id: InstId) {
        let (mir, initial) = (self.mir, &self.allocation.debug.initial);
        let mut values = ids(mir.function.debug_values_after(id)).peekable();
        for index in mir.get_annotations_after(id).filter(|&index| mir.parsed.insts[index].is_debug()) {
            let values_of_inst =
                std::iter::from_fn(|| values.next_if(|&value| mir.debug_sources[value] == index));
            match values_of_inst
                .filter(|&value| initial.get(value).is_some_and(|locations| !locations.is_empty()))
                .last()
            {
                Some(value) => self.emit_debug_value(value, &initial[value]),
                None => self.emit_undef_debug_inst(&mir.parsed.insts[index]),
            }
        }
    }

    /// Emits the debug edits that follow the first `position` edits at `point`.
    ///
    /// LLVM ends a register's range itself when the register is overwritten, and may then recover the
    /// value, for example as an entry value. Therefore only the end of a range in a slot is emitted.
    pub(super) fn emit_debug_edits(&mut self, point: InsertPoint, position: u32) {
        while let Some((edit, rest)) = self.debug_edits.split_first()
            && (edit.insert_point, edit.position) == (point, position)
        {
            self.debug_edits = rest;
            if !edit.ends {
                self.emit_debug_value(edit.value, &edit.locations);
            } else if edit.locations.iter().any(|location| matches!(location, Location::Slot(_))) {
                self.emit_undef_debug_inst(&self.parsed.insts[self.mir.debug_sources[edit.value]]);
            }
        }
    }

    /// Hoists the debug instructions before a return above the last instruction that later passes will not
    /// remove or merge.
    ///
    /// With a frame pointer, an AArch64 epilogue begins with unwind information. LLVM's scheduler pins the
    /// instruction before it, but not across a debug instruction, so the code would depend on `-g`.
    pub(super) fn hoist_debug_insts_above_epilogue(&mut self, first_inst: usize) {
        let (parsed, outputs) = (self.parsed, &mut self.code.insts[first_inst..]);
        let isa = parsed.subtarget.isa();
        let is_affected = self.has_debug_insts
            && isa.name() == "aarch64"
            && isa.find_register("fp").is_some_and(|fp| self.target.is_reserved(fp))
            && !parsed.header.is_flag_set("debugInstrRef");
        let ending =
            outputs.split_last_mut().filter(|(last, _)| is_affected && last.inst.is(OpcodeFlags::RETURN));
        let Some((_, before)) = ending else { return };
        let is_removable =
            OpcodeFlags::META | OpcodeFlags::CALL_FRAME | OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE;
        let last =
            before.iter().rposition(|output| !output.inst.is(is_removable) && output.inst.name != "COPY");
        let tail = &mut before[last.unwrap_or(0)..];

        let (mut written, mut stored) = (UnitSet::NONE, SmallVec::<u32, 4>::new());
        for output in tail.iter() {
            stored.extend(output.access.filter(|access| access.stores).map(|access| access.id));
            for arg in &mut self.code.args[output.args.clone()] {
                let units = |arg: RegArg| arg.reg.as_physical().map_or(UnitSet::NONE, |reg| isa.units(reg));
                match (*arg, output.inst.is_debug()) {
                    (Arg::Reg(def), false) if def.is_def() => written |= units(def),
                    (Arg::Reg(reg), true) if written.intersects(units(reg)) => *arg = NO_REG,
                    (Arg::Slot(id), true) if stored.contains(&id) => *arg = NO_REG,
                    _ => {}
                }
            }
        }
        // Labels must remain first in the block.
        let labels = tail.iter().take_while(|output| output.inst.name.ends_with("_LABEL")).count();
        tail[labels..].sort_by_key(|output| !output.inst.is_debug());
    }

    /// Emits `inst` with `$noreg` for its allocated virtual registers. Such a `DBG_PHI` is dropped.
    pub(super) fn emit_undef_debug_inst(&mut self, inst: &'a MirInst<'a>) {
        let is_allocated = |arg: &Arg| {
            arg.as_reg().and_then(|arg| arg.reg.as_virtual()).is_some_and(|vreg| !self.stays_virtual(vreg))
        };
        let args = self.parsed.args(inst);
        if inst.name == "DBG_PHI" && args.iter().any(is_allocated) {
            return;
        }
        let args: SmallVec<Arg, 8> =
            args.iter().map(|arg| if is_allocated(arg) { NO_REG } else { *arg }).collect();
        self.code.args.extend(args);
        self.push_inst(inst, None);
    }

    fn emit_debug_value(&mut self, id: DebugValueId, locations: &[Location]) {
        let inst = &self.parsed.insts[self.mir.debug_sources[id]];
        let Some(args) = self.create_debug_args(id, inst, locations) else {
            return self.emit_undef_debug_inst(inst);
        };
        self.code.args.extend(args);
        self.push_inst(inst, None);
    }

    /// The operands of `inst` with its registers at `locations`, or `None` if MIR cannot express that.
    fn create_debug_args(
        &self,
        id: DebugValueId,
        inst: &MirInst<'a>,
        locations: &[Location],
    ) -> Option<SmallVec<Arg<'a>, 4>> {
        let mut args: SmallVec<Arg, 4> = self.parsed.args(inst).into();
        let indices = (0..args.len()).filter(|&index| self.parsed.args(inst)[index].as_reg().is_some());
        for ((index, &(vreg, sub)), &location) in
            indices.zip(&self.mir.function.debug_values[id].operands).zip(locations)
        {
            args[index] = match location {
                Location::Reg(reg) => {
                    Arg::Reg(RegArg::physical(self.target.sub_reg(reg, sub)?, RegFlags::empty()))
                }
                Location::Slot(slot) => {
                    self.make_indirect(inst, &mut args, index, self.get_slot_range(vreg, sub)?)?;
                    Arg::Slot(self.mir.first_slot_id() + slot.raw())
                }
                Location::Remat(_) | Location::Nowhere => return None,
            };
        }
        Some(args)
    }

    fn get_slot_range(&self, vreg: VReg, sub: SubRegIdx) -> Option<SlotRange> {
        let class = Some(self.mir.function.vreg_classes()[vreg])
            .filter(|&id| self.parsed.subtarget.spills_raw_bits(id))?;
        let whole = self.target.class(class).spill_size;
        if sub == SubRegIdx::WHOLE {
            return Some(SlotRange { offset: 0, size: whole });
        }
        let (offset, size) =
            self.target.part_bits(class, sub).filter(|_| !self.target.class(class).scalable)?;
        let (offset, size) = (u32::from(offset / 8), u32::from(size / 8));
        let is_little_endian = self.parsed.subtarget.isa().is_little_endian();
        Some(SlotRange {
            offset: if is_little_endian { offset } else { whole.checked_sub(offset + size)? },
            size,
        })
    }

    /// Adjusts the expression in `args` for the operand `index` becoming the address of a slot.
    fn make_indirect(
        &self,
        inst: &MirInst,
        args: &mut SmallVec<Arg<'a>, 4>,
        index: usize,
        part: SlotRange,
    ) -> Option<()> {
        let offset =
            if part.offset > 0 { format!("DW_OP_plus_uconst, {}", part.offset) } else { String::new() };
        match inst.name {
            "DBG_PHI" if part.offset == 0 => {
                args.push(Arg::Text(self.arena.alloc_str(&(part.size * 8).to_string())))
            }
            "DBG_VALUE" => {
                let was_indirect = std::mem::replace(&mut args[1], Arg::Text("0")).as_immediate().is_some();
                let operations =
                    [&offset[..], if was_indirect { "DW_OP_deref" } else { "" }, get_operations(&args[3])?];
                args[3] = self.create_expression(operations);
            }
            "DBG_VALUE_LIST" if part.size <= 8 => {
                let load = format!("DW_OP_deref_size, {}", part.size);
                let (arg_number, mut previous, mut operations) = ((index - 2).to_string(), "", Vec::new());
                for operation in get_operations(&args[1])?.split(',').map(str::trim) {
                    operations.push(operation);
                    if std::mem::replace(&mut previous, operation) == "DW_OP_LLVM_arg"
                        && operation == arg_number
                    {
                        operations.extend([&offset[..], &load]);
                    }
                }
                args[1] = self.create_expression(operations);
            }
            _ => return None,
        }
        Some(())
    }

    fn create_expression<'s>(&self, operations: impl IntoIterator<Item = &'s str>) -> Arg<'a> {
        let mut text = String::from("!DIExpression(");
        for (index, operation) in operations.into_iter().filter(|operation| !operation.is_empty()).enumerate()
        {
            put!(text, "{}{operation}", if index > 0 { ", " } else { "" });
        }
        text.push(')');
        Arg::Text(self.arena.alloc_str(&text))
    }
}

/// The comma-separated operations of a `!DIExpression`.
pub(super) fn get_operations<'a>(expression: &Arg<'a>) -> Option<&'a str> {
    expression.as_text()?.strip_circumfix("!DIExpression(", ')').map(str::trim)
}
