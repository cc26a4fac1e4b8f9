//! Register hints from instruction encodings (LLVM's `getRegAllocationHints`), driven by operand flags.
//!
//! `SHORT_IF_SAME` marks a def and a use that give a shorter encoding if they share a register, as in RISC-V's
//! compressed instructions; it yields a weak hint. `SAME_HALF` marks operands that must all be in the same
//! one of the target's `halves`, as in SystemZ's high and low words; it yields a hard hint. Another operand's
//! register is known only if it is physical or belongs to an unsplit interval.

use super::hints::{HintPolicy, Hints};
use crate::analysis::intervals::{IntervalId, LiveIntervals, UseFlags};
use crate::ir::{Operand, OperandFlags};
use crate::regalloc::Assignment;
use crate::target::{ClassId, PReg, RegSet};

/// Hints the registers that give an instruction a shorter form, and keeps the operands that must agree
/// in one of the target's [`halves`](crate::TargetSpec::halves).
#[derive(Clone, Copy, Debug, Default)]
pub struct EncodingHints;

/// A shorter encoding saves size but no time, so nearly any copy hint outweighs it.
const SHORT_FORM_GAIN: f32 = 1e-4;

impl HintPolicy for EncodingHints {
    #[inline]
    fn suggest(&self, assignment: &Assignment, id: IntervalId, hints: &mut Hints) {
        if assignment.intervals.has_encoding_hints() {
            add_encoding_hints(assignment, id, hints);
        }
    }
}

fn add_encoding_hints(assignment: &Assignment, id: IntervalId, hints: &mut Hints) {
    let vreg = assignment.intervals[id].vreg;
    let (mut half_operand, mut half) = (None, None);
    for site in assignment.intervals.uses(id).iter().filter(|site| site.flags.contains(UseFlags::HINTED)) {
        let operands = assignment.analyses.function.operands(site.inst);
        let others = || operands.iter().filter(|other| other.reg != vreg.into());
        for current in operands.iter().filter(|current| current.reg == vreg.into()) {
            if current.flags.contains(OperandFlags::SHORT_IF_SAME) {
                add_short_form_hints(assignment, id, current, others(), hints);
            }
            if current.flags.contains(OperandFlags::SAME_HALF) {
                half_operand = Some(current);
                let related = others().filter(|other| other.flags.contains(OperandFlags::SAME_HALF));
                half =
                    half.or_else(|| related.filter_map(|other| find_operand_half(assignment, other)).next());
            }
        }
    }
    // Unconstrained operands all default to the first half, so they agree in any order of assignment.
    let target = assignment.analyses.target;
    if let Some((current, half)) = half_operand.zip(half.or(target.spec().halves.first().copied())) {
        hints.restrict(filter_order(assignment, id, current, |reg| target.contains(half, reg)));
    }
}

/// Hints the registers that `current` would have to share with one of `others` for a shorter encoding.
fn add_short_form_hints<'a>(
    assignment: &Assignment,
    id: IntervalId,
    current: &Operand,
    others: impl Iterator<Item = &'a Operand> + Clone,
    hints: &mut Hints,
) {
    let target = assignment.analyses.target;
    let has_no_use_cost = |operand| {
        find_operand_reg(assignment, operand).is_some_and(|reg| target.register(reg).cost_per_use == 0)
    };
    if current.flags.contains(OperandFlags::SHORT_IF_CHEAP) && !others.clone().all(has_no_use_cost) {
        return;
    }
    let related = others.filter(|other| {
        other.flags.contains(OperandFlags::SHORT_IF_SAME) && other.is_def() != current.is_def()
    });
    for related_reg in related.filter_map(|other| find_operand_reg(assignment, other)) {
        filter_order(assignment, id, current, |reg| reg == related_reg)
            .iter()
            .for_each(|index| hints.add(index, SHORT_FORM_GAIN));
    }
}

/// The registers of interval `id` whose sub-register for `operand` satisfies `predicate`.
fn filter_order(
    assignment: &Assignment,
    id: IntervalId,
    operand: &Operand,
    predicate: impl Fn(PReg) -> bool,
) -> RegSet {
    let is_accepted =
        |reg: PReg| assignment.analyses.target.sub_reg(reg, operand.sub).is_some_and(&predicate);
    assignment
        .order(id)
        .regs()
        .iter()
        .enumerate()
        .filter(|&(_, &reg)| is_accepted(reg))
        .map(|(index, _)| index)
        .collect()
}

/// The register that an operand names, if it is physical or its unsplit interval has a register.
fn find_operand_reg(assignment: &Assignment, operand: &Operand) -> Option<PReg> {
    let assigned = || assignment.map.hint_reg(LiveIntervals::root(operand.reg.as_virtual()?));
    assignment.analyses.target.sub_reg(operand.reg.as_physical().or_else(assigned)?, operand.sub)
}

/// The half that an operand is in, or that its class confines it to.
fn find_operand_half(assignment: &Assignment, operand: &Operand) -> Option<ClassId> {
    let (function, target) = (assignment.analyses.function, assignment.analyses.target);
    target.spec().halves.iter().copied().find(|&half| {
        match (find_operand_reg(assignment, operand), operand.reg.as_virtual()) {
            (Some(reg), _) => target.contains(half, reg),
            (None, vreg) => vreg
                .is_some_and(|vreg| target.has_sub_regs_in(function.vreg_classes()[vreg], operand.sub, half)),
        }
    })
}
