//! Compares two runs function by function.
//!
//! Rows are matched by workload, file name, function, target, variant and allocator. The cost ratio is a
//! geometric mean weighted by instruction count. The time ratio is a ratio of totals, with a confidence
//! interval from a bootstrap over functions, so it does not account for a machine that was slower throughout.

use std::path::Path;

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use indexmap::IndexMap;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::summary::{GeoMean, compute_cost_ratio};
use super::{Row, RowReader};

/// How one allocator's results changed on a set of functions. Ratios are the later run over the earlier.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// The number of functions that are scored in both runs.
    pub common: u64,
    /// The number of functions that fail only in the later run.
    pub newly_failed: u64,
    /// The number of functions that were scored, and are absent or unsupported in the later run.
    pub missing: u64,
    /// The number of functions that are scored only in the later run.
    pub gained: u64,
    /// The number of common functions whose cost fell.
    pub better: u64,
    /// The number of common functions whose cost rose.
    pub worse: u64,
    /// The mean cost ratio of the common functions.
    pub cost_ratio: GeoMean,
    /// The earlier and later allocation time of each common function, in nanoseconds.
    times: Vec<[f64; 2]>,
}

/// A ratio of total times, with its 95% confidence interval.
#[derive(Clone, Copy, Debug)]
pub struct TimeRatio {
    /// The later total over the earlier.
    pub ratio: f64,
    /// The interval's lower bound.
    pub low: f64,
    /// The interval's upper bound.
    pub high: f64,
}

impl Change {
    fn add_rows(&mut self, before: Option<&Row>, after: Option<&Row>) {
        let is_failure = |row: Option<&Row>| row.is_some_and(|row| row.status.is_failure());
        let is_scored = |row: &&Row| row.status.is_scored();
        match (before.filter(is_scored), after.filter(is_scored)) {
            (Some(before), Some(after)) => {
                self.common += 1;
                self.better += u64::from(after.cost < before.cost);
                self.worse += u64::from(after.cost > before.cost);
                self.cost_ratio.add(compute_cost_ratio(after.cost, before.cost), after.instrs);
                let times = before.alloc_ns.zip(after.alloc_ns);
                self.times.extend(times.map(|(before, after)| [before, after].map(|ns| ns.max(1) as f64)));
            }
            _ if is_failure(after) && !is_failure(before) => self.newly_failed += 1,
            (Some(_), None) => self.missing += 1,
            (None, Some(_)) => self.gained += 1,
            (None, None) => {}
        }
    }

    fn bootstrap_time_ratio(&self) -> Option<TimeRatio> {
        const RESAMPLE_COUNT: usize = 400;
        let count = Some(self.times.len()).filter(|&count| count > 0)?;
        let compute_ratio = |indices: &mut dyn Iterator<Item = usize>| {
            let sums =
                indices.map(|index| self.times[index]).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
            sums[1] / sums[0]
        };
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let resample = |_| compute_ratio(&mut (0..count).map(|_| rng.random_range(0..count)));
        let mut ratios: Vec<f64> = (0..RESAMPLE_COUNT).map(resample).collect();
        ratios.sort_by(f64::total_cmp);
        // Each tail has 2.5% of the resamples.
        let tail_length = RESAMPLE_COUNT / 40;
        Some(TimeRatio {
            ratio: compute_ratio(&mut (0..count)),
            low: ratios[tail_length],
            high: ratios[RESAMPLE_COUNT - 1 - tail_length],
        })
    }
}

/// A function whose cost changed.
#[derive(Clone, Debug)]
pub struct ChangedFunction {
    /// Its row in the later run.
    pub after: Row,
    /// Its cost in the earlier run.
    pub cost_before: f64,
}

impl ChangedFunction {
    /// The later cost plus one, over the earlier cost plus one.
    pub fn cost_ratio(&self) -> f64 {
        compute_cost_ratio(self.after.cost, self.cost_before)
    }
}

/// The change of one allocator on one workload.
#[derive(Clone, Debug)]
pub struct DiffLine {
    /// The allocator's spec.
    pub allocator: String,
    /// `None` for all workloads together.
    pub workload: Option<String>,
    /// The counts and the cost ratio.
    pub change: Change,
    /// `None` if no function has a time in both runs.
    pub time_ratio: Option<TimeRatio>,
}

/// The ratios above which a change is a regression.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiffLimits {
    /// The limit for the mean cost ratio.
    pub max_cost_ratio: Option<f64>,
    /// The limit for the lower bound of the time ratio.
    pub max_time_ratio: Option<f64>,
}

