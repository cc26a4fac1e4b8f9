//! Aggregates rows for tables and plots, in memory that grows only with the number of profiled weak symbols.
//!
//! Allocators are compared on common functions only. A first pass finds, for each workload and variant, the
//! allocators that scored any function. A second pass totals the functions that all of those scored. Scatter
//! plots get a fixed-size reservoir sample.

pub(crate) mod by_kind;
mod geo_mean;

use std::convert::Infallible;
use std::path::Path;

use anyhow::Result;
use hashbrown::HashSet;
use indexmap::{IndexMap, IndexSet};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{CompileMode, Row, RowReader, Status};
use by_kind::{KindTotals, KindValues};
pub use geo_mean::GeoMean;

/// The kinds of inserted code that the comparison table counts.
pub const CODE_KINDS: [&str; 4] = ["spills", "reloads", "copies", "remats"];
pub(crate) const MAX_LISTED_ROWS: usize = 20;
const MAX_SCATTER_POINTS: usize = 2000;

/// One is added to both costs, since either may be zero.
pub fn compute_cost_ratio(cost: f64, baseline: f64) -> f64 {
    (cost + 1.0) / (baseline + 1.0)
}

/// One allocator's totals over a set of functions.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The number of functions, whatever their status.
    pub functions: u64,
    /// The number of functions that failed, panicked or timed out.
    pub failed: u64,
    /// The number of unsupported functions.
    pub unsupported: u64,
    /// The number of functions that LLVM allocated after a restart from MIR.
    pub restarted: u64,
    /// The number of common functions. The fields below cover only those.
    pub compared: u64,
    /// The instruction count before allocation.
    pub instrs: u64,
    /// Static counts, indexed like [`CODE_KINDS`].
    pub counts: [u64; 4],
    /// The number of callee-saved registers used.
    pub saves: u64,
    /// The number of WebAssembly locals used.
    pub locals: u64,
    /// The mean of cost plus one.
    pub cost: GeoMean,
    /// The mean of (cost + 1) / (baseline cost + 1).
    pub cost_ratio: GeoMean,
    /// The mean of (cost + 1) / (lower bound + 1), over the functions that have a lower bound.
    pub gap: GeoMean,
    /// The number of functions whose cost ratio exceeds 2.
    pub worse_by_2x: u64,
    /// The sum of entry count times cost, if some function has an entry count. A function with weak linkage
    /// counts once per workload.
    pub program_cost: Option<f64>,
    /// That sum under this allocator and under the baseline, over the functions that both scored.
    paired_program_costs: [f64; 2],
    /// The estimated size under this allocator and under the baseline, over the functions that have both.
    paired_sizes: [u64; 2],
    pub(crate) by_kind: KindTotals,
    timed_instrs: u64,
    nanoseconds: u64,
}

/// What the totals need to know of a row's function.
#[derive(Clone, Copy)]
struct FunctionContext {
    /// Whether every participating allocator scored it.
    is_common: bool,
    baseline_cost: Option<f64>,
    baseline_size: Option<u64>,
    /// Its entry count, unless it is a further definition of a weak symbol.
    call_count: Option<u64>,
}

impl Totals {
    fn add_row(&mut self, row: &Row, context: FunctionContext) {
        self.functions += 1;
        self.failed += u64::from(row.status.is_failure());
        self.unsupported += u64::from(row.status == Status::Unsupported);
        self.restarted += u64::from(row.llvm_compile == Some(CompileMode::Restarted));
        if !(context.is_common && row.status.is_scored()) {
            return;
        }
        self.compared += 1;
        self.instrs += row.instrs;
        self.saves += u64::from(row.score.count.saves);
        self.locals += u64::from(row.score.locals);
        for (sum, (_, count)) in self.counts.iter_mut().zip(row.score.count.to_named_values()) {
            *sum += u64::from(count);
        }
        self.by_kind.add_row(row);
        self.cost.add(row.cost + 1.0, row.instrs);
        if let Some(lower_bound) = row.lower_bound {
            self.gap.add(compute_cost_ratio(row.cost, lower_bound), row.instrs);
        }
        if let Some(call_count) = context.call_count.map(|count| count as f64) {
            *self.program_cost.get_or_insert(0.0) += call_count * row.cost;
            if let Some(baseline_cost) = context.baseline_cost {
                self.paired_program_costs[0] += call_count * row.cost;
                self.paired_program_costs[1] += call_count * baseline_cost;
            }
        }
        if let Some(ratio) = context.baseline_cost.map(|baseline| compute_cost_ratio(row.cost, baseline)) {
            self.cost_ratio.add(ratio, row.instrs);
            self.worse_by_2x += u64::from(ratio > 2.0);
        }
        if let Some((size, baseline_size)) = row.estimated_size.zip(context.baseline_size) {
            self.paired_sizes[0] += size;
            self.paired_sizes[1] += baseline_size;
        }
        if let Some(nanoseconds) = row.alloc_ns {
            self.timed_instrs += row.instrs;
            self.nanoseconds += nanoseconds;
        }
    }

