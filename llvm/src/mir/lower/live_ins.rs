//! Block live-ins for a function without `tracksRegLiveness`, whose text need not list them.
//!
//! Each read of a physical register that no write in its block reaches becomes a live-in, and is propagated
//! to the predecessors until a write or a clobbering call covers it. What reaches the entry is an argument.

use alloc_core::PReg;
use smallvec::SmallVec;

use crate::mir::ParsedFunction;
use crate::targets::UnitSet;

pub(super) fn infer_live_ins(parsed: &mut ParsedFunction) {
    let block_count = parsed.blocks.len();
    let mut predecessors = vec![Vec::new(); block_count];
    let (mut written_units, mut worklist) = (Vec::with_capacity(block_count), Vec::new());
    for (index, block) in parsed.blocks.iter().enumerate() {
        block.successors.iter().for_each(|&(successor, _)| predecessors[successor].push(index));
        written_units.push(scan_block(parsed, index, |reg| worklist.push((index, reg))));
    }
    while let Some((index, reg)) = worklist.pop() {
        if parsed.blocks[index].live_ins.contains(&reg) {
            continue;
        }
        parsed.blocks[index].live_ins.push(reg);
        // The unwinder defines the live-ins of a landing pad.
        for &predecessor in predecessors[index].iter().filter(|_| !parsed.blocks[index].is_landing_pad) {
            let unwritten = get_unwritten_parts(parsed, reg, written_units[predecessor]);
            worklist.extend(unwritten.into_iter().map(|part| (predecessor, part)));
        }
    }
}

/// Reports each upward-exposed read to `on_exposed`. Returns the units that the block writes or clobbers.
fn scan_block(parsed: &ParsedFunction, block: usize, mut on_exposed: impl FnMut(PReg)) -> UnitSet {
    let (isa, mut written) = (parsed.subtarget.isa(), UnitSet::NONE);
    for inst in parsed.get_block_insts(block).iter().filter(|inst| !inst.is_debug()) {
        let operands = parsed.regs(inst).filter_map(|arg| Some((arg, arg.reg.as_physical()?)));
        let operands = operands.filter(|&(_, reg)| !parsed.target().is_reserved(reg));
        for (_, reg) in operands.clone().filter(|(arg, _)| !arg.is_def() && !arg.is_undef()) {
            get_unwritten_parts(parsed, reg, written).into_iter().for_each(&mut on_exposed);
        }
        if let Some(mask) = inst.mask {
            written |= UnitSet::ALL - parsed.subtarget.preserved_units(mask);
        }
        operands.filter(|(arg, _)| arg.is_def()).for_each(|(_, reg)| written |= isa.units(reg));
    }
    written
}

/// `reg` itself if none of its units is in `written`, and else those sub-registers of which none is.
fn get_unwritten_parts(parsed: &ParsedFunction, reg: PReg, written: UnitSet) -> SmallVec<PReg, 4> {
    let isa = parsed.subtarget.isa();
    if !isa.units(reg).intersects(written) {
        return [reg].into();
    }
    let parts = parsed.target().register(reg).sub_registers.iter().map(|&(_, part)| part);
    parts.filter(|&part| !isa.units(part).intersects(written)).collect()
}
