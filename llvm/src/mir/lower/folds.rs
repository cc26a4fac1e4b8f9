//! Determines which register operands can be folded into memory operands on their spill slots.

use alloc_core::{ClassId, Operand, OperandFlags, PReg, Reg, SubRegIdx};

use super::Lowering;
use super::memo::{Memo, memoize};
use crate::mir::{Arg, MirInst, ParsedFunction};
use crate::targets::{Fold, Subtarget};

/// The memory form of `inst` that replaces the parsed virtual register `reg` by its spill slot.
pub(in crate::mir) fn find_memory_form(
    parsed: &ParsedFunction,
    inst: &MirInst,
    reg: Reg,
) -> Option<&'static Fold> {
    let (target, args) = (parsed.target(), parsed.args(inst));
    let spilled = parsed.virtuals.class(reg.as_virtual()?)?;
    let size = target.class(spilled).spill_size;
    let occurrences = args
        .iter()
        .enumerate()
        .filter_map(|(arg_index, arg)| Some((arg_index, arg.as_reg().filter(|arg| arg.reg == reg)?)));

    inst.opcode.folds.iter().find(|fold| {
        let fits_slot = || {
            occurrences.clone().all(|(arg_index, arg)| {
                let Some(&Some(class)) = inst.opcode.classes.get(arg_index) else { return false };
                let fills_slot = arg.sub == SubRegIdx::WHOLE && target.class(class).spill_size == size;
                match arg.is_def() {
                    true if fold.sub == SubRegIdx::WHOLE => fills_slot,
                    true => arg.sub == fold.sub && arg.is_undef(),
                    false => {
                        !arg.is_undef()
                            && (fills_slot || is_at_slot_start(parsed.subtarget, spilled, arg.sub))
                    }
                }
            })
        };
        let accepts_immediates = |(min, max): (i64, i64)| {
            let explicit = &args[..inst.opcode.classes.len().min(args.len())];
            let mut others = explicit.iter().filter(|arg| !matches!(arg, Arg::Reg(_)));
            others.all(|arg| arg.as_immediate().is_some_and(|value| (min..=max).contains(&value)))
        };
        occurrences.clone().map(|(arg_index, _)| arg_index).eq(fold.operands.iter().copied())
            && fold.min_slot_align <= target.class(spilled).spill_align
            && fits_slot()
            && fold.immediates.is_none_or(accepts_immediates)
    })
}

/// Whether a narrow load from the address of a `class` slot yields the sub-register `sub`.
fn is_at_slot_start(subtarget: &Subtarget, class: ClassId, sub: SubRegIdx) -> bool {
    let is_low = sub == SubRegIdx::WHOLE || matches!(subtarget.target().part_bits(class, sub), Some((0, _)));
    is_low && subtarget.isa().is_little_endian()
}

/// The class whose spill or reload instruction implements a copy between `reg` and the sub-register `sub` of
/// a spilled value of class `spilled`.
pub(in crate::mir) fn find_spill_class(
    subtarget: &Subtarget,
    spilled: ClassId,
    sub: SubRegIdx,
    reg: PReg,
) -> Option<ClassId> {
    let target = subtarget.target();
    let can_transfer = |class: ClassId| {
        let spec = target.class(class);
        let is_candidate = spec.order.contains(&reg) || target.register(reg).constant;
        is_candidate && subtarget.transfer(class).is_some_and(|transfer| target.contains(transfer.holds, reg))
    };
    let widest = target.widest_class(spilled);
    if sub == SubRegIdx::WHOLE && can_transfer(widest) {
        return Some(widest);
    }
    let size = match target.spec().sub_reg_indices[sub].bits {
        _ if target.class(spilled).scalable => return None,
        _ if sub == SubRegIdx::WHOLE => target.class(spilled).spill_size,
        Some((_, bits)) if is_at_slot_start(subtarget, spilled, sub) => u32::from(bits) / 8,
        _ => return None,
    };
    target.spec().classes.indices().find(|&class| {
        let spec = target.class(class);
        let moves_same_bits = || subtarget.spills_raw_bits(spilled) && subtarget.spills_raw_bits(class);
        (spec.spill_size, spec.scalable) == (size, false)
            && spec.spill_align <= target.class(spilled).spill_align
            && can_transfer(class)
            && moves_same_bits()
    })
}

impl Lowering<'_, '_> {
    pub(super) fn mark_folds(&mut self, inst: &MirInst) {
        if inst.opcode.folds.is_empty() {
            return;
        }
        for (operand, &arg_index) in self.operands.iter_mut().zip(&self.arg_indices) {
            let arg = self.parsed.args(inst)[arg_index].as_reg();
            let may_fold = inst.opcode.folds.iter().any(|fold| fold.operands.contains(&arg_index));
            if may_fold && arg.is_some_and(|arg| find_memory_form(self.parsed, inst, arg.reg).is_some()) {
                operand.flags |= OperandFlags::FOLDABLE;
            }
        }
    }

    /// A sub-register def is never folded: a store would not zero the remainder of the slot, as a register
    /// write may.
    pub(super) fn mark_copy_folds(&mut self) {
        let (def, source) = (self.operands[0], self.operands[1]);
        if def.reg == source.reg || !source.is_read() {
            return;
        }
        if def.sub == SubRegIdx::WHOLE && self.can_fold_copy_operand(&def, &source) {
            self.operands[0].flags |= OperandFlags::FOLDABLE;
        }
        if self.can_fold_copy_operand(&source, &def) {
            self.operands[1].flags |= OperandFlags::FOLDABLE;
        }
    }

    /// Whether `spilled` can stay in its slot, whichever register `other` is in.
    fn can_fold_copy_operand(&self, spilled: &Operand, other: &Operand) -> bool {
        thread_local!(static CACHE: Memo<bool> = Memo::default());
        let (subtarget, target) = (self.parsed.subtarget, self.target);
        let Some(class) = self.get_vreg_class(spilled) else { return false };
        let is_foldable = |reg: PReg| find_spill_class(subtarget, class, spilled.sub, reg).is_some();
        let compute = || match other.reg.as_physical() {
            Some(reg) => is_foldable(reg),
            None => (target.order(other.class).regs().iter())
                .all(|&reg| target.sub_reg(reg, other.sub).is_some_and(is_foldable)),
        };
        // The result does not depend on a virtual register's number, and a physical one has no index or
        // class.
        let [sub, class_or_reg] =
            other.reg.as_physical().map_or([other.sub.raw(), other.class.raw()], |reg| [u16::MAX, reg.raw()]);
        memoize(&CACHE, target, [class.raw(), spilled.sub.raw(), sub, class_or_reg], compute)
    }
}
