//! The rows of one instruction: its reads, folds, ties, clobbers and defs.

use alloc_core::cost::{get_remat_cost, is_constant};
use alloc_core::{Function, InstFlags, InstId, InstKind, Operand, OperandFlags, Reg, RematCost};
use smallvec::SmallVec;

use super::capacity::Frame;
use super::model::{Category, Expr};
use super::state::{Constrained, Emitter, ValueState};
use crate::analysis::banks::BankIndex;
use crate::analysis::demands::{Demand, PseudoDef, Read};
use crate::analysis::values::ValueId;

/// Adds the rows of one instruction to the model.
pub struct InstEmitter<'a, 'b> {
    pub emitter: &'b mut Emitter<'a>,
    pub frame: &'b Frame<'a>,
    pub inst: InstId,
    /// The values whose demand the instruction changes, with their demand after it.
    pub demands_after: &'b [(ValueId, Demand)],
    /// The banks whose pressure is limited before the instruction.
    pub limited_banks: &'b [BankIndex],
}

/// The extent to which each virtual register of an instruction is folded.
#[derive(Default)]
struct Folds(SmallVec<(Reg, Expr), 1>);

impl Folds {
    fn get_amount(&self, reg: Reg) -> Expr {
        self.0.iter().find(|fold| fold.0 == reg).map(|fold| fold.1.clone()).unwrap_or_default()
    }
}

/// What the scorer charges for folding a register into an instruction.
struct FoldCharge {
    reloads: bool,
    spills: bool,
    /// The amount that is subtracted from the remat total.
    credit: f64,
}

impl FoldCharge {
    fn new(function: &Function, inst: InstId, reg: Reg) -> Self {
        let (target, data, operands) = (function.target(), function.insts()[inst], function.operands(inst));
        let accesses = operands
            .iter()
            .filter(|operand| operand.reg == reg && !data.flags.contains(InstFlags::STACK_MAP));
        let (reloads, spills) =
            (accesses.clone().any(Operand::is_read), accesses.clone().any(Operand::is_def));
        let is_value =
            |operand: &&Operand| operand.reg.as_physical().is_none_or(|reg| target.has_unit_groups(reg));
        let is_unary = operands.iter().filter(is_value).map(Operand::is_def).eq([true, false]);
        let has_credit = spills != reloads
            && (spills || is_unary)
            && !data.is_terminator()
            && !is_constant(function, inst);
        let credit =
            if has_credit { target.costs().remat(data.remat.unwrap_or(RematCost::Plain)) } else { 0.0 };
        Self { reloads, spills, credit: credit.into() }
    }
}

