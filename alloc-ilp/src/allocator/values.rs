//! The references and the liveness of each virtual register, extended for rematerialization.
//!
//! A *derived* value is the result of a rematerializable instruction with virtual inputs. It can be
//! recomputed wherever those are in registers, even after their last use. So each read of a derived value is
//! also an *optional* reference to its inputs, which makes them optionally live up to there. An input can be
//! derived itself, which gives chains of up to [`MAX_CHAIN_DEPTH`] instructions.
//!
//! A value is derived only if it has one def, which dominates its uses, and no input is redefined anywhere
//! in its live range.

use std::cmp::Reverse;

use alloc_core::analysis::LoopId;
use alloc_core::cost::get_remat_cost;
use alloc_core::intervals::{LiveIntervals, Use, UseFlags};
use alloc_core::{
    Analyses, BlockId, ClassId, EdgeSite, Function, IndexVec, InstId, Operand, RegSet, Target, VReg,
};

const MAX_CHAIN_DEPTH: u8 = 5;
/// The most blocks of a loop that constants are hoisted out of.
const MAX_HOISTING_BLOCKS: usize = 48;
/// A value in one block whose references are at most this many instructions apart is never spilled.
const MAX_TEMPORARY_LENGTH: usize = 2;

/// Whether a value is read later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Liveness {
    #[default]
    Dead,
    /// Only a rematerialization may read it. It may be dropped without a store, and is never reloaded.
    Optional,
    Required,
}

/// The accesses of one instruction to a value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reference {
    pub inst: InstId,
    /// Empty if the reference is only optional.
    pub flags: UseFlags,
}

impl Reference {
    pub fn reads(self) -> bool {
        self.flags.contains(UseFlags::READS)
    }

    pub fn writes(self) -> bool {
        self.flags.contains(UseFlags::WRITES)
    }

    pub fn is_optional(self) -> bool {
        self.flags.is_empty()
    }

    /// Whether the value is undefined afterward.
    pub fn is_implicit_def(self) -> bool {
        self.flags.contains(UseFlags::UNDEFINES) && !self.reads()
    }

    pub fn compute_liveness_before(self, after: Liveness) -> Liveness {
        match (self.reads(), self.writes()) {
            (true, _) => Liveness::Required,
            (false, true) => Liveness::Dead,
            (false, false) => after.max(Liveness::Optional),
        }
    }
}

/// A block in which a value is live or referenced.
#[derive(Clone, Copy, Debug)]
pub(super) struct LiveBlock {
    pub block: BlockId,
    pub live_in: Liveness,
    pub live_out: Liveness,
    /// For a value with several defs, the constant def that alone reaches the block's entry, and its exit.
    pub constants: [Option<InstId>; 2],
}

/// How a value can get back into a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueKind {
    /// By a reload.
    Plain,
    /// By repeating this def, which has no virtual inputs. The value has no spill slot.
    Constant(InstId),
    /// By a reload, or by repeating this def.
    Derived(InstId),
}

pub(super) struct Value {
    /// The widest class, to whose order all register sets of the value refer.
    pub class: ClassId,
    /// The registers that its rematerializations, and those that read it, accept.
    pub allowed: RegSet,
    pub kind: ValueKind,
    /// Sorted by instruction.
    pub references: Vec<Reference>,
    /// Sorted by block.
    pub blocks: Vec<LiveBlock>,
    /// The length of the longest chain of derived values that reads this one.
    pub depth: u8,
    /// Whether the value is plain, and some of its defs are constants that may be repeated.
    pub has_constant_defs: bool,
}

impl Value {
    pub fn find_block_index(&self, block: BlockId) -> Option<usize> {
        self.blocks.binary_search_by_key(&block, |live| live.block).ok()
    }

    pub fn find_block(&self, block: BlockId) -> Option<&LiveBlock> {
        self.find_block_index(block).map(|index| &self.blocks[index])
    }

    pub fn is_live_in(&self, block: BlockId) -> bool {
        self.find_block(block).is_some_and(|live| live.live_in != Liveness::Dead)
    }

    pub fn find_reference(&self, inst: InstId) -> Option<Reference> {
        let index = self.references.binary_search_by_key(&inst, |reference| reference.inst);
        index.ok().map(|index| self.references[index])
    }

    pub fn get_block_references(&self, function: &Function, block: BlockId) -> &[Reference] {
        let insts = &function.blocks()[block].insts;
        let find_index = |inst| self.references.partition_point(|reference| reference.inst < inst);
        &self.references[find_index(insts.start)..find_index(insts.end)]
    }

