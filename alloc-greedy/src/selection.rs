//! Selecting among the free registers: LLVM's `tryAssign`.
//!
//! The best free hint is taken, or else the first free register in allocation order, with a preference for
//! those that have no cost per use. Two optional components can overrule that choice, as LLVM does: the
//! [`PreferenceEnforcer`] evicts or splits to get a better register than the free one, and the
//! [`FirstUseAvoider`] spills or splits to avoid the first use of a callee-saved register.

use alloc_core::{Decision, OrderIndex, RegSet};

use crate::config::Config;
use crate::context::Context;
use crate::eviction::{EvictionCost, Evictor};
use crate::query::IntervalQuery;
use crate::region::RegionSolver;
use crate::split::{RegionSplitter, estimate_block_split_cost};
use crate::state::Stage;

/// The value of `regalloc-csr-first-time-cost` that equals one instruction in the entry block.
const ENTRY_FREQUENCY: f32 = 16384.0;

pub(crate) struct RegisterSelector {
    preference_enforcer: Option<PreferenceEnforcer>,
    first_use_avoider: Option<FirstUseAvoider>,
}

impl RegisterSelector {
    pub fn new(config: &Config, preference_enforcer: Option<PreferenceEnforcer>) -> Self {
        let first_use_avoider = (config.csr_first_time_cost > 0).then(|| FirstUseAvoider {
            first_use_cost: config.csr_first_time_cost as f32 / ENTRY_FREQUENCY,
            splitter: RegionSplitter::default(),
        });
        Self { preference_enforcer, first_use_avoider }
    }

    /// Returns false, and changes nothing, if none of `candidates` is free for the interval, or if the eviction
    /// selector declines the free one. Otherwise the interval is assigned, split or spilled.
    #[inline]
    pub fn try_assign(
        &mut self,
        context: &mut Context,
        evictor: &mut Evictor,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        candidates: RegSet,
    ) -> bool {
        let hint = query.find_free_hint(context.assignment, candidates);
        let Some(index) = hint.or_else(|| find_cheapest_free(context, query, candidates)) else {
            return false;
        };
        if hint.is_none()
            && let Some(enforcer) = &mut self.preference_enforcer
            && (enforcer.try_reclaim_hint(context, evictor, solver, query, candidates)
                || context.assignment.order(query.id()).with_cost_per_use.has(index)
                    && PreferenceEnforcer::try_evict_for_cheaper(context, evictor, query, candidates))
        {
            return true;
        }
        if let Some(avoider) = &mut self.first_use_avoider
            && avoider.try_avoid(context, solver, query, index)
        {
            return true;
        }
        if evictor.has_selector()
            && !context.assignment.intervals[query.id()].minimal
            && !context.availability.get_without_new_save(context.assignment, query.id()).has(index)
        {
            return evictor.try_first_use(context, query, candidates, index);
        }
        let reason = if hint.is_some() { "the register coalesces a copy" } else { "the first free register" };
        context.assign_queried(query, index, reason);
        true
    }
}

/// Returns the first free register among `candidates` that has no cost per use, or else the first free one.
#[inline]
fn find_cheapest_free(
    context: &mut Context,
    query: &IntervalQuery,
    candidates: RegSet,
) -> Option<OrderIndex> {
    let first = context.assignment.first_free(query.footprint(), candidates)?;
    if !context.assignment.order(query.id()).with_cost_per_use.has(first) {
        return Some(first);
    }
    let cheap = candidates & get_cheap_registers(context, query);
    context.assignment.first_free(query.footprint(), cheap).or(Some(first))
}

/// Returns the registers that have no cost per use and need no additional save.
#[inline]
fn get_cheap_registers(context: &mut Context, query: &IntervalQuery) -> RegSet {
    !context.assignment.order(query.id()).with_cost_per_use
        & context.availability.get_without_new_save(context.assignment, query.id())
}

/// Evicts or splits for an interval that has a free register, but prefers one that is occupied.
#[derive(Default)]
pub(crate) struct PreferenceEnforcer {
    splitter: RegionSplitter,
}

impl PreferenceEnforcer {
    /// Takes the best hint that comes from a fixed register by eviction, or else splits around its interference.
    fn try_reclaim_hint(
        &mut self,
        context: &mut Context,
        evictor: &mut Evictor,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        candidates: RegSet,
    ) -> bool {
        let (assignment, id) = (&*context.assignment, query.id());
        let affinities = assignment.intervals.affinities(id).iter().filter(|affinity| affinity.is_fixed());
        let fixed_hints: RegSet =
            affinities.filter_map(|affinity| assignment.find_coalescing_index(id, affinity)).collect();
        let Some(index) = query.iter_hints().find(|&index| fixed_hints.has(index)) else { return false };
        candidates.has(index) && evictor.try_evict_for_hint(context, query, index)
            || context.config.hint_split && self.splitter.try_split_around_hint(context, solver, query, index)
    }

    /// Evicts intervals of lower weight from a register that has no cost per use, for a global interval.
    fn try_evict_for_cheaper(
        context: &mut Context,
        evictor: &mut Evictor,
        query: &IntervalQuery,
        candidates: RegSet,
    ) -> bool {
        if context.assignment.is_local(query.id()) {
            return false;
        }
        let cheap = candidates & get_cheap_registers(context, query);
        let weight = context.worklist.get_weight(context.assignment, query.id());
        let reason = "evicted the interference from a register with no cost per use";
        evictor.try_evict(context, query, cheap, EvictionCost { broken_hints: 0, weight }, reason)
    }
}

/// LLVM's `tryAssignCSRFirstTime`.
struct FirstUseAvoider {
    first_use_cost: f32,
    splitter: RegionSplitter,
}

impl FirstUseAvoider {
    /// Spills or splits the interval if `index` is an unused callee-saved register and that is cheaper.
    fn try_avoid(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        query: &IntervalQuery,
        index: OrderIndex,
    ) -> bool {
        let id = query.id();
        let without_new_save = context.availability.get_without_new_save(context.assignment, id);
        if without_new_save.has(index) {
            return false;
        }
        match context.worklist[id].stage {
            Stage::Spill if estimate_block_split_cost(context.assignment, id) < self.first_use_cost => {
                context.worklist.spill(
                    context.assignment,
                    id,
                    "the first use of a callee-saved register costs more",
                );
                true
            }
            Stage::New | Stage::Assign => {
                let candidates = query.hints().allowed() & without_new_save;
                let (max_cost, decision) = (self.first_use_cost, Decision::RegionSplit);
                self.splitter.try_split_for_candidates(context, solver, query, candidates, max_cost, decision)
            }
            _ => false,
        }
    }
}
