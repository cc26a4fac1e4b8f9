//! Queries on a function's debug values.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::{BlockId, DebugValueId, Function, InstId, VReg, Variable};
use crate::target::{ClassId, SubRegIdx};

impl Function {
    /// The debug values that follow `inst`.
    pub fn debug_values_after(&self, inst: InstId) -> Range<DebugValueId> {
        self.find_debug_values(inst..inst + 1)
    }

    /// The debug values in `block`.
    pub fn debug_values_in(&self, block: BlockId) -> Range<DebugValueId> {
        self.find_debug_values(self.blocks()[block].insts.clone())
    }

    fn find_debug_values(&self, insts: Range<InstId>) -> Range<DebugValueId> {
        let find_first_from =
            |inst| DebugValueId::new(self.debug_values.raw.partition_point(|value| value.after < inst));
        find_first_from(insts.start)..find_first_from(insts.end)
    }

    /// A key that is equal for two debug values if, given the same locations, they describe the same variable
    /// identically.
    pub(crate) fn debug_form(&self, id: DebugValueId) -> DebugForm {
        let value = &self.debug_values[id];
        let describe_operand =
            |&(vreg, sub): &(VReg, _)| (self.target().widest_class(self.vreg_classes()[vreg]), sub);
        (value.variable, value.expression, value.operands.iter().map(describe_operand).collect())
    }
}

pub(crate) type DebugForm = (Option<Variable>, u32, SmallVec<(ClassId, SubRegIdx), 4>);
