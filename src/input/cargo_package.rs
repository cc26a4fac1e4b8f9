//! A Cargo package or workspace as an input.
//!
//! Cargo builds it in the release profile, into the cache directory, while a script records each call of rustc
//! for the package's own crates. Those calls are then captured. The dependencies stay built for the next run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ralab_llvm::capture::{capture_rustc_invocation, remove_capture};
use ralab_llvm::files::{compute_sha256, get_cache_directory, write_whole};
use ralab_llvm::invocation::RustcInvocation;
use ralab_llvm::toolchain::{Language, Tool, Toolchain, run};

use super::Settings;

const MANIFEST_NAME: &str = "Cargo.toml";
/// A `RUSTC_WRAPPER`. It cannot be ralab itself, because the running program may be any user of the library.
const RECORDER_SCRIPT: &str = r#"#!/bin/sh
if [ -n "$CARGO_PRIMARY_PACKAGE" ]; then
    record=$(mktemp -d "$RALAB_RECORD_DIR/XXXXXX") &&
        printf '%s\0' "$PWD" "$@" >"$record/command" &&
        env -0 -u CARGO_MAKEFLAGS >"$record/environment" || exit
fi
exec "$@"
"#;

/// The manifest, if `path` is one or is a directory that has one.
pub fn find_manifest(path: &Path) -> Option<PathBuf> {
    let manifest = if path.ends_with(MANIFEST_NAME) { path.into() } else { path.join(MANIFEST_NAME) };
    manifest.is_file().then_some(manifest)
}

/// Builds the package of `manifest`, and returns the captured modules of its libraries and binaries.
pub fn capture_package(
    manifest: &Path,
    settings: &Settings,
    toolchain: &Toolchain,
    send_notice: impl Fn(&str),
) -> Result<Vec<PathBuf>> {
    let manifest = manifest.canonicalize()?;
    let flags = settings.list_language_flags(Language::Rust)?;
    let key = compute_sha256(format!("{manifest:?} {:?} {flags:?}", settings.target));
    let directory = get_cache_directory()?.join("cargo").join(&key[..16]);
    let capture_directory = directory.join("modules");
    fs::create_dir_all(&capture_directory)
        .with_context(|| format!("cannot write in {}", directory.display()))?;
    let lock = File::create(directory.join("lock"))?;
    lock.lock()?;

    send_notice(&format!("Building {} into {} ...", manifest.display(), capture_directory.display()));
    let mut paths = Vec::new();
    for mut invocation in record_build(&manifest, &directory, settings, toolchain)? {
        if invocation.generates_code() && !invocation.is_build_tool() {
            invocation.resolve_rustup_proxy()?;
            paths.extend(capture_rustc_invocation(
                &invocation,
                &flags,
                || Ok(Stdio::null()),
                &capture_directory,
            )?);
        }
    }
    ensure!(!paths.is_empty(), "rustc generates no machine code for the package's libraries and binaries");
    paths.sort();
    paths.dedup();
    for entry in fs::read_dir(&capture_directory)? {
        let path = entry?.path();
        if path.is_file() && !paths.contains(&path) {
            remove_capture(&path)?;
        }
    }
    Ok(paths)
}

fn record_build(
    manifest: &Path,
    directory: &Path,
    settings: &Settings,
    toolchain: &Toolchain,
) -> Result<Vec<RustcInvocation>> {
    let script = directory.join("record-rustc");
    write_whole(&script, RECORDER_SCRIPT)?;
    #[cfg(unix)]
    fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let records = tempfile::tempdir()?;
    // The records hold the environment, which is private to the user.
    #[cfg(unix)]
    fs::set_permissions(&records, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    // Cargo calls rustc only for crates that are out of date, so the workspace's own are removed first.
    for subcommand in [&["clean", "--workspace"][..], &["build"]] {
        let mut cargo = toolchain.command(Tool::Cargo)?;
        cargo.args(subcommand).args([
            "--quiet",
            "--release",
            "--target",
            settings.get_machine()?.rust_triple(),
        ]);
        cargo.current_dir(manifest.with_file_name(".")).env("RUSTC", toolchain.path(Tool::Rustc)?);
        cargo
            .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, directory.join("target"))));
        run(cargo.env("RUSTC_WRAPPER", &script).env("RALAB_RECORD_DIR", records.path()))?;
    }
    fs::read_dir(&records)?.map(|entry| read_record(&entry?.path())).collect()
}

fn read_record(record: &Path) -> Result<RustcInvocation> {
    let read_words = |name| {
        let text = String::from_utf8_lossy_owned(fs::read(record.join(name))?);
        anyhow::Ok(Vec::from_iter(text.split_terminator('\0').map(String::from)))
    };
    let command = read_words("command")?;
    let ([directory, program], arguments) =
        command.split_first_chunk().context("a call of rustc is truncated")?;
    let mut invocation = RustcInvocation::new(program.into(), arguments.into(), directory.into())?;
    for variable in read_words("environment")? {
        invocation
            .environment
            .extend(variable.split_once('=').map(|(name, value)| (name.into(), value.into())));
    }
    Ok(invocation)
}
