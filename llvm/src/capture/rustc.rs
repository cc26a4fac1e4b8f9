//! Captures a call of rustc by running it twice more: up to LLVM's allocator, and through it.
//!
//! When LLVM's pipeline is cut short, it prints MIR where the object code would go. So each codegen unit's
//! temporary object file holds its MIR, after any link-time optimization, as in the real build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};

use super::{Header, format_file_name, get_allocated_path};
use crate::files::write_whole;
use crate::invocation::RustcInvocation;
use crate::toolchain::{Tool, Toolchain, repair_mir, run};

/// Saves each codegen unit of `invocation` that has a function in `directory`, and returns their paths.
/// `flags` are added to rustc's arguments, and `open_stdin` gives its standard input.
pub fn capture_rustc_invocation(
    invocation: &RustcInvocation,
    flags: &[String],
    open_stdin: impl Fn() -> Result<Stdio>,
    directory: &Path,
) -> Result<Vec<PathBuf>> {
    let machine =
        invocation.get_machine().context("ralab has no target for the triple that rustc compiles for")?;
    let release =
        Toolchain::default().with(Tool::Rustc, Some(invocation.program.clone())).get_release(Tool::Rustc)?;
    let inputs =
        emit_units(invocation, flags, &format!("-stop-before={}", machine.greedy_pass()), open_stdin()?)?;
    let outputs =
        emit_units(invocation, flags, &format!("-stop-after={}", machine.rewriter_pass()), open_stdin()?)?;
    let mut paths = Vec::new();
    for (unit_name, input) in inputs {
        let allocated =
            outputs.get(&unit_name).with_context(|| format!("rustc did not repeat the unit {unit_name}"))?;
        let crate_name = invocation.get_crate_name().or(unit_name.split('.').next()).unwrap_or_default();
        let text = Header::new(release, crate_name.into(), Vec::new()).prepend_to('#', &input)?;
        // LLVM's options can change the allocation without changing its input.
        let path = directory.join(format_file_name(crate_name, &[&*text, allocated].concat(), "mir"));
        write_whole(&get_allocated_path(&path), allocated)?;
        write_whole(&path, text)?;
        paths.push(path);
    }
    Ok(paths)
}

/// The MIR at `stop_option` of each codegen unit that has a function, by the unit's name.
fn emit_units(
    invocation: &RustcInvocation,
    flags: &[String],
    stop_option: &str,
    stdin: Stdio,
) -> Result<BTreeMap<String, String>> {
    let output_directory = tempfile::tempdir()?;
    // Without -optimize-regalloc, the pipeline of opt-level 0 has no greedy allocator to stop at.
    let options = ["-Csave-temps".into(), format!("-Cllvm-args=-optimize-regalloc {stop_option}")];
    run(invocation
        .build_redirected_command(output_directory.path(), &[flags, &options].concat())
        .stdin(stdin))?;
    let mut units = BTreeMap::new();
    for entry in fs::read_dir(&output_directory)? {
        let path = entry?.path();
        if !path.extension().is_some_and(|extension| extension == "o" || extension == "s") {
            continue;
        }
        // The other object files hold metadata, or bitcode for a later link-time optimization.
        let Ok(mir) = String::from_utf8(fs::read(&path)?) else { continue };
        if mir.starts_with("--- |") && mir.contains("\nname: ") {
            let name = mir.lines().find_map(|line| line.strip_prefix("  source_filename = "));
            let name = name.context("rustc's MIR has no source_filename")?.trim_matches('"');
            units.insert(name.to_owned(), repair_mir(&mir).into_owned());
        }
    }
    Ok(units)
}
