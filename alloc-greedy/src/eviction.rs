//! Eviction: unassigning the intervals that interfere with a more valuable one.
//!
//! For each candidate register, the [`Evictor`] collects the interfering intervals, and the [`EvictionAdvisor`]
//! accepts or rejects each and accumulates a cost. The register with the lowest cost is taken, except that the
//! search ends at the first hint that can be freed. The victims return to the queue. Where no register is free,
//! or only a callee-saved one that is still unused, an [`EvictionSelector`] can overrule the advisor with any
//! register whose victims may legally be evicted.
//!
//! Termination does not depend on the advisor. A victim inherits its evictor's cascade number, and an interval
//! evicts only from lower cascades. Minimal intervals are exempt from that rule, but are never victims. A
//! register with fixed interference, or with `regalloc-eviction-max-interference-cutoff` victims, is skipped.

use std::ops::ControlFlow;
use std::sync::Arc;

use alloc_core::matrix::Footprint;
use alloc_core::{Assignment, Decision, IntervalId, OrderIndex, PReg, RegSet};
use smallvec::SmallVec;

use crate::context::{Context, compute_callee_saved_cost};
use crate::learning::{EvictionDecision, EvictionFeatures, EvictionSelector, IntervalView, VictimTotals};
use crate::query::IntervalQuery;
use crate::state::{CachedWeight, Cascade, IntervalState, Stage};

/// Decides which intervals may be evicted, and at what cost. The register with the lowest cost is taken.
pub trait EvictionAdvisor: Send + Sync {
    /// Returns the cost of evicting `victim` in addition to the victims in the same register that cost
    /// `so_far`, or `None` if `request` may not evict it.
    fn add_victim(&self, request: &Request, so_far: EvictionCost, victim: &Victim) -> Option<EvictionCost>;
}

/// The interval that needs a register.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Its spill weight, which is infinite for a minimal interval.
    pub weight: f32,
    /// Its size in program points.
    pub size: u32,
    /// Whether it evicts in order to get a hinted register, although another register is free.
    pub is_hinted: bool,
}

/// An interfering interval.
#[derive(Clone, Copy, Debug)]
pub struct Victim {
    /// Its spill weight.
    pub weight: f32,
    /// Its size in program points.
    pub size: u32,
    /// Its stage.
    pub stage: Stage,
    /// Whether it is assigned its best hint, which the eviction would break.
    pub has_hint: bool,
}

/// The cost of evicting a set of intervals. Costs compare by `broken_hints`, and then by `weight`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct EvictionCost {
    /// The number of victims that lose their hints.
    pub broken_hints: u32,
    /// The victims' spill weights, as the advisor combines them.
    pub weight: f32,
}

impl EvictionCost {
    pub(crate) const MAX: Self = Self { broken_hints: u32::MAX, weight: f32::INFINITY };
}

/// LLVM's rule. Each victim has a lower weight, or else occupies the requester's hint, is not in its own best
/// hint and can still be split. The cost is the number of broken hints, and then the maximum weight.
#[derive(Clone, Copy, Debug)]
pub struct HeaviestVictim;

impl EvictionAdvisor for HeaviestVictim {
    fn add_victim(&self, request: &Request, so_far: EvictionCost, victim: &Victim) -> Option<EvictionCost> {
        let yields_to_hint = request.is_hinted && !victim.has_hint && victim.stage < Stage::Spill;
        (yields_to_hint || victim.weight < request.weight).then(|| EvictionCost {
            broken_hints: so_far.broken_hints + u32::from(victim.has_hint),
            weight: so_far.weight.max(victim.weight),
        })
    }
}

/// Each victim's weight is under two thirds of the requester's. The cost is the sum of the weights.
#[derive(Clone, Copy, Debug)]
pub struct SumOfVictims;

/// An eviction between intervals of similar weight takes compile time and seldom lowers the cost.
const MIN_WEIGHT_RATIO: f32 = 1.5;

