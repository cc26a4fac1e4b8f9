//! The result of register allocation.

use oxc_index::IndexVec;

use crate::ir::{DebugLocations, InsertPoint, InstId, Location, OperandId, SlotId, VReg};
use crate::target::{LaneMask, PReg};

/// The location of every operand of a function, and the copies, spills, reloads and rematerializations that
/// move values between those locations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// For a virtual operand, the location of the *whole* register; the operand's sub-register index still
    /// applies. For a physical operand, that register.
    pub locations: IndexVec<OperandId, Location>,
    /// Whether each instruction is retained, deleted or replaced.
    pub dispositions: IndexVec<InstId, InstDisposition>,
    /// The inserted instructions, sorted by insert point. Those at one insert point execute in this order.
    pub edits: Vec<Edit>,
    /// The spill slots. Distinct slots never overlap; values share memory by naming the same slot.
    pub slots: IndexVec<SlotId, Slot>,
    /// The locations of source variables, which [`debug::follow`](crate::debug::follow) derives from the
    /// other fields.
    pub debug: DebugLocations,
}

/// How allocation changes an instruction of the function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum InstDisposition {
    /// The instruction is emitted.
    #[default]
    Kept,
    /// The instruction is not emitted. It is an identity copy (whose operands still have locations), or a
    /// rematerializable instruction or implicit def whose result is dead at its original position.
    Deleted,
    /// A copy from a [`Location::Remat`] that is replaced by the form which writes no physical register.
    FlagSafe,
}

/// One inserted instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// Where the instruction is inserted.
    pub insert_point: InsertPoint,
    /// The virtual register whose value is moved. Its class gives the width of the move.
    pub vreg: VReg,
    /// The operation.
    pub kind: EditKind,
}

/// The operation of an [`Edit`].
///
/// Its registers are whole registers in the widest class of the edit's virtual register, except for the
/// intermediate register of a copy through a cross-copy class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EditKind {
    /// A register-to-register copy. `from` and `to` may overlap.
    Copy {
        /// The source register.
        from: PReg,
        /// The destination register.
        to: PReg,
        /// [`LaneMask::ALL`], or for a class that tracks lanes, the lanes to copy. The other lanes of `to`
        /// become undefined.
        lanes: LaneMask,
    },
    /// A store to a spill slot.
    Spill {
        /// The source register.
        from: PReg,
        /// The destination slot.
        to: SlotId,
    },
    /// A load from a spill slot.
    Reload {
        /// The source slot.
        from: SlotId,
        /// The destination register.
        to: PReg,
    },
    /// A rematerialization.
    Remat {
        /// The instruction to execute again.
        inst: InstId,
        /// The register for its def, which must be in the def's class.
        to: PReg,
        /// A whole register for each virtual use of `inst`, in operand order.
        inputs: Box<[PReg]>,
        /// Whether to use the form that writes no physical register.
        flag_safe: bool,
    },
}

/// The size and alignment of a spill slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot {
    /// The size in bytes.
    pub size: u32,
    /// The alignment in bytes.
    pub align: u32,
    /// Whether `size` is multiplied by the machine's vector scale.
    pub scalable: bool,
}

impl Allocation {
    /// The edits at `insert_point`, in execution order.
    pub fn edits_at(&self, insert_point: InsertPoint) -> &[Edit] {
        let tail = &self.edits[self.edits.partition_point(|edit| edit.insert_point < insert_point)..];
        &tail[..tail.partition_point(|edit| edit.insert_point == insert_point)]
    }
}
