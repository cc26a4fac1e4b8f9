//! The state that an allocator works on, and the operations that change it.

use std::cell::OnceCell;
use std::ops::Range;

use oxc_index::IndexVec;

use crate::analysis::Analyses;
use crate::analysis::intervals::{CopyAffinity, CopyRelatedOperand, IntervalId, LiveIntervals, SplitPlan};
use crate::ir::{InstId, VReg};
use crate::regalloc::matrix::{Footprint, LiveRegMatrix};
use crate::regalloc::{AllocError, Decision, Event, Frame, Recorder, SpillOptions, VirtRegMap};
use crate::target::{AllocationOrder, OrderIndex, PReg, RegSet, SubRegIdx};

/// The live intervals of a function and the registers assigned to them so far.
///
/// An allocator receives it from [`Pipeline::run`](crate::Pipeline::run). It assigns a register to a whole
/// interval with [`assign`](Self::assign), or to a part of a value with
/// [`assign_segment`](Self::assign_segment). Both update the matrix and the map together.
///
/// ```
/// use alloc_core::matrix::Footprint;
/// use alloc_core::{AllocError, Assignment, IntervalId, ids};
///
/// /// First fit: assigns the first free register, or spills.
/// fn assign_first_fit(assignment: &mut Assignment) -> Result<(), AllocError> {
///     let mut worklist: Vec<IntervalId> = assignment.intervals.roots().collect();
///     let mut footprint = Footprint::default();
///     while let Some(id) = worklist.pop() {
///         footprint.load(assignment.intervals, id);
///         match assignment.first_free(&footprint, assignment.usable(&footprint)) {
///             Some(index) => assignment.assign(id, assignment.order(id).reg(index)),
///             // A complete allocator evicts another interval here.
///             None if assignment.intervals[id].minimal => {
///                 return Err(assignment.make_out_of_registers_error(id));
///             }
///             None => worklist.extend(ids(assignment.spill(id, "no register is free"))),
///         }
///     }
///     Ok(())
/// }
/// ```
pub struct Assignment<'a> {
    /// The function, its target, its loops and its profile.
    pub analyses: Analyses<'a>,
    /// The root interval of each value, and the products of splitting and spilling.
    pub intervals: &'a mut LiveIntervals,
    /// The points at which each register is occupied.
    pub matrix: &'a mut LiveRegMatrix,
    /// The register of each interval.
    pub map: &'a mut VirtRegMap,
    /// The placement of the prologue and epilogue, which determines the cost of a callee-saved register.
    pub frame: &'a mut Frame,
    /// How values without a register are handled.
    pub spill_options: &'a SpillOptions,
    /// Receives the allocator's counters, phase times and trace.
    pub recorder: &'a mut Recorder,
    /// Whether each constant is cheaper to reload than to rematerialize. Computed on first use.
    pub(crate) reloaded_constants: OnceCell<IndexVec<VReg, bool>>,
}

