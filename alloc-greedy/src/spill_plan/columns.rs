//! Gives each contested value a column: its position in the planner's vectors and bit sets.
//!
//! Values that are never live in the same instruction share a column, so the vectors are about as long as the
//! register pressure is high. There are [`MAX_COLUMNS`](super::message::MAX_COLUMNS), assigned by first fit.

use alloc_core::intervals::Segment;
use alloc_core::{Assignment, IndexVec, IntervalId, Point, SpillCost, define_ids, reset_table};

use super::bank::BankPressure;
use super::message::{Columns, MAX_COLUMNS};
use crate::costs::compute_interval_spill_cost;
use crate::weight::normalize_weight;

/// The relative range over which reload costs are spread to break ties.
const PERTURBATION: f32 = 0.02;

/// The number of points that are scanned for a free column between two tests for failure.
const SCAN_CHUNK_SIZE: usize = 256;

define_ids! {
    /// A value that has a column.
    ValueId(u32) = "value{}";
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PlannedValue {
    pub interval: IntervalId,
    pub column: u8,
    pub spill_cost: SpillCost,
    pub crosses_call: bool,
}

#[derive(Debug, Default)]
pub(super) struct ColumnTable {
    pub values: IndexVec<ValueId, PlannedValue>,
    /// The columns whose values are live at each point.
    pub live: IndexVec<Point, Columns>,
    /// The contested values that are not planned.
    pub unplanned: Vec<IntervalId>,
}

impl ColumnTable {
    /// Assigns columns to the contested values that satisfy `may_plan`. The others no longer count in the pressure.
    #[inline(never)]
    pub fn assign(
        &mut self,
        assignment: &Assignment,
        pressure: &mut BankPressure,
        may_plan: impl Fn(IntervalId) -> bool,
    ) {
        reset_table(&mut self.live, pressure.excess.len() + 1, 0);
        self.values.clear();
        self.unplanned.clear();
        let mut contested = std::mem::take(&mut pressure.contested);
        if pressure.max_excess > MAX_COLUMNS as i32 / 2 {
            // Columns may run out, so the values that gain most from a register go first.
            contested.sort_by_cached_key(|&(id, _)| {
                !normalize_weight(compute_interval_spill_cost(assignment, id), assignment.intervals[id].size)
                    .to_bits()
            });
        } else {
            // The long values get the low columns, so that most blocks need few vectors.
            contested.sort_unstable_by_key(|&(id, _)| {
                u64::from(!assignment.intervals[id].size) << 32 | u64::from(id.raw())
            });
        }
        for &(interval, crosses_call) in &contested {
            let segments = assignment.intervals.segments(interval);
            let Some(column) = self.find_free_column(segments).filter(|_| may_plan(interval)) else {
                self.unplanned.push(interval);
                continue;
            };
            for segment in segments {
                self.live[segment.start..segment.end].iter_mut().for_each(|live| *live |= 1 << column);
            }
            let mut spill_cost = assignment.compute_spill_cost(assignment.intervals[interval].vreg);
            // Messages cannot separate two values with equal costs, so each cost is perturbed, evenly by the golden ratio.
            spill_cost.reload *= 1.0 + PERTURBATION * ((self.values.len() as f32 * 0.618_034).fract() - 0.5);
            self.values.push(PlannedValue { interval, column, spill_cost, crosses_call });
        }
        pressure.contested = contested;
        pressure.remove_values(assignment, &self.unplanned);
    }

    fn find_free_column(&self, segments: &[Segment]) -> Option<u8> {
        let mut occupied = 0;
        for segment in segments {
            let points = &self.live[segment.start.inst().early()..(segment.end - 1).inst().late() + 1];
            for chunk in points.raw.chunks(SCAN_CHUNK_SIZE) {
                occupied = chunk.iter().fold(occupied, |occupied, live| occupied | live);
                if occupied == Columns::MAX {
                    return None;
                }
            }
        }
        Some(occupied.trailing_ones() as u8)
    }
}
