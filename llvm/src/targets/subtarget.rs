//! [`Subtarget`]: the [`Target`] that results from a machine's data and a function's [`Context`].

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use alloc_core::target::{CallMaskSpec, ClassSpec, PressureSetSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{ClassId, IndexVec, MaskId, PReg, Target, TargetSpec};
use hashbrown::HashMap;

use super::data::{Machine, Profile};
use super::{CompilerRegisters, Condition, Context, FrameFact, Isa, TemplateArg, Transfer, UnitSet};
use crate::Release;

impl Isa {
    /// The target of an ordinary C function with no frame pointer.
    pub fn default_target(&'static self) -> &'static Arc<Target> {
        self.subtarget(&Context::new(self.features(None, None))).target()
    }

    /// The subtarget for `context`. Equivalent contexts share one subtarget, and so one `Target`.
    pub fn subtarget(&'static self, context: &Context) -> &'static Subtarget {
        static CACHE: LazyLock<Mutex<HashMap<SubtargetKey, &'static Subtarget>>> =
            LazyLock::new(Mutex::default);
        let key = SubtargetKey::new(self, context);
        let mut cache = CACHE.lock().expect("building a subtarget does not panic");
        cache.entry(key).or_insert_with_key(|key| Box::leak(Box::new(Subtarget::new(self, key))))
    }
}

/// The parts of a machine's data that a [`Context`] selects.
#[derive(PartialEq, Eq, Hash)]
struct SubtargetKey {
    machine: (&'static str, Release),
    profile: usize,
    has_costs: bool,
    /// The stack alignment, up to the largest spill alignment of any class.
    max_slot_align: u32,
    reservations: Vec<usize>,
    callee_saved: Vec<PReg>,
    custom_masks: Vec<Vec<PReg>>,
    compiler_registers: Option<Arc<CompilerRegisters>>,
}

impl SubtargetKey {
    fn new(isa: &Isa, context: &Context) -> Self {
        let machine = &isa.machine;
        assert!(machine.conventions.contains(&context.convention), "no data for `{}`", context.convention);
        let applies = |profile: &Profile| profile.features.iter().all(|name| context.features.has(name));
        let profile = machine.profiles.iter().rposition(applies).unwrap_or(0);
        let default_callee_saved = &machine.register_lists[context.evaluate(&machine.callee_saved)];

        let mut reservations: Vec<usize> = Vec::new();
        for (index, rule) in machine.reservations.iter().enumerate() {
            let is_new = || reservations.iter().all(|&old| machine.reservations[old].value != rule.value);
            if context.satisfies(rule) && is_new() {
                reservations.push(index);
            }
        }
        Self {
            machine: (isa.name(), isa.release()),
            profile,
            has_costs: !machine.profiles[profile].costs_need_optsize
                || context.facts.contains(&FrameFact::OptimizeSize),
            max_slot_align: isa.get_stack_align(context).min(isa.max_spill_align),
            reservations,
            callee_saved: context.callee_saved.as_ref().unwrap_or(default_callee_saved).clone(),
            custom_masks: context.custom_masks.clone(),
            compiler_registers: context.compiler_registers.clone(),
        }
    }
}

/// A machine as one function sees it: the allocators' [`Target`], and what only MIR needs.
pub struct Subtarget {
    isa: &'static Isa,
    profile: &'static Profile,
    stack_align: u32,
    target: Arc<Target>,
    /// Computed on first use: a program uses few of the masks.
    preserved_units: IndexVec<MaskId, OnceLock<UnitSet>>,
}

impl Subtarget {
    fn new(isa: &'static Isa, key: &SubtargetKey) -> Self {
        let machine = &isa.machine;
        let profile = &machine.profiles[key.profile];
        let spec = TargetSpec {
            name: isa.name().into(),
            registers: build_registers(machine, if key.has_costs { &profile.costs_per_use } else { &[] }),
            sub_reg_indices: (machine.sub_reg_indices.iter())
                .map(|index| SubRegIndexSpec {
                    name: index.name.into(),
                    lanes: index.lanes,
                    bits: index.bits,
                })
                .collect(),
            classes: build_classes(machine, profile, key),
            call_masks: build_call_masks(machine, key),
            pressure_sets: (machine.pressure_sets.iter().zip(&profile.pressure_limits))
                .map(|(&name, &limit)| PressureSetSpec { name: name.into(), limit })
                .collect(),
            reserved: build_reserved(machine, key),
            callee_saved: key.callee_saved.clone(),
            unwinder_mask: machine.unwinder_mask,
            veneer_clobbered: machine.veneer_clobbered.clone(),
            caller_restored: machine.caller_restored.clone(),
            halves: machine.halves.clone(),
            tracks_lanes: machine.tracks_lanes,
            has_locals: machine.has_locals,
            // For an AArch64 leaf with spill slots and no saved register, llc prints MIR that it cannot parse.
            allows_leaf_spills_without_saves: isa.name() != "aarch64",
            ..TargetSpec::default()
        };
        let preserved_units = spec.call_masks.iter().map(|_| OnceLock::new()).collect();
        Self {
            isa,
            profile,
            stack_align: key.max_slot_align,
            target: Arc::new(Target::new(spec)),
            preserved_units,
        }
    }

    /// The machine.
    #[inline]
    pub fn isa(&self) -> &'static Isa {
        self.isa
    }

    /// The register file that allocators see.
    #[inline]
    pub fn target(&self) -> &Arc<Target> {
        &self.target
    }

    /// The alignment of the stack without realignment, or the largest that a class needs if that is less.
    pub fn stack_align(&self) -> u32 {
        self.stack_align
    }

    /// How values of `class` are spilled and reloaded, if they can be.
    pub fn transfer(&self, class: ClassId) -> Option<&'static Transfer> {
        let machine = &self.isa.machine;
        let variant = &machine.class_variants[self.profile.classes[class.index()]];
        let is_aligned = self.target.class(class).spill_align == variant.spill_align;
        Some(&machine.transfers[if is_aligned { variant.transfer } else { variant.unaligned_transfer }?])
    }

    /// Like [`Self::transfer`], for a slot with the natural alignment of `class`. LLVM may realign the stack
    /// to get one.
    pub(crate) fn get_aligned_transfer(&self, class: ClassId) -> Option<&'static Transfer> {
        let machine = &self.isa.machine;
        Some(&machine.transfers[machine.class_variants[self.profile.classes[class.index()]].transfer?])
    }

    /// Whether a spill of `class` stores the register's bits unchanged. x87 converts them, which shows in its
    /// spill instruction's implicit use of the control word.
    pub(crate) fn spills_raw_bits(&self, class: ClassId) -> bool {
        let is_implicit =
            |arg: &TemplateArg| matches!(arg, TemplateArg::Literal(text) if text.starts_with("implicit"));
        self.transfer(class).is_some_and(|transfer| !transfer.spill.args.iter().any(is_implicit))
    }

    /// The register units that a call with `mask` preserves.
    #[inline]
    pub(crate) fn preserved_units(&self, mask: MaskId) -> UnitSet {
        *self.preserved_units[mask].get_or_init(|| {
            let preserved = self.target.spec().call_masks[mask].preserved.iter();
            preserved.fold(UnitSet::default(), |units, &reg| units | self.isa.units(reg))
        })
    }
}

fn build_registers(machine: &Machine, costs_per_use: &[(PReg, u8)]) -> IndexVec<PReg, RegisterSpec> {
    let registers = machine.registers.iter().map(|register| RegisterSpec {
        name: register.name.into(),
        units: register.units.clone(),
        sub_registers: register.sub_registers.clone(),
        bank: register.bank,
        cost_per_use: 0,
        constant: register.constant,
    });
    let mut registers: IndexVec<PReg, _> = registers.collect();
    for &(reg, cost) in costs_per_use {
        registers[reg].cost_per_use = cost;
    }
    registers
}

fn build_classes(machine: &Machine, profile: &Profile, key: &SubtargetKey) -> IndexVec<ClassId, ClassSpec> {
    let variants = profile.classes.iter().map(|&variant| &machine.class_variants[variant]);
    let classes = machine.classes.iter().zip(variants).map(|(class, variant)| ClassSpec {
        name: class.name.into(),
        members: class.members.clone(),
        order: variant.order.as_ref().unwrap_or(&class.members).clone(),
        lanes: class.lanes,
        disjoint_parts: class.disjoint_parts,
        spill_size: variant.spill_size,
        spill_align: variant.spill_align.min(key.max_slot_align),
        scalable: variant.scalable,
        copy_cost: class.copy_cost,
        cross_copy: class.cross_copy,
        widest: variant.widest,
        priority: class.priority,
        global_priority: class.global_priority,
        pressure_weight: class.pressure_weight,
        pressure_sets: class.pressure_sets.clone(),
    });
    let mut classes: IndexVec<ClassId, _> = classes.collect();
    if let Some(registers) = &key.compiler_registers {
        for class in classes.iter_mut().filter(|class| !class.order.is_empty()) {
            class.order.clone_from(&class.members);
        }
        registers.orders.iter().for_each(|(class, order)| classes[*class].order.clone_from(order));
    }
    classes
}

fn build_call_masks(machine: &Machine, key: &SubtargetKey) -> IndexVec<MaskId, CallMaskSpec> {
    let named = machine.call_masks.iter().map(|(name, preserved)| (name.to_string(), preserved));
    let custom = key.custom_masks.iter().enumerate().map(|(index, regs)| (format!("custom{index}"), regs));
    named.chain(custom).map(|(name, preserved)| CallMaskSpec { name, preserved: preserved.clone() }).collect()
}

fn build_reserved(machine: &Machine, key: &SubtargetKey) -> Vec<(PReg, String)> {
    if machine.has_locals {
        return (0..machine.registers.len())
            .map(|reg| (PReg::new(reg), "a placeholder: values are in locals".into()))
            .collect();
    }
    if let Some(registers) = &key.compiler_registers {
        return registers.reserved.iter().map(|&reg| (reg, "reserved by the compiler".into())).collect();
    }
    let list = |profile: &Profile| &machine.register_lists[profile.reserved];
    let mut unexplained = list(&machine.profiles[key.profile]).clone();
    let mut by_machine = Vec::new();
    for profile in &machine.profiles {
        let reason = match &profile.features[..] {
            [] => "absent with these features".into(),
            features => format!("needs +{}", features.join(",+")),
        };
        let released = unexplained.extract_if(.., |reg| list(profile).binary_search(reg).is_err());
        by_machine.extend(released.map(|reg| (reg, reason.clone())));
    }
    by_machine.extend(unexplained.into_iter().map(|reg| (reg, "special-purpose register".into())));
    by_machine.sort_unstable_by_key(|&(reg, _)| reg);
    let rules = key.reservations.iter().map(|&rule| &machine.reservations[rule]);
    let by_function =
        rules.flat_map(|rule| rule.value.iter().map(|&reg| (reg, Condition::join(&rule.conditions))));
    by_machine.into_iter().chain(by_function).collect()
}
