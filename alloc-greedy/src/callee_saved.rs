//! Deciding which callee-saved registers are worth their save and restore (`price-callee-saved`).
//!
//! A callee-saved register has a fixed cost, however many intervals use it, so a decision for one interval at
//! a time misses the registers that only several intervals together repay. The first round of allocation
//! therefore uses no new callee-saved register. The [`CalleeSavedAllocator`] then packs the deferred intervals
//! into those registers, and keeps each register whose intervals save more than it costs. An interval that is
//! about to be split later can still claim a register that it repays alone.
//!
//! An interval's benefit is the cost of the spill code that it would otherwise need. A fast upper bound decides
//! most registers, and a region search refines it for the others. Both ignore the other deferred intervals.

use std::ops::ControlFlow;

use alloc_core::matrix::Footprint;
use alloc_core::target::SaveSet;
use alloc_core::{Assignment, CalleeSavedCandidate, Decision, RegSet};

use crate::budget::MIN_REGION_NODES;
use crate::context::{Context, compute_callee_saved_cost};
use crate::costs::{SplitCosts, compute_interval_spill_cost};
use crate::query::{IntervalQuery, query_interference};
use crate::region::{RegionSolver, SearchLimits};
use crate::state::Stage;
use crate::weight::normalize_weight;

/// A register is accepted without refinement if the bounds of its benefits reach this multiple of its cost.
const CERTAIN_BENEFIT_RATIO: f32 = 1.5;

#[derive(Default)]
pub(crate) struct CalleeSavedAllocator {
    footprint: Footprint,
    candidates: Vec<CalleeSavedCandidate>,
}

impl CalleeSavedAllocator {
    /// Assigns deferred intervals to the unused callee-saved registers that are profitable.
    pub fn pack_deferred(&mut self, context: &mut Context, solver: &mut RegionSolver) {
        let Self { footprint, candidates } = self;
        candidates.clear();
        while let Some(interval) = context.worklist.pop_deferred() {
            footprint.load(context.assignment.intervals, interval);
            let benefit = compute_spill_cost_bound(context, footprint);
            let density = normalize_weight(benefit, context.assignment.intervals[interval].size);
            candidates.push(CalleeSavedCandidate { interval, benefit, density, reg: None });
        }
        let availability = &mut *context.availability;
        context.assignment.pack_callee_saved(candidates, footprint, |assignment, footprint| {
            availability.get_usable(assignment, footprint)
                & !availability.get_without_new_save(assignment, footprint.interval())
        });

        // Aliasing registers that need the same saves are accepted or rejected together.
        let target = context.assignment.analyses.target;
        let get_saves =
            |candidate: &CalleeSavedCandidate| candidate.reg.map_or(SaveSet::NONE, |reg| target.saves(reg));
        candidates.sort_by_key(|candidate| get_saves(candidate).0);
        for group in candidates.chunk_by(|a, b| get_saves(a) == get_saves(b)) {
            let saves = get_saves(&group[0]);
            if !saves.is_empty() {
                commit_if_profitable(context, solver, footprint, saves, group);
            }
        }
        for &CalleeSavedCandidate { interval, .. } in candidates.iter() {
            if context.assignment.map.reg(interval).is_some() {
                context.worklist[interval].stage = Stage::Assign;
            } else {
                context.worklist.enqueue(context.assignment, interval);
            }
        }
    }

    /// Assigns the interval the first free register among `unused`, if its benefit alone exceeds the cost.
    pub fn try_assign_unused(
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        unused: RegSet,
    ) -> bool {
        let Some(index) = context.assignment.first_free(query.footprint(), unused) else { return false };
        let cost = compute_callee_saved_cost(context.assignment);
        let bound = compute_interval_spill_cost(context.assignment, query.id());
        let is_profitable = bound > cost && compute_benefit(context, solver, query.footprint(), bound) > cost;
        if is_profitable {
            context.assign_queried(query, index, "a callee-saved register costs less than spilling");
        }
        is_profitable
    }
}

