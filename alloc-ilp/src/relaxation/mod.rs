//! The linear program whose optimum is at most the cost of any allocation in one [`FrameCase`].
//!
//! It follows Appel and George's formulation of spilling, with remats as in Colombet, Brandner and Darte's.
//! The blocks are visited in reverse postorder, with a `ValueState` for each live value. Variables are added
//! only where a row needs them: a move is delayed to the next read, capacity row or join, which costs no more
//! because frequencies conserve flow. `docs/lower-bound.md` lists what is relaxed.

mod capacity;
mod insts;
mod joins;
mod model;
mod state;

use alloc_core::{BlockId, EdgeId, EdgeSite, InstId, InstKind, ids};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use crate::analysis::banks::BankIndex;
use crate::analysis::demands::{Demand, DemandContext, DemandMap};
use crate::analysis::save_points::{FrameCase, FrameCases};
use crate::analysis::values::ValueId;
use capacity::Frame;
use insts::InstEmitter;
use joins::JoinStates;
pub use model::Model;
use model::{Category, Expr};
use state::{Constrained, Emitter, Site, StateMap};

/// A function with more instructions than this may insert moves on any edge, with no jump.
const MAX_SIZE_WITH_JUMPS: usize = 2000;

/// Builds the model of `case`, or returns `None` if its size would exceed `max_size`.
pub fn build_model(
    context: &DemandContext,
    entry_demands: &IndexVec<BlockId, DemandMap>,
    (cases, case): (&FrameCases, &FrameCase),
    max_size: usize,
) -> Option<Model> {
    let mut emitter =
        Emitter { context, model: Model::default(), states: StateMap::new(), site: Site::default() };
    let block_count = context.function.blocks().len();
    let mut builder = ModelBuilder {
        frame: Frame::new(&mut emitter, cases, case),
        emitter,
        entry_demands,
        exit_states: index_vec![StateMap::new(); block_count],
        pending_edge_counts: context
            .function
            .blocks()
            .indices()
            .map(|block| context.function.succs(block).len())
            .collect(),
        header_states: index_vec![JoinStates::new(); block_count],
        max_size,
    };
    for &block in &context.flow.order {
        builder.enter_block(block);
        builder.emit_insts(block)?;
        builder.leave_block(block);
    }
    builder.emitter.model.clamp_remat_total();
    Some(builder.emitter.model)
}

struct ModelBuilder<'a> {
    emitter: Emitter<'a>,
    frame: Frame<'a>,
    entry_demands: &'a IndexVec<BlockId, DemandMap>,
    /// The states at the end of each block, until all of its edges are connected.
    exit_states: IndexVec<BlockId, StateMap>,
    pending_edge_counts: IndexVec<BlockId, usize>,
    /// The states at the entry of each block that has a back edge.
    header_states: IndexVec<BlockId, JoinStates>,
    max_size: usize,
}

