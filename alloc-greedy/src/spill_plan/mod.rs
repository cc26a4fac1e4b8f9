//! Spill planning: deciding where each value is in a register, before deciding in which (`plan-spills`).
//!
//! Deciding one value at a time gives a register to whichever value asks first, over its whole live range. The planner
//! instead solves for all values of a register bank at once. At each call and each point of high pressure, only so
//! many can be in registers. It minimizes the cost of the reloads, stores and rematerializations that this forces,
//! plus that of the callee-saved registers, each of which raises those limits by one.
//!
//! 1. [`bank`] finds the *contested* values, and [`columns`] gives each a position in a vector.
//! 2. [`builder`] turns the function into a [`problem`]: accesses and capacity constraints, block by block.
//! 3. [`sweep`] passes [`message`]s for eight values per vector operation, and sets a price on each constraint.
//! 4. [`decode`] rounds the messages to a plan, and [`search`] repeats both to choose the number of saved registers.
//! 5. [`regions`] turns the plan into splits. Their complements are spilled, and the main loop assigns the rest.
//!
//! The plan is heuristic, and bounds only the number of values in registers. It ignores subclasses and copies, and
//! leaves out tuples and the values beyond the 64 columns. The main loop corrects all of that.

mod bank;
mod builder;
mod columns;
mod decode;
mod message;
mod problem;
mod regions;
mod search;
mod site;
mod steps;
mod sweep;

use alloc_core::intervals::SplitPlan;
use alloc_core::matrix::Footprint;
use alloc_core::{Decision, Phase, ids};

use self::bank::{Bank, BankPressure, collect_banks};
use self::builder::{BankInput, ProblemBuilder};
use self::columns::ColumnTable;
use self::problem::Problem;
use self::regions::Regions;
use self::search::{PlanSearch, PlanSummary, SearchOptions};
use crate::callee_saved::must_save_before_spilling;
use crate::context::{Context, compute_callee_saved_cost};
use crate::costs::compute_interval_spill_cost;
use crate::frame::{FrameSplitter, shrink_wrap_around};
use crate::priority::crosses_call;
use crate::region::RegionSolver;
use crate::state::Stage;

/// A value without a column is spilled everywhere if that adds less than this fraction to the function's cost.
const NEGLIGIBLE_COST_FRACTION: f32 = 0.002;

#[derive(Default)]
pub(crate) struct SpillPlanner {
    banks: Vec<Bank>,
    /// Parallel to `banks`, and never shortened.
    pressures: Vec<BankPressure>,
    columns: ColumnTable,
    builder: ProblemBuilder,
    problem: Problem,
    search: PlanSearch,
    regions: Regions,
    plan: SplitPlan,
    footprint: Footprint,
    frame_splitter: FrameSplitter,
}

impl SpillPlanner {
    /// Splits and spills the intervals of a function that has none assigned yet, and enables the callee-saved
    /// registers that they need. Returns whether the plan covers every value.
    pub fn plan_spills(&mut self, context: &mut Context, solver: &RegionSolver) -> bool {
        context.assignment.recorder.enter_phase(Phase::Split);
        collect_banks(context.assignment, &mut context.availability.used_callee_saved, &mut self.banks);
        let mut is_complete = self.banks.iter().all(Bank::is_uniform);
        self.pressures.resize_with(self.pressures.len().max(self.banks.len()), BankPressure::default);
        let pressures = &mut self.pressures[..self.banks.len()];
        self.banks
            .iter()
            .zip(&mut *pressures)
            .for_each(|(bank, pressure)| pressure.compute(context.assignment, bank));

        if context.config.shrink_wrap
            && context.config.price_callee_saved
            && !pressures.iter().all(BankPressure::is_sufficient)
        {
            let blocks = context.assignment.analyses.function.blocks();
            shrink_wrap_around(context, |block| {
                self.banks.iter().zip(&*pressures).any(|(bank, pressure)| {
                    let excesses = &pressure.excess[blocks[block].start()..blocks[block].end()];
                    excesses.iter().any(|&excess| excess + bank.saved_count > 0)
                })
            });
        }
        for index in 0..self.banks.len() {
            if !self.pressures[index].is_sufficient() {
                self.plan_bank(context, solver, index);
                self.apply_plan(context);
                self.defer_unplanned(context, solver);
                is_complete &= self.columns.unplanned.is_empty();
            }
        }
        context.assignment.recorder.enter_phase(Phase::Assign);
        is_complete
    }

