//! Allocated code, reduced to the properties that its cost depends on.

use oxc_index::IndexVec;
use smallvec::SmallVec;

use super::Origin;
use crate::analysis::{BlockTransfer, FrameUse, SmallUnitGroupSet, solve_dataflow};
use crate::ir::{BlockId, EdgeId, Function};
use crate::target::{MaskId, PReg, Target};

/// A function after allocation. ralab's allocations and other compilers' are both scored in this form.
#[derive(Clone, Debug)]
pub struct AllocatedFunction {
    /// The target and the control-flow graph, with split edges. Its only instructions are labels and
    /// terminators.
    pub graph: Function,
    /// The instructions of each block of `graph`.
    pub blocks: IndexVec<BlockId, Vec<MachineInst>>,
    /// The edge of the input that each of the last blocks of `graph` splits.
    pub(super) split_edges: Vec<EdgeId>,
}

/// One machine instruction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineInst {
    /// The category that the instruction is charged in.
    pub kind: MachineInstKind,
    /// The register defs, and the uses that are not `undef`.
    pub accesses: SmallVec<Access, 4>,
    /// The register mask, if the instruction is a call.
    pub call_mask: Option<MaskId>,
    /// How the instruction uses the stack frame, apart from callee-saved registers in `accesses`.
    pub frame_use: FrameUse,
    /// Whether it loads from a spill slot.
    pub reloads: bool,
    /// Whether it stores to a spill slot.
    pub spills: bool,
    /// The label of its charge in an itemized score. It does not affect the cost.
    pub origin: Origin,
}

/// How the cost model charges a [`MachineInst`], in addition to its spill slot accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MachineInstKind {
    /// An instruction of the input, or a plain spill or reload.
    #[default]
    Plain,
    /// A terminator of the input.
    Terminator,
    /// A register copy. Its first access is the destination, and its second the source.
    Copy,
    /// Materializes a value at this cost.
    Remat(f32),
    /// Adds this amount to the remat cost without counting as a remat. Negative for a deleted or folded
    /// instruction of the input.
    CostAdjustment(f32),
    /// The jump that ends the block on a split edge.
    Jump,
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    /// The physical register, with any sub-register index applied.
    pub reg: PReg,
    /// Whether the access is a def.
    pub writes: bool,
    /// Whether a later pass may change the register: the allocator chose it, and it is not tied.
    pub renamable: bool,
    /// Whether the register is in the stack map of a [statepoint](crate::InstFlags::STATEPOINT).
    pub in_stack_map: bool,
}

impl Access {
    /// A read of a register that the allocator chose.
    pub(super) fn build_read(reg: PReg) -> Self {
        Self { reg, renamable: true, ..Self::default() }
    }
}

impl MachineInst {
    /// A plain reload if `access` writes, and otherwise a plain spill.
    pub(super) fn build_slot_access(access: Access) -> Self {
        Self {
            accesses: [access].into_iter().collect(),
            frame_use: FrameUse::Certain,
            reloads: access.writes,
            spills: !access.writes,
            ..Self::default()
        }
    }

    /// The destination and source of a copy.
    pub(super) fn as_copy(&self) -> Option<(Access, Access)> {
        match (self.kind, &self.accesses[..]) {
            (MachineInstKind::Copy, &[to, from, ..]) => Some((to, from)),
            _ => None,
        }
    }

    /// The registers that the instruction writes if `writes` is set, and otherwise those that it reads.
    fn iter_regs(&self, writes: bool) -> impl Iterator<Item = PReg> {
        self.accesses.iter().filter(move |access| access.writes == writes).map(|access| access.reg)
    }

    pub(super) fn get_read_set(&self, target: &Target) -> SmallUnitGroupSet {
        SmallUnitGroupSet::from_regs(target, self.iter_regs(false))
    }

    pub(super) fn get_written_set(&self, target: &Target) -> SmallUnitGroupSet {
        SmallUnitGroupSet::from_regs(target, self.iter_regs(true))
    }

    /// The set that is live before the instruction, given the set that is `live` after it.
    pub(super) fn compute_live_before(
        &self,
        target: &Target,
        mut live: SmallUnitGroupSet,
    ) -> SmallUnitGroupSet {
        live.step_backward(target, self.iter_regs(true), self.iter_regs(false));
        live
    }

    /// Whether the instruction's call mask clobbers `reg`.
    pub(super) fn call_clobbers(&self, target: &Target, reg: PReg) -> bool {
        self.call_mask.is_some_and(|mask| !target.preserves(mask, reg))
    }
}

impl AllocatedFunction {
    /// The unit groups that are live into each block.
    pub(super) fn compute_live_ins(&self) -> IndexVec<BlockId, SmallUnitGroupSet> {
        let target = self.graph.target();
        let summarize_block = |insts: &Vec<MachineInst>| {
            let (mut generated, mut preserved) = (SmallUnitGroupSet::NONE, SmallUnitGroupSet::ALL);
            for inst in insts.iter().rev() {
                generated = inst.compute_live_before(target, generated);
                preserved.remove_regs(target, inst.iter_regs(true));
            }
            BlockTransfer { preserved, generated }
        };
        let transfers = Vec::from_iter(self.blocks.iter().map(summarize_block));
        let live_outs = solve_dataflow(
            vec![SmallUnitGroupSet::NONE; transfers.len()],
            (0..transfers.len()).collect(),
            &transfers,
            |block| self.graph.preds(BlockId::new(block)).map(BlockId::index),
        );
        live_outs.into_iter().zip(&transfers).map(|(live_out, transfer)| transfer.apply(live_out)).collect()
    }
}
