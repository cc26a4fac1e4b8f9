//! Rewrites a `STACKMAP`, `PATCHPOINT` or `STATEPOINT` some of whose operands are in spill slots.
//!
//! Such a use becomes an indirect location. A def that is tied to it is dropped, because the collector
//! updates the slot itself, and the ties of the remaining defs are renumbered.

use alloc_core::Location;
use indexmap::IndexMap;

use super::rewriter::Rewriter;
use crate::mir::lower::INDIRECT_LOCATION;
use crate::mir::{Arg, MirInst};

impl<'a> Rewriter<'_, 'a> {
    pub(super) fn fold_stack_map(&mut self, inst: &'a MirInst<'a>) -> Result<(), String> {
        let (args, arena) = (self.parsed.args(inst), self.arena);
        let create_immediate = |value: i64| Arg::Text(arena.alloc_str(&value.to_string()));
        let mut remaining_defs = Vec::new();
        // For each slot, whether it is written.
        let mut accessed_slots = IndexMap::<_, bool>::new();
        for (index, arg) in args.iter().enumerate() {
            let (Some(Location::Slot(slot)), Some(reg)) = (self.get_location(inst, index), arg.as_reg())
            else {
                let mut assigned = self.get_assigned_arg(inst, index)?;
                if index < inst.defs {
                    remaining_defs.push(index);
                } else if let Arg::Reg(reg) = &mut assigned
                    && let Some(def) = &mut reg.tied_to
                {
                    *def = remaining_defs.partition_point(|&remaining| remaining < usize::from(*def)) as u16;
                }
                self.code.args.push(assigned);
                continue;
            };
            *accessed_slots.entry(slot).or_default() |= reg.is_def();
            if !reg.is_def() {
                let range = self.parsed.get_slot_range(reg);
                let (size, offset) =
                    range.ok_or_else(|| format!("operand {index} cannot be in a spill slot"))?;
                let [kind, size, offset] =
                    [INDIRECT_LOCATION, size.into(), offset.into()].map(create_immediate);
                self.code.args.extend([kind, size, Arg::Slot(self.mir.first_slot_id() + slot.raw()), offset]);
            }
        }

        let added = accessed_slots.into_iter().map(|(slot, is_written)| {
            let (slot_layout, id) = (self.allocation.slots[slot], self.mir.first_slot_id() + slot.raw());
            let (verb, preposition) = if is_written { ("load store", "on") } else { ("load", "from") };
            format!(
                "({verb} (s{}) {preposition} %stack.{id}, align {})",
                slot_layout.size * 8,
                slot_layout.align
            )
        });
        let original = (!inst.memory.is_empty()).then(|| inst.memory.to_owned());
        let memory = arena.alloc_str(&original.into_iter().chain(added).collect::<Vec<_>>().join(", "));
        // A debug reference names a def by its index, which may have changed.
        let attributes = if remaining_defs.len() == inst.defs {
            inst.attributes
        } else {
            self.with_number(inst.attributes, None)
        };
        self.push_inst(
            arena.alloc(MirInst { defs: remaining_defs.len(), memory, attributes, ..inst.clone() }),
            None,
        );
        Ok(())
    }
}
