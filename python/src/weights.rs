//! Networks that take greedy's decisions without calling Python.

use std::path::PathBuf;

use alloc_greedy::learning::{self, Features, Layer};
use numpy::{AllowTypeChange, PyArray1, PyArrayLike1};
use pyo3::prelude::*;

use crate::runtime::convert_error;

/// Fully connected layers over named features, with a ReLU between them. One layer is a linear model.
#[pyclass(frozen, get_all, module = "ralab")]
pub struct Network {
    /// The names of the inputs.
    features: Vec<String>,
    /// For each layer, its weights, with a row for each unit, and its biases. The last layer has one unit.
    layers: Vec<(Vec<Vec<f32>>, Vec<f32>)>,
}

#[pymethods]
impl Network {
    #[new]
    fn new(features: Vec<String>, layers: Vec<(Vec<Vec<f32>>, Vec<f32>)>) -> Self {
        Self { features, layers }
    }
}

impl Network {
    fn from_native<F: Features>(network: &learning::Network<F>) -> Self {
        let layers = network.layers().iter().map(|layer| (layer.weights.clone(), layer.biases.clone()));
        Self { features: network.features().to_vec(), layers: layers.collect() }
    }

    fn to_native<F: Features>(&self) -> PyResult<learning::Network<F>> {
        let layers = self.layers.iter().cloned().map(|(weights, biases)| Layer { weights, biases });
        learning::Network::new(self.features.clone(), layers.collect()).map_err(convert_error)
    }
}

/// A network for eviction and one for priority. A decision without one is left to the built-in advisor.
#[pyclass(frozen, eq, module = "ralab")]
#[derive(PartialEq)]
pub struct Weights(pub learning::Weights);

#[pymethods]
impl Weights {
    #[new]
    #[pyo3(signature = (eviction = None, priority = None))]
    fn new(eviction: Option<&Network>, priority: Option<&Network>) -> PyResult<Self> {
        Ok(Self(learning::Weights {
            eviction: eviction.map(Network::to_native).transpose()?,
            priority: priority.map(Network::to_native).transpose()?,
        }))
    }

    /// Returns linear models over all features that decide nearly as LLVM does: a starting point for a search.
    #[staticmethod]
    fn approximate_llvm() -> Self {
        Self(learning::Weights::approximate_llvm())
    }

    /// Reads a weights file.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        learning::Weights::read(&path).map(Self).map_err(convert_error)
    }

    /// Writes a weights file, which the option `weights=PATH` of greedy loads.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        ralab::save_weights(&self.0, &path).map_err(convert_error)
    }

    /// Parses the text of a weights file.
    #[staticmethod]
    fn parse(text: &str) -> PyResult<Self> {
        learning::Weights::parse(text).map(Self).map_err(convert_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((py.get_type::<Self>().getattr("parse")?, (self.0.to_json(),)))
    }

    /// Scores each candidate register. The highest is evicted if its score is positive or eviction is required.
    #[getter]
    fn eviction(&self) -> Option<Network> {
        self.0.eviction.as_ref().map(Network::from_native)
    }

    /// Scores each interval. The highest is allocated first.
    #[getter]
    fn priority(&self) -> Option<Network> {
        self.0.priority.as_ref().map(Network::from_native)
    }

    /// A copy of all weights and biases as one vector, those for eviction first.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(py, self.0.list_parameters())
    }

    /// Returns networks of the same shapes with other parameters.
    fn with_parameters(&self, parameters: PyArrayLike1<f32, AllowTypeChange>) -> PyResult<Self> {
        self.0.with_parameters(&parameters.as_array().to_vec()).map(Self).map_err(convert_error)
    }
}
