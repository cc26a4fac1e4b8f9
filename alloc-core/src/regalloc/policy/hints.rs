//! The hint policy interface, and the list of hints that a policy fills.

use smallvec::SmallVec;

use crate::analysis::intervals::IntervalId;
use crate::regalloc::Assignment;
use crate::target::{OrderIndex, RegSet};

/// Computes the preferred registers of an interval.
pub trait HintPolicy: Send + Sync {
    /// Adds the hints of interval `id` to `hints`, which starts empty and limited to the interval's allowed registers.
    fn suggest(&self, assignment: &Assignment, id: IntervalId, hints: &mut Hints);
}

/// A preferred register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hint {
    /// The register's index in [`Assignment::order`].
    pub rank: OrderIndex,
    /// The cost saved by assigning this register.
    pub gain: f32,
}

/// An interval's hints: sorted by decreasing gain, without duplicates, and all among its allowed registers.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    list: SmallVec<Hint, 8>,
    allowed: RegSet,
}

impl Hints {
    /// Replaces the hints with those that `policy` computes for interval `id`.
    #[inline]
    pub fn load(&mut self, policy: &dyn HintPolicy, assignment: &Assignment, id: IntervalId) {
        self.clear(assignment.intervals[id].allowed);
        policy.suggest(assignment, id, self);
    }

    /// Removes all hints, and limits future ones to `allowed`.
    #[inline]
    pub fn clear(&mut self, allowed: RegSet) {
        self.list.clear();
        self.allowed = allowed;
    }

    /// Adds `gain` to the hint for the register at index `rank` of the allocation order. A register that is
    /// not allowed is ignored.
    #[inline]
    pub fn add(&mut self, rank: OrderIndex, gain: f32) {
        if !self.allowed.has(rank) {
            return;
        }
        let mut index = self.list.iter().position(|hint| hint.rank == rank).unwrap_or_else(|| {
            self.list.push(Hint { rank, gain: 0.0 });
            self.list.len() - 1
        });
        self.list[index].gain += gain;
        while index > 0 && self.list[index - 1].gain < self.list[index].gain {
            self.list.swap(index - 1, index);
            index -= 1;
        }
    }

    /// A hard hint: the interval is split or spilled rather than given a register outside `regs`. It
    /// is ignored if it would leave no register, and a minimal interval overrides it if it must.
    pub fn restrict(&mut self, regs: RegSet) {
        if self.allowed.intersects(regs) {
            self.allowed &= regs;
            self.list.retain(|hint| regs.has(hint.rank));
        }
    }

    /// The hints, by decreasing gain.
    #[inline]
    pub fn list(&self) -> &[Hint] {
        &self.list
    }

    /// The interval's allowed registers, minus those that hard hints exclude.
    #[inline]
    pub fn allowed(&self) -> RegSet {
        self.allowed
    }

    /// The gain of the register at index `rank` of the allocation order, or 0 if it is not hinted.
    #[inline]
    pub fn gain(&self, rank: OrderIndex) -> f32 {
        self.list.iter().find(|hint| hint.rank == rank).map_or(0.0, |hint| hint.gain)
    }
}
