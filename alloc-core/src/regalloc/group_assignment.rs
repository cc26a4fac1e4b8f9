//! Assigns one register to all members of a group of coalesced intervals.

use crate::analysis::IntervalGroups;
use crate::analysis::intervals::IntervalId;
use crate::regalloc::Assignment;
use crate::regalloc::matrix::Footprint;
use crate::target::{PReg, RegSet};

impl Assignment<'_> {
    /// The registers that can be assigned to the group of `id`: those that the group allows, and that are
    /// usable and free for every member. The set refers to [`order(id)`](Self::order).
    ///
    /// `footprint` is a scratch buffer.
    pub fn find_free_group_regs(
        &self,
        groups: &IntervalGroups,
        id: IntervalId,
        footprint: &mut Footprint,
    ) -> RegSet {
        let (target, order) = (self.analyses.target, self.order(id));
        groups.iter_members(id).fold(groups.get_allowed(self.intervals, id), |candidates, member| {
            footprint.load(self.intervals, member);
            let usable = candidates & self.usable(footprint);
            usable.iter().filter(|&index| self.matrix.is_free(target, footprint, order.reg(index))).collect()
        })
    }

    /// Assigns `reg` to every member of the group of `id`. No member may have a register, and `reg` must be
    /// one of the group's [free registers](Self::find_free_group_regs).
    pub fn assign_group(&mut self, groups: &IntervalGroups, id: IntervalId, reg: PReg) {
        groups.iter_members(id).for_each(|member| self.assign(member, reg));
    }

    /// Unassigns every member of the group of `id` that has a register.
    pub fn unassign_group(&mut self, groups: &IntervalGroups, id: IntervalId) {
        for member in groups.iter_members(id) {
            self.unassign(member);
        }
    }
}
