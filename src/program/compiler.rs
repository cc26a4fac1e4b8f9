//! What all kinds of program share: the configuration of one build, and the interface for making it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use ralab_llvm::plugin::{CompilerKind, Plugin};
use ralab_llvm::spill_labels::LabelPlugin;
use ralab_llvm::toolchain::{Machine, Tool, run};

use super::invocation::format_last_lines;
use crate::backend::AllocatorBackend;
use crate::compiler::{FunctionRecord, create_plugin_allocator};
use crate::input::Loader;
use crate::names::demangle;
use crate::results::Status;

/// Valgrind before 3.20 rejects clang's DWARF 5. This flag does not enable debug information.
pub const DWARF_4_FLAG: &str = "-fdebug-default-version=4";

/// A program that can be built with any allocator.
pub trait Program {
    fn get_name(&self) -> &str;

    fn get_machine(&self) -> Machine;

    /// Creates the executable or directory `path`.
    fn build(&self, config: &BuildConfig, path: &Path) -> Result<BuildSummary>;

    /// The command that runs the build at `path`, without the invocation's arguments.
    fn create_command(&self, path: &Path) -> Result<Command>;
}

pub struct BuildSummary {
    pub code_bytes: u64,
    /// Equal for builds whose linked files are equal.
    pub digest: String,
    /// The name of each function that LLVM allocated in place of the build's allocator, with the reason.
    pub left_to_llvm: Vec<String>,
}

/// The flags that instrument a build or apply a profile to it. They are empty without PGO.
#[derive(Default)]
pub struct PgoFlags {
    pub clang: Vec<String>,
    pub rustc: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct BuildConfig<'a> {
    pub loader: &'a Loader,
    /// `None` for the stock compiler.
    pub backend: Option<&'a AllocatorBackend>,
    pub pgo_flags: &'a PgoFlags,
    /// Whether the spill code must have labels.
    pub needs_labels: bool,
}

impl BuildConfig<'_> {
    pub fn find_compiler(&self, kind: CompilerKind) -> Result<PathBuf> {
        self.loader.toolchain.path(if kind == CompilerKind::Clang { Tool::Clang } else { Tool::Rustc })
    }

    pub fn prepare_label_plugin(&self, kind: CompilerKind) -> Result<LabelPlugin> {
        LabelPlugin::prepare(kind, &self.find_compiler(kind)?)
    }

    /// Runs the compiler `command` with this build's allocator. Returns [`BuildSummary::left_to_llvm`].
    pub fn run_compiler(&self, kind: CompilerKind, mut command: Command) -> Result<Vec<String>> {
        if self.needs_labels {
            let plugin = self.prepare_label_plugin(kind)?;
            match kind {
                CompilerKind::Clang => command.arg(format!("-fplugin={}", plugin.path.display())),
                CompilerKind::Rustc => command.env("LD_PRELOAD", plugin.preload_path),
            };
        }
        let spec = match self.backend {
            Some(AllocatorBackend::Native(pool)) => &pool.spec,
            Some(AllocatorBackend::Llvm(peer)) => {
                ensure!(self.loader.settings.regs.is_none(), "LLVM's allocators do not support --regs");
                let prefix = if kind == CompilerKind::Clang { "-mllvm=" } else { "-Cllvm-args=" };
                command.args(peer.list_options().iter().map(|option| format!("{prefix}{option}")));
                return run(&mut command).map(|_| Vec::new());
            }
            None => return run(&mut command).map(|_| Vec::new()),
        };
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let plugin = Plugin::prepare(kind, &self.find_compiler(kind)?)?;
        let report =
            plugin.run_compiler(command, || Ok(create_plugin_allocator(spec, &self.loader.settings)))?;
        let left_to_llvm =
            check_function_records(report.functions.into_iter().filter_map(FunctionRecord::from_report))?;
        ensure!(report.output.status.success(), "{}", format_last_lines(&report.output.stderr));
        Ok(left_to_llvm)
    }
}

/// Fails if the allocator failed on one of `records`. Returns [`BuildSummary::left_to_llvm`].
pub fn check_function_records(records: impl IntoIterator<Item = FunctionRecord>) -> Result<Vec<String>> {
    let mut left_to_llvm = BTreeSet::new();
    for record in records {
        let description = format!("{}: {}", demangle(&record.function), record.message);
        ensure!(record.status != Status::Failed.name(), "in {description}");
        left_to_llvm.extend(record.is_left_to_llvm().then_some(description));
    }
    Ok(left_to_llvm.into_iter().collect())
}
