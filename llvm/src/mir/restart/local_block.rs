//! Keeps the layout of the local stack block, on AArch64 and RISC-V.
//!
//! Before allocation, LLVM gives each local an offset in one block, in stack-protector order, and may
//! address several locals from one virtual base register. MIR keeps those offsets, but not the flag that
//! makes frame lowering use them, so llc lays the locals out again in the order of `stack:`.
//!
//! The repair lists the locals in the order of their offsets. If a base register may be in use, a padding
//! object with the block's alignment comes first, so that the same distances result. It is named as the
//! `stackProtector`, which stops AArch64 from moving a small local into a gap among the saved registers.

use std::cmp::Reverse;

use super::frame::{Entry, FrameRepairs, Protector, get_guard_id, parse_local_objects};
use super::report_lost_state;
use crate::mir::{ParsedFunction, Result};

/// The smallest block in which LLVM can create a base register. It estimates an offset as that in the block
/// plus 128 bytes. AArch64's shortest range is 252 bytes; RISC-V's is 2047, less the saved registers.
fn get_min_block_size(target_name: &str) -> u64 {
    if target_name == "aarch64" { 120 } else { 1024 }
}

pub(super) fn plan_layout(parsed: &ParsedFunction, frame: &mut FrameRepairs) -> Result<()> {
    if parsed.header.stack.len() < 2 {
        return Ok(());
    }
    let block_size =
        parsed.header.find_field("frameInfo", "localFrameSize").and_then(|size| size.parse().ok());
    let may_use_base_register = block_size >= Some(get_min_block_size(parsed.subtarget.isa().name()));
    let guard_id = get_guard_id(parsed);
    if !may_use_base_register && guard_id.is_none() {
        return Ok(());
    }
    let mut objects = parse_local_objects(parsed)?;
    objects.retain(|object| object.local_offset.is_some());
    if objects.len() < 2 {
        return Ok(());
    }
    // A variable-sized object has the offset of the object before it.
    objects.sort_by_key(|object| (Reverse(object.local_offset), object.size == 0));
    if !may_use_base_register {
        frame.leading_entries.extend(objects.iter().map(|object| Entry::Object { id: object.id }));
        return Ok(());
    }
    if parsed.definition.has(br#" "aarch64_pstate_sm_"#) {
        return report_lost_state(
            parsed.line,
            "the layout of the local stack block, which SME's hazard padding reorders",
        );
    }

    let alignment = objects.iter().map(|object| object.alignment).max().unwrap_or(1);
    frame.leading_entries.push(Entry::Padding { size: 1, alignment });
    // A guard among the scalable objects is outside the block, and has the same effect as the padding.
    if guard_id.is_none_or(|guard_id| objects.iter().any(|object| object.id == guard_id)) {
        frame.protector = Protector::FirstEntry;
    }
    let mut depth = 0;
    for object in objects {
        let expected_depth = object.local_offset.map_or(0, i64::unsigned_abs);
        if expected_depth < depth + object.size || expected_depth % object.alignment != 0 {
            let id = object.id;
            return report_lost_state(
                parsed.line,
                format_args!("the overlapping or misaligned `local-offset` of %stack.{id}"),
            );
        }
        if (depth + object.size).next_multiple_of(object.alignment) != expected_depth {
            frame
                .leading_entries
                .push(Entry::Padding { size: expected_depth - depth - object.size, alignment: 1 });
        }
        frame.leading_entries.push(Entry::Object { id: object.id });
        depth = expected_depth;
    }
    Ok(())
}
