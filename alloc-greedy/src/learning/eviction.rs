//! Eviction as a choice among rows of features.

use alloc_core::{Assignment, IntervalId, PReg};

use super::features::{
    COST_BIAS, Feature, Features, WEIGHT_BIAS, compute_log, compute_log_ratio, define_features,
};
use super::summary::IntervalSummary;
use crate::state::{Cascade, Stage};
use crate::weight::normalize_weight;

/// Selects the register to free for an interval that finds none free, or only an unused callee-saved one.
pub trait EvictionSelector: Send + Sync {
    /// Returns the index of a candidate, or `None` to evict nothing. The interval is then deferred, split or
    /// spilled; if [it must get a register](EvictionDecision::must_evict), recoloring finds one.
    ///
    /// An index that is out of range causes a panic.
    fn select_candidate(&self, decision: &EvictionDecision) -> Option<usize>;
}

/// The registers that eviction could free for one interval, and an unused callee-saved register if that is all that
/// is free. There is at least one.
///
/// A register is no candidate if it has fixed interference, `regalloc-eviction-max-interference-cutoff` victims,
/// or a victim that is minimal or, unless `must_evict`, is protected by its cascade number.
#[non_exhaustive]
pub struct EvictionDecision<'a, 'f> {
    /// The intervals and the registers that are assigned so far.
    pub assignment: &'a Assignment<'f>,
    /// The interval that needs a register.
    pub interval: IntervalId,
    /// Whether that interval is minimal, and so can be neither split nor spilled.
    pub must_evict: bool,
    /// The candidates: hints first, and then in allocation order.
    pub registers: &'a [PReg],
    /// A row for each candidate.
    pub features: &'a [EvictionFeatures],
    /// The unused callee-saved register, or else the answer of the [`EvictionAdvisor`](crate::EvictionAdvisor).
    pub builtin_choice: Option<usize>,
}

define_features! {
    /// A candidate register. Its *victims* are the intervals in it that interfere with the *requester*. A ratio
    /// is the decimal logarithm of the victims' amount over the requester's.
    EvictionFeatures {
        /// 1 if the built-in advisor selects this register.
        is_builtin_choice,
        /// 1 if the register is a hint of the requester.
        is_hint,
        /// 1 if the register is callee-saved.
        is_callee_saved,
        /// 1 if the register is free, but callee-saved and still unused. The features of victims are then 0.
        is_first_use,
        /// If `is_first_use`, the ratio of the cost of saving and restoring the register to the requester's spill cost.
        save_cost_ratio,
        /// The same against the requester's cost of spilling only around calls, where that is lower.
        save_split_cost_ratio,
        /// 1 if another candidate has `is_first_use`.
        avoids_first_use,
        /// The logarithm of the number of victims.
        victim_count,
        /// The number of victims that lose their best hint.
        broken_hints,
        /// The number of victims against the cascade order, which only a minimal requester may evict.
        broken_cascades,
        /// 1 if every victim has a lower spill weight than the requester.
        has_lower_weight,
        /// The ratio of the maximum spill weight.
        weight_ratio,
        /// The ratio of the cost model's total charge for spilling at every use.
        spill_cost_ratio,
        /// The ratio of the sum of that charge per program point.
        density_ratio,
        /// The ratio of the total cost of spilling only around calls, or at every use where that is lower.
        split_cost_ratio,
        /// The ratio of the total size in program points.
        size_ratio,
        /// The ratio of the frequency of the most frequent use.
        frequency_ratio,
        /// The ratio of the total frequency of the calls that are crossed.
        call_frequency_ratio,
        /// The logarithm of 1 plus the copy cost of the victims that lose their hints over the requester's spill cost.
        broken_hint_cost,
        /// The fraction of the victims that are rematerialized.
        remat_fraction,
        /// The fraction of the victims that lie within one block.
        local_fraction,
        /// The fraction of the victims that may not be split again.
        unsplittable_fraction,
        /// The fraction of the victims that have evicted or been evicted before.
        cascade_fraction,
        /// 1 if the requester is minimal.
        requester_is_minimal,
        /// 1 if the requester is rematerialized.
        requester_is_remat,
        /// 1 if the requester lies within one block.
        requester_is_local,
        /// 1 if the requester may not be split again.
        requester_is_unsplittable,
        /// 1 if the requester is live across a call.
        requester_crosses_call,
        /// The logarithm of the requester's spill cost.
        requester_spill_cost,
        /// The logarithm of the requester's size.
        requester_size,
    }
}

/// A requester or a victim.
pub(crate) struct IntervalView {
    pub summary: IntervalSummary,
    pub weight: f32,
    pub stage: Stage,
    pub has_hint: bool,
    pub cascade: Cascade,
}

