//! The spill cost of each value, with the frequencies of its reads and writes.

use alloc_core::intervals::LiveIntervals;
use alloc_core::{Assignment, Function, SpillCost, VReg, reset_table};
use oxc_index::IndexVec;

use crate::call_index::CallIndex;
use crate::code_size::SIZE_FREQUENCY;

/// Each frequency includes [`SIZE_FREQUENCY`] per instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueCosts {
    /// See [`SpillCost::reload`].
    pub reload: f32,
    /// See [`SpillCost::store`].
    pub store: f32,
    pub read_frequency: f32,
    /// The frequency of the calls that the value is live across.
    pub call_frequency: f32,
    /// The frequency of the value's defs, less that of the stores that the scan has already accounted for.
    pub write_frequency: f32,
}

impl ValueCosts {
    #[inline(never)]
    fn compute(assignment: &Assignment, calls: &CallIndex, vreg: VReg) -> Self {
        let SpillCost { reload, store, .. } = assignment.compute_spill_cost(vreg);
        let (mut read_frequency, mut write_frequency) = (0.0, 0.0);
        for use_site in assignment.intervals.uses(LiveIntervals::root(vreg)) {
            read_frequency += (use_site.frequency + SIZE_FREQUENCY) * f32::from(use_site.reads());
            write_frequency += (use_site.frequency + SIZE_FREQUENCY) * f32::from(use_site.writes());
        }
        let root = LiveIntervals::root(vreg);
        let mut call_frequency = calls.sum_crossed_frequency(assignment.intervals.span(root));
        if call_frequency > 0.0 {
            let segments = assignment.intervals.segments(root).iter();
            call_frequency = segments.map(|&segment| calls.sum_crossed_frequency(segment)).sum();
        }
        Self { reload, store, read_frequency, call_frequency, write_frequency }
    }

    /// Returns the cost, per execution of a block of `block_frequency`, of spilling the value there and
    /// reloading it later. The store is discounted where storing after the defs would be cheaper.
    #[inline]
    pub fn estimate_spill_cost(&self, is_dirty: bool, block_frequency: f32) -> f32 {
        self.reload
            + f32::from(is_dirty) * self.store * (self.write_frequency / block_frequency).clamp(0.0, 1.0)
    }
}

/// Most values are neither planned nor spill candidates, so each one's costs are computed on first use.
#[derive(Debug, Default)]
pub(crate) struct SpillCostTable(IndexVec<VReg, Option<ValueCosts>>);

impl SpillCostTable {
    pub fn reset(&mut self, function: &Function) {
        reset_table(&mut self.0, function.vreg_classes().len(), None);
    }

    #[inline]
    pub fn get_or_compute(
        &mut self,
        assignment: &Assignment,
        calls: &CallIndex,
        vreg: VReg,
    ) -> &mut ValueCosts {
        self.0[vreg].get_or_insert_with(|| ValueCosts::compute(assignment, calls, vreg))
    }
}
