//! The intervals that remain to be allocated, and the state of every interval.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use alloc_core::intervals::SplitPlan;
use alloc_core::{Assignment, IntervalId, ids, reset_table};
use smallvec::SmallVec;

use crate::learning::{PriorityFeatures, PriorityScorer, SummaryCache};
use crate::priority::{Candidate, PriorityAdvisor};
use crate::queue::Queue;
use crate::state::{CachedWeight, IntervalState, IntervalStates, Stage};
use crate::weight::{SpillCostEstimator, normalize_weight};

/// The queues, and an [`IntervalState`] for each interval. All splits and spills go through it, so that every
/// new interval gets a state.
pub(crate) struct Worklist {
    /// Is filled only for learned policies.
    pub summaries: SummaryCache,
    priority: Arc<dyn PriorityAdvisor>,
    scorer: Option<Arc<dyn PriorityScorer>>,
    estimate_spill_cost: SpillCostEstimator,
    states: IntervalStates,
    ready: Queue,
    /// The intervals in [`Stage::Split`]. They are split last, when the interference is known.
    deferred: Queue,
    is_filled: bool,
    /// Buffers for the intervals that fill the queue, and their priorities.
    initial: (Vec<IntervalId>, Vec<u32>),
}

/// The intervals that replace a split interval. Any of them may be empty.
pub(crate) struct SplitProducts {
    /// The interval with the points that the plan gives to no part.
    pub complement: IntervalId,
    /// An interval for each part of the plan.
    pub parts: Range<IntervalId>,
}

impl SplitProducts {
    /// The complement and the parts.
    pub fn all(&self) -> Range<IntervalId> {
        self.complement..self.parts.end
    }
}

impl Worklist {
    pub fn new(
        priority: Arc<dyn PriorityAdvisor>,
        scorer: Option<Arc<dyn PriorityScorer>>,
        estimate_spill_cost: SpillCostEstimator,
    ) -> Self {
        let (summaries, states, ready, deferred, is_filled, initial) = Default::default();
        Self { summaries, priority, scorer, estimate_spill_cost, states, ready, deferred, is_filled, initial }
    }

    /// Starts on a function. No interval is queued until [`Self::fill_queues`], so the spill planner can split first.
    pub fn reset(&mut self, assignment: &Assignment) {
        let state = IntervalState { stage: Stage::Assign, ..IntervalState::default() };
        reset_table(&mut self.states, assignment.intervals.next_id().index(), state);
        self.summaries.clear();
        self.deferred.reset([]);
        self.is_filled = false;
    }

    /// Enqueues every interval that is neither empty, split nor spilled.
    pub fn fill_queues(&mut self, assignment: &Assignment) {
        self.is_filled = true;
        let (mut pending, mut priorities) = std::mem::take(&mut self.initial);
        for (id, state) in self.states.iter_enumerated() {
            if assignment.intervals[id].size > 0 && !state.is_split && state.stage != Stage::Spilled {
                let priority = self.priority.priority(assignment, Candidate { id, stage: state.stage });
                if state.stage == Stage::Split {
                    self.deferred.push(priority, id);
                } else {
                    pending.push(id);
                    priorities.push(priority);
                }
            }
        }
        if self.scorer.is_some() {
            self.apply_scorer(assignment, &pending, &mut priorities);
        }
        self.ready.reset(priorities.drain(..).zip(pending.drain(..)));
        self.initial = (pending, priorities);
    }

    /// Lets the scorer overrule the `priorities` of the intervals `ids`.
    #[inline(never)]
    fn apply_scorer(&mut self, assignment: &Assignment, ids: &[IntervalId], priorities: &mut [u32]) {
        let Some(scorer) = self.scorer.as_ref().filter(|_| !ids.is_empty()) else { return };
        let compute_features = |&id: &IntervalId| {
            PriorityFeatures::new(
                assignment,
                id,
                &self.states[id],
                &self.summaries.get_summary(assignment, id),
            )
        };
        scorer.score_intervals(&SmallVec::<_, 1>::from_iter(ids.iter().map(compute_features)), priorities);
    }

    pub fn states(&self) -> &IntervalStates {
        &self.states
    }

    #[inline]
    pub fn pop_ready(&mut self) -> Option<IntervalId> {
        self.ready.pop()
    }

    #[inline]
    pub fn pop_deferred(&mut self) -> Option<IntervalId> {
        self.deferred.pop()
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.deferred.is_empty()
    }

