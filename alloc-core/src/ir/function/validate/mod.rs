//! Validates a function, so that allocators may rely on the invariants of the IR.
//!
//! One pass over the instructions checks index ranges, operand constraints, the rules of each instruction
//! kind, and that physical registers are defined where they are read. Edges and terminator defs are checked
//! separately. Validation stops at the first error, and does not prove that an allocation exists.

mod control;
mod operands;
mod physical;

use crate::ir::{Function, InstFlags, InstId, InstKind, OperandFlags};
use crate::util::ids;

/// The maximum number of instructions (labels included), of edges and of virtual registers in a function.
pub const MAX_FUNCTION_SIZE: usize = 1 << 24;
/// The maximum number of operands of one instruction.
pub const MAX_OPERANDS: usize = 1 << 10;

/// An invariant of the IR that a function violates.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InvalidFunction {
    /// The invalid instruction. For an invalid block or edge, the block's last instruction.
    pub inst: Option<InstId>,
    /// A description of the violation.
    pub message: String,
}

/// Returns the formatted message as an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            std::hint::cold_path();
            return Err(format!($($message)*));
        }
    };
}
pub(crate) use require;

/// Checks every invariant that the documentation of [`Function`] and its component types states.
///
/// Blocks may be unreachable, and a virtual register may be undefined on some paths to a read.
pub fn validate(function: &Function) -> Result<(), InvalidFunction> {
    check_tables(function).map_err(|message| InvalidFunction { inst: None, message })?;
    control::check_edges(function)?;

    let mut operands = operands::OperandValidator::new(function);
    operands.define_parameters().map_err(|message| InvalidFunction { inst: None, message })?;
    let mut physical = physical::PhysRegDefs::new(function);
    for (id, block) in function.blocks.iter_enumerated() {
        physical.enter_block(id);
        for inst in ids(block.insts.clone()).skip(1) {
            let has_physical = operands.check_operands(inst).map_err(locate_error(inst))?;
            check_inst_kind(function, inst, inst == block.last()).map_err(locate_error(inst))?;
            physical.check_inst(inst, has_physical).map_err(locate_error(inst))?;
        }
        physical.check_live_outs(id).map_err(locate_error(block.last()))?;
    }
    operands.check_debug_values()?;
    operands.check_all_reads_defined()?;
    control::check_terminator_defs(function)
}

/// Returns a closure that attaches `inst` to an error message.
fn locate_error(inst: InstId) -> impl FnOnce(String) -> InvalidFunction {
    move |message| InvalidFunction { inst: Some(inst), message }
}

fn check_tables(function: &Function) -> Result<(), String> {
    require!(!function.blocks.is_empty(), "the function has no blocks");
    for (count, entity, limit) in [
        (function.insts.len(), "instructions", MAX_FUNCTION_SIZE),
        (function.edges.len(), "edges", MAX_FUNCTION_SIZE),
        (function.vreg_classes.len(), "virtual registers", MAX_FUNCTION_SIZE),
        (function.operands.len(), "operands", 8 * MAX_FUNCTION_SIZE),
    ] {
        require!(count <= limit, "the function has {count} {entity}; the limit is {limit}");
    }
    let spec = function.target.spec();
    for (vreg, class) in function.vreg_classes.iter_enumerated() {
        require!(class.index() < spec.classes.len(), "{vreg} is of {class}, which the target does not have");
    }
    require!(
        !spec.has_locals || function.live_ins.is_empty(),
        "no register is live in on a target with locals"
    );
    for &reg in &function.live_ins {
        require!(reg.index() < spec.registers.len(), "{reg} is live in, but the target does not have it");
    }
    Ok(())
}

/// Checks the rules of the instruction's kind. Its operands are known to be in range.
fn check_inst_kind(function: &Function, id: InstId, is_last: bool) -> Result<(), String> {
    let (inst, operands) = (&function.insts[id], function.operands(id));
    require!(inst.mnemonic.index() < function.mnemonics.len(), "{} was never declared", inst.mnemonic);
    require!(is_last || !inst.is_terminator(), "a terminator must be the last instruction of its block");
    if let Some(mask) = inst.call_mask {
        require!(mask.index() < function.target.spec().call_masks.len(), "the target does not have {mask}");
    }
    match inst.kind {
        InstKind::Plain => {}
        InstKind::Label => return Err("a label can only start a block".into()),
        InstKind::Copy => check_copy(function, id)?,
        InstKind::ImplicitDef => {
            require!(
                matches!(operands, [def] if def.is_def()),
                "an implicit def must have exactly one operand, a def"
            );
        }
    }
    if inst.kind != InstKind::Plain || inst.remat.is_some() {
        require!(
            inst.call_mask.is_none() && !inst.flags.contains(InstFlags::TERMINATOR),
            "a copy, implicit def or rematerializable instruction cannot be a call or a terminator"
        );
    }
    if inst.remat.is_some() { check_remat(function, id) } else { Ok(()) }
}

fn check_copy(function: &Function, id: InstId) -> Result<(), String> {
    let [def, source] = function.operands(id) else {
        return Err("a copy must have exactly two operands".into());
    };
    require!(def.is_def() && !source.is_def(), "a copy's first operand must be a def, and its second a use");
    require!(
        !(def.flags | source.flags).intersects(OperandFlags::TIED | OperandFlags::EARLY_CLOBBER),
        "a copy's operands cannot be tied or early clobbers"
    );
    require!(
        function.insts[id].remat.is_none() || source.reg.as_physical().is_some(),
        "a copy of a virtual register cannot be rematerializable"
    );
    for (operand, other) in [(def, source), (source, def)] {
        let Some(vreg) = operand.reg.as_virtual() else { continue };
        let class = function.target.class(function.vreg_classes[vreg]);
        let Some(cross_copy_class) = class.cross_copy else { continue };
        let stays_in_class = match other.reg.as_physical() {
            Some(reg) => class.members.contains(&reg),
            None => other.class == operand.class,
        };
        require!(
            !stays_in_class || operand.reg == other.reg,
            "class {} has no direct move: the copy must be two, through a register of class {}",
            class.name,
            function.target.class(cross_copy_class).name
        );
    }
    Ok(())
}

fn check_remat(function: &Function, id: InstId) -> Result<(), String> {
    const REMAT_INST: &str = "a rematerializable instruction";
    let target = &function.target;
    let first = function.operands(id).split_first();
    let Some((def, other_operands)) = first.filter(|(def, _)| def.is_def() && def.reg.as_virtual().is_some())
    else {
        return Err(format!("the first operand of {REMAT_INST} must be a virtual def"));
    };
    require!(!def.flags.contains(OperandFlags::TIED), "the def of {REMAT_INST} cannot be tied");
    require!(!def.is_partial_def(), "the def of {REMAT_INST} must be whole or undef");
    for operand in other_operands {
        let Some(reg) = operand.reg.as_physical() else {
            require!(!operand.is_def(), "{REMAT_INST} must have only one virtual def");
            continue;
        };
        let name = &target.register(reg).name;
        if operand.is_def() {
            require!(
                target.is_reserved(reg) || target.unit_groups(reg).is_empty(),
                "{REMAT_INST} cannot write ${name}, which is allocatable"
            );
        } else {
            require!(
                !operand.is_read() || physical::is_always_defined(target, reg),
                "{REMAT_INST} cannot read ${name}, which is not reserved"
            );
        }
    }
    Ok(())
}
