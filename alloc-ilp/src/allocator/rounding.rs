//! Rounds a solution of the relaxation to a feasible one, for a given set of saved registers.
//!
//! Thresholding gives each value a consistent solution, but can overfill rows. These, and the clauses between
//! values, are then *negotiated*, as wires are in the PathFinder router: each has a penalty, which starts at
//! its dual value and grows while it is violated, and the values involved are solved again, one at a time and
//! exactly, by a minimum cut.
//!
//! Later attempts start from other thresholds and penalties, and are combined with the best solution so far
//! by crossover. Negotiation may fail to end within [`MAX_ROUNDS`], and the attempt is then dropped.

use alloc_core::min_cut::{FlowNetwork, Node};
use alloc_core::{IndexVec, ids};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::Random;
use super::budget::Budget;
use super::crossover::merge_improvements;
use super::program::{FORBIDDEN, ONE, Program, Solution, Var};
use super::registers::CellSet;
use super::relaxation::Relaxation;

const MAX_ATTEMPTS: u32 = 12;
const MAX_ROUNDS: usize = 80;
/// The factor on a violated constraint's penalty in each round, and that once the budget is exhausted.
const PENALTY_GROWTH: [f64; 2] = [1.3, 3.0];
/// The steps that solving a group takes for each variable and clause.
const STEPS_PER_ELEMENT: u64 = 40;

pub(super) struct Rounder<'a> {
    pub program: &'a Program,
    pub relaxation: &'a Relaxation,
    groups: IndexVec<Var, u32>,
    group_clauses: Vec<Vec<u32>>,
    /// The rows of each variable, with its weight in them.
    var_rows: IndexVec<Var, Vec<(u32, u8)>>,
    /// The forbidden clauses that involve several groups.
    shared_clauses: Vec<u32>,
    /// A finite cost that no solution of a group repays.
    prohibitive_cost: f64,
    solution: Solution,
    /// The capacity that `solution` leaves in each row.
    slacks: Vec<i32>,
    row_penalties: Vec<f64>,
    /// The cost of each clause, or its penalty.
    clause_costs: Vec<f64>,
    network: FlowNetwork,
    unary_costs: Vec<f64>,
}

impl<'a> Rounder<'a> {
    pub fn new(program: &'a Program, relaxation: &'a Relaxation) -> Self {
        let mut groups = IndexVec::<Var, _>::from_vec(vec![u32::MAX; program.costs.len()]);
        for (index, group) in (0..).zip(&program.groups) {
            ids(group.vars.clone()).for_each(|var| groups[var] = index);
        }
        let (mut group_clauses, mut shared_clauses) = (vec![Vec::new(); program.groups.len()], Vec::new());
        for (index, clause) in (0..).zip(&program.clauses) {
            let mut group_count = 0;
            for var in clause.iter_vars() {
                let clauses = &mut group_clauses[groups[var] as usize];
                if clauses.last() != Some(&index) {
                    clauses.push(index);
                    group_count += 1;
                }
            }
            shared_clauses.extend((group_count > 1 && clause.cost == FORBIDDEN).then_some(index));
        }
        let mut var_rows = IndexVec::<Var, _>::from_vec(vec![Vec::new(); program.costs.len()]);
        for (index, row) in (0..).zip(&program.rows) {
            row.entries.iter().for_each(|&(var, weight)| var_rows[var].push((index, weight)));
        }
        let costs = program.clauses.iter().map(|clause| clause.cost).chain(program.costs.iter().copied());
        let total_cost: f64 = costs.filter(|cost| cost.is_finite()).map(f64::abs).sum();
        Self {
            program,
            relaxation,
            groups,
            group_clauses,
            var_rows,
            shared_clauses,
            prohibitive_cost: (total_cost + 1.0) * 1e4,
            solution: Solution::new(),
            slacks: Vec::new(),
            row_penalties: Vec::new(),
            clause_costs: Vec::new(),
            network: FlowNetwork::default(),
            unary_costs: Vec::new(),
        }
    }

    /// The best solution of several attempts, which stop once it costs no more than `target_cost`. The first
    /// has no noise, unless `is_restart`.
    pub fn find_solution(
        &mut self,
        saved: CellSet,
        target_cost: f64,
        is_restart: bool,
        random: &mut Random,
        budget: &mut Budget,
    ) -> Option<Solution> {
        let program = self.program;
        if program.rows.iter().any(|row| row.compute_capacity(saved) < 0) {
            return None;
        }
        let mut best: Option<Solution> = None;
        for attempt in 0..MAX_ATTEMPTS {
            budget.spend(4 * program.compute_size());
            self.start_attempt(saved, f64::from(is_restart || attempt > 0), random);
            if self.negotiate_constraints(random, budget) {
                match &mut best {
                    Some(best) => merge_improvements(program, best, &self.solution),
                    None => best = Some(self.solution.clone()),
                }
            }
            if budget.is_exhausted()
                || best.as_ref().is_some_and(|best| program.evaluate(best, saved) <= target_cost)
            {
                break;
            }
        }
        best
    }

