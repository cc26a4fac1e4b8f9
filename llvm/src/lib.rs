//! Everything in ralab that is specific to LLVM.
//!
//! - [`mir`] reads and writes machine IR; start at [`mir::Module`].
//! - [`targets`] holds the machine data that was extracted from each supported [`Release`].
//! - [`toolchain`] runs clang, rustc and llc.
//! - [`plugin`] runs an allocator inside a stock clang or rustc.
//! - [`invocation`] inspects a build system's calls of clang and rustc, and [`capture`] saves their modules.
//! - [`peer`] runs and scores LLVM's own allocators.
//! - [`spill_labels`] identifies the spill code in a linked program.
//! - [`cache`] and [`files`] store the results of those tools.

pub mod cache;
pub mod capture;
pub mod files;
pub mod invocation;
mod machine;
pub mod mir;
pub mod peer;
#[cfg(unix)]
pub mod plugin;
mod release;
mod scan;
#[cfg(unix)]
pub mod spill_labels;
pub mod targets;
pub mod toolchain;

pub use release::{Release, UnsupportedRelease};
