//! The description of a target, as plain data.

use oxc_index::IndexVec;
use serde::{Deserialize, Serialize};

use super::LaneMask;
use crate::target::{BankId, ClassId, CostModel, MaskId, PReg, PressureSetId, SubRegIdx, Unit};

/// A machine as configured for one function, with its features, calling convention and reserved registers
/// resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetSpec {
    /// The name of the target.
    pub name: String,
    /// The physical registers.
    pub registers: IndexVec<PReg, RegisterSpec>,
    /// The sub-register indices. Entry 0 denotes the whole register, and has every lane.
    pub sub_reg_indices: IndexVec<SubRegIdx, SubRegIndexSpec>,
    /// The register classes.
    pub classes: IndexVec<ClassId, ClassSpec>,
    /// The register masks of calls.
    pub call_masks: IndexVec<MaskId, CallMaskSpec>,
    /// The register pressure sets.
    pub pressure_sets: IndexVec<PressureSetId, PressureSetSpec>,
    /// Registers that are never allocated, each with the reason. Their super-registers are reserved too.
    pub reserved: Vec<(PReg, String)>,
    /// Registers that the function must save and restore if it writes any part of them.
    pub callee_saved: Vec<PReg>,
    /// The registers that the unwinder preserves on an edge to a landing pad, whatever the mask of the call.
    pub unwinder_mask: Option<MaskId>,
    /// Registers that a linker's veneer may overwrite between a call and its callee.
    pub veneer_clobbered: Vec<PReg>,
    /// Registers that the caller itself restores after every call.
    pub caller_restored: Vec<PReg>,
    /// Classes, such as the low and the high words of registers, that some instructions cannot mix cheaply.
    pub halves: Vec<ClassId>,
    /// Whether sub-register liveness is tracked for classes with disjoint sub-registers. If not, a value
    /// always occupies, and is copied as, its whole register.
    pub tracks_lanes: bool,
    /// Whether the machine has an unlimited number of typed locals instead of registers. Each class is then a
    /// type, every operand is a [`Location::Slot`](crate::Location::Slot), and there are no edits.
    #[serde(default)]
    pub has_locals: bool,
    /// Whether a leaf function may have spill slots but save no callee-saved register. If not, greedy uses one
    /// callee-saved register in a leaf function before it spills, whatever that costs. AArch64 needs this to be
    /// false: for such a frame, llc prints MIR that it cannot parse again.
    #[serde(default)]
    pub allows_leaf_spills_without_saves: bool,
    /// The cost model.
    pub costs: CostModel,
}

/// A physical register.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RegisterSpec {
    /// The name, without `$`.
    pub name: String,
    /// The register's units, each with the lanes of this register that it holds.
    pub units: Vec<(Unit, LaneMask)>,
    /// Every sub-register, nested ones too.
    pub sub_registers: Vec<(SubRegIdx, PReg)>,
    /// The register bank.
    pub bank: BankId,
    /// Nonzero if encoding the register makes an instruction longer.
    pub cost_per_use: u8,
    /// Whether the register has a constant value, as a zero register does.
    pub constant: bool,
}

/// A sub-register index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SubRegIndexSpec {
    /// The name of the index.
    pub name: String,
    /// The lanes that the sub-register covers.
    pub lanes: LaneMask,
    /// The offset and size in bits, if the sub-register is a fixed contiguous bit range.
    pub bits: Option<(u16, u16)>,
}

/// A register class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClassSpec {
    /// The name of the class.
    pub name: String,
    /// All registers of the class, allocatable or not.
    pub members: Vec<PReg>,
    /// The allocatable members, most preferred first; empty if the class is not allocatable.
    /// [`Target`](super::Target) removes the reserved ones and moves the callee-saved ones last.
    pub order: Vec<PReg>,
    /// All lanes of a member.
    pub lanes: LaneMask,
    /// Whether each member is completely covered by disjoint sub-registers.
    pub disjoint_parts: bool,
    /// The size of a spill slot in bytes.
    pub spill_size: u32,
    /// The alignment of a spill slot in bytes.
    pub spill_align: u32,
    /// Whether `spill_size` is multiplied by the machine's vector scale.
    pub scalable: bool,
    /// The number of move instructions in one copy.
    pub copy_cost: u8,
    /// The class that a copy between two members must pass through, if there is no direct move.
    pub cross_copy: Option<ClassId>,
    /// The largest legal superclass, if it is not this class. It has the same spill size, and an interval is
    /// inflated to it where no instruction constrains the value.
    pub widest: Option<ClassId>,
    /// Classes of higher priority are allocated first.
    pub priority: u8,
    /// Whether even block-local intervals are queued with global priority.
    pub global_priority: bool,
    /// The pressure that one live value adds to each of `pressure_sets`.
    pub pressure_weight: u16,
    /// The pressure sets that the class contributes to.
    pub pressure_sets: Vec<PressureSetId>,
}

/// The register mask of a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallMaskSpec {
    /// The name of the mask.
    pub name: String,
    /// Each register that is preserved in full. A register can be absent while its low half is listed.
    pub preserved: Vec<PReg>,
}

/// A register pressure set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PressureSetSpec {
    /// The name of the set.
    pub name: String,
    /// The pressure above which values must be spilled.
    pub limit: u16,
}
