//! Register hints from copies.
//!
//! A copy is coalesced if both of its operands get the same register. So each copy affinity whose other
//! operand has a register hints that register, with the copy's cost as the gain. If the other operand has
//! none yet, the policy can follow that operand's affinities in turn, halving the gain at each copy. The
//! search is bounded in depth and in fan-out, and does not test the intermediate intervals for interference.

use super::encoding_hints::EncodingHints;
use super::hints::{HintPolicy, Hints};
use crate::analysis::intervals::{CopyRelatedOperand, IntervalId};
use crate::regalloc::Assignment;
use crate::target::SubRegIdx;

/// Hints the registers of an interval's copy-related operands, and adds the [`EncodingHints`].
#[derive(Clone, Copy, Debug, Default)]
pub struct CopyHints {
    /// The maximum number of further copies to follow from a copy-related interval that has no register.
    pub chain_length: u32,
}

/// The maximum number of affinities that are followed from each intermediate interval.
const MAX_FAN_OUT: usize = 8;

impl CopyHints {
    /// `path` is the interval to hint, the previous interval on the chain, and the current one.
    fn follow_copy_chain(
        assignment: &Assignment,
        path: [IntervalId; 3],
        remaining_depth: u32,
        gain: f32,
        hints: &mut Hints,
    ) {
        let [id, previous, current] = path;
        let (target, class) = (assignment.analyses.target, assignment.intervals[id].class);
        for affinity in assignment.intervals.affinities(current).iter().take(MAX_FAN_OUT) {
            // The intermediate interval may not get this register, so the gain is discounted.
            let gain = gain.min(affinity.cost) / 2.0;
            if let Some(reg) = assignment.find_copy_related_reg(affinity) {
                let order = target.order(class);
                // A register of another width hints the one of this class that has the same first unit group.
                let find_alias = || {
                    order.regs().iter().position(|&candidate| {
                        target.unit_groups(candidate).first().map(|group| group.0)
                            == target.unit_groups(reg).first().map(|group| group.0)
                    })
                };
                if let Some(index) = order.rank(reg).or_else(find_alias) {
                    hints.add(index, gain);
                }
            } else if let CopyRelatedOperand::Virtual { end, .. } = affinity.copy_related
                && remaining_depth > 1
                && affinity.sub == SubRegIdx::WHOLE
                && assignment.intervals.interval_at(end) != previous
            {
                Self::follow_copy_chain(
                    assignment,
                    [id, current, assignment.intervals.interval_at(end)],
                    remaining_depth - 1,
                    gain,
                    hints,
                );
            }
        }
    }
}

impl HintPolicy for CopyHints {
    #[inline]
    fn suggest(&self, assignment: &Assignment, id: IntervalId, hints: &mut Hints) {
        for affinity in assignment.intervals.affinities(id) {
            if let Some(index) = assignment.find_coalescing_index(id, affinity) {
                hints.add(index, affinity.cost);
            } else if let CopyRelatedOperand::Virtual { end, .. } = affinity.copy_related
                && self.chain_length > 0
                && assignment.map.hint_reg(assignment.intervals.interval_at(end)).is_none()
            {
                let path = [id, id, assignment.intervals.interval_at(end)];
                Self::follow_copy_chain(assignment, path, self.chain_length, affinity.cost, hints);
            }
        }
        EncodingHints.suggest(assignment, id, hints);
    }
}
