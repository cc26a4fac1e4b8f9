//! Partition crossover: combines two feasible solutions into one that is no costlier than either.
//!
//! The variables on which the two differ are connected if they share a clause or a row. No constraint spans
//! two components, so each can be taken from either solution. This makes independent attempts useful on a
//! large function, where an attempt is nearly always better in some loops and worse in others.

use alloc_core::IndexVec;

use super::program::{Program, Solution, Var};

/// A union-find structure over variables.
struct Components(IndexVec<Var, Var>);

impl Components {
    fn find_root(&mut self, mut var: Var) -> Var {
        while self.0[var] != var {
            self.0[var] = self.0[self.0[var]];
            var = self.0[var];
        }
        var
    }

    fn merge_vars(&mut self, mut vars: impl Iterator<Item = Var>) {
        let Some(root) = vars.next().map(|first| self.find_root(first)) else { return };
        for var in vars {
            let other = self.find_root(var);
            self.0[other] = root;
        }
    }
}

/// Copies to `best` the components in which `other` is cheaper. Both must be feasible with the same saves.
pub(super) fn merge_improvements(program: &Program, best: &mut Solution, other: &Solution) {
    let differs = |&var: &Var| best[var] != other[var];
    let mut components = Components(best.indices().collect());
    program.clauses.iter().for_each(|clause| components.merge_vars(clause.iter_vars().filter(differs)));
    program
        .rows
        .iter()
        .for_each(|row| components.merge_vars(row.entries.iter().map(|entry| entry.0).filter(differs)));

    let mut savings = IndexVec::<Var, f64>::from_vec(vec![0.0; best.len()]);
    let differing = Vec::from_iter(best.indices().filter(differs));
    for &var in &differing {
        savings[components.find_root(var)] +=
            if best[var] { program.costs[var] } else { -program.costs[var] };
    }
    for clause in
        program.clauses.iter().filter(|clause| clause.is_violated(best) != clause.is_violated(other))
    {
        let var = clause.iter_vars().find(differs).expect("a variable of the clause differs");
        savings[components.find_root(var)] +=
            if clause.is_violated(best) { clause.cost } else { -clause.cost };
    }
    for var in differing.into_iter().filter(|&var| savings[components.find_root(var)] > 0.0) {
        best[var] = other[var];
    }
}
