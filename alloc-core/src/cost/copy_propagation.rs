//! Simulates what LLVM does to copies between register allocation and shrink-wrapping.
//!
//! As in `MachineCopyPropagation`, each block gets backward propagation, forward propagation and dead copy
//! elimination. As in `PostRAMachineSinking`, copies are then sunk into the successor that uses them. Both
//! passes change the copy count, and can remove a block's last use of a callee-saved register, which moves
//! the prologue. A deleted instruction becomes an empty [`MachineInst`].
//!
//! Only register banks are checked, not operand classes, so a copy that LLVM must keep may be deleted.

use oxc_index::IndexVec;
use smallvec::SmallVec;

use super::{Access, AllocatedFunction, MachineInst, MachineInstKind};
use crate::analysis::SmallUnitGroupSet;
use crate::ir::BlockId;
use crate::target::{PReg, Target};

type LiveIns = IndexVec<BlockId, SmallUnitGroupSet>;

/// A copy that is available for propagation: neither register is overwritten between it and the current
/// instruction.
#[derive(Clone, Copy)]
struct AvailableCopy {
    index: usize,
    to: Access,
    from: Access,
    unit_groups: SmallUnitGroupSet,
}

impl AvailableCopy {
    fn from_inst(target: &Target, insts: &[MachineInst], index: usize) -> Option<Self> {
        let (to, from) = insts[index].as_copy().filter(|(to, from)| !target.overlap(to.reg, from.reg))?;
        Some(Self { index, to, from, unit_groups: SmallUnitGroupSet::from_regs(target, [to.reg, from.reg]) })
    }

    fn survives_call(&self, target: &Target, inst: &MachineInst) -> bool {
        !inst.call_clobbers(target, self.to.reg) && !inst.call_clobbers(target, self.from.reg)
    }

    /// The part of the source that corresponds to `reg`, the destination or one of its sub-registers.
    fn find_source_reg(&self, target: &Target, reg: PReg) -> Option<PReg> {
        if reg == self.to.reg {
            return Some(self.from.reg);
        }
        let &(index, _) = target.register(self.to.reg).sub_registers.iter().find(|&&(_, sub)| sub == reg)?;
        target.sub_reg(self.from.reg, index)
    }
}

impl AllocatedFunction {
    pub(super) fn propagate_and_sink_copies(&mut self) {
        let has_copies =
            |insts: &Vec<MachineInst>| insts.iter().any(|inst| inst.kind == MachineInstKind::Copy);
        if !self.blocks.iter().any(has_copies) {
            return;
        }
        let mut live_ins = self.compute_live_ins();
        let target = self.graph.target();
        for (block, insts) in self.blocks.iter_mut_enumerated().filter(|(_, insts)| has_copies(insts)) {
            let live_out =
                self.graph.succs(block).fold(SmallUnitGroupSet::NONE, |live, succ| live | live_ins[succ]);
            propagate_backward(target, insts, live_out);
            propagate_forward(target, insts);
            remove_dead_copies(target, insts, live_out);
        }
        for block in self.blocks.indices() {
            if has_copies(&self.blocks[block]) {
                self.sink_copies(block, &mut live_ins);
            }
        }
    }

    /// Sinks each copy that follows the last call of `block` into the only successor where its destination
    /// is live, if that successor has no other predecessor.
    fn sink_copies(&mut self, block: BlockId, live_ins: &mut LiveIns) {
        let target = self.graph.target();
        let (mut read, mut written) = (SmallUnitGroupSet::NONE, SmallUnitGroupSet::NONE);
        for index in (0..self.blocks[block].len()).rev() {
            let inst = &self.blocks[block][index];
            if inst.call_mask.is_some() {
                break;
            }
            let (reads, writes) = (inst.get_read_set(target), inst.get_written_set(target));
            let is_sinkable = inst.as_copy().is_some_and(|(to, _)| to.renamable)
                && !writes.intersects(read | written)
                && !reads.intersects(written);
            let mut users = self.graph.succs(block).filter(|&succ| live_ins[succ].intersects(writes));
            if is_sinkable
                && let (Some(user), None) = (users.next(), users.next())
                && self.graph.preds(user).len() == 1
                && user != block
            {
                live_ins[user] = (live_ins[user] - writes) | reads;
                let copy = std::mem::take(&mut self.blocks[block][index]);
                self.blocks[user].insert(0, copy);
            } else {
                (read, written) = (read | reads, written | writes);
            }
        }
    }
}

