//! The allocator's options.

use std::time::{Duration, Instant};

use alloc_core::{Domain, define_options};

use super::budget::Budget;

/// The steps that `time-limit` allows per second. A current processor takes over twice as many, so
/// the clock ends the search only on a slow or busy machine.
const STEPS_PER_SECOND: f64 = 1.5e8;

define_options! {
    /// The options of an [`IlpAllocator`](crate::IlpAllocator).
    pub struct Config {
        /// The seconds that the search may take for one function. It also sets the work limit.
        time_limit "time-limit": f32 = 20.0, Domain::Amount { max: 1e6 };
        /// If not 0, the millions of steps that the search may take instead, however long that is. The result is then the same on every machine.
        work_limit "work-limit": u32 = 0, Domain::Count { max: u32::MAX };
        /// The most variables of a program that is solved exactly, by branch and bound.
        exact_size "exact-size": u32 = 600, Domain::Count { max: 5000 };
        /// Recompute values from their operands, which are kept alive for that.
        remat_with_operands "remat-with-operands": bool = true, Domain::Switch;
        /// Also try frames that cover only a part of the function.
        shrink_wrap "shrink-wrap": bool = true, Domain::Switch;
        /// The seed of the search's random choices.
        seed "seed": u32 = 0, Domain::Count { max: u32::MAX };
    }
}

impl Config {
    pub(super) fn start_budget(&self) -> Budget {
        match self.work_limit {
            0 => Budget {
                remaining_steps: (f64::from(self.time_limit) * STEPS_PER_SECOND) as u64,
                deadline: Some(Instant::now() + Duration::from_secs_f32(self.time_limit)),
            },
            millions => Budget { remaining_steps: u64::from(millions) * 1_000_000, deadline: None },
        }
    }
}
