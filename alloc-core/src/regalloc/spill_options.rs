//! The options of the spiller and the rewriter.

use std::sync::Arc;

use crate::regalloc::store_placement::{MinCutStores, StorePlacement};

/// The options of the spiller and the rewriter, for values that have no register.
#[derive(Clone)]
pub struct SpillOptions {
    /// Rematerialize a value whose def has no virtual operands, unless a spill and reloads cost less.
    pub remat: bool,
    /// Also rematerialize a value where its def's operands are available in registers. Requires `remat`.
    pub remat_with_operands: bool,
    /// Fold spill slots into instructions that have a memory form.
    pub fold: bool,
    /// Redundant reload elimination: delete a reload, or turn it into a copy, if a register still holds
    /// the value on every path to it.
    pub reuse_leftovers: bool,
    /// The code size cost of an inserted instruction, added to its frequency-weighted cost.
    pub size_cost: f32,
    /// The policy that chooses where spilled values are stored.
    pub stores: Arc<dyn StorePlacement>,
}

impl Default for SpillOptions {
    fn default() -> Self {
        Self {
            remat: true,
            remat_with_operands: true,
            fold: true,
            reuse_leftovers: false,
            size_cost: 0.001,
            stores: Arc::new(MinCutStores),
        }
    }
}
