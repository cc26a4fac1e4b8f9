//! Prints a summary of a target.

use std::io::{Result, Write};

use alloc_core::{PReg, Target};
use comfy_table::{Table, presets};
use indexmap::IndexMap;
use ralab_llvm::targets::{Condition, Isa};

use super::{format_list, format_registers};

pub fn print_overview(out: &mut impl Write, target: &Target, isa: Option<&Isa>, all: bool) -> Result<()> {
    let spec = target.spec();
    let source = isa.map_or(String::new(), |isa| format!(", from LLVM {}", isa.llvm_version()));
    writeln!(
        out,
        "{}: {} registers in {} units, {} classes, {} sub-register indices{source}",
        spec.name,
        spec.registers.len(),
        target.unit_count(),
        spec.classes.len(),
        spec.sub_reg_indices.len() - 1,
    )?;
    writeln!(out, "Sub-register liveness is {}.", if spec.tracks_lanes { "tracked" } else { "not tracked" })?;

    let classes = list_classes(target, all);
    print_section(out, "Classes (* marks callee-saved registers; see --class and --all)", classes)?;
    print_section(out, "Aliases (see --register)", list_aliases(target))?;
    print_section(out, "Pressure sets", list_pressure_sets(target, all))?;
    print_section(out, "Reserved registers", list_reserved_registers(target))?;
    print_section(
        out,
        "Reserved in some functions (see --frame)",
        isa.map_or(Vec::new(), |isa| list_conditional_reservations(target, isa)),
    )?;
    print_section(out, "Calls", list_call_properties(target))
}

/// Prints rows under a title, unless there is only the header row.
fn print_section(out: &mut impl Write, title: &str, rows: Vec<Vec<String>>) -> Result<()> {
    if rows.len() < 2 {
        return Ok(());
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    writeln!(out, "\n{title}\n{}", table.trim_fmt())
}

fn build_rows<const N: usize>(
    header: [&str; N],
    body: impl IntoIterator<Item = [String; N]>,
) -> Vec<Vec<String>> {
    [header.map(String::from)].into_iter().chain(body).map(Vec::from).collect()
}

/// LLVM names the classes and pressure sets that TableGen infers after those that they are derived from.
fn is_derived(name: &str) -> bool {
    name.contains("_with_") || name.contains("_and_") || name.contains('+')
}

pub fn format_order(target: &Target, class: alloc_core::ClassId) -> String {
    let marked = |&reg: &PReg| {
        [target.register(reg).name.as_str(), if target.saves(reg).is_empty() { "" } else { "*" }].concat()
    };
    format_list(target.order(class).regs().iter().map(marked))
}

fn list_classes(target: &Target, all: bool) -> Vec<Vec<String>> {
    let all = all || target.spec().has_locals;
    let shown = target
        .spec()
        .classes
        .iter_enumerated()
        .filter(|(id, class)| all || !is_derived(&class.name) && !target.order(*id).regs().is_empty());
    let body = shown.map(|(id, class)| {
        let size = format!("{}{}", class.spill_size, if class.scalable { " x vscale" } else { "" });
        let widest = class.widest.map_or(String::new(), |widest| target.class(widest).name.clone());
        [class.name.clone(), size, widest, format_order(target, id)]
    });
    build_rows(["class", "bytes", "inflates to", "allocation order"], body)
}

/// Lists each allocatable register that has no allocatable super-register, with its allocatable sub-registers.
fn list_aliases(target: &Target) -> Vec<Vec<String>> {
    let spec = target.spec();
    let mut allocatable = vec![false; spec.registers.len()];
    for reg in spec.classes.iter().flat_map(|class| &class.order) {
        allocatable[reg.index()] = !target.is_reserved(*reg);
    }
    let iter_sub_registers = |reg: PReg| {
        target
            .register(reg)
            .sub_registers
            .iter()
            .map(|&(_, sub_register)| sub_register)
            .filter(|sub_register| allocatable[sub_register.index()])
    };
    // Tuples are left to --register: there are hundreds, and their names list their elements.
    let is_tuple = |reg: PReg| {
        let widest = iter_sub_registers(reg)
            .max_by_key(|&sub_register| target.register(sub_register).sub_registers.len());
        widest.is_some_and(|widest| {
            !iter_sub_registers(reg).all(|sub_register| target.overlap(sub_register, widest))
        }) && target.register(reg).name.contains('_')
    };
    let mut outermost: Vec<PReg> =
        spec.registers.indices().filter(|&reg| allocatable[reg.index()] && !is_tuple(reg)).collect();
    let inner: hashbrown::HashSet<PReg> = outermost.iter().flat_map(|&reg| iter_sub_registers(reg)).collect();
    outermost.retain(|reg| !inner.contains(reg) && iter_sub_registers(*reg).next().is_some());
    let body = outermost
        .into_iter()
        .map(|reg| [target.register(reg).name.clone(), format_registers(target, iter_sub_registers(reg))]);
    build_rows(["register", "contains"], body)
}

fn list_pressure_sets(target: &Target, all: bool) -> Vec<Vec<String>> {
    let shown = target.spec().pressure_sets.iter().filter(|set| all || !is_derived(&set.name));
    build_rows(["set", "limit"], shown.map(|set| [set.name.clone(), set.limit.to_string()]))
}

fn list_reserved_registers(target: &Target) -> Vec<Vec<String>> {
    let mut by_reason: IndexMap<&str, Vec<PReg>> = IndexMap::new();
    for (reg, reason) in &target.spec().reserved {
        by_reason.entry(reason).or_default().push(*reg);
    }
    build_rows(
        ["reason", "registers"],
        by_reason.into_iter().map(|(reason, regs)| [reason.into(), format_registers(target, regs)]),
    )
}

fn list_conditional_reservations(target: &Target, isa: &Isa) -> Vec<Vec<String>> {
    let is_explicit =
        |condition| matches!(condition, Condition::Feature(name) if name.starts_with("reserve-"));
    let by_frame = isa.reservations().filter(|(conditions, _)| !is_explicit(conditions[0]));
    let body = by_frame.map(|(conditions, regs)| {
        [Condition::join(conditions), format_registers(target, regs.iter().copied())]
    });
    build_rows(["condition", "registers"], body)
}

fn list_call_properties(target: &Target) -> Vec<Vec<String>> {
    let spec = target.spec();
    let registers = |regs: &[PReg]| format_registers(target, regs.iter().copied());
    let body = [
        ("callee-saved", registers(&spec.callee_saved)),
        ("clobbered by veneers", registers(&spec.veneer_clobbered)),
        ("restored by the caller", registers(&spec.caller_restored)),
        ("the unwinder's mask", format_list(spec.unwinder_mask.map(|mask| &spec.call_masks[mask].name))),
        ("masks", format_list(spec.call_masks.iter().map(|mask| &mask.name))),
    ];
    body.into_iter().map(|(name, value)| vec![name.into(), value]).collect()
}
