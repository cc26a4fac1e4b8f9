//! `ralab explain`: a self-contained HTML page with several allocations of one function and their reasons.
//!
//! [`Explanation`] is embedded as JSON, which the scripts render, so the two must agree on field names.

mod allocation;
mod code;
mod column;
mod costs;
mod html;
mod llvm;
mod lookup;
mod occupancy;
mod reasons;
mod syntax;
#[cfg(test)]
mod tests;

use alloc_core::analysis::{Analyses, LoopId, Profile};
use alloc_core::cost::{ChargeSite, ItemizedScore, Score, itemize};
use alloc_core::intervals::LiveIntervals;
use alloc_core::{IndexVec, Recorder, Trace, check};
use alloc_ilp::{DEFAULT_WORK_LIMIT, LowerBound, compute_lower_bound};
use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use crate::allocate::catch_panic;
use crate::backend::AllocatorBackend;
use crate::input::{LoadedFunction, Loader, ParsedInput};
use crate::names::{demangle, format_count};
use crate::peers::llvm::{allocate_input, find_stored_output};
use crate::plot::ColorMap;
use allocation::AllocationFormatter;
use code::Code;
use column::{AllocatorColumn, Lines};
pub(crate) use html::is_page;
use reasons::ReasonFinder;

/// Several allocations of one function, with the cost of each line and the reason for each spill.
#[derive(Serialize)]
pub struct Explanation {
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    subtitle: String,
    #[serde(flatten)]
    code: Code,
    columns: Vec<AllocatorColumn>,
    #[serde(skip)]
    lower_bound: Option<LowerBound>,
    /// The part of the lower bound in each loop, if the bound was computed.
    #[serde(rename = "loopBounds")]
    loop_bounds: Option<IndexVec<LoopId, f64>>,
}

impl Explanation {
    /// Explains the only function of the INPUT argument `input` that matches `function_name`.
    pub(crate) fn from_input(
        loader: &Loader,
        input: &str,
        function_name: Option<&str>,
        backends: &[AllocatorBackend],
        computes_lower_bound: bool,
    ) -> Result<Self> {
        let (input, index) = lookup::find_function(loader, input, function_name)?;
        let parsed = loader.parse(&input)?;
        let loaded = parsed.load_function(index)?;
        let mut explanation = Self::new(loader, &parsed, &loaded, backends);
        if computes_lower_bound {
            explanation.add_lower_bound(loaded.function());
        }
        Ok(explanation)
    }

    fn add_lower_bound(&mut self, function: &alloc_core::Function) {
        let (bound, profile) = (compute_lower_bound(function, DEFAULT_WORK_LIMIT), Profile::new(function));
        let block_costs = bound.block_costs.iter_enumerated();
        let site_costs =
            block_costs.map(|(block, costs)| (ChargeSite::Block(block), costs::sum_costs(costs)));
        self.loop_bounds = Some(costs::sum_by_loop(Analyses::new(function, &profile), site_costs));
        self.lower_bound = Some(bound);
    }

    fn new(
        loader: &Loader,
        parsed: &ParsedInput,
        loaded: &LoadedFunction,
        backends: &[AllocatorBackend],
    ) -> Self {
        let function = loaded.function();
        let (profile, mut intervals) = (Profile::new(function), LiveIntervals::default());
        intervals.compute(function, &profile);
        let code = Code::new(loaded, &profile, &intervals);
        let analyses = Analyses::new(function, &profile);
        let builder = ColumnBuilder { loader, parsed, loaded, analyses, intervals: &intervals, code: &code };

        let names: Vec<String> = backends.iter().map(AllocatorBackend::to_string).collect();
        let color_map = ColorMap::new(names.iter().map(String::as_str));
        let columns = backends.iter().zip(&names).map(|(backend, name)| {
            let plotters::style::RGBColor(red, green, blue) = color_map.get_color(name);
            let mut column = AllocatorColumn {
                name: name.clone(),
                color: format!("rgb({red} {green} {blue})"),
                ..AllocatorColumn::default()
            };
            let result = catch_panic(|| Ok(builder.fill_column(backend, &mut column)?));
            AllocatorColumn { failure: result.err().map(|failure| failure.message), ..column }
        });
        let subtitle = format!(
            "{} · {} · {} instructions in {} blocks",
            parsed.input.source.format_label(),
            function.target().spec().name,
            format_count(function.instruction_count as u64),
            format_count(function.blocks().len() as u64),
        );
        Self {
            title: demangle(&function.name),
            subtitle,
            columns: columns.collect(),
            code,
            lower_bound: None,
            loop_bounds: None,
        }
    }

