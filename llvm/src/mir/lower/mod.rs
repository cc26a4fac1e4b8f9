//! Lowers a parsed machine function to the allocators' [`Function`].
//!
//! The model is simpler than MIR. Debug and meta instructions and operands on reserved registers are omitted,
//! a block's terminators are merged into one instruction, and a block is split after an instruction that can
//! exit it (see `flow`). Virtual registers are renumbered densely. Each operand gets the largest class that
//! its instruction allows and its folding and hint flags, and each instruction its rematerialization cost.
//! [`MirFunction`] records the correspondence, so that the writer can apply an allocation to the original
//! text.
//!
//! The function must be out of SSA form, with two-address constraints applied and without bundles.

mod classes;
mod debug;
mod flow;
mod folds;
mod frame;
mod hints;
mod live_ins;
mod locals;
mod memo;
mod remat;
mod stack_map;
mod systemz;

use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;

use alloc_core::debug::DebugValueId;
use alloc_core::{
    BlockId, ClassId, Function, FunctionBuilder, IndexVec, Inst, InstFlags, InstId, InstKind, Mnemonic,
    Operand, OperandFlags, OperandId, Reg, SubRegIdx, Target, VReg,
};
use hashbrown::{HashMap, HashSet};

pub(super) use flow::ControlFlow;
pub(super) use folds::{find_memory_form, find_spill_class};
pub(super) use frame::FrameUses;
pub(super) use stack_map::INDIRECT_LOCATION;

use super::yaml::is_true;
use super::{Arg, MirInst, ParsedFunction, RegArg, RegFlags, Result, WRONG_STAGE, attach_line, error};
use crate::targets::OpcodeFlags;

/// A function that was read from MIR, with the data that is needed to write it back.
pub struct MirFunction<'a> {
    /// The function to allocate.
    pub function: Function,
    pub(super) parsed: ParsedFunction<'a>,
    pub(super) flow: ControlFlow,
    /// The parsed instructions that each instruction represents: several for merged terminators, and none for
    /// a label.
    pub(super) sources: IndexVec<InstId, Range<usize>>,
    /// For each parsed operand that is a virtual register to be allocated, its operand in `function`.
    pub(super) operands: Vec<Option<OperandId>>,
    /// Each virtual register's index in the parsed function. Sorted.
    pub(super) parsed_vregs: IndexVec<VReg, VReg>,
    /// The index of the parsed instruction that each debug value comes from.
    pub(super) debug_sources: IndexVec<DebugValueId, usize>,
    /// Some registers stay virtual, for a later run of allocation.
    pub(super) is_partial: bool,
}

impl<'a> MirFunction<'a> {
    /// Whether other modules may define the function too, as with C++'s inline functions and templates.
    pub fn has_weak_linkage(&self) -> bool {
        self.parsed.definition.has_weak_linkage()
    }

    pub(super) fn lower(mut parsed: ParsedFunction<'a>, scalable_only: bool) -> Result<Self> {
        check_stage(&parsed)?;
        if !parsed.header.is_flag_set("tracksRegLiveness") {
            live_ins::infer_live_ins(&mut parsed);
        }
        systemz::replace_copies(&mut parsed)?;
        systemz::constrain_conditional_moves(&mut parsed);
        let flow = ControlFlow::new(&parsed)?;
        let mut lowering = Lowering::new(&parsed, &flow);
        let parsed_vregs = lowering.number_registers(scalable_only)?;
        for block in flow.parts.indices() {
            lowering.lower_block(block)?;
        }

        let parameters = lowering.lower_parameters()?;
        let Lowering { builder, sources, operand_ids: operands, .. } = lowering;
        let mut function = builder.finish();
        function.instruction_count = parsed.insts.len() - parsed.inst_counts.meta;
        function.returns_twice = parsed.calls_returns_twice();
        function.shrink_wraps = parsed.shrink_wraps();
        function.optimizes_size = match &parsed.module.compiler_state {
            Some(state) => state.context.facts.contains(&crate::targets::FrameFact::OptimizeSize),
            None => parsed.definition.optimizes_size(),
        };
        function.parameters = parameters;
        function.entry_count = parsed.module.get_entry_count(&parsed.definition);
        let debug_sources = IndexVec::new();
        Ok(Self {
            function,
            parsed,
            flow,
            sources,
            operands,
            parsed_vregs,
            debug_sources,
            is_partial: scalable_only,
        })
    }

