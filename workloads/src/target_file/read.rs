//! The target file reader. It applies the file's entries to a built-in base target, or to an empty one.

use std::marker::PhantomData;

use alloc_core::target::{CallMaskSpec, PressureSetSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{BankId, ClassId, IndexVec, LaneMask, PReg, PressureSetId, SubRegIdx, TargetSpec};
use hashbrown::HashSet;
use indexmap::IndexSet;
use oxc_index::Idx;

use super::schema::{self, File, Header, Name, Table};
use super::{MAX_ENTRIES, OffsetError, VERSION, derive, verify};
use crate::syntax_error::format_unknown_name;
use ralab_llvm::Release;

type Result<T> = std::result::Result<T, OffsetError>;

pub(super) fn read_target(text: &str) -> Result<TargetSpec> {
    match from_toml::<Header>(text)?.version {
        Some(version) if (1..=VERSION).contains(version.as_ref()) => {}
        Some(version) => {
            let message = format!("this is version {version} of the format; ralab reads up to {VERSION}");
            return Err(OffsetError::at(&version, message));
        }
        None => {
            return Err(OffsetError {
                offset: 0,
                message: format!("a target file starts with `version = {VERSION}`"),
            });
        }
    }
    let file: File = from_toml(text)?;
    let mut reader = Reader::new(&file)?;
    reader.read_sub_registers(&file)?;
    reader.read_registers(&file)?;
    for (name, class) in &file.classes {
        reader.read_class(name, class)?;
    }
    reader.read_convention(&file)?;
    reader.read_pressure_sets(&file)?;
    verify::verify_classes(&reader.spec, &file)?;
    Ok(reader.spec)
}

fn from_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| OffsetError {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().into(),
    })
}

/// The names of one kind of entity: those of the base target, followed by the new ones.
struct NameTable<I> {
    kind: &'static str,
    names: IndexSet<String>,
    index: PhantomData<I>,
}

impl<I: Idx> NameTable<I> {
    fn new<'a, T>(
        kind: &'static str,
        base: impl Iterator<Item = &'a String>,
        table: &Table<T>,
    ) -> Result<Self> {
        let mut names: IndexSet<String> = base.cloned().collect();
        for name in table.keys() {
            let is_valid_char = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
            if names.insert(name.to_string())
                && (name.as_ref().is_empty() || !name.as_ref().chars().all(is_valid_char))
            {
                return Err(OffsetError::at(
                    name,
                    format!("a {kind}'s name is made of letters, digits and `_-.`"),
                ));
            }
            if names.len() > MAX_ENTRIES {
                return Err(OffsetError::at(
                    name,
                    format!("{kind} `{name}` exceeds the limit of {MAX_ENTRIES} entries"),
                ));
            }
        }
        Ok(Self { kind, names, index: PhantomData })
    }

    fn find(&self, name: &Name) -> Result<I> {
        self.names.get_index_of(name.as_ref()).map(I::from_usize).ok_or_else(|| {
            OffsetError::at(
                name,
                format_unknown_name(self.kind, name.as_ref(), self.names.iter().map(String::as_str)),
            )
        })
    }

    fn find_all(&self, names: &[Name]) -> Result<Vec<I>> {
        let mut seen = HashSet::new();
        let find = |name| match seen.insert(name) {
            true => self.find(name),
            false => Err(OffsetError::at(name, format!("{} `{name}` is listed twice", self.kind))),
        };
        names.iter().map(find).collect()
    }

    /// Replaces or appends the entry called `name`. New entries must be stored in the table's order.
    fn store<T>(&self, entries: &mut IndexVec<I, T>, name: &Name, entry: T) -> Result<()> {
        match entries.get_mut(self.find(name)?) {
            Some(old) => *old = entry,
            None => _ = entries.push(entry),
        }
        Ok(())
    }
}

struct Reader {
    spec: TargetSpec,
    indices: NameTable<SubRegIdx>,
    registers: NameTable<PReg>,
    classes: NameTable<ClassId>,
    pressure_sets: NameTable<PressureSetId>,
}

