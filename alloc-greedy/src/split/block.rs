//! Splits that isolate uses without looking at interference: per block, per instruction, or in given regions.
//!
//! These are the fallbacks when no search finds a better split. Block splitting lets the uses in a block share
//! one reload. Instruction splitting isolates the uses that constrain the register class, so that the
//! complement is inflated to a larger class and may avoid memory. In each case the complement is not split
//! again, and nothing guarantees that a product finds a register.

use std::ops::Range;

use alloc_core::intervals::{Segment, SplitPlan, Use};
use alloc_core::matrix::Footprint;
use alloc_core::{Assignment, Decision, InstId, IntervalId};

use crate::context::Context;
use crate::costs::count_accesses;
use crate::region::RegionSolver;
use crate::state::Stage;

/// Returns the segment from the instruction of `first` to that of `last`, inclusive.
pub(super) fn make_covering_segment(first: &Use, last: &Use) -> Segment {
    debug_assert!(first.inst <= last.inst, "the use at {:?} is after the use at {:?}", first.inst, last.inst);
    Segment { start: first.inst.early(), end: last.inst.late() + 1 }
}

/// Adds a part to `plan` that covers the consecutive `uses`.
pub(super) fn add_covering_part(plan: &mut SplitPlan, uses: &[Use]) {
    let part = plan.add_product();
    plan.add_segment(make_covering_segment(&uses[0], &uses[uses.len() - 1]), part);
}

#[derive(Default)]
pub(super) struct BlockSplitter {
    plan: SplitPlan,
}

impl BlockSplitter {
    /// Isolates the uses of `id` in each block that has several, or one that constrains the class.
    pub fn try_split_blocks(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
    ) -> bool {
        self.plan.clear();
        for uses in context.assignment.intervals.uses(id).chunk_by(|a, b| a.block == b.block) {
            if uses.len() > 1 || constrains_class(context.assignment, id, &uses[0]) {
                add_covering_part(&mut self.plan, uses);
            }
        }
        self.try_apply_plan(
            context,
            solver,
            id,
            (Decision::BlockSplit, "around its uses in each block"),
            Stage::New,
        )
    }

    /// Isolates each instruction that constrains the class of `id`.
    pub fn try_split_instructions(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
    ) -> bool {
        self.plan.clear();
        if context.assignment.intervals.uses(id).len() > 1 {
            add_constraining_parts(&mut self.plan, context.assignment, id);
        }
        let event = (Decision::InstructionSplit, "around the instructions that constrain its class");
        self.try_apply_plan(context, solver, id, event, Stage::Spill)
    }

    /// Splits by instruction if the inflated class has a free register, and the copies cost under `max_cost`.
    pub fn try_inflate_class(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        footprint: &Footprint,
        max_cost: f32,
    ) -> bool {
        let (assignment, id) = (&*context.assignment, footprint.interval());
        let (order, interval) = (assignment.order(id), &assignment.intervals[id]);
        if interval.allowed == order.all || !context.config.instruction_split {
            return false;
        }
        let added_registers = assignment.matrix.find_call_preserved(footprint, order)
            & !interval.allowed
            & context.availability.get_enabled_for_products(assignment, footprint);
        if assignment.first_free(footprint, added_registers).is_none() {
            return false;
        }
        let (copy_cost, size_cost) =
            (assignment.analyses.target.costs().copy, assignment.spill_options.size_cost);
        let uses = assignment.intervals.uses(id).iter();
        let copy_costs = uses
            .filter(|use_site| constrains_class(assignment, id, use_site))
            .map(|use_site| count_accesses(use_site) * (use_site.frequency * copy_cost + size_cost));
        assignment.find_remat(interval.vreg).is_none()
            && copy_costs.sum::<f32>() < max_cost
            && self.try_split_instructions(context, solver, id)
    }

