//! The cost of inserting spill code in a block or on an edge.

use alloc_core::{Assignment, BlockId, EdgeId, EdgeSite};

/// The extra cost of accessing a slot outside a shrink-wrapped frame, which would extend it to the whole function.
const OUTSIDE_FRAME_PENALTY: f32 = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    pub frequency: f32,
    /// Added to the cost of each instruction: its code size, and the jump of a split edge.
    pub overhead: f32,
    /// Added to the cost of each access to a slot. It is 0 inside the frame.
    pub slot_penalty: f32,
    /// The whole cost of a store.
    pub store_cost: f32,
}

impl Site {
    #[inline]
    fn new(assignment: &Assignment, frequency: f32, overhead: f32, is_in_frame: bool) -> Self {
        let slot_penalty = if is_in_frame { 0.0 } else { OUTSIDE_FRAME_PENALTY };
        let store_cost = assignment.analyses.target.costs().spill * frequency + overhead + slot_penalty;
        Self { frequency, overhead, slot_penalty, store_cost }
    }

    #[inline]
    pub fn in_block(assignment: &Assignment, block: BlockId) -> Self {
        let frequency = assignment.analyses.profile.block_frequency(block);
        Self::new(
            assignment,
            frequency,
            assignment.spill_options.size_cost,
            assignment.frame.covers_block(block),
        )
    }

    #[inline]
    pub fn on_edge(assignment: &Assignment, id: EdgeId) -> Self {
        let (function, profile) = (assignment.analyses.function, assignment.analyses.profile);
        let (costs, size_cost) = (assignment.analyses.target.costs(), assignment.spill_options.size_cost);
        let overhead = match function.edge_site(id) {
            EdgeSite::Top(_) | EdgeSite::Bottom(_) => size_cost,
            EdgeSite::Split => assignment.compute_edge_cost(id, 0.0).expect("a split edge can hold code"),
            // The value would be stored before every edge into the block, and reloaded at its top.
            EdgeSite::Blocked => {
                (costs.reload + costs.spill) * profile.block_frequency(function.edges()[id].to)
                    + 4.0 * size_cost
            }
        };
        Self::new(
            assignment,
            profile.edge_frequency(function, id),
            overhead,
            assignment.frame.covers_edge(function, id),
        )
    }
}