impl InstEmitter<'_, '_> {
    pub fn emit(&mut self) {
        let (context, inst) = (self.emitter.context, self.inst);
        let data = context.function.insts()[inst];
        let defs = context.list_defs(inst);
        let defines_live_value =
            data.kind == InstKind::Plain && defs.iter().any(|def| !self.get_demand_after(def.1).is_empty());
        let one = Expr::from_constant(1.0);
        // The extent to which the instruction is not deleted.
        let mut kept = one.clone();
        if data.remat.is_some() {
            kept = Expr::default();
            if !is_constant(context.function, inst) {
                kept = if defines_live_value { self.emitter.model.add_variable(1.0) } else { kept };
                self.charge(
                    &(kept.clone() - &one),
                    get_remat_cost(context.function, inst).into(),
                    Category::Remat,
                );
            }
        }
        if data.kind != InstKind::Plain {
            self.emit_pseudo_def();
            return self.apply_demands();
        }

        let reads = match kept.is_zero() {
            true => SmallVec::new(),
            false => context.list_required_reads(inst, |def| self.get_demand_after(def)),
        };
        let folds = self.emit_reads(&reads, &kept);
        for &(value, demand) in self.demands_after {
            if let Some(state) = self.emitter.states.get_mut(&value) {
                state.demand &= demand | !Demand::REQUIRED;
            }
        }
        let tied_supplies: SmallVec<_, 1> = reads
            .iter()
            .filter_map(|read| Some((read.tied_def?, self.emit_tie(read, &reads, &folds))))
            .collect();
        for &(value, demand) in self.demands_after {
            if demand.is_empty() {
                self.emitter.states.remove(&value);
            }
        }
        for bank in context.banks.banks.indices().filter(|&bank| context.clobbers_bank(inst, bank)) {
            self.frame.limit_call(self.emitter, bank, inst);
        }
        self.clobber_fixed_registers(&reads);
        let untied_defs =
            defs.iter().map(|def| def.1).filter(|&def| tied_supplies.iter().all(|tied| tied.0 != def));
        let phi_supplies = self.displace_phis(untied_defs);
        self.apply_demands();
        for (operand, value) in defs {
            let demand = self.get_demand_after(value);
            if demand.is_empty() || context.is_hoistable(value) {
                continue;
            }
            let specific_counts = match context.get_physical_unit(operand) {
                Some(unit) => {
                    let bits = context.get_register_bit(unit) | demand & Demand::PHIS;
                    Some(bits.iter_bits().map(|bit| (bit, one.clone())).collect())
                }
                None => tied_supplies.iter().find(|tied| tied.0 == value).map(|tied| tied.1.clone()),
            };
            let folded = folds.get_amount(context.function.all_operands()[operand].reg);
            self.emitter.define_value(value, demand, &kept, folded, specific_counts);
        }
        for (value, bit, is_free) in phi_supplies {
            let supply = self.emitter.states[&value].get_specific_count(bit);
            *self.emitter.get_state(value).get_specific_count_mut(bit) =
                self.emitter.add_bounded_variable(1.0, &[&supply, &is_free]);
        }
    }

    /// A def can be in the register of a live loop phi only if the phi has moved to another one, or is in none.
    /// Returns each of `defs` that this restricts, the phi's bit, and the extent to which the register is free.
    fn displace_phis(&mut self, defs: impl Iterator<Item = ValueId>) -> Vec<(ValueId, Demand, Expr)> {
        let (context, mut supplies) = (self.emitter.context, Vec::new());
        for def in defs.filter(|&def| !context.values.values[def].is_constant()) {
            for (bit, phi) in context.iter_demanded_phis(self.get_demand_after(def)) {
                let emitter = &mut *self.emitter;
                if !emitter.states.get(&phi).is_some_and(|state| state.demand.contains(bit.to_displaced())) {
                    continue;
                }
                emitter.allow_dependent_loads(phi);
                emitter.allow_copies(phi, Demand::empty(), 1.0);
                let in_register =
                    emitter.add_bounded_variable(1.0, &[&emitter.states[&phi].in_register.clone()]);
                let displaced = emitter.states[&phi].get_specific_count(bit.to_displaced());
                supplies.push((def, bit, displaced + &Expr::from_constant(1.0) - &in_register));
                emitter.restrict_to(phi, in_register);
            }
        }
        supplies
    }

    fn get_demand_after(&self, value: ValueId) -> Demand {
        let changed = self.demands_after.iter().rfind(|change| change.0 == value).map(|change| change.1);
        changed.or_else(|| self.emitter.states.get(&value).map(|state| state.demand)).unwrap_or_default()
    }

    fn apply_demands(&mut self) {
        for &(value, demand) in self.demands_after {
            if let Some(state) = self.emitter.states.get_mut(&value) {
                state.set_demand(demand);
            }
        }
    }

    /// Charges `amount` executions of `cost` for each execution of the instruction.
    fn charge(&mut self, amount: &Expr, cost: f64, category: Category) {
        let block = self.emitter.site.block;
        self.emitter.model.charge(
            amount,
            cost * self.emitter.context.flow.get_frequency(block),
            category,
            block,
        );
    }

