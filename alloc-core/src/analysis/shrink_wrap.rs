//! Predicts where callee-saved registers are saved and restored: a model of LLVM's `ShrinkWrap` pass.
//!
//! The cost of using a callee-saved register depends on how often the prologue and epilogue execute. The save
//! point is the nearest common dominator of the blocks that use the frame, and the restore point is their
//! nearest common post-dominator. Both are then hoisted out of loops until the save dominates the restore and
//! the restore post-dominates the save. If some paths reach the restore block without using the frame, that
//! block is split so that they bypass the epilogue.
//!
//! As in LLVM, all registers share one save point, and a function with an irreducible loop is not
//! shrink-wrapped.

use oxc_index::IndexVec;

use crate::analysis::{Analyses, Dominators};
use crate::ir::{BlockId, Function, Inst, InstFlags};
use crate::target::CostModel;
use crate::util::reset_table;

/// How a block or instruction depends on the stack frame. A block has the maximum over its instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameUse {
    /// Does not use the frame.
    #[default]
    None,
    /// Accesses memory through a pointer that may point into the frame. This counts as a use if the frame was
    /// used on some path to the block, and in or after any loop.
    Possible,
    /// Calls, accesses a stack object or spill slot, or has a callee-saved register as an operand.
    Certain,
    /// Uses the frame in its terminator, so the restore point must be in a later block.
    InTerminator,
}

impl FrameUse {
    /// The frame use of `inst`. `has_frame_operand` is whether any of its operands was allocated to a spill
    /// slot or a callee-saved register.
    pub fn from_inst(inst: &Inst, has_frame_operand: bool) -> Self {
        if has_frame_operand || inst.flags.contains(InstFlags::USES_FRAME) {
            if inst.is_terminator() { Self::InTerminator } else { Self::Certain }
        } else if inst.flags.contains(InstFlags::MAY_ACCESS_STACK) {
            Self::Possible
        } else {
            Self::None
        }
    }

    /// The frame use of `block` under any allocation.
    pub fn from_block(function: &Function, block: BlockId) -> Self {
        let insts = &function.insts()[function.blocks()[block].insts.clone()];
        insts.iter().map(|inst| Self::from_inst(inst, false)).max().unwrap_or_default()
    }
}

/// The save point and restore point of all callee-saved registers, and their frequencies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FramePlacement {
    /// The block at whose start they are saved.
    pub save: BlockId,
    /// The block at whose end they are restored, or `None` if they are restored at every return.
    pub restore: Option<BlockId>,
    /// Whether they are instead restored in a new block, on the edges from the wrapped region to `restore`.
    pub splits_restore: bool,
    /// Executions of the prologue per call.
    pub save_frequency: f32,
    /// Executions of an epilogue per call.
    pub restore_frequency: f32,
    /// Executions per call of the jumps that splitting the restore block adds.
    pub jump_frequency: f32,
}

impl FramePlacement {
    /// The cost of using one more callee-saved register within the wrapped region.
    pub fn compute_save_cost(&self, costs: &CostModel) -> f32 {
        self.save_frequency * costs.save + self.restore_frequency * costs.restore
    }
}

/// Computes frame placements for one function, for any number of sets of blocks that use the frame.
#[derive(Debug, Default)]
pub struct ShrinkWrap {
    enabled: bool,
    /// The placement that wraps the whole function.
    default_placement: Option<FramePlacement>,
    unique_return: Option<BlockId>,
    /// The trees are computed when first needed: most functions use the frame in their entry block.
    has_trees: bool,
    dominators: Dominators,
    post_dominators: Dominators,
    /// The blocks that use the frame or are reachable from one that does.
    follows_frame_use: IndexVec<BlockId, bool>,
    follows_save: IndexVec<BlockId, bool>,
}

impl Analyses<'_> {
    fn iter_reachable_blocks(&self) -> impl Iterator<Item = BlockId> {
        self.loops.order().iter().copied().filter(|&block| self.loops.is_reachable(block))
    }

    fn is_return_block(&self, block: BlockId) -> bool {
        self.function.succs(block).len() == 0 && self.function.terminator(block).is_some()
    }
}

impl ShrinkWrap {
    /// Resets the state for the function of `analyses`.
    pub fn prepare(&mut self, analyses: Analyses) {
        let reducible = analyses.loops.loops().indices().all(|id| analyses.loops.headers(id).len() == 1);
        self.enabled = analyses.function.shrink_wraps && reducible;
        self.has_trees = false;
        let (mut count, mut restores) = (0, 0.0);
        self.unique_return = None;
        for block in analyses
            .function
            .blocks()
            .indices()
            .filter(|&block| analyses.is_return_block(block) && analyses.loops.is_reachable(block))
        {
            (count, restores) = (count + 1, restores + analyses.profile.block_frequency(block));
            self.unique_return = (count == 1).then_some(block);
        }
        let save = BlockId::ENTRY;
        self.default_placement = Some(FramePlacement {
            save,
            restore: None,
            splits_restore: false,
            save_frequency: 1.0,
            restore_frequency: restores,
            jump_frequency: 0.0,
        });
    }

