//! The region in which the stack frame is expected to be set up, for allocators that plan shrink-wrapping.
//!
//! The cost of a callee-saved register is that of one save and one restore, at the frequencies of the
//! prologue and the epilogue. By default those enclose the whole function. An allocator can instead commit
//! to a shrink-wrapped region, which makes the registers cheaper but available only inside it. This is only
//! a plan: the cost model recomputes the placement from the finished allocation.

use std::cmp::Ordering;

use oxc_index::IndexVec;

use crate::analysis::intervals::Segment;
use crate::analysis::{Analyses, FramePlacement, FrameUse, ShrinkWrap};
use crate::ir::{BlockId, EdgeId, Function};
use crate::util::reset_table;

/// Bounds the search for a common dominator, which would otherwise be quadratic on a long chain of early exits.
const MAX_DOMINATOR_STEPS: usize = 32;

/// The planned placement of the prologue and epilogue, and the resulting cost of a callee-saved register.
///
/// The frame is shrink-wrapped only if no block outside it names a callee-saved register or a slot. The
/// rewriter keeps stores inside where it can; the allocator is responsible for everything else.
#[derive(Debug, Default)]
pub struct Frame {
    shrink_wrap: ShrinkWrap,
    placement: Option<FramePlacement>,
    /// Whether each block is inside the frame. Empty unless the frame is shrink-wrapped.
    covered: IndexVec<BlockId, bool>,
    segments: Vec<Segment>,
    /// Scratch for [`Self::compute_min_save_frequency`]: the immediate dominator of each block that is
    /// reachable without passing a use of the frame, among such paths.
    frameless_idoms: IndexVec<BlockId, Option<BlockId>>,
}

impl Frame {
    pub(crate) fn reset(&mut self) {
        self.placement = None;
        self.covered.clear();
        self.segments.clear();
    }

    fn get_placement(&mut self, analyses: Analyses) -> FramePlacement {
        *self.placement.get_or_insert_with(|| {
            self.shrink_wrap.prepare(analyses);
            self.shrink_wrap.get_default_placement()
        })
    }

    /// The cost of saving and restoring one more register.
    pub fn compute_save_cost(&mut self, analyses: Analyses) -> f32 {
        self.get_placement(analyses).compute_save_cost(analyses.target.costs())
    }

    /// Shrink-wraps the frame around the blocks that use it and those that satisfy `needs_frame`, if that
    /// brings the save cost below `max_cost_ratio` times that of a whole-function frame. Returns whether it did.
    pub fn try_shrink_wrap(
        &mut self,
        analyses: Analyses,
        max_cost_ratio: f32,
        needs_frame: impl Fn(BlockId) -> bool,
    ) -> bool {
        self.reset();
        let (function, whole_function_cost) = (analyses.function, self.compute_save_cost(analyses));
        let frame_use = |block| {
            let requested_use = if needs_frame(block) { FrameUse::Certain } else { FrameUse::None };
            FrameUse::from_block(function, block).max(requested_use)
        };
        if self.compute_min_save_frequency(analyses, frame_use) >= max_cost_ratio {
            return false;
        }
        let placement = self.shrink_wrap.compute_placement(analyses, frame_use);
        if placement.compute_save_cost(analyses.target.costs()) >= whole_function_cost * max_cost_ratio {
            return false;
        }
        self.placement = Some(placement);
        self.covered
            .extend(function.blocks().indices().map(|block| self.shrink_wrap.covers(&placement, block)));
        for (id, block) in function.blocks().iter_enumerated().filter(|&(id, _)| self.covered[id]) {
            // Values move into and out of saved registers within the first and the last block.
            let restores_early = Some(id) == placement.restore && function.terminator(id).is_some();
            let start = block.start() + if id == placement.save { 2 } else { 0 };
            let end = block.end() - if restores_early { 2 } else { 0 };
            let start = self.segments.pop_if(|last| last.end == start).map_or(start, |last| last.start);
            self.segments.extend((start < end).then_some(Segment { start, end }));
        }
        true
    }

    /// A lower bound on the frequency of the prologue that needs no full dominator tree: that of the nearest
    /// block outside loops that dominates the first use of the frame on every path.
    fn compute_min_save_frequency(
        &mut self,
        Analyses { function, loops, profile, .. }: Analyses,
        frame_use: impl Fn(BlockId) -> FrameUse,
    ) -> f32 {
        let idoms = &mut self.frameless_idoms;
        reset_table(idoms, function.blocks().len(), None);
        idoms[BlockId::ENTRY] = Some(BlockId::ENTRY);
        let get_idom = |idoms: &IndexVec<BlockId, Option<BlockId>>, block: BlockId| {
            idoms[block].unwrap_or(BlockId::ENTRY)
        };
        let find_common = |idoms: &IndexVec<_, _>, mut a: BlockId, mut b: BlockId| {
            // The search is bounded, since any block on the way still gives a lower bound.
            for _ in 0..MAX_DOMINATOR_STEPS {
                match loops.position(a).cmp(&loops.position(b)) {
                    Ordering::Equal => break,
                    Ordering::Greater => a = get_idom(idoms, a),
                    Ordering::Less => b = get_idom(idoms, b),
                }
            }
            a
        };
        let mut save = None;
        for (position, &block) in (0..).zip(loops.order()) {
            if idoms[block].is_none() {
                continue;
            }
            if frame_use(block) >= FrameUse::Certain {
                save = Some(save.map_or(block, |save| find_common(idoms, save, block)));
                if save == Some(BlockId::ENTRY) {
                    break;
                }
                continue;
            }
            for succ in function.succs(block).filter(|&succ| loops.position(succ) > position) {
                idoms[succ] = Some(idoms[succ].map_or(block, |idom| find_common(idoms, idom, block)));
            }
        }
        let is_outside_loops = |&block: &BlockId| loops.depth(block) == 0 || block == BlockId::ENTRY;
        let mut dominators = std::iter::successors(save, |&block| Some(get_idom(idoms, block)));
        dominators.find(is_outside_loops).map_or(0.0, |save| profile.block_frequency(save))
    }

    /// Whether the last call of [`Self::try_shrink_wrap`] succeeded.
    #[inline]
    pub fn is_shrink_wrapped(&self) -> bool {
        !self.covered.is_empty()
    }

    /// The sorted program point ranges inside the frame. Empty unless it is shrink-wrapped.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Whether `block` is inside the frame.
    #[inline]
    pub fn covers_block(&self, block: BlockId) -> bool {
        !self.is_shrink_wrapped() || self.covered[block]
    }

    /// Whether code inserted on `edge` would be inside the frame.
    #[inline]
    pub fn covers_edge(&self, function: &Function, edge: EdgeId) -> bool {
        let edge = &function.edges()[edge];
        !self.is_shrink_wrapped()
            || self.covered[if function.pred_edges(edge.to).len() == 1 { edge.to } else { edge.from }]
    }
}
