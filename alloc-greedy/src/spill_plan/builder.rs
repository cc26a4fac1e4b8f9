//! Builds the spill problem of a bank in one pass over the function.
//!
//! All points of a block are equally frequent, so a value need change its state only at its uses and on edges.

use alloc_core::intervals::UseFlags;
use alloc_core::{
    Assignment, BlockId, EdgeId, IndexVec, InstId, MaskId, Point, define_ids, ids, reset_table,
};
use smallvec::SmallVec;

use super::bank::{Bank, BankPressure};
use super::columns::{ColumnTable, ValueId};
use super::message::{
    Columns, MAX_COLUMNS, MAX_VECTORS, Message, TransitionCosts, VECTOR_WIDTH, Vector, count_vectors,
    iter_columns, to_indicator,
};
use super::problem::{AFTER, Access, BEFORE, BlockProblem, EdgeProblem, EdgeVector, Problem};
use super::site::Site;
use super::steps::{Capacity, StepList};

/// The sum of the shares of the edges that divide a belief.
const TOTAL_SHARE: f32 = 1.3;
/// The share of a back edge, which is not deducted from the others.
const BACK_EDGE_SHARE: f32 = 0.8;

define_ids! {
    /// An index into [`ProblemBuilder::events`].
    EventId(u32) = "event{}";
}

/// Terminates a list of events.
const NO_EVENT: EventId = EventId::from_raw_unchecked(u32::MAX);

/// A use of a planned value, or a label at which one of its segments starts.
#[derive(Clone, Copy, Debug)]
struct Event {
    value: ValueId,
    /// The index among the value's uses. Meaningless at a label.
    use_index: u32,
    /// The next event of the same instruction.
    next: EventId,
}

#[derive(Debug, Default)]
pub(super) struct ProblemBuilder {
    events: IndexVec<EventId, Event>,
    first_events: IndexVec<InstId, EventId>,
    /// The value that occupies each column at the current point.
    owners: Vec<ValueId>,
    /// Its cost of one reload or rematerialization.
    load_costs: [Vector; MAX_VECTORS],
    /// The columns whose values need a spill slot.
    with_slot: Columns,
    /// The number of saved registers that the current block cannot use, since it is outside the frame.
    unavailable_count: i32,
    steps: StepList,
}

/// What the problem is built from.
#[derive(Clone, Copy)]
pub(super) struct BankInput<'a, 'f> {
    pub assignment: &'a Assignment<'f>,
    pub bank: &'a Bank,
    pub pressure: &'a BankPressure,
    pub columns: &'a ColumnTable,
}

impl ProblemBuilder {
    #[inline(never)]
    pub fn build(&mut self, input: &BankInput, problem: &mut Problem) {
        let (function, loops) = (input.assignment.analyses.function, input.assignment.analyses.loops);
        self.collect_events(input);
        self.owners.resize(MAX_COLUMNS, ValueId::default());
        problem.blocks.clear();
        problem.steps.clear();
        problem.edge_vectors.clear();
        problem.block_ends.clear();
        reset_table(&mut problem.edges, function.edges().len(), EdgeProblem::default());
        self.steps.max_useful_saved = 0;
        function.blocks().indices().for_each(|block| self.add_block(input, block, problem));
        problem.max_useful_saved = self.steps.max_useful_saved;
        problem.order.clear();
        problem.order.extend(loops.order().iter().filter(|&&block| problem.blocks[block].vector_count > 0));
        for index in 0..problem.order.len() {
            let block = problem.order[index];
            connect_edges(problem, block, BEFORE, function.succ_edges(block));
            connect_edges(problem, block, AFTER, function.pred_edges(block).iter().copied());
        }
    }

    fn collect_events(&mut self, &BankInput { assignment, columns, .. }: &BankInput) {
        let function = assignment.analyses.function;
        self.events.clear();
        reset_table(&mut self.first_events, function.insts().len(), NO_EVENT);
        for (value, planned) in columns.values.iter_enumerated() {
            let mut add_event = |inst: InstId, use_index| {
                let next = self.first_events[inst];
                self.first_events[inst] = self.events.push(Event { value, use_index, next });
            };
            assignment
                .intervals
                .uses(planned.interval)
                .iter()
                .zip(0..)
                .for_each(|(site, index)| add_event(site.inst, index));
            let starts = assignment.intervals.segments(planned.interval).iter().map(|segment| segment.start);
            let is_block_start =
                |start: &Point| function.blocks()[function.block_of(start.inst())].start() == *start;
            starts.filter(is_block_start).for_each(|start| add_event(start.inst(), 0));
        }
    }

