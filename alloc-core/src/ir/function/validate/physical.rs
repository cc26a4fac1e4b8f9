//! Validates that each physical register is defined where it is read.

use oxc_index::{IndexVec, index_vec};

use super::require;
use crate::ir::{BlockId, Function, InstId};
use crate::target::{MaskId, PReg, Target, Unit};

pub(super) fn is_always_defined(target: &Target, reg: PReg) -> bool {
    target.is_reserved(reg) || target.register(reg).constant
}

/// Tracks the reaching defs of physical registers within one block at a time.
pub(super) struct PhysRegDefs<'a> {
    function: &'a Function,
    label: InstId,
    /// The last instruction that wrote each unit. A label writes its block's live-ins.
    last_defs: IndexVec<Unit, Option<InstId>>,
    /// The block's last call so far with each mask.
    calls: Vec<(MaskId, InstId)>,
}

impl<'a> PhysRegDefs<'a> {
    pub fn new(function: &'a Function) -> Self {
        let last_defs = index_vec![None; function.target().unit_count()];
        Self { function, label: InstId::new(0), last_defs, calls: Vec::new() }
    }

    pub fn enter_block(&mut self, block: BlockId) {
        self.label = self.function.blocks()[block].label();
        self.calls.clear();
        for &reg in self.function.live_ins(block) {
            self.record_def(reg, self.label);
        }
    }

    #[inline]
    pub fn check_inst(&mut self, inst: InstId, has_physical: bool) -> Result<(), String> {
        let operands = if has_physical { self.function.operands(inst) } else { &[] };
        for reg in operands.iter().filter(|read| read.is_read()).filter_map(|read| read.reg.as_physical()) {
            self.check_read(reg)?;
        }
        if let Some(mask) = self.function.insts()[inst].call_mask {
            self.calls.retain(|&(other_mask, _)| other_mask != mask);
            self.calls.push((mask, inst));
        }
        for reg in operands.iter().filter(|def| def.is_def()).filter_map(|def| def.reg.as_physical()) {
            self.record_def(reg, inst);
        }
        Ok(())
    }

    pub fn check_live_outs(&self, block: BlockId) -> Result<(), String> {
        let mut live_outs = self.function.succs(block).flat_map(|succ| self.function.live_ins(succ));
        live_outs.try_for_each(|&reg| self.check_not_from_remat(reg))
    }

    fn record_def(&mut self, reg: PReg, inst: InstId) {
        for &(unit, _) in &self.function.target().register(reg).units {
            self.last_defs[unit] = Some(inst);
        }
    }

    /// The instructions of this block whose defs of units of `reg` reach the current point.
    fn iter_reaching_defs(&self, reg: PReg) -> impl Iterator<Item = InstId> {
        let target = self.function.target();
        let last_defs = target.register(reg).units.iter().filter_map(|&(unit, _)| self.last_defs[unit]);
        last_defs.filter(move |&def| {
            def >= self.label
                && self.calls.iter().all(|&(mask, call)| call <= def || target.preserves(mask, reg))
        })
    }

    /// Checks that `reg` is defined. As in LLVM, one defined unit is sufficient.
    fn check_read(&self, reg: PReg) -> Result<(), String> {
        let target = self.function.target();
        require!(
            is_always_defined(target, reg) || self.iter_reaching_defs(reg).next().is_some(),
            "${} is read, but has no value: it is not live into the block or written in it, \
             or a call has clobbered it since",
            target.register(reg).name
        );
        self.check_not_from_remat(reg)
    }

    fn check_not_from_remat(&self, reg: PReg) -> Result<(), String> {
        let target = self.function.target();
        require!(
            is_always_defined(target, reg)
                || self.iter_reaching_defs(reg).all(|def| self.function.insts()[def].remat.is_none()),
            "${} is read after a rematerializable instruction wrote it",
            target.register(reg).name
        );
        Ok(())
    }
}
