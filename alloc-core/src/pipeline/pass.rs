//! The extension point for transformations of a finished allocation.

use crate::analysis::Analyses;
use crate::ir::Allocation;
use crate::regalloc::{AllocError, Recorder};

/// A pass over a finished [`Allocation`], such as copy propagation or spill slot reordering.
///
/// Add it with [`Pipeline::add_pass`](crate::Pipeline::add_pass). It runs after the rewriter and before
/// debug locations are derived, so it need not maintain [`Allocation::debug`]. The checker and the cost
/// model see only the output of the last pass.
///
/// ```
/// use alloc_core::{AllocError, Allocation, Analyses, Pipeline, PostAllocationPass, Recorder};
///
/// /// Aligns every spill slot to 16 bytes.
/// struct AlignSlots;
///
/// impl PostAllocationPass for AlignSlots {
///     fn name(&self) -> &'static str {
///         "align_slots"
///     }
///
///     fn run(&mut self, _: Analyses, allocation: &mut Allocation, recorder: &mut Recorder) -> Result<(), AllocError> {
///         for slot in allocation.slots.iter_mut().filter(|slot| slot.align < 16) {
///             slot.align = 16;
///             recorder.add_custom_count("realigned_slots", 1);
///         }
///         Ok(())
///     }
/// }
///
/// let mut pipeline = Pipeline::default();
/// pipeline.add_pass(AlignSlots);
/// ```
pub trait PostAllocationPass: Send {
    /// The name under which the pass is timed: see [`Recorder::enter_custom_phase`].
    fn name(&self) -> &'static str;

    /// Transforms `allocation`, which belongs to `analyses.function`. [`Allocation::edits`] must remain
    /// sorted by insert point. An error fails the function's allocation, and no later pass runs.
    fn run(
        &mut self,
        analyses: Analyses,
        allocation: &mut Allocation,
        recorder: &mut Recorder,
    ) -> Result<(), AllocError>;
}
