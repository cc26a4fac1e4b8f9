//! The primal-dual hybrid gradient method (PDHG).
//!
//! An iteration takes a projected gradient step on the variables and then one on the row duals, at the cost of
//! two sparse matrix-vector products. The step sizes are Pock and Chambolle's diagonal preconditioner, for
//! rows that are weighted by their scales. Iterates are reflected and averaged with an anchor (Halpern
//! iteration), which is reset whenever the fixed-point residual has fallen enough, as Lu and Yang propose.
//!
//! Every dual iterate yields a valid lower bound, which is evaluated in double precision. Primal iterates are
//! feasible only in the limit. The method reaches three or four digits quickly, and more only slowly.

use oxc_index::{IndexSlice, IndexVec, index_vec};

use super::{Entry, LinearProgram, RowId, Var};

/// The number of iterations between evaluations of the bound and of the restart criteria.
const CHECK_INTERVAL: usize = 32;
/// The anchor is reset when the residual has fallen to this fraction of its value at the last restart.
const SUFFICIENT_DECAY: f64 = 0.2;
/// It is also reset when the iterations since the last restart are this fraction of all iterations.
const MAX_EPOCH_FRACTION: f64 = 0.36;

/// Steps are balanced when the squared primal distance is this multiple of the dual one.
const DUAL_PREFERENCE: f64 = 4.0;

/// The primal or the dual half of the iteration's state.
struct Iterate<I: oxc_index::Idx> {
    /// The Halpern iterate, which may violate the bounds.
    current: IndexVec<I, f32>,
    /// The result of the last projected step.
    projected: IndexVec<I, f32>,
    anchor: IndexVec<I, f32>,
    step_sizes: IndexVec<I, f32>,
    /// The direction that the next step descends. After the step, the reflection of `current` in `projected`.
    scratch: IndexVec<I, f32>,
}

impl<I: oxc_index::Idx> Iterate<I> {
    fn new(step_sizes: IndexVec<I, f32>) -> Self {
        let zeros = index_vec![0.0; step_sizes.len()];
        let (current, projected, anchor) = (zeros.clone(), zeros.clone(), zeros.clone());
        Self { current, projected, anchor, step_sizes, scratch: zeros }
    }

    /// Takes a projected step along `-scratch`, and averages its reflection with the anchor.
    fn take_step(&mut self, upper_bounds: &[f32], anchor_weight: f32) {
        let inputs = self.step_sizes.iter().zip(upper_bounds).zip(&self.anchor);
        let outputs = self.current.iter_mut().zip(&mut self.projected).zip(&mut self.scratch);
        for (((step_size, &upper), anchor), ((current, projected), scratch)) in inputs.zip(outputs) {
            let stepped = *current - step_size * *scratch;
            // Unlike `clamp`, this maps NaN to 0.
            let stepped = if stepped > 0.0 { stepped } else { 0.0 };
            *projected = if stepped < upper { stepped } else { upper };
            *scratch = 2.0 * *projected - *current;
            *current = *scratch + anchor_weight * (anchor - *scratch);
        }
    }

    /// The squared distance from `projected` to `point`, in the norm of the step sizes.
    fn compute_distance(&self, point: &IndexVec<I, f32>) -> f64 {
        let terms = self.projected.iter().zip(point).zip(&self.step_sizes);
        terms.map(|((a, b), &step_size)| f64::from(a - b).powi(2) / f64::from(step_size)).sum()
    }

    fn restart(&mut self) {
        self.current.clone_from(&self.projected);
        self.anchor.clone_from(&self.projected);
    }
}

/// Solves a [`LinearProgram`] approximately. The results depend only on the program and the iteration counts.
pub struct Solver<'a> {
    program: &'a LinearProgram,
    costs: Vec<f32>,
    /// The matrix, sorted by variable. A product scatters into the other index than the one that its entries
    /// are sorted by, so that consecutive additions are independent.
    entries_by_var: Vec<Entry>,
    primal: Iterate<Var>,
    dual: Iterate<RowId>,
    iteration_count: usize,
    /// The number of iterations since the last restart.
    epoch_length: usize,
    restart_residual: f64,
    lower_bound: f64,
    balances_steps: bool,
}

