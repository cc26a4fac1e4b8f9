//! The columns of `results.csv`, and how a row is written to them.
//!
//! The built-in columns are followed by a *custom* column for each counter (`n_NAME`) and phase (`NAME_ns`)
//! that an allocator named itself. Custom columns are sorted, counters first, so that the header does not
//! depend on how the run was divided into jobs and shards.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::LazyLock;

use alloc_core::cost::CostBreakdown;
use alloc_core::{Decision, Phase, Recorder};
use anyhow::Result;
use csv::StringRecord;

use super::row::{CompileMode, Row};
use crate::names::demangle;

/// The leading columns, which every results file must have.
pub const REQUIRED_COLUMNS: [&str; 12] = [
    "workload",
    "function",
    "target",
    "allocator",
    "status",
    "instrs",
    "spills",
    "reloads",
    "copies",
    "remats",
    "cost",
    "alloc_ns",
];
const TRAILING_TEXT_COLUMNS: [&str; 6] = ["input", "variant", "series", "swept", "demangled", "message"];
pub const LLVM_RELEASE: &str = "llvm_release";
pub const LLVM_COMPILE: &str = "llvm_compile";
pub const ENTRY_COUNT: &str = "entry_count";
pub const WEAK_LINKAGE: &str = "weak_linkage";
pub const ESTIMATED_SIZE: &str = "estimated_size";
pub const LOWER_BOUND: &str = "lower_bound";
pub const LOWER_BOUND_PREFIX: &str = "lower_bound_";
pub const WEIGHTED_PREFIX: &str = "weighted_";
pub const COST_PREFIX: &str = "cost_";
const COUNTER_PREFIX: &str = "n_";
const PHASE_SUFFIX: &str = "_ns";

static BUILTIN_COLUMNS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let kinds = CostBreakdown::<u32>::default().to_named_values().map(|(name, _)| name);
    let mut names: Vec<String> =
        REQUIRED_COLUMNS.iter().chain(&kinds[4..]).map(|&name| name.into()).collect();
    for prefix in [WEIGHTED_PREFIX, COST_PREFIX] {
        names.extend(kinds.map(|kind| format!("{prefix}{kind}")));
    }
    names.push(LOWER_BOUND.into());
    names.extend(kinds.map(|kind| format!("{LOWER_BOUND_PREFIX}{kind}")));
    names.extend(Decision::ALL.iter().map(|decision| format_counter_column(decision.name())));
    names.extend(Phase::ALL.iter().map(|phase| format_phase_column(phase.name())));
    names.extend(["locals", "regs"].iter().chain(&TRAILING_TEXT_COLUMNS).map(|&name| name.into()));
    names.extend([LLVM_RELEASE, LLVM_COMPILE, ENTRY_COUNT, WEAK_LINKAGE, ESTIMATED_SIZE].map(String::from));
    names
});

/// A spreadsheet evaluates a cell that starts with one of these as a formula. A leading apostrophe prevents
/// that, and is itself in the list so that the escaping is reversible.
const FORMULA_PREFIXES: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if text.starts_with(FORMULA_PREFIXES) { format!("'{text}").into() } else { text.into() }
}

pub fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| text.starts_with(FORMULA_PREFIXES)).unwrap_or(cell)
}

/// All other columns are numeric.
pub fn is_text_column(name: &str) -> bool {
    REQUIRED_COLUMNS[..5].contains(&name) || TRAILING_TEXT_COLUMNS.contains(&name) || name == LLVM_COMPILE
}

fn is_custom_column(name: &str) -> bool {
    (name.starts_with(COUNTER_PREFIX) || name.ends_with(PHASE_SUFFIX))
        && BUILTIN_COLUMNS.iter().all(|builtin| builtin != name)
}

fn format_counter_column(name: &str) -> String {
    format!("{COUNTER_PREFIX}{name}")
}

fn format_phase_column(name: &str) -> String {
    format!("{name}{PHASE_SUFFIX}")
}

/// Iterates over the column name and value of each custom counter and phase in `recorder`.
fn iter_custom_cells(recorder: &Recorder) -> impl Iterator<Item = (String, u64)> {
    let counts = recorder.custom_counts().iter().map(|&(name, count)| (format_counter_column(name), count));
    let times = recorder.custom_times().iter();
    counts.chain(times.map(|&(name, time)| (format_phase_column(name), time.as_nanos() as u64)))
}

/// The header of a results file.
pub struct Columns {
    builtin: Vec<String>,
    /// Each name follows whether it is a phase's, which sorts the counters first.
    custom: BTreeSet<(bool, String)>,
}

/// For each column of a [`Columns`], its index in another header.
pub struct ColumnMap(Vec<Option<usize>>);

