//! Splits a YAML stream into its documents.

use std::ops::Range;

use memchr::memmem;

use super::cursor::split_once;
use super::yaml::{scalar, unquote};
use super::{Result, count_lines, error};
use crate::scan::find_line_end;

const START_MARKER: &str = "---";
const END_MARKER: &str = "...";

pub(super) struct Document {
    /// The offset of the `---`, or of the content if there is no such marker.
    pub start: usize,
    /// Between the markers.
    pub content: Range<usize>,
    /// The line at `start`.
    pub line: usize,
    /// Whether `...` follows the content.
    pub is_closed: bool,
}

impl Document {
    /// Whether the document is a block scalar, which holds LLVM IR.
    pub fn is_ir(&self, text: &str) -> bool {
        text[self.content.clone()].trim_ascii_start().starts_with('|')
    }

    /// The value of the top-level key `name`.
    pub fn find_name(&self, text: &str) -> Option<String> {
        let mut entries = text[self.content.clone()].lines().filter_map(|line| split_once(line, b":"));
        let (_, value) = entries.find(|(key, _)| key.trim_ascii_end() == "name")?;
        Some(unquote(scalar(value)).into_owned())
    }
}

/// Whether the line is more than blanks, a comment or a directive such as `%YAML 1.2`.
fn has_content(line: &str) -> bool {
    !line.starts_with('%') && !matches!(line.trim_ascii_start().bytes().next(), None | Some(b'#'))
}

/// The offsets of the lines that begin with `marker`.
fn find_markers(text: &str, marker: &str) -> Vec<usize> {
    let needle = ["\n", marker].concat();
    let later = memmem::find_iter(text.as_bytes(), &needle).map(|newline| newline + 1);
    text.starts_with(marker).then_some(0).into_iter().chain(later).collect()
}

/// Returns at least one document. Empty documents are skipped, as in llc, except for an unclosed last one,
/// which is a sign of truncation.
pub(super) fn split_documents(text: &str) -> Result<Vec<Document>> {
    let mut boundaries = [START_MARKER, END_MARKER].map(|marker| find_markers(text, marker)).concat();
    boundaries.extend([0, text.len()]);
    boundaries.sort_unstable();
    boundaries.dedup();

    let (mut documents, mut line) = (Vec::with_capacity(boundaries.len() / 2), 1);
    for &[boundary, end] in boundaries.array_windows() {
        let is_marked = text[boundary..].starts_with(START_MARKER);
        let (start, content_start) = if is_marked {
            (boundary, boundary + START_MARKER.len())
        } else if text[boundary..].starts_with(END_MARKER) {
            let next_line = end.min(find_line_end(text.as_bytes(), boundary) + 1);
            line += count_lines(&text[boundary..next_line]);
            (next_line, next_line)
        } else {
            (boundary, boundary)
        };
        let is_closed = text[end..].starts_with(END_MARKER);
        let document = Document { start, content: content_start..end, line, is_closed };
        match text[content_start..end].lines().enumerate().find(|(_, line)| has_content(line)) {
            // Without a marker, only a function is accepted.
            Some((index, first))
                if !is_marked && !(first.contains(':') && document.find_name(text).is_some()) =>
            {
                return error(line + index, "this is not MIR: expected `---`, which begins each function");
            }
            None if !is_marked || end < text.len() => {}
            _ => documents.push(document),
        }
        line += count_lines(&text[start..end]);
    }
    if documents.is_empty() {
        return error(1, "the file is empty: expected MIR");
    }
    Ok(documents)
}
