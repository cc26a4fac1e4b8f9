//! The scan: one pass over the instructions that decides which values are in registers at each point.
//!
//! Values take their [planned](crate::plan) registers where they can ([`planned`]).
//! Blocks are visited after their predecessors, except along back edges ([`loops`]). A block starts with the
//! register state of its hottest predecessor ([`block_entry`]). Within it, the scan skips every instruction
//! whose operands are already in registers, and otherwise handles reads, then clobbers, then defs ([`inst`]).
//! A value gets a free register if there is one ([`select`]), or the register whose values are cheapest to
//! spill ([`evict`]). Where that fails for an instruction, its operands are assigned together
//! ([`exact_search`]). The resulting segments are assigned at the end, since a rescan may discard them.
//!
//! Decisions are greedy and, but for rescans of loops, final.

mod block_entry;
mod evict;
mod exact_search;
mod inst;
mod loop_header;
mod loops;
mod planned;
mod select;

use alloc_core::analysis::LoopId;
use alloc_core::intervals::{LiveInterval, LiveIntervals, Segment, Use, UseFlags};
use alloc_core::policy::{HintPolicy, Hints, SplitPolicy};
use alloc_core::{
    AllocError, AssignedSegment, Assignment, BlockId, Decision, Event, Function, InstId, PReg, Point, Target,
    VReg, ids, reset_table,
};
use oxc_index::IndexVec;

use crate::call_index::CallIndex;
use crate::callee_saved::CalleeSavedBudget;
use crate::code_size::SIZE_FREQUENCY;
use crate::config::Config;
use crate::dataflow_index::MAX_INDEX_COUNT;
use crate::next_use::{NextUseAnalysis, NextUseProbability};
use crate::plan::{PlanContext, RegisterPlan};
use crate::register_state::{RegisterState, SegmentId};
use crate::spill_costs::{SpillCostTable, ValueCosts};

/// A cost, per invocation of the function, that justifies neither a search nor more code.
const NEGLIGIBLE_COST: f32 = 0.02;

/// The other operands of the current instruction leave no register for one of them.
struct OperandConflict;

/// The scan's analyses and results for one function. Its buffers are reused for the next.
#[derive(Default)]
pub(crate) struct ScanState {
    calls: CallIndex,
    next_uses: NextUseAnalysis,
    spill_costs: SpillCostTable,
    callee_saved: CalleeSavedBudget,
    plan: RegisterPlan,
    registers: RegisterState,
    cursors: IndexVec<VReg, Cursor>,
    rescan_counts: IndexVec<LoopId, u32>,
    hoisting_candidates: Vec<VReg>,
    pending_segments: Vec<SegmentId>,
    hints: Hints,
}

/// The results of the last lookups in a value's live segments and uses.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    segment: Segment,
    segment_index: u32,
    use_index: u32,
}

/// A scan in progress.
struct Scan<'a, 'b> {
    assignment: &'a mut Assignment<'b>,
    function: &'b Function,
    target: &'b Target,
    config: &'a Config,
    hint_policy: &'a dyn HintPolicy,
    split_policy: &'a dyn SplitPolicy,
    state: &'a mut ScanState,
    /// The current block, its end, and its frequency plus [`SIZE_FREQUENCY`].
    block: BlockId,
    block_end: Point,
    frequency: f32,
    /// Whether the current block may use callee-saved registers without enlarging a shrink-wrapped frame.
    is_in_frame: bool,
    /// The current instruction.
    inst: InstId,
    /// The index of the first of the matrix's fixed writes that has not been processed.
    next_write_index: usize,
}

/// Scans the function of `assignment`, and assigns the resulting segments.
pub(crate) fn scan_function(
    assignment: &mut Assignment,
    config: &Config,
    hint_policy: &dyn HintPolicy,
    split_policy: &dyn SplitPolicy,
    state: &mut ScanState,
) -> Result<(), AllocError> {
    let analyses = assignment.analyses;
    state.calls.compute(analyses, assignment.matrix.call_insts());
    state.spill_costs.reset(analyses.function);
    state.callee_saved.reset(assignment, config);
    let ScanState { plan, calls, spill_costs, callee_saved, .. } = state;
    plan.compute(PlanContext { assignment, config, hint_policy, calls, spill_costs, callee_saved });
    // With a complete plan, few decisions depend on next uses.
    let max_index_count = if config.probable_uses && !plan.is_complete() { MAX_INDEX_COUNT } else { 0 };
    state.next_uses.compute(analyses, assignment.intervals, &state.calls, max_index_count);
    state.registers.reset(analyses.function, &state.next_uses.indices);
    state.cursors.clear();
    state.cursors.extend(analyses.function.vreg_classes().indices().map(|vreg| {
        let segment =
            assignment.intervals.segments(LiveIntervals::root(vreg)).first().copied().unwrap_or_default();
        Cursor { segment, ..Cursor::default() }
    }));
    reset_table(&mut state.rescan_counts, analyses.loops.loops().len(), 0);

    let mut scan = Scan {
        assignment,
        function: analyses.function,
        target: analyses.target,
        config,
        hint_policy,
        split_policy,
        state,
        block: BlockId::ENTRY,
        block_end: Point::default(),
        frequency: 1.0,
        is_in_frame: true,
        inst: InstId::default(),
        next_write_index: 0,
    };
    scan.scan_blocks()?;
    debug_assert!(analyses.function.blocks().indices().all(|block| state.registers.is_scanned(block)));
    assign_final_segments(assignment, &state.registers);
    Ok(())
}

