//! The `-a` argument: an allocator's name with options.

use std::fmt;

use alloc_core::{Allocator, AllocatorKind, OptionError};

/// An allocator with options that it accepts, written `name` or `name:option=value,option=value`.
#[derive(Clone)]
pub struct Spec {
    kind: AllocatorKind,
    options: String,
}

impl Spec {
    /// Fails if `kind` rejects `options`, which are `option=value,option=value`.
    pub fn new(kind: AllocatorKind, options: &str) -> Result<Self, OptionError> {
        kind.build(options)?;
        Ok(Self { kind, options: options.to_owned() })
    }

    /// Splits `name:options` at the first colon, and trims both parts.
    pub fn split(text: &str) -> (&str, &str) {
        let (name, options) = text.split_once(':').unwrap_or((text, ""));
        (name.trim(), options.trim())
    }

    /// The allocator's name and option declarations.
    pub fn kind(&self) -> &AllocatorKind {
        &self.kind
    }

    /// The options as given.
    pub fn options(&self) -> &str {
        &self.options
    }

    /// Creates an instance with empty buffers.
    pub fn instantiate(&self) -> Box<dyn Allocator> {
        self.kind.build(&self.options).expect("`Spec::new` validated the options")
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.options.as_str() {
            "" => out.write_str(self.kind.name),
            options => write!(out, "{}:{options}", self.kind.name),
        }
    }
}
