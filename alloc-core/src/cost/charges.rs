//! A score with the cost of each instruction, for reports by line, by value or by loop.

use super::{CostBreakdown, Score};
use crate::ir::{BlockId, EdgeId, InstId};
use crate::target::PReg;

/// The source of a [`MachineInst`](super::MachineInst) or of a [`Charge`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    /// No instruction or edit, as for the jump that ends the block on a split edge.
    #[default]
    Unknown,
    /// An instruction of the function, or the statepoint that spill code is inserted around.
    Inst(InstId),
    /// The edit with this index in [`Allocation::edits`](crate::Allocation::edits).
    Edit(u32),
    /// The saves of callee-saved registers.
    Prologue,
    /// Their restores, and the jumps to a block that is added for those.
    Epilogue,
    /// The amount that raises a negative remat total to zero.
    RematClamp,
}

/// Where a [`Charge`] executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChargeSite {
    /// In a block of the function. For a sunk copy, this is the successor that it was sunk into.
    Block(BlockId),
    /// In the new block on an edge.
    Edge(EdgeId),
    /// In no single block, and outside all loops.
    Function,
}

/// One nonzero term of a score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charge {
    /// What is charged. Several charges may have the same origin.
    pub origin: Origin,
    /// Where it executes.
    pub site: ChargeSite,
    /// The cost per call. The remat cost is negative for a deleted or folded instruction.
    pub costs: CostBreakdown<f64>,
}

/// A score and its terms.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemizedScore {
    /// The score.
    pub score: Score,
    /// The terms, whose sum is [`Score::costs`] in each category, up to rounding.
    pub charges: Vec<Charge>,
    /// The callee-saved registers that the prologue saves.
    pub saved_regs: Vec<PReg>,
}

impl ItemizedScore {
    pub(super) fn add_charge(&mut self, origin: Origin, site: ChargeSite, costs: CostBreakdown<f64>) {
        if costs != CostBreakdown::default() {
            self.charges.push(Charge { origin, site, costs });
        }
    }
}
