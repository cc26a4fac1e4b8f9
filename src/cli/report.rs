//! `ralab report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::arguments::ToolArgs;
use super::bench::DEFAULT_OUTPUT_DIRECTORY;
use crate::experiment::list_benchmark_names;
use crate::plot::{PlotOptions, PlotWidth};
use crate::report::check_labels;
use crate::{ExperimentRunner, Progress, ReportOptions, Workbench, program};

#[derive(clap::Args)]
pub struct Args {
    /// The output directory of `bench`, of `run`, or of both
    #[arg(value_name = "DIR", default_value = DEFAULT_OUTPUT_DIRECTORY)]
    results: PathBuf,
    /// The width of the plots: screen, column (3.33in), page (7in), or a length in cm, mm, in or pt; all but
    /// screen have 8-point type
    #[arg(long, default_value = "screen")]
    width: PlotWidth,
    /// Omit each plot's title and note
    #[arg(long)]
    no_titles: bool,
    /// Show TEXT instead of NAME, which is an allocator's spec, a workload or a program
    #[arg(long, num_args = 2, value_names = ["NAME", "TEXT"])]
    label: Vec<String>,
    /// Also write the explanation of each function that the report lists as a regression, and link it
    #[arg(long)]
    explain: bool,
    /// Output directory [default: DIR]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    tools: ToolArgs,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let labels = args.label.as_chunks().0.iter().cloned().map(|[name, text]| (name, text)).collect();
    let plots = PlotOptions { width: args.width, titles: !args.no_titles, labels };
    let options = ReportOptions { plots, explains_regressions: args.explain };
    let runner =
        ExperimentRunner::new(workbench.clone()).with_tool_paths(args.tools.into()).with_observer(|event| {
            if let Progress::Notice(message) = event {
                eprintln!("{message}");
            }
        });
    let output_directory = args.out.as_ref().unwrap_or(&args.results);
    let has_programs = program::has_results(&args.results);
    let has_benchmark = !has_programs || args.results.join("results.csv").exists();
    let mut names = if has_programs { program::list_names(&args.results)? } else { Vec::new() };
    if has_benchmark {
        names.extend(list_benchmark_names(&args.results)?);
    }
    check_labels(&options.plots, &names)?;
    if has_benchmark {
        println!("Wrote {}.", runner.write_report(&args.results, output_directory, &options)?.display());
    }
    if has_programs {
        println!(
            "Wrote {}.",
            program::write_report(&args.results, output_directory, &options.plots)?.display()
        );
    }
    Ok(ExitCode::SUCCESS)
}
