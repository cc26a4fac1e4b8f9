//! Expands an experiment into allocator configurations and jobs.
//!
//! Sweeps over allocator and llc options multiply the allocators. Sweeps over the register count, costs and
//! generator parameters multiply the inputs. Every configuration then runs on every job.

use std::sync::{Arc, OnceLock};

use alloc_core::format_suggestion;
use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;
use ralab_llvm::toolchain::{Machine, Tool};
use workloads::generate::PARAMETERS;

use crate::backend::AllocatorBackend;
use crate::config::{Experiment, MAX_SWEEP_POINTS};
use crate::input::{Input, Loader, Origin, Source};
use crate::peers::llvm::{DEFAULT_LLVM, TUNED_LLVM};
use crate::{Spec, Workbench};

const MAX_CONFIGURATIONS: usize = 1000;

/// An allocator at one point of the sweeps over its options.
pub struct AllocatorConfig {
    pub backend: AllocatorBackend,
    /// The complete spec.
    pub name: String,
    /// The spec without the swept options.
    pub series: String,
    /// The swept options, as `name=value,name=value`.
    pub swept_options: String,
}

/// One source at one point of the sweeps over inputs.
#[derive(Clone)]
pub struct Job {
    /// The index among the jobs of all shards.
    pub index: usize,
    pub source: Source,
    /// The swept input settings, as `name=value,name=value`.
    pub variant: String,
    /// Shared by the jobs of one source, so that it is compiled once, and freed after the last of them.
    pub input: Arc<OnceLock<Result<Input>>>,
}

pub struct Plan {
    pub configs: Vec<AllocatorConfig>,
    /// The name of one of `configs`.
    pub baseline: String,
    pub jobs: Vec<Job>,
    /// Whether LLVM's allocations are those stored with the sample, which have no times.
    pub uses_stored_llvm_output: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SweepKind {
    /// The register count or a cost.
    TargetSetting,
    GeneratorParameter,
    AllocatorOption,
    LlcOption,
}

struct Sweep {
    name: String,
    kind: SweepKind,
    values: Vec<String>,
}

impl Sweep {
    /// Determines the kind from `name`. An allocator option takes precedence over a generator parameter.
    fn new(
        name: String,
        values: Vec<String>,
        backends: &[AllocatorBackend],
        has_generated_input: bool,
    ) -> Result<Self> {
        let parameters = PARAMETERS.iter().map(|&(parameter, _)| parameter).chain(["seed"]);
        let options = backends.iter().flat_map(AllocatorBackend::declared_options).map(|option| option.name);
        let kind = match name.split_once('.').map_or(&*name, |(prefix, _)| prefix) {
            "regs" | "cost" => SweepKind::TargetSetting,
            "llvm" => SweepKind::LlcOption,
            prefix if options.clone().any(|option| option == prefix) => SweepKind::AllocatorOption,
            prefix if prefix == "gen" || parameters.clone().any(|parameter| parameter == prefix) => {
                SweepKind::GeneratorParameter
            }
            _ => {
                let suggestion = format_suggestion(&name, options.chain(parameters).chain(["regs"]));
                bail!(
                    "cannot sweep `{name}`: no allocator or generator in this run has that setting{suggestion}"
                );
            }
        };
        ensure!(name != "cost" && name != "llvm", "sweep `{name}.NAME`, not `{name}`");
        ensure!(
            kind != SweepKind::GeneratorParameter || has_generated_input,
            "`{name}` is a generator parameter, but no input is gen:FAMILY"
        );
        ensure!(
            kind != SweepKind::LlcOption || backends.iter().any(AllocatorBackend::is_llvm),
            "`{name}` is an llc option, but no allocator is one of LLVM's"
        );
        Ok(Self { name: if name == "gen.seed" { "seed".into() } else { name }, kind, values })
    }

    fn applies_to(&self, backend: &AllocatorBackend) -> bool {
        match self.kind {
            SweepKind::LlcOption => backend.is_llvm(),
            SweepKind::AllocatorOption => {
                backend.declared_options().iter().any(|option| option.name == self.name)
            }
            SweepKind::TargetSetting | SweepKind::GeneratorParameter => false,
        }
    }
}

/// Returns the Cartesian product of `sweeps`. Each point has one `name=value` per sweep.
fn list_sweep_points<'a>(sweeps: impl Iterator<Item = &'a Sweep>) -> Result<Vec<Vec<String>>> {
    let mut points = vec![Vec::new()];
    for Sweep { name, values, .. } in sweeps {
        ensure!(
            points.len() * values.len() <= MAX_SWEEP_POINTS,
            "the sweeps have more than {MAX_SWEEP_POINTS} points"
        );
        let extend_point = |point: Vec<String>| {
            values.iter().map(move |value| [&point[..], &[format!("{name}={value}")]].concat())
        };
        points = points.into_iter().flat_map(extend_point).collect();
    }
    Ok(points)
}

/// Returns the sources of the experiment's inputs, or of the sample if it has none.
pub fn list_sources(experiment: &Experiment, loader: &Loader) -> Result<Vec<Source>> {
    let mut sources = if experiment.inputs.is_empty() { loader.list_sources("sample:")? } else { Vec::new() };
    for input in &experiment.inputs {
        sources.extend(loader.list_sources(input)?);
    }
    Ok(sources)
}

