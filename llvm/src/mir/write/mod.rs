//! Prints a function with an allocation applied, in the state that LLVM's `VirtRegRewriter` would produce.
//!
//! Writing has four steps. `layout` positions the blocks on split edges. `blocks` rewrites the instructions
//! and expands the edits into an [`OutputFunction`]. `liveness` computes its live-ins and operand flags.
//! `header` and `print` format it, or `reply` encodes it for the plug-in.

mod blocks;
mod copies;
mod debug;
mod edits;
mod header;
mod instr_numbers;
mod layout;
mod liveness;
mod print;
mod reg_events;
mod reply;
mod rewriter;
mod stack_map;

use std::ops::Range;

use alloc_core::{Allocation, Slot};

use super::restart::Repairs;
use super::{Arg, MirFunction, MirInst, Result};

/// An instruction of the output. Its registers are physical, except those left to a later allocation run.
struct OutputInst<'a> {
    /// The opcode, flags and attributes. Its own operand range is ignored.
    inst: &'a MirInst<'a>,
    /// The indices of its operands in [`OutputFunction::args`].
    args: Range<usize>,
    access: Option<SlotAccess>,
}

/// An instruction's access to a spill slot.
#[derive(Clone, Copy)]
struct SlotAccess {
    /// The slot's id among the stack objects.
    id: u32,
    /// The slot's alignment and scalability, with the size of the access, which may be less than the
    /// slot's.
    slot_layout: Slot,
    loads: bool,
    stores: bool,
}

/// The allocated function.
struct OutputFunction<'a> {
    /// The range in `insts` of each block of the function, then of each block on a split edge.
    blocks: Vec<Range<usize>>,
    insts: Vec<OutputInst<'a>>,
    args: Vec<Arg<'a>>,
    /// New entries of the function's `debugValueSubstitutions`.
    substitutions: Vec<Substitution>,
}

impl<'a> OutputFunction<'a> {
    /// The instructions of the consecutive `blocks`.
    fn get_insts(&self, blocks: Range<usize>) -> &[OutputInst<'a>] {
        &self.insts[self.blocks[blocks.start].start..self.blocks[blocks.end - 1].end]
    }
}

/// Redirects debug references from one def to another. Each is an instruction number and an operand index.
struct Substitution {
    old: (u64, usize),
    new: (u64, usize),
}

impl MirFunction<'_> {
    /// Returns the function's YAML document with `allocation` applied. The allocation must have passed the
    /// checker.
    ///
    /// # Errors
    ///
    /// Fails if the target has locals instead of registers, if LLVM cannot spill a spilled class, or if llc
    /// would lose state that the function needs when it resumes from MIR.
    pub fn write(&self, allocation: &Allocation) -> Result<String> {
        if self.function.target().spec().has_locals {
            return super::error(
                self.parsed.line,
                "MIR cannot hold an allocation to locals; write the text format instead",
            );
        }
        let repairs = Repairs::plan(&self.parsed)?;
        let layout = layout::Layout::new(self, allocation);
        let arena = bumpalo::Bump::new();
        let mut code = blocks::rewrite_function(self, allocation, &layout, &arena)?;
        let live_ins = liveness::compute_liveness(self, &layout, &mut code);

        // Reserve the input's length plus the typical growth per operand, edit and live-in. Callers retain
        // the text of all functions, so overestimating would waste memory.
        let copied_sections = self.parsed.header.sections.iter().filter(|section| section.key != "registers");
        let added =
            8 * self.function.all_operands().len() + 96 * (allocation.edits.len() + allocation.slots.len());
        let live_in_lengths = live_ins.iter().map(|regs| 14 + 7 * regs.len());
        let mut out = String::with_capacity(
            copied_sections.map(|section| section.text.len()).chain(live_in_lengths).sum::<usize>()
                + added
                + 64,
        );
        out.push_str("---\n");
        for section in &self.parsed.header.sections {
            match section.key {
                "body" => print::print_body(&mut out, self, &layout, &code, &live_ins),
                _ => header::print_section(&mut out, self, section, &layout, allocation),
            }
            if section.key == "name" {
                header::print_stack(&mut out, self, allocation);
                header::print_substitutions(&mut out, self, &code.substitutions);
            }
        }
        out.push_str("...\n");
        repairs.apply(out)
    }

    /// The id of the first stack object that allocation adds.
    fn first_slot_id(&self) -> u32 {
        self.parsed.header.stack.last().map_or(0, |object| object.id + 1)
    }
}
