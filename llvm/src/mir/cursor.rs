//! A cursor for lexing MIR line by line. All interpreted text is ASCII, so it works on bytes.

use super::WRONG_STAGE;
use crate::scan::{find, find_line_end, find_substring, match_any, match_range, match_word_bytes};

/// Splits `text` around the first `separator`.
#[inline]
pub fn split_once<'a, const N: usize>(text: &'a str, separator: &[u8; N]) -> Option<(&'a str, &'a str)> {
    let start = find_substring(text.as_bytes(), separator)?;
    Some((&text[..start], &text[start + N..]))
}

#[inline]
pub fn contains<const N: usize>(text: &str, needle: &[u8; N]) -> bool {
    text.len() >= N && find_substring(text.as_bytes(), needle).is_some()
}

/// Parses the decimal number at the start of `text`, and returns it with the remaining text. The number
/// saturates at `u32::MAX`.
#[inline]
pub fn parse_leading_number(text: &str) -> Option<(u32, &str)> {
    let (mut number, mut length) = (0u32, 0);
    while let Some(digit @ b'0'..=b'9') = text.as_bytes().get(length) {
        number = number.saturating_mul(10).saturating_add(u32::from(digit - b'0'));
        length += 1;
    }
    (length > 0).then(|| (number, &text[length..]))
}

/// The letters, digits, underscores and hyphens at `start` in `text`.
#[inline(always)]
pub fn get_word(text: &str, start: usize) -> &str {
    &text[start..find(text.as_bytes(), start, |chunk| !match_word_bytes(chunk))]
}

