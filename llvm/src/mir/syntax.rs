//! Parses one instruction. Registers, blocks and call masks are interpreted; other operands remain text.

use std::cell::RefCell;
use std::ops::Range;

use alloc_core::{MaskId, PReg, Reg, SubRegIdx, VReg};
use bitflags::bitflags;
use hashbrown::HashMap;

use super::cursor::{Cursor, parse_leading_number, split_once};
use super::virtuals::{Reference, VRegTable};
use crate::targets::{Isa, Opcode, OpcodeFlags, PerIsa};

bitflags! {
    /// The flags of a register operand, as in LLVM's `RegState`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct RegFlags: u8 {
        /// The operand is written.
        const DEF = 1;
        /// The operand is not in the encoding.
        const IMPLICIT = 1 << 1;
        /// The written value is never read.
        const DEAD = 1 << 2;
        /// This is the last use of the value.
        const KILLED = 1 << 3;
        /// The value read, or for a sub-register def the remainder of the register, is undefined.
        const UNDEF = 1 << 4;
        /// The def is written before the uses are read.
        const EARLY_CLOBBER = 1 << 5;
        /// Later passes may replace the physical register.
        const RENAMABLE = 1 << 6;
        /// The operand belongs to a debug instruction.
        const DEBUG = 1 << 7;
    }
}

/// A register operand. A virtual register has the number that [`VRegTable`] gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RegArg {
    /// The physical or virtual register.
    pub reg: Reg,
    /// The sub-register index.
    pub sub: SubRegIdx,
    /// The flags that precede the register.
    pub flags: RegFlags,
    /// The def that the text ties this use to. Most ties are in the opcode's description instead.
    pub tied_to: Option<u16>,
}

impl RegArg {
    /// An untied operand for the whole of `reg`.
    pub fn physical(reg: PReg, flags: RegFlags) -> Self {
        Self { reg: reg.into(), sub: SubRegIdx::WHOLE, flags, tied_to: None }
    }

    /// Whether the operand has [`RegFlags::DEF`].
    #[inline]
    pub fn is_def(&self) -> bool {
        self.flags.contains(RegFlags::DEF)
    }

    /// Whether the operand has [`RegFlags::UNDEF`].
    #[inline]
    pub fn is_undef(&self) -> bool {
        self.flags.contains(RegFlags::UNDEF)
    }

    /// Whether the operand has [`RegFlags::IMPLICIT`].
    #[inline]
    pub fn is_implicit(&self) -> bool {
        self.flags.contains(RegFlags::IMPLICIT)
    }
}

/// A machine operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arg<'a> {
    /// A register.
    Reg(RegArg),
    /// A block, by the number in its label.
    Block(u32),
    /// A spill slot that allocation added, by its stack object id.
    Slot(u32),
    /// Anything else, `$noreg` included.
    Text(&'a str),
}

impl<'a> Arg<'a> {
    /// The payload of [`Self::Reg`].
    #[inline]
    pub fn as_reg(&self) -> Option<&RegArg> {
        if let Self::Reg(reg) = self { Some(reg) } else { None }
    }

    /// The payload of [`Self::Text`].
    #[inline]
    pub fn as_text(&self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The payload of [`Self::Block`].
    pub fn as_block(&self) -> Option<u32> {
        if let Self::Block(number) = self { Some(*number) } else { None }
    }

    /// The value of an integer operand.
    pub fn as_immediate(&self) -> Option<i64> {
        self.as_text()?.parse().ok()
    }

    /// Whether the operand is an implicit register, including `$noreg`.
    #[inline]
    pub fn is_implicit(&self) -> bool {
        match self {
            Self::Reg(reg) => reg.is_implicit(),
            _ => self.as_text().is_some_and(|text| text.starts_with("implicit")),
        }
    }
}

/// A machine instruction.
#[derive(Clone, Debug)]
pub struct MirInst<'a> {
    /// The line number in the file.
    pub line: usize,
    /// The source text, without indentation.
    pub text: &'a str,
    /// Words such as `nsw` or `frame-setup` that come before the opcode, with a space after each.
    pub modifiers: &'a str,
    /// The opcode's name.
    pub name: &'static str,
    /// The opcode's description.
    pub opcode: &'static Opcode,
    /// The instruction's range in [`ParsedFunction::args`](super::ParsedFunction::args).
    pub args: Range<usize>,
    /// The number of operands before the `=`.
    pub defs: usize,
    /// The register mask of a call.
    pub mask: Option<MaskId>,
    /// Whether any of its operands is a block.
    pub has_block_operand: bool,
    /// The text after the operands: symbols, the debug instruction number and the debug location.
    pub attributes: &'a str,
    /// The memory operands: the text after `::`.
    pub memory: &'a str,
}

