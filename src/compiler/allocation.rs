//! Runs a compiler with the chosen allocator, and records what became of each function.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitStatus};

use alloc_core::{AllocError, Allocation, Function, Recorder};
use anyhow::{Context, Result};
use ralab_llvm::plugin::{FunctionReport, Outcome, Plugin};
use ralab_llvm::toolchain::Unsupported;
use serde::{Deserialize, Serialize};

use super::CompilerSettings;
use crate::Spec;
use crate::backend::AllocatorBackend;
use crate::input::{Settings, TargetAdjuster};
use crate::results::Status;

/// The result of a drop-in compiler.
pub struct CompileOutcome {
    /// The compiler's exit status.
    pub status: ExitStatus,
    /// The functions that reached the plug-in.
    pub functions: Vec<FunctionRecord>,
    /// The number of code generation pipelines that the plug-in joined, if it was used.
    pub(super) pipeline_count: Option<usize>,
    /// Describes related code that a later step of the build may generate without ralab.
    pub bypass_note: Option<&'static str>,
}

impl From<ExitStatus> for CompileOutcome {
    fn from(status: ExitStatus) -> Self {
        Self { status, functions: Vec::new(), pipeline_count: None, bypass_note: None }
    }
}

/// What became of one function: a line of the log file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FunctionRecord {
    /// The symbol name.
    pub function: String,
    /// `ok`, `failed`, or `unsupported` if the function was left to LLVM's allocator.
    pub status: String,
    /// The cause, unless the status is `ok`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl FunctionRecord {
    /// Returns `None` for a successful run over RISC-V's vector registers, which another run follows.
    pub fn from_report(report: FunctionReport) -> Option<Self> {
        let (status, message) = match report.outcome {
            Outcome::Allocated if report.is_vector_run => return None,
            Outcome::Allocated => (Status::Ok, String::new()),
            Outcome::LeftToLlvm(cause) => (Status::Unsupported, cause),
            Outcome::Failed(cause) => (Status::Failed, cause),
        };
        Some(Self { function: report.name, status: status.name().into(), message })
    }

    pub fn is_left_to_llvm(&self) -> bool {
        self.status == Status::Unsupported.name()
    }
}

/// Returns the callback for [`Plugin::run_compiler`] that allocates with `spec`, under `regs` and `cost` of
/// `settings`.
pub fn create_plugin_allocator<'a>(
    spec: &Spec,
    settings: &'a Settings,
) -> impl FnMut(&mut Function) -> Result<Allocation> + use<'a> {
    let (mut allocator, adjuster) = (spec.instantiate(), TargetAdjuster::new(settings));
    move |function| {
        if let Some(target) = adjuster.adjust_target(function)? {
            function.retarget(target);
        }
        allocator.allocate(function, &mut Recorder::default()).map_err(|error| match error {
            AllocError::Unsupported(_) => Unsupported(error.to_string()).into(),
            _ => error.into(),
        })
    }
}

/// Runs `command` as it is.
pub(super) fn run_unchanged(mut command: Command) -> Result<CompileOutcome> {
    let status =
        command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(status.into())
}

impl CompilerSettings {
    /// The options that select the allocator, if it is one of LLVM's.
    pub(super) fn list_llvm_options(&self) -> Vec<String> {
        match &self.backend {
            AllocatorBackend::Llvm(peer) => peer.list_options(),
            AllocatorBackend::Native(_) => Vec::new(),
        }
    }

    /// Whether the settings ask for nothing that the compiler does not do by itself.
    pub(super) fn is_stock_compiler(&self) -> bool {
        self.backend.is_llvm() && self.list_llvm_options().is_empty() && self.capture_directory.is_none()
    }

    /// Runs `command`, which has [`Self::list_llvm_options`] already, with the plug-in if the allocator needs it.
    pub(super) fn run_with_allocator(
        &self,
        command: Command,
        prepare_plugin: impl FnOnce(&Path) -> Result<Plugin>,
    ) -> Result<CompileOutcome> {
        let AllocatorBackend::Native(pool) = &self.backend else { return run_unchanged(command) };
        let plugin = prepare_plugin(Path::new(command.get_program()))?;
        let report = plugin
            .run_compiler(command, || Ok(create_plugin_allocator(&pool.spec, &self.target_settings)))?;
        let functions = Vec::from_iter(report.functions.into_iter().filter_map(FunctionRecord::from_report));
        if let Some(path) = &self.log_file {
            append_records(path, &functions).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(CompileOutcome {
            functions,
            pipeline_count: Some(report.pipeline_count),
            ..report.output.status.into()
        })
    }
}

fn append_records(path: &Path, functions: &[FunctionRecord]) -> Result<()> {
    let lines = functions.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
    let lines = lines.collect::<Result<String>>()?;
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    // Concurrent compilers share the file.
    file.lock()?;
    Ok(file.write_all(lines.as_bytes())?)
}
