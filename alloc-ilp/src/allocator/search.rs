//! The search for one function: which programs to solve, and which of their solutions to lower.
//!
//! For each frame region it solves the relaxation, and rounds that for a few sets of saved registers. The
//! program only estimates copies and jumps, so every solution that might win is assigned registers, lowered
//! and scored by the cost model. A region is abandoned when its relaxation cannot beat the best score.

use alloc_core::{Allocation, Function, Recorder, TracedSegment, cost};
use rand::SeedableRng;

use super::budget::Budget;
use super::context::Context;
use super::frame::{FrameRegion, list_regions};
use super::model::Model;
use super::plan::Plan;
use super::pressure::Occupancy;
use super::program::{Program, Solution};
use super::registers::CellSet;
use super::relaxation::{Relaxation, estimate_exact_steps, solve_exactly, solve_relaxation};
use super::rounding::Rounder;
use super::{Config, Random, emit, exchange, scan};

/// The most pairs of a value and an instruction at which it is live. Memory is proportional to them.
const MAX_LIVE_SIZE: u64 = 10_000_000;
/// The steps that building a program takes for each such pair.
const STEPS_PER_LIVE_INST: u64 = 100;
/// A solution within this fraction of the relaxation is not improved further.
const ROUNDING_TOLERANCE: f64 = 3e-3;
/// A smaller frame is tried only if it could save this fraction of the cost.
const MIN_FRAME_SAVING: f64 = 5e-3;
const REMAT_WEIGHTS: [f64; 3] = [1.0, 0.3, 0.05];
/// The most times that one relaxation is rounded and lowered.
const MAX_PASSES: usize = 2;
/// A pass is repeated only if the remaining steps are this many times what it took.
const RESTART_RESERVE: u64 = 8;

/// An allocation, its cost, and its segments if the recorder keeps a trace.
pub(super) struct Candidate {
    pub allocation: Allocation,
    pub cost: f64,
    pub segments: Vec<TracedSegment>,
}

/// The objective of a spilling program before register assignment, infinite for a stage that gave no result.
#[derive(Clone, Copy)]
pub(super) struct StageCosts {
    /// The lower bound from its linear relaxation.
    pub relaxed: f64,
    /// The objective of its best integer solution.
    pub rounded: f64,
}

impl StageCosts {
    pub const UNSOLVED: Self = Self { relaxed: f64::INFINITY, rounded: f64::INFINITY };
}

/// A feasible solution of a program.
struct ScoredSolution {
    solution: Solution,
    saved: CellSet,
    objective: f64,
}

impl ScoredSolution {
    fn new(program: &Program, solution: Solution, saved: CellSet) -> Self {
        Self { objective: program.evaluate(&solution, saved), solution, saved }
    }
}

struct Search<'a> {
    /// The function that is scored. That of `context` may have renamed uses.
    function: &'a Function,
    context: &'a Context<'a>,
    config: &'a Config,
    recorder: &'a mut Recorder,
    random: Random,
    /// The cost to beat: that of `best`, or of the heuristics.
    best_cost: f64,
    best: Option<Candidate>,
    /// Whether the remat total of an allocation from the current program was clamped.
    is_clamped: bool,
}

/// The best allocation that the search finds, if it costs less than `cost_to_beat`, and the least cost of each
/// stage over the frame regions.
pub(super) fn search_allocation(
    function: &Function,
    context: &Context,
    config: &Config,
    cost_to_beat: f64,
    recorder: &mut Recorder,
    budget: &mut Budget,
) -> (Option<Candidate>, StageCosts) {
    let live_sizes = context.values.iter().map(|value| value.estimate_live_size(context.analyses.function));
    let live_size = live_sizes.sum::<usize>() as u64;
    let mut least = StageCosts::UNSOLVED;
    if live_size > MAX_LIVE_SIZE {
        return (None, least);
    }
    let random = Random::seed_from_u64(config.seed.into());
    let mut search = Search {
        function,
        context,
        config,
        recorder,
        random,
        best_cost: cost_to_beat,
        best: None,
        is_clamped: false,
    };
    let mut regions = list_regions(context);
    let (whole_cost, save_count) = (regions[0].save_cost, context.registers.optional_saves.len() as f64);
    let is_promising = |region: &FrameRegion| {
        config.shrink_wrap && (whole_cost - region.save_cost) * save_count > MIN_FRAME_SAVING * cost_to_beat
    };
    regions.extract_if(1.., |region| !is_promising(region)).for_each(drop);
    for (index, region) in regions.iter().enumerate() {
        if budget.is_exhausted() || budget.remaining_steps < 2 * STEPS_PER_LIVE_INST * live_size {
            break;
        }
        let percentage = if index + 1 == regions.len() { 100 } else { 60 };
        let costs = budget.with_share(percentage, |budget| search.search_region(region, budget));
        least = StageCosts {
            relaxed: least.relaxed.min(costs.relaxed),
            rounded: least.rounded.min(costs.rounded),
        };
    }
    (search.best, least)
}

