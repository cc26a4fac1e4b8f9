//! Forward transfer functions on a [`LocationMap`] for instructions, edits and debug values.

use hashbrown::{HashMap, HashSet};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::location_map::{LocationMap, TrackedValue};
use crate::ir::{
    AllocatedInst, Allocation, BlockId, DebugValueId, Edit, EditKind, Function, InstDisposition, InstId,
    InstKind, Location, Operand, VReg, Variable,
};
use crate::target::{LaneMask, SubRegIdx};

type TrackedValues = SmallVec<TrackedValue, 4>;

pub(super) struct Transfer<'a> {
    function: &'a Function,
    /// For each debug value, the first one with the same form (variable, expression and operand classes).
    pub forms: IndexVec<DebugValueId, DebugValueId>,
    /// The virtual registers that a debug value names, or that a deleted copy reads.
    is_tracked: IndexVec<VReg, bool>,
    /// The trivially rematerializable instructions that the allocation rematerializes.
    constants: HashSet<InstId>,
    pub location_map: LocationMap,
    /// The locations that gained or lost a variable's value since the list was last cleared.
    pub changes: Vec<(Variable, DebugValueId, Location)>,
}

impl<'a> Transfer<'a> {
    pub fn new(function: &'a Function, allocation: &Allocation) -> Self {
        let mut first_by_form = HashMap::new();
        let forms = function
            .debug_values
            .indices()
            .map(|id| *first_by_form.entry(function.debug_form(id)).or_insert(id));

        let mut is_tracked = index_vec![false; function.vreg_classes().len()];
        let named = function.debug_values.iter().flat_map(|value| &value.operands).map(|&(vreg, _)| vreg);
        let deleted = function
            .insts()
            .indices()
            .filter(|&inst| allocation.dispositions[inst] == InstDisposition::Deleted);
        let sources = deleted.filter_map(|inst| function.operands(inst).get(1)?.reg.as_virtual());
        named.chain(sources).for_each(|vreg| is_tracked[vreg] = true);

        let by_edits = allocation.edits.iter().filter_map(|edit| match &edit.kind {
            EditKind::Remat { inst, inputs, .. } if inputs.is_empty() => Some(*inst),
            _ => None,
        });
        let by_copies = allocation.locations.iter().filter_map(|&location| match location {
            Location::Remat(inst) => Some(inst),
            _ => None,
        });
        Self {
            function,
            forms: forms.collect(),
            is_tracked,
            constants: by_edits.chain(by_copies).collect(),
            location_map: LocationMap::default(),
            changes: Vec::new(),
        }
    }

    /// Clobbers the live-in registers of `block`, since the incoming edge may define them.
    pub fn enter_block(&mut self, block: BlockId) {
        self.function.live_ins(block).iter().for_each(|&reg| self.clobber_location(Location::Reg(reg)));
    }

    /// Binds the variable of the debug value `id` to the current values of its operands.
    pub fn bind_variable(&mut self, id: DebugValueId) {
        let value = &self.function.debug_values[id];
        let Some(variable) = value.variable else { return };
        self.location_map.remove_values(
            |tracked| matches!(tracked, TrackedValue::Operand(other, ..) if other == variable),
        );
        for (index, &(vreg, _)) in value.operands.iter().enumerate() {
            for location in
                self.location_map.iter_locations(TrackedValue::Current(vreg)).collect::<SmallVec<_, 4>>()
            {
                self.location_map
                    .add(location, TrackedValue::Operand(variable, self.forms[id], index as u16));
            }
        }
    }

    pub fn transfer_edit(&mut self, edit: &Edit) {
        let (from, to) = match edit.kind {
            EditKind::Copy { from, to, lanes: LaneMask::ALL } => (Location::Reg(from), Location::Reg(to)),
            EditKind::Copy { to, .. } => (Location::Nowhere, Location::Reg(to)),
            EditKind::Spill { from, to } => (Location::Reg(from), Location::Slot(to)),
            EditKind::Reload { from, to } => (Location::Slot(from), Location::Reg(to)),
            EditKind::Remat { inst, to, .. } => (Location::Remat(inst), Location::Reg(to)),
        };
        let moved = self.get_moved_values(from, to, [Some(edit.vreg), None]);
        self.clobber_location(to);
        moved.into_iter().for_each(|tracked| self.add(to, tracked));
    }