impl EvictionAdvisor for SumOfVictims {
    fn add_victim(&self, request: &Request, so_far: EvictionCost, victim: &Victim) -> Option<EvictionCost> {
        (victim.weight * MIN_WEIGHT_RATIO < request.weight)
            .then_some(EvictionCost { weight: so_far.weight + victim.weight, ..so_far })
    }
}

pub(crate) type Victims = SmallVec<IntervalId, 12>;

const SELECTED_REASON: &str = "the eviction policy selected the register";

/// The number of broken hints that a minimal interval is charged for a victim against the cascade order.
const BROKEN_CASCADE_PENALTY: u32 = 10;

/// Returns the intervals that interfere with `footprint` in the register `index`. Returns `None` if there are
/// `cutoff` or more, if `accept_victim` rejects one, or if there is fixed interference.
#[inline]
pub(crate) fn collect_victims(
    assignment: &Assignment,
    footprint: &Footprint,
    index: OrderIndex,
    cutoff: u32,
    mut accept_victim: impl FnMut(IntervalId) -> bool,
) -> Option<Victims> {
    let (target, matrix) = (assignment.analyses.target, &assignment.matrix);
    let reg = assignment.order(footprint.interval()).reg(index);
    let mut victims = Victims::new();
    let flow = matrix.visit_interference(target, footprint, reg, |victim| {
        if victims.contains(&victim) {
            return ControlFlow::Continue(());
        }
        victims.push(victim);
        if victims.len() < cutoff as usize && accept_victim(victim) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    (flow.is_continue() && !matrix.has_fixed_interference(target, footprint, reg)).then_some(victims)
}

/// Selects and evicts victims, and issues the cascade numbers.
pub(crate) struct Evictor {
    advisor: Arc<dyn EvictionAdvisor>,
    selector: Option<Arc<dyn EvictionSelector>>,
    offered: OfferedCandidates,
    last_cascade: Cascade,
}

/// The candidates of a decision for the selector, as parallel lists.
#[derive(Default)]
struct OfferedCandidates {
    registers: Vec<PReg>,
    features: Vec<EvictionFeatures>,
    evictions: Vec<(OrderIndex, Victims)>,
}

/// Whether an interval with the number `cascade` may evict `victim` without endangering termination.
#[inline]
fn may_evict(victim: &IntervalState, cascade: Cascade, is_urgent: bool) -> bool {
    victim.stage != Stage::Done && (victim.cascade < cascade || is_urgent)
}

fn view_interval(context: &mut Context, id: IntervalId) -> IntervalView {
    let (assignment, worklist) = (&*context.assignment, &mut *context.worklist);
    let IntervalState { stage, has_hint, cascade, .. } = worklist[id];
    let summary = worklist.summaries.get_summary(assignment, id);
    IntervalView { summary, weight: worklist.get_weight(assignment, id), stage, has_hint, cascade }
}

impl Evictor {
    pub fn new(advisor: Arc<dyn EvictionAdvisor>, selector: Option<Arc<dyn EvictionSelector>>) -> Self {
        Self { advisor, selector, offered: OfferedCandidates::default(), last_cascade: Cascade::NONE }
    }

    /// Starts on a function.
    pub fn reset(&mut self) {
        self.last_cascade = Cascade::NONE;
    }

    /// Assigns the interval the register among `candidates` with the lowest eviction cost, if that is below
    /// `max_cost`. Returns whether it did.
    pub fn try_evict(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        candidates: RegSet,
        max_cost: EvictionCost,
        reason: &'static str,
    ) -> bool {
        let cheapest = self.find_cheapest(context, query, candidates, max_cost);
        self.commit_eviction(context, query, cheapest, reason)
    }

    /// Assigns the interval one of `candidates`, none of which is free, by eviction. Returns whether it did.
    #[inline]
    pub fn try_free_register(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        candidates: RegSet,
        reason: &'static str,
    ) -> bool {
        if !self.has_selector() {
            return self.try_evict(context, query, candidates, EvictionCost::MAX, reason);
        }
        let selected = self.consult_selector(context, query, candidates, None);
        self.commit_eviction(context, query, selected, SELECTED_REASON)
    }

    #[inline]
    pub fn has_selector(&self) -> bool {
        self.selector.is_some()
    }

    /// Lets the selector choose between the free but unused callee-saved register `index` and an eviction from
    /// another of `candidates`. Returns false if it declines both.
    pub fn try_first_use(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        candidates: RegSet,
        index: OrderIndex,
    ) -> bool {
        let selected = self.consult_selector(context, query, candidates, Some(index));
        context.availability.is_first_use_declined = selected.is_none();
        if let Some((index, [])) = selected.as_ref().map(|(index, victims)| (*index, &victims[..])) {
            // Without a victim, the interval must not get a cascade number.
            context.assign_queried(query, index, SELECTED_REASON);
            return true;
        }
        self.commit_eviction(context, query, selected, SELECTED_REASON)
    }

    fn commit_eviction(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        eviction: Option<(OrderIndex, Victims)>,
        reason: &'static str,
    ) -> bool {
        let Some((index, victims)) = eviction else { return false };
        self.evict_victims(context, query.id(), &victims);
        context.assign_queried(query, index, reason);
        true
    }

    /// Offers the selector `first_use` and each of `candidates` that eviction can free. Returns its choice with the
    /// victims.
    #[inline(never)]
    fn consult_selector(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        candidates: RegSet,
        first_use: Option<OrderIndex>,
    ) -> Option<(OrderIndex, Victims)> {
        let builtin =
            first_use.or_else(|| Some(self.find_cheapest(context, query, candidates, EvictionCost::MAX)?.0));
        let (id, cutoff) = (query.id(), context.config.eviction_cutoff);
        let (order, hinted) = (context.assignment.order(id), RegSet::from_iter(query.iter_hints()));
        let (requester, cascade) = (view_interval(context, id), self.get_cascade(&context.worklist[id]));
        let (shared, must_evict) =
            (EvictionFeatures::for_requester(&requester), requester.summary.is_minimal);

        let OfferedCandidates { registers, features, evictions } = &mut self.offered;
        registers.clear();
        features.clear();
        evictions.clear();
        for index in query.iter_hints_first(candidates) {
            let (victims, row) = if first_use == Some(index) {
                (
                    Victims::new(),
                    shared.with_first_use(&requester, compute_callee_saved_cost(context.assignment)),
                )
            } else {
                let is_legal = |victim| may_evict(&context.worklist[victim], cascade, must_evict);
                let victims = collect_victims(context.assignment, query.footprint(), index, cutoff, is_legal);
                // Other free registers are no better than `first_use`.
                let Some(victims) = victims.filter(|victims| !victims.is_empty() || first_use.is_none())
                else {
                    continue;
                };
                let mut totals = VictimTotals::default();
                victims
                    .iter()
                    .for_each(|&victim| totals.add_victim(&view_interval(context, victim), cascade));
                (victims, shared.with_victims(&requester, &totals, first_use.is_some()))
            };
            features.push(EvictionFeatures {
                is_builtin_choice: (builtin == Some(index)).into(),
                is_hint: hinted.has(index).into(),
                is_callee_saved: order.callee_saved.has(index).into(),
                ..row
            });
            registers.push(order.reg(index));
            evictions.push((index, victims));
        }
        if evictions.is_empty() {
            return None;
        }
        let builtin_choice = evictions.iter().position(|&(index, _)| builtin == Some(index));
        let assignment = &*context.assignment;
        let decision =
            EvictionDecision { assignment, interval: id, must_evict, registers, features, builtin_choice };
        let (choice, count) = (self.selector.as_ref()?.select_candidate(&decision)?, evictions.len());
        assert!(
            choice < count,
            "the eviction policy selected candidate {choice}, but there are only {count}"
        );
        Some(evictions.swap_remove(choice))
    }

    /// Returns the register among `candidates` with the lowest eviction cost below `max_cost`, and its victims.
    #[inline]
    fn find_cheapest(
        &self,
        context: &Context,
        query: &IntervalQuery,
        candidates: RegSet,
        mut max_cost: EvictionCost,
    ) -> Option<(OrderIndex, Victims)> {
        let hinted: RegSet = query.iter_hints().collect();
        let mut best = None;
        for index in query.iter_hints_first(candidates) {
            if let Some((cost, victims)) =
                self.compute_cost(context, query.footprint(), index, max_cost, false)
            {
                (best, max_cost) = (Some((index, victims)), cost);
                if hinted.has(index) {
                    break;
                }
            }
        }
        best
    }

    /// Assigns the interval its hint `index`, if the eviction breaks no other hint. Returns whether it did.
    pub fn try_evict_for_hint(
        &mut self,
        context: &mut Context,
        query: &IntervalQuery,
        index: OrderIndex,
    ) -> bool {
        let max_cost = EvictionCost { broken_hints: 1, weight: 0.0 };
        let Some((_, victims)) = self.compute_cost(context, query.footprint(), index, max_cost, true) else {
            return false;
        };
        self.evict_victims(context, query.id(), &victims);
        context.assign_queried(query, index, "evicted the interference from its hint");
        true
    }

    /// Returns the victims in the register `index` and their cost, if all may be evicted for under `max_cost`.
    fn compute_cost(
        &self,
        context: &Context,
        footprint: &Footprint,
        index: OrderIndex,
        max_cost: EvictionCost,
        is_hinted: bool,
    ) -> Option<(EvictionCost, Victims)> {
        let (assignment, worklist, id) = (&*context.assignment, &*context.worklist, footprint.interval());
        let (size, is_urgent) = (assignment.intervals[id].size, assignment.intervals[id].minimal);
        let request = Request { weight: worklist.get_weight(assignment, id), size, is_hinted };
        let (cascade, mut cost) = (self.get_cascade(&worklist[id]), EvictionCost::default());
        let victims =
            collect_victims(assignment, footprint, index, context.config.eviction_cutoff, |victim| {
                let IntervalState { stage, has_hint, cascade: victim_cascade, .. } = worklist[victim];
                if !may_evict(&worklist[victim], cascade, is_urgent) {
                    return false;
                }
                cost.broken_hints += if victim_cascade >= cascade { BROKEN_CASCADE_PENALTY } else { 0 };
                let CachedWeight { weight, size } = worklist.get_cached_weight(assignment, victim);
                let victim = Victim { weight, size, stage, has_hint };
                self.advisor.add_victim(&request, cost, &victim).inspect(|&total| cost = total).is_some()
                    && cost < max_cost
            })?;
        Some((cost, victims))
    }

    /// Whether the interval `id` may evict `victim` without endangering termination.
    pub fn may_evict(&self, context: &Context, id: IntervalId, victim: IntervalId) -> bool {
        may_evict(&context.worklist[victim], self.get_cascade(&context.worklist[id]), false)
    }

    /// Returns the interval's cascade number, or the number that it gets if it evicts.
    fn get_cascade(&self, state: &IntervalState) -> Cascade {
        if state.cascade == Cascade::NONE { Cascade(self.last_cascade.0 + 1) } else { state.cascade }
    }

    /// Unassigns and enqueues `victims` in favor of the interval `id`.
    pub fn evict_victims(&mut self, context: &mut Context, id: IntervalId, victims: &[IntervalId]) {
        let (assignment, worklist) = (&mut *context.assignment, &mut *context.worklist);
        let cascade = self.get_cascade(&worklist[id]);
        self.last_cascade = self.last_cascade.max(cascade);
        worklist[id].cascade = cascade;
        for &victim in victims {
            assert!(
                worklist[victim].cascade < cascade || assignment.intervals[id].minimal,
                "{id:?} evicts {victim:?} against the cascade order"
            );
            let weight = worklist.get_weight(assignment, id);
            let victim_weight = worklist.get_weight(assignment, victim);
            let reason = || format!("its weight is {victim_weight:.3} against {weight:.3}");
            assignment.record_against(Decision::Evicted, victim, Some(id), reason);
            assignment.unassign(victim);
            worklist[victim].cascade = worklist[victim].cascade.max(cascade);
            worklist.enqueue(assignment, victim);
        }
    }
}
