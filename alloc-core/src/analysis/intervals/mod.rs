//! Live intervals: the program points at which each virtual register is live, and the products of splitting.
//!
//! Each instruction has two [`Point`]s: uses are read at its early point, and defs become live at its late
//! point. An interval is a sorted list of half-open [`Segment`]s, with its [`Use`]s and [`CopyAffinity`]s.
//! Unlike LLVM's, it has no value numbers, and it is immutable: splitting and spilling append new intervals.
//! All lists are stored in arenas that [`LiveIntervals`] reuses between functions.

mod block_set;
mod copies;
mod liveness;
mod roots;
mod split;
mod use_flags;

use std::ops::{Index, Range};

use bitflags::bitflags;
use oxc_index::IndexVec;

pub use split::{ProductIndex, SplitPlan};

use crate::define_ids;
use crate::ir::{BlockId, InstId, Point, VReg};
use crate::target::{ClassId, LaneMask, PReg, RegSet, SubRegIdx};

define_ids! {
    /// A live interval: the original interval of a virtual register, or a product of splitting or spilling.
    IntervalId(u32) = "iv{}";
    /// One end of a [`CopyAffinity`]. The indices of the two ends of a copy differ in the lowest bit.
    AffinityEnd(u32) = "end{}";
}

/// A half-open range of program points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// The first point.
    pub start: Point,
    /// The first point after the segment.
    pub end: Point,
}

impl Segment {
    /// The number of points.
    #[inline]
    pub fn size(self) -> u32 {
        self.end.raw() - self.start.raw()
    }
}

/// Whether sorted `segments` contain `point`.
#[inline]
pub fn covers(segments: &[Segment], point: Point) -> bool {
    segments
        .get(segments.partition_point(|segment| segment.end <= point))
        .is_some_and(|segment| segment.start <= point)
}

bitflags! {
    /// How an instruction accesses a virtual register.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct UseFlags: u8 {
        /// Reads the register. A sub-register def that preserves the other lanes counts as a read.
        const READS = 1;
        /// Writes some or all lanes of the register.
        const WRITES = 1 << 1;
        /// Writes the register before the instruction's uses are read.
        const EARLY_CLOBBER = 1 << 2;
        /// The instruction has a memory form for the register.
        const FOLDABLE = 1 << 3;
        /// The instruction is a copy.
        const COPY = 1 << 4;
        /// The instruction has a call mask, and defines the whole register.
        const CALL_RESULT = 1 << 5;
        /// The instruction is an implicit def.
        const UNDEFINES = 1 << 6;
        /// An operand has a flag for [`EncodingHints`](crate::policy::EncodingHints).
        const HINTED = 1 << 7;
    }
}

/// All accesses of one instruction to one virtual register, defs included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    /// The instruction.
    pub inst: InstId,
    /// The block that contains it.
    pub block: BlockId,
    /// The frequency of that block.
    pub frequency: f32,
    /// The union of the flags of the instruction's operands that name the register.
    pub flags: UseFlags,
}

impl Use {
    /// Whether the use has [`UseFlags::READS`].
    #[inline]
    pub fn reads(&self) -> bool {
        self.flags.contains(UseFlags::READS)
    }

    /// Whether the use has [`UseFlags::WRITES`].
    #[inline]
    pub fn writes(&self) -> bool {
        self.flags.contains(UseFlags::WRITES)
    }

    /// The points at which the instruction requires the value to be in a register.
    #[inline]
    pub fn span(&self) -> Segment {
        let from_early = self.flags.intersects(UseFlags::READS | UseFlags::EARLY_CLOBBER);
        let start = self.inst.early() + usize::from(!from_early);
        Segment { start, end: self.inst.late() + usize::from(self.writes()) }
    }
}

/// A copy that is eliminated if both of its ends are assigned the same register. It is a copy instruction of
/// the function, or one that a split implies.
#[derive(Clone, Copy, Debug)]
pub struct CopyAffinity {
    /// The point of this interval at which the copy reads or writes it.
    pub point: Point,
    /// The frequency-weighted cost of the copy if it is not eliminated.
    pub cost: f32,
    /// The sub-register of this interval that is copied.
    pub sub: SubRegIdx,
    /// The other end of the copy.
    pub copy_related: CopyRelatedOperand,
}

impl CopyAffinity {
    /// Whether the other end is a physical register.
    #[inline]
    pub fn is_fixed(&self) -> bool {
        matches!(self.copy_related, CopyRelatedOperand::Fixed(_))
    }

    /// Whether the other end is an interval of `vreg`. For this interval's own `vreg`, that means a split
    /// copy.
    #[inline]
    pub fn is_split_copy_of(&self, vreg: VReg) -> bool {
        matches!(self.copy_related, CopyRelatedOperand::Virtual { vreg: other, .. } if other == vreg)
    }
}

/// The other end of a [`CopyAffinity`].
#[derive(Clone, Copy, Debug)]
pub enum CopyRelatedOperand {
    /// A physical register.
    Fixed(PReg),
    /// A virtual register.
    Virtual {
        /// The register.
        vreg: VReg,
        /// The sub-register of it that is copied.
        sub: SubRegIdx,
        /// Identifies this end. [`LiveIntervals::interval_at`] gives the interval that currently contains it.
        end: AffinityEnd,
    },
}

/// The live segments of some lanes of a register.
#[derive(Clone, Debug)]
struct SubRange {
    lanes: LaneMask,
    segments: Range<u32>,
}

