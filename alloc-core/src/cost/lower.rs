//! Lowers a function and its allocation to an [`AllocatedFunction`], mirroring the MIR that would be
//! written.

use std::collections::BTreeMap;

use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::{Access, AllocatedFunction, MachineInst, MachineInstKind, Origin};
use crate::analysis::FrameUse;
use crate::ir::{
    AllocatedInst, Allocation, BlockId, EdgeId, Edit, EditKind, Function, FunctionBuilder, Inst,
    InstDisposition, InstFlags, InstId, InstKind, Location, Operand, OperandFlags,
};
use crate::target::{PReg, RematCost, SubRegIdx, Target};

impl AllocatedFunction {
    /// Lowers `function` with `allocation`, which must have passed [`check`](crate::check()).
    pub fn new(function: &Function, allocation: &Allocation) -> Self {
        let mut blocks = IndexVec::<BlockId, Vec<MachineInst>>::with_capacity(function.blocks().len());
        // For the rematerializable instructions with virtual inputs in the current block: the number
        // deleted, by opcode and cost, and the indices of their remats.
        let (mut deleted_counts, mut recomputed) = (BTreeMap::<_, u32>::new(), Vec::new());
        let mut edit_count = 0;
        let get_remat_key = |id: InstId| {
            let inst = &function.insts()[id];
            inst.remat.filter(|_| !is_constant(function, id)).map(|cost| (inst.mnemonic, cost.get_counts()))
        };
        for (block_id, block) in function.blocks().iter_enumerated() {
            let mut insts = Vec::with_capacity(block.insts.end.index() - block.insts.start.index());
            for allocated in allocation.iter_block(function, block_id) {
                let origin = Origin::Inst(allocated.id);
                insts.extend(lower_inst(function, allocated).map(|inst| MachineInst { origin, ..inst }));
                if allocated.disposition == InstDisposition::Deleted
                    && let Some(key) = get_remat_key(allocated.id)
                {
                    *deleted_counts.entry(key).or_default() += 1;
                }
                for edit in allocated.edits {
                    if let EditKind::Remat { inst: original, .. } = edit.kind {
                        recomputed.extend(get_remat_key(original).map(|key| (key, insts.len())));
                    }
                    insts.extend(lower_edit(function, edit, edit_count));
                    edit_count += 1;
                }
            }
            // A remat that replaces an instruction deleted from the same block is not counted as an added
            // one.
            for (key, index) in recomputed.drain(..) {
                if let (Some(count @ 1..), MachineInstKind::Remat(cost)) =
                    (deleted_counts.get_mut(&key), insts[index].kind)
                {
                    *count -= 1;
                    insts[index].kind = MachineInstKind::CostAdjustment(cost);
                }
            }
            deleted_counts.clear();
            blocks.push(insts);
        }
        // The edits on edges follow all others.
        let edge_edits = allocation
            .iter_split_edges()
            .flat_map(|(edge, edits)| edits.iter().map(move |edit| (edge, edit)));
        let edge_insts = edge_edits.zip(edit_count..).flat_map(|((edge, edit), index)| {
            lower_edit(function, edit, index).into_iter().map(move |lowered| (edge, lowered))
        });
        Self::from_insts(function, blocks, edge_insts)
    }

    /// Builds the function from `blocks`, the instructions of each block of `function`, and `edge_insts`,
    /// the instructions on split edges, sorted by edge and without the final jumps.
    ///
    /// # Panics
    ///
    /// Panics if `blocks` does not have one entry per block of `function`.
    pub fn from_insts(
        function: &Function,
        mut blocks: IndexVec<BlockId, Vec<MachineInst>>,
        edge_insts: impl IntoIterator<Item = (EdgeId, MachineInst)>,
    ) -> Self {
        assert_eq!(blocks.len(), function.blocks().len(), "`blocks` needs one entry per block of `function`");
        let (mut edge_blocks, mut edges) = (index_vec![None; function.edges().len()], Vec::new());
        for (edge, lowered) in edge_insts {
            let block = *edge_blocks[edge].get_or_insert_with(|| {
                edges.push(edge);
                blocks.push(Vec::new())
            });
            blocks[block].push(lowered);
        }
        debug_assert!(edge_blocks.iter().flatten().is_sorted(), "`edge_steps` is not sorted by edge");
        let fall_through = find_fallthrough_edges(function, &edge_blocks);
        for (id, edge) in function.edges().iter_enumerated() {
            if let Some(block) = edge_blocks[id].filter(|_| fall_through[edge.to] != Some(id)) {
                blocks[block].push(MachineInst { kind: MachineInstKind::Jump, ..MachineInst::default() });
            }
        }
        Self { graph: split_edges(function, &edge_blocks, &fall_through), blocks, split_edges: edges }
    }
}

