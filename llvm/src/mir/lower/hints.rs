//! Sets the operand flags from which the target's allocation hints are derived.

use alloc_core::OperandFlags;

use super::Lowering;
use crate::mir::{Arg, MirInst};

impl Lowering<'_, '_> {
    pub(super) fn mark_hints(&mut self, inst: &MirInst) {
        let Some(hints) = &inst.opcode.hints else { return };
        let explicit = &self.parsed.args(inst)[..inst.opcode.classes.len()];
        let is_small = |arg: &Arg| {
            arg.as_reg().is_some() || arg.as_immediate().is_some_and(|value| (-32..32).contains(&value))
        };
        let can_shorten =
            !hints.partners.is_empty() && (!hints.needs_small_immediate || explicit.iter().all(is_small));

        for (operand, &arg_index) in self
            .operands
            .iter_mut()
            .zip(&self.arg_indices)
            .filter(|&(_, &arg_index)| arg_index < explicit.len())
        {
            if can_shorten && (arg_index == 0 || hints.partners.contains(&arg_index)) {
                operand.flags |= OperandFlags::SHORT_IF_SAME;
                operand.flags.set(OperandFlags::SHORT_IF_CHEAP, hints.needs_cheap_registers);
            }
            operand.flags.set(OperandFlags::SAME_HALF, hints.same_half);
        }
    }
}
