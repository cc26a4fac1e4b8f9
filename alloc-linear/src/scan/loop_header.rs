//! The register state at a loop header.
//!
//! The back edges must restore that state in every iteration, so it should not simply be the state before the
//! loop. On the first scan of a loop with calls, a value keeps a caller-saved register only if it is more likely
//! to be read before a call than to need a reload on the back edge. Then the values that the loop is likely to
//! read are reloaded before it, evicting others if necessary.

use alloc_core::{AssignedSegment, BlockId, VReg};

use super::Scan;
use crate::register_state::VRegSignature;

/// A hoisted reload evicts only values with less than this fraction of its benefit.
const HOISTING_HYSTERESIS: f32 = 0.7;

impl Scan<'_, '_> {
    /// Returns the probability of a call in an iteration of the loop that the current block heads. On a rescan
    /// it is 0, because the header inherits from a latch, whose state already reflects the calls.
    fn get_call_probability(&self) -> f32 {
        let id = self.assignment.analyses.loops.innermost(self.block);
        id.filter(|_| !self.state.registers.is_scanned(self.block))
            .map_or(0.0, |id| self.state.calls.get_loop_probability(id))
    }

    /// Whether a caller-saved register at the current header saves `vreg` more reloads than it causes.
    fn repays_back_edge_reloads(&mut self, vreg: VReg) -> bool {
        let call_probability =
            self.get_call_probability().min(self.get_value_costs(vreg).call_frequency / self.frequency);
        if call_probability == 0.0 {
            return true;
        }
        // A value that is likely to be read before a call is also likely to be reloaded after the last one.
        let before_call = self.get_next_use_at_entry(vreg, self.block).before_call;
        before_call >= call_probability * (1.0 - before_call / 2.0)
    }

    /// Returns the values that the current header should not inherit from `pred`.
    pub(super) fn find_values_lost_to_calls(&mut self, pred: BlockId) -> VRegSignature {
        let mut lost = VRegSignature::NONE;
        if self.get_call_probability() > 0.0 {
            for index in 0..self.state.registers.get_exit_segments(pred).len() {
                let AssignedSegment { vreg, reg, .. } =
                    self.state.registers[self.state.registers.get_exit_segments(pred)[index]];
                // `enter_loop` moves a value to its planned callee-saved register.
                let planned = self.state.plan.get_reg(vreg).filter(|_| self.is_in_frame);
                let is_preserved =
                    self.is_callee_saved(reg) || planned.is_some_and(|reg| self.is_callee_saved(reg));
                if !is_preserved && !self.repays_back_edge_reloads(vreg) {
                    lost |= self.state.registers.get_signature(vreg);
                }
            }
        }
        lost
    }

    /// Completes the state at the current header, whose scanned incoming edges have the total `edge_frequency`.
    /// Each value's register becomes its preferred one, so that the loop body tends to restore that state.
    pub(super) fn enter_loop(&mut self, edge_frequency: f32) {
        if self.is_in_frame && self.get_call_probability() > 0.0 {
            self.move_to_planned_callee_saved();
        }
        let (start, mut candidates) =
            (self.inst.early(), std::mem::take(&mut self.state.hoisting_candidates));
        self.state.next_uses.collect_hoisting_candidates(self.block, &mut candidates);
        for &vreg in &candidates {
            if self.state.registers.find_segment(vreg, start).is_none()
                && self.find_live_segment(vreg, start).is_some()
                && self.should_reload_on_edges(vreg, self.get_preferred_reg(vreg), edge_frequency, false)
            {
                self.hoist_reload(vreg);
            }
        }
        self.state.hoisting_candidates = candidates;
        self.state.registers.expire_segments(start);
        for &id in self.state.registers.active() {
            let AssignedSegment { vreg, reg, .. } = self.state.registers[id];
            self.assignment.set_preferred_reg(vreg, Some(reg));
        }
    }

    fn hoist_reload(&mut self, vreg: VReg) {
        let mut request = self.make_request(vreg, self.get_label_segment());
        if !self.repays_back_edge_reloads(vreg) {
            request = request.restrict_to(request.order.callee_saved);
        }
        let reg = self.select_free_reg(&request).or_else(|| {
            let next_use = self.get_next_use_at_entry(vreg, self.block);
            let max_cost = self.compute_benefit(vreg, next_use, false, false) * HOISTING_HYSTERESIS;
            self.try_evict(&request, max_cost)
        });
        if let Some(reg) = reg {
            self.begin_segment(vreg, request.segment(), reg, false);
        }
    }
}
