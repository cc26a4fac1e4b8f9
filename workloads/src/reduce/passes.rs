//! The reduction passes. Each simplifies a range of items, such as blocks, instructions or operands.

use std::ops::Range;

use alloc_core::{BlockId, IndexVec, InstFlags, InstKind, Operand, OperandFlags, Reg, SubRegIdx, VReg};
use hashbrown::HashMap;

use crate::mutable_function::{MutableBlock, MutableEdge, MutableFunction, MutableInst};

pub(super) struct Pass {
    pub count: fn(&MutableFunction) -> usize,
    pub apply: fn(&mut MutableFunction, Range<usize>),
}

const fn create_pass(
    count: fn(&MutableFunction) -> usize,
    apply: fn(&mut MutableFunction, Range<usize>),
) -> Pass {
    Pass { count, apply }
}

/// All passes, those that remove the most first.
pub(super) const PASSES: &[Pass] = &[
    create_pass(
        |function| function.blocks.len() - 1,
        |function, range| remove_blocks(function, range.start + 1..range.end + 1),
    ),
    create_pass(count_insts, remove_insts),
    create_pass(|function| function.blocks.iter().map(|block| block.edges.len()).sum(), remove_edges),
    create_pass(|function| function.blocks.len(), merge_blocks),
    create_pass(count_operands, remove_operands),
    create_pass(count_insts, coalesce_insts),
    create_pass(|function| function.blocks.iter().map(|block| block.live_ins.len()).sum(), remove_live_ins),
    create_pass(|_| 1, |function, _| renumber_vregs(function)),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| clear_flag(inst, OperandFlags::FOLDABLE))
    }),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| clear_flag(inst, OperandFlags::EARLY_CLOBBER))
    }),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| clear_flag(inst, OperandFlags::TIED))
    }),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| inst.inst.remat = None)
    }),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| inst.inst.call_mask = None)
    }),
    create_pass(count_insts, |function, range| {
        iter_insts(function, range).for_each(|inst| inst.inst.flags &= InstFlags::TERMINATOR)
    }),
    create_pass(count_insts, |function, range| iter_insts(function, range).for_each(make_plain)),
    create_pass(count_operands, remove_sub_registers),
    create_pass(count_operands, reset_operand_classes),
    create_pass(|function| function.vreg_classes.len(), widen_classes),
    create_pass(
        |function| function.blocks.len(),
        |function, range| update_edges(function, range, |edge| edge.splittable = true),
    ),
    create_pass(
        |function| function.blocks.len(),
        |function, range| update_edges(function, range, |edge| edge.weight = 1.0),
    ),
    create_pass(|_| 1, |function, _| function.returns_twice = false),
    create_pass(|_| 1, |function, _| function.shrink_wraps = false),
    create_pass(|_| 1, |function, _| function.optimizes_size = false),
];

/// The termination measure. Every accepted candidate decreases it lexicographically.
pub(super) fn compute_complexity(function: &MutableFunction) -> [usize; 4] {
    let sum = |features: &[bool]| features.iter().filter(|&&present| present).count();
    let measure_operand = |operand: &Operand| {
        let is_widened =
            operand.reg.as_virtual().is_some_and(|vreg| function.vreg_classes[vreg] != operand.class);
        operand.flags.iter().count() + sum(&[operand.sub != SubRegIdx::WHOLE, is_widened])
    };
    let measure_inst = |MutableInst { inst, operands, .. }: &MutableInst| {
        let attribute_count =
            sum(&[inst.kind != InstKind::Plain, inst.remat.is_some(), inst.call_mask.is_some()]);
        attribute_count + inst.flags.iter().count() + operands.iter().map(measure_operand).sum::<usize>()
    };
    let measure_block = |block: &MutableBlock| {
        let edges = block.edges.iter().map(|edge| 3 + sum(&[!edge.splittable, edge.weight != 1.0]));
        block.live_ins.len() + edges.sum::<usize>() + block.insts.iter().map(measure_inst).sum::<usize>()
    };
    let vreg_measures =
        function.vreg_classes.iter().map(|&class| 1 + sum(&[function.target.widest_class(class) != class]));
    let features = function.blocks.iter().map(measure_block).chain(vreg_measures).sum::<usize>();
    [
        count_insts(function),
        function.blocks.len(),
        count_operands(function),
        features + sum(&[function.returns_twice, function.shrink_wraps, function.optimizes_size]),
    ]
}

