//! A linear program whose objective is itemized by cost category and block.

use std::ops::{Add, AddAssign, Sub};

use alloc_core::BlockId;
use alloc_core::cost::CostBreakdown;
use oxc_index::{IndexSlice, IndexVec, index_vec};
use smallvec::SmallVec;

use crate::lp::{LinearProgram, Var};

/// The typical dual value of a row at frequency 1.
const ROW_SCALE: f64 = 0.2;

/// A linear expression.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expr {
    constant: f32,
    terms: SmallVec<(Var, f32), 2>,
}

impl Expr {
    pub fn from_constant(constant: f32) -> Self {
        Self { constant, terms: SmallVec::new() }
    }

    pub fn is_zero(&self) -> bool {
        self.constant == 0.0 && self.terms.is_empty()
    }

    /// Whether the expression is at least 1 for all values of its variables.
    pub fn is_at_least_one(&self) -> bool {
        self.constant >= 1.0 && self.terms.iter().all(|term| term.1 >= 0.0)
    }

    pub fn term_count(&self) -> usize {
        self.terms.len()
    }

    pub fn scale(mut self, factor: f32) -> Self {
        self.constant *= factor;
        self.terms.iter_mut().for_each(|term| term.1 *= factor);
        self
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self { constant: 0.0, terms: [(var, 1.0)].into() }
    }
}

impl AddAssign<&Expr> for Expr {
    fn add_assign(&mut self, other: &Self) {
        self.constant += other.constant;
        self.terms.extend(other.terms.iter().copied());
    }
}

impl Add<&Expr> for Expr {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl Sub<&Expr> for Expr {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self + &other.clone().scale(-1.0)
    }
}

/// The cost category of a term of the objective.
#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    Spill,
    Reload,
    Copy,
    /// Part of the remat total, which is clamped at zero.
    Remat,
    /// A copy that a remat could replace. It is part of the remat total, but is reported as a copy.
    CopyOrRemat,
    Save,
    Restore,
    Jump,
}

/// A term of the objective: `cost` times `var`, or a constant if there is no variable.
struct Term {
    var: Option<Var>,
    cost: f64,
    category: Category,
    block: BlockId,
}

#[derive(Default)]
pub struct Model {
    pub program: LinearProgram,
    terms: Vec<Term>,
    /// Whether some row has no solution.
    pub is_infeasible: bool,
    /// The sum of the magnitudes of the negative terms.
    pub total_credit: f64,
}

impl Model {
    /// Adds a variable from 0 to `upper_bound`, with no cost.
    pub fn add_variable(&mut self, upper_bound: f32) -> Expr {
        self.program.add_variable(0.0, upper_bound).into()
    }

    /// Adds `cost` times `amount` to the objective.
    pub fn charge(&mut self, amount: &Expr, cost: f64, category: Category, block: BlockId) {
        let variable_terms = amount.terms.iter().map(|&(var, factor)| (Some(var), factor));
        for (var, factor) in variable_terms.chain([(None, amount.constant)]) {
            let cost = cost * f64::from(factor);
            if cost == 0.0 {
                continue;
            }
            match var {
                Some(var) => self.program.add_cost(var, cost),
                None => self.program.offset += cost,
            }
            self.total_credit -= cost.min(0.0);
            self.terms.push(Term { var, cost, category, block });
        }
    }

    /// Adds the row `left <= right`, unless the bounds of the variables imply it.
    pub fn require_at_most(&mut self, left: &Expr, right: &Expr, frequency: f64) {
        let terms = left.terms.iter().copied().chain(right.terms.iter().map(|&(var, factor)| (var, -factor)));
        let limit = right.constant - left.constant;
        let extremes = terms.clone().map(|(var, factor)| factor * self.program.get_upper_bound(var));
        if extremes.clone().map(|extreme| extreme.max(0.0)).sum::<f32>() <= limit {
            return;
        }
        if extremes.map(|extreme| extreme.min(0.0)).sum::<f32>() > limit {
            self.is_infeasible = true;
            return;
        }
        // The dual of a row also reflects the costs in neighboring blocks, so it varies less than the frequency.
        let root = frequency.clamp(1e-15, 1e18).sqrt();
        self.program.add_row(terms, limit, (ROW_SCALE * root * root.sqrt()) as f32);
    }

    fn iter_remat_terms(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| matches!(term.category, Category::Remat | Category::CopyOrRemat))
    }

    /// Refunds a negative remat total, as the scorer does. Call this once, after the last charge.
    pub fn clamp_remat_total(&mut self) {
        if self.total_credit == 0.0 {
            return;
        }
        let (mut terms, mut constant) = (Vec::new(), 0.0);
        for term in self.iter_remat_terms() {
            match term.var {
                Some(var) => terms.push((var, -term.cost as f32)),
                None => constant += term.cost,
            }
        }
        self.program.add_soft_row(terms, constant as f32, 1.0, 1.0);
    }

    /// The objective at `primal`, by block and category.
    pub fn itemize(
        &self,
        primal: &IndexSlice<Var, [f32]>,
        block_count: usize,
    ) -> IndexVec<BlockId, CostBreakdown<f64>> {
        let evaluate = |term: &Term| term.cost * term.var.map_or(1.0, |var| f64::from(primal[var]));
        let remats = self.terms.iter().filter(|term| term.category == Category::Remat);
        let is_clamped = remats.map(evaluate).sum::<f64>() <= 0.0;
        let mut block_costs = index_vec![CostBreakdown::<f64>::default(); block_count];
        for term in &self.terms {
            let costs = &mut block_costs[term.block];
            *match term.category {
                Category::Spill => &mut costs.spills,
                Category::Reload => &mut costs.reloads,
                Category::Copy | Category::CopyOrRemat => &mut costs.copies,
                Category::Remat if is_clamped => continue,
                Category::Remat => &mut costs.remats,
                Category::Save => &mut costs.saves,
                Category::Restore => &mut costs.restores,
                Category::Jump => &mut costs.jumps,
            } += evaluate(term);
        }
        block_costs
    }
}