    /// Solves the problem of the bank at `index`, and enables its callee-saved registers.
    fn plan_bank(&mut self, context: &mut Context, solver: &RegionSolver, index: usize) {
        let (assignment, bank, pressure) =
            (&*context.assignment, &self.banks[index], &mut self.pressures[index]);
        self.columns.assign(assignment, pressure, |id| solver.allows_region_split(assignment, id));
        self.builder
            .build(&BankInput { assignment, bank, pressure, columns: &self.columns }, &mut self.problem);

        let (function, target) = (assignment.analyses.function, assignment.analyses.target);
        let (order, saved) = (target.order(bank.unit_class), &mut context.availability.used_callee_saved);
        let unsaved = order.all & !saved.registers(target, bank.unit_class);
        let call_mask =
            assignment.matrix.call_insts().first().and_then(|&call| function.insts()[call].call_mask);
        let options = SearchOptions {
            max_count: self.problem.max_useful_saved.min(unsaved.len() as u8),
            save_cost: if context.config.price_callee_saved {
                compute_callee_saved_cost(context.assignment)
            } else {
                0.0
            },
            max_repeats: context.config.plan_effort,
        };
        let mut summary = self.search.search(function, &mut self.problem, options);
        let is_spilling_without_saves =
            summary.cost > 0.0 && summary.saved_count == 0 && saved.saves().is_empty();
        if is_spilling_without_saves && options.max_count > 0 && must_save_before_spilling(context.assignment)
        {
            let options = SearchOptions { max_count: 1, save_cost: 0.0, ..options };
            summary =
                PlanSummary { saved_count: 1, ..self.search.search(function, &mut self.problem, options) };
        }
        context.budget.add_cost(summary.cost);

        let preserved = call_mask.map_or(order.all, |mask| order.preserved(mask));
        let enabled = (unsaved & preserved)
            .iter()
            .chain((unsaved & !preserved).iter())
            .take(summary.saved_count.into());
        enabled.for_each(|index| saved.add(target.saves(order.reg(index))));
    }

    /// Splits each planned value into its regions, and spills it elsewhere.
    #[inline(never)]
    fn apply_plan(&mut self, context: &mut Context) {
        self.regions.compute(context.assignment, &self.problem, &self.search.solution);
        for value in &self.columns.values {
            let (assignment, worklist) = (&mut *context.assignment, &mut *context.worklist);
            let mut parts = value.interval..value.interval + 1;
            if self.regions.plan_split(assignment, value, &mut self.plan) {
                if self.plan.is_empty() {
                    worklist.spill(
                        assignment,
                        value.interval,
                        "the spill plan needs its register for other values",
                    );
                    continue;
                }
                let decision = if assignment.is_local(value.interval) {
                    Decision::LocalSplit
                } else {
                    Decision::RegionSplit
                };
                assignment.record(decision, value.interval, || {
                    "into the regions in which the spill plan has it in a register".into()
                });
                let products = worklist.split(assignment, value.interval, &self.plan, false);
                worklist.spill(
                    assignment,
                    products.complement,
                    "the spill plan needs its register for other values here",
                );
                worklist.enqueue_products(assignment, products.parts.clone(), Stage::New);
                parts = products.parts;
            }
            // Such a part needs a callee-saved register inside the frame, and cannot have one outside.
            if context.assignment.frame.is_shrink_wrapped() && value.crosses_call {
                for part in ids(parts) {
                    if crosses_call(context.assignment, part) {
                        self.footprint.load(context.assignment.intervals, part);
                        self.frame_splitter.try_split(context, &self.footprint);
                    }
                }
            }
        }
    }

    /// Defers the values that have no column, so that they take what room the plan leaves. Those that are cheap to
    /// spill are spilled at once: there may be thousands, each live through much of the function.
    fn defer_unplanned(&self, context: &mut Context, solver: &RegionSolver) {
        let costs =
            self.columns.unplanned.iter().map(|&id| compute_interval_spill_cost(context.assignment, id));
        let negligible_cost =
            NEGLIGIBLE_COST_FRACTION * (context.budget.reference_cost() + costs.sum::<f32>());
        for &id in &self.columns.unplanned {
            let cost = compute_interval_spill_cost(context.assignment, id);
            if cost < negligible_cost && solver.allows_region_split(context.assignment, id) {
                context.budget.add_cost(cost);
                context.worklist.spill(
                    context.assignment,
                    id,
                    "too many values of higher weight are live with it",
                );
            } else {
                context.worklist[id].stage = Stage::Split;
            }
        }
    }
}