    /// The placement when the entry block uses the frame, which has the highest cost.
    ///
    /// # Panics
    /// If [`Self::prepare`] has not been called.
    pub fn get_default_placement(&self) -> FramePlacement {
        self.default_placement.expect("`prepare` must be called first")
    }

    /// Computes the placement, given each block's frame use. Takes time linear in the size of the graph.
    pub fn compute_placement(
        &mut self,
        analyses: Analyses,
        frame_use: impl Fn(BlockId) -> FrameUse,
    ) -> FramePlacement {
        if !self.enabled || frame_use(BlockId::ENTRY) >= FrameUse::Certain {
            return self.get_default_placement();
        }
        if !std::mem::replace(&mut self.has_trees, true) {
            self.dominators.compute(analyses.function);
            self.post_dominators.compute_post_dominators(analyses.function);
        }
        let wrapped = self.find_save_and_restore(analyses, &frame_use).map_or(
            self.get_default_placement(),
            |(save, restore)| {
                let reaches_epilogue =
                    analyses.is_return_block(restore) || analyses.function.succs(restore).len() > 0;
                let restores = if reaches_epilogue { analyses.profile.block_frequency(restore) } else { 0.0 };
                let saves = analyses.profile.block_frequency(save);
                FramePlacement {
                    save,
                    restore: Some(restore),
                    save_frequency: saves,
                    restore_frequency: restores,
                    ..self.get_default_placement()
                }
            },
        );
        self.split_restore(analyses, &frame_use, wrapped).unwrap_or(wrapped)
    }

    /// Whether the body of `block` can use the frame without changing `placement`, which
    /// [`Self::compute_placement`] returned for the same function.
    pub fn covers(&self, placement: &FramePlacement, block: BlockId) -> bool {
        placement.restore.is_none_or(|restore| {
            self.dominators.dominates(placement.save, block)
                && self.post_dominators.dominates(restore, block)
                && !(placement.splits_restore && block == restore)
        })
    }

    /// The innermost save and restore blocks outside loops that enclose every frame use. Returns `None` if
    /// there are none, or if the save block is the entry.
    fn find_save_and_restore(
        &mut self,
        analyses: Analyses,
        frame_use: impl Fn(BlockId) -> FrameUse,
    ) -> Option<(BlockId, BlockId)> {
        reset_table(&mut self.follows_frame_use, analyses.function.blocks().len(), true);
        let mut region = None;
        for block in analyses.iter_reachable_blocks() {
            let after_use = analyses.function.preds(block).any(|pred| self.follows_frame_use[pred]);
            let block_use = frame_use(block);
            self.follows_frame_use[block] = after_use || block_use >= FrameUse::Certain;
            if self.follows_frame_use[block] && block_use != FrameUse::None {
                let last = if block_use == FrameUse::InTerminator {
                    self.post_dominators.get_idom(block)?
                } else {
                    block
                };
                let (save, restore) = region.unwrap_or((block, last));
                region = Some((
                    self.dominators.find_common_dominator(save, block)?,
                    self.post_dominators.find_common_dominator(restore, last)?,
                ));
            }
        }

        let (mut save, mut restore) = region?;
        let outside_loops = |block| analyses.loops.depth(block) == 0;
        loop {
            let is_save_point =
                |&block: &BlockId| outside_loops(block) && self.dominators.dominates(block, restore);
            save = self.dominators.iter_dominators(save).find(is_save_point)?;
            let is_restore_point =
                |&block: &BlockId| outside_loops(block) && self.post_dominators.dominates(block, save);
            restore = self.post_dominators.iter_dominators(restore).find(is_restore_point)?;
            if self.dominators.dominates(save, restore) {
                return (save != BlockId::ENTRY).then_some((save, restore));
            }
        }
    }

    /// Tries to split the restore block, so that paths which never use the frame bypass the epilogue.
    fn split_restore(
        &mut self,
        analyses: Analyses,
        frame_use: impl Fn(BlockId) -> FrameUse,
        wrapped: FramePlacement,
    ) -> Option<FramePlacement> {
        let Analyses { function, loops, profile, .. } = analyses;
        let restore = wrapped.restore.or(self.unique_return)?;
        let has_plain_branch = |pred| {
            function.succs(pred).len() <= 2
                && function.succ_edges(pred).all(|e| function.edges()[e].splittable)
        };
        if frame_use(restore) != FrameUse::None
            || !self.post_dominators.dominates(restore, wrapped.save)
            || !function.preds(restore).all(has_plain_branch)
        {
            return None;
        }
        mark_reachable(analyses, &mut self.follows_frame_use, |block| frame_use(block) != FrameUse::None);
        let follows_frame_use = &self.follows_frame_use;

        let mut frame_using_preds = function.preds(restore).filter(|&pred| follows_frame_use[pred]);
        let first = frame_using_preds.next()?;
        let common = frame_using_preds
            .try_fold(first, |common, pred| self.dominators.find_common_dominator(common, pred))?;
        let can_save = |&block: &BlockId| {
            loops.depth(block) == 0 && !function.preds(block).any(|pred| follows_frame_use[pred])
        };
        let save =
            self.dominators.iter_dominators(common).find(can_save).filter(|&save| save != wrapped.save)?;
        mark_reachable(analyses, &mut self.follows_save, |block| block == save);
        if function.preds(restore).all(|pred| follows_frame_use[pred])
            || function.preds(restore).any(|pred| !follows_frame_use[pred] && self.follows_save[pred])
        {
            return None;
        }

        let (mut restores, mut jumps) = (0.0, 0.0);
        for &edge in function.pred_edges(restore) {
            let (pred, frequency) = (function.edges()[edge].from, profile.edge_frequency(function, edge));
            if follows_frame_use[pred] {
                // The new block jumps back, and a block that fell through must now jump to it.
                restores += frequency;
                jumps += frequency * if function.terminator(pred).is_none() { 2.0 } else { 1.0 };
            }
        }
        let saves = profile.block_frequency(save);
        Some(FramePlacement {
            save,
            restore: Some(restore),
            splits_restore: true,
            save_frequency: saves,
            restore_frequency: restores,
            jump_frequency: jumps,
        })
    }
}

