//! Prints the details of one class, register or opcode.

use std::io::{Result, Write};

use alloc_core::{ClassId, PReg, SubRegIdx, Target};
use ralab_llvm::targets::{Isa, Template, TemplateArg};

use super::overview::format_order;
use super::{format_list, format_registers};

fn print_fields(
    out: &mut impl Write,
    title: &str,
    fields: impl IntoIterator<Item = (&'static str, String)>,
) -> Result<()> {
    writeln!(out, "{title}")?;
    fields.into_iter().try_for_each(|(name, value)| writeln!(out, "  {name:<20}{value}"))
}

fn format_classes(target: &Target, classes: impl IntoIterator<Item = ClassId>) -> String {
    format_list(classes.into_iter().map(|class| &target.class(class).name))
}

fn get_index_name(target: &Target, index: SubRegIdx) -> &str {
    &target.spec().sub_reg_indices[index].name
}

/// Iterates over the sub-register indices that some member of `class` has.
fn iter_sub_reg_indices(target: &Target, class: ClassId) -> impl Iterator<Item = SubRegIdx> {
    let exists = move |&index: &SubRegIdx| {
        target.class(class).members.iter().any(|&reg| target.sub_reg(reg, index).is_some())
    };
    target.spec().sub_reg_indices.indices().skip(1).filter(exists)
}

pub fn print_class(out: &mut impl Write, target: &Target, id: ClassId) -> Result<()> {
    let (spec, class) = (target.spec(), target.class(id));
    let others = || spec.classes.indices().filter(|&other| other != id);
    let scale = if class.scalable { " x vscale" } else { "" };
    let sets = format_list(class.pressure_sets.iter().map(|&set| &spec.pressure_sets[set].name));
    let sub_registers = iter_sub_reg_indices(target, id).map(|index| {
        let bits = target.part_bits(id, index);
        let bits = bits.map_or(String::new(), |(offset, size)| format!(", bits {offset}..{}", offset + size));
        let only = target.sub_class_with(id, index).filter(|&sub| sub != id);
        let only = only.map_or(String::new(), |sub| format!(", only in {}", target.class(sub).name));
        (
            "sub-register",
            format!("{}: lanes {:#x}{bits}{only}", get_index_name(target, index), target.lanes(id, index).0),
        )
    });
    let fields = [
        ("members", format_registers(target, class.members.iter().copied())),
        ("allocation order", format_order(target, id)),
        ("spill slot", format!("{}{scale} bytes, aligned to {}", class.spill_size, class.spill_align)),
        ("copy cost", class.copy_cost.to_string()),
        ("copied through", format_classes(target, class.cross_copy)),
        ("inflates to", format_classes(target, class.widest)),
        ("priority", format!("{}{}", class.priority, if class.global_priority { ", global" } else { "" })),
        ("pressure", format!("{} in {sets}", class.pressure_weight)),
        ("lanes", format!("{:#x}{}", class.lanes.0, if target.tracks_lanes(id) { ", tracked" } else { "" })),
        ("super-classes", format_classes(target, others().filter(|&other| target.is_sub_class(id, other)))),
        ("sub-classes", format_classes(target, others().filter(|&other| target.is_sub_class(other, id)))),
    ];
    print_fields(out, &format!("class {}", class.name), fields.into_iter().chain(sub_registers))
}

pub fn print_relation(out: &mut impl Write, target: &Target, a: ClassId, b: ClassId) -> Result<()> {
    let name = |class: ClassId| &target.class(class).name;
    let matching = [(a, b), (b, a)].into_iter().flat_map(|(outer, inner)| {
        iter_sub_reg_indices(target, outer).filter_map(move |index| {
            let class = target.matching_super_class(outer, inner, index)?;
            Some((
                "matching super",
                format!("{} has its {} in {}", name(class), get_index_name(target, index), name(inner)),
            ))
        })
    });
    let common_supers = iter_sub_reg_indices(target, a).filter_map(|index| {
        let class = target.common_super_class((a, index), (b, index))?;
        Some((
            "common super",
            format!("{} holds both where they share {}", name(class), get_index_name(target, index)),
        ))
    });
    let common = ("common sub-class", format_classes(target, target.common_sub_class(a, b)));
    print_fields(
        out,
        &format!("{} and {}", name(a), name(b)),
        [common].into_iter().chain(matching).chain(common_supers),
    )
}

pub fn print_register(out: &mut impl Write, target: &Target, reg: PReg) -> Result<()> {
    let (spec, register) = (target.spec(), target.register(reg));
    let contains =
        |outer: PReg, inner: PReg| target.register(outer).sub_registers.iter().any(|&(_, sub)| sub == inner);
    let others = || spec.registers.indices().filter(|&other| other != reg);
    let reason = spec.reserved.iter().find_map(|(listed, reason)| {
        let inside = || format!("it contains {}: {reason}", target.register(*listed).name);
        (*listed == reg).then(|| reason.clone()).or_else(|| contains(reg, *listed).then(inside))
    });
    let sub_registers = register.sub_registers.iter();
    let sub_registers = sub_registers
        .map(|&(index, sub)| format!("{}={}", get_index_name(target, index), target.register(sub).name));
    let masks = spec.call_masks.iter_enumerated().filter(|&(mask, _)| target.preserves(mask, reg));
    let saved = target.saves(reg).iter().map(|index| spec.callee_saved[index]);
    let fields = [
        ("reserved", reason.unwrap_or_else(|| "no".into())),
        ("constant", if register.constant { "yes" } else { "no" }.into()),
        ("minimal class", format_classes(target, target.minimal_class(reg))),
        ("bank", register.bank.index().to_string()),
        ("cost per use", register.cost_per_use.to_string()),
        ("units", format_list(register.units.iter().map(|(unit, _)| unit.index().to_string()))),
        ("sub-registers", format_list(sub_registers)),
        ("super-registers", format_registers(target, others().filter(|&other| contains(other, reg)))),
        ("aliases", format_registers(target, others().filter(|&other| target.overlap(other, reg)))),
        ("a write saves", format_registers(target, saved)),
        ("preserved by", format_list(masks.map(|(_, mask)| &mask.name))),
    ];
    print_fields(out, &format!("register {}", register.name), fields)
}

fn format_template(prefix: &str, template: &Template) -> String {
    let args = template.args.iter().map(|arg| match arg {
        TemplateArg::Operand(index) | TemplateArg::Part(index, _) => format!("#{index}"),
        TemplateArg::Literal(text) => (*text).into(),
    });
    format!("{prefix}{} {}", template.opcode, args.collect::<Vec<_>>().join(", "))
}

pub fn print_opcode(out: &mut impl Write, target: &Target, isa: &'static Isa, name: &str) -> Result<()> {
    let Some((_, opcode)) = isa.find_opcode(name) else { return Ok(()) };
    let format_operand_indices =
        |indices: &[usize]| format_list(indices.iter().map(|index| format!("#{index}")));
    let operands =
        opcode.classes.iter().enumerate().map(|(index, class)| {
            format!("#{index}:{}", class.map_or("any", |class| &target.class(class).name))
        });
    let folds = opcode.folds.iter().map(|fold| {
        let form = format_template(&name[..name.len() - fold.replaced_letters], &fold.template);
        let part =
            (fold.sub != SubRegIdx::WHOLE).then(|| format!(" as {}", get_index_name(target, fold.sub)));
        let limit = fold.immediates.map(|(min, max)| format!(", for immediates {min} to {max}"));
        (
            "memory form",
            format!(
                "{}{}: {form}{}",
                format_operand_indices(&fold.operands),
                part.unwrap_or_default(),
                limit.unwrap_or_default()
            ),
        )
    });
    let flag_safe = opcode.flag_safe.iter().map(|template| ("flag-safe form", format_template("", template)));
    let hints = opcode.hints.iter().map(|hints| match hints.same_half {
        true => ("hard hint", "all registers in one half".into()),
        false => ("hint", format!("#0 in the register of {}", format_operand_indices(&hints.partners))),
    });
    let fields = [
        (
            "properties",
            format_list(opcode.flags.iter_names().map(|(flag, _)| flag.to_lowercase().replace('_', "-"))),
        ),
        ("operands", format_list(operands)),
        ("ties", format_list(opcode.ties.iter().map(|(def, used)| format!("#{def}=#{used}")))),
        ("early clobbers", format_operand_indices(&opcode.early_clobbers)),
    ];
    print_fields(
        out,
        &format!("opcode {name}"),
        fields.into_iter().chain(folds).chain(flag_safe).chain(hints),
    )
}
