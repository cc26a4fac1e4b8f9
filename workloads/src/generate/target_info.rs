//! The target properties that the generators need, derived from the target description alone.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use alloc_core::{ClassId, IndexVec, MaskId, PReg, SubRegIdx, Target};

const MAX_ARGUMENTS: usize = 6;

/// A target with the roles of its classes and registers: integer, vector, argument and flags.
#[derive(Debug)]
pub struct GeneratorTargetInfo {
    pub(super) target: Arc<Target>,
    /// The original target if it has locals, in which case `target` is its proxy register file.
    pub(super) locals_target: Option<Arc<Target>>,
    /// The classes that are allocatable and spillable.
    pub(super) usable_classes: Vec<ClassId>,
    pub(super) integer_class: ClassId,
    /// The main class outside the integer register bank.
    pub(super) vector_class: Option<ClassId>,
    /// The mask of an ordinary call.
    pub(super) call_mask: Option<MaskId>,
    /// Caller-saved integer registers. The first is also the return register.
    pub(super) argument_registers: Vec<PReg>,
    /// The flags register, which is neither allocatable nor reserved.
    pub(super) flags: Option<PReg>,
    relations: IndexVec<ClassId, OnceLock<ClassRelations>>,
}

/// The classes that are related to one register class.
#[derive(Debug)]
pub(super) struct ClassRelations {
    /// Its super-classes, which an operand may accept instead.
    pub super_classes: Vec<ClassId>,
    /// The other classes with the same largest legal super-class.
    pub siblings: Vec<ClassId>,
    /// The sub-register indices that all members support, each with a class that contains those
    /// sub-registers.
    pub sub_registers: Vec<(SubRegIdx, ClassId)>,
}

impl GeneratorTargetInfo {
    /// Analyzes `target`. Fails if it has no allocatable register.
    pub fn new(target: Arc<Target>) -> Result<Self, String> {
        if target.spec().has_locals {
            let proxy = Self::new(Arc::new(Target::new(super::locals::create_proxy_target(target.spec()))))?;
            return Ok(Self { locals_target: Some(target), ..proxy });
        }
        let spec = target.spec();
        let is_usable = |&class: &ClassId| {
            target.class(class).spill_size > 0
                && !target.order(class).regs().is_empty()
                && is_subclass(&target, class, target.widest_class(class))
        };
        let usable_classes: Vec<ClassId> = spec.classes.indices().filter(is_usable).collect();
        let integer_class = select_main_class(&target, usable_classes.iter().copied())
            .ok_or_else(|| format!("target `{}` has no register to allocate", spec.name))?;
        let in_other_bank = |&class: &ClassId| get_bank(&target, class) != get_bank(&target, integer_class);
        let vector_class = select_main_class(&target, usable_classes.iter().copied().filter(in_other_bank));

        let call_mask = spec.call_masks.indices().min_by_key(|&mask| {
            let clobbered_count =
                spec.callee_saved.iter().filter(|&&reg| !target.preserves(mask, reg)).count();
            (clobbered_count, spec.call_masks[mask].preserved.len())
        });
        let mut argument_registers: Vec<PReg> = Vec::new();
        for &reg in target
            .order(integer_class)
            .regs()
            .iter()
            .filter(|_| target.class(integer_class).cross_copy.is_none())
        {
            let is_clobbered = call_mask.is_none_or(|mask| !target.preserves(mask, reg));
            if is_clobbered && argument_registers.iter().all(|&other| !target.overlap(reg, other)) {
                argument_registers.push(reg);
            }
        }
        argument_registers.truncate(MAX_ARGUMENTS);
        let relations = spec.classes.iter().map(|_| OnceLock::new()).collect();
        Ok(Self {
            locals_target: None,
            flags: find_flags_register(&target),
            usable_classes,
            integer_class,
            vector_class,
            call_mask,
            argument_registers,
            relations,
            target,
        })
    }

    /// The target of the generated functions.
    pub fn target(&self) -> &Arc<Target> {
        self.locals_target.as_ref().unwrap_or(&self.target)
    }

    /// The number of allocatable integer registers.
    pub fn register_count(&self) -> usize {
        self.regs(self.integer_class).len()
    }

    pub(super) fn regs(&self, class: ClassId) -> &[PReg] {
        self.target.order(class).regs()
    }

    /// Whether `reg` and all its sub-registers are reserved, so that a read of it constrains no allocation.
    pub(super) fn is_always_readable(&self, reg: PReg) -> bool {
        let sub_registers = self.target.register(reg).sub_registers.iter().map(|&(_, part)| part);
        sub_registers.chain([reg]).all(|reg| self.target.is_reserved(reg))
    }

