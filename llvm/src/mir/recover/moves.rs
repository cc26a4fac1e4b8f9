//! Decodes the copies, spills and reloads of the output.
//!
//! This module is trusted. A spill or reload is an instruction that is exactly the machine data's template
//! for some class, and it moves that class's spill size.

use std::cmp::Reverse;

use alloc_core::{ClassId, Location, PReg, SubRegIdx, Target};
use hashbrown::HashMap;

use super::forms::iter_explicit_args;
use super::slots::SpillSlots;
use crate::mir::{Arg, MirInst, ParsedFunction};
use crate::targets::{Subtarget, Template, TemplateArg};

/// A transfer of bits between registers and spill slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub to: Location,
    pub from: Location,
    /// A class whose spill size is the width of the move. `None` for a copy between unrelated registers.
    pub class: Option<ClassId>,
    /// Whether an edit can express it: its registers are allocatable in `class`.
    pub is_edit: bool,
}

pub(super) struct MoveDecoder<'m, 'a> {
    output: &'m ParsedFunction<'a>,
    subtarget: &'static Subtarget,
    target: &'static Target,
    slots: &'m SpillSlots,
    copy_classes: HashMap<[PReg; 2], Option<ClassId>>,
    /// Keyed by the opcode and the first register operand.
    transfers: HashMap<(&'static str, PReg), Option<ClassTransfer>>,
}

/// The spill or reload of a register.
#[derive(Clone, Copy)]
struct ClassTransfer {
    class: ClassId,
    reg: PReg,
    template: &'static Template,
    is_reload: bool,
    /// The alignment that the instruction needs, where that is more than the class requires.
    min_align: u32,
}

impl<'m, 'a> MoveDecoder<'m, 'a> {
    pub fn new(output: &'m ParsedFunction<'a>, subtarget: &'static Subtarget, slots: &'m SpillSlots) -> Self {
        Self {
            output,
            subtarget,
            target: subtarget.target(),
            slots,
            copy_classes: HashMap::new(),
            transfers: HashMap::new(),
        }
    }

    pub fn decode_move(&mut self, inst: &MirInst) -> Option<Move> {
        let (output, target) = (self.output, self.target);
        let decoded = match inst.name {
            "COPY" => self.decode_copy(inst)?,
            // Allocation never inserts one, so it must be matched with the input's.
            "SUBREG_TO_REG" => Move { is_edit: false, ..self.decode_copy(inst)? },
            _ if !output.args(inst).iter().any(|arg| self.slots.find_slot(arg).is_some()) => return None,
            "MVC" => self.decode_slot_copy(inst)?,
            _ => self.decode_transfer(inst)?,
        };
        let is_described = |reg| {
            target.is_reserved(reg) || matches!(decoded.to, Location::Reg(to) if target.overlap(to, reg))
        };
        let mut defs = output.regs(inst).filter(|arg| arg.is_def());
        defs.all(|def| def.reg.as_physical().is_some_and(is_described)).then_some(decoded)
    }

    fn create_move(&self, to: Location, from: Location, class: Option<ClassId>) -> Move {
        let is_edit = class.is_some_and(|class| are_allocatable(self.target, class, [to, from]));
        Move { to, from, class, is_edit }
    }

    fn decode_copy(&mut self, inst: &MirInst) -> Option<Move> {
        let (output, target) = (self.output, self.target);
        let mut regs = output.regs(inst).filter(|arg| !arg.is_implicit());
        let (mut to, source) = (regs.next()?.reg.as_physical()?, regs.next()?);
        if inst.name == "SUBREG_TO_REG" {
            let name = output.args(inst).iter().find_map(|arg| arg.as_text()?.strip_prefix("%subreg."))?;
            to = target.sub_reg(to, output.subtarget.isa().find_sub_reg_index(name)?)?;
        }
        // LLVM emits no code for a copy of an undefined register, as for an identity copy.
        let from = if source.is_undef() { to } else { source.reg.as_physical()? };
        let class = *self.copy_classes.entry([to, from]).or_insert_with(|| {
            let has_both = |&class: &ClassId| {
                [to, from].iter().all(|&reg| target.contains(class, reg) && target.order(class).contains(reg))
            };
            let classes = target.spec().classes.indices().filter(has_both);
            classes.max_by_key(|&class| (target.class(class).spill_size, target.order(class).regs().len()))
        });
        Some(self.create_move(Location::Reg(to), Location::Reg(from), class))
    }

