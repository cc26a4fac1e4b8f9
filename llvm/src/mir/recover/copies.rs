//! Matches a copy of the input with a move of the output. This module is trusted.

use alloc_core::{InstId, Location, OperandId, SubRegIdx};

use super::matcher::{Binding, Matcher};
use super::moves::Move;

impl Matcher<'_> {
    /// Returns `Some` if `transfer` implements `copy`, a copy of the input.
    pub(super) fn bind_copy(&self, copy: InstId, mut transfer: Move) -> Option<Binding> {
        let def = self.mir.function.operand_ids(copy).start;
        let (def_operand, source_operand) = (self.get_operand(def), self.get_operand(def + 1));
        let size = transfer.class.map(|class| self.target.class(class).spill_size);
        match (transfer.to, transfer.from) {
            (Location::Slot(_), Location::Slot(_)) => return None,
            // A spill of the register that has the source as the same sub-register also defines the lanes
            // that the copy leaves undefined.
            (Location::Slot(_), Location::Reg(whole)) if def_operand.sub != SubRegIdx::WHOLE => {
                (!def_operand.is_partial_def() && source_operand.reg.as_physical().is_some()).then_some(())?;
                transfer.from = Location::Reg(self.target.sub_reg(whole, def_operand.sub)?);
            }
            _ => {}
        }
        let mut binding = Binding::default();
        for (id, location) in [(def, transfer.to), (def + 1, transfer.from)] {
            match (self.get_operand(id).reg.as_physical(), location) {
                (Some(reg), _) => (location == Location::Reg(reg)).then_some(())?,
                (None, Location::Reg(part)) => {
                    let (sub, class) = (self.get_operand(id).sub, self.get_operand(id).class);
                    let whole = self.find_whole_register(id, sub, part)?;
                    self.target.contains(self.target.widest_class(class), whole).then_some(())?;
                    binding.locations.push((id, Location::Reg(whole)));
                }
                (None, _) => {
                    (Some(self.find_slot_access_size(id)?) == size).then_some(())?;
                    binding.locations.push((id, location));
                }
            }
        }
        Some(binding)
    }

    /// The number of bytes at the start of its slot that a copy's virtual operand accesses.
    fn find_slot_access_size(&self, id: OperandId) -> Option<u32> {
        let operand = self.get_operand(id);
        let class = self.mir.function.vreg_classes()[operand.reg.as_virtual()?];
        if operand.is_def() || operand.sub == SubRegIdx::WHOLE {
            return Some(self.target.class(class).spill_size);
        }
        let (offset, bits) = self.target.part_bits(class, operand.sub)?;
        (offset == 0 && self.input.subtarget.isa().is_little_endian()).then_some(u32::from(bits) / 8)
    }
}
