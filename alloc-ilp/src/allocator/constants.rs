//! Finds where a value with several defs is known to be a constant.
//!
//! Coalescing merges a constant with the variable that it initializes. Until control flow joins another def,
//! such a value needs neither a register nor a slot, because its def can be repeated. A forward dataflow
//! analysis over the blocks in which the value is live finds the def that alone reaches each of them.

use alloc_core::cost::is_constant;
use alloc_core::{BlockId, EdgeId, EdgeSite, Function, InstFlags, InstId, InstKind};

use super::values::{Liveness, Reference, Value, find_class_regs};

/// The def of `reference`, if it sets the value to a constant.
pub(super) fn find_constant_def(function: &Function, reference: Reference) -> Option<InstId> {
    let is_plain = function.insts()[reference.inst].kind == InstKind::Plain;
    (reference.writes() && !reference.reads() && is_plain && is_constant(function, reference.inst))
        .then_some(reference.inst)
}

/// Sets [`Value::has_constant_defs`] and the constants of [`Value::blocks`], for a plain value.
pub(super) fn propagate_constants(function: &Function, value: &mut Value) {
    // A stack map may have more operands than there are registers to recompute them in.
    let is_stack_map =
        |reference: &Reference| function.insts()[reference.inst].flags.contains(InstFlags::STACK_MAP);
    value.has_constant_defs = !value.is_temporary(function)
        && !value.references.iter().any(is_stack_map)
        && value.references.iter().any(|&reference| find_constant_def(function, reference).is_some());
    if !value.has_constant_defs {
        return;
    }
    for def in value.references.iter().filter_map(|&reference| find_constant_def(function, reference)) {
        value.allowed &= find_class_regs(function.target(), value.class, function.operands(def)[0].class);
    }
    // The outer `None` is the top of the lattice: no def is known to reach the block yet.
    let mut entries: Vec<Option<Option<InstId>>> = vec![None; value.blocks.len()];
    let is_blocked = |edge: EdgeId| {
        function.edge_site(edge) == EdgeSite::Blocked && value.is_live_in(function.edges()[edge].to)
    };
    let compute_exit = |block: BlockId, entry: Option<Option<InstId>>| {
        let last_def =
            value.get_block_references(function, block).iter().rfind(|reference| reference.writes());
        match function.succ_edges(block).any(is_blocked) {
            true => Some(None),
            false => last_def.map_or(entry, |&reference| Some(find_constant_def(function, reference))),
        }
    };
    for (entry, live) in entries.iter_mut().zip(&value.blocks) {
        *entry = (live.live_in == Liveness::Dead || live.block == BlockId::ENTRY).then_some(None);
    }
    let mut worklist = Vec::from_iter(0..value.blocks.len());
    while let Some(index) = worklist.pop() {
        let block = value.blocks[index].block;
        let Some(exit) = compute_exit(block, entries[index]) else { continue };
        for successor in function.succs(block).filter_map(|successor| value.find_block_index(successor)) {
            let joined = Some(exit.filter(|_| entries[successor].is_none_or(|entry| entry == exit)));
            if std::mem::replace(&mut entries[successor], joined) != joined {
                worklist.push(successor);
            }
        }
    }
    let exits = value.blocks.iter().zip(&entries).map(|(live, &entry)| compute_exit(live.block, entry));
    let constants =
        Vec::from_iter(entries.iter().zip(exits).map(|(entry, exit)| [entry.flatten(), exit.flatten()]));
    value.blocks.iter_mut().zip(constants).for_each(|(live, constants)| live.constants = constants);
}
