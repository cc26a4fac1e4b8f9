//! Analyses of a function that do not depend on its allocation: dominators, loops, block frequencies,
//! liveness, register pressure, interference and shrink-wrapping.

mod dominators;
mod groups;
mod header_system;
mod interference;
pub mod intervals;
mod loops;
mod narrowing;
mod phys_liveness;
mod pressure;
mod profile;
mod shrink_wrap;

pub use dominators::Dominators;
pub use groups::IntervalGroups;
pub use interference::InterferenceGraph;
pub use loops::{Loop, LoopId, Loops, MAX_LOOP_DEPTH};
pub use narrowing::Narrowing;
pub(crate) use phys_liveness::SmallUnitGroupSet;
pub use phys_liveness::{BlockTransfer, RegUnitSet, UnitSet, solve_dataflow};
pub use pressure::Pressure;
pub use profile::{Analyses, Profile};
pub use shrink_wrap::{FramePlacement, FrameUse, ShrinkWrap};
