//! The integer program of the spilling problem: binary variables, clauses with costs, and capacity rows.
//!
//! The variables are grouped by value. With all other groups fixed, and the group's *mode* variable too, each
//! clause involves at most one plain and one negated variable, so a minimum cut solves the group exactly.

use std::ops::Range;

use alloc_core::{IndexVec, define_ids};
use smallvec::SmallVec;

use super::registers::CellSet;

define_ids! {
    /// A binary variable.
    Var(u32) = "x{}";
}

/// The constant 0.
pub(super) const ZERO: Var = Var::from_raw_unchecked(0);
/// The constant 1.
pub(super) const ONE: Var = Var::from_raw_unchecked(1);
/// The cost of a clause that must hold.
pub(super) const FORBIDDEN: f64 = f64::INFINITY;

/// A value for every variable, the two constants included.
pub(super) type Solution = IndexVec<Var, bool>;

/// The implication `premise -> alternatives[0] | alternatives[1] | all of inputs`, which costs `cost` if it is
/// violated. An empty `inputs` is false.
#[derive(Clone, Debug)]
pub(super) struct Clause {
    pub premise: Var,
    pub alternatives: [Var; 2],
    pub inputs: SmallVec<Var, 2>,
    pub cost: f64,
    /// The order of magnitude of the clause's dual value: the frequency of its program point.
    pub scale: f64,
}

impl Clause {
    pub fn new(premise: Var, conclusion: Var, cost: f64, scale: f64) -> Self {
        Self { premise, alternatives: [conclusion, ZERO], inputs: SmallVec::new(), cost, scale }
    }

    /// This clause, but also satisfied by `alternative`.
    pub fn with_alternative(self, alternative: Var) -> Self {
        Self { alternatives: [self.alternatives[0], alternative], ..self }
    }

    pub fn iter_vars(&self) -> impl Iterator<Item = Var> {
        let vars = [self.premise].into_iter().chain(self.alternatives).chain(self.inputs.iter().copied());
        vars.filter(|&var| var > ONE)
    }

    pub fn is_violated(&self, solution: &Solution) -> bool {
        solution[self.premise]
            && !self.alternatives.iter().any(|&var| solution[var])
            && (self.inputs.is_empty() || !self.inputs.iter().all(|&var| solution[var]))
    }
}

/// A register pressure constraint: the total weight of the `entries` that are 1 is at most `capacity`, plus
/// the number of `saved_cells` whose registers are saved.
#[derive(Clone, Debug)]
pub(super) struct Row {
    /// Sorted by variable.
    pub entries: Vec<(Var, u8)>,
    pub capacity: i32,
    pub saved_cells: CellSet,
    /// As [`Clause::scale`].
    pub scale: f64,
}

impl Row {
    /// The capacity if the registers of `saved` are saved.
    pub fn compute_capacity(&self, saved: CellSet) -> i32 {
        self.capacity + (self.saved_cells & saved).count_ones() as i32
    }

    /// Whether every solution that satisfies `self` satisfies `other`.
    pub fn implies(&self, other: &Self) -> bool {
        let mut slack = other.capacity - self.compute_capacity(!other.saved_cells);
        let mut entries = self.entries.iter().peekable();
        slack >= 0
            && other.entries.iter().all(|&(var, weight)| {
                while entries.next_if(|entry| entry.0 < var).is_some() {}
                let covered = entries.next_if(|entry| entry.0 == var).map_or(0, |entry| entry.1);
                slack -= i32::from(weight.saturating_sub(covered));
                slack >= 0
            })
    }
}

/// The variables of one value.
#[derive(Clone, Debug)]
pub(super) struct Group {
    pub vars: Range<Var>,
    /// The variable among `vars` that a minimum cut cannot decide with the others.
    pub mode: Option<Var>,
}

/// Minimize `offset`, plus the `costs` of the variables that are 1, plus those of the violated clauses, plus
/// `save_cost` for each saved register.
pub(super) struct Program {
    pub costs: IndexVec<Var, f64>,
    pub offset: f64,
    pub clauses: Vec<Clause>,
    pub rows: Vec<Row>,
    pub groups: Vec<Group>,
    /// The cells of each callee-saved register that may be saved.
    pub saves: Vec<CellSet>,
    pub save_cost: f64,
    /// Whether a constraint on constants alone is violated.
    pub is_infeasible: bool,
}

impl Program {
    pub fn new(saves: Vec<CellSet>, save_cost: f64) -> Self {
        Self {
            costs: IndexVec::from_vec(vec![0.0; 2]),
            offset: 0.0,
            clauses: Vec::new(),
            rows: Vec::new(),
            groups: Vec::new(),
            saves,
            save_cost,
            is_infeasible: false,
        }
    }

    pub fn add_var(&mut self) -> Var {
        self.costs.push(0.0)
    }

    /// Charges `cost` if `var` is 1.
    pub fn add_cost(&mut self, var: Var, cost: f64) {
        if var == ONE {
            self.offset += cost;
        } else if var != ZERO {
            self.costs[var] += cost;
        }
    }

    /// Adds `clause`, simplified.
    pub fn add_clause(&mut self, mut clause: Clause) {
        let is_true = |&var: &Var| var == ONE || var == clause.premise;
        let has_true_inputs = !clause.inputs.is_empty() && clause.inputs.iter().all(is_true);
        if clause.premise == ZERO
            || clause.cost == 0.0
            || has_true_inputs
            || clause.alternatives.iter().any(is_true)
        {
            return;
        }
        clause.inputs.retain(|&var| var != ONE);
        clause.inputs.sort_unstable();
        clause.inputs.dedup();
        if clause.inputs.contains(&ZERO) {
            clause.inputs.clear();
        }
        let (first, var_count) = (clause.iter_vars().next(), clause.iter_vars().count());
        match (first, clause.cost == FORBIDDEN) {
            (None, true) => self.is_infeasible = true,
            (None, false) => self.offset += clause.cost,
            (Some(var), false) if var_count == 1 && var == clause.premise => self.costs[var] += clause.cost,
            (Some(var), false) if var_count == 1 => {
                self.offset += clause.cost;
                self.costs[var] -= clause.cost;
            }
            _ => self.clauses.push(clause),
        }
    }

    /// The cells of all of [`Self::saves`].
    pub fn collect_save_cells(&self) -> CellSet {
        self.saves.iter().fold(0, |cells, save| cells | save)
    }

    /// The number of coefficients, to which the time of every algorithm is proportional.
    pub fn compute_size(&self) -> u64 {
        let entry_count: usize = self.rows.iter().map(|row| row.entries.len()).sum();
        (self.costs.len() + 2 * self.clauses.len() + entry_count) as u64
    }

    /// The objective, which is infinite if `solution` is infeasible with the registers of `saved`.
    pub fn evaluate(&self, solution: &Solution, saved: CellSet) -> f64 {
        let exceeds_capacity = |row: &Row| {
            let weights =
                row.entries.iter().filter(|entry| solution[entry.0]).map(|entry| i32::from(entry.1));
            weights.sum::<i32>() > row.compute_capacity(saved)
        };
        if self.rows.iter().any(exceeds_capacity) {
            return FORBIDDEN;
        }
        let var_costs = self.costs.iter().zip(solution).filter(|(_, is_set)| **is_set).map(|(cost, _)| cost);
        let violated = self.clauses.iter().filter(|clause| clause.is_violated(solution));
        let save_count = self.saves.iter().filter(|&&cells| cells & saved != 0).count();
        self.offset
            + var_costs.sum::<f64>()
            + violated.map(|clause| clause.cost).sum::<f64>()
            + save_count as f64 * self.save_cost
    }
}
