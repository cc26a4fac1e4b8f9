//! Debug values: which registers a source variable is computed from, and where they are after allocation.

use oxc_index::IndexVec;
use smallvec::SmallVec;

use crate::define_ids;
use crate::ir::{InsertPoint, InstId, Location, VReg};
use crate::target::SubRegIdx;

define_ids! {
    /// A debug value, numbered in layout order.
    DebugValueId(u32) = "d{}";
    /// A source variable, or a fragment of one that has its own locations.
    Variable(u32) = "var{}";
}

/// Binds a variable to the values that some virtual registers have at one point, like LLVM's `DBG_VALUE`. The
/// binding lasts until the variable's next debug value, even if the registers are redefined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DebugValue {
    /// The instruction that the debug value follows, which is not a terminator.
    pub after: InstId,
    /// The variable. `None` requests the locations of the operands at this point only.
    pub variable: Option<Variable>,
    /// Identifies the expression that computes the variable from the operands.
    pub expression: u32,
    /// The registers that the expression reads. Empty if the variable becomes unavailable, or does not depend
    /// on register allocation.
    pub operands: SmallVec<(VReg, SubRegIdx), 1>,
}

/// A register or slot for the *whole* virtual register of each operand. Empty if any is unavailable.
pub type DebugOperands = SmallVec<Location, 1>;

/// The variable locations of an allocated function.
///
/// A location is valid from where it is stated until the variable's next debug value or debug edit, on every
/// path. If the location is overwritten, one of those must precede the next instruction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DebugLocations {
    /// The locations of each debug value's operands at its own point, before any edit there. If this table is
    /// empty, all variables are unavailable.
    pub initial: IndexVec<DebugValueId, DebugOperands>,
    /// The later changes of location, sorted by insert point and then by position.
    pub edits: Vec<DebugEdit>,
}

/// Records that a variable has moved or become unavailable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DebugEdit {
    /// Where the change occurs. It is an edge only if that edge has edits: debug information must not add a
    /// block.
    pub insert_point: InsertPoint,
    /// The number of edits at `insert_point` that precede this one.
    pub position: u32,
    /// The debug value that identifies the variable and its expression.
    pub value: DebugValueId,
    /// The locations of the operands.
    pub locations: DebugOperands,
    /// Whether the variable ceases to be in `locations`, and becomes unavailable.
    pub ends: bool,
}

impl DebugLocations {
    /// The debug edits at `insert_point`, sorted by position.
    pub fn edits_at(&self, insert_point: InsertPoint) -> &[DebugEdit] {
        let tail = &self.edits[self.edits.partition_point(|edit| edit.insert_point < insert_point)..];
        &tail[..tail.iter().take_while(|edit| edit.insert_point == insert_point).count()]
    }
}
