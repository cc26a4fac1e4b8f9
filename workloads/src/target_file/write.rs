//! The target file writer. It omits everything that the reader derives.

use alloc_core::target::ClassSpec;
use alloc_core::{ClassId, LaneMask, PReg, SubRegIdx, TargetSpec};
use hashbrown::HashSet;
use serde::Serialize;
use toml::{Spanned, Value};

use super::schema::{self, Name};
use super::{VERSION, derive};
use ralab_llvm::Release;
use ralab_llvm::targets::{NAMES, get_isa};

/// Formats `spec` as TOML. A target that extends a built-in one is written as its differences from that.
pub fn write(spec: &TargetSpec) -> String {
    // A renamed target may extend any machine.
    let is_renamed = !NAMES.contains(&spec.name.as_str());
    let names = NAMES.into_iter().filter(|&name| is_renamed || name == spec.name);
    let mut isas =
        names.flat_map(|name| Release::ALL.into_iter().filter_map(move |release| get_isa(name, release)));
    let builtin = isas.find(|isa| extends(spec, isa.default_target().spec()));
    let empty_spec = TargetSpec::default();
    let base = builtin.map_or(&empty_spec, |isa| isa.default_target().spec());
    let mut writer = Writer { spec, base, out: String::new() };
    writer.write_entry("version", Some(VERSION));
    writer.write_entry("base", builtin.map(|isa| isa.name()));
    writer.write_entry("name", (is_renamed || builtin.is_none()).then_some(&spec.name));
    let release = builtin.and_then(|isa| get_if_changed(&isa.release(), &Release::default()));
    writer.write_entry("llvm-release", release.map(Release::major));
    writer.write_entry("tracks-lanes", get_if_changed(&spec.tracks_lanes, &base.tracks_lanes));
    writer.write_entry(
        "allows-leaf-spills-without-saves",
        get_if_changed(&spec.allows_leaf_spills_without_saves, &base.allows_leaf_spills_without_saves),
    );
    writer.write_entry(
        "callee-saved",
        get_if_changed(&spec.callee_saved, &base.callee_saved).map(|regs| writer.get_register_names(&regs)),
    );
    let unreserved: Vec<PReg> = diff_reserved(base, spec).map(|&(reg, _)| reg).collect();
    writer.write_entry(
        "unreserved",
        get_if_changed(&unreserved, &vec![]).map(|regs| writer.get_register_names(&regs)),
    );
    writer.write_tables();
    writer.out
}

/// Whether `spec` preserves the numbering of `base`. The same machine in another LLVM release may not.
fn extends(spec: &TargetSpec, base: &TargetSpec) -> bool {
    fn has_prefix<T>(items: &[T], prefix: &[T], is_same: impl Fn(&T, &T) -> bool) -> bool {
        items.len() >= prefix.len() && items.iter().zip(prefix).all(|(a, b)| is_same(a, b))
    }
    has_prefix(&spec.registers.raw, &base.registers.raw, |a, b| a.name == b.name && a.units == b.units)
        && has_prefix(&spec.sub_reg_indices.raw, &base.sub_reg_indices.raw, |a, b| a.name == b.name)
        && has_prefix(&spec.classes.raw, &base.classes.raw, |a, b| a.name == b.name)
        && has_prefix(&spec.call_masks.raw, &base.call_masks.raw, |a, b| a.name == b.name)
}

/// Lists the reserved registers of `a` that `b` does not reserve, without duplicates.
fn diff_reserved<'a>(a: &'a TargetSpec, b: &TargetSpec) -> impl Iterator<Item = &'a (PReg, String)> {
    let mut seen: HashSet<PReg> = b.reserved.iter().map(|&(reg, _)| reg).collect();
    a.reserved.iter().filter(move |(reg, _)| seen.insert(*reg))
}

fn get_if_changed<T: Clone + PartialEq>(value: &T, default: &T) -> Option<T> {
    (value != default).then(|| value.clone())
}

fn create_name(text: &str) -> Name {
    Spanned::new(0..0, text.into())
}

fn list_lanes(lanes: LaneMask) -> Vec<u8> {
    lanes.iter().map(|lane| lane as u8).collect()
}

struct Writer<'a> {
    spec: &'a TargetSpec,
    base: &'a TargetSpec,
    out: String,
}

