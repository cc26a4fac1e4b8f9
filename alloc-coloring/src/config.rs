//! The allocator's options.

use alloc_core::{Domain, define_choices, define_options};

define_choices! {
    /// The test that a copy between two virtual registers must pass to be coalesced.
    pub enum Coalescing {
        /// No copy is coalesced, including those of physical registers.
        None = "none",
        /// The merged node has fewer neighbors of significant degree than registers.
        Briggs = "briggs",
        /// Each neighbor of one node has insignificant degree, or is adjacent to the other node.
        George = "george",
        /// Either of the two conservative tests.
        Both = "both",
        /// The nodes do not interfere, as in Chaitin's allocator.
        Aggressive = "aggressive",
    }
}

define_options! {
    /// The options of a [`GraphColoring`](crate::GraphColoring).
    pub struct Config {
        /// The test that a copy must pass to be coalesced.
        coalescing "coalescing": Coalescing = Coalescing::Both, Coalescing::DOMAIN;
        /// Try to color a potential spill, as Briggs does, instead of spilling it, as Chaitin does.
        optimistic "optimistic": bool = true, Domain::Switch;
        /// Prefer a register that eliminates a copy that was not coalesced.
        biased "biased": bool = true, Domain::Switch;
        /// Spill a node if that costs less than the first use of a callee-saved register.
        price_callee_saved "price-callee-saved": bool = false, Domain::Switch;
        /// Fold reloads and stores into memory operands.
        fold "fold": bool = true, Domain::Switch;
        /// Rematerialize values instead of reloading them.
        remat "remat": bool = true, Domain::Switch;
    }
}
