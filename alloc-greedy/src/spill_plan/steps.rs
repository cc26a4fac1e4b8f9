//! Collects the steps of one block, and keeps them few, since every sweep visits each.
//!
//! A constraint is dropped if an adjacent one implies it, as a call implies most of those around it. The accesses of
//! a value between two remaining constraints are merged, since nothing can evict it between them.

use alloc_core::Point;

use super::message::{Columns, MAX_COLUMNS};
use super::problem::{AFTER, Access, BEFORE, Constraint, Step};
use super::site::Site;

/// The number of registers that are available at a point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Capacity {
    /// Those that need no save.
    pub base: i32,
    /// The limit on those that do.
    pub max_saved: u8,
}

impl Capacity {
    pub const NONE: Self = Self { base: 0, max_saved: 0 };
}

#[derive(Clone, Copy, Debug)]
struct PendingConstraint {
    constraint: Constraint,
    /// The number of accesses before it in the block.
    position: usize,
    /// The columns that are accessed between the previous constraint and this one.
    accessed: Columns,
}

#[derive(Debug, Default)]
pub(super) struct StepList {
    /// The most callee-saved registers that any constraint so far could use.
    pub max_useful_saved: u8,
    site: Site,
    accesses: Vec<Access>,
    constraints: Vec<PendingConstraint>,
    /// The columns that are accessed after the last of `constraints`.
    accessed: Columns,
    /// The index of each column's last access among the finished steps.
    last_steps: Vec<usize>,
}

impl StepList {
    #[inline]
    pub fn begin_block(&mut self, site: &Site) {
        (self.site, self.accessed) = (*site, 0);
        self.last_steps.resize(MAX_COLUMNS, 0);
    }

    #[inline]
    pub fn add_access(&mut self, access: &Access) {
        self.accessed |= 1 << access.column;
        self.accesses.push(*access);
    }

    #[inline]
    pub fn add_constraint(&mut self, point: Point, members: Columns, capacity: Capacity) {
        let member_count = members.count_ones() as u8;
        let shortfall = i32::from(member_count) - capacity.base;
        if shortfall <= 0 {
            return;
        }
        // No callee-saved register is available outside the frame.
        let max_saved = if self.site.slot_penalty > 0.0 { 0 } else { capacity.max_saved };
        self.max_useful_saved = self.max_useful_saved.max(shortfall.min(max_saved.into()) as u8);
        let (base_capacity, store_cost) = (capacity.base, self.site.store_cost);
        let constraint =
            Constraint { members, point, base_capacity, max_saved, member_count, price: 0.0, store_cost };
        while let Some(last) = self.constraints.last() {
            if implies(&last.constraint, &constraint, self.accessed) {
                return;
            }
            if !implies(&constraint, &last.constraint, self.accessed) {
                break;
            }
            self.accessed |= last.accessed;
            self.constraints.pop();
        }
        let accessed = std::mem::take(&mut self.accessed);
        self.constraints.push(PendingConstraint { constraint, position: self.accesses.len(), accessed });
    }

    /// Moves the block's steps to `steps`. Returns the columns that they access.
    #[inline]
    pub fn finish_block(&mut self, steps: &mut Vec<Step>) -> Columns {
        let (mut start, mut all_columns) = (0, 0);
        for index in 0..=self.constraints.len() {
            let pending = self.constraints.get(index);
            let (end, mut columns) = (pending.map_or(self.accesses.len(), |pending| pending.position), 0);
            for access in &self.accesses[start..end] {
                let last = &mut self.last_steps[usize::from(access.column)];
                // A new value in the column has an access of its own, even if it is of the same virtual register.
                if (columns >> access.column & 1 != 0) & access.is_live[BEFORE]
                    && let Step::Access(earlier) = &mut steps[*last]
                {
                    earlier.append(access);
                } else {
                    (*last, columns) = (steps.len(), columns | 1 << access.column);
                    steps.push(Step::Access(*access));
                }
            }
            steps.extend(pending.map(|pending| Step::Constraint(pending.constraint)));
            (start, all_columns) = (end, all_columns | columns);
        }
        self.accesses.clear();
        self.constraints.clear();
        all_columns
    }
}

/// Whether meeting `stronger` meets `weaker`, if only the columns in `accessed` can change their state between them.
#[inline]
fn implies(stronger: &Constraint, weaker: &Constraint, accessed: Columns) -> bool {
    let uncovered = weaker.members & (accessed | !stronger.members);
    stronger.max_saved <= weaker.max_saved
        && stronger.base_capacity + uncovered.count_ones() as i32 <= weaker.base_capacity
        && (stronger.base_capacity >= 0 || uncovered == 0)
}

impl Access {
    /// Extends the access by the `next` one of the same value.
    #[inline]
    fn append(&mut self, next: &Access) {
        self.is_live[AFTER] = next.is_live[AFTER];
        self.writes |= next.writes;
        self.is_foldable &= next.is_foldable;
        self.span.end = next.span.end;
        self.costs.store = self.costs.store.max(next.costs.store);
        let in_register = self.costs.load + self.costs.store * f32::from(self.writes & self.is_live[AFTER]);
        let folded = self.costs.stay_in_memory + next.costs.stay_in_memory;
        self.is_foldable &= folded <= in_register;
        self.costs.stay_in_memory = if self.is_foldable { folded } else { in_register };
    }
}
