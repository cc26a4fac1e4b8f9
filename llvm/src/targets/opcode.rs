//! Opcode descriptions, and the table that decodes them on demand.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Mutex;

use alloc_core::{ClassId, SubRegIdx};
use bitflags::bitflags;
use hashbrown::HashMap;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use crate::scan::{find, find_line_end, match_any};

bitflags! {
    /// The properties of an opcode, from LLVM's `MCInstrDesc` and `TargetInstrInfo`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
    #[serde(transparent)]
    pub struct OpcodeFlags: u32 {
        /// Produces no code.
        const META = 1;
        /// Belongs to GlobalISel, before instruction selection.
        const GENERIC = 1 << 1;
        /// May appear only at the end of a block.
        const TERMINATOR = 1 << 2;
        /// Transfers control within the function.
        const BRANCH = 1 << 3;
        /// Is an indirect branch.
        const INDIRECT = 1 << 4;
        /// Control never falls through to the next instruction.
        const BARRIER = 1 << 5;
        /// Is a call or a tail call.
        const CALL = 1 << 6;
        /// Is a return or a tail call.
        const RETURN = 1 << 7;
        /// Begins or ends a call sequence.
        const CALL_FRAME = 1 << 8;
        /// May read memory.
        const MAY_LOAD = 1 << 9;
        /// May write memory.
        const MAY_STORE = 1 << 10;
        /// Has unmodeled side effects, or may not be duplicated.
        const SIDE_EFFECTS = 1 << 11;
        /// May raise a floating-point exception.
        const MAY_RAISE = 1 << 12;
        /// May have more operands than its description lists.
        const VARIADIC = 1 << 13;
        /// LLVM rematerializes it, if its operands allow.
        const REMAT = 1 << 14;
        /// As cheap as a move.
        const CHEAP = 1 << 15;
        /// Unused: the cost of an immediate is computed from its value. The extractor emits this flag, so it
        /// is needed to decode the data.
        const CHEAP_IF_SHORT = 1 << 16;
        /// As cheap as a move if one of its inputs is zero.
        const CHEAP_IF_ZERO = 1 << 17;
    }
}

/// An opcode's description, shared by all opcodes with equal properties. Operands are indexed as MIR prints
/// them.
#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Opcode {
    /// The opcode's properties.
    pub flags: OpcodeFlags,
    /// For each explicit operand, its class if it is a register that has one.
    pub classes: Vec<Option<ClassId>>,
    /// Each def, with the use that is tied to it.
    pub ties: Vec<(usize, usize)>,
    /// The indices of the early-clobber defs.
    pub early_clobbers: Vec<usize>,
    /// The memory forms.
    pub folds: Vec<Fold>,
    /// An equivalent instruction that does not clobber the status flags.
    pub flag_safe: Option<Template>,
    /// The register preferences of the encoding.
    pub hints: Option<OpcodeHints>,
}

impl Opcode {
    /// Whether it is a single instruction only if its operands are all in low words, or all in high ones.
    #[inline]
    pub fn needs_same_half(&self) -> bool {
        self.hints.as_ref().is_some_and(|hints| hints.same_half)
    }
}

/// An opcode's register preferences.
#[derive(Debug, Deserialize)]
pub struct OpcodeHints {
    /// There is a shorter form if the def shares the register of one of these uses.
    pub partners: Vec<usize>,
    /// The shorter form encodes only registers without a cost per use.
    pub needs_cheap_registers: bool,
    /// The shorter form has six bits for an immediate.
    pub needs_small_immediate: bool,
    /// See [`Opcode::needs_same_half`].
    pub same_half: bool,
}

/// A memory form: what an instruction becomes when a register is replaced by its spill slot.
#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Fold {
    /// The operands that name the register.
    pub operands: Vec<usize>,
    /// The sub-register that the operands write, where that write zeroes the remainder of the register.
    pub sub: SubRegIdx,
    /// The minimum and maximum immediate that the form accepts, if there is a limit.
    pub immediates: Option<(i64, i64)>,
    /// The length of the part of the opcode's name that the template's name replaces.
    pub replaced_letters: usize,
    /// The folded instruction.
    pub template: Template,
    /// The memory form faults on a slot with a smaller alignment.
    pub min_slot_align: u32,
}

