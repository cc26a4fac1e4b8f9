//! Select: assigns registers to the nodes in reverse order of their removal from the graph.
//!
//! The live register matrix says which registers are free, so aliasing and lanes are exact here although the
//! graph approximates them. A node with no free register is an *actual spill*. A minimal interval cannot be
//! spilled, and evicts the longer intervals that block it instead.

use alloc_core::matrix::Footprint;
use alloc_core::{AllocError, Assignment, IntervalId, OrderIndex, RegSet, UsedCalleeSavedRegs};
use roaring::RoaringBitmap;

use crate::Config;
use crate::graph::Graph;
use crate::worklists::StackEntry;

/// Assigns the precolored nodes and those of `stack`, and returns the raw ids of the intervals to spill.
pub(crate) fn select_registers(
    assignment: &mut Assignment,
    config: &Config,
    graph: &Graph,
    stack: &[StackEntry],
) -> Result<RoaringBitmap, AllocError> {
    let (target, groups) = (assignment.analyses.target, &graph.groups);
    let (mut footprint, mut spilled) = (Footprint::default(), Vec::new());
    let mut used = UsedCalleeSavedRegs::default();
    used.reset(target, assignment.matrix.fixed_saves());
    let save_cost = assignment.frame.compute_save_cost(assignment.analyses);
    for &(id, index) in &graph.precolored {
        let reg = assignment.order(id).reg(index);
        assignment.assign_group(groups, id, reg);
        used.add(target.saves(reg));
    }
    for &StackEntry { node: id, is_potential_spill } in stack.iter().rev() {
        let interval = &assignment.intervals[id];
        let (is_minimal, without_save) = (interval.minimal, used.registers(target, interval.class));
        let mut free = assignment.find_free_group_regs(groups, id, &mut footprint);
        if is_potential_spill && !config.optimistic && !is_minimal {
            free = RegSet::NONE;
        }
        if free.intersects(without_save)
            || config.price_callee_saved && graph.nodes[id].spill_cost < save_cost
        {
            free &= without_save;
        }
        let preferred = if config.biased { find_biased_register(assignment, graph, id, free) } else { None };
        match preferred.or(free.first()) {
            Some(index) => {
                let reg = assignment.order(id).reg(index);
                assignment.assign_group(groups, id, reg);
                used.add(target.saves(reg));
            }
            None if is_minimal => assignment.fit_operand(id, &mut spilled)?,
            None => spilled.extend(groups.iter_members(id)),
        }
    }
    Ok(spilled.into_iter().map(IntervalId::raw).collect())
}

/// The register of `free` that eliminates the highest total cost of the copies of the node `id`, if any does.
fn find_biased_register(
    assignment: &Assignment,
    graph: &Graph,
    id: IntervalId,
    free: RegSet,
) -> Option<OrderIndex> {
    let (mut savings, mut hinted) = ([0.0f32; RegSet::CAPACITY], RegSet::NONE);
    for member in graph.groups.iter_members(id) {
        for affinity in assignment.intervals.affinities(member) {
            if let Some(index) = assignment.find_coalescing_index(member, affinity) {
                savings[index] += affinity.cost;
                hinted |= RegSet::single(index);
            }
        }
    }
    (hinted & free).iter().max_by(|&a, &b| savings[a].total_cmp(&savings[b]))
}