impl Writer<'_> {
    /// Writes `value`, if any, on one line. The `toml` serializer would give each register its own section.
    fn write_entry(&mut self, key: &str, value: Option<impl Serialize>) {
        let Some(value) = value else { return };
        let value = Value::try_from(value).expect("target properties are TOML values");
        self.out += &format!("{} = {value}\n", toml_writer::ToTomlKey::to_toml_key(key));
    }

    fn write_table<T: Serialize>(&mut self, title: &str, entries: Vec<(impl AsRef<str>, T)>) {
        if !entries.is_empty() {
            self.out += &format!("\n[{title}]\n");
        }
        entries.into_iter().for_each(|(key, value)| self.write_entry(key.as_ref(), Some(value)));
    }

    fn write_tables(&mut self) {
        let (spec, base) = (self.spec, self.base);
        let indices =
            diff_entries(&spec.sub_reg_indices.raw, &base.sub_reg_indices.raw).filter(|&(id, _)| id > 0);
        let indices = indices.map(|(_, index)| {
            (&index.name, schema::SubRegister { lanes: list_lanes(index.lanes), bits: index.bits })
        });
        self.write_table("sub-registers", indices.collect());

        let registers = diff_entries(&spec.registers.raw, &base.registers.raw);
        self.write_table(
            "registers",
            registers.map(|(id, reg)| (&reg.name, self.describe_register(PReg::new(id)))).collect(),
        );
        let classes = diff_entries(&spec.classes.raw, &base.classes.raw);
        self.write_table(
            "classes",
            classes.map(|(id, class)| (&class.name, self.describe_class(ClassId::new(id)))).collect(),
        );
        let masks = diff_entries(&spec.call_masks.raw, &base.call_masks.raw);
        self.write_table(
            "call-masks",
            masks.map(|(_, mask)| (&mask.name, self.get_register_names(&mask.preserved))).collect(),
        );
        let sets = diff_entries(&spec.pressure_sets.raw, &base.pressure_sets.raw);
        let sets = sets.filter(|_| !self.has_derived_pressure_sets()).map(|(_, set)| (&set.name, set.limit));
        self.write_table("pressure-sets", sets.collect());
        // A register with only some parts reserved, such as a tuple with the frame pointer, is reserved because of
        // those parts. Writing it would reserve the others too.
        let listed: HashSet<PReg> = spec.reserved.iter().map(|&(reg, _)| reg).collect();
        let is_partly_reserved = |reg: PReg| {
            let mut parts = spec.registers[reg].sub_registers.iter().map(|(_, part)| listed.contains(part));
            parts.clone().any(|is_listed| is_listed) && parts.any(|is_listed| !is_listed)
        };
        let added = || diff_reserved(spec, base).filter(|&&(reg, _)| !is_partly_reserved(reg));
        let parts = added().flat_map(|&(reg, _)| &spec.registers[reg].sub_registers);
        let implied: HashSet<PReg> = parts.map(|&(_, part)| part).collect();
        let reserved = added().filter(|(reg, _)| !implied.contains(reg));
        self.write_table(
            "reserved",
            reserved.map(|(reg, reason)| (&spec.registers[*reg].name, reason)).collect(),
        );
        if spec.costs != base.costs {
            self.out += "\n[costs]\n";
            self.out
                .extend(schema::list_costs(&spec.costs).map(|(name, cost)| format!("{name} = {cost:?}\n")));
        }
    }

    fn has_derived_pressure_sets(&self) -> bool {
        self.base.pressure_sets.is_empty() && {
            let mut derived = self.spec.clone();
            derive::derive_pressure_sets(&mut derived);
            derived == *self.spec
        }
    }

    fn get_register_names(&self, regs: &[PReg]) -> Vec<Name> {
        regs.iter().map(|&reg| create_name(&self.spec.registers[reg].name)).collect()
    }

    fn describe_register(&self, reg: PReg) -> schema::Register {
        let (spec, new) = (self.spec, &self.spec.registers[reg]);
        let old = self.base.registers.get(reg).cloned().unwrap_or_default();
        let part = |(index, part): (SubRegIdx, PReg)| {
            (create_name(&spec.sub_reg_indices[index].name), create_name(&spec.registers[part].name))
        };
        schema::Register {
            parts: get_if_changed(&new.sub_registers, &old.sub_registers)
                .map(|parts| parts.into_iter().map(part).collect()),
            bank: get_if_changed(&new.bank, &old.bank).map(|bank| bank.raw() as u8),
            cost_per_use: get_if_changed(&new.cost_per_use, &old.cost_per_use),
            constant: get_if_changed(&new.constant, &old.constant),
        }
    }

    fn describe_class(&self, id: ClassId) -> schema::Class {
        let (spec, new) = (self.spec, &self.spec.classes[id]);
        let mut old = self.base.classes.get(id).cloned().unwrap_or_else(|| ClassSpec {
            members: Vec::new(),
            spill_size: 0,
            ..derive::create_default_class(spec, String::new(), new.members.clone(), new.spill_size)
        });
        if self.has_derived_pressure_sets() {
            old.pressure_sets.clone_from(&new.pressure_sets);
        }
        let is_new = id >= self.base.classes.next_idx();
        let class_name = |class: Option<ClassId>| create_name(&spec.classes[class.unwrap_or(id)].name);
        schema::Class {
            members: (is_new || new.members != old.members).then(|| self.get_register_names(&new.members)),
            order: get_if_changed(&new.order, &old.order).map(|regs| self.get_register_names(&regs)),
            spill_size: get_if_changed(&new.spill_size, &old.spill_size),
            spill_align: get_if_changed(&new.spill_align, &old.spill_align),
            scalable: get_if_changed(&new.scalable, &old.scalable),
            lanes: get_if_changed(&new.lanes, &old.lanes).map(list_lanes),
            disjoint_parts: get_if_changed(&new.disjoint_parts, &old.disjoint_parts),
            copy_cost: get_if_changed(&new.copy_cost, &old.copy_cost),
            cross_copy: get_if_changed(&new.cross_copy, &old.cross_copy).map(class_name),
            widest: get_if_changed(&new.widest, &old.widest).map(class_name),
            priority: get_if_changed(&new.priority, &old.priority),
            global_priority: get_if_changed(&new.global_priority, &old.global_priority),
            pressure_weight: get_if_changed(&new.pressure_weight, &old.pressure_weight),
            pressure_sets: get_if_changed(&new.pressure_sets, &old.pressure_sets)
                .map(|sets| sets.iter().map(|&set| create_name(&spec.pressure_sets[set].name)).collect()),
        }
    }
}

/// Lists the entries that are missing from `base` or differ from it, with their indices.
fn diff_entries<'a, T: PartialEq>(entries: &'a [T], base: &'a [T]) -> impl Iterator<Item = (usize, &'a T)> {
    entries.iter().enumerate().filter(|&(index, entry)| base.get(index) != Some(entry))
}
