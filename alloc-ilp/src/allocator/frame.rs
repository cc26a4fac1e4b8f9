//! The candidate regions for the stack frame.
//!
//! Shrink-wrapping makes the cost of a callee-saved register depend on where all of them, and all spill
//! slots, are used. That is not linear, so the search solves one program for each of a few regions, and
//! forbids both outside it. The candidates are the whole function, the smallest region around the blocks that
//! need a frame in any allocation, and the regions that start at the dominators of that one.

use alloc_core::analysis::{Dominators, FramePlacement, FrameUse, ShrinkWrap};
use alloc_core::intervals::LiveIntervals;
use alloc_core::{Block, BlockId, Function, IndexVec, InstFlags, InstId, Operand, Point, ids};

use super::context::{Context, Site};
use super::registers::CellSet;
use super::values::ValueKind;

/// The most regions that are tried, besides the whole function.
const MAX_WRAPPED_REGIONS: usize = 4;

pub(super) struct FrameRegion {
    /// The cost of saving and restoring one register.
    pub save_cost: f64,
    covered: IndexVec<BlockId, bool>,
    /// The label before the prologue and the terminator after the epilogue, which are outside the region.
    boundaries: [Option<InstId>; 2],
}

impl FrameRegion {
    pub fn covers_inst(&self, function: &Function, inst: InstId) -> bool {
        self.covered[function.block_of(inst)] && !self.is_boundary(inst)
    }

    pub fn is_boundary(&self, inst: InstId) -> bool {
        self.boundaries.contains(&Some(inst))
    }

    pub fn covers_site(&self, function: &Function, site: Site) -> bool {
        let edge = match site {
            Site::After(inst) => return self.covered[function.block_of(inst)],
            Site::Edge(id) => &function.edges()[id],
        };
        match function.pred_edges(edge.to).len() {
            1 => self.covered[edge.to],
            _ => self.covers_inst(function, function.blocks()[edge.from].last()),
        }
    }

    /// The cells that a value may occupy at `inst` if every callee-saved register is saved.
    pub fn find_usable_cells(&self, context: &Context, inst: InstId) -> CellSet {
        if self.covers_inst(context.analyses.function, inst) { !0 } else { !context.registers.callee_saved }
    }
}

/// The whole function, then the shrink-wrapped regions by increasing save cost.
pub(super) fn list_regions(context: &Context) -> Vec<FrameRegion> {
    let (analyses, function) = (context.analyses, context.analyses.function);
    let mut shrink_wrap = ShrinkWrap::default();
    shrink_wrap.prepare(analyses);
    let build_region = |shrink_wrap: &ShrinkWrap, placement: FramePlacement| FrameRegion {
        save_cost: placement.compute_save_cost(analyses.target.costs()).into(),
        covered: function.blocks().indices().map(|block| shrink_wrap.covers(&placement, block)).collect(),
        boundaries: [
            placement.restore.map(|_| function.blocks()[placement.save].label()),
            placement.restore.and_then(|block| function.terminator(block)),
        ],
    };
    let mut regions: Vec<FrameRegion> = vec![build_region(&shrink_wrap, shrink_wrap.get_default_placement())];
    let uses = find_frame_uses(context);
    let smallest = shrink_wrap.compute_placement(analyses, |block: BlockId| uses[block]);
    let mut dominators = Dominators::default();
    dominators.compute(function);
    for save in dominators.iter_dominators(smallest.save) {
        let get_use =
            |block: BlockId| if block == save { uses[block].max(FrameUse::Certain) } else { uses[block] };
        let placement = shrink_wrap.compute_placement(analyses, get_use);
        let region = build_region(&shrink_wrap, placement);
        if region.save_cost < regions[0].save_cost * 0.99 {
            // Of two regions with the same cost, the larger allows more.
            let has_wrapped = regions.len() > 1;
            regions.pop_if(|last| has_wrapped && region.save_cost <= last.save_cost * 1.01);
            regions.push(region);
        }
        if regions.len() > 1 + MAX_WRAPPED_REGIONS {
            regions.pop();
            break;
        }
    }
    regions
}

/// How each block uses the frame if constants are materialized at their uses. A block with more live values
/// than caller-saved registers needs the frame too.
fn find_frame_uses(context: &Context) -> IndexVec<BlockId, FrameUse> {
    let (function, registers) = (context.analyses.function, &context.registers);
    let find_constant_def = |operand: &Operand| match context.values[operand.reg.as_virtual()?].kind {
        ValueKind::Constant(def) => Some(def),
        _ => None,
    };
    let get_inst_use = |inst: InstId| {
        let mut defs = function.operands(inst).iter().filter_map(find_constant_def);
        if defs.clone().any(|def| def == inst) {
            return FrameUse::None;
        }
        let reads_frame_constant =
            defs.any(|def| function.insts()[def].flags.contains(InstFlags::USES_FRAME));
        FrameUse::from_inst(&function.insts()[inst], reads_frame_constant)
    };
    let get_block_use = |block: &Block| ids(block.insts.clone()).map(get_inst_use).max().unwrap_or_default();
    let mut uses: IndexVec<BlockId, _> = function.blocks().iter().map(get_block_use).collect();

    let mut banks = registers.banks.clone();
    banks.sort_unstable();
    banks.dedup();
    for bank in banks {
        let mut deltas = vec![0i32; function.end().index() + 1];
        for (vreg, value) in
            context.values.iter_enumerated().filter(|(_, value)| value.kind == ValueKind::Plain)
        {
            let cells = registers.classes[value.class].cells.first().map_or(0, |cells| cells & bank);
            for segment in context.intervals.segments(LiveIntervals::root(vreg)) {
                deltas[segment.start.index()] += cells.count_ones() as i32;
                deltas[segment.end.index()] -= cells.count_ones() as i32;
            }
        }
        let mut pressure = 0;
        for point in ids(Point::new(0)..function.end()) {
            pressure += deltas[point.index()];
            if pressure > (bank & !registers.callee_saved).count_ones() as i32 {
                let block_use = &mut uses[function.block_of(point.inst())];
                *block_use = FrameUse::Certain.max(*block_use);
            }
        }
    }
    uses
}
