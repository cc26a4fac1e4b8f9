//! Translates the output into an [`Allocation`], along a given alignment.
//!
//! This module is trusted, and the alignment is not. Each [`Step`] consumes the next instruction of the input,
//! of the output, or of both, and a block must end with none left. So the allocation has every instruction of
//! the output, in order, and the input loses only instructions whose deletion the checker verifies.

mod edits;

use std::ops::Range;

use alloc_core::{
    Allocation, BlockId, IndexVec, InsertPoint, InstDisposition, InstId, InstKind, Location, OperandFlags,
    OperandId, VReg, ids,
};

use super::VerifyError;
use super::adjust::Adjustments;
use super::matcher::Matcher;
use super::moves::Move;
use super::systemz::ConditionTracker;
use crate::mir::{Arg, MirBlock, MirError, MirInst, RegFlags};
use crate::targets::OpcodeFlags;

/// One step of the alignment of a block.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// The next output instruction is the next input instruction, with the binding whose index is
    /// `alternative`. `origin` is the load that is folded into it.
    Keep { alternative: usize, origin: Option<InstId> },
    /// The output lacks the next input instruction.
    Delete,
    /// The next output instruction is new. It writes `value`, and is a remat of `origin` if that is given.
    Insert { value: Option<VReg>, origin: Option<InstId> },
}

impl Step {
    /// Takes the instructions that the step consumes from the fronts of `inputs` and `outputs`.
    pub fn advance(
        self,
        inputs: &mut Range<usize>,
        outputs: &mut Range<usize>,
    ) -> (Option<usize>, Option<usize>) {
        let take = |insts: &mut Range<usize>| {
            insts.next().expect("the alignment has no more steps than instructions")
        };
        (
            (!matches!(self, Self::Insert { .. })).then(|| take(inputs)),
            (!matches!(self, Self::Delete)).then(|| take(outputs)),
        )
    }
}

/// What an instruction of LLVM's output is in terms of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstRole {
    /// This instruction of the input, possibly in another form.
    Original(InstId),
    /// A copy, spill, reload or rematerialization that allocation inserted.
    Inserted {
        /// The instruction that it follows.
        after: InstId,
        /// The virtual register whose value it writes, if one is known.
        value: Option<VReg>,
    },
    /// A label, a debug instruction or another instruction that emits no code.
    Meta {
        /// The instruction that it follows.
        after: InstId,
    },
}

/// Follows `alignment`, which has the steps of each block.
pub(super) fn translate(
    matcher: &Matcher,
    alignment: &[Vec<Step>],
) -> Result<(Adjustments, Allocation, Vec<InstRole>), VerifyError> {
    let function = &matcher.mir.function;
    let locations = function
        .all_operands()
        .iter()
        .map(|operand| operand.reg.as_physical().map_or(Location::Nowhere, Location::Reg));
    let allocation = Allocation {
        locations: locations.collect(),
        dispositions: IndexVec::from_vec(vec![InstDisposition::Kept; function.insts().len()]),
        slots: matcher.slots.layouts.clone(),
        ..Allocation::default()
    };
    let mut translator = Translator {
        matcher,
        allocation,
        adjustments: Adjustments::default(),
        roles: Vec::with_capacity(matcher.output.insts.len()),
        condition: ConditionTracker::new(matcher.input, matcher.output),
        position: InstId::new(0),
    };
    assert_eq!(alignment.len(), matcher.input.blocks.len(), "the alignment omits a block");
    // An unknown form in one block can upset the alignment of others, so it takes precedence over a mismatch.
    let results = alignment.iter().enumerate().map(|(block, steps)| translator.translate_block(block, steps));
    match results.filter_map(Result::err).min_by_key(VerifyError::is_failure) {
        Some(error) => Err(error),
        None => Ok((translator.adjustments, translator.allocation, translator.roles)),
    }
}

/// Whether `inst`, an instruction of the output, emits no code and marks no position.
pub(super) fn is_empty_inst(inst: &MirInst, decoded: Option<Move>) -> bool {
    inst.is_debug()
        || matches!(inst.name, "KILL" | "IMPLICIT_DEF")
        || decoded.is_some_and(|decoded| decoded.to == decoded.from)
}

/// Whether the memory operands of `inst` show that it is neither volatile nor an ordered atomic access.
fn is_unordered_access(inst: &MirInst) -> bool {
    const ORDERINGS: [&str; 6] = ["volatile", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];
    !inst.memory.is_empty() && !inst.memory.split([' ', '(']).any(|word| ORDERINGS.contains(&word))
}

/// A step that cannot be translated, with the instructions that it consumes.
struct FailedStep {
    /// The line of the last input instruction so far.
    line: usize,
    input_index: Option<usize>,
    output_index: Option<usize>,
}

impl FailedStep {
    /// Whether the step, in `block`, may be a valid transformation that recovery does not know.
    fn may_be_unknown(&self, matcher: &Matcher, block: usize) -> bool {
        match self.output_index {
            Some(index) => matcher.may_be_unknown_form(block, index),
            None => self.input_index.is_some_and(|index| matcher.may_be_unknown_deletion(index)),
        }
    }

