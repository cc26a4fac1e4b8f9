//! Builds the control-flow graph of the lowered function.
//!
//! A MIR block can be exited before its end, by a call that throws or by `asm goto`. It is split into two
//! blocks after that instruction, so that control leaves a lowered block only at its end. An edge is
//! splittable if the writer can redirect it: a fall-through, a direct branch, or an entry of a jump table
//! that no other branch can use.

use std::ops::Range;

use alloc_core::{BlockId, IndexVec, PReg};
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::mir::{MirInst, ParsedFunction, Result, error};
use crate::targets::{OpcodeFlags, UnitSet};

#[derive(Clone, Copy)]
pub struct PartEdge {
    pub to: BlockId,
    pub weight: f32,
    pub splittable: bool,
}

/// The instructions of one MIR block that make one block of the function.
pub struct BlockPart {
    pub block: usize,
    pub insts: Range<usize>,
    /// The index of its first terminator, or `insts.end` if it has none.
    pub terminators: usize,
    pub has_terminator: bool,
    pub edges: SmallVec<PartEdge, 2>,
}

pub struct ControlFlow {
    pub parts: IndexVec<BlockId, BlockPart>,
    /// The first lowered block of each MIR block.
    pub first_parts: Vec<BlockId>,
    /// Maps a block that ends in an indirect jump to its jump table, if no other block can use that table.
    pub jump_tables: HashMap<usize, usize>,
}

impl ControlFlow {
    pub(super) fn new(parsed: &ParsedFunction) -> Result<Self> {
        let exits: Vec<Option<usize>> =
            (0..parsed.blocks.len()).map(|block| find_early_exit(parsed, block)).collect();
        let mut count = 0;
        let first_parts = exits.iter().map(|exit| {
            let first = BlockId::new(count);
            count += 1 + usize::from(exit.is_some());
            first
        });
        let (first_parts, jump_tables) = (first_parts.collect(), find_private_jump_tables(parsed));
        let mut flow = Self { parts: IndexVec::with_capacity(count), first_parts, jump_tables };
        for (block, exit) in exits.into_iter().enumerate() {
            flow.add_block(parsed, block, exit)?;
        }
        Ok(flow)
    }

    /// Whether `part` is the first lowered block of its MIR block.
    pub fn is_first(&self, part: BlockId) -> bool {
        self.first_parts[self.parts[part].block] == part
    }

    fn add_block(&mut self, parsed: &ParsedFunction, block: usize, exit: Option<usize>) -> Result<()> {
        let mut insts = parsed.blocks[block].insts.clone();
        let terminators = find_first_terminator(parsed, insts.clone())?;
        let terminator_insts = &parsed.insts[terminators..insts.end];
        let is_reached_normally = |to: usize| {
            to == block + 1 && !parsed.ends_in_barrier(block) && !parsed.blocks[to].is_landing_pad
                || parsed
                    .iter_block_operands(terminator_insts)
                    .any(|number| number == parsed.blocks[to].number)
        };
        let is_indirect = terminator_insts.iter().any(|inst| inst.is(OpcodeFlags::INDIRECT));
        let has_private_table = is_indirect && self.jump_tables.contains_key(&block);

        let (mut edges, mut early_exits) = (SmallVec::<PartEdge, 2>::new(), SmallVec::<PartEdge, 2>::new());
        for (to, weight) in merge_successors(parsed, block) {
            let is_normal = has_private_table || is_reached_normally(to);
            let edge = PartEdge {
                to: self.first_parts[to],
                weight,
                splittable: is_normal && (has_private_table || !is_indirect),
            };
            let is_early_exit = exit.is_some_and(|exit| exits_to(parsed, &parsed.insts[exit], to));
            if is_early_exit {
                early_exits.push(PartEdge {
                    weight: if is_normal { 0.0 } else { weight },
                    splittable: false,
                    ..edge
                });
            }
            if is_normal || !is_early_exit {
                edges.push(PartEdge { splittable: edge.splittable && !is_early_exit, ..edge });
            }
        }

        if let Some(exit) = exit {
            let weight = edges.iter().map(|edge| edge.weight).sum();
            early_exits.push(PartEdge { to: self.first_parts[block] + 1, weight, splittable: false });
            let insts = std::mem::replace(&mut insts.start, exit + 1)..exit + 1;
            self.parts.push(BlockPart {
                block,
                insts,
                terminators: exit,
                has_terminator: true,
                edges: early_exits,
            });
        }
        let has_terminator = !terminator_insts.is_empty() || edges.len() > 1;
        self.parts.push(BlockPart { block, insts, terminators, has_terminator, edges });
        Ok(())
    }

    /// The physical registers that are live into block `id`. Those of the second half of a split block are
    /// its upward-exposed uses and the live-ins of its successors.
    pub(super) fn live_ins(&self, parsed: &ParsedFunction, id: BlockId) -> SmallVec<PReg, 8> {
        let part = &self.parts[id];
        if self.is_first(id) {
            return parsed.blocks[part.block].live_ins[..].into();
        }
        let isa = parsed.subtarget.isa();
        let (mut live_ins, mut accessed) = (SmallVec::new(), UnitSet::default());
        let mut access = |reg: PReg, reads: bool| {
            if reads && !accessed.intersects(isa.units(reg)) {
                live_ins.push(reg);
            }
            accessed |= isa.units(reg);
        };
        for inst in parsed.insts[part.insts.clone()].iter().filter(|inst| !inst.is_debug()) {
            for is_def in [false, true] {
                for arg in
                    parsed.regs(inst).filter(|arg| arg.is_def() == is_def && (is_def || !arg.is_undef()))
                {
                    arg.reg.as_physical().inspect(|&reg| access(reg, !is_def));
                }
            }
        }
        for edge in &part.edges {
            parsed.blocks[self.parts[edge.to].block].live_ins.iter().for_each(|&reg| access(reg, true));
        }
        live_ins
    }
}