    /// Implements [`SplitEditor::try_isolate_regions`](crate::SplitEditor::try_isolate_regions).
    pub fn try_isolate_regions(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
        regions: impl IntoIterator<Item = impl IntoIterator<Item = Range<InstId>>>,
    ) -> bool {
        self.plan.clear();
        let mut ranges = Vec::new();
        for region in regions {
            let part = self.plan.add_product();
            ranges.extend(region.into_iter().map(|range| (range, part)));
        }
        ranges.sort_by_key(|(range, _)| range.start);
        // Whole instructions in increasing order always make a legal plan.
        let (mut covered_end, function_end) =
            (InstId::new(0), context.assignment.analyses.function.end().inst());
        for (range, part) in ranges {
            let (start, end) = (range.start.max(covered_end), range.end.min(function_end));
            if start < end {
                self.plan.add_segment(Segment { start: start.early(), end: end.early() }, part);
                covered_end = end;
            }
        }
        let decision =
            if context.assignment.is_local(id) { Decision::LocalSplit } else { Decision::RegionSplit };
        self.try_apply_plan(
            context,
            solver,
            id,
            (decision, "around the regions that the splitter gave"),
            Stage::New,
        )
    }

    /// Splits `id` unless the plan is empty, and enqueues the isolated parts in `stage`.
    fn try_apply_plan(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        id: IntervalId,
        (decision, reason): (Decision, &str),
        stage: Stage,
    ) -> bool {
        if self.plan.is_empty() {
            return false;
        }
        context.assignment.record(decision, id, || reason.into());
        let products = context.worklist.split(context.assignment, id, &self.plan, true);
        self.enqueue_complement(context, solver, products.complement);
        context.worklist.enqueue_products(context.assignment, products.parts, stage);
        true
    }

    /// Enqueues the complement of a split in [`Stage::Spill`]. Its connected components become separate
    /// intervals, unless the value has one def: LLVM then connects them by hoisting their copies.
    pub fn enqueue_complement(
        &mut self,
        context: &mut Context,
        solver: &mut RegionSolver,
        complement: IntervalId,
    ) {
        let (assignment, worklist) = (&mut *context.assignment, &mut *context.worklist);
        let has_one_def =
            assignment.intervals.get_unique_def(assignment.intervals[complement].vreg).is_some();
        if !has_one_def && solver.plan_components(assignment, complement, &mut self.plan) > 1 {
            let products = worklist.split(assignment, complement, &self.plan, false);
            debug_assert_eq!(assignment.intervals[products.complement].size, 0, "a point is in no component");
            worklist.enqueue_products(assignment, products.parts, Stage::Spill);
        } else {
            worklist.enqueue_product(assignment, complement, Stage::Spill);
        }
    }
}

/// Adds a part to `plan` for each use of `id` that constrains its class.
pub(super) fn add_constraining_parts(plan: &mut SplitPlan, assignment: &Assignment, id: IntervalId) {
    for use_site in assignment.intervals.uses(id) {
        if constrains_class(assignment, id, use_site) {
            add_covering_part(plan, std::slice::from_ref(use_site));
        }
    }
}

/// Whether an operand at `use_site` restricts `id` to a subclass of its largest legal class.
fn constrains_class(assignment: &Assignment, id: IntervalId, use_site: &Use) -> bool {
    let (analyses, interval, all) =
        (assignment.analyses, &assignment.intervals[id], assignment.order(id).all);
    let operands = analyses.function.operands(use_site.inst).iter();
    interval.allowed != all
        && operands
            .filter(|operand| operand.reg == interval.vreg.into())
            .any(|operand| analyses.target.order(operand.class).within_widest != all)
}

/// Returns LLVM's estimate of the cost of a block split of `id`: a reload or a store in each block with uses,
/// and both if the block redefines a live-in value.
pub(crate) fn estimate_block_split_cost(assignment: &Assignment, id: IntervalId) -> f32 {
    let blocks = assignment.intervals.uses(id).chunk_by(|a, b| a.block == b.block);
    let needs_both = |uses: &[Use]| uses[0].reads() && uses.iter().any(Use::writes);
    blocks.map(|uses| uses[0].frequency * if needs_both(uses) { 2.0 } else { 1.0 }).sum()
}