type EdgeBlocks = IndexVec<EdgeId, Option<BlockId>>;
type FallthroughEdges = IndexVec<BlockId, Option<EdgeId>>;

/// For each block, the incoming edge that falls through to it and so needs no jump: the edge from its
/// layout predecessor if there is one, and otherwise the most probable split edge.
fn find_fallthrough_edges(function: &Function, edge_blocks: &EdgeBlocks) -> FallthroughEdges {
    let find_edge = |block: BlockId| {
        let edges = function.pred_edges(block).iter().map(|&id| (id, &function.edges()[id]));
        let split = edges.clone().filter(|&(id, _)| edge_blocks[id].is_some());
        let most_probable = || split.max_by(|(_, a), (_, b)| a.probability.total_cmp(&b.probability));
        edges.clone().find(|(_, edge)| edge.from + 1 == block).or_else(most_probable).map(|(id, _)| id)
    };
    function.blocks().indices().map(find_edge).collect()
}

/// The control flow of `function` with new blocks, numbered in edge order after the old ones.
fn split_edges(function: &Function, edge_blocks: &EdgeBlocks, fall_through: &FallthroughEdges) -> Function {
    let terminator = Inst { flags: InstFlags::TERMINATOR, ..Inst::default() };
    let mut builder = FunctionBuilder::new("", function.target().clone());
    for block in function.blocks().indices() {
        builder.start_block();
        if function.terminator(block).is_some() {
            builder.add_inst(terminator, []);
        }
        for id in function.succ_edges(block) {
            let edge = &function.edges()[id];
            builder.add_edge(edge_blocks[id].unwrap_or(edge.to), edge.probability, edge.splittable);
        }
    }
    for (id, edge) in function.edges().iter_enumerated().filter(|&(id, _)| edge_blocks[id].is_some()) {
        builder.start_block();
        if fall_through[edge.to] != Some(id) {
            builder.add_inst(terminator, []);
        }
        builder.add_edge(edge.to, 1.0, true);
    }
    let mut graph = builder.finish();
    (graph.shrink_wraps, graph.entry_count) = (function.shrink_wraps, function.entry_count);
    graph
}

/// The cost of executing `inst` if it is rematerializable, and otherwise 0.
pub fn get_remat_cost(function: &Function, inst: InstId) -> f32 {
    function.insts()[inst].remat.map_or(0.0, |cost| function.target().costs().remat(cost))
}

/// Whether `inst` is rematerializable and has no virtual register input. Such an instruction is charged
/// wherever it executes, including its original position, since the allocator is free to move it.
pub fn is_constant(function: &Function, inst: InstId) -> bool {
    function.insts()[inst].remat.is_some()
        && !function
            .operands(inst)
            .iter()
            .any(|operand| !operand.is_def() && operand.reg.as_virtual().is_some())
}

