//! One execution of a built program.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use sysinfo::{Pid, ProcessRefreshKind, RefreshKind, System};
use wait_timeout::ChildExt;

/// The arguments, input and time limit of a program execution.
#[derive(Clone)]
pub struct Invocation {
    pub arguments: Vec<String>,
    pub stdin: Option<PathBuf>,
    pub timeout: Duration,
}

/// The outcome of an [`Invocation`].
pub struct Execution {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub time: Duration,
}

impl Execution {
    /// Describes how the exit status or standard output differs from that of the `reference` build, if it does.
    pub fn find_difference(&self, reference: &Self) -> Option<String> {
        if self.status != reference.status {
            return Some(format!(
                "it terminated with {}, and the reference build with {}",
                self.status, reference.status
            ));
        }
        let common_length = self.stdout.iter().zip(&reference.stdout).take_while(|(a, b)| a == b).count();
        let line = self.stdout[..common_length].split(|&byte| byte == b'\n').count();
        (self.stdout != reference.stdout)
            .then(|| format!("its output differs from the reference build's at line {line}"))
    }

    /// The exit status, and the end of the standard error.
    pub fn describe_termination(&self) -> String {
        format!("it terminated with {}\n{}", self.status, format_last_lines(&self.stderr)).trim_end().into()
    }
}

/// The last lines of a process's `output`, for an error message.
pub fn format_last_lines(output: &[u8]) -> String {
    const MAX_LINES: usize = 20;
    let text = String::from_utf8_lossy(output);
    Vec::from_iter(text.lines().skip(text.lines().count().saturating_sub(MAX_LINES))).join("\n")
}

impl Invocation {
    /// Appends the arguments to `command`, and runs it.
    pub fn execute(&self, mut command: Command) -> Result<Execution> {
        let open =
            |path: &PathBuf| File::open(path).with_context(|| format!("cannot read {}", path.display()));
        let stdin = self.stdin.as_ref().map(open).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.args(&self.arguments).stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let start = Instant::now();
        let mut child = command.spawn().context("cannot start the program")?;
        let Some(status) = child.wait_timeout(self.timeout)? else {
            let processes =
                RefreshKind::nothing().with_processes(ProcessRefreshKind::nothing().without_tasks());
            if let Ok(system) = System::new_with_specifics(processes) {
                kill_process_tree(&system, Pid::from_u32(child.id()));
            }
            child.kill()?;
            child.wait()?;
            bail!("it timed out after {} s", self.timeout.as_secs_f64());
        };
        let time = start.elapsed();
        Ok(Execution { status, stdout: read_from_start(stdout)?, stderr: read_from_start(stderr)?, time })
    }
}

/// A shell's children would outlive it. A process group is no alternative: it would not receive Ctrl-C.
fn kill_process_tree(system: &System, root: Pid) {
    if let Some(process) = system.process(root) {
        process.kill();
    }
    for child in system.processes().values().filter(|process| process.parent() == Some(root)) {
        kill_process_tree(system, child.pid());
    }
}

fn read_from_start(mut file: File) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut contents)?;
    Ok(contents)
}
