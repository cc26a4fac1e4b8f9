//! The drop-in compilers: stock clang and rustc, with one of the workbench's allocators in place of LLVM's.
//!
//! A call that generates no machine code runs unchanged. One whose code would be generated without the
//! plug-in is refused. The rest run with the plug-in, and are then captured if the settings ask for it.

mod allocation;
mod cargo;
mod clang;
mod launcher;
mod rustc;
mod streams;
pub mod variables;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

pub use allocation::{CompileOutcome, FunctionRecord, create_plugin_allocator};
pub use rustc::is_rustc_program;
pub use variables::CompilerSettings;

/// A drop-in compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    C,
    Cpp,
    Rust,
}

impl Compiler {
    /// The compiler of the subcommand `name`.
    pub fn from_subcommand(name: &str) -> Option<Self> {
        match name {
            "cc" => Some(Self::C),
            "c++" => Some(Self::Cpp),
            "rustc" => Some(Self::Rust),
            _ => None,
        }
    }

    /// The compiler that a link to ralab stands for by its name, such as `ralab-cc`.
    pub fn from_link_name(path: &Path) -> Option<Self> {
        Self::from_subcommand(path.file_name()?.to_str()?.strip_prefix("ralab-")?)
    }

    /// Runs the compiler with `arguments`, the current directory and this process's standard streams.
    pub fn run(self, arguments: Vec<OsString>, settings: &CompilerSettings) -> Result<CompileOutcome> {
        launcher::check_launcher()?;
        match self {
            Self::C => clang::run_clang(arguments, settings),
            Self::Cpp => clang::run_clang([vec!["--driver-mode=g++".into()], arguments].concat(), settings),
            Self::Rust => rustc::run_rustc(arguments, settings),
        }
    }
}
