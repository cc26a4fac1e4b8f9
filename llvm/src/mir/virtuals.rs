//! The table of a parsed function's virtual registers.

use std::fmt;

use alloc_core::{ClassId, IndexVec, VReg};
use hashbrown::HashMap;

use super::WRONG_STAGE;
use super::cursor::parse_leading_number;
use crate::targets::Isa;

/// Register numbers below this may index the table directly.
const MAX_DIRECT_NUMBERS: usize = 1 << 23;

/// The line number of a reference to a register. The special values compare greater than any line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reference(u32);

impl Reference {
    /// In a debug instruction.
    pub const DEBUG: Self = Self(u32::MAX - 1);
    /// Outside the body, if at all.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn at_line(line: usize) -> Self {
        Self(line as u32)
    }
}

#[derive(Clone, Copy, Debug)]
struct VRegInfo {
    class: Option<ClassId>,
    first_reference: Reference,
}

/// The virtual registers of a parsed function. `%7` has index 14. Odd indices are assigned, in order of
/// appearance, to named registers and to numbers from `direct_limit` on, so that the table's size is bounded
/// by the length of the text.
#[derive(Debug)]
pub struct VRegTable<'a> {
    registers: IndexVec<VReg, VRegInfo>,
    direct_limit: u32,
    named: HashMap<&'a str, VReg>,
    names: Vec<&'a str>,
}

impl<'a> VRegTable<'a> {
    /// `text_length` is that of the function, in bytes.
    pub(super) fn new(text_length: usize) -> Self {
        let direct_limit = text_length.min(MAX_DIRECT_NUMBERS) as u32;
        Self { registers: IndexVec::new(), direct_limit, named: HashMap::new(), names: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn intern(&mut self, name: &'a str, reference: Reference) -> Result<VReg, String> {
        let vreg = match parse_leading_number(name) {
            Some((id, "")) if id < self.direct_limit => VReg::new(id as usize * 2),
            _ => self.intern_name(name)?,
        };
        if vreg.index() >= self.registers.len() {
            self.grow_table(vreg);
        }
        self.registers[vreg].first_reference = self.registers[vreg].first_reference.min(reference);
        Ok(vreg)
    }

    #[cold]
    fn intern_name(&mut self, name: &'a str) -> Result<VReg, String> {
        let name = match (name.as_bytes().first(), name.parse::<u32>()) {
            (None, _) => return Err("expected a name or number after `%`".into()),
            (_, Ok(_)) => name.trim_start_matches('0'),
            (Some(b'0'..=b'9'), _) => {
                return Err(format!("`%{name}` should be a register number below 2^32"));
            }
            _ => name,
        };
        Ok(*self.named.entry(name).or_insert_with(|| {
            self.names.push(name);
            VReg::new(self.names.len() * 2 - 1)
        }))
    }

    #[cold]
    fn grow_table(&mut self, vreg: VReg) {
        self.registers.resize(
            (vreg.index() + 1).next_multiple_of(64),
            VRegInfo { class: None, first_reference: Reference::NONE },
        );
    }

    #[inline(always)]
    pub(super) fn set_class(&mut self, isa: &Isa, vreg: VReg, name: &str) -> Result<(), String> {
        match isa.find_class(name) {
            Some(class) if *self.registers[vreg].class.get_or_insert(class) == class => Ok(()),
            _ => Err(self.format_class_error(isa, vreg, name)),
        }
    }

    #[cold]
    fn format_class_error(&self, isa: &Isa, vreg: VReg, name: &str) -> String {
        match (isa.find_class(name), name) {
            (Some(_), _) => format!("{} already has another class", self.name(vreg)),
            (None, "_") => format!("{} has no class yet; {WRONG_STAGE}", self.name(vreg)),
            (None, _) => format!("{} has no register class `{name}`", isa.name()),
        }
    }

    pub(super) fn constrain_class(&mut self, vreg: VReg, class: ClassId) {
        self.registers[vreg].class = Some(class);
    }

    /// The register class of `vreg`, if the text gives one.
    #[inline]
    pub fn class(&self, vreg: VReg) -> Option<ClassId> {
        self.registers[vreg].class
    }

    /// Whether the body references a register that has no class.
    pub(super) fn has_unclassed_register(&self) -> bool {
        self.registers.iter().fold(false, |is_missing, info| {
            is_missing | (info.class.is_none() & (info.first_reference != Reference::NONE))
        })
    }

    /// The registers that non-debug instructions reference, each with the line number of its first reference.
    pub(super) fn iter_used(&self) -> impl Iterator<Item = (VReg, usize)> {
        let used =
            self.registers.iter_enumerated().filter(|(_, info)| info.first_reference < Reference::DEBUG);
        used.map(|(vreg, info)| (vreg, info.first_reference.0 as usize))
    }

    pub(super) fn index_limit(&self) -> usize {
        self.registers.len()
    }

    /// The number of `vreg` in the text, unless it has a name instead.
    pub(super) fn get_number(&self, vreg: VReg) -> Option<u32> {
        let id = vreg.index() / 2;
        if vreg.index() % 2 == 1 { self.names[id].parse().ok() } else { Some(id as u32) }
    }

    /// The name of `vreg` in the text, such as `%7`.
    pub fn name(&self, vreg: VReg) -> impl fmt::Display + use<'a> {
        let (id, name) = (vreg.index() / 2, (vreg.index() % 2 == 1).then(|| self.names[vreg.index() / 2]));
        fmt::from_fn(move |out| match name {
            Some(name) => write!(out, "%{name}"),
            None => write!(out, "%{id}"),
        })
    }
}
