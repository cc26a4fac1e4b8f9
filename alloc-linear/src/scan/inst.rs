//! Scans the instructions of a block.
//!
//! Most instructions need no decision: their operands are in registers, and they clobber no value. The scan
//! runs over the function's flat operand array until it reaches an operand without a register, a call, or a
//! write to an occupied physical register. It handles that instruction in three stages: reads are reloaded or
//! folded, values in clobbered registers are moved or spilled, and defs get registers. A reloaded value keeps
//! its register after the read, which is its second chance.
//!
//! Operands are assigned one at a time, so an early one can take the only register that suits a later one.
//! That is reported as an [`OperandConflict`], which [`super::exact_search`] resolves.

use alloc_core::intervals::{Segment, Use, UseFlags};
use alloc_core::matrix::FixedWrite;
use alloc_core::{AssignedSegment, Decision, InstId, MaskId, OperandFlags, PReg, RegSet, SubRegIdx, VReg};

use super::evict::HYSTERESIS;
use super::select::RegisterRequest;
use super::{OperandConflict, Scan};

/// A reload in place of a folded operand is one more instruction, so its benefit must exceed this.
const MIN_RELOAD_BENEFIT: f32 = 0.05;

/// Bounds the instructions skipped at once, since a clobber among them makes the scan revisit the later ones.
const MAX_SKIPPED_INSTS: usize = 32;

