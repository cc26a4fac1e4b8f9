//! Ends the live range of a copy's source at the copy, where its later uses can read the destination.
//!
//! After `%b = COPY %a` the two are equal until one is redefined, and the checker lets them share a location.
//! The spilling program knows nothing of that: both would need a register, and the copy would remain. This is
//! common at the end of a loop, where the exit test reads the next value of a loop-carried variable.
//!
//! The search therefore runs on a function in which those uses of `%a` read `%b`. It has the same
//! instructions and operands in the same order, so its allocation is also one of the original. Uses are
//! renamed only if all of them can be, and only for whole-register copies within one class.

use alloc_core::intervals::{LiveIntervals, covers};
use alloc_core::{
    BlockId, Function, FunctionBuilder, IndexVec, Inst, InstFlags, InstId, InstKind, Operand, OperandFlags,
    OperandId, Profile, SubRegIdx, VReg, ids,
};
use hashbrown::HashSet;

/// Each round renames a register at most once, since that changes its liveness.
const MAX_ROUNDS: usize = 4;
/// The most instructions that are searched for the uses after one copy.
const MAX_REGION_SIZE: usize = 2000;

/// Returns `function` with renamed uses, or `None` if there are none to rename.
pub(super) fn rename_copy_sources(function: &Function, profile: &Profile) -> Option<Function> {
    // With `setjmp`, the checker requires that a slot be accessed under one name.
    if function.returns_twice {
        return None;
    }
    let (mut renamed, mut intervals) = (None, LiveIntervals::default());
    for _ in 0..MAX_ROUNDS {
        let current = renamed.as_ref().unwrap_or(function);
        intervals.compute(current, profile);
        let Some(operands) = rename_operands(current, &intervals) else { break };
        renamed = Some(rebuild_function(current, &operands));
    }
    renamed
}

fn rename_operands(function: &Function, intervals: &LiveIntervals) -> Option<IndexVec<OperandId, Operand>> {
    let mut operands: IndexVec<OperandId, _> = function.all_operands().iter().copied().collect();
    // The registers whose uses differ from those that `intervals` has. A destination only gains uses, which
    // does not matter to another copy to it.
    let (mut extended, mut shortened) = (HashSet::new(), HashSet::new());
    for copy in function.insts().indices() {
        let Some([to, from]) = match_copy(function, intervals, copy) else { continue };
        if extended.contains(&from) || shortened.contains(&from) || shortened.contains(&to) {
            continue;
        }
        let Some(readers) = find_readers(function, intervals, copy, [to, from]) else { continue };
        for inst in readers {
            let inst_operands = &mut operands[function.operand_ids(inst)];
            let is_named = |operand: &Operand| {
                operand.reg == to.into() || operand.reg == from.into() && !operand.is_read()
            };
            // The operands of one register must fold together, and the checker goes by their original names.
            let is_mixed = inst_operands.iter().any(is_named);
            for operand in inst_operands.iter_mut() {
                if operand.reg == from.into() && operand.is_read() {
                    operand.reg = to.into();
                }
                if is_mixed && [to.into(), from.into()].contains(&operand.reg) {
                    operand.flags.remove(OperandFlags::FOLDABLE);
                }
            }
        }
        extended.insert(to);
        shortened.insert(from);
    }
    (!extended.is_empty()).then_some(operands)
}

/// The destination and the source of `inst`, if it is a suitable copy whose source is live after it.
fn match_copy(function: &Function, intervals: &LiveIntervals, inst: InstId) -> Option<[VReg; 2]> {
    let (InstKind::Copy, [def, source]) = (function.insts()[inst].kind, function.operands(inst)) else {
        return None;
    };
    let vregs @ [to, from] = [def.reg.as_virtual()?, source.reg.as_virtual()?];
    let [to_root, from_root] = vregs.map(LiveIntervals::root);
    let is_suitable = to != from
        && source.is_read()
        && [def.sub, source.sub] == [SubRegIdx::WHOLE; 2]
        && intervals[to_root].class == intervals[from_root].class
        && intervals.sub_ranges(to_root).len() + intervals.sub_ranges(from_root).len() == 0
        && covers(intervals.segments(from_root), inst.late());
    is_suitable.then_some(vregs)
}