impl Search<'_> {
    /// Returns the costs of the last program that it solves.
    fn search_region(&mut self, frame: &FrameRegion, budget: &mut Budget) -> StageCosts {
        let mut costs = StageCosts::UNSOLVED;
        // The cost model clamps the remat total at zero. Where it does, the program overrates deleting a def,
        // and the weight of remats is the Lagrange multiplier of that clamp.
        for remat_weight in REMAT_WEIGHTS {
            self.is_clamped = false;
            costs = self.search_program(frame, remat_weight, budget).unwrap_or(costs);
            if !self.is_clamped || budget.is_exhausted() {
                break;
            }
        }
        costs
    }

    /// Returns `None` if the program is infeasible, or its relaxation cannot beat the best score.
    fn search_program(
        &mut self,
        frame: &FrameRegion,
        remat_weight: f64,
        budget: &mut Budget,
    ) -> Option<StageCosts> {
        let context = self.context;
        self.recorder.enter_custom_phase("model");
        let mut model = Model::new(context, frame, remat_weight);
        let occupancy = Occupancy::new(context, &model);
        occupancy.add_rows(context, frame, &mut model.program);
        budget.spend(STEPS_PER_LIVE_INST / 2 * occupancy.entry_count() as u64);
        let program = &model.program;
        if program.is_infeasible {
            return None;
        }
        self.recorder.enter_custom_phase("relax");
        let cutoff = self.best_cost;
        let relaxation = budget.with_share(40, |budget| solve_relaxation(program, cutoff, budget))?;
        let mut costs = StageCosts { relaxed: relaxation.lower_bound, ..StageCosts::UNSOLVED };
        let mut rounder = Rounder::new(program, &relaxation);
        // Solutions with the same objective differ in their copies, so a restart can gain even at the optimum.
        for pass in 0..MAX_PASSES {
            let steps_before = budget.remaining_steps;
            let mut solutions =
                budget.with_share(50, |budget| self.round_relaxation(&mut rounder, pass, budget));
            if pass == 0 {
                self.add_exact_solution(program, &relaxation, &mut solutions, budget);
            }
            solutions.sort_by(|a, b| a.objective.total_cmp(&b.objective));
            costs.rounded = solutions.first().map_or(costs.rounded, |best| best.objective.min(costs.rounded));
            for (index, ScoredSolution { solution, saved, objective }) in solutions.iter().enumerate() {
                if *objective >= self.best_cost || index > 0 && budget.is_exhausted() {
                    break;
                }
                let unsaved = program.collect_save_cells() & !saved;
                let plan = Plan { context, frame, model: &model, occupancy: &occupancy, solution, unsaved };
                let percentage = if index + 1 == solutions.len() { 100 } else { 75 };
                budget.with_share(percentage, |budget| self.lower_plan(&plan, budget));
            }
            let steps = steps_before - budget.remaining_steps;
            if budget.is_exhausted()
                || budget.remaining_steps / RESTART_RESERVE < steps
                || relaxation.lower_bound >= self.best_cost
            {
                break;
            }
        }
        Some(costs)
    }

    /// Rounds the relaxation for each set of saved registers that the `pass` tries.
    fn round_relaxation(
        &mut self,
        rounder: &mut Rounder,
        pass: usize,
        budget: &mut Budget,
    ) -> Vec<ScoredSolution> {
        self.recorder.enter_custom_phase("round");
        let (program, relaxation) = (rounder.program, rounder.relaxation);
        let biases = if pass == 1 { [0.5, 1.5, -0.5] } else { [0.5, 0.85, 0.15] };
        let mut save_sets = Vec::from_iter(
            biases.map(|bias| round_saves(program, relaxation, &self.context.registers.banks, bias)),
        );
        save_sets.push(program.collect_save_cells());
        let (target_cost, mut solutions) = (compute_target_cost(relaxation), Vec::new());
        for (index, &saved) in save_sets.iter().enumerate() {
            // Saving every register is the last resort.
            let is_needed = solutions.is_empty() || index + 1 < save_sets.len() && !budget.is_exhausted();
            if is_needed && !save_sets[..index].contains(&saved) {
                let solution = budget.with_share(70, |budget| {
                    rounder.find_solution(saved, target_cost, pass > 0, &mut self.random, budget)
                });
                solutions.extend(solution.map(|solution| ScoredSolution::new(program, solution, saved)));
            }
        }
        solutions
    }

    /// Runs branch and bound if `program` is small and the rounded `solutions` may not be optimal.
    fn add_exact_solution(
        &mut self,
        program: &Program,
        relaxation: &Relaxation,
        solutions: &mut Vec<ScoredSolution>,
        budget: &mut Budget,
    ) {
        let steps = estimate_exact_steps(program);
        let best_objective = solutions.iter().map(|rounded| rounded.objective).fold(f64::INFINITY, f64::min);
        if best_objective > compute_target_cost(relaxation)
            && program.costs.len() <= self.config.exact_size as usize
            && steps <= budget.remaining_steps
            && !budget.is_exhausted()
        {
            self.recorder.enter_custom_phase("branch_and_bound");
            budget.spend(steps);
            let exact = solve_exactly(program, &self.context.registers.banks, budget.deadline);
            let exact = exact.map(|(solution, saved)| ScoredSolution::new(program, solution, saved));
            solutions.extend(exact.filter(|exact| exact.objective < best_objective));
        }
    }

    fn lower_plan(&mut self, plan: &Plan, budget: &mut Budget) {
        let function = self.function;
        self.recorder.enter_custom_phase("coalesce");
        budget.spend(STEPS_PER_LIVE_INST / 4 * plan.occupancy.entry_count() as u64);
        let Some(grid) = scan::assign_registers(plan) else {
            return self.recorder.add_custom_count("unassignable", 1);
        };
        let grid = exchange::minimize_copies(plan, grid, &mut self.random, budget);
        let allocation = emit::emit_allocation(plan, &grid);
        debug_assert_eq!(alloc_core::check(function, &allocation), Ok(()));
        let score = cost::score(function, &allocation);
        let cost = score.cost();
        self.is_clamped |= score.costs.remats == 0.0 && score.count.remats > 0;
        if cost < self.best_cost {
            let segments = self.recorder.trace.as_ref().map(|_| emit::list_segments(plan, &grid));
            self.best = Some(Candidate { allocation, cost, segments: segments.unwrap_or_default() });
            self.best_cost = cost;
        }
    }
}

/// The objective at which a solution counts as optimal for its program.
fn compute_target_cost(relaxation: &Relaxation) -> f64 {
    relaxation.lower_bound + ROUNDING_TOLERANCE * (relaxation.lower_bound.abs() + 1.0)
}

/// The first registers of each bank, as many as the relaxation saves there plus `bias`, rounded down.
fn round_saves(program: &Program, relaxation: &Relaxation, banks: &[CellSet], bias: f64) -> CellSet {
    let mut saved = 0;
    for (index, &cells) in program.saves.iter().enumerate() {
        let is_in_bank = |&other: &usize| banks[cells.trailing_zeros() as usize] & program.saves[other] != 0;
        let total: f64 =
            (0..program.saves.len()).filter(is_in_bank).map(|other| relaxation.saves[other]).sum();
        if (0..=index).filter(is_in_bank).count() as f64 <= total + bias {
            saved |= cells;
        }
    }
    saved
}
