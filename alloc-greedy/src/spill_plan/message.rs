//! The messages that the spill planner passes, and how a use or a transition transforms them.
//!
//! A value is in one of three states: in memory, *clean* (in a register and in its slot) or *dirty* (only in a
//! register). A message gives the gain of the two register states over the memory state. Each transformation is one
//! step of the Viterbi algorithm, and is written once for a single value and for a vector of them.

use std::hint::select_unpredictable;
use std::ops::{Add, Mul, Sub};

use wide::f32x8;

/// One number for each of [`VECTOR_WIDTH`] columns.
pub(super) type Vector = f32x8;

pub(super) const VECTOR_WIDTH: usize = 8;

/// A set of columns. A column is the position of a value in the planner's vectors.
pub(super) type Columns = u64;

pub(super) const MAX_COLUMNS: usize = Columns::BITS as usize;
pub(super) const MAX_VECTORS: usize = MAX_COLUMNS / VECTOR_WIDTH;

/// Returns the number of vectors that hold `columns`.
#[inline]
pub(super) fn count_vectors(columns: Columns) -> usize {
    (MAX_COLUMNS - columns.leading_zeros() as usize).div_ceil(VECTOR_WIDTH)
}

#[inline]
pub(super) fn iter_columns(columns: Columns) -> impl Iterator<Item = usize> {
    alloc_core::RegSet(columns).iter()
}

static INDICATORS: [Vector; 1 << VECTOR_WIDTH] = {
    let (mut table, mut index) = ([Vector::ZERO; 1 << VECTOR_WIDTH], 0);
    while index < table.len() {
        let (mut elements, mut bit) = ([0.0; VECTOR_WIDTH], 0);
        while bit < VECTOR_WIDTH {
            elements[bit] = (index >> bit & 1) as f32;
            bit += 1;
        }
        table[index] = Vector::from_array(elements);
        index += 1;
    }
    table
};

/// Returns the vector at `index` of the indicator function of `columns`: 1 for a member, and else 0.
#[inline]
pub(super) fn to_indicator(columns: Columns, index: usize) -> Vector {
    INDICATORS[usize::from((columns >> (index * VECTOR_WIDTH)) as u8)]
}

/// Returns the columns of the vector at `index` in which `a` is greater than `b`.
#[inline]
pub(super) fn find_greater(a: Vector, b: Vector, index: usize) -> Columns {
    Columns::from(a.simd_gt(b).to_bitmask()) << (index * VECTOR_WIDTH)
}

/// A number, or a vector of numbers.
pub(super) trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    const ZERO: Self;
    /// The greater operand. Neither may be NaN.
    fn max_with(self, other: Self) -> Self;
}

impl Number for f32 {
    const ZERO: Self = 0.0;

    #[inline]
    fn max_with(self, other: Self) -> Self {
        if self > other { self } else { other }
    }
}

impl Number for Vector {
    const ZERO: Self = Vector::ZERO;

    #[inline]
    fn max_with(self, other: Self) -> Self {
        self.fast_max(other)
    }
}

/// The gain of each register state over the memory state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Message<N> {
    pub clean: N,
    pub dirty: N,
}

impl<N: Number> Message<N> {
    pub const ZERO: Self = Self { clean: N::ZERO, dirty: N::ZERO };

    #[inline]
    pub fn scale(self, factor: N) -> Self {
        Self { clean: self.clean * factor, dirty: self.dirty * factor }
    }

    #[inline]
    pub fn add_to_both(self, gain: N) -> Self {
        Self { clean: self.clean + gain, dirty: self.dirty + gain }
    }

    /// Returns the message if `is_kept`, and else `other`, without a branch.
    #[inline]
    pub fn keep_or(self, is_kept: bool, other: Self) -> Self {
        select_unpredictable(is_kept, self, other)
    }

    /// The gain of the better register state.
    #[inline]
    pub fn best(self) -> N {
        self.clean.max_with(self.dirty)
    }
}

impl<N: Number> Add for Message<N> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { clean: self.clean + other.clean, dirty: self.dirty + other.dirty }
    }
}

impl<N: Number> Sub for Message<N> {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { clean: self.clean - other.clean, dirty: self.dirty - other.dirty }
    }
}

/// A message for every column.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Messages(pub [Message<Vector>; MAX_VECTORS]);

impl Messages {
    #[inline]
    pub fn get(&self, column: u8) -> Message<f32> {
        let (vector, element) = Self::locate(column);
        let Message { clean, dirty } = &self.0[vector];
        Message { clean: clean.as_array()[element], dirty: dirty.as_array()[element] }
    }

    #[inline]
    pub fn set(&mut self, column: u8, message: Message<f32>) {
        let (vector, element) = Self::locate(column);
        self.0[vector].clean.as_mut_array()[element] = message.clean;
        self.0[vector].dirty.as_mut_array()[element] = message.dirty;
    }

    #[inline]
    fn locate(column: u8) -> (usize, usize) {
        (usize::from(column) / VECTOR_WIDTH % MAX_VECTORS, usize::from(column) % VECTOR_WIDTH)
    }
}

/// The costs at a point where a value may change its state.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TransitionCosts<N> {
    /// Of entering a register.
    pub load: N,
    /// Of leaving the dirty state.
    pub store: N,
    /// Of being in memory on both sides. It is 0 unless the value is accessed here.
    pub stay_in_memory: N,
}

impl<N: Number> TransitionCosts<N> {
    /// Turns the gains on one side of the point into gains on the other. A point that `writes` makes the value dirty.
    #[inline(always)]
    pub fn pass<const FORWARD: bool>(&self, gains: Message<N>, writes: bool) -> Message<N> {
        if FORWARD { self.pass_forward(gains, writes) } else { self.pass_backward(gains, writes) }
    }

    #[inline(always)]
    fn pass_forward(&self, before: Message<N>, writes: bool) -> Message<N> {
        let loaded = before.clean.max_with(N::ZERO - self.load);
        let dirty = loaded.max_with(before.dirty);
        let clean =
            select_unpredictable(writes, dirty - self.store, loaded.max_with(before.dirty - self.store));
        let memory = clean.max_with(N::ZERO - self.stay_in_memory);
        Message { clean: clean - memory, dirty: dirty - memory }
    }

    #[inline(always)]
    fn pass_backward(&self, after: Message<N>, writes: bool) -> Message<N> {
        let stored = after.clean.max_with(N::ZERO);
        let dirty = after.dirty.max_with(stored - self.store);
        let clean = select_unpredictable(writes, dirty, stored.max_with(after.dirty));
        let memory = (clean - self.load).max_with(N::ZERO - self.stay_in_memory);
        Message { clean: clean - memory, dirty: dirty - memory }
    }
}
