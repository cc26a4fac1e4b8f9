//! End-to-end tests of the cost model, the peer allocators, `ralab explain` and `ralab report`.

mod browser;
mod constants;
mod cost;
mod explain;
mod explain_browser;
mod folds;
mod llvm;
mod regalloc2;
mod report;
mod round_trip;
mod statepoints;

use std::path::Path;
use std::process::Command;

/// Runs ralab with `directory` as its working directory and cache, asserts `status`, and returns its output.
fn run_ralab(directory: &Path, arguments: &[&str], status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ralab"));
    let output =
        command.args(arguments).current_dir(directory).env("RALAB_CACHE", directory).output().unwrap();
    let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "ralab {arguments:?}\n{output_text}");
    output_text
}
