//! Parsers for the elements of an allocation: slots, locations and edits.

use alloc_core::{EditKind, InstId, LaneMask, Location, Slot, SlotId};

use super::names::TargetNames;
use super::tokens::{Result, Tokens};
use crate::syntax_error::format_unknown_name;

/// Parses `slot0 size 8 align 8 scalable`. The slot's ID must be `expected_id`.
pub(super) fn parse_slot(tokens: &mut Tokens, expected_id: SlotId) -> Result<Slot> {
    tokens
        .consume_keyword(&expected_id.to_string())
        .then_some(())
        .ok_or_else(|| tokens.format_expected(&format!("`{expected_id}`")))?;
    tokens.expect("size")?;
    let size = tokens.parse_number("", "a size in bytes")?;
    tokens.expect("align")?;
    Ok(Slot {
        size,
        align: tokens.parse_number("", "an alignment in bytes")?,
        scalable: tokens.consume_keyword("scalable"),
    })
}

fn parse_slot_id(tokens: &mut Tokens) -> Result<SlotId> {
    tokens.parse_number("slot", "a slot, such as `slot0`").map(SlotId::from_raw)
}

fn parse_inst_id(tokens: &mut Tokens) -> Result<InstId> {
    tokens.parse_number("i", "an instruction's number, such as `i3`").map(InstId::from_raw)
}

pub(super) fn parse_location(tokens: &mut Tokens, names: &TargetNames) -> Result<Location> {
    if tokens.starts_with("slot") {
        parse_slot_id(tokens).map(Location::Slot)
    } else if tokens.consume_keyword("remat") {
        parse_inst_id(tokens).map(Location::Remat)
    } else {
        names.parse_register(tokens).map(Location::Reg)
    }
}

/// Parses the part of an edit that follows its virtual register. `opcode` is the edit's keyword.
pub(super) fn parse_edit_kind(opcode: &str, tokens: &mut Tokens, names: &TargetNames) -> Result<EditKind> {
    let parse_destination =
        |tokens: &mut Tokens| tokens.expect("->").and_then(|()| names.parse_register(tokens));
    Ok(match opcode {
        "copy" => EditKind::Copy {
            from: names.parse_register(tokens)?,
            to: parse_destination(tokens)?,
            lanes: parse_lanes(tokens)?,
        },
        "spill" => EditKind::Spill {
            from: names.parse_register(tokens)?,
            to: tokens.expect("->").and_then(|()| parse_slot_id(tokens))?,
        },
        "reload" => EditKind::Reload { from: parse_slot_id(tokens)?, to: parse_destination(tokens)? },
        "remat" => {
            let (inst, mut inputs) = (parse_inst_id(tokens)?, Vec::new());
            if tokens.starts_with("$") {
                tokens.parse_list(|tokens| names.parse_register(tokens).map(|reg| inputs.push(reg)))?;
            }
            EditKind::Remat {
                inst,
                inputs: inputs.into(),
                to: parse_destination(tokens)?,
                flag_safe: tokens.consume_keyword("flag-safe"),
            }
        }
        other => return Err(format_unknown_name("edit", other, ["copy", "spill", "reload", "remat"])),
    })
}

fn parse_lanes(tokens: &mut Tokens) -> Result<LaneMask> {
    if !tokens.consume_keyword("lanes") {
        return Ok(LaneMask::ALL);
    }
    let (before, description) = (*tokens, "a lane mask, such as `0x3`");
    let digits = tokens.parse_word(description)?.strip_prefix("0x");
    digits
        .and_then(|digits| u64::from_str_radix(digits, 16).ok())
        .map(LaneMask)
        .ok_or_else(|| before.format_expected(description))
}