    /// The line number and text of `inst`: those of the first for merged terminators, and of the block for a
    /// label.
    fn get_source(&self, inst: InstId) -> (usize, &'a str) {
        match self.parsed.insts[self.sources[inst].clone()].first() {
            Some(first) => (first.line, first.text),
            None => {
                let block = &self.parsed.blocks[self.flow.parts[self.function.block_of(inst)].block];
                (block.line, block.label)
            }
        }
    }

    /// The line number of `inst` in the file.
    pub fn line(&self, inst: InstId) -> usize {
        self.get_source(inst).0
    }

    /// The source text of `inst`.
    pub fn text(&self, inst: InstId) -> &'a str {
        self.get_source(inst).1
    }

    /// The name of `vreg` in the text. It differs from its number in `function`, which is dense.
    pub fn source_name(&self, vreg: VReg) -> impl fmt::Display + use<'a> {
        let name = self.parsed_vregs.get(vreg).map(|&parsed_vreg| self.parsed.virtuals.name(parsed_vreg));
        fmt::from_fn(move |out| match &name {
            Some(name) => write!(out, "{name}"),
            None => out.write_str("an unused parameter"),
        })
    }

    /// The function as it was parsed.
    pub fn parsed(&self) -> &ParsedFunction<'a> {
        &self.parsed
    }
}

fn check_stage(parsed: &ParsedFunction) -> Result<()> {
    for inst in &parsed.insts {
        let is_early = matches!(inst.name, "PHI" | "INSERT_SUBREG" | "EXTRACT_SUBREG" | "REG_SEQUENCE");
        if inst.is(OpcodeFlags::GENERIC) || is_early {
            return error(inst.line, format!("{} belongs to an earlier stage; {WRONG_STAGE}", inst.name));
        }
    }
    // Instruction selection also emits `frame-setup` instructions, so those prove nothing.
    if parsed.virtuals.iter_used().next().is_none()
        && let Some(section) = parsed.header.find_section("frameInfo")
        && parsed.header.find_field("frameInfo", "isCalleeSavedInfoValid").is_some_and(is_true)
    {
        return error(section.line(), format!("the stack frame is already laid out; {WRONG_STAGE}"));
    }
    let find_true_key = |key| parsed.header.find_section(key).filter(|_| parsed.header.is_flag_set(key));
    if let Some(section) = find_true_key("isSSA") {
        return error(section.line(), format!("the function is still in SSA form; {WRONG_STAGE}"));
    }
    let is_allocated = |arg: &Arg| arg.as_reg().is_some_and(|reg| reg.flags.contains(RegFlags::RENAMABLE));
    match find_true_key("noVRegs") {
        Some(section) if parsed.args.iter().any(is_allocated) => {
            error(section.line(), format!("the function is already allocated; {WRONG_STAGE}"))
        }
        _ => Ok(()),
    }
}

struct Lowering<'l, 'a> {
    parsed: &'l ParsedFunction<'a>,
    flow: &'l ControlFlow,
    target: &'static Target,
    builder: FunctionBuilder,
    frame: frame::FrameUses<'l, 'a>,
    physical_accesses: OnceCell<remat::PhysicalAccesses>,
    /// Maps each parsed virtual register that is to be allocated to its register in the function.
    vregs: IndexVec<VReg, Option<VReg>>,
    sources: IndexVec<InstId, Range<usize>>,
    operand_ids: Vec<Option<OperandId>>,
    operand_count: usize,
    /// The registers that stack maps record, by their parsed indices.
    stack_map_registers: HashSet<Reg>,
    /// Keyed by the address of the name, which is the same for all instructions of an opcode.
    mnemonics: HashMap<usize, Mnemonic>,
    /// The operands of the current instruction.
    operands: Vec<Operand>,
    /// For each of `operands`, its index among the MIR operands.
    arg_indices: Vec<usize>,
}