    /// SystemZ's move from one slot to another.
    fn decode_slot_copy(&self, inst: &MirInst) -> Option<Move> {
        let (output, target) = (self.output, self.target);
        let [to, Arg::Text("0"), size, from, Arg::Text("0")] = output.args(inst) else { return None };
        let has_size = |&class: &ClassId| {
            Some(i64::from(target.class(class).spill_size)) == size.as_immediate()
                && !target.order(class).regs().is_empty()
        };
        let (to, from) = (self.slots.find_slot(to)?, self.slots.find_slot(from)?);
        let class = target.spec().classes.indices().find(has_size)?;
        Some(self.create_move(Location::Slot(to), Location::Slot(from), Some(class)))
    }

    fn decode_transfer(&mut self, inst: &MirInst) -> Option<Move> {
        let first = self.output.regs(inst).next()?.reg.as_physical()?;
        let cached = self.transfers.get(&(inst.name, first)).copied();
        let transfer = cached.unwrap_or_else(|| self.find_transfer(inst.name, first));
        self.transfers.insert((inst.name, first), transfer);
        let ClassTransfer { class, reg, template, is_reload, min_align } = transfer?;

        let mut slot = None;
        let is_explicit =
            |arg: &&TemplateArg| !matches!(arg, TemplateArg::Literal(text) if text.starts_with("implicit"));
        let mut actual = iter_explicit_args(self.output, inst).map(|(_, arg)| arg);
        for &expected in template.args.iter().filter(is_explicit) {
            let arg = actual.next()?;
            let names_part = |sub| {
                arg.as_reg()
                    .and_then(|arg| arg.reg.as_physical())
                    .is_some_and(|part| Some(part) == self.target.sub_reg(reg, sub))
            };
            let is_equal = match expected {
                TemplateArg::Literal(Template::SLOT) => slot.replace(self.slots.find_slot(arg)?).is_none(),
                TemplateArg::Literal(text) => arg.as_text() == Some(text),
                TemplateArg::Operand(_) => names_part(SubRegIdx::WHOLE),
                TemplateArg::Part(_, sub) => names_part(sub),
            };
            is_equal.then_some(())?;
        }
        let slot = Location::Slot(
            slot.filter(|&slot| actual.next().is_none() && self.slots.layouts[slot].align >= min_align)?,
        );
        let (to, from) = if is_reload { (Location::Reg(reg), slot) } else { (slot, Location::Reg(reg)) };
        Some(self.create_move(to, from, Some(class)))
    }

    /// The class that the opcode `name` spills or reloads if its first register operand is `first`.
    fn find_transfer(&self, name: &str, first: PReg) -> Option<ClassTransfer> {
        let (subtarget, target) = (self.subtarget, self.target);
        let mut candidates = Vec::new();
        for (class, spec) in target.spec().classes.iter_enumerated() {
            let transfers =
                [(subtarget.transfer(class), 1), (subtarget.get_aligned_transfer(class), spec.spill_size)];
            for (transfer, min_align) in
                transfers.into_iter().filter_map(|(transfer, align)| Some((transfer?, align)))
            {
                let is_reload = transfer.reload.opcode == name;
                let template = if is_reload { &transfer.reload } else { &transfer.spill };
                let get_sub =
                    |arg: &TemplateArg| if let &TemplateArg::Part(_, sub) = arg { Some(sub) } else { None };
                if template.opcode == name {
                    let sub = template.args.iter().find_map(get_sub).unwrap_or(SubRegIdx::WHOLE);
                    let reg = spec.members.iter().find(|&&reg| target.sub_reg(reg, sub) == Some(first));
                    candidates.extend(reg.map(|&reg| ClassTransfer {
                        class,
                        reg,
                        template,
                        is_reload,
                        min_align,
                    }));
                }
            }
        }
        candidates.into_iter().min_by_key(|&ClassTransfer { class, reg, min_align, .. }| {
            let order = target.order(class);
            (!order.contains(reg), target.class(class).spill_size, min_align, Reverse(order.regs().len()))
        })
    }
}

/// Whether the registers among `locations` are allocatable for an edit of a value of `class`.
pub(super) fn are_allocatable(target: &Target, class: ClassId, locations: [Location; 2]) -> bool {
    let order = target.order(target.widest_class(class));
    locations.iter().all(|&location| !matches!(location, Location::Reg(reg) if !order.contains(reg)))
}
