//! Computes the liveness of physical registers in the output: block live-ins, and the `undef`, `killed` and
//! `dead` flags.
//!
//! Later LLVM passes rely on all four, and optimize less where they are conservative. They are derived from
//! the rewritten code alone, by register unit. A forward may-analysis finds the units that are defined, and
//! so the `undef` uses. A backward analysis finds the live units, and so the `killed` and `dead` flags. A
//! block's live-ins are the units that are both, covered by as few registers as a greedy choice finds.
//! Reserved registers are not tracked.

use alloc_core::analysis::{BlockTransfer, solve_dataflow};
use alloc_core::{BlockId, PReg};
use smallvec::SmallVec;

use super::OutputFunction;
use super::layout::Layout;
use super::reg_events::{RegEvent, RegEvents, UnitTable};
use crate::mir::{Arg, MirFunction, RegFlags};
use crate::targets::UnitSet;
use alloc_core::analysis::RegUnitSet;

pub type LiveIns = SmallVec<PReg, 12>;

/// Sets the flags, and returns the live-ins of each block of the code.
pub(super) fn compute_liveness(
    mir: &MirFunction,
    layout: &Layout,
    code: &mut OutputFunction,
) -> Vec<LiveIns> {
    let mut liveness = Liveness::new(mir, layout, code);
    match liveness.events.unit_count() {
        count if count <= RegUnitSet::<1>::CAPACITY => liveness.compute_liveness::<1>(),
        count if count <= RegUnitSet::<2>::CAPACITY => liveness.compute_liveness::<2>(),
        _ => liveness.compute_liveness::<{ UnitSet::CAPACITY / RegUnitSet::<1>::CAPACITY }>(),
    }
    liveness.live_ins
}

struct Liveness<'l, 'a> {
    args: &'l mut [Arg<'a>],
    events: RegEvents,
    successors: Vec<SmallVec<usize, 2>>,
    predecessors: Vec<SmallVec<usize, 2>>,
    /// Initially only the live-ins that no predecessor defines: arguments, exception values and reserved
    /// registers.
    live_ins: Vec<LiveIns>,
}

/// The block summaries for both dataflow problems.
struct BlockSummaries<const WORDS: usize> {
    units: UnitTable<WORDS>,
    /// The units of each block's live-ins that no predecessor defines.
    declared: Vec<RegUnitSet<WORDS>>,
    /// Each block's forward transfer function on defined units.
    on_defined: Vec<BlockTransfer<RegUnitSet<WORDS>>>,
    /// Each block's backward transfer function on live units.
    on_live: Vec<BlockTransfer<RegUnitSet<WORDS>>>,
    /// The upward-exposed uses: the block, the operand, and its units that the preceding calls in the block
    /// preserve.
    exposed: Vec<(usize, u32, RegUnitSet<WORDS>)>,
}

/// Creates `count` empty lists. `vec!` would clone one, which is slower.
fn create_empty_lists<T, const N: usize>(count: usize) -> Vec<SmallVec<T, N>> {
    std::iter::repeat_with(SmallVec::new).take(count).collect()
}

/// The flags of the register operand `arg_index`.
#[inline(always)]
fn get_flags_mut<'l>(args: &'l mut [Arg], arg_index: u32) -> &'l mut RegFlags {
    let Arg::Reg(arg) = &mut args[arg_index as usize] else {
        unreachable!("events refer only to register operands")
    };
    &mut arg.flags
}

impl<'l, 'a> Liveness<'l, 'a> {
    fn new(mir: &MirFunction, layout: &Layout, code: &'l mut OutputFunction<'a>) -> Self {
        let (function, subtarget, count) = (&mir.function, mir.parsed.subtarget, code.blocks.len());
        let (mut successors, mut predecessors) = (create_empty_lists(count), create_empty_lists(count));
        let mut add_edge = |from: usize, to: usize| {
            successors[from].push(to);
            predecessors[to].push(from);
        };
        let mut splits = layout.splits.iter().zip(function.blocks().len()..).peekable();
        for (id, edge) in function.edges().iter_enumerated() {
            let split_block = splits.next_if(|(split, _)| split.edge == id).map(|(_, block)| block);
            split_block.inspect(|&block| add_edge(edge.from.index(), block));
            add_edge(split_block.unwrap_or(edge.from.index()), edge.to.index());
        }

        let (mut events, mut live_ins) = (RegEvents::new(subtarget, code), create_empty_lists(count));
        for (block, &first) in mir.parsed.blocks.iter().zip(&mir.flow.first_parts) {
            let has_external_live_ins =
                first == BlockId::ENTRY || block.is_landing_pad || function.pred_edges(first).is_empty();
            for &reg in block
                .live_ins
                .iter()
                .filter(|&&reg| has_external_live_ins || subtarget.target().is_reserved(reg))
            {
                events.ensure_reg(reg);
                live_ins[first.index()].push(reg);
            }
        }
        Self { args: &mut code.args, events, successors, predecessors, live_ins }
    }

