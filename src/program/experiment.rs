//! The definition of a comparison of whole programs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::invocation::Invocation;
use crate::config::Experiment;
use crate::input::{CostOverrides, split_flags};

/// The programs, allocators and settings of a run. The fields correspond to the arguments of `ralab run`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProgramExperiment {
    /// Corpus programs, and the source files of at most one other program. Without these or a `project`,
    /// the C programs of the corpus's tuning set run, and on the host its C++ program.
    pub programs: Vec<String>,
    /// A project with its own build system, instead of `programs`.
    pub project: Option<Project>,
    /// Specs such as `greedy:preset=llvm`. If empty, the workbench's default allocators.
    pub allocators: Vec<String>,
    /// The machine to compile for. The default is `x86_64`.
    pub target: Option<String>,
    /// Limits the allocatable registers of each bank to this number.
    pub regs: Option<u32>,
    /// Costs that override those of the target's cost model, by name.
    pub cost: Option<CostOverrides>,
    /// Additional flags for clang or rustc, with shell quoting.
    pub cflags: Option<String>,
    /// Whether to compile without LLVM's register coalescer.
    pub no_coalescer: bool,
    /// Additional flags for linking, with shell quoting.
    pub ldflags: Option<String>,
    /// The command-line arguments of each program.
    pub arguments: Vec<String>,
    /// A file for the standard input of each program.
    pub stdin: Option<PathBuf>,
    /// The time limit for one execution, in seconds.
    pub timeout: f64,
    /// The number of timed executions of each build.
    pub repeat: u32,
    /// The number of untimed executions of each build before the timed ones.
    pub warmup: u32,
    /// Whether to count instructions, data references and spill code under valgrind, if the target is the host.
    pub count_events: bool,
    /// Whether to collect a profile in a training run, and compile every build with it.
    pub pgo: bool,
    /// Replaces `arguments` (with shell quoting), or the project's run command, in the training run.
    pub train: Option<String>,
    /// Replaces `stdin` in the training run.
    pub train_stdin: Option<PathBuf>,
}

/// A directory whose build command takes its compilers from `CC`, `CXX` or `RUSTC`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    /// It is copied for each build, and never modified.
    pub directory: PathBuf,
    /// A shell command that builds the project.
    pub build_command: String,
    /// The shell command to measure.
    pub run_command: String,
    /// The program, and any leading arguments, that runs ralab's command line with the experiment's allocators.
    pub ralab_command: Vec<String>,
}

impl ProgramExperiment {
    /// The default of `repeat`.
    pub const DEFAULT_REPEAT: u32 = 10;
    /// The default of `warmup`.
    pub const DEFAULT_WARMUP: u32 = 1;
    /// The default of `timeout`, in seconds.
    pub const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(self.repeat > 0, "repeat must be at least 1");
        ensure!(
            self.pgo || (self.train.is_none() && self.train_stdin.is_none()),
            "a training input needs --pgo"
        );
        if self.project.is_some() {
            let options = [
                ("PROGRAM", !self.programs.is_empty()),
                ("ARGUMENT", !self.arguments.is_empty()),
                ("--target", self.target.is_some()),
                ("--cflags", self.cflags.is_some()),
                ("--no-coalescer", self.no_coalescer),
                ("--ldflags", self.ldflags.is_some()),
            ];
            for (name, is_set) in options {
                ensure!(
                    !is_set,
                    "{name} does not apply to a project, which its own commands build and run on the host"
                );
            }
        }
        Ok(())
    }

    /// The settings that also apply to an experiment on functions.
    pub(crate) fn to_input_settings(&self) -> Experiment {
        Experiment {
            target: self.target.clone(),
            regs: self.regs,
            cost: self.cost.clone(),
            cflags: self.cflags.clone(),
            no_coalescer: self.no_coalescer,
            ..Experiment::default()
        }
    }

    /// Returns the measured invocation and the training invocation. A project's executable is the shell.
    pub(super) fn create_invocations(&self) -> Result<[Invocation; 2]> {
        let [arguments, train_arguments] = match (&self.project, &self.train) {
            (Some(project), train) => [&project.run_command, train.as_ref().unwrap_or(&project.run_command)]
                .map(|command| vec!["-c".into(), command.clone()]),
            (None, Some(train)) => [self.arguments.clone(), split_flags(Some(train))?],
            (None, None) => [self.arguments.clone(), self.arguments.clone()],
        };
        let timeout = Duration::try_from_secs_f64(self.timeout).ok().filter(|timeout| !timeout.is_zero());
        let timeout = timeout
            .with_context(|| format!("timeout must be a number of seconds above 0, not {}", self.timeout))?;
        let train_stdin = self.train_stdin.clone().or_else(|| self.stdin.clone());
        Ok([
            Invocation { arguments, stdin: self.stdin.clone(), timeout },
            Invocation { arguments: train_arguments, stdin: train_stdin, timeout },
        ])
    }
}

impl Default for ProgramExperiment {
    fn default() -> Self {
        Self {
            programs: Vec::new(),
            project: None,
            allocators: Vec::new(),
            target: None,
            regs: None,
            cost: None,
            cflags: None,
            no_coalescer: false,
            ldflags: None,
            arguments: Vec::new(),
            stdin: None,
            timeout: Self::DEFAULT_TIMEOUT_SECONDS as f64,
            repeat: Self::DEFAULT_REPEAT,
            warmup: Self::DEFAULT_WARMUP,
            count_events: true,
            pgo: false,
            train: None,
            train_stdin: None,
        }
    }
}
