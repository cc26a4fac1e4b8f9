//! Coalescing: merges intervals into groups whose members are assigned the same register.
//!
//! A function is immutable, so coalescing does not rewrite operands as LLVM's `RegisterCoalescer` does.
//! [`IntervalGroups`] only records a partition of the intervals. When a group is assigned a register, the
//! copies between its members become identity copies, which the rewriter deletes. Each member remains an
//! interval that can be unassigned, split or spilled individually.
//!
//! A merge tests every pair of members for interference, so it takes time proportional to the product of
//! the group sizes. Only intervals of one class are merged, and only as whole registers: sub-register
//! copies are left to hints.

use hashbrown::HashMap;

use super::intervals::{CopyAffinity, CopyRelatedOperand, IntervalId, LiveIntervals};
use crate::target::{RegSet, SubRegIdx, Target};

impl LiveIntervals {
    /// The coalescing candidates of `id`: for each whole-register copy between it and another interval,
    /// that interval and the cost of the copy.
    pub fn iter_copy_related(&self, id: IntervalId) -> impl Iterator<Item = (IntervalId, f32)> {
        self.affinities(id).iter().filter_map(|affinity| match *affinity {
            CopyAffinity {
                sub: SubRegIdx::WHOLE,
                copy_related: CopyRelatedOperand::Virtual { sub: SubRegIdx::WHOLE, end, .. },
                cost,
                ..
            } => Some((self.interval_at(end), cost)),
            _ => None,
        })
    }
}

/// A group of at least two intervals.
#[derive(Clone, Debug)]
struct Group {
    members: Vec<IntervalId>,
    allowed: RegSet,
}

/// A partition of the intervals of one function into groups. Initially each interval is alone in its group.
///
/// A group is identified by any of its members; one member is its *representative*.
/// [`Assignment::assign_group`](crate::Assignment::assign_group) assigns a register to all members.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use alloc_core::analysis::IntervalGroups;
/// use alloc_core::intervals::LiveIntervals;
///
/// // %0 = def; %1 = def; %2 = COPY %0; use %1, %2
/// let mut intervals = LiveIntervals::default();
/// intervals.compute(&function, &alloc_core::Profile::new(&function));
/// let ids = Vec::from_iter(intervals.roots());
/// let mut groups = IntervalGroups::default();
/// assert!(groups.try_merge(function.target(), &intervals, ids[0], ids[2]));
/// assert!(!groups.try_merge(function.target(), &intervals, ids[0], ids[1]));
/// assert_eq!(groups.get_representative(ids[2]), ids[0]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct IntervalGroups {
    /// Has no entry for an interval that is its group's representative.
    representatives: HashMap<IntervalId, IntervalId>,
    /// Indexed by representative. Has no entry for a group of one interval.
    groups: HashMap<IntervalId, Group>,
}

impl IntervalGroups {
    /// The representative of the group of `id`.
    pub fn get_representative(&self, id: IntervalId) -> IntervalId {
        self.representatives.get(&id).copied().unwrap_or(id)
    }

    /// The members of the group of `id`, starting with the representative.
    pub fn iter_members(&self, id: IntervalId) -> impl Iterator<Item = IntervalId> {
        let group = self.get_group(id);
        group.into_iter().flat_map(|group| &group.members).copied().chain(group.is_none().then_some(id))
    }

    /// The registers that every member of the group of `id` allows, and in which no two members interfere.
    pub fn get_allowed(&self, intervals: &LiveIntervals, id: IntervalId) -> RegSet {
        self.get_group(id).map_or(intervals[id].allowed, |group| group.allowed)
    }

    fn get_group(&self, id: IntervalId) -> Option<&Group> {
        self.groups.get(&self.get_representative(id))
    }

    /// Merges the group of `b` into the group of `a`, whose representative is unchanged.
    ///
    /// Returns `false` and changes nothing if the two are already one group, if their classes differ, or if
    /// the merged group would have no [allowed](Self::get_allowed) register.
    pub fn try_merge(
        &mut self,
        target: &Target,
        intervals: &LiveIntervals,
        a: IntervalId,
        b: IntervalId,
    ) -> bool {
        let (a, b) = (self.get_representative(a), self.get_representative(b));
        if a == b || intervals[a].class != intervals[b].class {
            return false;
        }
        let order = target.order(intervals[a].class);
        let mut allowed = self.get_allowed(intervals, a) & self.get_allowed(intervals, b);
        for a_member in self.iter_members(a) {
            // Members that overlap can still share a register if different lanes of them are live.
            for b_member in self.iter_members(b).filter(|&b_member| intervals.overlaps(a_member, b_member)) {
                let fits = |reg| !intervals.interferes(target, (a_member, reg), (b_member, reg));
                allowed = allowed.iter().filter(|&index| fits(order.reg(index))).collect();
            }
            if allowed.is_empty() {
                return false;
            }
        }
        let added = self.groups.remove(&b).map_or_else(|| vec![b], |group| group.members);
        self.representatives.extend(added.iter().map(|&member| (member, a)));
        let group = self.groups.entry(a).or_insert_with(|| Group { members: vec![a], allowed });
        group.members.extend(added);
        group.allowed = allowed;
        true
    }
}
