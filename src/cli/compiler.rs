//! `ralab cc`, `ralab c++` and `ralab rustc`. Their arguments are the compiler's, so clap never sees them.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use ralab_llvm::toolchain::{Tool, Toolchain};

use super::exit_code;
use crate::Workbench;
use crate::compiler::{CompileOutcome, Compiler, CompilerSettings, is_rustc_program};
use crate::host::get_host;
use crate::names::demangle;

/// The compiler that this process is asked to be, if any, with its arguments.
pub fn find_compiler_call(arguments: &[OsString]) -> Option<(Compiler, &[OsString])> {
    if let Some(compiler) = env::args_os().next().and_then(|name| Compiler::from_link_name(Path::new(&name)))
    {
        return Some((compiler, arguments));
    }
    let (first, rest) = arguments.split_first()?;
    // Cargo passes the bare name `rustc` to its wrapper, and that is the subcommand.
    if let Some(compiler) = first.to_str().and_then(Compiler::from_subcommand) {
        return Some((compiler, rest));
    }
    // A subcommand is a bare word, and no argument of rustc's is likely to be one.
    let is_rustc_argument =
        !first.as_encoded_bytes().iter().all(u8::is_ascii_lowercase) && is_named_as_rustc();
    (is_rustc_program(first) || is_rustc_argument).then_some((Compiler::Rust, arguments))
}

/// Whether the variable `RUSTC` names this program.
fn is_named_as_rustc() -> bool {
    let program = env::var_os("RUSTC")
        .and_then(|name| Toolchain::default().with(Tool::Rustc, Some(name.into())).locate(Tool::Rustc).ok());
    program.is_some_and(|program| same_file::is_same_file(program, &get_host().program).unwrap_or(false))
}

pub fn run(compiler: Compiler, arguments: &[OsString], workbench: &Workbench) -> Result<ExitCode> {
    let settings = CompilerSettings::from_environment(workbench)?;
    let CompileOutcome { status, functions, bypass_note, .. } = compiler.run(arguments.into(), &settings)?;
    let left_to_llvm = Vec::from_iter(functions.iter().filter(|record| record.is_left_to_llvm()));
    if !left_to_llvm.is_empty() {
        let lines = left_to_llvm
            .iter()
            .map(|record| format!("  {}: {}\n", demangle(&record.function), record.message));
        // One write, so that the compilers of a parallel build do not interleave their lines.
        let warning = format!(
            "ralab: warning: {} of {} functions left to LLVM's allocator:\n{}",
            left_to_llvm.len(),
            functions.len(),
            String::from_iter(lines)
        );
        eprint!("{warning}");
    }
    if let Some(note) = bypass_note {
        eprintln!("ralab: note: {note}");
    }
    Ok(exit_code::from_child_status(status))
}
