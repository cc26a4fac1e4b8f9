//! The objective function of a search: the cost of one allocator configuration on functions in memory.

use std::sync::Arc;

use alloc_core::Function;
use alloc_core::cost::score;
use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::runner::ExperimentRunner;
use crate::Spec;
use crate::allocate::{AllocatorPool, get_thread_index};
use crate::function_text::{format_functions, parse_functions};
use crate::results::summary::{GeoMean, compute_cost_ratio};

/// Functions with their costs under a baseline. It builds no rows and enforces no timeout, so an evaluation
/// takes only the time to allocate, check and score.
///
/// ```
/// use ralab::{Evaluator, Experiment, ExperimentRunner, Workbench};
///
/// let workbench = Workbench::default();
/// let runner = ExperimentRunner::new(workbench.clone());
/// let functions = runner.load_functions(&Experiment::parse("inputs = ['sample:hash']")?)?;
/// let functions = functions.iter_entries().filter_map(|(_, function)| function).collect();
/// let evaluator = Evaluator::new(&runner, functions, &workbench.parse_spec("greedy:preset=llvm")?)?;
///
/// let evaluation = evaluator.evaluate(&runner, &workbench.parse_spec("greedy:preset=llvm,remat=false")?)?;
/// assert!(evaluation.cost_ratio > 1.0);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Evaluator {
    functions: Vec<Arc<Function>>,
    baseline_costs: Vec<f64>,
}

/// The result of one allocator configuration. Every allocation in it has passed the checker.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The cost of each function.
    pub costs: Vec<f64>,
    /// The cost ratio to the baseline, as in [`Totals::cost_ratio`](crate::results::Totals::cost_ratio).
    pub cost_ratio: f64,
}

#[derive(Serialize, Deserialize)]
struct SerializedEvaluator {
    functions: String,
    /// As bit patterns, since parsing a decimal number may change its last bit.
    baseline_costs: Vec<u64>,
}

impl Evaluator {
    /// Allocates `functions`, which must be valid, with `baseline` on the threads of `runner`.
    pub fn new(runner: &ExperimentRunner, functions: Vec<Arc<Function>>, baseline: &Spec) -> Result<Self> {
        let baseline_costs = compute_costs(runner, &functions, baseline)?;
        Self::from_parts(functions, baseline_costs)
    }

    fn from_parts(functions: Vec<Arc<Function>>, baseline_costs: Vec<f64>) -> Result<Self> {
        ensure!(!functions.is_empty(), "an evaluator needs at least one function");
        ensure!(functions.len() == baseline_costs.len(), "the functions and baseline costs differ in number");
        Ok(Self { functions, baseline_costs })
    }

    /// The cost of each function under the baseline.
    pub fn baseline_costs(&self) -> &[f64] {
        &self.baseline_costs
    }

    /// Allocates, checks and scores every function with `spec`, on the threads of `runner`.
    ///
    /// # Errors
    /// If any function fails, since a cost ratio without it would be meaningless.
    pub fn evaluate(&self, runner: &ExperimentRunner, spec: &Spec) -> Result<Evaluation> {
        let costs = compute_costs(runner, &self.functions, spec)?;
        let mut mean = GeoMean::default();
        for ((function, &cost), &baseline) in self.functions.iter().zip(&costs).zip(&self.baseline_costs) {
            mean.add(compute_cost_ratio(cost, baseline), function.instruction_count as u64);
        }
        Ok(Evaluation { costs, cost_ratio: mean.get().unwrap_or(1.0) })
    }

    /// Returns an evaluator for the functions at `indices`, such as a minibatch. Nothing is allocated again.
    pub fn select_functions(&self, indices: &[usize]) -> Result<Self> {
        let count = self.functions.len();
        let select = |&index: &usize| {
            let function = self.functions.get(index);
            let function =
                function.with_context(|| format!("index {index} is out of range for {count} functions"))?;
            Ok((function.clone(), self.baseline_costs[index]))
        };
        let (functions, baseline_costs) = indices.iter().map(select).collect::<Result<_>>()?;
        Self::from_parts(functions, baseline_costs)
    }

    /// Returns a self-contained form for another process or machine that runs the same release.
    pub fn serialize(&self) -> String {
        let functions = format_functions(self.functions.iter().map(|function| &**function));
        let baseline_costs = self.baseline_costs.iter().map(|cost| cost.to_bits()).collect();
        serde_json::to_string(&SerializedEvaluator { functions, baseline_costs }).expect("it has no map")
    }

    /// The inverse of [`Self::serialize`].
    pub fn deserialize(text: &str) -> Result<Self> {
        let SerializedEvaluator { functions, baseline_costs } = serde_json::from_str(text)?;
        let functions = parse_functions(&functions)?.into_iter().map(Arc::new).collect();
        Self::from_parts(functions, baseline_costs.into_iter().map(f64::from_bits).collect())
    }
}

fn compute_costs(runner: &ExperimentRunner, functions: &[Arc<Function>], spec: &Spec) -> Result<Vec<f64>> {
    runner.threads.install(|| {
        let pool = AllocatorPool::new(spec.clone());
        let compute_cost = |function: &Arc<Function>| {
            runner.cancellation.ensure_not_cancelled()?;
            let timed = pool
                .allocate_and_verify(function, 1, get_thread_index())
                .map_err(|failure| anyhow!("{spec}: in {}: {}", function.name, failure.message))?;
            Ok(score(function, &timed.allocation).cost())
        };
        functions.par_iter().with_max_len(1).map(compute_cost).collect()
    })
}
