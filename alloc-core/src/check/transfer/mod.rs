//! Backward transfer functions: they map the obligations after an instruction, edit or edge to the
//! obligations before it.
//!
//! An instruction has two effects. `defs` handles its effect on *values* in the unallocated function, and
//! `writes` its effect on *storage* in the allocated one. An edit has only the second. Each function
//! extracts the obligations that may be affected, transforms them and reinserts the results.

mod debug;
mod defs;
mod writes;

use std::ops::Range;

use hashbrown::HashMap;

use super::obligation::{Failure, Obligation, Storage, Value, Writer};
use super::obligation_set::ObligationSet;
use super::{CheckContext, LocatedOperand, Read};
use crate::ir::{
    BlockId, EdgeId, EditKind, InsertPoint, InstDisposition, InstId, InstKind, Location, Reg, SlotId,
};
use crate::target::{LaneMask, PReg, SubRegIdx};
use writes::Move;

/// The current obligations, and the state that the transfer functions need.
pub(super) struct Transfer<'a> {
    context: CheckContext<'a>,
    pub obligations: ObligationSet<'a>,
    /// The numbers of the reads to prove, as [`CheckContext::encode_read`] assigns them.
    reads: Range<usize>,
    /// Whether reads create obligations, which they do only on the first visit of a block.
    pub is_first_pass: bool,
    /// The instruction, edit or edge being processed.
    writer: Writer,
}

impl<'a> Transfer<'a> {
    pub fn new(context: CheckContext<'a>, reads: Range<usize>) -> Self {
        let obligations = ObligationSet::new(context.function);
        Self { context, obligations, reads, is_first_pass: true, writer: Writer::Unrecorded }
    }

