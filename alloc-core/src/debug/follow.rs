//! Computes the locations of source variables in allocated code, like LLVM's `LiveDebugValues`.
//!
//! A variable keeps its value until its next debug value, even after the virtual register is dead or
//! redefined, so live intervals do not give its location. Two passes do:
//!
//! 1. A forward must-analysis computes, at each block entry, all locations that hold each value.
//! 2. A second traversal selects one location per variable. The variable stays there until the location is
//!    overwritten, then moves to another that holds the value, or ends. Where predecessors disagree, a debug
//!    edit at the block entry sets the location again.
//!
//! Only whole-register moves are tracked. A variable ends at a join if no single location holds it on all
//! paths.

use std::collections::{BTreeMap, BTreeSet};

use oxc_index::{IndexVec, index_vec};

use super::location_map::{LocationMap, TrackedValue};
use super::transfer::Transfer;
use crate::ir::{
    Allocation, BlockId, DebugEdit, DebugLocations, DebugOperands, DebugValueId, EdgeId, Edit, Function,
    InsertPoint, Location, SlotId, Variable,
};
use crate::util::ids;

/// Computes the location of each variable of `function` at every point of its allocated code.
///
/// [`Pipeline`](crate::Pipeline) calls this. An allocator that builds its [`Allocation`] directly stores
/// the result in [`Allocation::debug`].
pub fn follow(function: &Function, allocation: &Allocation) -> DebugLocations {
    if function.debug_values.is_empty() {
        return DebugLocations::default();
    }
    let mut tracker = VariableTracker {
        function,
        allocation,
        transfer: Transfer::new(function, allocation),
        emitted: None,
        result: DebugLocations::default(),
    };
    let entry_maps = tracker.compute_entry_maps();
    tracker.emit_locations(entry_maps);
    let mut result = tracker.result;
    result.edits.sort_by_key(|edit| (edit.insert_point, edit.position));
    result
}

/// The form and the locations most recently emitted for each variable.
type VariableLocations = BTreeMap<Variable, (DebugValueId, DebugOperands)>;

struct VariableTracker<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    transfer: Transfer<'a>,
    /// The emitted locations at the current point. `None` during the first pass.
    emitted: Option<VariableLocations>,
    result: DebugLocations,
}