/// Keeps the tentative assignments of `group`, which need `saves`, if their benefit exceeds the cost, and
/// otherwise unassigns them. `footprint` is a buffer.
fn commit_if_profitable(
    context: &mut Context,
    solver: &mut RegionSolver,
    footprint: &mut Footprint,
    saves: SaveSet,
    group: &[CalleeSavedCandidate],
) {
    let used_saves = context.availability.used_callee_saved.saves();
    let new_saves = saves & !used_saves;
    let cost = compute_callee_saved_cost(context.assignment) * new_saves.len() as f32;
    let is_required =
        new_saves.is_empty() || used_saves.is_empty() && must_save_before_spilling(context.assignment);

    // Replace one bound after another by the refined benefit, until the comparison with `cost` is decided.
    let mut max_benefit: f32 = group.iter().map(|candidate| candidate.benefit).sum();
    let is_certain = is_required || max_benefit >= cost * CERTAIN_BENEFIT_RATIO;
    let mut min_benefit = if is_certain { f32::INFINITY } else { 0.0 };
    for candidate in group {
        if min_benefit <= cost && max_benefit > cost {
            footprint.load(context.assignment.intervals, candidate.interval);
            let benefit = compute_benefit(context, solver, footprint, candidate.benefit);
            (max_benefit, min_benefit) = (max_benefit - candidate.benefit + benefit, min_benefit + benefit);
        }
    }
    for &CalleeSavedCandidate { interval, .. } in group {
        if min_benefit > cost {
            let reason =
                || format!("a callee-saved register, which costs {cost:.2} and saves up to {max_benefit:.2}");
            context.assignment.record(Decision::Assigned, interval, reason);
            context.mark_callee_saved_used(interval);
        } else {
            context.assignment.unassign(interval);
        }
    }
}

/// Whether the function is a leaf on a target that gives a leaf no spill slots unless it saves a register.
pub(crate) fn must_save_before_spilling(assignment: &Assignment) -> bool {
    !assignment.matrix.has_call_masks() && !assignment.analyses.target.spec().allows_leaf_spills_without_saves
}

/// Returns the cost that a callee-saved register saves the interval, whose spill code costs at most `bound`.
fn compute_benefit(
    context: &mut Context,
    solver: &mut RegionSolver,
    footprint: &Footprint,
    bound: f32,
) -> f32 {
    // A copy to or from a fixed register remains, whereas a reload or a store would have replaced it.
    let affinities = context.assignment.intervals.affinities(footprint.interval()).iter();
    let copy_cost: f32 =
        affinities.filter(|affinity| affinity.is_fixed()).map(|affinity| affinity.cost).sum();
    compute_split_spill_cost(context, solver, footprint).map_or(bound, |cost| cost.min(bound)) - copy_cost
}

/// Returns the cost of the interval's spill code after a region split, or `None` if that is not possible.
fn compute_split_spill_cost(
    context: &mut Context,
    solver: &mut RegionSolver,
    footprint: &Footprint,
) -> Option<f32> {
    let (assignment, id) = (&*context.assignment, footprint.interval());
    let interval = &assignment.intervals[id];
    let candidates = interval.allowed & context.availability.get_enabled_for_products(assignment, footprint);
    if !solver.load_pooled_interference(assignment, footprint, candidates) {
        return Some(0.0);
    }
    if !solver.allows_region_split(assignment, id) {
        return None;
    }
    solver.load_interval(
        assignment,
        context.worklist.states(),
        footprint,
        SplitCosts::for_memory(assignment, interval.vreg),
    );
    let cost =
        solver.solve(assignment, SearchLimits { max_cost: f32::INFINITY, max_nodes: MIN_REGION_NODES })?;
    Some(cost - solver.compute_unsplit_cost())
}

/// Returns a fast upper bound on the cost of the interval's spill code: a store and a reload around each point
/// at which no register is free, or else a spill at every use.
fn compute_spill_cost_bound(context: &mut Context, footprint: &Footprint) -> f32 {
    let (assignment, id) = (&*context.assignment, footprint.interval());
    let (analyses, interval) = (assignment.analyses, &assignment.intervals[id]);
    let cost_at_uses = compute_interval_spill_cost(assignment, id);
    let costs = SplitCosts::for_memory(assignment, interval.vreg);
    let candidates = interval.allowed & context.availability.get_enabled_for_products(assignment, footprint);
    let mut cost_at_interference = 0.0;
    query_interference(assignment, footprint).visit_all_blocked(candidates, None, |point| {
        let frequency = analyses.profile.block_frequency(analyses.function.block_of(point.inst()));
        cost_at_interference += costs.compute_leave_and_enter_cost(frequency);
        if cost_at_interference < cost_at_uses { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    cost_at_interference.min(cost_at_uses)
}
