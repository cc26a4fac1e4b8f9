//! Captures a job of clang by running it again, up to the end of IR optimization.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::{Header, format_file_name};
use crate::Release;
use crate::files::write_whole;
use crate::invocation::ClangJob;
use crate::toolchain::{Compilation, Machine, decode_ir, run, translate_cc1_arguments};

/// The `-cc1` options that name a file to write, or that require one. The value is the next argument.
const SEPARATE_OUTPUT_OPTIONS: [&str; 10] = [
    "-o",
    "-MT",
    "-dependency-dot",
    "-dependency-file",
    "-diagnostic-log-file",
    "-header-include-file",
    "-opt-record-file",
    "-serialize-diagnostic-file",
    "-split-dwarf-output",
    "-stack-usage-file",
];
/// The same, with the value in the argument.
const JOINED_OUTPUT_OPTIONS: [&str; 4] =
    ["-coverage-notes-file=", "-fmodule-output=", "-ftime-trace=", "-stats-file="];

/// Runs the front end and the optimizer of `job`, which [generates code](ClangJob::generates_code) with a clang
/// of `release`, and returns the rest of its work. None of the job's outputs is written.
pub fn prepare_clang_job(job: &ClangJob, release: Release) -> Result<Compilation<'static>> {
    let ir = emit_ir(job, Stdio::null())?;
    Compilation::from_text(ir, release, &list_llc_flags(job)?)
}

/// Like [`prepare_clang_job`], but saves the module in `directory` and returns its path. Returns `None` if the
/// module has no function. `stdin` is the job's standard input.
pub fn capture_clang_job(
    job: &ClangJob,
    release: Release,
    stdin: Stdio,
    directory: &Path,
) -> Result<Option<PathBuf>> {
    let ir = emit_ir(job, stdin)?;
    if !ir.contains("\ndefine ") {
        return Ok(None);
    }
    let source = job.directory.join(job.get_source());
    let text =
        Header::new(release, source.display().to_string(), list_llc_flags(job)?).prepend_to(';', &ir)?;
    let stem = source.file_stem().unwrap_or_default().to_string_lossy();
    let path = directory.join(format_file_name(&stem, &text, "ll"));
    write_whole(&path, text)?;
    Ok(Some(path))
}

fn emit_ir(job: &ClangJob, stdin: Stdio) -> Result<String> {
    let mut clang = Command::new(&job.program);
    let mut arguments = job.arguments.iter();
    while let Some(argument) = arguments.next() {
        if SEPARATE_OUTPUT_OPTIONS.contains(&argument.as_str()) {
            arguments.next();
        } else if ClangJob::is_codegen_action(argument) {
            clang.args(["-emit-llvm", "-emit-llvm-uselists", "-w", "-o", "-"]);
        } else if !JOINED_OUTPUT_OPTIONS.iter().any(|option| argument.starts_with(option)) {
            clang.arg(argument);
        }
    }
    decode_ir(run(clang.current_dir(&job.directory).stdin(stdin))?)
}

/// The flags with which llc generates the code that `job` does.
fn list_llc_flags(job: &ClangJob) -> Result<Vec<String>> {
    let machine = job.get_machine().context("ralab has no target for the triple that clang compiles for")?;
    // These undo the defaults that ralab otherwise gives llc so that it can resume from MIR.
    let is_pic = job.arguments.array_windows().any(|pair| pair == &["-mrelocation-model", "pic"]);
    let overrides = match machine {
        Machine::X86_64 => Some("-no-x86-call-frame-opt=false"),
        Machine::S390x if is_pic => Some("-relocation-model=pic"),
        _ => None,
    };
    Ok(overrides
        .map(String::from)
        .into_iter()
        .chain(translate_cc1_arguments(machine, &job.arguments)?)
        .collect())
}
