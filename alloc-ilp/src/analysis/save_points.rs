//! The blocks at which shrink-wrapping may put the prologue, under any allocation.
//!
//! The scorer's placement depends on which blocks the allocation makes use the frame. This module keeps every
//! block that passes necessary conditions, given the frame uses that no allocation can remove, and groups
//! those into *cases*. Every allocation falls under some case, so the bound is the minimum over the cases.

use alloc_core::analysis::{Dominators, FrameUse, ShrinkWrap};
use alloc_core::{Analyses, BlockId, Function, InstKind, ids};
use oxc_index::{IndexVec, index_vec};

use super::banks::Banks;
use super::flow::{FREQUENCY_TOLERANCE, Flow};

/// The number of innermost save points that each get a case of their own.
const MAX_SINGLE_CASES: usize = 3;
/// The limit on candidates times blocks. Beyond it, saves and restores are free.
const MAX_SEARCH_SIZE: usize = 50_000_000;

/// A block of [`Flow::split_graph`] that may hold the prologue, with lower bounds on the frequencies.
#[derive(Clone, Copy)]
pub struct SavePoint {
    pub block: BlockId,
    pub save_frequency: f64,
    pub restore_frequency: f64,
    /// The frequency of the jumps that splitting the restore block adds.
    pub jump_frequency: f64,
}

/// A set of allocations that one linear program covers.
pub struct FrameCase {
    /// The prologue is at one of these. Only the blocks that they dominate may use the frame. If there are
    /// none, no register is saved and every block may use the frame.
    pub save_points: Vec<SavePoint>,
    /// The number of registers that are saved whatever the register pressure.
    pub fixed_save_count: usize,
}

pub struct FrameCases {
    pub cases: Vec<FrameCase>,
    /// The dominator tree of [`Flow::split_graph`].
    pub dominators: Dominators,
}

impl FrameCases {
    pub fn new(function: &Function, banks: &Banks, flow: &Flow) -> Self {
        let mut dominators = Dominators::default();
        dominators.compute(&flow.split_graph);
        let (mut save_points, is_chain) = find_save_points(function, flow, &dominators);

        // A function that saves any register also saves the reserved ones, such as the frame pointer.
        let target = function.target();
        let reserved = target.spec().callee_saved.iter().filter(|&&reg| target.is_reserved(reg));
        let fixed_save_count =
            reserved.fold(banks.forced_saves, |saves, &reg| saves | target.saves(reg)).len();
        let mut cases = Vec::new();
        if banks.forced_saves.is_empty() && fixed_save_count > 0 {
            cases.push(FrameCase { save_points: Vec::new(), fixed_save_count: 0 });
        }
        while is_chain && save_points.len() > 1 && cases.len() < MAX_SINGLE_CASES {
            cases.push(FrameCase { save_points: save_points.pop().into_iter().collect(), fixed_save_count });
        }
        cases.push(FrameCase { save_points, fixed_save_count });
        Self { cases, dominators }
    }
}

/// Returns the save points, each after those that dominate it, and whether dominance orders them totally.
fn find_save_points(function: &Function, flow: &Flow, dominators: &Dominators) -> (Vec<SavePoint>, bool) {
    let (graph, loops) = (&flow.split_graph, flow.profile.loops());
    let mut shrink_wrap = ShrinkWrap::default();
    shrink_wrap.prepare(Analyses::new(graph, &flow.profile));
    let default = shrink_wrap.get_default_placement();
    let entry = SavePoint {
        block: BlockId::ENTRY,
        save_frequency: default.save_frequency.into(),
        restore_frequency: default.restore_frequency.into(),
        jump_frequency: 0.0,
    };
    if !function.shrink_wraps || loops.loops().indices().any(|id| loops.headers(id).len() > 1) {
        return (vec![entry], true);
    }

    let search = SavePointSearch::new(function, flow, dominators);
    let is_candidate = |&block: &BlockId| block != BlockId::ENTRY && loops.depth(block) == 0;
    let common_dominator = search.wrapped.iter().copied().reduce(|common, block| {
        dominators.find_common_dominator(common, block).expect("reachable blocks have a common dominator")
    });
    let dominates_wrapped =
        |&block: &BlockId| common_dominator.is_none_or(|common| dominators.dominates(block, common));
    let candidates =
        Vec::from_iter(search.reachable.iter().copied().filter(is_candidate).filter(dominates_wrapped));
    if candidates.len() * graph.blocks().len() > MAX_SEARCH_SIZE {
        return (vec![SavePoint { save_frequency: 0.0, restore_frequency: 0.0, ..entry }], true);
    }

    let mut save_points = vec![entry];
    for point in candidates.into_iter().filter_map(|block| search.find_save_point(block)) {
        let is_at_most = |a: f64, b: f64| a <= b * (1.0 + FREQUENCY_TOLERANCE);
        let subsumes = |outer: &SavePoint| {
            dominators.dominates(outer.block, point.block)
                && is_at_most(outer.save_frequency, point.save_frequency)
                && is_at_most(outer.restore_frequency, point.restore_frequency)
                && is_at_most(outer.jump_frequency, point.jump_frequency)
        };
        if !save_points.iter().any(subsumes) {
            save_points.push(point);
        }
    }
    (save_points, common_dominator.is_some())
}