/// Marks the blocks that satisfy `is_source` and all blocks reachable from them. The graph must be reducible.
fn mark_reachable(
    analyses: Analyses,
    marks: &mut IndexVec<BlockId, bool>,
    is_source: impl Fn(BlockId) -> bool,
) {
    reset_table(marks, analyses.function.blocks().len(), false);
    for block in analyses.iter_reachable_blocks() {
        // A header represents its whole loop, because this single pass does not follow back edges.
        let outermost = analyses.loops.innermost(block).filter(|_| analyses.loops.depth(block) == 1);
        let headed_loop = outermost.filter(|_| analyses.loops.is_header(block));
        marks[block] = analyses.function.preds(block).any(|pred| marks[pred])
            || headed_loop.map_or(is_source(block), |id| {
                analyses.loops.blocks(id).iter().any(|&inner| is_source(inner))
            });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::analysis::Profile;
    use crate::ir::FunctionBuilder;
    use crate::target::{Target, TargetSpec};

    /// Returns the save block and the save and restore frequencies for a graph with uniform branch
    /// probabilities. Each word of `blocks` is a frame use (`.` none, `?` possible, `!` certain), then the
    /// digits of the block's successors, or `x` if it never returns.
    fn compute_placement(blocks: &str) -> (usize, f32, f32) {
        let mut builder = FunctionBuilder::new("graph", Arc::new(Target::new(TargetSpec::default())));
        let blocks: Vec<&str> = blocks.split(' ').collect();
        for block in &blocks {
            builder.start_block();
            if !block.ends_with('x') {
                builder.add_inst(Inst { flags: InstFlags::TERMINATOR, ..Inst::default() }, []);
            }
            for succ in block.chars().filter_map(|digit| digit.to_digit(10)) {
                builder.add_edge(BlockId::from_raw(succ), 1.0, true);
            }
        }
        let mut function = builder.finish();
        function.shrink_wraps = true;
        let profile = Profile::new(&function);

        let analyses = Analyses::new(&function, &profile);
        let mut shrink_wrap = ShrinkWrap::default();
        shrink_wrap.prepare(analyses);
        let placement = shrink_wrap.compute_placement(analyses, |block| match &blocks[block.index()][..1] {
            "!" => FrameUse::Certain,
            "?" => FrameUse::Possible,
            _ => FrameUse::None,
        });
        (placement.save.index(), placement.save_frequency, placement.restore_frequency)
    }

    #[test]
    fn wraps_one_arm_of_a_branch() {
        assert_eq!(compute_placement(".12 !2 ."), (1, 0.5, 0.5));
        assert_eq!(compute_placement("!12 !2 ."), (0, 1.0, 1.0));
    }

    #[test]
    fn a_pointer_access_counts_only_after_a_use_or_a_loop() {
        assert_eq!(compute_placement("?12 !2 ."), (1, 0.5, 0.5));
        assert_eq!(compute_placement(".12 !2 ?"), (0, 1.0, 1.0));
        assert_eq!(compute_placement(".1 .12 .34 !4 ."), (3, 0.5, 0.5));
        assert_eq!(compute_placement(".1 ?12 .34 !4 ."), (0, 1.0, 1.0));
    }

    #[test]
    fn hoists_out_of_loops_and_skips_irreducible_functions() {
        assert_eq!(compute_placement(".14 .2 !23 .4 ."), (1, 0.5, 0.5));
        assert_eq!(compute_placement(".15 .23 !34 .2 .5 ."), (0, 1.0, 1.0));
    }

    #[test]
    fn a_block_that_never_returns_restores_nothing_and_shares_no_restore_point() {
        assert_eq!(compute_placement(".12 !x ."), (1, 0.5, 0.0));
        assert_eq!(compute_placement(".14 .23 !x !4 ."), (0, 1.0, 0.75));
    }

    #[test]
    fn splits_a_restore_block_that_frameless_paths_reach() {
        assert_eq!(compute_placement(".14 !23 !4 !4 ."), (1, 0.5, 0.5));
        assert_eq!(compute_placement(".14 ?24 !34 !4 ."), (1, 0.5, 0.5));
    }
}
