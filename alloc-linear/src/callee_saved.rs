//! The callee-saved registers that the function pays for.
//!
//! The first use of a callee-saved register costs a save and a restore, which is a decision about the whole
//! function. The [plan](crate::plan) adds the registers whose values together repay that. During the scan, the
//! cost of the spills that one more register would have avoided is accumulated, and a register is added when
//! that reaches a fraction of its cost: the break-even rule of online algorithms.
//!
//! A register that is marked as used is never unmarked, even if no value ends up in it.

use alloc_core::target::SaveSet;
use alloc_core::{Assignment, ClassId, PReg, RegSet, Target, UsedCalleeSavedRegs};

use crate::config::Config;

/// A register is added during the scan when the accumulated spill cost reaches this fraction of its cost. The
/// fraction is low because eviction costs are discounted by distance, and one shortage causes many evictions.
const BREAK_EVEN_FRACTION: f32 = 0.2;

#[derive(Debug, Default)]
pub(crate) struct CalleeSavedBudget {
    used: UsedCalleeSavedRegs,
    /// The cost of the spills, since a register was last added, that one more would have avoided.
    accumulated_spill_cost: f32,
    /// The cost charged for the first use of one register.
    pub save_cost: f32,
}

impl CalleeSavedBudget {
    pub fn reset(&mut self, assignment: &Assignment, config: &Config) {
        let target = assignment.analyses.target;
        let used = if config.price_callee_saved { assignment.matrix.fixed_saves() } else { SaveSet::ALL };
        self.used.reset(target, used);
        (self.accumulated_spill_cost, self.save_cost) = (0.0, target.costs().save + target.costs().restore);
    }

    /// Returns the registers of `class` that need no additional save.
    #[inline]
    pub fn get_zero_cost_regs(&mut self, target: &Target, class: ClassId) -> RegSet {
        self.used.registers(target, class)
    }

    /// Returns the saves that the first use of `reg` would add.
    pub fn find_new_saves(&self, target: &Target, reg: PReg) -> SaveSet {
        target.saves(reg) & !self.used.saves()
    }

    pub fn mark_used(&mut self, target: &Target, reg: PReg) {
        self.used.add(target.saves(reg));
        self.accumulated_spill_cost = 0.0;
    }

    /// Adds a `spill_cost` that one more register would avoid. Returns whether the total justifies one.
    pub fn accumulate_spill_cost(&mut self, spill_cost: f32) -> bool {
        self.accumulated_spill_cost += spill_cost;
        self.accumulated_spill_cost >= self.save_cost * BREAK_EVEN_FRACTION
    }
}
