//! Checks that no debug location remains in effect after its register or slot is overwritten.
//!
//! That a location holds the variable's value where its range starts is proved by `dataflow`, like any
//! read. This module checks where the range ends. A forward may-analysis propagates each (variable,
//! location) pair along all paths until the variable's next debug value or debug edit. It is an error if
//! code runs while an overwritten pair is still active.
//!
//! Pairs are independent, so a revisited block processes only the pairs that are new at its entry.

use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};

use super::id_set::IdSet;
use super::{CheckContext, CheckError};
use crate::ir::{
    AllocatedInst, BlockId, DebugEdit, DebugValueId, Edit, EditKind, InsertPoint, InstId, InstKind, Location,
    Variable, require,
};
use crate::util::ids;

pub(super) fn check(context: CheckContext) -> Result<(), CheckError> {
    let CheckContext { function, allocation, .. } = context;
    if allocation.debug.initial.is_empty() && allocation.debug.edits.is_empty() {
        return Ok(());
    }
    check_debug_tables(context).map_err(|message| CheckError { inst: None, message })?;

    let mut analysis = BindingAnalysis {
        context,
        bindings: Vec::new(),
        binding_ids: HashMap::new(),
        active: Vec::new(),
        is_first_pass: true,
    };
    let mut visited: IndexVec<BlockId, Option<IdSet>> = index_vec![None; function.blocks().len()];
    let mut incoming = index_vec![IdSet::default(); function.blocks().len()];
    let (mut pending, mut block) = (std::collections::BTreeSet::from([BlockId::ENTRY]), BlockId::ENTRY);
    while let Some(&next) = pending.range(block..).next().or(pending.first()) {
        block = next;
        pending.remove(&block);
        let at_entry = std::mem::take(&mut incoming[block]);
        analysis.is_first_pass = visited[block].is_none();
        visited[block].get_or_insert_default().union_with(&at_entry);
        let at_exit = analysis.propagate(&at_entry, |analysis| analysis.transfer_block(block))?;
        for edge in function.succ_edges(block) {
            let (point, to) = (InsertPoint::Edge(edge), function.edges()[edge].to);
            let mut outgoing = match allocation.edits_at(point) {
                [] => at_exit.clone(),
                edits => analysis.propagate(&at_exit, |analysis| analysis.transfer_edits(point, edits))?,
            };
            visited[to].iter().for_each(|visited| outgoing.difference_with(visited));
            if visited[to].is_none() || !outgoing.is_empty() {
                incoming[to].union_with(&outgoing);
                pending.insert(to);
            }
        }
        block += 1;
    }
    Ok(())
}

/// Checks the sizes, order and indices of the debug tables.
fn check_debug_tables(context: CheckContext) -> Result<(), String> {
    let (function, debug) = (context.function, &context.allocation.debug);
    let (location_count, values) = (debug.initial.len(), function.debug_values.len());
    require!(
        location_count == values,
        "the allocation has locations for {location_count} of {values} debug values"
    );
    for (id, locations) in debug.initial.iter_enumerated().filter(|(_, locations)| !locations.is_empty()) {
        check_locations(context, id, locations)?;
    }
    require!(
        debug.edits.is_sorted_by_key(|edit| (edit.insert_point, edit.position)),
        "the debug edits are not sorted by insert point and position"
    );
    for &DebugEdit { insert_point: point, position, value, ref locations, ends } in &debug.edits {
        let edit_count = context.allocation.edits_at(point).len();
        let is_valid_point = match point {
            InsertPoint::After(inst) => function.insts().get(inst).is_some_and(|inst| !inst.is_terminator()),
            InsertPoint::Edge(_) => edit_count > 0,
        };
        require!(
            is_valid_point && position as usize <= edit_count,
            "invalid debug edit {}: it follows a terminator, is on an edge without edits, \
             or its position {position} exceeds the edit count {edit_count}",
            context.describe_insert_point(point)
        );
        require!(
            function.debug_values.get(value).is_some_and(|value| value.variable.is_some()),
            "the debug edit {} names {value}, which has no variable",
            context.describe_insert_point(point)
        );
        if !ends {
            check_locations(context, value, locations)?;
        }
    }
    Ok(())
}

fn check_locations(context: CheckContext, id: DebugValueId, locations: &[Location]) -> Result<(), String> {
    let (target, operands) = (context.target, &context.function.debug_values[id].operands);
    require!(
        locations.len() == operands.len(),
        "{id} has {} operands, not {}",
        operands.len(),
        locations.len()
    );
    for (&(vreg, _), &location) in operands.iter().zip(locations) {
        let is_valid = match location {
            Location::Reg(reg) => {
                reg.index() < target.spec().registers.len()
                    && target.order(target.widest_class(context.class_of(vreg))).contains(reg)
            }
            Location::Slot(slot) => slot.index() < context.allocation.slots.len(),
            Location::Remat(_) | Location::Nowhere => false,
        };
        require!(is_valid, "{id} cannot have {vreg} in {}", context.describe_location(location));
    }
    Ok(())
}

