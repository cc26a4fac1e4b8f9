//! The results of `ralab run` as tables.

use super::files::RecordedBuild;
use super::results::{REFERENCE_NAME, RunRow};
use super::statistics::TimeComparison;
use crate::names::format_count;
use crate::results::summary::GeoMean;
use crate::results::table::{Table, format_decimal};

pub const MEAN_NAME: &str = "(geometric mean)";

/// Returns the tables of counts, spill code and times, some of which may have no rows.
pub fn build_tables(builds: &[RecordedBuild]) -> [Table; 3] {
    let programs = group_by_program(builds);
    [build_count_table(&programs), build_spill_code_table(builds), build_time_table(&programs)]
        .map(Table::without_empty_columns)
}

/// Each program's `builds` must be adjacent, with the reference build first, and the allocators in the same order.
pub fn group_by_program(builds: &[RecordedBuild]) -> Vec<&[RecordedBuild]> {
    builds.chunk_by(|_, next| next.row.allocator != REFERENCE_NAME).collect()
}

/// For each allocator, its builds of all programs.
pub fn group_by_allocator<'a>(programs: &[&'a [RecordedBuild]]) -> Vec<Vec<&'a RecordedBuild>> {
    let [first, ..] = programs else { return Vec::new() };
    (1..first.len()).map(|index| programs.iter().map(|builds| &builds[index]).collect()).collect()
}

/// The geometric mean over `programs` of the ratio of a count of `builds` to the reference build's. It is `None`
/// unless every program has the ratio, because a mean over some is not comparable with other allocators' means.
pub fn compute_mean_ratio(
    builds: &[&RecordedBuild],
    programs: &[&[RecordedBuild]],
    get_count: CountGetter,
) -> Option<f64> {
    let mut mean = GeoMean::default();
    for (build, program) in builds.iter().zip(programs) {
        mean.add(divide_counts(get_count(&build.row), get_count(&program[0].row))?, 1);
    }
    mean.get()
}

/// The mean time comparison of one allocator's `builds`, unless one of them failed.
pub fn combine_times(builds: &[&RecordedBuild]) -> Option<TimeComparison> {
    Some(TimeComparison::combine(
        &builds.iter().map(|build| build.time_comparison.as_ref()).collect::<Option<Vec<_>>>()?,
    ))
}

/// Returns one of the counts of a row.
pub type CountGetter = fn(&RunRow) -> Option<u64>;

pub fn divide_counts(count: Option<u64>, divisor: Option<u64>) -> Option<f64> {
    Some(count? as f64 / divisor.filter(|&divisor| divisor > 0)? as f64)
}

fn build_count_table(programs: &[&[RecordedBuild]]) -> Table {
    let mut table = Table::new(
        "Ratios are relative to the reference build, `plain` (lower is better); `ok` builds match its behavior:",
        &["program", "allocator", "status"],
        &["code bytes", "ratio", "instructions", "ratio", "data refs", "ratio", "spill traffic", "ratio"],
    );
    let getters: [CountGetter; 4] =
        [|row| row.code_bytes, |row| row.instructions, |row| row.data_refs, |row| row.spill_traffic];
    for builds in programs {
        for RecordedBuild { row, .. } in *builds {
            let cells = getters.iter().flat_map(|get_count| {
                let ratio = divide_counts(get_count(row), get_count(&builds[0].row));
                [get_count(row).map(format_count).unwrap_or_default(), format_decimal(ratio, 4)]
            });
            table.rows.push(
                [&row.program, &row.allocator, &row.status].into_iter().cloned().chain(cells).collect(),
            );
        }
    }
    for builds in group_by_allocator(programs).into_iter().filter(|builds| builds.len() > 1) {
        let status = if builds.iter().all(|build| build.is_ok()) { "ok" } else { "failed" };
        let names = [MEAN_NAME, &builds[0].row.allocator, status].map(String::from);
        let means = getters.map(|get_count| {
            [String::new(), format_decimal(compute_mean_ratio(&builds, programs, get_count), 4)]
        });
        table.rows.push(names.into_iter().chain(means.into_iter().flatten()).collect());
    }
    table
}

fn build_spill_code_table(results: &[RecordedBuild]) -> Table {
    let mut table = Table::new(
        "Executed spill code; spill traffic is the sum of the first four:",
        &["program", "allocator"],
        &["reloads", "spills", "saves", "restores", "copies"],
    );
    for row in results.iter().map(|build| build.row.clone()).filter(|row| row.spill_traffic.is_some()) {
        let counts = [row.reloads, row.spills, row.saves, row.restores, row.copies].into_iter().flatten();
        table.rows.push([row.program, row.allocator].into_iter().chain(counts.map(format_count)).collect());
    }
    table
}

fn build_time_table(programs: &[&[RecordedBuild]]) -> Table {
    let mut table = Table::new(
        "Wall-clock time over interleaved rounds:",
        &["program", "allocator"],
        &["median ms", "ratio", "95% interval", "difference"],
    );
    let mut add_row = |names: [&str; 2], median_ns: Option<u64>, comparison: Option<&TimeComparison>| {
        let interval = comparison.and_then(TimeComparison::compute_interval);
        table.rows.push(vec![
            names[0].into(),
            names[1].into(),
            format_decimal(median_ns.map(|median| median as f64 / 1e6), 1),
            format_decimal(comparison.map(TimeComparison::compute_ratio), 3),
            interval.map(|(low, high)| format!("{low:.3} to {high:.3}")).unwrap_or_default(),
            comparison.map(|comparison| comparison.compute_verdict().to_string()).unwrap_or_default(),
        ]);
    };
    for build in programs.iter().copied().flatten().filter(|build| build.is_ok()) {
        add_row(
            [&build.row.program, &build.row.allocator],
            build.row.median_time_ns,
            build.time_comparison.as_ref(),
        );
    }
    for builds in group_by_allocator(programs).into_iter().filter(|builds| builds.len() > 1) {
        if let Some(mean) = combine_times(&builds) {
            add_row([MEAN_NAME, &builds[0].row.allocator], None, Some(&mean));
        }
    }
    table
}