impl<'b> Scan<'_, 'b> {
    /// Skips instructions that need no decision, and handles the next one if it is before `end`.
    #[inline(always)]
    pub(super) fn scan_to_next_decision(&mut self, end: InstId) -> Result<(), OperandConflict> {
        let (function, call_index) = (self.function, self.state.calls.count_calls_before(self.inst + 1));
        let next_call = self.assignment.matrix.call_insts().get(call_index).copied().unwrap_or(end);
        let limit = next_call.min(end).min(self.inst + MAX_SKIPPED_INSTS);
        let operand_ids = function.operand_ids(self.inst).end..function.operand_ids(limit - 1).end;
        let mut operands =
            function.all_operands()[operand_ids.clone()].iter().zip(&function.operand_insts()[operand_ids]);
        let unsatisfied = operands
            .find(|&(operand, inst)| !self.state.registers.try_satisfy_operand(operand, inst.early()));
        let next = unsatisfied.map_or(limit, |(_, &inst)| inst);
        let needs_decision = unsatisfied.is_some() | (limit == next_call) & (limit < end);
        self.inst = next - usize::from(!needs_decision);
        if let Some(clobbering_inst) = self.skip_writes_to_free_regs() {
            self.inst = clobbering_inst;
            return self.scan_inst();
        }
        let Some((operand, _)) = unsatisfied else {
            return if needs_decision { self.scan_inst() } else { Ok(()) };
        };

        // The fast path: the only decision is the register of one def.
        let remaining = operands.take_while(|&(_, &inst)| inst == next);
        let is_only_decision = remaining.fold(true, |all, (other, _)| {
            all & self.state.registers.try_satisfy_operand(other, next.early())
        });
        match operand.reg.as_virtual() {
            Some(vreg)
                if is_only_decision
                    & operand.is_def()
                    & ((operand.sub == SubRegIdx::WHOLE) | operand.flags.contains(OperandFlags::UNDEF))
                    & !self.state.registers.is_inflated(vreg) =>
            {
                self.assign_def(vreg)
            }
            _ => self.scan_inst(),
        }
    }

    /// Skips the fixed writes up to the current instruction, until one clobbers a value. Returns its instruction.
    #[inline(always)]
    fn skip_writes_to_free_regs(&mut self) -> Option<InstId> {
        let writes = self.assignment.matrix.fixed_writes();
        while let Some(&FixedWrite { reg, start }) =
            writes.get(self.next_write_index).filter(|write| write.start <= self.inst.late())
        {
            if !self.state.registers.is_free(self.target, reg, start) {
                return Some(start.inst());
            }
            self.next_write_index += 1;
        }
        None
    }

    /// Handles the reads of the current instruction, then its clobbers, then its defs.
    #[inline(never)]
    fn scan_inst(&mut self) -> Result<(), OperandConflict> {
        debug_assert!(self.function.blocks()[self.block].insts.contains(&self.inst));
        let (operands, early) = (self.function.operands(self.inst), self.inst.early());
        let (mut has_reloads, mut has_virtual_defs) = (false, false);
        for operand in operands {
            let Some(vreg) = operand.reg.as_virtual() else { continue };
            has_virtual_defs |= operand.is_def();
            let is_read = operand.is_read() || operand.is_partial_def();
            match self.state.registers.find_segment(vreg, early) {
                Some(_) if !self.state.registers.is_inflated(vreg) => {}
                Some(id) if self.target.order(operand.class).contains(self.state.registers[id].reg) => {}
                None if !is_read => {}
                Some(_) if !is_read => return Err(OperandConflict),
                _ => {
                    has_reloads = true;
                    self.reload_or_fold(vreg)?
                }
            }
        }
        if has_reloads {
            self.rewind_writes();
        }
        while self.skip_writes_to_free_regs().is_some() {
            let FixedWrite { reg, start } = self.assignment.matrix.fixed_writes()[self.next_write_index];
            self.next_write_index += 1;
            for &(group, _) in self.target.unit_groups(reg) {
                if let Some(id) = self.state.registers.find_interfering_segment(group, start) {
                    self.resolve_clobber(id)?;
                }
            }
        }
        if let Some(mask) = self.function.insts()[self.inst].call_mask {
            self.resolve_call_clobbers(mask)?;
        }
        if has_virtual_defs {
            for def in operands.iter().filter(|operand| operand.is_def()) {
                def.reg.as_virtual().map_or(Ok(()), |vreg| self.assign_def(vreg))?;
            }
        }
        Ok(())
    }

    /// Revisits the fixed writes of the current instruction, since a reload may have taken one's register.
    fn rewind_writes(&mut self) {
        let skipped = self.assignment.matrix.fixed_writes()[..self.next_write_index].iter().rev();
        self.next_write_index -= skipped.take_while(|write| write.start.inst() == self.inst).count();
    }

    /// Returns the registers that the current instruction accepts for `vreg`.
    pub(super) fn find_accepted_regs(&self, vreg: VReg) -> RegSet {
        // A rematerialized def has the class of the original wherever it is inserted.
        let remat = self.assignment.find_trivial_remat_def(vreg).map(|def| &self.function.operands(def)[0]);
        let operands = self.function.operands(self.inst).iter().filter(|operand| operand.reg == vreg.into());
        operands
            .chain(remat)
            .fold(RegSet::ALL, |regs, operand| regs & self.target.order(operand.class).within_widest)
    }

    /// If the current instruction is a call that `use_site` must survive, returns the call's mask.
    pub(super) fn find_crossed_call_mask(&self, use_site: &Use) -> Option<MaskId> {
        let is_live_across = use_site.writes() && !use_site.flags.contains(UseFlags::CALL_RESULT);
        self.function.insts()[self.inst].call_mask.filter(|_| is_live_across)
    }

    fn make_use_request(&mut self, vreg: VReg, use_site: &Use) -> RegisterRequest<'b> {
        let request = self.make_request(vreg, use_site.span());
        self.find_crossed_call_mask(use_site)
            .map_or(request, |mask| request.restrict_to(request.order.preserved(mask)))
    }

    /// Whether `use_site` needs no register if `vreg` is spilled: it can be folded, or deleted.
    pub(super) fn is_register_optional(&self, vreg: VReg, use_site: &Use) -> bool {
        self.assignment.needs_no_register(
            vreg,
            self.assignment.find_remat(vreg).map(|(def, _)| def),
            use_site,
        )
    }

    /// Leaves `vreg` without a register at `use_site`, folding the operand unless the rewriter deletes it.
    pub(super) fn omit_register(&mut self, vreg: VReg, use_site: &Use) {
        debug_assert_eq!(use_site.inst, self.inst);
        if use_site.flags.contains(UseFlags::FOLDABLE)
            && self.assignment.find_remat(vreg).is_none_or(|(def, _)| def != use_site.inst)
        {
            self.assignment.set_folded(self.inst, Some(vreg));
        }
    }

    /// Handles a read of `vreg`, which is in memory or in a register that the instruction does not accept.
    pub(super) fn reload_or_fold(&mut self, vreg: VReg) -> Result<(), OperandConflict> {
        let Some(use_site) = self.find_next_use(vreg, self.inst) else { return Ok(()) };
        if let Some(inflated) = self.state.registers.find_segment(vreg, self.inst.early()) {
            let is_dirty = self.state.registers.is_dirty(vreg);
            self.state.registers.truncate_segment(self.target, inflated, self.inst.early());
            return self.reload_operand(vreg, &use_site, is_dirty);
        }
        if self.assignment.map.folded(self.inst) == Some(vreg) {
            return Ok(());
        }
        if !self.is_register_optional(vreg, &use_site) {
            return self.reload_operand(vreg, &use_site, false);
        }
        let request = self.make_use_request(vreg, &use_site);
        match self.select_reg_instead_of_folding(&request, &use_site) {
            Some(reg) => self.begin_reloaded_segment(&request, reg, use_site.writes()),
            None => self.omit_register(vreg, &use_site),
        }
        Ok(())
    }

    /// A folded operand costs as much as a reload, so a register is selected only if later reads benefit.
    fn select_reg_instead_of_folding(&mut self, request: &RegisterRequest, use_site: &Use) -> Option<PReg> {
        let is_last_read = request.live_end <= use_site.span().end && request.live_end < self.block_end;
        if is_last_read || !self.config.second_chance {
            return None;
        }
        let (_, next_use) = self.analyze_next_use(request.vreg);
        // A folded copy is the reload itself, so not folding it adds a copy.
        let copy_cost = if use_site.flags.contains(UseFlags::COPY) { self.target.costs().copy } else { 0.0 };
        let reload_cost = self.estimate_spill_cost(request.vreg, false);
        if next_use.before_call * reload_cost > copy_cost + MIN_RELOAD_BENEFIT {
            let max_cost = self.compute_benefit(request.vreg, next_use, false, false) - copy_cost;
            return self.select_free_reg(request).or_else(|| self.try_evict(request, max_cost));
        }
        let preserved = request.restrict_to(request.order.callee_saved);
        let max_cost = self.compute_benefit(request.vreg, next_use, false, true) * HYSTERESIS - copy_cost;
        if max_cost <= MIN_RELOAD_BENEFIT {
            return None;
        }
        self.select_free_reg(&preserved).or_else(|| self.try_evict(&preserved, max_cost))
    }

    /// Gives `vreg` a register for `use_site`, evicting at any cost.
    pub(super) fn reload_operand(
        &mut self,
        vreg: VReg,
        use_site: &Use,
        is_dirty: bool,
    ) -> Result<(), OperandConflict> {
        let request = self.make_use_request(vreg, use_site);
        let reg = self
            .reclaim_planned_reg(&request)
            .or_else(|| self.select_free_reg(&request))
            .or_else(|| self.try_evict(&request, f32::INFINITY));
        self.begin_reloaded_segment(&request, reg.ok_or(OperandConflict)?, is_dirty || use_site.writes());
        Ok(())
    }

    fn begin_reloaded_segment(&mut self, request: &RegisterRequest, reg: PReg, is_dirty: bool) {
        let vreg = request.vreg;
        let segment = if self.config.second_chance { request.segment() } else { request.required };
        self.begin_segment(vreg, segment, reg, is_dirty);
        self.record_decision(Decision::Assigned, AssignedSegment { vreg, segment, reg }, None, || {
            "a second chance, at a read".into()
        });
        self.consult_split_policy(vreg);
    }

    /// Moves or spills the values that are live across the current call in registers that it clobbers.
    fn resolve_call_clobbers(&mut self, mask: MaskId) -> Result<(), OperandConflict> {
        let late = self.inst.late();
        self.state.registers.expire_segments(self.inst.early());
        // The segments that this loop begins are in preserved registers, and are not visited.
        for index in 0..self.state.registers.active().len() {
            let id = self.state.registers.active()[index];
            let AssignedSegment { vreg, segment, reg } = self.state.registers[id];
            if segment.end <= late {
                continue;
            }
            let is_preserved = self.target.preserves(mask, reg)
                || self
                    .find_current_use(vreg)
                    .is_some_and(|use_site| use_site.flags.contains(UseFlags::CALL_RESULT));
            if !is_preserved || self.has_fixed_interference(reg, Segment { start: late, end: late + 1 }) {
                self.resolve_clobber(id)?;
            }
        }
        Ok(())
    }

    /// Handles a def of `vreg` by the current instruction.
    #[inline]
    fn assign_def(&mut self, vreg: VReg) -> Result<(), OperandConflict> {
        let late = self.inst.late();
        if self.state.registers.find_segment(vreg, late).is_some() {
            self.state.registers.mark_dirty(vreg);
            return Ok(());
        }
        // If no live segment starts here, the def updates an operand that was folded.
        let Some(live) = self.find_live_segment(vreg, late).filter(|live| live.start.inst() == self.inst)
        else {
            return Ok(());
        };
        let request = self.make_request_until(vreg, Segment { end: late + 1, ..live }, live.end);
        let Some(reg) = self
            .reclaim_planned_reg(&request)
            .or_else(|| self.select_free_reg_for_def(&request))
            .map_or_else(|| self.evict_for_def(&request), |reg| Ok(Some(reg)))?
        else {
            return Ok(());
        };
        if self.get_preferred_reg(vreg).is_none() {
            self.assignment.set_preferred_reg(vreg, Some(reg));
        }
        self.begin_segment(vreg, live, reg, true);
        self.record_decision(Decision::Assigned, AssignedSegment { vreg, segment: live, reg }, None, || {
            "at its def".into()
        });
        Ok(())
    }

    /// Frees a register for a def. Returns `None` if it is cheaper to leave the def without one.
    fn evict_for_def(&mut self, request: &RegisterRequest) -> Result<Option<PReg>, OperandConflict> {
        let vreg = request.vreg;
        let use_site = self.find_next_use(vreg, self.inst);
        let Some(use_site) = use_site.filter(|use_site| self.is_register_optional(vreg, use_site)) else {
            return self.try_evict(request, f32::INFINITY).map(Some).ok_or(OperandConflict);
        };
        let (_, next_use) = self.analyze_next_use(vreg);
        let is_undef = use_site.flags.contains(UseFlags::UNDEFINES);
        let max_cost = if is_undef { 0.0 } else { self.compute_benefit(vreg, next_use, true, false) };
        let reg = self.try_evict(request, max_cost);
        if reg.is_none() {
            self.omit_register(vreg, &use_site);
        }
        Ok(reg)
    }
}
