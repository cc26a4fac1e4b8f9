//! The contents of a `machine.json`. The extractor writes the inner records as arrays, in field order.

use alloc_core::{BankId, ClassId, LaneMask, MaskId, PReg, PressureSetId, SubRegIdx, Unit};
use serde::Deserialize;

use super::{Condition, FrameFact, Transfer};

#[derive(Deserialize)]
pub struct Machine {
    pub llvm: &'static str,
    pub little_endian: bool,
    /// A decision list of the ABI's stack alignment.
    pub stack_align: Vec<Rule<u32>>,
    /// Whether the `override-stack-alignment` module flag has an effect.
    pub overrides_stack_align: bool,
    pub stack_pointer: PReg,
    pub shrink_wraps: bool,
    pub tracks_lanes: bool,
    #[serde(default)]
    pub has_locals: bool,
    pub jump: &'static str,
    pub registers: Vec<Register>,
    pub sub_reg_indices: Vec<SubRegIndex>,
    pub classes: Vec<Class>,
    pub call_masks: Vec<(&'static str, Vec<PReg>)>,
    pub unwinder_mask: Option<MaskId>,
    pub veneer_clobbered: Vec<PReg>,
    pub caller_restored: Vec<PReg>,
    pub halves: Vec<ClassId>,
    pub pressure_sets: Vec<&'static str>,
    pub conventions: Vec<&'static str>,
    /// The values of the `target-abi` module flag.
    pub abis: Vec<&'static str>,
    /// The operating systems and environments that a triple may name, each with the fact that it implies.
    pub platforms: Vec<(&'static str, Option<FrameFact>)>,
    /// Every rule that holds reserves its registers.
    pub reservations: Vec<Rule<Vec<PReg>>>,
    /// A decision list of indices into `register_lists`.
    pub callee_saved: Vec<Rule<usize>>,
    pub profiles: Vec<Profile>,
    pub transfers: Vec<Transfer>,
    pub class_variants: Vec<ClassVariant>,
    pub register_lists: Vec<Vec<PReg>>,
    /// Sorted by name, each with the indices of the features that it implies.
    pub features: Vec<(&'static str, Vec<usize>)>,
    pub processors: Vec<(&'static str, Vec<usize>)>,
}

#[derive(Deserialize)]
pub struct Register {
    pub name: &'static str,
    pub units: Vec<(Unit, LaneMask)>,
    pub sub_registers: Vec<(SubRegIdx, PReg)>,
    pub bank: BankId,
    pub constant: bool,
}

#[derive(Deserialize)]
pub struct SubRegIndex {
    pub name: &'static str,
    pub lanes: LaneMask,
    pub bits: Option<(u16, u16)>,
}

#[derive(Deserialize)]
pub struct Class {
    pub name: &'static str,
    pub members: Vec<PReg>,
    pub lanes: LaneMask,
    pub disjoint_parts: bool,
    pub copy_cost: u8,
    pub cross_copy: Option<ClassId>,
    pub priority: u8,
    pub global_priority: bool,
    pub pressure_weight: u16,
    pub pressure_sets: Vec<PressureSetId>,
}

/// The properties of a class that depend on subtarget features.
#[derive(Deserialize)]
pub struct ClassVariant {
    /// The allocation order, if it differs from the list of members.
    pub order: Option<Vec<PReg>>,
    pub spill_size: u32,
    pub spill_align: u32,
    pub scalable: bool,
    pub widest: Option<ClassId>,
    pub transfer: Option<usize>,
    /// The transfer for a slot that is less aligned than `spill_align`.
    pub unaligned_transfer: Option<usize>,
}

/// A value for the functions that meet all the conditions. In a decision list, the last rule that holds applies,
/// and the first has no conditions.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static, T: Deserialize<'de>"))]
pub struct Rule<T> {
    pub conditions: Vec<Condition>,
    pub value: T,
}

/// The machine under one set of features. The numbers are indices into the lists of [`Machine`].
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Profile {
    pub features: Vec<&'static str>,
    pub classes: Vec<usize>,
    pub costs_per_use: Vec<(PReg, u8)>,
    /// Whether `costs_per_use` applies only to functions that are optimized for size.
    pub costs_need_optsize: bool,
    pub pressure_limits: Vec<u16>,
    /// The index of a sorted list in `register_lists`.
    pub reserved: usize,
}