    /// Propagates the obligations over `inst`, then adds those of its reads.
    #[inline]
    pub fn transfer_inst(&mut self, inst: InstId) -> Result<(), Failure> {
        let context = self.context;
        let inst_data = context.function.insts()[inst];
        self.writer = Writer::Inst(inst);
        for def in context.iter_defs(inst) {
            self.obligations.extract(Some(def.operand.reg), Storage::from_location(def.location));
        }
        if let Some(mask) = inst_data.call_mask {
            self.obligations.extract_clobbered(mask);
        }
        if inst_data.remat.is_some() {
            for (_, vreg) in context.iter_remat_inputs(inst) {
                self.obligations
                    .extract(Some(vreg.into()), Some(Storage::RematResult(inst, SubRegIdx::WHOLE)));
            }
        }
        let disposition = context.allocation.dispositions[inst];
        while let Some(obligation) = self.obligations.extracted.pop() {
            self.transfer_defs(obligation, inst)?;
        }
        if inst_data.kind == InstKind::Copy
            && let (Location::Remat(original), InstDisposition::Kept) =
                (context.get_operand(inst, 1).location, disposition)
        {
            self.transfer_side_effects(original);
        }
        if self.is_first_pass && disposition != InstDisposition::Deleted {
            for read in context.iter_operands(inst).filter(|read| read.operand.is_read()) {
                self.add_read(read);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_read(&mut self, read: LocatedOperand) {
        if let Some(storage) = Storage::from_location(read.location)
            && self.should_check(Read::Operand(read.id))
            && !self.is_untracked(read)
        {
            self.obligations.insert(self.context.get_read_obligation(read.operand, storage));
        }
    }

    /// Whether `read` is of a reserved or constant register, whose value is not tracked.
    #[inline]
    fn is_untracked(&self, read: LocatedOperand) -> bool {
        let target = self.context.target;
        read.operand
            .reg
            .as_physical()
            .is_some_and(|reg| target.is_reserved(reg) || target.register(reg).constant)
    }

    /// Propagates the obligations over the debug values and edits at `point`. `edits` are their indices.
    #[inline(always)]
    pub fn transfer_insert_point(&mut self, point: InsertPoint, edits: Range<usize>) -> Result<(), Failure> {
        if !self.context.allocation.debug.initial.is_empty() {
            return self.transfer_with_debug_values(point, edits);
        }
        edits.rev().for_each(|edit| self.transfer_edit(edit));
        Ok(())
    }

    fn transfer_edit(&mut self, index: usize) {
        let context = self.context;
        let edit = &context.allocation.edits[index];
        self.writer = Writer::Edit(index as u32);
        let width = context.get_value_width(edit.vreg.into());
        let full_move = |from, to| Move { from: Some(from), to, lanes: LaneMask::ALL, width };
        let slot = |slot| Storage::Slot(slot, SubRegIdx::WHOLE);
        match edit.kind {
            EditKind::Copy { from, to, lanes } => {
                let is_whole = lanes.covers(context.target.class(context.class_of(edit.vreg)).lanes);
                let lanes = if is_whole { LaneMask::ALL } else { lanes };
                self.transfer_move(Move { lanes, ..full_move(Storage::Reg(from), Storage::Reg(to)) });
            }
            EditKind::Reload { from, to } => self.transfer_move(full_move(slot(from), Storage::Reg(to))),
            EditKind::Spill { from, to } => {
                self.obligations.extract(None, Some(slot(to)));
                if context.function.returns_twice {
                    // With `setjmp`, a slot must have one owner. The rules take the owner from `edit.vreg`,
                    // so prove that the stored value is that register's.
                    let reads = self
                        .obligations
                        .extracted
                        .iter()
                        .filter(|obligation| !matches!(obligation.value, Value::Variable(..)));
                    let owner_obligations =
                        reads.map(|&obligation| context.get_owner_obligation(obligation, edit.vreg));
                    self.obligations.extracted.extend(owner_obligations.collect::<Vec<_>>());
                }
                self.transfer_move(full_move(Storage::Reg(from), slot(to)));
            }
            EditKind::Remat { inst, to, ref inputs, flag_safe } => {
                self.transfer_move(self.get_remat_move(inst, to));
                if !flag_safe {
                    self.transfer_side_effects(inst);
                }
                if self.should_check(Read::RematInputs(index)) {
                    self.add_input_reads(inst, inputs);
                }
            }
        }
    }

    /// Whether `read` creates obligations on this visit.
    #[inline]
    fn should_check(&self, read: Read) -> bool {
        self.is_first_pass && self.reads.contains(&self.context.encode_read(read))
    }

    fn add_input_reads(&mut self, inst: InstId, regs: &[PReg]) {
        for ((input, vreg), &reg) in self.context.iter_remat_inputs(inst).zip(regs) {
            if input.operand.is_read() {
                let obligation = self.context.get_read_obligation(input.operand, Storage::Reg(reg));
                self.obligations.insert(Obligation { value: Value::Input(vreg, input.id), ..obligation });
            }
        }
    }

    /// Propagates the obligations over the physical register defs, such as flags, of a remat of `inst`.
    fn transfer_side_effects(&mut self, inst: InstId) {
        for reg in self.context.iter_defs(inst).filter_map(|def| def.operand.reg.as_physical()) {
            self.transfer_move(Move::clobber(Storage::Reg(reg)));
        }
    }

    /// Discharges the obligations on physical registers that are not live into `block`: they are undefined.
    pub fn transfer_label(&mut self, block: BlockId) {
        self.obligations.extract_physical();
        while let Some(obligation) = self.obligations.extracted.pop() {
            let lanes =
                obligation.lanes & self.find_units_in(obligation, self.context.function.live_ins(block));
            if !lanes.is_empty() {
                self.obligations.insert(Obligation { lanes, ..obligation });
            }
        }
    }

    /// Propagates the obligations over an `edge` that defines `regs`.
    pub fn transfer_edge_defs(&mut self, edge: EdgeId, regs: &[PReg]) -> Result<(), Failure> {
        let function = self.context.function;
        self.writer = Writer::Edge(edge);
        self.obligations.extract_physical();
        while let Some(obligation) = self.obligations.extracted.pop() {
            let defined_lanes = obligation.lanes & self.find_units_in(obligation, regs);
            if !defined_lanes.is_empty() && !is_in_same_register(obligation) {
                return Err(Failure {
                    obligation,
                    origin: function.blocks()[function.edges()[edge].to].label(),
                });
            }
            self.insert(Obligation { lanes: obligation.lanes & !defined_lanes, ..obligation });
        }
        regs.iter().for_each(|&reg| self.transfer_move(Move::clobber(Storage::Reg(reg))));
        Ok(())
    }

    /// Resolves the obligations that reach the function entry, where every virtual register except the
    /// parameters is undefined.
    pub fn resolve_at_entry(&mut self) -> Result<(), Failure> {
        self.obligations.extract_all();
        let parameters = self.context.function.parameters.iter().enumerate();
        let parameter_slots: HashMap<Reg, _> =
            parameters.map(|(index, &vreg)| (vreg.into(), SlotId::new(index))).collect();
        let is_satisfied = |&obligation: &Obligation| match obligation.value {
            Value::Current(reg) => match parameter_slots.get(&reg) {
                Some(&local) => obligation.storage == Storage::Slot(local, SubRegIdx::WHOLE),
                None => reg.as_virtual().is_some() || is_in_same_register(obligation),
            },
            Value::Input(..) => true,
            Value::Constant(..) | Value::Variable(..) => false,
        };
        match self.obligations.extracted.drain(..).find(|obligation| !is_satisfied(obligation)) {
            Some(obligation) => Err(Failure { obligation, origin: InstId::new(0) }),
            None => Ok(()),
        }
    }

    /// The units of the physical register value of `obligation` that one of `regs` contains.
    fn find_units_in(&self, obligation: Obligation, regs: &[PReg]) -> LaneMask {
        let Some(required) = obligation.value.reg().as_physical() else { return LaneMask::NONE };
        regs.iter().fold(LaneMask::NONE, |units, &reg| units | self.context.get_shared_units(required, reg))
    }

    fn insert(&mut self, obligation: Obligation) {
        let is_tautology = matches!((obligation.value, obligation.storage),
            (Value::Constant(_, inst), Storage::RematResult(original, SubRegIdx::WHOLE)) if inst == original);
        if !is_tautology && !obligation.lanes.is_empty() {
            self.obligations.insert(obligation);
        }
    }

    /// The storage for an obligation whose location the current writer clobbers.
    fn get_clobbered_storage(&self) -> Storage {
        Storage::Clobbered(if self.reads.len() == 1 { self.writer } else { Writer::Unrecorded })
    }
}

/// Whether `obligation` requires the value of a physical register in that same register.
#[inline]
fn is_in_same_register(obligation: Obligation) -> bool {
    matches!(obligation.storage, Storage::Reg(reg) if obligation.value == Value::Current(reg.into()))
}
