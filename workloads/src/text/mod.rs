//! The text format of functions and allocations (`.ra`). docs/formats.md describes it.

mod body;
mod edits;
mod file;
mod lines;
mod names;
mod tokens;
mod write;

use std::path::Path;
use std::sync::Arc;

use alloc_core::{Allocation, Function, IndexVec, InstId, Target};

pub use write::{Writer, format_function, write};

use crate::SyntaxError;

/// The format version that is written, and the latest that is read.
const VERSION: u32 = 1;

/// The file name extension.
pub const EXTENSION: &str = "ra";

/// The exclusive upper bound of virtual register numbers.
const MAX_VREGS: usize = 1 << 24;

/// One parsed function of a file.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The function, not yet validated.
    pub function: Function,
    /// The allocation, not yet checked, if the function is marked `allocated`.
    pub allocation: Option<Allocation>,
    /// The line number of the function's header.
    pub line: usize,
    /// The line number of each instruction.
    pub lines: IndexVec<InstId, u32>,
}

/// The environment in which a file's targets are resolved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// The base directory of target file paths. If it is `None`, the text cannot refer to target files.
    pub base_directory: Option<&'a Path>,
    /// The target of the functions that precede the first `target` line.
    pub target: Option<&'a Arc<Target>>,
}

/// Parses all functions in `text`.
///
/// ```
/// use workloads::text::{Context, parse};
///
/// let file = "ralab 1\ntarget x86_64\nfunction f [entry-count 7] {\nentry:\n  ret [terminator]\n}";
/// let entries = parse(file, Context::default()).unwrap();
/// assert_eq!(entries[0].function.entry_count, Some(7));
/// ```
pub fn parse(text: &str, context: Context) -> Result<Vec<Entry>, SyntaxError> {
    file::parse_file(text, context)
}

#[cfg(test)]
pub(crate) mod tests;
