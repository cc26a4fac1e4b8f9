//! The report of `ralab bench`.

use maud::{Markup, html};

use super::answer::{compose_answer, compute_ratio};
use super::page::render_section;
use super::{Report, Section};
use crate::names::format_count;
use crate::peers::llvm::{DEFAULT_LLVM, TUNED_LLVM};
use crate::plot::{PlotOptions, build_figures};
use crate::results::summary::by_kind::KIND_NAMES;
use crate::results::table::{self, Detail, Table, format_decimal};
use crate::results::{Regression, RunRecord, Summary, Totals};

/// The file stems of the tables of allocators, kinds, gaps and workloads.
pub const TABLE_STEMS: [&str; 4] = ["table-allocators", "table-kinds", "table-gaps", "table-workloads"];

const COST_NOTE: &str = "A function's cost is its spill code, copies, remats, saves and restores per call, each with \
    its unit cost and weighted by how often it runs. A ratio is the geometric mean of (cost + 1) / (the other's cost + 1), \
    with each function weighted by its instruction count, and the mean cost is weighted likewise. The total cost is that \
    of one call of each function. Click a heading to sort.";
const GAP_NOTE: &str = "A mean over functions, weighted by their instruction counts. Only the bound's total is proven. Its \
    parts are those of one relaxed solution, so an allocator can be below it in one kind.";
const REGRESSION_NOTE: &str =
    "`ralab report DIR --explain` writes the explanation of each, and links it here.";

/// `explanation_pages` is empty, or has the file name of each regression's page if that could be written.
pub fn build_benchmark_report(
    run: &RunRecord,
    summary: &Summary,
    options: &PlotOptions,
    explanation_pages: &[Option<String>],
) -> Report {
    let [allocators, kinds, gaps, workloads] = TABLE_STEMS.map(Some);
    let baseline = options.get_label(&summary.baseline);
    let create_section = |mut table: Table, file_stem, note| {
        table.title =
            table.title.replace(&format!("against {}", summary.baseline), &format!("against {baseline}"));
        Section { note, ..Section::new(table, file_stem, options) }
    };
    let create_action = |(index, regression): (usize, &Regression)| match explanation_pages.get(index) {
        Some(Some(page)) => html! { a href=(page) { "explain" } },
        _ => {
            html! { details { summary { "explain" } pre { (table::format_regression_command(run, regression).unwrap_or_default()) } } }
        }
    };
    let regression_note = if explanation_pages.is_empty() { REGRESSION_NOTE } else { "" };
    let mut sections = vec![
        create_section(build_allocator_table(summary), allocators, COST_NOTE),
        create_section(build_kind_table(summary), kinds, ""),
        create_section(build_gap_table(summary), gaps, GAP_NOTE),
        create_section(table::build_comparison_table(summary, Detail::Full), workloads, ""),
        Section {
            actions: summary.regressions.iter().enumerate().map(create_action).collect(),
            ..create_section(table::build_regression_table(summary, usize::MAX), None, regression_note)
        },
        create_section(table::build_failure_table(summary, usize::MAX), None, ""),
    ];
    sections.retain(|section| !section.table.rows.is_empty());
    Report {
        title: "ralab bench",
        page_name: "report.html",
        answer: compose_answer(summary, options),
        sections,
        figures: build_figures(summary, options),
        appendix: render_provenance(run, summary, options),
    }
}

/// Adds a row for each allocator that scored a function and for which `list_cells` returns cells.
fn add_allocator_rows(
    mut table: Table,
    summary: &Summary,
    list_cells: impl Fn(&Totals) -> Option<Vec<String>>,
) -> Table {
    for (name, totals) in summary.overall.iter().filter(|(_, totals)| totals.compared > 0) {
        table.rows.extend(list_cells(totals).map(|cells| [vec![name.clone()], cells].concat()));
    }
    table
}

fn build_allocator_table(summary: &Summary) -> Table {
    let table = Table::new(
        format!("Allocators, with the cost ratio against {} (lower is better):", summary.baseline),
        &["allocator"],
        &[
            "functions",
            "cost ratio",
            "vs LLVM",
            "vs tuned LLVM",
            "vs bound",
            "mean cost",
            "total cost",
            "program cost",
            "M instrs/s",
        ],
    );
    add_allocator_rows(table, summary, |totals| {
        let [llvm, tuned] = [DEFAULT_LLVM, TUNED_LLVM]
            .map(|name| compute_ratio(summary, totals, name).filter(|_| name != summary.baseline));
        let ratios =
            [totals.cost_ratio.get(), llvm, tuned, totals.gap.get()].map(|ratio| format_decimal(ratio, 3));
        let others = [
            table::format_cost(totals.get_mean_cost()),
            table::format_cost(totals.get_total_cost()),
            table::format_cost(totals.program_cost),
            format_decimal(totals.ns_per_instr().map(|ns| 1e3 / ns), 2),
        ];
        Some([format_count(totals.compared)].into_iter().chain(ratios).chain(others).collect())
    })
}

fn build_kind_table(summary: &Summary) -> Table {
    let table = Table::new("Total cost by kind of inserted code:", &["allocator"], &KIND_NAMES);
    add_allocator_rows(table, summary, |totals| {
        Some(totals.by_kind.cost_sums.map(|sum| table::format_cost(Some(sum))).into())
    })
}

fn build_gap_table(summary: &Summary) -> Table {
    let title = "Cost above the lower bound by kind, in percent of the allocator's own cost:";
    add_allocator_rows(
        Table::new(title, &["allocator"], &[&["all"], &KIND_NAMES[..]].concat()),
        summary,
        |totals| {
            let shares = totals.by_kind.compute_gap_shares()?;
            Some(
                [shares.iter().sum()]
                    .into_iter()
                    .chain(shares)
                    .map(|share: f64| format!("{:.1}", 100.0 * share))
                    .collect(),
            )
        },
    )
}

fn render_provenance(run: &RunRecord, summary: &Summary, options: &PlotOptions) -> Markup {
    let mut table = Table::new("The run (run.json has the inputs' hashes):", &["property", "value"], &[]);
    let mut add = |property: &str, value: String| table.rows.push(vec![property.into(), value]);
    add("ralab", run.version.clone());
    add("command", shlex::try_join(run.command.iter().map(String::as_str)).unwrap_or_default());
    for machine in &run.machines {
        let build = if machine.debug_build { "; a debug build, so times are not representative" } else { "" };
        add("machine", format!("{}, {}, {} threads{build}", machine.cpu, machine.system, machine.threads));
    }
    for (tool, version) in &run.tools {
        add(tool, version.clone());
    }
    for spec in summary.overall.keys().filter(|spec| options.get_label(spec) != *spec) {
        add(options.get_label(spec), format!("-a {spec}"));
    }
    html! {
        (render_section(&Section { table, file_stem: None, note: "", actions: Vec::new() }))
        h2 { "Experiment file:" }
        pre { (run.experiment.to_toml().unwrap_or_default()) }
    }
}
