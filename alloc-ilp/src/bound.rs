//! The lower bound: the minimum, over the possible prologue positions, of a linear program's dual bound.
//!
//! The programs are solved together. The one with the lowest bound always runs next, so the others are solved
//! only as far as it takes to rule them out.

use alloc_core::cost::CostBreakdown;
use alloc_core::{BlockId, Function};
use oxc_index::{IndexVec, index_vec};

use crate::analysis::banks::Banks;
use crate::analysis::demands::DemandContext;
use crate::analysis::flow::{FREQUENCY_TOLERANCE, Flow};
use crate::analysis::save_points::FrameCases;
use crate::analysis::values::Values;
use crate::lp::Solver;
use crate::relaxation::{Model, build_model};

/// The work limit of `ralab bench --lower-bound`: a few seconds of CPU time.
pub const DEFAULT_WORK_LIMIT: u64 = 4_000_000_000;

/// The limit on the sum, over the blocks, of their live values.
const MAX_LIVE_IN_COUNT: usize = 4_000_000;
/// The limit on the total size of a function's linear programs, which take about 40 bytes per unit.
const MAX_MODEL_SIZE: usize = 40_000_000;
const MAX_ITERATION_COUNT: usize = 6000;
/// The number of iterations between tests for convergence.
const BATCH_SIZE: usize = 32;
/// The solver stops when its objective estimate is within this fraction of the bound plus 1.
const TOLERANCE: f64 = 1e-3;
/// The tolerance grows by this much per unit of work, so that a large function stops before its last digits.
const TOLERANCE_PER_WORK: f64 = 1e-11;

/// A lower bound on the cost of allocating a function.
///
/// Only `cost` is proven. The other fields attribute it to where the relaxation's own solution incurs it,
/// scaled so that they sum to `cost`. An allocation may cost less in one category or block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LowerBound {
    /// No allocation that [`alloc_core::check()`] accepts has a lower [`alloc_core::cost::score`].
    pub cost: f64,
    /// The attribution to cost categories.
    pub costs: CostBreakdown<f64>,
    /// The attribution to blocks. Code on an edge counts in the predecessor, unless the successor has a lower
    /// loop depth. Saves and restores count in the block of the prologue. A deleted instruction makes the
    /// remat cost of its block negative.
    pub block_costs: IndexVec<BlockId, CostBreakdown<f64>>,
}

/// Computes a lower bound on the cost of every allocation of `function`, which must be valid.
///
/// `work_limit` caps the solver's iterations times the size of the linear program. The bound is valid for any
/// limit, and the same on every machine. It is 0 on a target with locals, and for a function so large that the
/// linear program would not fit in about 2 GB.
///
/// ```
/// use workloads::text::{Context, parse};
///
/// let text = "ralab 1\ntarget x86_64\nfunction f {\nentry: live-in $rdi
///     %x:gr64 = copy $rdi
///     $rax = copy %x
///     ret $rax [terminator]\n}";
/// let function = &parse(text, Context::default()).unwrap()[0].function;
/// // One copy is unavoidable.
/// let bound = alloc_ilp::compute_lower_bound(function, alloc_ilp::DEFAULT_WORK_LIMIT);
/// assert!((0.199..=0.2).contains(&bound.cost));
/// ```
pub fn compute_lower_bound(function: &Function, work_limit: u64) -> LowerBound {
    let Some(models) = build_models(function) else {
        let block_costs = index_vec![CostBreakdown::default(); function.blocks().len()];
        return LowerBound { block_costs, ..LowerBound::default() };
    };
    let mut solvers =
        Vec::from_iter(models.iter().map(|model| (model, Solver::new(&model.program).with_step_balancing())));
    let mut work = 0;
    loop {
        let lowest = solvers.iter_mut().min_by(|a, b| a.1.lower_bound().total_cmp(&b.1.lower_bound()));
        let (model, solver) = lowest.expect("the last case is always kept");
        let bound = solver.lower_bound();
        work += (BATCH_SIZE * model.program.get_size()) as u64;
        if work > work_limit
            || solver.iteration_count() >= MAX_ITERATION_COUNT
            || solver.iteration_count() > 0
                && solver.estimate_objective() - bound
                    <= (TOLERANCE + TOLERANCE_PER_WORK * work as f64) * (bound.abs() + 1.0)
        {
            // The margin covers the rounding of frequencies, and the credits in unreachable blocks.
            let max_credit = models.iter().map(|model| model.total_credit).fold(0.0, f64::max);
            let margin = 4.0 * FREQUENCY_TOLERANCE * (bound.abs() + max_credit) + 1e-9;
            return attribute_cost(
                (bound - margin).max(0.0),
                model.itemize(solver.primal(), function.blocks().len()),
            );
        }
        solver.run(BATCH_SIZE);
    }
}

fn build_models(function: &Function) -> Option<Vec<Model>> {
    if function.target().spec().has_locals {
        return None;
    }
    let (banks, flow) = (Banks::new(function), Flow::new(function));
    let values = Values::new(function, &banks, &flow, MAX_LIVE_IN_COUNT)?;
    let context = DemandContext::new(function, &banks, &flow, &values);
    let entry_demands = context.compute_entry_demands(MAX_LIVE_IN_COUNT)?;
    let cases = FrameCases::new(function, &banks, &flow);
    let (mut models, mut max_size) = (Vec::new(), MAX_MODEL_SIZE);
    for case in cases.cases.iter().rev() {
        let model = build_model(&context, &entry_demands, (&cases, case), max_size)?;
        if models.is_empty() || !model.is_infeasible {
            max_size = max_size.saturating_sub(model.program.get_size());
            models.push(model);
        }
    }
    Some(models)
}

/// Scales `block_costs` so that they sum to `cost`. If they are all 0, `cost` counts as reloads at the entry.
fn attribute_cost(cost: f64, mut block_costs: IndexVec<BlockId, CostBreakdown<f64>>) -> LowerBound {
    let mut total: f64 =
        block_costs.iter().flat_map(CostBreakdown::to_named_values).map(|(_, cost)| cost).sum();
    if total <= 0.0 {
        block_costs[BlockId::ENTRY].reloads = 1.0;
        total += 1.0;
    }
    let mut costs = CostBreakdown::default();
    for block_cost in &mut block_costs {
        let CostBreakdown { spills, reloads, copies, remats, saves, restores, jumps } = block_cost;
        [spills, reloads, copies, remats, saves, restores, jumps]
            .into_iter()
            .for_each(|part| *part *= cost / total);
        costs += *block_cost;
    }
    LowerBound { cost, costs, block_costs }
}
