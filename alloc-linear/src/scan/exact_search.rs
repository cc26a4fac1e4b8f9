//! The fallback for an instruction whose operands cannot be assigned one at a time.
//!
//! Every value is spilled before the instruction, and a backtracking search assigns all of its virtual
//! operands together: first with no folded operand, then with each foldable one in turn. If that fails too,
//! the instruction's constraints cannot be met.
//!
//! The search ignores cost, hints and the cost of callee-saved registers, and spills values that the
//! instruction does not use. It is needed only for heavily constrained instructions, such as inline assembly.

use alloc_core::intervals::{LiveIntervals, Segment, Use, UseFlags};
use alloc_core::{AllocError, AssignedSegment, Decision, OperandConstraint, VReg, solve_operand_constraints};
use smallvec::SmallVec;

use super::Scan;

impl Scan<'_, '_> {
    /// Restarts the current instruction, with only its operands in registers.
    #[cold]
    #[inline(never)]
    pub(super) fn assign_operands_exactly(&mut self) -> Result<(), AllocError> {
        let early = self.inst.early();
        self.state.registers.expire_segments(early);
        for index in 0..self.state.registers.active().len() {
            let id = self.state.registers.active()[index];
            self.state.registers.truncate_segment(self.target, id, early);
            self.consult_split_policy(self.state.registers[id].vreg);
        }
        self.assignment.set_folded(self.inst, None);
        self.next_write_index =
            self.assignment.matrix.fixed_writes().partition_point(|write| write.start.inst() <= self.inst);

        let mut uses = self.collect_current_uses();
        uses.retain(|(vreg, use_site)| {
            // At most one ordinary operand is folded, below. Stack map operands can all stay in their slots.
            use_site.flags.contains(UseFlags::FOLDABLE) && !self.assignment.is_stack_map_use(use_site)
                || !self.is_register_optional(*vreg, use_site)
        });
        let foldable =
            (0..uses.len()).filter(|&index| self.is_register_optional(uses[index].0, &uses[index].1));
        for folded_index in [None].into_iter().chain(foldable.map(Some)).collect::<Vec<_>>() {
            let mut register_uses = uses.clone();
            let folded = folded_index.map(|index| register_uses.remove(index));
            let mut constraints: Vec<OperandConstraint> =
                register_uses.iter().map(|(vreg, use_site)| self.make_constraint(*vreg, use_site)).collect();
            if solve_operand_constraints(self.target, &mut constraints) {
                folded.into_iter().for_each(|(vreg, use_site)| self.omit_register(vreg, &use_site));
                for (&(vreg, _), constraint) in register_uses.iter().zip(&constraints) {
                    self.apply_solution(vreg, constraint);
                }
                return Ok(());
            }
        }
        let vreg = uses.last().map_or(VReg::default(), |&(vreg, _)| vreg);
        let class = self.target.class(self.function.vreg_classes()[vreg]).name.clone();
        Err(AllocError::OutOfRegisters { inst: self.inst, vreg, class })
    }

    /// Returns the values that the current instruction reads or writes, sorted by the start of their use.
    fn collect_current_uses(&mut self) -> SmallVec<(VReg, Use), 8> {
        let vregs = self.function.operands(self.inst).iter().filter_map(|operand| operand.reg.as_virtual());
        let mut uses: SmallVec<_, 8> =
            vregs.filter_map(|vreg| Some((vreg, self.find_current_use(vreg)?))).collect();
        uses.sort_by_key(|(vreg, use_site)| (use_site.span().start, *vreg));
        uses.dedup_by_key(|(vreg, _)| *vreg);
        uses
    }

    fn make_constraint(&self, vreg: VReg, use_site: &Use) -> OperandConstraint {
        let (order, span) = (self.assignment.order(LiveIntervals::root(vreg)), use_site.span());
        let mut allowed = self.find_accepted_regs(vreg);
        if let Some(mask) = self.find_crossed_call_mask(use_site) {
            allowed &= order.preserved(mask);
        }
        let regs = allowed.iter().map(|index| order.reg(index));
        let candidates = regs.filter(|&reg| !self.has_fixed_interference(reg, span)).collect();
        OperandConstraint { span, candidates, chosen: None }
    }

    /// Begins the segment of `vreg` in the register that the search chose for `constraint`.
    fn apply_solution(&mut self, vreg: VReg, constraint: &OperandConstraint) {
        let (reg, span) = (constraint.chosen.expect("a solved constraint has a register"), constraint.span);
        // The register of an operand that is only read may be clobbered at the late point.
        let is_written = span.end > self.inst.late();
        let end = if is_written { self.find_live_end(vreg, span.start) } else { span.end };
        let segment = Segment { end, ..span };
        self.state.registers.mark_inflated(vreg);
        self.state.callee_saved.mark_used(self.target, reg);
        self.begin_segment(vreg, segment, reg, true);
        self.record_decision(
            Decision::InstructionSplit,
            AssignedSegment { vreg, segment, reg },
            None,
            || "the operand constraints needed an exact search".into(),
        );
    }
}
