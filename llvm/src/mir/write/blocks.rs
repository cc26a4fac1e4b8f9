//! Rewrites the instructions of each block, in order, with the edits between them.

use alloc_core::{
    AllocatedInst, Allocation, BlockId, InsertPoint, InstDisposition, InstKind, Location, SlotId,
};
use bumpalo::Bump;
use smallvec::SmallVec;

use super::OutputFunction;
use super::layout::{Layout, Position};
use super::rewriter::{InstrNumbers, MISMATCH, RewriteResult, Rewriter};
use crate::mir::lower::find_memory_form;
use crate::mir::{Arg, MirFunction, MirInst, Result, attach_line};
use crate::targets::OpcodeFlags;

/// Applies `allocation` to the instructions of `mir`. New instructions and text are allocated in `arena`.
pub(super) fn rewrite_function<'a>(
    mir: &'a MirFunction<'a>,
    allocation: &Allocation,
    layout: &Layout,
    arena: &'a Bump,
) -> Result<OutputFunction<'a>> {
    let parsed = &mir.parsed;
    let code = OutputFunction {
        blocks: Vec::with_capacity(mir.flow.parts.len() + layout.splits.len()),
        insts: Vec::with_capacity(parsed.insts.len() + allocation.edits.len()),
        args: Vec::with_capacity(parsed.args.len() * 5 / 4 + allocation.edits.len() * 6),
        substitutions: Vec::new(),
    };
    let (target, implicit_operands) = (parsed.target(), SmallVec::new());
    let (debug_edits, numbers) = (&allocation.debug.edits[..], InstrNumbers::default());
    let mut rewriter = Rewriter {
        arena,
        debug_edits,
        has_debug_insts: parsed.inst_counts.debug > 0,
        numbers,
        mir,
        parsed,
        target,
        allocation,
        layout,
        code,
        implicit_operands,
    };
    for block in mir.flow.parts.indices() {
        rewriter.rewrite_block(block)?;
    }
    for (split, (edge, edits)) in layout.splits.iter().zip(allocation.iter_split_edges()) {
        assert_eq!(split.edge, edge, "the layout was computed for another allocation");
        rewriter
            .emit_edits(InsertPoint::Edge(edge), edits)
            .map_err(attach_line(parsed.blocks[split.from].line))?;
        if split.position != Position::BeforeTarget {
            rewriter.code.args.push(Arg::Block(parsed.blocks[split.to].number));
            rewriter.push_new_inst(parsed.subtarget.isa().jump_opcode(), 0, None);
        }
        rewriter.end_block();
    }
    Ok(OutputFunction { substitutions: rewriter.numbers.substitutions, ..rewriter.code })
}

