//! Matches a `STACKMAP`, `PATCHPOINT` or `STATEPOINT` that records spill slots. This module is trusted.
//!
//! A folded use becomes an indirect location of four operands, and a def that is tied to it is dropped.

use alloc_core::Location;

use super::forms::iter_explicit_args;
use super::matcher::{Binding, Matcher};
use crate::mir::MirInst;
use crate::mir::lower::INDIRECT_LOCATION;

impl Matcher<'_> {
    /// Binds the explicit operands of two instructions with the same stack map opcode.
    pub(super) fn bind_stack_map(&self, before: &MirInst, after: &MirInst) -> Option<Binding> {
        let (recorded, mut binding) = (self.input.get_stack_map_operands(before), Binding::default());
        let get_operand_id = |index: usize| self.mir.operands[before.args.start + index];
        let (defs, uses) = self.output.args(after).split_at(after.defs);
        let mut uses = uses.iter().filter(|arg| !arg.is_implicit());
        for (index, arg) in iter_explicit_args(self.input, before).skip(before.defs) {
            let actual = uses.next()?;
            let Some(reg) = arg.as_reg().filter(|_| actual.as_reg().is_none() && recorded.contains(&index))
            else {
                self.bind_arg(before, index, actual, &mut binding)?;
                continue;
            };
            let (size, offset) = self.input.get_slot_range(reg)?;
            let (actual_size, slot, actual_offset) =
                (uses.next()?, self.slots.find_slot(uses.next()?)?, uses.next()?);
            let immediates = [actual, actual_size, actual_offset].map(|arg| arg.as_immediate());
            (immediates == [INDIRECT_LOCATION, size.into(), offset.into()].map(Some)).then_some(())?;
            for folded in reg.tied_to.map(usize::from).into_iter().chain([index]) {
                binding.add_location(get_operand_id(folded)?, Location::Slot(slot))?;
            }
        }
        let mut defs = defs.iter();
        for index in 0..before.defs {
            if get_operand_id(index).and_then(|id| binding.get_location(id)).is_none() {
                self.bind_arg(before, index, defs.next()?, &mut binding)?;
            }
        }
        (uses.next().is_none() && defs.next().is_none()).then_some(binding)
    }
}
