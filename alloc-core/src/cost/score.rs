//! Sums the costs of the instructions of an allocated function.

use oxc_index::IndexVec;

use super::{
    AllocatedFunction, ChargeSite, CostBreakdown, ItemizedScore, MachineInst, MachineInstKind, Origin, Score,
};
use crate::analysis::{Analyses, FramePlacement, FrameUse, Profile, ShrinkWrap};
use crate::ir::{Allocation, BlockId, Function};
use crate::target::{SaveSet, Target};

/// Scores `allocation` with the cost model of the target of `function`.
///
/// The allocation must have passed [`check`](crate::check()).
///
/// # Examples
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// # let allocation = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/allocation.rs"));
/// // Both operands of the function's one copy are in the same register, and nothing is spilled.
/// let score = alloc_core::cost::score(&function, &allocation);
/// assert_eq!((score.count.copies, score.count.reloads), (0, 0));
/// assert_eq!(score.cost(), 0.0);
/// ```
pub fn score(function: &Function, allocation: &Allocation) -> Score {
    if function.target().spec().has_locals {
        return super::locals::score_locals(function, allocation).score;
    }
    AllocatedFunction::new(function, allocation).score()
}

/// Like [`score`], but also returns the cost of each instruction and edit.
pub fn itemize(function: &Function, allocation: &Allocation) -> ItemizedScore {
    if function.target().spec().has_locals {
        return super::locals::score_locals(function, allocation);
    }
    AllocatedFunction::new(function, allocation).itemize()
}

/// Adds to one category `count` instructions that each execute `frequency` times and cost `cost`.
macro_rules! charge {
    ($score:ident.$category:ident, $count:expr, $frequency:expr, $cost:expr) => {{
        let (count, frequency) = ($count as u32, f64::from($frequency));
        $score.count.$category += count;
        $score.weighted.$category += f64::from(count) * frequency;
        $score.costs.$category += f64::from(count) * frequency * f64::from($cost);
    }};
}

impl AllocatedFunction {
    /// Scores the code after simulating statepoint spills, copy propagation and shrink-wrapping.
    pub fn score(mut self) -> Score {
        self.sum_costs(|_, _, _| {}).0
    }

    /// Like [`Self::score`], but also returns the cost of each instruction, with its [`MachineInst::origin`].
    pub fn itemize(mut self) -> ItemizedScore {
        let (target, split_edges) = (self.graph.target().clone(), self.split_edges.clone());
        let first_edge_block = self.blocks.len() - split_edges.len();
        let get_site = |block: BlockId| match block.index().checked_sub(first_edge_block) {
            Some(index) => ChargeSite::Edge(split_edges[index]),
            None => ChargeSite::Block(block),
        };
        let (mut itemized, mut inst_costs) = (ItemizedScore::default(), CostBreakdown::default());
        let (score, saved, placement) = self.sum_costs(|inst, block, frequency| {
            let mut term = Score::default();
            charge_inst(&mut term, &target, inst, frequency);
            inst_costs += term.costs;
            itemized.add_charge(inst.origin, get_site(block), term.costs);
        });

        // The remaining terms are what the score has beyond its instructions.
        let CostBreakdown { saves, restores, jumps, remats, .. } = score.costs;
        let zero = CostBreakdown::default();
        itemized.add_charge(Origin::Prologue, get_site(placement.save), CostBreakdown { saves, ..zero });
        itemized.add_charge(
            Origin::Epilogue,
            placement.restore.map_or(ChargeSite::Function, get_site),
            CostBreakdown { restores, jumps: jumps - inst_costs.jumps, ..zero },
        );
        let clamp = CostBreakdown { remats: remats - inst_costs.remats, ..zero };
        itemized.add_charge(Origin::RematClamp, ChargeSite::Function, clamp);
        let saved_regs = saved.iter().map(|index| target.spec().callee_saved[index]).collect();
        ItemizedScore { score, saved_regs, ..itemized }
    }

