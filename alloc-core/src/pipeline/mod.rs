//! The stages that all allocators share: analyze, assign, rewrite, run passes, derive debug locations.

mod allocator;
mod pass;
mod session;

pub use allocator::{Allocator, AllocatorKind};
pub use pass::PostAllocationPass;
pub use session::AllocationSession;

use crate::analysis::intervals::LiveIntervals;
use crate::analysis::{Analyses, Profile};
use crate::debug;
use crate::ir::{Allocation, Function};
use crate::regalloc::matrix::LiveRegMatrix;
use crate::regalloc::{AllocError, Assignment, Frame, Phase, Recorder, SpillOptions, VirtRegMap};
use crate::rewrite::{Rewriter, pack_locals};

/// Runs the shared stages around an allocator's assignment algorithm. Reuse one pipeline for many
/// functions: it keeps its buffers.
///
/// ```
/// use alloc_core::{AllocError, Allocation, Allocator, Function, IntervalId, Pipeline, Recorder, ids};
///
/// /// Keeps every value in memory, and uses registers only around single instructions.
/// struct SpillEverywhere(Pipeline);
///
/// impl Allocator for SpillEverywhere {
///     fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
///         self.0.run(function, recorder, |assignment| {
///             let mut worklist: Vec<IntervalId> = assignment.intervals.roots().collect();
///             while let Some(id) = worklist.pop() {
///                 if assignment.intervals[id].minimal {
///                     assignment.fit_operand(id, &mut worklist)?;
///                 } else {
///                     worklist.extend(ids(assignment.spill(id, "every value is spilled")));
///                 }
///             }
///             Ok(())
///         })
///     }
/// }
/// ```
#[derive(Default)]
pub struct Pipeline {
    /// The configuration of the spiller and the rewriter.
    pub spill_options: SpillOptions,
    profile: Profile,
    intervals: LiveIntervals,
    matrix: LiveRegMatrix,
    map: VirtRegMap,
    frame: Frame,
    rewriter: Rewriter,
    passes: Vec<Box<dyn PostAllocationPass>>,
}

impl Pipeline {
    /// A pipeline with the given `spill_options` and no post-allocation passes.
    pub fn new(spill_options: SpillOptions) -> Self {
        Self { spill_options, ..Self::default() }
    }

    /// Appends `pass` to the passes that run, in order, on each finished allocation.
    pub fn add_pass(&mut self, pass: impl PostAllocationPass + 'static) {
        self.passes.push(Box::new(pass));
    }

    /// Allocates `function`, which must have passed [`validate`](crate::validate).
    ///
    /// On return from `assign`, every use must be in an interval that has a register, or be folded or
    /// deleted by the spiller. `assign` is not called for a target with unlimited locals (WebAssembly),
    /// whose virtual registers a shared algorithm packs; the post-allocation passes still run.
    pub fn run(
        &mut self,
        function: &Function,
        recorder: &mut Recorder,
        assign: impl FnOnce(&mut Assignment) -> Result<(), AllocError>,
    ) -> Result<Allocation, AllocError> {
        self.analyze(function, recorder);
        if !function.target().spec().has_locals {
            self.reset_assignment(function, recorder);
        }
        let result = self
            .assign_and_rewrite(function, recorder, assign)
            .and_then(|allocation| self.finish_allocation(function, allocation, recorder));
        recorder.enter_phase(None);
        result
    }

    fn analyze(&mut self, function: &Function, recorder: &mut Recorder) {
        recorder.enter_phase(Phase::Analyze);
        self.profile.compute_objective(function);
        self.intervals.compute(function, &self.profile);
    }

    fn reset_assignment(&mut self, function: &Function, recorder: &mut Recorder) {
        self.matrix.reset(function);
        self.map.reset(function);
        self.frame.reset();
        recorder.enter_phase(Phase::Assign);
    }

    fn borrow_assignment<'a>(
        &'a mut self,
        function: &'a Function,
        recorder: &'a mut Recorder,
    ) -> (Assignment<'a>, &'a mut Rewriter) {
        let assignment = Assignment {
            analyses: Analyses::new(function, &self.profile),
            intervals: &mut self.intervals,
            matrix: &mut self.matrix,
            map: &mut self.map,
            frame: &mut self.frame,
            spill_options: &self.spill_options,
            recorder,
            reloaded_constants: Default::default(),
        };
        (assignment, &mut self.rewriter)
    }

    fn assign_and_rewrite(
        &mut self,
        function: &Function,
        recorder: &mut Recorder,
        assign: impl FnOnce(&mut Assignment) -> Result<(), AllocError>,
    ) -> Result<Allocation, AllocError> {
        if function.target().spec().has_locals {
            recorder.enter_phase(Phase::Assign);
            return Ok(pack_locals(function, &self.intervals));
        }
        let (mut assignment, rewriter) = self.borrow_assignment(function, recorder);
        assign(&mut assignment)?;
        assignment.recorder.enter_phase(Phase::Rewrite);
        Ok(rewriter.build_allocation(&mut assignment))
    }

    /// Runs the post-allocation passes, and derives the debug locations from their result.
    fn finish_allocation(
        &mut self,
        function: &Function,
        mut allocation: Allocation,
        recorder: &mut Recorder,
    ) -> Result<Allocation, AllocError> {
        for pass in &mut self.passes {
            recorder.enter_custom_phase(pass.name());
            pass.run(Analyses::new(function, &self.profile), &mut allocation, recorder)?;
            recorder.enter_phase(Phase::Rewrite);
        }
        allocation.debug = debug::follow(function, &allocation);
        Ok(allocation)
    }
}
