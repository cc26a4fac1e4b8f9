//! Keeps Cargo and incremental compilation from reusing code that another allocator generated.
//!
//! Cargo's fingerprint of a crate covers neither `RUSTC_WRAPPER` nor ralab's variables. It does cover the output
//! of `rustc -vV`, and the files and variables that rustc's dependency file lists.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use ralab_llvm::files::{compute_sha256, write_whole};

use super::CompileOutcome;
use super::variables::{CAPTURE_DIR, CODEGEN_VARIABLES};
use crate::host::get_host;

/// Whether this process runs under Cargo.
pub fn is_caller() -> bool {
    env::var_os("CARGO").is_some()
}

/// For a crate with a test harness: a note if it is a library whose doctests Cargo would compile without ralab.
pub fn find_doctest_note() -> Option<&'static str> {
    let is_set = |name| env::var_os(name).is_some();
    // Cargo sets the last two for a binary and for an integration test.
    let is_library =
        is_set("CARGO_PRIMARY_PACKAGE") && !is_set("CARGO_BIN_NAME") && !is_set("CARGO_TARGET_TMPDIR");
    let has_wrapper = ["RUSTDOCFLAGS", "CARGO_ENCODED_RUSTDOCFLAGS"]
        .into_iter()
        .any(|name| env::var(name).is_ok_and(|flags| flags.contains("--test-builder-wrapper")));
    (is_library && !has_wrapper).then_some(
        "rustdoc compiles any doctests with LLVM's allocator, unless you set RUSTC_BOOTSTRAP=1 \
         RUSTDOCFLAGS='-Zunstable-options --test-builder-wrapper=ralab'",
    )
}

/// Prints the output of `rustc -vV` without its final newline, so that a stock build is out of date. Cargo
/// derives symbol names from the lines alone, so they stay those of a stock build, and its profiles still apply.
pub fn print_version(mut rustc: Command) -> Result<CompileOutcome> {
    let output = rustc.stderr(Stdio::inherit()).output().context("cannot run rustc")?;
    let mut stdout = io::stdout().lock();
    stdout.write_all(output.stdout.trim_ascii_end())?;
    stdout.flush()?;
    Ok(output.status.into())
}

/// A digest of the variables and the files that determine the allocator.
pub fn compute_allocator_key() -> Result<String> {
    let key = format!("{:?} {}", CODEGEN_VARIABLES.map(env::var_os), get_host().compute_build_id()?);
    Ok(compute_sha256(key)[..16].into())
}

/// Adds the same variables and files, and the capture directory, to the dependency file at `path`.
pub fn extend_dep_info(path: &Path) -> Result<()> {
    let original = fs::read_to_string(path)?;
    let (first_rule, rest) = original.split_once('\n').unwrap_or((&original, ""));
    let mut text = first_rule.to_owned();
    for file in &get_host().code_files {
        text += &format!(" {}", file.display().to_string().replace(' ', "\\ "));
    }
    text += &format!("\n{rest}\n");
    for name in CODEGEN_VARIABLES.into_iter().chain([CAPTURE_DIR]) {
        let value =
            env::var(name).map(|value| format!("={}", value.replace('\\', "\\\\").replace('\n', "\\n")));
        text += &format!("# env-dep:{name}{}\n", value.unwrap_or_default());
    }
    write_whole(path, text)
}