impl<'l, 'a> Lowering<'l, 'a> {
    fn new(parsed: &'l ParsedFunction<'a>, flow: &'l ControlFlow) -> Self {
        let mut builder = FunctionBuilder::new(parsed.name, parsed.subtarget.target().clone());
        builder.reserve(flow.parts.len(), parsed.insts.len(), parsed.args.len());
        Self {
            parsed,
            flow,
            target: parsed.target(),
            builder,
            frame: frame::FrameUses::new(parsed),
            physical_accesses: OnceCell::new(),
            vregs: IndexVec::from_vec(vec![None; parsed.virtuals.index_limit()]),
            sources: IndexVec::with_capacity(parsed.insts.len() + flow.parts.len()),
            operand_ids: vec![None; parsed.args.len()],
            operand_count: 0,
            stack_map_registers: parsed.collect_stack_map_registers(),
            mnemonics: HashMap::with_capacity(parsed.insts.len().min(48)),
            operands: Vec::with_capacity(16),
            arg_indices: Vec::with_capacity(16),
        }
    }

    /// Creates the registers that non-debug instructions reference, in the order of their parsed indices.
    fn number_registers(&mut self, scalable_only: bool) -> Result<IndexVec<VReg, VReg>> {
        let (virtuals, tile) = (&self.parsed.virtuals, self.parsed.subtarget.isa().find_class("tile"));
        let (mut parsed_vregs, mut first_error) = (IndexVec::with_capacity(virtuals.index_limit() / 2), None);
        for (parsed_vreg, line) in virtuals.iter_used() {
            match virtuals.class(parsed_vreg) {
                Some(class) if scalable_only && !self.target.class(class).scalable => {}
                Some(class) if Some(class) != tile => {
                    self.vregs[parsed_vreg] = Some(self.builder.add_vreg(class));
                    parsed_vregs.push(parsed_vreg);
                }
                _ => first_error = first_error.into_iter().chain([(line, parsed_vreg)]).min(),
            }
        }
        match first_error.map(|(line, parsed_vreg)| (line, parsed_vreg, virtuals.class(parsed_vreg))) {
            Some((line, parsed_vreg, None)) => {
                error(line, format!("{} has no class", virtuals.name(parsed_vreg)))
            }
            Some((line, ..)) => error(line, "AMX tile registers are not supported"),
            None => Ok(parsed_vregs),
        }
    }

    fn lower_block(&mut self, block: BlockId) -> Result<()> {
        let (parsed, part) = (self.parsed, &self.flow.parts[block]);
        self.builder.start_block();
        self.sources.push(0..0);
        for reg in self.flow.live_ins(parsed, block) {
            if !self.target.is_reserved(reg) {
                self.builder.add_live_in(reg);
            }
        }

        for index in part.insts.start..part.terminators {
            let inst = &parsed.insts[index];
            if !parsed.is_annotation(inst) && self.match_argument(inst).is_none() {
                let lowered = self.lower_inst(inst, false).map_err(attach_line(inst.line))?;
                self.emit_inst(lowered, index..index + 1);
            }
        }
        if part.has_terminator {
            self.lower_terminator(block)?;
        }
        for edge in &part.edges {
            self.builder.add_edge(edge.to, edge.weight, edge.splittable);
        }
        Ok(())
    }

    #[inline]
    fn intern_mnemonic(&mut self, name: &'static str) -> Mnemonic {
        *self.mnemonics.entry(name.as_ptr().addr()).or_insert_with(|| self.builder.add_mnemonic(name))
    }

    #[inline]
    fn emit_inst(&mut self, inst: Inst, source: Range<usize>) {
        self.operand_count += self.operands.len();
        self.builder.add_inst(inst, self.operands.iter().copied());
        self.operands.clear();
        self.arg_indices.clear();
        self.sources.push(source);
    }

    /// Merges the terminators of `block` into one instruction.
    fn lower_terminator(&mut self, block: BlockId) -> Result<()> {
        let (parsed, part) = (self.parsed, &self.flow.parts[block]);
        let source = part.terminators..part.insts.end;
        let terminators = || parsed.insts[source.clone()].iter().filter(|inst| !inst.is_debug());
        let mnemonic = self.intern_mnemonic(terminators().next().map_or("fall-through", |first| first.name));
        let mut merged = Inst { mnemonic, flags: InstFlags::TERMINATOR, ..Inst::default() };
        for inst in terminators() {
            let lowered =
                self.lower_inst(inst, terminators().nth(1).is_some()).map_err(attach_line(inst.line))?;
            merged.flags |= lowered.flags;
            merged.call_mask = merged.call_mask.or(lowered.call_mask);
        }

        // The unwinder preserves only the registers of its own mask, even if the callee's convention has
        // more.
        if let Some((mask, unwinder)) = merged.call_mask.zip(self.target.spec().unwinder_mask)
            && part.edges.iter().any(|edge| parsed.blocks[self.flow.parts[edge.to].block].is_landing_pad)
            && parsed.subtarget.preserved_units(mask).covers(parsed.subtarget.preserved_units(unwinder))
        {
            merged.call_mask = Some(unwinder);
        }
        self.emit_inst(merged, source);
        Ok(())
    }

