//! The infrastructure that ralab's register allocators share.
//!
//! An [`Allocator`] maps an immutable [`Function`] to an [`Allocation`]: a location for each operand, and
//! the copies, spills, reloads and rematerializations to insert. Most allocators call [`Pipeline::run`],
//! which computes the analyses, passes them an [`Assignment`] in which to assign, split and spill live
//! intervals, and derives the allocation from the result. [`check()`] verifies an allocation independently,
//! and [`cost::score()`] scores it.
//!
//! | ralab | nearest LLVM counterpart |
//! | --- | --- |
//! | [`Target`] | `TargetRegisterInfo`, `RegisterClassInfo` |
//! | [`Function`] | `MachineFunction`, after the two-address pass |
//! | [`Point`] | `SlotIndex` |
//! | [`Profile`] | `MachineBlockFrequencyInfo` |
//! | [`intervals::LiveIntervals`] | `LiveIntervals` |
//! | [`matrix::LiveRegMatrix`] | `LiveRegMatrix` |
//! | [`VirtRegMap`] | `VirtRegMap` |
//!
//! This example assigns each interval its first free register. `docs/extending.md` is the full guide.
//!
//! ```
//! # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
//! use alloc_core::matrix::Footprint;
//! use alloc_core::{InstDisposition, InstId, Pipeline, Recorder, check};
//!
//! // i0: label; i1: %0 = def; i2: %1 = def; i3: %2 = COPY %0; i4: use %1, %2
//! let allocation = Pipeline::default().run(&function, &mut Recorder::default(), |assignment| {
//!     let mut footprint = Footprint::default();
//!     for id in Vec::from_iter(assignment.intervals.roots()) {
//!         footprint.load(assignment.intervals, id);
//!         let index = assignment.first_free(&footprint, assignment.usable(&footprint));
//!         let index = index.ok_or_else(|| assignment.make_out_of_registers_error(id))?;
//!         assignment.assign(id, assignment.order(id).reg(index));
//!     }
//!     Ok(())
//! })?;
//! check(&function, &allocation)?;
//! assert_eq!(allocation.dispositions[InstId::new(3)], InstDisposition::Deleted);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The layers, lowest first. Each imports only from those above it in this list.
mod util;

pub mod target;

mod ir;

pub mod analysis;

mod regalloc;

mod rewrite;

mod check;
pub mod cost;
pub mod debug;

mod pipeline;

pub use analysis::intervals::IntervalId;
pub use analysis::{Analyses, Profile, intervals};
pub use check::{CheckError, check};
pub use ir::{
    AllocatedInst, Allocation, Block, BlockId, Edge, EdgeId, EdgeSite, Edit, EditKind, Function,
    FunctionBuilder, InsertPoint, Inst, InstDisposition, InstFlags, InstId, InstKind, InvalidFunction,
    Location, MAX_FUNCTION_SIZE, MAX_OPERANDS, Mnemonic, Operand, OperandFlags, OperandId, Point, Reg, Slot,
    SlotId, VReg, validate,
};
pub use oxc_index::{Idx, IndexSlice, IndexVec};
pub use pipeline::{AllocationSession, Allocator, AllocatorKind, Pipeline, PostAllocationPass};
pub use regalloc::{
    AllocError, AssignedSegment, Assignment, CalleeSavedCandidate, Decision, Event, OperandConstraint, Phase,
    Recorder, SpillCost, SpillOptions, Trace, TracedSegment, UsedCalleeSavedRegs, VirtRegMap, matrix, policy,
    solve_operand_constraints,
};
pub use rewrite::lowering;
pub use target::{
    BankId, ClassId, CostModel, LaneMask, MaskId, OrderIndex, PReg, PressureSetId, RegSet, RematCost,
    SubRegIdx, Target, TargetSpec, Unit, UnitGroup,
};
#[doc(hidden)]
pub use util::macro_support;
pub use util::{
    Domain, OptionError, OptionInfo, Options, filter_keys_into, find_nearest_name, format_suggestion, ids,
    min_cut, reset_table,
};
