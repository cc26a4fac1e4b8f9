//! Greedy's decisions as NumPy arrays.

use std::sync::Arc;

use alloc_core::{PReg, Target, format_suggestion};
use alloc_greedy::learning::{self, EvictionFeatures, Feature, Features, PriorityFeatures};
use numpy::ndarray::Array2;
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

pub type Matrix = Py<PyArray2<f32>>;

pub fn build_matrix<'a, F: Features + 'a>(py: Python, rows: impl IntoIterator<Item = &'a F>) -> Matrix {
    let mut values = Vec::new();
    rows.into_iter().for_each(|row| values.extend_from_slice(row.to_row().as_ref()));
    let shape = (values.len() / F::COLUMNS.len(), F::COLUMNS.len());
    PyArray2::from_owned_array(py, Array2::from_shape_vec(shape, values).expect("each row is complete"))
        .unbind()
}

fn copy_column<'py, F: Features>(
    py: Python<'py>,
    matrix: &Matrix,
    name: &str,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let names = || F::COLUMNS.iter().map(|feature| feature.name);
    let column = names().position(|other| other == name).ok_or_else(|| {
        PyKeyError::new_err(format!("unknown feature `{name}`{}", format_suggestion(name, names())))
    })?;
    Ok(PyArray1::from_array(py, &matrix.bind(py).try_readonly()?.as_array().column(column)))
}

/// Returns the name and the definition of each eviction feature, and of each priority feature.
#[pyfunction]
pub fn describe_features() -> [Vec<(&'static str, &'static str)>; 2] {
    [EvictionFeatures::COLUMNS, PriorityFeatures::COLUMNS]
        .map(|columns| columns.iter().map(|&Feature { name, about }| (name, about)).collect())
}

/// The registers that eviction could free for one interval. `decision[name]` is one column of `features`.
#[pyclass(frozen, module = "ralab")]
pub struct EvictionDecision {
    /// A row for each candidate register, and a column for each of `EVICTION_FEATURES`.
    #[pyo3(get)]
    features: Matrix,
    /// The row that the built-in advisor selects, if any.
    #[pyo3(get)]
    builtin_choice: Option<usize>,
    /// Whether the interval is minimal, and so can be neither split nor spilled.
    #[pyo3(get)]
    must_evict: bool,
    /// The number of the interval's virtual register.
    #[pyo3(get)]
    vreg: usize,
    regs: Vec<PReg>,
    target: Arc<Target>,
}

impl EvictionDecision {
    pub fn new(py: Python, decision: &learning::EvictionDecision) -> Self {
        Self {
            features: build_matrix(py, decision.features),
            builtin_choice: decision.builtin_choice,
            must_evict: decision.must_evict,
            vreg: decision.assignment.intervals[decision.interval].vreg.index(),
            regs: decision.registers.to_vec(),
            target: decision.assignment.analyses.function.target().clone(),
        }
    }
}

#[pymethods]
impl EvictionDecision {
    /// The name of each candidate register.
    #[getter]
    fn registers(&self) -> Vec<&str> {
        self.regs.iter().map(|&reg| &*self.target.register(reg).name).collect()
    }

    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyArray1<f32>>> {
        copy_column::<EvictionFeatures>(py, &self.features, name)
    }
}

/// The intervals that enter the queue. `decision[name]` is one column of `features`.
#[pyclass(frozen, get_all, module = "ralab")]
pub struct PriorityDecision {
    /// A row for each interval, and a column for each of `PRIORITY_FEATURES`.
    pub features: Matrix,
}

#[pymethods]
impl PriorityDecision {
    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyArray1<f32>>> {
        copy_column::<PriorityFeatures>(py, &self.features, name)
    }
}