fn is_same_bank(target: &Target, a: PReg, b: PReg) -> bool {
    target.register(a).bank == target.register(b).bank
}

/// Rewrites a def whose result is only copied to define the copy's destination, and deletes the copy.
fn propagate_backward(target: &Target, insts: &mut [MachineInst], mut live: SmallUnitGroupSet) {
    let mut available = SmallVec::<AvailableCopy, 8>::new();
    for index in (0..insts.len()).rev() {
        let live_after = live;
        live = insts[index].compute_live_before(target, live);
        available.retain(|copy| copy.survives_call(target, &insts[index]));

        let is_copy = insts[index].kind == MachineInstKind::Copy;
        let defines_source =
            |copy: &AvailableCopy| insts[index].accesses.contains(&Access { writes: true, ..copy.from });
        if let Some(position) = available.iter().position(defines_source).filter(|_| !is_copy) {
            let AvailableCopy { index: last, to, from, .. } = available.swap_remove(position);
            let defs = insts[index].accesses.iter_mut().filter(|access| access.writes);
            let rename = |access: &mut Access| *access = Access { writes: access.writes, ..to };
            defs.filter(|access| access.reg == from.reg).for_each(rename);
            let between = insts[index + 1..last].iter_mut().flat_map(|inst| &mut inst.accesses);
            between.filter(|access| access.reg == from.reg).for_each(rename);
            insts[last] = MachineInst::default();
        }

        let inst = &insts[index];
        available.retain(|copy| {
            let is_disjoint = |access: &Access| {
                !SmallUnitGroupSet::from_regs(target, [access.reg]).intersects(copy.unit_groups)
            };
            inst.accesses.iter().all(|access| is_disjoint(access) || *access == copy.from && !is_copy)
        });
        available.extend(AvailableCopy::from_inst(target, insts, index).filter(
            |AvailableCopy { to, from, .. }| {
                from.renamable
                    && inst.accesses.len() == 2
                    && is_same_bank(target, to.reg, from.reg)
                    && !target.is_reserved(to.reg)
                    && !SmallUnitGroupSet::from_regs(target, [from.reg]).intersects(live_after)
            },
        ));
    }
}

/// Rewrites uses of a copy's destination to its source, and deletes copies that repeat or reverse an
/// available one.
fn propagate_forward(target: &Target, insts: &mut [MachineInst]) {
    let mut available = SmallVec::<AvailableCopy, 8>::new();
    for index in 0..insts.len() {
        let inst = &mut insts[index];
        if let Some((to, from)) = inst.as_copy() {
            let is_copy_of = |a, b| available.iter().any(|copy| copy.find_source_reg(target, a) == Some(b));
            if !target.is_reserved(from.reg) && (is_copy_of(to.reg, from.reg) || is_copy_of(from.reg, to.reg))
            {
                *inst = MachineInst::default();
                continue;
            }
        }
        let copy_destination = inst.as_copy().map(|(to, _)| to.reg);
        for access in inst.accesses.iter_mut().filter(|access| access.renamable && !access.writes) {
            if let Some((copy, reg)) =
                available.iter().find_map(|copy| Some((copy, copy.find_source_reg(target, access.reg)?)))
                && is_same_bank(target, reg, copy_destination.unwrap_or(access.reg))
                && (!target.is_reserved(reg) || target.register(reg).constant)
            {
                *access = Access { reg, ..copy.from };
            }
        }
        let written = inst.get_written_set(target);
        available.retain(|copy| !copy.unit_groups.intersects(written) && copy.survives_call(target, inst));
        // A copy between registers with no unit groups would never be invalidated.
        available.extend(
            AvailableCopy::from_inst(target, insts, index).filter(|_| written != SmallUnitGroupSet::NONE),
        );
    }
}

fn remove_dead_copies(target: &Target, insts: &mut [MachineInst], mut live: SmallUnitGroupSet) {
    for inst in insts.iter_mut().rev() {
        let is_dead = |to: PReg| {
            !target.is_reserved(to)
                && !target.unit_groups(to).is_empty()
                && !inst.get_written_set(target).intersects(live)
        };
        if inst.as_copy().is_some_and(|(to, from)| to.reg == from.reg || is_dead(to.reg)) {
            *inst = MachineInst::default();
        }
        live = inst.compute_live_before(target, live);
    }
}
