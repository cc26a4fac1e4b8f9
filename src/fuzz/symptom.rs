//! Reduction of performance problems: a correct allocation that costs too much or takes too long.

use std::fmt;
use std::time::Duration;

use alloc_core::Function;
use alloc_core::cost::Score;
use anyhow::Result;
use workloads::reduce::reduce;

use super::{FailureKind, Sandbox};
use crate::Spec;

/// The property that reduction preserves.
pub enum Symptom<'a> {
    /// The cost under `spec` exceeds `ratio` times the cost under `baseline`.
    HighCost { spec: &'a Spec, baseline: &'a Spec, ratio: f64 },
    /// Allocation with `spec` takes longer than `limit`.
    Slow { spec: &'a Spec, limit: Duration },
}

/// An occurrence of a [`Symptom`] in one function.
pub struct Observation {
    description: String,
    /// Whether the ratio still holds with 1 added to both costs. This excludes one copy against none.
    is_significant: bool,
    /// The cost category that accounts for the largest part of the excess.
    dominant_category: Option<&'static str>,
}

impl Observation {
    /// Returns `Some` if the first allocator's cost exceeds `ratio` times the baseline's.
    pub(super) fn compare_costs(
        (allocator, actual): (&impl fmt::Display, Score),
        (baseline, reference): (&impl fmt::Display, Score),
        ratio: f64,
    ) -> Option<Self> {
        let parts = actual.costs.to_named_values().into_iter().zip(reference.costs.to_named_values());
        let excesses = parts.map(|((kind, actual), (_, reference))| (kind, actual - reference));
        let (dominant_category, _) =
            excesses.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a cost breakdown has categories");
        let (actual, reference) = (actual.cost(), reference.cost());
        (actual > ratio * reference).then(|| Self {
            description: format!(
                "{allocator} costs {actual:.2}, and {baseline} {reference:.2}; the excess is mostly {dominant_category}"
            ),
            is_significant: actual + 1.0 > ratio * (reference + 1.0),
            dominant_category: Some(dominant_category),
        })
    }

    /// Returns a test for observations with the significance and the dominant cost category of this one.
    pub(super) fn create_equivalence_test(&self) -> impl Fn(&Self) -> bool + Copy + use<> {
        let Self { is_significant, dominant_category, .. } = *self;
        move |other| other.is_significant >= is_significant && other.dominant_category == dominant_category
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.description)
    }
}

impl Symptom<'_> {
    /// Tests whether `function` has this symptom.
    pub fn observe(&self, sandbox: &mut Sandbox, function: &Function) -> Result<Option<Observation>> {
        match *self {
            Self::HighCost { spec, baseline, ratio } => {
                let (Ok(actual), Ok(reference)) =
                    (sandbox.measure(spec, function)?, sandbox.measure(baseline, function)?)
                else {
                    return Ok(None);
                };
                Ok(Observation::compare_costs((spec, actual.score), (baseline, reference.score), ratio))
            }
            // A single run can be slow because of machine load, so two runs must agree.
            Self::Slow { spec, limit } => Ok(
                match is_slow(sandbox, spec, function, limit)? && is_slow(sandbox, spec, function, limit)? {
                    true => Some(Observation {
                        description: format!("{spec} takes over {limit:?}"),
                        is_significant: true,
                        dominant_category: None,
                    }),
                    false => None,
                },
            ),
        }
    }

    /// Reduces `function`, preserving the significance and the dominant cost category of the `first`
    /// observation.
    pub fn reduce(
        &self,
        sandbox: &mut Sandbox,
        function: &Function,
        first: Observation,
    ) -> Result<(Function, Observation)> {
        let is_equivalent = first.create_equivalence_test();
        let mut latest = Ok(first);
        let reduced = reduce(function, |candidate| {
            let observation =
                if latest.is_ok() { self.observe(sandbox, candidate).transpose() } else { None };
            let Some(observation) =
                observation.filter(|observation| observation.as_ref().map_or(true, is_equivalent))
            else {
                return false;
            };
            latest = observation;
            latest.is_ok()
        });
        Ok((reduced, latest?))
    }
}

fn is_slow(sandbox: &mut Sandbox, spec: &Spec, function: &Function, limit: Duration) -> Result<bool> {
    // The original timeout remains for parsing and checking, so a timeout implies that `limit` was exceeded.
    sandbox.timeout += limit;
    let measure = sandbox.measure(spec, function);
    sandbox.timeout -= limit;
    Ok(measure?.map_or_else(|failure| failure.kind == FailureKind::Hang, |measure| measure.time > limit))
}
