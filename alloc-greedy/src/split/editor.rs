//! The interface through which a [`Splitter`] splits an interval.

use std::ops::Range;

use alloc_core::{Assignment, InstId, IntervalId};

use super::block::BlockSplitter;
use super::local::LocalSplitter;
use super::pooled::{PooledRegionSplitter, SplitOutcome};
use super::region::RegionSplitter;
use crate::context::Context;
use crate::query::IntervalQuery;
use crate::region::RegionSolver;
use crate::state::Stage;

/// Decides how to split an interval for which no register is free or can be freed by eviction.
///
/// A splitter acts only through the [`SplitEditor`], which accepts one decision per interval and makes every
/// split legal. The split depth is bounded. So whatever a splitter does, allocation terminates and its result is
/// correct.
///
/// ```
/// use std::sync::Arc;
///
/// use alloc_greedy::{SplitEditor, Splitter};
///
/// /// Gives each pair of consecutive uses an interval, and leaves short intervals to another splitter.
/// struct PairSplitter(Arc<dyn Splitter>);
///
/// impl Splitter for PairSplitter {
///     fn split(&self, editor: &mut SplitEditor) {
///         let uses = editor.assignment().intervals.uses(editor.interval());
///         if uses.len() <= 2 {
///             return self.0.split(editor);
///         }
///         let pairs = Vec::from_iter(uses.chunks(2).map(|pair| [pair[0].inst..pair[pair.len() - 1].inst + 1]));
///         editor.try_isolate_regions(pairs);
///     }
/// }
///
/// let kind = alloc_greedy::kind_with("pairs", "Greedy, splitting into pairs of uses", |policies| {
///     policies.splitter = Arc::new(PairSplitter(policies.splitter.clone()));
/// });
/// assert!(kind.build("preset=llvm").is_ok());
/// ```
pub trait Splitter: Send + Sync {
    /// Splits [`SplitEditor::interval`]. If no method of `editor` makes a decision, the interval is spilled.
    fn split(&self, editor: &mut SplitEditor);
}

/// The split methods that a [`SplitEditor`] offers.
#[derive(Default)]
pub(crate) struct SplitMethods {
    pooled: PooledRegionSplitter,
    region: RegionSplitter,
    local: LocalSplitter,
    block: BlockSplitter,
}

/// One interval that needs splitting, and the methods that can split it.
///
/// Each `try_` method returns whether it made the decision for the interval. It returns false and does nothing
/// if the decision is already made, if its option is off, or if it does not apply to the interval.
pub struct SplitEditor<'e, 'a, 'f> {
    context: &'e mut Context<'a, 'f>,
    solver: &'e mut RegionSolver,
    methods: &'e mut SplitMethods,
    query: &'e IntervalQuery,
    is_local: bool,
    may_evict: bool,
    outcome: Option<SplitOutcome>,
}

impl<'e, 'a, 'f> SplitEditor<'e, 'a, 'f> {
    pub(crate) fn new(
        context: &'e mut Context<'a, 'f>,
        solver: &'e mut RegionSolver,
        methods: &'e mut SplitMethods,
        query: &'e IntervalQuery,
        may_evict: bool,
    ) -> Self {
        let is_local = context.assignment.is_local(query.id());
        Self { context, solver, methods, query, is_local, may_evict, outcome: None }
    }

    /// Returns the decision of `splitter`.
    pub(crate) fn run(mut self, splitter: &dyn Splitter) -> SplitOutcome {
        splitter.split(&mut self);
        self.outcome.unwrap_or(SplitOutcome::Spill)
    }

    /// The interval to split. It has no register.
    pub fn interval(&self) -> IntervalId {
        self.query.id()
    }

    /// The intervals and the registers that are assigned so far.
    pub fn assignment(&self) -> &Assignment<'f> {
        self.context.assignment
    }

    /// The number of splits between the original interval and this one.
    pub fn split_depth(&self) -> u8 {
        self.context.worklist[self.interval()].split_depth
    }

    /// Gives each of `regions`, a set of instruction ranges, an interval of its own, which may be split again.
    /// The complement is not split again: it gets a register or is spilled.
    ///
    /// The ranges may be in any order, and may extend beyond the interval. An instruction in several ranges
    /// belongs to the one that starts first. Returns false if all ranges are empty.
    pub fn try_isolate_regions(
        &mut self,
        regions: impl IntoIterator<Item = impl IntoIterator<Item = Range<InstId>>>,
    ) -> bool {
        self.try_method(true, |editor| {
            editor.methods.block.try_isolate_regions(
                editor.context,
                editor.solver,
                editor.query.id(),
                regions,
            )
        })
    }

    /// Splits against all registers at once, at the costs of the cost model. The decision can also be to spill
    /// the interval, or to evict live-through intervals from a loop. After an eviction the splitter is called
    /// once more if the interval still has no free register.
    pub fn try_pooled_split(&mut self) -> bool {
        if self.outcome.is_some() {
            return false;
        }
        if if self.is_local { self.context.config.local_split } else { self.check_region_split() } {
            self.outcome =
                self.methods.pooled.try_split(self.context, self.solver, self.query, self.may_evict);
        }
        self.outcome.is_some()
    }

    /// Splits a global interval around the cheapest region in which one register is free: LLVM's
    /// `tryRegionSplit`.
    pub fn try_region_split(&mut self) -> bool {
        self.try_method(!self.is_local, |editor| {
            editor.check_region_split()
                && editor.methods.region.try_split(editor.context, editor.solver, editor.query)
        })
    }

    /// Isolates the uses of a global interval in each block: LLVM's `tryBlockSplit`.
    pub fn try_block_split(&mut self) -> bool {
        self.try_method(!self.is_local && self.context.config.block_split, |editor| {
            editor.methods.block.try_split_blocks(editor.context, editor.solver, editor.query.id())
        })
    }

    /// Isolates consecutive uses of a local interval that can evict their interference: LLVM's `tryLocalSplit`.
    pub fn try_local_split(&mut self) -> bool {
        self.try_method(self.is_local && self.context.config.local_split, |editor| {
            editor.methods.local.try_split(editor.context, editor.query)
        })
    }

    /// Isolates each instruction that constrains the class of a local interval: LLVM's `tryInstructionSplit`.
    pub fn try_instruction_split(&mut self) -> bool {
        self.try_method(self.is_local && self.context.config.instruction_split, |editor| {
            editor.methods.block.try_split_instructions(editor.context, editor.solver, editor.query.id())
        })
    }

    /// Runs `try_split` if `is_applicable` and no decision is made yet.
    fn try_method(&mut self, is_applicable: bool, try_split: impl FnOnce(&mut Self) -> bool) -> bool {
        let is_split = is_applicable && self.outcome.is_none() && try_split(self);
        if is_split {
            self.outcome = Some(SplitOutcome::Split);
        }
        is_split
    }

    /// Returns whether the global interval may be split by region, and records a refusal by the split policy.
    fn check_region_split(&mut self) -> bool {
        let id = self.interval();
        if self.context.worklist[id].stage >= Stage::SecondSplit || !self.context.config.region_split {
            return false;
        }
        let is_allowed = self.solver.allows_region_split(self.context.assignment, id);
        if !is_allowed {
            self.context.assignment.record_split_refusal(id);
        }
        is_allowed
    }
}
