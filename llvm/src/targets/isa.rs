//! [`Isa`]: one machine's registers, classes and opcodes in one release, with lookup by name.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use alloc_core::{ClassId, IndexVec, MaskId, PReg, SubRegIdx};
use hashbrown::HashMap;

use super::data::Machine;
use super::opcode::{Entry, OpcodeTable};
use super::{Condition, Context, Features, FrameFact, MachineFiles, Opcode, UnitSet};
use crate::Release;

/// The properties of a machine that are the same for every function.
pub struct Isa {
    source: &'static MachineFiles,
    release: Release,
    pub(super) machine: Machine,
    /// The largest spill alignment of any class.
    pub(super) max_spill_align: u32,
    /// The facts that change a subtarget of this machine.
    relevant_facts: Vec<FrameFact>,
    opcodes: OpcodeTable,
    units: IndexVec<PReg, UnitSet>,
    nameable: IndexVec<PReg, bool>,
    registers: HashMap<&'static str, PReg>,
    classes: HashMap<&'static str, ClassId>,
    sub_reg_indices: HashMap<&'static str, SubRegIdx>,
    call_masks: HashMap<&'static str, MaskId>,
    feature_sets: Mutex<HashMap<String, Arc<Features>>>,
}

/// A thread-local cache that is reset whenever it is used with another [`Isa`].
#[derive(Default)]
pub(crate) struct PerIsa<T>(Option<&'static Isa>, T);

impl<T: Default> PerIsa<T> {
    #[inline(always)]
    pub fn get_mut(&mut self, isa: &'static Isa) -> &mut T {
        if !self.0.is_some_and(|last| std::ptr::eq(last, isa)) {
            std::hint::cold_path();
            *self = Self(Some(isa), T::default());
        }
        &mut self.1
    }
}

fn index_by_name<I: Copy + From<usize>>(
    names: impl Iterator<Item = &'static str>,
) -> HashMap<&'static str, I> {
    names.enumerate().map(|(index, name)| (name, I::from(index))).collect()
}

fn collect_relevant_facts(machine: &Machine) -> Vec<FrameFact> {
    let conditions = (machine.reservations.iter().flat_map(|rule| &rule.conditions))
        .chain(machine.callee_saved.iter().flat_map(|rule| &rule.conditions))
        .chain(machine.stack_align.iter().flat_map(|rule| &rule.conditions));
    let mut facts = Vec::new();
    for &condition in conditions {
        if let Condition::Fact(fact) = condition
            && !facts.contains(&fact)
        {
            facts.push(fact);
        }
    }
    let costs_vary = machine.profiles.iter().any(|profile| profile.costs_need_optsize);
    facts.extend(costs_vary.then_some(FrameFact::OptimizeSize));
    facts
}

impl Isa {
    pub(super) fn decode(source: &'static MachineFiles, release: Release) -> Self {
        let machine: Machine =
            rmp_serde::from_slice(source.machine).expect("the extractor writes valid data");
        let units =
            machine.registers.iter().map(|register| register.units.iter().map(|&(unit, _)| unit).collect());
        let mut nameable = IndexVec::from_vec(vec![false; machine.registers.len()]);
        for (class, &variant) in machine.classes.iter().zip(&machine.profiles[0].classes) {
            if machine.class_variants[variant].order.as_ref().is_none_or(|order| !order.is_empty()) {
                class.members.iter().for_each(|&reg: &PReg| nameable[reg] = true);
            }
        }
        Self {
            source,
            release,
            nameable,
            relevant_facts: collect_relevant_facts(&machine),
            max_spill_align: machine
                .class_variants
                .iter()
                .map(|variant| variant.spill_align)
                .fold(1, u32::max),
            opcodes: OpcodeTable::new(source.opcodes, source.shapes),
            units: units.collect(),
            registers: index_by_name(machine.registers.iter().map(|register| register.name)),
            classes: index_by_name(machine.classes.iter().map(|class| class.name)),
            sub_reg_indices: index_by_name(machine.sub_reg_indices.iter().map(|index| index.name)),
            call_masks: index_by_name(machine.call_masks.iter().map(|&(name, _)| name)),
            feature_sets: Mutex::default(),
            machine,
        }
    }

