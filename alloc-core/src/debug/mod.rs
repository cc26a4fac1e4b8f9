//! Debug values: the registers that a source variable is computed from, and their locations after
//! allocation.
//!
//! Allocators never read debug values, so they cannot change an allocation. [`follow`] computes their
//! locations from the finished allocation.

mod follow;
mod location_map;
mod transfer;

pub use follow::follow;

pub use crate::ir::{DebugEdit, DebugLocations, DebugOperands, DebugValue, DebugValueId, Variable};