    fn is_live_after(&self, function: &Function, inst: InstId) -> bool {
        let block = function.block_of(inst);
        let references = self.get_block_references(function, block);
        match references.get(references.partition_point(|reference| reference.inst <= inst)) {
            Some(next) => next.compute_liveness_before(Liveness::Dead) != Liveness::Dead,
            None => self.find_block(block).is_some_and(|live| live.live_out != Liveness::Dead),
        }
    }

    /// Whether the value is so short-lived that spilling it would free a register for nearly no time.
    pub fn is_temporary(&self, function: &Function) -> bool {
        let ([live], [first, .., last]) = (&self.blocks[..], &self.references[..]) else { return false };
        self.kind == ValueKind::Plain
            && (live.live_in, live.live_out) == (Liveness::Dead, Liveness::Dead)
            && last.inst <= first.inst + MAX_TEMPORARY_LENGTH
            && function.insts()[first.inst..last.inst + 1].iter().all(|inst| inst.call_mask.is_none())
    }

    /// An upper bound on the number of instructions at which the value is live.
    pub fn estimate_live_size(&self, function: &Function) -> usize {
        let estimate_block = |live: &LiveBlock| {
            let (block, references) =
                (&function.blocks()[live.block], self.get_block_references(function, live.block));
            let first = references.first().filter(|_| live.live_in == Liveness::Dead);
            let last = references.last().filter(|_| live.live_out == Liveness::Dead);
            last.map_or(block.last(), |last| last.inst).index() + 1
                - first.map_or(block.label(), |first| first.inst).index()
        };
        self.blocks.iter().map(estimate_block).sum()
    }
}

/// The virtual operands that the rematerializable instruction `def` reads.
pub(super) fn iter_inputs(function: &Function, def: InstId) -> impl Iterator<Item = (VReg, &Operand)> {
    function.operands(def)[1..].iter().filter_map(|operand| Some((operand.reg.as_virtual()?, operand)))
}

/// The registers of `class`, as indices into the order of `widest`.
pub(super) fn find_class_regs(target: &Target, widest: ClassId, class: ClassId) -> RegSet {
    match target.widest_class(class) == widest {
        true => target.order(class).within_widest,
        false => target.order(widest).to_reg_set(target.order(class).regs()),
    }
}

/// Analyzes every virtual register. Without `derives`, no value is [`ValueKind::Derived`].
pub(super) fn analyze_values(
    analyses: Analyses,
    intervals: &LiveIntervals,
    derives: bool,
) -> IndexVec<VReg, Value> {
    let Analyses { function, target, loops, .. } = analyses;
    let create_value = |(vreg, &class): (VReg, &ClassId)| {
        let class = target.widest_class(class);
        let uses = intervals.uses(LiveIntervals::root(vreg)).iter();
        let to_reference = |site: &Use| Reference { inst: site.inst, flags: site.flags };
        let references = uses.filter(|site| site.reads() || site.writes()).map(to_reference).collect();
        let allowed = target.order(class).all;
        Value {
            class,
            allowed,
            kind: ValueKind::Plain,
            references,
            blocks: Vec::new(),
            depth: 0,
            has_constant_defs: false,
        }
    };
    let mut values: IndexVec<VReg, Value> =
        function.vreg_classes().iter_enumerated().map(create_value).collect();
    let find_remat_def =
        |vreg| intervals.get_unique_def(vreg).filter(|&def| function.insts()[def].remat.is_some());
    let find_derived_def =
        |vreg| find_remat_def(vreg).filter(|&def| iter_inputs(function, def).next().is_some());

    // A value is analyzed before its inputs, since it adds references to them.
    let mut order = Vec::from_iter(values.indices());
    order.sort_by_cached_key(|&vreg| {
        Reverse(find_derived_def(vreg).map(|def| (loops.position(function.block_of(def)), def)))
    });
    let mut liveness = LivenessSolver::new(function);
    for vreg in order {
        let value = &mut values[vreg];
        value.references.sort_by_key(|reference| (reference.inst, reference.is_optional()));
        value.references.dedup_by_key(|reference| reference.inst);
        let constant_def = find_remat_def(vreg).filter(|_| find_derived_def(vreg).is_none());
        let scope = constant_def.and_then(|def| find_hoisting_loop(analyses, def));
        value.references.retain(|reference| scope.is_none() || !reference.writes());
        value.blocks = liveness.solve(analyses, &value.references, scope);
        let Some(def) = find_remat_def(vreg) else { continue };
        if constant_def.is_some() {
            values[vreg].kind = ValueKind::Constant(def);
        } else if derives && can_derive(analyses, intervals, &values, vreg, def) {
            values[vreg].kind = ValueKind::Derived(def);
            add_optional_references(function, &mut values, vreg, def);
        } else {
            continue;
        }
        let value = &mut values[vreg];
        value.allowed &= find_class_regs(target, value.class, function.operands(def)[0].class);
    }
    values
}

