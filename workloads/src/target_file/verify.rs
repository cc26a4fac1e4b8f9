//! Verification of the target invariants that allocators assume.

use alloc_core::target::ClassSpec;
use alloc_core::{PReg, RegSet, SubRegIdx, TargetSpec};
use hashbrown::HashSet;

use super::OffsetError;
use super::schema::File;

pub(super) type VerifyResult = Result<(), String>;

const MAX_PARTS: usize = 128;
const MAX_SPILL_SIZE: u32 = 1 << 16;

/// Verifies that the sub-register list of `reg` is transitively closed, has no duplicates and excludes `reg`.
pub(super) fn verify_nesting(spec: &TargetSpec, reg: PReg) -> VerifyResult {
    let name = |reg: PReg| &spec.registers[reg].name;
    let parts = &spec.registers[reg].sub_registers;
    if parts.len() > MAX_PARTS {
        return Err(format!("it has more than {MAX_PARTS} parts"));
    }
    for (position, &(index, part)) in parts.iter().enumerate() {
        if part == reg || index == SubRegIdx::WHOLE {
            return Err("it is a part of itself".into());
        }
        if parts[..position].iter().any(|&(_, earlier)| earlier == part) {
            return Err(format!("`{}` is a part of it twice", name(part)));
        }
        let unlisted = |&&(_, nested): &&_| parts.iter().all(|&(_, listed)| listed != nested);
        if let Some(&(_, nested)) = spec.registers[part].sub_registers.iter().find(unlisted) {
            return Err(format!(
                "`parts` must also list `{}`, which is a part of `{}`",
                name(nested),
                name(part)
            ));
        }
    }
    Ok(())
}

/// Verifies that the lane mask of each sub-register of `reg` covers exactly that sub-register's units.
pub(super) fn verify_lanes(spec: &TargetSpec, reg: PReg) -> VerifyResult {
    let register = &spec.registers[reg];
    for &(index, part) in &register.sub_registers {
        let (index, part) = (&spec.sub_reg_indices[index], &spec.registers[part]);
        for &(unit, lanes) in &register.units {
            let inside = part.units.iter().any(|&(part_unit, _)| part_unit == unit);
            if inside != index.lanes.intersects(lanes) {
                return Err(format!(
                    "the lanes of `{}` do not fit `{}`: two parts share a lane exactly when they overlap",
                    index.name, part.name
                ));
            }
        }
    }
    Ok(())
}

pub(super) fn verify_classes(spec: &TargetSpec, file: &File) -> Result<(), OffsetError> {
    for class in &spec.classes {
        let find_key = |class: &ClassSpec| file.classes.keys().find(|name| *name.as_ref() == class.name);
        let widest = class.widest.map(|widest| &spec.classes[widest]);
        let Some(key) = find_key(class).or_else(|| find_key(widest?)) else { continue };
        verify_class(spec, class)
            .and_then(|()| widest.map_or(Ok(()), |widest| verify_inflation(spec, class, widest)))
            .and_then(|()| if file.base.is_none() { verify_lane_partition(spec, class) } else { Ok(()) })
            .map_err(|cause| OffsetError::at(key, format!("class `{}`: {cause}", class.name)))?;
    }
    if !spec.has_locals && spec.classes.iter().all(|class| class.order.is_empty()) {
        return Err(OffsetError {
            offset: 0,
            message: "the target has no class that can be allocated".into(),
        });
    }
    Ok(())
}

fn verify_class(spec: &TargetSpec, class: &ClassSpec) -> VerifyResult {
    if let Some(non_member) = find_non_member(spec, &class.order, &class.members) {
        return Err(format!("`{non_member}` is in its order, but is not a member"));
    }
    if class.order.is_empty() {
        return Ok(());
    }
    if class.order.len() > RegSet::CAPACITY {
        return Err(format!("its order has more than {} registers", RegSet::CAPACITY));
    }
    if !(1..=MAX_SPILL_SIZE).contains(&class.spill_size) {
        return Err(format!("it needs a `spill-size` from 1 to {MAX_SPILL_SIZE} bytes, or `order = []`"));
    }
    if !class.spill_align.is_power_of_two() || class.spill_align > MAX_SPILL_SIZE {
        return Err(format!("`spill-align` must be a power of two, up to {MAX_SPILL_SIZE}"));
    }
    match class.cross_copy.map(|via| &spec.classes[via]) {
        Some(via)
            if via.order.is_empty() || via.cross_copy.is_some() || via.spill_size < class.spill_size =>
        {
            Err(format!(
                "its cross-copy class `{}` must be allocatable, as large, and have direct moves",
                via.name
            ))
        }
        _ => Ok(()),
    }
}

fn verify_inflation(spec: &TargetSpec, class: &ClassSpec, widest: &ClassSpec) -> VerifyResult {
    let name = &widest.name;
    if widest.widest.is_some() {
        return Err(format!("`{name}` is not the widest, as it has a `widest` of its own"));
    }
    if (class.spill_size, class.scalable) != (widest.spill_size, widest.scalable) {
        return Err(format!("its widest class `{name}` has another spill size"));
    }
    match find_non_member(spec, &class.members, &widest.members).or(find_non_member(
        spec,
        &class.order,
        &widest.order,
    )) {
        Some(non_member) => {
            Err(format!("its widest class `{name}` lacks `{non_member}`, as a member or in its order"))
        }
        None => Ok(()),
    }
}

/// Verifies that all allocatable members of `class` partition its lanes into units in the same way.
fn verify_lane_partition(spec: &TargetSpec, class: &ClassSpec) -> VerifyResult {
    let lanes = |reg: PReg| {
        spec.registers[reg].units.iter().map(|&(_, lanes)| lanes & class.lanes).collect::<HashSet<_>>()
    };
    let Some(&first) = class.order.first() else { return Ok(()) };
    match class
        .order
        .iter()
        .find(|&&reg| lanes(reg) != lanes(first) || lanes(reg).iter().any(|lanes| lanes.is_empty()))
    {
        Some(&mismatch) => Err(format!(
            "the parts of `{}` do not divide its lanes as the class does",
            spec.registers[mismatch].name
        )),
        None => Ok(()),
    }
}

/// Returns the name of a register in `regs` that is not in `set`.
fn find_non_member<'a>(spec: &'a TargetSpec, regs: &[PReg], set: &[PReg]) -> Option<&'a str> {
    let set: HashSet<_> = set.iter().collect();
    regs.iter().find(|reg| !set.contains(reg)).map(|&reg| spec.registers[reg].name.as_str())
}