    fn compute_liveness<const WORDS: usize>(&mut self) {
        let summaries = self.summarize_blocks::<WORDS>();
        let defined = self.mark_undefined(&summaries);
        let live = self.mark_kills(&summaries);
        for (block, regs) in self.live_ins.iter_mut().enumerate() {
            let units = live[block] & defined[block];
            let mut missing = units - summaries.declared[block];
            // Prefer the largest fully live registers, then the smallest that contains a remaining live
            // unit.
            let mut try_add_live_in = |&(reg, reg_units): &(PReg, RegUnitSet<WORDS>), only_whole: bool| {
                if missing.intersects(reg_units) & (!only_whole | units.covers(reg_units)) {
                    regs.push(reg);
                    missing = missing - reg_units;
                    return missing.is_empty();
                }
                false
            };
            _ = summaries.declared[block].covers(units)
                || summaries
                    .units
                    .live_in_candidates
                    .iter()
                    .any(|candidate| try_add_live_in(candidate, true))
                || summaries
                    .units
                    .live_in_candidates
                    .iter()
                    .rev()
                    .any(|candidate| try_add_live_in(candidate, false));
        }
    }

    fn summarize_blocks<const WORDS: usize>(&self) -> BlockSummaries<WORDS> {
        let (table, count) = (self.events.build_unit_table(), self.live_ins.len());
        let get_units =
            |regs: &LiveIns| regs.iter().fold(RegUnitSet::NONE, |units, &reg| units | table.regs[reg]);
        let declared = Vec::from_iter(self.live_ins.iter().map(get_units));
        let (mut on_defined, mut on_live) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut exposed = Vec::with_capacity(4 * count);
        for (block, &declared) in declared.iter().enumerate() {
            let (mut preserved_units, mut written, mut used) =
                (RegUnitSet::ALL, RegUnitSet::NONE, RegUnitSet::NONE);
            for &event in self.events.get_block_events(block) {
                match event {
                    RegEvent::Read { arg_index, reg } => {
                        let units = table.regs[reg];
                        used |= units & (preserved_units - written);
                        if !written.intersects(units) {
                            exposed.push((block, arg_index, units & preserved_units));
                        }
                    }
                    RegEvent::Call(mask) => {
                        (preserved_units, written) =
                            (preserved_units & table.preserved[mask], written & table.preserved[mask]);
                    }
                    RegEvent::Write { reg, .. } => written |= table.regs[reg],
                }
            }
            on_defined.push(BlockTransfer { preserved: preserved_units, generated: written });
            on_live.push(BlockTransfer {
                preserved: preserved_units - written - declared,
                generated: used - declared,
            });
        }
        BlockSummaries { units: table, declared, on_defined, on_live, exposed }
    }

    /// Sets `undef` on the uses that no def reaches. Returns the units that may be defined on entry to each
    /// block.
    fn mark_undefined<const WORDS: usize>(
        &mut self,
        summaries: &BlockSummaries<WORDS>,
    ) -> Vec<RegUnitSet<WORDS>> {
        let blocks = (0..self.live_ins.len()).rev().collect();
        let on_entry = solve_dataflow(summaries.declared.clone(), blocks, &summaries.on_defined, |block| {
            self.successors[block].iter().copied()
        });
        for &(block, arg_index, units) in &summaries.exposed {
            if !on_entry[block].intersects(units) {
                *get_flags_mut(self.args, arg_index) |= RegFlags::UNDEF;
            }
        }
        on_entry
    }

    /// Sets `killed` on last uses and `dead` on unused defs. Returns the units that are live into each
    /// block. Uses that were just marked `undef` still count between blocks, but no def reaches them.
    fn mark_kills<const WORDS: usize>(
        &mut self,
        summaries: &BlockSummaries<WORDS>,
    ) -> Vec<RegUnitSet<WORDS>> {
        let blocks = 0..self.live_ins.len();
        let initial = vec![RegUnitSet::NONE; blocks.len()];
        let mut live_ins = solve_dataflow(initial, blocks.collect(), &summaries.on_live, |block| {
            self.predecessors[block].iter().copied()
        });
        for (block, live_in) in live_ins.iter_mut().enumerate() {
            let (mut live, mut after_writes) = (*live_in, *live_in);
            for &event in self.events.get_block_events(block).iter().rev() {
                match event {
                    RegEvent::Write { arg_index, reg, is_last } => {
                        let units = summaries.units.regs[reg];
                        after_writes = if is_last { live } else { after_writes };
                        get_flags_mut(self.args, arg_index)
                            .set(RegFlags::DEAD, !after_writes.intersects(units));
                        live = live - units;
                    }
                    RegEvent::Call(mask) => live = live & summaries.units.preserved[mask],
                    RegEvent::Read { arg_index, reg } => {
                        let (flags, units) = (get_flags_mut(self.args, arg_index), summaries.units.regs[reg]);
                        if !flags.contains(RegFlags::UNDEF) {
                            flags.set(RegFlags::KILLED, !live.intersects(units));
                            live |= units;
                        }
                    }
                }
            }
            *live_in = live;
        }
        live_ins
    }
}
