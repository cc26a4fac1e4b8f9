//! Transfer functions for debug values: each location given for a variable is a read of its value.

use std::ops::Range;

use super::Transfer;
use crate::check::Read;
use crate::check::obligation::{Failure, Obligation, Storage, Value};
use crate::ir::{DebugValueId, InsertPoint, Location, Operand, OperandFlags, VReg};
use crate::util::ids;

impl Transfer<'_> {
    pub(super) fn transfer_with_debug_values(
        &mut self,
        point: InsertPoint,
        edits: Range<usize>,
    ) -> Result<(), Failure> {
        let (function, debug) = (self.context.function, &self.context.allocation.debug);
        let first = debug.edits.partition_point(|edit| edit.insert_point < point);
        let count = debug.edits[first..].iter().take_while(|edit| edit.insert_point == point).count();
        let mut debug_edits = (first..first + count).rev().peekable();
        for position in (0..=edits.len()).rev() {
            while let Some(index) =
                debug_edits.next_if(|&index| debug.edits[index].position as usize == position)
            {
                let edit = &debug.edits[index];
                if !edit.ends && self.should_check(Read::DebugEdit(index)) {
                    self.add_debug_reads(edit.value, &edit.locations, |vreg, index| {
                        Value::Variable(vreg, edit.value, index)
                    });
                }
            }
            if position > 0 {
                self.transfer_edit(edits.start + position - 1);
            }
        }
        let InsertPoint::After(inst) = point else { return Ok(()) };
        for id in ids(function.debug_values_after(inst)).rev() {
            self.transfer_debug_value(id)?;
            if self.should_check(Read::DebugValue(id)) {
                self.add_debug_reads(id, &debug.initial[id], |vreg, _| Value::Current(vreg.into()));
            }
        }
        Ok(())
    }

    fn add_debug_reads(
        &mut self,
        id: DebugValueId,
        locations: &[Location],
        value: impl Fn(VReg, u16) -> Value,
    ) {
        let context = self.context;
        for ((&(vreg, sub), &location), index) in
            context.function.debug_values[id].operands.iter().zip(locations).zip(0..)
        {
            let operand = Operand::virt(vreg, context.class_of(vreg), OperandFlags::empty()).with_sub(sub);
            if let Some(storage) = Storage::from_location(location) {
                self.insert(Obligation {
                    value: value(vreg, index),
                    ..context.get_read_obligation(operand, storage)
                });
            }
        }
    }

    /// Above the debug value `id`, an obligation on its variable becomes one on the corresponding operand.
    fn transfer_debug_value(&mut self, id: DebugValueId) -> Result<(), Failure> {
        let function = self.context.function;
        let binding = &function.debug_values[id];
        binding.variable.into_iter().for_each(|variable| self.obligations.extract_variable(variable));
        while let Some(obligation) = self.obligations.extracted.pop() {
            let Value::Variable(_, required_form, index) = obligation.value else { continue };
            if required_form != id && function.debug_form(required_form) != function.debug_form(id) {
                return Err(Failure { obligation, origin: binding.after });
            }
            self.insert(Obligation {
                value: Value::Current(binding.operands[usize::from(index)].0.into()),
                ..obligation
            });
        }
        Ok(())
    }
}
