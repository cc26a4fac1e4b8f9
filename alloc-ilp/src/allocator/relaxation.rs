//! Solves the spilling program: its linear relaxation by PDHG and, if it is small, the program itself by
//! branch and bound.
//!
//! A clause becomes the row `premise - alternatives - inputs <= 0`, whose violation is charged at the clause's
//! cost. Several inputs are represented by one variable that is at most each of them.

use std::time::Instant;

use alloc_core::IndexVec;
use hashbrown::HashMap;
use microlp::{ComparisonOp, OptimizationDirection, Problem, SolveOptions};

use super::budget::Budget;
use super::program::{FORBIDDEN, ONE, Program, Solution, Var};
use super::registers::CellSet;
use crate::lp::{self, LinearProgram, Solver};

const ITERATIONS_PER_CHECK: usize = 64;
const MAX_ITERATIONS: usize = 4096;
/// The duality gap, relative to the objective plus one, at which PDHG stops.
const TOLERANCE: f64 = 2e-3;
/// The most nodes of a branch-and-bound tree.
const MAX_NODES: u64 = 50;

/// `terms <= limit`, over indices into the columns.
struct LinearRow {
    terms: Vec<(usize, f32)>,
    limit: f32,
    scale: f64,
    penalty: f64,
}

/// The cost of each column, and the rows. The columns are the program's variables, its saves, and then the
/// conjunctions of inputs. The rows are the program's rows, its clauses, and then those of the conjunctions.
fn linearize_program(program: &Program) -> (Vec<f64>, Vec<LinearRow>) {
    let mut costs = program.costs.raw.clone();
    costs.extend(program.saves.iter().map(|_| program.save_cost));
    let mut rows = Vec::new();
    for row in &program.rows {
        let entries = row.entries.iter().map(|&(var, weight)| (var.index(), f32::from(weight)));
        let saves =
            (program.costs.len()..).zip(&program.saves).filter(|&(_, cells)| cells & row.saved_cells != 0);
        let saves = saves.map(|(column, cells)| (column, -((cells & row.saved_cells).count_ones() as f32)));
        let terms = entries.chain(saves).collect();
        rows.push(LinearRow { terms, limit: row.capacity as f32, scale: row.scale, penalty: FORBIDDEN });
    }
    let (mut conjunctions, mut conjunction_rows) = (HashMap::new(), Vec::new());
    for clause in &program.clauses {
        let signed = [(clause.premise, 1.0)].into_iter().chain(clause.alternatives.map(|var| (var, -1.0)));
        let mut terms =
            Vec::from_iter(signed.filter(|&(var, _)| var > ONE).map(|(var, sign)| (var.index(), sign)));
        match &clause.inputs[..] {
            [] => {}
            [input] => terms.push((input.index(), -1.0)),
            inputs => {
                let add_conjunction = || {
                    costs.push(0.0);
                    for input in inputs {
                        let terms = vec![(costs.len() - 1, 1.0), (input.index(), -1.0)];
                        conjunction_rows.push(LinearRow {
                            terms,
                            limit: 0.0,
                            scale: clause.scale,
                            penalty: FORBIDDEN,
                        });
                    }
                    costs.len() - 1
                };
                terms.push((*conjunctions.entry(inputs).or_insert_with(add_conjunction), -1.0));
            }
        }
        let limit = -f32::from(clause.premise == ONE);
        rows.push(LinearRow { terms, limit, scale: clause.scale, penalty: clause.cost });
    }
    rows.append(&mut conjunction_rows);
    (costs, rows)
}

/// An approximate solution of the linear relaxation.
pub(super) struct Relaxation {
    pub values: IndexVec<Var, f64>,
    /// The value of each of [`Program::saves`].
    pub saves: Vec<f64>,
    pub row_duals: Vec<f64>,
    pub clause_duals: Vec<f64>,
    /// No solution of the program costs less. That says nothing of allocations outside the model.
    pub lower_bound: f64,
}

