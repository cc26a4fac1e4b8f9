//! Generation for targets with locals, such as wasm32.
//!
//! The function is generated for a proxy register file with the same classes. Its physical registers are then
//! replaced by virtual ones.

use std::sync::Arc;

use alloc_core::target::{CallMaskSpec, RegisterSpec};
use alloc_core::{
    BankId, ClassId, Function, Inst, InstFlags, LaneMask, Operand, OperandFlags, PReg, Target, TargetSpec,
    Unit, VReg,
};
use hashbrown::HashMap;

use crate::mutable_function::MutableFunction;

const REGISTERS_PER_CLASS: usize = 16;

pub(super) fn create_proxy_target(original: &TargetSpec) -> TargetSpec {
    let call = CallMaskSpec { name: "call".into(), preserved: Vec::new() };
    let mut spec = TargetSpec {
        sub_reg_indices: original.sub_reg_indices.clone(),
        classes: original.classes.clone(),
        call_masks: [call].into_iter().collect(),
        ..TargetSpec::default()
    };
    for (id, class) in spec.classes.iter_mut_enumerated() {
        let registers = (0..REGISTERS_PER_CLASS).map(|_| {
            let units = vec![(Unit::new(spec.registers.len()), LaneMask::ALL)];
            spec.registers.push(RegisterSpec {
                units,
                bank: BankId::new(id.index()),
                ..RegisterSpec::default()
            })
        });
        class.members = registers.collect();
        class.order = class.members.clone();
    }
    spec
}

/// Replaces each physical register by a virtual register. Live-in registers become parameters.
pub(super) fn virtualize_registers(function: &Function, target: &Arc<Target>) -> Function {
    let mut mutable = MutableFunction {
        target: target.clone(),
        returns_twice: false,
        shrink_wraps: false,
        ..MutableFunction::from_function(function)
    };
    let get_class = |reg: PReg| ClassId::new(reg.index() / REGISTERS_PER_CLASS);
    let mut replacements: HashMap<PReg, VReg> = HashMap::new();
    let mut get_vreg =
        |reg| *replacements.entry(reg).or_insert_with(|| mutable.vreg_classes.push(get_class(reg)));
    for block in &mut mutable.blocks {
        // A live-in of a landing pad has no defining instruction, so it becomes a parameter too.
        for vreg in block.live_ins.drain(..).map(&mut get_vreg) {
            mutable.parameters.extend((!mutable.parameters.contains(&vreg)).then_some(vreg));
        }
        block.edges.iter_mut().for_each(|edge| edge.splittable = true);
        for inst in &mut block.insts {
            inst.inst = Inst {
                kind: inst.inst.kind,
                flags: inst.inst.flags & InstFlags::TERMINATOR,
                ..Inst::default()
            };
            for operand in &mut inst.operands {
                operand.flags &= OperandFlags::DEF | OperandFlags::UNDEF;
                if let Some(reg) = operand.reg.as_physical() {
                    *operand = Operand::virt(get_vreg(reg), get_class(reg), operand.flags);
                }
            }
        }
    }
    mutable.build()
}
