//! Computes the largest register class that each operand allows.
//!
//! MIR gives a virtual register one class, the intersection of the constraints of all its operands. A split
//! product has fewer operands, and may be inflated to a larger class if each operand has its own constraint.

use alloc_core::{ClassId, Operand, PReg, SubRegIdx, Target, VReg};

use super::Lowering;
use super::memo::{Memo, memoize};
use crate::mir::MirInst;

/// Requires a register to have the sub-register `sub`, and that sub-register to be in `class` if one is
/// given.
#[derive(Clone, Copy)]
struct OperandConstraint {
    sub: SubRegIdx,
    class: Option<ClassId>,
}

impl OperandConstraint {
    fn is_satisfied_by(self, target: &Target, class: ClassId) -> bool {
        let is_allowed = |part: PReg| self.class.is_none_or(|class| target.contains(class, part));
        target.order(class).regs().iter().all(|&reg| target.sub_reg(reg, self.sub).is_some_and(is_allowed))
    }

    /// The class with the most registers that satisfies the constraint, between `vreg_class` and its largest
    /// legal super-class. `None` if `vreg_class` itself does not satisfy it.
    #[cold]
    fn find_largest_class(self, target: &Target, vreg_class: ClassId) -> Option<ClassId> {
        let widest = target.widest_class(vreg_class);
        let is_subset = |inner: ClassId, outer: ClassId| {
            target.order(inner).regs().iter().all(|&reg| target.order(outer).contains(reg))
        };
        let related = target.spec().classes.indices().filter(|&class| {
            target.class(class).spill_size == target.class(vreg_class).spill_size
                && target.is_sub_class(vreg_class, class)
        });
        let candidates = related
            .filter(|&class| is_subset(vreg_class, class) && is_subset(class, widest))
            .chain([vreg_class, widest]);
        let suitable = candidates.filter(|&class| self.is_satisfied_by(target, class));
        self.is_satisfied_by(target, vreg_class)
            .then(|| suitable.max_by_key(|&class| target.order(class).regs().len()))?
    }

    #[inline]
    fn get_largest_class(self, target: &'static Target, vreg_class: ClassId) -> Option<ClassId> {
        thread_local!(static CACHE: Memo<Option<ClassId>> = Memo::default());
        let (has_class, class) = (self.class.is_some().into(), self.class.unwrap_or_default().raw());
        memoize(&CACHE, target, [vreg_class.raw(), self.sub.raw(), has_class, class], || {
            self.find_largest_class(target, vreg_class)
        })
    }
}

impl Lowering<'_, '_> {
    /// The class of operand `arg_index` of `inst`, which is sub-register `sub` of `parsed_vreg`.
    #[inline(always)]
    pub(super) fn compute_operand_class(
        &self,
        inst: &MirInst,
        arg_index: usize,
        parsed_vreg: VReg,
        sub: SubRegIdx,
    ) -> Result<ClassId, String> {
        let (target, virtuals) = (self.target, &self.parsed.virtuals);
        let vreg_class =
            virtuals.class(parsed_vreg).expect("registers without a class are rejected before lowering");
        let is_required =
            |&half: &ClassId| inst.opcode.needs_same_half() && target.has_sub_regs_in(vreg_class, sub, half);
        let half = target.spec().halves.iter().copied().find(is_required);
        let constraint =
            OperandConstraint { sub, class: half.or(inst.opcode.classes.get(arg_index).copied().flatten()) };
        let Some(widest) = constraint.get_largest_class(target, vreg_class) else {
            let (name, vreg_class) = (virtuals.name(parsed_vreg), &target.class(vreg_class).name);
            let sub = &target.spec().sub_reg_indices[sub].name;
            return Err(match constraint.class.map(|class| &target.class(class).name) {
                Some(class) if sub.is_empty() => {
                    format!("{name} is of class {vreg_class}, but {} needs {class}", inst.name)
                }
                Some(class) => {
                    format!("{name} is of class {vreg_class}, but {} needs its {sub} in {class}", inst.name)
                }
                None => format!("{name} is of class {vreg_class}, which has no sub-register {sub}"),
            });
        };
        // The constraints of inline assembly and other variadic instructions are known only from the
        // register's class.
        let is_unconstrained = matches!(inst.name, "COPY" | "SUBREG_TO_REG" | "IMPLICIT_DEF" | "KILL");
        Ok(if constraint.class.is_some() || is_unconstrained { widest } else { vreg_class })
    }

    /// Whether an operand starts at its register's lowest bit.
    pub(super) fn is_low_sub_reg(&self, operand: &Operand) -> bool {
        operand.sub == SubRegIdx::WHOLE
            || matches!(self.target.spec().sub_reg_indices[operand.sub].bits, Some((0, _)))
    }

    /// Not every register can be copied to or from a high sub-register such as AH, or a register of another
    /// bank. The other operand of such a copy is not inflated.
    pub(super) fn constrain_copy_classes(&mut self) {
        let target = self.target;
        let bank = |class| target.class(class).members.first().map(|&reg| target.register(reg).bank);
        for (this, other) in [(0, 1), (1, 0)] {
            let Some(vreg_class) = self.get_vreg_class(&self.operands[this]) else { continue };
            let (this_operand, other) = (self.operands[this], &self.operands[other]);
            let is_inflatable = match other.reg.as_physical() {
                Some(reg) => self
                    .target
                    .super_reg(reg, this_operand.sub, self.target.widest_class(vreg_class))
                    .is_some(),
                None => self.is_low_sub_reg(other) && bank(other.class) == bank(vreg_class),
            };
            if !is_inflatable {
                self.operands[this].class = vreg_class;
            }
        }
    }
}
