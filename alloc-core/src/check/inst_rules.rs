//! The constraints that each instruction imposes on the locations of its operands.

use oxc_index::{IndexVec, index_vec};

use super::{CheckContext, CheckError, LocatedOperand};
use crate::ir::{
    InstDisposition, InstFlags, InstId, InstKind, Location, OperandFlags, SlotId, VReg, require,
};
use crate::target::{ClassId, PReg, SubRegIdx};

/// Checks all constraints that need no dataflow. On success, every index in the allocation is in range.
pub(super) fn check(context: CheckContext) -> Result<(), CheckError> {
    check_tables(context).map_err(|message| CheckError { inst: None, message })?;
    let mut rules = RuleChecker { context, slot_owners: index_vec![None; context.allocation.slots.len()] };
    rules.check_parameters().map_err(|message| CheckError { inst: None, message })?;
    for inst in context.function.insts().indices() {
        rules.check_inst(inst).map_err(|message| CheckError {
            inst: Some(inst),
            message: format!("{}: {message}", context.describe_inst(inst)),
        })?;
    }
    rules.check_edits()
}

fn check_tables(CheckContext { function, allocation, .. }: CheckContext) -> Result<(), String> {
    let (locations, operands) = (allocation.locations.len(), function.all_operands().len());
    require!(locations == operands, "the allocation has {locations} locations for {operands} operands");
    let (disposition_count, insts) = (allocation.dispositions.len(), function.insts().len());
    require!(
        disposition_count == insts,
        "the allocation has {disposition_count} dispositions for {insts} instructions"
    );
    for (id, slot) in allocation.slots.iter_enumerated() {
        require!(slot.align.is_power_of_two(), "{id} has alignment {}, not a power of two", slot.align);
    }
    Ok(())
}

pub(super) struct RuleChecker<'a> {
    pub context: CheckContext<'a>,
    /// The first virtual register seen in each slot, where sharing is restricted.
    slot_owners: IndexVec<SlotId, Option<VReg>>,
}

