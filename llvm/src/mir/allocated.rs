//! Converts allocated MIR from any allocator to the form that the cost model scores.
//!
//! Spills and reloads are identified by their stack slots. Remats are not marked in MIR, so they are
//! inferred: each block's instructions are matched against the input block's by opcode and cost, and the
//! surplus is charged as remats. An instruction's cost has two terms, its memory accesses and its
//! computation, so folding a load into it neither adds nor removes a computation.
//!
//! The control-flow graph must be the input's, apart from new blocks on split edges.

use alloc_core::analysis::FrameUse;
use alloc_core::cost::{self, Access, MachineInst, MachineInstKind};
use alloc_core::{BlockId, ClassId, CostModel, EdgeId, IndexVec, Inst, InstFlags};
use hashbrown::{HashMap, HashSet};

use super::cursor::parse_leading_number;
use super::lower::FrameUses;
use super::{Arg, MirFunction, MirInst, ParsedFunction, RegFlags, Result, error};
use crate::targets::OpcodeFlags as Is;

/// The key by which instructions are matched against the input's.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct InstKey {
    opcode: &'static str,
    cost_bits: u32,
    has_inputs: bool,
}

/// The cost of one execution of an instruction, excluding its accesses to spill slots.
#[derive(Clone, Copy)]
struct InstCost {
    memory: f32,
    computation: f32,
}

impl InstCost {
    fn get_total(self) -> f32 {
        self.memory + self.computation
    }
}

/// An instruction's accesses to the slots that allocation added.
#[derive(Clone, Copy, Default)]
struct SlotAccesses {
    reloads: bool,
    spills: bool,
    /// Whether it loads from a location other than the slot that it stores to.
    is_memory_copy: bool,
}

impl SlotAccesses {
    fn is_empty(self) -> bool {
        !self.reloads && !self.spills
    }
}

/// The bit of a statepoint's flags with which its stack map may name any register.
const DEOPT_LIVE_IN: i64 = 2;

impl ParsedFunction<'_> {
    /// The flags of `inst` that only the cost model reads.
    #[inline]
    pub(super) fn get_cost_flags(&self, inst: &MirInst) -> InstFlags {
        match inst.name {
            "SUBREG_TO_REG" => InstFlags::OPAQUE_COPY,
            "STATEPOINT"
                if self.get_statepoint_flags(inst).is_some_and(|flags| flags & DEOPT_LIVE_IN == 0) =>
            {
                InstFlags::STATEPOINT
            }
            _ => InstFlags::empty(),
        }
    }

    /// The flags operand of a statepoint. It follows four fixed operands, the call's arguments, the calling
    /// convention and two location kinds.
    fn get_statepoint_flags(&self, inst: &MirInst) -> Option<i64> {
        let operands = &self.args(inst)[inst.defs..];
        let argument_count = usize::try_from(operands.get(2)?.as_immediate()?).ok()?;
        operands.get(argument_count.checked_add(7)?)?.as_immediate()
    }
}

