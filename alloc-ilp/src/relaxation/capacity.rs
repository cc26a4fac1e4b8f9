//! The rows that limit the number of values in registers, at instructions and across calls.

use alloc_core::{BlockId, InstId};
use oxc_index::IndexVec;
use smallvec::SmallVec;

use super::model::{Category, Expr};
use super::state::{Constrained, Emitter};
use crate::analysis::banks::BankIndex;
use crate::analysis::demands::Demand;
use crate::analysis::flow::Flow;
use crate::analysis::save_points::{FrameCase, FrameCases, SavePoint};
use crate::analysis::values::ValueId;

/// The callee-saved registers of one [`FrameCase`].
pub struct Frame<'a> {
    cases: &'a FrameCases,
    /// Each save point, with the number of units of each bank that are saved there by choice.
    save_points: Vec<(BlockId, IndexVec<BankIndex, Expr>)>,
}

impl<'a> Frame<'a> {
    /// Adds the variables and costs of the saves and restores of `case`.
    pub fn new(emitter: &mut Emitter, cases: &'a FrameCases, case: &FrameCase) -> Self {
        let (context, model) = (emitter.context, &mut emitter.model);
        let costs = context.function.target().costs();
        let get_save_cost = |point: &SavePoint| point.save_frequency * f64::from(costs.save);
        let get_restore_cost = |point: &SavePoint| point.restore_frequency * f64::from(costs.restore);
        let get_jump_cost = |point: &SavePoint| point.jump_frequency * f64::from(costs.jump);
        let get_block = |point: &SavePoint| get_original_block(context.flow, point.block);

        let fixed_count = case.fixed_save_count as f64;
        let get_fixed_cost =
            |point| fixed_count * (get_save_cost(point) + get_restore_cost(point)) + get_jump_cost(point);
        if let Some(point) =
            case.save_points.iter().min_by(|a, b| get_fixed_cost(a).total_cmp(&get_fixed_cost(b)))
        {
            let once = Expr::from_constant(1.0);
            model.charge(&once, fixed_count * get_save_cost(point), Category::Save, get_block(point));
            model.charge(&once, fixed_count * get_restore_cost(point), Category::Restore, get_block(point));
            model.charge(&once, get_jump_cost(point), Category::Jump, get_block(point));
        }

        let share = 1.0 / context.banks.units_per_save as f64;
        let mut add_counts = |point: &SavePoint| {
            let counts = context.banks.banks.iter().map(|bank| {
                let count = model.add_variable((bank.callee_saved.len() - bank.forced_count) as f32);
                model.charge(&count, share * get_save_cost(point), Category::Save, get_block(point));
                model.charge(&count, share * get_restore_cost(point), Category::Restore, get_block(point));
                count
            });
            counts.collect()
        };
        let save_points = case.save_points.iter().map(|point| (point.block, add_counts(point))).collect();
        Self { cases, save_points }
    }

    /// Whether `block` of the split graph may use the frame.
    pub fn covers(&self, block: BlockId) -> bool {
        self.save_points.is_empty() || self.iter_covering(block).next().is_some()
    }

    fn iter_covering(&self, block: BlockId) -> impl Iterator<Item = &IndexVec<BankIndex, Expr>> {
        let covering =
            self.save_points.iter().filter(move |point| self.cases.dominators.dominates(point.0, block));
        covering.map(|point| &point.1)
    }

    /// Requires `occupancy` to fit in `free_count` units of `bank` plus those that are saved by choice.
    fn require_capacity(&self, emitter: &mut Emitter, bank: BankIndex, occupancy: &Expr, free_count: usize) {
        let free = Expr::from_constant(free_count as f32);
        let capacity = self.iter_covering(emitter.site.block).fold(free, |sum, counts| sum + &counts[bank]);
        emitter.require_at_most(occupancy, &capacity);
    }

