//! Tables, for both the terminal and the report.

use std::fmt;

use comfy_table::{CellAlignment, presets};
use hashbrown::HashSet;

use super::RunRecord;
use super::summary::{CODE_KINDS, Regression, Summary};
use crate::names::{demangle, format_count, truncate_middle};
use crate::shell::CommandLine;

/// The number of functions in a brief list.
const BRIEF_LIST_LENGTH: usize = 5;
/// A brief comparison that would be longer than this has only the totals over workloads.
const MAX_BRIEF_LINES: usize = 48;
const MAX_NAME_WIDTH: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// For a terminal.
    Brief,
    Full,
}

/// A table whose first `text_columns` columns contain text, and the others numbers.
pub struct Table {
    pub title: String,
    pub header: Vec<&'static str>,
    pub text_columns: usize,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: impl Into<String>, text_names: &[&'static str], number_names: &[&'static str]) -> Self {
        Self {
            title: title.into(),
            header: [text_names, number_names].concat(),
            text_columns: text_names.len(),
            rows: Vec::new(),
        }
    }

    pub fn without_empty_columns(mut self) -> Self {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_empty()) {
                self.header.remove(column);
                self.rows.iter_mut().for_each(|row| _ = row.remove(column));
                self.text_columns -= usize::from(column < self.text_columns);
            }
        }
        self
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header);
        for row in &self.rows {
            table.add_row(row.iter().map(|cell| truncate_middle(cell, 400)));
        }
        for column in table.column_iter_mut().skip(self.text_columns) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        write!(out, "{}\n{}", self.title, table.trim_fmt())
    }
}

/// Formats `value` with `decimals` decimal places. `None` is the empty string.
pub fn format_decimal(value: Option<f64>, decimals: usize) -> String {
    value.map(|value| format!("{value:.decimals$}")).unwrap_or_default()
}

/// Formats a cost with two decimal places, or as a whole number if it is large. `None` is the empty string.
pub fn format_cost(cost: Option<f64>) -> String {
    match cost {
        Some(large @ 1e15..) => format!("{large:.2e}"),
        Some(large @ 1000.0..) => format_count(large.round() as u64),
        _ => format_decimal(cost, 2),
    }
}

pub fn format_function_name(name: &str) -> String {
    truncate_middle(&demangle(name), MAX_NAME_WIDTH)
}

/// Returns the comparison, the largest regressions from the baseline and the failures, omitting empty tables.
pub fn build_tables(summary: &Summary, detail: Detail) -> Vec<Table> {
    let max_rows = if detail == Detail::Brief { BRIEF_LIST_LENGTH } else { usize::MAX };
    let tables = [
        build_comparison_table(summary, detail),
        build_regression_table(summary, max_rows),
        build_failure_table(summary, max_rows),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).map(Table::without_empty_columns).collect()
}

