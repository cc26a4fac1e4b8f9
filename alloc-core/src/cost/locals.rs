//! The score on a target that has locals instead of registers, such as WebAssembly.

use super::{ChargeSite, CostBreakdown, ItemizedScore, Origin, Score};
use crate::analysis::Profile;
use crate::ir::{Allocation, Function, InstDisposition, InstKind};

/// Counts the locals and the copies between them. The allocation affects nothing else.
pub(super) fn score_locals(function: &Function, allocation: &Allocation) -> ItemizedScore {
    let (profile, copy_cost) = (Profile::new(function), f64::from(function.target().costs().copy));
    let mut itemized = ItemizedScore::default();

    let mut score = Score { locals: allocation.slots.len() as u32, ..Score::default() };
    for (id, inst) in function.insts().iter_enumerated() {
        if inst.kind == InstKind::Copy && allocation.dispositions[id] != InstDisposition::Deleted {
            score.count.copies += 1;
            let block = function.block_of(id);
            let frequency = f64::from(profile.block_frequency(block));
            score.weighted.copies += frequency;
            let costs = CostBreakdown { copies: frequency * copy_cost, ..CostBreakdown::default() };
            itemized.add_charge(Origin::Inst(id), ChargeSite::Block(block), costs);
        }
    }
    score.costs.copies = score.weighted.copies * copy_cost;
    ItemizedScore { score, ..itemized }
}
