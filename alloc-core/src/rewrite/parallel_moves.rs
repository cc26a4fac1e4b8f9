//! Turns the moves of all split values into the allocation's edit list.
//!
//! Moves are generated one value at a time, but all moves at one [`MovePoint`] form a parallel move. One
//! sort groups them by point and, within a point, puts spills first, then copies, then reloads and
//! rematerializations. Only the copies can conflict with each other; [`ParallelCopy`] orders them. Moves
//! with equal keys keep their order of creation, so the result is deterministic.

use super::assigned_segments::AssignedSegments;
use super::flags;
use super::moves::{Move, MoveKind, MovePoint};
use super::parallel_copy::{CopyEmitter, ParallelCopy, RegCopy};
use super::slot_sharing::SlotAllocator;
use crate::analysis::intervals::LiveIntervals;
use crate::ir::{Edit, EditKind, InstId, SlotId, VReg};
use crate::regalloc::Assignment;
use crate::target::{ClassId, LaneMask, PReg};

const INDEX_BITS: u32 = u64::BITS - Move::SORT_KEY_BITS;

/// Sequences parallel moves.
#[derive(Debug, Default)]
pub(super) struct MoveSequencer {
    /// For each move, its sort key above `INDEX_BITS` and its index below.
    sort_keys: Vec<u64>,
    parallel_copy: ParallelCopy,
}

impl MoveSequencer {
    /// Appends the edits for `moves` to `edits`, sorted by insert point.
    pub fn emit_edits(
        &mut self,
        assignment: &Assignment,
        assigned: &AssignedSegments,
        moves: &[Move],
        slots: &mut SlotAllocator,
        edits: &mut Vec<Edit>,
    ) {
        assert!((moves.len() as u64) < 1 << INDEX_BITS, "{} moves exceed the sort key's index", moves.len());
        self.sort_keys.clear();
        self.sort_keys.extend(
            moves
                .iter()
                .enumerate()
                .map(|(index, entry)| entry.compute_sort_key() << INDEX_BITS | index as u64),
        );
        self.sort_keys.sort_unstable();
        edits.reserve(moves.len());
        let target = assignment.analyses.target;
        let mut emitter =
            EditEmitter { assignment, assigned, at: MovePoint::after_inst(InstId::new(0)), slots, edits };
        for (position, &key) in self.sort_keys.iter().enumerate() {
            let Move { at, vreg, kind } = moves[(key % (1 << INDEX_BITS)) as usize];
            emitter.at = at;
            match kind {
                MoveKind::Spill { from } => emitter.emit_spill(vreg, from),
                MoveKind::Reload { to } => emitter.emit_reload(vreg, to),
                MoveKind::Remat { def, to } => emitter.emit_remat(vreg, def, to),
                MoveKind::Copy { from, to } => {
                    self.parallel_copy.add_copy(RegCopy { vreg, from, to });
                    let next_key = self.sort_keys.get(position + 1);
                    if next_key.is_none_or(|next_key| next_key >> INDEX_BITS != key >> INDEX_BITS) {
                        self.parallel_copy.emit_copies(target, &mut emitter);
                    }
                }
            }
        }
        debug_assert!(edits.is_sorted_by_key(|edit| edit.insert_point));
    }
}

/// Appends edits for the parallel move `at`.
struct EditEmitter<'a, 'b> {
    assignment: &'a Assignment<'b>,
    assigned: &'a AssignedSegments,
    at: MovePoint,
    slots: &'a mut SlotAllocator,
    edits: &'a mut Vec<Edit>,
}

impl EditEmitter<'_, '_> {
    fn emit_remat(&mut self, vreg: VReg, inst: InstId, to: PReg) {
        let function = self.assignment.analyses.function;
        let is_chain = self.assignment.find_trivial_remat_def(vreg).is_some();
        if is_chain && let Some((input, def)) = self.assignment.find_previous_in_chain(inst) {
            self.emit_remat(input, def, to);
        }
        let get_input_reg = |input| {
            if is_chain {
                return to;
            }
            let reg = self.assigned.find_reg_at(self.assignment, input, self.at.before);
            reg.expect("a rematerialization is selected only where its operands are in registers")
        };
        let inputs = self.assignment.iter_remat_inputs(inst).map(get_input_reg).collect();
        let flag_safe = flags::would_clobber(function, inst, self.at.insert_point);
        self.push_edit(vreg, EditKind::Remat { inst, to, inputs, flag_safe });
    }
}

impl CopyEmitter for EditEmitter<'_, '_> {
    fn get_class(&self, vreg: VReg) -> ClassId {
        self.assignment.intervals[LiveIntervals::root(vreg)].class
    }

    /// Callee-saved registers are excluded, because using one may add a save and a restore.
    fn find_scratch(&self, class: ClassId, filter: impl Fn(PReg) -> bool) -> Option<PReg> {
        let (target, matrix) = (self.assignment.analyses.target, &self.assignment.matrix);
        let order = target.order(class);
        (order.all & !order.callee_saved).iter().map(|index| order.reg(index)).find(|&reg| {
            matrix.is_free_at(target, reg, self.at.before)
                && matrix.is_free_at(target, reg, self.at.after)
                && filter(reg)
        })
    }

    fn get_live_lanes(&self, vreg: VReg) -> LaneMask {
        self.assignment.intervals.live_lanes(vreg, self.at.after)
    }

    fn get_slot(&mut self, vreg: VReg) -> SlotId {
        self.slots.get_slot(vreg)
    }

    fn push_edit(&mut self, vreg: VReg, kind: EditKind) {
        self.edits.push(Edit { insert_point: self.at.insert_point, vreg, kind });
    }
}