/// All or part of the live range of one virtual register. It is assigned one physical register, or none.
#[derive(Clone, Debug)]
pub struct LiveInterval {
    /// The virtual register.
    pub vreg: VReg,
    /// The widest class of the register. The interval's order indices and [`RegSet`]s refer to the allocation
    /// order of this class.
    pub class: ClassId,
    /// The registers that all of the interval's instructions accept.
    pub allowed: RegSet,
    /// The number of points covered.
    pub size: u32,
    /// Whether the interval was created by spilling. It then covers one use, and must be assigned a register.
    pub minimal: bool,
    /// Has a use with [`UseFlags::CALL_RESULT`].
    pub(crate) has_call_result: bool,
    segments: Range<u32>,
    uses: Range<u32>,
    affinities: Range<u32>,
    sub_ranges: Range<u32>,
}

/// The live intervals of a function.
///
/// Each virtual register has an *original* (root) interval that covers its whole live range and never
/// changes. Its segments are divided wherever a def starts a new value. Splitting an interval appends new
/// ones.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use alloc_core::intervals::{LiveIntervals, Segment};
/// use alloc_core::{InstId, Profile};
///
/// // i0: label; i1: %0 = def; i2: %1 = def; i3: %2 = COPY %0; i4: use %1, %2
/// let mut intervals = LiveIntervals::default();
/// intervals.compute(&function, &Profile::new(&function));
/// let id = intervals.roots().next().unwrap();
/// assert_eq!(intervals.segments(id), [Segment { start: InstId::new(1).late(), end: InstId::new(3).late() }]);
/// assert_eq!((intervals.uses(id).len(), intervals.affinities(id).len()), (2, 1));
/// ```
#[derive(Debug, Default)]
pub struct LiveIntervals {
    intervals: IndexVec<IntervalId, LiveInterval>,
    segments: Vec<Segment>,
    uses: Vec<Use>,
    affinities: Vec<CopyAffinity>,
    sub_ranges: Vec<SubRange>,
    affinity_owners: IndexVec<AffinityEnd, IntervalId>,
    sole_defs: IndexVec<VReg, Option<InstId>>,
    has_encoding_hints: bool,
    roots: roots::Buffers,
    split: split::Buffers,
}

#[inline]
fn get_slice<'a, T>(items: &'a [T], range: &Range<u32>) -> &'a [T] {
    &items[range.start as usize..range.end as usize]
}

impl LiveIntervals {
    /// The original interval of `vreg`.
    #[inline]
    pub fn root(vreg: VReg) -> IntervalId {
        IntervalId::from_raw(vreg.raw())
    }

    /// The original intervals that are not empty.
    pub fn roots(&self) -> impl DoubleEndedIterator<Item = IntervalId> {
        self.sole_defs.indices().map(Self::root).filter(|&root| self[root].size > 0)
    }

    /// Whether `id` is an original interval.
    #[inline]
    pub fn is_root(&self, id: IntervalId) -> bool {
        id.index() < self.sole_defs.len()
    }

    /// Whether any use is [`UseFlags::HINTED`].
    #[inline]
    pub fn has_encoding_hints(&self) -> bool {
        self.has_encoding_hints
    }

    /// The function's copy instructions.
    pub(crate) fn copies(&self) -> &[InstId] {
        &self.roots.copies.insts
    }

    /// The index that the next interval will have, which is the number of intervals.
    #[inline]
    pub fn next_id(&self) -> IntervalId {
        self.intervals.next_idx()
    }

    /// The segments of `id`, sorted and disjoint.
    #[inline]
    pub fn segments(&self, id: IntervalId) -> &[Segment] {
        get_slice(&self.segments, &self[id].segments)
    }

    /// The uses of `id`, one per instruction, in layout order.
    #[inline]
    pub fn uses(&self, id: IntervalId) -> &[Use] {
        get_slice(&self.uses, &self[id].uses)
    }

    /// The copy affinities of `id`, sorted by point.
    #[inline]
    pub fn affinities(&self, id: IntervalId) -> &[CopyAffinity] {
        get_slice(&self.affinities, &self[id].affinities)
    }

    /// The lanes and segments of each subrange of `id`. Only an original interval of a class that tracks
    /// lanes can have any; every other interval occupies all lanes.
    #[inline]
    pub fn sub_ranges(&self, id: IntervalId) -> impl ExactSizeIterator<Item = (LaneMask, &[Segment])> {
        get_slice(&self.sub_ranges, &self[id].sub_ranges)
            .iter()
            .map(|sub| (sub.lanes, get_slice(&self.segments, &sub.segments)))
    }

    /// The smallest segment that contains all points of `id`.
    #[inline]
    pub fn span(&self, id: IntervalId) -> Segment {
        match self.segments(id) {
            [] => Segment::default(),
            segments @ [first, ..] => Segment { start: first.start, end: segments[segments.len() - 1].end },
        }
    }

    /// The most recently created interval that contains `end`. It may have been spilled since.
    #[inline]
    pub fn interval_at(&self, end: AffinityEnd) -> IntervalId {
        self.affinity_owners[end]
    }

    /// The instruction that defines `vreg`, if there is exactly one.
    #[inline]
    pub fn get_unique_def(&self, vreg: VReg) -> Option<InstId> {
        self.sole_defs[vreg]
    }

    /// The lanes of `vreg` that are live at `point`, or all lanes if no subrange covers it.
    pub fn live_lanes(&self, vreg: VReg, point: Point) -> LaneMask {
        let live = self.sub_ranges(Self::root(vreg)).filter(|(_, segments)| covers(segments, point));
        live.map(|(lanes, _)| lanes).reduce(|a, b| a | b).unwrap_or(LaneMask::ALL)
    }
}

impl Index<IntervalId> for LiveIntervals {
    type Output = LiveInterval;

    #[inline]
    fn index(&self, id: IntervalId) -> &LiveInterval {
        &self.intervals[id]
    }
}
