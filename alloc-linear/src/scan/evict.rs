//! Takes registers from values: by eviction, and because an instruction clobbers them.
//!
//! The benefit of keeping a value in its register is the cost of spilling and reloading it, times the
//! probability of its next read. When no register is free, the one whose values have the least benefit is
//! evicted, unless accumulated spill costs justify another callee-saved register. A value whose register is
//! clobbered moves to another register if its benefit exceeds the cost of the copy, and is spilled otherwise.
//!
//! An evicted value always goes to memory, so evictions do not cascade. A value is split at the current
//! instruction only; the rewriter decides where its store goes.

use alloc_core::intervals::{Segment, UseFlags};
use alloc_core::{AssignedSegment, Decision, OrderIndex, PReg, Point, RegSet, VReg};

use super::select::RegisterRequest;
use super::{NEGLIGIBLE_COST, OperandConflict, Scan};
use crate::next_use::NextUseProbability;
use crate::register_state::SegmentId;

/// The weight of a read after a call for a value in a caller-saved register, which it can still leave in time.
const WEIGHT_AFTER_CALL: f32 = 0.3;
/// A value evicts from a callee-saved register only values with less than this fraction of its benefit, so
/// that two values do not keep evicting each other.
pub(super) const HYSTERESIS: f32 = 0.9;
/// Multiplies the eviction cost of a value in its planned register, since other paths have it there too.
const PLANNED_WEIGHT: f32 = 1.5;
/// The same against a value that competes for a callee-saved register, which the plan has already rejected.
const PLANNED_WEIGHT_AT_CALL: f32 = 3.0;

/// Returns the part of `assigned` from `start` on.
#[inline]
fn get_suffix(assigned: AssignedSegment, start: Point) -> AssignedSegment {
    AssignedSegment { segment: Segment { start, ..assigned.segment }, ..assigned }
}

impl Scan<'_, '_> {
    /// Returns the benefit, per execution of the current block, of keeping `vreg` in a register.
    #[inline]
    pub(super) fn compute_benefit(
        &mut self,
        vreg: VReg,
        next_use: NextUseProbability,
        is_dirty: bool,
        is_callee_saved: bool,
    ) -> f32 {
        let before_call = next_use.before_call.min(next_use.discounted);
        let weight = if is_callee_saved { 1.0 } else { WEIGHT_AFTER_CALL };
        (before_call + (next_use.discounted - before_call) * weight)
            * self.estimate_spill_cost(vreg, is_dirty)
    }

    /// Frees a register for `request`, unless that costs `max_cost` or more per execution of the current block.
    pub(super) fn try_evict(&mut self, request: &RegisterRequest, max_cost: f32) -> Option<PReg> {
        if max_cost * self.frequency <= NEGLIGIBLE_COST {
            return None;
        }
        let (cost, victim) = self.select_victim(request, max_cost);
        // Spills at calls were already weighed before the scan.
        let is_for_call = request.is_for_callee_saved() && max_cost.is_finite();
        let unused = if is_for_call { None } else { self.try_unused_callee_saved(request, cost) };
        let reg = unused.or(victim)?;
        self.evict_register(reg, request.required.start, request.vreg);
        debug_assert!(self.state.registers.is_free(self.target, reg, request.required.start));
        Some(reg)
    }

    /// Returns the lowest eviction cost below `max_cost` with its register, or `max_cost` and `None`.
    #[inline]
    fn select_victim(&mut self, request: &RegisterRequest, max_cost: f32) -> (f32, Option<PReg>) {
        let mut best = (max_cost, None);
        for index in (request.allowed & request.zero_cost).iter() {
            let reg = request.order.reg(index);
            if let Some(cost) = self.compute_eviction_cost(request, index)
                && cost < best.0
                && !self.has_fixed_interference(reg, request.required)
            {
                best = (cost, Some(reg));
                if cost * self.frequency <= NEGLIGIBLE_COST {
                    break;
                }
            }
        }
        best
    }

