//! The backward dataflow analysis that computes demands.
//!
//! It extends liveness in two ways that remats allow. The inputs of a rematerializable value are live
//! wherever the value is, and a constant is live throughout a loop that it may be hoisted out of.

use alloc_core::{BlockId, InstId, InstKind, ids};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::demands::{Demand, DemandContext, DemandMap, PseudoDef};
use super::values::ValueId;

/// A value whose demand an instruction changes, with its demand after the instruction.
pub type DemandChange = (InstId, ValueId, Demand);

impl DemandContext<'_> {
    /// The demands at the entry of each block, or `None` if they number more than `max_live_in_count`.
    pub fn compute_entry_demands(&self, max_live_in_count: usize) -> Option<IndexVec<BlockId, DemandMap>> {
        let mut entry_demands = index_vec![DemandMap::new(); self.function.blocks().len()];
        let (mut is_stale, mut live_in_count) = (index_vec![true; entry_demands.len()], 0);
        while self.flow.order.iter().any(|&block| is_stale[block]) {
            for &block in self.flow.order.iter().rev() {
                if !std::mem::take(&mut is_stale[block]) {
                    continue;
                }
                let (demands, _) = self.scan_block(block, &entry_demands);
                if demands != entry_demands[block] {
                    live_in_count += demands.len() - entry_demands[block].len();
                    entry_demands[block] = demands;
                    self.function.preds(block).for_each(|pred| is_stale[pred] = true);
                }
                if live_in_count > max_live_in_count {
                    return None;
                }
            }
        }
        Some(entry_demands)
    }

    /// Returns the demands at the entry of `block`, and their changes within it, last instruction first.
    pub fn scan_block(
        &self,
        block: BlockId,
        entry_demands: &IndexVec<BlockId, DemandMap>,
    ) -> (DemandMap, Vec<DemandChange>) {
        let insts = self.function.blocks()[block].insts.clone();
        let mut scan =
            Scan { context: self, inst: insts.start, demands: DemandMap::new(), changes: Vec::new() };
        for edge in self.function.succ_edges(block) {
            let demands = entry_demands[self.function.edges()[edge].to].iter();
            let demands = demands.filter(|&(&value, _)| !self.enters_hoisting_loop(edge, value));
            let header_bits = self.get_header_bits(self.function.edges()[edge].to);
            let find_source = |(&value, &demand): (&ValueId, &Demand)| {
                let own_bit =
                    if header_bits.is_empty() { header_bits } else { self.get_back_edge_bit(edge, value) };
                (self.values.find_source(self.function, edge, value), (demand - header_bits) | own_bit)
            };
            let mut sources: Vec<(ValueId, Demand)> = demands.map(find_source).collect();
            sources.sort_by_key(|&(source, _)| source);
            for heads in sources.chunk_by(|a, b| a.0 == b.0) {
                let duplicated = if heads.len() > 1 { Demand::DUPLICATED } else { Demand::empty() };
                scan.add_demand(heads[0].0, heads.iter().fold(duplicated, |demand, head| demand | head.1));
            }
        }
        scan.changes.clear();
        for inst in ids(insts).rev() {
            scan.inst = inst;
            if self.function.insts()[inst].kind == InstKind::Plain {
                scan.transfer_inst();
            } else if self.find_pseudo_def(inst) == Some(PseudoDef::AnyValue) {
                scan.update_demands(|_, demand| demand - Demand::REQUIRED);
            }
        }
        (scan.demands, scan.changes)
    }
}

/// The state of a backward scan of one block.
struct Scan<'a> {
    context: &'a DemandContext<'a>,
    inst: InstId,
    demands: DemandMap,
    changes: Vec<DemandChange>,
}

impl Scan<'_> {
    fn add_demand(&mut self, value: ValueId, demand: Demand) {
        let mut worklist = SmallVec::<_, 4>::from([(value, demand | Demand::LIVE)]);
        while let Some((value, demand)) = worklist.pop() {
            let current = self.demands.entry(value).or_default();
            if current.is_empty() {
                let inputs = self.context.values.values[value].get_inputs();
                worklist.extend(inputs.iter().map(|&input| (input, Demand::LIVE)));
            }
            if !current.contains(demand) {
                self.changes.push((self.inst, value, *current));
                *current |= demand;
            }
        }
    }

    fn update_demands(&mut self, get_demand_before: impl Fn(ValueId, Demand) -> Demand) {
        for (&value, demand) in &mut self.demands {
            let before = get_demand_before(value, *demand);
            if before != *demand {
                self.changes.push((self.inst, value, std::mem::replace(demand, before)));
            }
        }
    }

    fn transfer_inst(&mut self) {
        let (context, inst) = (self.context, self.inst);
        let mut def_demands = SmallVec::<(ValueId, Demand), 2>::new();
        for (_, value) in context.list_defs(inst).into_iter().filter(|def| !context.is_hoistable(def.1)) {
            def_demands.extend(self.demands.remove(&value).map(|demand| (value, demand)));
        }
        self.changes.extend(def_demands.iter().map(|&(value, demand)| (inst, value, demand)));

        let get_def_demand =
            |value| def_demands.iter().find(|def| def.0 == value).map_or(Demand::empty(), |def| def.1);
        let reads = context.list_required_reads(inst, get_def_demand);
        for &(value, demand) in &def_demands {
            for (bit, phi) in context.iter_demanded_phis(demand) {
                if self.demands.get(&phi).is_some_and(|demand| demand.contains(Demand::READ))
                    && reads.iter().all(|read| read.tied_def != Some(value))
                {
                    self.add_demand(phi, bit.to_displaced());
                }
            }
        }
        let occupied = reads.iter().fold(context.get_written_bits(inst), |bits, read| bits | read.fixed);
        if !occupied.is_empty() || context.function.insts()[inst].call_mask.is_some() {
            self.update_demands(|value, demand| {
                match context.clobbers_bank(inst, context.values.values[value].bank) {
                    true => (demand - Demand::FIXED) | Demand::CALLEE_SAVED,
                    false => demand - occupied,
                }
            });
        }

        let read_demand = match (context.function.insts()[inst].remat, def_demands.first()) {
            (None, _) => Demand::READ | Demand::REQUIRED,
            (Some(_), Some(&(_, demand))) => demand & Demand::READ,
            (Some(_), None) => return,
        };
        // Ties come first, while `demands` still tells whether the value outlives the instruction.
        for read in reads.iter().filter(|read| read.tied_def.is_some()) {
            let mut demand =
                read.tied_def.map_or(Demand::empty(), get_def_demand) & (Demand::REGISTERS | Demand::PHIS);
            demand.set(Demand::DUPLICATED, self.demands.contains_key(&read.value));
            self.add_demand(read.value, demand);
        }
        reads.iter().for_each(|read| self.add_demand(read.value, read_demand | read.fixed));
    }
}
