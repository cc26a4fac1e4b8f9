//! Functions, their analyses and their allocations.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloc_core::analysis::{InterferenceGraph, Pressure};
use alloc_core::cost::{Score, score};
use alloc_core::{InstKind, Operand, Profile, Recorder};
use numpy::PyArray1;
use pyo3::prelude::*;
use ralab::GuardedAssignment;
use workloads::text;

use crate::interval::Interval;
use crate::runtime::{convert_error, run_interruptibly};

/// An instruction before allocation.
#[pyclass(frozen, get_all, module = "ralab")]
pub struct Instruction {
    /// The opcode's name. It is empty for the label that starts each block.
    mnemonic: String,
    /// The index of its block.
    block: usize,
    /// The registers that it writes: `%3` is virtual, and `$eax` physical.
    defs: Vec<String>,
    /// The registers that it reads.
    uses: Vec<String>,
    /// Whether it is a copy.
    is_copy: bool,
    /// Whether it clobbers the registers of a call mask.
    is_call: bool,
}

#[pymethods]
impl Instruction {
    fn __repr__(&self) -> String {
        format!("<Instruction {} defs={:?} uses={:?}>", self.mnemonic, self.defs, self.uses)
    }
}

/// A basic block.
#[pyclass(frozen, get_all, module = "ralab")]
pub struct Block {
    /// The index of its label.
    start: usize,
    /// The index after its last instruction.
    end: usize,
    /// The indices of its successors.
    successors: Vec<usize>,
    /// Its executions per call of the function.
    frequency: f32,
    /// The number of loops that contain it.
    loop_depth: u32,
}

/// A validated function before allocation. `str()` gives it in the text format.
#[pyclass(frozen, module = "ralab")]
pub struct Function {
    pub function: Arc<alloc_core::Function>,
    /// The program, directory or generator family that it was loaded from.
    #[pyo3(get)]
    pub workload: String,
}

impl Function {
    pub fn new(function: Arc<alloc_core::Function>) -> Self {
        Self { function, workload: String::new() }
    }

    fn analyze<T: Send>(&self, py: Python, read: impl FnOnce(&alloc_core::Assignment) -> T + Send) -> T {
        py.detach(|| GuardedAssignment::new(self.function.clone(), Recorder::default()).inspect(read))
    }
}

#[pymethods]
impl Function {
    /// Parses a function file that has one function.
    #[new]
    #[pyo3(signature = (text, workload = String::new()))]
    fn parse(py: Python, text: &str, workload: String) -> PyResult<Self> {
        let function = py.detach(|| ralab::function_text::parse_function(text)).map_err(convert_error)?;
        Ok(Self { function: Arc::new(function), workload })
    }

    fn __getnewargs__(&self) -> (String, &str) {
        (self.__str__(), &self.workload)
    }

    fn __str__(&self) -> String {
        text::write(&self.function, None)
    }

    fn __repr__(&self) -> String {
        format!("<Function {} for {}, {} instructions>", self.name(), self.target(), self.instruction_count())
    }

    /// The symbol name.
    #[getter]
    fn name(&self) -> &str {
        &self.function.name
    }

    /// The target's name.
    #[getter]
    fn target(&self) -> &str {
        &self.function.target().spec().name
    }

    /// The column `instrs` of its rows.
    #[getter]
    fn instruction_count(&self) -> usize {
        self.function.instruction_count
    }

    /// Returns the instructions in layout order, with a label at the start of each block.
    fn list_instructions(&self) -> Vec<Instruction> {
        let function = &*self.function;
        let format_register = |operand: &Operand| match (operand.reg.as_virtual(), operand.reg.as_physical())
        {
            (Some(vreg), _) => Some(format!("%{}", vreg.index())),
            (_, reg) => Some(format!("${}", function.target().register(reg?).name)),
        };
        let instructions = function.insts().iter_enumerated().map(|(id, inst)| {
            let list_registers = |filter: fn(&Operand) -> bool| {
                function
                    .operands(id)
                    .iter()
                    .filter(|operand| filter(operand))
                    .filter_map(format_register)
                    .collect()
            };
            Instruction {
                mnemonic: if inst.kind == InstKind::Label { "" } else { function.mnemonic(id) }.into(),
                block: function.block_of(id).index(),
                defs: list_registers(Operand::is_def),
                uses: list_registers(Operand::is_read),
                is_copy: inst.kind == InstKind::Copy,
                is_call: inst.call_mask.is_some(),
            }
        });
        instructions.collect()
    }

