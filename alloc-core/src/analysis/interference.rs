//! Interference between live intervals: pairwise tests, and the interference graph.
//!
//! Two intervals *overlap* if both are live at some program point. They *interfere* in a given pair of
//! registers if, at some point, live lanes of both would occupy one register unit. The pairwise tests merge
//! the two sorted segment lists, in linear time.
//!
//! [`InterferenceGraph`] is built by one sweep over all segment boundaries, which keeps the active intervals
//! of each register class in a bitmap. An edge does not depend on a choice of registers, so it is
//! conservative: adjacent intervals with subranges may still fit in aliasing registers.
//!
//! Neither considers physical registers or calls; the live register matrix has that fixed interference.
//! Neither compares values: the operands of a copy interfere if the source is live after it.

use oxc_index::{IndexVec, index_vec};
use roaring::RoaringBitmap;

use super::intervals::{IntervalId, LiveIntervals, Segment};
use super::phys_liveness::UnitGroupSet;
use crate::target::{ClassId, LaneMask, PReg, Target};

/// Whether two sorted lists of disjoint segments have a common point.
fn segments_overlap(mut left: &[Segment], mut right: &[Segment]) -> bool {
    while let ([a, left_tail @ ..], [b, right_tail @ ..]) = (left, right) {
        if a.end <= b.start {
            left = left_tail;
        } else if b.end <= a.start {
            right = right_tail;
        } else {
            return true;
        }
    }
    false
}

impl LiveIntervals {
    /// Whether `a` and `b` are live at a common point, in any lanes.
    pub fn overlaps(&self, a: IntervalId, b: IntervalId) -> bool {
        segments_overlap(self.segments(a), self.segments(b))
    }

    /// Whether `a` in the register `a_reg` would interfere with `b` in the register `b_reg`.
    ///
    /// This is the test that the live register matrix applies: the registers must share a unit group, and
    /// the lanes of `a` and of `b` in that group must be live at a common point.
    pub fn interferes(
        &self,
        target: &Target,
        (a, a_reg): (IntervalId, PReg),
        (b, b_reg): (IntervalId, PReg),
    ) -> bool {
        target.unit_groups(a_reg).iter().any(|&(group, a_lanes)| {
            let shared = target.unit_groups(b_reg).iter().find(|&&(b_group, _)| b_group == group);
            shared.is_some_and(|&(_, b_lanes)| {
                self.iter_lane_segments(a, a_lanes).any(|a_segments| {
                    self.iter_lane_segments(b, b_lanes)
                        .any(|b_segments| segments_overlap(a_segments, b_segments))
                })
            })
        })
    }

    /// The segment lists whose union is the set of points at which any of `lanes` of `id` is live.
    fn iter_lane_segments(&self, id: IntervalId, lanes: LaneMask) -> impl Iterator<Item = &[Segment]> {
        let sub_ranges = self.sub_ranges(id);
        let main_range = (sub_ranges.len() == 0).then(|| self.segments(id));
        let matching = sub_ranges.filter(move |(sub_range_lanes, _)| sub_range_lanes.intersects(lanes));
        matching.map(|(_, segments)| segments).chain(main_range)
    }
}

/// An undirected graph over intervals. Two intervals are adjacent if they
/// [overlap](LiveIntervals::overlaps) and their classes have registers that alias.
///
/// Intervals that are not adjacent never interfere, whichever registers they are assigned.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use alloc_core::analysis::InterferenceGraph;
/// use alloc_core::intervals::LiveIntervals;
///
/// // %0 = def; %1 = def; %2 = COPY %0; use %1, %2
/// let mut intervals = LiveIntervals::default();
/// intervals.compute(&function, &alloc_core::Profile::new(&function));
/// let nodes = Vec::from_iter(intervals.roots());
/// let graph = InterferenceGraph::new(function.target(), &intervals, &nodes);
/// assert_eq!(Vec::from_iter(graph.iter_neighbors(nodes[1])), [nodes[0], nodes[2]]);
/// assert!(!graph.has_edge(nodes[0], nodes[2]));
/// ```
#[derive(Clone, Debug)]
pub struct InterferenceGraph {
    adjacency: IndexVec<IntervalId, RoaringBitmap>,
}

