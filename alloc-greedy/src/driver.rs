//! The main loop: LLVM's `allocatePhysRegs` and `selectOrSplit`.
//!
//! The spill planner runs first, if it is enabled. The driver then takes the interval with the highest priority and
//! assigns it a free register. If there is none, a planned interval is split between registers, and any other evicts.
//! An interval for which that fails is deferred. When only deferred intervals are left, the frame is placed and
//! callee-saved registers are packed, unless the plan has done so. Each interval that is still deferred is then split
//! or spilled, and its products are allocated before the next is taken. Hint repair runs last.
//!
//! The loop terminates because each step advances an interval's stage, raises its victims' cascade numbers, or
//! replaces it by products of a greater split depth. The driver only sequences the components: it makes no
//! cost decision itself.

use std::sync::Arc;

use alloc_core::{AllocError, Assignment, IntervalId, Phase};

use crate::availability::RegisterAvailability;
use crate::budget::{EffortLimit, SearchBudget};
use crate::callee_saved::CalleeSavedAllocator;
use crate::config::Config;
use crate::context::Context;
use crate::eviction::Evictor;
use crate::frame::{FrameSplitter, ShrinkWrapper};
use crate::hint_repair::HintRepairer;
use crate::policies::Policies;
use crate::pricing::PricingComponents;
use crate::query::IntervalQuery;
use crate::recoloring::Recolorer;
use crate::region::RegionSolver;
use crate::selection::RegisterSelector;
use crate::spill_plan::SpillPlanner;
use crate::split::{LateHintSplitter, Relocator, SplitEditor, SplitMethods, SplitOutcome, Splitter};
use crate::state::{MAX_SPLIT_DEPTH, Stage};
use crate::worklist::Worklist;

/// Runs the phases of an allocation. It is reused between functions for the sake of its buffers.
pub(crate) struct Driver {
    config: Config,
    effort_limit: EffortLimit,
    worklist: Worklist,
    availability: RegisterAvailability,
    interval_allocator: IntervalAllocator,
    spill_planner: SpillPlanner,
    shrink_wrapper: ShrinkWrapper,
    callee_saved: CalleeSavedAllocator,
    hint_repairer: HintRepairer,
    late_hint_splitter: Option<LateHintSplitter>,
}

impl Driver {
    pub fn new(mut config: Config, policies: Policies) -> Self {
        // A plan would override any other choice of these.
        config.plan_spills &= policies.has_default_spilling()
            && config.region_split
            && config.local_split
            && config.split_critical_edges;
        let pricing = PricingComponents::new(&config);
        let make_query = || IntervalQuery::new(config.hints.then(|| policies.hints.clone()));
        Self {
            config,
            effort_limit: pricing.effort_limit,
            worklist: Worklist::new(policies.priority, policies.priority_scorer, pricing.estimate_spill_cost),
            availability: RegisterAvailability::default(),
            interval_allocator: IntervalAllocator {
                query: make_query(),
                selector: RegisterSelector::new(&config, pricing.preference_enforcer),
                evictor: Evictor::new(policies.eviction, policies.eviction_selector),
                recolorer: Recolorer::new(make_query()),
                solver: RegionSolver::new(&config, policies.placement, policies.split),
                frame_splitter: FrameSplitter::default(),
                relocator: Relocator::default(),
                splitter: policies.splitter,
                split_methods: SplitMethods::default(),
            },
            spill_planner: SpillPlanner::default(),
            shrink_wrapper: ShrinkWrapper::default(),
            callee_saved: CalleeSavedAllocator::default(),
            hint_repairer: HintRepairer::new(make_query()),
            late_hint_splitter: pricing.late_hint_splitter,
        }
    }

    /// Assigns, splits or spills every interval of a function.
    pub fn allocate_function(&mut self, assignment: &mut Assignment) -> Result<(), AllocError> {
        let Self { config, worklist, availability, interval_allocator: allocator, .. } = self;
        availability.reset(assignment, config.price_callee_saved);
        worklist.reset(assignment);
        allocator.evictor.reset();
        allocator.solver.reset();
        let budget = SearchBudget::new(self.effort_limit);
        let context = &mut Context { assignment, config, worklist, availability, budget };

        let is_planned = config.plan_spills && self.spill_planner.plan_spills(context, &allocator.solver);
        context.worklist.fill_queues(context.assignment);
        allocator.allocate_ready(context)?;
        if config.price_callee_saved && !is_planned {
            if config.shrink_wrap && !config.plan_spills {
                self.shrink_wrapper.place_frame(context);
                allocator.allocate_ready(context)?;
            }
            self.callee_saved.pack_deferred(context, &mut allocator.solver);
            allocator.allocate_ready(context)?;
        }
        while let Some(id) = context.worklist.pop_deferred() {
            allocator.select_or_split(context, id)?;
            allocator.allocate_ready(context)?;
        }
        if config.hints && config.hint_repair {
            context.assignment.recorder.enter_phase(Phase::Refine);
            let broken = self.hint_repairer.repair_hints(context);
            if let Some(splitter) = &mut self.late_hint_splitter {
                broken.for_each(|id| {
                    splitter.try_split(context, &mut allocator.solver, &mut allocator.query, id)
                });
            }
        }
        assert!(context.worklist.is_empty(), "intervals are still enqueued after allocation");
        Ok(())
    }
}

