//! The interface for learned policies: decisions as feature matrices, function hooks, logs and weights.
//!
//! An [`EvictionSelector`] sees every register that eviction could free, and a [`PriorityScorer`] the intervals
//! that enter the queue, each as one row of features. A [`FunctionObserver`] gets the cost of the finished
//! allocation, which is the negated reward of all the decisions before it. [`Weights`] are networks that take
//! those decisions, and an [`Episode`] is the log of one function.
//!
//! Only legal choices are offered, so no answer makes an allocation wrong. Features are computed only if a policy
//! that reads them is set. `docs/learning.md` is the guide.

mod eviction;
mod features;
mod log;
mod network;
mod observer;
mod priority;
mod summary;
mod weights;

pub use eviction::{EvictionDecision, EvictionFeatures, EvictionSelector};
pub(crate) use eviction::{IntervalView, VictimTotals};
pub use features::{Feature, Features};
pub(crate) use log::DecisionLogger;
pub use log::{Episode, LoggedEviction};
pub use network::{Layer, Network};
pub use observer::FunctionObserver;
pub use priority::{PriorityFeatures, PriorityScorer, encode_priority};
pub(crate) use summary::SummaryCache;
pub use weights::{Weights, WeightsError};