/// A claim that an operand of `variable` is in `location`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Binding {
    variable: Variable,
    location: Location,
}

struct BindingAnalysis<'a> {
    context: CheckContext<'a>,
    bindings: Vec<Binding>,
    binding_ids: HashMap<Binding, u32>,
    /// The bindings that reach the current point, each with its id and whether its location is overwritten.
    active: Vec<(Binding, u32, bool)>,
    /// Bindings are created only on the first visit of a block. Later visits propagate the new incoming
    /// ones.
    is_first_pass: bool,
}

impl BindingAnalysis<'_> {
    /// Applies `transfer` to the bindings `before`, and returns those that remain active.
    fn propagate(
        &mut self,
        before: &IdSet,
        transfer: impl FnOnce(&mut Self) -> Result<(), CheckError>,
    ) -> Result<IdSet, CheckError> {
        self.active
            .extend(before.iter().map(|binding_id| (self.bindings[binding_id as usize], binding_id, false)));
        transfer(self)?;
        let mut after = IdSet::default();
        self.active.drain(..).for_each(|(_, binding_id, _)| after.insert(binding_id));
        Ok(after)
    }

    fn transfer_block(&mut self, block: BlockId) -> Result<(), CheckError> {
        let CheckContext { function, allocation, .. } = self.context;
        let mut values = ids(function.debug_values_in(block)).peekable();
        for AllocatedInst { id: inst, edits, .. } in allocation.iter_block(function, block) {
            if !self.is_first_pass && self.active.is_empty() {
                break;
            }
            self.transfer_inst(inst);
            while let Some(id) = values.next_if(|&id| function.debug_values[id].after == inst) {
                self.bind_variable(id, &allocation.debug.initial[id]);
            }
            self.transfer_edits(InsertPoint::After(inst), edits)?;
        }
        Ok(())
    }

    fn transfer_inst(&mut self, inst: InstId) {
        let context = self.context;
        let inst_data = context.function.insts()[inst];
        let is_identity = inst_data.kind == InstKind::Copy
            && context.get_operand(inst, 1).operand.is_read()
            && context.is_identity(context.get_operand(inst, 0), context.get_operand(inst, 1));
        if is_identity || !context.writes_defs(inst) {
            return;
        }
        for def in context.iter_defs(inst) {
            self.mark_overwritten(context.get_clobbered_reg(def).map_or(def.location, Location::Reg));
        }
        for (binding, _, is_overwritten) in &mut self.active {
            if let (Some(mask), Location::Reg(reg)) = (inst_data.call_mask, binding.location) {
                *is_overwritten |= !context.target.preserves(mask, reg);
            }
        }
    }

    fn transfer_edits(&mut self, point: InsertPoint, edits: &[Edit]) -> Result<(), CheckError> {
        let allocation = self.context.allocation;
        let mut debug_edits = allocation.debug.edits_at(point).iter().peekable();
        let mut edits = edits.iter();
        for position in 0.. {
            while let Some(edit) = debug_edits.next_if(|edit| edit.position == position) {
                self.bind_variable(edit.value, if edit.ends { &[] } else { &edit.locations });
            }
            if let Some(&(binding, ..)) = self.active.iter().find(|(.., is_overwritten)| *is_overwritten) {
                return Err(self.describe_stale_binding(binding, point));
            }
            match edits.next().map(|edit| &edit.kind) {
                Some(&EditKind::Spill { to, .. }) => self.mark_overwritten(Location::Slot(to)),
                Some(
                    &(EditKind::Copy { to, .. } | EditKind::Reload { to, .. } | EditKind::Remat { to, .. }),
                ) => {
                    self.mark_overwritten(Location::Reg(to));
                }
                None => break,
            }
        }
        Ok(())
    }

    /// Replaces the active bindings of the variable of `value` with `locations`.
    fn bind_variable(&mut self, value: DebugValueId, locations: &[Location]) {
        let Some(variable) = self.context.function.debug_values[value].variable else { return };
        self.active.retain(|(binding, ..)| binding.variable != variable);
        for &location in locations.iter().filter(|_| self.is_first_pass) {
            let binding = Binding { variable, location };
            let binding_id = *self.binding_ids.entry(binding).or_insert_with(|| {
                self.bindings.push(binding);
                self.bindings.len() as u32 - 1
            });
            self.active.push((binding, binding_id, false));
        }
    }

    fn mark_overwritten(&mut self, written: Location) {
        for (binding, _, is_overwritten) in &mut self.active {
            *is_overwritten |= match (binding.location, written) {
                (Location::Reg(reg), Location::Reg(written)) => self.context.target.overlap(reg, written),
                (location, _) => location == written,
            };
        }
    }

    fn describe_stale_binding(
        &self,
        Binding { variable, location }: Binding,
        point: InsertPoint,
    ) -> CheckError {
        let context = self.context;
        let (location, position) =
            (context.describe_location(location), context.describe_insert_point(point));
        CheckError {
            inst: context.find_preceding_inst(point),
            message: format!(
                "a debug value still puts {variable} in {location} {position}, where that has been overwritten"
            ),
        }
    }
}
