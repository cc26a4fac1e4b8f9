//! A line iterator that tracks the line number for error messages.

use super::tokens::Tokens;
use crate::SyntaxError;

pub(super) struct Lines<'a> {
    remaining: std::str::Lines<'a>,
    /// The number of the line that was returned last, starting at 1.
    pub line_number: usize,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { remaining: text.lines(), line_number: 0 }
    }

    pub fn next_verbatim(&mut self) -> Option<&'a str> {
        self.remaining.next().inspect(|_| self.line_number += 1)
    }

    /// Returns the next line that is neither blank nor a comment.
    pub fn next_tokens(&mut self) -> Option<Tokens<'a>> {
        std::iter::from_fn(|| self.next_verbatim()).map(Tokens::new).find(|tokens| !tokens.is_at_end())
    }

    /// Creates an error at the current line.
    pub fn create_error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.line_number.max(1), message: message.into() }
    }
}