impl RuleChecker<'_> {
    fn check_parameters(&mut self) -> Result<(), String> {
        let mut parameters = self.context.function.parameters.iter().enumerate();
        parameters.try_for_each(|(index, &vreg)| self.check_slot(vreg, SlotId::new(index)))
    }

    fn check_inst(&mut self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        let disposition = context.allocation.dispositions[inst];
        let (mut flags, mut defs, mut all_in_registers) = (OperandFlags::empty(), 0, true);
        for located in context.iter_operands(inst) {
            self.check_operand(located, disposition)?;
            flags |= located.operand.flags;
            defs += usize::from(located.operand.is_def());
            all_in_registers &= matches!(located.location, Location::Reg(_));
        }
        if disposition == InstDisposition::Deleted {
            return self.check_deletion(inst);
        }
        if context.target.spec().has_locals {
            require!(
                disposition == InstDisposition::Kept
                    && context
                        .iter_operands(inst)
                        .all(|located| matches!(located.location, Location::Slot(_))),
                "every operand must be in a local"
            );
        } else if !all_in_registers || disposition == InstDisposition::FlagSafe {
            self.check_folds(inst)?;
        }
        if flags.contains(OperandFlags::TIED) {
            self.check_ties(inst)?;
        }
        if flags.contains(OperandFlags::EARLY_CLOBBER) {
            self.check_early_clobbers(inst)?;
        }
        if defs > 1 { self.check_defs_disjoint(inst) } else { Ok(()) }
    }

    #[inline]
    fn check_operand(&mut self, located: LocatedOperand, disposition: InstDisposition) -> Result<(), String> {
        let LocatedOperand { operand, location, .. } = located;
        let Some(vreg) = operand.reg.as_virtual() else {
            require!(
                operand.reg.as_physical().map(Location::Reg) == Some(location),
                "the physical operand {} is given another location",
                self.context.describe_reg(operand.reg)
            );
            return Ok(());
        };
        match location {
            Location::Reg(reg) => self.check_register(vreg, reg, operand.class),
            Location::Slot(slot) => self.check_slot(vreg, slot),
            Location::Remat(_) => Ok(()),
            Location::Nowhere => {
                require!(disposition == InstDisposition::Deleted, "{vreg} has no location");
                Ok(())
            }
        }
    }

    #[inline(always)]
    pub fn check_register(&self, vreg: VReg, reg: PReg, class: ClassId) -> Result<(), String> {
        let target = self.context.target;
        require!(reg.index() < target.spec().registers.len(), "{vreg} is in {reg}, which does not exist");
        require!(
            target.order(class).contains(reg),
            "{vreg} is in ${}, which is {}",
            target.register(reg).name,
            match target.is_reserved(reg) {
                true => "reserved".into(),
                false => format!("not an allocatable register of class {}", target.class(class).name),
            }
        );
        Ok(())
    }

    pub fn check_slot(&mut self, vreg: VReg, id: SlotId) -> Result<(), String> {
        let Some(slot) = self.context.allocation.slots.get(id) else {
            return Err(format!("{vreg} is in {id}, which does not exist"));
        };
        let class = self.context.target.class(self.context.class_of(vreg));
        require!(
            slot.size >= class.spill_size,
            "{vreg} takes {} bytes, but {id} has {}",
            class.spill_size,
            slot.size
        );
        require!(
            slot.align >= class.spill_align,
            "{vreg} needs an alignment of {}, but {id} has {}",
            class.spill_align,
            slot.align
        );
        require!(slot.scalable == class.scalable, "only one of {vreg} and {id} has a scalable size");
        if self.context.target.spec().has_locals {
            let owner = *self.slot_owners[id].get_or_insert(vreg);
            let [first, second] =
                [owner, vreg].map(|vreg| self.context.target.widest_class(self.context.class_of(vreg)));
            require!(first == second, "{owner} and {vreg} share {id}, but are of different types");
        }
        if self.context.function.returns_twice {
            let owner = *self.slot_owners[id].get_or_insert(vreg);
            require!(
                owner == vreg,
                "{owner} and {vreg} share {id}, but a call in the function returns twice"
            );
        }
        Ok(())
    }

    fn check_deletion(&self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        require!(
            context.iter_operands(inst).all(|located| !matches!(located.location, Location::Remat(_))),
            "a deleted instruction cannot become a remat"
        );
        let inst_data = context.function.insts()[inst];
        if inst_data.remat.is_some() || inst_data.kind == InstKind::ImplicitDef {
            return Ok(());
        }
        require!(
            inst_data.kind == InstKind::Copy,
            "only a copy, an implicit def or a rematerializable instruction can be deleted"
        );
        let (def, source) = (context.get_operand(inst, 0), context.get_operand(inst, 1));
        require!(
            context.is_identity(def, source)
                || !source.operand.is_read()
                || [def.location, source.location].contains(&Location::Nowhere),
            "the copy is deleted, but goes from {} to {}",
            context.describe_location(source.location),
            context.describe_location(def.location)
        );
        Ok(())
    }

    fn check_folds(&self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        let is_copy = context.function.insts()[inst].kind == InstKind::Copy;
        let mut folds =
            context.iter_operands(inst).filter(|located| !matches!(located.location, Location::Reg(_)));
        let folded = folds.next();
        require!(
            context.allocation.dispositions[inst] != InstDisposition::FlagSafe
                || folded.is_some_and(|folded| matches!(folded.location, Location::Remat(_))),
            "only a copy that becomes a remat has a flag-safe form"
        );
        let Some(folded) = folded else { return Ok(()) };
        let reg = folded.operand.reg;
        let is_stack_map = !is_copy && context.function.insts()[inst].flags.contains(InstFlags::STACK_MAP);
        self.check_folded_operand(inst, folded)?;
        for other in folds.filter(|other| other.operand.reg != reg) {
            require!(is_stack_map, "both {reg:?} and {:?} are folded", other.operand.reg);
            require!(
                matches!(other.location, Location::Slot(_)),
                "{:?} must be in a register or a slot",
                other.operand.reg
            );
            self.check_folded_operand(inst, other)?;
        }
        if is_copy {
            let (def, source) = (context.get_operand(inst, 0), context.get_operand(inst, 1));
            require!(
                def.location != source.location || context.is_identity(def, source),
                "a copy cannot go from memory to memory"
            );
        }
        let Location::Remat(original) = folded.location else { return Ok(()) };
        require!(
            is_copy && !folded.operand.is_def() && folded.operand.sub == SubRegIdx::WHOLE,
            "only the whole source of a copy can be replaced by a remat"
        );
        self.check_remat_for_copy(original, context.get_operand(inst, 0))
    }

    fn check_folded_operand(&self, inst: InstId, folded: LocatedOperand) -> Result<(), String> {
        let reg = folded.operand.reg;
        require!(folded.operand.flags.contains(OperandFlags::FOLDABLE), "{reg:?} must be in a register here");
        require!(
            self.context
                .iter_operands(inst)
                .all(|other| other.operand.reg != reg || other.location == folded.location),
            "{reg:?} is folded in some operands, and elsewhere in others"
        );
        Ok(())
    }

    fn check_remat_for_copy(&self, original: InstId, def: LocatedOperand) -> Result<(), String> {
        let CheckContext { function, target, .. } = self.context;
        require!(
            original.index() < function.insts().len() && self.context.is_trivial_remat(original),
            "{original} is not trivially rematerializable"
        );
        let class = function.operands(original)[0].class;
        let is_in_class =
            |reg| target.order(class).contains(reg) || target.class(class).members.contains(&reg);
        require!(
            self.context.get_accessed_reg(def).is_some_and(is_in_class),
            "a remat of {original} must write a register of class {}",
            target.class(class).name
        );
        Ok(())
    }

    fn check_ties(&self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        let tied =
            context.iter_operands(inst).filter(|located| located.operand.flags.contains(OperandFlags::TIED));
        for def in tied.clone().filter(|located| located.operand.is_def()) {
            for other in tied.clone().filter(|other| other.operand.reg == def.operand.reg) {
                require!(
                    other.location == def.location,
                    "the tied operands of {:?} are in {} and {}",
                    def.operand.reg,
                    context.describe_location(def.location),
                    context.describe_location(other.location)
                );
            }
        }
        Ok(())
    }

    fn check_early_clobbers(&self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        for def in
            context.iter_defs(inst).filter(|def| def.operand.flags.contains(OperandFlags::EARLY_CLOBBER))
        {
            for read in context.iter_operands(inst).filter(|read| read.operand.is_read()) {
                let is_tied = def.operand.reg == read.operand.reg
                    && (def.operand.flags & read.operand.flags).contains(OperandFlags::TIED);
                require!(
                    is_tied || !self.operands_overlap(def, read, |located| context.get_accessed_reg(located)),
                    "the early clobber {} overlaps the use {}",
                    context.describe_operand(def),
                    context.describe_operand(read)
                );
            }
        }
        Ok(())
    }

    fn check_defs_disjoint(&self, inst: InstId) -> Result<(), String> {
        let context = self.context;
        for def in context.iter_defs(inst).filter(|def| def.operand.reg.as_virtual().is_some()) {
            for other in context.iter_defs(inst).filter(|other| other.id != def.id) {
                let is_same = other.operand.reg == def.operand.reg;
                require!(
                    !is_same || other.location == def.location,
                    "{:?} is defined in two locations",
                    def.operand.reg
                );
                require!(
                    is_same
                        || !self.operands_overlap(def, other, |located| context.get_clobbered_reg(located)),
                    "the defs {} and {} overlap",
                    context.describe_operand(def),
                    context.describe_operand(other)
                );
            }
        }
        Ok(())
    }

    /// Whether the allocation makes `a` and `b` overlap, with `extent` giving the register that each
    /// occupies. An overlap of two physical operands is a property of the function, not of the allocation.
    fn operands_overlap(
        &self,
        a: LocatedOperand,
        b: LocatedOperand,
        extent: impl Fn(LocatedOperand) -> Option<PReg>,
    ) -> bool {
        if a.operand.reg.as_physical().is_some() && b.operand.reg.as_physical().is_some() {
            return false;
        }
        match (extent(a), extent(b)) {
            (Some(a), Some(b)) => self.context.target.overlap(a, b),
            _ => a.location == b.location && a.operand.reg != b.operand.reg,
        }
    }
}