impl DiffLine {
    /// Describes the regression on this line, if there is one. A new failure is always a regression, and a
    /// missing function is one if any limit is set.
    pub fn find_regression(&self, limits: DiffLimits) -> Option<String> {
        let (change, DiffLimits { max_cost_ratio, max_time_ratio }) = (&self.change, limits);
        let exceeds =
            |value: Option<f64>, limit: Option<f64>| value.zip(limit).filter(|(value, limit)| value > limit);
        if change.newly_failed > 0 {
            Some(format!("{} newly failed", change.newly_failed))
        } else if change.missing > 0 && max_cost_ratio.or(max_time_ratio).is_some() {
            Some(format!("{} missing", change.missing))
        } else if let Some((ratio, limit)) = exceeds(change.cost_ratio.get(), max_cost_ratio) {
            Some(format!("cost ratio {ratio:.4} is above {limit}"))
        } else {
            let (low, limit) = exceeds(self.time_ratio.map(|time| time.low), max_time_ratio)?;
            Some(format!("time ratio is at least {low:.3}, above {limit}"))
        }
    }
}

/// The comparison of two runs.
#[derive(Clone, Debug)]
pub struct Diff {
    /// For each allocator, its workloads and then, if there are several, all of them together.
    pub lines: Vec<DiffLine>,
    /// In decreasing order of their effect on the mean cost ratio.
    pub changed_functions: Vec<ChangedFunction>,
}

impl Diff {
    /// Like [`Self::from_rows`], for two files in the format of `results.csv`.
    pub fn read_csv(before: &Path, after: &Path, allocator_pair: Option<[&str; 2]>) -> Result<Self> {
        Self::from_rows(
            RowReader::open(before)?.read_rows()?,
            RowReader::open(after)?.read_rows()?,
            allocator_pair,
        )
    }

    /// Compares each allocator with itself, or only the first of `allocator_pair` in `before` with the second
    /// in `after`. Fails if no rows match.
    pub fn from_rows(before: Vec<Row>, after: Vec<Row>, allocator_pair: Option<[&str; 2]>) -> Result<Self> {
        let mut unmatched_rows = index_rows(before, allocator_pair.map(|[name, _]| name));
        // By allocator, then by workload. The first workload is `None`, for the total.
        let mut changes: IndexMap<String, IndexMap<Option<String>, Change>> = IndexMap::new();
        let mut add_rows = |row: &Row, before: Option<&Row>, after: Option<&Row>| {
            let workloads = changes.entry(row.allocator.clone()).or_default();
            for workload in [None, Some(row.workload.clone())] {
                workloads.entry(workload).or_default().add_rows(before, after);
            }
        };
        let (mut changed_functions, mut has_match) = (Vec::new(), false);
        for (key, after) in index_rows(after, allocator_pair.map(|[_, name]| name)) {
            let before = unmatched_rows.swap_remove(&key);
            has_match |= before.is_some();
            add_rows(&after, before.as_ref(), Some(&after));
            if let Some(before) = before
                && before.status.is_scored()
                && after.status.is_scored()
                && before.cost != after.cost
            {
                changed_functions.push(ChangedFunction { after, cost_before: before.cost });
            }
        }
        ensure!(
            has_match,
            "the runs have no function and allocator in common; --pair compares allocators of different names"
        );
        for before in unmatched_rows.values() {
            add_rows(before, Some(before), None);
        }
        let get_effect =
            |changed: &ChangedFunction| changed.after.instrs as f64 * changed.cost_ratio().ln().abs();
        changed_functions.sort_by(|a, b| get_effect(b).total_cmp(&get_effect(a)));

        let mut lines = Vec::new();
        for (allocator, mut workloads) in changes {
            let total = workloads.shift_remove_entry(&None).filter(|_| workloads.len() > 1);
            lines.extend(workloads.into_iter().chain(total).map(|(workload, change)| DiffLine {
                allocator: allocator.clone(),
                workload,
                time_ratio: change.bootstrap_time_ratio(),
                change,
            }));
        }
        Ok(Self { lines, changed_functions })
    }
}

/// The columns that identify a row in another run, and the number of earlier rows with the same values.
type RowKey = ([String; 6], u32);

/// Removes the spaces around `name` and around each comma in it, which reformatting a CSV file may insert.
fn normalize_name(name: &str) -> String {
    Vec::from_iter(name.split(',').map(str::trim)).join(",")
}

/// With `only_allocator`, the rows of other allocators are dropped, and the key omits the allocator.
fn index_rows(rows: Vec<Row>, only_allocator: Option<&str>) -> IndexMap<RowKey, Row> {
    let only_allocator = only_allocator.map(normalize_name);
    let (mut rows_by_key, mut occurrence_counts) = (IndexMap::new(), HashMap::new());
    for mut row in rows {
        (row.allocator, row.variant) = (normalize_name(&row.allocator), normalize_name(&row.variant));
        if only_allocator.as_ref().is_some_and(|name| *name != row.allocator) {
            continue;
        }
        // Directories differ between checkouts, so only the file name is compared.
        let file_name = row.input.rsplit(['/', '\\']).next().unwrap_or_default();
        let allocator = if only_allocator.is_some() { "" } else { &row.allocator };
        let names = [&row.workload, file_name, &row.function, &row.target, &row.variant, allocator]
            .map(normalize_name);
        let occurrence = *occurrence_counts.entry(names.clone()).and_modify(|count| *count += 1).or_insert(0);
        rows_by_key.insert((names, occurrence), row);
    }
    rows_by_key
}
