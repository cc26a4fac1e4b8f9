//! `ralab rustc`, as `RUSTC` and as `RUSTC_WRAPPER`.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use ralab_llvm::capture::capture_rustc_invocation;
use ralab_llvm::invocation::RustcInvocation;
use ralab_llvm::plugin::{CompilerKind, Plugin};
use ralab_llvm::toolchain::Tool;

use super::allocation::run_unchanged;
use super::streams::{StandardInput, copy_piped_response_files};
use super::{CompileOutcome, CompilerSettings, cargo};

/// Whether `argument` is a compiler, as Cargo passes one first to a `RUSTC_WRAPPER`.
pub fn is_rustc_program(argument: impl AsRef<Path>) -> bool {
    argument.as_ref().file_name().is_some_and(|name| name == "rustc" || name == "clippy-driver")
}

pub fn run_rustc(mut arguments: Vec<OsString>, settings: &CompilerSettings) -> Result<CompileOutcome> {
    let program = match arguments.first() {
        Some(first) if is_rustc_program(first) => arguments.remove(0).into(),
        _ => settings.toolchain.locate(Tool::Rustc)?,
    };
    let _response_files = copy_piped_response_files(&mut arguments)?;
    let arguments = arguments.into_iter().map(OsString::into_string).collect::<Result<Vec<_>, _>>();
    let arguments = arguments.map_err(|argument| anyhow!("the argument {argument:?} is not UTF-8"))?;
    let is_version_query = arguments == ["-vV"];
    let mut invocation = RustcInvocation::new(program, arguments, env::current_dir()?)?;
    if is_version_query && cargo::is_caller() {
        return cargo::print_version(invocation.build_command(&[]));
    }
    if !invocation.generates_code() {
        return run_unchanged(invocation.build_command(&[]));
    }
    if let Some(option) = invocation.find_foreign_codegen().filter(|_| !settings.is_stock_compiler()) {
        bail!("with {option}, code would be generated without `{}`; -Clto is supported", settings.backend);
    }

    invocation.resolve_rustup_proxy()?;
    let mut options =
        Vec::from_iter(settings.list_llvm_options().iter().map(|option| format!("-Cllvm-args={option}")));
    if let Some(directory) = invocation.get_codegen_option("incremental") {
        // rustc would reuse the object files that another allocator left in the directory.
        options.push(format!("-Cincremental={directory}/ralab-{}", cargo::compute_allocator_key()?));
    }
    let stdin =
        StandardInput::new(invocation.reads_standard_input() && settings.capture_directory.is_some())?;
    let mut command = invocation.build_command(&options);
    command.stdin(stdin.open()?);
    let mut outcome =
        settings.run_with_allocator(command, |rustc| Plugin::prepare(CompilerKind::Rustc, rustc))?;
    if !outcome.status.success() {
        return Ok(outcome);
    }
    if invocation.is_test() && !settings.is_stock_compiler() {
        outcome.bypass_note = cargo::find_doctest_note();
    }
    if let Some(path) = invocation.get_dep_info_path().filter(|_| cargo::is_caller()) {
        cargo::extend_dep_info(&path).with_context(|| format!("cannot update {}", path.display()))?;
    }
    if let Some(directory) = &settings.capture_directory
        && invocation.get_machine().is_some()
        && !invocation.is_build_tool()
    {
        capture_rustc_invocation(&invocation, &[], || stdin.open(), directory)
            .context("cannot capture the crate")?;
    }
    Ok(outcome)
}