    /// Simulates the passes, and calls `visit` with each remaining instruction, its block and its frequency.
    /// Returns the score, the saved registers and the position of their saves and restores.
    fn sum_costs(
        &mut self,
        mut visit: impl FnMut(&MachineInst, BlockId, f32),
    ) -> (Score, SaveSet, FramePlacement) {
        self.insert_statepoint_spills();
        self.propagate_and_sink_copies();
        let profile = Profile::new(&self.graph);

        let mut score = Score::default();
        for (block, insts) in self.blocks.iter_enumerated() {
            for inst in insts {
                charge_inst(&mut score, self.graph.target(), inst, profile.block_frequency(block));
                visit(inst, block, profile.block_frequency(block));
            }
        }
        // Deleted and folded instructions subtract from this category, which must not become a net saving.
        score.costs.remats = score.costs.remats.max(0.0);
        let (saved, placement) = self.charge_frame(&mut score, Analyses::new(&self.graph, &profile));
        (score, saved, placement)
    }

    /// Charges the callee-saved register saves and restores at their shrink-wrapped positions.
    fn charge_frame(&self, score: &mut Score, analyses: Analyses) -> (SaveSet, FramePlacement) {
        let (target, costs) = (self.graph.target(), self.graph.target().costs());
        let written =
            self.blocks.iter().flatten().flat_map(|inst| &inst.accesses).filter(|access| access.writes);
        let mut saved = written.fold(SaveSet::NONE, |saved, access| saved | target.saves(access.reg));
        if !saved.is_empty() {
            // A frame also saves the reserved callee-saved registers: the frame pointer and, on some
            // targets, the stack pointer.
            let reserved = target.spec().callee_saved.iter().filter(|&&reg| target.is_reserved(reg));
            saved = reserved.fold(saved, |saved, &reg| saved | target.saves(reg));
        }

        let block_use = |insts: &Vec<MachineInst>| insts.iter().map(|inst| get_frame_use(target, inst)).max();
        let uses: IndexVec<BlockId, _> =
            self.blocks.iter().map(|insts| block_use(insts).unwrap_or_default()).collect();
        let mut shrink_wrap = ShrinkWrap::default();
        shrink_wrap.prepare(analyses);
        let placement = shrink_wrap.compute_placement(analyses, |block| uses[block]);
        charge!(score.saves, saved.len(), placement.save_frequency, costs.save);
        charge!(score.restores, saved.len(), placement.restore_frequency, costs.restore);
        charge!(score.jumps, placement.splits_restore, placement.jump_frequency, costs.jump);
        (saved, placement)
    }
}

/// How `inst` uses the stack frame. An access to a callee-saved register requires one.
fn get_frame_use(target: &Target, inst: &MachineInst) -> FrameUse {
    if inst.accesses.iter().all(|access| target.saves(access.reg).is_empty()) {
        inst.frame_use
    } else if inst.kind == MachineInstKind::Terminator {
        FrameUse::InTerminator
    } else {
        inst.frame_use.max(FrameUse::Certain)
    }
}

fn charge_inst(score: &mut Score, target: &Target, inst: &MachineInst, frequency: f32) {
    let costs = target.costs();
    charge!(score.spills, inst.spills, frequency, costs.spill);
    charge!(score.reloads, inst.reloads, frequency, costs.reload);
    if let Some((to, from)) = inst.as_copy() {
        charge!(score.copies, 1, frequency, target.copy_cost(to.reg, from.reg));
    }
    match inst.kind {
        MachineInstKind::CostAdjustment(cost) => score.costs.remats += f64::from(frequency) * f64::from(cost),
        MachineInstKind::Remat(cost) => charge!(score.remats, 1, frequency, cost),
        MachineInstKind::Jump => charge!(score.jumps, 1, frequency, costs.jump),
        MachineInstKind::Plain | MachineInstKind::Terminator | MachineInstKind::Copy => {}
    }
}
