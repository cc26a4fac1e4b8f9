//! The result of register assignment, which the rewriter turns into an allocation.

use oxc_index::IndexVec;

use crate::analysis::intervals::{IntervalId, LiveIntervals, Segment};
use crate::ir::{Function, InstId, VReg};
use crate::target::PReg;
use crate::util::reset_table;

/// A part of a value's live range in one register.
#[derive(Clone, Copy, Debug, Default)]
pub struct AssignedSegment {
    /// The value.
    pub vreg: VReg,
    /// The points at which `reg` holds it.
    pub segment: Segment,
    /// The register.
    pub reg: PReg,
}

/// A summary of the assigned segments of one value.
#[derive(Clone, Copy, Debug)]
pub(super) struct SegmentCoverage {
    pub min_reg: PReg,
    pub max_reg: PReg,
    /// The total number of points.
    pub size: u32,
}

impl SegmentCoverage {
    pub const EMPTY: Self =
        Self { min_reg: PReg::from_raw_unchecked(u16::MAX), max_reg: PReg::from_raw_unchecked(0), size: 0 };
}

/// The register of each interval and segment, and the folded memory operand of each instruction.
///
/// Wherever a live value has no register, it is in its spill slot or is rematerialized. The map is changed
/// through the methods of [`Assignment`](crate::Assignment), which also update the matrix.
#[derive(Debug, Default)]
pub struct VirtRegMap {
    /// Has an entry for every root interval, and grows as split products are assigned.
    pub(super) regs: IndexVec<IntervalId, Option<PReg>>,
    /// Indexed by root interval. Empty until a preferred register is set.
    preferred_regs: IndexVec<IntervalId, Option<PReg>>,
    vreg_count: usize,
    folds: IndexVec<InstId, Option<VReg>>,
    pub(super) segments: Vec<AssignedSegment>,
    /// The buffer of `Assignment::merge_segments`.
    pub(super) coverage: IndexVec<VReg, SegmentCoverage>,
}

impl VirtRegMap {
    pub(crate) fn reset(&mut self, function: &Function) {
        self.vreg_count = function.vreg_classes().len();
        reset_table(&mut self.regs, self.vreg_count, None);
        reset_table(&mut self.folds, function.insts().len(), None);
        self.preferred_regs.clear();
        self.segments.clear();
    }

    /// The register that is assigned to the interval `id`.
    #[inline]
    pub fn reg(&self, id: IntervalId) -> Option<PReg> {
        self.regs.get(id).copied().flatten()
    }

    /// The register that [`Assignment::set_preferred_reg`](crate::Assignment::set_preferred_reg) set for
    /// `vreg`.
    #[inline]
    pub fn preferred_reg(&self, vreg: VReg) -> Option<PReg> {
        self.preferred_regs.get(LiveIntervals::root(vreg)).copied().flatten()
    }

    /// The register that hints for other intervals should assume for the interval `id`: its assigned
    /// register or else, for a root interval, its value's preferred register.
    #[inline]
    pub fn hint_reg(&self, id: IntervalId) -> Option<PReg> {
        self.reg(id).or_else(|| self.preferred_regs.get(id).copied().flatten())
    }

    /// The intervals from `first` on that have a register, each with that register.
    pub fn assigned(&self, first: IntervalId) -> impl Iterator<Item = (IntervalId, PReg)> {
        self.regs.iter_enumerated().skip(first.index()).filter_map(|(id, &reg)| Some((id, reg?)))
    }

    /// The segments that [`Assignment::assign_segment`](crate::Assignment::assign_segment) assigned.
    #[inline]
    pub fn segments(&self) -> &[AssignedSegment] {
        &self.segments
    }

    /// The value that `inst` accesses as a folded memory operand.
    #[inline]
    pub fn folded(&self, inst: InstId) -> Option<VReg> {
        self.folds[inst]
    }

    #[inline]
    pub(super) fn set_reg(&mut self, id: IntervalId, reg: Option<PReg>) {
        if self.regs.len() <= id.index() {
            self.regs.resize(id.index() + 1, None);
        }
        self.regs[id] = reg;
    }

    #[inline]
    pub(super) fn set_preferred_reg(&mut self, vreg: VReg, reg: Option<PReg>) {
        match self.preferred_regs.get_mut(LiveIntervals::root(vreg)) {
            Some(preferred) => *preferred = reg,
            None => self.set_first_preferred_reg(vreg, reg),
        }
    }

    #[cold]
    fn set_first_preferred_reg(&mut self, vreg: VReg, reg: Option<PReg>) {
        self.preferred_regs.resize(self.vreg_count, None);
        self.preferred_regs[LiveIntervals::root(vreg)] = reg;
    }

    #[inline]
    pub(crate) fn set_folded(&mut self, inst: InstId, vreg: Option<VReg>) {
        self.folds[inst] = vreg;
    }
}
