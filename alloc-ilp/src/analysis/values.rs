//! Value numbering: SSA form in which registers that are equal on every path have the same value.
//!
//! The checker lets such registers share a location, so the relaxation must not count them twice. Copies
//! disappear, and physical registers are numbered like virtual ones. The numbering is optimistic: each round
//! assumes that back edges agree with the current classes at their loop headers, and splits the classes that
//! they contradict. It therefore finds every equality that copies imply.
//!
//! A register has no value where it may be undefined, or holds something other than the low unit of a def.
//! The relaxation ignores it there.

use alloc_core::cost::{get_remat_cost, is_constant};
use alloc_core::{BlockId, EdgeId, Function, InstFlags, InstId, InstKind, OperandId, Unit, define_ids, ids};
use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::banks::{BankIndex, Banks, find_low_unit, iter_units};
use super::flow::Flow;

define_ids! {
    /// An SSA value. The inputs of an instruction have lower indices than its result.
    ValueId(u32) = "v{}";
    /// A virtual register, or a register unit after the last of those.
    Variable(u32) = "variable{}";
}

/// How a value can be recomputed.
pub struct Remat {
    pub inst: InstId,
    pub cost: f64,
    pub is_constant: bool,
    pub inputs: SmallVec<ValueId, 2>,
}

pub struct Value {
    pub bank: BankIndex,
    pub remat: Option<Remat>,
    /// For a phi: its block, and the index of one of its variables among the block's live-ins.
    phi: Option<(BlockId, usize)>,
}

impl Value {
    pub fn is_constant(&self) -> bool {
        self.remat.as_ref().is_some_and(|remat| remat.is_constant)
    }

    /// The inputs of the value's remat.
    pub fn get_inputs(&self) -> &[ValueId] {
        self.remat.as_ref().map_or(&[], |remat| &remat.inputs)
    }
}

pub struct Values {
    pub values: IndexVec<ValueId, Value>,
    /// The value that each operand reads or defines.
    pub operand_values: IndexVec<OperandId, Option<ValueId>>,
    /// For a partial def that takes over the register of the previous value, that value.
    pub updated_values: IndexVec<OperandId, Option<ValueId>>,
    /// The values that are live into the function, with their units.
    pub arguments: Vec<(ValueId, Unit)>,
    /// For each edge, the value of each live-in variable of its successor.
    edge_values: IndexVec<EdgeId, Vec<Option<ValueId>>>,
}

impl Values {
    /// Returns `None` if the blocks have more than `max_live_in_count` live-in registers in total.
    pub fn new(function: &Function, banks: &Banks, flow: &Flow, max_live_in_count: usize) -> Option<Self> {
        let variable_count = function.vreg_classes().len() + function.target().unit_count();
        let mut numbering = Numbering {
            function,
            banks,
            flow,
            live_ins: index_vec![Vec::new(); function.blocks().len()],
            current: index_vec![None; variable_count],
            defined_units: Vec::new(),
            result: Self {
                values: IndexVec::new(),
                operand_values: index_vec![None; function.all_operands().len()],
                updated_values: index_vec![None; function.all_operands().len()],
                arguments: Vec::new(),
                edge_values: index_vec![Vec::new(); function.edges().len()],
            },
        };
        numbering.compute_live_ins(max_live_in_count)?;
        loop {
            numbering.result.values.clear();
            flow.order.iter().for_each(|&block| numbering.number_block(block));
            if !flow.order.iter().fold(false, |changed, &block| numbering.refine_classes(block) | changed) {
                return Some(numbering.result);
            }
        }
    }

    /// The block of `value`, if it is a phi.
    pub fn get_phi_block(&self, value: ValueId) -> Option<BlockId> {
        self.values[value].phi.map(|(block, _)| block)
    }