impl<'a> Rewriter<'_, 'a> {
    fn rewrite_block(&mut self, block: BlockId) -> Result<()> {
        let (mir, parsed) = (self.mir, self.parsed);
        let part = &mir.flow.parts[block];
        let mut next = part.insts.start;
        for allocated in self.allocation.iter_block(&mir.function, block) {
            let id = allocated.id;
            let mut source = mir.sources[id].clone();
            if mir.function.insts()[id].kind == InstKind::Label {
                // A landing pad's label and the arguments' debug values must precede the edits at the block
                // entry.
                let is_block_prefix =
                    |&index: &usize| mir.flow.is_first(block) && parsed.is_annotation(&parsed.insts[index]);
                let end = part.insts.clone().find(|index| !is_block_prefix(index)).unwrap_or(part.insts.end);
                source = end..end;
            }
            parsed.insts[next..source.start].iter().for_each(|inst| self.pass_through(inst));
            for inst in &parsed.insts[source.clone()] {
                let is_last = || parsed.get_last_inst(part.block).is_some_and(|last| last.line == inst.line);
                if inst.is_debug() {
                    self.emit_undef_debug_inst(inst);
                } else if !(self.layout.loses_jump[part.block] && is_last()) {
                    let first_inst = self.code.insts.len();
                    self.rewrite_inst(allocated, inst, part.block).map_err(attach_line(inst.line))?;
                    if !inst.attributes.is_empty() {
                        self.substitute_instr_number(id, inst, first_inst);
                    }
                }
            }
            next = source.end;
            if self.has_debug_insts {
                self.emit_debug_insts_after(id);
            }
            if self.has_debug_insts || !allocated.edits.is_empty() {
                self.emit_edits(InsertPoint::After(id), allocated.edits)
                    .map_err(|message| attach_line(mir.line(id))(message))?;
            }
        }
        parsed.insts[next..part.insts.end].iter().for_each(|inst| self.pass_through(inst));
        self.end_block();
        Ok(())
    }

    fn end_block(&mut self) {
        let start = self.code.blocks.last().map_or(0, |block| block.end);
        self.hoist_debug_insts_above_epilogue(start);
        self.code.blocks.push(start..self.code.insts.len());
    }

    /// Copies `inst` to the output unchanged. Skips debug instructions, which `emit_debug_insts_after`
    /// handles.
    fn pass_through(&mut self, inst: &'a MirInst<'a>) {
        if inst.is_debug() {
            return;
        }
        self.code.args.extend_from_slice(self.parsed.args(inst));
        self.push_inst(inst, None);
    }

    /// Rewrites `inst`, a MIR instruction of `allocated` in the MIR block with index `block`.
    fn rewrite_inst(
        &mut self,
        allocated: AllocatedInst,
        inst: &'a MirInst<'a>,
        block: usize,
    ) -> RewriteResult {
        let AllocatedInst { id, disposition, locations, .. } = allocated;
        if self.mir.function.insts()[id].kind == InstKind::Copy {
            return self.rewrite_copy(id, inst);
        }
        if disposition == InstDisposition::Deleted {
            return Ok(());
        }
        let in_slot = |index: usize| match self.get_location(inst, index) {
            Some(Location::Slot(slot)) => Some((index, slot)),
            _ => None,
        };
        if !self.allocation.slots.is_empty()
            && locations.iter().any(|location| matches!(location, Location::Slot(_)))
            && let Some((index, slot)) = (0..inst.args.len()).find_map(in_slot)
        {
            return if inst.has_stack_map() {
                self.fold_stack_map(inst)
            } else {
                self.emit_folded_inst(inst, index, slot)
            };
        }

        let first = self.code.args.len();
        self.push_args(inst, 0..inst.args.len())?;
        if inst.has_block_operand && inst.is(OpcodeFlags::TERMINATOR) {
            for arg in &mut self.code.args[first..] {
                *arg = arg.as_block().map_or(*arg, |to| Arg::Block(self.layout.get_branch_target(block, to)));
            }
        }
        self.push_inst(inst, None);
        Ok(())
    }

    /// Emits the memory form of `inst`, whose operand `index` is in `slot`.
    fn emit_folded_inst(&mut self, inst: &'a MirInst<'a>, index: usize, slot: SlotId) -> RewriteResult {
        let args = self.parsed.args(inst);
        let spilled = args[index].as_reg().ok_or(MISMATCH)?;
        let (fold, class) =
            find_memory_form(self.parsed, inst, spilled.reg).zip(self.class_of(spilled)).ok_or(MISMATCH)?;
        let has_operand =
            |is_def: bool| self.parsed.regs(inst).any(|arg| arg.reg == spilled.reg && arg.is_def() == is_def);
        let access = self.create_slot_access(slot, class, has_operand(false), has_operand(true));
        self.push_template(&fold.template, Some(access), |this, index, _| {
            this.get_assigned_arg(inst, index)
        })?;
        self.push_args(inst, inst.opcode.classes.len()..args.len())?;

        let name = [&inst.name[..inst.name.len() - fold.replaced_letters], fold.template.opcode].concat();
        let MirInst { name, opcode, defs, .. } = self.create_inst(&name, fold.template.defs);
        self.push_inst(self.arena.alloc(MirInst { name, opcode, defs, ..inst.clone() }), Some(access));
        Ok(())
    }
}
