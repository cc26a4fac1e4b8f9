//! Keeps values in their [planned](crate::plan) registers, and callee-saved registers inside the frame.
//!
//! A value without a plan may take a reserved register while that is free. If it is a callee-saved one, the
//! planned value takes it back at its next def or reload, unless the other value is about to be read.
//!
//! Outside a shrink-wrapped frame no callee-saved register is available. Values move to their planned
//! registers where they enter the frame, and to caller-saved ones where they leave it. If the scan spills
//! outside the frame, the allocation is still correct, but the frame is larger than planned.

use alloc_core::{AssignedSegment, EdgeSite, PReg, VReg};
use smallvec::SmallVec;

use super::Scan;
use super::select::RegisterRequest;

/// A planned value evicts from its register a value whose eviction cost is below this fraction of its own
/// store and reload.
const MAX_RECLAIM_COST_FRACTION: f32 = 0.6;

impl Scan<'_, '_> {
    /// Returns the planned register of the requesting value, if that is free or worth evicting from.
    #[inline]
    pub(super) fn reclaim_planned_reg(&mut self, request: &RegisterRequest) -> Option<PReg> {
        let reg = self.state.plan.get_reg(request.vreg)?;
        // Inside a loop, the register that the value has at the header takes precedence.
        if self.get_preferred_reg(request.vreg) != Some(reg) {
            return None;
        }
        let index =
            request.order.rank(reg).filter(|&index| (request.allowed & request.zero_cost).has(index))?;
        if self.has_fixed_interference(reg, request.required) {
            return None;
        }
        if !self.state.registers.is_free(self.target, reg, request.required.start) {
            let max_cost = MAX_RECLAIM_COST_FRACTION * self.estimate_spill_cost(request.vreg, true);
            if !request.order.callee_saved.has(index)
                || self.compute_eviction_cost(request, index)? >= max_cost
            {
                return None;
            }
            self.evict_register(reg, request.required.start, request.vreg);
        }
        Some(reg)
    }

    /// Moves the values that enter or leave the shrink-wrapped frame at the entry of the current block.
    pub(super) fn cross_frame_boundary(&mut self) {
        let mut preds = self.function.preds(self.block);
        let has_one_pred = preds.len() == 1;
        if !preds.any(|pred| self.assignment.frame.covers_block(pred) != self.is_in_frame) {
            return;
        }
        if !self.is_in_frame {
            self.move_values(|scan, assigned| scan.is_callee_saved(assigned.reg));
        } else if has_one_pred {
            // With several predecessors, the copies would be outside the frame.
            self.move_to_planned_callee_saved();
        }
    }

    /// Moves the values that are in caller-saved registers to their planned callee-saved ones.
    pub(super) fn move_to_planned_callee_saved(&mut self) {
        self.move_values(|scan, AssignedSegment { vreg, reg, .. }| {
            !scan.is_callee_saved(reg)
                && scan.state.plan.get_reg(vreg).is_some_and(|reg| scan.is_callee_saved(reg))
        });
    }

    /// At the entry of the current block, gives each value that `should_move` its planned register, or else
    /// the one that it has, or else any free one. A value that can have none of those is spilled.
    fn move_values(&mut self, should_move: impl Fn(&Self, AssignedSegment) -> bool) {
        let (function, start) = (self.function, self.inst.early());
        if function.pred_edges(self.block).iter().any(|&edge| function.edge_site(edge) == EdgeSite::Blocked) {
            return;
        }
        let mut pending = SmallVec::<(VReg, PReg), 8>::new();
        for index in 0..self.state.registers.active().len() {
            let id = self.state.registers.active()[index];
            let assigned = self.state.registers[id];
            if assigned.segment.end > start && should_move(self, assigned) {
                pending.push((assigned.vreg, assigned.reg));
                self.state.registers.truncate_segment(self.target, id, start);
                self.consult_split_policy(assigned.vreg);
            }
        }
        self.state.registers.expire_segments(start);
        pending.retain(|&(vreg, _)| !self.try_begin_at_entry(vreg, self.state.plan.get_reg(vreg)));
        pending.retain(|&(vreg, reg)| !self.try_begin_at_entry(vreg, Some(reg)));
        for (vreg, _) in pending {
            let request = self.make_request(vreg, self.get_label_segment());
            let reg = self.select_free_reg(&request);
            self.try_begin_at_entry(vreg, reg);
        }
    }

    /// Gives `vreg` the register `reg` from the entry of the current block. Returns whether that was available.
    fn try_begin_at_entry(&mut self, vreg: VReg, reg: Option<PReg>) -> bool {
        let request = self.make_request(vreg, self.get_label_segment());
        let Some(reg) = reg.filter(|&reg| {
            request.order.rank(reg).is_some_and(|index| (request.allowed & request.zero_cost).has(index))
                && self.state.registers.is_free(self.target, reg, request.required.start)
                && !self.has_fixed_interference(reg, request.required)
        }) else {
            return false;
        };
        self.begin_segment(vreg, request.segment(), reg, self.state.registers.is_dirty(vreg));
        true
    }

    #[inline]
    pub(super) fn is_callee_saved(&self, reg: PReg) -> bool {
        !self.target.saves(reg).is_empty()
    }
}
