//! What the search knows of a function before it decides anything.

use alloc_core::intervals::LiveIntervals;
use alloc_core::{Analyses, BlockId, EdgeId, EdgeSite, IndexVec, InstId, Point, VReg, ids};

use super::constants::{find_constant_def, propagate_constants};
use super::registers::RegisterFile;
use super::values::{Value, ValueKind, analyze_values};

/// Added to every frequency, so that code that never executes is still worth omitting.
const MIN_FREQUENCY: f64 = 1e-5;

/// A set of block ends that edges without an insert point connect. A value has one location at all of them.
pub(super) type BundleId = usize;

/// A position for inserted code.
#[derive(Clone, Copy, Debug)]
pub(super) enum Site {
    After(InstId),
    Edge(EdgeId),
}

pub(super) struct Context<'a> {
    pub analyses: Analyses<'a>,
    pub intervals: &'a LiveIntervals,
    pub registers: RegisterFile,
    pub values: IndexVec<VReg, Value>,
    /// The bundle at the entry and at the exit of each block, if a blocked edge ends there.
    pub bundles: IndexVec<BlockId, [Option<BundleId>; 2]>,
    pub calls: Vec<InstId>,
}

impl<'a> Context<'a> {
    /// Returns `None` if the register file is too large.
    pub fn new(analyses: Analyses<'a>, intervals: &'a LiveIntervals, derives: bool) -> Option<Self> {
        let insts = analyses.function.insts();
        let mut values = analyze_values(analyses, intervals, derives);
        for value in values.iter_mut().filter(|value| value.kind == ValueKind::Plain) {
            propagate_constants(analyses.function, value);
        }
        Some(Self {
            analyses,
            intervals,
            registers: RegisterFile::new(analyses.function)?,
            values,
            bundles: find_bundles(analyses),
            calls: insts.indices().filter(|&inst| insts[inst].call_mask.is_some()).collect(),
        })
    }

    pub fn get_block_frequency(&self, block: BlockId) -> f64 {
        f64::from(self.analyses.profile.block_frequency(block)) + MIN_FREQUENCY
    }

    pub fn get_site_frequency(&self, site: Site) -> f64 {
        let Analyses { function, profile, .. } = self.analyses;
        match site {
            Site::After(inst) => self.get_block_frequency(function.block_of(inst)),
            Site::Edge(edge) => f64::from(profile.edge_frequency(function, edge)) + MIN_FREQUENCY,
        }
    }

    /// The cost of the jump that code at `site` adds to each execution.
    pub fn get_jump_cost(&self, site: Site) -> f64 {
        let (function, Site::Edge(id)) = (self.analyses.function, site) else { return 0.0 };
        let edge = &function.edges()[id];
        let has_jump = function.edge_site(id) == EdgeSite::Split && edge.to != edge.from + 1;
        if has_jump { self.analyses.target.costs().jump.into() } else { 0.0 }
    }

    /// The last point before `site`, and the first point after it.
    pub fn get_site_points(&self, site: Site) -> [Point; 2] {
        let function = self.analyses.function;
        match site {
            Site::After(inst) => [inst.late(), inst.late() + 1],
            Site::Edge(id) => {
                let edge = &function.edges()[id];
                [function.blocks()[edge.from].end() - 1, function.blocks()[edge.to].start()]
            }
        }
    }

    /// The sites at which a value can change its register: those between two instructions of a block, and
    /// the edges that can hold code.
    pub fn iter_move_sites(&self) -> impl Iterator<Item = Site> {
        let function = self.analyses.function;
        let gaps = function.blocks().iter().flat_map(|block| ids(block.label()..block.last()));
        let edges = function.edges().indices().filter(|&edge| !self.is_blocked(edge));
        gaps.map(Site::After).chain(edges.map(Site::Edge))
    }

    /// The def that gives `vreg` its value at `site`, if it can be repeated there given its inputs.
    pub fn find_remat_def(&self, vreg: VReg, site: Site) -> Option<InstId> {
        let (function, value) = (self.analyses.function, &self.values[vreg]);
        match (value.kind, site) {
            (ValueKind::Constant(def) | ValueKind::Derived(def), _) => Some(def),
            _ if !value.has_constant_defs => None,
            (_, Site::Edge(edge)) => value.find_block(function.edges()[edge].from)?.constants[1],
            (_, Site::After(inst)) => {
                let block = function.block_of(inst);
                let mut references = value.get_block_references(function, block).iter();
                match references.rfind(|reference| reference.inst <= inst && reference.writes()) {
                    Some(&reference) => find_constant_def(function, reference),
                    None => value.find_block(block)?.constants[0],
                }
            }
        }
    }

    /// Whether `vreg` is live across a call.
    pub fn crosses_call(&self, vreg: VReg) -> bool {
        self.intervals.segments(LiveIntervals::root(vreg)).iter().any(|segment| {
            let next = self.calls.get(self.calls.partition_point(|call| call.early() < segment.start));
            next.is_some_and(|call| call.late() < segment.end)
        })
    }

    pub fn is_blocked(&self, edge: EdgeId) -> bool {
        self.analyses.function.edge_site(edge) == EdgeSite::Blocked
    }

    /// The bundle at the exit of `block`, if `vreg` is live on one of its edges there.
    pub fn find_exit_bundle(&self, block: BlockId, vreg: VReg) -> Option<BundleId> {
        let function = self.analyses.function;
        let is_live_on =
            |edge| self.is_blocked(edge) && self.values[vreg].is_live_in(function.edges()[edge].to);
        self.bundles[block][1].filter(|_| function.succ_edges(block).any(is_live_on))
    }
}

/// Labels the connected components of the blocked edges, by depth-first search.
fn find_bundles(Analyses { function, .. }: Analyses) -> IndexVec<BlockId, [Option<BundleId>; 2]> {
    let mut bundles = IndexVec::<BlockId, _>::from_vec(vec![[None; 2]; function.blocks().len()]);
    let is_blocked = |edge: &EdgeId| function.edge_site(*edge) == EdgeSite::Blocked;
    for first in function.edges().indices().filter(is_blocked) {
        let mut worklist = vec![first];
        while let Some(id) = worklist.pop() {
            let edge = &function.edges()[id];
            if bundles[edge.to][0].is_none() {
                bundles[edge.to][0] = Some(first.index());
                worklist.extend(function.pred_edges(edge.to).iter().copied().filter(is_blocked));
            }
            if bundles[edge.from][1].is_none() {
                bundles[edge.from][1] = Some(first.index());
                worklist.extend(function.succ_edges(edge.from).filter(is_blocked));
            }
        }
    }
    bundles
}