    /// The geometric mean of cost plus one, minus one.
    pub fn get_mean_cost(&self) -> Option<f64> {
        self.cost.get().map(|mean| mean - 1.0)
    }

    /// The cost of one call of each function, or `None` if there is no function.
    pub fn get_total_cost(&self) -> Option<f64> {
        (self.compared > 0).then(|| self.by_kind.cost_sums.iter().sum())
    }

    /// The lower bound's cost ratio against this allocator, split by kind.
    pub(crate) fn compute_bound_ratios(&self) -> Option<KindValues> {
        Some(self.by_kind.lower_bound.split(1.0 / self.gap.get()?))
    }

    /// [`Self::program_cost`] over the baseline's, or `None` if that is absent or 0.
    pub fn compute_program_cost_ratio(&self) -> Option<f64> {
        let [cost, baseline_cost] = self.paired_program_costs;
        (baseline_cost > 0.0).then(|| cost / baseline_cost)
    }

    /// The total estimated size over the baseline's, or `None` if that is absent or 0.
    pub fn compute_size_ratio(&self) -> Option<f64> {
        let [size, baseline_size] = self.paired_sizes;
        (baseline_size > 0).then(|| size as f64 / baseline_size as f64)
    }

    /// The allocation time per instruction, or `None` if no function was timed.
    pub fn ns_per_instr(&self) -> Option<f64> {
        (self.timed_instrs > 0 && self.nanoseconds > 0)
            .then(|| self.nanoseconds as f64 / self.timed_instrs as f64)
    }
}

/// Totals by allocator.
pub type TotalsByAllocator = IndexMap<String, Totals>;

/// One function under one allocator, for scatter plots.
#[derive(Clone, Copy, Debug)]
pub struct ScatterPoint {
    /// The instruction count.
    pub instrs: u64,
    /// The cost under this allocator.
    pub cost: f64,
    /// The cost under the baseline, if that scored the function.
    pub baseline_cost: Option<f64>,
    /// The allocation time, if it was measured.
    pub alloc_ns: Option<u64>,
}

/// A function that costs more than under the baseline.
#[derive(Clone, Debug)]
pub struct Regression {
    /// The function's row under the more costly allocator.
    pub row: Row,
    /// Its cost under the baseline.
    pub baseline_cost: f64,
}

impl Regression {
    /// The cost plus one, over the baseline's cost plus one.
    pub fn cost_ratio(&self) -> f64 {
        compute_cost_ratio(self.row.cost, self.baseline_cost)
    }

    /// The function's term in the weighted sum of log ratios.
    pub(crate) fn compute_effect(&self) -> f64 {
        self.row.instrs as f64 * self.cost_ratio().ln()
    }
}

/// One line of the comparison table.
pub struct SummaryLine<'a> {
    /// `None` for all workloads together.
    pub workload: Option<&'a str>,
    /// The swept input settings, without the seed.
    pub variant: &'a str,
    /// The allocator's spec.
    pub allocator: &'a str,
    /// The allocator's totals on the workload and variant.
    pub totals: &'a Totals,
}

