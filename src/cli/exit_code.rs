//! Exit statuses.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// Status 2: invalid arguments or unreadable input. Every error that a command returns maps to it.
pub fn usage_error() -> ExitCode {
    ExitCode::from(2)
}

/// Status 0 if `succeeded`, and otherwise 1.
pub fn from_success(succeeded: bool) -> ExitCode {
    ExitCode::from(u8::from(!succeeded))
}

/// The status of a child process, or 128 plus its terminating signal, as in a shell.
pub fn from_child_status(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
