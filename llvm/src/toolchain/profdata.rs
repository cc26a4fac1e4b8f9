//! Locates the `llvm-profdata` for a compiler's raw profiles, whose format changes between LLVM releases.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Tool, Toolchain, run};

impl Toolchain {
    /// The `llvm-profdata` that reads the profiles of `compiler`, which is [`Tool::Clang`] or [`Tool::Rustc`].
    pub fn create_profdata_command(&self, compiler: Tool) -> Result<Command> {
        let release = self.get_release(compiler)?;
        if compiler == Tool::Clang {
            return self.command(Tool::Llvm("llvm-profdata"));
        }
        // rustup installs LLVM's tools beside the standard library.
        let library_directory =
            String::from_utf8(run(self.command(compiler)?.args(["--print", "target-libdir"]))?)?;
        let component = Path::new(library_directory.trim_end()).with_file_name("bin/llvm-profdata");
        let path = which::which(component).or_else(|_| which::which(format!("llvm-profdata-{release}"))).ok();
        path.map(Command::new).with_context(|| {
            format!("rustc's profiles need llvm-profdata {release}: install it (`rustup component add llvm-tools`)")
        })
    }
}
