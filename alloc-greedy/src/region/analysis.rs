//! An interval block by block, with the cost of each use on each side of a split: LLVM's `SplitAnalysis`.
//!
//! Only the blocks in which a transition may be needed are listed: those with a use, a copy affinity, an end of
//! a segment, or interference in the complement's register. The others are live-through, and are skipped without
//! being visited, so the time is proportional to the number of uses and segments.

use std::ops::Range;

use alloc_core::intervals::{CopyAffinity, CopyRelatedOperand, Segment, Use, UseFlags};
use alloc_core::matrix::{Footprint, LivePointSet, PointSet};
use alloc_core::{Assignment, BlockId, IndexVec, IntervalId, Point, VReg};

use super::block_solver::UseConstraint;
use super::bundles::BlockEnd;
use crate::costs::{Complement, PerSide, SplitCosts};
use crate::state::{IntervalStates, Stage};

/// With copy counts, the cost of each use outside the region, so that ties put uses inside.
const USE_TIE_BREAK: f32 = 0.01;

/// A maximal segment of the interval within a block that is not live-through. A block can have several.
#[derive(Clone, Debug)]
pub(super) struct BlockInfo {
    pub block: BlockId,
    pub span: Segment,
    /// A range of [`SplitAnalysis::constraints`].
    constraints: Range<usize>,
}

#[derive(Debug, Default)]
pub(super) struct SplitAnalysis {
    interval: IntervalId,
    is_original: bool,
    live_points: LivePointSet,
    use_blocks: Vec<BlockInfo>,
    constraints: Vec<UseConstraint>,
    /// Whether one of `use_blocks` touches the block end.
    has_use_block: IndexVec<BlockEnd, bool>,
}

impl SplitAnalysis {
    /// Analyzes the interval of `footprint`. `outside_blocked` is read only if the complement is in a register.
    pub fn load(
        &mut self,
        assignment: &Assignment,
        states: &IntervalStates,
        footprint: &Footprint,
        costs: &SplitCosts,
        outside_blocked: &PointSet,
    ) {
        let (function, id) = (assignment.analyses.function, footprint.interval());
        self.clear();
        self.has_use_block.resize(self.has_use_block.len().max(function.blocks().len() * 2), false);
        self.live_points.load(footprint, function.end());
        (self.interval, self.is_original) = (id, assignment.intervals.is_root(id));
        let find_blocked =
            |span| costs.is_complement_in_register().then(|| outside_blocked.find_first_in(span)).flatten();

        let (mut uses, mut affinities) = (assignment.intervals.uses(id), assignment.intervals.affinities(id));
        for &segment in assignment.intervals.segments(id) {
            let mut start = segment.start;
            while start < segment.end {
                let block = function.block_of(start.inst());
                let contents = &function.blocks()[block];
                let span = Segment { start, end: segment.end.min(contents.end()) };
                let block_uses = take_prefix(&mut uses, |use_site| use_site.span().start < span.end);
                let block_affinities = take_prefix(&mut affinities, |affinity| affinity.point < span.end);
                let is_whole_block = span == Segment { start: contents.start(), end: contents.end() };
                start = span.end;
                if is_whole_block
                    && block_uses.is_empty()
                    && block_affinities.is_empty()
                    && find_blocked(span).is_none()
                {
                    // Skip to the block of the next use, affinity or interference, or the segment's last block.
                    let next = [
                        uses.first().map(|use_site| use_site.span().start),
                        affinities.first().map(|affinity| affinity.point),
                    ];
                    let next = next.into_iter().flatten().fold(segment.end - 1, Ord::min);
                    let next = find_blocked(Segment { start, end: next }).unwrap_or(next);
                    start = start.max(function.blocks()[function.block_of(next.inst())].start());
                    continue;
                }
                let first = self.constraints.len();
                match costs.complement {
                    Complement::Memory { .. } => self.add_memory_constraints(
                        assignment,
                        states,
                        costs,
                        span,
                        block_uses,
                        block_affinities,
                    ),
                    Complement::Requeued => self.add_copy_count_constraints(block_uses),
                    Complement::Registers(regs) => {
                        // Uses are free on both sides. A copy costs unless the side has the hinted register.
                        self.constraints.extend(block_affinities.iter().filter_map(|affinity| {
                            let hint = assignment.find_coalescing_index(id, affinity)?;
                            let get_cost =
                                |regs: alloc_core::RegSet| if regs.has(hint) { 0.0 } else { affinity.cost };
                            Some(make_point_constraint(
                                affinity.point,
                                get_cost(regs.outside),
                                get_cost(regs.inside),
                            ))
                        }));
                        if is_whole_block && self.constraints.len() == first && find_blocked(span).is_none() {
                            continue;
                        }
                    }
                }
                self.has_use_block[BlockEnd::entry(block)] |= span.start == contents.start();
                self.has_use_block[BlockEnd::exit(block)] |= span.end == contents.end();
                self.use_blocks.push(BlockInfo { block, span, constraints: first..self.constraints.len() });
            }
        }
        debug_assert!(uses.is_empty(), "{id:?} has a use after its last segment");
    }

