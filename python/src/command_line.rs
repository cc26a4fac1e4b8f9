//! The `ralab` command inside a Python process.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;
use ralab::Host;

use crate::experiment::Runner;
use crate::runtime::run_interruptibly;

/// Runs a command with the allocators of `runner`, and returns its exit status. The other parameters are the
/// fields of `Host`.
#[pyfunction]
pub fn run_command_line(
    py: Python,
    runner: &Runner,
    program: PathBuf,
    prefix_arguments: Vec<OsString>,
    arguments: Vec<OsString>,
    code_files: Vec<PathBuf>,
) -> PyResult<u8> {
    let workbench = runner.create_workbench(&Default::default());
    run_interruptibly(py, move |_| {
        let exit_code = workbench.run_embedded(Host { program, prefix_arguments, arguments, code_files });
        // An error is a closed pipe, which does not change the status.
        _ = io::stdout().flush();
        Ok((0..=u8::MAX).find(|&status| ExitCode::from(status) == exit_code).unwrap_or(1))
    })
}