    /// Thresholds the relaxation, and resets the penalties. `noise` is from 0 to 1.
    fn start_attempt(&mut self, saved: CellSet, noise: f64, random: &mut Random) {
        let (program, relaxation) = (self.program, self.relaxation);
        self.solution = program.costs.indices().map(|var| var == ONE).collect();
        for group in &program.groups {
            let threshold = 0.5 + noise * random.random_range(-0.4..0.4);
            ids(group.vars.clone()).for_each(|var| self.solution[var] = relaxation.values[var] > threshold);
        }
        self.slacks = program.rows.iter().map(|row| row.compute_capacity(saved)).collect();
        program.costs.indices().for_each(|var| self.update_slacks(var, -1));
        let mut draw_penalty =
            |dual: f64, scale: f64| (dual + 0.02 * scale) * (1.1 + noise * random.random_range(-0.3..0.6));
        let rows = program.rows.iter().zip(&relaxation.row_duals);
        self.row_penalties = rows.map(|(row, &dual)| draw_penalty(dual, row.scale)).collect();
        self.clause_costs =
            program.clauses.iter().map(|clause| clause.cost.min(self.prohibitive_cost)).collect();
        for index in self.shared_clauses.iter().map(|&index| index as usize) {
            let scale = program.clauses[index].scale;
            self.clause_costs[index] = draw_penalty(relaxation.clause_duals[index] + scale, scale);
        }
    }

    /// Adds `sign` times the weight of `var` to the slack of its rows, if it is 1.
    fn update_slacks(&mut self, var: Var, sign: i32) {
        if self.solution[var] {
            self.var_rows[var]
                .iter()
                .for_each(|&(row, weight)| self.slacks[row as usize] += sign * i32::from(weight));
        }
    }

    /// Returns whether `self.solution` became feasible.
    fn negotiate_constraints(&mut self, random: &mut Random, budget: &mut Budget) -> bool {
        let all_groups = Vec::from_iter(0..self.program.groups.len() as u32);
        let mut groups = all_groups.clone();
        for round in 0..MAX_ROUNDS {
            groups.shuffle(random);
            for group in groups.iter().map(|&group| group as usize) {
                if round == 0 || self.has_conflict(group) {
                    self.solve_group(group, budget);
                }
            }
            groups = self.raise_penalties(PENALTY_GROWTH[usize::from(budget.is_exhausted())], random);
            budget.spend((self.slacks.len() + 4 * self.shared_clauses.len()) as u64);
            if groups.is_empty() {
                // Values take the capacity that negotiation left unused.
                self.row_penalties.fill(self.prohibitive_cost);
                self.shared_clauses
                    .iter()
                    .for_each(|&index| self.clause_costs[index as usize] = self.prohibitive_cost);
                all_groups.iter().for_each(|&group| self.solve_group(group as usize, budget));
                let mut forbidden = self.program.clauses.iter().filter(|clause| clause.cost == FORBIDDEN);
                return self.slacks.iter().all(|&slack| slack >= 0)
                    && !forbidden.any(|clause| clause.is_violated(&self.solution));
            }
            if budget.is_past_deadline() {
                break;
            }
        }
        false
    }

    /// Whether the group at `index` is part of a violated constraint.
    fn has_conflict(&self, index: usize) -> bool {
        let set_vars = ids(self.program.groups[index].vars.clone()).filter(|&var| self.solution[var]);
        let mut clauses =
            self.group_clauses[index].iter().map(|&clause| &self.program.clauses[clause as usize]);
        set_vars.flat_map(|var| &self.var_rows[var]).any(|&(row, _)| self.slacks[row as usize] < 0)
            || clauses.any(|clause| clause.cost == FORBIDDEN && clause.is_violated(&self.solution))
    }

