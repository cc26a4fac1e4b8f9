//! The states at the entry of a block with several predecessors, and the moves on the edges into it.

use std::collections::{BTreeMap, BTreeSet};

use alloc_core::EdgeId;
use smallvec::SmallVec;

use super::model::Expr;
use super::state::{Emitter, StateMap, ValueState, is_always_available};
use crate::analysis::demands::{Demand, DemandMap};
use crate::analysis::values::ValueId;

/// The values that get new variables at the entry of a block.
pub type JoinStates = Vec<(ValueId, ValueState)>;

impl Emitter<'_> {
    /// Sets the states to those at the entry of a block with `demands`, and returns the ones with new variables.
    ///
    /// `incoming` has the states before every edge into the block, or is empty if all values need new
    /// variables. A value that has the same supplies on every edge keeps them, which delays its moves.
    pub fn create_join_states(
        &mut self,
        demands: &DemandMap,
        incoming: &[(EdgeId, &StateMap)],
    ) -> JoinStates {
        let (function, values) = (self.context.function, self.context.values);
        let mut is_joined = BTreeSet::new();
        for (&value, &(edge, _)) in
            demands.keys().flat_map(|value| incoming.iter().map(move |edge| (value, edge)))
        {
            let source = values.find_source(function, edge, value);
            if source != value {
                is_joined.extend([source, value]);
            }
        }
        self.states.clear();
        let mut joined = JoinStates::new();
        for (&value, &demand) in demands {
            let mut states = incoming.iter().map(|(_, states)| states.get(&value));
            let common = states.next().flatten().filter(|first| {
                let has_joined_input =
                    || self.get_value(value).get_inputs().iter().any(|input| is_joined.contains(input));
                !is_joined.contains(&value)
                    && states.all(|state| state.is_some_and(|state| state.has_same_supplies(first)))
                    && (first.in_register.is_at_least_one() || !has_joined_input())
            });
            let mut state = common.cloned().unwrap_or_else(|| {
                is_joined.insert(value);
                joined.push((value, self.create_state(value, demand)));
                joined[joined.len() - 1].1.clone()
            });
            state.set_demand(demand);
            self.states.insert(value, state);
        }
        joined
    }

    fn create_state(&mut self, value: ValueId, demand: Demand) -> ValueState {
        let (data, max_count) = (self.get_value(value), self.get_max_count(value, demand));
        let mut state =
            ValueState { in_register: self.model.add_variable(1.0), ..ValueState::from_constant(demand) };
        if !data.is_constant() {
            state.in_memory = self.model.add_variable(1.0);
            if !is_always_available(data, demand) {
                state.available = self.model.add_variable(1.0);
            }
            self.require_at_most(&state.available, &(state.in_register.clone() + &state.in_memory));
        }
        if state.is_duplicated() {
            state.register_count = self.model.add_variable(max_count);
            self.require_at_most(&state.in_register, &state.register_count);
        }
        let block = self.site.block;
        let own_bit = self.context.select_phi_bits(block, |phi| phi == value) & demand;
        state.specific_counts.extend(own_bit.iter_bits().map(|bit| (bit, state.in_register.clone())));
        let phi_bits = (demand & Demand::PHIS) - self.context.get_header_bits(block);
        for bit in (self.get_usable_bits(value, demand) | phi_bits).iter_bits() {
            let upper_bound = if bit == Demand::CALLEE_SAVED { max_count } else { 1.0 };
            state.specific_counts.push((bit, self.model.add_variable(upper_bound)));
        }
        state
    }

    /// Bounds `joined`, the states after `edge`, by the current states and the moves on the edge.
    pub fn connect_edge(&mut self, edge: EdgeId, joined: &JoinStates) {
        let context = self.context;
        let mut destinations = BTreeMap::<ValueId, SmallVec<&(ValueId, ValueState), 1>>::new();
        for entry @ (value, state) in joined {
            if context.enters_hoisting_loop(edge, *value) {
                self.states.insert(*value, ValueState::from_constant(state.demand));
            }
            destinations
                .entry(context.values.find_source(context.function, edge, *value))
                .or_default()
                .push(entry);
        }
        destinations.keys().for_each(|&source| self.allow_loads(source));
        for (source, destinations) in destinations {
            self.connect_value(source, &destinations);
            self.connect_phi_registers(edge, source, &destinations);
        }
    }

    /// Different values after an edge are in different locations, so `destinations` share the registers and
    /// slots of `source`.
    fn connect_value(&mut self, source: ValueId, destinations: &[&(ValueId, ValueState)]) {
        let sum = |get_amount: &dyn Fn(&ValueState) -> Expr| {
            destinations.iter().fold(Expr::default(), |sum, (_, state)| sum + &get_amount(state))
        };
        let max_count =
            destinations.iter().map(|(value, state)| self.get_max_count(*value, state.demand)).sum();
        for (_, destination) in destinations {
            let state = &self.states[&source];
            self.model.require_at_most(&destination.available, &state.available, self.site.frequency);
            self.model.require_at_most(&destination.in_register, &state.in_register, self.site.frequency);
        }
        let in_memory = sum(&|state| state.in_memory.clone());
        if !in_memory.is_zero() {
            let supply = self.add_stores(source, destinations.len() as f32) + &self.states[&source].in_memory;
            self.require_at_most(&in_memory, &supply);
        }
        let bits: Demand =
            destinations.iter().flat_map(|(_, state)| &state.specific_counts).map(|entry| entry.0).collect();
        for bit in (bits & Demand::REGISTERS).iter_bits() {
            if !self.get_usable_bits(source, bit).is_empty() {
                self.allow_copies(source, bit, max_count);
            }
            let supply = self.states[&source].get_specific_count(bit);
            self.require_at_most(&sum(&|state| state.get_specific_count(bit)), &supply);
        }
        if max_count > 1.0 {
            let copies = self.add_copies(source, max_count);
            let supply = copies + self.states[&source].get_occupancy();
            self.require_at_most(&sum(&|state| state.get_occupancy().clone()), &supply);
        }
    }

    /// Requires `source` to be in the registers of loop phis that `destinations` have, or are.
    fn connect_phi_registers(
        &mut self,
        edge: EdgeId,
        source: ValueId,
        destinations: &[&(ValueId, ValueState)],
    ) {
        if !self.states[&source].demand.intersects(Demand::PHIS) {
            return;
        }
        let header_bits = self.context.get_header_bits(self.context.function.edges()[edge].to);
        self.add_copies(source, 1.0);
        for (value, state) in destinations {
            let inherited =
                state.specific_counts.iter().filter(|entry| (Demand::PHIS - header_bits).contains(entry.0));
            let own =
                self.context.get_back_edge_bit(edge, *value).iter_bits().map(|bit| (bit, &state.in_register));
            for (bit, amount) in inherited.map(|(bit, count)| (*bit, count)).chain(own) {
                let supply = self.states[&source].get_specific_count(bit);
                self.require_at_most(amount, &supply);
            }
        }
    }

    /// Allows at the end of a block the moves that the successor of `edge`, with `demands`, may need.
    pub fn allow_moves_for(&mut self, edge: EdgeId, demands: &DemandMap) {
        let context = self.context;
        for (&value, &demand) in
            demands.iter().filter(|&(&value, _)| !context.enters_hoisting_loop(edge, value))
        {
            let source = context.values.find_source(context.function, edge, value);
            self.allow_loads(source);
            let max_count = self.get_max_count(source, self.states[&source].demand);
            for bit in self.get_usable_bits(source, demand).iter_bits() {
                if max_count > 1.0 || !self.states[&source].get_specific_count(bit).is_at_least_one() {
                    self.allow_copies(source, bit, max_count);
                }
            }
            if max_count > 1.0 || self.states[&source].demand.intersects(Demand::PHIS) {
                // Every successor has this copy, so it may be in a register that only another one demands.
                self.allow_copies(source, Demand::empty(), max_count);
            }
        }
    }
}