    /// Limits the values of `bank` that are in registers before an instruction. Those in `pinned` are known
    /// to be.
    pub fn limit_pressure(&self, emitter: &mut Emitter, bank: BankIndex, pinned: &[ValueId]) {
        let mut occupancy = Expr::default();
        for value in prepare_constraint(emitter, bank, Constrained::ByPressure) {
            let state = &emitter.states[&value];
            let (is_pinned, is_duplicated) = (pinned.contains(&value), state.is_duplicated());
            if is_pinned && !is_duplicated {
                occupancy += &Expr::from_constant(1.0);
                continue;
            }
            if state.constrained == Constrained::No {
                let (supply, max_count) =
                    (state.get_occupancy().clone(), emitter.get_max_count(value, state.demand));
                let count = emitter.add_bounded_variable(max_count, &[&supply]);
                match is_pinned {
                    true => emitter.require_at_most(&Expr::from_constant(1.0), &count),
                    false => restrict_to_count(emitter, value, &count, Constrained::ByPressure),
                }
                emitter.get_state(value).register_count = if is_duplicated { count } else { Expr::default() };
            }
            occupancy += emitter.states[&value].get_occupancy();
        }
        let units = &emitter.context.banks.banks[bank];
        self.require_capacity(emitter, bank, &occupancy, units.get_free_count());
    }

    /// Limits the values of `bank` that stay in registers across the call `inst`.
    pub fn limit_call(&self, emitter: &mut Emitter, bank: BankIndex, inst: InstId) {
        let mut occupancy = Expr::default();
        for value in prepare_constraint(emitter, bank, Constrained::ByCall) {
            let state = &emitter.states[&value];
            if state.constrained != Constrained::ByCall {
                let (demand, max_count) = (state.demand, emitter.get_max_count(value, state.demand));
                if !state.get_occupancy().is_zero()
                    && !emitter.get_usable_bits(value, Demand::CALLEE_SAVED).is_empty()
                {
                    emitter.allow_copies(value, Demand::CALLEE_SAVED, max_count);
                }
                let state = emitter.get_state(value);
                let supplies =
                    [&state.get_specific_count(Demand::CALLEE_SAVED), &state.get_occupancy().clone()];
                let count = emitter.add_bounded_variable(max_count, &supplies);
                restrict_to_count(emitter, value, &count, Constrained::ByCall);
                let state = emitter.get_state(value);
                state.specific_counts.retain(|entry| Demand::PHIS.contains(entry.0));
                state.specific_counts.push((Demand::CALLEE_SAVED, count.clone()));
                state.register_count =
                    if demand.contains(Demand::DUPLICATED) { count } else { Expr::default() };
            }
            occupancy += emitter.states[&value].get_occupancy();
        }
        let (function, units) = (emitter.context.function, &emitter.context.banks.banks[bank]);
        // The call itself overwrites a link register.
        let overwritten = emitter.context.banks.count_written_callee_saved(function, inst, bank);
        self.require_capacity(emitter, bank, &occupancy, units.forced_count - overwritten);
    }
}

/// The block of the function that `block` of the split graph is, or leads to.
fn get_original_block(flow: &Flow, block: BlockId) -> BlockId {
    match block.index() < flow.block_flows.len() {
        true => block,
        false => flow.split_graph.succs(block).next().expect("the block on an edge has a successor"),
    }
}

/// Limits `value` to `count` registers.
fn restrict_to_count(emitter: &mut Emitter, value: ValueId, count: &Expr, constrained: Constrained) {
    let state = &emitter.states[&value];
    let in_register = match state.is_duplicated() {
        true => emitter.add_bounded_variable(1.0, &[&state.in_register.clone(), count]),
        false => count.clone(),
    };
    emitter.restrict_to(value, in_register);
    emitter.get_state(value).constrained = constrained;
}

/// Returns the live values of `bank`, and allows the remats that cannot be delayed past a row of `kind`.
///
/// A value that nothing touches between two rows of a block has the same variables in both. That is also
/// right for a value with one input while nothing touches either: keeping the input in a register instead of
/// rematerializing the value between the rows takes no more registers.
fn prepare_constraint(emitter: &mut Emitter, bank: BankIndex, kind: Constrained) -> SmallVec<ValueId, 16> {
    let values = &emitter.context.values.values;
    let mut dependents = Vec::from_iter(emitter.states.keys().copied().filter(|&value| {
        let inputs = values[value].get_inputs();
        !inputs.is_empty() && inputs.iter().chain([&value]).any(|&member| values[member].bank == bank)
    }));
    loop {
        let is_touched =
            |member: &ValueId| values[*member].bank != bank || emitter.states[member].constrained < kind;
        let needs_remat = |value: &mut ValueId| match values[*value].get_inputs() {
            [input] => is_touched(input) || is_touched(value),
            _ => true,
        };
        let touched = Vec::from_iter(dependents.extract_if(.., needs_remat));
        if touched.is_empty() {
            return emitter.states.keys().copied().filter(|&value| values[value].bank == bank).collect();
        }
        touched.into_iter().for_each(|value| emitter.allow_loads(value));
    }
}