fn lower_inst(function: &Function, allocated: AllocatedInst) -> Option<MachineInst> {
    let AllocatedInst { id, disposition, locations, .. } = allocated;
    let (target, inst) = (function.target(), &function.insts()[id]);
    let operands = function.operands(id);
    let mut lowered = MachineInst { call_mask: inst.call_mask, ..MachineInst::default() };
    if let (InstKind::Copy, [def, source], &[Location::Reg(to), Location::Reg(from)]) =
        (inst.kind, operands, locations)
    {
        let (to_part, from_part) = (target.sub_reg(to, def.sub), target.sub_reg(from, source.sub));
        if inst.flags.contains(InstFlags::OPAQUE_COPY) {
            let from = from_part.unwrap_or(from);
            lowered.accesses.push(Access { reg: to, writes: true, ..Access::default() });
            lowered.accesses.extend(source.is_read().then_some(Access { reg: from, ..Access::default() }));
            lowered.kind = if source.is_read() && !target.overlap(to, from) {
                MachineInstKind::Copy
            } else {
                MachineInstKind::Plain
            };
            return Some(lowered);
        }
        if to_part == from_part {
            // An identity copy remains as a `KILL` if it changes which register units are defined.
            let widens = to_part
                .is_some_and(|part| target.register(part).units.len() < target.register(to).units.len());
            let starts_value = def.flags.contains(OperandFlags::UNDEF) && !target.tracks_lanes(def.class);
            if source.is_read() && !(widens && starts_value) {
                return None;
            }
            push_accesses(target, &mut lowered, inst, operands, locations);
            return Some(lowered);
        }
    }
    if disposition == InstDisposition::Deleted {
        // Unlike a constant, the instruction is not charged when it is kept, so deleting it is a saving.
        let saves_work = inst.remat.is_some() && !is_constant(function, id);
        return saves_work.then(|| MachineInst {
            kind: MachineInstKind::CostAdjustment(-get_remat_cost(function, id)),
            ..lowered
        });
    }
    push_accesses(target, &mut lowered, inst, operands, locations);

    if inst.is_terminator() {
        lowered.kind = MachineInstKind::Terminator;
    } else if let &[Location::Reg(to), Location::Remat(original)] = locations {
        let renamable = operands[0].reg.as_virtual().is_some();
        return Some(lower_remat(
            function,
            original,
            Access { reg: to, writes: true, renamable, in_stack_map: false },
            &[],
        ));
    } else if inst.kind == InstKind::Copy {
        if matches!(locations, [Location::Reg(_), Location::Reg(_)]) && operands[1].is_read() {
            lowered.kind = MachineInstKind::Copy;
        }
    } else if inst.kind == InstKind::Plain && is_plain_load_or_store(target, &lowered, operands) {
        let original_cost = target.costs().remat(inst.remat.unwrap_or(RematCost::Plain));
        lowered.kind =
            MachineInstKind::CostAdjustment(if is_constant(function, id) { 0.0 } else { -original_cost });
    } else if is_constant(function, id) {
        lowered.kind = MachineInstKind::Remat(get_remat_cost(function, id));
    }
    lowered.frame_use = FrameUse::from_inst(inst, lowered.spills || lowered.reloads);
    (lowered != MachineInst::default()).then_some(lowered)
}

/// Adds the registers and slots that `operands` access at `locations`.
fn push_accesses(
    target: &Target,
    lowered: &mut MachineInst,
    inst: &Inst,
    operands: &[Operand],
    locations: &[Location],
) {
    let mut super_accesses = SmallVec::<Access, 2>::new();
    // A statepoint records every virtual operand but its call target, which is its first virtual use.
    let is_statepoint = inst.flags.contains(InstFlags::STATEPOINT);
    let is_in_stack_map = |index: usize| {
        let is_virtual_use = |operand: &Operand| !operand.is_def() && operand.reg.as_virtual().is_some();
        operands[index].flags.intersects(OperandFlags::FOLDABLE | OperandFlags::TIED)
            || is_virtual_use(&operands[index]) && operands[..index].iter().any(is_virtual_use)
    };
    for (index, (operand, &location)) in operands.iter().zip(locations).enumerate() {
        match location {
            Location::Reg(whole) if operand.is_def() || operand.is_read() => {
                let in_stack_map = is_statepoint && is_in_stack_map(index);
                let renamable = operand.reg.as_virtual().is_some()
                    && !operand.flags.contains(OperandFlags::TIED)
                    && !in_stack_map;
                let reg = target.sub_reg(whole, operand.sub).unwrap_or(whole);
                lowered.accesses.push(Access { reg, writes: operand.is_def(), renamable, in_stack_map });
                super_accesses.extend(iter_super_accesses(target, operand, whole));
            }
            // A stack map records the address of a slot without accessing it.
            Location::Slot(_) if inst.flags.contains(InstFlags::STACK_MAP) => {}
            Location::Slot(_) => {
                lowered.spills |= operand.is_def();
                lowered.reloads |= operand.is_read();
            }
            Location::Reg(_) | Location::Remat(_) | Location::Nowhere => {}
        }
    }
    lowered.accesses.extend(super_accesses);
}

