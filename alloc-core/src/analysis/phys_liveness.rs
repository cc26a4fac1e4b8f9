//! Liveness of physical registers, by register unit (LLVM's `LiveRegUnits`).
//!
//! Physical registers alias, so their liveness is tracked per [`Unit`], or per [`UnitGroup`] where only
//! allocatable registers matter. Within a block, [`UnitSet::step_backward`] removes an instruction's defs
//! from the live set and adds its uses. Across blocks, each block is summarized as a [`BlockTransfer`], and
//! [`solve_dataflow`] iterates a worklist to the least fixed point. The solver has no direction of its
//! own: predecessor edges give liveness, and successor edges give reaching definitions.
//!
//! The result is one set per block boundary. The live *ranges* of physical registers, which allocators
//! query as fixed interference, are built by the live register matrix.

use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use oxc_index::Idx;
use smallvec::SmallVec;

use crate::target::{PReg, Target, Unit, UnitGroup};

const WORD_BITS: usize = u64::BITS as usize;

/// A bit set of register units or unit groups (`I`), stored in the words `W`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnitSet<I, W>(W, PhantomData<I>);

/// A set of register units whose indices are less than `64 * WORDS`.
pub type RegUnitSet<const WORDS: usize> = UnitSet<Unit, [u64; WORDS]>;

/// A `Copy` set of unit groups. Indices are taken modulo 256, so on a target with more unit groups, some
/// disjoint registers appear to overlap.
pub(crate) type SmallUnitGroupSet = UnitSet<UnitGroup, [u64; 4]>;

/// A set with one bit for each unit group of a target.
pub(crate) type UnitGroupSet = UnitSet<UnitGroup, SmallVec<u64, 4>>;

impl<I: Idx, const WORDS: usize> UnitSet<I, [u64; WORDS]> {
    /// The empty set.
    pub const NONE: Self = Self([0; WORDS], PhantomData);
    /// The set of all indices below [`CAPACITY`](Self::CAPACITY).
    pub const ALL: Self = Self([!0; WORDS], PhantomData);
    /// The number of bits in the set.
    pub const CAPACITY: usize = WORDS * WORD_BITS;

    /// Whether the set has no members.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.iter().fold(0, |union, word| union | word) == 0
    }

    /// Whether `unit` is a member.
    #[inline]
    pub fn has(self, unit: I) -> bool {
        self.0[unit.index() / WORD_BITS] >> (unit.index() % WORD_BITS) & 1 != 0
    }

    /// Whether the sets have a common member.
    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Whether `other` is a subset of `self`.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        (other - self).is_empty()
    }

    #[inline]
    fn combine_words(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])), PhantomData)
    }
}

impl<W: AsRef<[u64]> + AsMut<[u64]>> UnitSet<UnitGroup, W> {
    /// The word index and bit mask of `group`.
    #[inline]
    fn locate_bit(&self, group: UnitGroup) -> (usize, u64) {
        (group.index() / WORD_BITS % self.0.as_ref().len(), 1 << (group.index() % WORD_BITS))
    }

    /// Adds the unit groups of each of `regs`.
    #[inline]
    pub(crate) fn insert_regs(&mut self, target: &Target, regs: impl IntoIterator<Item = PReg>) {
        for &(group, _) in regs.into_iter().flat_map(|reg| target.unit_groups(reg)) {
            let (word, bit) = self.locate_bit(group);
            self.0.as_mut()[word] |= bit;
        }
    }

    /// Removes the unit groups of each of `regs`.
    #[inline]
    pub(crate) fn remove_regs(&mut self, target: &Target, regs: impl IntoIterator<Item = PReg>) {
        for &(group, _) in regs.into_iter().flat_map(|reg| target.unit_groups(reg)) {
            let (word, bit) = self.locate_bit(group);
            self.0.as_mut()[word] &= !bit;
        }
    }

    /// Whether any unit group of `reg` is a member.
    #[inline]
    pub(crate) fn overlaps_reg(&self, target: &Target, reg: PReg) -> bool {
        target.unit_groups(reg).iter().any(|&(group, _)| {
            let (word, bit) = self.locate_bit(group);
            self.0.as_ref()[word] & bit != 0
        })
    }

    /// Turns the set that is live after an instruction into the set that is live before it.
    #[inline]
    pub(crate) fn step_backward(
        &mut self,
        target: &Target,
        defs: impl IntoIterator<Item = PReg>,
        uses: impl IntoIterator<Item = PReg>,
    ) {
        self.remove_regs(target, defs);
        self.insert_regs(target, uses);
    }
}