    /// Returns an unused callee-saved register, and marks it as used, if `eviction_cost` brings the
    /// accumulated spill cost to its break-even point.
    #[inline]
    pub(super) fn try_unused_callee_saved(
        &mut self,
        request: &RegisterRequest,
        eviction_cost: f32,
    ) -> Option<PReg> {
        let index = (request.allowed & !request.zero_cost).iter().find(|&index| {
            !self.has_fixed_interference(request.order.reg(index), request.required)
                && self.state.registers.is_free(self.target, request.order.reg(index), request.required.start)
        })?;
        if !self.state.callee_saved.accumulate_spill_cost(eviction_cost * self.frequency) {
            return None;
        }
        let reg = request.order.reg(index);
        self.state.callee_saved.mark_used(self.target, reg);
        let assigned = AssignedSegment { vreg: request.vreg, segment: request.segment(), reg };
        self.record_decision(Decision::CalleeSavedFirstUse, assigned, None, || {
            "the accumulated spill cost justifies its save and restore".into()
        });
        Some(reg)
    }

    /// Returns the total benefit of the values in the register at `index`, or `None` if the current
    /// instruction needs one of them there.
    #[inline]
    pub(super) fn compute_eviction_cost(
        &mut self,
        request: &RegisterRequest,
        index: OrderIndex,
    ) -> Option<f32> {
        let (mut cost, mut previous) = (0.0, None);
        for &(group, _) in self.target.unit_groups(request.order.reg(index)) {
            let interfering = self.state.registers.find_interfering_segment(group, request.required.start);
            let Some(id) = interfering.filter(|&id| previous.replace(id) != Some(id)) else { continue };
            let AssignedSegment { vreg, reg, .. } = self.state.registers[id];
            let (flags, next_use) = self.analyze_next_use(vreg);
            if flags.contains(UseFlags::WRITES)
                || flags.contains(UseFlags::READS) && request.required.start.is_early()
            {
                return None;
            }
            let is_dirty = self.state.registers.is_dirty(vreg);
            let weight = match self.state.plan.get_reg(vreg) == Some(reg) {
                false => 1.0,
                true if request.is_for_callee_saved() => PLANNED_WEIGHT_AT_CALL,
                true => PLANNED_WEIGHT,
            };
            cost += weight
                * self.compute_benefit(vreg, next_use, is_dirty, request.order.callee_saved.has(index));
        }
        Some(cost)
    }

    /// Spills the values that are in `reg` from `point` on, in favor of `evictor`.
    pub(super) fn evict_register(&mut self, reg: PReg, point: Point, evictor: VReg) {
        for &(group, _) in self.target.unit_groups(reg) {
            let Some(id) = self.state.registers.find_interfering_segment(group, point) else { continue };
            let victim = self.state.registers[id];
            // The current instruction may read the victim before it writes the register.
            let end = if self.find_current_use(victim.vreg).is_some() { point } else { self.inst.early() };
            self.record_decision(Decision::Evicted, get_suffix(victim, end), Some(evictor), || {
                "it has the lowest eviction cost of the interfering values".into()
            });
            self.spill_segment(id, end);
        }
    }

    /// Ends the segment `id` at `end`, leaving its value in memory.
    #[inline]
    fn spill_segment(&mut self, id: SegmentId, end: Point) {
        let vreg = self.state.registers[id].vreg;
        // A store after each def bounds the cost of all stores, and this one uses up a part of that bound.
        self.get_value_costs(vreg).write_frequency -=
            self.frequency * f32::from(self.state.registers.is_dirty(vreg));
        self.state.registers.truncate_segment(self.target, id, end);
        self.consult_split_policy(vreg);
    }