    /// Adds the unassigned interval `id` to the queue for its stage.
    pub fn enqueue(&mut self, assignment: &Assignment, id: IntervalId) {
        let stage = self.states[id].stage.max(Stage::Assign);
        assert!(stage != Stage::Spilled, "{id:?} is enqueued after it was spilled");
        debug_assert!(assignment.map.reg(id).is_none(), "{id:?} is enqueued while it has a register");
        self.states[id].stage = stage;
        if !self.is_filled {
            return;
        }
        let mut priority = self.priority.priority(assignment, Candidate { id, stage });
        if self.scorer.is_some() {
            self.apply_scorer(assignment, &[id], std::slice::from_mut(&mut priority));
        }
        let queue = if stage == Stage::Split { &mut self.deferred } else { &mut self.ready };
        queue.push(priority, id);
    }

    /// Enqueues the split product `id` in `stage`, unless it is empty.
    pub fn enqueue_product(&mut self, assignment: &Assignment, id: IntervalId, stage: Stage) {
        debug_assert_eq!(self.states[id].stage, Stage::New, "the split product {id:?} is enqueued twice");
        if assignment.intervals[id].size > 0 {
            self.states[id].stage = stage;
            self.enqueue(assignment, id);
        }
    }

    /// Enqueues in `stage` those of `products` that are not empty.
    pub fn enqueue_products(&mut self, assignment: &Assignment, products: Range<IntervalId>, stage: Stage) {
        ids(products).for_each(|id| self.enqueue_product(assignment, id, stage));
    }

    /// Splits the unassigned interval `id` by `plan`. The caller enqueues, assigns or spills each product. With
    /// `add_affinities`, adjacent products get copy affinities, and so hint each other.
    pub fn split(
        &mut self,
        assignment: &mut Assignment,
        id: IntervalId,
        plan: &SplitPlan,
        add_affinities: bool,
    ) -> SplitProducts {
        assert!(self.states[id].stage < Stage::Done, "{id:?} is split in {:?}", self.states[id].stage);
        let products = assignment.split(id, plan, add_affinities);
        debug_assert_eq!(
            ids(products.clone()).map(|product| assignment.intervals[product].size).sum::<u32>(),
            assignment.intervals[id].size,
            "the split products do not partition {id:?}"
        );
        self.states[id].is_split = true;
        let split_depth = self.states[id].split_depth + 1;
        self.add_states(&products, IntervalState { split_depth, ..IntervalState::default() });
        SplitProducts { complement: products.start, parts: products.start + 1..products.end }
    }

    /// Spills the interval `id`, and enqueues the minimal intervals around its uses.
    pub fn spill(&mut self, assignment: &mut Assignment, id: IntervalId, reason: &str) {
        assert!(self.states[id].stage < Stage::Done, "{id:?} is spilled in {:?}", self.states[id].stage);
        self.states[id].stage = Stage::Spilled;
        let minimal = assignment.spill(id, reason);
        self.add_states(&minimal, IntervalState { stage: Stage::Done, ..IntervalState::default() });
        ids(minimal).for_each(|id| self.enqueue(assignment, id));
    }

    fn add_states(&mut self, new_ids: &Range<IntervalId>, state: IntervalState) {
        assert_eq!(self.states.next_idx(), new_ids.start, "an interval was created without a state");
        self.states.resize(new_ids.end.index(), state);
    }

    /// Returns the spill weight of `id`, which is infinite for a minimal interval.
    #[inline]
    pub fn get_weight(&self, assignment: &Assignment, id: IntervalId) -> f32 {
        self.get_cached_weight(assignment, id).weight
    }

    #[inline]
    pub fn get_cached_weight(&self, assignment: &Assignment, id: IntervalId) -> CachedWeight {
        self.states[id].weight.get().unwrap_or_else(|| self.compute_weight(assignment, id))
    }

    fn compute_weight(&self, assignment: &Assignment, id: IntervalId) -> CachedWeight {
        let interval = &assignment.intervals[id];
        let cost = if interval.minimal { f32::INFINITY } else { (self.estimate_spill_cost)(assignment, id) };
        debug_assert!(cost >= 0.0, "the spill cost of {id:?} is {cost}");
        let cached = CachedWeight { weight: normalize_weight(cost, interval.size), size: interval.size };
        self.states[id].weight.set(Some(cached));
        cached
    }
}

impl Index<IntervalId> for Worklist {
    type Output = IntervalState;

    #[inline]
    fn index(&self, id: IntervalId) -> &IntervalState {
        &self.states[id]
    }
}

impl IndexMut<IntervalId> for Worklist {
    #[inline]
    fn index_mut(&mut self, id: IntervalId) -> &mut IntervalState {
        &mut self.states[id]
    }
}
