//! The decisions that a user can replace.

use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::sync::{Arc, LazyLock};

use alloc_core::policy::{
    CopyHints, HintPolicy, MinCutStores, SplitPolicy, StorePlacement, StoresAtDefs, StoresAtSpills,
};
use alloc_core::{OptionError, Options, SpillOptions};

use crate::config::{Config, Eviction, Placement, SplitSpillMode, WEIGHTS_OPTION};
use crate::eviction::{EvictionAdvisor, HeaviestVictim, SumOfVictims};
use crate::learning::{DecisionLogger, Episode, EvictionSelector, FunctionObserver, PriorityScorer, Weights};
use crate::pricing::{POOLED_SPLITTER, PricingComponents};
use crate::priority::PriorityAdvisor;
use crate::region::{HopfieldPlacement, MinCutPlacement, SpillPlacement};
use crate::split::Splitter;

static SUM_OF_VICTIMS: LazyLock<Arc<dyn EvictionAdvisor>> = LazyLock::new(|| Arc::new(SumOfVictims));
static MIN_CUT_PLACEMENT: LazyLock<Arc<dyn SpillPlacement>> = LazyLock::new(|| Arc::new(MinCutPlacement));

/// The replaceable decisions. Whatever they return, allocation terminates and its result is correct.
///
/// A spill plan would leave `eviction`, `eviction_selector`, `splitter` and `placement` little to decide. So replacing
/// one of them turns [`Config::plan_spills`] off.
#[derive(Clone)]
pub struct Policies {
    /// Which interval is allocated next.
    pub priority: Arc<dyn PriorityAdvisor>,
    /// Which intervals may be evicted, and at what cost.
    pub eviction: Arc<dyn EvictionAdvisor>,
    /// How an interval that gets no register is split.
    pub splitter: Arc<dyn Splitter>,
    /// At which edge bundles a region split keeps the value in a register.
    pub placement: Arc<dyn SpillPlacement>,
    /// Where a spilled value is stored.
    pub stores: Arc<dyn StorePlacement>,
    /// Which registers an interval prefers.
    pub hints: Arc<dyn HintPolicy>,
    /// Which intervals may be split by region. `None` selects the target's policy, or else the rule of
    /// `huge-size-for-split`.
    pub split: Option<Arc<dyn SplitPolicy>>,
    /// Overrules `eviction` where no register is free without a save, and sees all candidates at once.
    pub eviction_selector: Option<Arc<dyn EvictionSelector>>,
    /// Overrules `priority`, and sees features.
    pub priority_scorer: Option<Arc<dyn PriorityScorer>>,
    /// Is told of each function and its cost.
    pub observer: Option<Arc<dyn FunctionObserver>>,
}

impl Policies {
    /// Returns the built-in policies that `config` selects.
    pub fn new(config: &Config) -> Self {
        let PricingComponents { priority, splitter, .. } = PricingComponents::new(config);
        Self {
            priority,
            eviction: match config.eviction {
                Eviction::Sum => SUM_OF_VICTIMS.clone(),
                Eviction::Heaviest => Arc::new(HeaviestVictim),
            },
            splitter,
            placement: match config.placement {
                Placement::MinCut => MIN_CUT_PLACEMENT.clone(),
                Placement::Hopfield => Arc::new(HopfieldPlacement),
            },
            stores: match config.split_spill_mode {
                SplitSpillMode::Default => Arc::new(StoresAtSpills),
                SplitSpillMode::Size => Arc::new(StoresAtDefs),
                SplitSpillMode::Speed => Arc::new(MinCutStores),
            },
            hints: Arc::new(CopyHints { chain_length: config.hint_chain_length }),
            split: None,
            eviction_selector: None,
            priority_scorer: None,
            observer: None,
        }
    }

    /// Returns the policies that `options` selects, including those of its weights file.
    pub fn from_options(options: &Options) -> Result<Self, OptionError> {
        let mut policies = Self::new(&Config::from_options(options));
        if let Some(path) = options.get::<PathBuf>(WEIGHTS_OPTION) {
            let weights = Weights::read(&path)
                .map_err(|error| OptionError::BadFile { name: WEIGHTS_OPTION, message: error.to_string() })?;
            policies.set_weights(&weights);
        }
        Ok(policies)
    }

    /// Replaces each decision for which `weights` has a network.
    pub fn set_weights(&mut self, weights: &Weights) {
        if let Some(network) = &weights.eviction {
            self.eviction_selector = Some(Arc::new(network.clone()));
        }
        if let Some(network) = &weights.priority {
            self.priority_scorer = Some(Arc::new(network.clone()));
        }
    }

    /// Sends the decisions of the policies that are set now to `sender`, after each function. The decisions are
    /// those of `plan-spills=false`. Afterward the policies hold the state of one allocator, so two must not share clones of them.
    pub fn log_decisions(&mut self, sender: Sender<Episode>) {
        let logger = Arc::new(DecisionLogger {
            selector: self.eviction_selector.take(),
            scorer: self.priority_scorer.take(),
            observer: self.observer.take(),
            sender,
            episode: Default::default(),
        });
        self.eviction_selector = Some(logger.clone());
        self.priority_scorer = Some(logger.clone());
        self.observer = Some(logger);
    }

    /// Whether the policies that decide what is spilled are those of the default preset.
    pub(crate) fn has_default_spilling(&self) -> bool {
        Arc::ptr_eq(&self.eviction, &SUM_OF_VICTIMS)
            && Arc::ptr_eq(&self.splitter, &POOLED_SPLITTER)
            && Arc::ptr_eq(&self.placement, &MIN_CUT_PLACEMENT)
            && self.eviction_selector.is_none()
    }

    pub(crate) fn make_spill_options(&self, config: &Config) -> SpillOptions {
        SpillOptions {
            remat: config.remat,
            remat_with_operands: config.remat_with_operands,
            fold: config.fold,
            reuse_leftovers: config.eliminate_redundant_reloads,
            size_cost: config.size_cost,
            stores: self.stores.clone(),
        }
    }
}
