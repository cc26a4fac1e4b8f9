//! Allocation failures.

use crate::ir::{InstId, VReg};

/// Why a function could not be allocated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllocError {
    /// The operand constraints of one instruction cannot be satisfied.
    #[error("no register of class {class} is left for {vreg}: the instruction's constraints cannot be met")]
    OutOfRegisters {
        /// The instruction.
        inst: InstId,
        /// An operand of `inst` that got no register.
        vreg: VReg,
        /// The name of the register class of `vreg`.
        class: String,
    },
    /// The function is valid, but uses the described feature, which this allocator does not support.
    #[error("unsupported: {0}")]
    Unsupported(String),
    /// The allocator or one of its policies failed, for the described reason.
    #[error("{0}")]
    Failed(String),
}
