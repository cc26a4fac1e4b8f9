//! The block order of the scan, and rescans of loops.
//!
//! A loop header is scanned before its latches, so its register state comes from outside the loop. If the
//! loop body ends in another state, the difference is repaired on the back edges in every iteration. After
//! the last block of a loop, the scan estimates that cost. If it is high enough for the loop's size, the loop
//! is scanned again; the header then inherits from its hottest predecessor, usually a latch.
//!
//! A rescan replaces the previous result without comparing the two, and need not converge. The number of
//! rescans per loop and their total size are bounded.

use alloc_core::analysis::LoopId;
use alloc_core::{AllocError, Analyses, AssignedSegment, BlockId, ids};

use super::Scan;
use super::block_entry::PredecessorSummary;
use crate::register_state::VRegSignature;

/// No rescan starts once this many times the function's instructions have been rescanned.
const RESCAN_BUDGET_FACTOR: usize = 3;
/// A loop whose back edges cost no more is never rescanned.
const MIN_BACK_EDGE_COST: f32 = 0.05;
/// Each block of a loop raises that minimum by this, times `rescan-threshold`.
const MIN_COST_PER_BLOCK: f32 = 0.1;
/// An assumed upper bound on the back-edge cost per iteration, which rejects cold loops without an estimate.
const MAX_COST_PER_ITERATION: f32 = 8.0;

impl Scan<'_, '_> {
    /// Scans each block after its predecessors, except those that reach it by a back edge.
    pub(super) fn scan_blocks(&mut self) -> Result<(), AllocError> {
        let loops = self.assignment.analyses.loops;
        let (mut position, mut budget) = (0, RESCAN_BUDGET_FACTOR * self.function.insts().len());
        while let Some(&block) = loops.order().get(position as usize) {
            if self.state.registers.is_scanned(block) {
                let insts = &self.function.blocks()[block].insts;
                budget = budget.saturating_sub(insts.end.index() - insts.start.index());
            }
            self.scan_block(block)?;
            position += 1;
            let enclosing = std::iter::successors(loops.innermost(block), |&id| loops.loops()[id].parent);
            let mut completed = enclosing.take_while(|&id| loops.loops()[id].positions.end == position);
            if let Some(id) = completed.find(|&id| budget > 0 && self.should_rescan(id)) {
                self.state.rescan_counts[id] += 1;
                position = loops.loops()[id].positions.start;
            }
        }
        Ok(())
    }

    fn should_rescan(&mut self, id: LoopId) -> bool {
        let Analyses { loops, profile, .. } = self.assignment.analyses;
        let size_penalty = MIN_COST_PER_BLOCK * loops.blocks(id).len() as f32;
        let min_cost = MIN_BACK_EDGE_COST + self.config.rescan_threshold * size_penalty;
        let headers = loops.headers(id).iter().copied();
        self.state.rescan_counts[id] < self.config.rescans
            && headers.clone().map(|header| profile.block_frequency(header)).sum::<f32>()
                * MAX_COST_PER_ITERATION
                > min_cost
            && headers.map(|header| self.estimate_back_edge_cost(id, header)).sum::<f32>() > min_cost
    }

    /// Returns the cost of the mismatch between the register states at `header` and on the back edges of
    /// the loop `id` that lead to it.
    fn estimate_back_edge_cost(&mut self, id: LoopId, header: BlockId) -> f32 {
        let (function, loops) = (self.function, self.assignment.analyses.loops);
        let back_edges = function
            .pred_edges(header)
            .iter()
            .copied()
            .filter(|&edge| loops.contains(id, function.edges()[edge].from));
        let PredecessorSummary { hottest_predecessor: latch, frequency, .. } =
            self.summarize_predecessors(back_edges.clone());
        let (mut cost, mut at_header, start) = (0.0, VRegSignature::NONE, function.blocks()[header].start());
        // A value that has a register at the header may need a useless reload, or a copy, on a back edge.
        for entry in ids(self.state.registers.find_entry_segments(header, start)) {
            let AssignedSegment { vreg, reg, .. } = self.state.registers[entry];
            at_header |= self.state.registers.get_signature(vreg);
            let register_frequency = self.sum_register_frequency(back_edges.clone(), vreg);
            if register_frequency < frequency {
                cost += (frequency - register_frequency)
                    * (1.0 - self.get_next_use_at_entry(vreg, header).before_call)
                    * self.get_value_costs(vreg).reload;
            }
            let exits =
                self.state.registers.get_exit_segments(latch).iter().map(|&exit| self.state.registers[exit]);
            let has_moved =
                exits.fold(false, |has_moved, exit| has_moved | ((exit.vreg == vreg) & (exit.reg != reg)));
            cost += f32::from(has_moved) * register_frequency * self.target.costs().copy;
        }
        // A value that has a register only at the latch is reloaded needlessly in the next iteration.
        for index in 0..self.state.registers.get_exit_segments(latch).len() {
            let vreg = self.state.registers[self.state.registers.get_exit_segments(latch)[index]].vreg;
            if !at_header.intersects(self.state.registers.get_signature(vreg))
                && self.find_live_segment(vreg, start).is_some()
            {
                let avoidable_frequency = self.sum_register_frequency(back_edges.clone(), vreg)
                    - frequency * (1.0 - self.get_next_use_at_entry(vreg, header).before_call);
                cost += avoidable_frequency.max(0.0) * self.get_value_costs(vreg).reload;
            }
        }
        cost
    }
}