impl SummaryLine<'_> {
    pub(crate) fn to_json(&self) -> Value {
        let totals = self.totals;
        let mut object = json!({
            "workload": self.workload, "variant": self.variant, "allocator": self.allocator,
            "functions": totals.functions, "failed": totals.failed, "unsupported": totals.unsupported,
            "compared": totals.compared, "instrs": totals.instrs, "saves": totals.saves, "locals": totals.locals,
            "restarted": totals.restarted, "cost_ratio": totals.cost_ratio.get(),
            "worse_by_2x": totals.worse_by_2x, "instrs_per_second": totals.ns_per_instr().map(|ns| 1e9 / ns),
            "program_cost": totals.program_cost, "program_cost_ratio": totals.compute_program_cost_ratio(),
            "size_ratio": totals.compute_size_ratio(),
        });
        for (kind, count) in CODE_KINDS.into_iter().zip(totals.counts) {
            object[kind] = count.into();
        }
        object
    }
}

/// The results along one swept setting.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// By series, then by value. A series that the setting does not apply to has only the value `None`.
    pub series: IndexMap<String, IndexMap<Option<String>, Totals>>,
    /// By series and value, then by seed, which is `None` for inputs that have no swept seed.
    pub(crate) by_seed: IndexMap<(String, Option<String>), IndexMap<Option<String>, Totals>>,
}

/// The totals of a run. Allocators are compared on *common* functions: those that every allocator scored,
/// ignoring allocators that scored no function of the workload.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The allocator that cost ratios are relative to.
    pub baseline: String,
    /// Each spec as given, with the specs that sweeps derived from it.
    pub series: IndexMap<String, IndexSet<String>>,
    /// The totals over all functions.
    pub overall: TotalsByAllocator,
    /// The totals of each workload.
    pub by_workload: IndexMap<String, TotalsByAllocator>,
    /// By variant (seeds pooled), then by workload or `None` for all.
    by_variant: IndexMap<String, IndexMap<Option<String>, TotalsByAllocator>>,
    /// The totals along each swept setting, by its name.
    pub axes: IndexMap<String, Axis>,
    /// A uniform random sample of the common functions, by allocator.
    pub scatter_points: IndexMap<String, Vec<ScatterPoint>>,
    /// The checked allocations that raise the mean cost ratio most, worst first.
    pub regressions: Vec<Regression>,
    /// The first failed rows, at most 20.
    pub failures: Vec<Row>,
    /// The number of failed rows.
    pub failure_count: u64,
}

fn get_or_insert<'a, T: Default>(map: &'a mut IndexMap<String, T>, key: &str) -> &'a mut T {
    let index = map.get_index_of(key).unwrap_or_else(|| map.insert_full(key.into(), T::default()).0);
    &mut map[index]
}

/// Returns `variant` without its seed, so that seeds are pooled.
fn remove_seed(variant: &str) -> String {
    variant.split(',').filter(|setting| !setting.starts_with("seed=")).collect::<Vec<_>>().join(",")
}

impl Summary {
    /// Summarizes `rows`, which must be in the order of a run: the same allocators for each function in turn.
    pub(crate) fn from_rows(rows: &[Row], baseline: &str) -> Self {
        let allocator_count =
            rows.iter().skip(1).take_while(|row| row.allocator != rows[0].allocator).count() + 1;
        let Ok(summary) = Self::build::<Infallible>(baseline, |visit| {
            rows.chunks(allocator_count).for_each(visit);
            Ok(())
        });
        summary
    }

    /// Summarizes the results file at `path`, without holding its rows in memory.
    pub(crate) fn read_csv(path: &Path, baseline: &str) -> Result<Self> {
        Self::build(baseline, |visit| for_each_function(path, visit))
    }