impl Default for Columns {
    fn default() -> Self {
        Self { builtin: BUILTIN_COLUMNS.clone(), custom: BTreeSet::new() }
    }
}

impl Columns {
    /// Returns the union of `headers`, or `None` if they differ in other than custom columns.
    pub fn from_headers<'a>(headers: impl Iterator<Item = &'a StringRecord>) -> Option<Self> {
        let mut union: Option<Self> = None;
        for header in headers {
            let builtin =
                Vec::from_iter(header.iter().filter(|name| !is_custom_column(name)).map(String::from));
            let columns =
                union.get_or_insert_with(|| Self { builtin: builtin.clone(), custom: BTreeSet::new() });
            if columns.builtin != builtin {
                return None;
            }
            columns.add_custom_columns(header);
        }
        union
    }

    /// Adds those of `names` that are custom columns.
    pub fn add_custom_columns(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        for name in names.into_iter().filter(|name| is_custom_column(name.as_ref())) {
            self.custom.insert((name.as_ref().ends_with(PHASE_SUFFIX), name.as_ref().into()));
        }
    }

    pub fn list_names(&self) -> Vec<&str> {
        self.builtin.iter().chain(self.custom.iter().map(|(_, name)| name)).map(String::as_str).collect()
    }

    pub fn map_from(&self, header: &StringRecord) -> ColumnMap {
        ColumnMap(
            self.list_names().iter().map(|name| header.iter().position(|other| other == *name)).collect(),
        )
    }
}

impl ColumnMap {
    /// Iterates over `cells` in the new column order. A column that `cells` lacks is empty.
    pub fn reorder_cells<'a>(&self, cells: &'a StringRecord) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|index| index.map_or("", |index| &cells[index]))
    }
}

/// Writes a header with the custom columns that occur in `rows`, and then `rows`.
pub fn write_csv(rows: &[Row], out: impl Write) -> Result<()> {
    let mut columns = Columns::default();
    columns.add_custom_columns(
        rows.iter().flat_map(|row| &row.recorder).flat_map(iter_custom_cells).map(|cell| cell.0),
    );
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    writer.write_record(columns.list_names())?;
    rows.iter().try_for_each(|row| write_row(row, &columns, &mut writer))?;
    Ok(writer.flush()?)
}

fn write_row(row: &Row, columns: &Columns, writer: &mut csv::Writer<impl Write>) -> Result<()> {
    let is_scored = row.status.is_scored();
    let counts = row.score.count.to_named_values().map(|(_, count)| is_scored.then_some(count));
    let round = |amount: f64| is_scored.then(|| (amount * 1e6).round() / 1e6);
    let round_all =
        |breakdown: &CostBreakdown<f64>| breakdown.to_named_values().map(|(_, amount)| round(amount));
    // Rounding down keeps the bound at most any rounded cost.
    let round_bound = |amount: f64| row.lower_bound.map(|_| (amount * 1e6).floor() / 1e6);
    let bound_costs = row.lower_bound_costs.to_named_values().map(|(_, amount)| round_bound(amount));
    let locals = Some(row.score.locals).filter(|&locals| locals > 0);
    let recorder = row.recorder.as_ref();
    let decisions = Decision::ALL.iter().map(|&decision| Some(recorder?.count(decision)));
    let phases = Phase::ALL.iter().map(|&phase| Some(recorder?.time(phase).as_nanos() as u64));
    let demangled = Some(demangle(&row.function)).filter(|name| *name != row.function).unwrap_or_default();
    let custom_cells = Vec::from_iter(recorder.into_iter().flat_map(iter_custom_cells));
    let custom_values = columns
        .custom
        .iter()
        .map(|(_, name)| custom_cells.iter().find(|cell| cell.0 == *name).map(|cell| cell.1));
    Ok(writer.serialize((
        [&row.workload, &row.function, &row.target, &row.allocator].map(|text| escape_formula(text)),
        (row.status.name(), row.instrs, &counts[..4], round(row.cost), row.alloc_ns, &counts[4..]),
        (round_all(&row.score.weighted), round_all(&row.score.costs)),
        (row.lower_bound.and_then(round_bound), bound_costs),
        (decisions.collect::<Vec<_>>(), phases.collect::<Vec<_>>(), locals, row.regs),
        [&row.input, &row.variant, &row.series, &row.swept, &demangled, &row.message]
            .map(|text| escape_formula(text)),
        (row.llvm_release, row.llvm_compile.map(CompileMode::name)),
        (
            row.entry_count,
            row.weak_linkage.then_some(1),
            row.estimated_size,
            custom_values.collect::<Vec<_>>(),
        ),
    ))?)
}
