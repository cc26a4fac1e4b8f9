//! The effect of code on storage: an obligation on a written location moves to the source of the write, or
//! becomes an obligation that the value is undefined.

use super::Transfer;
use crate::check::LocatedOperand;
use crate::check::obligation::{Obligation, Storage, Width};
use crate::ir::{InstId, InstKind, Location, Reg};
use crate::target::{LaneMask, PReg, SubRegIdx};

/// A write to an entire register or slot.
#[derive(Clone, Copy)]
pub(super) struct Move {
    /// The source, or `None` if the write is a clobber.
    pub from: Option<Storage>,
    pub to: Storage,
    /// The lanes of `to` that are guaranteed to be copied.
    pub lanes: LaneMask,
    pub width: Width,
}

impl Move {
    pub fn clobber(to: Storage) -> Self {
        Self { from: None, to, lanes: LaneMask::NONE, width: 0 }
    }
}

impl Transfer<'_> {
    pub(super) fn transfer_move(&mut self, write: Move) {
        self.obligations.extract(None, Some(write.to));
        while let Some(obligation) = self.obligations.extracted.pop() {
            let unaffected = self.apply_write(obligation, write);
            self.insert(unaffected);
        }
    }

    /// Propagates `obligation` over the writes of `inst`, except its defs of `skipped`.
    pub(super) fn transfer_writes(&mut self, mut obligation: Obligation, inst: InstId, skipped: Option<Reg>) {
        let context = self.context;
        let inst_data = context.function.insts()[inst];
        if context.writes_defs(inst) {
            for def in context.iter_defs(inst).filter(|def| Some(def.operand.reg) != skipped) {
                obligation = self.transfer_write(obligation, inst, def);
            }
        }
        let is_clobbered = match obligation.storage {
            Storage::Reg(reg) => inst_data.call_mask.is_some_and(|mask| !context.target.preserves(mask, reg)),
            Storage::RematResult(original, _) => original == inst && !context.is_trivial_remat(inst),
            Storage::Slot(..) | Storage::Clobbered(_) => false,
        };
        self.insert(if is_clobbered {
            Obligation { storage: self.get_clobbered_storage(), ..obligation }
        } else {
            obligation
        });
    }

    /// Propagates `obligation` over `def`, and returns the lanes that `def` does not write.
    fn transfer_write(&mut self, obligation: Obligation, inst: InstId, def: LocatedOperand) -> Obligation {
        let context = self.context;
        let written = match (context.get_clobbered_reg(def), def.location, obligation.storage) {
            (Some(reg), _, Storage::Reg(storage)) if context.target.overlap(reg, storage) => {
                Storage::Reg(reg)
            }
            (_, Location::Slot(slot), Storage::Slot(storage, _)) if slot == storage => {
                Storage::Slot(slot, SubRegIdx::WHOLE)
            }
            _ => return obligation,
        };
        let known_move = match (context.function.insts()[inst].kind, def.location) {
            (InstKind::Copy, _) if !context.get_operand(inst, 1).operand.is_read() => None,
            (InstKind::Copy, _) if context.is_identity(def, context.get_operand(inst, 1)) => {
                return obligation;
            }
            (InstKind::Copy, _) if !self.is_untracked(context.get_operand(inst, 1)) => {
                self.get_copy_move(def, context.get_operand(inst, 1))
            }
            (_, Location::Reg(reg))
                if def.operand.reg.as_virtual().is_some() && context.is_trivial_remat(inst) =>
            {
                Some(self.get_remat_move(inst, reg))
            }
            _ => None,
        };
        let remaining = known_move.map_or(obligation, |write| self.apply_write(obligation, write));
        self.apply_write(remaining, Move::clobber(written))
    }

    /// The move that a copy instruction performs. `source` must not be `undef`.
    fn get_copy_move(&self, def: LocatedOperand, source: LocatedOperand) -> Option<Move> {
        let context = self.context;
        let get_endpoint = |located: LocatedOperand| {
            let is_whole =
                located.operand.sub == SubRegIdx::WHOLE && located.operand.reg.as_virtual().is_some();
            match context.get_accessed_reg(located) {
                Some(reg) if !is_whole => Some((Storage::Reg(reg), context.compute_register_width(reg))),
                _ if is_whole => Some((
                    Storage::from_location(located.location)?,
                    context.get_value_width(located.operand.reg),
                )),
                _ => None,
            }
        };
        let ((to, to_width), (from, from_width)) = (get_endpoint(def)?, get_endpoint(source)?);
        Some(Move { from: Some(from), to, lanes: LaneMask::ALL, width: to_width.min(from_width) })
    }

    /// The move equivalent to executing `inst` with its def in `to`.
    pub(super) fn get_remat_move(&self, inst: InstId, to: PReg) -> Move {
        let context = self.context;
        let def = LocatedOperand { location: Location::Reg(to), ..context.get_operand(inst, 0) };
        let written = context.get_clobbered_reg(def).unwrap_or(to);
        let part = if written == to { SubRegIdx::WHOLE } else { def.operand.sub };
        let from = Some(Storage::RematResult(inst, part));
        Move { from, to: Storage::Reg(written), lanes: LaneMask::ALL, width: Width::MAX }
    }

    /// Inserts the obligations for the lanes of `obligation` that `write` overwrites, and returns the other
    /// lanes.
    fn apply_write(&mut self, obligation: Obligation, write: Move) -> Obligation {
        let written_lanes = obligation.lanes
            & match (obligation.storage, write.to) {
                (Storage::Reg(storage), Storage::Reg(to)) => {
                    self.context.get_clobbered_lanes(obligation.value.reg(), storage, to)
                }
                (Storage::Slot(storage, _), Storage::Slot(to, _)) if storage == to => LaneMask::ALL,
                _ => LaneMask::NONE,
            };
        if !written_lanes.is_empty() {
            let moved = self.get_source_obligation(Obligation { lanes: written_lanes, ..obligation }, write);
            let clobbered_lanes = written_lanes & !moved.map_or(LaneMask::NONE, |moved| moved.lanes);
            moved.into_iter().for_each(|moved| self.insert(moved));
            self.insert(Obligation {
                storage: self.get_clobbered_storage(),
                lanes: clobbered_lanes,
                ..obligation
            });
        }
        Obligation { lanes: obligation.lanes & !written_lanes, ..obligation }
    }

    /// The obligation on the source of `write` that implies `obligation`, restricted to the copied lanes.
    fn get_source_obligation(&self, obligation: Obligation, write: Move) -> Option<Obligation> {
        let context = self.context;
        let (from, value) = (write.from?, obligation.value.reg());
        let (storage, to) = match (obligation.storage, write.to) {
            (Storage::Reg(storage), Storage::Reg(to)) => (storage, to),
            (Storage::Slot(_, part), _) if obligation.width == write.width => {
                let width = obligation.width.min(context.get_value_width(value));
                return Some(Obligation {
                    storage: context.get_sub_storage(from, part)?,
                    width,
                    ..obligation
                });
            }
            _ => return None,
        };

        let is_wide_enough = write.width == Width::MAX
            || storage == to && obligation.width <= write.width
            || context.compute_register_width(to) <= write.width;
        let (storage, lanes) = match context.find_sub_reg_index(storage, to) {
            _ if !is_wide_enough => return None,
            Some(part) if write.lanes == LaneMask::ALL => {
                (context.get_sub_storage(from, part)?, obligation.lanes)
            }
            Some(SubRegIdx::WHOLE) if context.has_lanes_of(storage, value) => {
                (from, obligation.lanes & write.lanes)
            }
            Some(part) if write.lanes.covers(context.target.spec().sub_reg_indices[part].lanes) => {
                (context.get_sub_storage(from, part)?, obligation.lanes)
            }
            None if write.lanes == LaneMask::ALL && context.has_lanes_of(storage, value) => (
                context.get_super_storage(from, context.find_sub_reg_index(to, storage)?, value)?,
                obligation.lanes,
            ),
            _ => return None,
        };
        let width = if matches!(storage, Storage::Slot(..)) { write.width } else { obligation.width };
        Some(Obligation { storage, lanes, width, ..obligation })
    }
}
