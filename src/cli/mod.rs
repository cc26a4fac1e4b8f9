//! The command line: one module per command, which parses its arguments, calls the library and prints.

mod alloc;
mod allocators;
mod arguments;
mod bench;
mod compiler;
mod corpus;
mod diff;
mod exit_code;
mod explain;
mod fuzz;
mod generate;
mod merge;
mod reduce;
mod report;
mod run;
mod target;
mod watchdog;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::Workbench;
use crate::compiler::Compiler;
use crate::host::{Host, get_host};

/// A register allocator research workbench for LLVM machine code.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success, 1 some function failed, 2 invalid arguments or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's arguments are built. A doc comment on an argument struct would replace its help.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Compare allocators: a table, results as CSV and JSON, plots and a report
    ///
    /// An interrupted run resumes when the same command is given again.
    Bench(bench::Args),
    /// Allocate every function of one input, check the result and write it
    ///
    /// MIR comes out as MIR that llc can finish, unless OUTPUT ends in .ra. Nothing is written if a function fails.
    Alloc(alloc::Args),
    /// Build programs with each allocator, run them, and compare them with the reference build
    ///
    /// The reference build is the stock compiler's. Every other build must match its output and exit status.
    Run(run::Args),
    /// Compile C with clang and $RALAB_ALLOCATOR; $RALAB_CAPTURE_DIR collects the modules for `bench`
    Cc,
    /// The same for C++
    #[command(name = "c++")]
    Cpp,
    /// The same for Rust; with Cargo, set RUSTC_WRAPPER=ralab
    Rustc,
    /// Write a page that shows what allocators do with one function, and why
    ///
    /// The page needs no network. It has the code, block frequencies, register pressure, and for each
    /// allocator the values in each register, the inserted code and the reason for every decision.
    Explain(explain::Args),
    /// Write the report, plots and tables of a finished run again, for instance for a paper
    ///
    /// Nothing is measured again. Plots are SVG, PNG and PDF, and tables are LaTeX and Markdown.
    Report(report::Args),
    /// Compare two runs of `bench`
    ///
    /// Exits with 1 if a function fails that did not before. With a limit, it also does so if the limit is
    /// exceeded on some workload, or if functions are missing.
    Diff(diff::Args),
    /// Join the shards of a `bench` run
    Merge(merge::Args),
    /// Build the large real workloads into the cache directory, and print the directory of each
    ///
    /// The cache directory is $RALAB_CACHE, or `ralab` in the user cache directory. Other commands take the workloads as
    /// `corpus` or `corpus:NAME`, and build them on first use.
    Corpus(corpus::Args),
    /// List the allocators, with their options
    Allocators(allocators::Args),
    /// Show a target: its classes, orders, aliases, pressure sets and reserved registers
    Target(target::Args),
    /// Write a synthetic function, the same for the same seed on every machine
    #[command(name = "gen")]
    Generate(generate::Args),
    /// Test allocators on random functions, and reduce the failing cases
    ///
    /// A case fails on a checker error, a panic, a crash, a hang, a result that differs between two runs, or an
    /// allocation error, since every case can be allocated.
    Fuzz(fuzz::Args),
    /// Reduce a function on which an allocator fails, costs too much, or takes too long
    ///
    /// Without --cost-ratio or --slower-than, it looks for any failure that `ralab fuzz` would report.
    /// Exit status 1 means that no function of the input shows the symptom.
    Reduce(reduce::Args),
}

impl Workbench {
    /// Runs the `ralab` command that the process's arguments name, with this workbench's allocators.
    pub fn main(&self) -> ExitCode {
        run_command(self)
    }

    /// As [`Self::main`], for a command line that is embedded in another program, such as an interpreter. It can
    /// run once in a process.
    pub fn run_embedded(&self, host: Host) -> ExitCode {
        host.install();
        run_command(self)
    }
}

fn dispatch_command(workbench: &Workbench) -> anyhow::Result<ExitCode> {
    if let Some((compiler, arguments)) = compiler::find_compiler_call(&get_host().arguments) {
        return compiler::run(compiler, arguments, workbench);
    }
    let arguments = std::iter::once("ralab".into()).chain(get_host().arguments.iter().cloned());
    match Cli::parse_from(arguments).command {
        Command::Bench(args) => bench::run(args, workbench),
        Command::Alloc(args) => alloc::run(args, workbench),
        Command::Run(args) => run::run(args, workbench),
        // These exist for the help text: `find_compiler_call` takes any call that names them first.
        Command::Cc => compiler::run(Compiler::C, &[], workbench),
        Command::Cpp => compiler::run(Compiler::Cpp, &[], workbench),
        Command::Rustc => compiler::run(Compiler::Rust, &[], workbench),
        Command::Explain(args) => explain::run(args, workbench),
        Command::Report(args) => report::run(args, workbench),
        Command::Diff(args) => diff::run(args, workbench),
        Command::Merge(args) => merge::run(args, workbench),
        Command::Corpus(args) => corpus::run(args, workbench),
        Command::Allocators(args) => allocators::run(args, workbench),
        Command::Target(args) => target::run(args, workbench),
        Command::Generate(args) => generate::run(args, workbench),
        Command::Fuzz(args) => fuzz::run(args, workbench),
        Command::Reduce(args) => reduce::run(args, workbench),
    }
}

fn run_command(workbench: &Workbench) -> ExitCode {
    dispatch_command(workbench).unwrap_or_else(|error| {
        // A broken pipe, as after `| head`, needs no message.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        exit_code::usage_error()
    })
}
