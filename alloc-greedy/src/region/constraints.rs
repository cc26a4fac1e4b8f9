//! The input of a region search, and the costs that it implies for each block with uses.

use alloc_core::intervals::Segment;
use alloc_core::matrix::PointSet;
use alloc_core::{Assignment, BlockId};

use super::analysis::{BlockInfo, SplitAnalysis};
use super::block_solver::{BlockConstraint, BlockCosts, BlockSolver, UseConstraint};
use super::bundles::{BlockEnd, EdgeBundles};
use crate::costs::{PerSide, SplitCosts};

#[derive(Default)]
pub(super) struct RegionConstraints {
    pub bundles: EdgeBundles,
    pub analysis: SplitAnalysis,
    pub costs: SplitCosts,
    /// The points that each side may not contain. `outside` applies only to a complement in a register.
    pub blocked: PerSide<PointSet>,
    /// Whether the search is for a compact region, which ignores `blocked`.
    pub is_compact: bool,
}

impl RegionConstraints {
    /// Whether the region may not contain some point of `segment`.
    #[inline]
    pub fn has_interference_in(&self, segment: Segment) -> bool {
        !self.is_compact && self.blocked.inside.find_first_in(segment).is_some()
    }

    /// Returns the constraint for `span`, a maximal segment of the interval within `block`.
    #[inline]
    pub fn make_block_constraint(
        &self,
        assignment: &Assignment,
        block: BlockId,
        span: Segment,
    ) -> BlockConstraint {
        let contents = &assignment.analyses.function.blocks()[block];
        // If no code can go on the edge, the first or last instruction (two points) is on the bundle's side.
        let get_margin = |end| if self.bundles.info(end).allows_edge_transition { 0 } else { 2 };
        let has_succs = contents.succs.start < contents.succs.end;
        BlockConstraint {
            span,
            entry: (span.start == contents.start()).then(|| span.start + get_margin(BlockEnd::entry(block))),
            exit: (span.end == contents.end() && has_succs)
                .then(|| span.end - get_margin(BlockEnd::exit(block))),
            transition_costs: self
                .costs
                .compute_transition_costs(assignment.analyses.profile.block_frequency(block)),
            can_leave_mid_instruction: self.costs.is_complement_in_memory(),
        }
    }

    /// Loads `solver` with `uses` and with the interference in `span`.
    #[inline]
    pub fn load_block_solver(&self, solver: &mut BlockSolver, span: Segment, uses: &[UseConstraint]) {
        let blocked = PerSide {
            outside: self.costs.is_complement_in_register().then_some(&self.blocked.outside),
            inside: (!self.is_compact).then_some(&self.blocked.inside),
        };
        solver.load(span, uses, blocked);
    }

    /// Returns the cost of a block with uses, for each choice of sides at its entry and exit.
    #[inline]
    pub fn compute_block_costs(
        &self,
        solver: &mut BlockSolver,
        info: &BlockInfo,
        constraint: &BlockConstraint,
    ) -> BlockCosts {
        let uses = self.analysis.use_constraints(info);
        if self.costs.is_complement_requeued() {
            return self.estimate_copy_frequency(uses, constraint);
        }
        self.load_block_solver(solver, constraint.span, uses);
        solver.compute_costs(constraint)
    }

    /// Returns LLVM's estimate of the frequency of the split copies in a block (`addSplitConstraints`). It
    /// considers only where the interference is relative to the first and last use, and each end on its own.
    #[inline]
    fn estimate_copy_frequency(&self, uses: &[UseConstraint], constraint: &BlockConstraint) -> BlockCosts {
        let (span, frequency) = (constraint.span, constraint.transition_costs.inside);
        let use_span = uses.first().zip(uses.last());
        let use_span =
            use_span.map_or(span, |(first, last)| Segment { start: first.span.start, end: last.span.end });
        let has_interference = self.has_interference_in(span);
        let is_blocked = |segment| has_interference && self.has_interference_in(segment);
        let cost_among_uses = if is_blocked(use_span) { frequency } else { 0.0 };
        // `boundary` must be on the bundle's side. `up_to_uses` reaches from the end to the nearest use.
        let compute_end_costs = |boundary: Segment, up_to_uses: Segment| {
            if is_blocked(boundary) {
                PerSide { outside: frequency, inside: f32::INFINITY }
            } else if is_blocked(up_to_uses) {
                PerSide { outside: frequency, inside: 2.0 * frequency }
            } else {
                PerSide { outside: frequency + cost_among_uses, inside: cost_among_uses }
            }
        };
        let entry = constraint.entry.map_or_default(|end| {
            compute_end_costs(Segment { end, ..span }, Segment { end: use_span.start, ..span })
        });
        let exit = constraint.exit.map_or_default(|start| {
            compute_end_costs(Segment { start, ..span }, Segment { start: use_span.end, ..span })
        });
        let add_exit = |entry: f32| PerSide { outside: entry + exit.outside, inside: entry + exit.inside };
        PerSide { outside: add_exit(entry.outside), inside: add_exit(entry.inside) }
    }
}
