//! Live intervals. They are immutable, so Python gets copies.

use alloc_core::{Assignment, IntervalId};
use alloc_greedy::compute_interval_spill_cost;
use pyo3::prelude::*;

/// All accesses of one instruction to one virtual register.
#[pyclass(frozen, get_all, module = "ralab")]
#[derive(Clone)]
pub struct Use {
    /// The index of the instruction.
    instruction: usize,
    /// The index of its block.
    block: usize,
    /// The executions of that block per call.
    frequency: f32,
    /// Whether the instruction reads the register.
    reads: bool,
    /// Whether it writes the register.
    writes: bool,
}

/// All or part of the live range of a virtual register.
#[pyclass(frozen, eq, hash, get_all, module = "ralab")]
pub struct Interval {
    /// The index among the function's intervals. That of an original interval equals `vreg`.
    pub index: usize,
    /// The number of the virtual register.
    pub vreg: usize,
    /// The name of its register class.
    register_class: String,
    /// The half-open ranges of program points. Instruction `i` reads at `2 * i` and writes at `2 * i + 1`.
    segments: Vec<(u32, u32)>,
    /// The number of program points.
    size: u32,
    /// The instructions that access it, in layout order.
    uses: Vec<Use>,
    /// The cost model's charge for spilling it at every use.
    spill_cost: f32,
    /// Whether it covers one use of a spilled value, and so must be assigned a register.
    is_minimal: bool,
}

impl PartialEq for Interval {
    fn eq(&self, other: &Self) -> bool {
        (self.index, self.vreg, &self.segments) == (other.index, other.vreg, &other.segments)
    }
}

impl std::hash::Hash for Interval {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl Interval {
    pub fn new(assignment: &Assignment, id: IntervalId) -> Self {
        let (analyses, intervals) = (assignment.analyses, &*assignment.intervals);
        let (interval, segments) = (&intervals[id], intervals.segments(id).iter());
        let uses = intervals.uses(id).iter().map(|use_site| Use {
            instruction: use_site.inst.index(),
            block: use_site.block.index(),
            frequency: use_site.frequency,
            reads: use_site.reads(),
            writes: use_site.writes(),
        });
        Self {
            index: id.index(),
            vreg: interval.vreg.index(),
            register_class: analyses
                .target
                .class(analyses.function.vreg_classes()[interval.vreg])
                .name
                .clone(),
            segments: segments.map(|segment| (segment.start.raw(), segment.end.raw())).collect(),
            size: interval.size,
            uses: uses.collect(),
            spill_cost: compute_interval_spill_cost(assignment, id),
            is_minimal: interval.minimal,
        }
    }

    pub fn list_originals(assignment: &Assignment) -> Vec<Self> {
        assignment.intervals.roots().map(|id| Self::new(assignment, id)).collect()
    }

    /// Returns the id of this interval in `assignment`, unless it is from another function.
    pub fn find_id(&self, assignment: &Assignment) -> Option<IntervalId> {
        let (intervals, id) = (&*assignment.intervals, IntervalId::new(self.index));
        (id < intervals.next_id()
            && (intervals[id].vreg.index(), intervals[id].size) == (self.vreg, self.size))
            .then_some(id)
    }
}

#[pymethods]
impl Interval {
    fn __repr__(&self) -> String {
        format!("<Interval {} of %{}:{} {:?}>", self.index, self.vreg, self.register_class, self.segments)
    }
}
