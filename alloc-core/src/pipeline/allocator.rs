//! The interface that every allocator implements.

use std::sync::Arc;

use crate::ir::{Allocation, Function};
use crate::regalloc::{AllocError, Recorder};
use crate::util::{OptionError, OptionInfo, Options};

/// A register allocator. It may keep buffers between functions, but its results must not depend on them.
pub trait Allocator: Send {
    /// Allocates a function that has passed validation.
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError>;
}

type Factory = dyn Fn(&Options) -> Result<Box<dyn Allocator>, OptionError> + Send + Sync;

/// An allocator's registry entry: its name, its options, and a factory for instances.
#[derive(Clone)]
pub struct AllocatorKind {
    /// The name that selects the allocator, as in `-a NAME`.
    pub name: &'static str,
    /// A one-line description for `ralab allocators`.
    pub about: &'static str,
    /// The options that the allocator accepts.
    pub options: Vec<OptionInfo>,
    build: Arc<Factory>,
}

impl AllocatorKind {
    /// `build` creates an instance from option values that were validated against `options`.
    pub fn new(
        name: &'static str,
        about: &'static str,
        options: Vec<OptionInfo>,
        build: impl Fn(&Options) -> Result<Box<dyn Allocator>, OptionError> + Send + Sync + 'static,
    ) -> Self {
        Self { name, about, options, build: Arc::new(build) }
    }

    /// Creates an instance. `options` has the form `name=value,name=value`, and may be empty.
    pub fn build(&self, options: &str) -> Result<Box<dyn Allocator>, OptionError> {
        (self.build)(&Options::parse(options, &self.options)?)
    }
}