    fn create_error(&self, Matcher { input, output, .. }: &Matcher) -> MirError {
        let before = self.input_index.map(|index| input.insts[index].text);
        let message = match (before, self.output_index.map(|index| output.insts[index].text)) {
            (Some(before), Some(after)) => format!("`{after}` is not a known form of `{before}`"),
            (_, Some(after)) => format!("`{after}` is not an instruction of the input, a move or a remat"),
            (before, None) => format!("the output lacks `{}`", before.unwrap_or_default()),
        };
        MirError { line: self.line, message }
    }
}

struct Translator<'m, 'a> {
    matcher: &'m Matcher<'a>,
    allocation: Allocation,
    adjustments: Adjustments,
    roles: Vec<InstRole>,
    condition: ConditionTracker<'a>,
    /// The instruction that the next edit follows.
    position: InstId,
}

impl Translator<'_, '_> {
    fn translate_block(&mut self, block: usize, steps: &[Step]) -> Result<(), VerifyError> {
        let Matcher { mir, input, output, .. } = *self.matcher;
        let (mut inputs, mut outputs) =
            (input.blocks[block].insts.clone(), output.blocks[block].insts.clone());
        let mut part: BlockId = mir.flow.first_parts[block];
        self.position = mir.function.blocks()[part].label();
        let (mut line, mut failures) = (input.blocks[block].line, Vec::new());
        for &step in steps {
            let (input_index, output_index) = step.advance(&mut inputs, &mut outputs);
            line = input_index.map_or(line, |index| input.insts[index].line);
            let translated = match (step, input_index, output_index) {
                (Step::Keep { alternative, origin }, Some(before), Some(after)) => {
                    self.keep_inst(before, after, alternative, origin)
                }
                (Step::Insert { value, origin }, _, Some(after)) => self.insert_inst(after, value, origin),
                _ => input_index.and_then(|before| self.delete_inst(before)),
            };
            if translated.is_none() {
                failures.push(FailedStep { line, input_index, output_index });
            }
            if let Some(index) = input_index.filter(|&index| self.matcher.is_bank_move(index)) {
                self.adjustments.copies.extend(self.matcher.inst_ids[index]);
            }
            self.position =
                input_index.and_then(|index| self.matcher.inst_ids[index]).unwrap_or(self.position);
            // The function's block ends at a call that may throw.
            if inputs.start == mir.flow.parts[part].insts.end
                && mir.flow.parts.get(part + 1).is_some_and(|next| next.block == block)
            {
                part += 1;
                self.position = mir.function.blocks()[part].label();
            }
        }
        assert!(inputs.is_empty() && outputs.is_empty(), "the alignment omits instructions of block {block}");
        let is_condition_preserved = self.condition.leave_block(block);
        // The alignment is built backward, so the last output instruction that fails explains the others.
        if let Some(step) = failures.iter().rfind(|step| step.may_be_unknown(self.matcher, block)) {
            return Err(VerifyError::Unrecovered(step.create_error(self.matcher)));
        }
        if let Some(step) = failures.iter().rfind(|step| step.output_index.is_some()).or(failures.first()) {
            return Err(VerifyError::Mismatched(step.create_error(self.matcher)));
        }
        let message = "the output changes a condition code that is live out of the block";
        is_condition_preserved
            .ok_or_else(|| VerifyError::Mismatched(MirError { line, message: message.into() }))
    }

    fn keep_inst(
        &mut self,
        input_index: usize,
        output_index: usize,
        alternative: usize,
        origin: Option<InstId>,
    ) -> Option<()> {
        let matcher = self.matcher;
        let (before, after) = (&matcher.input.insts[input_index], &matcher.output.insts[output_index]);
        let mut binding = matcher.bind_alternative(input_index, output_index, alternative)?;
        self.condition.advance(before, after, binding.condition, binding.inverts_mask).then_some(())?;
        (!binding.is_converted || self.satisfies_opcode(after)).then_some(())?;
        let Some(id) = matcher.inst_ids[input_index] else {
            // The unwinder enters a landing pad at its label, and skips any code before that.
            let starts_pad = |block: &MirBlock| block.is_landing_pad && block.insts.start == input_index;
            let follows_edit = self
                .allocation
                .edits
                .last()
                .is_some_and(|edit| edit.insert_point == InsertPoint::After(self.position));
            (!follows_edit || !matcher.input.blocks.iter().any(starts_pad)).then_some(())?;
            self.roles.push(InstRole::Meta { after: self.position });
            return Some(());
        };
        (!matcher.is_partly_folded(&binding)).then_some(())?;
        if let Some(folded_load) = &binding.folded_load {
            let origin = origin?;
            let inputs = matcher.bind_folded_load(origin, output_index, folded_load)?;
            let slot = self.create_slot(matcher.get_operand(folded_load.0).class);
            self.add_remat(origin, &inputs, Location::Slot(slot), None)?;
            let reg = matcher.get_operand(folded_load.0).reg;
            let operands =
                ids(matcher.mir.function.operand_ids(id)).filter(|&id| matcher.get_operand(id).reg == reg);
            let folded = Vec::from_iter(operands.filter(|&id| binding.get_location(id).is_none()));
            binding.locations.extend(folded.into_iter().map(|id| (id, Location::Slot(slot))));
        }
        for &(operand_id, location) in &binding.locations {
            self.allocation.locations[operand_id] = location;
            self.adjust_operand(id, operand_id, location, before);
        }
        self.roles.push(InstRole::Original(id));
        Some(())
    }

