//! The target model: registers, their aliasing, register classes and the calling convention.
//!
//! A [`TargetSpec`] describes a machine as plain data, and a [`Target`] adds the lookup tables derived from
//! it.

mod algebra;
mod costs;
mod ids;
mod masks;
mod order;
mod spec;
mod unit_groups;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use oxc_index::{IndexVec, index_vec};

pub use costs::{CostModel, RematCost};
pub use ids::*;
pub use masks::{LaneMask, RegSet, SaveSet};
pub use order::{AllocationOrder, OrderIndex};
pub use spec::{CallMaskSpec, ClassSpec, PressureSetSpec, RegisterSpec, SubRegIndexSpec, TargetSpec};

/// A [`TargetSpec`] with precomputed lookup tables, like LLVM's `TargetRegisterInfo` with
/// `RegisterClassInfo`.
///
/// ```
/// # let target = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs")).target().clone();
/// use alloc_core::ClassId;
///
/// // A target with one class of two disjoint registers.
/// let order = target.order(ClassId::new(0));
/// assert_eq!(order.all.len(), 2);
/// assert!(!target.overlap(order.reg(0), order.reg(1)));
/// ```
#[derive(Debug)]
pub struct Target {
    spec: TargetSpec,
    unit_count: usize,
    unit_group_count: usize,
    unit_groups: IndexVec<PReg, unit_groups::UnitGroupList>,
    unit_group_ends: IndexVec<PReg, unit_groups::UnitGroupBounds>,
    reserved: IndexVec<PReg, bool>,
    saves: IndexVec<PReg, SaveSet>,
    // Computed lazily: a function uses few of a machine's hundreds of classes and dozens of masks.
    orders: IndexVec<ClassId, OnceLock<AllocationOrder>>,
    preserved: IndexVec<MaskId, OnceLock<IndexVec<PReg, bool>>>,
    members: OnceLock<algebra::ClassMembers>,
    pub(crate) size_variant: OnceLock<Box<Self>>,
    /// Type-erased, since policies belong to a later layer. See [`Self::with_split_policy`].
    pub(crate) split_policy: Option<Arc<dyn Any + Send + Sync>>,
}

impl Target {
    /// Builds the tables. Every index in `spec` must be in range, and it may have at most
    /// [`SaveSet::CAPACITY`] callee-saved registers.
    pub fn new(spec: TargetSpec) -> Self {
        let save_count = spec.callee_saved.len();
        assert!(
            save_count <= SaveSet::CAPACITY,
            "{save_count} callee-saved registers exceed `SaveSet::CAPACITY`"
        );
        let units = spec.registers.iter().flat_map(|register| &register.units);
        let unit_count = units.map(|(unit, _)| unit.index() + 1).max().unwrap_or(0);

        let mut is_listed = index_vec![false; spec.registers.len()];
        for &(reg, _) in &spec.reserved {
            is_listed[reg] = true;
        }
        let reserved = spec
            .registers
            .iter_enumerated()
            .map(|(reg, register)| {
                is_listed[reg] || register.sub_registers.iter().any(|&(_, sub)| is_listed[sub])
            })
            .collect();
        let (groups, group_count) = unit_groups::compute_unit_groups(&spec, &reserved, unit_count);

        let mut unit_saves: IndexVec<Unit, SaveSet> = index_vec![SaveSet::NONE; unit_count];
        for (index, &reg) in spec.callee_saved.iter().enumerate() {
            for &(unit, _) in &spec.registers[reg].units {
                unit_saves[unit] |= SaveSet::single(index);
            }
        }
        let saves = spec.registers.iter().map(|register| {
            register.units.iter().fold(SaveSet::NONE, |set, &(unit, _)| set | unit_saves[unit])
        });

        Self {
            unit_count,
            unit_group_count: group_count,
            unit_group_ends: groups.iter().map(unit_groups::UnitGroupBounds::new).collect(),
            unit_groups: groups,
            reserved,
            saves: saves.collect(),
            orders: spec.classes.iter().map(|_| OnceLock::new()).collect(),
            preserved: spec.call_masks.iter().map(|_| OnceLock::new()).collect(),
            members: OnceLock::new(),
            size_variant: OnceLock::new(),
            split_policy: None,
            spec,
        }
    }

    /// The description that the target was built from.
    #[inline]
    pub fn spec(&self) -> &TargetSpec {
        &self.spec
    }

    /// The cost model.
    #[inline]
    pub fn costs(&self) -> &CostModel {
        &self.spec.costs
    }

