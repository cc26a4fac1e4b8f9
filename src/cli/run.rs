//! `ralab run`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::arguments::LoadArgs;
use super::exit_code;
use crate::Workbench;
use crate::host::get_host;
use crate::input::Settings;
use crate::program::{self, BuildResult, ProgramExperiment, Project};
use crate::threads::Threads;

#[derive(clap::Args)]
pub struct Args {
    /// Corpus programs (lua, sqlite, zlib, bzip2, clipper, rust, json, brotli, expat, pcre2, webp, or `validation`
    /// for the last four), or the .c, .cpp, .ll, .bc or .rs files of one program
    /// [default: the first four, and clipper if the target is the host]
    #[arg(value_name = "PROGRAM")]
    programs: Vec<String>,
    /// NAME or NAME:OPTION=VALUE,..; `ralab allocators` lists them [default: greedy, linear and any added allocator]
    #[arg(short, long = "allocator", value_name = "SPEC")]
    allocators: Vec<String>,
    /// The number of timed rounds, in each of which every build runs once
    #[arg(long, value_name = "N", default_value_t = ProgramExperiment::DEFAULT_REPEAT, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// The number of untimed rounds before those
    #[arg(long, value_name = "N", default_value_t = ProgramExperiment::DEFAULT_WARMUP)]
    warmup: u32,
    /// Do not count instructions, data references and spill code, which needs valgrind and the host as the target
    #[arg(long)]
    no_cachegrind: bool,
    /// A file for the program's standard input
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Additional flags for linking, such as "-lz -pthread"
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    ldflags: Option<String>,
    /// Time limit for one execution of a program
    #[arg(long, value_name = "SECONDS", default_value_t = ProgramExperiment::DEFAULT_TIMEOUT_SECONDS, value_parser = clap::value_parser!(u64).range(1..1 << 24))]
    timeout: u64,
    /// Output directory for the CSV files and the executables
    #[arg(short, long, value_name = "DIR", default_value = super::bench::DEFAULT_OUTPUT_DIRECTORY)]
    out: PathBuf,
    /// Arguments for the program: a script for lua, SQL for sqlite
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<String>,
    #[command(flatten)]
    threads: Threads,
    /// A shell command that builds your own project with $CC, $CXX or $RUSTC, such as "make -j4"
    #[arg(long, value_name = "COMMAND", requires = "run_command", help_heading = "Project")]
    build_command: Option<String>,
    /// The shell command to measure, such as "./app input.txt"
    #[arg(long, value_name = "COMMAND", requires = "build_command", help_heading = "Project")]
    run_command: Option<String>,
    /// The project's directory. Both commands run in a copy of it [default: .]
    #[arg(long, value_name = "DIR", requires = "build_command", help_heading = "Project")]
    project: Option<PathBuf>,
    /// Collect a profile in a training run, and compile every build with it
    #[arg(long, help_heading = "Profile-guided optimization")]
    pgo: bool,
    /// The program's arguments, or the project's run command, for the training run [default: the measured ones]
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "Profile-guided optimization"
    )]
    train: Option<String>,
    /// A file for the standard input of the training run [default: --stdin]
    #[arg(long, value_name = "FILE", help_heading = "Profile-guided optimization")]
    train_stdin: Option<PathBuf>,
    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let host = get_host();
    let host_words =
        [host.program.as_os_str()].into_iter().chain(host.prefix_arguments.iter().map(AsRef::as_ref));
    let project = args.build_command.zip(args.run_command).map(|(build_command, run_command)| Project {
        directory: args.project.unwrap_or_else(|| ".".into()),
        build_command,
        run_command,
        ralab_command: host_words.map(|word| word.to_string_lossy().into()).collect(),
    });
    let Settings { target, regs, cost, cflags, no_coalescer, .. } = args.load.settings.clone();
    let experiment = ProgramExperiment {
        programs: args.programs,
        project,
        allocators: args.allocators,
        target,
        regs,
        cost,
        cflags,
        no_coalescer,
        ldflags: args.ldflags,
        arguments: args.arguments,
        stdin: args.stdin,
        timeout: args.timeout as f64,
        repeat: args.repeat,
        warmup: args.warmup,
        count_events: !args.no_cachegrind,
        pgo: args.pgo,
        train: args.train,
        train_stdin: args.train_stdin,
    };
    let loader = args.load.into_loader()?;
    let results =
        args.threads.install(|| program::compare_programs(&experiment, workbench, &loader, &args.out))?;
    for table in
        program::build_tables(&program::read_builds(&args.out)?).iter().filter(|table| !table.rows.is_empty())
    {
        writeln!(io::stdout(), "{table}\n")?;
    }
    writeln!(
        io::stdout(),
        "Wrote {} and {}.",
        args.out.join("runs.csv").display(),
        args.out.join("run-report.html").display()
    )?;
    Ok(exit_code::from_success(results.iter().all(BuildResult::is_ok)))
}
