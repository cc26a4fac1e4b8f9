//! The spill-everywhere allocator, which proves that a function has an allocation.
//!
//! Each virtual register has its own stack slot, is reloaded before every use and is spilled after every
//! definition. Instructions are therefore independent, apart from the live physical registers, which a
//! backward scan of each block tracks. It shares no analysis with the real allocators, so the fuzzer can use
//! it as an oracle. It folds only stack map operands and does not rematerialize, so it is incomplete.

use alloc_core::{
    Allocation, BlockId, EdgeId, Edit, EditKind, Function, IndexVec, InsertPoint, InstDisposition, InstFlags,
    InstId, Location, Operand, OperandFlags, PReg, Slot, SlotId, VReg, ids,
};

use indexmap::IndexSet;

use crate::inst_assignment::{self, LiveRegisters, OperandAssignment};

/// Allocates `function` by keeping each value in its own stack slot between instructions.
///
/// It succeeds on every generated function. On others it can fail although an allocation exists, and returns
/// the instruction whose operands have no register assignment.
pub fn spill_all(function: &Function) -> Result<Allocation, InstId> {
    let slots = function.vreg_classes().iter().map(|&class| {
        let class = function.target().class(class);
        Slot { size: class.spill_size, align: class.spill_align, scalable: class.scalable }
    });
    let fixed = function.all_operands().iter().map(|operand| operand.reg.as_physical());
    let allocation = Allocation {
        locations: fixed.map(|reg| reg.map_or(Location::Nowhere, Location::Reg)).collect(),
        dispositions: IndexVec::from_vec(vec![InstDisposition::Kept; function.insts().len()]),
        edits: Vec::new(),
        slots: slots.collect(),
        ..Allocation::default()
    };
    if function.target().spec().has_locals {
        return Ok(assign_distinct_locals(function, allocation));
    }
    let mut spiller = Spiller { function, allocation };
    function.blocks().indices().try_for_each(|block| spiller.allocate_block(block))?;
    // At each insert point, the previous instruction's spills must precede the next one's reloads.
    spiller
        .allocation
        .edits
        .sort_by_key(|edit| (edit.insert_point, matches!(edit.kind, EditKind::Reload { .. })));
    Ok(spiller.allocation)
}

/// Assigns each value its own local, starting with the parameters. Locals are represented as slots.
fn assign_distinct_locals(function: &Function, allocation: Allocation) -> Allocation {
    let order: IndexSet<VReg> =
        function.parameters.iter().copied().chain(function.vreg_classes().indices()).collect();
    let locals =
        function.all_operands().iter().filter_map(|operand| order.get_index_of(&operand.reg.as_virtual()?));
    Allocation {
        locations: locals.map(|local| Location::Slot(SlotId::new(local))).collect(),
        slots: order.iter().map(|vreg| allocation.slots[SlotId::new(vreg.index())]).collect(),
        ..allocation
    }
}

struct Spiller<'a> {
    function: &'a Function,
    allocation: Allocation,
}

impl Spiller<'_> {
    fn allocate_block(&mut self, block: BlockId) -> Result<(), InstId> {
        let function = self.function;
        let mut live: Vec<PReg> =
            function.succs(block).flat_map(|succ| function.live_ins(succ)).copied().collect();
        live.sort_unstable();
        live.dedup();
        for inst in ids(function.blocks()[block].insts.clone()).skip(1).rev() {
            let after = live.clone();
            self.step_backward(inst, &mut live);
            let live_registers = LiveRegisters { before: &live, after: &after };
            let operands = self.fold_stack_map(inst);
            let assignments = inst_assignment::find_assignment(
                function.target(),
                function.vreg_classes(),
                &operands,
                live_registers,
            );
            assignments
                .ok_or(inst)?
                .into_iter()
                .for_each(|assignment| self.apply_assignment(inst, assignment));
        }
        Ok(())
    }

    /// Folds the operands that a stack map records into their slots. Returns the operands that need
    /// registers.
    fn fold_stack_map(&mut self, inst: InstId) -> Vec<Operand> {
        let is_stack_map = self.function.insts()[inst].flags.contains(InstFlags::STACK_MAP);
        let mut unfolded = Vec::new();
        for (id, &operand) in ids(self.function.operand_ids(inst)).zip(self.function.operands(inst)) {
            match operand.reg.as_virtual() {
                Some(vreg) if is_stack_map && operand.flags.contains(OperandFlags::FOLDABLE) => {
                    self.allocation.locations[id] = Location::Slot(SlotId::new(vreg.index()));
                }
                _ => unfolded.push(operand),
            }
        }
        unfolded
    }

    /// Updates `live` from the physical registers that are live after `inst` to those live before it.
    fn step_backward(&self, inst: InstId, live: &mut Vec<PReg>) {
        let (target, operands) = (self.function.target(), self.function.operands(inst));
        for written in operands.iter().filter(|def| def.is_def()).filter_map(|def| def.reg.as_physical()) {
            let parts = &target.register(written).sub_registers;
            live.retain(|&reg| reg != written && parts.iter().all(|&(_, part)| part != reg));
        }
        if let Some(mask) = self.function.insts()[inst].call_mask {
            live.retain(|&reg| target.preserves(mask, reg));
        }
        for read in operands.iter().filter(|read| read.is_read()).filter_map(|read| read.reg.as_physical()) {
            if !live.contains(&read) {
                live.push(read);
            }
        }
    }

    fn apply_assignment(&mut self, inst: InstId, OperandAssignment { vreg, reg, .. }: OperandAssignment) {
        let function = self.function;
        let (mut reads, mut writes) = (false, false);
        for id in ids(function.operand_ids(inst)) {
            let operand = function.all_operands()[id];
            if operand.reg == vreg.into() {
                self.allocation.locations[id] = Location::Reg(reg);
                reads |= operand.is_read() || operand.is_partial_def();
                writes |= operand.is_def();
            }
        }
        let slot = SlotId::new(vreg.index());
        if reads {
            self.insert_edit(InsertPoint::After(inst - 1), vreg, EditKind::Reload { from: slot, to: reg });
        }
        for insert_point in self.find_spill_points(inst).into_iter().filter(|_| writes) {
            self.insert_edit(insert_point, vreg, EditKind::Spill { from: reg, to: slot });
        }
    }

    /// Returns where to spill a result of `inst`. An unsplittable edge to a join block has no insert point;
    /// in a valid function no result is live across it.
    fn find_spill_points(&self, inst: InstId) -> Vec<InsertPoint> {
        let function = self.function;
        if !function.insts()[inst].is_terminator() {
            return vec![InsertPoint::After(inst)];
        }
        let insert_point = |id: EdgeId| match function.edges()[id] {
            edge if edge.splittable => Some(InsertPoint::Edge(id)),
            edge => (function.pred_edges(edge.to).len() == 1)
                .then(|| InsertPoint::After(function.blocks()[edge.to].label())),
        };
        function.succ_edges(function.block_of(inst)).filter_map(insert_point).collect()
    }

    fn insert_edit(&mut self, insert_point: InsertPoint, vreg: VReg, kind: EditKind) {
        self.allocation.edits.push(Edit { insert_point, vreg, kind });
    }
}