    /// This target with the costs [`CostModel::CODE_SIZE`].
    pub(crate) fn get_size_variant(&self) -> &Self {
        self.size_variant.get_or_init(|| {
            let variant = Self::new(TargetSpec { costs: CostModel::CODE_SIZE, ..self.spec.clone() });
            Box::new(Self { split_policy: self.split_policy.clone(), ..variant })
        })
    }

    /// The description of `class`.
    #[inline]
    pub fn class(&self, class: ClassId) -> &ClassSpec {
        &self.spec.classes[class]
    }

    /// The description of `reg`.
    #[inline]
    pub fn register(&self, reg: PReg) -> &RegisterSpec {
        &self.spec.registers[reg]
    }

    /// The number of register units.
    pub fn unit_count(&self) -> usize {
        self.unit_count
    }

    /// The number of unit groups.
    pub fn unit_group_count(&self) -> usize {
        self.unit_group_count
    }

    /// The unit groups that `reg` occupies, each with the lanes of `reg` that it contains.
    #[inline]
    pub fn unit_groups(&self, reg: PReg) -> &[(UnitGroup, LaneMask)] {
        &self.unit_groups[reg]
    }

    /// Whether `reg` or any of its sub-registers is reserved.
    #[inline]
    pub fn is_reserved(&self, reg: PReg) -> bool {
        self.reserved[reg]
    }

    /// The callee-saved registers that the function must save if it writes `reg`.
    #[inline]
    pub fn saves(&self, reg: PReg) -> SaveSet {
        self.saves[reg]
    }

    /// The allocation order of `class`.
    #[inline]
    pub fn order(&self, class: ClassId) -> &AllocationOrder {
        self.orders[class].get_or_init(|| AllocationOrder::new(self, class))
    }

    /// The largest class that a value of `class` may be inflated to.
    #[inline]
    pub fn widest_class(&self, class: ClassId) -> ClassId {
        self.class(class).widest.unwrap_or(class)
    }

    /// Whether a call with `mask` preserves all of `reg`.
    #[inline]
    pub fn preserves(&self, mask: MaskId, reg: PReg) -> bool {
        self.get_preserved_regs(mask)[reg]
    }

    #[inline]
    fn get_preserved_regs(&self, mask: MaskId) -> &IndexVec<PReg, bool> {
        self.preserved[mask].get_or_init(|| {
            let mut preserved = index_vec![false; self.spec.registers.len()];
            for &reg in &self.spec.call_masks[mask].preserved {
                preserved[reg] = true;
            }
            preserved
        })
    }

    /// The cost of one copy from `from` to `to`.
    pub fn copy_cost(&self, to: PReg, from: PReg) -> f32 {
        let (to, from) = (self.register(to), self.register(from));
        if to.bank == from.bank || from.constant { self.costs().copy } else { self.costs().cross_bank_copy }
    }

    /// Whether `a` and `b` alias: they share a register unit.
    pub fn overlap(&self, a: PReg, b: PReg) -> bool {
        let units_of_b = &self.register(b).units;
        self.register(a).units.iter().any(|(unit, _)| units_of_b.iter().any(|(other, _)| other == unit))
    }

    /// The sub-register `index` of `reg`.
    #[inline]
    pub fn sub_reg(&self, reg: PReg, index: SubRegIdx) -> Option<PReg> {
        if index == SubRegIdx::WHOLE {
            return Some(reg);
        }
        self.register(reg)
            .sub_registers
            .iter()
            .find(|&&(sub_index, _)| sub_index == index)
            .map(|&(_, sub)| sub)
    }

    /// The allocatable register of `class` whose sub-register `index` is `sub`.
    #[inline]
    pub fn super_reg(&self, sub: PReg, index: SubRegIdx, class: ClassId) -> Option<PReg> {
        let order = self.order(class);
        if index == SubRegIdx::WHOLE {
            return order.contains(sub).then_some(sub);
        }
        order.regs().iter().copied().find(|&reg| self.sub_reg(reg, index) == Some(sub))
    }

    /// The lanes of a value of `class` that `index` names.
    #[inline]
    pub fn lanes(&self, class: ClassId, index: SubRegIdx) -> LaneMask {
        self.class(class).lanes & self.spec.sub_reg_indices[index].lanes
    }

    /// Whether sub-register liveness is tracked for values of `class`.
    #[inline]
    pub fn tracks_lanes(&self, class: ClassId) -> bool {
        self.spec.tracks_lanes && self.class(class).disjoint_parts
    }
}
