//! Where each live value is, as linear expressions, and the moves that change that.
//!
//! Each expression of a [`ValueState`] is a supply: an upper bound on a quantity that is 0 or 1 in a real
//! allocation. A move adds a variable to a supply and its cost to the objective. Dropping a value from a
//! location is free, so a row only ever bounds a quantity by a supply.

use std::collections::BTreeMap;

use alloc_core::BlockId;
use smallvec::SmallVec;

use super::model::{Category, Expr, Model};
use crate::analysis::banks::MoveCosts;
use crate::analysis::demands::{Demand, DemandContext};
use crate::analysis::values::{Value, ValueId};

/// A supply with more terms than this is replaced by a variable.
const MAX_SUPPLY_TERMS: usize = 5;

/// The kind of program point whose row the variables of a state are in, if nothing has changed them since.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Constrained {
    #[default]
    No,
    ByPressure,
    ByCall,
}

#[derive(Clone, Debug, Default)]
pub struct ValueState {
    pub demand: Demand,
    /// The value is in a register or a slot. A constant always counts as available.
    pub available: Expr,
    pub in_register: Expr,
    /// Not tracked for a constant.
    pub in_memory: Expr,
    /// The number of registers that hold the value. Tracked only if it is [`Demand::DUPLICATED`].
    pub register_count: Expr,
    /// For bits of [`Demand::REGISTERS`] and [`Demand::PHIS`], the number of those registers that hold the
    /// value, if not 0.
    pub specific_counts: SmallVec<(Demand, Expr), 1>,
    pub constrained: Constrained,
    /// The last [`Site::index`] at which the value could be loaded.
    pub load_site: usize,
}

impl ValueState {
    /// The state of a constant that has not been materialized.
    pub fn from_constant(demand: Demand) -> Self {
        Self { demand, available: Expr::from_constant(1.0), ..Self::default() }
    }

    pub fn is_duplicated(&self) -> bool {
        self.demand.contains(Demand::DUPLICATED)
    }

    /// The number of registers that the value occupies.
    pub fn get_occupancy(&self) -> &Expr {
        if self.is_duplicated() { &self.register_count } else { &self.in_register }
    }

    pub fn get_specific_count(&self, bit: Demand) -> Expr {
        self.specific_counts
            .iter()
            .find(|entry| entry.0 == bit)
            .map(|entry| entry.1.clone())
            .unwrap_or_default()
    }

    pub fn get_specific_count_mut(&mut self, bit: Demand) -> &mut Expr {
        let index = self.specific_counts.iter().position(|entry| entry.0 == bit).unwrap_or_else(|| {
            self.specific_counts.push((bit, Expr::default()));
            self.specific_counts.len() - 1
        });
        &mut self.specific_counts[index].1
    }

    /// Any new register of the value may be that of each phi which it demands.
    pub fn add_phi_registers(&mut self, count: &Expr) {
        for bit in (self.demand & Demand::PHIS).iter_bits() {
            *self.get_specific_count_mut(bit) += count;
        }
    }

    pub fn set_demand(&mut self, demand: Demand) {
        self.demand = demand;
        self.specific_counts.retain(|entry| demand.contains(entry.0));
    }

    pub fn has_same_supplies(&self, other: &Self) -> bool {
        (&self.available, &self.in_register, &self.in_memory, self.get_occupancy(), &self.specific_counts)
            == (
                &other.available,
                &other.in_register,
                &other.in_memory,
                other.get_occupancy(),
                &other.specific_counts,
            )
    }
}

/// The states of the live values.
pub type StateMap = BTreeMap<ValueId, ValueState>;

/// A position at which moves are inserted.
#[derive(Clone, Default)]
pub struct Site {
    /// A number that increases from 1 with each site.
    pub index: usize,
    pub frequency: f64,
    /// The block that its costs are attributed to.
    pub block: BlockId,
    /// Whether it may use spill slots and callee-saved registers.
    pub has_frame: bool,
    /// If set, no copy, reload or remat can exceed this: 0 on an edge that cannot be split, and a variable
    /// on one whose new block would need a jump.
    pub move_limit: Option<Expr>,
}

/// The model under construction, with the states at the current site.
pub struct Emitter<'a> {
    pub context: &'a DemandContext<'a>,
    pub model: Model,
    pub states: StateMap,
    pub site: Site,
}

