//! The rewriter: turns a finished [`Assignment`] into an [`Allocation`].
//!
//! An allocator says only which register holds a value over which program points. The rewriter derives
//! every copy, spill, reload and rematerialization from that. A virtual register with one register for its
//! whole live range needs only its operands set. Each of the others goes through these stages:
//!
//! 1. [`split_value`] cuts its assigned segments into [`block_segments`], and sets its operands.
//! 2. [`demand`] finds the segments that are read, and the transfers that supply them.
//! 3. [`redundant_reloads`] optionally removes reloads of a value that is still in a register.
//! 4. [`store_placement`] places the stores, if anything reads the spill slot.
//! 5. [`transfers`] lowers each transfer to a copy, a reload or a rematerialization.
//!
//! Then, once per function, [`parallel_moves`] orders the moves that share a point, [`slot_sharing`] merges
//! spill slots, and dead defs and identity copies are deleted. The rewriter never changes which register
//! a use reads, and it does not verify the assignment: that is the checker's job.

mod assigned_segments;
mod block_segments;
mod demand;
mod flags;
mod locals;
mod moves;
mod parallel_copy;
mod parallel_moves;
mod redundant_reloads;
mod slot_sharing;
mod split_value;
mod store_placement;
mod transfers;

use std::hint::select_unpredictable;

use oxc_index::IndexVec;

pub(crate) use locals::pack_locals;

/// The parts of the rewriter that an allocator can use to build an [`Allocation`] itself.
pub mod lowering {
    pub use super::flags::would_clobber;
    pub use super::parallel_copy::{CopyEmitter, ParallelCopy, RegCopy};
    pub use super::slot_sharing::SlotAllocator;
}

use crate::analysis::intervals::{IntervalId, LiveIntervals};
use crate::ir::{
    Allocation, InstDisposition, InstId, Location, Operand, OperandFlags, OperandId, Point, VReg,
};
use crate::regalloc::{AssignedSegment, Assignment, TracedSegment};
use crate::target::{PReg, SubRegIdx};
use crate::util::ids;

/// The rewriter's stages, and the buffers that it reuses between functions.
#[derive(Default)]
pub(crate) struct Rewriter {
    /// The location of each physical register, then that of each virtual register that was not split.
    unsplit_locations: Vec<Location>,
    /// The number of leading entries of `unsplit_locations` that are physical registers.
    preg_count: usize,
    assigned: assigned_segments::AssignedSegments,
    /// The split and spilled virtual registers, each with whether its rematerialization reads operands.
    split_vregs: Vec<(VReg, bool)>,
    /// The virtual registers that rematerializations read, each with the point of the read.
    remat_reads: Vec<(VReg, Point)>,
    value: split_value::SplitValue,
    demand: demand::DemandAnalysis,
    reload_eliminator: redundant_reloads::RedundantReloadEliminator,
    store_placer: store_placement::StorePlacer,
    moves: Vec<moves::Move>,
    sequencer: parallel_moves::MoveSequencer,
    slots: slot_sharing::SlotAllocator,
}

impl Rewriter {
    /// Derives the allocation, without debug locations, from `assignment`.
    pub(crate) fn build_allocation(&mut self, assignment: &mut Assignment) -> Allocation {
        assignment.merge_segments();
        let function = assignment.analyses.function;
        let mut allocation = Allocation {
            locations: self.compute_unsplit_locations(assignment),
            dispositions: IndexVec::from_vec(vec![InstDisposition::Kept; function.insts().len()]),
            ..Allocation::default()
        };
        self.slots.reset(function);
        self.value.segments.reset(function);
        self.moves.clear();
        self.assigned.collect_segments(assignment);

        self.split_vregs.clear();
        for root in assignment.intervals.roots().filter(|&root| assignment.map.reg(root).is_none()) {
            let vreg = assignment.intervals[root].vreg;
            self.assigned.sort_segments(vreg);
            self.split_vregs.push((vreg, assignment.find_remat_def_with_operands(vreg).is_some()));
        }
        // A rematerialization adds reads of its operands, so such values are rewritten before the others.
        self.remat_reads.clear();
        for has_remat_operands in [true, false] {
            for index in 0..self.split_vregs.len() {
                if self.split_vregs[index].1 == has_remat_operands {
                    self.rewrite_split_value(assignment, self.split_vregs[index], &mut allocation);
                }
            }
            self.remat_reads.sort_unstable();
        }

        self.reload_eliminator.commit_retained_segments(assignment);
        self.sequencer.emit_edits(
            assignment,
            &self.assigned,
            &self.moves,
            &mut self.slots,
            &mut allocation.edits,
        );
        let get_span = |vreg| assignment.intervals.span(LiveIntervals::root(vreg));
        self.slots.share_slots(function, get_span, &mut allocation);
        for inst in self.value.dead_defs.drain(..) {
            delete_def(assignment, inst, &mut allocation);
            delete_unread_chain(assignment, inst, &mut allocation);
        }
        delete_identity_copies(assignment, &mut allocation);
        trace_assigned_segments(assignment);
        allocation
    }

