//! The parameters of the generators.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;
use crate::syntax_error::format_unknown_name;

/// The size and instruction mix of a generated function. Rates are probabilities from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GeneratorParameters {
    /// The approximate instruction count.
    pub size: usize,
    /// The number of simultaneously live long-lived values. The default is the integer register count.
    pub pressure: Option<usize>,
    /// The maximum loop depth.
    pub loop_depth: usize,
    /// The rate of calls among statements.
    pub calls: f64,
    /// The rate of copies among statements.
    pub copies: f64,
    /// The rate of tied operands, sub-registers, constrained classes and fixed registers.
    pub constraints: f64,
    /// The rate of rematerializable definitions.
    pub remat: f64,
    /// The rate of edge cases, such as undefined values and unsplittable edges. Its option is `oddities`.
    pub edge_case_rate: f64,
    /// The rate of instructions that are followed by a debug value.
    pub debug: f64,
}

/// The option name and help text of each parameter.
pub const PARAMETERS: [(&str, &str); 9] = [
    ("size", "approximate instruction count"),
    ("pressure", "number of simultaneously live long-lived values"),
    ("loop-depth", "maximum loop depth"),
    ("calls", "fraction of statements that are calls"),
    ("copies", "fraction of statements that are copies"),
    (
        "constraints",
        "fraction of instructions with tied operands, sub-registers, constrained classes or fixed registers",
    ),
    ("remat", "fraction of values that are rematerializable"),
    ("oddities", "rate of edge cases: undefined values, unsplittable edges, unreachable code"),
    ("debug", "fraction of instructions that are followed by a debug value"),
];

/// An unknown parameter name, or a value outside the parameter's domain.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParameterError(String);

impl Default for GeneratorParameters {
    fn default() -> Self {
        Self {
            size: 1000,
            pressure: None,
            loop_depth: 3,
            calls: 0.04,
            copies: 0.08,
            constraints: 0.2,
            remat: 0.12,
            edge_case_rate: 0.0,
            debug: 0.0,
        }
    }
}

impl GeneratorParameters {
    const MAX_SIZE: usize = 4_000_000;
    const MAX_PRESSURE: usize = 10_000;
    const MAX_LOOP_DEPTH: usize = 16;

    /// Parses `value` and sets the parameter whose name in [`PARAMETERS`] is `name`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ParameterError> {
        let create_error = |domain: String| ParameterError(format!("`{name}` takes {domain}, not `{value}`"));
        let parse_count = |min: usize, max: usize| {
            let count = value.parse().ok().filter(|count| (min..=max).contains(count));
            count.ok_or_else(|| create_error(format!("a whole number from {min} to {max}")))
        };
        let parse_rate = || {
            let rate = value.parse().ok().filter(|rate| (0.0..=1.0).contains(rate));
            rate.ok_or_else(|| create_error("a fraction from 0 to 1".into()))
        };
        match name {
            "size" => self.size = parse_count(1, Self::MAX_SIZE)?,
            "pressure" => self.pressure = Some(parse_count(1, Self::MAX_PRESSURE)?),
            "loop-depth" => self.loop_depth = parse_count(0, Self::MAX_LOOP_DEPTH)?,
            "calls" => self.calls = parse_rate()?,
            "copies" => self.copies = parse_rate()?,
            "constraints" => self.constraints = parse_rate()?,
            "remat" => self.remat = parse_rate()?,
            "oddities" => self.edge_case_rate = parse_rate()?,
            "debug" => self.debug = parse_rate()?,
            _ => {
                return Err(ParameterError(format_unknown_name(
                    "generator parameter",
                    name,
                    PARAMETERS.map(|(name, _)| name),
                )));
            }
        }
        Ok(())
    }

    /// Chooses parameters for a fuzz case. Each feature is often disabled and often extreme (swarm testing),
    /// which exposes bugs that a uniform mix misses.
    pub fn random(random: &mut Random, max_size: usize, register_count: usize) -> Self {
        let mut choose_rate = |levels: [f64; 4]| levels.choose(random).copied().unwrap_or_default();
        let (calls, copies, remat) = (
            choose_rate([0.0, 0.03, 0.1, 0.3]),
            choose_rate([0.0, 0.1, 0.2, 0.5]),
            choose_rate([0.0, 0.1, 0.3, 0.6]),
        );
        let (constraints, edge_case_rate) =
            (choose_rate([0.0, 0.2, 0.5, 0.9]), choose_rate([0.0, 0.05, 0.15, 0.4]));
        let size_limit = random.random_range(1..=max_size);
        let size = random.random_range(size_limit.div_ceil(4)..=size_limit);
        let pressure = random.random_range(1..=(register_count + 4).min(size / 2 + 1));
        Self {
            size,
            pressure: Some(pressure),
            loop_depth: random.random_range(0..=3),
            calls,
            copies,
            constraints,
            remat,
            edge_case_rate,
            debug: if random.random_bool(0.2) { 0.4 } else { 0.0 },
        }
    }
}