/// Returns `None` as soon as the lower bound reaches `cutoff`.
pub(super) fn solve_relaxation(program: &Program, cutoff: f64, budget: &mut Budget) -> Option<Relaxation> {
    let (costs, rows) = linearize_program(program);
    let mut linear = LinearProgram::default();
    linear.offset = program.offset;
    for cost in costs {
        linear.add_variable(cost, 1.0);
    }
    for LinearRow { terms, limit, scale, penalty } in rows {
        let terms = terms.into_iter().map(|(column, coefficient)| (lp::Var::new(column), coefficient));
        linear.add_soft_row(terms, limit, scale as f32, penalty as f32);
    }
    let mut solver = Solver::new(&linear);
    for _ in 0..MAX_ITERATIONS / ITERATIONS_PER_CHECK {
        solver.run(ITERATIONS_PER_CHECK);
        budget.spend((ITERATIONS_PER_CHECK * linear.get_size()) as u64);
        let lower_bound = solver.lower_bound();
        if lower_bound >= cutoff {
            return None;
        }
        if budget.is_exhausted()
            || solver.estimate_objective() - lower_bound <= TOLERANCE * (lower_bound.abs() + 1.0)
        {
            break;
        }
    }
    let mut primal = solver.primal().iter().map(|&value| f64::from(value));
    let mut duals = solver.duals().iter().map(|&value| f64::from(value));
    Some(Relaxation {
        values: primal.by_ref().take(program.costs.len()).collect(),
        saves: primal.take(program.saves.len()).collect(),
        row_duals: duals.by_ref().take(program.rows.len()).collect(),
        clause_duals: duals.take(program.clauses.len()).collect(),
        lower_bound: solver.lower_bound(),
    })
}

/// The steps that [`solve_exactly`] is charged. The library counts none, so this is an estimate.
pub(super) fn estimate_exact_steps(program: &Program) -> u64 {
    program.compute_size().pow(2)
}

/// The best solution that branch and bound finds, and its saved cells.
pub(super) fn solve_exactly(
    program: &Program,
    banks: &[CellSet],
    deadline: Option<Instant>,
) -> Option<(Solution, CellSet)> {
    let (costs, rows) = linearize_program(program);
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let columns = Vec::from_iter(costs.into_iter().map(|cost| problem.add_binary_var(cost)));
    for LinearRow { terms, limit, penalty, .. } in rows {
        let violation = (penalty != FORBIDDEN).then(|| (problem.add_var(penalty, (0.0, 1.0)), -1.0));
        let terms = terms.into_iter().map(|(column, coefficient)| (columns[column], f64::from(coefficient)));
        problem.add_constraint(Vec::from_iter(terms.chain(violation)), ComparisonOp::Le, limit.into());
    }
    // The registers of a bank are saved in order, as in rounding, which removes the symmetry between them.
    let saves = Vec::from_iter(program.saves.iter().zip(&columns[program.costs.len()..]));
    for &[(first_cells, &first), (second_cells, &second)] in saves.array_windows() {
        if banks[first_cells.trailing_zeros() as usize] & second_cells != 0 {
            problem.add_constraint([(second, 1.0), (first, -1.0)], ComparisonOp::Le, 0.0);
        }
    }
    let mut options = SolveOptions::default();
    options.node_limit = Some(MAX_NODES);
    options.time_limit = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    // An infeasible program, a numerical failure and the limits all leave the rounded solution in place.
    let result = problem.solve_with(options).ok()?.into_solution().ok()?;
    let is_set = |column| result.var_value(column) > 0.5;
    let solution = program.costs.indices().map(|var| var == ONE || var > ONE && is_set(columns[var.index()]));
    let saved =
        saves.iter().filter(|&&(_, &column)| is_set(column)).fold(0, |saved, &(cells, _)| saved | cells);
    Some((solution.collect(), saved))
}
