//! The allocator's options. Each heuristic can be turned off, to measure its effect.

use std::sync::Arc;

use alloc_core::policy::HugeRematRule;
use alloc_core::{Domain, SpillOptions, define_options};

use crate::code_size::SIZE_FREQUENCY;
use crate::stores::BudgetedMinCutStores;

define_options! {
    /// The options of a [`LinearScan`](crate::LinearScan).
    pub struct Config {
        /// Prefer the registers that coalesce copies.
        hints "hints": bool = true, Domain::Switch;
        /// How many copies to look through for a hint.
        hint_chain "hint-chain": u32 = 1, Domain::Count { max: 4 };
        /// Let other values use a register during the lifetime holes of the value assigned to it.
        holes "holes": bool = true, Domain::Switch;
        /// Move a value whose register is clobbered to another register, instead of spilling it.
        split "split": bool = true, Domain::Switch;
        /// Keep a reloaded value in its register after the use.
        second_chance "second-chance": bool = true, Domain::Switch;
        /// Weigh next uses by branch probabilities, instead of by distance in the layout.
        probable_uses "probable-uses": bool = true, Domain::Switch;
        /// Reload values on the cold edges of a join, and before a loop, instead of at their uses.
        edge_loads "edge-loads": bool = true, Domain::Switch;
        /// How many times a loop may be rescanned, starting from the register state at its back edges.
        rescans "rescans": u32 = 1, Domain::Count { max: 4 };
        /// The back-edge cost, relative to a loop's size, at which it is rescanned. Lower is slower and gives cheaper code.
        rescan_threshold "rescan-threshold": f32 = 1.0, Domain::Amount { max: 1000.0 };
        /// Use a callee-saved register only if the spill cost that it avoids justifies its save and restore.
        price_callee_saved "price-callee-saved": bool = true, Domain::Switch;
        /// Before the scan, plan a register for each value that is live across blocks but not across calls.
        plan_globals "plan-globals": bool = true, Domain::Switch;
        /// Keep callee-saved registers off the paths that need no stack frame.
        shrink_wrap "shrink-wrap": bool = true, Domain::Switch;
        /// Fold reloads and stores into memory operands.
        fold "fold": bool = true, Domain::Switch;
        /// Rematerialize values instead of reloading them.
        remat "remat": bool = true, Domain::Switch;
        /// A trivially rematerializable value with more segments than this is split only within blocks.
        huge_size_for_split "huge-size-for-split": u32 = HugeRematRule::DEFAULT_HUGE_SIZE, Domain::Count { max: u32::MAX };
    }
}

impl Config {
    pub(crate) fn to_spill_options(self) -> SpillOptions {
        SpillOptions {
            fold: self.fold,
            remat: self.remat,
            size_cost: SIZE_FREQUENCY,
            stores: Arc::new(BudgetedMinCutStores),
            ..SpillOptions::default()
        }
    }
}
