//! Edge bundles: the sets of block entries and exits at which a value must be on the same side of a split.
//!
//! As in LLVM's `EdgeBundles`, a CFG edge puts the exit of its source and the entry of its destination in one
//! bundle, so all transitions are within blocks. With `split-critical-edges`, a critical edge that can be split
//! does not merge its ends. It connects two bundles instead, and a transition on it also costs a jump.

use std::ops::Range;

use alloc_core::EdgeSite;
use alloc_core::intervals::Segment;
use alloc_core::{Analyses, BlockId, IndexVec, define_ids, reset_table};

use super::disjoint_sets::DisjointSets;

define_ids! {
    Bundle(u32) = "bundle{}";
    /// The entry or the exit of a block.
    BlockEnd(u32) = "block_end{}";
}

impl BlockEnd {
    #[inline]
    pub fn entry(block: BlockId) -> Self {
        Self::from_raw(block.raw() * 2)
    }

    #[inline]
    pub fn exit(block: BlockId) -> Self {
        Self::from_raw(block.raw() * 2 + 1)
    }

    #[inline]
    pub fn block(self) -> BlockId {
        BlockId::from_raw(self.raw() / 2)
    }

    #[inline]
    pub fn is_entry(self) -> bool {
        self.raw().is_multiple_of(2)
    }
}

/// The properties of the CFG edges at one block end.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BlockEndInfo {
    pub bundle: Bundle,
    /// Whether this end has one edge, whose code has the block's frequency. A transition can then go on it.
    pub allows_edge_transition: bool,
    /// Whether an edge at this end leads to another bundle.
    pub has_inter_bundle_edges: bool,
}

/// A block end in a bundle, with a copy of the block data that region growing reads, for cache locality.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BundleMember {
    pub end: BlockEnd,
    pub span: Segment,
    pub frequency: f32,
    /// The bundle at the other end of the block.
    pub opposite_bundle: Bundle,
    pub allows_edge_transition: bool,
    pub has_inter_bundle_edges: bool,
}

#[derive(Debug, Default)]
pub(super) struct EdgeBundles {
    ends: IndexVec<BlockEnd, BlockEndInfo>,
    ranges: IndexVec<Bundle, Range<u32>>,
    members: Vec<BundleMember>,
    sets: DisjointSets<BlockEnd>,
}

impl EdgeBundles {
    /// Computes the bundles of a function. With `split_critical_edges`, a splittable edge does not merge its ends.
    pub fn compute(&mut self, Analyses { function, profile, .. }: Analyses, split_critical_edges: bool) {
        let end_count = function.blocks().len() * 2;
        self.sets.reset(end_count);
        reset_table(&mut self.ends, end_count, BlockEndInfo::default());
        for (id, edge) in function.edges().iter_enumerated() {
            let (site, exit, entry) =
                (function.edge_site(id), BlockEnd::exit(edge.from), BlockEnd::entry(edge.to));
            if site != EdgeSite::Split || !split_critical_edges {
                self.sets.union(exit, entry);
            }
            if let EdgeSite::Top(_) | EdgeSite::Bottom(_) = site {
                self.ends[exit].allows_edge_transition = function.succs(edge.from).len() == 1;
                self.ends[entry].allows_edge_transition = function.preds(edge.to).len() == 1;
            }
        }

        // A counting sort groups the members by bundle.
        reset_table(&mut self.ranges, end_count, 0..0);
        for (end, info) in self.ends.iter_mut_enumerated() {
            info.bundle = Bundle::from_raw(self.sets.find(end).raw());
            self.ranges[info.bundle].end += 1;
        }
        let mut total = 0;
        for range in &mut self.ranges {
            total += std::mem::replace(range, total..total).end;
        }

        assert_eq!(total as usize, end_count, "a block end is in no bundle");

        for edge in function.edges() {
            let (exit, entry) = (BlockEnd::exit(edge.from), BlockEnd::entry(edge.to));
            if self.ends[exit].bundle != self.ends[entry].bundle {
                (self.ends[exit].has_inter_bundle_edges, self.ends[entry].has_inter_bundle_edges) =
                    (true, true);
            }
        }
        self.members.resize(end_count, BundleMember::default());
        for (end, &BlockEndInfo { bundle, allows_edge_transition, has_inter_bundle_edges }) in
            self.ends.iter_enumerated()
        {
            let block = &function.blocks()[end.block()];
            let (span, frequency) =
                (Segment { start: block.start(), end: block.end() }, profile.block_frequency(end.block()));
            let opposite_bundle = self.ends[BlockEnd::from_raw(end.raw() ^ 1)].bundle;
            self.members[self.ranges[bundle].end as usize] = BundleMember {
                end,
                span,
                frequency,
                opposite_bundle,
                allows_edge_transition,
                has_inter_bundle_edges,
            };
            self.ranges[bundle].end += 1;
        }
    }

    /// An exclusive upper bound on the bundle ids, which are not dense.
    pub fn id_bound(&self) -> usize {
        self.ranges.len()
    }

    #[inline]
    pub fn info(&self, end: BlockEnd) -> BlockEndInfo {
        self.ends[end]
    }

    #[inline]
    pub fn members(&self, bundle: Bundle) -> &[BundleMember] {
        &self.members[self.ranges[bundle].start as usize..self.ranges[bundle].end as usize]
    }
}
