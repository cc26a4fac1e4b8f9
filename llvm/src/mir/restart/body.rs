//! Edits to instructions.

use std::fmt::Write;

use super::frame::{FixedObject, FrameRepairs};
use super::{report_lost_state, unsupported};
use crate::mir::cursor::{parse_leading_number, split_once};
use crate::mir::{Arg, MirInst, ParsedFunction, Result};
use crate::targets::OpcodeFlags;

#[derive(Debug, Default, PartialEq)]
pub(super) struct BodyRepairs {
    /// `X86MachineFunctionInfo::HasPushSequences` is lost, so pushed arguments become stores to the
    /// reserved call frame.
    replaces_pushes: bool,
    /// llc cannot parse `nomerge`. A unique label also prevents merging; this is the function's part of it.
    nomerge_label_index: Option<usize>,
    /// The MIR parser frees the name of an external symbol with its function, although an outlined
    /// function may still refer to it. An `mcsymbol` lives as long as the module.
    replaces_external_symbols: bool,
    /// Mach-O prefixes symbols with `_`, and an `mcsymbol` is not mangled.
    prefixes_symbols: bool,
    /// FastISel gives an access the size of its whole stack object, which llc may be unable to parse.
    replaces_access_sizes: bool,
    /// x86 saves the frame and base pointers around a call that clobbers them only if a lost flag is set,
    /// or if the function has inline assembly.
    adds_inline_asm: bool,
    /// The displacement from %rbp at which `__builtin_setjmp` expects the prologue to store the base pointer.
    base_pointer_displacement: Option<i64>,
}

