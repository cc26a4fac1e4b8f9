//! The limit on the search for one function.

use std::time::Instant;

/// Counts *steps*, each about as long as one multiply-add of a sparse matrix product. The steps that an
/// algorithm takes do not depend on the machine.
pub(super) struct Budget {
    pub remaining_steps: u64,
    pub deadline: Option<Instant>,
}

impl Budget {
    pub fn spend(&mut self, steps: u64) {
        self.remaining_steps = self.remaining_steps.saturating_sub(steps);
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining_steps == 0 || self.is_past_deadline()
    }

    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Calls `work` with `percentage` of the remaining steps, and deducts those that it takes.
    pub fn with_share<T>(&mut self, percentage: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let steps = self.remaining_steps / 100 * percentage;
        let mut share = Self { remaining_steps: steps, deadline: self.deadline };
        let result = work(&mut share);
        self.spend(steps - share.remaining_steps);
        result
    }
}
