//! The cost of each kind of code that allocation adds.

use serde::{Deserialize, Serialize};

/// The cost category of a rematerializable instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RematCost {
    /// As cheap as a move.
    Cheap,
    /// Any other instruction that does not load.
    Plain,
    /// A load from invariant memory.
    Load,
    /// A pseudo-instruction that expands to several: the count of each of [`Self::SINGLE`].
    Sequence([u8; 3]),
}

impl RematCost {
    /// The costs of a single machine instruction.
    pub const SINGLE: [Self; 3] = [Self::Cheap, Self::Plain, Self::Load];

    /// How many instructions of each of [`Self::SINGLE`] are executed.
    #[inline]
    pub fn get_counts(self) -> [u8; 3] {
        match self {
            Self::Sequence(counts) => counts,
            single => Self::SINGLE.map(|kind| u8::from(kind == single)),
        }
    }

    /// The cost of executing both, or `None` if a count overflows.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let mut counts = self.get_counts();
        for (count, added) in counts.iter_mut().zip(other.get_counts()) {
            *count = count.checked_add(added)?;
        }
        Some(Self::Sequence(counts))
    }
}

/// The cost of one execution of each kind of code that allocation adds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CostModel {
    /// A load from a spill slot, folded or not.
    pub reload: f32,
    /// A store to a spill slot, folded or not.
    pub spill: f32,
    /// Restoring one callee-saved register.
    pub restore: f32,
    /// Saving one callee-saved register.
    pub save: f32,
    /// A copy within a bank.
    pub copy: f32,
    /// A copy between banks.
    pub cross_bank_copy: f32,
    /// Materializing a value with an instruction as cheap as a move.
    pub cheap_remat: f32,
    /// Materializing a value with any other instruction that does not load.
    pub plain_remat: f32,
    /// Materializing a value with a load.
    pub load_remat: f32,
    /// The jump that ends the block on a split edge.
    pub jump: f32,
}

impl Default for CostModel {
    fn default() -> Self {
        Self {
            reload: 4.0,
            spill: 1.0,
            restore: 4.0,
            save: 1.0,
            copy: 0.2,
            cross_bank_copy: 1.0,
            cheap_remat: 0.2,
            plain_remat: 1.0,
            load_remat: 4.0,
            jump: 0.5,
        }
    }
}

impl CostModel {
    /// The approximate size of each kind of code, relative to a reload. Saves and restores are small because
    /// machines push them, pair them or transfer a whole range with one instruction.
    pub const CODE_SIZE: Self = Self {
        reload: 1.0,
        spill: 1.0,
        restore: 0.4,
        save: 0.4,
        copy: 0.7,
        cross_bank_copy: 1.0,
        cheap_remat: 0.8,
        plain_remat: 1.0,
        load_remat: 1.0,
        jump: 0.7,
    };

    /// The cost of executing a rematerializable instruction once.
    #[inline]
    pub fn remat(&self, cost: RematCost) -> f32 {
        match cost {
            RematCost::Cheap => self.cheap_remat,
            RematCost::Plain => self.plain_remat,
            RematCost::Load => self.load_remat,
            RematCost::Sequence([cheap, plain, loads]) => {
                f32::from(cheap) * self.cheap_remat
                    + f32::from(plain) * self.plain_remat
                    + f32::from(loads) * self.load_remat
            }
        }
    }
}
