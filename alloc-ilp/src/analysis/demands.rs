//! What later instructions may need of a value, and the properties of instructions that determine it.
//!
//! Besides liveness, a demand names the registers that are worth tracking for a value: a fixed register that
//! it is passed in, a callee-saved one, or that of a loop phi.

use std::collections::BTreeMap;

use alloc_core::analysis::LoopId;
use alloc_core::{
    BlockId, EdgeId, Function, InstFlags, InstId, InstKind, MaskId, OperandFlags, OperandId, SubRegIdx, Unit,
    ids,
};
use bitflags::bitflags;
use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::banks::{BankIndex, Banks, iter_units};
use super::flow::Flow;
use super::phis::PhiAnalysis;
use super::values::{ValueId, Values};

/// The limit on the sum, over the constants that may be hoisted, of the blocks in their loops.
const MAX_HOISTED_BLOCK_COUNT: usize = 60_000;

bitflags! {
    /// What later instructions may need of a value. It is empty if the value is dead.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Demand: u128 {
        const LIVE = 1;
        /// The value is live in the function as it is written.
        const READ = 1 << 1;
        /// An instruction that cannot be deleted reads the value.
        const REQUIRED = 1 << 2;
        /// The value may have to be in several registers at once: a tied def or a phi takes over one.
        const DUPLICATED = 1 << 3;
        /// The value may have to be in a callee-saved register.
        const CALLEE_SAVED = 1 << 4;
        /// One bit for each fixed register that the value may have to be in.
        const FIXED = (1 << 36) - (1 << 5);
        /// One bit for each of some loop phis: the value may have to be in the register that the phi has at
        /// the loop's header.
        const PHI_REGISTERS = (1 << 82) - (1 << 36);
        /// One bit for each of the same phis: the phi may have to be in another register than that one,
        /// because its next value is defined there.
        const DISPLACED_PHIS = !0 << 82;
    }
}

impl Demand {
    /// The bits that name disjoint sets of registers.
    pub const REGISTERS: Self = Self::CALLEE_SAVED.union(Self::FIXED);
    /// The bits that any new register of a value may satisfy.
    pub const PHIS: Self = Self::PHI_REGISTERS.union(Self::DISPLACED_PHIS);

    /// The bits of [`Self::DISPLACED_PHIS`] for the phis of `self`, a subset of [`Self::PHI_REGISTERS`].
    pub fn to_displaced(self) -> Self {
        Self::from_bits_retain(self.bits() << Self::PHI_REGISTERS.bits().count_ones())
    }

    /// Iterates over the single bits.
    pub fn iter_bits(self) -> impl ExactSizeIterator<Item = Self> + Clone {
        let mut bits = self.bits();
        (0..bits.count_ones()).map(move |_| {
            let lowest = bits.isolate_lowest_one();
            bits ^= lowest;
            Self::from_bits_retain(lowest)
        })
    }
}

/// The live values and their demands.
pub type DemandMap = BTreeMap<ValueId, Demand>;

/// A read of a value by an instruction other than a copy.
#[derive(Clone, Copy)]
pub struct Read {
    pub operand: OperandId,
    pub value: ValueId,
    /// The fixed register that the value must be in, if any.
    pub fixed: Demand,
    /// The value that overwrites it through a tie.
    pub tied_def: Option<ValueId>,
}

/// A def that writes nothing, but that copy propagation takes for a write. It may then delete copies that the
/// checker counted on, so the def in effect puts a value into a register at no cost.
#[derive(Clone, Copy, PartialEq)]
pub enum PseudoDef {
    /// The instruction reads this value from a register, and may copy it.
    Source(ValueId),
    /// The instruction may produce any value.
    AnyValue,
}

/// The function and the analyses that demands are computed from.
pub struct DemandContext<'a> {
    pub function: &'a Function,
    pub banks: &'a Banks,
    pub flow: &'a Flow,
    pub values: &'a Values,
    /// The bit of each caller-saved unit that an instruction reads.
    fixed_bits: HashMap<Unit, Demand>,
    /// The masks and banks for which [`Banks::clobbers_caller_saved`] holds.
    clobbering_calls: HashMap<(MaskId, BankIndex), bool>,
    /// For a constant, the outermost loop that hoisting it out of could be profitable.
    hoisting_loops: IndexVec<ValueId, Option<LoopId>>,
    /// The factor on a value's remat cost. It is below 1 for a constant that is assumed to be hoisted.
    pub discounts: IndexVec<ValueId, f64>,
    pub phis: PhiAnalysis,
}

