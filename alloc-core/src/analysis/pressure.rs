//! Register pressure at each program point, before any spilling.
//!
//! Each segment adds its class's weight at its start and subtracts it at its end; a prefix sum then gives the
//! pressure. Time and memory are linear in the number of points for each pressure set that is used.

use oxc_index::{IndexSlice, IndexVec};

use crate::analysis::intervals::{LiveIntervals, Segment};
use crate::ir::{Function, Point};
use crate::target::PressureSetId;
use crate::util::reset_table;

/// The total weight of the live virtual registers at each point, for each pressure set that any contributes
/// to.
///
/// Physical register operands and call clobbers are not counted.
#[derive(Debug, Default)]
pub struct Pressure {
    /// Empty for a set that the function does not use.
    sets: IndexVec<PressureSetId, IndexVec<Point, u32>>,
}

impl Pressure {
    /// Computes the pressure of `function` from its original intervals, reusing the buffers.
    pub fn compute(&mut self, function: &Function, intervals: &LiveIntervals) {
        let target = function.target();
        self.sets.resize_with(target.spec().pressure_sets.len(), IndexVec::new);
        self.sets.iter_mut().for_each(IndexVec::clear);

        // Record the change at each point. It may be negative, hence the wrapping arithmetic.
        for root in intervals.roots() {
            let class = target.class(function.vreg_classes()[intervals[root].vreg]);
            let mut add_segments = |segments: &[Segment], weight: u32| {
                for &set in &class.pressure_sets {
                    let deltas = &mut self.sets[set];
                    if deltas.is_empty() {
                        reset_table(deltas, function.end().index() + 1, 0);
                    }
                    for segment in segments {
                        deltas[segment.start] = deltas[segment.start].wrapping_add(weight);
                        deltas[segment.end] = deltas[segment.end].wrapping_sub(weight);
                    }
                }
            };
            let weight = u32::from(class.pressure_weight);
            let sub_ranges = intervals.sub_ranges(root);
            let lane_count = class.lanes.len() as u32;
            // Count only the live lanes of a tuple, if its weight divides evenly among its lanes.
            if sub_ranges.len() > 0 && weight.is_multiple_of(lane_count) {
                sub_ranges.for_each(|(lanes, segments)| {
                    add_segments(segments, weight / lane_count * lanes.len() as u32)
                });
            } else {
                add_segments(intervals.segments(root), weight);
            }
        }
        for pressures in &mut self.sets {
            pressures.pop();
            let mut pressure = 0u32;
            for delta in pressures {
                pressure = pressure.wrapping_add(*delta);
                *delta = pressure;
            }
        }
    }

    /// The sets that the function uses, each with its pressure at every point.
    pub fn sets(&self) -> impl Iterator<Item = (PressureSetId, &IndexSlice<Point, [u32]>)> {
        self.sets
            .iter_enumerated()
            .filter(|(_, pressures)| !pressures.is_empty())
            .map(|(set, pressures)| (set, &pressures[..]))
    }

    /// The pressure of `set` at `point`.
    #[inline]
    pub fn get_pressure(&self, set: PressureSetId, point: Point) -> u32 {
        self.sets[set].get(point).copied().unwrap_or(0)
    }

    /// The maximum pressure of `set` over the function.
    pub fn get_max_pressure(&self, set: PressureSetId) -> u32 {
        self.sets[set].iter().copied().max().unwrap_or(0)
    }
}