impl<'a> Solver<'a> {
    /// Starts with all variables and duals at 0.
    pub fn new(program: &'a LinearProgram) -> Self {
        let mut column_norms = index_vec![0.0f32; program.costs.len()];
        let mut row_norms = index_vec![0.0f32; program.limits.len()];
        for entry in &program.entries {
            column_norms[entry.var] += entry.coefficient.abs() * program.scales[entry.row];
            row_norms[entry.row] += entry.coefficient.abs();
        }
        let divide = |scale: f32, norm: f32| (scale / norm).clamp(1e-30, 1e30);
        let dual_steps = program.scales.iter().zip(&row_norms).map(|(&scale, &norm)| divide(scale, norm));
        let dual = Iterate::new(dual_steps.collect());
        let mut entries_by_var = program.entries.clone();
        entries_by_var.sort_by_key(|entry| entry.var);
        Self {
            program,
            costs: program.costs.iter().map(|&cost| cost as f32).collect(),
            entries_by_var,
            primal: Iterate::new(column_norms.iter().map(|&norm| divide(1.0, norm)).collect()),
            lower_bound: program.evaluate_dual(&dual.projected),
            dual,
            iteration_count: 0,
            epoch_length: 0,
            restart_residual: f64::INFINITY,
            balances_steps: false,
        }
    }

    /// Makes each restart rebalance the primal and dual step sizes, in favor of the bound's convergence.
    pub fn with_step_balancing(self) -> Self {
        Self { balances_steps: true, ..self }
    }

    /// Runs `iteration_count` more iterations, rounded up to a multiple of 32.
    pub fn run(&mut self, iteration_count: usize) {
        for _ in 0..iteration_count.div_ceil(CHECK_INTERVAL) {
            (0..CHECK_INTERVAL).for_each(|_| self.run_iteration());
            let bound = self.program.evaluate_dual(&self.dual.projected);
            if bound.is_finite() {
                self.lower_bound = self.lower_bound.max(bound);
            }
            self.restart_if_due();
        }
    }

    /// The number of iterations so far.
    pub fn iteration_count(&self) -> usize {
        self.iteration_count
    }

    /// The best lower bound on the optimum so far. It is valid after any number of iterations.
    pub fn lower_bound(&self) -> f64 {
        self.lower_bound
    }

    /// An estimate of the optimum from above, for a stopping criterion: the objective at [`Self::primal`],
    /// plus a charge for each violated row. It is not a bound.
    pub fn estimate_objective(&self) -> f64 {
        self.program.estimate_objective(&self.primal.projected, &self.dual.projected)
    }

    /// The value of each variable. It is within the variable's bounds, but may violate rows slightly.
    pub fn primal(&self) -> &IndexSlice<Var, [f32]> {
        &self.primal.projected
    }

    /// The dual value of each row: the objective's rate of decrease as the row's limit grows.
    pub fn duals(&self) -> &IndexSlice<RowId, [f32]> {
        &self.dual.projected
    }

    fn run_iteration(&mut self) {
        let Self { program, primal, dual, .. } = self;
        let anchor_weight = 1.0 / (self.epoch_length + 2) as f32;

        primal.scratch.raw.copy_from_slice(&self.costs);
        let (gradient, duals) = (&mut primal.scratch.raw[..], &dual.current.raw[..]);
        for entry in &program.entries {
            gradient[entry.var.index()] += entry.coefficient * duals[entry.row.index()];
        }
        primal.take_step(&program.upper_bounds.raw, anchor_weight);

        dual.scratch.raw.copy_from_slice(&program.limits.raw);
        let (slacks, reflected) = (&mut dual.scratch.raw[..], &primal.scratch.raw[..]);
        for entry in &self.entries_by_var {
            slacks[entry.row.index()] -= entry.coefficient * reflected[entry.var.index()];
        }
        dual.take_step(&program.penalties.raw, anchor_weight);

        self.epoch_length += 1;
        self.iteration_count += 1;
    }

    fn restart_if_due(&mut self) {
        let Self { primal, dual, .. } = self;
        let residual =
            (primal.compute_distance(&primal.scratch) + dual.compute_distance(&dual.scratch)).sqrt();
        if residual <= SUFFICIENT_DECAY * self.restart_residual
            || self.epoch_length as f64 >= MAX_EPOCH_FRACTION * self.iteration_count as f64
        {
            if self.balances_steps {
                balance_steps(primal, dual);
            }
            primal.restart();
            dual.restart();
            (self.epoch_length, self.restart_residual) = (0, residual);
        }
    }
}

/// Lengthens the steps of the side that has moved further since the last restart, and shortens the other's.
fn balance_steps(primal: &mut Iterate<Var>, dual: &mut Iterate<RowId>) {
    let ratio =
        DUAL_PREFERENCE * dual.compute_distance(&dual.anchor) / primal.compute_distance(&primal.anchor);
    if ratio.is_normal() {
        // Unlike `powf`, `sqrt` gives the same result on every machine.
        let factor = ratio.sqrt().sqrt().sqrt().clamp(0.5, 2.0) as f32;
        primal.step_sizes.iter_mut().for_each(|step_size| *step_size /= factor);
        dual.step_sizes.iter_mut().for_each(|step_size| *step_size *= factor);
    }
}