impl VariableTracker<'_> {
    /// Computes the location map at the entry of each reachable block.
    fn compute_entry_maps(&mut self) -> IndexVec<BlockId, Option<LocationMap>> {
        let function = self.function;
        let mut entry_maps = index_vec![None; function.blocks().len()];
        let entry = entry_maps[BlockId::ENTRY].insert(LocationMap::default());
        for (index, &parameter) in function.parameters.iter().enumerate() {
            entry.add(Location::Slot(SlotId::new(index)), TrackedValue::Current(parameter));
        }
        let (mut pending, mut block) = (BTreeSet::from([BlockId::ENTRY]), BlockId::ENTRY);
        // Sweep in layout order, in which most edges are forward edges.
        while let Some(&next) = pending.range(block..).next().or(pending.first()) {
            block = next;
            pending.remove(&block);
            self.transfer.location_map = entry_maps[block].clone().unwrap_or_default();
            self.transfer_block(block);
            for edge in function.succ_edges(block) {
                let to = function.edges()[edge].to;
                self.transfer_edge(edge, |tracker| {
                    let location_map = &tracker.transfer.location_map;
                    if entry_maps[to].as_mut().is_none_or(|at_entry| at_entry.intersect_with(location_map)) {
                        entry_maps[to].get_or_insert_with(|| location_map.clone());
                        pending.insert(to);
                    }
                });
            }
            block += 1;
        }
        entry_maps
    }

    /// Selects the locations of all variables and emits the debug edits.
    fn emit_locations(&mut self, entry_maps: IndexVec<BlockId, Option<LocationMap>>) {
        let function = self.function;
        self.result.initial = index_vec![DebugOperands::new(); function.debug_values.len()];
        // For each block: the locations selected at its entry, and the incoming ones that differ from them.
        let mut expected: IndexVec<BlockId, Option<VariableLocations>> = index_vec![None; entry_maps.len()];
        let mut conflicts = index_vec![VariableLocations::new(); entry_maps.len()];
        let mut pending = vec![BlockId::ENTRY];
        expected[BlockId::ENTRY] = Some(VariableLocations::new());
        while let Some(block) = pending.pop() {
            self.transfer.location_map = entry_maps[block].clone().unwrap_or_default();
            self.emitted = expected[block].clone();
            self.transfer_block(block);
            for edge in function.succ_edges(block) {
                let to = function.edges()[edge].to;
                self.transfer_edge(edge, |tracker| {
                    let incoming = tracker.emitted.as_ref().expect("the second pass has emitted locations");
                    let expected = expected[to].get_or_insert_with(|| {
                        pending.push(to);
                        tracker.select_entry_locations(
                            entry_maps[to].as_ref().expect("the first pass visited every reachable block"),
                            incoming,
                        )
                    });
                    record_conflicts(expected, incoming, &mut conflicts[to]);
                });
            }
        }

        let mut edits = Vec::new();
        for (block, conflicts) in conflicts.into_iter_enumerated() {
            let point = InsertPoint::After(function.blocks()[block].label());
            let rebound: BTreeSet<_> =
                (function.debug_values[function.debug_values_after(function.blocks()[block].label())].iter())
                    .filter_map(|value| value.variable)
                    .collect();
            for (variable, old) in conflicts.into_iter().filter(|(variable, _)| !rebound.contains(variable)) {
                let new = expected[block].as_ref().and_then(|expected| expected.get(&variable)).cloned();
                let (ends, (value, locations)) = (new.is_none(), new.unwrap_or(old));
                edits.push(DebugEdit { insert_point: point, position: 0, value, locations, ends });
            }
        }
        self.result.edits.splice(0..0, edits);
    }

    /// Selects a location for each variable available in `at_entry`, preferring the one in `incoming`.
    fn select_entry_locations(
        &self,
        at_entry: &LocationMap,
        incoming: &VariableLocations,
    ) -> VariableLocations {
        let mut selected = VariableLocations::new();
        for &(_, tracked) in at_entry.entries() {
            let TrackedValue::Operand(variable, form, 0) = tracked else { continue };
            if selected.contains_key(&variable) {
                continue;
            }
            let still_holds = |(other, locations): &&(DebugValueId, DebugOperands)| {
                let holds = |(index, &location)| {
                    at_entry.holds(location, TrackedValue::Operand(variable, form, index))
                };
                *other == form && (0..).zip(locations).all(holds)
            };
            let locations = match incoming.get(&variable).filter(still_holds) {
                Some((_, locations)) => locations.clone(),
                None => at_entry.locate_variable(self.function, variable, form),
            };
            if !locations.is_empty() {
                selected.insert(variable, (form, locations));
            }
        }
        selected
    }

    fn transfer_block(&mut self, block: BlockId) {
        let (function, allocation) = (self.function, self.allocation);
        let mut values = ids(function.debug_values_in(block)).peekable();
        let mut last_point = (InsertPoint::After(function.blocks()[block].label()), 0);
        for allocated in allocation.iter_block(function, block) {
            let inst = allocated.id;
            self.transfer.transfer_inst(allocated);
            if function.insts()[inst].is_terminator() {
                // No debug edit can follow a terminator, so variables leave the locations that it clobbers
                // before it.
                return self.update_locations(last_point);
            }
            while let Some(value) = values.next_if(|&value| function.debug_values[value].after == inst) {
                self.bind_variable(value);
            }
            let point = InsertPoint::After(inst);
            self.update_locations((point, 0));
            last_point = (point, self.transfer_edits(allocated.edits));
        }
    }

    /// Calls `visit` with the state at the destination of `edge`, then restores the state.
    fn transfer_edge(&mut self, edge: EdgeId, visit: impl FnOnce(&Self)) {
        let edits = self.allocation.edits_at(InsertPoint::Edge(edge));
        let to = self.function.edges()[edge].to;
        if edits.is_empty() && self.function.live_ins(to).is_empty() {
            return visit(self);
        }
        let saved = (self.transfer.location_map.clone(), self.emitted.clone());
        self.transfer_edits(edits);
        self.transfer.enter_block(to);
        self.transfer.changes.clear();
        visit(self);
        (self.transfer.location_map, self.emitted) = saved;
    }

    fn transfer_edits(&mut self, edits: &[Edit]) -> u32 {
        for (edit, position) in edits.iter().zip(1..) {
            self.transfer.transfer_edit(edit);
            self.update_locations((edit.insert_point, position));
        }
        edits.len() as u32
    }

    fn bind_variable(&mut self, id: DebugValueId) {
        self.transfer.bind_variable(id);
        let Some(emitted) = &mut self.emitted else { return };
        let value = &self.function.debug_values[id];
        let locations = self
            .transfer
            .location_map
            .locate_values(value.operands.iter().map(|&(vreg, _)| TrackedValue::Current(vreg)));
        if let Some(variable) = value.variable {
            self.transfer.changes.retain(|&(other, ..)| other != variable);
            match locations.is_empty() {
                true => emitted.remove(&variable),
                false => emitted.insert(variable, (self.transfer.forms[id], locations.clone())),
            };
        }
        self.result.initial[id] = locations;
    }

    /// Emits debug edits for the variables whose location was overwritten, or that had none and are now
    /// available.
    fn update_locations(&mut self, (point, position): (InsertPoint, u32)) {
        let Some(emitted) = &mut self.emitted else { return self.transfer.changes.clear() };
        let mut changes = std::mem::take(&mut self.transfer.changes);
        changes.sort_by_key(|&(variable, ..)| variable);
        for variable_changes in changes.chunk_by(|a, b| a.0 == b.0) {
            let (variable, value, _) = variable_changes[0];
            if emitted
                .get(&variable)
                .is_some_and(|(_, old)| variable_changes.iter().all(|(.., changed)| !old.contains(changed)))
            {
                continue;
            }
            let new = self.transfer.location_map.locate_variable(self.function, variable, value);
            let edit = |locations, ends| DebugEdit { insert_point: point, position, value, locations, ends };
            if new.is_empty() {
                self.result.edits.extend(emitted.remove(&variable).map(|(_, old)| edit(old, true)));
            } else {
                self.result.edits.push(edit(new.clone(), false));
                emitted.insert(variable, (value, new));
            }
        }
    }
}

/// Adds to `conflicts` the variables for which `incoming` differs from `expected`. An entry that names a
/// slot takes precedence, because LLVM does not end a slot's range when the slot is overwritten.
fn record_conflicts(
    expected: &VariableLocations,
    incoming: &VariableLocations,
    conflicts: &mut VariableLocations,
) {
    if expected == incoming {
        return;
    }
    for (&variable, entry) in incoming.iter().chain(expected) {
        if expected.get(&variable) != incoming.get(&variable) {
            let recorded = conflicts.entry(variable).or_insert_with(|| entry.clone());
            if entry.1.iter().any(|location| matches!(location, Location::Slot(_))) {
                recorded.clone_from(entry);
            }
        }
    }
}
