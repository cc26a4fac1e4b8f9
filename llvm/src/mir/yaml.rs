//! Tokenizes the subset of YAML that machine functions use, without building a tree.
//!
//! The `registers:` list is a large part of a file and is seldom needed, and most other keys are only copied
//! to the output. So a document is first split at its top-level keys, and a [`Section`] is tokenized on
//! demand. Nesting is flattened; anchors, tags and multi-line plain scalars are not supported.

use std::borrow::Cow;
use std::iter::successors;

use hashbrown::HashSet;

use super::cursor::{get_word, split_once};
use super::{Result, count_lines, error};
use crate::scan::{find, find_line_end, find_pair, match_any};

/// A top-level key with all the lines that belong to it.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    pub key: &'a str,
    /// From the key to the last newline.
    pub text: &'a str,
    /// The document's text before the section, and the line number of the document.
    before: (&'a str, usize),
}

impl<'a> Section<'a> {
    /// The text after the key's colon.
    pub fn value(&self) -> &'a str {
        split_once(&self.text[self.key.len()..], b":").map_or("", |(_, value)| value)
    }

    pub fn scalar(&self) -> &'a str {
        scalar(self.value())
    }

    pub fn tokens(&self) -> Tokens<'a> {
        Tokens { text: self.value(), offset: 0 }
    }

    pub fn line(&self) -> usize {
        self.before.1 + count_lines(self.before.0)
    }

    /// The line of `part`, which is a slice of the section.
    pub fn get_line_of(&self, part: &str) -> usize {
        self.line() + count_lines(&self.text[..get_offset_in(self.text, part)])
    }
}

/// The offset in `text` of `part`, which must be a slice of it.
pub fn get_offset_in(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// The start of the first line after `from` that does not begin with a space.
#[inline]
fn find_unindented_line(bytes: &[u8], from: usize) -> Option<usize> {
    find_pair(bytes, from, 1, |chunk, next| match_any(chunk, b"\n") & !match_any(next, b" "))
        .map(|end| end + 1)
}

/// Splits `document`, which starts at line number `first_line`, at its top-level keys.
pub fn split_sections(document: &str, first_line: usize) -> Result<Vec<Section<'_>>> {
    let (bytes, mut sections) = (document.as_bytes(), Vec::<Section>::with_capacity(40));
    let mut keys = HashSet::with_capacity(sections.capacity());
    for start in successors(Some(0), |&start| find_unindented_line(bytes, start)) {
        if matches!(bytes.get(start), None | Some(b' ' | b'\t' | b'\n' | b'#' | b'-')) {
            continue;
        }
        let (before, text) = document.split_at(start);
        let (key, rest) = text.split_at(get_word(text, 0).len());
        let section = Section { key, text, before: (before, first_line) };
        if key.is_empty() || !rest.trim_ascii_start().starts_with(':') {
            return error(section.line(), "expected a key such as `name:`, or an indented line");
        }
        if let Some(last) = sections.last_mut() {
            last.text = &last.text[..last.text.len() - text.len()];
        }
        if !keys.insert(key) {
            return error(section.line(), format!("`{key}:` appears twice; is a `---` missing before it?"));
        }
        sections.push(section);
    }
    Ok(sections)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// An item of a list begins.
    Item,
    /// A key with its value as written, which is empty if it is a collection.
    Field(&'a str, &'a str),
    /// A value without a key.
    Scalar(&'a str),
}

/// The keys and values of nested collections, flattened.
pub struct Tokens<'a> {
    text: &'a str,
    offset: usize,
}

/// The value of a top-level key, with its quotes. Outside a flow collection, commas and brackets do not end
/// an unquoted scalar.
pub fn scalar(text: &str) -> &str {
    let text = text.trim_ascii_start();
    if text.starts_with(['\'', '"']) {
        return Tokens { text, offset: 0 }.scalar(false);
    }
    let line = &text[..find_line_end(text.as_bytes(), 0)];
    split_once(line, b" #")
        .or_else(|| split_once(line, b"\t#"))
        .map_or(line, |(value, _comment)| value)
        .trim_ascii_end()
}

impl<'a> Tokens<'a> {
    /// The scalar that comes next on this line, with its quotes.
    #[inline(always)]
    fn scalar(&mut self, may_be_key: bool) -> &'a str {
        let bytes = self.text.as_bytes();
        let start = find(bytes, self.offset, |chunk| !match_any(chunk, b" \t"));
        let mut end = start;
        if let Some(&quote @ (b'\'' | b'"')) = bytes.get(start) {
            end += 1;
            while let Some(&byte) = bytes.get(end) {
                let escapes = if quote == b'"' { byte == b'\\' } else { bytes[end..].starts_with(b"''") };
                end += 1 + usize::from(escapes);
                if byte == quote && !escapes {
                    break;
                }
            }
        } else {
            loop {
                end = find(bytes, end, |chunk| match_any(chunk, b",\n[]{}#:"));
                match bytes.get(end) {
                    Some(b':') if !may_be_key => end += 1,
                    Some(b'#') if end > start && !bytes[end - 1].is_ascii_whitespace() => end += 1,
                    _ => break,
                }
            }
        }
        self.offset = end.min(bytes.len());
        self.text[start..self.offset].trim_ascii_end()
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        loop {
            match bytes[self.offset..] {
                [] => return None,
                [b' ' | b'\t' | b'\n' | b',' | b'[' | b']' | b'}', ..] => self.offset += 1,
                [b'#', ..] => self.offset = find_line_end(bytes, self.offset),
                [b'{', ..] | [b'-', b' ' | b'\n', ..] => {
                    self.offset += 1;
                    return Some(Token::Item);
                }
                _ => {
                    let first = self.scalar(true);
                    if bytes.get(self.offset) != Some(&b':') {
                        return Some(Token::Scalar(first));
                    }
                    self.offset += 1;
                    return Some(Token::Field(first, self.scalar(false)));
                }
            }
        }
    }
}

/// Whether a scalar is one of the spellings of true that llc accepts.
pub fn is_true(scalar: &str) -> bool {
    let value = scalar.trim_matches(['\'', '"']);
    matches!(value, "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON")
}

/// A scalar without its quotes and escapes.
pub fn unquote(scalar: &str) -> Cow<'_, str> {
    let inside = |quote| scalar.strip_circumfix(quote, quote);
    match (inside('\''), inside('"')) {
        (Some(text), _) if text.contains("''") => text.replace("''", "'").into(),
        (_, Some(text)) if text.contains('\\') => {
            serde_json::from_str(&scalar.replace("\\x", "\\u00")).map_or(text.into(), Cow::Owned)
        }
        (single, double) => single.or(double).unwrap_or(scalar).into(),
    }
}