    /// Appends the operands of `inst` to `self.operands`. `is_merged` is set if it is one of several
    /// terminators.
    #[inline(always)]
    fn lower_inst(&mut self, inst: &MirInst<'a>, is_merged: bool) -> Result<Inst, String> {
        let copy = self.match_copy(inst);
        let (first, mut has_ties) = (self.operands.len(), !inst.opcode.ties.is_empty());
        for (arg_index, arg) in self.parsed.args(inst).iter().enumerate() {
            let Some(arg) = arg.as_reg() else { continue };
            has_ties |= arg.tied_to.is_some();
            let (sub, undef) = match copy {
                Some(CopyInfo { def_sub_reg: Some(sub), .. }) if arg_index == 0 => (sub, RegFlags::UNDEF),
                _ => (arg.sub, RegFlags::empty()),
            };
            let arg = RegArg { sub, flags: arg.flags | undef, ..*arg };
            self.lower_operand(inst, arg_index, &arg, copy.is_some())?;
        }
        if has_ties {
            self.mark_tied_operands(inst, first)?;
        }

        let is_only_def = matches!(&self.operands[..], [def] if def.is_def());
        let kind = match copy {
            Some(_) => InstKind::Copy,
            None if is_only_def && inst.name == "IMPLICIT_DEF" => InstKind::ImplicitDef,
            None => InstKind::Plain,
        };
        if self.target.spec().has_locals {
            return Ok(Inst { mnemonic: self.intern_mnemonic(inst.name), kind, ..Inst::default() });
        }
        let mut flags = self.frame.flags(inst) | self.parsed.get_cost_flags(inst);
        if kind == InstKind::Copy {
            self.constrain_copy_classes();
            self.mark_copy_folds();
        } else if inst.has_stack_map() {
            self.mark_stack_map_folds(inst);
            flags |= InstFlags::STACK_MAP;
        } else if !is_merged {
            self.mark_folds(inst);
            self.mark_hints(inst);
        }
        let is_in_stack_map = |def: &RegArg| self.stack_map_registers.contains(&def.reg);
        let remat = self
            .classify_remat(inst, kind)
            .filter(|_| !self.parsed.regs(inst).next().is_some_and(is_in_stack_map));
        Ok(Inst { mnemonic: self.intern_mnemonic(inst.name), kind, flags, remat, call_mask: inst.mask })
    }

    /// Whether `arg` is a virtual register that a later allocation run assigns.
    fn is_deferred(&self, arg: &RegArg) -> bool {
        arg.reg.as_virtual().is_some_and(|vreg| self.vregs[vreg].is_none())
    }

    /// Returns `Some` if the only effect of `inst` is to copy one register to another.
    #[inline(always)]
    fn match_copy(&self, inst: &MirInst) -> Option<CopyInfo> {
        let (def, source, def_sub_reg, rest) = match (inst.name, self.parsed.args(inst)) {
            ("COPY" | "KILL", [Arg::Reg(def), Arg::Reg(source), rest @ ..]) => (def, source, None, rest),
            (name, [Arg::Reg(def), Arg::Reg(source), rest @ ..]) if self.is_local_copy(name) => {
                (def, source, None, rest)
            }
            // The operand count has been checked, so only the form of the module's release matches.
            (
                "SUBREG_TO_REG",
                [Arg::Reg(def), Arg::Reg(source), Arg::Text(index), rest @ ..]
                | [Arg::Reg(def), _, Arg::Reg(source), Arg::Text(index), rest @ ..],
            ) => {
                let index =
                    self.parsed.subtarget.isa().find_sub_reg_index(index.strip_prefix("%subreg.")?)?;
                def.reg.as_virtual().filter(|_| def.sub == SubRegIdx::WHOLE)?;
                (def, source, Some(index), rest)
            }
            _ => return None,
        };
        let has_no_effect = |arg: &RegArg| match arg.reg.as_physical() {
            Some(reg) => self.target.is_reserved(reg),
            None => arg.reg == def.reg && arg.is_def(),
        };
        let is_copy = def.is_def()
            && !source.is_def()
            && !(self.is_deferred(def) || self.is_deferred(source))
            && (inst.name != "KILL" || def.reg.as_virtual().or(source.reg.as_virtual()).is_some())
            && rest.iter().filter_map(Arg::as_reg).all(has_no_effect);
        is_copy.then_some(CopyInfo { def_sub_reg })
    }

