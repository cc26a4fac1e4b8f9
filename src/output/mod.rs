//! The rules for what a command may overwrite.
//!
//! - A file that the user names as the output is replaced, unless it is an input or its extension denotes a
//!   format that the command does not write: [`check_named_output`].
//! - A file whose name ralab chooses is replaced only if ralab wrote it: [`check_generated_output`]. Such a
//!   file is recognized by its contents, so the rule needs no state and holds for a copied directory.
//! - One process at a time writes a set of result files: [`OutputLock`].

mod lock;

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ralab_llvm::toolchain::Language;

pub use lock::OutputLock;

use crate::input::{Loader, Source, is_path};

/// Extensions that denote a format, besides those of [`Language`].
const FORMAT_EXTENSIONS: [&str; 13] =
    ["mir", "ra", "html", "toml", "csv", "json", "svg", "png", "pdf", "h", "hpp", "s", "o"];

/// The number of leading bytes by which a generated file is recognized.
const HEADER_SIZE: u64 = 1 << 16;

/// Fails if `output` is a file that the INPUT argument `input` or `--target` reads, or if its extension
/// denotes a format that is not in `extensions`.
pub fn check_named_output(output: &Path, extensions: &[&str], input: &str, loader: &Loader) -> Result<()> {
    if output.is_file() && is_path(input) {
        check_not_input(output, loader.list_sources(input)?.iter().map(Source::format_label))?;
    }
    check_not_input(output, &loader.settings.target)?;
    check_extension(output, extensions)
}

/// Fails if `output` is the same regular file as one of `inputs`.
pub fn check_not_input(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    for input in inputs {
        ensure!(
            !is_same_file(output, input.as_ref()),
            "the output would replace the input {}: name another with -o",
            input.as_ref().display()
        );
    }
    Ok(())
}

pub fn is_same_file(first: &Path, second: &Path) -> bool {
    // The comparison opens both paths, which would block on a pipe.
    first.is_file() && second.is_file() && same_file::is_same_file(first, second).unwrap_or(false)
}

/// Fails if the extension of `output` denotes a format that is not in `extensions`. This also protects
/// indirect inputs, such as a header or the target file that a function file names.
pub fn check_extension(output: &Path, extensions: &[&str]) -> Result<()> {
    let extension = output.extension().and_then(OsStr::to_str).unwrap_or_default().to_ascii_lowercase();
    let is_known_format = FORMAT_EXTENSIONS.contains(&&*extension) || Language::from_path(output).is_some();
    ensure!(
        !is_known_format || extensions.contains(&&*extension),
        "cannot write {}: the output is not in .{extension} format; name a .{} file",
        output.display(),
        extensions.join(" or .")
    );
    Ok(())
}

/// Fails if `path` is a non-empty file whose leading text `is_generated` rejects.
pub fn check_generated_output(path: &Path, is_generated: impl FnOnce(&str) -> bool) -> Result<()> {
    let mut header = Vec::new();
    if path.is_file() {
        let read = File::open(path).and_then(|file| file.take(HEADER_SIZE).read_to_end(&mut header));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    }
    ensure!(
        header.is_empty() || is_generated(&String::from_utf8_lossy(&header)),
        "the output would replace {}, which ralab did not write: move that file, or name another output with -o",
        path.display()
    );
    Ok(())
}

/// Returns the first of `STEMSUFFIX`, `STEM-2SUFFIX`, `STEM-3SUFFIX` and so on in `directory` that does not
/// exist or that `is_replaceable` accepts.
pub fn find_available_path(
    directory: &Path,
    stem: &str,
    suffix: &str,
    is_replaceable: impl Fn(&Path) -> bool,
) -> PathBuf {
    let numbered = (2u64..).map(|number| format!("{stem}-{number}{suffix}"));
    let mut paths = [format!("{stem}{suffix}")].into_iter().chain(numbered).map(|name| directory.join(name));
    paths.find(|path| !path.exists() || is_replaceable(path)).expect("the sequence is unbounded")
}