/// Where lanes are not tracked, a def of a part of `whole` also writes all of it, and reads it unless the
/// other parts become undefined. LLVM shows these accesses as implicit operands.
fn iter_super_accesses(target: &Target, operand: &Operand, whole: PReg) -> impl Iterator<Item = Access> {
    let writes = operand.is_def() && operand.sub != SubRegIdx::WHOLE && !target.tracks_lanes(operand.class);
    let read = Access { reg: whole, ..Access::default() };
    let write = writes.then_some(Access { writes, ..read });
    (writes && operand.is_partial_def()).then_some(read).into_iter().chain(write)
}

/// The remat of `original` that writes the whole register `to`, with its virtual uses in `inputs`.
fn lower_remat(function: &Function, original: InstId, to: Access, inputs: &[PReg]) -> MachineInst {
    let (target, inst, operands) =
        (function.target(), &function.insts()[original], function.operands(original));
    let get_part = |whole: PReg, operand: &Operand| target.sub_reg(whole, operand.sub).unwrap_or(whole);
    let mut lowered = MachineInst { frame_use: FrameUse::from_inst(inst, false), ..MachineInst::default() };
    lowered.accesses.push(Access { reg: get_part(to.reg, &operands[0]), ..to });
    if inst.kind == InstKind::Copy {
        // A copy of a constant register.
        lowered.kind = MachineInstKind::Copy;
        lowered.accesses.extend(operands[1].reg.as_physical().map(|reg| Access { reg, ..Access::default() }));
    } else {
        lowered.kind = MachineInstKind::Remat(get_remat_cost(function, original));
        let uses = operands[1..].iter().filter(|operand| operand.reg.as_virtual().is_some());
        let parts = inputs.iter().zip(uses).map(|(&whole, operand)| get_part(whole, operand));
        lowered.accesses.extend(parts.map(Access::build_read));
    }
    lowered.accesses.extend(iter_super_accesses(target, &operands[0], to.reg));
    lowered
}

/// Whether folding has reduced an instruction to a plain store, or to a plain load of one register.
fn is_plain_load_or_store(target: &Target, lowered: &MachineInst, operands: &[Operand]) -> bool {
    // Registers that are never allocated, such as the flags, have no unit groups.
    let is_value =
        |operand: &&Operand| operand.reg.as_physical().is_none_or(|reg| !target.unit_groups(reg).is_empty());
    let is_unary = || operands.iter().filter(is_value).map(Operand::is_def).eq([true, false]);
    lowered.spills != lowered.reloads && (lowered.spills || is_unary())
}

/// One instruction or, for a copy of some lanes of a tuple, one for each move. `index` is that of `edit`.
fn lower_edit(function: &Function, edit: &Edit, index: u32) -> SmallVec<MachineInst, 1> {
    let origin = Origin::Edit(index);
    let read = Access::build_read;
    let write = |reg: PReg| Access { writes: true, ..read(reg) };
    let lowered = match edit.kind {
        EditKind::Copy { from, to, lanes } => {
            let class = function.target().widest_class(function.vreg_classes()[edit.vreg]);
            let moves = function.target().decompose_copy(class, from, to, lanes).into_iter();
            let accesses = moves.map(|(from, to)| [write(to), read(from)].into_iter().collect());
            return accesses
                .map(|accesses| MachineInst {
                    kind: MachineInstKind::Copy,
                    accesses,
                    origin,
                    ..MachineInst::default()
                })
                .collect();
        }
        EditKind::Spill { from, .. } => MachineInst::build_slot_access(read(from)),
        EditKind::Reload { to, .. } => MachineInst::build_slot_access(write(to)),
        EditKind::Remat { inst, to, ref inputs, .. } => lower_remat(function, inst, write(to), inputs),
    };
    [MachineInst { origin, ..lowered }].into_iter().collect()
}