    /// Returns the blocks in layout order.
    fn list_blocks(&self) -> Vec<Block> {
        let profile = Profile::new(&self.function);
        let blocks = self.function.blocks().iter_enumerated().map(|(id, block)| Block {
            start: block.insts.start.index(),
            end: block.insts.end.index(),
            successors: self.function.succs(id).map(|successor| successor.index()).collect(),
            frequency: profile.block_frequency(id),
            loop_depth: profile.loops().depth(id),
        });
        blocks.collect()
    }

    /// Returns a cost that no allocation is below.
    fn compute_lower_bound(&self, py: Python) -> PyResult<f64> {
        let function = self.function.clone();
        run_interruptibly(py, move |_| {
            Ok(alloc_ilp::compute_lower_bound(&function, alloc_ilp::DEFAULT_WORK_LIMIT).cost)
        })
    }

    /// Returns the live interval of each virtual register that is live anywhere.
    fn compute_intervals(&self, py: Python) -> Vec<Interval> {
        self.analyze(py, Interval::list_originals)
    }

    /// Returns the interference graph: the neighbors of each virtual register.
    fn compute_interference(&self, py: Python) -> BTreeMap<usize, Vec<usize>> {
        self.analyze(py, |assignment| {
            let nodes = Vec::from_iter(assignment.intervals.roots());
            let graph = InterferenceGraph::new(assignment.analyses.target, assignment.intervals, &nodes);
            let list_neighbors = |id| graph.iter_neighbors(id).map(|neighbor| neighbor.index()).collect();
            nodes.iter().map(|&id| (id.index(), list_neighbors(id))).collect()
        })
    }

    /// Returns the register pressure at each program point, for each pressure set that the function uses.
    fn compute_pressure<'py>(&self, py: Python<'py>) -> BTreeMap<&str, Bound<'py, PyArray1<u32>>> {
        let mut pressure = Pressure::default();
        self.analyze(py, |assignment| pressure.compute(&self.function, assignment.intervals));
        let sets = &self.function.target().spec().pressure_sets;
        pressure
            .sets()
            .map(|(set, values)| (&*sets[set].name, PyArray1::from_slice(py, &values.raw)))
            .collect()
    }
}

/// An allocation that the checker has accepted. `str()` gives it in the text format.
#[pyclass(frozen, module = "ralab")]
pub struct Allocation {
    function: Arc<alloc_core::Function>,
    allocation: alloc_core::Allocation,
    score: Score,
}

impl Allocation {
    pub fn new(function: Arc<alloc_core::Function>, allocation: alloc_core::Allocation) -> Self {
        Self { score: score(&function, &allocation), function, allocation }
    }
}

#[pymethods]
impl Allocation {
    /// Parses, checks and scores a function file that has one allocated function.
    #[new]
    fn parse(py: Python, text: &str) -> PyResult<Self> {
        py.detach(|| {
            let (function, allocation) = ralab::function_text::parse_checked_allocation(text)?;
            anyhow::Ok(Self::new(Arc::new(function), allocation))
        })
        .map_err(convert_error)
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.__str__(),)
    }

    fn __str__(&self) -> String {
        text::write(&self.function, Some(&self.allocation))
    }

    fn __repr__(&self) -> String {
        format!("<Allocation of {}, cost {:.3}>", self.function.name, self.cost())
    }

    /// The estimated cost of one call.
    #[getter]
    fn cost(&self) -> f64 {
        self.score.cost()
    }

    /// `count`, `weighted` and `costs`, each by the kind of inserted code, and `locals`.
    #[getter]
    fn score<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.score)?)
    }
}