    /// `visit_functions` is called once per pass, and must call its argument with the rows of each function.
    fn build<E>(
        baseline: &str,
        visit_functions: impl Fn(&mut dyn FnMut(&[Row])) -> Result<(), E>,
    ) -> Result<Self, E> {
        let mut summary = Self { baseline: baseline.into(), ..Self::default() };
        let get_group = |row: &Row| (row.workload.clone(), remove_seed(&row.variant));
        // For each group, whether each allocator scored any function.
        let mut participation: IndexMap<_, Vec<bool>> = IndexMap::new();
        visit_functions(&mut |rows| {
            let participates = participation.entry(get_group(&rows[0])).or_default();
            participates.resize(rows.len(), false);
            for (participates, row) in participates.iter_mut().zip(rows) {
                *participates |= row.status.is_scored();
                row.iter_swept_settings().for_each(|(name, _)| _ = get_or_insert(&mut summary.axes, name));
            }
        })?;

        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut counted_weak_symbols = HashSet::new();
        visit_functions(&mut |rows| {
            let participates = &participation[&get_group(&rows[0])];
            let is_common = rows
                .iter()
                .zip(participates)
                .all(|(row, &participates)| row.status.is_scored() || !participates);
            let baseline_row = rows.iter().find(|row| row.allocator == baseline && row.status.is_scored());
            let Row { workload, variant, function, weak_linkage, entry_count, .. } = &rows[0];
            let call_count = entry_count.filter(|_| {
                !(is_common && *weak_linkage)
                    || counted_weak_symbols.insert([workload, variant, function].map(String::clone))
            });
            let context = FunctionContext {
                is_common,
                baseline_cost: baseline_row.map(|row| row.cost),
                baseline_size: baseline_row.and_then(|row| row.estimated_size),
                call_count,
            };
            rows.iter().for_each(|row| summary.add_row(row, context, &mut rng));
        })?;
        Ok(summary)
    }

    fn add_row(&mut self, row: &Row, context: FunctionContext, rng: &mut impl RngExt) {
        let baseline_cost = context.baseline_cost;
        let add = |totals_by_allocator: &mut TotalsByAllocator| {
            get_or_insert(totals_by_allocator, &row.allocator).add_row(row, context)
        };
        if !self.overall.contains_key(&row.allocator) {
            get_or_insert(&mut self.series, &row.series).insert(row.allocator.clone());
        }
        add(&mut self.overall);
        add(get_or_insert(&mut self.by_workload, &row.workload));
        let variant = get_or_insert(&mut self.by_variant, &remove_seed(&row.variant));
        add(variant.entry(Some(row.workload.clone())).or_default());
        add(variant.entry(None).or_default());
        let get_setting = |name: &str| {
            row.iter_swept_settings().find(|&(swept, _)| swept == name).map(|(_, value)| value.to_owned())
        };
        for (name, axis) in &mut self.axes {
            let value = get_setting(name);
            let by_seed = axis.by_seed.entry((row.series.clone(), value.clone())).or_default();
            by_seed.entry(get_setting("seed")).or_default().add_row(row, context);
            get_or_insert(&mut axis.series, &row.series).entry(value).or_default().add_row(row, context);
        }

        if row.status.is_failure() {
            self.failure_count += 1;
            // A function that cannot be read has the same message under every allocator.
            let is_new = self.failures.last().is_none_or(|last| last.message != row.message);
            if self.failures.len() < MAX_LISTED_ROWS && is_new {
                self.failures.push(row.clone());
            }
        }
        if context.is_common && row.status.is_scored() {
            let point =
                ScatterPoint { instrs: row.instrs, cost: row.cost, baseline_cost, alloc_ns: row.alloc_ns };
            let (points, seen_count) = (
                get_or_insert(&mut self.scatter_points, &row.allocator),
                self.overall[&row.allocator].compared,
            );
            if points.len() < MAX_SCATTER_POINTS {
                points.push(point);
            } else if let Some(replaced) = points.get_mut(rng.random_range(0..seen_count) as usize) {
                *replaced = point;
            }
        }
        if let Some(baseline_cost) = baseline_cost
            .filter(|&cost| row.status == Status::Ok && row.llvm_compile.is_none() && row.cost > cost)
        {
            let regression = Regression { row: row.clone(), baseline_cost };
            let index = self
                .regressions
                .partition_point(|other| other.compute_effect() >= regression.compute_effect());
            self.regressions.insert(index, regression);
            self.regressions.truncate(MAX_LISTED_ROWS);
        }
    }

