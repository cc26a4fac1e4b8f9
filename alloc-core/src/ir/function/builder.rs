//! Construction of functions.

use std::sync::Arc;

use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};

use crate::ir::{
    Block, BlockId, Edge, EdgeId, EdgeSite, Function, Inst, InstId, InstKind, Mnemonic, Operand, OperandId,
    VReg,
};
use crate::target::{ClassId, PReg, Target};

/// Builds a [`Function`], one block after another in layout order.
///
/// Instructions, edges and live-ins are added to the block that was started last.
///
/// ```
/// # let target = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs")).target().clone();
/// use alloc_core::{ClassId, FunctionBuilder, Inst, Operand, OperandFlags, validate};
///
/// let (mut builder, class) = (FunctionBuilder::new("example", target), ClassId::new(0));
/// let vreg = builder.add_vreg(class);
/// builder.start_block();
/// builder.add_inst(Inst::default(), [Operand::virt(vreg, class, OperandFlags::DEF)]);
/// builder.add_inst(Inst::default(), [Operand::virt(vreg, class, OperandFlags::empty())]);
/// let function = builder.finish();
/// assert_eq!(function.instruction_count, 2);
/// assert_eq!(validate(&function), Ok(()));
/// ```
pub struct FunctionBuilder {
    function: Function,
    mnemonics: HashMap<String, Mnemonic>,
}

impl FunctionBuilder {
    /// Starts a function with no blocks.
    pub fn new(name: impl Into<String>, target: Arc<Target>) -> Self {
        let function = Function {
            name: name.into(),
            instruction_count: 0,
            entry_count: None,
            returns_twice: false,
            shrink_wraps: false,
            optimizes_size: false,
            parameters: Vec::new(),
            debug_values: IndexVec::new(),
            target,
            vreg_classes: IndexVec::new(),
            blocks: IndexVec::new(),
            edges: IndexVec::new(),
            edge_sites: IndexVec::new(),
            pred_edges: Vec::new(),
            preds: Vec::new(),
            live_ins: Vec::new(),
            insts: IndexVec::new(),
            inst_blocks: IndexVec::new(),
            first_operands: index_vec![OperandId::new(0)],
            operands: IndexVec::new(),
            operand_insts: IndexVec::new(),
            mnemonics: index_vec!["label".into()],
        };
        Self { function, mnemonics: HashMap::new() }
    }

    /// Reserves capacity for approximately this many more blocks, instructions and operands.
    pub fn reserve(&mut self, block_count: usize, inst_count: usize, operand_count: usize) {
        let function = &mut self.function;
        function.blocks.reserve(block_count);
        function.edges.reserve(2 * block_count);
        function.insts.reserve(block_count + inst_count);
        function.inst_blocks.reserve(block_count + inst_count);
        function.first_operands.reserve(block_count + inst_count);
        function.operands.reserve(operand_count);
        function.operand_insts.reserve(operand_count);
        function.mnemonics.reserve(inst_count.min(48));
    }

    /// The function's target.
    pub fn target(&self) -> &Arc<Target> {
        &self.function.target
    }

    /// Declares a virtual register of `class`.
    #[inline]
    pub fn add_vreg(&mut self, class: ClassId) -> VReg {
        self.function.vreg_classes.push(class)
    }

    /// The class that `vreg` was declared with.
    #[inline]
    pub fn vreg_class(&self, vreg: VReg) -> ClassId {
        self.function.vreg_classes[vreg]
    }

    /// Interns the opcode name `name`.
    pub fn mnemonic(&mut self, name: &str) -> Mnemonic {
        *self
            .mnemonics
            .entry_ref(name)
            .or_insert_with(|| self.function.mnemonics.push(name.to_owned().into()))
    }

    /// Adds an opcode name without interning it, for a caller that has its own cache.
    pub fn add_mnemonic(&mut self, name: &'static str) -> Mnemonic {
        self.function.mnemonics.push(name.into())
    }

