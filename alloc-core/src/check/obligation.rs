//! Proof obligations: the facts that must hold at a program point for later reads to be correct.

use crate::ir::{DebugValueId, EdgeId, InstId, Location, OperandId, Reg, SlotId, VReg};
use crate::target::{LaneMask, PReg, SubRegIdx};

/// At a program point, `storage` must hold `value`, or `value` must be undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Obligation {
    pub value: Value,
    pub storage: Storage,
    /// The required parts of the value: a lane mask if its class tracks lanes, one bit per register unit if
    /// it is a physical register, and otherwise all.
    pub lanes: LaneMask,
    /// The number of bytes that must be correct; for a slot, the size of the access. Lane masks cannot
    /// express this: they omit the upper half of `rax`, and are equal for a scalar and a vector in one
    /// register.
    pub width: Width,
}

/// A size in bytes, with scalable sizes above all fixed ones.
pub(super) type Width = u32;

/// A symbolic value, in terms of the unallocated function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Value {
    /// The current value of a register.
    Current(Reg),
    /// The value that an input of a rematerializable instruction had at its last execution.
    Input(VReg, OperandId),
    /// The result of a trivially rematerializable instruction, defined even before its first execution.
    Constant(VReg, InstId),
    /// An operand, by index, of a source variable. The variable's last debug value must have the same form
    /// (expression and operand classes) as the given one.
    Variable(VReg, DebugValueId, u16),
}

impl Value {
    /// The register whose class or units determine the lanes and width of the value.
    #[inline]
    pub fn reg(self) -> Reg {
        match self {
            Self::Current(reg) => reg,
            Self::Input(vreg, _) | Self::Constant(vreg, _) | Self::Variable(vreg, ..) => vreg.into(),
        }
    }
}

/// Where an obligation requires its value to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    Reg(PReg),
    /// A sub-register of the value stored in a slot.
    Slot(SlotId, SubRegIdx),
    /// A sub-register of the result of a rematerializable instruction's last execution, which a remat
    /// reproduces.
    RematResult(InstId, SubRegIdx),
    /// The location is clobbered before the read, so only an undefined value satisfies the obligation.
    Clobbered(Writer),
}

impl Storage {
    #[inline]
    pub fn from_location(location: Location) -> Option<Self> {
        match location {
            Location::Reg(reg) => Some(Self::Reg(reg)),
            Location::Slot(slot) => Some(Self::Slot(slot, SubRegIdx::WHOLE)),
            Location::Remat(inst) => Some(Self::RematResult(inst, SubRegIdx::WHOLE)),
            Location::Nowhere => None,
        }
    }
}

/// The code that clobbered a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Writer {
    /// Writers are recorded only to diagnose a failure, because they multiply the distinct obligations.
    Unrecorded,
    Inst(InstId),
    Edit(u32),
    Edge(EdgeId),
}

/// An obligation that reached the definition of its value in a different location.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub obligation: Obligation,
    /// The defining instruction, or the label of the block that the value is live into.
    pub origin: InstId,
}