impl BodyRepairs {
    pub fn plan(parsed: &ParsedFunction, frame: &mut FrameRepairs) -> Result<Self> {
        let (isa, target) = (parsed.subtarget.isa(), parsed.target());
        let is_x86 = isa.name() == "x86_64";
        let may_be_outlined =
            matches!(isa.name(), "aarch64" | "riscv64") && parsed.definition.has(b" minsize");
        let frame_registers = ["rbp", "rbx"].map(|name| {
            is_x86.then(|| isa.find_register(name)).flatten().filter(|&reg| target.is_reserved(reg))
        });
        let mut repairs = Self::default();
        for inst in &parsed.insts {
            unsupported::check_inst(parsed, inst)?;
            let get_immediate = |index: usize| parsed.args(inst).get(index).and_then(Arg::as_immediate);
            match inst.name {
                "ADJCALLSTACKDOWN64" => {
                    repairs.replaces_pushes |= get_immediate(2).is_some_and(|size| size > 0)
                }
                // These push the flags, which would overwrite locals in the red zone.
                "RDFLAGS64" | "WRFLAGS64" => frame.sets_adjusts_stack = true,
                _ => {}
            }
            if !inst.modifiers.is_empty() {
                if inst.modifiers.contains("nomerge") {
                    repairs.nomerge_label_index = Some(parsed.index);
                }
                if inst.name == "MOV64rm" && inst.modifiers.contains("frame-setup") {
                    repairs.base_pointer_displacement = get_immediate(4);
                }
            }
            if let Some(mask) = inst.mask.filter(|_| inst.is(OpcodeFlags::CALL)) {
                repairs.adds_inline_asm |=
                    frame_registers.iter().flatten().any(|&reg| !target.preserves(mask, reg));
            }
            repairs.replaces_access_sizes |=
                !inst.memory.is_empty() && split_at_oversized_type(inst.memory).is_some();
            if may_be_outlined {
                repairs.replaces_external_symbols |= calls_external_symbol(parsed, inst)?;
            }
        }
        repairs.prefixes_symbols =
            repairs.replaces_external_symbols && parsed.module.get_triple().contains("-apple");
        if let Some(displacement) = repairs.base_pointer_displacement {
            // The return address and the saved %rbp lie between offset 0 and the frame pointer.
            let offset = displacement.saturating_sub(16);
            frame.add_fixed_object(parsed, FixedObject { replaced_id: None, offset, size: 8 });
        }
        Ok(repairs)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn write_body(&self, out: &mut String, body: &str) {
        if self.is_empty() {
            return out.push_str(body);
        }
        let has_cfi = self.replaces_pushes && body.contains("CFI_INSTRUCTION adjust_cfa_offset");
        let mut pushes = PushSequence { remaining_size: None, has_cfi };
        let mut needs_inline_asm = self.adds_inline_asm;
        for (line_index, line) in body.lines().enumerate() {
            let mut line = std::borrow::Cow::from(line);
            if self.replaces_external_symbols
                && is_direct_call(&line)
                && let Some(repaired) = replace_external_symbol(&line, self.prefixes_symbols)
            {
                line = repaired.into();
            }
            if let Some(index) = self.nomerge_label_index
                && let Some(repaired) = replace_nomerge(&line, format_args!(".Lnomerge{index}_{line_index}"))
            {
                line = repaired.into();
            }
            while self.replaces_access_sizes
                && let Some((before, after)) = split_at_oversized_type(&line)
            {
                line = format!("{before}unknown-size{after}").into();
            }
            let text = line.trim_start();
            let indent = &line[..line.len() - text.len()];
            if text.starts_with("ADJCALLSTACKDOWN64") && std::mem::take(&mut needs_inline_asm) {
                _ = writeln!(out, "{indent}INLINEASM &\"\", 1");
            }
            if let Some(displacement) = self.base_pointer_displacement
                && text.starts_with("EH_SjLj_Setup")
            {
                _ = writeln!(out, "{indent}MOV64mr $rbp, 1, $noreg, {displacement}, $noreg, $rbx");
            }
            if !(self.replaces_pushes && pushes.write_replacement(out, indent, text)) {
                out.extend([&*line, "\n"]);
            }
        }
    }
}

/// Fails if `inst` names an external symbol and is not a direct call: other expansions reject an `mcsymbol`.
fn calls_external_symbol(parsed: &ParsedFunction, inst: &MirInst) -> Result<bool> {
    let is_external =
        |text: &&str| text.starts_with('&') || text.starts_with("target-flags") && text.contains(") &");
    match parsed.args(inst).iter().filter_map(Arg::as_text).find(is_external) {
        None => Ok(false),
        Some(_) if inst.name.starts_with("INLINEASM") => Ok(false),
        Some(_) if DIRECT_CALLS.contains(&inst.name) => Ok(true),
        Some(symbol) => report_lost_state(
            inst.line,
            format_args!("the name of `{symbol}` if the machine outliner moves it"),
        ),
    }
}

/// The text around the first memory operand type `(sN)` with more bits than llc parses.
#[inline]
fn split_at_oversized_type(text: &str) -> Option<(&str, &str)> {
    const MAX_BITS: u32 = u16::MAX as u32;
    let mut rest = text;
    loop {
        rest = split_once(rest, b" (s")?.1;
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if rest.len() - after.len() >= 5
            && parse_leading_number(rest).is_none_or(|(bits, _)| bits > MAX_BITS)
            && let Some(after) = after.strip_prefix(')')
        {
            return Some((&text[..text.len() - rest.len() - "(s".len()], after));
        }
    }
}

const DIRECT_CALLS: [&str; 4] = ["BL", "TCRETURNdi", "PseudoCALL", "PseudoTAIL"];

fn is_direct_call(line: &str) -> bool {
    line.split_once('&').is_some_and(|(before, _)| before.split(' ').any(|word| DIRECT_CALLS.contains(&word)))
}

fn replace_external_symbol(line: &str, has_prefix: bool) -> Option<String> {
    let (before, rest) = line.split_once('&')?;
    let (name, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
    let (quote, name) = name.split_at(usize::from(name.starts_with('"')));
    let prefix = if has_prefix { "_" } else { "" };
    Some(format!("{before}<mcsymbol {quote}{prefix}{name}>{after}"))
}

fn replace_nomerge(line: &str, label: std::fmt::Arguments) -> Option<String> {
    const ATTRIBUTES: [&str; 9] = [
        " post-instr-symbol ",
        " heap-alloc-marker ",
        " pcsections ",
        " mmra ",
        " cfi-type ",
        " deactivation-symbol ",
        " debug-instr-number ",
        " debug-location ",
        " :: ",
    ];
    let (before, after) = line.split_once(" nomerge ").filter(|(before, _)| !before.contains('"'))?;
    if after.contains(" pre-instr-symbol ") {
        return Some(format!("{before} {after}"));
    }
    // The label is the first of the attributes, which follow the operands.
    let end = ATTRIBUTES.iter().filter_map(|keyword| after.find(keyword)).min().unwrap_or(after.len());
    let (operands, attributes) = (after[..end].trim_end_matches(','), &after[end..]);
    let last_word = operands.rsplit(' ').next().unwrap_or_default();
    let first_comma = if last_word.starts_with(char::is_uppercase) { "" } else { "," };
    let second_comma = if attributes.is_empty() || attributes.starts_with(" ::") { "" } else { "," };
    Some(format!(
        "{before} {operands}{first_comma} pre-instr-symbol <mcsymbol {label}>{second_comma}{attributes}"
    ))
}

/// The state of the x86 call sequence that is being rewritten.
struct PushSequence {
    /// The bytes of arguments that are still to be pushed. `None` outside a sequence with pushes.
    remaining_size: Option<u64>,
    /// The unwind information follows %rsp, since the function has no frame pointer.
    has_cfi: bool,
}

impl PushSequence {
    /// Writes what replaces the instruction `text`. Returns false, and writes nothing, if it is to be kept.
    fn write_replacement(&mut self, out: &mut String, indent: &str, text: &str) -> bool {
        let (opcode, operands) = text.split_once(' ').unwrap_or((text, ""));
        if opcode == "ADJCALLSTACKDOWN64" {
            let [size, adjustment, rest] = Vec::from_iter(operands.splitn(3, ", "))[..] else { return false };
            let (pushed_size, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            self.remaining_size = pushed_size.parse().ok().filter(|&size| size > 0);
            _ = writeln!(out, "{indent}{opcode} {size}, {adjustment}, 0{rest}");
            return true;
        }
        let Some(remaining_size) = &mut self.remaining_size else { return false };
        let store = match opcode {
            "PUSH64r" => Some("MOV64mr"),
            "PUSH64i8" | "PUSH64i32" => Some("MOV64mi32"),
            "PUSH64rmm" => None,
            "ADJCALLSTACKUP64" => {
                self.remaining_size = None;
                return false;
            }
            _ => return text.starts_with("CFI_INSTRUCTION adjust_cfa_offset"),
        };
        *remaining_size = remaining_size.saturating_sub(8);
        let address = format!("$rsp, 1, $noreg, {remaining_size}, $noreg");
        if let Some(store) = store {
            let operands = operands.replace(", implicit-def $rsp", "").replace(", implicit $rsp", "");
            _ = writeln!(out, "{indent}{store} {address}, {operands}");
            return true;
        }
        // A push and a pop copy memory with no scratch register. The pop addresses the restored %rsp.
        let pop = format!("POP64rmm {address}, implicit-def $rsp, implicit $rsp");
        for (inst, cfa_change) in [(text.split(" :: ").next().unwrap_or(text), 8), (&pop, -8)] {
            _ = writeln!(out, "{indent}{inst}");
            if self.has_cfi {
                _ = writeln!(out, "{indent}CFI_INSTRUCTION adjust_cfa_offset {cfa_change}");
            }
        }
        true
    }
}