    fn emit_pseudo_def(&mut self) {
        let emitter = &mut *self.emitter;
        match emitter.context.find_pseudo_def(self.inst) {
            Some(PseudoDef::Source(value)) if emitter.states.contains_key(&value) => {
                emitter.allow_loads(value);
                emitter.add_registers(value, &Expr::from_constant(1.0));
            }
            Some(PseudoDef::AnyValue) => {
                let (mut total, mut max_count) = (Expr::default(), 1);
                for value in Vec::from_iter(emitter.states.keys().copied()) {
                    let produced = emitter.model.add_variable(1.0);
                    emitter.get_state(value).available += &produced;
                    emitter.add_in_register(value, &produced);
                    total += &produced;
                    max_count = max_count
                        .max(emitter.context.banks.banks[emitter.get_value(value).bank].values_per_move);
                }
                emitter.require_at_most(&total, &Expr::from_constant(max_count as f32));
            }
            _ => {}
        }
    }

    /// Adds a variable for each fold that may be better than a separate reload or store.
    fn emit_folds(&mut self, reads: &[Read], kept: &Expr) -> Folds {
        let (function, inst) = (self.emitter.context.function, self.inst);
        let (costs, is_stack_map) =
            (function.target().costs(), function.insts()[inst].flags.contains(InstFlags::STACK_MAP));
        let (mut folds, mut total) = (Folds::default(), Expr::default());
        let foldable =
            function.operands(inst).iter().filter(|operand| operand.flags.contains(OperandFlags::FOLDABLE));
        for reg in foldable.map(|operand| operand.reg).filter(|_| !kept.is_zero()) {
            let charge = FoldCharge::new(function, inst, reg);
            let accesses_slot = charge.reloads || charge.spills;
            let may_save_register = reads.iter().any(|read| {
                let state = &self.emitter.states[&read.value];
                function.all_operands()[read.operand].reg == reg
                    && (!state.in_register.is_at_least_one()
                        || state.is_duplicated()
                        || !self.limited_banks.is_empty())
            });
            let is_useful = may_save_register
                || !accesses_slot
                || charge.credit > if charge.spills { 0.0 } else { costs.reload.into() };
            if !is_useful
                || accesses_slot && !self.emitter.site.has_frame
                || folds.0.iter().any(|fold| fold.0 == reg)
            {
                continue;
            }
            let folded = self.emitter.add_bounded_variable(1.0, &[kept]);
            self.charge(&folded, f64::from(charge.reloads) * f64::from(costs.reload), Category::Reload);
            self.charge(&folded, f64::from(charge.spills) * f64::from(costs.spill), Category::Spill);
            self.charge(&folded, -charge.credit, Category::Remat);
            total += &folded;
            folds.0.push((reg, folded));
        }
        if !is_stack_map && folds.0.len() > 1 {
            self.emitter.require_at_most(&total, kept);
        }
        folds
    }

    fn emit_reads(&mut self, reads: &[Read], kept: &Expr) -> Folds {
        let folds = self.emit_folds(reads, kept);
        let (emitter, one) = (&mut *self.emitter, Expr::from_constant(1.0));
        let (mut pinned, mut optional) = (SmallVec::<ValueId, 4>::new(), SmallVec::<_, 2>::new());
        for read in reads {
            emitter.allow_loads(read.value);
            emitter.get_state(read.value).constrained = Constrained::No;
            let folded = folds.get_amount(emitter.context.function.all_operands()[read.operand].reg);
            if !folded.is_zero() || *kept != one {
                optional.push((read.value, folded));
                continue;
            }
            emitter.require_in_register(read.value, &one, &folded);
            let state = emitter.get_state(read.value);
            (state.available, state.in_register) = (one.clone(), one.clone());
            pinned.push(read.value);
            if !read.fixed.is_empty() && !state.get_specific_count(read.fixed).is_at_least_one() {
                emitter.allow_copies(read.value, read.fixed, 1.0);
                let count = std::mem::replace(
                    emitter.get_state(read.value).get_specific_count_mut(read.fixed),
                    one.clone(),
                );
                emitter.require_at_most(&one, &count);
            }
        }
        for &bank in self.limited_banks {
            self.frame.limit_pressure(emitter, bank, &pinned);
        }
        for (value, folded) in optional {
            emitter.require_in_register(value, kept, &folded);
            let state = emitter.get_state(value);
            state.constrained = Constrained::No;
            if *kept == one {
                state.available = one.clone();
            }
        }
        folds
    }