    /// Moves or spills the value of the segment `id`, whose register the current instruction clobbers.
    pub(super) fn resolve_clobber(&mut self, id: SegmentId) -> Result<(), OperandConflict> {
        let (clobbered, early) = (self.state.registers[id], self.inst.early());
        let vreg = clobbered.vreg;
        let ((flags, next_use), is_dirty) =
            (self.analyze_next_use(vreg), self.state.registers.is_dirty(vreg));
        let is_read = flags.contains(UseFlags::READS);
        let read_point = Segment { start: early, end: early + 1 };
        if flags.contains(UseFlags::WRITES)
            || is_read && self.has_fixed_interference(clobbered.reg, read_point)
        {
            return self.reassign_operand(id);
        }

        // The new register need only suit this instruction, so it may be outside the value's class.
        let mut request = self.make_request(vreg, Segment { start: early, end: early + 2 });
        if request.allowed != request.order.all {
            request.allowed = request.order.all & self.find_accepted_regs(vreg);
        }
        if let Some(mask) = self.function.insts()[self.inst].call_mask {
            request = request.restrict_to(request.order.preserved(mask));
        }
        let destination =
            if self.config.split { self.find_split_destination(&request, next_use, is_dirty) } else { None };
        let Some(reg) = destination else {
            let end = early + usize::from(is_read);
            self.record_decision(Decision::Spilled, get_suffix(clobbered, end), None, || {
                "its register is clobbered, and a copy to another is not profitable".into()
            });
            self.spill_segment(id, end);
            return Ok(());
        };
        self.state.registers.truncate_segment(self.target, id, early);
        self.begin_segment(vreg, request.segment(), reg, is_dirty);
        if request.order.rank(reg).is_none_or(|index| !self.get_interval(vreg).allowed.has(index)) {
            self.state.registers.mark_inflated(vreg);
        }
        let moved = AssignedSegment { reg, ..get_suffix(clobbered, early) };
        self.record_decision(Decision::PointSplit, moved, None, || "its register is clobbered".into());
        self.consult_split_policy(vreg);
        Ok(())
    }

    /// Finds another register for an operand that cannot be read or written in that of its segment `id`.
    fn reassign_operand(&mut self, id: SegmentId) -> Result<(), OperandConflict> {
        let (vreg, late) = (self.state.registers[id].vreg, self.inst.late());
        let is_dirty = self.state.registers.is_dirty(vreg);
        self.state.registers.truncate_segment(self.target, id, self.inst.early());
        let Some(use_site) = self.find_current_use(vreg) else { return Ok(()) };
        if self.assignment.is_stack_map_use(&use_site) {
            self.reload_or_fold(vreg)?;
        } else {
            self.reload_operand(vreg, &use_site, is_dirty)?;
        }
        // The new register is free for the read, but the instruction may clobber it too.
        if let Some(moved) = self.state.registers.find_segment(vreg, late)
            && self.has_fixed_interference(
                self.state.registers[moved].reg,
                Segment { start: late, end: late + 1 },
            )
        {
            self.spill_segment(moved, late);
        }
        Ok(())
    }

    /// Returns a register to copy a clobbered value to, if it is likely enough to be read from there.
    fn find_split_destination(
        &mut self,
        request: &RegisterRequest,
        next_use: NextUseProbability,
        is_dirty: bool,
    ) -> Option<PReg> {
        if request.allowed == RegSet::NONE {
            return None;
        }
        let copy_cost = self.target.costs().copy;
        let is_call = self.function.insts()[self.inst].call_mask.is_some();
        let spill_cost = self.estimate_spill_cost(request.vreg, is_dirty);
        // If a call probably precedes the next read, only a register that it preserves helps.
        if is_call || next_use.before_call < 0.5 {
            let preserved = if is_call { *request } else { request.restrict_to(request.order.callee_saved) };
            if next_use.before_call.max(next_use.discounted) * spill_cost > copy_cost {
                let max_cost =
                    self.compute_benefit(request.vreg, next_use, is_dirty, true) * HYSTERESIS - copy_cost;
                let reg = self.select_free_reg(&preserved).or_else(|| self.try_evict(&preserved, max_cost));
                if reg.is_some() || is_call {
                    return reg;
                }
            }
        }
        if next_use.before_call * spill_cost <= copy_cost {
            return None;
        }
        let max_cost = self.compute_benefit(request.vreg, next_use, is_dirty, false) - copy_cost;
        self.select_free_reg(request).or_else(|| self.try_evict(request, max_cost))
    }
}
