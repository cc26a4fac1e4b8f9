//! Prints the `body` of a function.

use std::fmt::Write;
use std::sync::LazyLock;

use alloc_core::{PReg, SubRegIdx, VReg};

use super::layout::{Layout, LayoutBlock};
use super::liveness::LiveIns;
use super::{OutputFunction, OutputInst, SlotAccess};
use crate::mir::{Arg, MirFunction, ParsedFunction, RegArg, RegFlags};
use crate::scan::find_substring;
use crate::targets::Isa;

/// Writing to a `String` cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => { _ = write!($out, $($format)*) };
}
pub(super) use put;

/// Appends the `body` key to `out`.
pub(super) fn print_body(
    out: &mut String,
    mir: &MirFunction,
    layout: &Layout,
    code: &OutputFunction,
    live_ins: &[LiveIns],
) {
    let parsed = &mir.parsed;
    static FLAG_KEYWORDS: LazyLock<[String; 1 << u8::BITS]> = LazyLock::new(|| {
        std::array::from_fn(|bits| format_flag_keywords(RegFlags::from_bits_retain(bits as u8)))
    });
    let mut printer = Printer {
        out: std::mem::take(out),
        isa: parsed.subtarget.isa(),
        parsed,
        code,
        flag_keywords: &FLAG_KEYWORDS,
    };
    printer.push_str("body:             |\n");
    for &layout_block in &layout.order {
        match layout_block {
            LayoutBlock::Block(block) => printer.print_block_header(block, layout),
            LayoutBlock::Split(index) => {
                printer.print_split_header(layout.splits[index].number, layout.splits[index].to)
            }
        }
        let parts = layout_block.get_parts(mir);
        printer.print_live_ins(&live_ins[parts.start]);
        for output in code.get_insts(parts) {
            printer.print_inst(output);
        }
        printer.out.push('\n');
    }
    *out = printer.out;
}

struct Printer<'p, 'a> {
    out: String,
    isa: &'static Isa,
    parsed: &'p ParsedFunction<'a>,
    code: &'p OutputFunction<'a>,
    /// The keywords for each set of register flags.
    flag_keywords: &'p [String; 1 << u8::BITS],
}

fn format_flag_keywords(flags: RegFlags) -> String {
    let mut out = String::from(match (flags.contains(RegFlags::IMPLICIT), flags.contains(RegFlags::DEF)) {
        (true, true) => "implicit-def ",
        (true, false) => "implicit ",
        (false, true) => "def ",
        (false, false) => "",
    });
    let others = [
        (RegFlags::DEAD, "dead "),
        (RegFlags::KILLED, "killed "),
        (RegFlags::UNDEF, "undef "),
        (RegFlags::EARLY_CLOBBER, "early-clobber "),
        (RegFlags::RENAMABLE, "renamable "),
        (RegFlags::DEBUG, "debug-use "),
    ];
    out.extend(others.iter().filter(|&&(flag, _)| flags.contains(flag)).map(|&(_, word)| word));
    out
}

impl Printer<'_, '_> {
    #[inline(always)]
    fn push_str(&mut self, text: &str) {
        self.out.push_str(text);
    }

    #[inline(always)]
    fn push_all<const N: usize>(&mut self, texts: [&str; N]) {
        for text in texts {
            self.push_str(text);
        }
    }

    #[inline(always)]
    fn print_numbered(&mut self, prefix: &str, number: u32) {
        self.push_all([prefix, number.format_into(&mut core::fmt::NumBuffer::new())]);
    }

    fn print_weight(&mut self, weight: u32) {
        self.push_str("(0x");
        for shift in (0..u32::BITS).step_by(4).rev() {
            self.out.push(
                char::from_digit(weight >> shift & 0xf, 16).expect("four bits are a hexadecimal digit"),
            );
        }
        self.out.push(')');
    }