struct SavePointSearch<'a> {
    flow: &'a Flow,
    dominators: &'a Dominators,
    post_dominators: Dominators,
    /// The reachable blocks, in topological order.
    reachable: Vec<BlockId>,
    /// The frame use of each block under any allocation.
    frame_uses: IndexVec<BlockId, FrameUse>,
    /// The blocks that must be between the prologue and the epilogue.
    wrapped: Vec<BlockId>,
}

impl<'a> SavePointSearch<'a> {
    fn new(function: &Function, flow: &'a Flow, dominators: &'a Dominators) -> Self {
        let (graph, loops) = (&flow.split_graph, flow.profile.loops());
        let mut frame_uses = index_vec![FrameUse::None; graph.blocks().len()];
        for (id, block) in function.blocks().iter_enumerated() {
            let insts = ids(block.insts.clone()).map(|inst| &function.insts()[inst]);
            let kept = insts.filter(|inst| inst.kind == InstKind::Plain && inst.remat.is_none());
            frame_uses[id] = kept.map(|inst| FrameUse::from_inst(inst, false)).max().unwrap_or_default();
        }
        let reachable =
            Vec::from_iter(loops.order().iter().copied().filter(|&block| loops.is_reachable(block)));
        let mut follows_use = index_vec![false; graph.blocks().len()];
        for &block in &reachable {
            follows_use[block] = frame_uses[block] >= FrameUse::Certain
                || loops.depth(block) > 0
                || graph.preds(block).any(|pred| follows_use[pred]);
        }
        let is_wrapped = |&block: &BlockId| follows_use[block] && frame_uses[block] != FrameUse::None;
        let wrapped = reachable.iter().copied().filter(is_wrapped).collect();
        let mut post_dominators = Dominators::default();
        post_dominators.compute_post_dominators(graph);
        Self { flow, dominators, post_dominators, reachable, frame_uses, wrapped }
    }

    fn find_save_point(&self, block: BlockId) -> Option<SavePoint> {
        let split = self.find_split_restore_frequency(block);
        let (restore_frequency, jump_frequency) = match self.find_restore_frequency(block) {
            Some(frequency) => (frequency.min(split.unwrap_or(frequency)), 0.0),
            None => (split?, split?),
        };
        Some(SavePoint {
            block,
            save_frequency: self.flow.get_frequency(block),
            restore_frequency,
            jump_frequency,
        })
    }

    /// The lowest frequency of an epilogue at the end of a block that `save` dominates.
    fn find_restore_frequency(&self, save: BlockId) -> Option<f64> {
        let graph = &self.flow.split_graph;
        let follows_uses = |&restore: &BlockId| {
            self.wrapped.iter().all(|&block| {
                self.post_dominators.dominates(restore, block)
                    && (block != restore || self.frame_uses[block] != FrameUse::InTerminator)
            })
        };
        let restores =
            self.post_dominators.iter_dominators(save).skip_while(|restore| !follows_uses(restore));
        let restores = restores.filter(|&restore| {
            self.flow.profile.loops().depth(restore) == 0 && self.dominators.dominates(save, restore)
        });
        let get_frequency =
            |restore| match graph.succs(restore).len() > 0 || graph.terminator(restore).is_some() {
                true => self.flow.get_frequency(restore),
                false => 0.0,
            };
        restores.map(get_frequency).reduce(f64::min)
    }

    /// The frequency of an epilogue on the edges that leave the blocks which `save` dominates. Those edges
    /// must have one successor, and no other block may use the frame.
    fn find_split_restore_frequency(&self, save: BlockId) -> Option<f64> {
        let graph = &self.flow.split_graph;
        let is_inside = |block| self.dominators.dominates(save, block);
        let (mut restore, mut frequency) = (None, 0.0);
        for &block in &self.reachable {
            if !is_inside(block) {
                if self.frame_uses[block] != FrameUse::None {
                    return None;
                }
                continue;
            }
            for edge in graph.succ_edges(block).filter(|&edge| !is_inside(graph.edges()[edge].to)) {
                if *restore.get_or_insert(graph.edges()[edge].to) != graph.edges()[edge].to {
                    return None;
                }
                frequency += f64::from(self.flow.profile.edge_frequency(graph, edge));
            }
        }
        self.post_dominators.dominates(restore?, save).then_some(frequency)
    }
}
