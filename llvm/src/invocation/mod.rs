//! The command lines that a build system gives to clang and rustc: what each would do, and how to repeat it.

mod bitcode;
mod clang;
mod rustc;

pub use clang::{ClangInvocation, ClangJob};
pub use rustc::RustcInvocation;