/// The instructions that read the value that `from` has at `copy`, if `to` is equal to it at all of them.
fn find_readers(
    function: &Function,
    intervals: &LiveIntervals,
    copy: InstId,
    [to, from]: [VReg; 2],
) -> Option<Vec<InstId>> {
    let is_live = |point| covers(intervals.segments(LiveIntervals::root(from)), point);
    let (mut readers, mut worklist, mut size) = (Vec::new(), vec![(function.block_of(copy), copy + 1)], 0);
    // The blocks that the equality reaches the start of, and those that it reaches the end of.
    let (mut entered, mut exited) = (HashSet::<BlockId>::new(), HashSet::new());
    'blocks: while let Some((block, start)) = worklist.pop() {
        for inst in ids(start..function.blocks()[block].insts.end) {
            size += 1;
            let iter_operands =
                |vreg: VReg| function.operands(inst).iter().filter(move |operand| operand.reg == vreg.into());
            if !is_live(inst.early()) {
                continue 'blocks;
            }
            let is_updated = |operand: &Operand| {
                operand.is_partial_def()
                    || operand.flags.intersects(OperandFlags::TIED | OperandFlags::EARLY_CLOBBER)
            };
            let is_read = iter_operands(from).any(Operand::is_read);
            let is_last = iter_operands(from).any(Operand::is_def) || !is_live(inst.late());
            // A tied def of `to` may read both, but nothing else may define it while `from` is needed.
            let is_tied = |operand: &Operand| {
                operand.flags.contains(OperandFlags::TIED)
                    && !operand.flags.contains(OperandFlags::EARLY_CLOBBER)
            };
            let clobbers =
                iter_operands(to).any(|operand| operand.is_def() && !(is_last && is_tied(operand)));
            let is_stack_map = is_read && function.insts()[inst].flags.contains(InstFlags::STACK_MAP);
            if size > MAX_REGION_SIZE || clobbers || is_stack_map || iter_operands(from).any(is_updated) {
                return None;
            }
            readers.extend(is_read.then_some(inst));
            if is_last {
                continue 'blocks;
            }
        }
        exited.insert(block);
        for successor in
            function.succs(block).filter(|&successor| is_live(function.blocks()[successor].start()))
        {
            worklist.extend(
                entered.insert(successor).then_some((successor, function.blocks()[successor].label())),
            );
        }
    }
    let is_available = entered.iter().all(|&block| function.preds(block).all(|pred| exited.contains(&pred)));
    (is_available && !readers.is_empty()).then_some(readers)
}

/// `function` with `operands`, and without what the search does not need.
fn rebuild_function(function: &Function, operands: &IndexVec<OperandId, Operand>) -> Function {
    let mut builder = FunctionBuilder::new(function.name.clone(), function.target().clone());
    for &class in function.vreg_classes() {
        builder.add_vreg(class);
    }
    for (id, block) in function.blocks().iter_enumerated() {
        builder.start_block();
        function.live_ins(id).iter().for_each(|&reg| builder.add_live_in(reg));
        for inst in ids(block.label() + 1..block.insts.end) {
            let mnemonic = builder.mnemonic(function.mnemonic(inst));
            builder.add_inst(
                Inst { mnemonic, ..function.insts()[inst] },
                operands[function.operand_ids(inst)].iter().copied(),
            );
        }
        for edge in function.succ_edges(id).map(|edge| &function.edges()[edge]) {
            builder.add_edge(edge.to, edge.probability, edge.splittable);
        }
    }
    let mut rebuilt = builder.finish();
    rebuilt.shrink_wraps = function.shrink_wraps;
    rebuilt
}
