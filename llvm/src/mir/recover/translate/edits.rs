//! Expresses inserted instructions as edits. This module is trusted.
//!
//! The model has no edit from memory to memory, and none that rematerializes into memory. Such an instruction
//! becomes edits through a scratch register, which other edits save and restore.

use alloc_core::{
    ClassId, Edit, EditKind, InsertPoint, InstId, LaneMask, Location, PReg, Slot, SlotId, VReg, ids,
};

use super::Translator;
use crate::mir::recover::matcher::Binding;
use crate::mir::recover::moves::{Move, are_allocatable};

impl Translator<'_, '_> {
    /// The virtual register for an edit that accesses `locations` with the width of `class`: `value` if the
    /// edit is then no wider, and is equally wide where it accesses a slot.
    fn select_edit_register(
        &mut self,
        class: ClassId,
        locations: [Location; 2],
        value: Option<VReg>,
    ) -> VReg {
        let (function, target) = (&self.matcher.mir.function, self.matcher.target);
        let is_copy = locations.iter().all(|location| matches!(location, Location::Reg(_)));
        let is_suitable = |&value: &VReg| {
            let value_class = function.vreg_classes()[value];
            let (actual, expected) = (target.class(value_class), target.class(class));
            (actual.spill_size == expected.spill_size || is_copy && actual.spill_size < expected.spill_size)
                && actual.scalable == expected.scalable
                && are_allocatable(target, value_class, locations)
        };
        value.filter(is_suitable).unwrap_or_else(|| self.adjustments.get_width_register(function, class))
    }

    fn add_edit(&mut self, vreg: VReg, kind: EditKind) {
        self.allocation.edits.push(Edit { insert_point: InsertPoint::After(self.position), vreg, kind });
    }

    pub(super) fn add_move(&mut self, Move { to, from, class, .. }: Move, value: Option<VReg>) -> Option<()> {
        let class = class?;
        let kind = match (to, from) {
            (Location::Reg(to), Location::Reg(from)) => EditKind::Copy { from, to, lanes: LaneMask::ALL },
            (Location::Reg(to), Location::Slot(from)) => EditKind::Reload { from, to },
            (Location::Slot(to), Location::Reg(from)) => EditKind::Spill { from, to },
            (Location::Slot(to), Location::Slot(from)) => {
                return self.store_through_scratch(class, to, value, |scratch| EditKind::Reload {
                    from,
                    to: scratch,
                });
            }
            _ => return None,
        };
        let vreg = self.select_edit_register(class, [to, from], value);
        self.add_edit(vreg, kind);
        Some(())
    }

    /// Adds a remat of `origin` into `to`, with the inputs in `binding`.
    pub(super) fn add_remat(
        &mut self,
        origin: InstId,
        binding: &Binding,
        to: Location,
        value: Option<VReg>,
    ) -> Option<()> {
        let (matcher, operands) = (self.matcher, self.matcher.mir.function.operand_ids(origin));
        let def = matcher.get_operand(operands.start);
        let virtual_uses =
            ids(operands).skip(1).filter(|&id| matcher.get_operand(id).reg.as_virtual().is_some());
        let inputs = virtual_uses
            .map(|id| if let Location::Reg(reg) = binding.get_location(id)? { Some(reg) } else { None });
        let inputs: Box<[PReg]> = inputs.collect::<Option<_>>()?;
        let create_remat = |to| EditKind::Remat { inst: origin, to, inputs, flag_safe: binding.is_converted };
        match to {
            Location::Reg(to) => self.add_edit(value.or(def.reg.as_virtual())?, create_remat(to)),
            Location::Slot(slot) => self.store_through_scratch(def.class, slot, value, create_remat)?,
            _ => return None,
        }
        Some(())
    }

    /// Adds edits that write to `slot` what `create_load` writes to a register of `class`, and that leave
    /// every register unchanged.
    fn store_through_scratch(
        &mut self,
        class: ClassId,
        slot: SlotId,
        value: Option<VReg>,
        create_load: impl FnOnce(PReg) -> EditKind,
    ) -> Option<()> {
        let (function, target) = (&self.matcher.mir.function, self.matcher.target);
        let scratch = *target.order(class).regs().last()?;
        let (saved, saved_class) = self.find_widest_super_register(scratch)?;
        let (save_slot, saved_vreg) =
            (self.create_slot(saved_class), self.adjustments.get_width_register(function, saved_class));
        let vreg = self.select_edit_register(class, [Location::Slot(slot), Location::Reg(scratch)], value);
        self.add_edit(saved_vreg, EditKind::Spill { from: saved, to: save_slot });
        self.add_edit(vreg, create_load(scratch));
        self.add_edit(vreg, EditKind::Spill { from: scratch, to: slot });
        self.add_edit(saved_vreg, EditKind::Reload { from: save_slot, to: saved });
        Some(())
    }

    /// The widest allocatable register that contains `reg`, with its class.
    fn find_widest_super_register(&self, reg: PReg) -> Option<(PReg, ClassId)> {
        let target = self.matcher.target;
        let contains_reg = |&whole: &PReg| {
            whole == reg || target.register(whole).sub_registers.iter().any(|&(_, sub)| sub == reg)
        };
        let super_registers: Vec<PReg> = target.spec().registers.indices().filter(contains_reg).collect();
        let pairs = target
            .spec()
            .classes
            .indices()
            .flat_map(|class| super_registers.iter().map(move |&whole| (whole, class)));
        let allocatable = pairs
            .filter(|&(whole, class)| target.contains(class, whole) && target.order(class).contains(whole));
        allocatable.max_by_key(|&(_, class)| target.class(class).spill_size)
    }

    /// Adds a slot for `class` that the output does not access.
    pub(super) fn create_slot(&mut self, class: ClassId) -> SlotId {
        let class = self.matcher.target.class(class);
        self.allocation.slots.push(Slot {
            size: class.spill_size,
            align: class.spill_align,
            scalable: class.scalable,
        })
    }
}