    fn print_block_header(&mut self, block_index: usize, layout: &Layout) {
        let block = &self.parsed.blocks[block_index];
        self.push_str("  ");
        self.push_str(block.label);
        self.out.push('\n');
        // Without a `successors` list, llc would infer that the block falls through.
        if block.successors.is_empty() && self.parsed.ends_in_barrier(block_index) {
            return;
        }
        self.push_str("    successors:");
        for (index, &(to, weight)) in block.successors.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            self.print_numbered(
                " %bb.",
                layout.get_branch_target(block_index, self.parsed.blocks[to].number),
            );
            weight.inspect(|&weight| self.print_weight(weight));
        }
        self.out.push('\n');
    }

    fn print_split_header(&mut self, number: u32, to: usize) {
        let to = &self.parsed.blocks[to];
        put!(self.out, "  bb.{number}");
        // An edge inside a call sequence keeps the size of that call's frame.
        if let Some((_, rest)) = to.label.split_once("call-frame-size ") {
            put!(self.out, " (call-frame-size {})", rest.split([',', ')']).next().unwrap_or(rest));
        }
        put!(self.out, ":\n    successors: %bb.{}(0x80000000)\n", to.number);
    }

    fn print_live_ins(&mut self, regs: &[PReg]) {
        for (index, &reg) in regs.iter().enumerate() {
            if index == 0 {
                self.push_str("    liveins: ");
            } else {
                self.push_str(", ");
            }
            self.push_all(["$", self.isa.register_name(reg)]);
        }
        if !regs.is_empty() {
            self.out.push('\n');
        }
    }

    fn print_inst(&mut self, OutputInst { inst, args, access }: &OutputInst) {
        let (defs, uses) = self.code.args[args.clone()].split_at(inst.defs);
        self.push_str("    ");
        if let Some((last, others)) = defs.split_last() {
            for def in others {
                self.print_arg(def, true);
                self.push_str(", ");
            }
            self.print_arg(last, true);
            self.push_str(" = ");
        }
        if !inst.modifiers.is_empty() {
            self.push_str(inst.modifiers);
        }
        self.push_str(inst.name);
        self.out.push(' ');
        for arg in uses {
            self.print_arg(arg, false);
            self.push_str(", ");
        }
        if inst.attributes.is_empty() {
            self.out.truncate(self.out.len() - if uses.is_empty() { " ".len() } else { ", ".len() });
        } else {
            self.push_str(inst.attributes);
        }
        match access {
            Some(access) => self.print_slot_access(access),
            None if inst.memory.is_empty() => {}
            None => self.print_memory_operands(inst.memory),
        }
        self.out.push('\n');
    }

    #[inline(always)]
    fn print_arg(&mut self, arg: &Arg, before_equals: bool) {
        match arg {
            Arg::Reg(reg) => self.print_register(reg, before_equals),
            Arg::Block(number) => self.print_numbered("%bb.", *number),
            Arg::Slot(id) => self.print_numbered("%stack.", *id),
            Arg::Text(text) => self.push_str(text),
        }
    }

    #[inline(always)]
    fn print_register(&mut self, arg: &RegArg, before_equals: bool) {
        let is_plain_def = before_equals && !arg.is_implicit();
        let flags = if is_plain_def { arg.flags - RegFlags::DEF } else { arg.flags };
        if !flags.is_empty() {
            self.out.push_str(&self.flag_keywords[usize::from(flags.bits())]);
        }
        if let Some(reg) = arg.reg.as_physical() {
            self.push_all(["$", self.isa.register_name(reg)]);
        } else if let Some(vreg) = arg.reg.as_virtual() {
            self.print_virtual_register(vreg, arg.sub);
        }
        if let Some(def) = arg.tied_to {
            self.print_numbered("(tied-def ", def.into());
            self.out.push(')');
        }
    }

    fn print_virtual_register(&mut self, vreg: VReg, sub: SubRegIdx) {
        let (spec, virtuals) = (self.parsed.target().spec(), &self.parsed.virtuals);
        put!(self.out, "{}", virtuals.name(vreg));
        if sub != SubRegIdx::WHOLE {
            self.push_all([".", &spec.sub_reg_indices[sub].name]);
        }
        virtuals.class(vreg).inspect(|&class| self.push_all([":", &spec.classes[class].name]));
    }

    fn print_slot_access(&mut self, &SlotAccess { id, slot_layout, loads, stores }: &SlotAccess) {
        let (scale, close) = if slot_layout.scalable { ("<vscale x 1 x s", ">") } else { ("s", "") };
        let mut separator = " :: ";
        for (is_present, verb, preposition) in
            [(loads, "(load (", ") from %stack."), (stores, "(store (", ") into %stack.")]
        {
            if is_present {
                self.push_all([separator, verb]);
                self.print_numbered(scale, slot_layout.size * 8);
                self.push_str(close);
                self.print_numbered(preposition, id);
                if slot_layout.align != slot_layout.size {
                    self.print_numbered(", align ", slot_layout.align);
                }
                self.out.push(')');
                separator = ", ";
            }
        }
    }

    /// Prints memory operands. llc prints unnumbered metadata as an address, as in `!range <0x55d0>`, and
    /// cannot parse that, so it is dropped.
    fn print_memory_operands(&mut self, mut text: &str) {
        self.push_str(" :: ");
        while let Some(start) = find_substring(text.as_bytes(), b"<") {
            let (before, rest) = text.split_at(start);
            let metadata_start = before.rfind(", !").filter(|_| rest.starts_with("<0x"));
            let end = rest.find('>').map_or(rest.len(), |end| end + 1);
            self.push_str(&text[..metadata_start.unwrap_or(start + end)]);
            text = &rest[end..];
        }
        self.push_str(text);
    }
}
