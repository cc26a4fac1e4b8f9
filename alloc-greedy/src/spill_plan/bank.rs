//! The register banks of a function, their capacity, and the values that compete for them.
//!
//! A bank's capacity is counted in the registers of one class. A value of another class weighs as many of those as
//! its register overlaps. Constraints to subclasses are ignored, so a plan need not be colorable.

use alloc_core::intervals::Segment;
use alloc_core::{
    Assignment, BankId, ClassId, IndexVec, InstId, IntervalId, MaskId, Point, RegSet, Target,
    UsedCalleeSavedRegs, reset_table,
};
use smallvec::SmallVec;

use super::steps::Capacity;
use crate::priority::crosses_call;

/// A class with fewer registers, such as one of pairs, is too coarse to count the capacity in.
const MIN_UNIT_CLASS_SIZE: usize = 8;

/// Within a block, an interval of fewer points is not worth spilling.
const MIN_LOCAL_SIZE: u32 = 16;

/// The classes of one bank that a function uses.
#[derive(Clone, Debug, Default)]
pub(super) struct Bank {
    id: BankId,
    /// The class in whose registers the capacity is counted.
    pub unit_class: ClassId,
    classes: SmallVec<ClassUse, 6>,
    /// The number of its registers that need no further save, and the number of those that are callee-saved.
    pub free_count: i32,
    pub saved_count: i32,
}

#[derive(Clone, Copy, Debug)]
struct ClassUse {
    class: ClassId,
    /// The total size of its intervals.
    size: u64,
    weight: i32,
    /// Its registers that need no further save.
    free: RegSet,
}

/// Replaces `banks` by those of the function.
pub(super) fn collect_banks(assignment: &Assignment, saved: &mut UsedCalleeSavedRegs, banks: &mut Vec<Bank>) {
    let (target, mut classes) = (assignment.analyses.target, SmallVec::<ClassUse, 8>::new());
    for interval in assignment.intervals.roots().map(|id| &assignment.intervals[id]) {
        match classes.iter_mut().find(|used| used.class == interval.class) {
            Some(used) => used.size += u64::from(interval.size),
            None => classes.push(ClassUse {
                class: interval.class,
                size: interval.size.into(),
                weight: 0,
                free: saved.registers(target, interval.class),
            }),
        }
    }
    classes.sort_by_key(|used| std::cmp::Reverse(used.size));
    banks.clear();
    for used in classes {
        let Some(&reg) = target.order(used.class).regs().first() else { continue };
        let id = target.register(reg).bank;
        match banks.iter_mut().find(|bank| bank.id == id) {
            Some(bank) => bank.classes.push(used),
            None => banks.push(Bank {
                id,
                unit_class: used.class,
                classes: SmallVec::from_iter([used]),
                ..Bank::default()
            }),
        }
    }
    for bank in banks {
        bank.select_unit_class(target);
        let free = saved.registers(target, bank.unit_class);
        bank.free_count = free.len() as i32;
        bank.saved_count = (free & target.order(bank.unit_class).callee_saved).len() as i32;
    }
}

/// Returns the number of registers of `unit_class` that the first register of `class` overlaps.
fn compute_weight(target: &Target, class: ClassId, unit_class: ClassId) -> i32 {
    let reg = target.order(class).reg(0);
    let overlapping = target.order(unit_class).regs().iter().filter(|&&unit| target.overlap(unit, reg));
    if class == unit_class { 1 } else { overlapping.count() as i32 }
}

impl Bank {
    /// Selects the most used class or, if that holds only parts of the registers of another common class, that one.
    fn select_unit_class(&mut self, target: &Target) {
        let is_large = |used: &&ClassUse| target.order(used.class).regs().len() >= MIN_UNIT_CLASS_SIZE;
        let first = *self.classes.iter().find(is_large).unwrap_or(&self.classes[0]);
        self.unit_class = first.class;
        for used in &mut self.classes {
            used.weight = compute_weight(target, used.class, first.class);
        }
        let is_whole = |used: &&ClassUse| {
            used.weight > 1
                && used.size * 4 >= first.size
                && compute_weight(target, first.class, used.class) == 1
        };
        if let Some(&ClassUse { class, .. }) = self.classes.iter().filter(is_large).find(is_whole) {
            self.unit_class = class;
            self.classes.iter_mut().for_each(|used| used.weight = compute_weight(target, used.class, class));
        }
    }