    pub(super) fn get_relations(&self, class: ClassId) -> &ClassRelations {
        self.relations[class].get_or_init(|| {
            let (target, widest) = (&*self.target, self.target.widest_class(class));
            let others = self.usable_classes.iter().copied().filter(|&other| other != class);
            let siblings: Vec<ClassId> =
                others.filter(|&other| target.widest_class(other) == widest).collect();
            let super_classes =
                siblings.iter().copied().filter(|&other| is_subclass(target, class, other)).collect();
            let indices = target.register(self.regs(class)[0]).sub_registers.iter();
            let sub_registers =
                indices.filter_map(|&(index, _)| Some((index, self.find_sub_register_class(class, index)?)));
            ClassRelations { super_classes, siblings, sub_registers: sub_registers.collect() }
        })
    }

    fn find_sub_register_class(&self, class: ClassId, index: SubRegIdx) -> Option<ClassId> {
        let target = &*self.target;
        let contains_sub_register = |candidate: ClassId, reg| {
            target.sub_reg(reg, index).is_some_and(|part| target.order(candidate).contains(part))
        };
        let candidates =
            self.usable_classes.iter().copied().filter(|&candidate| {
                self.regs(class).iter().all(|&reg| contains_sub_register(candidate, reg))
            });
        let candidate = candidates.min_by_key(|&candidate| {
            (target.class(candidate).spill_size, Reverse(self.regs(candidate).len()))
        });
        candidate.filter(|_| !target.lanes(class, index).is_empty())
    }

    /// Whether `class` has disjoint sub-registers.
    pub(super) fn is_tuple(&self, class: ClassId) -> bool {
        let sub_registers = &self.get_relations(class).sub_registers;
        let lanes = |&(index, _): &(SubRegIdx, ClassId)| self.target.lanes(class, index);
        sub_registers.iter().any(|a| sub_registers.iter().any(|b| !lanes(a).intersects(lanes(b))))
    }

    /// Whether a single instruction copies from class `from` to class `to`.
    pub(super) fn can_copy(&self, from: ClassId, to: ClassId) -> bool {
        let target = &*self.target;
        let (source, destination) = (target.class(from), target.class(to));
        match (source.cross_copy, destination.cross_copy) {
            (None, None) if target.widest_class(from) == target.widest_class(to) => true,
            (None, None) => {
                (source.spill_size, source.scalable) == (destination.spill_size, destination.scalable)
                    && !(target.tracks_lanes(from) || target.tracks_lanes(to))
                    && get_bank(target, from) != get_bank(target, to)
            }
            (via_source, via_destination) => via_source == Some(to) || via_destination == Some(from),
        }
    }

    /// Finds a class and a call mask that preserves a sub-register of some member, but not the whole member.
    pub(super) fn find_half_preserved(&self) -> Option<(ClassId, MaskId)> {
        let target = &*self.target;
        let count_half_preserved = |class: ClassId, mask: MaskId| {
            let preserves_sub_register = |reg| {
                target.register(reg).sub_registers.iter().any(|&(_, part)| target.preserves(mask, part))
            };
            self.regs(class)
                .iter()
                .filter(|&&reg| !target.preserves(mask, reg) && preserves_sub_register(reg))
                .count()
        };
        self.call_mask.into_iter().chain(target.spec().call_masks.indices()).find_map(|mask| {
            let candidates = self
                .usable_classes
                .iter()
                .copied()
                .filter(|&class| count_half_preserved(class, mask) > 0 && !self.is_tuple(class));
            let get_rank = |&class: &ClassId| {
                (
                    target.class(class).scalable,
                    Reverse(self.regs(class).len()),
                    target.class(class).spill_size,
                )
            };
            Some((candidates.min_by_key(get_rank)?, mask))
        })
    }
}

fn is_subclass(target: &Target, inner: ClassId, outer: ClassId) -> bool {
    target.order(inner).regs().iter().all(|&reg| target.order(outer).contains(reg))
}

fn get_bank(target: &Target, class: ClassId) -> alloc_core::BankId {
    target.register(target.order(class).reg(0)).bank
}

/// Selects the class with the most callee-saved registers, and among those the largest.
fn select_main_class(target: &Target, classes: impl Iterator<Item = ClassId>) -> Option<ClassId> {
    classes.min_by_key(|&id| {
        let (class, regs) = (target.class(id), target.order(id).regs());
        let saved = regs.iter().filter(|reg| target.spec().callee_saved.contains(reg)).count();
        let is_special = class.cross_copy.is_some() || class.scalable;
        (
            is_special,
            Reverse(saved),
            Reverse(regs.len()),
            class.widest.is_some(),
            class.spill_size.abs_diff(8),
        )
    })
}

fn find_flags_register(target: &Target) -> Option<PReg> {
    let fixed = target.spec().classes.iter().filter(|class| class.order.is_empty());
    let is_flags = |reg: PReg| {
        target.unit_groups(reg).is_empty() && !target.is_reserved(reg) && !target.register(reg).constant
    };
    let candidates = fixed.filter(|class| class.members.first().is_some_and(|&reg| is_flags(reg)));
    candidates
        .min_by_key(|class| (class.members.len(), class.spill_size.abs_diff(4)))
        .map(|class| class.members[0])
}
