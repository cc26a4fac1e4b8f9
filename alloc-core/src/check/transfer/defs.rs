//! The effect of an instruction on values: an obligation on a value that it defines is discharged, fails,
//! or becomes an obligation on the value's source.

use super::{Transfer, is_in_same_register};
use crate::check::LocatedOperand;
use crate::check::obligation::{Failure, Obligation, Storage, Value};
use crate::ir::{InstDisposition, InstId, InstKind};
use crate::target::{LaneMask, SubRegIdx};

impl Transfer<'_> {
    /// Propagates `obligation` from after `inst` to before it.
    #[inline]
    pub(super) fn transfer_defs(&mut self, obligation: Obligation, inst: InstId) -> Result<(), Failure> {
        let context = self.context;
        let reg = match obligation.value {
            Value::Current(reg) => reg,
            Value::Input(vreg, operand) if context.function.operand_ids(inst).contains(&operand) => {
                self.transfer_writes(
                    Obligation { value: Value::Current(vreg.into()), ..obligation },
                    inst,
                    None,
                );
                return Ok(());
            }
            Value::Input(..) | Value::Constant(..) | Value::Variable(..) => {
                self.transfer_writes(obligation, inst, None);
                return Ok(());
            }
        };

        // The lanes whose value `inst` does not define.
        let mut live_through_lanes = obligation.lanes;
        let mut updated_in_place = None;
        for def in context.iter_defs(inst) {
            let defined = match (reg.as_physical(), def.operand.reg.as_physical()) {
                (Some(required), Some(written)) => context.get_shared_units(required, written),
                _ if def.operand.reg == reg => context.get_accessed_lanes(def.operand),
                _ => continue,
            };
            if obligation.lanes.intersects(defined) {
                self.resolve_def(Obligation { lanes: obligation.lanes & defined, ..obligation }, inst, def)?;
            }
            match reg.as_virtual() {
                Some(_) if !def.operand.is_partial_def() => live_through_lanes = LaneMask::NONE,
                Some(vreg) if !context.tracks_lanes(vreg) => {}
                _ => live_through_lanes &= !defined,
            }
            if reg.as_virtual().is_some() && Storage::from_location(def.location) == Some(obligation.storage)
            {
                updated_in_place = Some(reg);
            }
        }

        let call = context.function.insts()[inst].call_mask.zip(reg.as_physical());
        let is_undefined = call.is_some_and(|(mask, reg)| !context.target.preserves(mask, reg));
        if !live_through_lanes.is_empty() && !is_undefined {
            self.transfer_writes(
                Obligation { lanes: live_through_lanes, ..obligation },
                inst,
                updated_in_place,
            );
        }
        Ok(())
    }

    /// Resolves an obligation on lanes that `def` defines.
    #[inline]
    fn resolve_def(
        &mut self,
        obligation: Obligation,
        inst: InstId,
        def: LocatedOperand,
    ) -> Result<(), Failure> {
        let context = self.context;
        let inst_data = context.function.insts()[inst];
        let is_emitted = context.allocation.dispositions[inst] != InstDisposition::Deleted;
        let is_def_location = match obligation.storage {
            Storage::Reg(_) if def.operand.reg.as_physical().is_some() => is_in_same_register(obligation),
            Storage::Slot(..) if obligation.width != context.get_value_width(def.operand.reg) => false,
            storage => Storage::from_location(def.location) == Some(storage),
        };
        if is_def_location && is_emitted || inst_data.kind == InstKind::ImplicitDef {
            return Ok(());
        }
        if inst_data.kind == InstKind::Copy && !self.is_untracked(context.get_operand(inst, 1)) {
            return self.transfer_copy(obligation, inst, is_def_location);
        }
        match def.operand.reg.as_virtual() {
            Some(_) if obligation.storage == Storage::RematResult(inst, SubRegIdx::WHOLE) => Ok(()),
            // A remat or an earlier execution of `inst` may have written the same constant to the storage.
            Some(vreg)
                if context.is_trivial_remat(inst) && !matches!(obligation.storage, Storage::Clobbered(_)) =>
            {
                self.transfer_writes(
                    Obligation { value: Value::Constant(vreg, inst), ..obligation },
                    inst,
                    None,
                );
                Ok(())
            }
            _ => Err(Failure { obligation, origin: inst }),
        }
    }

    /// Turns an obligation on the destination of the copy `inst` into one on its source: their values are
    /// equal.
    fn transfer_copy(
        &mut self,
        obligation: Obligation,
        inst: InstId,
        is_def_location: bool,
    ) -> Result<(), Failure> {
        let context = self.context;
        let (def, source) = (context.get_operand(inst, 0), context.get_operand(inst, 1));
        if !source.operand.is_read() {
            return Ok(());
        }
        let storage = match Storage::from_location(source.location) {
            Some(storage) if is_def_location => Some(storage),
            _ => self.find_source_storage(obligation, def, source),
        };
        let mut source_obligation =
            context.get_read_obligation(source.operand, storage.ok_or(Failure { obligation, origin: inst })?);
        if matches!(source_obligation.storage, Storage::Slot(..)) {
            source_obligation.width = obligation.width;
        } else if source.operand.sub == SubRegIdx::WHOLE {
            source_obligation.width = source_obligation.width.min(obligation.width);
        }
        // Lane masks are comparable only between operands of one class and sub-register index.
        let get_lane_layout = |located: LocatedOperand| {
            let vreg = located.operand.reg.as_virtual()?;
            Some((context.target.widest_class(context.class_of(vreg)), located.operand.sub))
        };
        if get_lane_layout(def).is_some() && get_lane_layout(def) == get_lane_layout(source) {
            source_obligation.lanes &= obligation.lanes | !context.get_accessed_lanes(def.operand);
        }
        self.transfer_writes(source_obligation, inst, None);
        Ok(())
    }

    /// The storage that must hold the entire `source` for `def` to be where `obligation` requires it.
    fn find_source_storage(
        &self,
        obligation: Obligation,
        def: LocatedOperand,
        source: LocatedOperand,
    ) -> Option<Storage> {
        let context = self.context;
        if let Storage::Clobbered(_) = obligation.storage {
            return Some(obligation.storage);
        }
        let index = match (def.operand.reg.as_physical(), obligation.value.reg().as_physical()) {
            (Some(written), Some(required)) => context.find_sub_reg_index(written, required)?,
            _ => def.operand.sub,
        };
        let copied = context.get_sub_storage(obligation.storage, index)?;
        let source_storage = Storage::from_location(source.location).filter(|&source_storage| {
            context.get_sub_storage(source_storage, source.operand.sub) == Some(copied)
        });
        source_storage.or_else(|| context.get_super_storage(copied, source.operand.sub, source.operand.reg))
    }
}
