//! Formatting of the checker's error messages.

use super::obligation::{Failure, Storage, Value, Writer};
use super::{CheckContext, CheckError, LocatedOperand, Read};
use crate::ir::{
    DebugValueId, Edit, EditKind, InsertPoint, InstDisposition, InstId, Location, OperandId, Reg,
};
use crate::target::SubRegIdx;

impl CheckContext<'_> {
    /// The instruction that precedes `point`, or `None` if `point` is out of range.
    pub(super) fn find_preceding_inst(self, point: InsertPoint) -> Option<InstId> {
        let function = self.function;
        match point {
            InsertPoint::After(inst) => (inst.index() < function.insts().len()).then_some(inst),
            InsertPoint::Edge(edge) => {
                function.edges().get(edge).map(|edge| function.blocks()[edge.from].last())
            }
        }
    }

    pub(super) fn describe_inst(self, inst: InstId) -> String {
        format!("{inst} ({})", self.function.mnemonic(inst))
    }

    pub(super) fn describe_reg(self, reg: Reg) -> String {
        match reg.as_physical().and_then(|reg| self.target.spec().registers.get(reg)) {
            Some(register) => format!("${}", register.name),
            None => format!("{reg:?}"),
        }
    }

    pub(super) fn describe_location(self, location: Location) -> String {
        match location {
            Location::Reg(reg) => self.describe_reg(reg.into()),
            Location::Slot(slot) => slot.to_string(),
            Location::Remat(inst) => format!("a remat of {inst}"),
            Location::Nowhere => "nowhere".into(),
        }
    }

    fn describe_value(self, located: LocatedOperand) -> String {
        let reg = self.describe_reg(located.operand.reg);
        match located.operand.sub {
            SubRegIdx::WHOLE => reg,
            sub => format!("{reg}.{}", self.target.spec().sub_reg_indices[sub].name),
        }
    }

    pub(super) fn describe_operand(self, located: LocatedOperand) -> String {
        match located.operand.reg.as_virtual() {
            Some(_) => {
                format!("{} in {}", self.describe_value(located), self.describe_location(located.location))
            }
            None => self.describe_value(located),
        }
    }

    pub(super) fn describe_edit(self, edit: &Edit) -> String {
        let (kind_name, to) = match edit.kind {
            EditKind::Copy { to, .. } => ("copy", Location::Reg(to)),
            EditKind::Spill { to, .. } => ("spill", Location::Slot(to)),
            EditKind::Reload { to, .. } => ("reload", Location::Reg(to)),
            EditKind::Remat { to, .. } => ("remat", Location::Reg(to)),
        };
        format!(
            "the {kind_name} of {} to {} {}",
            edit.vreg,
            self.describe_location(to),
            self.describe_insert_point(edit.insert_point)
        )
    }

    pub(super) fn describe_insert_point(self, point: InsertPoint) -> String {
        match point {
            InsertPoint::After(inst) => format!("after {inst}"),
            InsertPoint::Edge(id) => match self.function.edges().get(id) {
                Some(edge) => format!("on the edge from {} to {}", edge.from, edge.to),
                None => format!("on {id}"),
            },
        }
    }

    pub(super) fn describe_debug_value(
        self,
        value: DebugValueId,
        locations: &[Location],
        point: InsertPoint,
    ) -> String {
        let name =
            self.function.debug_values[value].variable.map_or(value.to_string(), |name| name.to_string());
        let locations: Vec<String> =
            locations.iter().map(|&location| self.describe_location(location)).collect();
        format!(
            "the debug value {} puts {name} in {}",
            self.describe_insert_point(point),
            locations.join(" and ")
        )
    }

    pub(super) fn describe_failure(self, read: Read, failure: Failure) -> CheckError {
        let debug = &self.allocation.debug;
        let (inst, read_description) = match read {
            Read::Operand(id) => self.describe_read(id),
            Read::RematInputs(index) => {
                let edit = &self.allocation.edits[index];
                let read_description =
                    format!("{} needs the inputs that the original had", self.describe_edit(edit));
                (self.find_preceding_inst(edit.insert_point), read_description)
            }
            Read::DebugValue(id) => {
                let after = self.function.debug_values[id].after;
                (Some(after), self.describe_debug_value(id, &debug.initial[id], InsertPoint::After(after)))
            }
            Read::DebugEdit(index) => {
                let edit = &debug.edits[index];
                (
                    self.find_preceding_inst(edit.insert_point),
                    self.describe_debug_value(edit.value, &edit.locations, edit.insert_point),
                )
            }
        };
        CheckError {
            inst,
            message: format!(
                "{read_description}, but on some path finds {}",
                self.describe_actual_value(failure)
            ),
        }
    }

    fn describe_read(self, id: OperandId) -> (Option<InstId>, String) {
        let function = self.function;
        let inst = function.insts().indices().find(|&inst| function.operand_ids(inst).contains(&id));
        let inst = inst.expect("every operand belongs to an instruction");
        let read = self.get_operand(inst, id.index() - function.operand_ids(inst).start.index());
        (Some(inst), format!("{} reads {}", self.describe_inst(inst), self.describe_operand(read)))
    }

    fn describe_actual_value(self, Failure { obligation, origin }: Failure) -> String {
        if let Value::Variable(..) = obligation.value {
            return "that the variable has no value, or one of another form".into();
        }
        let storage = match obligation.storage {
            Storage::Clobbered(writer) => return self.describe_writer(writer),
            Storage::RematResult(inst, _) => return format!("the result of {}", self.describe_defs(inst)),
            Storage::Reg(reg) => self.describe_reg(reg.into()),
            Storage::Slot(slot, _) => slot.to_string(),
        };
        let (origin, relation) = match obligation.value {
            Value::Constant(_, inst) => (inst, "on entry, not the result of"),
            _ if self.iter_defs(origin).next().is_none() => {
                return format!("what {storage} held on entry to {}", self.function.block_of(origin));
            }
            _ => (origin, "before"),
        };
        format!("what {storage} held {relation} {}", self.describe_defs(origin))
    }

    fn describe_writer(self, writer: Writer) -> String {
        match writer {
            Writer::Unrecorded => "another value".into(),
            Writer::Inst(inst) if self.function.insts()[inst].call_mask.is_some() => {
                format!("what the call {} left there", self.describe_inst(inst))
            }
            Writer::Inst(inst) => format!("what was written by {}", self.describe_defs(inst)),
            Writer::Edit(index) => {
                format!(
                    "it destroyed, or only partly moved, by {}",
                    self.describe_edit(&self.allocation.edits[index as usize])
                )
            }
            Writer::Edge(edge) => {
                format!("a value that arrives {}", self.describe_insert_point(InsertPoint::Edge(edge)))
            }
        }
    }

    fn describe_defs(self, inst: InstId) -> String {
        let is_deleted = self.allocation.dispositions[inst] == InstDisposition::Deleted;
        let describe = |def| if is_deleted { self.describe_value(def) } else { self.describe_operand(def) };
        let defs: Vec<String> = self.iter_defs(inst).map(describe).collect();
        let verb = if is_deleted { "is deleted and defined" } else { "defines" };
        format!("{}, which {verb} {}", self.describe_inst(inst), defs.join(" and "))
    }
}