impl Reader {
    fn new(file: &File) -> Result<Self> {
        let release = match &file.llvm_release {
            Some(major) if file.base.is_none() => {
                return Err(OffsetError::at(major, "`llvm-release` needs a `base`".to_owned()));
            }
            Some(major) => Release::from_major(*major.as_ref())
                .map_err(|reason| OffsetError::at(major, reason.to_string()))?,
            None => Release::default(),
        };
        let mut spec = match &file.base {
            Some(base) => ralab_llvm::targets::get_isa(base.as_ref(), release)
                .ok_or_else(|| OffsetError::at(base, format!("`{base}` is not a built-in target")))?
                .default_target()
                .spec()
                .clone(),
            None => TargetSpec {
                name: "custom".into(),
                sub_reg_indices: [derive::create_whole_index()].into_iter().collect(),
                ..TargetSpec::default()
            },
        };
        override_field(&mut spec.name, file.name.clone());
        override_field(&mut spec.tracks_lanes, file.tracks_lanes);
        override_field(&mut spec.allows_leaf_spills_without_saves, file.allows_leaf_spills_without_saves);
        if let Some(costs) = &file.costs {
            spec.costs = *costs.as_ref();
            if let Some((name, _)) =
                schema::list_costs(&spec.costs).find(|(_, cost)| !(0.0..=1e6).contains(cost))
            {
                return Err(OffsetError::at(costs, format!("cost `{name}` must be from 0 to 1000000")));
            }
        }
        let indices = spec.sub_reg_indices.iter().map(|index| &index.name);
        let sets = spec.pressure_sets.iter().map(|set| &set.name);
        Ok(Self {
            indices: NameTable::new("sub-register index", indices, &file.sub_registers)?,
            registers: NameTable::new(
                "register",
                spec.registers.iter().map(|reg| &reg.name),
                &file.registers,
            )?,
            classes: NameTable::new("class", spec.classes.iter().map(|class| &class.name), &file.classes)?,
            pressure_sets: NameTable::new("pressure set", sets, &file.pressure_sets)?,
            spec,
        })
    }

    fn read_sub_registers(&mut self, file: &File) -> Result<()> {
        for (name, index) in &file.sub_registers {
            let lanes = parse_lane_mask(name, &index.lanes)?;
            let id = self.indices.find(name)?;
            if id == SubRegIdx::WHOLE
                || self.spec.sub_reg_indices.get(id).is_some_and(|old| old.lanes != lanes)
            {
                return Err(OffsetError::at(name, format!("the lanes of the base's `{name}` cannot change")));
            }
            let index = SubRegIndexSpec { name: name.to_string(), lanes, bits: index.bits };
            self.indices.store(&mut self.spec.sub_reg_indices, name, index)?;
        }
        Ok(())
    }

    fn read_registers(&mut self, file: &File) -> Result<()> {
        let first_new = self.spec.registers.next_idx();
        for (name, entry) in &file.registers {
            let old = self.spec.registers.get(self.registers.find(name)?).cloned();
            if old.is_some() && entry.parts.is_some() {
                return Err(OffsetError::at(name, format!("the parts of the base's `{name}` cannot change")));
            }
            let mut register =
                old.unwrap_or_else(|| RegisterSpec { name: name.to_string(), ..Default::default() });
            for (index, part) in entry.parts.iter().flatten() {
                register.sub_registers.push((self.indices.find(index)?, self.registers.find(part)?));
            }
            override_field(&mut register.bank, entry.bank.map(|bank| BankId::new(bank.into())));
            override_field(&mut register.cost_per_use, entry.cost_per_use);
            override_field(&mut register.constant, entry.constant);
            self.registers.store(&mut self.spec.registers, name, register)?;
        }
        self.verify_new_registers(file, verify::verify_nesting)?;
        derive::derive_units(&mut self.spec, first_new);
        self.verify_new_registers(file, verify::verify_lanes)
    }

    fn verify_new_registers(
        &self,
        file: &File,
        verify: fn(&TargetSpec, PReg) -> verify::VerifyResult,
    ) -> Result<()> {
        for (name, _) in file.registers.iter().filter(|(_, register)| register.parts.is_some()) {
            verify(&self.spec, self.registers.find(name)?)
                .map_err(|cause| OffsetError::at(name, format!("register `{name}`: {cause}")))?;
        }
        Ok(())
    }

