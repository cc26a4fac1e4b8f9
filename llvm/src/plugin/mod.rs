//! Runs an allocator inside a stock clang or rustc.
//!
//! A small C++ pass, in `llvm/plugin`, is loaded into the compiler. It sends each function over a Unix socket
//! to the process that started the compiler, which lowers, allocates and checks it, and replies with the
//! edits. docs/plugin.md describes the design.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use alloc_core::{Function, Recorder};
//! use ralab_llvm::plugin::{CompilerKind, Plugin};
//!
//! let plugin = Plugin::prepare(CompilerKind::Clang, "clang-22".as_ref())?;
//! let mut command = Command::new("clang-22");
//! command.args(["-O2", "main.c"]);
//! let report = plugin.run_compiler(command, || {
//!     let mut allocator = alloc_greedy::kind().build("")?;
//!     Ok(move |function: &mut Function| Ok(allocator.allocate(function, &mut Recorder::default())?))
//! })?;
//! assert!(report.output.status.success());
//! # Ok::<(), anyhow::Error>(())
//! ```

mod library;
mod report;
mod server;
mod session;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use alloc_core::{Allocation, Function};
use anyhow::{Context, Result, bail, ensure};

pub use library::CompilerKind;
pub(crate) use library::{SharedLibrary, build_shared_library};
pub use report::{CompileReport, FunctionReport, Outcome};

use crate::Release;
use server::Server;
pub(crate) use server::get_descriptor_path;

/// The C++ source, by its path in the crate. The first file includes the others.
const SOURCES: [(&str, &str); 4] = [
    ("plugin/pass.cpp", include_str!("../../plugin/pass.cpp")),
    ("plugin/reply.h", include_str!("../../plugin/reply.h")),
    ("plugin/request.h", include_str!("../../plugin/request.h")),
    ("extractor/compat.h", include_str!("../../extractor/compat.h")),
];

/// The plug-in, built for one compiler.
#[derive(Clone, Debug)]
pub struct Plugin {
    kind: CompilerKind,
    library: SharedLibrary,
    /// Whether it is loaded by `LD_PRELOAD` instead of `-fplugin`.
    is_preloaded: bool,
}

impl Plugin {
    /// Returns the plug-in for `compiler`, from the cache or else by building it. Building needs the headers
    /// of the compiler's LLVM release: those in `$RALAB_LLVM_INCLUDE_DIR`, or those that `llvm-config` names.
    pub fn prepare(kind: CompilerKind, compiler: &Path) -> Result<Self> {
        let library = build_shared_library(kind, compiler, &SOURCES)?;
        Ok(Self { kind, library, is_preloaded: kind == CompilerKind::Rustc })
    }

    /// The compiler's LLVM release.
    pub fn release(&self) -> Release {
        self.library.release
    }

    /// The plug-in for a clang command whose linker generates code, as with `-flto`. It is loaded into every
    /// process that the command starts. Fails unless clang uses LLVM's shared library.
    pub fn for_linker(&self) -> Result<Self> {
        ensure!(
            self.library.links_llvm,
            "the plug-in cannot be loaded into the linker, since this clang does not use a shared libLLVM"
        );
        Ok(Self { is_preloaded: true, ..self.clone() })
    }

    /// Runs the compiler `command` with the plug-in, and allocates its functions until it exits.
    ///
    /// `create_allocator` is called for each code generation pipeline, on the thread that serves it. An
    /// allocator gets a validated function, which it may retarget but not otherwise change, and its result is
    /// checked. If it fails, panics or is rejected, the compiler prints the function's name and the cause, and
    /// exits with an error. If its error is `Unsupported`, the function is left to LLVM.
    pub fn run_compiler<A>(
        &self,
        mut command: Command,
        create_allocator: impl Fn() -> Result<A> + Sync,
    ) -> Result<CompileReport>
    where
        A: FnMut(&mut Function) -> Result<Allocation>,
    {
        let (server, path) = (Server::bind()?, &self.library.path);
        command.env("RALAB_PLUGIN_SOCKET", server.get_socket_path());
        let library = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        // clang would read an option after `--` as a file name.
        if self.is_preloaded || command.get_args().any(|argument| argument == "--") {
            // LD_PRELOAD cannot hold a path with a space or a colon.
            prepend_preloaded_library(&mut command, get_descriptor_path(&library));
        } else {
            let option = OsString::from_iter(["-fplugin=".as_ref(), path.as_os_str()]);
            command.arg("--start-no-unused-arguments").arg(option).arg("--end-no-unused-arguments");
        }

        let program = Path::new(command.get_program()).display().to_string();
        let (output, sessions) = server.serve_during(
            || command.spawn()?.wait_with_output(),
            |connection| session::serve_pipeline(connection, self.release(), &create_allocator),
        )?;
        let output = output.with_context(|| format!("cannot run {program}"))?;
        // The dynamic loader only warns of a library that it cannot preload.
        ensure!(
            self.kind != CompilerKind::Rustc || !output.status.success() || !sessions.is_empty(),
            "{program} did not load the plug-in {}",
            path.display()
        );
        let pipelines: Vec<_> = sessions.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        let functions = pipelines.concat();
        for function in functions.iter().filter(|_| output.status.success()) {
            if let Outcome::Failed(cause) = &function.outcome {
                bail!("{program} ignored the failure to allocate `{}`: {cause}", function.name);
            }
        }
        Ok(CompileReport { output, pipeline_count: pipelines.len(), functions })
    }
}

fn prepend_preloaded_library(command: &mut Command, library: impl Into<OsString>) {
    const VARIABLE: &str = "LD_PRELOAD";
    let explicit = command.get_envs().find(|&(name, _)| name == VARIABLE);
    let others = explicit.map_or_else(|| env::var_os(VARIABLE), |(_, value)| value.map(OsString::from));
    let libraries = Vec::from_iter([library.into()].into_iter().chain(others));
    command.env(VARIABLE, libraries.join(":".as_ref()));
}
