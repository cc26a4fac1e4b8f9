//! Decides whether a build's running time differs from the reference build's.
//!
//! Every build runs once per round, so drift in the machine's speed affects both times of a round alike. The
//! logarithms of the rounds' time ratios are taken as independent samples of a normal distribution, which gives
//! Student's t interval for their mean. The level is divided among the builds that are compared with one
//! reference (Bonferroni), so that adding allocators does not add false positives.
//!
//! The interval covers the noise between executions. It does not cover the effect of code alignment and layout,
//! which is constant for one executable.

use std::fmt;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// The probability that all intervals of one program contain their true ratios.
const CONFIDENCE_LEVEL: f64 = 0.95;

/// How a build's running time compares with the reference build's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The confidence interval of the ratio is below 1.
    Faster,
    /// The confidence interval of the ratio is above 1.
    Slower,
    /// The confidence interval of the ratio contains 1.
    #[serde(rename = "not significant")]
    NotSignificant,
    /// The executables are equal byte for byte, so any measured difference is noise.
    #[serde(rename = "identical code")]
    IdenticalCode,
    /// One round gives no confidence interval.
    #[serde(rename = "too few samples")]
    TooFewSamples,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// The ratio of a build's time to the reference build's.
#[derive(Clone, Debug)]
pub struct TimeComparison {
    /// One for each round.
    pub log_ratios: Vec<f64>,
    /// The number of builds that are compared with the same reference.
    pub comparison_count: usize,
    pub has_identical_code: bool,
}

impl TimeComparison {
    /// The comparison of geometric means over programs. Rounds of different programs are independent, so the
    /// means of equal round indices are independent samples too.
    pub fn combine(programs: &[&Self]) -> Self {
        let compute_mean = |round: usize| programs.iter().map(|program| program.log_ratios[round]).mean();
        Self {
            log_ratios: (0..programs[0].log_ratios.len()).map(compute_mean).collect(),
            comparison_count: programs[0].comparison_count,
            has_identical_code: programs.iter().all(|program| program.has_identical_code),
        }
    }

    /// The geometric mean of the rounds' ratios.
    pub fn compute_ratio(&self) -> f64 {
        self.log_ratios.iter().mean().exp()
    }

    /// The bounds of the ratio's confidence interval, given at least two rounds.
    pub fn compute_interval(&self) -> Option<(f64, f64)> {
        let round_count = self.log_ratios.len() as f64;
        let tail_probability = (1.0 - CONFIDENCE_LEVEL) / (2 * self.comparison_count) as f64;
        let quantile = StudentsT::new(0.0, 1.0, round_count - 1.0).ok()?.inverse_cdf(1.0 - tail_probability);
        let margin = (quantile * self.log_ratios.iter().std_dev() / round_count.sqrt()).exp();
        Some((self.compute_ratio() / margin, self.compute_ratio() * margin))
    }

    pub fn compute_verdict(&self) -> Verdict {
        match self.compute_interval() {
            _ if self.has_identical_code => Verdict::IdenticalCode,
            None => Verdict::TooFewSamples,
            Some((_, high)) if high < 1.0 => Verdict::Faster,
            Some((low, _)) if low > 1.0 => Verdict::Slower,
            Some(_) => Verdict::NotSignificant,
        }
    }
}

pub fn compute_median(values: impl IntoIterator<Item = u64>) -> u64 {
    Data::new(Vec::from_iter(values.into_iter().map(|value| value as f64))).median() as u64
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn create_comparison(log_ratios: &[f64], comparison_count: usize) -> TimeComparison {
        TimeComparison { log_ratios: log_ratios.into(), comparison_count, has_identical_code: false }
    }

    #[test]
    fn the_interval_matches_a_t_table() {
        // The mean is 0.3 and its standard error 0.0707. With 4 degrees of freedom, t is 2.776 at 95% and
        // 4.604 at 99%.
        for (comparison_count, quantile, verdict) in
            [(1, 2.776, Verdict::Slower), (5, 4.604, Verdict::NotSignificant)]
        {
            let comparison = create_comparison(&[0.1, 0.2, 0.3, 0.4, 0.5], comparison_count);
            let (low, high) = comparison.compute_interval().unwrap();
            assert!((low.ln() - (0.3 - quantile * 0.07071)).abs() < 1e-4, "{low}");
            assert!((high.ln() - (0.3 + quantile * 0.07071)).abs() < 1e-4, "{high}");
            assert_eq!(comparison.compute_verdict(), verdict);
        }
        assert_eq!(create_comparison(&[0.5], 1).compute_verdict().to_string(), "too few samples");
    }

    #[test]
    fn noise_with_outliers_is_rarely_significant_and_a_speedup_usually_is() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut sample_log_time =
            || rng.random_range(0.0..0.1) + if rng.random_bool(0.1) { 0.4 } else { 0.0 };
        let mut count_significant = |true_ratio: f64| {
            let is_significant = |_: &u32| {
                let log_ratios = [(); 10].map(|()| true_ratio.ln() + sample_log_time() - sample_log_time());
                create_comparison(&log_ratios, 1).compute_verdict() != Verdict::NotSignificant
            };
            (0..1000).filter(is_significant).count()
        };
        assert!(count_significant(1.0) <= 50);
        assert!(count_significant(0.75) >= 900);
    }

    #[test]
    fn opposite_effects_cancel_in_the_geometric_mean() {
        let programs = [create_comparison(&[0.2, 0.21, 0.2], 1), create_comparison(&[-0.21, -0.2, -0.2], 1)];
        assert_eq!(
            programs.each_ref().map(TimeComparison::compute_verdict),
            [Verdict::Slower, Verdict::Faster]
        );
        assert_eq!(TimeComparison::combine(&programs.each_ref()).compute_verdict(), Verdict::NotSignificant);
    }
}
