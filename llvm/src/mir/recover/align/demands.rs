//! The values that later instructions read, and where they expect them: the state of the alignment's backward
//! dataflow analysis.
//!
//! This is an approximation of the checker's proof obligations, which ignores widths. It only guides the
//! alignment, so an error here cannot make wrong code pass.

use alloc_core::{Function, LaneMask, Location, Operand, Reg, SubRegIdx, Target, VReg};

/// The `lanes` of `value` are expected in `location`, or in the part of it that they occupy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Demand {
    pub value: Reg,
    pub location: Location,
    lanes: LaneMask,
}

#[derive(Clone)]
pub(super) struct Demands<'a> {
    function: &'a Function,
    pub entries: Vec<Demand>,
}

/// Whether two registers or slots share storage.
pub(super) fn locations_overlap(target: &Target, a: Location, b: Location) -> bool {
    a == b || matches!((a, b), (Location::Reg(a), Location::Reg(b)) if target.overlap(a, b))
}

/// The location before a move to `to` from `from` of what is in `location` after it.
pub(super) fn trace_move(target: &Target, location: Location, to: Location, from: Location) -> Location {
    let (Location::Reg(part), Location::Reg(to), Location::Reg(source)) = (location, to, from) else {
        return from;
    };
    let index = target.register(to).sub_registers.iter().find(|&&(_, sub)| sub == part);
    index.and_then(|&(index, _)| target.sub_reg(source, index)).map_or(from, Location::Reg)
}

impl<'a> Demands<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self { function, entries: Vec::new() }
    }

    /// Sorts the entries, and merges those of one value and location.
    pub fn normalize(&mut self) {
        self.entries.sort_by_key(|demand| (demand.value, demand.location));
        self.entries.dedup_by(|next, kept| {
            let is_duplicate = (next.value, next.location) == (kept.value, kept.location);
            kept.lanes |= if is_duplicate { next.lanes } else { LaneMask::NONE };
            is_duplicate
        });
    }

    fn get_tracked_register(&self, value: Reg) -> Option<VReg> {
        value
            .as_virtual()
            .filter(|&vreg| self.function.target().tracks_lanes(self.function.vreg_classes()[vreg]))
    }

    fn get_lanes(&self, value: Reg, sub: SubRegIdx) -> LaneMask {
        let get_lanes = |vreg| self.function.target().lanes(self.function.vreg_classes()[vreg], sub);
        self.get_tracked_register(value).map_or(LaneMask::ALL, get_lanes)
    }

    /// The part of `location` that holds `operand`, if its lanes are tracked separately.
    fn narrow_location(&self, location: Location, operand: Operand) -> Location {
        match location {
            Location::Reg(reg) if self.get_tracked_register(operand.reg).is_some() => {
                self.function.target().sub_reg(reg, operand.sub).map_or(location, Location::Reg)
            }
            _ => location,
        }
    }

    /// Adds the demand of `operand`, whose whole register is in `location`.
    pub fn add_read(&mut self, operand: Operand, location: Location) {
        let (location, lanes) =
            (self.narrow_location(location, operand), self.get_lanes(operand.reg, operand.sub));
        self.add_demand(Demand { value: operand.reg, location, lanes });
    }

    fn add_demand(&mut self, demand: Demand) {
        match self
            .entries
            .iter_mut()
            .find(|other| (other.value, other.location) == (demand.value, demand.location))
        {
            Some(existing) => existing.lanes |= demand.lanes,
            None => self.entries.push(demand),
        }
    }

    pub fn is_defined_by(&self, demand: &Demand, def: Operand) -> bool {
        match (demand.value.as_physical(), def.reg.as_physical()) {
            (Some(required), Some(written)) => self.function.target().overlap(required, written),
            _ => demand.value == def.reg && demand.lanes.intersects(self.get_lanes(def.reg, def.sub)),
        }
    }

    /// The locations in which the result of `def` is expected.
    pub fn iter_locations(&self, def: Operand) -> impl Iterator<Item = Location> {
        let demands = self.entries.iter().filter(move |demand| self.is_defined_by(demand, def));
        demands.map(move |demand| self.narrow_location(demand.location, def))
    }

    /// The demands on `location`.
    pub fn iter_at(&self, location: Location) -> impl Iterator<Item = &Demand> + Clone {
        self.entries
            .iter()
            .filter(move |demand| locations_overlap(self.function.target(), demand.location, location))
    }

    /// Steps back over the definition of a value.
    pub fn define_value(&mut self, def: Operand) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.retain_mut(|demand| {
            if demand.value == def.reg && def.is_partial_def() {
                let is_tracked = self.get_tracked_register(def.reg).is_some();
                demand.lanes &= if is_tracked { !self.get_lanes(def.reg, def.sub) } else { LaneMask::ALL };
                return !demand.lanes.is_empty();
            }
            demand.value != def.reg && !self.is_defined_by(demand, def)
        });
        self.entries = entries;
    }

    /// Removes the demand for `value` in `location`, unless the lanes of `value` are tracked.
    pub fn remove_untracked(&mut self, value: Reg, location: Location) {
        let is_tracked = self.get_tracked_register(value).is_some();
        self.entries.retain(|demand| is_tracked || (demand.value, demand.location) != (value, location));
    }

    /// Steps back over a copy of the input that the output lacks.
    pub fn rename_value(&mut self, def: Operand, source: Operand) {
        let defined =
            self.entries.iter().filter(|demand| source.is_read() && self.is_defined_by(demand, def));
        let defined: Vec<Demand> = defined.copied().collect();
        self.define_value(def);
        let target = self.function.target();
        for Demand { mut location, lanes, .. } in defined {
            if let Location::Reg(reg) = location {
                let part = target.sub_reg(reg, def.sub).unwrap_or(reg);
                let is_widened =
                    source.sub != SubRegIdx::WHOLE && self.get_tracked_register(source.reg).is_none();
                let whole =
                    is_widened.then(|| target.super_reg(part, source.sub, target.widest_class(source.class)));
                location = Location::Reg(whole.flatten().unwrap_or(part));
            }
            let source_lanes = self.get_lanes(source.reg, source.sub);
            let has_same_lanes = def.sub == source.sub && source_lanes == self.get_lanes(def.reg, def.sub);
            self.add_demand(Demand {
                value: source.reg,
                location,
                lanes: if has_same_lanes { lanes & source_lanes } else { source_lanes },
            });
        }
    }

    /// Steps back over a write to `to`, which is a move if `from` is given.
    pub fn write_location(&mut self, to: Location, from: Option<Location>) {
        let target = self.function.target();
        let written: Vec<Demand> =
            self.entries.extract_if(.., |demand| locations_overlap(target, demand.location, to)).collect();
        for demand in written {
            let mut lanes = demand.lanes;
            if let (Location::Reg(whole), Location::Reg(part)) = (demand.location, to)
                && self.get_tracked_register(demand.value).is_some()
                && let Some(&(index, _)) =
                    target.register(whole).sub_registers.iter().find(|&&(_, sub)| sub == part)
            {
                lanes &= target.spec().sub_reg_indices[index].lanes;
            }
            if lanes != demand.lanes {
                self.add_demand(Demand { lanes: demand.lanes & !lanes, ..demand });
            }
            if let Some(from) = from.filter(|_| !lanes.is_empty()) {
                self.add_demand(Demand {
                    location: trace_move(target, demand.location, to, from),
                    lanes,
                    ..demand
                });
            }
        }
    }
}
