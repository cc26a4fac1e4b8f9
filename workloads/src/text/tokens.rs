//! The tokenizer for one line.

use std::borrow::Cow;
use std::str::FromStr;

pub(super) type Result<T> = std::result::Result<T, String>;

/// Returns the length of the word at the start of `text`.
pub(super) fn get_word_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let ends_word = |&index: &usize| match bytes[index] {
        b'-' => bytes.get(index + 1) == Some(&b'>'),
        byte => !(byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.'),
    };
    (0..bytes.len()).find(ends_word).unwrap_or(bytes.len())
}

/// The unconsumed suffix of a line.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line.trim_start())
    }

    pub fn is_at_end(&self) -> bool {
        self.0.is_empty() || self.starts_with("#")
    }

    pub fn starts_with(&self, symbol: &str) -> bool {
        self.0.starts_with(symbol)
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (token, remaining) = self.0.split_at(length);
        *self = Self::new(remaining);
        token
    }

    /// Consumes `symbol` if it is next.
    pub fn consume_symbol(&mut self, symbol: &str) -> bool {
        self.starts_with(symbol).then(|| self.advance(symbol.len())).is_some()
    }

    /// Consumes `keyword` if it is the next word.
    pub fn consume_keyword(&mut self, keyword: &str) -> bool {
        self.starts_with(keyword) && get_word_length(self.0) == keyword.len() && self.consume_symbol(keyword)
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.consume_symbol(symbol) { Ok(()) } else { Err(self.format_expected(&format!("`{symbol}`"))) }
    }

    /// Consumes everything up to and including the next `symbol`.
    pub fn skip_past(&mut self, symbol: &str) -> Result<()> {
        self.advance(self.0.find(symbol).unwrap_or(self.0.len()));
        self.expect(symbol)
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.format_expected("the end of the line")) }
    }

    pub fn format_expected(&self, description: &str) -> String {
        match self.0.split_whitespace().next().filter(|_| !self.is_at_end()) {
            Some(token) => format!("expected {description}, found `{token:.40}`"),
            None => format!("expected {description}, but the line ends"),
        }
    }

    pub fn parse_word(&mut self, description: &str) -> Result<&'a str> {
        match get_word_length(self.0) {
            0 => Err(self.format_expected(description)),
            length => Ok(self.advance(length)),
        }
    }

    /// Parses a word or a JSON string.
    pub fn parse_name(&mut self, description: &str) -> Result<Cow<'a, str>> {
        if !self.starts_with("\"") {
            return self.parse_word(description).map(Cow::Borrowed);
        }
        let mut strings = serde_json::Deserializer::from_str(self.0).into_iter::<String>();
        let name = strings
            .next()
            .and_then(|name| name.ok())
            .ok_or("a string lacks its closing `\"`, or has a bad escape")?;
        self.advance(strings.byte_offset());
        Ok(name.into())
    }

    /// Parses a word that consists of `prefix` and a number.
    pub fn parse_number<T: FromStr>(&mut self, prefix: &str, description: &str) -> Result<T> {
        let before = *self;
        self.parse_word(description)?
            .strip_prefix(prefix)
            .and_then(|digits| digits.parse().ok())
            .ok_or_else(|| before.format_expected(description))
    }

    /// Parses one or more comma-separated items.
    pub fn parse_list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        item(self)?;
        while self.consume_symbol(",") {
            item(self)?;
        }
        Ok(())
    }
}
