//! Plans a register for the whole live range of each value that is live across calls or blocks.
//!
//! The scan meets values in program order, so on its own it gives the best registers to the earliest values,
//! and it gives one value different registers on different paths. The plan is priority-based binpacking without
//! eviction or splitting. It reserves each value's register in the matrix, and the scan follows it where it can.
//!
//! 1. If paths that need no stack frame are frequent, the frame is shrink-wrapped, which lowers the cost of a
//!    callee-saved register.
//! 2. The values that are live across calls are packed into call-preserved registers. A register is accepted
//!    if its values together repay its save and restore.
//! 3. The other values that are live across blocks are packed into the registers that remain, those that are
//!    copied to or from a physical register first. If these are the first to need a callee-saved register,
//!    the frame is shrink-wrapped around the loops.
//!
//! Benefits are estimates from read and call frequencies, without regard to their order. The plan ignores the
//! registers that block-local values need, so the scan may still evict a planned value.

use alloc_core::intervals::LiveIntervals;
use alloc_core::matrix::Footprint;
use alloc_core::policy::{HintPolicy, Hints};
use alloc_core::target::SaveSet;
use alloc_core::{
    Analyses, Assignment, BlockId, Decision, IntervalId, OrderIndex, PReg, RegSet, VReg, reset_table,
};
use oxc_index::IndexVec;

use crate::call_index::CallIndex;
use crate::callee_saved::CalleeSavedBudget;
use crate::code_size::SIZE_FREQUENCY;
use crate::config::Config;
use crate::spill_costs::{SpillCostTable, ValueCosts};

/// The fraction of its cost that a callee-saved register is charged in a function that has values across calls.
/// One that nearly breaks even avoids many cold spills, which take compile time and code size.
const SAVE_COST_FRACTION: f32 = 0.5;

/// A value whose benefit from a call-preserved register is no greater is not a candidate for one.
const MIN_BENEFIT: f32 = 0.05;

/// The fraction of a value's spill cost that counts towards a callee-saved register if it crosses no call. The
/// scan would avoid most of that cost by splitting.
const UNSPLIT_COST_FRACTION: f32 = 0.1;

/// Added to the size of a live range in points, so that short ranges are ordered by their spill cost.
const SIZE_BIAS: f32 = 50.0;

/// Shrink-wrapping adds copies, so it must reduce the cost of a callee-saved register below this fraction.
const MAX_WRAPPED_COST_FRACTION: f32 = 0.8;

/// A value that may be planned.
#[derive(Clone, Copy, Debug)]
struct Candidate {
    vreg: VReg,
    /// The spill cost that a register avoids.
    benefit: f32,
    /// Candidates are planned by decreasing tier, and within a tier by decreasing density.
    tier: u8,
    density: f32,
}

impl Candidate {
    fn get_root(&self) -> IntervalId {
        LiveIntervals::root(self.vreg)
    }

    /// An integer with the reverse order of `(tier, density, Reverse(vreg))`. The density is not negative.
    fn get_sort_key(&self) -> u64 {
        let priority = u32::from(self.tier) << 30 | self.density.to_bits() >> 1;
        u64::from(!priority) << u32::BITS | u64::from(self.vreg.raw())
    }
}

/// The planned register of each value. Its buffers are reused for the next function.
#[derive(Default)]
pub(crate) struct RegisterPlan {
    regs: IndexVec<VReg, Option<PReg>>,
    is_complete: bool,
    across_calls: Vec<Candidate>,
    across_blocks: Vec<Candidate>,
    /// For each callee-saved register of the target, the total benefit of the candidates packed into it.
    register_benefits: Vec<f32>,
    footprint: Footprint,
    hints: Hints,
}

/// What planning reads and updates, besides the plan.
pub(crate) struct PlanContext<'a, 'b> {
    pub assignment: &'a mut Assignment<'b>,
    pub config: &'a Config,
    pub hint_policy: &'a dyn HintPolicy,
    pub calls: &'a CallIndex,
    pub spill_costs: &'a mut SpillCostTable,
    pub callee_saved: &'a mut CalleeSavedBudget,
}

impl RegisterPlan {
    /// Plans the function. Each planned register also becomes its value's preferred register.
    pub fn compute(&mut self, mut context: PlanContext) {
        reset_table(&mut self.regs, context.assignment.analyses.function.vreg_classes().len(), None);
        self.is_complete = true;
        self.collect_candidates(&mut context);
        if !self.across_calls.is_empty() {
            place_frame(&mut context, |_| false);
            context.callee_saved.save_cost =
                SAVE_COST_FRACTION * context.assignment.frame.compute_save_cost(context.assignment.analyses);
            self.pack_across_calls(&mut context);
            self.accept_profitable_registers(&mut context);
        }
        self.pack_across_blocks(&mut context);
    }

