//! Exhaustive search over the allocations of a tiny function, with the checker and the scorer as judges.
//!
//! The search tries every location and disposition, and every sequence of edits up to a limit. To prune, it
//! simulates the blocks in layout order, which must be a path of the function.

use alloc_core::cost::score;
use alloc_core::{
    Allocation, ClassId, Edit, EditKind, Function, InsertPoint, InstDisposition, InstId, InstKind, LaneMask,
    Location, OperandFlags, PReg, Profile, Reg, Slot, SlotId, VReg, check, ids,
};

const REG_COUNT: usize = 3;
const LOCATION_COUNT: usize = REG_COUNT + 2;
const MAX_VREG_COUNT: usize = 8;

/// A value is named by the instruction that computes it.
#[derive(Clone, Copy, Default)]
struct State {
    /// The registers, then the slots.
    contents: [Option<InstId>; LOCATION_COUNT],
    /// The value of each physical register, then of each virtual one, in the unallocated function.
    values: [Option<InstId>; REG_COUNT + MAX_VREG_COUNT],
}

fn get_location(index: usize) -> Location {
    index
        .checked_sub(REG_COUNT)
        .map_or(Location::Reg(PReg::new(index)), |slot| Location::Slot(SlotId::new(slot)))
}

fn get_value_index(reg: Reg) -> usize {
    reg.as_virtual().map_or_else(|| reg.as_physical().unwrap().index(), |vreg| REG_COUNT + vreg.index())
}

struct Search<'a> {
    function: &'a Function,
    profile: Profile,
    allocation: Allocation,
    max_edit_count: usize,
    best: Option<(f64, Allocation)>,
}

/// Returns the cheapest checked allocation with at most `max_edit_count` edits, and its cost.
pub fn find_optimum(function: &Function, max_edit_count: usize) -> Option<(f64, Allocation)> {
    assert_eq!(function.target().order(ClassId::new(0)).regs().len(), REG_COUNT);
    let allocation = Allocation {
        locations: function.all_operands().iter().map(|_| Location::Nowhere).collect(),
        dispositions: function.insts().iter().map(|_| InstDisposition::Kept).collect(),
        slots: (REG_COUNT..LOCATION_COUNT).map(|_| Slot { size: 4, align: 4, scalable: false }).collect(),
        ..Allocation::default()
    };
    let mut search =
        Search { function, profile: Profile::new(function), allocation, max_edit_count: 0, best: None };
    // The argument, in the first register, is named by the entry label.
    let mut state = State::default();
    (state.contents[0], state.values[0]) = (Some(InstId::new(0)), Some(InstId::new(0)));
    // Allocations with few edits come first, since their costs prune the others.
    for edit_count in 0..=max_edit_count {
        search.max_edit_count = edit_count;
        search.visit_inst(InstId::new(0), state);
    }
    search.best
}

