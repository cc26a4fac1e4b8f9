//! Saves the modules of a real build as inputs, together with the means to get LLVM's own allocation.
//!
//! A captured module is ordinary IR or MIR, after a comment line that holds a [`Header`]. Its name contains a
//! digest of its contents, and it is written atomically, so no two modules collide and no lock is needed.
//!
//! clang's modules are saved as optimized IR, from which llc runs any of LLVM's allocators. rustc has no llc,
//! so its modules are saved as MIR, with the result of LLVM's default allocator in a hidden subdirectory.

mod clang;
mod rustc;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use clang::{capture_clang_job, prepare_clang_job};
pub use rustc::capture_rustc_invocation;

use crate::Release;
use crate::files::compute_sha256;
use crate::toolchain::{Compilation, check_llvm_option};

/// Follows the comment character of IR or MIR on the first line.
const HEADER_TAG: &str = " ralab-capture ";
const FORMAT_VERSION: u32 = 1;
/// Hidden directories are not searched for inputs.
const ALLOCATED_DIRECTORY: &str = ".llvm-greedy";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    llvm_release: u32,
    /// The source file or the crate.
    source: String,
    /// The code generator's options that the IR does not record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    llc_flags: Vec<String>,
}

impl Header {
    fn new(release: Release, source: String, llc_flags: Vec<String>) -> Self {
        Self { version: FORMAT_VERSION, llvm_release: release.major(), source, llc_flags }
    }

    fn prepend_to(&self, comment_character: char, module: &str) -> Result<String> {
        Ok(format!("{comment_character}{HEADER_TAG}{}\n{module}", serde_json::to_string(self)?))
    }

    /// Returns `None` if `path` is not a captured module.
    fn read(path: &Path) -> Result<Option<Self>> {
        // Reading from a pipe would consume the input.
        if !path.is_file() {
            return Ok(None);
        }
        let mut line = Vec::new();
        BufReader::new(File::open(path)?.take(1 << 20)).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        let comment = line.trim_start_matches('\u{feff}').strip_prefix([';', '#']);
        let Some(json) = comment.and_then(|comment| comment.strip_prefix(HEADER_TAG)) else {
            return Ok(None);
        };
        let header: Self = serde_json::from_str(json).context("line 1: invalid capture header")?;
        ensure!(
            header.version == FORMAT_VERSION,
            "line 1: the capture has version {}, but this ralab reads version {FORMAT_VERSION}",
            header.version
        );
        for flag in &header.llc_flags {
            ensure!(
                !flag.trim_start_matches('-').starts_with("load") && flag.starts_with('-'),
                "line 1: invalid llc flag `{flag}`"
            );
            check_llvm_option(flag)?;
        }
        Ok(Some(header))
    }
}

/// A visible file name that starts like `stem`, and is unique to `contents`.
fn format_file_name(stem: &str, contents: &str, extension: &str) -> String {
    let stem = String::from_iter(stem.trim_start_matches(['.', '-']).chars().take(48));
    format!(
        "{}-{}.{extension}",
        if stem.is_empty() { "input" } else { &stem },
        &compute_sha256(contents)[..16]
    )
}

fn get_allocated_path(path: &Path) -> PathBuf {
    path.with_file_name(ALLOCATED_DIRECTORY).join(path.file_name().unwrap_or_default())
}

/// Whether `path` is captured MIR with LLVM's allocation of it.
pub fn has_stored_allocation(path: &Path) -> bool {
    get_allocated_path(path).is_file()
}

/// Deletes the captured module at `path`, with any stored allocation.
pub fn remove_capture(path: &Path) -> Result<()> {
    std::fs::remove_file(path)?;
    if has_stored_allocation(path) {
        std::fs::remove_file(get_allocated_path(path))?;
    }
    Ok(())
}

/// The compilation of a captured module, with `llvm_options` added. Returns `None` for any other file, and for
/// captured MIR whose stored allocation is missing or would not reflect `llvm_options`.
pub fn load_capture(path: &Path, llvm_options: &[String]) -> Result<Option<Compilation<'static>>> {
    let Some(header) = Header::read(path)? else { return Ok(None) };
    let release = Release::from_major(header.llvm_release)?;
    let read_text = || anyhow::Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned());
    if path.extension().is_some_and(|extension| extension == "ll") {
        return Compilation::from_text(read_text()?, release, &[&header.llc_flags, llvm_options].concat())
            .map(Some);
    }
    let is_usable = llvm_options.is_empty() && has_stored_allocation(path);
    is_usable
        .then(|| Compilation::from_stored_mir(read_text()?, get_allocated_path(path), release))
        .transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_round_trips_and_an_invalid_one_is_rejected() {
        let file = tempfile::NamedTempFile::with_suffix(".ll").unwrap();
        let load = |text: &str| {
            std::fs::write(&file, text).unwrap();
            load_capture(file.path(), &[]).map_err(|error| error.to_string())
        };
        let module = "target triple = \"s390x-ibm-linux\"\n";
        let text = Header::new(Release::Llvm23, "a\nb.c".into(), vec!["-O3".into()])
            .prepend_to(';', module)
            .unwrap();
        assert_eq!(load(&text).unwrap().unwrap().release, Release::Llvm23);
        assert!(load(module).unwrap().is_none());
        assert!(load(&text.replace(":1,", ":2,")).unwrap_err().contains("has version 2"));
        assert!(load(&text.replace("-O3", "--load=x.so")).unwrap_err().contains("invalid llc flag"));
        assert!(load(&text.replace('}', "")).unwrap_err().contains("line 1"));
    }
}