fn count_insts(function: &MutableFunction) -> usize {
    function.insts().count()
}

fn count_operands(function: &MutableFunction) -> usize {
    function.insts().map(|inst| inst.operands.len()).sum()
}

fn iter_insts<'a, 'b>(
    function: &'a mut MutableFunction<'b>,
    range: Range<usize>,
) -> impl Iterator<Item = &'a mut MutableInst<'b>> {
    function.insts_mut().take(range.end).skip(range.start)
}

fn iter_operands<'a>(function: &'a mut MutableFunction) -> impl Iterator<Item = &'a mut Operand> {
    function.insts_mut().flat_map(|inst| &mut inst.operands)
}

/// Returns a predicate for `retain` that is false for the calls whose indices are in `range`.
fn create_range_filter(range: Range<usize>) -> impl FnMut() -> bool {
    let mut call_count = 0;
    move || {
        call_count += 1;
        !range.contains(&(call_count - 1))
    }
}

fn remove_insts(function: &mut MutableFunction, range: Range<usize>) {
    let mut keep = create_range_filter(range);
    function.blocks.iter_mut().for_each(|block| block.insts.retain(|_| keep()));
}

fn remove_edges(function: &mut MutableFunction, range: Range<usize>) {
    let mut keep = create_range_filter(range);
    function.blocks.iter_mut().for_each(|block| block.edges.retain(|_| keep()));
}

fn remove_live_ins(function: &mut MutableFunction, range: Range<usize>) {
    let mut keep = create_range_filter(range);
    function.blocks.iter_mut().for_each(|block| block.live_ins.retain(|_| keep()));
}

fn remove_operands(function: &mut MutableFunction, range: Range<usize>) {
    let mut keep = create_range_filter(range);
    function.insts_mut().for_each(|inst| inst.operands.retain(|_| keep()));
}

/// Removes the blocks in `range`, and redirects their incoming edges to the target of their last exit edge.
fn remove_blocks(function: &mut MutableFunction, range: Range<usize>) {
    let is_removed = |block: BlockId| range.contains(&block.index());
    let removed = function.blocks.raw.drain(range.clone());
    let exit = removed.flat_map(|block| block.edges).map(|edge| edge.to).rfind(|&to| !is_removed(to));
    for block in &mut function.blocks {
        block.edges.retain_mut(|edge| {
            let Some(to) = (if is_removed(edge.to) { exit } else { Some(edge.to) }) else { return false };
            edge.to = if to.index() < range.start { to } else { to - range.len() };
            true
        });
    }
}

/// Merges into each block in `range` its only successor, or its layout successor if it has no edges.
fn merge_blocks(function: &mut MutableFunction, range: Range<usize>) {
    let mut merged = IndexVec::<BlockId, bool>::from_vec(vec![false; function.blocks.len()]);
    let mut new_ids: IndexVec<BlockId, BlockId> = function.blocks.indices().collect();
    for block in range.map(BlockId::new).rev() {
        let successor = match function.blocks[block].edges[..] {
            [] => block + 1,
            [edge] => edge.to,
            _ => continue,
        };
        if successor != block && merged.get(successor) == Some(&false) {
            let next = std::mem::take(&mut function.blocks[successor]);
            let block = &mut function.blocks[block];
            if let Some(last) = block.insts.last_mut() {
                last.inst.flags -= InstFlags::TERMINATOR;
            }
            block.insts.extend(next.insts);
            block.edges = next.edges;
            merged[successor] = true;
        }
    }
    for (index, block) in function.blocks.indices().filter(|&block| !merged[block]).enumerate() {
        new_ids[block] = BlockId::new(index);
    }
    let mut is_merged = merged.iter();
    function.blocks.retain(|_| is_merged.next() == Some(&false));
    for block in &mut function.blocks {
        block.edges.retain(|edge| !merged[edge.to]);
        block.edges.iter_mut().for_each(|edge| edge.to = new_ids[edge.to]);
    }
}