    /// Iterates over the reachable edges into the block of the phi `value`, each with its source. Yields
    /// nothing for another value.
    pub fn iter_phi_sources(
        &self,
        function: &Function,
        value: ValueId,
    ) -> impl Iterator<Item = (EdgeId, ValueId)> {
        self.values[value].phi.into_iter().flat_map(move |(block, index)| {
            let edges = function.pred_edges(block).iter();
            edges.filter_map(move |&edge| Some((edge, (*self.edge_values[edge].get(index)?)?)))
        })
    }

    /// The value before `edge` that is `value` after it.
    pub fn find_source(&self, function: &Function, edge: EdgeId, value: ValueId) -> ValueId {
        match self.values[value].phi {
            Some((block, index)) if block == function.edges()[edge].to => {
                self.edge_values[edge][index].expect("a phi has a value on every reachable edge")
            }
            _ => value,
        }
    }
}

/// What the back edges into a block are known to do to a live-in variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum BackEdgeClass {
    Unchanged,
    /// They change it in the same way as the live-in with this index.
    Changed(usize),
    Undefined,
}

#[derive(Clone)]
struct LiveIn {
    variable: Variable,
    class: BackEdgeClass,
    value: Option<ValueId>,
}

struct Numbering<'a> {
    function: &'a Function,
    banks: &'a Banks,
    flow: &'a Flow,
    live_ins: IndexVec<BlockId, Vec<LiveIn>>,
    current: IndexVec<Variable, Option<ValueId>>,
    /// The units that may have a value in `current`.
    defined_units: Vec<Variable>,
    result: Values,
}

