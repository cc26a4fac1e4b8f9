//! Arguments that several commands share. clap would show a doc comment on these structs as the help text.

use std::path::PathBuf;

use anyhow::Result;

use crate::input::{Loader, Settings, ToolPaths};

// The arguments of a command that reads inputs.
#[derive(clap::Args)]
pub struct LoadArgs {
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub tools: ToolArgs,
}

impl LoadArgs {
    /// Creates a loader that prints its notices to standard error.
    pub fn into_loader(self) -> Result<Loader> {
        Loader::new(self.settings, self.tools.into(), |message| eprintln!("{message}"))
    }
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Tools (searched for on PATH, with and without a release suffix such as -22)")]
pub struct ToolArgs {
    /// The clang to compile C and C++ with
    #[arg(long, value_name = "PROGRAM")]
    clang: Option<PathBuf>,
    /// LLVM's llc; its other programs are searched for in the same directory
    #[arg(long, value_name = "PROGRAM")]
    llc: Option<PathBuf>,
    /// The rustc to compile Rust with
    #[arg(long, value_name = "PROGRAM")]
    rustc: Option<PathBuf>,
}

impl From<ToolArgs> for ToolPaths {
    fn from(ToolArgs { clang, llc, rustc }: ToolArgs) -> Self {
        Self { clang, llc, rustc }
    }
}
