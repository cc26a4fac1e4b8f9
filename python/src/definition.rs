//! Registry entries for the allocators and policies that are defined in Python.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use alloc_core::{Allocator, AllocatorKind, Domain, OptionInfo, Options};
use alloc_greedy::learning::{Episode, Weights};
use alloc_greedy::{Config, Greedy, Policies};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::callbacks::{Instance, OptionValue, PolicyAllocator, PolicySplitter};
use crate::runtime::{convert_error, intern_text};

/// What one call adds to greedy and to the policies that are based on it.
#[derive(Clone, Default)]
pub struct GreedyExtras {
    pub weights: Option<Weights>,
    pub log: Option<Sender<Episode>>,
}

impl GreedyExtras {
    pub fn is_empty(&self) -> bool {
        self.weights.is_none() && self.log.is_none()
    }

    /// Sets the weights, lets `replace` overrule them, and logs the resulting decisions.
    pub fn apply(&self, policies: &mut Policies, replace: impl FnOnce(&mut Policies)) {
        self.weights.iter().for_each(|weights| policies.set_weights(weights));
        replace(policies);
        self.log.iter().for_each(|sender| policies.log_decisions(sender.clone()));
    }
}

/// The fields of a `ralab.Option`.
#[derive(FromPyObject)]
pub struct OptionDeclaration<'py> {
    default: Bound<'py, PyAny>,
    about: String,
    maximum: Option<f64>,
    choices: Vec<String>,
}

impl OptionDeclaration<'_> {
    fn to_option_info(&self, name: &str) -> PyResult<OptionInfo> {
        let mut default = self.default.str()?.to_string();
        let domain = if self.default.is_instance_of::<PyBool>() {
            default.make_ascii_lowercase();
            Domain::Switch
        } else if self.default.is_instance_of::<PyInt>() {
            Domain::Count { max: self.maximum.map_or(u32::MAX, |maximum| maximum as u32) }
        } else if self.default.is_instance_of::<PyFloat>() {
            Domain::Amount { max: self.maximum.unwrap_or(1e9) as f32 }
        } else {
            Domain::Choice(Vec::from_iter(self.choices.iter().map(|choice| intern_text(choice))).leak())
        };
        let info = OptionInfo { name: intern_text(name), about: intern_text(&self.about), default, domain };
        Options::parse(&format!("{name}={}", info.default), std::slice::from_ref(&info))
            .map_err(convert_error)?;
        Ok(info)
    }
}

/// A subclass of `ralab.Policy` or `ralab.Allocator`, with its name and options.
#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Definition {
    name: &'static str,
    about: &'static str,
    class: Arc<Py<PyAny>>,
    options: Vec<OptionInfo>,
    /// The methods that a policy overrides, or `None` for an allocator.
    policy_methods: Option<Vec<String>>,
}

#[pymethods]
impl Definition {
    #[new]
    fn new(
        name: &str,
        about: &str,
        factory: Py<PyAny>,
        options: Vec<(String, OptionDeclaration)>,
        policy_methods: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let options = options.iter().map(|(name, option)| option.to_option_info(name));
        let options = options.collect::<PyResult<Vec<_>>>()?;
        let is_inherited =
            |option: &&OptionInfo| Config::options().iter().any(|other| other.name == option.name);
        if let Some(option) = options.iter().find(is_inherited).filter(|_| policy_methods.is_some()) {
            return Err(convert_error(format!(
                "policy `{name}`: greedy already has the option `{}`",
                option.name
            )));
        }
        let (name, about, class) = (intern_text(name), intern_text(about), Arc::new(factory));
        Ok(Self { name, about, class, options, policy_methods })
    }
}

impl Definition {
    pub fn create_kind(&self, extras: &GreedyExtras) -> AllocatorKind {
        let inherited = self.policy_methods.iter().flat_map(|_| Config::options());
        let all_options = inherited.chain(self.options.iter().cloned()).collect();
        let (definition, extras) = (self.clone(), extras.clone());
        AllocatorKind::new(self.name, self.about, all_options, move |options| {
            let instance = definition.create_instance(options);
            let Some(methods) = &definition.policy_methods else { return Ok(Box::new(instance)) };
            let (policy, mut policies) = (Arc::new(instance), Policies::from_options(options)?);
            extras.apply(&mut policies, |policies| install_methods(policies, &policy, methods));
            let greedy = Greedy::with_policies(Config::from_options(options), policies);
            Ok(Box::new(PolicyAllocator { greedy, policy }) as Box<dyn Allocator>)
        })
    }

    fn create_instance(&self, options: &Options) -> Instance {
        let convert_option = |option: &OptionInfo| {
            let text = options.get(option.name).unwrap_or_else(|| option.default.clone());
            let value = match option.domain {
                Domain::Switch => text.parse().ok().map(OptionValue::Switch),
                Domain::Count { .. } => text.parse().ok().map(OptionValue::Count),
                Domain::Amount { .. } => text.parse().ok().map(OptionValue::Amount),
                Domain::Choice(_) | Domain::File => Some(OptionValue::Text(text)),
            };
            (option.name.replace('-', "_"), value.expect("the value is in the option's domain"))
        };
        Instance::new(self.class.clone(), self.options.iter().map(convert_option).collect())
    }
}

fn install_methods(policies: &mut Policies, policy: &Arc<Instance>, methods: &[String]) {
    for method in methods {
        match method.as_str() {
            "select_eviction" => policies.eviction_selector = Some(policy.clone()),
            "score_intervals" => policies.priority_scorer = Some(policy.clone()),
            "begin_function" | "end_function" => policies.observer = Some(policy.clone()),
            "split_interval" => {
                let builtin = policies.splitter.clone();
                policies.splitter = Arc::new(PolicySplitter { policy: policy.clone(), builtin });
            }
            _ => unreachable!("`ralab.Policy` has no method `{method}`"),
        }
    }
}
