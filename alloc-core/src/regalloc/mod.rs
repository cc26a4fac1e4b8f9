//! The state that allocators work on, and the operations and policies that they share.

mod assignment;
mod callee_saved;
mod error;
mod frame;
mod group_assignment;
pub mod matrix;
mod operand_fit;
pub mod policy;
mod recorder;
mod segments;
mod sharing;
mod spill_cost;
mod spill_options;
mod spiller;
mod store_placement;
mod virt_reg_map;

pub use assignment::Assignment;
pub use callee_saved::{CalleeSavedCandidate, UsedCalleeSavedRegs};
pub use error::AllocError;
pub use frame::Frame;
pub use operand_fit::{OperandConstraint, solve_operand_constraints};
pub use recorder::{Decision, Event, Phase, Recorder, Trace, TracedSegment};
pub use spill_cost::SpillCost;
pub use spill_options::SpillOptions;
pub use virt_reg_map::{AssignedSegment, VirtRegMap};
