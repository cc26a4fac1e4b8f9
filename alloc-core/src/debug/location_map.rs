//! The dataflow state of debug value tracking: which locations hold which values at one program point.

use smallvec::SmallVec;

use crate::ir::{DebugOperands, DebugValueId, Function, Location, VReg, Variable};
use crate::target::{PReg, Target};

/// A value whose locations are tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TrackedValue {
    /// The current value of a virtual register.
    Current(VReg),
    /// The value of an operand, by index, at the variable's last debug value. The id is the first debug
    /// value with the same form.
    Operand(Variable, DebugValueId, u16),
}

/// A set of (location, value) pairs. A [`Location::Remat`] holds the result of rematerializing that
/// instruction.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LocationMap {
    /// Sorted, so registers come first, then slots.
    entries: Vec<(Location, TrackedValue)>,
}

impl LocationMap {
    pub fn add(&mut self, location: Location, tracked: TrackedValue) {
        if let Err(index) = self.entries.binary_search(&(location, tracked)) {
            self.entries.insert(index, (location, tracked));
        }
    }

    pub fn holds(&self, location: Location, tracked: TrackedValue) -> bool {
        self.entries.binary_search(&(location, tracked)).is_ok()
    }

    pub fn iter_values(&self, location: Location) -> impl Iterator<Item = TrackedValue> {
        let tail = &self.entries[self.entries.partition_point(|&(other, _)| other < location)..];
        tail.iter().take_while(move |&&(other, _)| other == location).map(|&(_, tracked)| tracked)
    }

    pub fn iter_locations(&self, tracked: TrackedValue) -> impl Iterator<Item = Location> {
        self.entries.iter().filter(move |&&(_, other)| other == tracked).map(|&(location, _)| location)
    }

    /// The preferred location of each of `values`, a register before a slot. Empty if any value has
    /// neither.
    pub fn locate_values(&self, values: impl Iterator<Item = TrackedValue>) -> DebugOperands {
        let best =
            |tracked| self.iter_locations(tracked).next().filter(|best| !matches!(best, Location::Remat(_)));
        values.map(best).collect::<Option<_>>().unwrap_or_default()
    }

    /// The locations of the operands of `variable`, if its last debug value has the form of `form`.
    pub fn locate_variable(
        &self,
        function: &Function,
        variable: Variable,
        form: DebugValueId,
    ) -> DebugOperands {
        let count = function.debug_values[form].operands.len() as u16;
        self.locate_values((0..count).map(|index| TrackedValue::Operand(variable, form, index)))
    }

    pub fn entries(&self) -> &[(Location, TrackedValue)] {
        &self.entries
    }

    pub fn remove_values(&mut self, is_stale: impl Fn(TrackedValue) -> bool) {
        self.entries.retain(|&(_, tracked)| !is_stale(tracked));
    }

    /// Removes and returns the entries of `location` and of all its aliases.
    pub fn clobber_location(
        &mut self,
        location: Location,
        target: &Target,
    ) -> SmallVec<(Location, TrackedValue), 4> {
        match location {
            Location::Reg(written) => self.clobber_registers(|reg| target.overlap(reg, written)),
            _ => {
                let start = self.entries.partition_point(|&(other, _)| other < location);
                self.entries.drain(start..start + self.iter_values(location).count()).collect()
            }
        }
    }

    /// Removes and returns the entries of the registers for which `is_clobbered` holds.
    pub fn clobber_registers(
        &mut self,
        is_clobbered: impl Fn(PReg) -> bool,
    ) -> SmallVec<(Location, TrackedValue), 4> {
        let registers = self.entries.partition_point(|(location, _)| matches!(location, Location::Reg(_)));
        // Entries of one register are adjacent, so the predicate runs once per register.
        let mut last = (Location::Nowhere, false);
        let should_remove = |&mut (location, _): &mut (Location, TrackedValue)| {
            if location != last.0 {
                last = (location, matches!(location, Location::Reg(reg) if is_clobbered(reg)));
            }
            last.1
        };
        self.entries.extract_if(..registers, should_remove).collect()
    }

    /// Intersects the map with `other`, and returns whether it changed.
    pub fn intersect_with(&mut self, other: &Self) -> bool {
        let (before, mut others) = (self.entries.len(), other.entries.iter().peekable());
        self.entries.retain(|entry| {
            while others.next_if(|&other| other < entry).is_some() {}
            others.peek() == Some(&entry)
        });
        self.entries.len() < before
    }
}