    /// Starts the next block, and adds its label.
    pub fn start_block(&mut self) -> BlockId {
        let function = &mut self.function;
        let (inst, edge) = (function.insts.next_idx(), function.edges.next_idx());
        let live_in = function.live_ins.len() as u32;
        let block = Block { insts: inst..inst, succs: edge..edge, preds: 0..0, live_ins: live_in..live_in };
        let block = function.blocks.push(block);
        self.add_inst(Inst { kind: InstKind::Label, ..Inst::default() }, []);
        block
    }

    /// Declares `reg` live into the current block.
    pub fn add_live_in(&mut self, reg: PReg) {
        let block = self.get_current_block();
        self.function.live_ins.push(reg);
        self.function.blocks[block].live_ins.end += 1;
    }

    /// Appends an instruction to the current block.
    #[inline]
    pub fn add_inst(&mut self, inst: Inst, operands: impl IntoIterator<Item = Operand>) -> InstId {
        let block = self.get_current_block();
        let function = &mut self.function;
        for operand in operands {
            function.operands.push(operand);
            function.operand_insts.push(function.insts.next_idx());
        }
        function.first_operands.push(function.operands.next_idx());
        function.inst_blocks.push(block);
        function.blocks[block].insts.end += 1;
        function.insts.push(inst)
    }

    /// Adds an edge from the current block to `to`, which may be started later. The weights of a block's
    /// edges are normalized to probabilities.
    #[inline]
    pub fn add_edge(&mut self, to: BlockId, weight: f32, splittable: bool) {
        let from = self.get_current_block();
        self.function.edges.push(Edge { from, to, probability: weight, splittable });
        self.function.blocks[from].succs.end += 1;
    }

    /// Returns the function, which has not been [validated](crate::validate).
    ///
    /// # Panics
    /// If an edge leads to a block that was never started.
    pub fn finish(self) -> Function {
        let mut function = self.function;
        function.instruction_count = function.insts.len() - function.blocks.len();
        for block in &function.blocks {
            normalize_probabilities(&mut function.edges[block.succs.clone()].raw);
        }

        // A counting sort of the edges by successor.
        for edge in &function.edges {
            function.blocks[edge.to].preds.end += 1;
        }
        let mut start = 0;
        for block in &mut function.blocks {
            (block.preds, start) = (start..start, start + block.preds.end);
        }
        function.pred_edges = vec![EdgeId::default(); function.edges.len()];
        for (id, edge) in function.edges.iter_enumerated() {
            let preds = &mut function.blocks[edge.to].preds;
            function.pred_edges[preds.end as usize] = id;
            preds.end += 1;
        }
        function.preds = function.pred_edges.iter().map(|&edge| function.edges[edge].from).collect();
        function.edge_sites =
            function.edges.indices().map(|edge| compute_edge_site(&function, edge)).collect();
        function
    }

    #[inline]
    fn get_current_block(&self) -> BlockId {
        assert!(!self.function.blocks.is_empty(), "no current block: call `start_block` first");
        self.function.blocks.last_idx()
    }
}

/// Scales the probabilities of `edges` to sum to 1. A sum within rounding error of 1 is left unchanged, so
/// that the text format round-trips exactly.
fn normalize_probabilities(edges: &mut [Edge]) {
    let total: f64 = edges.iter().map(|edge| f64::from(edge.probability)).sum();
    if (total - 1.0).abs() > 1e-6 {
        let uniform = 1.0 / edges.len() as f64;
        for edge in edges {
            edge.probability = if total > 0.0 { f64::from(edge.probability) / total } else { uniform } as f32;
        }
    }
}

/// Chooses the site for code on the edge `id`, avoiding a new block where possible.
fn compute_edge_site(function: &Function, id: EdgeId) -> EdgeSite {
    let edge = &function.edges()[id];
    if function.pred_edges(edge.to).len() == 1 {
        return EdgeSite::Top(function.blocks()[edge.to].label());
    }
    if function.succ_edges(edge.from).len() == 1 {
        let last = function.blocks()[edge.from].last();
        let inst = &function.insts()[last];
        if !inst.is_terminator() {
            return EdgeSite::Bottom(last);
        }
        if function.operands(last).is_empty() && inst.call_mask.is_none() {
            return EdgeSite::Bottom(last - 1);
        }
    }
    if edge.splittable { EdgeSite::Split } else { EdgeSite::Blocked }
}