/// Removes the instructions in `range`, and replaces the result of each by an input of the same class.
fn coalesce_insts(function: &mut MutableFunction, range: Range<usize>) {
    let mut replacements: HashMap<Reg, Reg> = HashMap::new();
    for inst in function.insts().take(range.end).skip(range.start) {
        let class = |operand: &Operand| operand.reg.as_virtual().map(|vreg| function.vreg_classes[vreg]);
        let Some(def) = inst.operands.iter().find(|def| def.is_def() && class(def).is_some()) else {
            continue;
        };
        if let Some(input) = inst.operands.iter().find(|input| !input.is_def() && class(input) == class(def))
        {
            replacements.insert(def.reg, *replacements.get(&input.reg).unwrap_or(&input.reg));
        }
    }
    if !replacements.is_empty() {
        remove_insts(function, range);
        iter_operands(function)
            .for_each(|operand| operand.reg = *replacements.get(&operand.reg).unwrap_or(&operand.reg));
    }
}

/// Removes unused virtual register numbers. The order is preserved, because allocators break ties by it.
fn renumber_vregs(function: &mut MutableFunction) {
    let mut used: Vec<VReg> =
        iter_operands(function).filter_map(|operand| operand.reg.as_virtual()).collect();
    used.extend(&function.parameters);
    used.sort_unstable();
    used.dedup();
    function.vreg_classes = used.iter().map(|&vreg| function.vreg_classes[vreg]).collect();
    let renumbered = |vreg| VReg::new(used.partition_point(|&earlier| earlier < vreg));
    function.parameters.iter_mut().for_each(|vreg| *vreg = renumbered(*vreg));
    for operand in iter_operands(function) {
        if let Some(vreg) = operand.reg.as_virtual() {
            operand.reg = renumbered(vreg).into();
        }
    }
}

fn clear_flag(inst: &mut MutableInst, flag: OperandFlags) {
    inst.operands.iter_mut().for_each(|operand| operand.flags -= flag);
}

pub(super) fn make_plain(inst: &mut MutableInst) {
    if std::mem::take(&mut inst.inst.kind) != InstKind::Plain {
        inst.mnemonic = "op".into();
    }
}

/// Removes sub-register indices, except from copies, whose operands would then differ in width.
fn remove_sub_registers(function: &mut MutableFunction, range: Range<usize>) {
    let mut keep = create_range_filter(range);
    for inst in function.insts_mut() {
        for operand in inst.operands.iter_mut().filter(|_| !keep() && inst.inst.kind != InstKind::Copy) {
            operand.sub = SubRegIdx::WHOLE;
            operand.flags -= OperandFlags::UNDEF;
        }
    }
}

fn reset_operand_classes(function: &mut MutableFunction, range: Range<usize>) {
    let classes = function.vreg_classes.clone();
    for operand in iter_operands(function).take(range.end).skip(range.start) {
        operand.class = operand.reg.as_virtual().map_or(operand.class, |vreg| classes[vreg]);
    }
}

fn widen_classes(function: &mut MutableFunction, range: Range<usize>) {
    let target = function.target.clone();
    function.vreg_classes.raw[range.clone()]
        .iter_mut()
        .for_each(|class| *class = target.widest_class(*class));
    for operand in iter_operands(function) {
        if operand.reg.as_virtual().is_some_and(|vreg| range.contains(&vreg.index())) {
            operand.class = target.widest_class(operand.class);
        }
    }
}

fn update_edges(function: &mut MutableFunction, blocks: Range<usize>, change: fn(&mut MutableEdge)) {
    function.blocks.raw[blocks].iter_mut().flat_map(|block| &mut block.edges).for_each(change);
}
