//! Translates instructions into regalloc2's operands and constraints.
//!
//! A copy within a class is coalesced during SSA construction, as in Cranelift. A read or write of a physical
//! register becomes a fixed constraint, for which regalloc2 inserts the moves.

use alloc_core::{
    AllocError, BlockId, Function, InstId, InstKind, Operand, OperandFlags, OperandId, PReg, SubRegIdx, Unit,
    ids,
};
use regalloc2::{self as ra2, OperandConstraint as Constraint, OperandKind, OperandPos, PRegSet};

use super::fail_unsupported;
use super::registers::RegisterMap;
use super::ssa::{Ssa, Value, Variable};

/// A regalloc2 operand whose SSA value has not been numbered yet.
#[derive(Clone, Copy)]
pub struct PendingOperand {
    pub value: Value,
    pub constraint: Constraint,
    pub kind: OperandKind,
    pub position: OperandPos,
    /// The original operand that receives its location, if any.
    pub origin: Option<OperandId>,
}

/// A regalloc2 instruction whose SSA values have not been numbered yet.
#[derive(Clone)]
pub struct PendingInst {
    /// The original instruction after which the moves that precede this one are inserted.
    pub previous: InstId,
    /// The original instruction, or `previous` if this one is synthetic.
    pub inst: InstId,
    pub operands: Vec<PendingOperand>,
    pub clobbers: PRegSet,
}

impl PendingInst {
    /// Creates a synthetic instruction after `previous`: the function entry or a fallthrough jump.
    pub fn after(previous: InstId) -> Self {
        Self { previous, inst: previous, operands: Vec::new(), clobbers: PRegSet::empty() }
    }
}

pub struct Translator<'a> {
    pub function: &'a Function,
    pub registers: &'a RegisterMap<'a>,
    pub ssa: Ssa,
    /// The copies that are hidden from regalloc2.
    pub coalesced_copies: Vec<InstId>,
    /// For each fixed register, the last instruction in this block that wrote it, and the units written.
    pub last_writes: hashbrown::HashMap<ra2::PReg, (InstId, Vec<Unit>)>,
}

