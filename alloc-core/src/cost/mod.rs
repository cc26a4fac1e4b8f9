//! The cost model: the objective that allocators minimize and are scored by.
//!
//! The cost of an allocation is the sum, over its spills, reloads, copies, remats, callee-saved register
//! saves and restores, and added jumps, of a [`CostModel`] parameter times the block frequency. [`score`]
//! lowers the allocation to an [`AllocatedFunction`], simulates the LLVM passes that change those
//! instructions (statepoint spills, copy propagation and sinking, shrink-wrapping), and adds them up.
//! Another compiler's output is read into the same form, so an instruction costs the same whoever emitted
//! it. [`itemize`] also returns the terms of the sum.
//!
//! The model is static: it ignores latency, scheduling, caches and code size.

mod allocated_function;
mod breakdown;
mod charges;
mod copy_propagation;
mod locals;
mod lower;
mod score;
mod size;
mod statepoints;

pub use crate::target::CostModel;
pub use allocated_function::{Access, AllocatedFunction, MachineInst, MachineInstKind};
pub use breakdown::{CostBreakdown, Score};
pub use charges::{Charge, ChargeSite, ItemizedScore, Origin};
pub use lower::{get_remat_cost, is_constant};
pub use score::{itemize, score};
pub use size::estimate_size;
