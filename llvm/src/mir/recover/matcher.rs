//! Decides whether an output instruction is a given input instruction, and with which operand locations.
//!
//! This module is trusted. The opcode and the operands must be those of the input instruction or of one of
//! its [`Form`]s, with a register or a spill slot in place of each virtual register.

use std::cell::OnceCell;
use std::ops::Range;

use alloc_core::{InstId, InstKind, Location, Operand, OperandId, PReg, SubRegIdx, Target};
use smallvec::SmallVec;

use super::forms::{ConditionEffect, Form, FormArg, iter_explicit_args, list_forms};
use super::moves::{Move, MoveDecoder};
use super::slots::SpillSlots;
use super::systemz::{self, find_condition_mask};
use crate::mir::yaml::Token;
use crate::mir::{Arg, MirFunction, MirInst, ParsedFunction, RegArg, RegFlags, Result, error};
use crate::targets::OpcodeFlags;

/// The number of operands of an x86-64 address.
const ADDRESS_LENGTH: usize = 5;

/// A function before and after allocation. Instructions are named by their indices in `input` and `output`.
pub(super) struct Matcher<'a> {
    pub mir: &'a MirFunction<'a>,
    pub input: &'a ParsedFunction<'a>,
    pub output: &'a ParsedFunction<'a>,
    pub target: &'static Target,
    pub slots: SpillSlots,
    /// For each input instruction, the instruction of the function that it is part of.
    pub inst_ids: Vec<Option<InstId>>,
    /// For each output instruction, the move that it performs, if that is all that it does.
    pub moves: Vec<Option<Move>>,
    /// The values in the output's constant pool.
    pub constants: Vec<&'a str>,
    forms: Vec<OnceCell<Vec<Form>>>,
}

/// The way in which an output instruction is an input instruction.
#[derive(Default)]
pub(super) struct Binding {
    /// The location of each virtual operand, except one that `folded_load` replaces.
    pub locations: SmallVec<(OperandId, Location), 4>,
    /// The first operand of a register that is read from an address other than a spill slot, and the
    /// operands of that address.
    pub folded_load: Option<(OperandId, Range<usize>)>,
    /// Whether the output instruction has another form than the input's.
    pub is_converted: bool,
    pub condition: ConditionEffect,
    pub inverts_mask: bool,
}

impl Binding {
    pub fn get_location(&self, operand: OperandId) -> Option<Location> {
        self.locations.iter().find(|&&(id, _)| id == operand).map(|&(_, location)| location)
    }

    /// Returns `None` if `operand` already has another location.
    pub fn add_location(&mut self, operand: OperandId, location: Location) -> Option<()> {
        match self.get_location(operand) {
            Some(previous) => (previous == location).then_some(()),
            None => {
                self.locations.push((operand, location));
                Some(())
            }
        }
    }
}

