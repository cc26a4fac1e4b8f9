//! Repairs the dangling references that a pass leaves, so that most candidates are valid.

use alloc_core::{IndexVec, Inst, InstFlags, InstKind, Operand, OperandFlags, PReg, Target, VReg};
use hashbrown::HashSet;

use super::passes::make_plain;
use crate::mutable_function::{MutableBlock, MutableFunction, MutableInst};

pub(super) fn repair_function(function: &mut MutableFunction) {
    let mut defined = IndexVec::<VReg, bool>::from_vec(vec![false; function.vreg_classes.len()]);
    let defs = function.insts().flat_map(|inst| &inst.operands).filter(|operand| operand.is_def());
    defs.filter_map(|def| def.reg.as_virtual()).for_each(|vreg| defined[vreg] = true);
    function.parameters.iter().for_each(|&vreg| defined[vreg] = true);
    for block in &mut function.blocks {
        remove_undefined_uses(block, &function.target, &defined);
        block.insts.iter_mut().for_each(repair_operands);
        repair_terminator(block);
    }
}

fn remove_undefined_uses(block: &mut MutableBlock, target: &Target, defined: &IndexVec<VReg, bool>) {
    let mut written: Vec<PReg> = block.live_ins.clone();
    for inst in &mut block.insts {
        inst.operands.retain(|operand| match operand.reg.as_physical() {
            _ if !operand.is_read() => true,
            Some(reg) => {
                target.is_reserved(reg)
                    || target.register(reg).constant
                    || written.iter().any(|&other| target.overlap(reg, other))
            }
            None => operand.reg.as_virtual().is_some_and(|vreg| defined[vreg]),
        });
        if let Some(mask) = inst.inst.call_mask {
            written.retain(|&reg| target.preserves(mask, reg));
        }
        for reg in inst.operands.iter().filter(|def| def.is_def()).filter_map(|def| def.reg.as_physical()) {
            if !written.contains(&reg) {
                written.push(reg);
            }
        }
    }
}

fn repair_operands(inst: &mut MutableInst) {
    let operands = inst.operands.clone();
    let is_tied = |operand: &Operand| operand.flags.contains(OperandFlags::TIED);
    for operand in inst.operands.iter_mut().filter(|operand| is_tied(operand)) {
        if !operands
            .iter()
            .any(|other| other.reg == operand.reg && is_tied(other) && other.is_def() != operand.is_def())
        {
            operand.flags -= OperandFlags::TIED;
        }
    }
    if matches!((inst.inst.kind, operands.len()), (InstKind::Copy, ..2) | (InstKind::ImplicitDef, 0)) {
        make_plain(inst);
    }
    if !operands.first().is_some_and(|def| def.is_def() && def.reg.as_virtual().is_some()) {
        inst.inst.remat = None;
    }
}

fn repair_terminator(block: &mut MutableBlock) {
    let mut seen = HashSet::new();
    block.edges.retain(|edge| seen.insert(edge.to));
    if block.edges.len() > 1 && !block.insts.last().is_some_and(|last| last.inst.is_terminator()) {
        let inst = Inst { flags: InstFlags::TERMINATOR, ..Inst::default() };
        block.insts.push(MutableInst {
            mnemonic: "branch".into(),
            inst,
            operands: Default::default(),
            debug: None,
        });
    }
}