/// An instruction whose operands may refer to those of another.
#[derive(Debug, Deserialize)]
pub struct Template {
    /// The opcode's name.
    pub opcode: &'static str,
    /// The number of operands before the `=`.
    pub defs: usize,
    /// The operands.
    pub args: Vec<TemplateArg>,
}

/// An operand of a [`Template`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TemplateArg {
    /// The original instruction's operand with this index.
    Operand(usize),
    /// A sub-register of the original instruction's operand with this index.
    Part(usize, SubRegIdx),
    /// MIR text, or [`Template::SLOT`].
    Literal(&'static str),
}

/// As `#[serde(untagged)]` would, but without formatting an error for each variant that does not fit.
impl<'de: 'static> Deserialize<'de> for TemplateArg {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ByType;
        impl<'de: 'static> Visitor<'de> for ByType {
            type Value = TemplateArg;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("an operand index, an index with a sub-register, or text")
            }

            fn visit_u64<E>(self, index: u64) -> Result<TemplateArg, E> {
                Ok(TemplateArg::Operand(index as usize))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, pair: A) -> Result<TemplateArg, A::Error> {
                let (index, sub) = Deserialize::deserialize(de::value::SeqAccessDeserializer::new(pair))?;
                Ok(TemplateArg::Part(index, sub))
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<TemplateArg, E> {
                Ok(TemplateArg::Literal(text))
            }
        }
        deserializer.deserialize_any(ByType)
    }
}

impl Template {
    /// The literal that stands for the spill slot.
    pub const SLOT: &str = "slot";
}

/// The instructions that spill and reload a class. The register is their operand 0.
#[derive(Debug, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Transfer {
    /// The class of registers that both instructions accept.
    pub holds: ClassId,
    /// The store.
    pub spill: Template,
    /// The load.
    pub reload: Template,
}

/// A machine's opcodes, searched and decoded in place: a program uses a few hundred of many thousands.
pub(super) struct OpcodeTable {
    /// Sorted lines, each a name and the offset of its description in `descriptions`.
    names: &'static str,
    /// Lines of JSON.
    descriptions: &'static str,
    decoded: Mutex<HashMap<usize, &'static Opcode>>,
}

pub(super) type Entry = (&'static str, &'static Opcode);

impl OpcodeTable {
    pub fn new(names: &'static str, descriptions: &'static str) -> Self {
        Self { names, descriptions, decoded: Mutex::default() }
    }

    #[cold]
    pub fn search(&self, name: &str) -> Option<Entry> {
        let (bytes, mut lines) = (self.names.as_bytes(), 0..self.names.len());
        while !lines.is_empty() {
            let next_line = find_line_end(bytes, lines.start.midpoint(lines.end)) + 1;
            let start = if next_line < lines.end { next_line } else { lines.start };
            let (space, end) =
                (find(bytes, start, |chunk| match_any(chunk, b" \n")), find_line_end(bytes, start));
            match name.as_bytes().cmp(&bytes[start..space]) {
                Ordering::Less => lines.end = start,
                Ordering::Greater => lines.start = end + 1,
                Ordering::Equal => {
                    let description = self.get_description(self.names[space..end].trim_ascii().parse().ok()?);
                    return Some((&self.names[start..space], description));
                }
            }
        }
        None
    }

    fn get_description(&self, start: usize) -> &'static Opcode {
        let text = &self.descriptions[start..find_line_end(self.descriptions.as_bytes(), start)];
        let decode = || serde_json::from_str(text).expect("the extractor writes valid descriptions");
        let mut decoded = self.decoded.lock().expect("decoding a description does not panic");
        decoded.entry(start).or_insert_with(|| Box::leak(decode()))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.names.lines().filter_map(|line| Some(line.split_once(' ')?.0))
    }
}
