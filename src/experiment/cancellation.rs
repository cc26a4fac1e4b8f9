//! Stopping a run from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

/// A flag that all its clones share. Once it is set, a run starts no further input or allocation, and returns an
/// error when those in progress have ended.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Sets the flag.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn ensure_not_cancelled(&self) -> Result<()> {
        ensure!(!self.0.load(Ordering::Relaxed), "the run was cancelled");
        Ok(())
    }
}
