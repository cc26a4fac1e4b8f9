//! The properties of an interval that features are derived from. They never change, so they are cached.

use alloc_core::{Assignment, IndexVec, InstId, IntervalId};

use crate::costs::compute_interval_spill_cost;

#[derive(Clone, Copy, Debug)]
pub(crate) struct IntervalSummary {
    pub size: f32,
    /// The cost model's charge for spilling the interval at every use.
    pub spill_cost: f32,
    /// The frequency of the most frequent use.
    pub max_frequency: f32,
    /// The total frequency of the calls that the interval is live across.
    pub call_frequency: f32,
    /// The cost of spilling only around those calls, if there are any and that is lower than `spill_cost`.
    pub split_cost: f32,
    /// The total cost of the copies to and from the interval.
    pub copy_cost: f32,
    pub is_remat: bool,
    pub is_local: bool,
    pub is_minimal: bool,
}

/// The summaries of one function's intervals, each computed on first use.
#[derive(Default)]
pub(crate) struct SummaryCache {
    summaries: IndexVec<IntervalId, Option<IntervalSummary>>,
    /// The total frequency of each prefix of the function's calls. It is empty until the first summary.
    call_frequency_sums: Vec<f64>,
}

impl SummaryCache {
    /// Starts on a function.
    pub fn clear(&mut self) {
        self.summaries.clear();
        self.call_frequency_sums.clear();
    }

    #[inline]
    pub fn get_summary(&mut self, assignment: &Assignment, id: IntervalId) -> IntervalSummary {
        self.summaries.get(id).copied().flatten().unwrap_or_else(|| self.compute_summary(assignment, id))
    }

    fn compute_summary(&mut self, assignment: &Assignment, id: IntervalId) -> IntervalSummary {
        let (intervals, interval) = (&*assignment.intervals, &assignment.intervals[id]);
        let spill_cost = compute_interval_spill_cost(assignment, id);
        let call_frequency = self.sum_call_frequencies(assignment, id);
        let costs = assignment.compute_spill_cost(interval.vreg);
        let call_cost =
            costs.reload * call_frequency + costs.store * call_frequency.min(costs.max_store_frequency);
        let summary = IntervalSummary {
            size: interval.size as f32,
            spill_cost,
            max_frequency: intervals.uses(id).iter().map(|use_site| use_site.frequency).fold(0.0, f32::max),
            call_frequency,
            split_cost: if call_frequency > 0.0 { call_cost.min(spill_cost) } else { spill_cost },
            copy_cost: intervals.affinities(id).iter().map(|affinity| affinity.cost).sum(),
            is_remat: costs.remat_def.is_some(),
            is_local: assignment.is_local(id),
            is_minimal: interval.minimal,
        };
        self.summaries.resize(intervals.next_id().index(), None);
        self.summaries[id] = Some(summary);
        summary
    }

    fn sum_call_frequencies(&mut self, assignment: &Assignment, id: IntervalId) -> f32 {
        let (analyses, calls) = (assignment.analyses, assignment.matrix.call_insts());
        let sums = &mut self.call_frequency_sums;
        if sums.is_empty() {
            let get_frequency = |&call| analyses.profile.block_frequency(analyses.function.block_of(call));
            sums.push(0.0);
            calls.iter().for_each(|call| sums.push(sums[sums.len() - 1] + f64::from(get_frequency(call))));
        }
        let sum_segment = |segment: &alloc_core::intervals::Segment| {
            let first = calls.partition_point(|call: &InstId| call.early() < segment.start);
            let count = calls[first..].partition_point(|call| call.late() < segment.end);
            sums[first + count] - sums[first]
        };
        assignment.intervals.segments(id).iter().map(sum_segment).sum::<f64>() as f32
    }
}
