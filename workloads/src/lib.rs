//! The inputs of ralab's allocators.
//!
//! - [`text`], [`target_file`] and [`mir`] read and write functions and targets.
//! - [`sample`] and [`corpus`] provide real programs, and [`generate`] synthetic ones.
//! - [`reduce`] minimizes a function, and [`spill_all`] proves that one has an allocation.

pub mod corpus;
pub mod generate;
pub mod reduce;
pub mod sample;
pub mod target_file;
pub mod text;
pub mod toy;

mod inst_assignment;
mod mutable_function;
mod spill_all;
mod syntax_error;

pub use mutable_function::{MutableBlock, MutableEdge, MutableFunction, MutableInst};
#[doc(no_inline)]
pub use ralab_llvm::mir;
pub use spill_all::spill_all;
pub use syntax_error::SyntaxError;