    /// Takes a register from the value of `read` for its tied def. Returns the supplies of the specific
    /// registers that the def may be in.
    fn emit_tie(&mut self, read: &Read, reads: &[Read], folds: &Folds) -> SmallVec<(Demand, Expr), 1> {
        let (value, def_demand) =
            (read.value, read.tied_def.map(|def| self.get_demand_after(def)).unwrap_or_default());
        let is_last_tie = reads
            .iter()
            .rfind(|other| other.value == value && other.tied_def.is_some())
            .is_some_and(|last| last.operand == read.operand);
        let survives = !self.get_demand_after(value).is_empty() || !is_last_tie;
        let emitter = &mut *self.emitter;
        if emitter.states[&value].is_duplicated() {
            emitter.allow_dependent_loads(value);
            emitter.allow_copies(value, Demand::empty(), 1.0);
        }

        let mut supplies = emitter.states[&value].specific_counts.clone();
        supplies.retain(|supply| def_demand.contains(supply.0));
        let exclusive = supplies.iter_mut().filter(|supply| Demand::REGISTERS.contains(supply.0));
        let exclusive = SmallVec::<_, 2>::from_iter(exclusive);
        if survives || exclusive.len() > 1 {
            let mut total = Expr::default();
            for (bit, supply) in exclusive {
                let taken = emitter.add_bounded_variable(1.0, &[supply]);
                *emitter.get_state(value).get_specific_count_mut(*bit) = supply.clone() - &taken;
                total += &taken;
                *supply = taken;
            }
            emitter.require_at_most(&total, &Expr::from_constant(1.0));
        } else {
            drop(exclusive);
        }
        if survives {
            let folded = folds.get_amount(emitter.context.function.all_operands()[read.operand].reg);
            let state = emitter.get_state(value);
            debug_assert!(state.is_duplicated(), "a value that outlives a tie is duplicated");
            state.register_count = state.register_count.clone() + &folded - &Expr::from_constant(1.0);
            let supplies = [&state.in_register.clone(), &state.register_count.clone()];
            let in_register = emitter.add_bounded_variable(1.0, &supplies);
            emitter.restrict_to(value, in_register);
        }
        supplies
    }

    /// Removes values from the fixed registers that the instruction writes, or reads another value from.
    fn clobber_fixed_registers(&mut self, reads: &[Read]) {
        let written = self.emitter.context.get_written_bits(self.inst);
        if written.is_empty() && reads.iter().all(|read| read.fixed.is_empty()) {
            return;
        }
        for (&value, state) in &mut self.emitter.states {
            let other_reads = reads.iter().filter(|read| read.value != value);
            let occupied = other_reads.fold(written, |bits, read| bits | read.fixed);
            state.specific_counts.retain(|entry| !occupied.contains(entry.0));
        }
    }
}

impl Emitter<'_> {
    /// Starts the live range of `value`, which is computed to the extent `kept`, and into a slot to the
    /// extent `folded`. If `specific_counts` is `None`, the def may be in any register.
    pub fn define_value(
        &mut self,
        value: ValueId,
        demand: Demand,
        kept: &Expr,
        folded: Expr,
        specific_counts: Option<SmallVec<(Demand, Expr), 1>>,
    ) {
        if self.get_value(value).is_constant() {
            self.states.insert(value, ValueState::from_constant(demand));
            return;
        }
        let in_register = kept.clone() - &folded;
        let mut state = ValueState {
            demand,
            available: kept.clone(),
            in_register: in_register.clone(),
            in_memory: folded,
            ..ValueState::default()
        };
        let Some(specific_counts) = specific_counts else {
            self.states.insert(value, state);
            return self.add_registers(value, &in_register);
        };
        state.specific_counts = specific_counts;
        state.specific_counts.retain(|entry| demand.intersects(entry.0));
        state.register_count = in_register;
        self.states.insert(value, state);
    }
}
