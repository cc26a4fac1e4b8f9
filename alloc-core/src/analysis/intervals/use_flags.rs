//! Branch-free computation of the [`UseFlags`] of an operand.

use super::UseFlags;
use crate::ir::{Inst, InstKind, Operand, OperandFlags};
use crate::target::SubRegIdx;

#[inline]
const fn select_flags(flags: UseFlags, is_set: bool) -> UseFlags {
    UseFlags::from_bits_retain(flags.bits() * is_set as u8)
}

/// The use flags of an operand if its instruction had every property. Indexed by the operand's flags, and
/// then by whether it accesses the whole register.
const OPERAND_FLAGS: [[UseFlags; 2]; 256] = {
    const fn compute_entry(operand: OperandFlags, is_whole: bool) -> UseFlags {
        let is_def = operand.contains(OperandFlags::DEF);
        let reads = !(operand.contains(OperandFlags::UNDEF) || is_def && is_whole);
        let is_hinted = operand.intersects(OperandFlags::SHORT_IF_SAME.union(OperandFlags::SAME_HALF));
        UseFlags::COPY
            .union(select_flags(UseFlags::READS, reads))
            .union(select_flags(UseFlags::WRITES.union(UseFlags::UNDEFINES), is_def))
            .union(select_flags(UseFlags::FOLDABLE, operand.contains(OperandFlags::FOLDABLE)))
            .union(select_flags(UseFlags::HINTED, is_hinted))
            .union(select_flags(
                UseFlags::EARLY_CLOBBER,
                is_def && operand.contains(OperandFlags::EARLY_CLOBBER),
            ))
            .union(select_flags(UseFlags::CALL_RESULT, is_def && !reads))
    }
    let (mut table, mut bits) = ([[UseFlags::empty(); 2]; 256], 0);
    while bits < table.len() {
        let operand = OperandFlags::from_bits_retain(bits as u8);
        table[bits] = [compute_entry(operand, false), compute_entry(operand, true)];
        bits += 1;
    }
    table
};

#[inline]
pub(super) fn compute_use_flags(inst: &Inst, operand: &Operand) -> UseFlags {
    let excluded = match inst.kind {
        InstKind::Copy => UseFlags::UNDEFINES,
        InstKind::ImplicitDef => UseFlags::COPY,
        InstKind::Plain | InstKind::Label => UseFlags::COPY | UseFlags::UNDEFINES,
    };
    let excluded = excluded | select_flags(UseFlags::CALL_RESULT, inst.call_mask.is_none());
    OPERAND_FLAGS[usize::from(operand.flags.bits())][usize::from(operand.sub == SubRegIdx::WHOLE)]
        .difference(excluded)
}
