//! Prints the keys of a function's YAML document other than `body`.

use std::fmt::Write;

use alloc_core::Allocation;

use super::Substitution;
use super::layout::Layout;
use super::print::put;
use crate::mir::MirFunction;
use crate::mir::yaml::{Section, Token, get_offset_in};

pub(super) fn print_section(
    out: &mut String,
    mir: &MirFunction,
    section: &Section,
    layout: &Layout,
    allocation: &Allocation,
) {
    match section.key {
        // Printed separately, since the input may omit them.
        "stack" | "debugValueSubstitutions" => {}
        "noVRegs" if !mir.is_partial => out.push_str("noVRegs:         true\n"),
        "registers" if !mir.is_partial => out.push_str("registers:       []\n"),
        "liveins" if !mir.is_partial => print_live_ins(out, section),
        // Call sites are identified by block and instruction index, which allocation invalidates.
        "callSites" => out.push_str("callSites:       []\n"),
        "jumpTable" => print_jump_tables(out, mir, section, layout),
        "machineFunctionInfo" if needs_stack_frame_flag(mir, allocation) => {
            print_stack_frame_flag(out, section)
        }
        "fixedStack" => print_records(out, section),
        _ => out.push_str(section.text),
    }
}

/// For an AArch64 function that has stack objects and saves no register, llc emits unwind information that
/// it can print but not parse. With `hasStackFrame` set, it generates the same code without that defect.
fn needs_stack_frame_flag(mir: &MirFunction, allocation: &Allocation) -> bool {
    let header = &mir.parsed.header;
    mir.parsed.subtarget.isa().name() == "aarch64"
        && !(header.stack.is_empty() && allocation.slots.is_empty())
        && header.find_field("machineFunctionInfo", "hasStackFrame").is_none()
}

fn print_stack_frame_flag(out: &mut String, section: &Section) {
    out.push_str("machineFunctionInfo:\n  hasStackFrame: true\n");
    for token in section.tokens() {
        if let Token::Field(key, value) = token {
            out.extend(["  ", key, ": ", value, "\n"]);
        }
    }
}

/// Prints the function's live-in registers, without the virtual registers that they were copied to.
fn print_live_ins(out: &mut String, section: &Section) {
    out.push_str("liveins:");
    let start = out.len();
    for token in section.tokens() {
        if let Token::Field("reg", reg) = token {
            out.extend(["\n  - { reg: ", reg, " }"]);
        }
    }
    out.push_str(if out.len() == start { "         []\n" } else { "\n" });
}

/// Prints the jump tables, with entries on split edges redirected to the new blocks.
fn print_jump_tables(out: &mut String, mir: &MirFunction, section: &Section, layout: &Layout) {
    let mut users: Vec<(usize, usize)> =
        mir.flow.jump_tables.iter().map(|(&block, &table)| (table, block)).collect();
    users.sort_unstable();
    let mut copied = 0;
    for (table, block) in users {
        for &(number, text) in &mir.parsed.header.jump_tables[table] {
            let start = get_offset_in(section.text, text);
            put!(out, "{}'%bb.{}'", &section.text[copied..start], layout.get_branch_target(block, number));
            copied = start + text.len();
        }
    }
    out.push_str(&section.text[copied..]);
}

/// Prints the input's stack objects, then the spill slots.
pub(super) fn print_stack(out: &mut String, mir: &MirFunction, allocation: &Allocation) {
    let header = &mir.parsed.header;
    match header.find_section("stack").filter(|_| !header.stack.is_empty()) {
        Some(section) => print_records(out, section),
        None => out.push_str(if allocation.slots.is_empty() { "stack:           []\n" } else { "stack:\n" }),
    }
    for (slot, id) in allocation.slots.iter().zip(mir.first_slot_id()..) {
        let (size, align) = (slot.size, slot.align);
        let kind = if slot.scalable { "scalable-vector" } else { "default" };
        put!(
            out,
            "  - {{ id: {id}, type: spill-slot, size: {size}, alignment: {align}, stack-id: {kind} }}\n"
        );
    }
}

/// Prints the input's debug value substitutions, then the `added` ones.
pub(super) fn print_substitutions(out: &mut String, mir: &MirFunction, added: &[Substitution]) {
    let has_entries = |section: &&Section| section.tokens().any(|token| matches!(token, Token::Field(..)));
    match mir.parsed.header.find_section("debugValueSubstitutions").filter(has_entries) {
        Some(section) => print_records(out, section),
        None if added.is_empty() => {}
        None => out.push_str("debugValueSubstitutions:\n"),
    }
    for Substitution { old: (old, old_operand), new: (new, new_operand) } in added {
        put!(
            out,
            "  - {{ srcinst: {old}, srcop: {old_operand}, dstinst: {new}, dstop: {new_operand}, subreg: 0 }}\n"
        );
    }
}

/// Prints a list of stack objects or other records, one to a line.
fn print_records(out: &mut String, section: &Section) {
    put!(out, "{}:", section.key);
    let (mut is_open, mut item_begins) = (false, true);
    for token in section.tokens() {
        item_begins |= token == Token::Item;
        let Token::Field(key, value) = token else { continue };
        out.push_str(match (std::mem::take(&mut item_begins), std::mem::replace(&mut is_open, true)) {
            (true, true) => " }\n  - { ",
            (true, false) => "\n  - { ",
            (false, _) => ", ",
        });
        // llc prints an object that several variables share with their entries concatenated, and cannot
        // parse that. Keep the first.
        let second = key.starts_with("debug-info-").then(|| value.match_indices('!').nth(1)).flatten();
        match second.filter(|_| value.starts_with("'!") && !value.contains(": !")) {
            Some((second, _)) => put!(out, "{key}: {}'", &value[..second]),
            None => out.extend([key, ": ", value]),
        }
    }
    out.push_str(if is_open { " }\n" } else { " []\n" });
}
