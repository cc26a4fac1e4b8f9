//! The spill code that LLVM's `FixupStatepointCallerSaved` adds after allocation.
//!
//! The runtime reads a statepoint's stack map while the callee runs, so no value in the stack map can be in
//! a register that the call clobbers. By LLVM's default, neither can a pointer that the collector
//! relocates. Each such register is spilled before the call, and each relocated pointer is reloaded after
//! it, including in the landing pad.

use super::{Access, AllocatedFunction, MachineInst, MachineInstKind, Origin};
use crate::ir::BlockId;
use crate::target::{PReg, Target};

impl AllocatedFunction {
    pub(super) fn insert_statepoint_spills(&mut self) {
        let target = self.graph.target();
        let is_statepoint = |inst: &MachineInst| inst.accesses.iter().any(|access| access.in_stack_map);
        let mut successor_reloads = Vec::<(BlockId, PReg, Origin)>::new();
        for (block, insts) in self.blocks.iter_mut_enumerated() {
            if !insts.iter().any(is_statepoint) {
                continue;
            }
            for mut inst in std::mem::take(insts) {
                let (spilled, mut reloaded) = take_spilled_registers(target, &mut inst);
                let origin = inst.origin;
                insts.extend(spilled.into_iter().map(|reg| build_spill(reg, origin)));
                if inst.kind == MachineInstKind::Terminator {
                    for reg in reloaded.drain(..) {
                        successor_reloads
                            .extend(self.graph.succs(block).map(|successor| (successor, reg, origin)));
                    }
                }
                insts.push(inst);
                insts.extend(reloaded.into_iter().map(|reg| build_reload(reg, origin)));
            }
        }
        // Statepoints that share a landing pad share its reloads.
        successor_reloads.sort_by_key(|&(block, reg, _)| (block, reg));
        successor_reloads.dedup_by_key(|&mut (block, reg, _)| (block, reg));
        for (block, reg, origin) in successor_reloads {
            self.blocks[block].insert(0, build_reload(reg, origin));
        }
    }
}

fn build_spill(reg: PReg, origin: Origin) -> MachineInst {
    MachineInst { origin, ..MachineInst::build_slot_access(Access::build_read(reg)) }
}

fn build_reload(reg: PReg, origin: Origin) -> MachineInst {
    MachineInst {
        origin,
        ..MachineInst::build_slot_access(Access { reg, writes: true, ..Access::default() })
    }
}

/// Removes from `inst` the stack map registers that must be spilled. Returns those to spill and those to
/// reload.
fn take_spilled_registers(target: &Target, inst: &mut MachineInst) -> (Vec<PReg>, Vec<PReg>) {
    let iter_stack_map_regs = |writes: bool| {
        inst.accesses
            .iter()
            .filter(move |access| access.in_stack_map && access.writes == writes)
            .map(|access| access.reg)
    };
    let is_relocated = |reg: PReg| iter_stack_map_regs(true).any(|written| written == reg);
    let mut spilled: Vec<PReg> = iter_stack_map_regs(false)
        .filter(|&reg| is_relocated(reg) || inst.call_clobbers(target, reg))
        .collect();
    spilled.sort_unstable();
    spilled.dedup();
    let reloaded = spilled.iter().copied().filter(|&reg| is_relocated(reg)).collect();
    inst.accesses.retain(|access| !access.in_stack_map || !access.writes && !spilled.contains(&access.reg));
    (spilled, reloaded)
}
