//! Logs of decisions, for imitation learning.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};

use alloc_core::Function;

use super::eviction::{EvictionDecision, EvictionFeatures, EvictionSelector};
use super::observer::FunctionObserver;
use super::priority::{PriorityFeatures, PriorityScorer};

/// The decisions in the allocation of one function, in order.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Episode {
    /// The function's name.
    pub function: String,
    /// The cost of the allocation.
    pub cost: f64,
    /// The eviction decisions.
    pub evictions: Vec<LoggedEviction>,
    /// A row for each time that an interval was enqueued.
    pub priority_features: Vec<PriorityFeatures>,
    /// The priority for each of those rows. Only their order is meaningful.
    pub priorities: Vec<u32>,
}

/// One eviction decision.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoggedEviction {
    /// A row for each candidate.
    pub features: Vec<EvictionFeatures>,
    /// The row that was selected, if any.
    pub choice: Option<usize>,
}

/// Forwards each call to the policy that it wraps, or takes the built-in answer, and logs the result.
pub(crate) struct DecisionLogger {
    pub selector: Option<Arc<dyn EvictionSelector>>,
    pub scorer: Option<Arc<dyn PriorityScorer>>,
    pub observer: Option<Arc<dyn FunctionObserver>>,
    pub sender: Sender<Episode>,
    pub episode: Mutex<Episode>,
}

impl DecisionLogger {
    fn lock_episode(&self) -> MutexGuard<'_, Episode> {
        self.episode.lock().expect("no code panics while holding the lock")
    }
}

impl EvictionSelector for DecisionLogger {
    fn select_candidate(&self, decision: &EvictionDecision) -> Option<usize> {
        let choice =
            self.selector.as_ref().map_or(decision.builtin_choice, |inner| inner.select_candidate(decision));
        self.lock_episode().evictions.push(LoggedEviction { features: decision.features.to_vec(), choice });
        choice
    }
}

impl PriorityScorer for DecisionLogger {
    fn score_intervals(&self, features: &[PriorityFeatures], priorities: &mut [u32]) {
        if let Some(inner) = &self.scorer {
            inner.score_intervals(features, priorities);
        }
        let mut episode = self.lock_episode();
        episode.priority_features.extend_from_slice(features);
        episode.priorities.extend_from_slice(priorities);
    }
}

impl FunctionObserver for DecisionLogger {
    fn begin_function(&self, function: &Function) {
        *self.lock_episode() = Episode { function: function.name.clone(), ..Episode::default() };
        if let Some(inner) = &self.observer {
            inner.begin_function(function);
        }
    }

    fn end_function(&self, function: &Function, cost: f64) {
        if let Some(inner) = &self.observer {
            inner.end_function(function, cost);
        }
        // An error means that the receiver is gone, and so that the log is not needed.
        _ = self.sender.send(Episode { cost, ..std::mem::take(&mut *self.lock_episode()) });
    }
}