impl<'a> MirInst<'a> {
    /// Whether the opcode has any of `flags`.
    #[inline]
    pub fn is(&self, flags: OpcodeFlags) -> bool {
        self.opcode.flags.intersects(flags)
    }

    /// Whether the opcode is one of the `DBG_*` family.
    #[inline]
    pub fn is_debug(&self) -> bool {
        is_debug(self.name, self.opcode)
    }

    /// The text of each memory operand, without the parentheses that separate two of them.
    pub(super) fn accesses(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let mut rest = Some(self.memory).filter(|memory| !memory.is_empty());
        std::iter::from_fn(move || {
            let (text, parts) = (rest?, split_once(rest?, b"), ("));
            rest = parts.map(|(_, others)| others);
            Some(parts.map_or(text, |(first, _)| first))
        })
    }
}

type ParseResult<T> = Result<T, String>;

pub(super) fn parse_physical_register(isa: &Isa, text: &str) -> ParseResult<PReg> {
    let reg = text.strip_prefix('$').and_then(|name| isa.find_register(name));
    reg.ok_or_else(|| format!("{} has no register `{text}`", isa.name()))
}

/// The number in `%bb.3`, `%bb.3.name` or `bb.3`.
pub(super) fn parse_block_number(text: &str) -> ParseResult<u32> {
    split_block_number(text).map(|(number, _)| number)
}

/// Like [`parse_block_number`], but also returns the text after the number.
#[inline]
pub(super) fn split_block_number(text: &str) -> ParseResult<(u32, &str)> {
    let digits = text.strip_prefix('%').unwrap_or(text).strip_prefix("bb.");
    let number = digits.and_then(parse_leading_number).filter(|&(number, _)| number < 1 << 30);
    number.ok_or_else(|| format!("expected a block such as `%bb.1`, not `{text}`"))
}

#[inline(always)]
fn parse_reg_flag(word: &str) -> Option<RegFlags> {
    Some(match word {
        "implicit-def" => RegFlags::IMPLICIT | RegFlags::DEF,
        "implicit" => RegFlags::IMPLICIT,
        "dead" => RegFlags::DEAD,
        "killed" => RegFlags::KILLED,
        "undef" => RegFlags::UNDEF,
        "early-clobber" => RegFlags::EARLY_CLOBBER,
        "renamable" => RegFlags::RENAMABLE,
        "debug-use" => RegFlags::DEBUG,
        "def" => RegFlags::DEF,
        _ => return None,
    })
}

/// The instruction flags that can precede an opcode.
const MODIFIERS: [&str; 22] = [
    "nsw",
    "nuw",
    "exact",
    "disjoint",
    "nofpexcept",
    "frame-setup",
    "frame-destroy",
    "nnan",
    "ninf",
    "nsz",
    "arcp",
    "contract",
    "afn",
    "reassoc",
    "nomerge",
    "unpredictable",
    "noconvergent",
    "nneg",
    "nusw",
    "samesign",
    "inbounds",
    "lr-split",
];

/// The keywords that can follow an instruction's operands.
const ATTRIBUTES: [&str; 9] = [
    "debug-location",
    "debug-instr-number",
    "pre-instr-symbol",
    "post-instr-symbol",
    "heap-alloc-marker",
    "pcsections",
    "mmra",
    "cfi-type",
    "deactivation-symbol",
];

/// The words that can follow `%` without naming a virtual register.
const NON_REGISTER_PREFIXES: [&str; 8] =
    ["bb", "stack", "fixed-stack", "const", "jump-table", "subreg", "ir", "ir-block"];