impl CheckContext<'_> {
    /// Whether the defs of `inst` overwrite their locations, unless it is an identity copy of a defined value.
    ///
    /// An implicit def does, although it emits no code: later passes treat it as a write, and delete a copy
    /// whose result it overwrites. So does a deleted copy of `undef` that remains in the MIR, as a `KILL`.
    #[inline]
    pub(super) fn writes_defs(self, inst: InstId) -> bool {
        let inst_data = &self.function.insts()[inst];
        self.allocation.dispositions[inst] != InstDisposition::Deleted
            || inst_data.kind == InstKind::Copy && {
                let (def, source) = (self.get_operand(inst, 0), self.get_operand(inst, 1));
                !source.operand.is_read()
                    && matches!([def.location, source.location], [Location::Reg(_), Location::Reg(_)])
                    && (self.is_identity(def, source) || inst_data.flags.contains(InstFlags::OPAQUE_COPY))
            }
    }

    /// Whether a copy's operands have the same location, so that it needs no machine instruction.
    pub(super) fn is_identity(self, def: LocatedOperand, source: LocatedOperand) -> bool {
        match (def.location, source.location) {
            (Location::Reg(_), Location::Reg(_)) => {
                self.get_accessed_reg(def) == self.get_accessed_reg(source)
            }
            (Location::Slot(to), Location::Slot(from)) => {
                let size = |located: LocatedOperand| self.target.class(located.operand.class).spill_size;
                to == from && def.operand.sub == source.operand.sub && size(def) == size(source)
            }
            _ => false,
        }
    }
}
