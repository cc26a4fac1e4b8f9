//! The spiller, and the rematerialization queries that allocators and the rewriter share.
//!
//! Spilling an interval inserts no code. It only determines which uses still need a register, because that
//! affects the remaining allocation. Each use is folded into a memory operand, is a def that will be
//! deleted, or gets a *minimal* interval that covers its one instruction and must be assigned. The
//! rewriter later derives the stores, reloads and rematerializations from the finished assignment.
//!
//! An instruction folds at most one virtual register, unless it is a stack map. Only a virtual register
//! with a single def can be rematerialized.

use std::ops::Range;

use crate::analysis::intervals::{IntervalId, LiveIntervals, Use, UseFlags, covers};
use crate::ir::{InstFlags, InstId, InstKind, Operand, Point, VReg};
use crate::regalloc::{Assignment, Decision};
use crate::target::SubRegIdx;

/// The most instructions that rematerialize one constant.
const MAX_CHAIN_LENGTH: u32 = 4;

impl Assignment<'_> {
    /// The single def of `vreg`, if it can be rematerialized anywhere. It then has no virtual register inputs or, with
    /// [`remat_with_operands`](crate::SpillOptions::remat_with_operands), ends a *chain*: its one input is such a
    /// value too, and can be built in the same register, as with RISC-V's `lui` and `addi`.
    #[inline]
    pub fn find_trivial_remat_def(&self, vreg: VReg) -> Option<InstId> {
        self.find_chain_end(vreg, MAX_CHAIN_LENGTH)
    }

    /// As [`Self::find_trivial_remat_def`], for a chain of at most `max_length` instructions.
    #[inline]
    fn find_chain_end(&self, vreg: VReg, max_length: u32) -> Option<InstId> {
        let def = self
            .intervals
            .get_unique_def(vreg)
            .filter(|&def| self.analyses.function.insts()[def].remat.is_some())?;
        match self.iter_remat_inputs(def).next() {
            None => Some(def),
            Some(input) => {
                (max_length > 1 && self.can_extend_chain(input, def, max_length - 1)).then_some(def)
            }
        }
    }

    /// Whether `def` reads only `input`, which a chain of at most `max_length` instructions can build in its result's
    /// register.
    fn can_extend_chain(&self, input: VReg, def: InstId, max_length: u32) -> bool {
        let (function, target) = (self.analyses.function, self.analyses.target);
        let Some(input_def) = self.find_chain_end(input, max_length) else { return false };
        let result_class = function.operands(def)[0].class;
        let accepts_result = |operand: &Operand| {
            (operand.is_def() || operand.is_read())
                && operand.sub == SubRegIdx::WHOLE
                && target.widest_class(operand.class) == target.widest_class(result_class)
                && target.order(operand.class).within_widest.covers(target.order(result_class).within_widest)
        };
        let virtual_operands =
            function.operands(def).iter().filter(|operand| operand.reg.as_virtual().is_some());
        self.spill_options.remat_with_operands
            && self.iter_remat_inputs(def).all(|other| other == input)
            && virtual_operands.chain(&function.operands(input_def)[..1]).all(accepts_result)
            && self.intervals.span(LiveIntervals::root(input)).start > Point::new(0)
    }

    /// The def of the input of `def`, which must be from [`Self::find_trivial_remat_def`] or from this method.
    #[inline]
    pub(crate) fn find_previous_in_chain(&self, def: InstId) -> Option<(VReg, InstId)> {
        let input = self.iter_remat_inputs(def).next()?;
        Some((input, self.intervals.get_unique_def(input).expect("each value of a chain has one def")))
    }

    /// The cost of rematerializing the chain that ends with `def`.
    #[inline]
    fn compute_chain_cost(&self, def: InstId) -> f32 {
        let (function, costs) = (self.analyses.function, self.analyses.target.costs());
        let chain = std::iter::successors(Some(def), |&def| Some(self.find_previous_in_chain(def)?.1));
        chain.map(|def| costs.remat(function.insts()[def].remat.expect("the def is rematerializable"))).sum()
    }

    /// The virtual registers that the rematerializable instruction `def` reads.
    #[inline]
    pub fn iter_remat_inputs(&self, def: InstId) -> impl Iterator<Item = VReg> {
        self.analyses.function.operands(def)[1..].iter().filter_map(|operand| operand.reg.as_virtual())
    }

    /// The single def of `vreg`, if it has inputs that are not constant and, where those are available,
    /// rematerializing it costs less than a reload.
    #[inline]
    pub fn find_remat_def_with_operands(&self, vreg: VReg) -> Option<InstId> {
        let (function, costs) = (self.analyses.function, self.analyses.target.costs());
        let is_enabled = self.spill_options.remat && self.spill_options.remat_with_operands;
        let def = is_enabled.then(|| self.intervals.get_unique_def(vreg))??;
        let is_cheaper = costs.remat(function.insts()[def].remat?) < costs.reload;
        // A single def of a register that is not live into the entry block dominates its uses. If that holds
        // for `vreg` and its inputs, no input can be redefined while `vreg` is live.
        let has_dominating_def = |input| {
            self.intervals.get_unique_def(input).is_some()
                && self.intervals.span(LiveIntervals::root(input)).start > Point::new(0)
        };
        (is_cheaper
            && self.find_trivial_remat_def(vreg).is_none()
            && has_dominating_def(vreg)
            && self.iter_remat_inputs(def).all(has_dominating_def))
        .then_some(def)
    }

    /// The cost of the def from [`Self::find_remat_def_with_operands`], if its inputs are live at every read
    /// of interval `id`. This is an estimate, because the inputs may still be spilled.
    pub fn estimate_remat_cost(&self, id: IntervalId) -> Option<f32> {
        let def = self.find_remat_def_with_operands(self.intervals[id].vreg)?;
        let is_live_at_reads = |input| {
            let segments = self.intervals.segments(LiveIntervals::root(input));
            self.intervals.uses(id).iter().all(|site| !site.reads() || covers(segments, site.inst.early()))
        };
        let cost = self.analyses.target.costs().remat(self.analyses.function.insts()[def].remat?);
        self.iter_remat_inputs(def).all(is_live_at_reads).then_some(cost)
    }

    /// The def that replaces every reload of `vreg`, so that it needs no spill slot, and the cost of one
    /// execution of that def.
    #[inline]
    pub fn find_remat(&self, vreg: VReg) -> Option<(InstId, f32)> {
        let def = self.find_trivial_remat_def(vreg).filter(|_| self.spill_options.remat)?;
        let cost = self.compute_chain_cost(def);
        (cost <= self.analyses.target.costs().reload || !self.is_reloaded_constant(vreg))
            .then_some((def, cost))
    }

    /// Whether reloading the constant at its most frequent use repays materializing and storing it at its
    /// def. That takes a use that is more frequent than the def, so a stack guard is never spilled.
    #[inline(never)]
    fn is_reloaded_constant(&self, vreg: VReg) -> bool {
        let (function, costs) = (self.analyses.function, self.analyses.target.costs());
        let compare_costs = |vreg: VReg| {
            self.find_trivial_remat_def(vreg).is_some_and(|def| {
                let cost = self.compute_chain_cost(def);
                let reads = self.intervals.uses(LiveIntervals::root(vreg)).iter().filter(|site| site.reads());
                let read_frequency = reads.map(|site| site.frequency).fold(0.0, f32::max);
                let def_frequency = self.analyses.profile.block_frequency(function.block_of(def));
                read_frequency * (cost - costs.reload) > def_frequency * (cost + costs.spill)
            })
        };
        self.reloaded_constants.get_or_init(|| function.vreg_classes().indices().map(compare_costs).collect())
            [vreg]
    }

    /// Whether `site` can be folded regardless of the other operands of its instruction. That holds
    /// even with folding off, since a stack map may have more operands than there are registers.
    #[inline]
    pub fn is_stack_map_use(&self, site: &Use) -> bool {
        site.flags.contains(UseFlags::FOLDABLE)
            && self.analyses.function.insts()[site.inst].flags.contains(InstFlags::STACK_MAP)
    }

    /// Whether `site` needs no register if `vreg` is spilled: it is folded, or is a def that is deleted.
    /// `remat` is the def from [`Self::find_remat`].
    #[inline]
    pub fn needs_no_register(&self, vreg: VReg, remat: Option<InstId>, site: &Use) -> bool {
        let can_fold = || {
            site.flags.contains(UseFlags::FOLDABLE)
                && self.spill_options.fold
                && self.map.folded(site.inst).is_none_or(|folded| folded == vreg)
        };
        match remat {
            Some(def) => site.inst == def || can_fold() && self.can_replace_copy(site.inst, def),
            None => {
                site.flags.contains(UseFlags::UNDEFINES) && !site.reads()
                    || can_fold()
                    || self.is_stack_map_use(site)
            }
        }
    }

    /// Whether `copy` can be replaced by `def`, whichever register its destination is assigned.
    fn can_replace_copy(&self, copy: InstId, def: InstId) -> bool {
        let (function, target) = (self.analyses.function, self.analyses.target);
        let [to, from] = function.operands(copy) else { return false };
        if function.insts()[copy].kind != InstKind::Copy
            || to.sub != SubRegIdx::WHOLE
            || from.sub != SubRegIdx::WHOLE
            || self.iter_remat_inputs(def).next().is_some()
        {
            return false;
        }
        let class = function.operands(def)[0].class;
        match to.reg.as_physical() {
            Some(reg) => target.order(class).contains(reg),
            None => {
                target.widest_class(class) == target.widest_class(to.class)
                    && target.order(class).within_widest.covers(target.order(to.class).within_widest)
            }
        }
    }

    /// Spills interval `id`, which must have no register. Returns the minimal intervals of the uses that
    /// still need a register: the allocator must assign each of them. `cause` is the reason in the trace.
    pub fn spill(&mut self, id: IntervalId, cause: &str) -> Range<IntervalId> {
        assert!(self.map.reg(id).is_none(), "cannot spill {id}: it has a register");
        let (first, vreg) = (self.intervals.next_id(), self.intervals[id].vreg);
        let remat = self.find_remat(vreg).map(|(def, _)| def);
        let outcome = if remat.is_some() { "rematerialized at its uses" } else { "spilled to a stack slot" };
        self.record(Decision::Spilled, id, || format!("{outcome}: {cause}"));
        for index in 0..self.intervals.uses(id).len() {
            let site = self.intervals.uses(id)[index];
            if !self.needs_no_register(vreg, remat, &site) {
                self.intervals.add_minimal(self.analyses.function, id, index);
            } else if Some(site.inst) != remat && !site.flags.contains(UseFlags::UNDEFINES) {
                self.map.set_folded(site.inst, Some(vreg));
            }
        }
        first..self.intervals.next_id()
    }
}
