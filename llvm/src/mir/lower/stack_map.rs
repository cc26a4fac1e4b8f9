//! `STACKMAP`, `PATCHPOINT` and `STATEPOINT`, which record where values are instead of computing with them.
//!
//! Any number of the recorded values may be in spill slots, so there may be more of them than registers.
//! The call target and the call's arguments still need registers.

use alloc_core::{OperandFlags, Reg, SubRegIdx};
use hashbrown::HashSet;

use super::Lowering;
use crate::mir::{Arg, MirInst, ParsedFunction, RegArg};
use crate::targets::OpcodeFlags;

/// The immediates that introduce a location of several operands, as in LLVM's `StackMaps`.
const DIRECT_LOCATION: i64 = 0;
pub(in crate::mir) const INDIRECT_LOCATION: i64 = 1;
const CONSTANT_LOCATION: i64 = 2;

impl MirInst<'_> {
    #[inline]
    pub(in crate::mir) fn has_stack_map(&self) -> bool {
        self.is(OpcodeFlags::VARIADIC) && matches!(self.name, "STACKMAP" | "PATCHPOINT" | "STATEPOINT")
    }
}

impl ParsedFunction<'_> {
    /// The indices of the register operands whose locations `inst` records, and of the defs tied to them.
    pub(in crate::mir) fn get_stack_map_operands(&self, inst: &MirInst) -> Vec<usize> {
        let args = self.args(inst);
        let skip_call = |count_index: usize, header_length: usize| {
            let argument_count = args.get(inst.defs + count_index)?.as_immediate()?;
            usize::try_from(argument_count).ok()?.checked_add(inst.defs + header_length)
        };
        let first_location = match inst.name {
            // The id and the shadow size.
            "STACKMAP" => Some(2),
            // The id, the size, the target, the argument count and the calling convention.
            "PATCHPOINT" => skip_call(3, 5),
            // The id, the size, the argument count and the target.
            "STATEPOINT" => skip_call(2, 4),
            _ => None,
        };
        let (mut indices, mut index) = (Vec::new(), first_location.unwrap_or(args.len()));
        while let Some(arg) = args.get(index) {
            if let Some(reg) = arg.as_reg().filter(|reg| !reg.is_implicit() && !reg.is_def()) {
                indices.extend(reg.tied_to.map(usize::from).into_iter().chain([index]));
            }
            index += match arg.as_immediate() {
                Some(DIRECT_LOCATION) => 3,
                Some(INDIRECT_LOCATION) => 4,
                Some(CONSTANT_LOCATION) => 2,
                _ => 1,
            };
        }
        indices.sort_unstable();
        indices
    }

    /// The size and the offset, in bytes, of a virtual operand's value within its register's spill slot.
    pub(in crate::mir) fn get_slot_range(&self, arg: &RegArg) -> Option<(u32, u32)> {
        let (target, class) = (self.target(), self.virtuals.class(arg.reg.as_virtual()?)?);
        let slot_size = (!target.class(class).scalable).then_some(target.class(class).spill_size)?;
        if arg.sub == SubRegIdx::WHOLE {
            return Some((slot_size, 0));
        }
        let (offset, size) = target.part_bits(class, arg.sub)?;
        if arg.is_def() || offset % 8 != 0 || size % 8 != 0 || !self.subtarget.spills_raw_bits(class) {
            return None;
        }
        let (offset, size) = (u32::from(offset / 8), u32::from(size / 8));
        let from_end = slot_size.checked_sub(offset + size)?;
        Some((size, if self.subtarget.isa().is_little_endian() { offset } else { from_end }))
    }

    /// The registers that a stack map records. Their defs are not rematerialized, since each
    /// rematerialized value would need a register there.
    pub(super) fn collect_stack_map_registers(&self) -> HashSet<Reg> {
        let mut registers = HashSet::new();
        for inst in self.insts.iter().filter(|inst| inst.has_stack_map()) {
            let operands = self.get_stack_map_operands(inst).into_iter();
            registers.extend(operands.filter_map(|index| Some(self.args(inst).get(index)?.as_reg()?.reg)));
        }
        registers
    }
}

impl Lowering<'_, '_> {
    /// Marks as foldable each virtual register that `inst` names in its stack map and nowhere else.
    #[cold]
    pub(super) fn mark_stack_map_folds(&mut self, inst: &MirInst) {
        let (parsed, recorded) = (self.parsed, self.parsed.get_stack_map_operands(inst));
        let can_fold = |index: usize| {
            recorded.binary_search(&index).is_ok()
                && matches!(&parsed.args(inst)[index], Arg::Reg(arg) if parsed.get_slot_range(arg).is_some())
        };
        let unfoldable = self.operands.iter().zip(&self.arg_indices).filter(|&(_, &index)| !can_fold(index));
        let unfoldable: HashSet<Reg> = unfoldable.map(|(operand, _)| operand.reg).collect();
        for operand in self.operands.iter_mut().filter(|operand| !unfoldable.contains(&operand.reg)) {
            operand.flags |= OperandFlags::FOLDABLE;
        }
    }
}
