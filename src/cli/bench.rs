//! `ralab bench`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::arguments::LoadArgs;
use super::exit_code;
use super::watchdog::Watchdog;
use crate::experiment::{ExperimentRunner, Progress, ResumableRun, WrittenResults};
use crate::host::get_host;
use crate::input::Settings;
use crate::results::{Shard, table};
use crate::threads::Threads;
use crate::{Experiment, Workbench};

pub const DEFAULT_OUTPUT_DIRECTORY: &str = "ralab-out";

#[derive(clap::Args)]
pub struct Args {
    /// A .mir, .ra, .c, .cpp, .ll, .bc or .rs file, a directory of them, sample[:NAME], corpus[:NAME] or
    /// gen:FAMILY[:PARAMETER=VALUE,..] [default: sample]
    #[arg(value_name = "INPUT")]
    inputs: Vec<String>,
    /// NAME or NAME:OPTION=VALUE,..; `ralab allocators` lists them [default: greedy, linear, any added
    /// allocator, and on the sample llvm-greedy, default and tuned]
    #[arg(short, long = "allocator", value_name = "SPEC")]
    allocators: Vec<String>,
    /// The allocator that ratios are relative to [default: llvm-greedy if it runs, or else the first]
    #[arg(long, value_name = "SPEC")]
    baseline: Option<String>,
    /// Run with each value, such as 4..8,12, of an allocator option, regs, cost.NAME, llvm.OPTION, a generator
    /// parameter or seed; several sweeps give every combination
    #[arg(long, value_name = "NAME=VALUES", value_parser = parse_sweep)]
    sweep: Vec<(String, String)>,
    /// Read settings from this experiment file; arguments override it
    #[arg(short, long, value_name = "FILE.toml")]
    experiment: Option<PathBuf>,
    /// Allocate each function N times, and report the shortest time [default: 1]
    #[arg(long, value_name = "N")]
    repeat: Option<u32>,
    /// Time limit for one allocation [default: 60]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// Also compute a proven lower bound on each function's cost, and each allocator's gap to it
    #[arg(long)]
    lower_bound: bool,
    /// Run only shard I of N; `ralab merge` joins the shards
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Run LLVM's allocators even if their results, with their times, are in the cache
    #[arg(long)]
    no_cache: bool,
    /// Output directory [default: ralab-out, or ralab-out/shard-I-of-N]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    load: LoadArgs,
}

fn parse_sweep(text: &str) -> Result<(String, String), &'static str> {
    let (name, values) = text.split_once('=').ok_or("expected NAME=VALUES, such as regs=4..8,12")?;
    Ok((name.trim().into(), values.into()))
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let Args { inputs, allocators, baseline, repeat, timeout, shard, .. } = args;
    let Settings { target, regs, cost, cflags, no_coalescer, llvm_release } = args.load.settings;
    let mut experiment = Experiment {
        inputs,
        allocators,
        baseline,
        target,
        regs,
        cflags,
        no_coalescer,
        llvm_release,
        repeat,
        timeout,
        lower_bound: args.lower_bound.then_some(true),
        cost,
        ..Default::default()
    };
    for (name, values) in args.sweep {
        ensure!(experiment.sweep.insert(name.clone(), values.into()).is_none(), "`{name}` is swept twice");
    }
    if let Some(file) = &args.experiment {
        experiment = experiment.with_defaults_from(Experiment::read(file)?);
    }
    let output_directory = args.out.unwrap_or_else(|| match shard {
        Some(Shard { number, count }) => {
            Path::new(DEFAULT_OUTPUT_DIRECTORY).join(format!("shard-{number}-of-{count}"))
        }
        None => DEFAULT_OUTPUT_DIRECTORY.into(),
    });

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} inputs, {elapsed} {msg:20!}")?;
    let progress_bar = ProgressBar::hidden().with_style(style);
    let runner = ExperimentRunner::new(workbench.clone())
        .with_thread_count(args.threads.jobs.map_or(0, usize::from))
        .with_tool_paths(args.load.tools.into())
        .with_shard(shard)
        .with_llvm_cache(!args.no_cache)
        .with_observer({
            let progress_bar = progress_bar.clone();
            move |event| show_progress(&progress_bar, event)
        });
    let watchdog = Watchdog::default();
    let run = ResumableRun {
        experiment: &experiment,
        experiment_file: args.experiment.as_deref(),
        output_directory: &output_directory,
        build_id: &get_host().compute_build_id()?,
        timeout_policy: &watchdog,
    };
    let outcome = watchdog.supervise(|| run.run(&runner));
    progress_bar.finish_and_clear();
    let outcome = outcome?;

    outcome.input_errors.iter().for_each(|message| eprintln!("error: {message}"));
    if outcome.resumed_job_count > 0 {
        eprintln!(
            "Resumed: {} of {} inputs were done already.",
            outcome.resumed_job_count, outcome.job_count
        );
    }
    match outcome.written.as_ref().map(print_results).transpose()? {
        Some(exit_code) if outcome.input_errors.is_empty() => Ok(exit_code),
        _ => Ok(exit_code::usage_error()),
    }
}

fn show_progress(progress_bar: &ProgressBar, event: Progress) {
    match event {
        Progress::Notice(message) => eprintln!("{message}"),
        Progress::Started { job_count } => {
            progress_bar.set_length(job_count as u64);
            progress_bar.reset_elapsed();
            progress_bar.set_draw_target(ProgressDrawTarget::stderr());
            progress_bar.enable_steady_tick(Duration::from_millis(200));
        }
        Progress::JobStarted { workload } => progress_bar.set_message(workload.to_owned()),
        Progress::JobFinished { .. } => progress_bar.inc(1),
    }
}

/// Prints the tables and the output paths. Returns the exit status for the rows.
pub fn print_results(results: &WrittenResults) -> Result<ExitCode> {
    let WrittenResults { record, summary, csv_path, report_path, experiment_path } = results;
    if !experiment_path.ends_with("experiment.toml") {
        eprintln!("note: experiment.toml is unchanged; {} repeats this run", experiment_path.display());
    }
    let mut out = io::stdout().lock();
    for table in table::build_tables(summary, table::Detail::Brief) {
        writeln!(out, "{table}\n")?;
    }
    if let Some(command) = table::format_explain_command(record, summary) {
        writeln!(out, "To see why the first function costs more:\n  {command}\n")?;
    }
    writeln!(out, "Wrote {} and {}.", csv_path.display(), report_path.display())?;
    Ok(exit_code::from_success(summary.failure_count == 0))
}