impl SmallUnitGroupSet {
    /// The unit groups of `regs`.
    #[inline]
    pub(crate) fn from_regs(target: &Target, regs: impl IntoIterator<Item = PReg>) -> Self {
        let mut set = Self::NONE;
        set.insert_regs(target, regs);
        set
    }
}

impl UnitGroupSet {
    /// An empty set, sized for `target`.
    pub(crate) fn new(target: &Target) -> Self {
        Self(std::iter::repeat_n(0, target.unit_group_count().div_ceil(WORD_BITS)).collect(), PhantomData)
    }
}

impl<I: Idx, const WORDS: usize> Default for UnitSet<I, [u64; WORDS]> {
    fn default() -> Self {
        Self::NONE
    }
}

impl<I: Idx, const WORDS: usize> FromIterator<I> for UnitSet<I, [u64; WORDS]> {
    #[inline]
    fn from_iter<T: IntoIterator<Item = I>>(units: T) -> Self {
        let mut set = Self::NONE;
        for unit in units {
            set.0[unit.index() / WORD_BITS] |= 1 << (unit.index() % WORD_BITS);
        }
        set
    }
}

impl<I: Idx, const WORDS: usize> BitOr for UnitSet<I, [u64; WORDS]> {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.combine_words(other, |a, b| a | b)
    }
}

impl<I: Idx, const WORDS: usize> BitOrAssign for UnitSet<I, [u64; WORDS]> {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl<I: Idx, const WORDS: usize> BitAnd for UnitSet<I, [u64; WORDS]> {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combine_words(other, |a, b| a & b)
    }
}

impl<I: Idx, const WORDS: usize> Sub for UnitSet<I, [u64; WORDS]> {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine_words(other, |a, b| a & !b)
    }
}

/// The dataflow transfer function of a block, over sets of type `S`.
#[derive(Clone, Copy, Debug)]
pub struct BlockTransfer<S> {
    /// The units that pass through the block: the complement of its kill set.
    pub preserved: S,
    /// The block's gen set. For liveness, these are its upward-exposed uses.
    pub generated: S,
}

impl<S: Copy + BitAnd<Output = S> + BitOr<Output = S>> BlockTransfer<S> {
    /// Computes `input & preserved | generated`. For liveness, this maps live-out to live-in.
    #[inline]
    pub fn apply(&self, input: S) -> S {
        input & self.preserved | self.generated
    }
}

/// Solves a dataflow problem whose meet is union, and returns the input set of each block.
///
/// Blocks are indices into `inputs`, which holds the initial input sets, and into `transfers`. The output
/// of a block flows to the inputs of `get_neighbors(block)`. `worklist` must list every block once; it is
/// processed from its end, and its order affects only the running time.
///
/// ```
/// use alloc_core::Unit;
/// use alloc_core::analysis::{BlockTransfer, RegUnitSet, solve_dataflow};
///
/// // Block 0 defines a unit, block 1 is a loop that does not access it, and block 2 reads it.
/// type Set = RegUnitSet<1>;
/// let unit = Set::from_iter([Unit::new(3)]);
/// let transfers = [
///     BlockTransfer { preserved: Set::ALL - unit, generated: Set::NONE },
///     BlockTransfer { preserved: Set::ALL, generated: Set::NONE },
///     BlockTransfer { preserved: Set::ALL, generated: unit },
/// ];
/// let predecessors = [vec![], vec![0, 1], vec![1]];
/// let live_outs =
///     solve_dataflow(vec![Set::NONE; 3], vec![0, 1, 2], &transfers, |block| predecessors[block].clone());
/// assert_eq!(live_outs, [unit, unit, Set::NONE]);
/// assert!(transfers[0].apply(live_outs[0]).is_empty());
/// ```
pub fn solve_dataflow<S, N>(
    mut inputs: Vec<S>,
    mut worklist: Vec<usize>,
    transfers: &[BlockTransfer<S>],
    get_neighbors: impl Fn(usize) -> N,
) -> Vec<S>
where
    S: Copy + PartialEq + BitAnd<Output = S> + BitOr<Output = S>,
    N: IntoIterator<Item = usize>,
{
    assert_eq!(worklist.len(), inputs.len(), "`worklist` must list every block once");
    let mut is_queued = vec![true; inputs.len()];
    while let Some(block) = worklist.pop() {
        is_queued[block] = false;
        let output = transfers[block].apply(inputs[block]);
        for neighbor in get_neighbors(block) {
            let merged = inputs[neighbor] | output;
            let has_changed = std::mem::replace(&mut inputs[neighbor], merged) != merged;
            if has_changed & !is_queued[neighbor] {
                is_queued[neighbor] = true;
                worklist.push(neighbor);
            }
        }
    }
    inputs
}
