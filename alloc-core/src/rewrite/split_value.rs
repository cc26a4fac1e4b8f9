//! The first stage for each split or spilled virtual register: a scan of its defs and uses.
//!
//! An operand that a block segment covers gets that segment's register, and sets the segment's local
//! dataflow facts: whether it reads the incoming value, and which def reaches its end. Any other operand
//! must be one that the spiller exempted from needing a register: a folded operand gets the spill slot, a
//! copy of a constant becomes the constant's def, and a def that nothing reads is deleted.

use std::hint::select_unpredictable;

use super::block_segments::{BlockSegments, MEMORY, SegmentId, ValueOrigin};
use super::flags;
use super::slot_sharing::SlotAllocator;
use crate::analysis::intervals::{LiveIntervals, Use, UseFlags};
use crate::ir::{
    Allocation, Function, InsertPoint, InstDisposition, InstId, Location, OperandId, Point, VReg,
};
use crate::regalloc::{AssignedSegment, Assignment, Decision, Event};
use crate::util::ids;

/// The number of operands that [`SplitValue::set_operand_locations`] visits without a branch.
const UNROLLED_OPERANDS: usize = 3;

/// The virtual register that is being rewritten. The buffers are reused for each in turn.
#[derive(Debug, Default)]
pub(super) struct SplitValue {
    pub vreg: VReg,
    pub segments: BlockSegments,
    /// The segment with the last def in layout order, not counting implicit defs, or [`MEMORY`].
    pub last_def_segment: SegmentId,
    /// The def that replaces every reload. A value that has one needs no spill slot.
    pub trivial_remat: Option<InstId>,
    /// The def that replaces a reload wherever its operands are available.
    pub remat_with_operands: Option<InstId>,
    pub has_folded_read: bool,
    pub has_folded_write: bool,
    /// The total frequency of the folded reads.
    pub folded_read_frequency: f32,
    /// The defs to delete, accumulated over all virtual registers of the function.
    pub dead_defs: Vec<InstId>,
    /// The uses that no segment covers. They are deferred to keep the loop over all uses small.
    memory_uses: Vec<Use>,
}

impl SplitValue {
    /// Builds the block segments of `vreg` from `assigned`, and sets the locations of its operands.
    pub fn analyze_uses(
        &mut self,
        assignment: &mut Assignment,
        vreg: VReg,
        assigned: &[AssignedSegment],
        slots: &mut SlotAllocator,
        allocation: &mut Allocation,
    ) {
        let function = assignment.analyses.function;
        (self.vreg, self.trivial_remat) = (vreg, assignment.find_remat(vreg).map(|(def, _)| def));
        self.remat_with_operands = assignment.find_remat_def_with_operands(vreg);
        (self.last_def_segment, self.folded_read_frequency) = (MEMORY, 0.0);
        (self.has_folded_read, self.has_folded_write) = (false, false);
        self.segments.build(function, assigned);
        for site in assignment.intervals.uses(LiveIntervals::root(vreg)) {
            match self.segments.find_covering(site.block, site.span().start) {
                MEMORY => self.memory_uses.push(*site),
                id => self.rewrite_register_use(function, id, site, allocation),
            }
        }
        for index in 0..self.memory_uses.len() {
            let site = self.memory_uses[index];
            self.rewrite_memory_use(assignment, &site, slots, allocation);
        }
        self.memory_uses.clear();
        self.segments.detach_blocked_edges(function);
    }

    /// Branch-free, because reads and writes alternate unpredictably.
    #[inline]
    fn rewrite_register_use(
        &mut self,
        function: &Function,
        id: SegmentId,
        site: &Use,
        allocation: &mut Allocation,
    ) {
        self.set_operand_locations(
            function,
            site.inst,
            Location::Reg(self.segments.list[id].reg),
            allocation,
        );
        let segment = &mut self.segments.list[id];
        segment.is_start_demanded |= site.reads() & (segment.origin == ValueOrigin::Incoming);
        segment.is_end_demanded = !site.writes() & (segment.is_end_demanded | site.reads());
        let is_implicit_def = site.flags & (UseFlags::UNDEFINES | UseFlags::READS) == UseFlags::UNDEFINES;
        let def_origin = select_unpredictable(is_implicit_def, ValueOrigin::Undefined, ValueOrigin::Def);
        segment.origin = select_unpredictable(site.writes(), def_origin, segment.origin);
        segment.def = select_unpredictable(site.writes(), site.inst, segment.def);
        self.last_def_segment =
            select_unpredictable(site.writes() & !is_implicit_def, id, self.last_def_segment);
    }

    fn rewrite_memory_use(
        &mut self,
        assignment: &mut Assignment,
        site: &Use,
        slots: &mut SlotAllocator,
        allocation: &mut Allocation,
    ) {
        let (function, inst) = (assignment.analyses.function, site.inst);
        if self.trivial_remat == Some(inst) || site.flags.contains(UseFlags::UNDEFINES) && !site.reads() {
            self.add_dead_def(assignment, inst);
        } else if assignment.map.folded(inst) != Some(self.vreg) && !assignment.is_stack_map_use(site) {
            // The allocator neither assigned nor folded this use. It keeps `Location::Nowhere`, which the
            // checker reports with the instruction.
        } else if let Some(def) = self.trivial_remat {
            self.set_operand_locations(function, inst, Location::Remat(def), allocation);
            if flags::would_clobber(function, def, InsertPoint::After(inst - 1)) {
                allocation.dispositions[inst] = InstDisposition::FlagSafe;
            }
            self.record_decision(
                assignment,
                Decision::Rematerialized,
                inst.early(),
                "the def replaces a copy",
            );
        } else {
            let slot = slots.get_folded_slot(self.vreg, inst);
            self.set_operand_locations(function, inst, Location::Slot(slot), allocation);
            self.has_folded_read |= site.reads();
            self.has_folded_write |= site.writes();
            self.folded_read_frequency += if site.reads() { site.frequency } else { 0.0 };
            self.record_decision(
                assignment,
                Decision::Folded,
                inst.early(),
                "the instruction has a memory form",
            );
        }
    }

    /// Sets every operand of `inst` that names the value to `location`.
    #[inline]
    fn set_operand_locations(
        &self,
        function: &Function,
        inst: InstId,
        location: Location,
        allocation: &mut Allocation,
    ) {
        let operands = function.operand_ids(inst);
        let mut visit_operand = |operand: OperandId| {
            let names_value = function.all_operands()[operand].reg == self.vreg.into();
            let entry = &mut allocation.locations[operand];
            *entry = select_unpredictable(names_value, location, *entry);
        };
        // The operand count mispredicts as a loop bound, so a short instruction repeats its last operand.
        (0..UNROLLED_OPERANDS)
            .for_each(|index| visit_operand((operands.start + index).min(operands.end - 1)));
        ids(operands.start + UNROLLED_OPERANDS..operands.end).for_each(visit_operand);
    }

    /// Schedules `def` for deletion.
    pub fn add_dead_def(&mut self, assignment: &mut Assignment, def: InstId) {
        self.dead_defs.push(def);
        self.record_decision(assignment, Decision::DeadDefRemoved, def.late(), "no use reads this def");
    }

    /// Counts `decision`, and traces it at `point` with `reason`.
    pub fn record_decision(
        &self,
        assignment: &mut Assignment,
        decision: Decision,
        point: Point,
        reason: &str,
    ) {
        assignment.recorder.record(decision, |decision| Event {
            decision,
            vreg: self.vreg,
            span: point..point + 1,
            reg: None,
            other: None,
            reason: reason.into(),
        });
    }
}
