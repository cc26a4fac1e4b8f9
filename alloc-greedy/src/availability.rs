//! Which registers an interval may take, given the callee-saved registers in use and the extent of the frame.

use alloc_core::matrix::{Footprint, PointSet};
use alloc_core::{Assignment, IntervalId, RegSet, UsedCalleeSavedRegs};

use crate::query::IntervalQuery;

/// The function-wide restrictions on callee-saved registers.
#[derive(Default)]
pub(crate) struct RegisterAvailability {
    /// The callee-saved registers that the function saves so far.
    pub used_callee_saved: UsedCalleeSavedRegs,
    /// The points outside a shrink-wrapped frame, where no callee-saved register is available.
    pub outside_frame: PointSet,
    /// Whether an unused callee-saved register is withheld until it is shown to be profitable.
    withholds_unused: bool,
    /// Whether the eviction selector has declined an unused callee-saved register for the current interval. Such
    /// registers are then withheld from its split products too.
    pub is_first_use_declined: bool,
}

impl RegisterAvailability {
    pub fn reset(&mut self, assignment: &Assignment, withholds_unused: bool) {
        self.withholds_unused = withholds_unused;
        self.is_first_use_declined = false;
        self.used_callee_saved.reset(assignment.analyses.target, assignment.matrix.fixed_saves());
        self.outside_frame.clear();
    }

    /// Returns the registers in the order of `id` that need no additional save.
    #[inline]
    pub fn get_without_new_save(&mut self, assignment: &Assignment, id: IntervalId) -> RegSet {
        self.used_callee_saved.registers(assignment.analyses.target, assignment.intervals[id].class)
    }

    /// Returns the registers that `id` may take without a profitability check.
    #[inline]
    pub fn get_enabled(&mut self, assignment: &Assignment, id: IntervalId) -> RegSet {
        if self.withholds_unused || self.is_first_use_declined {
            self.get_without_new_save(assignment, id)
        } else {
            RegSet::ALL
        }
    }

    /// Returns all registers, less the callee-saved ones if the interval is live outside the frame.
    #[inline]
    fn get_allowed_by_frame(&self, assignment: &Assignment, footprint: &Footprint) -> RegSet {
        if self.outside_frame.intersects(footprint) {
            !assignment.order(footprint.interval()).callee_saved
        } else {
            RegSet::ALL
        }
    }

    /// Returns the registers that the interval's operands, the calls that it crosses and the frame permit.
    #[inline]
    pub fn get_usable(&self, assignment: &Assignment, footprint: &Footprint) -> RegSet {
        assignment.usable(footprint) & self.get_allowed_by_frame(assignment, footprint)
    }

    /// Returns the usable registers that no hard hint excludes.
    #[inline]
    pub fn get_candidates(&self, assignment: &Assignment, query: &IntervalQuery) -> RegSet {
        self.get_usable(assignment, query.footprint()) & query.hints().allowed()
    }

    /// Returns the enabled registers that the frame permits. A split product need not cross the interval's
    /// calls, so those do not count.
    pub fn get_enabled_for_products(&mut self, assignment: &Assignment, footprint: &Footprint) -> RegSet {
        self.get_enabled(assignment, footprint.interval()) & self.get_allowed_by_frame(assignment, footprint)
    }
}
