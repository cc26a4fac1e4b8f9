//! Instructions.

use bitflags::bitflags;

use crate::ir::Mnemonic;
use crate::target::{MaskId, RematCost};

/// The kinds of instruction that allocation distinguishes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum InstKind {
    /// Reads its uses, then writes values that are opaque to allocation.
    #[default]
    Plain,
    /// The first instruction of every block, and no other. It has no operands and emits no code; it provides
    /// the points at which values are live into the block.
    Label,
    /// A copy. It has exactly two operands: the def, then the source.
    Copy,
    /// Defines its one operand with an undefined value and emits no code, like `IMPLICIT_DEF`.
    ImplicitDef,
}

bitflags! {
    /// Properties of an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct InstFlags: u8 {
        /// Control leaves the block here, so nothing can be inserted after it. Only a block's last
        /// instruction has this flag: a sequence of branches is one instruction, and a call that may throw
        /// ends its block. A block without a terminator has at most one successor.
        const TERMINATOR = 1;
        /// Requires the stack frame: it is a call, or accesses a stack object.
        const USES_FRAME = 1 << 1;
        /// Loads or stores through a pointer that is not known to point outside the frame.
        const MAY_ACCESS_STACK = 1 << 2;
        /// Records the locations of its foldable operands, as a stack map or a statepoint does, so any
        /// number of them may be in spill slots.
        const STACK_MAP = 1 << 3;
        /// A call whose stack map must name spill slots instead of the registers that it clobbers or
        /// redefines. The code generator spills those around the call after allocation, and the cost model
        /// charges for that.
        const STATEPOINT = 1 << 4;
        /// A copy that copy propagation ignores, such as one that also zero-extends its source.
        const OPAQUE_COPY = 1 << 5;
    }
}

/// An instruction. Its operands are stored in the [`Function`](crate::Function).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inst {
    /// The opcode name, for display.
    pub mnemonic: Mnemonic,
    /// Whether it is a label, a copy, an implicit def or any other instruction.
    pub kind: InstKind,
    /// Its properties.
    pub flags: InstFlags,
    /// The cost of rematerializing it. Set if it gives the same result wherever its virtual uses have the
    /// same values.
    ///
    /// Its first operand is then its only virtual def, which is untied, and whole or `UNDEF`. It reads no
    /// physical registers except reserved ones. It may write non-allocatable registers (flags) if those defs
    /// are dead and it has a flag-safe form that does not write them.
    pub remat: Option<RematCost>,
    /// The register mask of a call. Registers that the mask does not preserve are clobbered after the uses
    /// are read and before the defs are written.
    pub call_mask: Option<MaskId>,
}

impl Inst {
    /// Whether it has [`InstFlags::TERMINATOR`].
    #[inline]
    pub fn is_terminator(&self) -> bool {
        self.flags.contains(InstFlags::TERMINATOR)
    }
}