/// An offset in a text. Only [`next_line`](Self::next_line) advances past a newline.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    /// A `u32`, so that adding a length to it needs no overflow check. A file is at most 2 GiB.
    offset: u32,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0 }
    }

    #[inline(always)]
    fn offset(&self) -> usize {
        self.offset as usize
    }

    /// Advances to the first non-blank byte of the next line. Returns false at the end of the text.
    #[inline(always)]
    pub fn next_line(&mut self) -> bool {
        if self.peek() != b'\n' {
            self.skip_line();
        }
        if self.offset() + 1 >= self.text.len() {
            return false;
        }
        self.offset =
            find(self.text.as_bytes(), self.offset() + 1, |chunk| !match_any(chunk, b" \t\x0c")) as u32;
        true
    }

    /// The text after `prefix` of each following line that starts with it.
    pub fn iter_lines_with_prefix<const N: usize>(
        mut self,
        prefix: &[u8; N],
    ) -> impl Iterator<Item = &'a str> {
        std::iter::from_fn(move || {
            while self.next_line() {
                if self.eat(prefix) {
                    return Some(self.take_line());
                }
            }
            None
        })
    }

    #[inline(always)]
    pub fn skip_line(&mut self) {
        self.offset = find_line_end(self.text.as_bytes(), self.offset()) as u32;
    }

    /// Consumes the remainder of the line, and returns it without trailing whitespace.
    #[inline(always)]
    pub fn take_line(&mut self) -> &'a str {
        let start = *self;
        self.skip_line();
        self.slice_from(start).trim_ascii_end()
    }

    /// The text consumed since the cursor was at `earlier`.
    #[inline(always)]
    pub fn slice_from(&self, earlier: Self) -> &'a str {
        &self.text[earlier.offset()..self.offset()]
    }

    #[inline(always)]
    pub fn is_at(&self, other: Self) -> bool {
        self.offset == other.offset
    }

    /// The next byte, or a newline at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.offset()).copied().unwrap_or(b'\n')
    }

    #[inline(always)]
    pub fn starts_with<const N: usize>(&self, bytes: &[u8; N]) -> bool {
        self.text.as_bytes().get(self.offset()..self.offset() + N).is_some_and(|next| next == bytes)
    }

    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_next = self.starts_with(bytes);
        if is_next {
            self.advance(N);
        }
        is_next
    }

    /// Consumes `key` and its colon, if both are next.
    #[inline(always)]
    pub fn eat_key<const N: usize>(&mut self, key: &[u8; N]) -> bool {
        let mut lookahead = *self;
        let is_next = lookahead.eat(key) && {
            lookahead.skip_blanks();
            lookahead.eat(b":")
        };
        if is_next {
            *self = lookahead;
        }
        is_next
    }

    /// Consumes the line up to and including `delimiter`, and returns the text before `delimiter`.
    #[inline(always)]
    pub fn take_through<const N: usize>(&mut self, delimiter: &[u8; N]) -> Result<&'a str, String> {
        let inside = self.peek_before(delimiter)?;
        self.advance(inside.len() + N);
        Ok(inside)
    }

    #[cold]
    fn peek_before<const N: usize>(mut self, delimiter: &[u8; N]) -> Result<&'a str, String> {
        let missing = || format!("missing `{}`", String::from_utf8_lossy(delimiter));
        split_once(self.take_line(), delimiter).map(|(inside, _)| inside).ok_or_else(missing)
    }

    /// Skips blanks and terminated `/* */` comments.
    #[inline(always)]
    pub fn skip_blanks(&mut self) {
        self.eat(b" ");
        if matches!(self.peek(), b' ' | b'\t' | b'\x0c' | b'/') {
            self.offset = self.find_end_of_blanks();
        }
    }

    #[cold]
    fn find_end_of_blanks(mut self) -> u32 {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\x0c' => self.offset += 1,
                _ if self.starts_with(b"/*") && self.take_through(b"*/").is_ok() => {}
                _ => return self.offset,
            }
        }
    }

    #[inline(always)]
    pub fn take_word(&mut self) -> &'a str {
        let word = get_word(self.text, self.offset());
        self.advance(word.len());
        word
    }

    #[inline(always)]
    pub fn peek_word(mut self) -> &'a str {
        self.take_word()
    }

    /// The text before the next byte of `delimiters`, which must include a newline.
    #[inline(always)]
    pub fn peek_until<const N: usize>(&self, delimiters: &[u8; N]) -> &'a str {
        &self.text
            [self.offset()..find(self.text.as_bytes(), self.offset(), |chunk| match_any(chunk, delimiters))]
    }

    #[inline(always)]
    pub fn advance(&mut self, length: usize) {
        self.offset += length as u32;
    }

    /// Consumes the next item of a comma-separated list, which ends at a newline or a `;` comment.
    #[inline]
    pub fn next_item(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        while self.eat(b",") {
            self.skip_blanks();
        }
        let mut item = self.peek_until(b",;/\n");
        let mut lookahead = *self;
        lookahead.advance(item.len());
        if lookahead.peek() == b'/' && !(lookahead.starts_with(b"/*") && !item.is_empty()) {
            // This slash starts no comment that can be skipped, so it is part of the item.
            item = self.peek_until(b",;\n");
        }
        self.advance(item.len());
        (!item.is_empty()).then(|| item.trim_ascii_end())
    }

    #[inline(always)]
    pub fn is_at_operands_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b';') || self.starts_with(b"::")
    }

    /// Consumes text without interpreting it, up to the end of the operand list, or with `is_single_operand`
    /// up to the end of this operand. Parentheses, strings and comments may contain commas.
    #[inline(always)]
    pub fn take_raw_operands(&mut self, is_single_operand: bool) -> Result<&'a str, String> {
        let (start, mut depth) = (*self, 0);
        loop {
            self.offset = find(self.text.as_bytes(), self.offset(), |chunk| {
                match_range(chunk, b'(', b',') | match_range(chunk, b':', b';') | match_any(chunk, b"\n{\"/")
            }) as u32;
            let byte = self.peek();
            if depth == 0 && (byte == b',' && is_single_operand || self.starts_with(b"::"))
                || matches!(byte, b'\n' | b';')
            {
                break;
            }
            self.offset += 1;
            match byte {
                b'(' => depth += 1,
                b')' => depth -= 1,
                b'"' => _ = self.take_through(b"\"")?,
                b'/' if self.peek() == b'*' => _ = self.take_through(b"*/")?,
                b'{' if depth == 0 => {
                    return Err(format!("instruction bundles are not supported; {WRONG_STAGE}"));
                }
                _ => {}
            }
        }
        if depth != 0 {
            return Err("unbalanced parentheses".into());
        }
        Ok(self.slice_from(start).trim_ascii_end())
    }
}