    /// The name of the built-in target, such as `x86_64`.
    pub fn name(&self) -> &'static str {
        self.source.name
    }

    /// The release that the data was extracted from.
    pub fn release(&self) -> Release {
        self.release
    }

    /// The full version of LLVM that the data came from.
    pub fn llvm_version(&self) -> &'static str {
        self.machine.llvm
    }

    /// Whether the lowest address of a spill slot holds the least significant byte.
    pub(crate) fn is_little_endian(&self) -> bool {
        self.machine.little_endian
    }

    /// The alignment that a function's stack has without being realigned.
    pub fn get_stack_align(&self, context: &Context) -> u32 {
        context.stack_align.unwrap_or_else(|| context.evaluate(&self.machine.stack_align))
    }

    /// Whether LLVM obeys the `override-stack-alignment` module flag on this machine.
    pub(crate) fn overrides_stack_align(&self) -> bool {
        self.machine.overrides_stack_align
    }

    /// Whether LLVM may save callee-saved registers later than on entry.
    pub fn shrink_wraps(&self) -> bool {
        self.machine.shrink_wraps
    }

    /// Whether `reg` is the stack pointer.
    #[inline]
    pub(crate) fn is_stack_pointer(&self, reg: PReg) -> bool {
        reg == self.machine.stack_pointer
    }

    /// The opcode of an unconditional branch.
    pub fn jump_opcode(&self) -> &'static str {
        self.machine.jump
    }

    /// Looks up the opcode `name`. Returns its interned name and its description.
    #[inline(always)]
    pub fn find_opcode(&'static self, name: &str) -> Option<(&'static str, &'static Opcode)> {
        thread_local!(static CACHE: RefCell<PerIsa<HashMap<&'static str, Entry>>> = RefCell::default());
        CACHE.with_borrow_mut(|cache| {
            let cache = cache.get_mut(self);
            cache
                .get(name)
                .copied()
                .or_else(|| self.opcodes.search(name).inspect(|&entry| _ = cache.insert(entry.0, entry)))
        })
    }

    /// The names of all opcodes, sorted.
    pub fn opcode_names(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.opcodes.names()
    }

    /// Looks up a register by its `name` in MIR, without the `$`.
    #[inline(always)]
    pub fn find_register(&self, name: &str) -> Option<PReg> {
        self.registers.get(name).copied()
    }

    /// The number of physical registers.
    pub(crate) fn get_register_count(&self) -> usize {
        self.machine.registers.len()
    }

    /// The name of `reg` in MIR, without the `$`.
    #[inline]
    pub fn register_name(&self, reg: PReg) -> &'static str {
        self.machine.registers[reg.index()].name
    }

    /// The register units of `reg`.
    #[inline]
    pub(crate) fn units(&self, reg: PReg) -> UnitSet {
        self.units[reg]
    }

    /// Whether `reg` can be an operand. Artificial registers exist only to give part of another register a
    /// unit.
    #[inline]
    pub(crate) fn is_nameable(&self, reg: PReg) -> bool {
        self.nameable[reg]
    }

    /// Looks up a register class by its `name` in MIR.
    #[inline(always)]
    pub fn find_class(&self, name: &str) -> Option<ClassId> {
        self.classes.get(name).copied()
    }

    /// Looks up a sub-register index by its `name` in MIR.
    #[inline]
    pub fn find_sub_reg_index(&self, name: &str) -> Option<SubRegIdx> {
        self.sub_reg_indices.get(name).copied().filter(|&index| index != SubRegIdx::WHOLE)
    }

    /// Looks up a register mask by its `name` in MIR, such as `csr_64`.
    pub fn find_call_mask(&self, name: &str) -> Option<MaskId> {
        self.call_masks.get(name).copied()
    }

    /// The number of named register masks. A function's custom masks are numbered after them.
    pub(crate) fn call_mask_count(&self) -> usize {
        self.machine.call_masks.len()
    }

    /// The IR keywords of the calling conventions that the data describes.
    pub fn conventions(&self) -> &[&'static str] {
        &self.machine.conventions
    }

    /// The values of the `target-abi` module flag that the data describes. Empty if the machine has one ABI.
    pub fn abis(&self) -> &[&'static str] {
        &self.machine.abis
    }

    /// The fact that the operating system or environment of `triple` implies, if any.
    /// The error is the component of `triple` that the data does not describe.
    pub fn find_platform<'t>(&self, triple: &'t str) -> Result<Option<FrameFact>, &'t str> {
        let has_vendor = triple.split('-').count() > 2;
        let mut fact = None;
        for (index, component) in triple.split('-').enumerate().skip(1) {
            let is_version = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            let mut platforms = self.machine.platforms.iter();
            match platforms.find(|(name, _)| component.strip_prefix(name).is_some_and(is_version)) {
                Some(&(_, implied)) => fact = fact.or(implied),
                None if component.is_empty() || index == 1 && has_vendor => {}
                None => return Err(component),
            }
        }
        Ok(fact)
    }

    /// Whether `name` is a valid `target-cpu`.
    pub fn has_processor(&self, name: &str) -> bool {
        self.machine.processors.iter().any(|&(candidate, _)| candidate == name)
    }

    /// Whether `name` is a subtarget feature, without its sign.
    pub fn has_feature(&self, name: &str) -> bool {
        self.machine.features.iter().any(|&(candidate, _)| candidate == name)
    }

    /// The facts that can change a subtarget of this machine. A [`Context`] may leave out the others.
    pub(crate) fn relevant_facts(&self) -> &[FrameFact] {
        &self.relevant_facts
    }

    /// Each conjunction of conditions that reserves registers, with those registers.
    pub fn reservations(&self) -> impl Iterator<Item = (&[Condition], &[PReg])> {
        self.machine.reservations.iter().map(|rule| (&rule.conditions[..], &rule.value[..]))
    }

    /// The features of a function with these `target-cpu` and `target-features` attributes.
    pub fn features(&self, cpu: Option<&str>, changes: Option<&str>) -> Arc<Features> {
        let changes = changes.unwrap_or(if cpu.is_none() { self.source.default_features } else { "" });
        let cpu = cpu.unwrap_or(self.source.default_cpu);
        let mut cache = self.feature_sets.lock().expect("resolving features does not panic");
        let resolve = || Arc::new(Features::resolve(&self.machine, cpu, changes));
        cache.entry([cpu, changes].join(" ")).or_insert_with(resolve).clone()
    }
}
