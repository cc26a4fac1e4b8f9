//! The SystemZ memory forms that the machine data lacks, because they have conditions of their own.
//!
//! This module is trusted. Its forms turn a load or store into a memory-to-memory move, a three-address
//! instruction into a two-address one, or swap the operands of a comparison. A form may write the condition
//! code where the original did not, or reverse its meaning, which [`ConditionTracker`] follows.

use alloc_core::{PReg, SubRegIdx};

use super::forms::{ConditionEffect, Form, FormArg};
use crate::mir::{Arg, MirInst, ParsedFunction};

/// The loads and stores that move bytes unchanged, by size.
const TRANSFERS: [(u32, &[&str], &[&str]); 3] = [
    (4, &["L", "LMux", "LFH", "LE", "VL32"], &["ST", "STMux", "STFH", "STE", "VST32"]),
    (8, &["LG", "LD", "VL64"], &["STG", "STD", "VST64"]),
    (16, &["VL", "L128", "LX"], &["VST", "ST128", "STX"]),
];

/// The opcodes that copy all bits between a general and a floating-point register. With both operands spilled,
/// one becomes a move from slot to slot, as a copy does.
pub(super) const BANK_MOVES: [&str; 2] = ["LDGR", "LGDR"];

/// Each three-address opcode, its two-address memory form, and whether it is commutative.
const BINARY_OPERATIONS: [(&str, &str, bool); 24] = [
    ("ARK", "A", true),
    ("AGRK", "AG", true),
    ("ALRK", "AL", true),
    ("ALGRK", "ALG", true),
    ("SRK", "S", false),
    ("SGRK", "SG", false),
    ("SLRK", "SL", false),
    ("SLGRK", "SLG", false),
    ("NRK", "N", true),
    ("NGRK", "NG", true),
    ("ORK", "O", true),
    ("OGRK", "OG", true),
    ("XRK", "X", true),
    ("XGRK", "XG", true),
    ("MSRKC", "MSC", true),
    ("MSGRKC", "MSGC", true),
    ("WFADB", "ADB", true),
    ("WFASB", "AEB", true),
    ("WFSDB", "SDB", false),
    ("WFSSB", "SEB", false),
    ("WFMDB", "MDB", true),
    ("WFMSB", "MEEB", true),
    ("WFDDB", "DDB", false),
    ("WFDSB", "DEB", false),
];

/// Each comparison of two registers, and its form with the second in memory.
const COMPARISONS: [(&str, &str); 10] = [
    ("CR", "C"),
    ("CGR", "CG"),
    ("CLR", "CL"),
    ("CLGR", "CLG"),
    ("CDBR", "CDB"),
    ("CEBR", "CEB"),
    ("WFCDB", "CDB"),
    ("WFCSB", "CEB"),
    ("WFKDB", "KDB"),
    ("WFKSB", "KEB"),
];

/// Each opcode that computes `a * b + c` or `a * b - c`, and its memory form, which takes `c` first.
const FUSED_OPERATIONS: [(&str, &str); 4] =
    [("WFMADB", "MADB"), ("WFMASB", "MAEB"), ("WFMSDB", "MSDB"), ("WFMSSB", "MSEB")];

/// Each opcode with one input, and its memory form.
const UNARY_OPERATIONS: [(&str, &str); 3] = [("WFSQDB", "SQDB"), ("WFSQSB", "SQEB"), ("WLDEB", "LDEB")];

/// Each select, and the conditional load that it becomes.
const SELECTS: [(&str, &str); 3] = [("SELR", "LOC"), ("SELGR", "LOCG"), ("SELRMux", "LOCMux")];

fn create_text(text: impl ToString) -> FormArg {
    FormArg::Text(text.to_string().into())
}

/// The size of the move if `name` is a plain load or store, and whether it is a load.
fn find_transfer(name: &str) -> Option<(u32, bool)> {
    TRANSFERS.iter().find_map(|&(size, loads, stores)| {
        (loads.contains(&name) || stores.contains(&name)).then(|| (size, loads.contains(&name)))
    })
}