impl<'a> DemandContext<'a> {
    pub fn new(function: &'a Function, banks: &'a Banks, flow: &'a Flow, values: &'a Values) -> Self {
        let mut context = Self {
            function,
            banks,
            flow,
            values,
            fixed_bits: HashMap::new(),
            clobbering_calls: HashMap::new(),
            hoisting_loops: index_vec![None; values.values.len()],
            discounts: index_vec![1.0; values.values.len()],
            phis: PhiAnalysis::default(),
        };
        let mut unused_bits = Demand::FIXED.iter_bits();
        for (id, inst) in function.insts().iter_enumerated().filter(|(_, inst)| inst.kind == InstKind::Plain)
        {
            for operand in
                ids(function.operand_ids(id)).filter(|&operand| function.all_operands()[operand].is_read())
            {
                if let Some(unit) =
                    context.get_physical_unit(operand).filter(|&unit| !context.is_callee_saved(unit))
                {
                    context.fixed_bits.entry(unit).or_insert_with(|| unused_bits.next().unwrap_or_default());
                }
            }
            for (mask, bank) in inst
                .call_mask
                .into_iter()
                .flat_map(|mask| banks.banks.indices().map(move |bank| (mask, bank)))
            {
                let compute = || banks.clobbers_caller_saved(function.target(), mask, bank);
                context.clobbering_calls.entry((mask, bank)).or_insert_with(compute);
            }
        }
        context.find_hoisting_loops();
        context.phis = PhiAnalysis::new(function, flow, values, context.list_ties());
        context
    }

    pub fn get_physical_unit(&self, operand: OperandId) -> Option<Unit> {
        self.function.all_operands()[operand].reg.as_physical().and(self.banks.operand_units[operand])
    }

    fn is_callee_saved(&self, unit: Unit) -> bool {
        self.banks.unit_banks[unit].is_some_and(|bank| self.banks.banks[bank].callee_saved.contains(&unit))
    }

    /// The bit of [`Demand::REGISTERS`] that contains `unit`, if any.
    pub fn get_register_bit(&self, unit: Unit) -> Demand {
        if self.is_callee_saved(unit) { Demand::CALLEE_SAVED } else { self.get_fixed_bit(unit) }
    }

    fn get_fixed_bit(&self, unit: Unit) -> Demand {
        self.fixed_bits.get(&unit).copied().unwrap_or_default()
    }

    /// Whether `inst` is a call that only callee-saved registers of `bank` survive.
    pub fn clobbers_bank(&self, inst: InstId, bank: BankIndex) -> bool {
        self.function.insts()[inst].call_mask.is_some_and(|mask| self.clobbering_calls[&(mask, bank)])
    }

    /// The fixed registers that `inst` overwrites with its defs.
    pub fn get_written_bits(&self, inst: InstId) -> Demand {
        let defs = self.function.operands(inst).iter().filter(|operand| operand.is_def());
        let regs = defs
            .filter_map(|def| def.reg.as_physical())
            .filter(|_| self.function.insts()[inst].remat.is_none());
        regs.flat_map(|reg| iter_units(self.function.target(), reg))
            .map(|unit| self.get_fixed_bit(unit))
            .collect()
    }

    /// Recognizes the copies of a defined value that remain as a `KILL` when they are identities.
    pub fn find_pseudo_def(&self, inst: InstId) -> Option<PseudoDef> {
        let (data, first) = (self.function.insts()[inst], self.function.operand_ids(inst).start);
        match (data.kind, self.function.operands(inst)) {
            (InstKind::Copy, [_, source]) if !source.is_read() => None,
            (InstKind::Copy, [def, _])
                if data.flags.contains(InstFlags::OPAQUE_COPY)
                    || def.sub != SubRegIdx::WHOLE && !def.is_partial_def() =>
            {
                match self.banks.operand_units[first] {
                    Some(_) => self.values.operand_values[first].map(PseudoDef::Source),
                    None => Some(PseudoDef::AnyValue),
                }
            }
            _ => None,
        }
    }

