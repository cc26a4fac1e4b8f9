//! Turns the messages of a backward sweep into a plan that meets every constraint.
//!
//! A forward pass fixes each value's state, given the states before it and the gain that the messages promise after
//! it. A value leaves its register only at a constraint that is exceeded, where those with the least gain are
//! evicted, or at a join. A backward dataflow analysis then releases the registers that nothing reads.
//!
//! The cost counts the stores where the forward pass expects them. The rewriter may find cheaper positions.

use alloc_core::{BlockId, Function, IndexVec, reset_table};

use super::message::{
    Columns, Messages, Number, Vector, count_vectors, find_greater, iter_columns, to_indicator,
};
use super::problem::{AFTER, Access, BEFORE, Constraint, Problem, Step};

/// The columns that are in registers at a point, and those of them that are dirty.
#[derive(Clone, Copy, Debug, Default)]
struct State {
    in_register: Columns,
    dirty: Columns,
}

/// What a step does with registers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StepOutcome {
    /// The columns whose registers the step accesses, by a use or by a store.
    pub accessed: Columns,
    /// Those of them that it loads or defines first.
    pub entering: Columns,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockOutcome {
    entry: State,
    exit: State,
    /// The columns that a step of the block loads or defines.
    entering: Columns,
    /// The columns whose registers are read at or after the entry, and at or after the exit.
    demanded: [Columns; 2],
}

/// The state of every column at every step.
#[derive(Debug, Default)]
pub(super) struct Solution {
    blocks: IndexVec<BlockId, BlockOutcome>,
    pub steps: Vec<StepOutcome>,
    /// The cost of the spill code.
    pub cost: f32,
}

impl Solution {
    /// The columns that are in registers at the end of `block` that is on `side`.
    #[inline]
    pub fn get_in_register(&self, block: BlockId, side: usize) -> Columns {
        self.blocks[block].demanded[side]
    }

    /// Solves `problem`, whose last sweep was backward, for `saved_count` callee-saved registers.
    #[inline(never)]
    pub fn decode(&mut self, function: &Function, problem: &Problem, saved_count: u8) {
        reset_table(&mut self.blocks, problem.blocks.len(), BlockOutcome::default());
        self.steps.resize(problem.steps.len(), StepOutcome::default());
        self.cost = 0.0;
        let mut gains = Messages::default();
        for &block in &problem.order {
            let entry = self.select_entry_state(function, problem, block, &mut gains);
            let (mut state, mut entering, mut demanded) = (entry, 0, 0);
            for index in problem.blocks[block].steps() {
                let outcome = match &problem.steps[index] {
                    Step::Access(access) => self.decode_access(access, &mut state, &mut gains),
                    Step::Constraint(constraint) => {
                        let accessed = self.enforce(constraint, saved_count, &mut state, &mut gains);
                        StepOutcome { accessed, entering: 0 }
                    }
                };
                entering |= outcome.entering;
                demanded |= outcome.accessed & !entering;
                self.steps[index] = outcome;
            }
            self.blocks[block] = BlockOutcome { entry, exit: state, entering, demanded: [demanded, 0] };
        }
        self.propagate_demand(function, problem);
        self.add_edge_costs(function, problem);
    }

    /// Returns the best state at the entry of `block`, and sets `gains` to those that the block's steps promise.
    #[inline(always)]
    fn select_entry_state(
        &self,
        function: &Function,
        problem: &Problem,
        block: BlockId,
        gains: &mut Messages,
    ) -> State {
        let (live_in, edges) = (problem.blocks[block].live_in, function.pred_edges(block));
        let (beliefs, mut best) =
            (&problem.block_ends[problem.blocks[block].get_end(BEFORE)], State::default());
        // A value that is in a register on every edge stays there, since that costs nothing until it is evicted.
        let (mut on_all_edges, mut dirty_on_any, mut is_header) = (live_in, 0, false);
        for (index, (&belief, gain)) in beliefs.iter().zip(&mut gains.0).enumerate() {
            let mut total = belief;
            *gain = belief;
            for (&id, from) in edges.iter().zip(function.preds(block)) {
                let (edge, before) = (&problem.edges[id], self.blocks[from].exit);
                let Some(vector) = problem.edge_vectors[edge.vectors()].get(index) else { continue };
                *gain = *gain - vector.messages[AFTER];
                if edge.is_back_edge {
                    (on_all_edges, dirty_on_any, is_header) = (0, Columns::MAX, true);
                    continue;
                }
                // The state on this edge is decided, so its costs replace its message.
                let load = vector.load_cost * to_indicator(!before.in_register, index);
                total = (total - vector.messages[AFTER]).add_to_both(-load);
                total.dirty += to_indicator(before.dirty & edge.live, index) * edge.store_cost;
                on_all_edges &= before.in_register | !edge.live;
                dirty_on_any |= before.dirty;
            }
            // The messages in a loop assume its header's belief, so a register that the belief favors is loaded.
            let best_gain = if is_header { total.best().fast_max(belief.best()) } else { total.best() };
            best.in_register |= find_greater(best_gain, Vector::ZERO, index);
            best.dirty |= find_greater(total.dirty, total.clean.max_with(Vector::ZERO), index);
        }
        State {
            in_register: best.in_register & live_in | on_all_edges,
            dirty: best.dirty & best.in_register & live_in & dirty_on_any,
        }
    }

