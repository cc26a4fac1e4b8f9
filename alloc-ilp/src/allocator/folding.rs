//! The cost of an instruction whose operand is in no register: a folded spill slot, or a constant that
//! replaces a copy.

use alloc_core::cost::{get_remat_cost, is_constant};
use alloc_core::intervals::UseFlags;
use alloc_core::{InstFlags, InstId, InstKind, Operand, RematCost, SubRegIdx};

use super::context::Context;
use super::frame::FrameRegion;
use super::program::FORBIDDEN;
use super::values::{Reference, ValueKind, find_class_regs};

/// The share of a credit to the remat total that is counted. That total is clamped at zero, so a credit may
/// come to nothing.
const CREDIT_SHARE: f32 = 0.9;
/// A fold that the cost model gives for free is still not made without a reason.
const MIN_FOLD_COST: f64 = 1e-3;

/// The cost of one execution of `reference`, to a value of `kind` that is in no register.
pub(super) fn compute_fold_cost(
    context: &Context,
    frame: &FrameRegion,
    remat_weight: f64,
    kind: ValueKind,
    reference: Reference,
) -> f64 {
    let (function, target) = (context.analyses.function, context.analyses.target);
    let (inst, operands) = (&function.insts()[reference.inst], function.operands(reference.inst));
    let is_self_copy = inst.kind == InstKind::Copy && operands[0].reg == operands[1].reg;
    if !reference.flags.contains(UseFlags::FOLDABLE) || is_self_copy {
        return FORBIDDEN;
    }
    if let ValueKind::Constant(def) = kind {
        let can_replace = can_replace_copy(context, reference.inst, def);
        return if can_replace { remat_weight * f64::from(get_remat_cost(function, def)) } else { FORBIDDEN };
    }
    if !frame.covers_inst(function, reference.inst) {
        return FORBIDDEN;
    }
    if inst.flags.contains(InstFlags::STACK_MAP) {
        return MIN_FOLD_COST;
    }
    // An instruction that becomes a plain load or store is credited to the remat total.
    let is_value =
        |operand: &&Operand| operand.reg.as_physical().is_none_or(|reg| !target.unit_groups(reg).is_empty());
    let is_unary = operands.iter().filter(is_value).map(Operand::is_def).eq([true, false]);
    let is_credited = inst.kind == InstKind::Plain
        && !inst.is_terminator()
        && reference.reads() != reference.writes()
        && (reference.writes() || is_unary);
    let costs = target.costs();
    let share = if is_constant(function, reference.inst) { 1.0 } else { CREDIT_SHARE };
    let credit = f32::from(is_credited) * share * costs.remat(inst.remat.unwrap_or(RematCost::Plain));
    let cost = f32::from(reference.reads()) * costs.reload + f32::from(reference.writes()) * costs.spill;
    (f64::from(cost) - remat_weight * f64::from(credit)).max(MIN_FOLD_COST)
}

/// Whether `inst` is a copy that `def` can replace, whichever register its destination is assigned.
fn can_replace_copy(context: &Context, inst: InstId, def: InstId) -> bool {
    let (function, target) = (context.analyses.function, context.analyses.target);
    let (operands, class) = (function.operands(inst), function.operands(def)[0].class);
    let accepts = |to: &Operand| match to.reg.as_virtual() {
        None => to.reg.as_physical().is_some_and(|reg| target.order(class).contains(reg)),
        Some(vreg) => {
            let widest = context.values[vreg].class;
            find_class_regs(target, widest, class).covers(find_class_regs(target, widest, to.class))
        }
    };
    function.insts()[inst].kind == InstKind::Copy
        && operands.iter().all(|operand| operand.sub == SubRegIdx::WHOLE)
        && accepts(&operands[0])
}