    #[inline]
    pub fn get_reg(&self, vreg: VReg) -> Option<PReg> {
        self.regs[vreg]
    }

    /// Whether every value that is live across a block boundary or a call has a planned register.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn collect_candidates(&mut self, context: &mut PlanContext) {
        let (assignment, calls) = (&*context.assignment, context.calls);
        let intervals = &*assignment.intervals;
        self.across_calls.clear();
        self.across_blocks.clear();
        for root in intervals.roots() {
            let is_local = assignment.is_local(root);
            if is_local && calls.sum_crossed_frequency(intervals.span(root)) == 0.0 {
                continue;
            }
            let (interval, vreg) = (&intervals[root], intervals[root].vreg);
            let costs = *context.spill_costs.get_or_compute(assignment, calls, vreg);
            if costs.call_frequency > 0.0 {
                let benefit = estimate_cost_around_calls(costs);
                if benefit > MIN_BENEFIT {
                    let density = benefit / costs.call_frequency.sqrt();
                    self.across_calls.push(Candidate { vreg, benefit, tier: 0, density });
                } else {
                    self.is_complete = false;
                }
            } else if !context.config.plan_globals {
                self.is_complete = false;
            } else if !is_local {
                let benefit = costs.reload * costs.read_frequency + costs.store * costs.write_frequency;
                let affinities = intervals.affinities(root).iter().filter(|_| context.config.hints);
                let copy_cost: f32 = affinities
                    .map(|affinity| affinity.cost + f32::from(affinity.is_fixed()) * SIZE_FREQUENCY / 5.0)
                    .sum();
                let is_constrained = interval.allowed.len() * 2 < assignment.order(root).all.len();
                let tier = u8::from(is_constrained) << 1 | u8::from(copy_cost > 0.0);
                let density =
                    if copy_cost > 0.0 { copy_cost } else { benefit / (interval.size as f32 + SIZE_BIAS) };
                self.across_blocks.push(Candidate { vreg, benefit, tier, density });
            }
        }
        self.across_calls.sort_unstable_by_key(Candidate::get_sort_key);
        self.across_blocks.sort_unstable_by_key(Candidate::get_sort_key);
    }

    /// Loads the footprint and the hints of `root`.
    #[inline]
    fn load_value(&mut self, context: &PlanContext, root: IntervalId) {
        self.footprint.load(context.assignment.intervals, root);
        if context.config.hints {
            self.hints.load(context.hint_policy, context.assignment, root);
        } else {
            self.hints.clear(RegSet::ALL);
        }
    }

    /// Returns the register of `allowed` that is free for the loaded value and has the best hint, or else the
    /// first that is free.
    #[inline]
    fn find_free_index(&self, assignment: &Assignment, mut allowed: RegSet) -> Option<OrderIndex> {
        if allowed.intersects(self.hints.allowed()) {
            allowed &= self.hints.allowed();
        }
        let mut hinted = self.hints.list().iter().map(|hint| allowed & RegSet::single(hint.rank));
        hinted
            .find_map(|regs| assignment.first_free(&self.footprint, regs))
            .or_else(|| assignment.first_free(&self.footprint, allowed))
    }

    /// Plans the register at `index` of its allocation order for the loaded value.
    #[inline]
    fn reserve_index(&mut self, context: &mut PlanContext, index: OrderIndex) -> PReg {
        let (assignment, root) = (&mut *context.assignment, self.footprint.interval());
        let (vreg, reg) = (assignment.intervals[root].vreg, assignment.order(root).reg(index));
        assignment.reserve_footprint(&self.footprint, reg);
        if !context.config.holes {
            assignment.reserve_register(assignment.intervals.span(root), reg);
        }
        assignment.set_preferred_reg(vreg, Some(reg));
        self.regs[vreg] = Some(reg);
        reg
    }

    fn pack_across_calls(&mut self, context: &mut PlanContext) {
        let target = context.assignment.analyses.target;
        self.register_benefits.clear();
        self.register_benefits.resize(target.spec().callee_saved.len(), 0.0);
        for position in 0..self.across_calls.len() {
            let (candidate, assignment) = (self.across_calls[position], &*context.assignment);
            let root = candidate.get_root();
            self.load_value(context, root);
            let mut allowed = assignment.usable(&self.footprint);
            // If calls preserve no register of the value's class, it can be inflated to a wider class.
            if allowed.is_empty() && assignment.find_trivial_remat_def(candidate.vreg).is_none() {
                allowed = assignment.matrix.find_call_preserved(&self.footprint, assignment.order(root));
            }
            let Some(index) = self.find_free_index(assignment, allowed) else { continue };
            // Between a def and a read with no call, a caller-saved register would coalesce the best hint's copies.
            let costs = context.spill_costs.get_or_compute(assignment, context.calls, candidate.vreg);
            let call_free_fraction = (1.0 - costs.call_frequency / costs.write_frequency).max(0.0);
            let lost_gain = self.hints.list().first().map_or(0.0, |best| best.gain - self.hints.gain(index));
            let benefit = candidate.benefit - lost_gain * call_free_fraction;
            if benefit > 0.0 {
                let saves = target.saves(self.reserve_index(context, index));
                saves.iter().for_each(|save| self.register_benefits[save] += benefit / saves.len() as f32);
            }
        }
    }

    /// Marks the registers that repay their saves as used, and removes the others from the plan.
    fn accept_profitable_registers(&mut self, context: &mut PlanContext) {
        let (assignment, budget) = (&mut *context.assignment, &mut *context.callee_saved);
        let target = assignment.analyses.target;
        for candidate in &self.across_calls {
            let Some(reg) = self.regs[candidate.vreg] else {
                self.is_complete = false;
                continue;
            };
            let new_saves: SaveSet = budget.find_new_saves(target, reg);
            let benefit: f32 = new_saves.iter().map(|save| self.register_benefits[save]).sum();
            let cost = budget.save_cost * new_saves.len() as f32;
            if benefit < cost {
                (self.regs[candidate.vreg], self.is_complete) = (None, false);
                assignment.set_preferred_reg(candidate.vreg, None);
            } else if !new_saves.is_empty() {
                budget.mark_used(target, reg);
                assignment.record(Decision::CalleeSavedFirstUse, candidate.get_root(), || {
                    format!("avoids a spill cost of {benefit:.2} around calls, and costs {cost:.2}")
                });
            }
        }
    }

    fn pack_across_blocks(&mut self, context: &mut PlanContext) {
        let Analyses { target, loops, .. } = context.assignment.analyses;
        let mut is_frame_placed = !self.across_calls.is_empty();
        for position in 0..self.across_blocks.len() {
            let candidate = self.across_blocks[position];
            let root = candidate.get_root();
            self.load_value(context, root);
            let interval = &context.assignment.intervals[root];
            let (allowed, zero_cost) =
                (interval.allowed, context.callee_saved.get_zero_cost_regs(target, interval.class));
            if let Some(index) = self.find_free_index(context.assignment, allowed & zero_cost) {
                self.reserve_index(context, index);
            } else if candidate.benefit * UNSPLIT_COST_FRACTION > context.callee_saved.save_cost
                && let Some(index) = self.find_free_index(context.assignment, allowed & !zero_cost)
            {
                if !std::mem::replace(&mut is_frame_placed, true) {
                    place_frame(context, |block| loops.depth(block) > 0);
                }
                let reg = self.reserve_index(context, index);
                context.callee_saved.mark_used(target, reg);
                context.assignment.record(Decision::CalleeSavedFirstUse, root, || {
                    format!("no other register is free, and its spill cost is {:.2}", candidate.benefit)
                });
            } else {
                self.is_complete = false;
            }
        }
    }
}

/// Shrink-wraps the frame around the blocks that use it and those that satisfy `needs_frame`, if that is
/// profitable.
fn place_frame(
    PlanContext { assignment, config, .. }: &mut PlanContext,
    needs_frame: impl Fn(BlockId) -> bool,
) {
    if config.shrink_wrap && config.split {
        assignment.frame.try_shrink_wrap(assignment.analyses, MAX_WRAPPED_COST_FRACTION, needs_frame);
    }
}

/// Estimates the spill code that a value needs if calls clobber its register.
fn estimate_cost_around_calls(costs: ValueCosts) -> f32 {
    let ValueCosts { reload, store, read_frequency, write_frequency, call_frequency } = costs;
    // The reads that are the first after a call, if reads and calls came in random order.
    let reload_frequency = read_frequency * (call_frequency / (read_frequency + call_frequency));
    // A rematerialized value needs no store, and its def may become dead.
    let def_cost = if store > 0.0 {
        store * write_frequency.min(call_frequency)
    } else {
        -reload * write_frequency / 2.0
    };
    reload * reload_frequency + def_cost
}
