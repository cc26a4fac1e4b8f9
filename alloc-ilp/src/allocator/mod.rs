//! The allocator `ilp`: the cheapest allocation that a bounded search finds.
//!
//! It works in two phases, after Appel and George. An integer program decides where each value is in a
//! register, which gives the spills, reloads, rematerializations, folds and callee-saved registers. Register
//! assignment then chooses the registers so as to need few copies. The result competes with those of greedy
//! and linear scan, so it is never costlier than either. `docs/ilp.md` describes the method and its limits.
//!
//! | stage | modules |
//! | --- | --- |
//! | analysis | `renaming`, `registers`, `values`, `constants`, `context`, `frame` |
//! | the program | `program`, `model`, `folding`, `pressure` |
//! | solving it | `relaxation`, `rounding`, `crossover` |
//! | assignment | `plan`, `grid`, `scan`, `copies`, `exchange` |
//! | lowering | `emit` |

mod budget;
mod config;
mod constants;
mod context;
mod copies;
mod crossover;
mod emit;
mod exchange;
mod folding;
mod frame;
mod grid;
mod model;
mod plan;
mod pressure;
mod program;
mod registers;
mod relaxation;
mod renaming;
mod rounding;
mod scan;
mod search;
mod values;

use alloc_core::intervals::LiveIntervals;
use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Analyses, Function, Phase, Profile, Recorder, cost,
    debug,
};

use crate::compute_lower_bound;
use budget::Budget;
pub use config::Config;
use search::{Candidate, StageCosts};

/// The most instructions of a function whose lower bound is computed. A larger one hardly ever reaches it.
const MAX_PROOF_SIZE: usize = 500;
const MAX_PROOF_STEPS: u64 = 50_000_000;
/// The distance from the lower bound, relative to the cost plus one, that counts as optimal. The bound comes
/// from an iterative solver, which stops at about half of this.
const OPTIMALITY_TOLERANCE: f64 = 2e-3;

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Returns the allocator `ilp`, for the command line.
pub fn kind() -> AllocatorKind {
    let about = "near-optimal allocation by integer programming; slow";
    AllocatorKind::new("ilp", about, Config::default().describe_options(), |options| {
        Ok(Box::new(IlpAllocator::new(Config::default().with_options(options))))
    })
}

/// The near-optimal allocator.
pub struct IlpAllocator {
    config: Config,
    heuristics: [Box<dyn Allocator>; 2],
}

impl IlpAllocator {
    /// Creates an allocator with the options of `config`.
    pub fn new(config: Config) -> Self {
        let greedy = alloc_greedy::Greedy::new(alloc_greedy::Config::default());
        Self { config, heuristics: [Box::new(greedy), Box::new(alloc_linear::LinearScan::default())] }
    }

    /// The cheaper result of greedy and linear scan. Fails, with greedy's error, only if both do.
    fn run_heuristics(
        &mut self,
        function: &Function,
        recorder: &mut Recorder,
    ) -> Result<(Allocation, f64), AllocError> {
        let results = self.heuristics.each_mut().map(|heuristic| {
            let mut own_recorder =
                if recorder.trace.is_some() { Recorder::tracing() } else { Recorder::default() };
            let allocation = heuristic.allocate(function, &mut own_recorder)?;
            Ok((cost::score(function, &allocation).cost(), allocation, own_recorder.trace))
        });
        let (cost, allocation, trace) = match results {
            [Ok(greedy), Ok(linear)] => {
                if linear.0 < greedy.0 {
                    linear
                } else {
                    greedy
                }
            }
            [Err(_), Ok(result)] | [Ok(result), Err(_)] => result,
            [Err(error), Err(_)] => return Err(error),
        };
        recorder.trace = trace;
        Ok((allocation, cost))
    }

    /// Returns the result of the search, or `None` if it does not apply to `function`.
    fn improve_allocation(
        &self,
        function: &Function,
        cost: f64,
        recorder: &mut Recorder,
        budget: &mut Budget,
    ) -> Option<(Option<Candidate>, StageCosts)> {
        if cost == 0.0 || function.target().spec().has_locals || budget.is_exhausted() {
            return None;
        }
        recorder.enter_phase(Phase::Analyze);
        let (profile, mut intervals) = (Profile::new(function), LiveIntervals::default());
        let renamed = renaming::rename_copy_sources(function, &profile);
        let analyses = Analyses::new(renamed.as_ref().unwrap_or(function), &profile);
        intervals.compute(analyses.function, &profile);
        let context = context::Context::new(analyses, &intervals, self.config.remat_with_operands)?;
        Some(search::search_allocation(function, &context, &self.config, cost, recorder, budget))
    }
}

impl Allocator for IlpAllocator {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        let mut budget = self.config.start_budget();
        recorder.enter_custom_phase("heuristics");
        let (mut allocation, mut cost) =
            self.run_heuristics(function, recorder).inspect_err(|_| recorder.enter_phase(None))?;
        let (candidate, stage_costs) = self
            .improve_allocation(function, cost, recorder, &mut budget)
            .unwrap_or((None, StageCosts::UNSOLVED));
        recorder.add_custom_count("improved", candidate.is_some().into());
        if let Some(candidate) = candidate {
            (allocation, cost) = (candidate.allocation, candidate.cost);
            allocation.debug = debug::follow(function, &allocation);
            if let Some(trace) = &mut recorder.trace {
                trace.events.clear();
                trace.assigned_segments = candidate.segments;
            }
        }
        for (name, stage_cost) in
            [("relaxed_millicost", stage_costs.relaxed), ("rounded_millicost", stage_costs.rounded)]
        {
            recorder.add_custom_count(name, (1e3 * stage_cost.clamp(0.0, cost)).round() as u64);
        }
        recorder.enter_custom_phase("prove");
        recorder.add_custom_count("optimal", prove_optimal(function, cost, &budget).into());
        recorder.enter_phase(None);
        Ok(allocation)
    }
}

/// Whether the lower bound shows that no allocation of `function` costs less than `cost`.
fn prove_optimal(function: &Function, cost: f64, budget: &Budget) -> bool {
    let compute_bound = || compute_lower_bound(function, budget.remaining_steps.min(MAX_PROOF_STEPS)).cost;
    cost == 0.0
        || function.insts().len() <= MAX_PROOF_SIZE
            && !budget.is_exhausted()
            && cost - compute_bound() <= OPTIMALITY_TOLERANCE * (cost + 1.0)
}
