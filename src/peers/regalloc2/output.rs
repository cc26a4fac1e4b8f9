//! Translates regalloc2's output into an allocation of the original function.

use alloc_core::{
    AllocError, Allocation, ClassId, Edit, EditKind, Function, InsertPoint, InstDisposition, InstId,
    InstKind, LaneMask, Location, Operand, OperandFlags, Slot, SlotId, ids,
};
use regalloc2::{self as ra2, InstOrEdit};

use super::fail_unsupported;
use super::operands::PendingInst;
use super::program::Program;
use super::registers::RegisterMap;

pub struct OutputReader<'a> {
    function: &'a Function,
    registers: &'a RegisterMap<'a>,
    allocation: Allocation,
}

impl<'a> OutputReader<'a> {
    pub fn read(
        function: &'a Function,
        registers: &'a RegisterMap,
        program: &Program,
        output: &ra2::Output,
    ) -> Result<Allocation, AllocError> {
        let fixed = |operand: &Operand| operand.reg.as_physical().map_or(Location::Nowhere, Location::Reg);
        let allocation = Allocation {
            locations: function.all_operands().iter().map(fixed).collect(),
            dispositions: function.insts().iter().map(|_| InstDisposition::Kept).collect(),
            edits: Vec::new(),
            debug: Default::default(),
            slots: (0..output.num_spillslots).map(|_| Slot { size: 1, align: 1, scalable: false }).collect(),
        };
        let mut reader = Self { function, registers, allocation };
        for (index, block) in program.blocks.iter().enumerate() {
            // Moves precede any coalesced copies, while a narrow value is still known to be narrow.
            let first = program.insts[block.insts.start].pending_inst.previous;
            let mut previous = function.blocks()[function.block_of(first)].label();
            for item in output.block_insts_and_edits(program, ra2::Block::new(index)) {
                match item {
                    InstOrEdit::Inst(inst) => {
                        let pending_inst = &program.insts[inst.index()].pending_inst;
                        reader.assign_operands(pending_inst, output.inst_allocs(inst));
                        previous = pending_inst.inst;
                    }
                    InstOrEdit::Edit(&ra2::Edit::Move { from, to }) => {
                        reader.add_move(
                            block.edge.map_or(InsertPoint::After(previous), InsertPoint::Edge),
                            from,
                            to,
                        )?;
                    }
                }
            }
        }
        program
            .coalesced_copies
            .iter()
            .for_each(|&copy| reader.allocation.dispositions[copy] = InstDisposition::Deleted);
        program
            .insts
            .iter()
            .filter(|inst| inst.pending_inst.inst != inst.pending_inst.previous)
            .for_each(|inst| reader.complete_inst(inst.pending_inst.inst));
        reader.allocation.edits.sort_by_key(|edit| edit.insert_point);
        Ok(reader.allocation)
    }

    fn assign_operands(&mut self, pending_inst: &PendingInst, assignments: &[ra2::Allocation]) {
        for (id, &assigned) in pending_inst
            .operands
            .iter()
            .zip(assignments)
            .filter_map(|(pending, assigned)| Some((pending.origin?, assigned)))
        {
            let operand = &self.function.all_operands()[id];
            if operand.reg.as_virtual().is_some() {
                self.allocation.locations[id] = self.convert_location(assigned, operand.class);
            }
        }
    }

    fn convert_location(&mut self, assigned: ra2::Allocation, class: ClassId) -> Location {
        if let Some(reg) = assigned.as_reg() {
            return Location::Reg(self.registers.to_class_member(reg, class));
        }
        let (id, class) = (SlotId::new(assigned.index()), self.function.target().class(class));
        let slot = &mut self.allocation.slots[id];
        (slot.size, slot.align) = (slot.size.max(class.spill_size), slot.align.max(class.spill_align));
        Location::Slot(id)
    }

    /// Adds a move as an edit. regalloc2 does not identify the moved value, so the whole register is moved.
    fn add_move(
        &mut self,
        insert_point: InsertPoint,
        from: ra2::Allocation,
        to: ra2::Allocation,
    ) -> Result<(), AllocError> {
        let reg = from.as_reg().or(to.as_reg()).expect("regalloc2 never moves from slot to slot");
        let (vreg, class) = self.registers.get_largest(reg.class());
        let kind = match (self.convert_location(from, class), self.convert_location(to, class)) {
            (Location::Reg(from), Location::Reg(to)) if from != to => {
                EditKind::Copy { from, to, lanes: LaneMask::ALL }
            }
            (Location::Reg(from), Location::Slot(to)) => EditKind::Spill { from, to },
            (Location::Slot(from), Location::Reg(to)) => EditKind::Reload { from, to },
            _ => return Ok(()),
        };
        let is_insertable = match insert_point {
            InsertPoint::Edge(edge) => self.function.edges()[edge].splittable,
            InsertPoint::After(inst) => !self.function.insts()[inst].is_terminator(),
        };
        if !is_insertable {
            return fail_unsupported("regalloc2 puts moves on an edge that cannot be split");
        }
        self.allocation.edits.push(Edit { insert_point, vreg, kind });
        Ok(())
    }

    /// Assigns the operands of `inst` that regalloc2 did not see, and deletes `inst` if it is an identity
    /// copy.
    fn complete_inst(&mut self, inst: InstId) {
        let (target, range) = (self.function.target(), self.function.operand_ids(inst));
        let operands = self.function.operands(inst);
        for (id, operand) in ids(range.clone()).zip(operands) {
            let assigned = || operands.iter().zip(&self.allocation.locations[range.clone()]);
            if self.allocation.locations[id] == Location::Nowhere {
                let shares = operand.is_def() || operand.flags.contains(OperandFlags::TIED);
                let def = assigned().find(|&(other, &location)| {
                    other.reg == operand.reg && other.is_def() && location != Location::Nowhere
                });
                let is_clear = |&reg: &_| {
                    assigned().all(|(other, &location)| {
                        !other.flags.contains(OperandFlags::EARLY_CLOBBER)
                            || !matches!(location, Location::Reg(taken) if target.overlap(taken, reg))
                    })
                };
                let any =
                    target.order(operand.class).regs().iter().copied().find(is_clear).map(Location::Reg);
                self.allocation.locations[id] = def
                    .filter(|_| shares)
                    .map(|(_, &location)| location)
                    .or(any)
                    .unwrap_or(Location::Nowhere);
            }
        }
        if let (InstKind::Copy, [to, from], &[Location::Reg(a), Location::Reg(b)]) =
            (self.function.insts()[inst].kind, operands, &self.allocation.locations[range].raw)
            && target.sub_reg(a, to.sub) == target.sub_reg(b, from.sub)
        {
            self.allocation.dispositions[inst] = InstDisposition::Deleted;
        }
    }
}
