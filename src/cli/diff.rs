//! `ralab diff`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::exit_code;
use crate::Workbench;
use crate::experiment::OutputDirectory;
use crate::names::format_count;
use crate::results::table::{Table, format_decimal, format_function_name};
use crate::results::{Change, ChangedFunction, Diff, DiffLimits, DiffLine};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's output directory, or its results.csv
    before: PathBuf,
    /// The later run's output directory, or its results.csv
    after: PathBuf,
    /// Compare allocator OLD of the earlier run with NEW of the later [default: each with itself]
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    pair: Option<Vec<String>>,
    /// Fail if a cost ratio is above this, such as 1.01
    #[arg(long, value_name = "RATIO", value_parser = parse_limit)]
    max_cost_ratio: Option<f64>,
    /// Fail if the entire confidence interval of a time ratio is above this, such as 1.2
    #[arg(long, value_name = "RATIO", value_parser = parse_limit)]
    max_time_ratio: Option<f64>,
    /// List the N functions that changed most
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

fn parse_limit(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&ratio| ratio > 0.0).ok_or("expected a ratio above 0, such as 1.01")
}

pub fn run(args: Args, _: &Workbench) -> Result<ExitCode> {
    let get_csv_path =
        |path: &Path| if path.is_dir() { OutputDirectory::new(path).get_csv_path() } else { path.into() };
    let allocator_pair = args.pair.as_ref().map(|pair| [&*pair[0], &*pair[1]]);
    let diff = Diff::read_csv(&get_csv_path(&args.before), &get_csv_path(&args.after), allocator_pair)?;

    let mut out = io::stdout().lock();
    writeln!(out, "{}", build_change_table(&diff.lines))?;
    let top_functions = &diff.changed_functions[..args.top.min(diff.changed_functions.len())];
    if !top_functions.is_empty() {
        writeln!(out, "\n{}", build_function_table(top_functions))?;
    }
    let limits = DiffLimits { max_cost_ratio: args.max_cost_ratio, max_time_ratio: args.max_time_ratio };
    let mut has_regression = false;
    for line in &diff.lines {
        if let Some(reason) = line.find_regression(limits) {
            eprintln!("regression: {} on {}: {reason}", line.allocator, get_workload_label(line));
            has_regression = true;
        }
    }
    Ok(exit_code::from_success(!has_regression))
}

fn get_workload_label(line: &DiffLine) -> &str {
    line.workload.as_deref().unwrap_or("(all)")
}

fn build_change_table(lines: &[DiffLine]) -> Table {
    let mut table = Table::new(
        "Later run over earlier (lower is better):",
        &["allocator", "workload"],
        &[
            "common",
            "newly failed",
            "missing",
            "gained",
            "better",
            "worse",
            "cost ratio",
            "time ratio",
            "95% interval",
        ],
    );
    table.rows.extend(lines.iter().map(|line| {
        let Change { common, newly_failed, missing, gained, better, worse, cost_ratio, .. } = line.change;
        let mut row = vec![line.allocator.clone(), get_workload_label(line).into()];
        row.extend([common, newly_failed, missing, gained, better, worse].map(format_count));
        row.push(format_decimal(cost_ratio.get(), 4));
        row.push(format_decimal(line.time_ratio.map(|time| time.ratio), 3));
        row.push(
            line.time_ratio.map(|time| format!("{:.3} to {:.3}", time.low, time.high)).unwrap_or_default(),
        );
        row
    }));
    table
}

fn build_function_table(functions: &[ChangedFunction]) -> Table {
    let mut table = Table::new(
        "Functions that changed most:",
        &["allocator", "variant", "workload", "function"],
        &["instrs", "cost before", "cost after", "ratio"],
    );
    table.rows.extend(functions.iter().map(|changed| {
        let after = &changed.after;
        let mut row = [&after.allocator, &after.variant, &after.workload].map(String::clone).to_vec();
        row.extend([format_function_name(&after.function), format_count(after.instrs)]);
        row.extend(
            [changed.cost_before, after.cost, changed.cost_ratio()].map(|value| format!("{value:.2}")),
        );
        row
    }));
    table.without_empty_columns()
}
