//! Derivation of register units, class defaults and pressure sets from the sub-register structure.

use alloc_core::target::{ClassSpec, PressureSetSpec, SubRegIndexSpec};
use alloc_core::{LaneMask, PReg, PressureSetId, TargetSpec, Unit, ids};
use hashbrown::HashSet;

/// Creates sub-register index 0, which denotes the whole register.
pub(crate) fn create_whole_index() -> SubRegIndexSpec {
    SubRegIndexSpec { name: String::new(), lanes: LaneMask::ALL, bits: None }
}

/// Computes the units of the registers from `first` on. A leaf register gets a new unit, and any other gets
/// the units of its sub-registers. Each register must list its sub-registers transitively.
pub(crate) fn derive_units(spec: &mut TargetSpec, first: PReg) {
    let existing = spec.registers.iter().flat_map(|register| &register.units);
    let mut next = existing.map(|&(unit, _)| unit + 1).max().unwrap_or(Unit::new(0));
    let mut smallest_first: Vec<PReg> = ids(first..spec.registers.next_idx()).collect();
    smallest_first.sort_by_key(|&reg| spec.registers[reg].sub_registers.len());
    for reg in smallest_first {
        let mut units: Vec<(Unit, LaneMask)> = Vec::new();
        for &(index, part) in &spec.registers[reg].sub_registers {
            let lanes = spec.sub_reg_indices[index].lanes;
            for &(unit, _) in &spec.registers[part].units {
                match units.iter_mut().find(|(existing, _)| *existing == unit) {
                    Some((_, existing_lanes)) => *existing_lanes &= lanes,
                    None => units.push((unit, lanes)),
                }
            }
        }
        if units.is_empty() {
            units.push((next, LaneMask::ALL));
            next += 1;
        }
        spec.registers[reg].units = units;
    }
}

/// Creates a class whose allocation order is `members`, with default values for all other properties.
pub(crate) fn create_default_class(
    spec: &TargetSpec,
    name: String,
    members: Vec<PReg>,
    spill_size: u32,
) -> ClassSpec {
    let first = members.first().map(|&reg| &spec.registers[reg]);
    let parts = first.iter().flat_map(|register| &register.sub_registers);
    let lanes = parts.map(|&(index, _)| spec.sub_reg_indices[index].lanes).reduce(|a, b| a | b);
    let units = first.map_or(1, |register| register.units.len());
    ClassSpec {
        name,
        order: members.clone(),
        members,
        lanes: lanes.unwrap_or(LaneMask::single(0)),
        disjoint_parts: units > 1,
        spill_size,
        spill_align: 1 << spill_size.trailing_zeros().min(4),
        copy_cost: 1,
        pressure_weight: units as u16,
        ..ClassSpec::default()
    }
}

/// Adds a pressure set for each bank with allocatable registers. Its limit is the number of their units.
pub(crate) fn derive_pressure_sets(spec: &mut TargetSpec) {
    let reserved: HashSet<Unit> = spec.reserved.iter().flat_map(|&(reg, _)| iter_units(spec, reg)).collect();
    let mut banks = indexmap::IndexMap::<_, HashSet<Unit>>::new();
    for class in spec.classes.indices() {
        let Some(&first) = spec.classes[class].order.first() else { continue };
        let bank = banks.entry(spec.registers[first].bank);
        spec.classes[class].pressure_sets = vec![PressureSetId::new(bank.index())];
        let all = spec.classes[class].order.iter().flat_map(|&reg| iter_units(spec, reg));
        bank.or_default().extend(all.filter(|unit| !reserved.contains(unit)));
    }
    let sets = banks
        .iter()
        .map(|(bank, units)| PressureSetSpec { name: bank.to_string(), limit: units.len() as u16 });
    spec.pressure_sets = sets.collect();
}

fn iter_units(spec: &TargetSpec, reg: PReg) -> impl Iterator<Item = Unit> {
    spec.registers[reg].units.iter().map(|&(unit, _)| unit)
}
