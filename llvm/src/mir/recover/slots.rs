//! The spill slots that allocation added to a function. This module is trusted.

use alloc_core::{IndexVec, Slot, SlotId};
use hashbrown::HashMap;

use crate::mir::cursor::parse_leading_number;
use crate::mir::yaml::{Token, unquote};
use crate::mir::{Arg, ParsedFunction};

/// The spill slots of the output that the input lacks.
pub(super) struct SpillSlots {
    pub layouts: IndexVec<SlotId, Slot>,
    /// Maps a stack object's id to its index in `layouts`.
    slot_ids: HashMap<u32, SlotId>,
}

impl SpillSlots {
    pub fn read(input: &ParsedFunction, output: &ParsedFunction) -> Self {
        let has_id = |parsed: &ParsedFunction, id: u32| {
            parsed.header.stack.binary_search_by_key(&id, |object| object.id)
        };
        let is_new_slot = |&id: &u32| {
            has_id(input, id).is_err()
                && has_id(output, id).is_ok_and(|index| output.header.stack[index].is_spill_slot)
        };
        let (mut slots, mut slot_ids, mut current) = (IndexVec::<SlotId, Slot>::new(), HashMap::new(), None);
        for token in output.header.find_section("stack").into_iter().flat_map(|section| section.tokens()) {
            let Token::Field(key, value) = token else { continue };
            let number = unquote(value).parse::<u32>().ok();
            match (key, current) {
                ("id", _) => {
                    let create_slot = || slots.push(Slot { size: 0, align: 1, scalable: false });
                    current =
                        number.filter(is_new_slot).map(|id| *slot_ids.entry(id).or_insert_with(create_slot));
                }
                ("size", Some(slot)) => slots[slot].size = number.unwrap_or(0),
                ("alignment", Some(slot)) => slots[slot].align = number.unwrap_or(1),
                ("stack-id", Some(slot)) => slots[slot].scalable = value.starts_with("scalable"),
                _ => {}
            }
        }
        Self { layouts: slots, slot_ids }
    }

    /// The spill slot that `arg` names, if allocation added it.
    pub fn find_slot(&self, arg: &Arg) -> Option<SlotId> {
        let (id, _) = parse_leading_number(arg.as_text()?.strip_prefix("%stack.")?)?;
        self.slot_ids.get(&id).copied()
    }
}
