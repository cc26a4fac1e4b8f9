//! `ralab corpus`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use workloads::corpus::Program;

use super::arguments::{LoadArgs, ToolArgs};
use crate::Workbench;
use crate::input::Settings;
use crate::threads::Threads;

#[derive(clap::Args)]
pub struct Args {
    /// lua, sqlite, zlib, bzip2, clipper, rust, json, brotli, expat, pcre2, webp, or `validation` for the last four
    /// [default: the first four, and the next three if the target is the host]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// List the workloads and their packages, and build nothing
    #[arg(long)]
    list: bool,
    /// x86_64, aarch64, riscv64, s390x or wasm32 [default: x86_64]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Additional flags for clang, such as "-O3 -g"; each set has its own directory
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    cflags: Option<String>,
    /// Compile without LLVM's register coalescer
    #[arg(long)]
    no_coalescer: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    tools: ToolArgs,
}

pub fn run(args: Args, _: &Workbench) -> Result<ExitCode> {
    if args.list {
        for Program { name, about, package, version, .. } in Program::iter_all() {
            writeln!(io::stdout(), "{name:8}{about}, from the package {package} {version}")?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let settings = Settings {
        target: args.target,
        cflags: args.cflags,
        no_coalescer: args.no_coalescer,
        ..Settings::default()
    };
    let loader = LoadArgs { settings, tools: args.tools }.into_loader()?;
    let machine = loader.settings.get_machine()?;
    let programs = match args.names.as_slice() {
        [] => loader.with_corpus(|corpus| Ok(corpus.list_default_programs()))?,
        names => names.iter().map(|name| Program::select_by_name(name)).collect::<Result<Vec<_>>>()?.concat(),
    };
    for program in programs {
        let built = args.threads.install(|| loader.build_corpus_program(program))?;
        if !built.skipped_files.is_empty() {
            eprintln!(
                "{} lacks {}, which do not compile for {}",
                program.name,
                built.skipped_files.join(", "),
                machine
            );
        }
        writeln!(io::stdout(), "{}", built.directory.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