/// The outermost small loop around the constant `def`, if there is one. The constant is then live from that
/// loop's entries on, so that it can be hoisted, and its def is always deleted.
fn find_hoisting_loop(Analyses { function, loops, .. }: Analyses, def: InstId) -> Option<LoopId> {
    let can_hoist = |&id: &LoopId| {
        let mut edges = loops.headers(id).iter().flat_map(|&header| function.pred_edges(header));
        loops.blocks(id).len() <= MAX_HOISTING_BLOCKS
            && edges.all(|&edge| function.edge_site(edge) != EdgeSite::Blocked)
    };
    let enclosing =
        std::iter::successors(loops.innermost(function.block_of(def)), |&id| loops.loops()[id].parent);
    enclosing.take_while(can_hoist).last()
}

fn can_derive(
    Analyses { function, target, .. }: Analyses,
    intervals: &LiveIntervals,
    values: &IndexVec<VReg, Value>,
    vreg: VReg,
    def: InstId,
) -> bool {
    let value = &values[vreg];
    let is_invariant = |(input, operand): (VReg, &Operand)| {
        let uses = intervals.uses(LiveIntervals::root(input));
        let is_outside_live_range = |site: &Use| {
            !value.is_live_after(function, site.inst)
                && (site.reads() || value.find_reference(site.inst).is_none())
        };
        let is_analyzed = !values[input].blocks.is_empty();
        operand.is_read()
            && !is_analyzed
            && intervals.sub_ranges(LiveIntervals::root(input)).len() == 0
            && uses.iter().filter(|site| site.writes()).all(is_outside_live_range)
    };
    get_remat_cost(function, def) <= target.costs().reload
        && value.depth < MAX_CHAIN_DEPTH
        && !value.is_temporary(function)
        && !value.is_live_in(BlockId::ENTRY)
        && iter_inputs(function, def).all(is_invariant)
}

fn add_optional_references(function: &Function, values: &mut IndexVec<VReg, Value>, vreg: VReg, def: InstId) {
    let reads = values[vreg].references.iter().filter(|reference| !reference.writes());
    let optional = Vec::from_iter(reads.map(|read| Reference { inst: read.inst, flags: UseFlags::empty() }));
    let depth = values[vreg].depth + 1;
    for (input, operand) in iter_inputs(function, def) {
        let input = &mut values[input];
        input.references.extend(&optional);
        input.depth = input.depth.max(depth);
        input.allowed &= find_class_regs(function.target(), input.class, operand.class);
    }
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    is_listed: bool,
    is_written: bool,
    live_in: Liveness,
    live_out: Liveness,
}

/// Backward dataflow for one value at a time, in time linear in the blocks where it is live.
struct LivenessSolver {
    states: IndexVec<BlockId, BlockState>,
}

impl LivenessSolver {
    fn new(function: &Function) -> Self {
        Self { states: IndexVec::from_vec(vec![BlockState::default(); function.blocks().len()]) }
    }

    /// Liveness does not propagate out of the loop `scope`.
    fn solve(
        &mut self,
        Analyses { function, loops, .. }: Analyses,
        references: &[Reference],
        scope: Option<LoopId>,
    ) -> Vec<LiveBlock> {
        let is_in_scope = |block| scope.is_some_and(|id| loops.contains(id, block));
        let mut blocks = Vec::new();
        for reference in references.iter().rev() {
            let block = function.block_of(reference.inst);
            let state = self.list_block(block, &mut blocks);
            state.live_in = reference.compute_liveness_before(state.live_in);
            state.is_written |= reference.writes();
        }
        let mut worklist = blocks.clone();
        while let Some(block) = worklist.pop() {
            let liveness = self.states[block].live_in;
            for pred in function
                .preds(block)
                .filter(|&pred| liveness != Liveness::Dead && (is_in_scope(pred) || !is_in_scope(block)))
            {
                let state = self.list_block(pred, &mut blocks);
                state.live_out = state.live_out.max(liveness);
                if !state.is_written && state.live_in < liveness {
                    state.live_in = liveness;
                    worklist.push(pred);
                }
            }
        }
        blocks.sort_unstable();
        let take_block = |block| {
            let BlockState { live_in, live_out, .. } = std::mem::take(&mut self.states[block]);
            LiveBlock { block, live_in, live_out, constants: [None; 2] }
        };
        blocks.into_iter().map(take_block).collect()
    }

    fn list_block(&mut self, block: BlockId, blocks: &mut Vec<BlockId>) -> &mut BlockState {
        let state = &mut self.states[block];
        if !std::mem::replace(&mut state.is_listed, true) {
            blocks.push(block);
        }
        state
    }
}
