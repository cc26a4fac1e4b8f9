//! The region solver: the cheapest division of an interval into a region and its complement.
//!
//! Each point of the interval is *inside* the region, in a register, or *outside*. A use has a cost on each
//! side, a transition between the sides has a cost, and interference forbids a side at some points.
//!
//! 1. [`analysis`] lists the blocks with uses, as LLVM's `SplitAnalysis` does.
//! 2. [`constraints`] computes each such block's cost for each choice of sides at its entry and exit. Within the
//!    block that is a shortest path ([`block_solver`]).
//! 3. [`graph`] turns those costs into a [`PlacementProblem`] whose nodes are edge bundles ([`bundles`]), and
//!    [`growth`] extends it through the live-through blocks.
//! 4. A [`SpillPlacement`] selects the side of each node, and [`planner`] derives the split plan.
//!
//! With a minimum cut the result is optimal for the nodes that were added. All other bundles are outside.

mod analysis;
mod block_solver;
mod bundles;
mod constraints;
mod disjoint_sets;
mod graph;
mod growth;
mod placement;
mod planner;
mod solver;

pub(crate) use disjoint_sets::DisjointSets;
pub use placement::{BundleEdge, HopfieldPlacement, MinCutPlacement, PlacementProblem, SpillPlacement};
pub(crate) use solver::{RegionSolver, SearchLimits};