impl InterferenceGraph {
    /// Builds the graph over `nodes`. Any other interval that exists at this time has no neighbors.
    pub fn new(target: &Target, intervals: &LiveIntervals, nodes: &[IntervalId]) -> Self {
        let mut classes = Vec::from_iter(nodes.iter().map(|&id| intervals[id].class));
        classes.sort_unstable();
        classes.dedup();
        let aliasing_classes = find_aliasing_classes(target, &classes);

        // Segments are half-open, so at one point the ends (`false`) sort before the starts (`true`).
        let mut boundaries = Vec::new();
        for &id in nodes {
            for segment in intervals.segments(id) {
                boundaries.extend([(segment.start, true, id), (segment.end, false, id)]);
            }
        }
        boundaries.sort_unstable();

        let mut adjacency = index_vec![RoaringBitmap::new(); intervals.next_id().index()];
        let mut active = index_vec![RoaringBitmap::new(); aliasing_classes.len()];
        for (_, is_start, id) in boundaries {
            let class = intervals[id].class;
            if is_start {
                aliasing_classes[class].iter().for_each(|&other| adjacency[id] |= &active[other]);
                let is_new = active[class].insert(id.raw());
                assert!(is_new, "{id} is listed twice in `nodes`");
            } else {
                active[class].remove(id.raw());
            }
        }

        // The sweep recorded each edge only at the interval whose segment started later.
        let mut reversed = index_vec![RoaringBitmap::new(); adjacency.len()];
        for (id, neighbors) in adjacency.iter_enumerated() {
            for neighbor in neighbors {
                reversed[IntervalId::from_raw(neighbor)].insert(id.raw());
            }
        }
        adjacency.iter_mut().zip(reversed).for_each(|(neighbors, reversed)| *neighbors |= reversed);
        Self { adjacency }
    }

    /// Whether `a` and `b` are adjacent.
    pub fn has_edge(&self, a: IntervalId, b: IntervalId) -> bool {
        self.adjacency[a].contains(b.raw())
    }

    /// The number of neighbors of `id`.
    pub fn get_degree(&self, id: IntervalId) -> usize {
        self.adjacency[id].len() as usize
    }

    /// The neighbors of `id`, in ascending order.
    pub fn iter_neighbors(&self, id: IntervalId) -> impl Iterator<Item = IntervalId> {
        self.adjacency[id].iter().map(IntervalId::from_raw)
    }

    /// Removes all edges of `id`, and returns its former neighbors in ascending order.
    pub fn remove_node(&mut self, id: IntervalId) -> impl Iterator<Item = IntervalId> + use<> {
        let neighbors = std::mem::take(&mut self.adjacency[id]);
        for neighbor in &neighbors {
            self.adjacency[IntervalId::from_raw(neighbor)].remove(id.raw());
        }
        neighbors.into_iter().map(IntervalId::from_raw)
    }

    /// Moves the edges of `source` to `destination`. An edge between the two is removed.
    pub fn merge_nodes(&mut self, destination: IntervalId, source: IntervalId) {
        assert_ne!(destination, source, "cannot merge a node with itself");
        for neighbor in self.remove_node(source).filter(|&neighbor| neighbor != destination) {
            self.adjacency[neighbor].insert(destination.raw());
            self.adjacency[destination].insert(neighbor.raw());
        }
    }
}

/// For each of `classes`, those of `classes` that have an allocatable register aliasing one of its own.
fn find_aliasing_classes(target: &Target, classes: &[ClassId]) -> IndexVec<ClassId, Vec<ClassId>> {
    let mut aliasing = index_vec![Vec::new(); target.spec().classes.len()];
    for &class in classes {
        let mut groups = UnitGroupSet::new(target);
        groups.insert_regs(target, target.order(class).regs().iter().copied());
        let aliases =
            |&other: &ClassId| target.order(other).regs().iter().any(|&reg| groups.overlaps_reg(target, reg));
        aliasing[class].extend(classes.iter().copied().filter(aliases));
    }
    aliasing
}