impl ModelBuilder<'_> {
    fn start_site(&mut self, block: BlockId) {
        let frequency = self.emitter.context.flow.block_flows[block];
        let index = self.emitter.site.index + 1;
        self.emitter.site =
            Site { index, frequency, block, has_frame: self.frame.covers(block), move_limit: None };
    }

    /// Whether moves on `edge` are impossible or need a jump, and the model takes that into account.
    fn is_restricted(&self, edge: EdgeId) -> bool {
        let function = self.emitter.context.function;
        let (from, to) = (function.edges()[edge].from, function.edges()[edge].to);
        let has_fallthrough = || from + 1 != to && function.preds(to).any(|pred| pred + 1 == to);
        function.insts().len() <= MAX_SIZE_WITH_JUMPS
            && match function.edge_site(edge) {
                EdgeSite::Blocked => true,
                EdgeSite::Split => has_fallthrough(),
                EdgeSite::Top(_) | EdgeSite::Bottom(_) => false,
            }
    }

    fn take_exit_states(&mut self, block: BlockId) -> StateMap {
        self.pending_edge_counts[block] -= 1;
        match self.pending_edge_counts[block] {
            0 => std::mem::take(&mut self.exit_states[block]),
            _ => self.exit_states[block].clone(),
        }
    }

    fn connect_edge(&mut self, edge: EdgeId, joined: &JoinStates) {
        let (function, flow) = (self.emitter.context.function, self.emitter.context.flow);
        let (from, to) = (function.edges()[edge].from, function.edges()[edge].to);
        self.emitter.states = self.take_exit_states(from);
        let loops = flow.profile.loops();
        self.start_site(if loops.depth(to) < loops.depth(from) { to } else { from });
        self.emitter.site.frequency = flow.edge_flows[edge];
        self.emitter.site.has_frame = self.frame.covers(flow.edge_blocks[edge]);
        if self.is_restricted(edge) {
            let Emitter { model, site, .. } = &mut self.emitter;
            let is_split =
                if function.edges()[edge].splittable { model.add_variable(1.0) } else { Expr::default() };
            model.charge(
                &is_split,
                site.frequency * f64::from(function.target().costs().jump),
                Category::Jump,
                site.block,
            );
            site.move_limit = Some(is_split);
        }
        self.emitter.connect_edge(edge, joined);
    }

    fn enter_block(&mut self, block: BlockId) {
        let (context, demands) = (self.emitter.context, &self.entry_demands[block]);
        let (function, flow) = (context.function, context.flow);
        let get_pred = |edge: EdgeId| function.edges()[edge].from;
        let (back_edges, edges): (Vec<_>, Vec<_>) =
            flow.iter_pred_edges(function, block).partition(|&edge| flow.is_back_edge(function, edge));
        self.start_site(block);
        if block == BlockId::ENTRY {
            for &(value, unit) in
                context.values.arguments.iter().filter(|entry| demands.contains_key(&entry.0))
            {
                let one = Expr::from_constant(1.0);
                let specific_counts = [(context.get_register_bit(unit), one.clone())].into();
                self.emitter.define_value(
                    value,
                    demands[&value],
                    &one,
                    Expr::default(),
                    Some(specific_counts),
                );
            }
        } else if let ([edge], []) = (&edges[..], &back_edges[..]) {
            self.emitter.states = self.take_exit_states(get_pred(*edge));
            self.emitter
                .states
                .retain(|value, state| demands.get(value).map(|&demand| state.set_demand(demand)).is_some());
            // The block may be a header of an irreducible loop.
            for (&value, &demand) in
                demands.iter().filter(|entry| context.enters_hoisting_loop(*edge, *entry.0))
            {
                self.emitter.states.insert(value, state::ValueState::from_constant(demand));
            }
        } else {
            // Moves cannot be delayed around a loop, or out of the blocks that have a frame.
            let leaves_frame = !self.frame.covers(block)
                && edges.iter().any(|&edge| self.frame.covers(flow.edge_blocks[edge]));
            let incoming = edges.iter().filter(|_| back_edges.is_empty() && !leaves_frame);
            let incoming = Vec::from_iter(incoming.map(|&edge| (edge, &self.exit_states[get_pred(edge)])));
            let joined = self.emitter.create_join_states(demands, &incoming);
            let states = std::mem::take(&mut self.emitter.states);
            edges.iter().for_each(|&edge| self.connect_edge(edge, &joined));
            self.emitter.states = states;
            if !back_edges.is_empty() {
                self.header_states[block] = joined;
            }
        }
        self.emitter.states.values_mut().for_each(|state| state.constrained = Constrained::No);
    }

    fn emit_insts(&mut self, block: BlockId) -> Option<()> {
        let context = self.emitter.context;
        let (_, mut changes) = context.scan_block(block, self.entry_demands);
        let mut has_grown = index_vec![true; context.banks.banks.len()];
        let mut demands_after = Vec::<(ValueId, Demand)>::new();
        for inst in ids(context.function.blocks()[block].insts.clone()).skip(1) {
            demands_after.clear();
            while let Some((_, value, demand)) = changes.pop_if(|change| change.0 == inst) {
                demands_after.retain(|change| change.0 != value);
                demands_after.push((value, demand));
            }
            self.start_site(block);
            let limited_banks = &self.select_limited_banks(inst, &demands_after, &mut has_grown);
            let (emitter, frame) = (&mut self.emitter, &self.frame);
            InstEmitter { emitter, frame, inst, demands_after: &demands_after, limited_banks }.emit();
            if self.emitter.model.program.get_size() > self.max_size {
                return None;
            }
        }
        Some(())
    }

    /// Chooses the banks that get a pressure row before `inst`. Any choice gives a valid bound.
    ///
    /// Where the values that the function reads exceed the registers, every read gets a row. Where the live
    /// values exceed only those that are free to use, the local maxima of the pressure do. `has_grown` is
    /// whether a value of each bank has been defined since its last row.
    fn select_limited_banks(
        &self,
        inst: InstId,
        demands_after: &[(ValueId, Demand)],
        has_grown: &mut IndexVec<BankIndex, bool>,
    ) -> SmallVec<BankIndex, 1> {
        let Emitter { context, states, .. } = &self.emitter;
        let mut limited_banks = SmallVec::new();
        if context.function.insts()[inst].kind != InstKind::Plain {
            return limited_banks;
        }
        let get_bank = |value: ValueId| context.values.values[value].bank;
        let reads = context.list_reads(inst);
        for (id, bank) in
            context.banks.banks.iter_enumerated().filter(|(_, bank)| states.len() > bank.get_free_count())
        {
            if reads.iter().all(|read| get_bank(read.value) != id) {
                continue;
            }
            let demands = states.iter().filter(|entry| get_bank(*entry.0) == id).map(|entry| entry.1.demand);
            let read_count = demands.clone().filter(|demand| demand.contains(Demand::READ)).count();
            let ends_value = demands_after
                .iter()
                .any(|change| get_bank(change.0) == id && !change.1.contains(Demand::READ));
            if read_count > bank.units.len()
                || has_grown[id] && ends_value && demands.count() > bank.get_free_count()
            {
                limited_banks.push(id);
                has_grown[id] = false;
            }
        }
        context.list_defs(inst).iter().for_each(|def| has_grown[get_bank(def.1)] = true);
        limited_banks
    }

    fn leave_block(&mut self, block: BlockId) {
        let (function, flow) = (self.emitter.context.function, self.emitter.context.flow);
        self.start_site(block);
        for edge in function.succ_edges(block) {
            if self.is_restricted(edge) {
                self.emitter.allow_moves_for(edge, &self.entry_demands[function.edges()[edge].to]);
            }
        }
        self.exit_states[block] = std::mem::take(&mut self.emitter.states);
        for edge in function.succ_edges(block).filter(|&edge| flow.is_back_edge(function, edge)) {
            let header = function.edges()[edge].to;
            let joined = std::mem::take(&mut self.header_states[header]);
            self.connect_edge(edge, &joined);
            self.header_states[header] = joined;
        }
    }
}
