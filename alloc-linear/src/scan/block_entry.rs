//! The register state at the entry of a block.
//!
//! Every difference between that state and a predecessor's exit becomes code on the edge. A block therefore
//! inherits the registers of its hottest scanned predecessor. A value that all scanned predecessors have in a
//! register keeps one. A value that only some have keeps it if reloading it on the other edges is cheaper than
//! reloading it at its next read. A loop header needs [more](super::loop_header).
//!
//! Predecessors that have not been scanned, which are latches, are ignored: see [`super::loops`].

use std::hint::select_unpredictable;

use alloc_core::intervals::Segment;
use alloc_core::{AssignedSegment, BlockId, EdgeId, EdgeSite, PReg, VReg};

use super::Scan;
use crate::register_state::{ExitSummary, VRegSignature};

/// Multiplies the frequency of an edge on which no code can be inserted, or no spill code without enlarging a
/// shrink-wrapped frame, so that its state is inherited.
const BLOCKED_EDGE_WEIGHT: f32 = 1024.0;

/// Added to the cost of a reload on an edge, which may need a jump.
const EDGE_PENALTY: f32 = 0.4;

/// A summary of some edges into a block whose sources have been scanned.
#[derive(Clone, Copy)]
pub(super) struct PredecessorSummary {
    /// The block itself if there is no such edge.
    pub hottest_predecessor: BlockId,
    /// The total frequency of the edges.
    pub frequency: f32,
    /// The values that are in a register on every edge.
    in_register_on_all: VRegSignature,
    dirty_on_any: VRegSignature,
}

impl Scan<'_, '_> {
    /// Sets up the registers of the current block. `is_layout_successor` says that the block before it in the
    /// layout was scanned last.
    #[inline]
    pub(super) fn enter_block(&mut self, is_layout_successor: bool) {
        let (function, block) = (self.function, self.block);
        // A header starts a chain so that it can be rescanned, and live-ins may occupy any active register.
        let is_header = self.assignment.analyses.loops.is_header(block);
        let continues_chain = is_layout_successor && !is_header && function.live_ins(block).is_empty();
        if !continues_chain {
            self.state.registers.start_chain(block);
        }
        if let &[edge] = function.pred_edges(block) {
            let pred = function.edges()[edge].from;
            if !(continues_chain && pred + 1 == block) {
                let exit = self.state.registers.get_exit_summary(pred).unwrap_or_default();
                self.inherit_registers(pred, ExitSummary { in_register: VRegSignature::ALL, ..exit });
            }
            return;
        }
        let summary = self.summarize_predecessors(function.pred_edges(block).iter().copied());
        let (pred, mut selected) = (summary.hottest_predecessor, self.select_inherited_values(&summary));
        if is_header {
            selected &= !self.find_values_lost_to_calls(pred);
        }
        let exit = self.state.registers.get_exit_summary(pred).unwrap_or_default();
        if !(continues_chain & (pred + 1 == block) & selected.covers(exit.in_register)) {
            self.inherit_registers(pred, ExitSummary { in_register: selected, dirty: summary.dirty_on_any });
        }
        if is_header {
            self.enter_loop(summary.frequency);
        }
    }

    /// Returns the two points of the current block's label.
    #[inline]
    pub(super) fn get_label_segment(&self) -> Segment {
        debug_assert_eq!(self.inst, self.function.blocks()[self.block].label());
        Segment { start: self.inst.early(), end: self.inst.late() + 1 }
    }

    /// Summarizes those of `edges` whose sources have been scanned.
    #[inline]
    pub(super) fn summarize_predecessors(&self, edges: impl Iterator<Item = EdgeId>) -> PredecessorSummary {
        let mut summary = PredecessorSummary {
            hottest_predecessor: self.block,
            frequency: 0.0,
            in_register_on_all: VRegSignature::ALL,
            dirty_on_any: VRegSignature::NONE,
        };
        let mut max_weight = -1.0;
        for id in edges {
            let pred = self.function.edges()[id].from;
            if let Some(exit) = self.state.registers.get_exit_summary(pred) {
                let frequency = self.assignment.analyses.profile.edge_frequency(self.function, id);
                let is_blocked = !self.function.edges()[id].splittable
                    && self.function.edge_site(id) == EdgeSite::Blocked
                    || !self.is_in_frame && !self.assignment.frame.covers_block(pred);
                let weight = if is_blocked { frequency * BLOCKED_EDGE_WEIGHT } else { frequency };
                summary.hottest_predecessor =
                    select_unpredictable(weight >= max_weight, pred, summary.hottest_predecessor);
                max_weight = weight.max(max_weight);
                summary.frequency += frequency;
                summary.in_register_on_all &= exit.in_register;
                summary.dirty_on_any |= exit.dirty;
            }
        }
        summary
    }