/// The components that are tried in turn for one interval.
struct IntervalAllocator {
    query: IntervalQuery,
    selector: RegisterSelector,
    evictor: Evictor,
    recolorer: Recolorer,
    solver: RegionSolver,
    frame_splitter: FrameSplitter,
    relocator: Relocator,
    splitter: Arc<dyn Splitter>,
    split_methods: SplitMethods,
}

impl IntervalAllocator {
    /// Allocates intervals until only deferred ones are left.
    fn allocate_ready(&mut self, context: &mut Context) -> Result<(), AllocError> {
        while let Some(id) = context.worklist.pop_ready() {
            self.select_or_split(context, id)?;
        }
        Ok(())
    }

    /// Assigns, defers, splits or spills the interval `id`.
    fn select_or_split(&mut self, context: &mut Context, id: IntervalId) -> Result<(), AllocError> {
        let result = self.try_each_method(context, id);
        context.availability.is_first_use_declined = false;
        result
    }

    #[inline]
    fn try_each_method(&mut self, context: &mut Context, id: IntervalId) -> Result<(), AllocError> {
        debug_assert!(context.assignment.map.reg(id).is_none(), "{id:?} is dequeued while it has a register");
        self.query.load(context.assignment, id);
        let Self { query, selector, evictor, solver, .. } = self;
        let candidates = context.availability.get_candidates(context.assignment, query);
        let enabled = candidates & context.availability.get_enabled(context.assignment, id);
        if selector.try_assign(context, evictor, solver, query, enabled) {
            return Ok(());
        }
        let stage = context.worklist[id].stage;
        if context.config.plan_spills
            && stage == Stage::Assign
            && (context.worklist[id].can_split_twice()
                && self.frame_splitter.try_split(context, query.footprint())
                || self.relocator.try_relocate(context, solver, evictor, query))
        {
            return Ok(());
        }
        // A deferred interval has already failed to evict.
        if stage != Stage::Split
            && !context.availability.is_first_use_declined
            && evictor.try_free_register(context, query, enabled, "evicted intervals of lower weight")
        {
            return Ok(());
        }
        match stage {
            Stage::Assign => {
                context.worklist[id].stage = Stage::Split;
                context.worklist.enqueue(context.assignment, id);
            }
            Stage::Done => {
                // The instruction needs a register, so hard hints, save costs and the frame no longer count.
                let usable = context.assignment.usable(query.footprint());
                if !evictor.try_free_register(context, query, usable, "an instruction requires it") {
                    self.recolorer.force_assign(context, evictor, id)?;
                }
            }
            Stage::New | Stage::Spilled => unreachable!("{id:?} is dequeued in {stage:?}"),
            _ if CalleeSavedAllocator::try_assign_unused(context, solver, query, candidates & !enabled) => {}
            Stage::Split | Stage::SecondSplit => {
                context.assignment.recorder.enter_phase(Phase::Split);
                if !self.try_split(context, id) {
                    let reason =
                        "no register is free or can be freed by eviction, and no split is profitable";
                    context.worklist.spill(context.assignment, id, reason);
                }
                context.assignment.recorder.enter_phase(Phase::Assign);
            }
            Stage::Spill => {
                let reason = "it may not be split again, and no register is free or can be freed by eviction";
                context.worklist.spill(context.assignment, id, reason);
            }
        }
        Ok(())
    }

    /// Splits the interval `id`, or the intervals that interfere with it. Returns false if it must be spilled.
    fn try_split(&mut self, context: &mut Context, id: IntervalId) -> bool {
        let Self { query, selector, evictor, solver, split_methods, .. } = self;
        assert_eq!(query.id(), id, "the query is loaded for another interval");
        if context.worklist[id].split_depth >= MAX_SPLIT_DEPTH {
            return false;
        }
        if self.frame_splitter.try_split(context, query.footprint()) {
            return true;
        }
        for may_evict in [true, false] {
            match SplitEditor::new(context, solver, split_methods, query, may_evict).run(&*self.splitter) {
                SplitOutcome::Split => return true,
                SplitOutcome::Spill => return false,
                SplitOutcome::InterferenceEvicted => {
                    let enabled = context.availability.get_candidates(context.assignment, query)
                        & context.availability.get_enabled(context.assignment, id);
                    if selector.try_assign(context, evictor, solver, query, enabled) {
                        return true;
                    }
                }
            }
        }
        unreachable!("the second attempt to split {id:?} evicted interference")
    }
}
