//! Keeps `DBG_INSTR_REF`s valid when allocation replaces or deletes the instructions that they refer to.

use alloc_core::{InstDisposition, InstId, InstKind, Location};

use super::Substitution;
use super::rewriter::Rewriter;
use crate::mir::cursor::split_once;
use crate::mir::yaml::Token;
use crate::mir::{Arg, MirInst, ParsedFunction, RegArg, RegFlags};

const ATTRIBUTE: &[u8; 18] = b"debug-instr-number";
/// The operand number with which LLVM refers to the spill slot that an instruction stores to.
const MEMORY_OPERAND: usize = 1_000_000;

/// Splits `attributes` into the instruction number and the text before and after it. Only `debug-location`
/// can follow it.
fn split_attributes(attributes: &str) -> (Option<u64>, &str, &str) {
    let Some((before, rest)) = split_once(attributes, ATTRIBUTE) else {
        let (before, after) = attributes.split_at(
            split_once(attributes, b"debug-location").map_or(attributes, |(before, _)| before).len(),
        );
        return (None, before.trim_end_matches([',', ' ']), after);
    };
    let (number, after) = rest.split_once(',').unwrap_or((rest, ""));
    (number.trim().parse().ok(), before.trim_end_matches([',', ' ']), after.trim_ascii_start())
}

/// The `debug-instr-number` of `inst`.
pub(super) fn get_instr_number(inst: &MirInst) -> Option<u64> {
    if inst.attributes.is_empty() { None } else { split_attributes(inst.attributes).0 }
}

/// The highest instruction number in the function. Dangling references count, since a new instruction must
/// not capture them.
fn find_highest_number(parsed: &ParsedFunction) -> u64 {
    if let Some(state) = &parsed.module.compiler_state {
        return state.highest_instr_number;
    }
    let defined = parsed.insts.iter().filter_map(get_instr_number);
    let referenced =
        parsed.args.iter().filter_map(|arg| arg.as_text()?.strip_prefix("dbg-instr-ref(")?.split(',').next());
    let phis = parsed.insts.iter().filter(|inst| inst.name == "DBG_PHI");
    let phis = phis.filter_map(|phi| parsed.args(phi).get(1)?.as_text());
    let tokens = parsed
        .header
        .find_section("debugValueSubstitutions")
        .into_iter()
        .flat_map(|section| section.tokens());
    let substituted = tokens.filter_map(|token| match token {
        Token::Field("srcinst" | "dstinst", number) => Some(number),
        _ => None,
    });
    let named = referenced.chain(phis).chain(substituted).filter_map(|number| number.trim().parse().ok());
    defined.chain(named).max().unwrap_or(0)
}

impl<'a> Rewriter<'_, 'a> {
    /// `attributes` with its instruction number replaced by `number`, or removed.
    pub(super) fn with_number(&self, attributes: &'a str, number: Option<u64>) -> &'a str {
        let (old, before, after) = split_attributes(attributes);
        if old == number {
            return attributes;
        }
        let number = number.map_or(String::new(), |number| format!("{} {number}", ATTRIBUTE.escape_ascii()));
        let parts: Vec<&str> = [before, &number, after].into_iter().filter(|part| !part.is_empty()).collect();
        self.arena.alloc_str(&parts.join(", "))
    }

    /// The attributes for a remat of `inst`. Two instructions may not share a number, so only the first
    /// remat of a deleted one gets it.
    pub(super) fn get_remat_attributes(&mut self, original: InstId, inst: &MirInst<'a>) -> &'a str {
        let inherits_number = self.allocation.dispositions[original] == InstDisposition::Deleted
            && split_once(inst.attributes, ATTRIBUTE).is_some()
            && self.numbers.inherited.insert(original);
        if inherits_number { inst.attributes } else { self.with_number(inst.attributes, None) }
    }

    /// Maps the instruction number of `inst` to its replacement: the output instructions from `first_inst`
    /// on.
    pub(super) fn substitute_instr_number(&mut self, id: InstId, inst: &MirInst<'a>, first_inst: usize) {
        let Some(old) = get_instr_number(inst) else { return };
        let replacement = self.code.insts[first_inst..].last().filter(|output| output.inst.name != "KILL");
        let Some(output) = replacement else { return self.emit_debug_phi(id, old) };
        if output.inst.name == inst.name {
            return;
        }

        let stores = output.access.is_some_and(|access| access.stores);
        let (attributes, explicit) = (output.inst.attributes, output.inst.opcode.classes.len());
        // A remat that replaces this copy may already have the number of its original.
        let new = split_attributes(attributes)
            .0
            .filter(|&number| number != old)
            .unwrap_or_else(|| self.allocate_number());
        let attributes = self.with_number(attributes, Some(new));
        let output = self.code.insts.last_mut().expect("the replacement is the last instruction");
        output.inst = self.arena.alloc(MirInst { attributes, ..output.inst.clone() });

        for (index, arg) in self.parsed.args(inst).iter().enumerate() {
            let Some(def) = arg.as_reg().filter(|arg| arg.is_def()) else { continue };
            let operand = match (def.is_implicit(), def.reg.as_physical(), index) {
                (true, Some(_), _) if self.mir.function.insts()[id].kind != InstKind::Copy => {
                    (index + explicit).saturating_sub(inst.opcode.classes.len())
                }
                (false, _, 0) if stores => MEMORY_OPERAND,
                (false, ..) if !stores => index,
                _ => continue,
            };
            self.numbers.substitutions.push(Substitution { old: (old, index), new: (new, operand) });
        }
    }

    fn allocate_number(&mut self) -> u64 {
        let highest = self.numbers.highest.unwrap_or_else(|| find_highest_number(self.parsed));
        *self.numbers.highest.insert(highest.saturating_add(1))
    }

    /// Emits a `DBG_PHI` that gives the `number` of a deleted copy to the value in its register.
    fn emit_debug_phi(&mut self, id: InstId, number: u64) {
        let function = &self.mir.function;
        if function.insts()[id].kind == InstKind::Copy
            && let Location::Reg(whole) = self.allocation.locations[function.operand_ids(id).start]
            && let Some(reg) = self.target.sub_reg(whole, function.operands(id)[0].sub)
            && self.parsed.header.is_flag_set("debugInstrRef")
        {
            let number = Arg::Text(self.arena.alloc_str(&number.to_string()));
            self.code.args.extend([Arg::Reg(RegArg::physical(reg, RegFlags::empty())), number]);
            self.push_new_inst("DBG_PHI", 0, None);
        }
    }
}
