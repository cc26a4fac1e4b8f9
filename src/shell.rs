//! Command lines that are printed for the user to paste into a shell.

use anyhow::Result;

use crate::host::get_host;

/// A command line in which no value can be parsed as an option.
pub struct CommandLine(Vec<String>);

impl CommandLine {
    pub fn new(program: &str, subcommand: &str) -> Self {
        Self(vec![program.into(), subcommand.into()])
    }

    /// Starts a command of the running program, which may have allocators that `ralab` lacks.
    pub fn for_host(subcommand: &str) -> Self {
        Self([get_host().list_shell_words(), vec![subcommand.into()]].concat())
    }

    /// Appends a positional argument that is a path or a built-in input.
    pub fn add_input(&mut self, input: &str) {
        self.0.push(if input.starts_with('-') { format!("./{input}") } else { input.into() });
    }

    pub fn add_option(&mut self, option: &str, value: &str) {
        if value.starts_with('-') {
            self.0.push(format!("{option}={value}"));
        } else {
            self.0.extend([option.into(), value.into()]);
        }
    }

    /// Returns the command with shell quoting. Fails if an argument contains a NUL byte.
    pub fn quote(&self) -> Result<String> {
        Ok(shlex::try_join(self.0.iter().map(String::as_str))?)
    }
}