impl Plan {
    /// `backends` and `sources` are those that `experiment` names.
    pub fn new(
        experiment: &Experiment,
        mut backends: Vec<AllocatorBackend>,
        sources: &[Source],
        workbench: &Workbench,
        loader: &Loader,
    ) -> Result<Self> {
        let sweeps = experiment.expand_sweeps()?;
        let is_sample_only = sources.iter().all(|source| matches!(source.origin, Origin::Sample));
        let needs_llc =
            backends.iter().any(AllocatorBackend::is_llvm) && !sources.iter().all(Source::is_rust);
        let llc = needs_llc.then(|| loader.toolchain.path(Tool::Llc));
        let uses_stored_llvm_output = is_sample_only && llc.as_ref().is_none_or(Result::is_err);
        if !is_sample_only {
            llc.transpose()?;
        }
        // LLVM cannot run with fewer registers, so it is then neither added nor chosen as the baseline.
        let limits_registers = experiment.regs.is_some() || sweeps.iter().any(|(name, _)| name == "regs");
        if experiment.allocators.is_empty()
            && is_sample_only
            && !limits_registers
            && loader.settings.get_machine()? != Machine::Wasm32
        {
            backends.push(AllocatorBackend::parse(DEFAULT_LLVM, workbench)?);
            // Other options of LLVM could contradict the tuned one, and their results are not stored.
            let sweeps_llvm = sweeps.iter().any(|(name, _)| name.starts_with("llvm."));
            if !sweeps_llvm && loader.settings.list_llvm_options()?.is_empty() {
                backends.push(AllocatorBackend::parse(TUNED_LLVM, workbench)?);
            }
        }

        let has_generated_input = sources.iter().any(|source| matches!(source.origin, Origin::Generated(_)));
        let sweeps =
            sweeps.into_iter().map(|(name, values)| Sweep::new(name, values, &backends, has_generated_input));
        let sweeps = sweeps.collect::<Result<Vec<_>>>()?;
        let configs = list_configs(&backends, &sweeps, workbench)?;
        let baseline =
            select_baseline(experiment.baseline.as_deref(), &configs, limits_registers, workbench)?;
        Ok(Self { configs, baseline, jobs: list_jobs(sources, &sweeps, loader)?, uses_stored_llvm_output })
    }
}

fn list_configs(
    backends: &[AllocatorBackend],
    sweeps: &[Sweep],
    workbench: &Workbench,
) -> Result<Vec<AllocatorConfig>> {
    let (mut configs, mut names) = (Vec::new(), HashSet::new());
    for base_backend in backends {
        let series = base_backend.to_string();
        let (kind, options) = Spec::split(&series);
        for point in list_sweep_points(sweeps.iter().filter(|sweep| sweep.applies_to(base_backend)))? {
            let swept_options = point.iter().map(|setting| setting.trim_start_matches("llvm."));
            let options: Vec<_> = options.split_terminator(',').chain(swept_options).collect();
            let backend = AllocatorBackend::parse(&format!("{kind}:{}", options.join(",")), workbench)?;
            let name = backend.to_string();
            ensure!(names.insert(name.clone()), "the allocator `{name}` is given twice");
            ensure!(
                configs.len() < MAX_CONFIGURATIONS,
                "the sweeps produce more than {MAX_CONFIGURATIONS} allocators"
            );
            configs.push(AllocatorConfig {
                backend,
                name,
                series: series.clone(),
                swept_options: point.join(","),
            });
        }
    }
    Ok(configs)
}

fn select_baseline(
    requested: Option<&str>,
    configs: &[AllocatorConfig],
    limits_registers: bool,
    workbench: &Workbench,
) -> Result<String> {
    let find_config = |name: &str| {
        let exact_match = configs.iter().find(|config| config.name == name);
        exact_match.or(configs.iter().find(|config| config.series == name))
    };
    let config = match requested {
        Some(spec) => find_config(&AllocatorBackend::parse(spec, workbench)?.to_string())
            .with_context(|| format!("the baseline `{spec}` is not among the allocators: add it with -a"))?,
        None => find_config(DEFAULT_LLVM)
            .filter(|_| !limits_registers)
            .or(configs.first())
            .context("the experiment has no allocator")?,
    };
    Ok(config.name.clone())
}

fn list_jobs(sources: &[Source], sweeps: &[Sweep], loader: &Loader) -> Result<Vec<Job>> {
    let filter_sweeps = |kind| sweeps.iter().filter(move |sweep| sweep.kind == kind);
    let target_sweeps = filter_sweeps(SweepKind::TargetSetting);
    let generator_sweeps = filter_sweeps(SweepKind::GeneratorParameter);
    // The limit on the number of points applies to both kinds together.
    list_sweep_points(target_sweeps.clone().chain(generator_sweeps.clone()))?;
    let (target_points, generator_points) =
        (list_sweep_points(target_sweeps)?, list_sweep_points(generator_sweeps)?);
    for point in &target_points {
        loader.settings.with_variant(&point.join(","))?.validate()?;
    }

    let (mut jobs, unswept_point) = (Vec::new(), [Vec::new()]);
    for source in sources {
        let is_generated = matches!(source.origin, Origin::Generated(_));
        for generator_point in if is_generated { &generator_points[..] } else { &unswept_point[..] } {
            let mut source = source.clone();
            if let Origin::Generated(generator) = &mut source.origin {
                for (name, value) in generator_point.iter().filter_map(|setting| setting.split_once('=')) {
                    generator.set_parameter(name.trim_start_matches("gen."), value)?;
                }
            }
            let input = Arc::default();
            for target_point in &target_points {
                let variant = [&target_point[..], generator_point].concat().join(",");
                jobs.push(Job {
                    index: jobs.len(),
                    source: source.clone(),
                    variant,
                    input: Arc::clone(&input),
                });
            }
        }
    }
    Ok(jobs)
}