    #[inline]
    fn set_owner(&mut self, columns: &ColumnTable, value: ValueId) {
        let (column, cost) = (usize::from(columns.values[value].column), columns.values[value].spill_cost);
        self.owners[column] = value;
        self.load_costs[column / VECTOR_WIDTH].as_mut_array()[column % VECTOR_WIDTH] = cost.reload;
        self.with_slot = self.with_slot & !(1 << column) | Columns::from(cost.remat_def.is_none()) << column;
    }

    fn add_block(&mut self, input: &BankInput, block: BlockId, problem: &mut Problem) {
        let (function, columns) = (input.assignment.analyses.function, input.columns);
        let bounds = &function.blocks()[block];
        let mut next = self.first_events[bounds.label()];
        while let Some(&event) = self.events.get(next) {
            self.set_owner(columns, event.value);
            next = event.next;
        }
        self.add_incoming_edges(input, block, problem);

        let site = Site::in_block(input.assignment, block);
        self.unavailable_count =
            if input.assignment.frame.covers_block(block) { 0 } else { input.bank.saved_count };
        self.steps.begin_block(&site);
        self.add_pressure_constraint(input, bounds.start(), 0, 0);
        ids(bounds.label() + 1..bounds.insts.end).for_each(|inst| self.add_inst(input, inst, &site));
        let (first_step, first_end, live_in) =
            (problem.steps.len(), problem.block_ends.len(), columns.live[bounds.start()]);
        let accessed = self.steps.finish_block(&mut problem.steps);
        let vector_count =
            count_vectors(live_in | accessed).max(usize::from(problem.steps.len() > first_step));
        problem.block_ends.resize(first_end + 2 * vector_count, Message::ZERO);
        problem.blocks.push(BlockProblem {
            first_step: first_step as u32,
            step_count: (problem.steps.len() - first_step) as u32,
            vector_count: vector_count as u32,
            first_end: first_end as u32,
            live_in,
        });
    }

    fn add_incoming_edges(
        &self,
        &BankInput { assignment, columns, .. }: &BankInput,
        block: BlockId,
        problem: &mut Problem,
    ) {
        let (function, loops) = (assignment.analyses.function, assignment.analyses.loops);
        for (&id, from) in function.pred_edges(block).iter().zip(function.preds(block)) {
            let live = columns.live[function.blocks()[block].start()]
                & columns.live[function.blocks()[from].end() - 1];
            let (site, with_slot) = (Site::on_edge(assignment, id), live & self.with_slot);
            let (first_vector, vector_count) = (problem.edge_vectors.len(), count_vectors(live));
            problem.edge_vectors.extend(self.load_costs[..vector_count].iter().enumerate().map(
                |(index, &cost)| EdgeVector {
                    load_cost: (cost * site.frequency + site.overhead) * to_indicator(live, index)
                        + to_indicator(with_slot, index) * site.slot_penalty,
                    messages: [Message::ZERO; 2],
                },
            ));
            problem.edges[id] = EdgeProblem {
                live,
                with_slot,
                store_cost: site.store_cost,
                // `connect_edges` normalizes these. An edge that is never taken still has a code size cost.
                shares: [site.frequency + 0.01 * assignment.spill_options.size_cost + 1e-9; 2],
                first_vector: first_vector as u32,
                vector_count: vector_count as u32,
                is_back_edge: loops.position(from) >= loops.position(block),
                ..EdgeProblem::default()
            };
        }
    }

    #[inline(always)]
    fn add_inst(&mut self, input: &BankInput, inst: InstId, site: &Site) {
        let call_mask = input.assignment.analyses.function.insts()[inst].call_mask;
        let mut accesses = SmallVec::<Access, 4>::new();
        let (mut required_early, mut written, mut folded_writes) = (0, 0, 0);
        let mut next = self.first_events[inst];
        while let Some(&event) = self.events.get(next) {
            self.set_owner(input.columns, event.value);
            let access = make_access(input, event, site);
            required_early |= Columns::from(!(access.is_foldable & access.is_live[BEFORE])) << access.column;
            written |= Columns::from(access.writes) << access.column;
            folded_writes |= Columns::from(access.writes & access.is_foldable) << access.column;
            accesses.push(access);
            next = event.next;
        }
        // Without an access of their own, the two points between adjacent instructions have the same members.
        let excess = &input.pressure.excess;
        if required_early != 0 || excess[inst.early()] > excess[inst.early() - 1] {
            self.add_pressure_constraint(input, inst.early(), required_early, 0);
        }
        accesses.iter().for_each(|access| self.steps.add_access(access));
        match call_mask {
            Some(mask) => self.add_call_constraints(input, inst, mask, written),
            None if accesses.is_empty() && excess[inst.late()] <= excess[inst.early()] => {}
            None => self.add_pressure_constraint(input, inst.late(), written, folded_writes),
        }
    }