    pub fn transfer_inst(&mut self, allocated: AllocatedInst) {
        let (function, inst) = (self.function, allocated.id);
        let operands = function.operands(inst).iter().copied().zip(allocated.locations.iter().copied());
        let (inst_data, is_emitted) =
            (function.insts()[inst], allocated.disposition != InstDisposition::Deleted);
        // A read proves the location of its value, even if the value is undefined on some paths.
        for (read, location) in operands.clone().filter(|(read, _)| is_emitted && read.is_read()) {
            if let Some(vreg) =
                read.reg.as_virtual().filter(|&vreg| self.is_tracked[vreg] && self.is_whole(read))
            {
                self.location_map.add(location, TrackedValue::Current(vreg));
            }
        }
        if let Some(mask) = inst_data.call_mask {
            let clobbered =
                self.location_map.clobber_registers(|reg| !function.target().preserves(mask, reg));
            clobbered.into_iter().for_each(|(location, tracked)| self.record_change(location, tracked));
        }

        let (mut writes, mut moved, mut defines_value) = (is_emitted, TrackedValues::new(), is_emitted);
        let mut pair = operands.clone();
        if let (InstKind::Copy, Some(def), Some(source)) = (inst_data.kind, pair.next(), pair.next()) {
            // A copy of `undef` may remain as a `KILL` even if it is deleted.
            let is_identity = self.get_accessed_location(def) == self.get_accessed_location(source);
            writes = !source.0.is_read() || is_emitted && !is_identity;
            let is_in_source = |vreg| {
                self.location_map.holds(source.1, TrackedValue::Current(vreg)) && self.is_whole(source.0)
            };
            defines_value |= is_identity && source.0.reg.as_virtual().is_none_or(is_in_source);
            if writes
                && source.0.is_read()
                && def.0.sub == SubRegIdx::WHOLE
                && source.0.sub == SubRegIdx::WHOLE
            {
                moved = self.get_moved_values(
                    source.1,
                    def.1,
                    [def.0.reg.as_virtual(), source.0.reg.as_virtual()],
                );
            }
        }

        let defs = operands.filter(|(def, _)| def.is_def());
        let defined: SmallVec<_, 2> = (defs.clone())
            .filter_map(|(def, location)| {
                Some((def.reg.as_virtual().filter(|&vreg| self.is_tracked[vreg])?, def, location))
            })
            .map(|(vreg, def, location)| {
                let is_complete = !def.is_partial_def()
                    || is_emitted && self.is_whole(def)
                    || self.location_map.holds(location, TrackedValue::Current(vreg));
                // Another def of the instruction may be allocated to the dead lanes.
                let is_overlapped = defs.clone().any(|(other, other_location)| {
                    matches!((location, other_location), (Location::Reg(reg), Location::Reg(other_reg))
                        if other.reg != def.reg && self.function.target().overlap(reg, other_reg))
                });
                (vreg, location, is_complete && !is_overlapped)
            })
            .collect();
        if writes {
            for (_, location) in defs {
                self.clobber_location(location);
                moved.drain(..).for_each(|tracked| self.add(location, tracked));
            }
        }
        for &(vreg, ..) in &defined {
            self.location_map.remove_values(|tracked| tracked == TrackedValue::Current(vreg));
        }
        for (vreg, location, is_complete) in defined {
            if defines_value
                && is_complete
                && location != Location::Nowhere
                && inst_data.kind != InstKind::ImplicitDef
            {
                self.location_map.add(location, TrackedValue::Current(vreg));
            }
            if inst_data.remat.is_some() && self.constants.contains(&inst) {
                self.location_map.add(Location::Remat(inst), TrackedValue::Current(vreg));
            }
        }
    }

    /// Whether `operand` implies that its entire virtual register is in its location.
    fn is_whole(&self, operand: Operand) -> bool {
        let tracks_lanes = |vreg| self.function.target().tracks_lanes(self.function.vreg_classes()[vreg]);
        operand.sub == SubRegIdx::WHOLE || !operand.reg.as_virtual().is_some_and(tracks_lanes)
    }

    /// The location and remaining sub-register index that an operand accesses.
    fn get_accessed_location(&self, (operand, location): (Operand, Location)) -> (Location, SubRegIdx) {
        match location {
            Location::Reg(reg) => (
                self.function.target().sub_reg(reg, operand.sub).map_or(location, Location::Reg),
                SubRegIdx::WHOLE,
            ),
            _ => (location, operand.sub),
        }
    }

    /// The values in `from` that a move with the register class of `moved_vregs` copies to `to` in full.
    fn get_moved_values(
        &self,
        from: Location,
        to: Location,
        moved_vregs: [Option<VReg>; 2],
    ) -> TrackedValues {
        let target = self.function.target();
        let widest = |vreg| target.widest_class(self.function.vreg_classes()[vreg]);
        let is_moved = |&tracked: &TrackedValue| {
            let class = widest(match tracked {
                TrackedValue::Current(vreg) => vreg,
                TrackedValue::Operand(_, form, index) => {
                    self.function.debug_values[form].operands[usize::from(index)].0
                }
            });
            moved_vregs.into_iter().flatten().all(|vreg| widest(vreg) == class)
                && !matches!(to, Location::Reg(reg) if !target.order(class).contains(reg))
        };
        self.location_map.iter_values(from).filter(is_moved).collect()
    }

    fn clobber_location(&mut self, location: Location) {
        for (location, tracked) in self.location_map.clobber_location(location, self.function.target()) {
            self.record_change(location, tracked);
        }
    }

    fn add(&mut self, location: Location, tracked: TrackedValue) {
        self.location_map.add(location, tracked);
        self.record_change(location, tracked);
    }

    fn record_change(&mut self, location: Location, tracked: TrackedValue) {
        if let TrackedValue::Operand(variable, form, _) = tracked {
            self.changes.push((variable, form, location));
        }
    }
}