/// The forms of `inst`. Each folds only operands that are whole virtual registers.
pub(super) fn list_forms(parsed: &ParsedFunction, inst: &MirInst) -> Vec<Form> {
    use FormArg::{Operand, Slot};
    let (args, mut forms) = (parsed.args(inst), Vec::new());
    let find_memory_name =
        |table: &[(&str, &'static str)]| table.iter().find(|entry| entry.0 == inst.name).map(|entry| entry.1);
    // The operands `leading`, then the address of the slot.
    let create_form = |name: String, folded: usize, leading: &[usize]| {
        let address = [Slot, create_text(0), create_text("$noreg")];
        Form::new(name, &[folded], leading.iter().copied().map(Operand).chain(address).collect())
    };
    let format_pseudo = |name: &str| format!("{name}_MemFoldPseudo");

    if let Some((size, is_load)) = find_transfer(inst.name)
        && args.get(3).and_then(|index| index.as_text()) == Some("$noreg")
        && !inst.memory.contains("volatile")
    {
        let (slot, address) = ([Slot, create_text(0)], [Operand(1), Operand(2)]);
        let (to, from) = if is_load { (slot, address) } else { (address, slot) };
        forms.push(Form::new("MVC", &[0], [&to[..], &[create_text(size)], &from].concat()));
    } else if let Some(&(_, name, is_commutative)) =
        BINARY_OPERATIONS.iter().find(|entry| entry.0 == inst.name)
    {
        forms.push(create_form(format_pseudo(name), 2, &[0, 1]));
        forms.extend(is_commutative.then(|| create_form(format_pseudo(name), 1, &[0, 2])));
    } else if let Some(name) = find_memory_name(&COMPARISONS) {
        forms.push(create_form(name.into(), 1, &[0]));
        forms.push(Form { condition: ConditionEffect::Reversed, ..create_form(name.into(), 0, &[1]) });
    } else if let Some(name) = find_memory_name(&FUSED_OPERATIONS) {
        forms.extend(
            [(2, 1), (1, 2)].map(|(folded, other)| create_form(format_pseudo(name), folded, &[0, 3, other])),
        );
    } else if let Some(name) = find_memory_name(&UNARY_OPERATIONS) {
        forms.push(create_form(name.into(), 1, &[0]));
    } else if let Some(name) = find_memory_name(&SELECTS) {
        forms.extend([(2, 1), (1, 2)].map(|(folded, other)| {
            let args = vec![Operand(0), Operand(other), Slot, create_text(0), Operand(3), Operand(4)];
            Form { inverts_mask: folded == 1, ..Form::new(format_pseudo(name), &[folded], args) }
        }));
    } else if let ("LA" | "LAY", [Arg::Reg(def), Arg::Reg(base), offset, Arg::Text("$noreg"), ..]) =
        (inst.name, args)
        && def.reg == base.reg
        && offset.as_immediate().is_some_and(|offset| i8::try_from(offset).is_ok())
    {
        forms.push(Form::new("AGSI", &[0, 1], vec![Slot, create_text(0), Operand(2)]));
    }

    let fills_slot = |&index: &usize| {
        let arg = args[index].as_reg().filter(|arg| arg.sub == SubRegIdx::WHOLE);
        let class = arg.and_then(|arg| parsed.virtuals.class(arg.reg.as_virtual()?));
        let get_size = |class| parsed.target().class(class).spill_size;
        class.is_some() && class.map(get_size) == inst.opcode.classes[index].map(get_size)
    };
    forms.retain(|form| form.folded.iter().all(fills_slot));
    forms
}

fn find_condition_register(parsed: &ParsedFunction) -> Option<PReg> {
    let isa = parsed.subtarget.isa();
    (isa.name() == "s390x").then(|| isa.find_register("cc"))?
}

/// The index of the operand of `inst` that selects condition code values, if it is a branch, a conditional
/// move or a conditional store.
pub(super) fn find_condition_mask(parsed: &ParsedFunction, inst: &MirInst) -> Option<usize> {
    let is_conditional_move = ["LOC", "SEL", "STOC"].iter().any(|prefix| inst.name.starts_with(prefix));
    let index = if inst.name == "BRC" {
        1
    } else {
        inst.opcode.classes.len().checked_sub(1).filter(|_| is_conditional_move)?
    };
    let register = find_condition_register(parsed)?;
    (index > 0 && parsed.regs(inst).any(|arg| arg.reg == register.into())).then_some(index)
}

/// Follows the condition code through the instructions of one block.
pub(super) struct ConditionTracker<'a> {
    input: &'a ParsedFunction<'a>,
    output: &'a ParsedFunction<'a>,
    register: Option<PReg>,
    state: ConditionEffect,
}

impl<'a> ConditionTracker<'a> {
    pub fn new(input: &'a ParsedFunction<'a>, output: &'a ParsedFunction<'a>) -> Self {
        Self { input, output, register: find_condition_register(input), state: ConditionEffect::Same }
    }

    /// Steps over `before`, which became `after` with `effect`. Returns whether `after` tests the same
    /// condition, or with `inverts_mask` the opposite one.
    pub fn advance(
        &mut self,
        before: &MirInst,
        after: &MirInst,
        effect: ConditionEffect,
        inverts_mask: bool,
    ) -> bool {
        let Some(register) = self.register else { return true };
        let accesses =
            |is_def| self.input.regs(before).any(|arg| arg.reg == register.into() && arg.is_def() == is_def);
        let get_mask = |parsed: &ParsedFunction, inst, inverts: bool| {
            let (args, index) = (parsed.args(inst), find_condition_mask(parsed, inst)?);
            // The preceding operand has a bit for each value that the condition code can have.
            Some(args[index].as_immediate()? ^ if inverts { args[index - 1].as_immediate()? } else { 0 })
        };
        let (expected, actual) =
            (get_mask(self.input, before, inverts_mask), get_mask(self.output, after, false));
        let is_equivalent = match self.state {
            ConditionEffect::Same => expected == actual,
            _ if !accesses(false) => expected == actual,
            // The mask's bits stand for equal, low, high and unordered.
            ConditionEffect::Reversed => {
                expected.is_some_and(|mask| actual == Some(mask & 9 | mask >> 1 & 2 | mask << 1 & 4))
            }
            ConditionEffect::Clobbered => false,
        };
        if accesses(true) || effect != ConditionEffect::Same {
            self.state = effect;
        }
        is_equivalent
    }

    /// Returns whether the successors of `block` get the condition code that they expect.
    pub fn leave_block(&mut self, block: usize) -> bool {
        let is_live_in = |&(to, _): &(usize, _)| {
            self.register.is_some_and(|cc| self.input.blocks[to].live_ins.contains(&cc))
        };
        let is_live_out = self.input.blocks[block].successors.iter().any(is_live_in);
        std::mem::take(&mut self.state) == ConditionEffect::Same || !is_live_out
    }
}
