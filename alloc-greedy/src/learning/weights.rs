//! Policies that are data: a network for eviction, one for priority, and their file format.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::eviction::{EvictionDecision, EvictionFeatures, EvictionSelector};
use super::network::Network;
use super::priority::{PriorityFeatures, PriorityScorer, encode_priority};

/// The version of the file format. A feature keeps its meaning within a version.
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Weights that are malformed, or cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct WeightsError(String);

/// The networks that replace greedy's decisions. A decision without one is left to the built-in advisor.
///
/// ```
/// use alloc_greedy::learning::Weights;
///
/// let initial = Weights::approximate_llvm();
/// let halved = Vec::from_iter(initial.list_parameters().iter().map(|parameter| parameter / 2.0));
/// let weights = initial.with_parameters(&halved)?;
/// assert_eq!(Weights::parse(&weights.to_json())?, weights);
/// let kind = alloc_greedy::kind_with("halved", "", move |policies| policies.set_weights(&weights));
/// # Ok::<(), alloc_greedy::learning::WeightsError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// Scores each candidate. The highest is evicted if its score is positive, or if the requester is minimal.
    pub eviction: Option<Network<EvictionFeatures>>,
    /// Scores each interval. The highest is allocated first.
    pub priority: Option<Network<PriorityFeatures>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `version`, `eviction` and `priority`")]
struct WeightsFile {
    version: u32,
    eviction: Option<Network<EvictionFeatures>>,
    priority: Option<Network<PriorityFeatures>>,
}

impl Weights {
    /// Returns linear models over all features that decide nearly as LLVM does: a starting point for a search.
    pub fn approximate_llvm() -> Self {
        let eviction = [
            ("has_lower_weight", 1.0),
            ("weight_ratio", -1.0),
            ("broken_hints", -0.5),
            ("is_first_use", 1.0),
            ("avoids_first_use", -3.0),
        ];
        let priority = [("has_hint", 4.0), ("is_global", 1.0), ("global_size", 1.0), ("local_start", -1.0)];
        Self {
            eviction: Some(Network::from_named_weights(&eviction, 0.0)),
            priority: Some(Network::from_named_weights(&priority, 0.0)),
        }
    }

    /// Reads a weights file. An error starts with `path`.
    pub fn read(path: &Path) -> Result<Self, WeightsError> {
        let read = || -> Result<Self, Box<dyn std::error::Error>> {
            let size = fs::metadata(path)?.len();
            if size > MAX_FILE_BYTES {
                return Err(format!("the file has {size} bytes, but the limit is {MAX_FILE_BYTES}").into());
            }
            Ok(Self::parse(&fs::read_to_string(path)?)?)
        };
        read().map_err(|error| WeightsError(format!("{}: {error}", path.display())))
    }

    /// Parses the JSON `text` of a weights file.
    pub fn parse(text: &str) -> Result<Self, WeightsError> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with `version`, `eviction` and `priority`")]
        struct Versioned {
            version: u32,
        }

        let text = text.trim_start_matches('\u{feff}');
        let convert_error = |error: serde_json::Error| WeightsError(error.to_string());
        let Versioned { version } = serde_json::from_str(text).map_err(convert_error)?;
        if version != VERSION {
            return Err(WeightsError(format!(
                "this release reads weights of version {VERSION}, not {version}"
            )));
        }
        let WeightsFile { eviction, priority, .. } = serde_json::from_str(text).map_err(convert_error)?;
        Ok(Self { eviction, priority })
    }

    /// Returns the text of a weights file.
    pub fn to_json(&self) -> String {
        let Self { eviction, priority } = self.clone();
        let file = WeightsFile { version: VERSION, eviction, priority };
        serde_json::to_string_pretty(&file).expect("all keys are strings") + "\n"
    }

    /// Returns all weights and biases as one vector, those for eviction first.
    pub fn list_parameters(&self) -> Vec<f32> {
        let eviction = self.eviction.iter().flat_map(Network::iter_parameters);
        eviction.chain(self.priority.iter().flat_map(Network::iter_parameters)).collect()
    }

    /// Returns networks of the same shapes with `parameters`, in the order of [`Self::list_parameters`].
    pub fn with_parameters(&self, parameters: &[f32]) -> Result<Self, WeightsError> {
        let expected_count = self.list_parameters().len();
        if parameters.len() != expected_count {
            return Err(WeightsError(format!(
                "expected {expected_count} parameters, not {}",
                parameters.len()
            )));
        }
        if let Some(index) = parameters.iter().position(|parameter| !parameter.is_finite()) {
            return Err(WeightsError(format!(
                "parameter {index} is {}, which is not finite",
                parameters[index]
            )));
        }
        let (mut weights, values) = (self.clone(), &mut parameters.iter().copied());
        weights.eviction.iter_mut().for_each(|network| network.set_parameters(values));
        weights.priority.iter_mut().for_each(|network| network.set_parameters(values));
        Ok(weights)
    }
}

impl EvictionSelector for Network<EvictionFeatures> {
    fn select_candidate(&self, decision: &EvictionDecision) -> Option<usize> {
        let mut best = (None, if decision.must_evict { f32::NEG_INFINITY } else { 0.0 });
        for (index, features) in decision.features.iter().enumerate() {
            let score = self.compute_score(features);
            if score > best.1 {
                best = (Some(index), score);
            }
        }
        best.0
    }
}

impl PriorityScorer for Network<PriorityFeatures> {
    fn score_intervals(&self, features: &[PriorityFeatures], priorities: &mut [u32]) {
        for (features, priority) in features.iter().zip(priorities) {
            *priority = encode_priority(self.compute_score(features));
        }
    }
}