    /// Returns the total frequency of those of `edges` on which `vreg` is in a register.
    #[inline]
    pub(super) fn sum_register_frequency(&self, edges: impl Iterator<Item = EdgeId>, vreg: VReg) -> f32 {
        let signature = self.state.registers.get_signature(vreg);
        let frequencies = edges.map(|id| {
            let exit =
                self.state.registers.get_exit_summary(self.function.edges()[id].from).unwrap_or_default();
            self.assignment.analyses.profile.edge_frequency(self.function, id)
                * f32::from(exit.in_register.intersects(signature))
        });
        frequencies.sum()
    }

    /// Returns the values that keep the register which they have in the hottest predecessor.
    #[inline]
    fn select_inherited_values(&mut self, summary: &PredecessorSummary) -> VRegSignature {
        let pred = summary.hottest_predecessor;
        let exit = self.state.registers.get_exit_summary(pred).unwrap_or_default();
        let mut selected = summary.in_register_on_all;
        if selected.covers(exit.in_register) {
            return selected;
        }
        for index in 0..self.state.registers.get_exit_segments(pred).len() {
            let AssignedSegment { vreg, reg, .. } =
                self.state.registers[self.state.registers.get_exit_segments(pred)[index]];
            let signature = self.state.registers.get_signature(vreg);
            let is_dirty = summary.dirty_on_any.intersects(signature);
            if !selected.intersects(signature)
                && self.should_reload_on_edges(vreg, Some(reg), summary.frequency, is_dirty)
            {
                selected |= signature;
            }
        }
        selected
    }

    /// Whether to reload `vreg` into `reg` on the incoming edges that lack it, rather than at its next read.
    /// `edge_frequency` is the total frequency of the scanned incoming edges.
    pub(super) fn should_reload_on_edges(
        &mut self,
        vreg: VReg,
        reg: Option<PReg>,
        edge_frequency: f32,
        is_dirty: bool,
    ) -> bool {
        // A reload at the next read would be outside the frame.
        if !self.is_in_frame && !self.assignment.analyses.loops.is_header(self.block) {
            return self.consult_split_policy(vreg);
        }
        let next_use = self.get_next_use_at_entry(vreg, self.block);
        let is_callee_saved = reg.is_some_and(|reg| self.is_callee_saved(reg));
        let probability = if is_callee_saved {
            next_use.before_call.max(next_use.discounted)
        } else {
            next_use.before_call
        };
        if probability == 0.0 || !self.config.edge_loads {
            return false;
        }
        let register_frequency =
            self.sum_register_frequency(self.function.pred_edges(self.block).iter().copied(), vreg);
        let reload = self.estimate_spill_cost(vreg, false);
        let store = self.estimate_spill_cost(vreg, is_dirty) - reload;
        let cost_on_edges = (edge_frequency - register_frequency) * (reload + EDGE_PENALTY);
        let cost_at_read = (self.frequency * reload + register_frequency * store) * probability;
        cost_on_edges < cost_at_read && self.consult_split_policy(vreg)
    }

    /// Gives the `selected` values that are live into the current block the registers that they have at the
    /// exit of `pred`, and frees all other registers.
    #[inline(always)]
    fn inherit_registers(&mut self, pred: BlockId, selected: ExitSummary) {
        let (start, has_live_ins) = (self.inst.early(), !self.function.live_ins(self.block).is_empty());
        self.state.registers.continue_segments(
            self.target,
            (pred, start),
            selected,
            &mut self.state.pending_segments,
        );
        for index in 0..self.state.pending_segments.len() {
            let AssignedSegment { vreg, reg, .. } = self.state.registers[self.state.pending_segments[index]];
            if let Some(Segment { end, .. }) = self.find_live_segment(vreg, start)
                && !(has_live_ins && self.has_fixed_interference(reg, self.get_label_segment()))
            {
                self.begin_segment(vreg, Segment { start, end }, reg, self.state.registers.is_dirty(vreg));
            }
        }
    }
}