    /// Sets the operands of `vreg`, and appends its moves to `self.moves`.
    fn rewrite_split_value(
        &mut self,
        assignment: &mut Assignment,
        (vreg, has_remat_operands): (VReg, bool),
        allocation: &mut Allocation,
    ) {
        let Self { assigned, value, demand, moves, remat_reads, .. } = self;
        value.analyze_uses(assignment, vreg, assigned.get_segments(vreg), &mut self.slots, allocation);
        demand.reset(value);
        if !has_remat_operands {
            let reads = &remat_reads[remat_reads.partition_point(|&(input, _)| input < vreg)..];
            for &(_, point) in reads.iter().take_while(|&&(input, _)| input == vreg) {
                demand.demand_at(assignment.analyses.function, &mut value.segments, point);
            }
        }
        demand.propagate_demand(assignment.analyses, &mut value.segments);
        if assignment.spill_options.reuse_leftovers {
            self.reload_eliminator.eliminate_reloads(assignment, value, &mut demand.transfers);
        }
        if transfers::is_slot_read(assignment, assigned, value, &demand.transfers) {
            self.store_placer.place_stores(assignment, value, demand, moves);
        }
        transfers::lower_transfers(assignment, assigned, value, &demand.transfers, moves, remat_reads);
    }

    /// The location of every operand, with [`Location::Nowhere`] for those of split and spilled values.
    fn compute_unsplit_locations(&mut self, assignment: &Assignment) -> IndexVec<OperandId, Location> {
        let (function, target) = (assignment.analyses.function, assignment.analyses.target);
        let get_vreg_location =
            |vreg| assignment.map.reg(LiveIntervals::root(vreg)).map_or(Location::Nowhere, Location::Reg);
        // One table serves both kinds of operand. Its physical prefix is kept from function to function.
        let (table, preg_count) = (&mut self.unsplit_locations, target.spec().registers.len());
        table.truncate(self.preg_count.min(preg_count));
        table.extend(ids(PReg::new(table.len())..PReg::new(preg_count)).map(Location::Reg));
        self.preg_count = preg_count;
        table.extend(function.vreg_classes().indices().map(get_vreg_location));
        let get_operand_location = |operand: &Operand| {
            let index = operand.reg.as_virtual().map_or_else(
                || operand.reg.as_physical().unwrap_or_default().index(),
                |vreg| preg_count + vreg.index(),
            );
            // An undef use is in no interval, and may name any register of its class.
            let is_undef_use =
                operand.flags & (OperandFlags::DEF | OperandFlags::UNDEF) == OperandFlags::UNDEF;
            if is_undef_use && table[index] == Location::Nowhere {
                return Location::Reg(target.order(operand.class).reg(0));
            }
            table[index]
        };
        function.all_operands().iter().map(get_operand_location).collect()
    }
}

fn delete_def(assignment: &Assignment, inst: InstId, allocation: &mut Allocation) {
    let function = assignment.analyses.function;
    allocation.dispositions[inst] = InstDisposition::Deleted;
    for operand in ids(function.operand_ids(inst)) {
        if function.all_operands()[operand].reg.as_virtual().is_some() {
            allocation.locations[operand] = Location::Nowhere;
        }
    }
}

/// Deletes the defs of the constants that only the deleted instruction `inst` read.
fn delete_unread_chain(assignment: &Assignment, mut inst: InstId, allocation: &mut Allocation) {
    let result = assignment.analyses.function.operands(inst)[0].reg.as_virtual();
    if result.and_then(|vreg| assignment.find_trivial_remat_def(vreg)) != Some(inst) {
        return;
    }
    // An input with no register of its own has had its def deleted, or has moves that read it.
    while let Some((input, def)) = assignment.find_previous_in_chain(inst)
        && assignment.map.reg(LiveIntervals::root(input)).is_some()
        && assignment.intervals.uses(LiveIntervals::root(input)).len() == 2
    {
        delete_def(assignment, def, allocation);
        inst = def;
    }
}

fn delete_identity_copies(assignment: &Assignment, allocation: &mut Allocation) {
    let (function, target) = (assignment.analyses.function, assignment.analyses.target);
    for &inst in assignment.intervals.copies() {
        let first = function.operand_ids(inst).start;
        let (def, source) = (&function.all_operands()[first], &function.all_operands()[first + 1]);
        let (Location::Reg(to), Location::Reg(from)) =
            (allocation.locations[first], allocation.locations[first + 1])
        else {
            continue;
        };
        let is_identity = if def.sub == SubRegIdx::WHOLE && source.sub == SubRegIdx::WHOLE {
            to == from
        } else {
            target.sub_reg(to, def.sub) == target.sub_reg(from, source.sub)
        };
        allocation.dispositions[inst] =
            select_unpredictable(is_identity, InstDisposition::Deleted, allocation.dispositions[inst]);
    }
}

/// Adds the final assignment to the trace, if one is kept.
fn trace_assigned_segments(assignment: &mut Assignment) {
    let Some(trace) = &mut assignment.recorder.trace else { return };
    for (id, reg) in assignment.map.assigned(IntervalId::new(0)) {
        let vreg = assignment.intervals[id].vreg;
        let segments = assignment.intervals.segments(id).iter();
        trace.assigned_segments.extend(segments.map(|segment| TracedSegment {
            vreg,
            span: segment.start..segment.end,
            reg,
        }));
    }
    trace.assigned_segments.extend(assignment.map.segments().iter().map(
        |&AssignedSegment { vreg, segment, reg }| TracedSegment {
            vreg,
            span: segment.start..segment.end,
            reg,
        },
    ));
}