    /// For each variant, the workloads and then, if there are several, all of them together.
    pub fn list_lines(&self) -> Vec<SummaryLine<'_>> {
        let mut lines = Vec::new();
        for (variant, workloads) in &self.by_variant {
            let named = workloads.iter().filter(|(workload, _)| workload.is_some());
            let all = workloads.get_key_value(&None).filter(|_| workloads.len() > 2);
            for (workload, totals_by_allocator) in named.chain(all) {
                let workload = workload.as_deref();
                lines.extend(totals_by_allocator.iter().map(|(allocator, totals)| SummaryLine {
                    workload,
                    variant,
                    allocator,
                    totals,
                }));
            }
        }
        lines
    }
}

/// Calls `visit` with the rows of each function in turn, which are adjacent in the file.
fn for_each_function(csv: &Path, mut visit: impl FnMut(&[Row])) -> Result<()> {
    let mut reader = RowReader::open(csv)?;
    let mut rows: Vec<Row> = Vec::new();
    while let Some(row) = reader.next_row()? {
        if rows.first().is_some_and(|first| first.allocator == row.allocator) {
            visit(&rows);
            rows.clear();
        }
        rows.push(row);
    }
    if !rows.is_empty() {
        visit(&rows);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_weighted_by_size_and_cover_common_functions_only() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let csv = "workload,function,target,allocator,status,instrs,spills,reloads,copies,remats,cost,alloc_ns\n\
            w,f,t,base,ok,30,1,0,0,0,0,60\n  w,f,t,new,ok,30,2,0,0,0,15,30\n  w,f,t,none,unsupported,30,,,,,,\n\
            w,g,t,base,ok,10,1,0,0,0,3,20\n  w,g,t,new,ok,10,2,0,0,0,3,10\n   w,g,t,none,unsupported,10,,,,,,\n\
            w,h,t,base,ok,99,7,0,0,0,1,99\n  w,h,t,new,panic,99,,,,,,\n       w,h,t,none,unsupported,99,,,,,,\n";
        std::fs::write(&file, csv.replace(' ', "")).unwrap();
        let summary = Summary::read_csv(file.path(), "base").unwrap();
        let (base, new) = (&summary.overall["base"], &summary.overall["new"]);
        assert!((new.cost_ratio.get().unwrap() - 8.0).abs() < 1e-9, "16 to the power of 30/40");
        assert_eq!((new.functions, new.compared, new.failed, new.worse_by_2x), (3, 2, 1, 1));
        assert_eq!((base.compared, base.counts[0], base.ns_per_instr()), (2, 2, Some(2.0)));
        assert_eq!((summary.overall["none"].unsupported, summary.failure_count), (3, 1));
        assert_eq!(summary.regressions[0].row.function, "f");
    }

    #[test]
    fn size_ratio_compares_total_estimated_sizes() {
        let rows = [("base", 30), ("new", 45), ("base", 70), ("new", 65)].map(|(allocator, size)| Row {
            allocator: allocator.into(),
            status: Status::Ok,
            estimated_size: Some(size),
            ..Row::default()
        });
        assert_eq!(Summary::from_rows(&rows, "base").overall["new"].compute_size_ratio(), Some(1.1));
    }

    #[test]
    fn program_cost_is_weighted_by_entry_count_and_counts_a_weak_symbol_once() {
        let functions = [
            ("hot", Some(100), false, [2.0, 3.0]),
            ("inline", Some(10), true, [5.0, 1.0]),
            ("inline", Some(10), true, [5.0, 1.0]),
            ("static", Some(1), false, [25.0, 20.0]),
            ("static", Some(1), false, [25.0, 30.0]),
            ("unprofiled", None, false, [1e6, 1.0]),
        ];
        let rows = functions.map(|(name, entry_count, weak_linkage, [base_cost, new_cost])| {
            let row = Row {
                function: name.into(),
                status: Status::Ok,
                entry_count,
                weak_linkage,
                ..Row::default()
            };
            [("base", base_cost), ("new", new_cost)].map(|(name, cost)| Row {
                allocator: name.into(),
                cost,
                ..row.clone()
            })
        });
        let summary = Summary::from_rows(rows.as_flattened(), "base");
        assert_eq!(summary.overall["base"].program_cost, Some(300.0));
        assert_eq!(summary.overall["new"].compute_program_cost_ratio(), Some(1.2));
        assert_eq!(Summary::from_rows(&rows[5], "base").overall["new"].program_cost, None);
    }
}
