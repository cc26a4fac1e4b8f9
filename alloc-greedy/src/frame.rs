//! Splitting at the boundary of the stack frame, so that the frame can be shrink-wrapped.
//!
//! LLVM shrink-wraps after allocation, and only if no block outside the frame uses a callee-saved register or
//! a spill slot. One value that is live from the entry across a cold call prevents that. So the frame is placed
//! before any callee-saved register is used: around the calls, and the blocks in which a deferred interval has
//! no free register. Deferred intervals are then split where they enter and leave the frame, and callee-saved
//! registers are unavailable outside it.
//!
//! The placement is not revised. A later spill outside the frame is correct, but enlarges the frame again.

use std::ops::ControlFlow;

use alloc_core::intervals::SplitPlan;
use alloc_core::matrix::Footprint;
use alloc_core::{BlockId, Decision, IndexVec, IntervalId, reset_table};

use crate::context::Context;
use crate::query::query_interference;
use crate::state::Stage;

/// Shrink-wrapping adds copies, so it must reduce the cost of a callee-saved register below this fraction.
const MAX_SAVE_COST_FRACTION: f32 = 0.95;

/// Decides the extent of the frame.
#[derive(Default)]
pub(crate) struct ShrinkWrapper {
    footprint: Footprint,
    deferred: Vec<IntervalId>,
    /// The blocks in which a deferred interval needs a spill slot or a callee-saved register.
    needs_frame: IndexVec<BlockId, bool>,
    splitter: FrameSplitter,
}

impl ShrinkWrapper {
    /// Shrink-wraps the frame if that is profitable, and splits the deferred intervals at its boundary.
    pub fn place_frame(&mut self, context: &mut Context) {
        let analyses = context.assignment.analyses;
        if !context.worklist.has_deferred()
            || !context.assignment.frame.try_shrink_wrap(analyses, MAX_SAVE_COST_FRACTION, |_| false)
        {
            return;
        }
        self.deferred.clear();
        self.deferred.extend(std::iter::from_fn(|| context.worklist.pop_deferred()));
        reset_table(&mut self.needs_frame, analyses.function.blocks().len(), false);
        update_outside_frame(context);
        let mut must_grow = false;
        for position in 0..self.deferred.len() {
            must_grow |= self.mark_high_pressure_blocks(context, self.deferred[position]);
        }
        if must_grow {
            shrink_wrap_around(context, |block| self.needs_frame[block]);
        }
        for &id in &self.deferred {
            self.footprint.load(context.assignment.intervals, id);
            if !self.splitter.try_split(context, &self.footprint) {
                context.worklist.enqueue(context.assignment, id);
            }
        }
    }

    /// Marks the blocks outside the frame in which no register is free for `id`. Returns whether there are any.
    fn mark_high_pressure_blocks(&mut self, context: &mut Context, id: IntervalId) -> bool {
        let assignment = &*context.assignment;
        // A rematerialized value needs no spill slot.
        if assignment.find_remat(assignment.intervals[id].vreg).is_some() {
            return false;
        }
        let candidates = assignment.intervals[id].allowed & context.availability.get_enabled(assignment, id);
        self.footprint.load(assignment.intervals, id);
        let (outside_frame, mut has_marked) = (Some(&context.availability.outside_frame), false);
        query_interference(assignment, &self.footprint).visit_all_blocked(
            candidates,
            outside_frame,
            |point| {
                self.needs_frame[assignment.analyses.function.block_of(point.inst())] = true;
                has_marked = true;
                ControlFlow::Continue(())
            },
        );
        has_marked
    }
}

/// Shrink-wraps the frame around the calls and the blocks that satisfy `needs_frame`, if that is profitable.
pub(crate) fn shrink_wrap_around(context: &mut Context, needs_frame: impl Fn(BlockId) -> bool) {
    context.assignment.frame.try_shrink_wrap(
        context.assignment.analyses,
        MAX_SAVE_COST_FRACTION,
        needs_frame,
    );
    update_outside_frame(context);
}

fn update_outside_frame(context: &mut Context) {
    let (frame, outside_frame) = (&context.assignment.frame, &mut context.availability.outside_frame);
    if frame.is_shrink_wrapped() {
        outside_frame.fill_complement(frame.segments(), context.assignment.analyses.function.end());
    } else {
        outside_frame.clear();
    }
}

/// Splits an interval into the part inside a shrink-wrapped frame and the part outside.
#[derive(Default)]
pub(crate) struct FrameSplitter {
    plan: SplitPlan,
}

impl FrameSplitter {
    /// Splits the interval of `footprint` if it is live both inside and outside the frame.
    pub fn try_split(&mut self, context: &mut Context, footprint: &Footprint) -> bool {
        let outside_frame = &context.availability.outside_frame;
        if !outside_frame.intersects(footprint) || outside_frame.contains_all(footprint) {
            return false;
        }
        let (assignment, id) = (&mut *context.assignment, footprint.interval());
        let (span, segments) = (assignment.intervals.span(id), assignment.frame.segments());
        let segments = &segments[segments.partition_point(|segment| segment.end <= span.start)..];
        self.plan.clear();
        let inside = self.plan.add_product();
        for &segment in segments.iter().take_while(|segment| segment.start < span.end) {
            self.plan.add_segment(segment, inside);
        }
        assignment.record(Decision::RegionSplit, id, || "at the boundary of the shrink-wrapped frame".into());
        let products = context.worklist.split(assignment, id, &self.plan, true);
        debug_assert!(
            alloc_core::ids(products.all()).all(|product| assignment.intervals[product].size > 0),
            "{id:?} does not cross the boundary of the frame"
        );
        context.worklist.enqueue_products(assignment, products.all(), Stage::New);
        true
    }
}
