//! Typed indices of the entities of a function.

use crate::define_ids;

define_ids! {
    /// A virtual register. It may be defined many times: functions are not in SSA form.
    VReg(u32) = "%{}";
    /// A basic block, numbered in layout order. Block 0 is the entry.
    BlockId(u32) = "bb{}";
    /// A control-flow edge.
    EdgeId(u32) = "edge{}";
    /// An instruction, numbered in layout order.
    InstId(u32) = "i{}";
    /// An operand, numbered through the whole function.
    OperandId(u32) = "op{}";
    /// An instruction's name, interned per function.
    Mnemonic(u32) = "mnemonic{}";
    /// A spill slot.
    SlotId(u32) = "slot{}";
    /// A program point. Each instruction has two: [`InstId::early`] and [`InstId::late`].
    Point(u32) = "p{}";
}

impl BlockId {
    /// The block where a function starts.
    pub const ENTRY: Self = Self::from_raw_unchecked(0);
}

impl InstId {
    /// The point at which the instruction reads its operands, and at which early-clobber defs become live.
    #[inline]
    pub fn early(self) -> Point {
        Point::from_raw(self.raw() * 2)
    }

    /// The point at which the instruction's other defs become live.
    #[inline]
    pub fn late(self) -> Point {
        Point::from_raw(self.raw() * 2 + 1)
    }
}

impl Point {
    /// The instruction that the point belongs to.
    #[inline]
    pub fn inst(self) -> InstId {
        InstId::from_raw(self.raw() / 2)
    }

    /// Whether the point is an [`InstId::early`] point. Code can be inserted only immediately before those.
    #[inline]
    pub fn is_early(self) -> bool {
        self.raw().is_multiple_of(2)
    }
}
