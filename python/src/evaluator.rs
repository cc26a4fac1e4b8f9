//! Evaluations and decision logs over functions in memory.

use std::sync::{Arc, mpsc};

use alloc_greedy::learning;
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::definition::GreedyExtras;
use crate::experiment::Runner;
use crate::features::{Matrix, build_matrix};
use crate::function::Function;
use crate::runtime::convert_error;
use crate::weights::Weights;

/// The result of one allocator configuration. Every allocation in it has passed the checker.
#[pyclass(frozen, module = "ralab")]
pub struct Evaluation {
    /// The geometric mean of (cost + 1) / (baseline cost + 1), weighted by instruction count.
    #[pyo3(get)]
    cost_ratio: f64,
    costs: Vec<f64>,
}

#[pymethods]
impl Evaluation {
    #[new]
    fn new(cost_ratio: f64, costs: Vec<f64>) -> Self {
        Self { cost_ratio, costs }
    }

    fn __getnewargs__(&self) -> (f64, Vec<f64>) {
        (self.cost_ratio, self.costs.clone())
    }

    fn __repr__(&self) -> String {
        format!("<Evaluation of {} functions, cost ratio {:.4}>", self.costs.len(), self.cost_ratio)
    }

    /// The cost of each function.
    #[getter]
    fn costs<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.costs)
    }
}

/// The decisions in the allocation of one function, in order.
#[pyclass(frozen, get_all, module = "ralab")]
pub struct Episode {
    /// The function's name.
    function: String,
    /// The cost of the allocation.
    cost: f64,
    /// The candidates of all eviction decisions, with a column for each of `EVICTION_FEATURES`.
    eviction_features: Matrix,
    /// Decision `i` has the rows from `eviction_offsets[i]` to `eviction_offsets[i + 1]`.
    eviction_offsets: Py<PyArray1<i64>>,
    /// For each decision, the index of the selected row among its own, or -1.
    eviction_choices: Py<PyArray1<i64>>,
    /// A row for each time that an interval was enqueued, with a column for each of `PRIORITY_FEATURES`.
    priority_features: Matrix,
    /// The priority of each of those rows. Only their order is meaningful.
    priorities: Py<PyArray1<u32>>,
}

impl Episode {
    fn new(py: Python, episode: learning::Episode) -> Self {
        let mut offsets = vec![0];
        for eviction in &episode.evictions {
            offsets.push(offsets[offsets.len() - 1] + eviction.features.len() as i64);
        }
        let choices =
            episode.evictions.iter().map(|eviction| eviction.choice.map_or(-1, |index| index as i64));
        Self {
            eviction_features: build_matrix(
                py,
                episode.evictions.iter().flat_map(|eviction| &eviction.features),
            ),
            eviction_offsets: PyArray1::from_vec(py, offsets).unbind(),
            eviction_choices: PyArray1::from_iter(py, choices).unbind(),
            priority_features: build_matrix(py, &episode.priority_features),
            priorities: PyArray1::from_vec(py, episode.priorities).unbind(),
            function: episode.function,
            cost: episode.cost,
        }
    }
}

/// The native part of `ralab.Evaluator`.
#[pyclass(frozen, module = "ralab._native")]
pub struct Evaluator(Arc<ralab::Evaluator>);

#[pymethods]
impl Evaluator {
    #[new]
    fn deserialize(py: Python, text: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(|| ralab::Evaluator::deserialize(text)).map_err(convert_error)?)))
    }

    fn __getnewargs__(&self, py: Python) -> (String,) {
        (py.detach(|| self.0.serialize()),)
    }

    #[staticmethod]
    fn create(
        py: Python,
        runner: &Runner,
        functions: Vec<PyRef<Function>>,
        baseline: String,
    ) -> PyResult<Self> {
        let functions = functions.iter().map(|function| function.function.clone()).collect();
        runner.run_with_spec(py, baseline, GreedyExtras::default(), move |runner, spec| {
            Ok(Self(Arc::new(ralab::Evaluator::new(&runner, functions, spec)?)))
        })
    }

    #[getter]
    fn baseline_costs<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.baseline_costs())
    }

    fn select_functions(&self, indices: Vec<usize>) -> PyResult<Self> {
        Ok(Self(Arc::new(self.0.select_functions(&indices).map_err(convert_error)?)))
    }

    fn evaluate(
        &self,
        py: Python,
        runner: &Runner,
        spec: String,
        weights: Option<&Weights>,
    ) -> PyResult<Evaluation> {
        let extras = GreedyExtras { weights: weights.map(|weights| weights.0.clone()), log: None };
        let evaluator = self.0.clone();
        let evaluation =
            runner.run_with_spec(py, spec, extras, move |runner, spec| evaluator.evaluate(&runner, spec))?;
        Ok(Evaluation { cost_ratio: evaluation.cost_ratio, costs: evaluation.costs })
    }

    fn log_decisions(
        &self,
        py: Python,
        runner: &Runner,
        spec: String,
        weights: Option<&Weights>,
    ) -> PyResult<Vec<Episode>> {
        let (sender, episodes) = mpsc::channel();
        let extras = GreedyExtras { weights: weights.map(|weights| weights.0.clone()), log: Some(sender) };
        let evaluator = self.0.clone();
        // One thread keeps the episodes in the order of the functions.
        runner.run_with_spec(py, spec, extras, move |runner, spec| {
            evaluator.evaluate(&runner.with_thread_count(1), spec)
        })?;
        Ok(episodes.try_iter().map(|episode| Episode::new(py, episode)).collect())
    }
}
