//! The program that contains the command line.
//!
//! Some commands start that program again, so that the new process has the same allocators. It is the current
//! executable unless the command line is embedded, as in a Python script.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result};

static HOST: OnceLock<Host> = OnceLock::new();

/// How the command line was started, and how to start it again.
#[derive(Clone, Debug)]
pub struct Host {
    /// The executable, as an absolute path.
    pub program: PathBuf,
    /// The arguments that precede ralab's own, such as the absolute path of a script.
    pub prefix_arguments: Vec<OsString>,
    /// ralab's own arguments, starting with the subcommand.
    pub arguments: Vec<OsString>,
    /// The files that hold the allocators' code. A run is not resumed if one of them has changed.
    pub code_files: Vec<PathBuf>,
}

impl Host {
    /// Makes this the host of the process.
    ///
    /// # Panics
    /// If the command line has already run in this process.
    pub(crate) fn install(self) {
        HOST.set(self).expect("the command line runs once in a process");
    }

    /// Returns a command that starts the host, to which ralab's arguments can be added.
    pub(crate) fn create_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.prefix_arguments);
        command
    }

    /// Returns the words with which a user starts the host in a shell.
    pub(crate) fn list_shell_words(&self) -> Vec<String> {
        let program = env::args_os().next().filter(|_| self.prefix_arguments.is_empty());
        let words = [program.unwrap_or_else(|| self.program.clone().into())];
        words.iter().chain(&self.prefix_arguments).map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// Identifies the allocators' code by the size and modification time of its files.
    pub(crate) fn compute_build_id(&self) -> Result<String> {
        let describe_file = |path: &PathBuf| {
            let metadata = fs::metadata(path).with_context(|| format!("cannot find {}", path.display()))?;
            Ok(format!("{} {:?}", metadata.len(), metadata.modified()?))
        };
        self.code_files.iter().map(describe_file).collect()
    }
}

/// Returns the installed host, or else the current executable.
pub fn get_host() -> &'static Host {
    HOST.get_or_init(|| {
        let mut arguments = env::args_os();
        let invoked_name = arguments.next().unwrap_or_default();
        let program = env::current_exe().unwrap_or_else(|_| invoked_name.into());
        let code_files = vec![program.clone()];
        Host { program, prefix_arguments: Vec::new(), arguments: arguments.collect(), code_files }
    })
}
