//! The implementations that the option `pricing` selects. No other module reads that option.

use std::sync::{Arc, LazyLock};

use crate::budget::EffortLimit;
use crate::config::{Config, Pricing};
use crate::costs::compute_product_spill_cost;
use crate::priority::{ConstrainedFirst, LargestFirst, PriorityAdvisor};
use crate::selection::PreferenceEnforcer;
use crate::split::{LateHintSplitter, PerRegisterSplitter, PooledSplitter, Splitter};
use crate::weight::{SpillCostEstimator, compute_access_cost};

/// The one instance, by which [`Policies`](crate::Policies) tells whether the splitter was replaced.
pub(crate) static POOLED_SPLITTER: LazyLock<Arc<dyn Splitter>> = LazyLock::new(|| Arc::new(PooledSplitter));

pub(crate) struct PricingComponents {
    pub priority: Arc<dyn PriorityAdvisor>,
    pub splitter: Arc<dyn Splitter>,
    pub estimate_spill_cost: SpillCostEstimator,
    pub effort_limit: EffortLimit,
    /// Pursues hints during allocation.
    pub preference_enforcer: Option<PreferenceEnforcer>,
    /// Pursues hints after allocation.
    pub late_hint_splitter: Option<LateHintSplitter>,
}

impl PricingComponents {
    pub fn new(config: &Config) -> Self {
        let reverse_local = config.reverse_local_assignment;
        match config.pricing {
            Pricing::Model => Self {
                priority: Arc::new(ConstrainedFirst(LargestFirst {
                    reverse_local,
                    split_by_spill_cost: true,
                })),
                splitter: POOLED_SPLITTER.clone(),
                estimate_spill_cost: compute_product_spill_cost,
                effort_limit: EffortLimit::Proportional { region_effort: config.region_effort },
                preference_enforcer: None,
                late_hint_splitter: config.hint_split.then(LateHintSplitter::default),
            },
            Pricing::Uniform => Self {
                priority: Arc::new(LargestFirst { reverse_local, split_by_spill_cost: false }),
                splitter: Arc::new(PerRegisterSplitter),
                estimate_spill_cost: compute_access_cost,
                effort_limit: EffortLimit::Unlimited,
                preference_enforcer: Some(PreferenceEnforcer::default()),
                late_hint_splitter: None,
            },
        }
    }
}
