//! The allocator's state for each interval: LLVM's `ExtraRegInfo`.

use std::cell::Cell;

use alloc_core::{IndexVec, IntervalId};

/// The maximum split depth. An interval at this depth is spilled and not split, which bounds the work on one
/// value whatever a [`Splitter`](crate::Splitter) does.
pub(crate) const MAX_SPLIT_DEPTH: u8 = 12;

/// What the allocator may still try for an interval: LLVM's `LiveRangeStage`.
///
/// An interval that fails to get a register advances to a later stage or is replaced by split products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Not yet enqueued.
    #[default]
    New,
    /// May take a free register or evict.
    Assign,
    /// Failed once and was deferred. It is split if it fails again.
    Split,
    /// The product of a region split that made little progress. It is not split by region again.
    SecondSplit,
    /// Is spilled if it fails.
    Spill,
    /// A minimal interval, around one use of a spilled value. Ordinary eviction never removes it.
    Done,
    /// Lives in a spill slot, or is rematerialized.
    Spilled,
}

/// An eviction cascade number. An interval may evict only intervals with a lower number, and they inherit its
/// number, so evictions cannot cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cascade(pub u32);

impl Cascade {
    /// The number of an interval that has neither evicted nor been evicted.
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Debug, Default)]
pub(crate) struct IntervalState {
    pub stage: Stage,
    /// The number of splits between the original interval and this one.
    pub split_depth: u8,
    /// Whether the interval was replaced by split products.
    pub is_split: bool,
    /// Whether the interval was assigned its best hint.
    pub has_hint: bool,
    pub cascade: Cascade,
    /// Computed on first use, since most intervals take part in no eviction.
    pub weight: Cell<Option<CachedWeight>>,
}

impl IntervalState {
    /// Whether the products of a split of this interval could be split again.
    #[inline]
    pub fn can_split_twice(&self) -> bool {
        self.split_depth < MAX_SPLIT_DEPTH - 1
    }
}

/// An interval's spill weight. Its size is cached too, so that eviction need not load the interval itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CachedWeight {
    pub weight: f32,
    pub size: u32,
}

pub(crate) type IntervalStates = IndexVec<IntervalId, IntervalState>;