    fn read_class(&mut self, name: &Name, entry: &schema::Class) -> Result<()> {
        let id = self.classes.find(name)?;
        let registers = |names: &Option<Vec<Name>>| {
            names.as_ref().map(|names| self.registers.find_all(names)).transpose()
        };
        let members = registers(&entry.members)?;
        let mut class = match self.spec.classes.get(id) {
            Some(old) => old.clone(),
            None => {
                let members = members
                    .clone()
                    .ok_or_else(|| OffsetError::at(name, format!("class `{name}` needs `members`")))?;
                derive::create_default_class(
                    &self.spec,
                    name.to_string(),
                    members,
                    entry.spill_size.unwrap_or(0),
                )
            }
        };
        let other_class = |name: &Option<Name>| {
            name.as_ref()
                .map(|name| Ok(Some(self.classes.find(name)?).filter(|&other| other != id)))
                .transpose()
        };
        let sets = entry.pressure_sets.as_ref().map(|names| self.pressure_sets.find_all(names));
        override_field(&mut class.members, members);
        override_field(&mut class.order, registers(&entry.order)?);
        override_field(
            &mut class.lanes,
            entry.lanes.as_ref().map(|lanes| parse_lane_mask(name, lanes)).transpose()?,
        );
        override_field(&mut class.disjoint_parts, entry.disjoint_parts);
        override_field(&mut class.spill_size, entry.spill_size);
        override_field(&mut class.spill_align, entry.spill_align);
        override_field(&mut class.scalable, entry.scalable);
        override_field(&mut class.copy_cost, entry.copy_cost);
        override_field(&mut class.cross_copy, other_class(&entry.cross_copy)?);
        override_field(&mut class.widest, other_class(&entry.widest)?);
        override_field(&mut class.priority, entry.priority);
        override_field(&mut class.global_priority, entry.global_priority);
        override_field(&mut class.pressure_weight, entry.pressure_weight);
        override_field(&mut class.pressure_sets, sets.transpose()?);
        self.classes.store(&mut self.spec.classes, name, class)
    }

    fn read_convention(&mut self, file: &File) -> Result<()> {
        let masks = NameTable::new(
            "call mask",
            self.spec.call_masks.iter().map(|mask| &mask.name),
            &file.call_masks,
        )?;
        for (name, listed) in &file.call_masks {
            let preserved = add_sub_registers(&self.spec, self.registers.find_all(listed)?);
            masks.store(
                &mut self.spec.call_masks,
                name,
                CallMaskSpec { name: name.to_string(), preserved },
            )?;
        }
        if let Some(saved) = &file.callee_saved {
            let limit = alloc_core::target::SaveSet::CAPACITY;
            if let Some(extra) = saved.get(limit) {
                return Err(OffsetError::at(
                    extra,
                    format!("a target has at most {limit} callee-saved registers"),
                ));
            }
            self.spec.callee_saved = self.registers.find_all(saved)?;
        }
        let unreserved = self.registers.find_all(&file.unreserved)?;
        self.spec.reserved.retain(|(reg, _)| !unreserved.contains(reg));
        let first_new = self.spec.reserved.len();
        for (name, reason) in &file.reserved {
            self.spec.reserved.push((self.registers.find(name)?, reason.clone()));
        }
        reserve_sub_registers(&mut self.spec, first_new);
        Ok(())
    }

    fn read_pressure_sets(&mut self, file: &File) -> Result<()> {
        for (name, &limit) in &file.pressure_sets {
            let set = PressureSetSpec { name: name.to_string(), limit };
            self.pressure_sets.store(&mut self.spec.pressure_sets, name, set)?;
        }
        if self.spec.pressure_sets.is_empty() {
            derive::derive_pressure_sets(&mut self.spec);
        }
        Ok(())
    }
}

fn override_field<T>(field: &mut T, entry: Option<T>) {
    if let Some(entry) = entry {
        *field = entry;
    }
}

fn parse_lane_mask(owner: &Name, lanes: &[u8]) -> Result<LaneMask> {
    if lanes.is_empty() || lanes.iter().any(|&lane| usize::from(lane) >= LaneMask::CAPACITY) {
        return Err(OffsetError::at(
            owner,
            format!("`{owner}` needs one or more lanes, numbered from 0 to 63"),
        ));
    }
    Ok(lanes.iter().map(|&lane| usize::from(lane)).collect())
}

/// Adds the sub-registers of `regs`: a call that preserves a register preserves them too.
fn add_sub_registers(spec: &TargetSpec, regs: Vec<PReg>) -> Vec<PReg> {
    let parts = regs.iter().flat_map(|&reg| &spec.registers[reg].sub_registers).map(|&(_, part)| part);
    regs.iter().copied().chain(parts).collect::<IndexSet<_>>().into_iter().collect()
}

/// Reserves the sub-registers of the reserved registers from index `first` on. Otherwise the low half of the
/// stack pointer would be allocatable.
fn reserve_sub_registers(spec: &mut TargetSpec, first: usize) {
    let mut reserved: HashSet<PReg> = spec.reserved.iter().map(|&(reg, _)| reg).collect();
    for (reg, reason) in spec.reserved.clone().into_iter().skip(first) {
        let parts = spec.registers[reg].sub_registers.iter().filter(|(_, part)| reserved.insert(*part));
        spec.reserved.extend(parts.map(|&(_, part)| (part, reason.clone())));
    }
}
