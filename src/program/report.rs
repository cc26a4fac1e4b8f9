//! The report of `ralab run`. It is built from the CSV files, so it can be written again without measuring.

use std::path::{Path, PathBuf};

use anyhow::Result;
use maud::html;

use super::files::{RecordedBuild, read_builds};
use super::results::{REFERENCE_NAME, RunRow};
use super::tables::{
    CountGetter, MEAN_NAME, build_tables, combine_times, compute_mean_ratio, divide_counts,
    group_by_allocator, group_by_program,
};
use crate::output::{OutputLock, check_generated_output};
use crate::plot::{BuildMeasurement, Figure, PlotOptions, ProgramPlotter};
use crate::report::{self, Report, Section, format_change};

const TITLE: &str = "ralab run";
const PAGE_NAME: &str = "run-report.html";
const PLOT_STEMS: [&str; 4] = ["run-spill-code", "run-time", "run-instructions", "run-code-size"];
/// One for each table of [`build_tables`].
const TABLE_STEMS: [&str; 3] = ["run-table-counts", "run-table-spill-code", "run-table-times"];

/// Fails if the report would replace a file in `directory` that ralab did not write.
pub fn check_report_files(directory: &Path) -> Result<()> {
    check_generated_output(&directory.join(PAGE_NAME), |text| report::is_report(text, TITLE))?;
    report::check_generated_files(directory, PLOT_STEMS, TABLE_STEMS, |_| false)
}

/// Writes the report, plots and tables of the `run` in `results_directory` into `output_directory`, which may be
/// the same. Returns the path of the report.
///
/// # Errors
/// Besides I/O errors: if another run is writing there, or a file that ralab did not write would be replaced.
pub fn write_report(
    results_directory: &Path,
    output_directory: &Path,
    options: &PlotOptions,
) -> Result<PathBuf> {
    let builds = read_builds(results_directory)?;
    let _lock = OutputLock::acquire(output_directory, "run")?;
    check_report_files(output_directory)?;
    write_report_files(&builds, output_directory, options)?;
    Ok(output_directory.join(PAGE_NAME))
}

/// The caller must hold the lock of `directory`, and have called [`check_report_files`].
pub fn write_report_files(builds: &[RecordedBuild], directory: &Path, options: &PlotOptions) -> Result<()> {
    let programs = group_by_program(builds);
    let tables =
        build_tables(builds).into_iter().zip(TABLE_STEMS).filter(|(table, _)| !table.rows.is_empty());
    let failures = builds.iter().map(|build| &build.row).filter(|row| !row.message.is_empty());
    let report = Report {
        title: TITLE,
        page_name: PAGE_NAME,
        answer: compose_answer(&programs, options),
        sections: tables.map(|(table, stem)| Section::new(table, Some(stem), options)).collect(),
        figures: build_figures(&programs, options),
        appendix: html! { @for row in failures { h2 { (row.program) " under " (row.allocator) ":" } pre { (row.message) } } },
    };
    report::remove_generated_files(directory, PLOT_STEMS.into_iter().chain(TABLE_STEMS));
    report.write_files(directory)
}

fn compose_answer(programs: &[&[RecordedBuild]], options: &PlotOptions) -> Vec<String> {
    let scope = match programs {
        [builds] => format!("on {}", options.get_label(&builds[0].row.program)),
        _ => format!("on {} programs", programs.len()),
    };
    let describe_allocator = |builds: Vec<&RecordedBuild>| {
        let label = options.get_label(&builds[0].row.allocator);
        let Some(time) = combine_times(&builds) else {
            let failure_count = builds.iter().filter(|build| !build.is_ok()).count();
            return (
                (f64::INFINITY, 0.0),
                format!("{label} has no mean: {failure_count} of its builds failed."),
            );
        };
        let interval = time
            .compute_interval()
            .map(|(low, high)| format!("95% interval {low:.3} to {high:.3}, "))
            .unwrap_or_default();
        let traffic = compute_mean_ratio(&builds, programs, |row| row.spill_traffic);
        let traffic_clause = traffic.map(|ratio| {
            format!("executes spill traffic that is {} the reference build's, and ", format_change(ratio))
        });
        let sentence = format!(
            "{label} {}takes {:.3} times {} time ({interval}{}) {scope}.",
            traffic_clause.unwrap_or_default(),
            time.compute_ratio(),
            if traffic.is_some() { "its" } else { "the reference build's" },
            time.compute_verdict()
        );
        ((traffic.unwrap_or(1.0), time.compute_ratio()), sentence)
    };
    let mut ranking = Vec::from_iter(group_by_allocator(programs).into_iter().map(describe_allocator));
    ranking.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let reference =
        format!("The reference build, {}, has LLVM's default allocator.", options.get_label(REFERENCE_NAME));
    ranking.into_iter().map(|(_, sentence)| sentence).chain([reference]).collect()
}

/// Calls `measure` with each build, and the row of its program's reference build.
fn measure_builds<'a, T>(
    programs: &[&'a [RecordedBuild]],
    measure: impl Fn(&RunRow, &RunRow) -> Option<T>,
) -> Vec<BuildMeasurement<'a, T>> {
    let builds = programs.iter().flat_map(|builds| builds.iter().map(|build| (&build.row, &builds[0].row)));
    Vec::from_iter(builds.map(|(row, reference)| BuildMeasurement {
        program: &row.program,
        allocator: &row.allocator,
        value: measure(row, reference),
    }))
}

fn build_figures(programs: &[&[RecordedBuild]], options: &PlotOptions) -> Vec<Figure> {
    let [spill_code, time, instructions, code_size] = PLOT_STEMS;
    let reference = options.get_label(REFERENCE_NAME);
    let create_plotter = |name, heading, quantity: &str| ProgramPlotter {
        name,
        heading,
        axis_title: format!("{quantity} relative to {reference}"),
        options,
    };
    let plot_count = |name, title, quantity, get_count: CountGetter| {
        let ratios = measure_builds(programs, |row, reference| {
            Some((divide_counts(get_count(row), get_count(reference))?, None))
        });
        create_plotter(name, [title, "Left of the dashed line is better."], quantity).plot_ratios(ratios)
    };
    let spill_parts = measure_builds(programs, |row, reference| {
        [row.reloads, row.spills, row.restores, row.saves]
            .into_iter()
            .map(|count| divide_counts(count, reference.spill_traffic))
            .collect()
    });
    let mut times = measure_builds(programs, |row, _| {
        Some((row.time_ratio?, row.time_ratio_low.zip(row.time_ratio_high)))
    });
    for builds in group_by_allocator(programs).into_iter().filter(|builds| builds.len() > 1) {
        let value = combine_times(&builds).map(|mean| (mean.compute_ratio(), mean.compute_interval()));
        times.push(BuildMeasurement { program: MEAN_NAME, allocator: &builds[0].row.allocator, value });
    }
    let time_note =
        "Error bars are 95% confidence intervals. One that crosses the dashed line shows no difference.";
    let figures = [
        create_plotter(spill_code, ["Executed spill code", "Shorter is better."], "spill loads and stores")
            .plot_parts(&["reloads", "spills", "restores", "saves"], spill_parts),
        create_plotter(time, ["Wall-clock time", time_note], "time").plot_ratios(times),
        plot_count(instructions, "Executed instructions", "instructions", |row| row.instructions),
        plot_count(code_size, "Code size", "code bytes", |row| row.code_bytes),
    ];
    figures.into_iter().flatten().collect()
}
