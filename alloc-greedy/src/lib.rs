//! The greedy allocator: intervals take registers in order of priority, evict intervals of lower spill weight,
//! and are split or spilled if that fails.
//!
//! By default it minimizes the cost model. With [`Preset::Llvm`] it models LLVM's `RAGreedy`. [`Config`] holds
//! the options, and [`Policies`] the decisions that a user can replace through [`kind_with`]. [`learning`]
//! offers eviction and priority decisions as feature matrices.
//!
//! To read the source, start at `driver.rs`. `docs/greedy.md` explains the algorithm.

// Each module imports only from the groups above its own, and from its own group without a cycle.

// Options, costs and per-interval data.
mod affinity;
mod config;
mod costs;
mod priority;
mod query;
mod queue;
mod state;
mod undo_log;
mod weight;

// The interface for learned policies.
pub mod learning;

// The state that the components share.
mod availability;
mod budget;
mod context;
mod worklist;

// The components.
mod callee_saved;
mod eviction;
mod frame;
mod hint_repair;
mod recoloring;
mod region;
mod selection;
mod spill_plan;
mod split;

// Selecting and running the components.
mod allocator;
mod driver;
mod policies;
mod pricing;

pub use allocator::{Greedy, kind, kind_with, kind_with_options};
pub use config::{Config, Eviction, Placement, Preset, Pricing, SplitSpillMode, WEIGHTS_OPTION};
pub use costs::{PerSide, compute_interval_spill_cost};
pub use eviction::{EvictionAdvisor, EvictionCost, HeaviestVictim, Request, SumOfVictims, Victim};
pub use policies::Policies;
pub use priority::{Candidate, LargestFirst, PriorityAdvisor};
pub use region::{BundleEdge, HopfieldPlacement, MinCutPlacement, PlacementProblem, SpillPlacement};
pub use split::{PerRegisterSplitter, PooledSplitter, SplitEditor, Splitter};
pub use state::Stage;
