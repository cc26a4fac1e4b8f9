//! Errors in input files.

use alloc_core::format_suggestion;

/// An error in a function file or a target file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SyntaxError {
    /// The line number, starting at 1.
    pub line: usize,
    /// The cause.
    pub message: String,
}

/// Formats the error for a `name` of the given `kind` that is not in `valid_names`, with a suggestion.
pub(crate) fn format_unknown_name<'a>(
    kind: &str,
    name: &str,
    valid_names: impl IntoIterator<Item = &'a str>,
) -> String {
    // Edit distance is quadratic in the length of `name`.
    let suggestion = if name.len() <= 100 { format_suggestion(name, valid_names) } else { String::new() };
    format!("unknown {kind} `{name}`{suggestion}")
}