impl MirFunction<'_> {
    /// Converts `allocated`, which is this function after allocation, for scoring. Each block has one
    /// [`MachineInst`] per MIR instruction, followed by a cost adjustment.
    ///
    /// # Errors
    ///
    /// Fails if the control flow of `allocated` differs from the input's by more than split edges.
    pub fn read_allocated_function(&self, allocated: &ParsedFunction) -> Result<cost::AllocatedFunction> {
        let (input, costs) = (self.parsed(), self.function.target().costs());
        let block_indices = self.match_blocks(allocated)?;
        let constants =
            self.function.insts().indices().filter(|&inst| cost::is_constant(&self.function, inst));
        let constants: HashSet<usize> = constants.map(|inst| self.line(inst)).collect();
        let (input_reader, reader) =
            (InstReader::new(input, input, costs), InstReader::new(allocated, input, costs));

        let mut blocks = IndexVec::<BlockId, _>::with_capacity(self.flow.parts.len());
        let mut remaining: &[MirInst] = &[];
        for (id, part) in self.flow.parts.iter_enumerated() {
            if self.flow.is_first(id) {
                remaining = allocated.get_block_insts(block_indices[part.block]);
            }
            let mut length = remaining.len();
            let exits_early = self.flow.parts.get(id + 1).is_some_and(|next| next.block == part.block);
            if exits_early {
                // The part ends at a call that may throw, whose opcode folding may change, or at inline assembly.
                let exit = &input.insts[part.terminators];
                let is_exit = |inst: &MirInst| {
                    !inst.is(Is::TERMINATOR)
                        && (inst.name == exit.name || inst.is(Is::CALL) && exit.is(Is::CALL))
                };
                let Some(index) = remaining.iter().rposition(is_exit) else {
                    return error(
                        allocated.line,
                        format!("the allocated function lacks the input's {}", exit.name),
                    );
                };
                length = index + 1;
            }
            let input_insts =
                input.insts[part.insts.clone()].iter().filter(|inst| !constants.contains(&inst.line));
            let (insts, rest) = remaining.split_at(length);
            blocks.push(reader.read_block(insts, exits_early, input_reader.count_by_key(input_insts)));
            remaining = rest;
        }

        let edge_insts =
            self.find_split_edges(allocated, &block_indices)?.into_iter().flat_map(|(edge, block)| {
                let insts = allocated.get_block_insts(block);
                let body_length =
                    insts.iter().position(|inst| inst.is(Is::TERMINATOR)).unwrap_or(insts.len());
                reader
                    .read_block(&insts[..body_length], false, HashMap::new())
                    .into_iter()
                    .map(move |lowered| (edge, lowered))
            });
        Ok(cost::AllocatedFunction::from_insts(&self.function, blocks, edge_insts))
    }

    /// The index in `allocated` of each block of the input. llc may renumber blocks, but adds none.
    fn match_blocks(&self, allocated: &ParsedFunction) -> Result<Vec<usize>> {
        let blocks = &self.parsed.blocks;
        if allocated.blocks.len() == blocks.len() {
            return Ok((0..blocks.len()).collect());
        }
        let find_block = |number: u32| match allocated.block_indices.get(&number) {
            Some(&index) => Ok(index),
            None => error(allocated.line, format!("the allocated function lacks the input's bb.{number}")),
        };
        blocks.iter().map(|block| find_block(block.number)).collect()
    }

    /// Each edge that has a new block on it, in order, with that block's index in `allocated`.
    fn find_split_edges(
        &self,
        allocated: &ParsedFunction,
        block_indices: &[usize],
    ) -> Result<Vec<(EdgeId, usize)>> {
        let mut split_edges = Vec::new();
        let new_block_count = allocated.blocks.len() - block_indices.len();
        if new_block_count == 0 {
            return Ok(split_edges);
        }
        let mut new_blocks = HashMap::new();
        for &source in block_indices {
            for &(index, _) in &allocated.blocks[source].successors {
                if let [(target, _)] = allocated.blocks[index].successors[..]
                    && !self.parsed.block_indices.contains_key(&allocated.blocks[index].number)
                {
                    new_blocks.insert([source, target], index);
                }
            }
        }
        for (id, edge) in self.function.edges().iter_enumerated().filter(|(_, edge)| edge.splittable) {
            let endpoints = [edge.from, edge.to].map(|block| block_indices[self.flow.parts[block].block]);
            split_edges.extend(new_blocks.get(&endpoints).map(|&block| (id, block)));
        }
        if split_edges.len() != new_block_count {
            return error(
                allocated.line,
                "the allocated function has a block that is on no edge of its input",
            );
        }
        Ok(split_edges)
    }
}

struct InstReader<'l, 'a> {
    parsed: &'l ParsedFunction<'a>,
    frame: FrameUses<'l, 'a>,
    costs: &'l CostModel,
    /// The stack objects before this index are the input's, including the spill slots of an earlier
    /// allocation run.
    first_new_object: usize,
    /// The class of the last of the five operands of an x86-64 address.
    segment_class: Option<ClassId>,
    /// The class of SystemZ's base and index registers.
    address_class: Option<ClassId>,
}

impl<'l, 'a> InstReader<'l, 'a> {
    fn new(parsed: &'l ParsedFunction<'a>, input: &ParsedFunction, costs: &'l CostModel) -> Self {
        let isa = parsed.subtarget.isa();
        Self {
            parsed,
            frame: parsed.analyze_frame_uses(),
            costs,
            first_new_object: input.header.stack.len(),
            segment_class: isa.find_class("segment_reg"),
            address_class: isa.find_class("addr64bit"),
        }
    }

