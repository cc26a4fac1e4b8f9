//! Totals by kind of inserted code.
//!
//! A geometric mean of sums is not a sum of anything, so it is split by each kind's mean share: the kind's
//! part of a function's total plus one, averaged over functions with their instruction counts as weights.

use alloc_core::cost::CostBreakdown;

use super::geo_mean::GeoMean;
use crate::results::Row;

/// The kinds of inserted code, with memory accesses first.
pub const KIND_NAMES: [&str; 7] = ["reloads", "spills", "restores", "saves", "copies", "remats", "jumps"];

/// One number for each of [`KIND_NAMES`].
pub type KindValues = [f64; KIND_NAMES.len()];

fn to_kind_values<T: Into<f64>>(breakdown: CostBreakdown<T>) -> KindValues {
    let CostBreakdown { spills, reloads, copies, remats, saves, restores, jumps } = breakdown;
    [reloads, spills, restores, saves, copies, remats, jumps].map(|value| value.into().max(0.0))
}

fn add_scaled(sums: &mut KindValues, values: KindValues, factor: f64) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// The geometric mean of a total plus one, and each kind's share of it.
#[derive(Clone, Debug, Default)]
pub struct SplitMean {
    mean: GeoMean,
    share_sums: KindValues,
}

impl SplitMean {
    fn add(&mut self, values: KindValues, instrs: u64) {
        let total = values.iter().sum::<f64>() + 1.0;
        self.mean.add(total, instrs);
        add_scaled(&mut self.share_sums, values, instrs as f64 / total);
    }

    /// Splits `total` in proportion to the shares.
    pub fn split(&self, total: f64) -> KindValues {
        let share_sum: f64 = self.share_sums.iter().sum();
        self.share_sums.map(|share| if share_sum > 0.0 { total * share / share_sum } else { 0.0 })
    }

    /// Splits the ratio of this mean to that of `reference`.
    pub fn split_ratio(&self, reference: &Self) -> Option<KindValues> {
        Some(self.split(self.mean.get()? / reference.mean.get()?))
    }
}

/// One allocator's totals over a set of functions.
#[derive(Clone, Debug, Default)]
pub struct KindTotals {
    /// The sums of static counts.
    pub counts: KindValues,
    /// The sums of costs per call.
    pub cost_sums: KindValues,
    /// The cost per call.
    pub cost: SplitMean,
    /// The executions per call.
    pub executions: SplitMean,
    /// The lower bound on the cost.
    pub lower_bound: SplitMean,
    gap_sums: KindValues,
    bounded_instrs: u64,
}

impl KindTotals {
    pub fn add_row(&mut self, row: &Row) {
        let costs = to_kind_values(row.score.costs);
        add_scaled(&mut self.counts, to_kind_values(row.score.count), 1.0);
        add_scaled(&mut self.cost_sums, costs, 1.0);
        self.cost.add(costs, row.instrs);
        self.executions.add(to_kind_values(row.score.weighted), row.instrs);
        if row.lower_bound.is_some() {
            let (bounds, weight) =
                (to_kind_values(row.lower_bound_costs), row.instrs as f64 / (row.cost + 1.0));
            self.lower_bound.add(bounds, row.instrs);
            add_scaled(&mut self.gap_sums, costs, weight);
            add_scaled(&mut self.gap_sums, bounds, -weight);
            self.bounded_instrs += row.instrs;
        }
    }

    /// The mean of each kind's cost above the lower bound's, as a fraction of the function's cost plus one.
    pub fn compute_gap_shares(&self) -> Option<KindValues> {
        (self.bounded_instrs > 0).then(|| self.gap_sums.map(|sum| sum / self.bounded_instrs as f64))
    }
}
