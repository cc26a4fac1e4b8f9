//! Selects among the free registers.
//!
//! A register that is free now may be clobbered soon, may be reserved for a planned value, or may not be the one
//! that coalesces a copy. At the first def of a value that has no plan, the hint policy is tried first. The
//! register chosen there becomes the value's preferred register, which later segments try first, so that blocks
//! tend to agree on their edges. Failing that, the choice is the first register in allocation order with no
//! fixed interference or reservation ahead, or else the one whose fixed interference starts last.
//!
//! The lookahead is [`LOOKAHEAD_POINTS`] in layout order, and does not see call clobbers: those are the concern
//! of [`crate::plan`].

use alloc_core::intervals::{LiveInterval, LiveIntervals, Segment};
use alloc_core::policy::Hint;
use alloc_core::target::AllocationOrder;
use alloc_core::{InstKind, OrderIndex, PReg, Point, RegSet, VReg};

use super::Scan;

/// The number of points, two per instruction, in which fixed interference is looked for.
const LOOKAHEAD_POINTS: u32 = 64;

/// Returns the first [`LOOKAHEAD_POINTS`] of `segment`.
#[inline(always)]
fn limit_to_lookahead(segment: Segment) -> Segment {
    let end = Point::from_raw_unchecked(segment.start.raw() + segment.size().min(LOOKAHEAD_POINTS));
    Segment { end, ..segment }
}

/// A value's request for a register at the current instruction.
#[derive(Clone, Copy)]
pub(super) struct RegisterRequest<'b> {
    pub vreg: VReg,
    pub order: &'b AllocationOrder,
    pub allowed: RegSet,
    /// The registers that need no additional save, and do not enlarge a shrink-wrapped frame.
    pub zero_cost: RegSet,
    /// The points of the current instruction at which the value must have the register.
    pub required: Segment,
    /// The end of the value's live segment, up to which it would keep the register.
    pub live_end: Point,
}

impl RegisterRequest<'_> {
    /// The points at which the value would have the register.
    #[inline]
    pub fn segment(&self) -> Segment {
        Segment { start: self.required.start, end: self.live_end }
    }

    /// Whether only callee-saved registers are allowed.
    #[inline]
    pub fn is_for_callee_saved(&self) -> bool {
        self.order.callee_saved.covers(self.allowed)
    }

    #[inline]
    pub fn restrict_to(self, regs: RegSet) -> Self {
        Self { allowed: self.allowed & regs, ..self }
    }
}

