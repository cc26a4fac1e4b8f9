//! Allocation orders.

use oxc_index::IndexVec;

use super::{RegSet, Target};
use crate::target::{ClassId, MaskId, PReg};

/// An index into an [`AllocationOrder`], also called a register's *rank*. [`RegSet`]s are sets of these.
pub type OrderIndex = usize;

/// The allocatable registers of a class, in order of preference: the class's order without reserved
/// registers, with callee-saved registers last, and truncated to [`RegSet::CAPACITY`].
#[derive(Debug)]
pub struct AllocationOrder {
    regs: Vec<PReg>,
    indices: IndexVec<PReg, u8>,
    preserved: IndexVec<MaskId, RegSet>,
    /// Every register in the order.
    pub all: RegSet,
    /// The registers that overlap a callee-saved register.
    pub callee_saved: RegSet,
    /// The registers with a nonzero cost per use.
    pub with_cost_per_use: RegSet,
    /// The registers of `all`, as indices into the order of [`Target::widest_class`].
    pub within_widest: RegSet,
}

const NO_INDEX: u8 = u8::MAX;

/// The indices of the `regs` that satisfy `predicate`.
fn select_regs(regs: &[PReg], predicate: impl Fn(PReg) -> bool) -> RegSet {
    RegSet(regs.iter().rfold(0, |set, &reg| set << 1 | u64::from(predicate(reg))))
}

impl AllocationOrder {
    pub(super) fn new(target: &Target, class: ClassId) -> Self {
        let spec = target.spec();
        let usable = spec.classes[class].order.iter().copied().filter(|&reg| !target.is_reserved(reg));
        let mut regs: Vec<PReg> = usable.collect();
        regs.sort_by_key(|&reg| !target.saves(reg).is_empty());
        regs.truncate(RegSet::CAPACITY);

        let mut indices = IndexVec::from_vec(vec![NO_INDEX; spec.registers.len()]);
        for (index, &reg) in regs.iter().enumerate() {
            indices[reg] = index as u8;
        }
        let all = select_regs(&regs, |_| true);
        let widest = target.widest_class(class);
        let masks = spec.call_masks.indices().map(|mask| target.get_preserved_regs(mask));
        Self {
            preserved: masks.map(|preserved| select_regs(&regs, |reg| preserved[reg])).collect(),
            all,
            callee_saved: select_regs(&regs, |reg| !target.saves(reg).is_empty()),
            with_cost_per_use: select_regs(&regs, |reg| spec.registers[reg].cost_per_use > 0),
            within_widest: if widest == class { all } else { target.order(widest).to_reg_set(&regs) },
            indices,
            regs,
        }
    }

    /// The registers, most preferred first.
    #[inline]
    pub fn regs(&self) -> &[PReg] {
        &self.regs
    }

    /// The register at `index`.
    #[inline]
    pub fn reg(&self, index: OrderIndex) -> PReg {
        self.regs[index]
    }

    /// The index of `reg`, if it is in the order.
    #[inline]
    pub fn rank(&self, reg: PReg) -> Option<OrderIndex> {
        let index = self.indices[reg];
        (index != NO_INDEX).then_some(usize::from(index))
    }

    /// Whether `reg` is in the order.
    #[inline]
    pub fn contains(&self, reg: PReg) -> bool {
        self.indices[reg] != NO_INDEX
    }

    /// The set of those `regs` that are in the order.
    pub fn to_reg_set(&self, regs: &[PReg]) -> RegSet {
        regs.iter().filter_map(|&reg| self.rank(reg)).collect()
    }

    /// The registers that a call with `mask` preserves.
    #[inline]
    pub fn preserved(&self, mask: MaskId) -> RegSet {
        self.preserved[mask]
    }
}
