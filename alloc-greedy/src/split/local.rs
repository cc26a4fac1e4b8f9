//! LLVM's local splitting, for an interval within one block.
//!
//! The aim is a window of consecutive uses whose spill weight, as an interval of its own, is high enough to
//! evict its interference. For each candidate register, each gap between two uses gets the maximum weight of
//! the intervals that interfere in it, and a sliding window finds the uses that exceed those weights by the
//! largest margin. The interval is split before and after the best window.
//!
//! Isolating one window at a time is quadratic in the number of uses. So unlike in LLVM, an interval with more
//! than [`MAX_USES`] uses is first cut into groups of that many.

use std::ops::ControlFlow;

use alloc_core::intervals::{Segment, SplitPlan, Use};
use alloc_core::matrix::{Footprint, Interference};
use alloc_core::{Decision, IntervalId, OrderIndex};

use super::block::{add_covering_part, make_covering_segment};
use crate::context::Context;
use crate::query::{IntervalQuery, query_interference};
use crate::state::Stage;
use crate::weight::normalize_weight;

/// The maximum number of uses for the window search.
const MAX_USES: usize = 8;
/// A window across a gap of more points is assumed to have too low a weight to evict anything.
const MAX_GAP_SIZE: u32 = 64;
/// A window must exceed the weight of its interference by a margin, so that two do not evict each other.
const HYSTERESIS: f32 = 0.98;

/// The uses with indices `first..=last`, whose weight exceeds that of their interference by `margin`.
#[derive(Clone, Copy)]
struct UseWindow {
    first: usize,
    last: usize,
    margin: f32,
}

#[derive(Default)]
pub(super) struct LocalSplitter {
    /// For each two consecutive uses, the maximum weight of the interference between them in one register.
    gap_weights: Vec<f32>,
    plan: SplitPlan,
}

impl LocalSplitter {
    /// Splits the local interval around its best window of uses, if it has one.
    pub fn try_split(&mut self, context: &mut Context, query: &IntervalQuery) -> bool {
        let id = query.id();
        debug_assert!(context.assignment.is_local(id), "{id:?} is not local");
        let uses = context.assignment.intervals.uses(id);
        if uses.len() > MAX_USES {
            self.split_into_groups(context, id);
            return true;
        }
        if uses.len() < 2 {
            return false;
        }
        let candidates = query.hints().allowed() & context.availability.get_enabled(context.assignment, id);
        let mut best = None;
        for index in candidates.iter() {
            self.compute_gap_weights(context, query.footprint(), index);
            self.update_best_window(uses, &mut best);
        }
        let Some(UseWindow { first, last, margin }) = best else { return false };
        assert!(
            first < last && last - first + 1 < uses.len(),
            "uses {first}..={last} of {id:?} are no proper window"
        );

        // The products are the points before the window (the complement), the window, and the points after it.
        self.plan.clear();
        add_covering_part(&mut self.plan, &uses[first..=last]);
        let (after, start) = (self.plan.add_product(), make_covering_segment(&uses[first], &uses[last]).end);
        self.plan.add_segment(Segment { start, end: context.assignment.intervals.span(id).end }, after);
        let reason = || format!("{} uses outweigh their interference by {margin:.3}", last - first + 1);
        context.assignment.record(Decision::LocalSplit, id, reason);
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        context.worklist.enqueue_products(context.assignment, products.all(), Stage::New);
        true
    }

    fn split_into_groups(&mut self, context: &mut Context, id: IntervalId) {
        self.plan.clear();
        for uses in context.assignment.intervals.uses(id).chunks(MAX_USES) {
            add_covering_part(&mut self.plan, uses);
        }
        context.assignment.record(Decision::PointSplit, id, || format!("into groups of {MAX_USES} uses"));
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        context.worklist.enqueue_product(context.assignment, products.complement, Stage::Spill);
        context.worklist.enqueue_products(context.assignment, products.parts, Stage::New);
    }

    fn compute_gap_weights(&mut self, context: &Context, footprint: &Footprint, index: OrderIndex) {
        let (intervals, id) = (&context.assignment.intervals, footprint.interval());
        let span = intervals.span(id);
        self.gap_weights.clear();
        self.gap_weights.extend(intervals.uses(id).array_windows().map(|[before, after]| {
            let gap = make_covering_segment(before, after);
            let gap = Segment { start: gap.start.max(span.start), end: gap.end.min(span.end) };
            compute_max_interference_weight(context, footprint, index, gap)
        }));
    }

    /// Slides a window over `uses`: it grows while it can evict its interference, and shrinks when it cannot.
    fn update_best_window(&self, uses: &[Use], best: &mut Option<UseWindow>) {
        debug_assert_eq!(self.gap_weights.len() + 1, uses.len());
        let (mut first, mut last) = (0, 1);
        while last < uses.len() {
            let max_weight = self.gap_weights[first..last].iter().copied().fold(0.0, f32::max);
            let copy_count = usize::from(first > 0) + usize::from(last + 1 < uses.len());
            let access_frequency = (last - first + 1 + copy_count) as f32 * uses[first].frequency;
            let weight =
                normalize_weight(access_frequency, make_covering_segment(&uses[first], &uses[last]).size());
            // A window without split copies is the whole interval, which would make no progress.
            let can_evict = copy_count > 0 && weight * HYSTERESIS >= max_weight;
            if can_evict && best.is_none_or(|best| (weight - max_weight) * HYSTERESIS > best.margin) {
                *best = Some(UseWindow { first, last, margin: weight - max_weight });
            }
            first += usize::from(!can_evict);
            last += usize::from(can_evict || first == last);
        }
    }
}

/// Returns the maximum weight of the intervals in the register `index` within `gap`, or infinity if the
/// interference there cannot be evicted.
fn compute_max_interference_weight(
    context: &Context,
    footprint: &Footprint,
    index: OrderIndex,
    gap: Segment,
) -> f32 {
    let mut max_weight = 0.0;
    let query = query_interference(context.assignment, footprint);
    let flow = query.visit_interference_in(index, gap, |interference| match interference {
        Interference::Interval(id) if gap.size() <= MAX_GAP_SIZE => {
            max_weight = context.worklist.get_weight(context.assignment, id).max(max_weight);
            ControlFlow::Continue(())
        }
        _ => ControlFlow::Break(()),
    });
    if flow.is_break() { f32::INFINITY } else { max_weight }
}
