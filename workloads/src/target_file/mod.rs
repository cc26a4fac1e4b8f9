//! User-defined targets as TOML files. docs/formats.md describes the format.

mod derive;
mod read;
mod schema;
mod verify;
mod write;

use std::path::Path;
use std::sync::Arc;

use alloc_core::{Target, TargetSpec};
use anyhow::Context;

pub(crate) use derive::{create_default_class, create_whole_index, derive_pressure_sets, derive_units};
pub use write::write;

use crate::SyntaxError;
use ralab_llvm::targets;

/// The format version that is written, and the latest that is read.
const VERSION: u32 = 1;

/// The maximum number of registers, classes, sub-register indices, call masks or pressure sets.
const MAX_ENTRIES: usize = 4096;

/// Returns the built-in target called `name`, or else reads the file `name`, relative to `directory`.
pub fn load(name: &str, directory: &Path) -> anyhow::Result<Arc<Target>> {
    if let Some(target) = targets::get_builtin_target(name) {
        return Ok(target);
    }
    let path = directory.join(name);
    let text = std::fs::read_to_string(&path).with_context(|| {
        format!("target `{name}` is neither built in ({}) nor a readable file", targets::NAMES.join(", "))
    })?;
    let spec = parse(&text)
        .map_err(|error| anyhow::anyhow!("{}:{}: {}", path.display(), error.line, error.message))?;
    Ok(Arc::new(Target::new(spec)))
}

/// Parses and verifies a target file. The result satisfies the preconditions of [`Target::new`].
///
/// ```
/// let spec = workloads::target_file::parse("version = 1\nbase = 'x86_64'\ncosts.reload = 3.0").unwrap();
/// assert_eq!(spec.costs.reload, 3.0);
/// ```
pub fn parse(text: &str) -> Result<TargetSpec, SyntaxError> {
    read::read_target(text).map_err(|OffsetError { offset, message }| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        SyntaxError { line, message }
    })
}

/// A [`SyntaxError`] with a byte offset instead of a line number.
struct OffsetError {
    offset: usize,
    message: String,
}

impl OffsetError {
    fn at<T>(value: &toml::Spanned<T>, message: impl Into<String>) -> Self {
        Self { offset: value.span().start, message: message.into() }
    }
}

#[cfg(test)]
mod tests;