impl Search<'_> {
    fn visit_inst(&mut self, inst: InstId, state: State) {
        let function = self.function;
        let Some(data) = function.insts().get(inst) else { return self.score_allocation() };
        let is_lost = |index: usize| {
            let is_needed = |value: InstId| {
                function.insts()[value].remat.is_none() && !state.contents.contains(&Some(value))
            };
            state.values[index].is_some_and(is_needed) && self.is_read_from(inst, index)
        };
        if (0..state.values.len()).any(is_lost)
            || self.best.as_ref().is_some_and(|best| self.compute_slot_cost() >= best.0)
        {
            return;
        }
        if data.remat.is_some() || data.kind == InstKind::Copy {
            for id in ids(function.operand_ids(inst)) {
                self.allocation.locations[id] =
                    function.all_operands()[id].reg.as_physical().map_or(Location::Nowhere, Location::Reg);
            }
            self.allocation.dispositions[inst] = InstDisposition::Deleted;
            self.finish_inst(inst, state, None);
        }
        self.allocation.dispositions[inst] = InstDisposition::Kept;
        self.choose_location(inst, 0, state, None);
    }

    /// The cost of the spills and reloads so far, which no pass or credit can lower.
    fn compute_slot_cost(&self) -> f64 {
        let (function, costs) = (self.function, self.function.target().costs());
        let get_cost = |edit: &Edit| {
            let frequency = match edit.insert_point {
                InsertPoint::After(inst) => self.profile.block_frequency(function.block_of(inst)),
                InsertPoint::Edge(edge) => self.profile.edge_frequency(function, edge),
            };
            match edit.kind {
                EditKind::Spill { .. } => f64::from(frequency * costs.spill),
                EditKind::Reload { .. } => f64::from(frequency * costs.reload),
                EditKind::Copy { .. } | EditKind::Remat { .. } => 0.0,
            }
        };
        self.allocation.edits.iter().map(get_cost).sum()
    }

    /// Whether an instruction that cannot be deleted reads the register with `index` before its next def.
    fn is_read_from(&self, first: InstId, index: usize) -> bool {
        let mut accesses = ids(first..self.function.end().inst()).flat_map(|inst| {
            let operands = self.function.operands(inst).iter().rev();
            operands
                .filter(|operand| get_value_index(operand.reg) == index)
                .map(move |operand| (self.function.insts()[inst], operand))
        });
        accesses.next().is_some_and(|(data, operand)| {
            operand.is_read() && data.kind == InstKind::Plain && data.remat.is_none()
        })
    }

    fn choose_location(&mut self, inst: InstId, position: usize, state: State, def_index: Option<usize>) {
        let Some(operand) = self.function.operands(inst).get(position) else {
            return self.finish_inst(inst, state, def_index);
        };
        let slot_count = if state.contents[REG_COUNT].is_none() { 1 } else { LOCATION_COUNT - REG_COUNT };
        for index in
            0..REG_COUNT + if operand.flags.contains(OperandFlags::FOLDABLE) { slot_count } else { 0 }
        {
            let has_value = state.contents[index] == state.values[get_value_index(operand.reg)];
            let is_tied_elsewhere =
                operand.flags.contains(OperandFlags::TIED) && def_index.is_some_and(|def| def != index);
            if operand.reg.as_physical().is_none_or(|reg| reg.index() == index)
                && (operand.is_def() || has_value)
                && !is_tied_elsewhere
            {
                self.allocation.locations[self.function.operand_ids(inst).start + position] =
                    get_location(index);
                self.choose_location(
                    inst,
                    position + 1,
                    state,
                    def_index.or(operand.is_def().then_some(index)),
                );
            }
        }
    }

    /// Applies the effects of `inst`, whose only def, if it is emitted, is in the location `def_index`.
    fn finish_inst(&mut self, inst: InstId, mut state: State, def_index: Option<usize>) {
        let (function, data) = (self.function, self.function.insts()[inst]);
        if data.call_mask.is_some() {
            state.contents[..REG_COUNT - 1].fill(None);
        }
        if let Some(def) = function.operands(inst).first().filter(|operand| operand.is_def()) {
            let is_copy = data.kind == InstKind::Copy;
            let value = if is_copy {
                state.values[get_value_index(function.operands(inst)[1].reg)]
            } else {
                Some(inst)
            };
            state.values[get_value_index(def.reg)] = value;
            def_index.into_iter().for_each(|index| state.contents[index] = value);
        }
        let block = function.block_of(inst);
        let off_path = function.succ_edges(block).find(|&edge| function.edges()[edge].to != block + 1);
        match (data.is_terminator(), off_path) {
            (false, _) => self.choose_edits(InsertPoint::After(inst), state, &|search, state| {
                search.visit_inst(inst + 1, state)
            }),
            (true, Some(edge)) => self.choose_edits(InsertPoint::Edge(edge), state, &|search, _| {
                search.visit_inst(inst + 1, state)
            }),
            (true, None) => self.visit_inst(inst + 1, state),
        }
    }

    fn choose_edits(&mut self, insert_point: InsertPoint, state: State, proceed: &dyn Fn(&mut Self, State)) {
        proceed(self, state);
        if self.allocation.edits.len() == self.max_edit_count {
            return;
        }
        for (kind, index, value) in self.list_edits(&state) {
            if state.contents[index] != Some(value) {
                let mut edited = state;
                edited.contents[index] = Some(value);
                self.allocation.edits.push(Edit { insert_point, vreg: VReg::new(0), kind });
                self.choose_edits(insert_point, edited, proceed);
                self.allocation.edits.pop();
            }
        }
    }

    /// Each possible edit, with the location that it writes and the value.
    fn list_edits(&self, state: &State) -> Vec<(EditKind, usize, InstId)> {
        let mut edits = Vec::new();
        for (from, to) in (0..LOCATION_COUNT).flat_map(|from| (0..LOCATION_COUNT).map(move |to| (from, to))) {
            // Slots are interchangeable, so the second is used only after the first.
            let is_redundant = to > REG_COUNT && state.contents[REG_COUNT].is_none();
            let kind = match (get_location(from), get_location(to)) {
                (Location::Reg(from), Location::Reg(to)) => EditKind::Copy { from, to, lanes: LaneMask::ALL },
                (Location::Reg(from), Location::Slot(to)) if !is_redundant => EditKind::Spill { from, to },
                (Location::Slot(from), Location::Reg(to)) => EditKind::Reload { from, to },
                _ => continue,
            };
            edits.extend(state.contents[from].map(|value| (kind, to, value)));
        }
        for (inst, _) in self.function.insts().iter_enumerated().filter(|(_, data)| data.remat.is_some()) {
            let input_choices: Vec<Box<[PReg]>> = match self.function.operands(inst) {
                [_] => vec![[].into()],
                _ if !state.values.contains(&Some(inst)) => continue,
                _ => (0..REG_COUNT)
                    .filter(|&reg| state.contents[reg].is_some_and(|value| value < inst))
                    .map(|reg| [PReg::new(reg)].into())
                    .collect(),
            };
            for inputs in input_choices {
                let create_kind = |to| EditKind::Remat {
                    inst,
                    to: PReg::new(to),
                    inputs: inputs.clone(),
                    flag_safe: false,
                };
                edits.extend((0..REG_COUNT).map(|to| (create_kind(to), to, inst)));
            }
        }
        edits
    }

    fn score_allocation(&mut self) {
        if self.allocation.edits.len() < self.max_edit_count {
            return;
        }
        let mut allocation = self.allocation.clone();
        allocation.edits.sort_by_key(|edit| edit.insert_point);
        if check(self.function, &allocation).is_ok() {
            let cost = score(self.function, &allocation).cost();
            if self.best.as_ref().is_none_or(|best| cost < best.0) {
                self.best = Some((cost, allocation));
            }
        }
    }
}
