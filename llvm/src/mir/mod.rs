//! Reads LLVM's machine IR from just before register allocation, and writes it as it is just after.
//!
//! A [`Module`] only locates each function's text, so that functions can be read and written in parallel. A
//! function is parsed into a [`ParsedFunction`], which is lowered to a [`MirFunction`] that holds the allocators'
//! `Function`. [`MirFunction::write`] prints the parsed function with an `Allocation` applied, and copies all
//! text that was not interpreted.

mod allocated;
mod compiler;
mod context;
mod cursor;
mod dialect;
mod documents;
mod header;
mod ir;
mod lower;
mod module;
mod parsed;
mod recover;
mod reduce;
mod restart;
mod source;
mod syntax;
#[cfg(test)]
mod tests;
mod virtuals;
mod write;
mod yaml;

pub(crate) use compiler::CompilerState;
pub use header::{Header, StackObject};
pub use lower::MirFunction;
pub use module::Module;
pub use parsed::{MirBlock, ParsedFunction};
pub use recover::{InstRole, RecoveredAllocation, VerifyError};
pub use reduce::StandaloneFunction;
pub use source::check_size;
pub use syntax::{Arg, MirInst, RegArg, RegFlags};
pub use virtuals::VRegTable;

/// An error in reading or writing MIR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct MirError {
    /// The line number in the file, from 1.
    pub line: usize,
    /// The cause.
    pub message: String,
}

type Result<T, E = MirError> = std::result::Result<T, E>;

#[cold]
fn error<T>(line: usize, message: impl Into<String>) -> Result<T> {
    Err(MirError { line, message: message.into() })
}

/// Returns a function that attaches `line` to a message.
fn attach_line(line: usize) -> impl Fn(String) -> MirError {
    move |message| MirError { line, message }
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

const WRONG_STAGE: &str = "ralab reads MIR from just before allocation (llc -stop-before=greedy)";