impl<'a> Matcher<'a> {
    /// Fails unless the two functions have the same control flow and constants.
    pub fn new(mir: &'a MirFunction<'a>, output: &'a ParsedFunction<'a>) -> Result<Self> {
        let (input, constants) = (&mir.parsed, list_constants(output));
        if mir.is_partial {
            return error(
                input.line,
                "the input has virtual vector registers, which LLVM allocates separately",
            );
        }
        if !have_same_control_flow(input, output) {
            return error(input.line, "the output has another control-flow graph");
        }
        if !constants.starts_with(&list_constants(input)) {
            return error(input.line, "the output has another constant pool");
        }
        let mut inst_ids = vec![None; input.insts.len()];
        for (id, source) in mir.sources.iter_enumerated() {
            source
                .clone()
                .filter(|&index| !input.insts[index].is_debug())
                .for_each(|index| inst_ids[index] = Some(id));
        }
        let slots = SpillSlots::read(input, output);
        let mut decoder = MoveDecoder::new(output, input.subtarget, &slots);
        let moves = output.insts.iter().map(|inst| decoder.decode_move(inst)).collect();
        let forms = input.insts.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { mir, input, output, target: input.target(), slots, inst_ids, moves, constants, forms })
    }

    pub fn get_operand(&self, id: OperandId) -> Operand {
        self.mir.function.all_operands()[id]
    }

    /// The kind of an input instruction, with moves between register banks as copies.
    pub fn get_kind(&self, input_index: usize) -> Option<InstKind> {
        let id = self.inst_ids[input_index]?;
        Some(if self.is_bank_move(input_index) { InstKind::Copy } else { self.mir.function.insts()[id].kind })
    }

    /// Whether the input instruction is one of [`systemz::BANK_MOVES`], between two virtual registers.
    pub fn is_bank_move(&self, input_index: usize) -> bool {
        let inst = &self.input.insts[input_index];
        systemz::BANK_MOVES.contains(&inst.name)
            && self.input.regs(inst).map(|arg| arg.reg.as_virtual().is_some()).eq([true; 2])
    }

    pub fn is_rematerializable(&self, input_index: usize) -> bool {
        self.inst_ids[input_index].is_some_and(|id| self.mir.function.insts()[id].remat.is_some())
            && !self.is_bank_move(input_index)
    }

    /// Whether `binding` has a virtual register both in a slot and in a register. The model folds a register in all
    /// of an instruction's operands or in none.
    pub fn is_partly_folded(&self, binding: &Binding) -> bool {
        let iter_regs = |is_folded: bool| {
            let locations = binding.locations.iter();
            let selected =
                locations.filter(move |(_, location)| matches!(location, Location::Slot(_)) == is_folded);
            selected.map(|&(id, _)| self.get_operand(id).reg)
        };
        let folded_load = binding.folded_load.iter().map(|&(id, _)| self.get_operand(id).reg);
        iter_regs(true).chain(folded_load).any(|folded| iter_regs(false).any(|reg| reg == folded))
    }

    /// The forms of an input instruction, other than itself.
    pub fn get_forms(&self, input_index: usize) -> &[Form] {
        self.forms[input_index].get_or_init(|| {
            let inst = &self.input.insts[input_index];
            let mut forms = list_forms(self.input, inst);
            if self.input.subtarget.isa().name() == "s390x" {
                let is_new = |form: &Form| {
                    forms.iter().all(|known| (&known.name, &known.folded) != (&form.name, &form.folded))
                };
                forms
                    .extend(Vec::from_iter(systemz::list_forms(self.input, inst).into_iter().filter(is_new)));
            }
            forms
        })
    }

    /// Returns `Some` if the output instruction does what the input instruction does.
    pub fn bind_inst(&self, input_index: usize, output_index: usize) -> Option<Binding> {
        self.bind_alternative(input_index, output_index, 0)
    }

    /// The binding with the index `alternative`. A memory form of a commutable instruction has one for each
    /// operand that the memory can stand for.
    pub fn bind_alternative(
        &self,
        input_index: usize,
        output_index: usize,
        alternative: usize,
    ) -> Option<Binding> {
        let (before, after) = (&self.input.insts[input_index], &self.output.insts[output_index]);
        if let Some(id) = self.inst_ids[input_index]
            && self.get_kind(input_index) == Some(InstKind::Copy)
            && !(self.is_bank_move(input_index) && before.name == after.name)
        {
            return self.bind_copy(id, self.moves[output_index].filter(|_| alternative == 0)?);
        }
        if before.name == after.name {
            return (alternative == 0).then(|| self.bind_unchanged(before, after))?;
        }
        if !after.is(OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE) && before.opcode.flag_safe.is_none() {
            return None;
        }
        let forms = self.get_forms(input_index).iter().filter(|form| form.name == after.name);
        forms.filter_map(|form| self.bind_form(before, after, form)).nth(alternative)
    }

    fn bind_unchanged(&self, before: &MirInst, after: &MirInst) -> Option<Binding> {
        if before.has_stack_map() {
            return self.bind_implicit_args(before, after, self.bind_stack_map(before, after)?);
        }
        let mut binding = Binding::default();
        let mut actual = iter_explicit_args(self.output, after);
        for (index, _) in iter_explicit_args(self.input, before) {
            self.bind_arg(before, index, actual.next()?.1, &mut binding)?;
        }
        actual.next().is_none().then_some(())?;
        self.bind_implicit_args(before, after, binding)
    }

    fn bind_form(&self, before: &MirInst, after: &MirInst, form: &Form) -> Option<Binding> {
        let mut binding = Binding {
            is_converted: true,
            condition: form.condition,
            inverts_mask: form.inverts_mask,
            ..Binding::default()
        };
        let (mut actual, mut expected) = (iter_explicit_args(self.output, after), form.args.iter());
        let folded = form.folded.iter().map(|&index| self.mir.operands[before.args.start + index]);
        while let Some(form_arg) = expected.next() {
            let (actual_index, arg) = actual.next()?;
            match (form_arg, self.slots.find_slot(arg)) {
                (&FormArg::Operand(index), _) => self.bind_arg(before, index, arg, &mut binding)?,
                (FormArg::Text(text), _) => (arg.as_text() == Some(text)).then_some(())?,
                (FormArg::Slot, Some(slot)) => {
                    folded.clone().try_for_each(|id| binding.add_location(id?, Location::Slot(slot)))?;
                }
                (FormArg::Slot, None) => {
                    let id = folded.clone().next()??;
                    let is_load =
                        folded.clone().all(|id| id.is_some_and(|id| self.get_operand(id).is_read()));
                    (is_load && self.input.subtarget.isa().name() == "x86_64").then_some(())?;
                    binding.folded_load = Some((id, actual_index..actual_index + ADDRESS_LENGTH));
                    expected.nth(ADDRESS_LENGTH - 2)?;
                    actual.nth(ADDRESS_LENGTH - 2)?;
                }
            }
        }
        actual.next().is_none().then_some(())?;
        self.bind_implicit_args(before, after, binding)
    }

    /// Matches operand `index` of `before` with `actual`, an operand of the output.
    pub fn bind_arg(
        &self,
        before: &MirInst,
        index: usize,
        actual: &Arg,
        binding: &mut Binding,
    ) -> Option<()> {
        let is_equal = match (&self.input.args(before)[index], actual) {
            (Arg::Reg(expected), Arg::Reg(actual)) if expected.is_def() == actual.is_def() => {
                let Some(id) = self.mir.operands[before.args.start + index] else {
                    return (expected.reg == actual.reg).then_some(());
                };
                let whole = self.find_whole_register(id, expected.sub, actual.reg.as_physical()?)?;
                return binding.add_location(id, Location::Reg(whole));
            }
            (Arg::Block(expected), Arg::Block(actual)) => {
                self.input.block_indices.get(expected) == self.output.block_indices.get(actual)
            }
            // `translate` compares condition masks, which depend on the preceding comparison.
            (Arg::Text(expected), Arg::Text(actual)) => {
                expected == actual || find_condition_mask(self.input, before) == Some(index)
            }
            _ => false,
        };
        is_equal.then_some(())
    }

    /// The register for the virtual operand `id` whose sub-register `sub` is `part`.
    pub fn find_whole_register(&self, id: OperandId, sub: SubRegIdx, part: PReg) -> Option<PReg> {
        if sub == SubRegIdx::WHOLE {
            return Some(part);
        }
        let class = self.target.class(self.target.widest_class(self.get_operand(id).class));
        class.members.iter().copied().find(|&whole| self.target.sub_reg(whole, sub) == Some(part))
    }

    /// The rewriter appends implicit operands for super-registers, and may remove those that they cover.
    fn bind_implicit_args(&self, before: &MirInst, after: &MirInst, mut binding: Binding) -> Option<Binding> {
        let actual_args = || self.output.args(after).iter().filter(|arg| arg.is_implicit());
        let implicit_args = self.input.args(before).iter().enumerate().filter(|(_, arg)| arg.is_implicit());
        for (position, (index, arg)) in implicit_args.enumerate() {
            let Some((expected, reg)) = arg.as_reg().and_then(|arg| Some((arg, arg.reg.as_physical()?)))
            else {
                self.bind_arg(before, index, actual_args().nth(position)?, &mut binding)?;
                continue;
            };
            let covers = |actual: &RegArg| {
                actual.is_def() == expected.is_def()
                    && actual.reg.as_physical().is_some_and(|actual| self.target.overlap(actual, reg))
            };
            let is_optional = expected.flags.contains(RegFlags::DEAD) || self.target.is_reserved(reg);
            (binding.is_converted && is_optional || self.output.regs(after).any(covers)).then_some(())?;
        }

        let virtual_defs = binding.locations.iter().filter_map(|&(id, location)| match location {
            Location::Reg(reg) if self.get_operand(id).is_def() => Some(reg),
            _ => None,
        });
        let physical_defs =
            self.input.regs(before).filter(|arg| arg.is_def()).filter_map(|arg| arg.reg.as_physical());
        let mut has_new_def = false;
        for def in self.output.regs(after).filter(|arg| arg.is_def() && arg.is_implicit()) {
            let reg = def.reg.as_physical()?;
            if !virtual_defs.clone().chain(physical_defs.clone()).any(|def| self.target.overlap(def, reg)) {
                (binding.is_converted && self.target.register(reg).name == "cc").then_some(())?;
                has_new_def = true;
            }
        }
        drop(virtual_defs);
        if has_new_def {
            binding.condition = ConditionEffect::Clobbered;
        }
        Some(binding)
    }
}

fn have_same_control_flow(input: &ParsedFunction, output: &ParsedFunction) -> bool {
    let list_edges = |parsed: &ParsedFunction| {
        let successors =
            parsed.blocks.iter().map(|block| block.successors.iter().map(|&(to, _)| Some(to)).collect());
        let tables = (parsed.header.jump_tables.iter())
            .map(|table| table.iter().map(|(number, _)| parsed.block_indices.get(number).copied()).collect());
        successors.chain(tables).collect::<Vec<SmallVec<_, 2>>>()
    };
    input.blocks.len() == output.blocks.len() && list_edges(input) == list_edges(output)
}

fn list_constants<'a>(parsed: &ParsedFunction<'a>) -> Vec<&'a str> {
    let tokens = parsed.header.find_section("constants").into_iter().flat_map(|section| section.tokens());
    tokens
        .filter_map(|token| if let Token::Field("value", value) = token { Some(value) } else { None })
        .collect()
}
