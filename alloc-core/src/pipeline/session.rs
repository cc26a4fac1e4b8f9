//! An allocation in progress that borrows nothing.

use std::cell::OnceCell;
use std::mem;
use std::sync::Arc;

use oxc_index::IndexVec;

use super::Pipeline;
use crate::ir::{Allocation, Function, VReg};
use crate::regalloc::{AllocError, Assignment, Recorder};

/// The stages of [`Pipeline::run`] as separate calls, for an allocator that cannot run inside one closure, such
/// as one in another language.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use std::sync::Arc;
///
/// use alloc_core::{AllocationSession, Pipeline, Recorder, check};
///
/// let function = Arc::new(function);
/// let mut session = AllocationSession::new(Pipeline::default(), function.clone(), Recorder::default());
/// for (index, id) in session.with_assignment(|it| Vec::from_iter(it.intervals.roots().enumerate())) {
///     session.with_assignment(|assignment| assignment.assign(id, assignment.order(id).reg(index % 2)));
/// }
/// check(&function, &session.build_allocation()?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct AllocationSession {
    /// Receives the counters, phase times and trace.
    pub recorder: Recorder,
    pipeline: Pipeline,
    function: Arc<Function>,
    reloaded_constants: OnceCell<IndexVec<VReg, bool>>,
}

impl AllocationSession {
    /// Analyzes `function`, which must have passed [`validate`](crate::validate).
    pub fn new(mut pipeline: Pipeline, function: Arc<Function>, mut recorder: Recorder) -> Self {
        pipeline.analyze(&function, &mut recorder);
        pipeline.reset_assignment(&function, &mut recorder);
        Self { recorder, pipeline, function, reloaded_constants: OnceCell::new() }
    }

    /// Calls `access` with the assignment as the earlier calls left it.
    pub fn with_assignment<T>(&mut self, access: impl FnOnce(&mut Assignment) -> T) -> T {
        let (mut assignment, _) = self.pipeline.borrow_assignment(&self.function, &mut self.recorder);
        assignment.reloaded_constants = mem::take(&mut self.reloaded_constants);
        let result = access(&mut assignment);
        self.reloaded_constants = assignment.reloaded_constants;
        result
    }

    /// Derives the allocation from the finished assignment. Call it once.
    pub fn build_allocation(&mut self) -> Result<Allocation, AllocError> {
        let Self { pipeline, function, recorder, .. } = self;
        let result = pipeline
            .assign_and_rewrite(function, recorder, |_| Ok(()))
            .and_then(|allocation| pipeline.finish_allocation(function, allocation, recorder));
        recorder.enter_phase(None);
        result
    }
}
