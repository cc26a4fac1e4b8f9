//! The cost of keeping a value on each side of a split, and of moving it between the sides.

use std::ops::{Index, IndexMut};

use alloc_core::intervals::{Use, UseFlags};
use alloc_core::{Assignment, InstId, IntervalId, RegSet, SpillCost, VReg};

/// A value for each side of a split: the region and its complement.
///
/// It is also indexed by a `bool`, where `true` selects `inside`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerSide<T> {
    /// For the complement, which is in memory or in another register.
    pub outside: T,
    /// For the region, which is in a register.
    pub inside: T,
}

impl<T> Index<bool> for PerSide<T> {
    type Output = T;

    #[inline]
    fn index(&self, is_inside: bool) -> &T {
        if is_inside { &self.inside } else { &self.outside }
    }
}

impl<T> IndexMut<bool> for PerSide<T> {
    #[inline]
    fn index_mut(&mut self, is_inside: bool) -> &mut T {
        if is_inside { &mut self.inside } else { &mut self.outside }
    }
}

/// Where the complement of a split goes, which determines what is counted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Complement {
    /// To memory, or it is rematerialized from `remat_def`. Costs are those of the cost model.
    Memory { remat_def: Option<InstId> },
    /// Back to the queue. As in LLVM, each transition between the sides counts as one copy.
    #[default]
    Requeued,
    /// To a register. Each side is in one of its given registers, and only copies have a cost.
    Registers(PerSide<RegSet>),
}

/// The costs, per execution, of splitting one value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SplitCosts {
    pub complement: Complement,
    /// The cost of entering the region: a reload, a rematerialization or a copy.
    pub enter: f32,
    /// The cost of leaving the region: a store or a copy.
    pub leave: f32,
    /// Bounds the frequency of `leave`, since a value with one def can be stored there instead.
    pub max_leave_frequency: f32,
    /// The code size cost of an inserted instruction, which is independent of its frequency.
    pub size_cost: f32,
}

impl SplitCosts {
    /// LLVM's costs: the frequency of the split copies.
    pub const COPY_COUNT: Self = Self {
        complement: Complement::Requeued,
        enter: 1.0,
        leave: 1.0,
        max_leave_frequency: f32::MAX,
        size_cost: 0.0,
    };

    /// The costs of splitting `vreg` between a register and memory.
    #[inline]
    pub fn for_memory(assignment: &Assignment, vreg: VReg) -> Self {
        let SpillCost { remat_def, reload, store, max_store_frequency } = assignment.compute_spill_cost(vreg);
        Self {
            complement: Complement::Memory { remat_def },
            enter: reload,
            leave: store,
            max_leave_frequency: max_store_frequency,
            size_cost: assignment.spill_options.size_cost,
        }
    }

    /// The costs of splitting a value between two sets of registers.
    pub fn for_registers(assignment: &Assignment, regs: PerSide<RegSet>) -> Self {
        let copy = assignment.analyses.target.costs().copy;
        Self {
            complement: Complement::Registers(regs),
            enter: copy,
            leave: copy,
            max_leave_frequency: f32::MAX,
            size_cost: assignment.spill_options.size_cost,
        }
    }

    #[inline]
    pub fn is_complement_in_memory(&self) -> bool {
        matches!(self.complement, Complement::Memory { .. })
    }

    #[inline]
    pub fn is_complement_in_register(&self) -> bool {
        matches!(self.complement, Complement::Registers(_))
    }

    #[inline]
    pub fn is_complement_requeued(&self) -> bool {
        matches!(self.complement, Complement::Requeued)
    }

    /// Returns the cost of a transition to each side, in code that executes with `frequency`.
    #[inline]
    pub fn compute_transition_costs(&self, frequency: f32) -> PerSide<f32> {
        // A store at the def serves all transitions, so it adds no code size to any one of them.
        let adds_store = self.max_leave_frequency == f32::MAX || frequency < self.max_leave_frequency;
        let size_cost = if adds_store { self.size_cost } else { 0.0 };
        PerSide {
            outside: self.leave * frequency.min(self.max_leave_frequency) + size_cost,
            inside: self.enter * frequency + self.size_cost,
        }
    }

    /// Returns the cost of leaving the region and entering it again, both with `frequency`.
    #[inline]
    pub fn compute_leave_and_enter_cost(&self, frequency: f32) -> f32 {
        let costs = self.compute_transition_costs(frequency);
        costs.inside + costs.outside
    }

    /// Returns the cost of `use_site` with the value in memory (`outside`) and in a register (`inside`).
    #[inline]
    pub fn compute_use_costs(&self, use_site: &Use) -> PerSide<f32> {
        let reload = self.enter * use_site.frequency + self.size_cost;
        // The def of a rematerialized value is deleted unless it is inside.
        if matches!(self.complement, Complement::Memory { remat_def: Some(def) } if def == use_site.inst) {
            return PerSide { outside: 0.0, inside: reload };
        }
        let needs_store = use_site.writes() && !use_site.flags.contains(UseFlags::UNDEFINES);
        let store = if needs_store { self.leave * use_site.frequency + self.size_cost } else { 0.0 };
        PerSide { outside: store + if use_site.reads() { reload } else { 0.0 }, inside: 0.0 }
    }
}

/// Returns what the cost model charges for spilling the interval `id` at every use.
pub fn compute_interval_spill_cost(assignment: &Assignment, id: IntervalId) -> f32 {
    let costs = SplitCosts::for_memory(assignment, assignment.intervals[id].vreg);
    let use_costs = assignment.intervals.uses(id).iter().map(|use_site| costs.compute_use_costs(use_site));
    use_costs.map(|costs| costs.outside - costs.inside).sum::<f32>().max(0.0)
}

/// As [`compute_interval_spill_cost`], plus a reload wherever the value passes to another of its split products.
/// Without those, a product that only carries the value through a hot loop would seem free to spill.
pub(crate) fn compute_product_spill_cost(assignment: &Assignment, id: IntervalId) -> f32 {
    let (vreg, copy_cost) = (assignment.intervals[id].vreg, assignment.analyses.target.costs().copy);
    let outgoing = assignment
        .intervals
        .affinities(id)
        .iter()
        .filter(|copy| copy.is_split_copy_of(vreg) && !copy.point.is_early());
    let frequency = outgoing.map(|copy| copy.cost).sum::<f32>() / copy_cost.max(f32::MIN_POSITIVE);
    compute_interval_spill_cost(assignment, id) + frequency * assignment.compute_spill_cost(vreg).reload
}

/// Returns 2 if `use_site` both reads and writes the value, 1 if it does either, and else 0.
#[inline]
pub(crate) fn count_accesses(use_site: &Use) -> f32 {
    f32::from(u8::from(use_site.reads()) + u8::from(use_site.writes()))
}