/// Parses a function's instructions, and collects their operands in `args`.
pub(super) struct InstParser<'a> {
    pub isa: &'static Isa,
    pub args: Vec<Arg<'a>>,
    pub virtuals: VRegTable<'a>,
    pub custom_masks: Vec<Vec<PReg>>,
}

/// A summary of the operands parsed so far for one instruction.
#[derive(Default)]
struct OperandSummary {
    explicit_count: usize,
    mask: Option<MaskId>,
    has_block_operand: bool,
}

#[cold]
fn format_expected(description: &str, mut cursor: Cursor) -> String {
    format!("expected {description} `{}`", cursor.take_line())
}

impl<'a> InstParser<'a> {
    /// Parses the rest of the line.
    #[inline(always)]
    pub fn parse_inst(&mut self, cursor: &mut Cursor<'a>, line: usize) -> ParseResult<MirInst<'a>> {
        let (start, first_arg, mut summary) = (*cursor, self.args.len(), OperandSummary::default());
        self.parse_defs(cursor, Reference::at_line(line), &mut summary)?;
        let defs = self.args.len() - first_arg;

        let before_modifiers = *cursor;
        while cursor.peek().is_ascii_lowercase() && MODIFIERS.contains(&cursor.peek_word()) {
            cursor.take_word();
            cursor.skip_blanks();
        }
        let modifiers = if cursor.is_at(before_modifiers) { "" } else { cursor.slice_from(before_modifiers) };
        let word = cursor.take_word();
        let Some((name, opcode)) = self.isa.find_opcode(word) else {
            return Err(match word.len() {
                0 => format_expected("an opcode, not", *cursor),
                _ => self.format_unknown_name("opcode `", word),
            });
        };

        let reference = if is_debug(name, opcode) { Reference::DEBUG } else { Reference::at_line(line) };
        let attributes = self.parse_operands(cursor, reference, &mut summary)?;
        let memory = if cursor.eat(b"::") { cursor.take_line().trim_ascii_start() } else { "" };
        if cursor.peek() != b'\n' {
            cursor.skip_line();
        }
        let OperandSummary { explicit_count, mask, has_block_operand } = summary;
        check_operand_count(name, opcode, explicit_count - usize::from(mask.is_some()), defs)?;
        let (text, args) = (cursor.slice_from(start).trim_ascii_end(), first_arg..self.args.len());
        Ok(MirInst {
            line,
            text,
            modifiers,
            name,
            opcode,
            args,
            defs,
            mask,
            has_block_operand,
            attributes,
            memory,
        })
    }

    /// `description` ends with the opening backtick and the sigil of `name`.
    #[cold]
    fn format_unknown_name(&self, description: &str, name: &str) -> String {
        format!("{} has no {description}{name}` in LLVM {}", self.isa.name(), self.isa.release())
    }

    #[inline(always)]
    fn push(&mut self, arg: Arg<'a>, summary: &mut OperandSummary) {
        summary.explicit_count += usize::from(!arg.is_implicit());
        self.args.push(arg);
    }

    #[inline(always)]
    fn parse_defs(
        &mut self,
        cursor: &mut Cursor<'a>,
        reference: Reference,
        summary: &mut OperandSummary,
    ) -> ParseResult<()> {
        let mut first = true;
        loop {
            match self.parse_register(cursor, RegFlags::DEF, reference, summary)? {
                true => first = false,
                false if first => return Ok(()),
                false => return Err("expected a register after the comma".into()),
            }
            cursor.skip_blanks();
            let last = cursor.eat(b"=");
            if !last && !cursor.eat(b",") {
                return Err("expected `=` after the registers that are defined".into());
            }
            cursor.skip_blanks();
            if last {
                return Ok(());
            }
        }
    }

    /// Returns the attributes that follow the operands.
    #[inline(always)]
    fn parse_operands(
        &mut self,
        cursor: &mut Cursor<'a>,
        reference: Reference,
        summary: &mut OperandSummary,
    ) -> ParseResult<&'a str> {
        cursor.skip_blanks();
        if cursor.is_at_operands_end() {
            return Ok("");
        }
        loop {
            let are_registers = cursor.starts_with(b"implicit")
                && self.parse_cached_implicit_operands(cursor)
                || self.parse_register(cursor, RegFlags::empty(), reference, summary)?;
            if !are_registers {
                let is_word = cursor.peek().is_ascii_alphabetic();
                if is_word && ATTRIBUTES.contains(&cursor.peek_word()) {
                    return cursor.take_raw_operands(false);
                }
                match cursor.take_raw_operands(true)? {
                    "" if cursor.is_at_operands_end() => {
                        return Err("expected an operand after the comma".into());
                    }
                    "" => return Err("expected an operand before the comma".into()),
                    text if text.starts_with("%bb.") => {
                        summary.has_block_operand = true;
                        self.push(Arg::Block(parse_block_number(text)?), summary);
                    }
                    text => {
                        summary.mask =
                            if is_word { self.parse_call_mask(text)?.or(summary.mask) } else { summary.mask };
                        self.push(Arg::Text(text), summary);
                    }
                }
            }
            if !cursor.eat(b",") {
                cursor.skip_blanks();
                if cursor.is_at_operands_end() {
                    return Ok("");
                } else if !cursor.eat(b",") {
                    return Err(format_expected("`,` before", *cursor));
                }
            }
            cursor.skip_blanks();
        }
    }