    fn clear(&mut self) {
        self.constraints.clear();
        for BlockInfo { block, .. } in self.use_blocks.drain(..) {
            self.has_use_block[BlockEnd::entry(block)] = false;
            self.has_use_block[BlockEnd::exit(block)] = false;
        }
    }

    fn add_memory_constraints(
        &mut self,
        assignment: &Assignment,
        states: &IntervalStates,
        costs: &SplitCosts,
        span: Segment,
        uses: &[Use],
        affinities: &[CopyAffinity],
    ) {
        let (analyses, first) = (assignment.analyses, self.constraints.len());
        let block = analyses.function.block_of(span.start.inst());
        // A split product that starts within a block, and not at a def, needs a reload to start inside.
        let starts_at_def =
            uses.first().is_some_and(|use_site| !use_site.reads() && use_site.span().start == span.start);
        if !starts_at_def && span.start != analyses.function.blocks()[block].start() {
            let reload = costs.compute_transition_costs(analyses.profile.block_frequency(block)).inside;
            self.constraints.push(make_point_constraint(span.start, 0.0, reload));
        }
        self.constraints.extend(uses.iter().map(|use_site| UseConstraint {
            span: use_site.span(),
            costs: costs.compute_use_costs(use_site),
        }));
        if self.is_original {
            return;
        }
        // Where the value passes to a sibling in a register, being outside costs a reload. Where it comes from
        // one, being inside avoids the reload that was charged above.
        let vreg = assignment.intervals[self.interval].vreg;
        let copy_cost = analyses.target.costs().copy.max(f32::MIN_POSITIVE);
        for affinity in
            affinities.iter().filter(|affinity| is_with_unspilled_sibling(assignment, states, vreg, affinity))
        {
            let transition_costs = costs.compute_transition_costs(affinity.cost / copy_cost);
            let store = if affinity.point.is_early() { transition_costs.outside } else { 0.0 };
            self.constraints.push(make_point_constraint(
                affinity.point,
                transition_costs.inside + store,
                0.0,
            ));
        }
        self.constraints[first..].sort_by_key(|constraint| constraint.span.start);
    }

    /// The first and the last of a block's `uses` each cost one copy if they are outside.
    fn add_copy_count_constraints(&mut self, uses: &[Use]) {
        self.constraints.extend(uses.iter().enumerate().map(|(index, use_site)| {
            let copy_count = f32::from(u8::from(index == 0) + u8::from(index + 1 == uses.len()));
            let is_undef = use_site.flags.contains(UseFlags::UNDEFINES);
            let outside = if is_undef { 0.0 } else { (copy_count + USE_TIE_BREAK) * use_site.frequency };
            UseConstraint { span: use_site.span(), costs: PerSide { outside, inside: 0.0 } }
        }));
    }

    pub fn interval(&self) -> IntervalId {
        self.interval
    }

    /// Whether the interval is an original interval, and not a split product.
    #[inline]
    pub fn is_original(&self) -> bool {
        self.is_original
    }

    #[inline]
    pub fn is_live_at(&self, point: Point) -> bool {
        self.live_points.contains(point)
    }

    /// In program order.
    #[inline]
    pub fn use_blocks(&self) -> &[BlockInfo] {
        &self.use_blocks
    }

    #[inline]
    pub fn use_constraints(&self, info: &BlockInfo) -> &[UseConstraint] {
        &self.constraints[info.constraints.clone()]
    }

    #[inline]
    pub fn has_use_block_at(&self, end: BlockEnd) -> bool {
        self.has_use_block[end]
    }

    /// Returns the cost of all uses if the whole interval is inside.
    pub fn compute_inside_cost(&self) -> f32 {
        self.constraints.iter().map(|constraint| constraint.costs.inside).sum()
    }
}

/// Removes and returns the leading `items` that satisfy `predicate`.
#[inline]
fn take_prefix<'a, T>(items: &mut &'a [T], predicate: impl Fn(&T) -> bool) -> &'a [T] {
    let prefix;
    (prefix, *items) = items.split_at(items.iter().take_while(|item| predicate(item)).count());
    prefix
}

fn make_point_constraint(point: Point, outside: f32, inside: f32) -> UseConstraint {
    UseConstraint { span: Segment { start: point, end: point + 1 }, costs: PerSide { outside, inside } }
}

/// Whether `affinity` is a split copy to or from another interval of `split_vreg` that is not spilled.
fn is_with_unspilled_sibling(
    assignment: &Assignment,
    states: &IntervalStates,
    split_vreg: VReg,
    affinity: &CopyAffinity,
) -> bool {
    matches!(affinity.copy_related, CopyRelatedOperand::Virtual { vreg, end, .. }
        if vreg == split_vreg && states[assignment.intervals.interval_at(end)].stage != Stage::Spilled)
}
