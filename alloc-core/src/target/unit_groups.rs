//! Merges register units into unit groups, the rows of the live register matrix.
//!
//! Targets have many units that never decide whether two allocatable registers alias, such as the upper half
//! of `eax`. A unit joins the group of another if every allocatable register that contains the first also
//! contains the second. Two allocatable registers then share a group exactly if they share a unit, and most
//! registers occupy one or two rows. Units of no allocatable register have no group, so use
//! [`Target::overlap`] for reserved registers and flags.

use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::{LaneMask, Target, TargetSpec};
use crate::target::{PReg, Unit, UnitGroup};

pub(super) type UnitGroupList = SmallVec<(UnitGroup, LaneMask), 2>;

/// A register's first and last unit group. Few registers have more than two, so most are visited without a
/// loop whose trip count is hard to predict.
#[derive(Clone, Copy, Debug)]
pub(super) struct UnitGroupBounds {
    first: UnitGroup,
    last: UnitGroup,
    count: u16,
}

impl UnitGroupBounds {
    pub(super) fn new(groups: &UnitGroupList) -> Self {
        let get_group = |entry: Option<&(UnitGroup, _)>| entry.map_or(UnitGroup::new(0), |&(group, _)| group);
        Self { first: get_group(groups.first()), last: get_group(groups.last()), count: groups.len() as u16 }
    }
}

impl Target {
    /// Whether `reg` overlaps any allocatable register.
    #[inline]
    pub fn has_unit_groups(&self, reg: PReg) -> bool {
        self.unit_group_ends[reg].count > 0
    }

    /// Visits each unit group of `reg`, some of them twice. `reg` must [have unit
    /// groups](Self::has_unit_groups).
    #[inline(always)]
    pub fn for_each_unit_group(&self, reg: PReg, mut visit: impl FnMut(UnitGroup)) {
        let UnitGroupBounds { first, last, count } = self.unit_group_ends[reg];
        visit(first);
        visit(last);
        if count > 2 {
            self.unit_groups(reg).iter().for_each(|&(group, _)| visit(group));
        }
    }

    /// The bitwise OR of `get_row` over the unit groups of `reg`, which must have at least one.
    #[inline(always)]
    pub fn union_unit_group_rows(&self, reg: PReg, get_row: impl Fn(UnitGroup) -> u64) -> u64 {
        let mut union = 0;
        self.for_each_unit_group(reg, |group| union |= get_row(group));
        union
    }
}

/// Returns the unit groups of each register, and the number of groups.
pub(super) fn compute_unit_groups(
    spec: &TargetSpec,
    reserved: &IndexVec<PReg, bool>,
    unit_count: usize,
) -> (IndexVec<PReg, UnitGroupList>, usize) {
    let mut allocatable = index_vec![false; spec.registers.len()];
    for &reg in spec.classes.iter().flat_map(|class| &class.order) {
        allocatable[reg] = !reserved[reg];
    }

    // For each unit: how many allocatable registers contain it, and the units that all of those contain.
    let mut register_counts: IndexVec<Unit, u32> = index_vec![0; unit_count];
    let mut implied_units: IndexVec<Unit, SmallVec<Unit, 8>> = index_vec![SmallVec::new(); unit_count];
    for (_, register) in spec.registers.iter_enumerated().filter(|&(reg, _)| allocatable[reg]) {
        let units = || register.units.iter().map(|&(unit, _)| unit);
        for unit in units() {
            if register_counts[unit] == 0 {
                implied_units[unit].extend(units());
            } else {
                implied_units[unit].retain(|implied| units().any(|other| other == *implied));
            }
            register_counts[unit] += 1;
        }
    }

    let mut count = 0;
    let mut group_by_representative: IndexVec<Unit, Option<UnitGroup>> = index_vec![None; unit_count];
    let mut get_unit_group = |unit: Unit| {
        let &representative =
            implied_units[unit].iter().max_by_key(|&&other| (register_counts[other], other))?;
        Some(*group_by_representative[representative].get_or_insert_with(|| {
            count += 1;
            UnitGroup::new(count - 1)
        }))
    };
    let groups = spec.registers.iter().map(|register| {
        let mut groups = UnitGroupList::new();
        for &(unit, lanes) in &register.units {
            let Some(group) = get_unit_group(unit) else { continue };
            match groups.iter_mut().find(|(existing, _)| *existing == group) {
                Some((_, existing_lanes)) => *existing_lanes |= lanes,
                None => groups.push((group, lanes)),
            }
        }
        groups
    });
    (groups.collect(), count)
}