    /// The number of `insts` with each key.
    fn count_by_key<'i>(&self, insts: impl Iterator<Item = &'i MirInst<'i>>) -> HashMap<InstKey, u32> {
        let mut counts = HashMap::new();
        for inst in insts {
            if let Some(cost) = self.get_inst_cost(inst, SlotAccesses::default()) {
                *counts.entry(self.get_inst_key(inst, cost)).or_default() += 1;
            }
        }
        counts
    }

    /// Converts `insts`. `input_counts` has the input block's instructions, by key. With `exits_early`, the
    /// last of `insts` ends the block although it is not a terminator.
    fn read_block(
        &self,
        insts: &[MirInst],
        exits_early: bool,
        mut input_counts: HashMap<InstKey, u32>,
    ) -> Vec<MachineInst> {
        let (mut lowered_insts, mut adjustment) = (Vec::with_capacity(insts.len() + 1), 0.0);
        for (index, inst) in insts.iter().enumerate() {
            let slots = self.find_slot_accesses(inst);
            let is_terminator = inst.is(Is::TERMINATOR) || exits_early && index + 1 == insts.len();
            let lowered = lowered_insts.push_mut(if inst.is_debug() {
                MachineInst::default()
            } else {
                self.read_inst(inst, slots, is_terminator)
            });
            let Some(cost) = self.get_inst_cost(inst, slots) else { continue };
            if !slots.is_empty() {
                adjustment += f64::from(cost.get_total());
            } else if let Some(count @ 1..) = input_counts.get_mut(&self.get_inst_key(inst, cost)) {
                *count -= 1;
            } else if lowered.kind == MachineInstKind::Terminator {
                adjustment += f64::from(cost.get_total());
            } else if cost.memory > 0.0 {
                // A rematerialized load was folded into the instruction, which still computes what it did.
                lowered.kind = MachineInstKind::Remat(cost.memory);
                adjustment += f64::from(cost.computation);
            } else {
                lowered.kind = MachineInstKind::Remat(cost.computation);
            }
        }
        // The unmatched input instructions were folded or moved to another block. Sorting makes the
        // floating-point sum deterministic.
        let mut unmatched: Vec<_> = input_counts.into_iter().collect();
        unmatched.sort_unstable();
        for (key, count) in unmatched {
            adjustment -= f64::from(f32::from_bits(key.cost_bits)) * f64::from(count);
        }
        lowered_insts.push(MachineInst {
            kind: MachineInstKind::CostAdjustment(adjustment as f32),
            ..MachineInst::default()
        });
        lowered_insts
    }

    fn get_inst_key(&self, inst: &MirInst, cost: InstCost) -> InstKey {
        let has_inputs = self.iter_inputs(inst).next().is_some();
        InstKey { opcode: inst.name, cost_bits: cost.get_total().to_bits(), has_inputs }
    }

    /// `None` for a copy, a pseudo-instruction that emits no code, and a control transfer that loads
    /// nothing.
    fn get_inst_cost(&self, inst: &MirInst, slots: SlotAccesses) -> Option<InstCost> {
        let is_control = inst.is(Is::CALL | Is::BRANCH | Is::RETURN);
        if inst.is(Is::META | Is::CALL_FRAME)
            || ["COPY", "SUBREG_TO_REG"].contains(&inst.name)
            || is_control && !inst.is(Is::MAY_LOAD)
            || inst.has_stack_map()
        {
            return None;
        }
        if slots.is_empty() && (inst.is(Is::REMAT) || !inst.is(Is::MAY_LOAD | Is::MAY_STORE)) {
            return Some(InstCost {
                memory: 0.0,
                computation: self.costs.remat(self.parsed.remat_cost(inst)),
            });
        }
        let loads = !slots.reloads && if slots.spills { slots.is_memory_copy } else { inst.is(Is::MAY_LOAD) };
        let stores = !slots.spills && inst.is(Is::MAY_STORE) && (slots.is_empty() || inst.defs == 0);
        let computes = if stores || slots.spills {
            slots.reloads && slots.spills && !slots.is_memory_copy
        } else {
            !is_control
                && (inst.defs != 1 || self.iter_inputs(inst).any(|index| !self.is_address(inst, index)))
        };
        Some(InstCost {
            memory: f32::from(loads) * self.costs.load_remat + f32::from(stores) * self.costs.spill,
            computation: f32::from(computes) * self.costs.plain_remat,
        })
    }

    /// The index of each explicit use of a register that is not reserved.
    fn iter_inputs(&self, inst: &MirInst) -> impl Iterator<Item = usize> {
        let target = self.parsed.target();
        self.parsed.args(inst).iter().enumerate().filter_map(move |(index, arg)| {
            let arg = arg.as_reg().filter(|arg| !arg.is_def() && !arg.is_implicit())?;
            arg.reg.as_physical().is_none_or(|reg| !target.is_reserved(reg)).then_some(index)
        })
    }

    /// Whether the operand at `index` is part of an address, on the machines that fold loads.
    fn is_address(&self, inst: &MirInst, index: usize) -> bool {
        let classes = inst.opcode.classes.get(index..).unwrap_or_default();
        self.segment_class.is_some() && classes.iter().take(5).any(|&class| class == self.segment_class)
            || self.address_class.is_some() && classes.first() == Some(&self.address_class)
    }

    fn find_slot_accesses(&self, inst: &MirInst) -> SlotAccesses {
        let (mut loaded, mut stored, mut loads_elsewhere) = (None, None, false);
        // A stack map records the address of a slot without accessing it.
        for access in inst.accesses().filter(|_| !inst.has_stack_map()) {
            let slot = self.find_spill_slot(access);
            loaded = loaded.or(slot.filter(|_| access.contains("load ")));
            stored = stored.or(slot.filter(|_| access.contains("store ")));
            loads_elsewhere |= slot.is_none() && access.contains("load ");
        }
        // LLVM gives a folded read-modify-write only a store memory operand.
        if inst.is(Is::MAY_LOAD) && !loads_elsewhere {
            loaded = loaded.or(stored);
        }
        let is_memory_copy = stored.is_some() && (loads_elsewhere || loaded.is_some() && loaded != stored);
        SlotAccesses { reloads: loaded.is_some(), spills: stored.is_some(), is_memory_copy }
    }

    /// The id of the spill slot that a memory operand names, if allocation added it.
    fn find_spill_slot(&self, access: &str) -> Option<u32> {
        let (id, _) = parse_leading_number(access.split_once("%stack.")?.1)?;
        let objects = self.parsed.header.stack.get(self.first_new_object..)?;
        let index = objects.binary_search_by_key(&id, |object| object.id).ok()?;
        objects[index].is_spill_slot.then_some(id)
    }

    fn read_inst(&self, inst: &MirInst, slots: SlotAccesses, is_terminator: bool) -> MachineInst {
        let mut lowered = MachineInst {
            call_mask: inst.mask,
            reloads: slots.reloads,
            spills: slots.spills,
            ..MachineInst::default()
        };
        let is_statepoint = self.parsed.get_cost_flags(inst).contains(InstFlags::STATEPOINT);
        let stack_map = if is_statepoint { self.parsed.get_stack_map_operands(inst) } else { Vec::new() };
        for (index, arg) in self.parsed.args(inst).iter().enumerate() {
            let Some((arg, reg)) = arg.as_reg().and_then(|arg| Some((arg, arg.reg.as_physical()?))) else {
                continue;
            };
            let is_copy_operand = inst.name == "COPY" && index < 2;
            if (arg.is_def() || !arg.is_undef())
                && (is_copy_operand || !self.parsed.target().is_reserved(reg))
            {
                let in_stack_map = stack_map.contains(&index);
                let renamable = arg.flags.contains(RegFlags::RENAMABLE)
                    && !(arg.is_implicit() || in_stack_map || self.is_tied(inst, index));
                lowered.accesses.push(Access { reg, writes: arg.is_def(), renamable, in_stack_map });
            }
        }

        let mut flags = self.frame.flags(inst);
        flags.set(InstFlags::TERMINATOR, is_terminator);
        lowered.frame_use = FrameUse::from_inst(&Inst { flags, ..Inst::default() }, false);
        if is_terminator {
            lowered.kind = MachineInstKind::Terminator;
        } else if let [to, from, ..] = lowered.accesses[..]
            && self.is_move(inst)
            && !from.writes
            && if inst.name == "COPY" {
                to.reg != from.reg
            } else {
                !self.parsed.target().overlap(to.reg, from.reg)
            }
        {
            lowered.kind = MachineInstKind::Copy;
            // Unlike a plain copy, one that widens its source is never propagated.
            if inst.name != "COPY" {
                lowered.accesses.iter_mut().for_each(|access| access.renamable = false);
            }
        }
        lowered
    }

    /// Whether the operand at `index` is tied to a register, which `$noreg` is not.
    fn is_tied(&self, inst: &MirInst, index: usize) -> bool {
        let args = self.parsed.args(inst);
        let written =
            args.iter().enumerate().filter_map(|(used, arg)| Some((arg.as_reg()?.tied_to?.into(), used)));
        let mut ties = inst.opcode.ties.iter().copied().chain(written);
        ties.any(|(def, used)| {
            (index == def || index == used) && args.get(used).and_then(Arg::as_reg).is_some()
        })
    }

    fn is_move(&self, inst: &MirInst) -> bool {
        let source = self.parsed.args(inst).iter().filter_map(Arg::as_reg).nth(1);
        ["COPY", "SUBREG_TO_REG"].contains(&inst.name) && source.is_some_and(|source| !source.is_undef())
    }
}
