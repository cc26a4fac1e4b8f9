//! Keeps the stack protector's layout, on x86-64 and SystemZ.
//!
//! LLVM places large arrays directly below the guard, then small arrays, then other objects whose address
//! is taken. MIR loses each object's kind, and these targets then sort all objects by use density. The
//! repair classifies the objects again from the IR's allocas, and turns the guard and the protected objects
//! into fixed objects, below an area that is large enough for the callee-saved registers.
//!
//! An array whose slot was merged into a larger object with no array counts as address-taken. That kind is
//! sorted by size, so the slot still lies above the scalars.

use std::cmp::Reverse;

use hashbrown::HashSet;

use super::allocas::{Alloca, LayoutKind, parse_allocas};
use super::frame::{FixedObject, FrameRepairs, LocalObject, Protector, get_guard_id, parse_local_objects};
use super::report_lost_state;
use crate::mir::cursor::parse_leading_number;
use crate::mir::{ParsedFunction, Result};
use crate::targets::OpcodeFlags;

const LOST_STATE: &str = "the stack protector's layout";

pub(super) fn plan_layout(parsed: &ParsedFunction, frame: &mut FrameRepairs) -> Result<()> {
    if parsed.header.stack.len() < 2 {
        return Ok(());
    }
    let Some(guard_id) = get_guard_id(parsed) else { return Ok(()) };
    let is_strong = parsed.definition.has(b" sspstrong") || parsed.definition.has(b" sspreq");
    let allocas = parse_allocas(parsed, is_strong);
    let (objects, address_taken) = (parse_local_objects(parsed)?, find_address_taken(parsed));
    let mut protected = Vec::new();
    for object in objects.iter().filter(|object| object.size > 0) {
        let kind = match classify_object(parsed, object, &objects, &allocas) {
            _ if object.id == guard_id => LayoutKind::Guard,
            Some(LayoutKind::Unprotected) if is_strong && address_taken.contains(&object.id) => {
                LayoutKind::AddressTaken
            }
            Some(LayoutKind::Unprotected) => continue,
            Some(kind) => kind,
            None => {
                let id = object.id;
                return report_lost_state(
                    parsed.line,
                    format_args!("{LOST_STATE}: %stack.{id} may or may not be an array"),
                );
            }
        };
        protected.push((kind, object));
    }
    protected.sort_by_key(|&(kind, object)| {
        (kind, (kind == LayoutKind::AddressTaken).then_some(Reverse(object.size)))
    });

    let stack_alignment = get_incoming_alignment(parsed);
    let mut depth = get_save_area_size(parsed);
    for (index, (_, object)) in protected.iter().enumerate() {
        let &LocalObject { id, size, alignment, .. } = *object;
        if alignment > stack_alignment {
            return report_lost_state(
                parsed.line,
                format_args!(
                    "{LOST_STATE}: %stack.{id} has alignment {alignment}, above the stack's {stack_alignment}"
                ),
            );
        }
        depth = (depth + size).next_multiple_of(alignment);
        // The guard moves down, so that alignment leaves no gap between it and the first array.
        if index == 0
            && let Some((_, next)) = protected.get(1)
        {
            depth += ((depth + next.size).next_multiple_of(next.alignment) - depth - next.size) / alignment
                * alignment;
        }
        frame.add_fixed_object(
            parsed,
            FixedObject { replaced_id: Some(id), offset: -depth.cast_signed(), size },
        );
    }
    frame.protector = Protector::Removed;
    Ok(())
}

/// The alignment that a fixed object can have.
fn get_incoming_alignment(parsed: &ParsedFunction) -> u64 {
    let is_realigned = parsed.definition.has(br#" "stackrealign""#) || parsed.definition.has(b" alignstack");
    let stack_alignment = parsed.subtarget.stack_align().into();
    if is_realigned { u64::min(8, stack_alignment) } else { stack_alignment }
}

/// An upper bound on the bytes below offset 0 that frame lowering assigns to fixed objects of its own.
fn get_save_area_size(parsed: &ParsedFunction) -> u64 {
    let saved_count = parsed.target().spec().callee_saved.len() as u64;
    match (parsed.subtarget.isa().name(), saved_count) {
        // The return address, six registers, two for `eh.return`, and padding or the base pointer's slot.
        ("x86_64", ..=6) => 80,
        // The caller's register save area, and eight floating-point registers.
        ("s390x", ..=18) => 160 + 64,
        _ => 160 + 64 * saved_count,
    }
}

/// The ids of the objects that are operands of an instruction that does not access memory.
fn find_address_taken(parsed: &ParsedFunction) -> HashSet<u32> {
    let accesses_memory = OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE | OpcodeFlags::META;
    let operands =
        parsed.insts.iter().filter(|inst| !inst.is(accesses_memory)).flat_map(|inst| parsed.args(inst));
    operands
        .filter_map(|arg| Some(parse_leading_number(arg.as_text()?.strip_prefix("%stack.")?)?.0))
        .collect()
}

/// The kind of the alloca that `object` was made for, or `None` if allocas of several kinds could be it.
///
/// An object's id is the index of its alloca, unless stack coloring has merged slots. That removes objects,
/// leaves their allocas unused, and may move the remaining alloca to just before an unused one.
fn classify_object(
    parsed: &ParsedFunction,
    object: &LocalObject,
    objects: &[LocalObject],
    allocas: &[Alloca],
) -> Option<LayoutKind> {
    let has_alloca = |object: &&LocalObject| (object.id as usize) < allocas.len();
    let candidates =
        || (0..allocas.len()).filter(|&index| allocas[index].size.is_none_or(|size| size == object.size));
    let Some(first) = candidates().next().filter(|_| has_alloca(&object)) else {
        return Some(LayoutKind::Unprotected);
    };
    if candidates().all(|index| allocas[index].kind == allocas[first].kind) {
        return Some(allocas[first].kind);
    }
    if objects.iter().filter(has_alloca).count() == allocas.len() {
        return Some(allocas[object.id as usize].kind);
    }
    let is_used = |index: usize| allocas[index].is_used(parsed);
    let used = Vec::from_iter(candidates().filter(|&index| is_used(index)));
    let same_size_objects =
        Vec::from_iter(objects.iter().filter(has_alloca).filter(|other| other.size == object.size));
    // An alloca that moved may have passed those that now follow it.
    let may_be_reordered = used.iter().enumerate().any(|(position, &index)| {
        used[position..].iter().any(|&later| allocas[later].kind != allocas[index].kind)
            && !is_used(index + 1)
    });
    let position = same_size_objects.iter().filter(|other| other.id < object.id).count();
    (used.len() == same_size_objects.len() && !may_be_reordered).then(|| allocas[used[position]].kind)
}
