//! Register operands.

use std::fmt;

use bitflags::bitflags;

use crate::ir::VReg;
use crate::target::{ClassId, PReg, SubRegIdx};

/// A virtual or a physical register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);

const PHYSICAL_BIT: u32 = 1 << 31;

impl Reg {
    /// The register, if it is virtual.
    #[inline]
    pub fn as_virtual(self) -> Option<VReg> {
        (self.0 & PHYSICAL_BIT == 0).then(|| VReg::from_raw(self.0))
    }

    /// The register if it is virtual, and otherwise `fallback`, which must be greater than every virtual
    /// register. Branch-free.
    #[inline]
    pub fn virtual_or(self, fallback: VReg) -> VReg {
        VReg::from_raw(self.0.min(fallback.raw()))
    }

    /// The register, if it is physical.
    #[inline]
    pub fn as_physical(self) -> Option<PReg> {
        (self.0 & PHYSICAL_BIT != 0).then(|| PReg::from_raw(self.0 as u16))
    }
}

impl From<VReg> for Reg {
    #[inline]
    fn from(vreg: VReg) -> Self {
        Self(vreg.raw())
    }
}

impl From<PReg> for Reg {
    #[inline]
    fn from(reg: PReg) -> Self {
        Self(u32::from(reg.raw()) | PHYSICAL_BIT)
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.as_physical() {
            Some(reg) => reg.fmt(formatter),
            None => VReg::from_raw(self.0).fmt(formatter),
        }
    }
}

bitflags! {
    /// The access kind, constraints and hints of an operand.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct OperandFlags: u8 {
        /// Written. An operand without this flag is a use.
        const DEF = 1;
        /// On a use: the value is not read. On a sub-register def: the other lanes become undefined instead
        /// of being preserved.
        const UNDEF = 1 << 1;
        /// A def that is written before the uses are read, so it may overlap only a use that it is tied to.
        const EARLY_CLOBBER = 1 << 2;
        /// Set on a use and a def of the same register that must share one location.
        const TIED = 1 << 3;
        /// The instruction has a memory form for this virtual register. The flag is on all of the
        /// instruction's operands that name the register or on none, and they fold together.
        /// An instruction folds at most one virtual register, unless it is a
        /// [`STACK_MAP`](crate::InstFlags::STACK_MAP). A folded copy is a plain spill or reload.
        const FOLDABLE = 1 << 4;
        /// A hint: the instruction has a shorter form if its def and one of its uses, both with this flag,
        /// are in one register.
        const SHORT_IF_SAME = 1 << 5;
        /// The shorter form accepts only registers whose cost per use is 0.
        const SHORT_IF_CHEAP = 1 << 6;
        /// A hard hint: the instruction is expensive unless all its operands with this flag are in the same
        /// one of the target's [`halves`](crate::TargetSpec::halves).
        const SAME_HALF = 1 << 7;
    }
}

/// One register that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The register.
    pub reg: Reg,
    /// The sub-register index of a virtual register. Always [`SubRegIdx::WHOLE`] for a physical one.
    pub sub: SubRegIdx,
    /// The class that the *whole* virtual register must be in at this instruction: its declared class, or a
    /// superclass up to [`Target::widest_class`](crate::Target::widest_class). Unused for a physical
    /// register.
    pub class: ClassId,
    /// The access kind, constraints and hints.
    pub flags: OperandFlags,
}

impl Operand {
    /// An operand that accesses all of `vreg`, and constrains it to `class`.
    pub fn virt(vreg: VReg, class: ClassId, flags: OperandFlags) -> Self {
        Self { reg: vreg.into(), sub: SubRegIdx::WHOLE, class, flags }
    }

    /// An operand that accesses the physical register `reg`.
    pub fn phys(reg: PReg, flags: OperandFlags) -> Self {
        Self { reg: reg.into(), sub: SubRegIdx::WHOLE, class: ClassId::default(), flags }
    }

    /// This operand with the sub-register index `sub`.
    pub fn with_sub(self, sub: SubRegIdx) -> Self {
        Self { sub, ..self }
    }

    /// Whether the operand is written.
    #[inline]
    pub fn is_def(&self) -> bool {
        self.flags.contains(OperandFlags::DEF)
    }

    /// Whether the operand is a use without [`OperandFlags::UNDEF`].
    #[inline]
    pub fn is_read(&self) -> bool {
        !self.flags.intersects(OperandFlags::DEF | OperandFlags::UNDEF)
    }

    /// Whether the operand is a sub-register def that preserves the other lanes.
    #[inline]
    pub fn is_partial_def(&self) -> bool {
        self.is_def() && self.sub != SubRegIdx::WHOLE && !self.flags.contains(OperandFlags::UNDEF)
    }
}