    /// Adds the constraint for `point`, if it needs one. The columns in `exempt` are not members, and occupy a
    /// register unless they are also in `folded`.
    #[inline(always)]
    fn add_pressure_constraint(&mut self, input: &BankInput, point: Point, exempt: Columns, folded: Columns) {
        let excess = input.pressure.excess[point] + self.unavailable_count;
        if excess > 0 {
            let members = input.columns.live[point] & !exempt;
            let base = (members | folded).count_ones() as i32 - excess;
            self.steps.add_constraint(point, members, Capacity { base, max_saved: u8::MAX });
        }
    }

    fn add_call_constraints(&mut self, input: &BankInput, call: InstId, mask: MaskId, written: Columns) {
        let &BankInput { assignment, bank, columns, .. } = input;
        let (target, mut members) = (assignment.analyses.target, columns.live[call.late()] & !written);
        let capacity = bank.count_preserved(assignment, call, mask);
        let is_clobbered = |class| target.order(class).preserved(mask).is_empty();
        if capacity != Capacity::NONE && bank.iter_planned_classes().any(is_clobbered) {
            // The call preserves only the narrower registers of the bank.
            let get_class =
                |column: usize| assignment.intervals[columns.values[self.owners[column]].interval].class;
            let clobbered = iter_columns(members).filter(|&column| is_clobbered(get_class(column)));
            let clobbered = clobbered.fold(0, |clobbered, column| clobbered | 1 << column);
            self.steps.add_constraint(call.late(), clobbered, Capacity::NONE);
            members &= !clobbered;
        }
        self.steps.add_constraint(call.late(), members, capacity);
    }
}

/// Sets the ends and the shares of `edges`, which are all those that have `block` on their `side`.
#[inline]
fn connect_edges(
    problem: &mut Problem,
    block: BlockId,
    side: usize,
    edges: impl Iterator<Item = EdgeId> + Clone,
) {
    let (mut total_weight, mut on_one, mut on_several) = (0.0, 0, 0);
    for edge in edges.clone().map(|id| &problem.edges[id]).filter(|edge| !edge.is_back_edge && edge.live != 0)
    {
        total_weight += edge.shares[side];
        (on_one, on_several) = (on_one | edge.live, on_several | on_one & edge.live);
    }
    let (end, factor) = (problem.blocks[block].get_end(1 - side).start as u32, TOTAL_SHARE / total_weight);
    for id in edges {
        let edge = &mut problem.edges[id];
        edge.ends[side] = end;
        edge.shares[side] =
            if edge.is_back_edge { BACK_EDGE_SHARE } else { (edge.shares[side] * factor).min(1.0) };
        edge.exclusive |= if side == BEFORE && !edge.is_back_edge { edge.live & !on_several } else { 0 };
    }
}

#[inline(always)]
fn make_access(input: &BankInput, event: Event, site: &Site) -> Access {
    let (assignment, value) = (input.assignment, &input.columns.values[event.value]);
    let use_site = &assignment.intervals.uses(value.interval)[event.use_index as usize];
    let (function, inst, remat_def) =
        (assignment.analyses.function, use_site.inst, value.spill_cost.remat_def);
    let is_live_at = |point: Point| input.columns.live[point] >> value.column & 1 != 0;
    let is_last = function.blocks()[use_site.block].last() == inst;
    let is_live_after = is_live_at(inst.late()) & (is_last | is_live_at(inst.late() + 1));
    let (reads, writes) = (use_site.reads(), use_site.writes());
    let is_foldable =
        assignment.needs_no_register(assignment.intervals[value.interval].vreg, remat_def, use_site);

    let has_slot = remat_def.is_none();
    let reload =
        value.spill_cost.reload * site.frequency + site.overhead + site.slot_penalty * f32::from(has_slot);
    let is_undefined = use_site.flags.contains(UseFlags::UNDEFINES) & !reads;
    // The def of a rematerializable value costs as much as a rematerialization, and is deleted if it is in memory.
    let load = reload * f32::from(reads | !has_slot);
    let store = site.store_cost * f32::from(has_slot & !is_undefined);
    let mut stay_in_memory = reload * f32::from(reads) + store * f32::from(writes);
    // A memory operand is shorter than an instruction.
    stay_in_memory -= 0.5 * site.overhead * f32::from(is_foldable);
    if is_foldable & value.crosses_call & use_site.flags.contains(UseFlags::COPY)
        && function.operands(inst).iter().any(|operand| operand.reg.as_physical().is_some())
    {
        // In a preserved register the value would need this copy, which a load or a store replaces.
        stay_in_memory -= assignment.analyses.target.costs().copy * site.frequency + 0.5 * site.overhead;
    }
    Access {
        column: value.column,
        is_live: [reads, is_live_after],
        writes,
        is_foldable,
        span: use_site.span(),
        costs: TransitionCosts { load, store, stay_in_memory: stay_in_memory.max(0.0) },
        messages: [Message::ZERO; 2],
    }
}