    /// The operands of `inst` that define values, one for each value.
    pub fn list_defs(&self, inst: InstId) -> SmallVec<(OperandId, ValueId), 2> {
        let mut defs = SmallVec::<(OperandId, ValueId), 2>::new();
        for id in ids(self.function.operand_ids(inst)).filter(|&id| self.function.all_operands()[id].is_def())
        {
            let value = self.values.operand_values[id].filter(|&value| defs.iter().all(|def| def.1 != value));
            defs.extend(value.map(|value| (id, value)));
        }
        defs
    }

    /// The reads of `inst`, one for each register, if every result of `inst` is required.
    pub fn list_reads(&self, inst: InstId) -> SmallVec<Read, 4> {
        self.list_required_reads(inst, |_| Demand::REQUIRED)
    }

    /// The reads of `inst`, one for each register. A partial def is a tied read of the value that it updates,
    /// if `get_demand` of its result is [`Demand::REQUIRED`]: only then does the checker need the other bits.
    pub fn list_required_reads(
        &self,
        inst: InstId,
        get_demand: impl Fn(ValueId) -> Demand,
    ) -> SmallVec<Read, 4> {
        let (operands, operand_values) = (self.function.all_operands(), &self.values.operand_values);
        let operand_ids = ids(self.function.operand_ids(inst));
        let mut reads = SmallVec::<Read, 4>::new();
        for operand in operand_ids.clone().filter(|&id| operands[id].is_read()) {
            let reg = operands[operand].reg;
            let is_new = reads.iter().all(|read| operands[read.operand].reg != reg);
            let Some(value) = operand_values[operand].filter(|_| is_new) else { continue };
            let tied = operand_ids.clone().filter(|&id| {
                operands[id].reg == reg
                    && reg.as_virtual().is_some()
                    && operands[id].flags.contains(OperandFlags::TIED)
            });
            let is_tied = tied.clone().any(|id| operands[id].is_read() && operand_values[id].is_some());
            let tied_def =
                tied.filter(|&id| is_tied && operands[id].is_def()).find_map(|id| operand_values[id]);
            let fixed =
                self.get_physical_unit(operand).map(|unit| self.get_fixed_bit(unit)).unwrap_or_default();
            reads.push(Read { operand, value, fixed, tied_def });
        }
        for operand in operand_ids {
            if let Some((value, def)) = self.values.updated_values[operand].zip(operand_values[operand])
                && get_demand(def).contains(Demand::REQUIRED)
            {
                reads.push(Read { operand, value, fixed: Demand::empty(), tied_def: Some(def) });
            }
        }
        reads
    }

    /// The read value and the defined value of each tie.
    fn list_ties(&self) -> Vec<(ValueId, ValueId)> {
        let reads = self.function.insts().indices().flat_map(|inst| self.list_reads(inst));
        reads.filter_map(|read| Some((read.value, read.tied_def?))).collect()
    }

    /// The bits of [`Demand::PHI_REGISTERS`] whose phis are in `block` and satisfy `predicate`.
    pub fn select_phi_bits(&self, block: BlockId, predicate: impl Fn(ValueId) -> bool) -> Demand {
        let phis = self.phis.tracked_phis.iter().zip(Demand::PHI_REGISTERS.iter_bits());
        phis.filter(|&(&(header, phi), _)| header == block && predicate(phi)).map(|(_, bit)| bit).collect()
    }

    /// The bits of [`Demand::PHIS`] whose phis are in `block`.
    pub fn get_header_bits(&self, block: BlockId) -> Demand {
        let bits = self.select_phi_bits(block, |_| true);
        bits | bits.to_displaced()
    }

    /// Iterates over the bits of [`Demand::PHI_REGISTERS`] in `demand`, each with its phi.
    pub fn iter_demanded_phis(&self, demand: Demand) -> impl Iterator<Item = (Demand, ValueId)> {
        (demand & Demand::PHI_REGISTERS).iter_bits().map(|bit| {
            let index = bit.bits().trailing_zeros() - Demand::PHI_REGISTERS.bits().trailing_zeros();
            (bit, self.phis.tracked_phis[index as usize].1)
        })
    }

