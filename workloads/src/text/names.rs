//! The format's keywords, and name tables for a target's registers, classes and call masks.

use std::sync::Arc;

use alloc_core::{ClassId, InstFlags, InstKind, MaskId, OperandFlags, PReg, RematCost, SubRegIdx, Target};
use hashbrown::HashMap;
use oxc_index::Idx;

use super::tokens::{Result, Tokens};
use crate::syntax_error::format_unknown_name;

pub(super) const OPERAND_FLAGS: [(&str, OperandFlags); 8] = [
    ("def", OperandFlags::DEF),
    ("undef", OperandFlags::UNDEF),
    ("early", OperandFlags::EARLY_CLOBBER),
    ("tied", OperandFlags::TIED),
    ("fold", OperandFlags::FOLDABLE),
    ("short", OperandFlags::SHORT_IF_SAME),
    ("compact", OperandFlags::SHORT_IF_CHEAP),
    ("half", OperandFlags::SAME_HALF),
];
pub(super) const INST_FLAGS: [(&str, InstFlags); 6] = [
    ("terminator", InstFlags::TERMINATOR),
    ("frame", InstFlags::USES_FRAME),
    ("stack", InstFlags::MAY_ACCESS_STACK),
    ("stack-map", InstFlags::STACK_MAP),
    ("statepoint", InstFlags::STATEPOINT),
    ("opaque", InstFlags::OPAQUE_COPY),
];
pub(super) const KINDS: [(&str, InstKind); 3] =
    [("plain", InstKind::Plain), ("copy", InstKind::Copy), ("implicit-def", InstKind::ImplicitDef)];
const REMAT_COSTS: [(&str, RematCost); 3] =
    [("cheap", RematCost::Cheap), ("plain", RematCost::Plain), ("load", RematCost::Load)];

/// Consumes the next word if it is one of `keywords`, and returns its value.
pub(super) fn consume_any_keyword<T: Copy>(tokens: &mut Tokens, keywords: &[(&str, T)]) -> Option<T> {
    keywords.iter().find(|(keyword, _)| tokens.consume_keyword(keyword)).map(|&(_, value)| value)
}

pub(super) fn get_keyword<T: PartialEq>(value: T, keywords: &[(&'static str, T)]) -> &'static str {
    keywords.iter().find(|(_, valid_names)| *valid_names == value).map_or("?", |&(keyword, _)| keyword)
}

/// Parses one keyword for each machine instruction, separated by `+`.
pub(super) fn parse_remat_cost(tokens: &mut Tokens) -> Result<RematCost> {
    let parse_single = |tokens: &mut Tokens| {
        consume_any_keyword(tokens, &REMAT_COSTS)
            .ok_or_else(|| tokens.format_expected("`cheap`, `plain` or `load`"))
    };
    let mut cost = parse_single(tokens)?;
    while tokens.consume_symbol("+") {
        let sum = cost.checked_add(parse_single(tokens)?);
        cost = sum.ok_or("`remat` lists more than 255 instructions of one kind")?;
    }
    Ok(cost)
}

pub(super) fn format_remat_cost(cost: RematCost) -> String {
    let counts = RematCost::SINGLE.into_iter().zip(cost.get_counts());
    let keywords =
        counts.flat_map(|(kind, count)| std::iter::repeat_n(get_keyword(kind, &REMAT_COSTS), count.into()));
    keywords.collect::<Vec<_>>().join(" + ")
}

/// Returns the kind of an instruction that has no kind attribute.
pub(super) fn get_implied_kind(mnemonic: &str) -> InstKind {
    KINDS.iter().find(|&&(keyword, _)| keyword == mnemonic).map_or(InstKind::Plain, |&(_, kind)| kind)
}

pub(super) struct NameTable<I> {
    kind: &'static str,
    ids: HashMap<String, I>,
}

impl<I: Idx> NameTable<I> {
    fn new<'a>(kind: &'static str, names: impl Iterator<Item = &'a String>) -> Self {
        Self { kind, ids: names.enumerate().map(|(id, name)| (name.clone(), I::from_usize(id))).collect() }
    }

    pub fn find(&self, name: &str) -> Result<I> {
        self.ids.get(name).copied().ok_or_else(|| {
            let mut valid_names: Vec<&str> = self.ids.keys().map(String::as_str).collect();
            valid_names.sort_unstable();
            format_unknown_name(self.kind, name, valid_names)
        })
    }

    pub fn parse_id(&self, tokens: &mut Tokens) -> Result<I> {
        self.find(&tokens.parse_name("a name")?)
    }
}

pub(super) struct TargetNames {
    pub target: Arc<Target>,
    registers: NameTable<PReg>,
    pub classes: NameTable<ClassId>,
    pub indices: NameTable<SubRegIdx>,
    pub masks: NameTable<MaskId>,
}

impl TargetNames {
    pub fn new(target: Arc<Target>) -> Self {
        let spec = target.spec();
        Self {
            registers: NameTable::new("register", spec.registers.iter().map(|register| &register.name)),
            classes: NameTable::new("class", spec.classes.iter().map(|class| &class.name)),
            indices: NameTable::new(
                "sub-register index",
                spec.sub_reg_indices.iter().map(|index| &index.name),
            ),
            masks: NameTable::new("call mask", spec.call_masks.iter().map(|mask| &mask.name)),
            target,
        }
    }

    /// Parses `$name`.
    pub fn parse_register(&self, tokens: &mut Tokens) -> Result<PReg> {
        tokens.expect("$")?;
        self.registers.parse_id(tokens)
    }
}