impl<'a> Assignment<'a> {
    /// The allocation order that the [`OrderIndex`]es and [`RegSet`]s of the interval `id` refer to.
    #[inline]
    pub fn order(&self, id: IntervalId) -> &'a AllocationOrder {
        self.analyses.target.order(self.intervals[id].class)
    }

    /// Whether the interval `id` lies within one block and is not live into it.
    #[inline]
    pub fn is_local(&self, id: IntervalId) -> bool {
        let (function, span) = (self.analyses.function, self.intervals.span(id));
        let block = &function.blocks()[function.block_of(span.start.inst())];
        block.start() < span.start && span.end <= block.end()
    }

    /// The registers that all instructions of the footprint's interval accept, and that every call it is
    /// live across preserves.
    #[inline]
    pub fn usable(&self, footprint: &Footprint) -> RegSet {
        let id = footprint.interval();
        self.intervals[id].allowed & self.matrix.find_call_preserved(footprint, self.order(id))
    }

    /// The first of `candidates` that has no interference with the footprint's interval. Call clobbers are
    /// not checked: take `candidates` from [`Self::usable`].
    #[inline]
    pub fn first_free(&self, footprint: &Footprint, candidates: RegSet) -> Option<OrderIndex> {
        let order = self.order(footprint.interval());
        candidates
            .iter()
            .find(|&index| self.matrix.is_free(self.analyses.target, footprint, order.reg(index)))
    }

    /// Returns the registers of the allocation order that the interval `id` cannot have however the other
    /// intervals are assigned: those that overlap a live physical register, and those that a call clobbers.
    pub fn find_fixed_interference(&self, id: IntervalId) -> RegSet {
        let (order, mut footprint) = (self.order(id), Footprint::default());
        footprint.load(self.intervals, id);
        let is_available = |&index: &OrderIndex| {
            !self.matrix.has_fixed_interference(self.analyses.target, &footprint, order.reg(index))
        };
        let preserved = self.matrix.find_call_preserved(&footprint, order);
        order.all & !preserved.iter().filter(is_available).collect::<RegSet>()
    }

    /// Returns the registers that the interval `id` could have if no other interval were assigned: those
    /// that its instructions accept, less [its fixed interference](Self::find_fixed_interference).
    pub fn find_candidate_regs(&self, id: IntervalId) -> RegSet {
        self.intervals[id].allowed & !self.find_fixed_interference(id)
    }

    /// Assigns `reg` to the interval `id`. The register must be usable and free.
    ///
    /// # Panics
    /// If the interval already has a register. With debug assertions, also if `reg` is not in its
    /// allocation order, or another value is assigned an overlapping register while it is live.
    #[inline]
    pub fn assign(&mut self, id: IntervalId, reg: PReg) {
        assert!(self.map.reg(id).is_none(), "{id} is already assigned a register");
        debug_assert!(self.order(id).contains(reg), "{reg} is not in the allocation order of {id}");
        self.matrix.assign(self.analyses.target, self.intervals, id, reg);
        self.map.set_reg(id, Some(reg));
    }

    /// Removes the assignment of the interval `id`, and returns the register that it had.
    #[inline]
    pub fn unassign(&mut self, id: IntervalId) -> Option<PReg> {
        let reg = self.map.reg(id)?;
        self.matrix.unassign(self.analyses.target, self.intervals, id, reg);
        self.map.set_reg(id, None);
        Some(reg)
    }

    /// Sets the register that hints for other values assume for `vreg` while its root interval is
    /// unassigned. It occupies nothing, and the rewriter ignores it.
    #[inline]
    pub fn set_preferred_reg(&mut self, vreg: VReg, reg: Option<PReg>) {
        self.map.set_preferred_reg(vreg, reg);
    }

    /// Sets the value that `inst` accesses as a folded memory operand: see [`Self::needs_no_register`].
    #[inline]
    pub fn set_folded(&mut self, inst: InstId, vreg: Option<VReg>) {
        self.map.set_folded(inst, vreg);
    }

    /// Replaces the interval `id` by the split products of `plan`: see [`LiveIntervals::split`].
    ///
    /// # Panics
    /// If the interval has a register.
    pub fn split(&mut self, id: IntervalId, plan: &SplitPlan, add_affinities: bool) -> Range<IntervalId> {
        assert!(self.map.reg(id).is_none(), "{id} must be unassigned before it is split");
        self.intervals.split(self.analyses, id, plan, add_affinities)
    }

    /// Returns the register of the copy-related operand of `affinity`, if it is fixed, assigned or preferred.
    #[inline]
    pub fn find_copy_related_reg(&self, affinity: &CopyAffinity) -> Option<PReg> {
        match affinity.copy_related {
            CopyRelatedOperand::Fixed(reg) => Some(reg),
            CopyRelatedOperand::Virtual { sub, end, .. } => {
                self.analyses.target.sub_reg(self.map.hint_reg(self.intervals.interval_at(end))?, sub)
            }
        }
    }

    /// Returns the register in which the interval `id` coalesces the copy of `affinity`, one of its own.
    #[inline]
    pub fn find_coalescing_index(&self, id: IntervalId, affinity: &CopyAffinity) -> Option<OrderIndex> {
        let mut reg = self.find_copy_related_reg(affinity)?;
        if affinity.sub != SubRegIdx::WHOLE {
            reg = self.analyses.target.super_reg(reg, affinity.sub, self.intervals[id].class)?;
        }
        self.order(id).rank(reg)
    }

    /// Counts a decision about the interval `id`. `reason` is called only if tracing is on.
    #[inline]
    pub fn record(&mut self, decision: Decision, id: IntervalId, reason: impl FnOnce() -> String) {
        self.record_against(decision, id, None, reason);
    }

    /// As [`Self::record`], for a decision in favor of the interval `other`, such as an eviction.
    #[inline]
    pub fn record_against(
        &mut self,
        decision: Decision,
        id: IntervalId,
        other: Option<IntervalId>,
        reason: impl FnOnce() -> String,
    ) {
        self.recorder.record(decision, |decision| {
            let span = self.intervals.span(id);
            Event {
                decision,
                vreg: self.intervals[id].vreg,
                span: span.start..span.end,
                reg: self.map.reg(id),
                other: other.map(|other| self.intervals[other].vreg),
                reason: reason(),
            }
        });
    }

    /// Returns the error for the minimal interval `id`, for which no register can be freed.
    pub fn make_out_of_registers_error(&self, id: IntervalId) -> AllocError {
        let vreg = self.intervals[id].vreg;
        let class = self.analyses.target.class(self.analyses.function.vreg_classes()[vreg]).name.clone();
        AllocError::OutOfRegisters { inst: self.intervals.span(id).start.inst(), vreg, class }
    }
}
