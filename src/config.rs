//! The definition of an experiment, and its file format.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use ralab_llvm::toolchain::Machine;
use serde::{Deserialize, Serialize};

use crate::input::{CostOverrides, Settings, is_path};
use crate::weights_file::resolve_weights_path;

/// The maximum number of values in a sweep, and of points in all sweeps together.
pub const MAX_SWEEP_POINTS: usize = 100_000;

/// The inputs, allocators and settings of a run. The fields are the keys of an experiment file, and
/// correspond to the arguments of `ralab bench`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    /// The version of the file format. The default is 1.
    pub version: Option<u32>,
    /// Files, directories, `sample[:NAME]`, `corpus[:NAME]` or `gen:FAMILY[:PARAMETER=VALUE,..]`. The default
    /// is the sample.
    pub inputs: Vec<String>,
    /// Specs such as `greedy:preset=llvm`. The default is the workbench's default allocators.
    pub allocators: Vec<String>,
    /// The spec that cost ratios are relative to. The default is `llvm-greedy` if it runs, or else the first.
    pub baseline: Option<String>,
    /// A built-in target or a target file, for inputs that name none. The default is `x86_64`.
    pub target: Option<String>,
    /// Limits the allocatable registers of each bank to this number.
    pub regs: Option<u32>,
    /// Additional flags for clang or rustc, with shell quoting.
    pub cflags: Option<String>,
    /// Whether to compile without LLVM's register coalescer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_coalescer: bool,
    /// The major version of the LLVM that wrote the bare MIR inputs.
    pub llvm_release: Option<u32>,
    /// The number of times to allocate each function. The shortest time is reported. The default is 1.
    pub repeat: Option<u32>,
    /// The time limit for one allocation, in seconds. The default is 60.
    pub timeout: Option<f64>,
    /// Whether to compute a lower bound on the cost of each function. The default is not to.
    pub lower_bound: Option<bool>,
    /// Costs that override those of the target's cost model, by name.
    pub cost: Option<CostOverrides>,
    /// The values of each swept setting: an array, or a string such as `"4..8,12".into()`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub sweep: IndexMap<String, toml::Value>,
}

impl Experiment {
    /// The latest version of the file format.
    pub const VERSION: u32 = 1;

    /// Reads an experiment file, whose relative paths are resolved against its directory.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(path)?);
        let experiment = read().with_context(|| path.display().to_string())?;
        ensure!(experiment != Self::default(), "{} sets nothing", path.display());
        Ok(experiment.resolve_paths(path.parent().unwrap_or(Path::new(""))))
    }

    /// Parses the TOML `text` of an experiment file.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }

        let version = toml::from_str::<Versioned>(text)?.version.unwrap_or(1);
        ensure!((1..=Self::VERSION).contains(&version), "this release does not support version {version}");
        let experiment: Self = toml::from_str(text)?;
        experiment.expand_sweeps()?;
        Ok(experiment)
    }

    /// Returns the text of an experiment file.
    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&Self { version: Some(Self::VERSION), ..self.clone() })?)
    }

    /// Resolves each relative path against `directory`.
    pub(crate) fn resolve_paths(mut self, directory: &Path) -> Self {
        let target = self.target.iter_mut().filter(|target| Machine::from_name(target).is_none());
        for path in self.inputs.iter_mut().filter(|input| is_path(input)).chain(target) {
            *path = directory.join(&path).display().to_string();
        }
        self.allocators
            .iter_mut()
            .chain(&mut self.baseline)
            .for_each(|spec| resolve_weights_path(spec, directory));
        self
    }

    /// Takes each field, cost and sweep that `self` does not set from `base`.
    pub fn with_defaults_from(self, mut base: Self) -> Self {
        let select_list = |list: Vec<String>, base| if list.is_empty() { base } else { list };
        base.sweep.extend(self.sweep);
        if let Some(overrides) = self.cost {
            base.cost.get_or_insert_default().extend(overrides);
        }
        Self {
            inputs: select_list(self.inputs, base.inputs),
            allocators: select_list(self.allocators, base.allocators),
            baseline: self.baseline.or(base.baseline),
            target: self.target.or(base.target),
            regs: self.regs.or(base.regs),
            cflags: self.cflags.or(base.cflags),
            no_coalescer: self.no_coalescer || base.no_coalescer,
            llvm_release: self.llvm_release.or(base.llvm_release),
            repeat: self.repeat.or(base.repeat),
            timeout: self.timeout.or(base.timeout),
            lower_bound: self.lower_bound.or(base.lower_bound),
            ..base
        }
    }

    pub(crate) fn to_settings(&self) -> Settings {
        Settings {
            target: self.target.clone(),
            regs: self.regs,
            cost: self.cost.clone(),
            cflags: self.cflags.clone(),
            no_coalescer: self.no_coalescer,
            llvm_release: self.llvm_release,
        }
    }

    /// Returns each swept name with its values, with ranges expanded.
    pub(crate) fn expand_sweeps(&self) -> Result<Vec<(String, Vec<String>)>> {
        let mut sweeps = Vec::new();
        for (name, value) in &self.sweep {
            // In TOML, `cost.reload = ..` is a table called `cost`.
            let inner = value
                .as_table()
                .map(|table| table.iter().map(|(key, value)| (format!("{name}.{key}"), value)));
            for (name, value) in inner.map_or_else(|| vec![(name.clone(), value)], Iterator::collect) {
                let mut values = IndexSet::new();
                add_values(value, &mut values).with_context(|| format!("the sweep of `{name}`"))?;
                ensure!(!values.is_empty(), "the sweep of `{name}` has no values");
                sweeps.push((name, values.into_iter().collect()));
            }
        }
        Ok(sweeps)
    }
}

fn add_values(value: &toml::Value, values: &mut IndexSet<String>) -> Result<()> {
    match value {
        toml::Value::Array(items) => return items.iter().try_for_each(|item| add_values(item, values)),
        toml::Value::String(list) => {
            for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
                let Some((first, last)) = item.split_once("..") else {
                    values.insert(item.into());
                    continue;
                };
                let range =
                    first.trim().parse::<u64>().ok().zip(last.trim_start_matches('=').trim().parse().ok());
                let range = range.filter(|(first, last)| first <= last);
                let (first, last) = range.with_context(|| {
                    format!("`{item}` is not an increasing range of non-negative integers")
                })?;
                values.extend((first..=last).take(MAX_SWEEP_POINTS + 1).map(|value| value.to_string()));
                ensure!(values.len() <= MAX_SWEEP_POINTS, "it has more than {MAX_SWEEP_POINTS} values");
            }
        }
        toml::Value::Table(_) | toml::Value::Datetime(_) => bail!("`{value}` is not a value"),
        scalar => _ = values.insert(scalar.to_string()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_take_arrays_lists_ranges_and_dotted_names() {
        let file = "[sweep]\nregs = '4..6, 9'\nremat = [true, false]\ncost.copy = [0.5, 1]\n";
        let experiment: Experiment = toml::from_str(file).unwrap();
        let sweeps = experiment.expand_sweeps().unwrap();
        let formatted = sweeps.iter().map(|(name, values)| format!("{name}={}", values.join("|")));
        assert_eq!(Vec::from_iter(formatted), ["regs=4|5|6|9", "remat=true|false", "cost.copy=0.5|1"]);
        assert_eq!(
            toml::from_str::<Experiment>(&experiment.to_toml().unwrap()).unwrap().sweep,
            experiment.sweep
        );
    }
}