impl Numbering<'_> {
    fn get_unit_variable(&self, unit: Unit) -> Variable {
        Variable::new(self.function.vreg_classes().len() + unit.index())
    }

    /// The variable whose value `operand` accesses.
    fn get_variable(&self, operand: OperandId) -> Option<Variable> {
        let unit = self.banks.operand_units[operand]?;
        let vreg = self.function.all_operands()[operand].reg.as_virtual();
        Some(vreg.map_or(self.get_unit_variable(unit), |vreg| Variable::new(vreg.index())))
    }

    /// Whether `operand` is a def that ends the value of its virtual register.
    fn kills_vreg(&self, operand: OperandId) -> bool {
        let def = self.function.all_operands()[operand];
        def.is_def() && (!def.is_partial_def() || self.banks.operand_units[operand].is_some())
    }

    /// Whether `operand` of `inst` is a partial def that needs the entire previous value in its location, and is
    /// the only operand that names its register.
    fn updates_in_place(&self, inst: InstId, operand: OperandId) -> bool {
        let (function, def) = (self.function, self.function.all_operands()[operand]);
        let is_untracked = |vreg| !function.target().tracks_lanes(function.vreg_classes()[vreg]);
        def.is_partial_def()
            && function.insts()[inst].kind == InstKind::Plain
            && def.reg.as_virtual().is_some_and(is_untracked)
            && function.operands(inst).iter().filter(|other| other.reg == def.reg).count() == 1
    }

    fn compute_live_ins(&mut self, max_live_in_count: usize) -> Option<()> {
        let function = self.function;
        // Each virtual register's accesses: the block, and whether it is a read.
        let mut accesses = index_vec![SmallVec::<(BlockId, bool), 2>::new(); function.vreg_classes().len()];
        for &block in &self.flow.order {
            for inst in ids(function.blocks()[block].insts.clone()) {
                let operands = ids(function.operand_ids(inst));
                let is_read = |&id: &OperandId| {
                    function.all_operands()[id].is_read() || self.updates_in_place(inst, id)
                };
                let reads = operands.clone().filter(is_read).map(|id| (id, true));
                for (id, is_read) in
                    reads.chain(operands.filter(|&id| self.kills_vreg(id)).map(|id| (id, false)))
                {
                    let Some(vreg) = function.all_operands()[id].reg.as_virtual() else { continue };
                    if accesses[vreg].last().is_none_or(|&(last, _)| last != block) {
                        accesses[vreg].push((block, is_read));
                    }
                }
            }
        }
        let create_live_in = |variable| LiveIn { variable, class: BackEdgeClass::Unchanged, value: None };
        let (mut visitors, mut live_in_count) = (index_vec![None; function.blocks().len()], 0);
        for (vreg, accesses) in accesses.into_iter_enumerated() {
            accesses.iter().for_each(|&(block, _)| visitors[block] = Some(vreg));
            let mut worklist =
                Vec::from_iter(accesses.iter().filter(|access| access.1).map(|access| access.0));
            while let Some(block) = worklist.pop() {
                self.live_ins[block].push(create_live_in(Variable::new(vreg.index())));
                live_in_count += 1;
                let preds =
                    self.flow.iter_pred_edges(function, block).map(|edge| function.edges()[edge].from);
                worklist.extend(preds.filter(|&pred| visitors[pred].replace(vreg) != Some(vreg)));
            }
            if live_in_count > max_live_in_count {
                return None;
            }
        }
        // A physical register that is live into a join may be defined by some of its edges, and has no value.
        for &block in self.flow.order.iter().filter(|&&block| function.pred_edges(block).len() <= 1) {
            let units =
                function.live_ins(block).iter().filter_map(|&reg| find_low_unit(function.target(), reg));
            let mut units = Vec::from_iter(units.filter(|&unit| self.banks.unit_banks[unit].is_some()));
            units.sort_unstable();
            units.dedup();
            for unit in units {
                let variable = self.get_unit_variable(unit);
                self.live_ins[block].push(create_live_in(variable));
            }
        }
        Some(())
    }

    fn get_unit(&self, variable: Variable) -> Option<Unit> {
        variable.index().checked_sub(self.function.vreg_classes().len()).map(Unit::new)
    }

    fn set_value(&mut self, variable: Variable, value: Option<ValueId>) {
        self.current[variable] = value;
        self.defined_units.extend(self.get_unit(variable).map(|_| variable));
    }

    fn clear_units(&mut self) {
        self.defined_units.drain(..).for_each(|variable| self.current[variable] = None);
    }

    fn number_block(&mut self, block: BlockId) {
        self.clear_units();
        if block == BlockId::ENTRY {
            self.number_arguments();
        } else {
            self.number_live_ins(block);
        }
        for index in 0..self.live_ins[block].len() {
            let LiveIn { variable, value, .. } = self.live_ins[block][index];
            self.set_value(variable, value);
        }
        ids(self.function.blocks()[block].insts.clone()).for_each(|inst| self.number_inst(inst));
        for edge in self.function.succ_edges(block) {
            let live_ins = self.live_ins[self.function.edges()[edge].to].iter();
            self.result.edge_values[edge] = live_ins.map(|live_in| self.current[live_in.variable]).collect();
        }
    }

    fn number_arguments(&mut self) {
        self.result.arguments.clear();
        for index in 0..self.live_ins[BlockId::ENTRY].len() {
            let Some(unit) = self.get_unit(self.live_ins[BlockId::ENTRY][index].variable) else { continue };
            let bank = self.banks.unit_banks[unit].expect("a live-in unit is in a bank");
            let value = self.result.values.push(Value { bank, remat: None, phi: None });
            self.live_ins[BlockId::ENTRY][index].value = Some(value);
            self.result.arguments.push((value, unit));
        }
    }

    fn number_live_ins(&mut self, block: BlockId) {
        let (function, flow) = (self.function, self.flow);
        let edges = flow.iter_pred_edges(function, block).filter(|&edge| !flow.is_back_edge(function, edge));
        let Values { values, edge_values, .. } = &mut self.result;
        let mut phis = HashMap::new();
        for (index, live_in) in self.live_ins[block].iter_mut().enumerate() {
            let sources: Option<SmallVec<ValueId, 4>> =
                edges.clone().map(|edge| edge_values[edge][index]).collect();
            live_in.value = sources.filter(|_| live_in.class != BackEdgeClass::Undefined).map(|sources| {
                let first = sources[0];
                if live_in.class == BackEdgeClass::Unchanged && sources.iter().all(|&source| source == first)
                {
                    return first;
                }
                let phi = Value { bank: values[first].bank, remat: None, phi: Some((block, index)) };
                *phis.entry((live_in.class, sources)).or_insert_with(|| values.push(phi))
            });
        }
    }

    fn number_inst(&mut self, inst: InstId) {
        let function = self.function;
        let (data, operands) = (function.insts()[inst], ids(function.operand_ids(inst)));
        let defs = operands.clone().filter(|&id| function.all_operands()[id].is_def());
        let reads = operands.filter(|&id| function.all_operands()[id].is_read());
        let mut inputs = SmallVec::<ValueId, 2>::new();
        for id in reads {
            self.result.operand_values[id] =
                self.get_variable(id).and_then(|variable| self.current[variable]);
            inputs.extend(self.result.operand_values[id].filter(|value| !inputs.contains(value)));
        }
        for id in defs.clone() {
            let variable = self.get_variable(id).filter(|_| self.updates_in_place(inst, id));
            self.result.updated_values[id] = variable.and_then(|variable| self.current[variable]);
        }
        if data.call_mask.is_some() {
            self.clear_units();
        }
        for id in defs.clone() {
            let reg = function.all_operands()[id].reg;
            if let Some(vreg) = reg.as_virtual().filter(|_| self.kills_vreg(id)) {
                self.current[Variable::new(vreg.index())] = None;
            }
            for unit in reg.as_physical().into_iter().flat_map(|reg| iter_units(function.target(), reg)) {
                let variable = self.get_unit_variable(unit);
                self.current[variable] = None;
            }
        }
        // The scorer charges the other rematerializable instructions by special rules.
        let is_ordinary = !data.flags.intersects(InstFlags::TERMINATOR | InstFlags::STACK_MAP);
        for id in defs {
            let (Some(variable), Some(bank)) = (self.get_variable(id), self.banks.get_operand_bank(id))
            else {
                continue;
            };
            let values = &mut self.result.values;
            let value = match data.kind {
                InstKind::Copy => inputs.first().copied().filter(|&source| values[source].bank == bank),
                InstKind::Plain if data.remat.is_none() || is_ordinary => {
                    self.current[variable].or_else(|| {
                        let remat = data.remat.map(|_| Remat {
                            inst,
                            cost: get_remat_cost(function, inst).into(),
                            is_constant: is_constant(function, inst),
                            inputs: inputs.clone(),
                        });
                        Some(values.push(Value { bank, remat, phi: None }))
                    })
                }
                _ => None,
            };
            self.result.operand_values[id] = value;
            self.set_value(variable, value);
        }
    }

    /// Splits the classes of the live-ins of `block` by their values on its back edges. Returns whether any
    /// class changed.
    fn refine_classes(&mut self, block: BlockId) -> bool {
        let (function, flow) = (self.function, self.flow);
        let edges = flow.iter_pred_edges(function, block).filter(|&edge| flow.is_back_edge(function, edge));
        let (mut classes, mut changed) = (HashMap::new(), false);
        for (index, live_in) in self.live_ins[block].iter_mut().enumerate() {
            let Some(value) = live_in.value else { continue };
            let sources: Option<SmallVec<ValueId, 4>> =
                edges.clone().map(|edge| self.result.edge_values[edge][index]).collect();
            let class = match sources {
                None => BackEdgeClass::Undefined,
                Some(sources)
                    if live_in.class == BackEdgeClass::Unchanged
                        && sources.iter().all(|&source| source == value) =>
                {
                    BackEdgeClass::Unchanged
                }
                Some(sources) => BackEdgeClass::Changed(*classes.entry((value, sources)).or_insert(index)),
            };
            changed |= std::mem::replace(&mut live_in.class, class) != class;
        }
        changed
    }
}