    /// Whether the registers of `inst` satisfy the classes and ties of its opcode.
    fn satisfies_opcode(&self, inst: &MirInst) -> bool {
        let args = self.matcher.output.args(inst);
        let get_reg = |arg: &Arg| arg.as_reg()?.reg.as_physical();
        let mut constrained =
            args.iter().zip(&inst.opcode.classes).filter_map(|(arg, &class)| get_reg(arg).zip(class));
        constrained.all(|(reg, class)| self.matcher.target.contains(class, reg))
            && inst.opcode.ties.iter().all(|&(def, used)| get_reg(&args[def]) == get_reg(&args[used]))
    }

    fn adjust_operand(&mut self, inst: InstId, id: OperandId, location: Location, before: &MirInst) {
        let (function, target, operand) =
            (&self.matcher.mir.function, self.matcher.target, self.matcher.get_operand(id));
        match location {
            Location::Slot(_) if !operand.flags.contains(OperandFlags::FOLDABLE) => {
                let operands = ids(function.operand_ids(inst));
                self.adjustments
                    .foldable
                    .extend(operands.filter(|&other| function.all_operands()[other].reg == operand.reg));
            }
            // The reader restricts these operands further than their opcodes do.
            Location::Reg(reg)
                if !target.order(operand.class).contains(reg)
                    && (function.insts()[inst].kind == InstKind::Copy || before.opcode.needs_same_half()) =>
            {
                self.adjustments.classes.insert(id, target.widest_class(operand.class));
            }
            _ => {}
        }
    }

    fn delete_inst(&mut self, input_index: usize) -> Option<()> {
        let Matcher { input, target, .. } = *self.matcher;
        let inst = &input.insts[input_index];
        let Some(id) = self.matcher.inst_ids[input_index] else { return inst.is_debug().then_some(()) };
        // The checker does not track reserved registers.
        let live_defs = input.regs(inst).filter(|arg| arg.is_def() && !arg.flags.contains(RegFlags::DEAD));
        live_defs.filter_map(|def| def.reg.as_physical()).all(|reg| !target.is_reserved(reg)).then_some(())?;
        if self.matcher.get_kind(input_index) == Some(InstKind::Plain)
            && !self.matcher.is_rematerializable(input_index)
        {
            let effects = OpcodeFlags::META
                | OpcodeFlags::CALL
                | OpcodeFlags::TERMINATOR
                | OpcodeFlags::MAY_STORE
                | OpcodeFlags::SIDE_EFFECTS
                | OpcodeFlags::VARIADIC;
            let is_pure = !inst.is(effects)
                && (!inst.is(OpcodeFlags::MAY_RAISE) || inst.modifiers.contains("nofpexcept"))
                && (!inst.is(OpcodeFlags::MAY_LOAD) || is_unordered_access(inst));
            let has_virtual_def =
                input.regs(inst).next().is_some_and(|def| def.is_def() && def.reg.as_virtual().is_some());
            (is_pure && has_virtual_def).then_some(())?;
            self.adjustments.dead_insts.insert(id);
        }
        self.allocation.dispositions[id] = InstDisposition::Deleted;
        Some(())
    }

    fn insert_inst(
        &mut self,
        output_index: usize,
        value: Option<VReg>,
        origin: Option<InstId>,
    ) -> Option<()> {
        let matcher = self.matcher;
        let decoded = matcher.moves[output_index];
        if is_empty_inst(&matcher.output.insts[output_index], decoded) {
            self.roles.push(InstRole::Meta { after: self.position });
            return Some(());
        }
        self.roles.push(InstRole::Inserted { after: self.position, value });
        let Some(origin) = origin else {
            return self.add_move(decoded.filter(|decoded| decoded.is_edit)?, value);
        };
        let input_index = matcher.mir.sources[origin].start;
        matcher.is_rematerializable(input_index).then_some(())?;
        let binding = matcher.bind_inst(input_index, output_index)?;
        // Only the def may be in memory, and the condition code must not change.
        (binding.folded_load.is_none() && binding.condition == Default::default()).then_some(())?;
        self.add_remat(
            origin,
            &binding,
            binding.get_location(matcher.mir.function.operand_ids(origin).start)?,
            value,
        )
    }
}
