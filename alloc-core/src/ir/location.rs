//! Locations of values, and insertion points for code.

use crate::ir::{EdgeId, InstId, SlotId};
use crate::target::PReg;

/// The location of an operand after allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    /// A physical register.
    Reg(PReg),
    /// A spill slot: the operand is folded into the instruction's memory form.
    Slot(SlotId),
    /// Only for the foldable source of a copy. The copy is replaced by this trivially rematerializable
    /// instruction, which writes the copy's destination register. That register must be in the class of the
    /// instruction's def.
    Remat(InstId),
    /// No location. Only for the virtual operands of a deleted instruction.
    Nowhere,
}

/// A position at which code can be inserted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InsertPoint {
    /// After an instruction that is not a terminator. After a label means at the start of its block.
    After(InstId),
    /// In a new block on a splittable edge.
    Edge(EdgeId),
}
