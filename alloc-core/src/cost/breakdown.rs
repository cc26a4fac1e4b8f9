//! The result of scoring an allocation.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// One value for each category of instruction that register allocation affects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CostBreakdown<T> {
    /// Stores to spill slots, folded or not.
    pub spills: T,
    /// Loads from spill slots, folded or not.
    pub reloads: T,
    /// Copies that are not eliminated, including those in the input.
    pub copies: T,
    /// Materializations of constants and addresses, including the original ones, and recomputed values.
    pub remats: T,
    /// Callee-saved registers saved.
    pub saves: T,
    /// Callee-saved registers restored. A static count takes each register once.
    pub restores: T,
    /// Jumps that end the blocks on split edges.
    pub jumps: T,
}

impl<T: Copy> CostBreakdown<T> {
    /// Each value with the name of its category.
    pub fn to_named_values(&self) -> [(&'static str, T); 7] {
        [
            ("spills", self.spills),
            ("reloads", self.reloads),
            ("copies", self.copies),
            ("remats", self.remats),
            ("saves", self.saves),
            ("restores", self.restores),
            ("jumps", self.jumps),
        ]
    }
}

impl<T: AddAssign> AddAssign for CostBreakdown<T> {
    fn add_assign(&mut self, other: Self) {
        self.spills += other.spills;
        self.reloads += other.reloads;
        self.copies += other.copies;
        self.remats += other.remats;
        self.saves += other.saves;
        self.restores += other.restores;
        self.jumps += other.jumps;
    }
}

/// The cost of an allocation, by instruction category.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// Static instruction counts.
    pub count: CostBreakdown<u32>,
    /// Executions per call of the function.
    pub weighted: CostBreakdown<f64>,
    /// Executions per call, multiplied by the cost of each instruction.
    pub costs: CostBreakdown<f64>,
    /// The locals used, parameters included, on a target that has them.
    #[serde(default)]
    pub locals: u32,
}

impl Score {
    /// The total cost per call: the sum of [`costs`](Self::costs).
    pub fn cost(&self) -> f64 {
        self.costs.to_named_values().iter().map(|&(_, cost)| cost).sum()
    }
}