    /// Iterates over each allocator's spec, with its score or the reason that it has none.
    pub fn iter_scores(&self) -> impl Iterator<Item = (&str, Result<&Score, &str>)> {
        self.columns.iter().map(|column| {
            (&*column.name, column.score.as_ref().ok_or(column.failure.as_deref().unwrap_or_default()))
        })
    }

    /// Renders the page as one HTML document, which needs no other file.
    pub fn render_html(&self) -> Result<String> {
        Ok(html::render_document(
            &self.title,
            &self.subtitle,
            &self.columns,
            self.lower_bound.as_ref(),
            &serde_json::to_string(self)?,
        ))
    }
}

struct ColumnBuilder<'a> {
    loader: &'a Loader,
    parsed: &'a ParsedInput<'a>,
    loaded: &'a LoadedFunction<'a>,
    analyses: Analyses<'a>,
    intervals: &'a LiveIntervals,
    code: &'a Code,
}

impl ColumnBuilder<'_> {
    /// Allocates with `backend` and fills `column`. On failure, `column` keeps the decisions recorded so far.
    fn fill_column(&self, backend: &AllocatorBackend, column: &mut AllocatorColumn) -> Result<()> {
        let Self { loaded, code, .. } = *self;
        let function = loaded.function();
        match backend {
            AllocatorBackend::Native(pool) => {
                let mut recorder = Recorder::tracing();
                let allocated = pool.spec.instantiate().allocate(function, &mut recorder);
                let trace = recorder.trace.unwrap_or_default();
                column.add_trace(function.target(), &code.names, &trace);
                let allocation = allocated?;
                check(function, &allocation).map_err(|error| {
                    anyhow!(
                        loaded
                            .format_error(error.inst, format!("the checker rejects the allocation: {error}"))
                    )
                })?;
                let formatter = AllocationFormatter { function, code, tracks_values: column.tracks_values };
                self.add_costs(
                    column,
                    formatter.build_lines(&allocation),
                    itemize(function, &allocation),
                    &trace,
                );
            }
            AllocatorBackend::Llvm(peer) => {
                let output = match find_stored_output(peer, self.parsed, &self.loader.settings)? {
                    Some(output) => output,
                    None => allocate_input(peer, self.parsed, &self.loader.toolchain, false)?,
                };
                let (lines, itemized, trace) =
                    llvm::build_lines(loaded.mir().context("the input is not MIR")?, code, &output)?;
                column.add_trace(function.target(), &code.names, &trace);
                self.add_costs(column, lines, itemized, &trace);
            }
        }
        Ok(())
    }

    fn add_costs(
        &self,
        column: &mut AllocatorColumn,
        mut lines: Lines,
        itemized: ItemizedScore,
        trace: &Trace,
    ) {
        let Self { analyses, intervals, code, .. } = *self;
        costs::charge_lines(analyses, &itemized, &mut lines);
        if column.tracks_values {
            let mut finder = ReasonFinder::new(analyses, intervals, &code.names, trace, &itemized.saved_regs);
            column.spilled_values =
                costs::rank_spilled_values(&lines, |value, inst| finder.find_reason(value, inst));
        }
        let site_costs = itemized.charges.iter().map(|charge| (charge.site, costs::sum_costs(&charge.costs)));
        column.loop_costs = costs::sum_by_loop(analyses, site_costs);
        (column.lines, column.score) = (lines, Some(itemized.score));
    }
}