    #[inline(always)]
    fn decode_access(&mut self, access: &Access, state: &mut State, gains: &mut Messages) -> StepOutcome {
        let (column, costs, gain) = (1 << access.column, &access.costs, access.messages[AFTER]);
        let select_column = |is_selected: bool| Columns::from(is_selected) << access.column;
        gains.set(access.column, gain);
        let was_in_register = access.is_live[BEFORE] & (state.in_register & column != 0);
        let is_modified = access.writes | was_in_register & (state.dirty & column != 0);
        let needs_store = is_modified & access.is_live[AFTER] & (costs.store > 0.0);
        let (load, store) = (costs.load * f32::from(!was_in_register), costs.store * f32::from(needs_store));
        let stored_gain = gain.clean.max_with(0.0) - store;
        let is_folded = access.is_foldable
            & !was_in_register
            & (stored_gain.max_with(gain.dirty) - load <= -costs.stay_in_memory);
        let is_stored = stored_gain > gain.dirty;
        self.cost += std::hint::select_unpredictable(
            is_folded,
            costs.stay_in_memory,
            load + store * f32::from(is_stored),
        );
        state.in_register = state.in_register & !column | select_column(!is_folded & access.is_live[AFTER]);
        state.dirty = state.dirty & !column | select_column(!is_folded & needs_store & !is_stored);
        StepOutcome {
            accessed: select_column(!is_folded),
            entering: select_column(!is_folded & !was_in_register),
        }
    }

    /// Evicts the members with the least gain until the constraint is met. Returns those that are stored.
    #[inline(always)]
    fn enforce(
        &mut self,
        constraint: &Constraint,
        saved_count: u8,
        state: &mut State,
        gains: &mut Messages,
    ) -> Columns {
        if constraint.price != 0.0 {
            for (index, gain) in gains.0.iter_mut().take(count_vectors(constraint.members)).enumerate() {
                *gain = gain.add_to_both(to_indicator(constraint.members, index) * constraint.price);
            }
        }
        let (mut resident, capacity) =
            (state.in_register & constraint.members, constraint.get_capacity(saved_count));
        let excess = resident.count_ones() as i32 - capacity;
        if excess <= 0 {
            return 0;
        }
        let compute_loss = |column: usize| {
            let gain = gains.get(column as u8);
            gain.clean.max_with(gain.dirty + constraint.store_cost * (state.dirty >> column & 1) as f32)
        };
        if capacity <= 0 {
            self.cost -= capacity as f32 * constraint.get_deficit_cost();
            resident = 0;
        } else {
            for _ in 0..excess {
                let losses = iter_columns(resident).map(|column| (compute_loss(column), column));
                let victim = losses.reduce(|a, b| std::hint::select_unpredictable(b.0 < a.0, b, a));
                resident &= !(1 << victim.expect("the excess is at most the number of resident members").1);
            }
        }
        let evicted = state.in_register & constraint.members & !resident;
        let stored = evicted & state.dirty;
        self.cost += stored.count_ones() as f32 * constraint.store_cost;
        *state = State { in_register: state.in_register & !evicted, dirty: state.dirty & !evicted };
        stored
    }

    /// Extends the demand for each register backward from its accesses, to where its value is loaded or defined.
    fn propagate_demand(&mut self, function: &Function, problem: &Problem) {
        for (edge, cfg_edge) in problem.edges.iter().zip(function.edges()) {
            let stored =
                self.blocks[cfg_edge.from].exit.dirty & !self.blocks[cfg_edge.to].entry.dirty & edge.live;
            self.blocks[cfg_edge.from].demanded[AFTER] |= stored;
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &id in problem.order.iter().rev() {
                let block = &mut self.blocks[id];
                block.demanded[BEFORE] |= block.demanded[AFTER] & !block.entering;
                let demanded = block.demanded[BEFORE];
                debug_assert_eq!(
                    demanded & !block.entry.in_register,
                    0,
                    "{id} reads a register that it lacks"
                );
                for (&edge, from) in function.pred_edges(id).iter().zip(function.preds(id)) {
                    let (edge, before) = (&problem.edges[edge], &mut self.blocks[from]);
                    let added = demanded & edge.live & before.exit.in_register & !before.demanded[AFTER];
                    before.demanded[AFTER] |= added;
                    has_changed |= edge.is_back_edge & (added != 0);
                }
            }
        }
    }

    fn add_edge_costs(&mut self, function: &Function, problem: &Problem) {
        for (edge, cfg_edge) in problem.edges.iter().zip(function.edges()) {
            let (exit, after) = (self.blocks[cfg_edge.from].exit, &self.blocks[cfg_edge.to]);
            let (loaded, stored) =
                (after.demanded[BEFORE] & !exit.in_register, exit.dirty & !after.entry.dirty);
            if (loaded | stored) & edge.live != 0 {
                let vectors = problem.edge_vectors[edge.vectors()].iter().enumerate();
                let loads = vectors.map(|(index, vector)| vector.load_cost * to_indicator(loaded, index));
                self.cost += loads.fold(Vector::ZERO, |sum, load| sum + load).reduce_add()
                    + (stored & edge.live).count_ones() as f32 * edge.store_cost;
            }
        }
    }
}