    /// Parses a sequence of implicit physical operands. Returns false if none is next.
    ///
    /// These are about half of all operands, but a module has few distinct sequences, so each is parsed once
    /// per thread.
    #[inline(always)]
    fn parse_cached_implicit_operands(&mut self, cursor: &mut Cursor<'a>) -> bool {
        /// Maps a text to the operands at its start, and their length in bytes.
        type Cache = HashMap<Vec<u8>, (Box<[RegArg]>, usize)>;
        thread_local!(static CACHE: RefCell<PerIsa<Cache>> = RefCell::default());
        let text = cursor.peek_until(b"\n:%!");
        let length = CACHE.with_borrow_mut(|cache| {
            let entry = cache.get_mut(self.isa).entry_ref(text.as_bytes());
            let (operands, length) = entry.or_insert_with(|| self.parse_implicit_operands(text));
            self.args.extend(operands.iter().copied().map(Arg::Reg));
            *length
        });
        cursor.advance(length);
        length > 0
    }

    /// Parses the longest well-formed prefix of `text`. The general path parses the remainder and reports
    /// errors.
    #[cold]
    fn parse_implicit_operands(&mut self, text: &'a str) -> (Box<[RegArg]>, usize) {
        let mut cursor = Cursor::new(text);
        let (start, mut operands, mut length) = (cursor, Vec::new(), 0);
        while self.parse_register(
            &mut cursor,
            RegFlags::empty(),
            Reference::NONE,
            &mut OperandSummary::default(),
        ) == Ok(true)
            && let Some(Arg::Reg(operand)) = self.args.pop()
            && operand.is_implicit()
            && matches!(cursor.peek(), b',' | b'\n')
        {
            operands.push(operand);
            length = cursor.slice_from(start).len();
            if !cursor.eat(b", ") {
                break;
            }
        }
        (operands.into(), length)
    }

    fn parse_call_mask(&mut self, text: &str) -> ParseResult<Option<MaskId>> {
        let Some(list) = text.strip_prefix("CustomRegMask(") else {
            return match self.isa.find_call_mask(text) {
                None if text.starts_with("csr_") => {
                    Err(format!("{} has no call mask `{text}`", self.isa.name()))
                }
                mask => Ok(mask),
            };
        };
        let names = list.split([',', ')', ' ']).filter(|name| !name.is_empty());
        let preserved =
            names.map(|name| parse_physical_register(self.isa, name)).collect::<ParseResult<Vec<_>>>()?;
        let existing = self.custom_masks.iter().position(|mask| *mask == preserved);
        if existing.is_none() {
            self.custom_masks.push(preserved);
        }
        match self.isa.call_mask_count() + existing.unwrap_or(self.custom_masks.len() - 1) {
            index @ ..1024 => Ok(Some(MaskId::new(index))),
            _ => Err("too many different call masks".into()),
        }
    }