    #[inline(always)]
    fn lower_operand(
        &mut self,
        inst: &MirInst,
        arg_index: usize,
        arg: &RegArg,
        in_copy: bool,
    ) -> Result<(), String> {
        if let Some(reg) = arg.reg.as_physical() {
            let is_relevant = !self.target.is_reserved(reg) && (arg.is_def() || !arg.is_undef());
            if !(is_relevant || in_copy && !arg.is_implicit()) {
                return Ok(());
            }
        }
        let mut flags = OperandFlags::empty();
        flags.set(OperandFlags::DEF, arg.is_def());
        flags.set(OperandFlags::UNDEF, arg.is_undef());
        let clobbers_early =
            arg.flags.contains(RegFlags::EARLY_CLOBBER) || inst.opcode.early_clobbers.contains(&arg_index);
        flags.set(OperandFlags::EARLY_CLOBBER, arg.is_def() && clobbers_early && !in_copy);

        let mut index = self.operands.len();
        if let Some(reg) = arg.reg.as_physical() {
            self.operands.push(Operand::phys(reg, flags));
        } else if let Some((parsed_vreg, vreg)) =
            arg.reg.as_virtual().and_then(|parsed_vreg| Some((parsed_vreg, self.vregs[parsed_vreg]?)))
        {
            let is_same_def = |operand: &Operand| operand.reg == Reg::from(vreg) && operand.is_def();
            // An implicit def of the full register is redundant with the def of its sub-register.
            let may_be_redundant = arg.is_def() && arg.is_implicit() && !self.tracks_lanes(vreg)
                || remat::is_undefined_passthru(inst, arg_index, arg);
            match may_be_redundant.then(|| self.operands.iter().position(is_same_def)).flatten() {
                Some(def) => index = def,
                None => {
                    let class = self.compute_operand_class(inst, arg_index, parsed_vreg, arg.sub)?;
                    self.operands.push(Operand::virt(vreg, class, flags).with_sub(arg.sub));
                }
            }
        } else {
            return Ok(());
        }
        if self.arg_indices.len() < self.operands.len() {
            self.arg_indices.push(arg_index);
        }
        self.operand_ids[inst.args.start + arg_index] =
            arg.reg.as_virtual().map(|_| OperandId::new(self.operand_count + index));
        Ok(())
    }

    fn get_vreg_class(&self, operand: &Operand) -> Option<ClassId> {
        Some(self.builder.vreg_class(operand.reg.as_virtual()?))
    }

    fn tracks_lanes(&self, vreg: VReg) -> bool {
        self.target.tracks_lanes(self.builder.vreg_class(vreg))
    }

    /// Marks the tied operands in `self.operands[first..]`.
    fn mark_tied_operands(&mut self, inst: &MirInst, first: usize) -> Result<(), String> {
        let args = self.parsed.args(inst);
        let explicit_ties = args
            .iter()
            .enumerate()
            .filter_map(|(arg_index, arg)| Some((arg.as_reg()?.tied_to?.into(), arg_index)));
        for (def, use_index) in inst.opcode.ties.iter().copied().chain(explicit_ties) {
            let get_register = |arg_index: usize| args.get(arg_index).and_then(Arg::as_reg);
            let Some(source) = get_register(use_index) else { continue };
            if get_register(def).is_none_or(|def| !def.is_def() || source.is_def() || def.reg != source.reg) {
                return Err(format!(
                    "operands {def} and {use_index} of {} are tied, but are not one register; {WRONG_STAGE}",
                    inst.name
                ));
            }
            let find_operand = |arg_index: usize| {
                (first..self.arg_indices.len()).find(|&index| self.arg_indices[index] == arg_index)
            };
            if let Some((def, use_index)) = find_operand(def).zip(find_operand(use_index)) {
                self.operands[def].flags |= OperandFlags::TIED;
                self.operands[use_index].flags |= OperandFlags::TIED;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct CopyInfo {
    /// The sub-register of the destination that a `SUBREG_TO_REG` writes.
    def_sub_reg: Option<SubRegIdx>,
}
