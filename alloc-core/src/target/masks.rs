//! Bit sets that fit in one integer.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, Not};

use serde::{Deserialize, Serialize};

macro_rules! bit_set {
    ($(#[$doc:meta])* $name:ident($word:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub $word);

        impl $name {
            /// The empty set.
            pub const NONE: Self = Self(0);
            /// The set of all indices below [`CAPACITY`](Self::CAPACITY).
            pub const ALL: Self = Self(!0);
            /// The number of bits in the set.
            pub const CAPACITY: usize = <$word>::BITS as usize;

            /// The set that contains only `index`.
            #[inline]
            pub fn single(index: usize) -> Self {
                Self(1 << index)
            }

            /// Whether the set has no members.
            #[inline]
            pub fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// The number of members.
            #[inline]
            pub fn len(self) -> usize {
                self.0.count_ones() as usize
            }

            /// Whether `index` is a member.
            #[inline]
            pub fn has(self, index: usize) -> bool {
                self.0 >> index & 1 != 0
            }

            /// Whether the sets have a common member.
            #[inline]
            pub fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// Whether `other` is a subset of `self`.
            #[inline]
            pub fn covers(self, other: Self) -> bool {
                other.0 & !self.0 == 0
            }

            /// The lowest member.
            #[inline]
            pub fn first(self) -> Option<usize> {
                (self.0 != 0).then(|| self.0.trailing_zeros() as usize)
            }

            /// The highest member.
            #[inline]
            pub fn last(self) -> Option<usize> {
                self.0.checked_ilog2().map(|index| index as usize)
            }

            /// The members, lowest first.
            #[inline]
            pub fn iter(mut self) -> impl Iterator<Item = usize> + Clone {
                std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
            }
        }

        impl FromIterator<usize> for $name {
            fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
                indices.into_iter().fold(Self::NONE, |set, index| set | Self::single(index))
            }
        }

        impl BitAnd for $name {
            type Output = Self;
            #[inline]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl BitOr for $name {
            type Output = Self;
            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl BitXor for $name {
            type Output = Self;
            #[inline]
            fn bitxor(self, other: Self) -> Self {
                Self(self.0 ^ other.0)
            }
        }

        impl Not for $name {
            type Output = Self;
            #[inline]
            fn not(self) -> Self {
                Self(!self.0)
            }
        }

        impl BitAndAssign for $name {
            #[inline]
            fn bitand_assign(&mut self, other: Self) {
                self.0 &= other.0;
            }
        }

        impl BitOrAssign for $name {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}

bit_set! {
    /// A set of lanes: the parts of a register whose liveness can be tracked separately.
    LaneMask(u64)
}

bit_set! {
    /// A set of registers of one class, as indices into its [`AllocationOrder`](super::AllocationOrder).
    RegSet(u64)
}

bit_set! {
    /// A set of callee-saved registers, as indices into
    /// [`TargetSpec::callee_saved`](super::TargetSpec::callee_saved).
    SaveSet(u128)
}