pub fn build_comparison_table(summary: &Summary, detail: Detail) -> Table {
    let mut table = Table::new(
        format!(
            "Cost ratio against {} (lower is better), on the functions that all allocators scored:",
            summary.baseline
        ),
        &["variant", "workload", "allocator"],
        &[
            &["functions", "failed", "unsupported", "restarted", "instrs"],
            &CODE_KINDS[..],
            &[
                "saves",
                "locals",
                "mean cost",
                "total cost",
                "cost ratio",
                "gap",
                "over 2x",
                "size ratio",
                "program cost",
                "program ratio",
                "M instrs/s",
            ],
        ]
        .concat(),
    );
    let format_nonzero = |number| if number == 0 { String::new() } else { format_count(number) };
    let mut lines = summary.list_lines();
    if detail == Detail::Brief
        && lines.len() > MAX_BRIEF_LINES
        && lines.iter().any(|line| line.workload.is_none())
    {
        // A variant with one workload has no line of totals.
        let variants_with_total: HashSet<_> =
            lines.iter().filter(|line| line.workload.is_none()).map(|line| line.variant).collect();
        lines.retain(|line| line.workload.is_none() || !variants_with_total.contains(line.variant));
        table.title.insert_str(0, "The report has each workload. ");
    }
    if lines.iter().any(|line| line.totals.restarted > 0) {
        table
            .title
            .insert_str(0, "LLVM was restarted from MIR, and may allocate differently in a direct build.\n");
    }
    for line in lines {
        let totals = line.totals;
        let functions = match totals.compared {
            all if all == totals.functions => format_count(all),
            some => format!("{} of {}", format_count(some), format_count(totals.functions)),
        };
        let mut row =
            [line.variant, line.workload.unwrap_or("(all)"), line.allocator].map(String::from).to_vec();
        row.push(functions);
        row.extend([totals.failed, totals.unsupported, totals.restarted].map(format_nonzero));
        let counts = [totals.instrs].into_iter().chain(totals.counts).chain([totals.saves]);
        row.extend(
            counts.map(|number| if totals.compared > 0 { format_count(number) } else { String::new() }),
        );
        row.extend([
            format_nonzero(totals.locals),
            format_cost(totals.get_mean_cost().filter(|_| detail == Detail::Full)),
            format_cost(totals.get_total_cost().filter(|_| detail == Detail::Full)),
            format_decimal(totals.cost_ratio.get(), 3),
            format_decimal(totals.gap.get(), 3),
            format_nonzero(totals.worse_by_2x),
            format_decimal(totals.compute_size_ratio(), 3),
            totals.program_cost.map(|cost| format_count(cost.round() as u64)).unwrap_or_default(),
            format_decimal(totals.compute_program_cost_ratio(), 3),
        ]);
        row.push(format_decimal(totals.ns_per_instr().map(|ns| 1e3 / ns), 2));
        table.rows.push(row);
    }
    table
}

pub fn build_regression_table(summary: &Summary, max_rows: usize) -> Table {
    let mut table = Table::new(
        format!(
            "Functions that cost most against {}, ordered by effect on the mean, which is instrs × ln(ratio):",
            summary.baseline
        ),
        &["variant", "workload", "function", "allocator"],
        &["instrs", "cost", "baseline", "ratio", "effect"],
    );
    table.rows.extend(summary.regressions.iter().take(max_rows).map(|regression| {
        let row = &regression.row;
        vec![
            row.variant.clone(),
            row.workload.clone(),
            format_function_name(&row.function),
            row.allocator.clone(),
            format_count(row.instrs),
            format!("{:.1}", row.cost),
            format!("{:.1}", regression.baseline_cost),
            format!("{:.2}", regression.cost_ratio()),
            format!("{:.1}", regression.compute_effect()),
        ]
    }));
    table
}

pub fn build_failure_table(summary: &Summary, max_rows: usize) -> Table {
    let title = format!("Failed rows ({} in all):", format_count(summary.failure_count));
    let mut table = Table::new(title, &["status", "allocator", "variant", "message"], &[]);
    table.rows.extend(summary.failures.iter().take(max_rows).map(|row| {
        [row.status.name(), &row.allocator, &row.variant, &row.message.replace('\n', " ")]
            .map(String::from)
            .to_vec()
    }));
    table
}

/// Returns the `ralab explain` command line for the largest regression.
pub fn format_explain_command(run: &RunRecord, summary: &Summary) -> Option<String> {
    format_regression_command(run, summary.regressions.first()?)
}

/// Returns the `ralab explain` command line for a regression.
pub fn format_regression_command(run: &RunRecord, Regression { row, .. }: &Regression) -> Option<String> {
    let mut command = CommandLine::new("ralab", "explain");
    command.add_input(&row.input);
    command.add_option("--function", &row.function);
    command.add_option("-a", &row.allocator);
    command.add_option("-a", &run.baseline);
    let settings = run.experiment.to_settings().with_variant(&row.variant).ok()?.to_arguments();
    for [option, value] in settings.as_chunks().0 {
        command.add_option(option, value);
    }
    command.add_option("-o", "explain.html");
    command.quote().ok()
}