    /// Parses a register operand into `args`. Returns false, without advancing, if something else is next.
    #[inline(always)]
    fn parse_register(
        &mut self,
        cursor: &mut Cursor<'a>,
        mut flags: RegFlags,
        reference: Reference,
        summary: &mut OperandSummary,
    ) -> ParseResult<bool> {
        let (start, mut sub) = (*cursor, SubRegIdx::WHOLE);
        let reg = loop {
            if cursor.eat(b"%") {
                let name = cursor.take_word();
                if cursor.peek() == b'.' && NON_REGISTER_PREFIXES.contains(&name) {
                    *cursor = start;
                    return Ok(false);
                }
                let vreg = self.virtuals.intern(name, reference)?;
                sub = self.parse_sub_reg_and_class(cursor, vreg)?;
                break Some(Reg::from(vreg));
            } else if cursor.eat(b"$") {
                let name = cursor.take_word();
                if name == "noreg" {
                    break None;
                }
                break Some(
                    self.isa
                        .find_register(name)
                        .ok_or_else(|| self.format_unknown_name("register `$", name))?
                        .into(),
                );
            } else if cursor.peek().is_ascii_lowercase() {
                let Some(flag) = parse_reg_flag(cursor.take_word()) else {
                    *cursor = start;
                    return Ok(false);
                };
                flags |= flag;
                cursor.skip_blanks();
            } else if cursor.is_at(start) {
                return Ok(false);
            } else if cursor.eat(b"_") {
                // Another spelling of `$noreg`.
                break None;
            } else {
                return Err(format_expected("a register, not", *cursor));
            }
        };

        let mut tied_to = None;
        if !matches!(cursor.peek(), b',' | b'\n') {
            cursor.skip_blanks();
            if cursor.eat(b"(") {
                tied_to = parse_tied_def(cursor)?;
            }
        }
        match reg {
            Some(reg) => self.push(Arg::Reg(RegArg { reg, sub, flags, tied_to }), summary),
            None => self.push(Arg::Text(cursor.slice_from(start).trim_ascii_end()), summary),
        }
        Ok(true)
    }

    /// Parses the sub-register index and the class that may follow a virtual register.
    #[inline(always)]
    fn parse_sub_reg_and_class(&mut self, cursor: &mut Cursor<'a>, vreg: VReg) -> ParseResult<SubRegIdx> {
        let mut sub = SubRegIdx::WHOLE;
        cursor.skip_blanks();
        if cursor.eat(b".") {
            cursor.skip_blanks();
            let name = cursor.take_word();
            sub = self
                .isa
                .find_sub_reg_index(name)
                .ok_or_else(|| self.format_unknown_name("sub-register index `", name))?;
            cursor.skip_blanks();
        }
        if cursor.peek() == b':' && !cursor.is_at_operands_end() && cursor.eat(b":") {
            cursor.skip_blanks();
            self.virtuals.set_class(self.isa, vreg, cursor.take_word())?;
        }
        Ok(sub)
    }
}

#[inline]
fn is_debug(name: &str, opcode: &Opcode) -> bool {
    opcode.flags.contains(OpcodeFlags::META) && name.starts_with("DBG_")
}

#[inline(always)]
fn check_operand_count(name: &str, opcode: &Opcode, actual: usize, def_count: usize) -> ParseResult<()> {
    let expected = opcode.classes.len();
    let is_variadic = opcode.flags.intersects(OpcodeFlags::VARIADIC | OpcodeFlags::META | OpcodeFlags::CALL);
    if actual < expected && !opcode.flags.contains(OpcodeFlags::META) || actual > expected && !is_variadic {
        // The description of PATCHPOINT lists a def, which a call without a result lacks.
        let expected = expected - usize::from(name == "PATCHPOINT" && def_count == 0);
        if actual != expected {
            return Err(format!("{name} takes {expected} operands, not {actual}"));
        }
    }
    Ok(())
}

/// Parses the parentheses after a register: a `tied-def`, or a type, which is ignored.
#[inline(always)]
fn parse_tied_def(cursor: &mut Cursor) -> ParseResult<Option<u16>> {
    let inside = cursor.take_through(b")")?;
    cursor.skip_blanks();
    let index = inside.trim_ascii_start().strip_prefix("tied-def");
    index.map(|index| index.trim().parse().map_err(|_| format!("`{inside}` names no operand"))).transpose()
}