/// The sums and maxima over the victims in one register.
#[derive(Default)]
pub(crate) struct VictimTotals {
    count: f32,
    broken_hints: f32,
    broken_cascades: f32,
    max_weight: f32,
    spill_cost: f32,
    density: f32,
    split_cost: f32,
    size: f32,
    max_frequency: f32,
    call_frequency: f32,
    broken_hint_cost: f32,
    remat_count: f32,
    local_count: f32,
    unsplittable_count: f32,
    cascade_count: f32,
}

fn compute_density(summary: &IntervalSummary) -> f32 {
    normalize_weight(summary.spill_cost, summary.size as u32)
}

impl VictimTotals {
    /// Adds `victim`. `cascade` is the requester's cascade number.
    #[inline]
    pub fn add_victim(&mut self, victim: &IntervalView, cascade: Cascade) {
        let summary = &victim.summary;
        self.count += 1.0;
        self.broken_hints += f32::from(victim.has_hint);
        self.broken_cascades += f32::from(victim.cascade >= cascade);
        self.max_weight = self.max_weight.max(victim.weight);
        self.spill_cost += summary.spill_cost;
        self.density += compute_density(summary);
        self.split_cost += summary.split_cost;
        self.size += summary.size;
        self.max_frequency = self.max_frequency.max(summary.max_frequency);
        self.call_frequency += summary.call_frequency;
        self.broken_hint_cost += if victim.has_hint { summary.copy_cost } else { 0.0 };
        self.remat_count += f32::from(summary.is_remat);
        self.local_count += f32::from(summary.is_local);
        self.unsplittable_count += f32::from(victim.stage >= Stage::Spill);
        self.cascade_count += f32::from(victim.cascade != Cascade::NONE);
    }
}

impl EvictionFeatures {
    /// Returns the features that all candidates of `requester` share. The others are 0.
    pub(crate) fn for_requester(requester: &IntervalView) -> Self {
        let summary = &requester.summary;
        Self {
            requester_is_minimal: summary.is_minimal.into(),
            requester_is_remat: summary.is_remat.into(),
            requester_is_local: summary.is_local.into(),
            requester_is_unsplittable: (requester.stage >= Stage::Spill).into(),
            requester_crosses_call: (summary.call_frequency > 0.0).into(),
            requester_spill_cost: compute_log(summary.spill_cost + COST_BIAS),
            requester_size: compute_log(summary.size.max(1.0)),
            ..Self::default()
        }
    }

    /// Sets the features of an unused callee-saved register, whose save and restore cost `save_cost`.
    pub(crate) fn with_first_use(self, requester: &IntervalView, save_cost: f32) -> Self {
        Self {
            is_first_use: 1.0,
            save_cost_ratio: compute_log_ratio(save_cost, requester.summary.spill_cost, COST_BIAS),
            save_split_cost_ratio: compute_log_ratio(save_cost, requester.summary.split_cost, COST_BIAS),
            ..self
        }
    }

    /// Sets the features that compare `victims` with `requester`.
    pub(crate) fn with_victims(
        self,
        requester: &IntervalView,
        victims: &VictimTotals,
        avoids_first_use: bool,
    ) -> Self {
        let (summary, count) = (&requester.summary, victims.count.max(1.0));
        Self {
            avoids_first_use: avoids_first_use.into(),
            victim_count: compute_log(count),
            broken_hints: victims.broken_hints,
            broken_cascades: victims.broken_cascades,
            has_lower_weight: (victims.max_weight < requester.weight).into(),
            weight_ratio: compute_log_ratio(victims.max_weight, requester.weight, WEIGHT_BIAS),
            spill_cost_ratio: compute_log_ratio(victims.spill_cost, summary.spill_cost, COST_BIAS),
            density_ratio: compute_log_ratio(victims.density, compute_density(summary), WEIGHT_BIAS),
            split_cost_ratio: compute_log_ratio(victims.split_cost, summary.split_cost, COST_BIAS),
            size_ratio: compute_log_ratio(victims.size, summary.size, 1.0),
            frequency_ratio: compute_log_ratio(victims.max_frequency, summary.max_frequency, COST_BIAS),
            call_frequency_ratio: compute_log_ratio(
                victims.call_frequency,
                summary.call_frequency,
                COST_BIAS,
            ),
            broken_hint_cost: compute_log(1.0 + victims.broken_hint_cost / (summary.spill_cost + COST_BIAS)),
            remat_fraction: victims.remat_count / count,
            local_fraction: victims.local_count / count,
            unsplittable_fraction: victims.unsplittable_count / count,
            cascade_fraction: victims.cascade_count / count,
            ..self
        }
    }
}