impl Translator<'_> {
    /// Translates the instructions of `block`, excluding its label. The last result is a branch or a return.
    pub fn translate_block(&mut self, block: BlockId) -> Result<Vec<PendingInst>, AllocError> {
        let insts = self.function.blocks()[block].insts.clone();
        self.last_writes.clear();
        let mut pending_insts = Vec::new();
        for inst in ids(insts.start + 1..insts.end) {
            if let Some((to, from)) = self.match_coalescable_copy(inst)? {
                let operands = self.function.operands(inst);
                self.check_read_units(&operands[1], from)?;
                self.record_write(inst, &operands[0], to);
                self.ssa.record_copy(block, to, from);
                self.coalesced_copies.push(inst);
            } else {
                pending_insts.push(self.translate_inst(inst)?);
            }
        }
        if self.function.terminator(block).is_none() {
            pending_insts.push(PendingInst::after(insts.end - 1));
        }
        Ok(pending_insts)
    }

    fn to_variable(&self, operand: &Operand) -> Result<Option<Variable>, AllocError> {
        let Some(vreg) = operand.reg.as_virtual() else {
            let reg = operand.reg.as_physical().expect("not virtual");
            return Ok(self.registers.to_peer(reg)?.map(Variable::Fixed));
        };
        let member = self.registers.get_peer_set(operand.class)?.into_iter().next();
        Ok(member.map(|member| Variable::Virtual(vreg, member.class())))
    }

    /// Returns the destination and source of `inst` if it is a copy that is an identity whenever both get the
    /// same regalloc2 register.
    fn match_coalescable_copy(&self, inst: InstId) -> Result<Option<(Variable, Variable)>, AllocError> {
        let (InstKind::Copy, [to, from]) = (self.function.insts()[inst].kind, self.function.operands(inst))
        else {
            return Ok(None);
        };
        let Some(ends) = self.to_variable(to)?.zip(self.to_variable(from)?) else { return Ok(None) };
        // The checker cannot track a nested sub-register through regalloc2's whole-register moves.
        let is_nested = |end: &Operand| end.sub != SubRegIdx::WHOLE && !self.registers.fills_slot(end.class);
        let peer = match ends {
            _ if is_nested(to) || is_nested(from) => return Ok(None),
            _ if to.is_partial_def() || !from.is_read() || ends.0.class() != ends.1.class() => {
                return Ok(None);
            }
            (Variable::Fixed(_), Variable::Fixed(_)) => return Ok(None),
            (Variable::Fixed(peer), _) | (_, Variable::Fixed(peer)) => peer,
            _ => ra2::PReg::new(0, ends.0.class()),
        };
        let accessed = |operand: &Operand| {
            let part = || {
                self.function
                    .target()
                    .sub_reg(self.registers.to_class_member(peer, operand.class), operand.sub)
            };
            operand.reg.as_physical().or_else(part)
        };
        Ok((accessed(to).is_some() && accessed(to) == accessed(from)).then_some(ends))
    }

    fn is_narrow(&self, operand: &Operand) -> Result<bool, AllocError> {
        let target = self.function.target();
        let size = |class| target.order(class).regs().len();
        Ok(operand.reg.as_virtual().is_some()
            && size(operand.class) < size(target.widest_class(operand.class)))
    }

    fn translate_inst(&mut self, inst: InstId) -> Result<PendingInst, AllocError> {
        let function = self.function;
        let (block, operands) = (function.block_of(inst), function.operands(inst));
        let mut pending_inst = PendingInst { inst, ..PendingInst::after(inst - 1) };
        let folded = self.find_foldable_operand(inst);
        let numbered = || ids(function.operand_ids(inst)).zip(operands);

        // A partial def preserves the other lanes, so it needs a use unless a tied use already exists.
        let is_tied_read = |use_: &Operand, def: &Operand| {
            use_.reg == def.reg && use_.is_read() && (use_.flags & def.flags).contains(OperandFlags::TIED)
        };
        let reads = |operand: &Operand| {
            operand.is_read()
                || operand.is_partial_def() && !operands.iter().any(|use_| is_tied_read(use_, operand))
        };
        for (id, operand) in numbered().filter(|(_, operand)| reads(operand)) {
            let Some(variable) = self.to_variable(operand)? else { continue };
            self.check_read_units(operand, variable)?;
            let constraint = self.choose_constraint(inst, operand, variable, folded == Some(id))?;
            let (value, origin) = (self.ssa.read(block, variable), Some(id));
            pending_inst.operands.push(PendingOperand {
                value,
                constraint,
                kind: OperandKind::Use,
                position: OperandPos::Early,
                origin,
            });
        }
        let uses = 0..pending_inst.operands.len();

        for (id, operand) in numbered().filter(|(_, operand)| operand.is_def()) {
            let Some(variable) = self.to_variable(operand)? else { continue };
            self.record_write(inst, operand, variable);
            if pending_inst.operands[uses.end..]
                .iter()
                .any(|pending| self.ssa.variable(pending.value) == variable)
            {
                continue;
            }
            let shares = |&index: &usize| {
                let other =
                    &function.all_operands()[pending_inst.operands[index].origin.expect("a use has one")];
                is_tied_read(other, operand) || other.reg == operand.reg && other.is_partial_def()
            };
            let reused = uses.clone().find(shares).filter(|_| operand.reg.as_virtual().is_some());
            let constraint = match reused.map(|index| (index, pending_inst.operands[index].constraint)) {
                Some((index, Constraint::Reg)) => Constraint::Reuse(index),
                Some((_, fixed)) => fixed,
                None => self.choose_constraint(inst, operand, variable, folded == Some(id))?,
            };
            let early = operand.flags.contains(OperandFlags::EARLY_CLOBBER);
            if early && reused.is_some() {
                return fail_unsupported("regalloc2 has no early clobber that is also read");
            }
            let position = if early { OperandPos::Early } else { OperandPos::Late };
            let value = self.ssa.define(block, variable);
            pending_inst.operands.push(PendingOperand {
                value,
                constraint,
                kind: OperandKind::Def,
                position,
                origin: Some(id),
            });
        }

        if let Some(mask) = function.insts()[inst].call_mask {
            let results =
                pending_inst.operands[uses.end..].iter().filter_map(|pending| match pending.constraint {
                    Constraint::FixedReg(reg) => Some(reg),
                    _ => None,
                });
            pending_inst.clobbers = self.registers.clobbers(mask) & results.collect::<PRegSet>().invert();
        }
        Ok(pending_inst)
    }

    /// Returns the one operand of `inst`, if any, that regalloc2 may assign to a stack slot.
    fn find_foldable_operand(&self, inst: InstId) -> Option<OperandId> {
        let operands = self.function.operands(inst);
        let occurs_once =
            |operand: &Operand| operands.iter().filter(|other| other.reg == operand.reg).count() == 1;
        let can_fold = |operand: &Operand| {
            operand.flags.contains(OperandFlags::FOLDABLE)
                && !operand.is_partial_def()
                && occurs_once(operand)
                && self.registers.fills_slot(operand.class)
        };
        let index = operands
            .iter()
            .position(can_fold)
            .filter(|_| self.function.insts()[inst].kind == InstKind::Plain)?;
        Some(self.function.operand_ids(inst).start + index)
    }

    fn choose_constraint(
        &self,
        inst: InstId,
        operand: &Operand,
        variable: Variable,
        folds: bool,
    ) -> Result<Constraint, AllocError> {
        Ok(match variable {
            Variable::Fixed(reg) => Constraint::FixedReg(reg),
            _ if self.is_narrow(operand)? => {
                Constraint::FixedReg(self.choose_call_target_register(inst, operand)?)
            }
            _ if folds => Constraint::Any,
            _ => Constraint::Reg,
        })
    }

    /// Chooses a fixed register for the target of an indirect call or jump. regalloc2 has no sub-classes, and
    /// its clients constrain such operands in the same way.
    fn choose_call_target_register(&self, inst: InstId, operand: &Operand) -> Result<ra2::PReg, AllocError> {
        let (info, operands) = (&self.function.insts()[inst], self.function.operands(inst));
        let target = self.function.target();
        let is_free = |&reg: &PReg| {
            operands
                .iter()
                .filter_map(|other| other.reg.as_physical())
                .all(|other| !target.overlap(other, reg))
        };
        let is_target = (info.call_mask.is_some() || info.is_terminator())
            && operands.iter().filter(|other| other.reg.as_virtual().is_some()).count() == 1
            && !operand.is_def();
        let reg = target.order(operand.class).regs().iter().copied().find(is_free).filter(|_| is_target);
        match reg.map(|reg| self.registers.to_peer(reg)).transpose()?.flatten() {
            Some(reg) => Ok(reg),
            None => fail_unsupported(format!(
                "regalloc2 has no sub-classes, such as {}",
                target.class(operand.class).name
            )),
        }
    }

    fn iter_units(&self, operand: &Operand) -> impl Iterator<Item = Unit> {
        let units =
            operand.reg.as_physical().into_iter().flat_map(|reg| &self.function.target().register(reg).units);
        units.map(|&(unit, _)| unit)
    }

    fn record_write(&mut self, inst: InstId, operand: &Operand, variable: Variable) {
        if let Variable::Fixed(reg) = variable {
            let earlier = self.last_writes.remove(&reg).filter(|&(writer, _)| writer == inst);
            let units =
                earlier.into_iter().flat_map(|(_, units)| units).chain(self.iter_units(operand)).collect();
            self.last_writes.insert(reg, (inst, units));
        }
    }

    /// Rejects a read of units outside the last write, because a regalloc2 register holds only one value.
    fn check_read_units(&self, operand: &Operand, variable: Variable) -> Result<(), AllocError> {
        match variable {
            Variable::Fixed(peer)
                if operand
                    .reg
                    .as_physical()
                    .is_some_and(|reg| self.registers.is_wider_than_move(reg, peer)) =>
            {
                fail_unsupported("regalloc2 would move only part of a register that is wider than any value")
            }
            Variable::Fixed(reg)
                if self
                    .last_writes
                    .get(&reg)
                    .is_some_and(|(_, units)| self.iter_units(operand).any(|u| !units.contains(&u))) =>
            {
                fail_unsupported("regalloc2 cannot keep separate values in the parts of a register")
            }
            _ => Ok(()),
        }
    }
}