impl<'b> Scan<'_, 'b> {
    #[inline]
    pub(super) fn make_request(&mut self, vreg: VReg, required: Segment) -> RegisterRequest<'b> {
        let live_end = self.find_live_end(vreg, required.start);
        self.make_request_until(vreg, required, live_end)
    }

    #[inline(always)]
    pub(super) fn make_request_until(
        &mut self,
        vreg: VReg,
        required: Segment,
        live_end: Point,
    ) -> RegisterRequest<'b> {
        debug_assert_eq!(required.start.inst(), self.inst);
        debug_assert!(required.start < live_end, "{vreg} is not live at {:?}", required.start);
        let LiveInterval { class, allowed, .. } = *self.get_interval(vreg);
        let order = self.target.order(class);
        let zero_cost = if self.is_in_frame {
            self.state.callee_saved.get_zero_cost_regs(self.target, class)
        } else {
            order.all & !order.callee_saved
        };
        RegisterRequest { vreg, order, allowed, zero_cost, required, live_end }
    }

    /// Whether `reg` overlaps a live physical register in the first [`LOOKAHEAD_POINTS`] of `segment`.
    #[inline]
    pub(super) fn has_fixed_interference(&self, reg: PReg, segment: Segment) -> bool {
        self.assignment.matrix.find_first_fixed_point(self.target, reg, limit_to_lookahead(segment)).is_some()
    }

    /// Whether the register at `index` is allowed, needs no save, is free now and has no fixed interference ahead.
    #[inline]
    fn is_available(&self, request: &RegisterRequest, index: OrderIndex) -> bool {
        let reg = request.order.reg(index);
        (request.allowed & request.zero_cost).has(index)
            && self.state.registers.is_free(self.target, reg, request.required.start)
            && !self.has_fixed_interference(reg, request.segment())
    }

    fn find_available_preferred_reg(&self, request: &RegisterRequest) -> Option<PReg> {
        self.get_preferred_reg(request.vreg)
            .filter(|&reg| request.order.rank(reg).is_some_and(|index| self.is_available(request, index)))
    }

    /// Selects a free register for a value that is reloaded or moved.
    pub(super) fn select_free_reg(&mut self, request: &RegisterRequest) -> Option<PReg> {
        self.find_available_preferred_reg(request).or_else(|| self.find_first_free(request))
    }

    /// Selects a free register for a def of the current instruction.
    #[inline]
    pub(super) fn select_free_reg_for_def(&mut self, request: &RegisterRequest) -> Option<PReg> {
        if self.get_preferred_reg(request.vreg).is_none() {
            return self.select_first_reg(request);
        }
        let find_source =
            || self.find_copy_source(request).filter(|&index| self.is_available(request, index));
        self.find_available_preferred_reg(request)
            .or_else(|| Some(request.order.reg(find_source()?)))
            .or_else(|| self.find_first_free(request))
    }

    /// If the current instruction is a copy, returns the register for its def that coalesces it.
    fn find_copy_source(&self, request: &RegisterRequest) -> Option<OrderIndex> {
        let [def, source] = self.function.operands(self.inst) else { return None };
        if self.function.insts()[self.inst].kind != InstKind::Copy || !self.config.hints {
            return None;
        }
        let source_reg = match source.reg.as_virtual() {
            Some(vreg) => {
                self.state.registers[self.state.registers.find_segment(vreg, self.inst.early())?].reg
            }
            None => source.reg.as_physical()?,
        };
        let copied_reg = self.target.sub_reg(source_reg, source.sub)?;
        request.order.rank(self.target.super_reg(
            copied_reg,
            def.sub,
            self.get_interval(request.vreg).class,
        )?)
    }

    /// Selects a free register for a value that has no preferred register yet.
    #[inline]
    fn select_first_reg(&mut self, request: &RegisterRequest) -> Option<PReg> {
        let (mut request, mut hint) = (*request, None);
        if self.config.hints {
            self.load_hints(request.vreg);
            if request.allowed.intersects(self.state.hints.allowed()) {
                request = request.restrict_to(self.state.hints.allowed());
            }
            hint = self.state.hints.list().iter().find(|hint| self.should_follow_hint(&request, hint));
        }
        let reg = match hint {
            Some(hint) => request.order.reg(hint.rank),
            None => self.select_unreserved_reg(&request)?,
        };
        if !self.config.holes {
            let span = self.assignment.intervals.span(LiveIntervals::root(request.vreg));
            self.assignment.reserve_register(span, reg);
        }
        Some(reg)
    }

    /// Whether the hinted register is free, and either stays so or is next written in a block so cold that
    /// moving the value away and back there costs less than the hint gains.
    #[inline]
    fn should_follow_hint(&self, request: &RegisterRequest, hint: &Hint) -> bool {
        let (reg, lookahead) = (request.order.reg(hint.rank), limit_to_lookahead(request.segment()));
        // An argument in a callee-saved register needs no save as long as that register is never written.
        let is_never_written = || {
            self.is_in_frame
                && self.assignment.intervals.get_unique_def(request.vreg).is_some()
                && self.find_copy_source(request) == Some(hint.rank)
        };
        if !request.allowed.has(hint.rank)
            || !(request.zero_cost.has(hint.rank) || is_never_written())
            || !self.state.registers.is_free(self.target, reg, request.required.start)
        {
            return false;
        }
        let (matrix, costs) = (&*self.assignment.matrix, self.target.costs());
        matrix.is_free_in(self.target, reg, lookahead)
            || matrix.find_first_fixed_point(self.target, reg, lookahead).is_some_and(|point| {
                let block = self.function.block_of(point.inst());
                let frequency = self.assignment.analyses.profile.block_frequency(block);
                block != self.block && frequency * 2.0 * costs.copy < hint.gain
            })
    }

    /// Selects a free register. Taking one that is reserved displaces a planned value, which costs a copy and
    /// so counts towards another callee-saved register.
    #[inline]
    fn select_unreserved_reg(&mut self, request: &RegisterRequest) -> Option<PReg> {
        let (reg, is_unoccupied) = self.find_least_occupied(request)?;
        let displacement_cost = self.target.costs().copy;
        let unused =
            if is_unoccupied { None } else { self.try_unused_callee_saved(request, displacement_cost) };
        unused.or(Some(reg))
    }

    /// Queries the hint policy for `vreg`. The policy sees other values in their preferred registers, except
    /// that it sees the source of the current instruction, if that is a copy, in its current register.
    #[inline]
    fn load_hints(&mut self, vreg: VReg) {
        let source = match self.function.operands(self.inst) {
            [_, source] if self.function.insts()[self.inst].kind == InstKind::Copy => source.reg.as_virtual(),
            _ => None,
        };
        let overridden = source.and_then(|source| {
            let current =
                self.state.registers[self.state.registers.find_segment(source, self.inst.early())?].reg;
            let preferred = self.get_preferred_reg(source);
            (preferred != Some(current)).then(|| {
                self.assignment.set_preferred_reg(source, Some(current));
                (source, preferred)
            })
        });
        self.state.hints.load(self.hint_policy, self.assignment, LiveIntervals::root(vreg));
        if let Some((source, preferred)) = overridden {
            self.assignment.set_preferred_reg(source, preferred);
        }
    }

    #[inline]
    fn find_first_free(&self, request: &RegisterRequest) -> Option<PReg> {
        self.find_least_occupied(request).map(|(reg, _)| reg)
    }

    /// Returns the first free register that is unoccupied throughout the lookahead, or else the one whose
    /// fixed interference starts last, if that is after the required points. The flag tells which.
    #[inline]
    fn find_least_occupied(&self, request: &RegisterRequest) -> Option<(PReg, bool)> {
        let (matrix, lookahead) = (&*self.assignment.matrix, limit_to_lookahead(request.segment()));
        let (mut best, mut max_distance) = (None, request.required.size() - 1);
        for index in (request.allowed & request.zero_cost).iter() {
            let reg = request.order.reg(index);
            if !self.state.registers.is_free(self.target, reg, request.required.start) {
                continue;
            }
            if matrix.is_free_in(self.target, reg, lookahead) {
                return Some((reg, true));
            }
            // If a free register is reserved already, its planned value has lost it, and may not come back.
            let is_stale = !matrix.is_free_at(self.target, reg, lookahead.start);
            let distance = matrix
                .find_first_fixed_point(self.target, reg, lookahead)
                .map_or(LOOKAHEAD_POINTS + u32::from(is_stale), |point| point.raw() - lookahead.start.raw());
            if distance > max_distance {
                (best, max_distance) = (Some((reg, false)), distance);
            }
        }
        best
    }
}