#[inline(never)]
fn assign_final_segments(assignment: &mut Assignment, registers: &RegisterState) {
    assignment.clear_reservations();
    registers
        .iter_final_segments()
        .for_each(|each| assignment.assign_segment(each.vreg, each.segment, each.reg));
}

/// Moves `cursor` to the partition point of `is_before` in `items`, and returns the item there. The scan
/// mostly follows the layout, so that is usually the item at `cursor` or the next.
#[inline(always)]
fn seek_item<'a, T>(items: &'a [T], cursor: &mut u32, is_before: impl Fn(&T) -> bool) -> Option<&'a T> {
    let mut index = *cursor as usize;
    index += usize::from(items.get(index).is_some_and(&is_before));
    if items.get(index).is_some_and(&is_before) || items[..index].last().is_some_and(|item| !is_before(item))
    {
        index = find_partition_point(items, index, &is_before);
    }
    debug_assert_eq!(index, items.partition_point(&is_before));
    *cursor = index as u32;
    items.get(index)
}

/// As `partition_point`, by exponential search: logarithmic in the distance from `origin`.
#[inline(never)]
fn find_partition_point<T>(items: &[T], origin: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let mut radius = 4;
    loop {
        let (start, end) = (origin.saturating_sub(radius), items.len().min(origin + radius));
        if items[..start].last().is_none_or(&is_before) && !items.get(end).is_some_and(&is_before) {
            return start + items[start..end].partition_point(is_before);
        }
        radius *= 8;
    }
}

impl Scan<'_, '_> {
    fn scan_block(&mut self, id: BlockId) -> Result<(), AllocError> {
        let block = &self.function.blocks()[id];
        let is_layout_successor = id > BlockId::ENTRY && block.start() == self.block_end;
        (self.block, self.block_end, self.inst) = (id, block.end(), block.label());
        self.frequency = self.assignment.analyses.profile.block_frequency(id) + SIZE_FREQUENCY;
        self.is_in_frame = self.assignment.frame.covers_block(id);
        // A rescan discards the folds of the previous scan.
        if self.state.registers.is_scanned(id) {
            ids(block.insts.clone()).for_each(|inst| self.assignment.set_folded(inst, None));
        }
        self.enter_block(is_layout_successor);
        if self.assignment.frame.is_shrink_wrapped() {
            self.cross_frame_boundary();
        }
        if !is_layout_successor {
            self.next_write_index =
                self.assignment.matrix.fixed_writes().partition_point(|write| write.start < block.start());
        }
        while self.inst < block.last() {
            if self.scan_to_next_decision(block.insts.end).is_err() {
                self.assign_operands_exactly()?;
            }
        }
        debug_assert_eq!(self.inst, block.last());
        self.state.registers.record_exit(self.target, id, block.end());
        Ok(())
    }

    #[inline]
    fn get_interval(&self, vreg: VReg) -> &LiveInterval {
        &self.assignment.intervals[LiveIntervals::root(vreg)]
    }

    /// Returns the register that `vreg` had at the last loop header, or else its planned or first one.
    #[inline]
    fn get_preferred_reg(&self, vreg: VReg) -> Option<PReg> {
        self.assignment.map.preferred_reg(vreg)
    }

    /// Returns the first use of `vreg` at or after `inst` in the layout.
    #[inline]
    fn find_next_use(&mut self, vreg: VReg, inst: InstId) -> Option<Use> {
        let uses = self.assignment.intervals.uses(LiveIntervals::root(vreg));
        seek_item(uses, &mut self.state.cursors[vreg].use_index, |use_site| use_site.inst < inst).copied()
    }

    /// Returns the use of `vreg` by the current instruction.
    #[inline]
    fn find_current_use(&mut self, vreg: VReg) -> Option<Use> {
        self.find_next_use(vreg, self.inst).filter(|use_site| use_site.inst == self.inst)
    }

    /// Returns the live segment of `vreg` that contains `point`.
    #[inline(always)]
    fn find_live_segment(&mut self, vreg: VReg, point: Point) -> Option<Segment> {
        let Cursor { segment: cached, segment_index, .. } = &mut self.state.cursors[vreg];
        if point.raw().wrapping_sub(cached.start.raw()) >= cached.size() {
            let segments = self.assignment.intervals.segments(LiveIntervals::root(vreg));
            *cached = *seek_item(segments, segment_index, |segment| segment.end <= point)?;
            if point < cached.start {
                return None;
            }
        }
        Some(*cached)
    }

