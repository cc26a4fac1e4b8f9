//! A linear model or a small multilayer perceptron, which maps a row of features to a score.

use std::marker::PhantomData;

use alloc_core::format_suggestion;
use serde::{Deserialize, Serialize};

use super::features::Features;

/// The maximum number of units in a layer. Activations are kept on the stack.
const MAX_LAYER_WIDTH: usize = 256;

/// A fully connected layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// A row for each unit, with a column for each input.
    pub weights: Vec<Vec<f32>>,
    /// One for each unit.
    pub biases: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkData {
    features: Vec<String>,
    layers: Vec<Layer>,
}

/// Layers over some of the features `F`, with a ReLU between them. The last layer has one unit, so a single layer
/// is a linear model.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "NetworkData", bound = "F: Features")]
pub struct Network<F> {
    data: NetworkData,
    /// The column of each of `data.features`.
    columns: Vec<usize>,
    row_type: PhantomData<F>,
}

impl<F> Serialize for Network<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.data.serialize(serializer)
    }
}

impl<F: Features> TryFrom<NetworkData> for Network<F> {
    type Error = String;

    fn try_from(data: NetworkData) -> Result<Self, String> {
        Self::new(data.features, data.layers)
    }
}

impl<F: Features> Network<F> {
    /// Returns the network whose first layer reads `features`, or the reason that it is invalid.
    pub fn new(features: Vec<String>, layers: Vec<Layer>) -> Result<Self, String> {
        let names = || F::COLUMNS.iter().map(|feature| feature.name);
        let mut columns = Vec::new();
        for name in &features {
            let column = names().position(|other| other == name);
            let column = column
                .ok_or_else(|| format!("unknown feature `{name}`{}", format_suggestion(name, names())))?;
            if columns.contains(&column) {
                return Err(format!("the feature `{name}` is given twice"));
            }
            columns.push(column);
        }
        let mut input_count = features.len();
        for (index, layer) in layers.iter().enumerate() {
            layer.validate(input_count).map_err(|cause| format!("layer {index} {cause}"))?;
            input_count = layer.biases.len();
        }
        if layers.is_empty() || input_count != 1 {
            return Err("the last layer must have exactly one unit".into());
        }
        Ok(Self { data: NetworkData { features, layers }, columns, row_type: PhantomData })
    }

    /// Returns a linear model over all features, in which those that `weights` does not name have the weight 0.
    pub(super) fn from_named_weights(weights: &[(&str, f32)], bias: f32) -> Self {
        let features = Vec::from_iter(F::COLUMNS.iter().map(|feature| feature.name.to_owned()));
        let mut row = vec![0.0; features.len()];
        for &(name, weight) in weights {
            row[features.iter().position(|other| other == name).expect("the feature exists")] = weight;
        }
        Self::new(features, vec![Layer { weights: vec![row], biases: vec![bias] }]).expect("the shapes agree")
    }

    /// The names of the inputs of the first layer.
    pub fn features(&self) -> &[String] {
        &self.data.features
    }

    /// The layers, from input to output.
    pub fn layers(&self) -> &[Layer] {
        &self.data.layers
    }

    /// Iterates over the weights, row by row, and then the biases of each layer in turn.
    pub(super) fn iter_parameters(&self) -> impl Iterator<Item = f32> {
        self.layers().iter().flat_map(|layer| layer.weights.iter().flatten().chain(&layer.biases)).copied()
    }

    /// Replaces the parameters, in the order of [`Self::iter_parameters`], by the next ones of `values`.
    pub(super) fn set_parameters(&mut self, values: &mut impl Iterator<Item = f32>) {
        let layers = self.data.layers.iter_mut();
        let parameters = layers.flat_map(|layer| layer.weights.iter_mut().flatten().chain(&mut layer.biases));
        parameters.zip(values).for_each(|(parameter, value)| *parameter = value);
    }

    /// Returns the output for `features`.
    #[inline]
    pub fn compute_score(&self, features: &F) -> f32 {
        let row = features.to_row();
        let inputs = self.columns.iter().map(|&column| row.as_ref()[column]);
        match self.layers() {
            [linear] => linear.compute_unit(0, inputs),
            _ => self.compute_layers(inputs),
        }
    }

    fn compute_layers(&self, features: impl Iterator<Item = f32>) -> f32 {
        let (mut inputs, mut outputs) = (&mut [0.0; MAX_LAYER_WIDTH], &mut [0.0; MAX_LAYER_WIDTH]);
        inputs.iter_mut().zip(features).for_each(|(input, value)| *input = value);
        let (last, hidden) = self.layers().split_last().expect("a network has a layer");
        for layer in hidden {
            for (unit, output) in outputs[..layer.biases.len()].iter_mut().enumerate() {
                *output = layer.compute_unit(unit, inputs.iter().copied()).max(0.0);
            }
            std::mem::swap(&mut inputs, &mut outputs);
        }
        last.compute_unit(0, inputs.iter().copied())
    }
}

impl Layer {
    fn validate(&self, input_count: usize) -> Result<(), String> {
        let (row_count, unit_count) = (self.weights.len(), self.biases.len());
        if row_count != unit_count {
            return Err(format!("has {row_count} rows of weights, but {unit_count} biases"));
        }
        if !(1..=MAX_LAYER_WIDTH).contains(&unit_count) {
            return Err(format!("has {unit_count} units, but must have from 1 to {MAX_LAYER_WIDTH}"));
        }
        if let Some(row) = self.weights.iter().find(|row| row.len() != input_count) {
            return Err(format!("has a row of {} weights, but {input_count} inputs", row.len()));
        }
        match self.weights.iter().flatten().chain(&self.biases).find(|value| !value.is_finite()) {
            Some(value) => Err(format!("has the parameter {value}, which is not finite")),
            None => Ok(()),
        }
    }

    #[inline]
    fn compute_unit(&self, unit: usize, inputs: impl Iterator<Item = f32>) -> f32 {
        self.weights[unit].iter().zip(inputs).map(|(weight, input)| weight * input).sum::<f32>()
            + self.biases[unit]
    }
}
