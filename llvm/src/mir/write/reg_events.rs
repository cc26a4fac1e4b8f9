//! The output's accesses to unreserved physical registers, as a compact list for the liveness analysis.

use std::ops::Range;

use alloc_core::{IndexVec, MaskId, PReg, Target, Unit};

use super::{OutputFunction, OutputInst};
use crate::mir::{Arg, RegFlags};
use crate::targets::Subtarget;
use alloc_core::analysis::RegUnitSet;

/// A use, call clobber or def. `arg_index` is an index into [`OutputFunction::args`].
#[derive(Clone, Copy)]
pub enum RegEvent {
    Read {
        arg_index: u32,
        reg: PReg,
    },
    Call(MaskId),
    /// `is_last` is set on the last write of each instruction.
    Write {
        arg_index: u32,
        reg: PReg,
        is_last: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RegUsage {
    Unused,
    Referenced,
    Read,
}

pub struct RegEvents {
    subtarget: &'static Subtarget,
    /// The events of all blocks, in order. An instruction's reads are in reverse operand order.
    events: Vec<RegEvent>,
    blocks: Vec<Range<usize>>,
    usages: IndexVec<PReg, RegUsage>,
    /// The registers and call masks that occur in the code.
    regs: Vec<PReg>,
    masks: Vec<MaskId>,
    /// The units of those registers, and for each unit its index in that list.
    units: Vec<Unit>,
    dense_units: IndexVec<Unit, Option<Unit>>,
}

/// The units of each register and call mask that occurs, renumbered densely so that a set takes few words.
pub struct UnitTable<const WORDS: usize> {
    pub regs: IndexVec<PReg, RegUnitSet<WORDS>>,
    pub preserved: IndexVec<MaskId, RegUnitSet<WORDS>>,
    /// The candidates for live-in lists, largest first: the registers that the code reads, and their
    /// sub-registers.
    pub live_in_candidates: Vec<(PReg, RegUnitSet<WORDS>)>,
}

impl RegEvents {
    /// Collects the events of `code`, and clears the `killed` and `dead` flags of its operands.
    pub fn new(subtarget: &'static Subtarget, code: &mut OutputFunction) -> Self {
        let target = subtarget.target();
        let mut result = Self {
            subtarget,
            events: Vec::with_capacity(code.args.len() * 3 / 4),
            blocks: Vec::with_capacity(code.blocks.len()),
            usages: IndexVec::from_vec(vec![RegUsage::Unused; target.spec().registers.len()]),
            regs: Vec::with_capacity(64),
            masks: Vec::new(),
            units: Vec::with_capacity(128),
            dense_units: IndexVec::from_vec(vec![None; target.unit_count()]),
        };
        let mut writes = Vec::new();
        for block in &code.blocks {
            let first = result.events.len();
            for output in code.insts[block.clone()].iter().filter(|output| !output.inst.is_debug()) {
                result.add_inst(target, output, &mut code.args[output.args.clone()], &mut writes);
            }
            result.blocks.push(first..result.events.len());
        }
        result
    }

    #[inline(always)]
    fn add_inst(
        &mut self,
        target: &Target,
        output: &OutputInst,
        args: &mut [Arg],
        writes: &mut Vec<(u32, PReg)>,
    ) {
        for (index, arg) in args.iter_mut().enumerate().rev() {
            let Arg::Reg(arg) = arg else { continue };
            let Some(reg) = arg.reg.as_physical().filter(|&reg| !target.is_reserved(reg)) else { continue };
            let arg_index = (output.args.start + index) as u32;
            if arg.is_def() {
                arg.flags -= RegFlags::DEAD;
                self.ensure_reg(reg);
                writes.push((arg_index, reg));
            } else {
                arg.flags -= RegFlags::KILLED;
                if !arg.is_undef() {
                    self.ensure_reg(reg);
                    self.usages[reg] = RegUsage::Read;
                    self.events.push(RegEvent::Read { arg_index, reg });
                }
            }
        }
        if let Some(mask) = output.inst.mask {
            self.masks.extend((!self.masks.contains(&mask)).then_some(mask));
            self.events.push(RegEvent::Call(mask));
        }
        while let Some((arg_index, reg)) = writes.pop() {
            self.events.push(RegEvent::Write { arg_index, reg, is_last: writes.is_empty() });
        }
    }

    /// Ensures that the unit table has an entry for `reg`.
    #[inline(always)]
    pub fn ensure_reg(&mut self, reg: PReg) {
        if self.usages[reg] == RegUsage::Unused {
            self.add_reg(reg);
        }
    }

    fn add_reg(&mut self, reg: PReg) {
        self.usages[reg] = RegUsage::Referenced;
        self.regs.push(reg);
        for &(unit, _) in &self.subtarget.target().register(reg).units {
            self.dense_units[unit].get_or_insert_with(|| {
                self.units.push(unit);
                Unit::new(self.units.len() - 1)
            });
        }
    }

    #[inline]
    pub fn get_block_events(&self, block: usize) -> &[RegEvent] {
        &self.events[self.blocks[block].clone()]
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    /// Builds the unit table. `WORDS` must be enough for [`unit_count`](Self::unit_count) bits.
    pub fn build_unit_table<const WORDS: usize>(&self) -> UnitTable<WORDS> {
        assert!(self.unit_count() <= RegUnitSet::<WORDS>::CAPACITY, "{WORDS} words cannot hold all units");
        let target = self.subtarget.target();
        let get_units = |reg: PReg| {
            target.register(reg).units.iter().filter_map(|&(unit, _)| self.dense_units[unit]).collect()
        };
        let mut table = UnitTable {
            regs: IndexVec::from_vec(vec![RegUnitSet::NONE; self.usages.len()]),
            preserved: IndexVec::from_vec(vec![RegUnitSet::NONE; target.spec().call_masks.len()]),
            live_in_candidates: Vec::new(),
        };
        for &reg in &self.regs {
            table.regs[reg] = get_units(reg);
        }
        for &mask in &self.masks {
            let preserved = self.subtarget.preserved_units(mask);
            let preserved = self.units.iter().enumerate().filter(|&(_, &unit)| preserved.has(unit));
            table.preserved[mask] = preserved.map(|(index, _)| Unit::new(index)).collect();
        }
        // The entry block has no predecessor, so a function of one block needs no candidates.
        if self.blocks.len() > 1 {
            table.live_in_candidates =
                self.iter_live_in_candidates().map(|reg| (reg, get_units(reg))).collect();
        }
        table
    }

    fn iter_live_in_candidates(&self) -> impl Iterator<Item = PReg> {
        let (target, isa) = (self.subtarget.target(), self.subtarget.isa());
        let mut is_listed = vec![false; self.usages.len()];
        let mut by_size = Vec::with_capacity(4 * self.regs.len());
        let mut add_candidate = |reg: PReg| {
            if !std::mem::replace(&mut is_listed[reg.index()], true) {
                let parts = target.register(reg).sub_registers.len() as u32;
                by_size.push(!parts << u16::BITS | u32::from(reg.raw()));
            }
        };
        for &reg in self.regs.iter().filter(|&&reg| self.usages[reg] == RegUsage::Read) {
            add_candidate(reg);
            let parts = target.register(reg).sub_registers.iter().map(|&(_, part)| part);
            parts.filter(|&part| isa.is_nameable(part)).for_each(&mut add_candidate);
        }
        by_size.sort_unstable();
        by_size.into_iter().map(|key| PReg::from_raw(key as u16))
    }
}