/// The distinct successors of `block`, each with the sum of its weights.
fn merge_successors(parsed: &ParsedFunction, block: usize) -> SmallVec<(usize, f32), 2> {
    let successors = &parsed.blocks[block].successors;
    let is_weighted = successors.iter().any(|(_, weight)| weight.is_some());
    let weights =
        successors.iter().map(|&(to, weight)| (to, weight.unwrap_or(u32::from(!is_weighted)) as f32));
    let mut merged: SmallVec<(usize, f32), 2> = SmallVec::new();
    let mut indices: HashMap<usize, usize> = HashMap::new();
    for (to, weight) in weights {
        let existing = match successors.len() {
            ..8 => merged.iter().position(|&(existing, _)| existing == to),
            _ => Some(*indices.entry(to).or_insert(merged.len())).filter(|&index| index < merged.len()),
        };
        match existing {
            Some(index) => merged[index].1 += weight,
            None => merged.push((to, weight)),
        }
    }
    merged
}

fn exits_to(parsed: &ParsedFunction, inst: &MirInst, to: usize) -> bool {
    let block = &parsed.blocks[to];
    block.is_landing_pad
        || parsed.iter_block_operands(std::slice::from_ref(inst)).any(|number| number == block.number)
}

/// The index of the instruction, if any, at which control can leave `block` before its terminators.
fn find_early_exit(parsed: &ParsedFunction, block: usize) -> Option<usize> {
    let block = &parsed.blocks[block];
    let throws = block.successors.iter().any(|&(to, _)| parsed.blocks[to].is_landing_pad);
    let last = |test: &dyn Fn(&MirInst) -> bool| {
        block
            .insts
            .clone()
            .rfind(|&index| test(&parsed.insts[index]) && !parsed.insts[index].is(OpcodeFlags::TERMINATOR))
    };
    let exit = last(&|inst| inst.name == "INLINEASM_BR" || throws && inst.is(OpcodeFlags::CALL));
    exit.or_else(|| throws.then(|| last(&|inst| inst.name == "INLINEASM"))?)
}

fn find_first_terminator(parsed: &ParsedFunction, insts: Range<usize>) -> Result<usize> {
    let first =
        insts.clone().find(|&index| parsed.insts[index].is(OpcodeFlags::TERMINATOR)).unwrap_or(insts.end);
    match parsed.insts[first..insts.end]
        .iter()
        .find(|inst| !inst.is(OpcodeFlags::TERMINATOR) && !inst.is_debug())
    {
        Some(inst) => {
            error(inst.line, format!("{} follows a terminator; is a block label missing?", inst.name))
        }
        None => Ok(first),
    }
}

/// MIR does not say which table a jump goes through. A table belongs to a block, and may be rewritten, if it lists
/// exactly that block's successors, no other table does, and no other indirect jump could be using it.
fn find_private_jump_tables(parsed: &ParsedFunction) -> HashMap<usize, usize> {
    let sort_and_dedup = |mut blocks: Vec<usize>| {
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    };
    let mut tables: HashMap<Vec<usize>, Option<usize>> = HashMap::new();
    for (index, table) in parsed.header.jump_tables.iter().enumerate() {
        let indices = table.iter().filter_map(|(number, _)| parsed.block_indices.get(number).copied());
        tables
            .entry(sort_and_dedup(indices.collect()))
            .and_modify(|only| *only = None)
            .or_insert(Some(index));
    }
    if tables.is_empty() {
        return HashMap::new();
    }

    let is_jump =
        |&block: &usize| parsed.get_last_inst(block).is_some_and(|inst| inst.is(OpcodeFlags::INDIRECT));
    let successors =
        |block: usize| sort_and_dedup(parsed.blocks[block].successors.iter().map(|&(to, _)| to).collect());
    let jumps: Vec<(usize, Vec<usize>)> =
        (0..parsed.blocks.len()).filter(is_jump).map(|block| (block, successors(block))).collect();
    let mut jumps_to: HashMap<usize, Vec<usize>> = HashMap::new();
    for (index, (_, targets)) in jumps.iter().enumerate() {
        targets.iter().for_each(|&to| jumps_to.entry(to).or_default().push(index));
    }
    let private = jumps.iter().filter_map(|(block, targets)| {
        let table = (*tables.get(targets)?)?;
        let candidates = targets.iter().map(|to| &jumps_to[to]).min_by_key(|candidates| candidates.len())?;
        let could_use =
            |&&candidate: &&usize| targets.iter().all(|to| jumps[candidate].1.binary_search(to).is_ok());
        let is_private = candidates.iter().filter(could_use).nth(1).is_none()
            && !targets.iter().all(|&to| parsed.blocks[to].is_address_taken());
        is_private.then_some((*block, table))
    });
    private.collect()
}