    /// The number of the bank's registers that a value of `class` occupies.
    #[inline]
    pub fn get_weight(&self, class: ClassId) -> i32 {
        self.classes.iter().find(|used| used.class == class).map_or(0, |used| used.weight)
    }

    /// The classes whose values occupy one register.
    pub fn iter_planned_classes(&self) -> impl Iterator<Item = ClassId> {
        self.classes.iter().filter(|used| used.weight == 1).map(|used| used.class)
    }

    /// Whether every value of the bank occupies one register.
    pub fn is_uniform(&self) -> bool {
        self.classes.iter().all(|used| used.weight == 1)
    }

    /// Returns the number of registers that hold a value across `call`, whose mask is `mask`.
    pub fn count_preserved(&self, assignment: &Assignment, call: InstId, mask: MaskId) -> Capacity {
        let target = assignment.analyses.target;
        let count = |used: &ClassUse| {
            let (order, preserved) = (target.order(used.class), target.order(used.class).preserved(mask));
            // A mask may preserve the link register, which the call itself defines.
            let is_free =
                |&index: &usize| assignment.matrix.is_free_at(target, order.reg(index), call.late());
            let base = (preserved & used.free).iter().filter(is_free).count() as i32;
            Capacity { base, max_saved: (preserved & !used.free).len() as u8 }
        };
        self.classes.iter().filter(|used| used.weight == 1).map(count).max().unwrap_or_default()
    }
}

/// The demand for one bank's registers before any spilling.
#[derive(Debug, Default)]
pub(super) struct BankPressure {
    /// At each point: the weight of the live values and fixed registers, less [`Bank::free_count`].
    pub excess: IndexVec<Point, i32>,
    pub max_excess: i32,
    /// The values that are live across a call, or at a point with an excess, each with whether it is the former.
    pub contested: Vec<(IntervalId, bool)>,
}

impl BankPressure {
    #[inline(never)]
    pub fn compute(&mut self, assignment: &Assignment, bank: &Bank) {
        let (target, intervals) = (assignment.analyses.target, &*assignment.intervals);
        // Record the change at each point, and then sum the changes.
        reset_table(&mut self.excess, assignment.analyses.function.end().index() + 1, 0);
        self.contested.clear();
        for id in intervals.roots() {
            let weight = bank.get_weight(intervals[id].class);
            if weight > 0 {
                for segment in intervals.segments(id) {
                    self.excess[segment.start] += weight;
                    self.excess[segment.end] -= weight;
                }
                self.contested.extend((weight == 1 && intervals[id].size > 2).then_some((id, false)));
            }
        }
        for &reg in target.order(bank.unit_class).regs() {
            assignment.matrix.visit_fixed_points(target, reg, |point| {
                self.excess[point] += 1;
                self.excess[point + 1] -= 1;
            });
        }
        let (mut excess, mut max_excess) = (-bank.free_count, i32::MIN);
        for change in &mut self.excess {
            excess += *change;
            (*change, max_excess) = (excess, max_excess.max(excess));
        }
        self.max_excess = max_excess;

        self.contested.retain_mut(|(id, is_across_call)| {
            *is_across_call = crosses_call(assignment, *id);
            let has_excess =
                |segment: &Segment| self.excess[segment.start..segment.end].iter().any(|&excess| excess > 0);
            *is_across_call
                || max_excess > 0
                    && (intervals[*id].size >= MIN_LOCAL_SIZE || !assignment.is_local(*id))
                    && intervals.segments(*id).iter().any(has_excess)
        });
    }

    /// Subtracts the intervals `ids`, each of weight 1, from the excess.
    pub fn remove_values(&mut self, assignment: &Assignment, ids: &[IntervalId]) {
        if ids.is_empty() {
            return;
        }
        let mut changes = IndexVec::<Point, i32>::from_vec(vec![0; self.excess.len()]);
        for segment in ids.iter().flat_map(|&id| assignment.intervals.segments(id)) {
            changes[segment.start] += 1;
            changes[segment.end] -= 1;
        }
        let mut removed = 0;
        for (excess, change) in self.excess.iter_mut().zip(changes) {
            removed += change;
            *excess -= removed;
        }
    }

    /// Whether no value needs a spill slot or another callee-saved register.
    pub fn is_sufficient(&self) -> bool {
        self.contested.is_empty() && self.max_excess <= 0
    }
}
