//! Linear programs with bounded variables, and a first-order solver for them.
//!
//! A [`LinearProgram`] minimizes `offset + cost · x` over `0 <= x <= upper`, subject to rows `a · x <= limit`.
//! A row with a finite *penalty* is soft: it adds `penalty * max(0, a · x - limit)` to the objective instead.
//!
//! ```
//! use alloc_ilp::lp::{LinearProgram, Solver};
//!
//! // Minimize 2x + 3y subject to x + y >= 1.5.
//! let mut program = LinearProgram::default();
//! let (x, y) = (program.add_variable(2.0, 1.0), program.add_variable(3.0, 1.0));
//! program.add_row([(x, -1.0), (y, -1.0)], -1.5, 1.0);
//! let mut solver = Solver::new(&program);
//! solver.run(500);
//! assert!((3.499..=3.5).contains(&solver.lower_bound()));
//! assert!((solver.primal()[y] - 0.5).abs() < 0.01);
//! ```

mod solver;

use alloc_core::define_ids;
use oxc_index::IndexVec;

pub use solver::Solver;

define_ids! {
    /// A variable of a [`LinearProgram`].
    Var(u32) = "x{}";
    /// A row of a [`LinearProgram`].
    RowId(u32) = "row{}";
}

/// One nonzero coefficient of the constraint matrix.
#[derive(Clone, Copy, Debug)]
struct Entry {
    row: RowId,
    var: Var,
    coefficient: f32,
}

/// A minimization problem, as the [module documentation](self) defines it.
#[derive(Clone, Debug, Default)]
pub struct LinearProgram {
    /// The constant term of the objective.
    pub offset: f64,
    costs: IndexVec<Var, f64>,
    upper_bounds: IndexVec<Var, f32>,
    /// Sorted by row.
    entries: Vec<Entry>,
    limits: IndexVec<RowId, f32>,
    penalties: IndexVec<RowId, f32>,
    scales: IndexVec<RowId, f32>,
}

impl LinearProgram {
    /// Adds a variable that ranges from 0 to `upper_bound`, which must be finite.
    pub fn add_variable(&mut self, cost: f64, upper_bound: f32) -> Var {
        assert!((0.0..f32::INFINITY).contains(&upper_bound), "`upper_bound` is {upper_bound}");
        self.upper_bounds.push(upper_bound);
        self.costs.push(cost)
    }

    /// The upper bound of `var`.
    pub fn get_upper_bound(&self, var: Var) -> f32 {
        self.upper_bounds[var]
    }

    /// Adds `cost` to the objective coefficient of `var`.
    pub fn add_cost(&mut self, var: Var, cost: f64) {
        self.costs[var] += cost;
    }

    /// Adds the hard row `terms <= limit`. `scale` is the expected magnitude of its dual value, such as a
    /// block frequency. It sets the step size, so it affects the speed of convergence but not the optimum.
    pub fn add_row(&mut self, terms: impl IntoIterator<Item = (Var, f32)>, limit: f32, scale: f32) -> RowId {
        self.add_soft_row(terms, limit, scale, f32::INFINITY)
    }

    /// Adds `penalty * max(0, terms - limit)` to the objective. See [`Self::add_row`] for `scale`.
    pub fn add_soft_row(
        &mut self,
        terms: impl IntoIterator<Item = (Var, f32)>,
        limit: f32,
        scale: f32,
        penalty: f32,
    ) -> RowId {
        assert!(scale > 0.0 && penalty >= 0.0, "a row has `scale` {scale} and `penalty` {penalty}");
        let row = self.limits.push(limit);
        self.entries.extend(terms.into_iter().map(|(var, coefficient)| Entry { row, var, coefficient }));
        self.scales.push(scale);
        self.penalties.push(penalty)
    }

    /// The number of variables, rows and nonzero coefficients, to which the time of an iteration is
    /// proportional.
    pub fn get_size(&self) -> usize {
        self.costs.len() + self.limits.len() + self.entries.len()
    }

    /// The Lagrangian dual function. By weak duality, it is at most the optimum for any `duals` from 0 to
    /// their rows' penalties.
    fn evaluate_dual(&self, duals: &IndexVec<RowId, f32>) -> f64 {
        let mut reduced_costs = self.costs.clone();
        for entry in &self.entries {
            reduced_costs[entry.var] += f64::from(entry.coefficient) * f64::from(duals[entry.row]);
        }
        let columns = reduced_costs.iter().zip(&self.upper_bounds);
        let rows = duals.iter().zip(&self.limits);
        self.offset + columns.map(|(cost, &upper)| cost.min(0.0) * f64::from(upper)).sum::<f64>()
            - rows.map(|(&dual, &limit)| f64::from(dual) * f64::from(limit)).sum::<f64>()
    }

    /// The objective at `primal`. A violated hard row is charged at its value in `duals` plus its scale.
    fn estimate_objective(&self, primal: &IndexVec<Var, f32>, duals: &IndexVec<RowId, f32>) -> f64 {
        let mut excesses: IndexVec<RowId, f32> = self.limits.iter().map(|limit| -limit).collect();
        for entry in &self.entries {
            excesses[entry.row] += entry.coefficient * primal[entry.var];
        }
        let get_penalty = |row: RowId| match self.penalties[row] {
            f32::INFINITY => duals[row] + self.scales[row],
            penalty => penalty,
        };
        let violations = excesses.iter_enumerated().map(|(row, excess)| excess.max(0.0) * get_penalty(row));
        self.offset
            + self.costs.iter().zip(primal).map(|(cost, &value)| cost * f64::from(value)).sum::<f64>()
            + violations.map(f64::from).sum::<f64>()
    }
}
