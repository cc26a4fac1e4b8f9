//! Typed indices of the entities of a target.

use crate::define_ids;

define_ids! {
    /// A physical register.
    PReg(u16) = "preg{}";
    /// A register unit. Two registers alias when they share one.
    Unit(u16) = "unit{}";
    /// A set of units that no allocatable register distinguishes: one row of the live register matrix.
    UnitGroup(u16) = "group{}";
    /// A register class.
    ClassId(u16) = "class{}";
    /// A sub-register index. Index 0 is [`SubRegIdx::WHOLE`].
    SubRegIdx(u16) = "sub{}";
    /// A set of registers between which a copy is an ordinary move.
    BankId(u16) = "bank{}";
    /// A call mask: the registers that a call preserves.
    MaskId(u16) = "mask{}";
    /// A set of registers whose pressure is counted together.
    PressureSetId(u16) = "pset{}";
}

impl SubRegIdx {
    /// The whole register.
    pub const WHOLE: Self = Self::from_raw_unchecked(0);
}
