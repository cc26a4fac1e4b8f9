//! An editable representation of a function.

use std::borrow::Cow;
use std::sync::Arc;

use alloc_core::debug::{DebugValue, Variable};
use alloc_core::{
    BlockId, ClassId, Function, FunctionBuilder, IndexVec, Inst, InstId, Operand, OperandFlags, PReg, Target,
    VReg, ids,
};
use smallvec::SmallVec;

/// A [`Function`] in editable form, for the text reader, the generators and the reducer.
///
/// It maintains no invariants: pass the result of [`Self::build`] to [`alloc_core::validate`].
#[derive(Clone, Debug)]
pub struct MutableFunction<'a> {
    /// The symbol name.
    pub name: String,
    /// The target that defines the classes and physical registers.
    pub target: Arc<Target>,
    /// See [`Function::returns_twice`].
    pub returns_twice: bool,
    /// See [`Function::shrink_wraps`].
    pub shrink_wraps: bool,
    /// See [`Function::optimizes_size`].
    pub optimizes_size: bool,
    /// See [`Function::entry_count`].
    pub entry_count: Option<u64>,
    /// The register class of each virtual register.
    pub vreg_classes: IndexVec<VReg, ClassId>,
    /// See [`Function::parameters`].
    pub parameters: Vec<VReg>,
    /// The blocks in layout order. The first is the entry block.
    pub blocks: IndexVec<BlockId, MutableBlock<'a>>,
}

/// A basic block of a [`MutableFunction`].
#[derive(Clone, Debug, Default)]
pub struct MutableBlock<'a> {
    /// The physical registers that are live on entry.
    pub live_ins: Vec<PReg>,
    /// The instructions and debug values, excluding the label.
    pub insts: Vec<MutableInst<'a>>,
    /// The outgoing edges.
    pub edges: Vec<MutableEdge>,
}

/// An instruction or a debug value in a [`MutableBlock`].
#[derive(Clone, Debug)]
pub struct MutableInst<'a> {
    /// The opcode name. It overrides `inst.mnemonic`.
    pub mnemonic: Cow<'a, str>,
    /// The kind, flags, call mask and rematerialization cost.
    pub inst: Inst,
    /// The register operands.
    pub operands: SmallVec<Operand, 3>,
    /// If set, this is a debug value with the given variable and expression, not an instruction.
    pub debug: Option<(Option<Variable>, u32)>,
}

impl MutableInst<'_> {
    /// Converts `value`. Its operands become `undef` uses, because a debug value does not extend liveness.
    fn from_debug_value(value: &DebugValue, get_class: impl Fn(VReg) -> ClassId) -> Self {
        let operand = |&(vreg, sub): &(VReg, _)| {
            Operand::virt(vreg, get_class(vreg), OperandFlags::UNDEF).with_sub(sub)
        };
        let (operands, debug) =
            (value.operands.iter().map(operand).collect(), Some((value.variable, value.expression)));
        Self { mnemonic: "".into(), inst: Inst::default(), operands, debug }
    }
}

/// An outgoing edge of a [`MutableBlock`].
#[derive(Clone, Copy, Debug)]
pub struct MutableEdge {
    /// The successor block.
    pub to: BlockId,
    /// The branch weight, relative to the block's other edges.
    pub weight: f32,
    /// Whether a new block can be inserted on the edge.
    pub splittable: bool,
}

impl<'a> MutableFunction<'a> {
    /// Creates a function with no blocks.
    pub fn new(name: impl Into<String>, target: Arc<Target>) -> Self {
        Self {
            name: name.into(),
            target,
            returns_twice: false,
            shrink_wraps: false,
            optimizes_size: false,
            entry_count: None,
            vreg_classes: IndexVec::new(),
            parameters: Vec::new(),
            blocks: IndexVec::new(),
        }
    }

    /// Copies `function` into editable form.
    pub fn from_function(function: &'a Function) -> Self {
        let inst = |id| MutableInst {
            mnemonic: function.mnemonic(id).into(),
            inst: function.insts()[id],
            operands: function.operands(id).into(),
            debug: None,
        };
        let with_debug_values = |id| {
            let values = function.debug_values[function.debug_values_after(id)].iter();
            let values = values
                .map(|value| MutableInst::from_debug_value(value, |vreg| function.vreg_classes()[vreg]));
            std::iter::once(inst(id)).chain(values)
        };
        let blocks = function.blocks().iter_enumerated().map(|(id, block)| MutableBlock {
            live_ins: function.live_ins(id).into(),
            insts: ids(block.insts.clone()).flat_map(with_debug_values).skip(1).collect(),
            edges: (function.edges()[block.succs.clone()].iter())
                .map(|edge| MutableEdge {
                    to: edge.to,
                    weight: edge.probability,
                    splittable: edge.splittable,
                })
                .collect(),
        });
        Self {
            returns_twice: function.returns_twice,
            shrink_wraps: function.shrink_wraps,
            optimizes_size: function.optimizes_size,
            entry_count: function.entry_count,
            vreg_classes: function.vreg_classes().to_vec(),
            parameters: function.parameters.clone(),
            blocks: blocks.collect(),
            ..Self::new(&function.name, function.target().clone())
        }
    }

    /// Builds the function without validating it. Every edge must refer to an existing block.
    pub fn build(&self) -> Function {
        let mut builder = FunctionBuilder::new(&self.name, self.target.clone());
        for &class in &self.vreg_classes {
            builder.add_vreg(class);
        }
        let (mut debug_values, mut next_inst) = (IndexVec::new(), InstId::new(0));
        for block in &self.blocks {
            builder.start_block();
            next_inst += 1;
            block.live_ins.iter().for_each(|&reg| builder.add_live_in(reg));
            for MutableInst { mnemonic, inst, operands, debug } in &block.insts {
                if let &Some((variable, expression)) = debug {
                    let operands =
                        operands.iter().filter_map(|operand| Some((operand.reg.as_virtual()?, operand.sub)));
                    debug_values.push(DebugValue {
                        after: next_inst - 1,
                        variable,
                        expression,
                        operands: operands.collect(),
                    });
                    continue;
                }
                next_inst += 1;
                let mnemonic = builder.mnemonic(mnemonic);
                builder.add_inst(Inst { mnemonic, ..*inst }, operands.iter().copied());
            }
            block.edges.iter().for_each(|edge| builder.add_edge(edge.to, edge.weight, edge.splittable));
        }
        let mut function = builder.finish();
        function.returns_twice = self.returns_twice;
        function.shrink_wraps = self.shrink_wraps;
        function.optimizes_size = self.optimizes_size;
        function.entry_count = self.entry_count;
        function.parameters = self.parameters.clone();
        function.debug_values = debug_values;
        function
    }

    /// Iterates over all instructions and debug values in layout order.
    pub fn insts(&self) -> impl Iterator<Item = &MutableInst<'a>> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// The mutable counterpart of [`Self::insts`].
    pub fn insts_mut(&mut self) -> impl Iterator<Item = &mut MutableInst<'a>> {
        self.blocks.iter_mut().flat_map(|block| &mut block.insts)
    }
}
