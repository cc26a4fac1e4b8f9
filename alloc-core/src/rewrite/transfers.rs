//! Lowers the transfers of a split value to copies, reloads and rematerializations.
//!
//! A transfer between registers is a copy. A transfer from memory is a rematerialization if the value's
//! def is trivially rematerializable, or if its operands are available in registers at that point, and a
//! reload otherwise. No live range is extended to make an operand available.

use super::assigned_segments::AssignedSegments;
use super::demand::Transfer;
use super::moves::{Move, MoveKind, MovePoint};
use super::split_value::SplitValue;
use crate::analysis::intervals::{LiveIntervals, covers};
use crate::ir::{InstId, Point, VReg};
use crate::regalloc::{Assignment, Decision};
use crate::target::PReg;

/// Whether a reload or a folded operand reads the spill slot of `value`, so that it must be stored.
pub(super) fn is_slot_read(
    assignment: &Assignment,
    assigned: &AssignedSegments,
    value: &SplitValue,
    transfers: &[Transfer],
) -> bool {
    let is_reload = |&Transfer { at, from, to }: &Transfer| {
        from.is_none() && select_remat_def(assignment, assigned, value, at, to).is_none()
    };
    value.trivial_remat.is_none() && (value.has_folded_read || transfers.iter().any(is_reload))
}

/// Appends a move for each of `transfers` to `moves`, and each operand that a rematerialization reads,
/// with the point of the read, to `remat_reads`.
pub(super) fn lower_transfers(
    assignment: &mut Assignment,
    assigned: &AssignedSegments,
    value: &mut SplitValue,
    transfers: &[Transfer],
    moves: &mut Vec<Move>,
    remat_reads: &mut Vec<(VReg, Point)>,
) {
    for &Transfer { at, from, to } in transfers {
        let kind = if let Some(from) = from {
            MoveKind::Copy { from, to }
        } else if let Some(def) = select_remat_def(assignment, assigned, value, at, to) {
            if value.trivial_remat.is_none() {
                remat_reads.extend(assignment.iter_remat_inputs(def).map(|input| (input, at.before)));
            }
            value.record_decision(assignment, Decision::Rematerialized, at.after, "cheaper than a reload");
            MoveKind::Remat { def, to }
        } else {
            MoveKind::Reload { to }
        };
        moves.push(Move { at, vreg: value.vreg, kind });
    }
    // The original def is dead if every use reads a rematerialized value.
    if let Some(def) = value.trivial_remat.or(value.remat_with_operands)
        && !value.segments.list[value.last_def_segment].is_end_demanded
    {
        value.add_dead_def(assignment, def);
    }
}

/// The def that can recompute `value` into register `to` at `at`.
#[inline]
fn select_remat_def(
    assignment: &Assignment,
    assigned: &AssignedSegments,
    value: &SplitValue,
    at: MovePoint,
    to: PReg,
) -> Option<InstId> {
    value.trivial_remat.or_else(|| {
        let def = value.remat_with_operands?;
        let class = assignment.analyses.function.operands(def)[0].class;
        let is_available = |input| is_input_available(assignment, assigned, def, input, at);
        let is_in_class = assignment.analyses.target.order(class).contains(to);
        (is_in_class && assignment.iter_remat_inputs(def).all(is_available)).then_some(def)
    })
}

/// Whether `input` stays in one register, which `def` accepts, throughout the parallel move `at`.
fn is_input_available(
    assignment: &Assignment,
    assigned: &AssignedSegments,
    def: InstId,
    input: VReg,
    at: MovePoint,
) -> bool {
    let (analyses, root) = (assignment.analyses, LiveIntervals::root(input));
    let is_live = |point| covers(assignment.intervals.segments(root), point);
    if assignment.intervals.sub_ranges(root).len() > 0 || !is_live(at.before) || !is_live(at.after) {
        return false;
    }
    if assignment.map.reg(root).is_some() {
        return true;
    }
    // A split input must be rewritten after this value, so that its demand analysis sees this read. At a
    // block entry it might itself be reloaded by the same parallel move.
    let is_rewritten_later = assignment.find_remat_def_with_operands(input).is_none();
    let find_reg = |point| assigned.find_reg_at(assignment, input, point);
    let mut operands = analyses.function.operands(def).iter().filter(|operand| operand.reg == input.into());
    is_rewritten_later
        && !at.is_block_entry()
        && find_reg(at.before).is_some_and(|reg| {
            find_reg(at.after) == Some(reg)
                && operands.all(|operand| analyses.target.order(operand.class).contains(reg))
        })
}
