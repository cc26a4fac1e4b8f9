//! Applies the register limit and the cost overrides to the targets of functions.

use std::sync::{Arc, Mutex};

use alloc_core::analysis::Narrowing;
use alloc_core::{Function, Target};
use anyhow::{Result, ensure};
use hashbrown::HashMap;

use super::Settings;

/// Derives targets according to `regs` and `cost` of its settings, and caches them.
pub struct TargetAdjuster<'a> {
    settings: &'a Settings,
    adjusted: Mutex<HashMap<AdjustmentKey, AdjustedTarget>>,
}

/// The original target's address, and the registers to remove from it.
type AdjustmentKey = (usize, Option<Narrowing>);

struct AdjustedTarget {
    /// Keeps the address in the key from being reused by another target.
    _original: Arc<Target>,
    target: Arc<Target>,
}

impl<'a> TargetAdjuster<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, adjusted: Mutex::default() }
    }

    /// Returns the function's adjusted target, or `None` if the settings adjust nothing.
    pub fn adjust_target(&self, function: &Function) -> Result<Option<Arc<Target>>> {
        if self.settings.regs.is_none() && self.settings.cost.is_none() {
            return Ok(None);
        }
        let original = function.target();
        ensure!(
            self.settings.regs.is_none() || !original.spec().has_locals,
            "{} has no registers to narrow",
            original.spec().name
        );
        let narrowing = self.settings.regs.map(|count| Narrowing::new(function, count as usize));
        let key = (Arc::as_ptr(original).addr(), narrowing);
        let mut adjusted_targets = self.adjusted.lock().expect("adjusting a target does not panic");
        if !adjusted_targets.contains_key(&key) {
            let mut spec =
                key.1.as_ref().map_or_else(|| original.spec().clone(), |narrowing| narrowing.apply(original));
            spec.costs = self.settings.apply_cost_overrides(&spec.costs)?;
            adjusted_targets.insert(
                key.clone(),
                AdjustedTarget { _original: original.clone(), target: Arc::new(Target::new(spec)) },
            );
        }
        Ok(Some(adjusted_targets[&key].target.clone()))
    }
}
