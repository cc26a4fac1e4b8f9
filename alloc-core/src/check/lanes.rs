//! Lane masks, widths and sub-register relations of values in registers and slots.

use super::CheckContext;
use super::obligation::{Obligation, Storage, Value, Width};
use crate::ir::{Operand, Reg, VReg};
use crate::target::{ClassId, LaneMask, PReg, SubRegIdx};

impl CheckContext<'_> {
    /// The spill size of `class`. Scalable sizes are scaled to compare above all fixed ones.
    #[inline]
    pub(super) fn get_class_width(self, class: ClassId) -> Width {
        let class = self.target.class(class);
        if class.scalable { class.spill_size.saturating_mul(1 << 16) } else { class.spill_size }
    }

    /// The width of the value of `reg`. A physical register has no class, so all of it is required.
    #[inline]
    pub(super) fn get_value_width(self, reg: Reg) -> Width {
        reg.as_virtual().map_or(Width::MAX, |vreg| self.get_class_width(self.class_of(vreg)))
    }

    /// The width of the widest class that contains `reg`. Linear in the number of classes.
    pub(super) fn compute_register_width(self, reg: PReg) -> Width {
        let classes = self.target.spec().classes.iter_enumerated();
        let containing = classes.filter(|(_, class)| class.order.contains(&reg));
        containing.map(|(class, _)| self.get_class_width(class)).max().unwrap_or(Width::MAX)
    }

    /// The lanes that `operand` accesses, in the encoding of [`Obligation::lanes`].
    #[inline]
    pub(super) fn get_accessed_lanes(self, operand: Operand) -> LaneMask {
        match (operand.reg.as_virtual(), operand.reg.as_physical()) {
            (Some(vreg), _) if self.tracks_lanes(vreg) => self.target.lanes(self.class_of(vreg), operand.sub),
            (_, Some(reg)) => LaneMask(!0 >> (64 - self.target.register(reg).units.len().clamp(1, 64))),
            _ => LaneMask::ALL,
        }
    }

    /// The obligation for reading `operand` from `storage`.
    #[inline(always)]
    pub(super) fn get_read_obligation(self, operand: Operand, storage: Storage) -> Obligation {
        let (value, width) = (Value::Current(operand.reg), self.get_value_width(operand.reg));
        Obligation { value, storage, lanes: self.get_accessed_lanes(operand), width }
    }

    /// The obligation that the slot bytes which `obligation` covers hold the value of `owner`, the virtual
    /// register that is spilled to the slot.
    pub(super) fn get_owner_obligation(self, obligation: Obligation, owner: VReg) -> Obligation {
        let value = Value::Current(owner.into());
        match obligation.storage {
            Storage::Slot(slot, part) if part != SubRegIdx::WHOLE => {
                let class = self.class_of(owner);
                let lanes =
                    if self.tracks_lanes(owner) { self.target.lanes(class, part) } else { LaneMask::ALL };
                Obligation { value, storage: Storage::Slot(slot, SubRegIdx::WHOLE), lanes, ..obligation }
            }
            _ => Obligation { value, ..obligation },
        }
    }

    /// One bit for each register unit of `reg` that `other` also contains.
    #[inline]
    pub(super) fn get_shared_units(self, reg: PReg, other: PReg) -> LaneMask {
        if reg == other {
            return LaneMask::ALL;
        }
        self.iter_shared_units(reg, other).map(|(index, _)| index.min(LaneMask::CAPACITY - 1)).collect()
    }

    fn iter_shared_units(self, reg: PReg, other: PReg) -> impl Iterator<Item = (usize, LaneMask)> {
        let others = &self.target.register(other).units;
        let units = self.target.register(reg).units.iter().enumerate();
        let shared = units.filter(move |(_, (unit, _))| others.iter().any(|(other, _)| other == unit));
        shared.map(|(index, &(_, lanes))| (index, lanes))
    }

    /// Whether the lane masks of `value` apply to `storage`. After a cross-class copy they may not.
    pub(super) fn has_lanes_of(self, storage: PReg, value: Reg) -> bool {
        value.as_virtual().is_some_and(|vreg| {
            self.tracks_lanes(vreg)
                && self.target.order(self.target.widest_class(self.class_of(vreg))).contains(storage)
        })
    }

    /// The lanes of `value`, held in `storage`, that a write to `written` clobbers.
    pub(super) fn get_clobbered_lanes(self, value: Reg, storage: PReg, written: PReg) -> LaneMask {
        if !self.target.overlap(storage, written) {
            LaneMask::NONE
        } else if value == storage.into() {
            self.get_shared_units(storage, written)
        } else if storage != written && self.has_lanes_of(storage, value) {
            let or_all = |lanes: LaneMask| if lanes.is_empty() { LaneMask::ALL } else { lanes };
            self.iter_shared_units(storage, written)
                .fold(LaneMask::NONE, |all, (_, lanes)| all | or_all(lanes))
        } else {
            LaneMask::ALL
        }
    }

    /// The sub-register index of `part` in `whole`.
    pub(super) fn find_sub_reg_index(self, part: PReg, whole: PReg) -> Option<SubRegIdx> {
        if part == whole {
            return Some(SubRegIdx::WHOLE);
        }
        self.target
            .register(whole)
            .sub_registers
            .iter()
            .find(|&&(_, sub)| sub == part)
            .map(|&(index, _)| index)
    }

    /// Applies the sub-register index `index` to `storage`.
    pub(super) fn get_sub_storage(self, storage: Storage, index: SubRegIdx) -> Option<Storage> {
        match storage {
            _ if index == SubRegIdx::WHOLE => Some(storage),
            Storage::Reg(reg) => self.target.sub_reg(reg, index).map(Storage::Reg),
            Storage::Slot(slot, SubRegIdx::WHOLE) => Some(Storage::Slot(slot, index)),
            Storage::RematResult(inst, SubRegIdx::WHOLE) => Some(Storage::RematResult(inst, index)),
            Storage::Slot(..) | Storage::RematResult(..) => None,
            Storage::Clobbered(_) => Some(storage),
        }
    }

    /// The storage of the entire `value`, given that its sub-register `index` is in `part`.
    pub(super) fn get_super_storage(self, part: Storage, index: SubRegIdx, value: Reg) -> Option<Storage> {
        match part {
            _ if index == SubRegIdx::WHOLE => Some(part),
            Storage::Reg(reg) => {
                let class = self.target.widest_class(self.class_of(value.as_virtual()?));
                self.target.super_reg(reg, index, class).map(Storage::Reg)
            }
            Storage::Slot(slot, sub) => (sub == index).then_some(Storage::Slot(slot, SubRegIdx::WHOLE)),
            Storage::RematResult(inst, sub) => {
                (sub == index).then_some(Storage::RematResult(inst, SubRegIdx::WHOLE))
            }
            Storage::Clobbered(_) => Some(part),
        }
    }
}