    /// Raises the penalty of each violated constraint, and returns the groups that could satisfy one.
    fn raise_penalties(&mut self, growth: f64, random: &mut Random) -> Vec<u32> {
        let (program, max_penalty, mut groups) = (self.program, self.prohibitive_cost * 1e-3, Vec::new());
        let mut raise_penalty = |penalty: &mut f64, scale: f64| {
            *penalty = (*penalty * growth + scale * random.random_range(0.0..0.2)).min(max_penalty);
        };
        for (index, row) in program.rows.iter().enumerate().filter(|&(index, _)| self.slacks[index] < 0) {
            raise_penalty(&mut self.row_penalties[index], row.scale);
            groups.extend(
                row.entries.iter().filter(|entry| self.solution[entry.0]).map(|entry| self.groups[entry.0]),
            );
        }
        for index in self.shared_clauses.iter().map(|&index| index as usize) {
            let clause = &program.clauses[index];
            if clause.is_violated(&self.solution) {
                raise_penalty(&mut self.clause_costs[index], clause.scale);
                groups.extend(clause.iter_vars().map(|var| self.groups[var]));
            }
        }
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    /// Gives the group at `index` its cheapest solution under the penalties, with the other groups fixed.
    fn solve_group(&mut self, index: usize, budget: &mut Budget) {
        let group = &self.program.groups[index];
        let vars = ids(group.vars.clone());
        vars.clone().for_each(|var| self.update_slacks(var, 1));
        self.unary_costs.clear();
        for var in vars.clone() {
            let full_rows = self.var_rows[var]
                .iter()
                .filter(|&&(row, weight)| self.slacks[row as usize] < i32::from(weight));
            let penalty: f64 = full_rows.map(|&(row, _)| self.row_penalties[row as usize]).sum();
            self.unary_costs.push(self.program.costs[var] + penalty);
            budget.spend(2 * self.var_rows[var].len() as u64);
        }
        let mut best_cost = self.compute_group_cost(index);
        let mut best = self.solution[group.vars.clone()].raw.to_vec();
        for mode in [false, true].into_iter().take(1 + usize::from(group.mode.is_some())) {
            budget.spend(STEPS_PER_ELEMENT * (vars.len() + self.group_clauses[index].len()) as u64);
            self.cut_group(index, mode);
            let cost = self.compute_group_cost(index);
            if cost < best_cost {
                best_cost = cost;
                best.copy_from_slice(&self.solution[group.vars.clone()].raw);
            }
        }
        self.solution[group.vars.clone()].raw.copy_from_slice(&best);
        vars.for_each(|var| self.update_slacks(var, -1));
    }

    fn compute_group_cost(&self, index: usize) -> f64 {
        let values = &self.solution[self.program.groups[index].vars.clone()];
        let unary = self.unary_costs.iter().zip(values).filter(|(_, is_set)| **is_set).map(|(cost, _)| cost);
        let clauses = self.group_clauses[index].iter().map(|&clause| clause as usize);
        let violated = clauses.filter(|&clause| self.program.clauses[clause].is_violated(&self.solution));
        unary.sum::<f64>() + violated.map(|clause| self.clause_costs[clause]).sum::<f64>()
    }

    /// Sets the variables of the group at `index` by a minimum cut, whose sink side is 1.
    fn cut_group(&mut self, index: usize, mode: bool) {
        let (group, network, solution) = (&self.program.groups[index], &mut self.network, &mut self.solution);
        group.mode.into_iter().for_each(|var| solution[var] = mode);
        let find_node = |var: Var| {
            (group.vars.contains(&var) && Some(var) != group.mode)
                .then(|| Node::new(var.index() - group.vars.start.index()))
        };
        network.clear();
        for &cost in &self.unary_costs {
            let node = network.add_node();
            if cost > 0.0 { network.add_supply(node, cost) } else { network.add_demand(node, -cost) }
        }
        for clause_index in self.group_clauses[index].iter().map(|&clause| clause as usize) {
            let (clause, cost) = (&self.program.clauses[clause_index], self.clause_costs[clause_index]);
            let is_fixed_to = |var: Var, value: bool| find_node(var).is_none() && solution[var] == value;
            let can_have_inputs =
                !clause.inputs.is_empty() && !clause.inputs.iter().any(|&var| is_fixed_to(var, false));
            let input = clause.inputs.iter().find_map(|&var| find_node(var)).filter(|_| can_have_inputs);
            if is_fixed_to(clause.premise, false)
                || clause.alternatives.iter().any(|&var| is_fixed_to(var, true))
                || can_have_inputs && input.is_none()
            {
                continue;
            }
            let mut conclusions = clause.alternatives.iter().filter_map(|&var| find_node(var)).chain(input);
            match (find_node(clause.premise), conclusions.next()) {
                (Some(premise), Some(conclusion)) => network.add_arcs(conclusion, premise, cost, 0.0),
                (Some(premise), None) => network.add_supply(premise, cost),
                (None, Some(conclusion)) => network.add_demand(conclusion, cost),
                (None, None) => {}
            }
            debug_assert!(conclusions.next().is_none(), "{clause:?} has three variables of one group");
        }
        network.solve();
        for var in ids(group.vars.clone()) {
            solution[var] = find_node(var).map_or(mode, |node| network.is_on_sink_side(node));
        }
    }
}
