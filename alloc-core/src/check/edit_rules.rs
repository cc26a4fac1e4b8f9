//! The constraints on edits: their insert points, registers and slots.

use super::CheckError;
use super::inst_rules::RuleChecker;
use crate::ir::{Edit, EditKind, InsertPoint, InstId, OperandFlags, VReg, require};
use crate::target::{LaneMask, PReg};

impl RuleChecker<'_> {
    pub(super) fn check_edits(&mut self) -> Result<(), CheckError> {
        let context = self.context;
        let edits = &context.allocation.edits;
        if !edits.is_sorted_by_key(|edit| edit.insert_point) {
            return Err(CheckError {
                inst: None,
                message: "the edits are not sorted by insert point".into(),
            });
        }
        for edit in edits {
            self.check_edit(edit).map_err(|message| CheckError {
                inst: context.find_preceding_inst(edit.insert_point),
                message: format!("{}: {message}", context.describe_edit(edit)),
            })?;
        }
        Ok(())
    }

    fn check_edit(&mut self, &Edit { insert_point: point, vreg, ref kind }: &Edit) -> Result<(), String> {
        self.check_insert_point(point)?;
        require!(vreg.index() < self.context.function.vreg_classes().len(), "{vreg} does not exist");
        match *kind {
            EditKind::Copy { from, to, lanes } => self.check_move(vreg, from, to, lanes),
            EditKind::Spill { from: reg, to: slot } | EditKind::Reload { from: slot, to: reg } => {
                self.check_register(
                    vreg,
                    reg,
                    self.context.target.widest_class(self.context.class_of(vreg)),
                )?;
                self.check_slot(vreg, slot)
            }
            EditKind::Remat { inst, to, ref inputs, .. } => self.check_remat(vreg, inst, to, inputs),
        }
    }

    fn check_insert_point(&self, point: InsertPoint) -> Result<(), String> {
        let function = self.context.function;
        require!(self.context.find_preceding_inst(point).is_some(), "the insert point does not exist");
        match point {
            InsertPoint::After(inst) => {
                require!(!function.insts()[inst].is_terminator(), "an edit cannot follow a terminator");
            }
            InsertPoint::Edge(edge) => {
                require!(function.edges()[edge].splittable, "the edge cannot be split");
            }
        }
        Ok(())
    }

    fn check_move(&self, vreg: VReg, from: PReg, to: PReg, lanes: LaneMask) -> Result<(), String> {
        let (target, class_id) = (self.context.target, self.context.class_of(vreg));
        require!(
            target.tracks_lanes(class_id) || lanes == LaneMask::ALL,
            "class {} does not track lanes, so it is moved whole",
            target.class(class_id).name
        );
        let widest = target.widest_class(class_id);
        let Some(cross) = target.class(class_id).cross_copy.or(target.class(widest).cross_copy) else {
            return self.check_register(vreg, from, widest).and(self.check_register(vreg, to, widest));
        };
        let is_between = |from_class, to_class| {
            self.check_register(vreg, from, from_class).is_ok()
                && self.check_register(vreg, to, to_class).is_ok()
        };
        // Members of the widest class outside the virtual register's class may have a direct move.
        let is_direct = target.class(widest).cross_copy.is_none()
            && is_between(widest, widest)
            && !(target.order(class_id).contains(from) && target.order(class_id).contains(to));
        require!(
            is_direct || is_between(widest, cross) || is_between(cross, widest),
            "class {} has no direct move: a copy must go to or from a register of class {}",
            target.class(class_id).name,
            target.class(cross).name
        );
        Ok(())
    }

    fn check_remat(&self, vreg: VReg, inst: InstId, to: PReg, inputs: &[PReg]) -> Result<(), String> {
        let context = self.context;
        require!(
            context.function.insts().get(inst).is_some_and(|original| original.remat.is_some()),
            "{inst} is not rematerializable"
        );
        let def = context.get_operand(inst, 0).operand;
        self.check_register(vreg, to, def.class)?;
        let expected = context.iter_remat_inputs(inst).count();
        require!(inputs.len() == expected, "{inst} has {expected} virtual inputs, not {}", inputs.len());
        for ((input, input_vreg), &reg) in context.iter_remat_inputs(inst).zip(inputs) {
            self.check_register(input_vreg, reg, input.operand.class)?;
            let parts =
                context.target.sub_reg(to, def.sub).zip(context.target.sub_reg(reg, input.operand.sub));
            require!(
                !(def.flags.contains(OperandFlags::EARLY_CLOBBER)
                    && input.operand.is_read()
                    && parts.is_some_and(|(written, read)| context.target.overlap(written, read))),
                "its def is an early clobber, and overlaps the input {input_vreg}"
            );
        }
        Ok(())
    }
}