impl<'a> Emitter<'a> {
    pub fn get_value(&self, value: ValueId) -> &'a Value {
        &self.context.values.values[value]
    }

    pub fn get_state(&mut self, value: ValueId) -> &mut ValueState {
        self.states.get_mut(&value).expect("`value` is live")
    }

    fn get_move_costs(&self, value: ValueId) -> MoveCosts {
        self.context.banks.get_move_costs(self.context.function.target(), self.get_value(value).bank)
    }

    fn get_remat_cost(&self, value: ValueId) -> Option<f64> {
        self.get_value(value).remat.as_ref().map(|remat| remat.cost * self.context.discounts[value])
    }

    /// An upper bound on the number of registers that are useful for a value with `demand`.
    pub fn get_max_count(&self, value: ValueId, demand: Demand) -> f32 {
        let bank = &self.context.banks.banks[self.get_value(value).bank];
        let count = bank.units.len().min(self.context.phis.max_register_counts[value]);
        if demand.contains(Demand::DUPLICATED) { count as f32 } else { 1.0 }
    }

    /// The bits of `demand` that name registers which can hold `value` here.
    pub fn get_usable_bits(&self, value: ValueId, demand: Demand) -> Demand {
        let bank = &self.context.banks.banks[self.get_value(value).bank];
        demand
            & if self.site.has_frame && !bank.callee_saved.is_empty() {
                Demand::REGISTERS
            } else {
                Demand::FIXED
            }
    }

    pub fn require_at_most(&mut self, left: &Expr, right: &Expr) {
        self.model.require_at_most(left, right, self.site.frequency);
    }

    /// A new variable that is at most `upper_bound` and each of `supplies`, or 0 if one of those is.
    pub fn add_bounded_variable(&mut self, upper_bound: f32, supplies: &[&Expr]) -> Expr {
        if supplies.iter().any(|supply| supply.is_zero()) {
            return Expr::default();
        }
        let var = self.model.add_variable(upper_bound);
        supplies.iter().for_each(|supply| self.require_at_most(&var, supply));
        var
    }

    /// A new variable for up to `max_count` moves of `cost` each.
    fn add_moves(&mut self, max_count: f32, cost: f64, category: Category) -> Expr {
        let limit = self.site.move_limit.clone().filter(|_| category != Category::Spill);
        let moves = match limit {
            Some(limit) => self.add_bounded_variable(max_count, &[&limit.scale(max_count)]),
            None => self.model.add_variable(max_count),
        };
        self.model.charge(&moves, cost * self.site.frequency, category, self.site.block);
        moves
    }

    /// Up to `max_count` stores of `value`. They need no source, since the value is available.
    pub fn add_stores(&mut self, value: ValueId, max_count: f32) -> Expr {
        match self.site.has_frame {
            true => self.add_moves(max_count, self.get_move_costs(value).spill, Category::Spill),
            false => Expr::default(),
        }
    }

    /// Up to `max_count` copies of `value`, each at the lowest cost of getting it into one more register.
    pub fn add_copies(&mut self, value: ValueId, max_count: f32) -> Expr {
        let copy_cost = self.get_move_costs(value).copy;
        let copies = match self.get_remat_cost(value) {
            Some(remat_cost) => self.add_moves(max_count, copy_cost.min(remat_cost), Category::CopyOrRemat),
            None => self.add_moves(max_count, copy_cost, Category::Copy),
        };
        self.get_state(value).add_phi_registers(&copies);
        copies
    }

    /// Lets `value` be copied to the registers of `bit`, or to any that it demands if `bit` is empty.
    pub fn allow_copies(&mut self, value: ValueId, bit: Demand, max_count: f32) {
        let copies = self.add_copies(value, max_count);
        if bit.is_empty() {
            return self.distribute_registers(value, &copies);
        }
        let state = self.get_state(value);
        *state.get_specific_count_mut(bit) += &copies;
        if state.is_duplicated() {
            state.register_count += &copies;
        }
        state.constrained = Constrained::No;
    }

    /// Gives `value` `count` more registers, each of which may be any one that it demands.
    pub fn add_registers(&mut self, value: ValueId, count: &Expr) {
        self.get_state(value).add_phi_registers(count);
        self.distribute_registers(value, count);
    }

    fn distribute_registers(&mut self, value: ValueId, count: &Expr) {
        if count.is_zero() {
            return;
        }
        let demand = self.get_state(value).demand;
        let bits = self.get_usable_bits(value, demand).iter_bits();
        let (is_shared, mut total) = (bits.len() > 1, Expr::default());
        for bit in bits {
            let max_count = if bit == Demand::CALLEE_SAVED { self.get_max_count(value, demand) } else { 1.0 };
            let share = if is_shared { self.model.add_variable(max_count) } else { count.clone() };
            total += &share;
            *self.get_state(value).get_specific_count_mut(bit) += &share;
        }
        if is_shared {
            self.require_at_most(&total, count);
        }
        let state = self.get_state(value);
        if state.is_duplicated() {
            state.register_count += count;
        }
        state.constrained = Constrained::No;
    }

    /// Lets `value` be reloaded or rematerialized here, and likewise the inputs of its remat.
    pub fn allow_loads(&mut self, value: ValueId) {
        let (mut worklist, mut loaded) = (SmallVec::<_, 4>::from([value]), SmallVec::<ValueId, 4>::new());
        let site_index = self.site.index;
        while let Some(value) = worklist.pop() {
            let state = self.get_state(value);
            if !state.in_register.is_at_least_one()
                && std::mem::replace(&mut state.load_site, site_index) != site_index
            {
                loaded.push(value);
                worklist.extend(self.get_value(value).get_inputs().iter().copied());
            }
        }
        loaded.sort_unstable();
        loaded.into_iter().for_each(|value| self.add_loads(value));
    }

    /// Allows the remats that read `value`, which cannot be delayed past a write to its register.
    pub fn allow_dependent_loads(&mut self, value: ValueId) {
        let live = self.states.keys().copied();
        for dependent in
            Vec::from_iter(live.filter(|&other| self.get_value(other).get_inputs().contains(&value)))
        {
            self.allow_loads(dependent);
        }
    }

    fn add_loads(&mut self, value: ValueId) {
        let (data, reload_cost) = (self.get_value(value), self.get_move_costs(value).reload);
        let remat_cost = self.get_remat_cost(value);
        let mut loads = Expr::default();
        if self.site.has_frame && !(data.is_constant() && remat_cost <= Some(reload_cost)) {
            loads = self.add_moves(1.0, reload_cost, Category::Reload);
        }
        if let Some(cost) = remat_cost {
            let remat = self.add_moves(1.0, cost, Category::Remat);
            for &input in data.get_inputs() {
                self.require_in_register(input, &remat, &Expr::default());
            }
            if !self.states[&value].available.is_at_least_one() {
                self.get_state(value).available += &remat;
            }
            loads += &remat;
        }
        self.add_in_register(value, &loads);
    }

    /// Puts `value` into a register to the extent `amount`.
    pub fn add_in_register(&mut self, value: ValueId, amount: &Expr) {
        self.add_registers(value, amount);
        let mut state = std::mem::take(self.get_state(value));
        state.in_register += amount;
        state.constrained = Constrained::No;
        let max_count = self.get_max_count(value, state.demand);
        let counts =
            state.specific_counts.iter_mut().map(|entry| &mut entry.1).chain([&mut state.register_count]);
        let indicators =
            [(&mut state.in_register, 1.0), (&mut state.available, 1.0), (&mut state.in_memory, 1.0)];
        for (supply, upper_bound) in counts.map(|count| (count, max_count)).chain(indicators) {
            if supply.term_count() > MAX_SUPPLY_TERMS {
                *supply = self.add_bounded_variable(upper_bound, &[supply]);
            }
        }
        *self.get_state(value) = state;
    }

    /// Requires `value` to be available to the extent `amount`, and in a register unless it is `folded`.
    pub fn require_in_register(&mut self, value: ValueId, amount: &Expr, folded: &Expr) {
        let (state, frequency) = (&self.states[&value], self.site.frequency);
        self.model.require_at_most(amount, &state.available, frequency);
        self.model.require_at_most(amount, &(state.in_register.clone() + folded), frequency);
    }

    /// Sets the supply of `value` in a register to `in_register`. Otherwise it must be stored, or it is lost.
    pub fn restrict_to(&mut self, value: ValueId, in_register: Expr) {
        let (data, mut state) = (self.get_value(value), std::mem::take(self.get_state(value)));
        if !data.is_constant() && !state.available.is_zero() {
            state.in_memory += &self.add_stores(value, 1.0);
            if state.in_memory.term_count() > MAX_SUPPLY_TERMS / 2 {
                state.in_memory = self.add_bounded_variable(1.0, &[&state.in_memory]);
            }
            let anywhere = in_register.clone() + &state.in_memory;
            if is_always_available(data, state.demand) {
                self.require_at_most(&Expr::from_constant(1.0), &anywhere);
            } else {
                state.available = self.add_bounded_variable(1.0, &[&state.available, &anywhere]);
            }
        }
        *self.get_state(value) = ValueState { in_register, ..state };
    }
}

/// Whether every allocation has `value` in a register or a slot where it has `demand`.
pub fn is_always_available(value: &Value, demand: Demand) -> bool {
    value.remat.is_none() && demand.contains(Demand::REQUIRED)
}
