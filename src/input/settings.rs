//! The settings that determine how inputs are compiled and which target their functions get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alloc_core::{CostModel, Target};
use anyhow::{Context, Result, ensure};
use ralab_llvm::Release;
use ralab_llvm::toolchain::{Language, Machine, Tool, Toolchain, extract_llvm_options};

/// Costs that replace those of the target's cost model, by name.
pub type CostOverrides = BTreeMap<String, f64>;

/// The option with which LLVM's `RegisterCoalescer` joins no intervals.
const NO_COALESCER_OPTION: &str = "-join-liveintervals=false";

const MAX_COST: f64 = 1e6;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct Settings {
    /// x86_64, aarch64, riscv64, s390x, wasm32 or a target file, for inputs that name none [default: x86_64]
    #[arg(long, value_name = "T")]
    pub target: Option<String>,
    /// Limit each register bank to N allocatable registers, to raise pressure
    #[arg(long, value_name = "N")]
    pub regs: Option<u32>,
    /// Overrides of the cost model.
    #[arg(long, value_name = "NAME=COST,..", help = format_cost_help(), value_parser = parse_cost_overrides)]
    pub cost: Option<CostOverrides>,
    /// Additional flags for clang or rustc, such as "-O3 -g" or "-mllvm -enable-misched=false"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub cflags: Option<String>,
    /// Compile without LLVM's register coalescer, so that every allocator gets the copies of phis
    #[arg(long)]
    pub no_coalescer: bool,
    /// The LLVM release that wrote the .mir inputs, such as 23 [default: recognized from each file]
    #[arg(long, value_name = "MAJOR")]
    pub llvm_release: Option<u32>,
}

fn format_cost_help() -> String {
    let model = serde_json::json!(CostModel::default());
    let names = Vec::from_iter(model.as_object().into_iter().flatten().map(|(name, _)| name.as_str()));
    format!("Override costs of the cost model, such as reload=3,copy=0.5 [names: {}]", names.join(", "))
}

/// Parses `NAME=COST,NAME=COST`.
pub fn parse_cost_overrides(text: &str) -> Result<CostOverrides> {
    let parse_setting = |setting: &str| {
        let (name, cost) =
            setting.split_once('=').with_context(|| format!("`{setting}` is not NAME=COST"))?;
        Ok((
            name.trim().to_owned(),
            cost.trim().parse().ok().with_context(|| format!("`{cost}` is not a number"))?,
        ))
    };
    text.split(',').map(parse_setting).collect()
}

/// Splits flags into words as a shell would.
pub fn split_flags(flags: Option<&str>) -> Result<Vec<String>> {
    shlex::split(flags.unwrap_or_default()).context("the flags have an unclosed quote")
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        ensure!(self.regs != Some(0), "regs must be at least 1");
        if self.target.is_some() && self.get_machine().is_err() {
            self.load_target()?;
        }
        self.list_llvm_options()?;
        self.get_llvm_release()?;
        self.apply_cost_overrides(&CostModel::default()).map(drop)
    }

    /// The machine to compile for.
    pub fn get_machine(&self) -> Result<Machine> {
        let Some(name) = &self.target else { return Ok(Machine::default()) };
        Machine::from_name(name).with_context(|| {
            let names = Machine::ALL.map(Machine::name).join(", ");
            format!("compiled code needs one of the targets {names}, not `{name}`")
        })
    }

    pub(super) fn load_target(&self) -> Result<Arc<Target>> {
        workloads::target_file::load(
            self.target.as_deref().unwrap_or(Machine::default().name()),
            Path::new(""),
        )
    }

    pub fn list_compiler_flags(&self) -> Result<Vec<String>> {
        self.list_language_flags(Language::C)
    }

    /// The additional flags for the compiler of `language`.
    pub fn list_language_flags(&self, language: Language) -> Result<Vec<String>> {
        let mut flags = split_flags(self.cflags.as_deref())?;
        match language {
            _ if !self.no_coalescer => {}
            Language::Rust => flags.push(format!("-Cllvm-args={NO_COALESCER_OPTION}")),
            _ => flags.extend(["-mllvm".into(), NO_COALESCER_OPTION.into()]),
        }
        Ok(flags)
    }

    /// The options that `cflags` addresses to LLVM.
    pub fn list_llvm_options(&self) -> Result<Vec<String>> {
        extract_llvm_options(&self.list_compiler_flags()?)
    }

    /// The release that is named for bare MIR.
    pub(super) fn get_llvm_release(&self) -> Result<Option<Release>> {
        Ok(self.llvm_release.map(Release::from_major).transpose()?)
    }

    /// Returns `costs` with the overrides in `self.cost`.
    pub(super) fn apply_cost_overrides(&self, costs: &CostModel) -> Result<CostModel> {
        let mut model = serde_json::to_value(costs)?;
        for (name, &cost) in self.cost.iter().flatten() {
            ensure!(
                (0.0..=MAX_COST).contains(&cost),
                "the cost of `{name}` must be from 0 to {MAX_COST}, not {cost}"
            );
            model[name] = cost.into();
        }
        serde_json::from_value(model).context("the cost model")
    }

    /// Applies the `regs` and `cost.NAME` entries of `variant`, which is `name=value,name=value`.
    pub fn with_variant(&self, variant: &str) -> Result<Self> {
        let mut settings = self.clone();
        for setting in variant.split(',') {
            if let Some(count) = setting.strip_prefix("regs=") {
                settings.regs =
                    Some(count.parse().ok().with_context(|| format!("`{count}` is not a register count"))?);
            } else if let Some(cost) = setting.strip_prefix("cost.") {
                settings.cost.get_or_insert_default().extend(parse_cost_overrides(cost)?);
            }
        }
        Ok(settings)
    }

    /// Returns `cost` in the syntax of `--cost`.
    pub fn format_cost_overrides(&self) -> Option<String> {
        let settings = self.cost.as_ref()?.iter().map(|(name, cost)| format!("{name}={cost}"));
        Some(Vec::from_iter(settings).join(","))
    }

    /// Returns the command-line arguments that produce these settings.
    pub fn to_arguments(&self) -> Vec<String> {
        let values = [
            ("--target", self.target.clone()),
            ("--regs", self.regs.map(|count| count.to_string())),
            ("--cost", self.format_cost_overrides()),
            ("--cflags", self.cflags.clone()),
            ("--llvm-release", self.llvm_release.map(|major| major.to_string())),
        ];
        let options =
            values.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
        options.chain(self.no_coalescer.then(|| "--no-coalescer".into())).collect()
    }
}

/// Paths of external tools. A tool whose path is `None` is searched for on `PATH`.
#[derive(Clone, Debug, Default)]
pub struct ToolPaths {
    /// Compiles C and C++.
    pub clang: Option<PathBuf>,
    /// Generates code. LLVM's other programs are searched for in the same directory.
    pub llc: Option<PathBuf>,
    /// Compiles Rust.
    pub rustc: Option<PathBuf>,
}

impl ToolPaths {
    pub(crate) fn into_toolchain(self) -> Toolchain {
        Toolchain::default()
            .with(Tool::Clang, self.clang)
            .with(Tool::Llc, self.llc)
            .with(Tool::Rustc, self.rustc)
    }
}