    /// The bit of the register that the source of `value` must be in at the end of `edge`, if any.
    pub fn get_back_edge_bit(&self, edge: EdgeId, value: ValueId) -> Demand {
        let is_back_edge = self.flow.is_back_edge(self.function, edge);
        self.select_phi_bits(self.function.edges()[edge].to, |phi| is_back_edge && phi == value)
    }

    /// Whether `value` is a constant whose live range extends before its def.
    pub fn is_hoistable(&self, value: ValueId) -> bool {
        self.hoisting_loops[value].is_some()
    }

    /// Whether `edge` starts the live range of the constant `value`.
    pub fn enters_hoisting_loop(&self, edge: EdgeId, value: ValueId) -> bool {
        let (edge, loops) = (self.function.edges()[edge], self.flow.profile.loops());
        self.hoisting_loops[value]
            .is_some_and(|id| loops.contains(id, edge.to) && !loops.contains(id, edge.from))
    }

    /// For each value, whether its one read is in its block and overwrites or clobbers its register.
    fn find_consumed_values(&self) -> IndexVec<ValueId, bool> {
        let mut read_counts = index_vec![0u32; self.values.values.len()];
        let mut is_consumed = index_vec![false; self.values.values.len()];
        for (inst, _) in
            self.function.insts().iter_enumerated().filter(|(_, inst)| inst.kind == InstKind::Plain)
        {
            for read in self.list_reads(inst) {
                let value = &self.values.values[read.value];
                let is_local = |def: InstId| self.function.block_of(def) == self.function.block_of(inst);
                read_counts[read.value] += 1;
                is_consumed[read.value] = read_counts[read.value] == 1
                    && value.remat.as_ref().is_some_and(|remat| is_local(remat.inst))
                    && (read.tied_def.is_some()
                        || !read.fixed.is_empty() && self.clobbers_bank(inst, value.bank));
            }
        }
        let sources =
            self.values.values.indices().flat_map(|phi| self.values.iter_phi_sources(self.function, phi));
        sources.for_each(|(_, source)| is_consumed[source] = false);
        is_consumed
    }

    /// A constant that is live at a loop's header was materialized at least once per entry to the loop. If its
    /// def is not more frequent than that, materializing it there is no worse.
    fn find_hoisting_loops(&mut self) {
        let (function, flow, loops) = (self.function, self.flow, self.flow.profile.loops());
        let compute_entry_flow = |id: LoopId| match *loops.headers(id) {
            [header] if header.index() < function.blocks().len() => {
                let edges = flow.iter_pred_edges(function, header);
                let entries = edges.filter(|&edge| !loops.contains(id, function.edges()[edge].from));
                entries.map(|edge| flow.edge_flows[edge]).sum()
            }
            _ => 0.0,
        };
        let entry_flows: IndexVec<LoopId, f64> = loops.loops().indices().map(compute_entry_flow).collect();
        let (is_consumed, mut candidates) = (self.find_consumed_values(), Vec::new());
        for (id, value) in self.values.values.iter_enumerated().filter(|(_, value)| value.is_constant()) {
            let remat = value.remat.as_ref().expect("a constant is rematerializable");
            // A hoisted constant that each execution consumes is copied as often as it would be materialized.
            if is_consumed[id] && remat.cost <= self.banks.get_move_costs(function.target(), value.bank).copy
            {
                continue;
            }
            let block = function.block_of(remat.inst);
            let enclosing = std::iter::successors(loops.innermost(block), |&id| loops.loops()[id].parent);
            let profitable = enclosing.filter(|&id| entry_flows[id] < flow.block_flows[block]);
            if let Some(outermost) = profitable.clone().last() {
                let entry_flow = profitable.map(|id| entry_flows[id]).fold(f64::INFINITY, f64::min);
                let saving = remat.cost * (flow.block_flows[block] - entry_flow);
                candidates.push((saving, id, outermost, entry_flow / flow.block_flows[block]));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut block_count = 0;
        for (_, value, outermost, discount) in candidates {
            block_count += loops.blocks(outermost).len();
            if block_count <= MAX_HOISTED_BLOCK_COUNT {
                self.hoisting_loops[value] = Some(outermost);
            } else {
                self.discounts[value] = discount;
            }
        }
    }
}