    /// Returns the end of the live segment of `vreg` that contains `point`, or `point` if there is none.
    #[inline]
    fn find_live_end(&mut self, vreg: VReg, point: Point) -> Point {
        self.find_live_segment(vreg, point).map_or(point, |live| live.end)
    }

    /// Returns how the current instruction uses `vreg`, and the probability of its next read after that.
    #[inline]
    fn analyze_next_use(&mut self, vreg: VReg) -> (UseFlags, NextUseProbability) {
        let current = self.find_current_use(vreg);
        let uses = self.assignment.intervals.uses(LiveIntervals::root(vreg));
        let next = uses.get(self.state.cursors[vreg].use_index as usize + usize::from(current.is_some()));
        let up_to = |end| NextUseProbability::from_distance(&self.state.calls, self.inst + 1..end);
        let probability = match (next, self.state.next_uses.indices.get(vreg)) {
            (Some(next), _) if next.block == self.block && !next.reads() => NextUseProbability::default(),
            (Some(next), _) if next.block == self.block => up_to(next.inst),
            (_, Some(index)) => up_to(self.block_end.inst()).then(self.state.next_uses.get_at_exit(
                self.function,
                self.block,
                index,
            )),
            (_, None) if self.config.probable_uses => {
                up_to(self.block_end.inst()).then(self.estimate_next_use(vreg))
            }
            (next, None) => up_to(next.map_or(self.function.end().inst(), |next| next.inst)),
        };
        (current.map_or(UseFlags::empty(), |use_site| use_site.flags), probability)
    }

    /// Estimates the probability of the next read of `vreg`, which the next-use analysis does not track.
    fn estimate_next_use(&mut self, vreg: VReg) -> NextUseProbability {
        let frequency = self.frequency;
        NextUseProbability::from_frequencies(self.get_value_costs(vreg), frequency)
    }

    /// Returns the probability of the next read of `vreg` from the entry of `block`.
    #[inline]
    fn get_next_use_at_entry(&mut self, vreg: VReg, block: BlockId) -> NextUseProbability {
        let Some(index) = self.state.next_uses.indices.get(vreg) else {
            let label = self.function.blocks()[block].label();
            let next = self.find_next_use(vreg, label);
            if self.config.probable_uses && next.is_none_or(|next| next.block != block) {
                return self.estimate_next_use(vreg);
            }
            let end = next.map_or(self.function.end().inst(), |next| next.inst);
            return NextUseProbability::from_distance(&self.state.calls, label..end);
        };
        self.state.next_uses.get_at_entry(block, index)
    }

    /// Returns the cost, per execution of the current block, of spilling `vreg` and reloading it later.
    #[inline]
    fn estimate_spill_cost(&mut self, vreg: VReg, is_dirty: bool) -> f32 {
        let frequency = self.frequency;
        self.get_value_costs(vreg).estimate_spill_cost(is_dirty, frequency)
    }

    #[inline]
    fn get_value_costs(&mut self, vreg: VReg) -> &mut ValueCosts {
        self.state.spill_costs.get_or_compute(self.assignment, &self.state.calls, vreg)
    }

    /// Must be called whenever the scan splits `vreg`, or is about to. Returns whether the value may still
    /// have a register across block boundaries.
    #[inline]
    fn consult_split_policy(&mut self, vreg: VReg) -> bool {
        self.state.registers.get_split_decision(vreg).unwrap_or_else(|| self.query_split_policy(vreg))
    }

    #[inline(never)]
    fn query_split_policy(&mut self, vreg: VReg) -> bool {
        let root = LiveIntervals::root(vreg);
        let is_allowed =
            self.split_policy.allows_region_split(self.assignment, root) || self.assignment.is_local(root);
        if !is_allowed {
            self.assignment.record_split_refusal(root);
        }
        self.state.registers.set_split_decision(vreg, is_allowed);
        is_allowed
    }

    #[inline(always)]
    fn begin_segment(&mut self, vreg: VReg, segment: Segment, reg: PReg, is_dirty: bool) {
        self.state.registers.begin_segment(self.target, AssignedSegment { vreg, segment, reg }, is_dirty);
    }

    /// Counts a decision about `assigned`, taken in favor of `other`. `reason` is called only if tracing is on.
    #[inline]
    fn record_decision(
        &mut self,
        decision: Decision,
        assigned: AssignedSegment,
        other: Option<VReg>,
        reason: impl FnOnce() -> String,
    ) {
        self.assignment.recorder.record(decision, |decision| Event {
            decision,
            vreg: assigned.vreg,
            span: assigned.segment.start..assigned.segment.end.min(self.block_end),
            reg: Some(assigned.reg),
            other,
            reason: reason(),
        });
    }
}
