//! Accounting and packing of callee-saved registers.
//!
//! The first use of a callee-saved register costs a save and a restore, and later uses are free. No single
//! interval may repay that cost while several that share the register do, so an allocator decides for a
//! group of intervals. [`Assignment::pack_callee_saved`] forms the groups by first fit in order of
//! decreasing density (benefit per unit of the register that the interval consumes). The allocator then
//! compares each register's total benefit with its cost, and records the registers that it accepts in
//! [`UsedCalleeSavedRegs`].
//!
//! First fit is a heuristic for weighted interval packing. It never moves an interval to admit a later one.

use oxc_index::IndexVec;

use crate::analysis::intervals::IntervalId;
use crate::regalloc::Assignment;
use crate::regalloc::matrix::Footprint;
use crate::target::{ClassId, PReg, RegSet, SaveSet, Target};

/// The callee-saved registers that a function already saves, and thus may use at no further cost.
#[derive(Debug, Default)]
pub struct UsedCalleeSavedRegs {
    saves: SaveSet,
    /// The cached results of [`Self::registers`].
    cache: IndexVec<ClassId, Option<RegSet>>,
    cached_classes: Vec<ClassId>,
}

impl UsedCalleeSavedRegs {
    /// Starts on a function that saves the registers in `saves`.
    pub fn reset(&mut self, target: &Target, saves: SaveSet) {
        self.saves = SaveSet::NONE;
        self.add(saves);
        self.cache.resize(self.cache.len().max(target.spec().classes.len()), None);
    }

    /// The callee-saved registers in use.
    #[inline]
    pub fn saves(&self) -> SaveSet {
        self.saves
    }

    /// Marks the registers in `saves` as used.
    pub fn add(&mut self, saves: SaveSet) {
        self.saves |= saves;
        self.cached_classes.drain(..).for_each(|class| self.cache[class] = None);
    }

    /// The registers in the allocation order of `class` that need no additional save.
    #[inline]
    pub fn registers(&mut self, target: &Target, class: ClassId) -> RegSet {
        self.cache[class].unwrap_or_else(|| self.compute_registers(target, class))
    }

    #[cold]
    fn compute_registers(&mut self, target: &Target, class: ClassId) -> RegSet {
        let order = target.order(class);
        let unsaved =
            order.callee_saved.iter().filter(|&index| !self.saves.covers(target.saves(order.reg(index))));
        self.cached_classes.push(class);
        *self.cache[class].insert(order.all & !unsaved.collect::<RegSet>())
    }
}

/// An unassigned interval that would benefit from a callee-saved register.
#[derive(Clone, Copy, Debug)]
pub struct CalleeSavedCandidate {
    /// The interval.
    pub interval: IntervalId,
    /// The spill cost that a register would avoid.
    pub benefit: f32,
    /// The packing priority: `benefit` relative to how much of a register the interval consumes.
    pub density: f32,
    /// The register that [`Assignment::pack_callee_saved`] selected, if any was free.
    pub reg: Option<PReg>,
}

impl Assignment<'_> {
    /// Sorts `candidates` by decreasing density (stably), and assigns each the first free register among
    /// those that `get_allowed` returns for its footprint. `footprint` is a scratch buffer.
    #[inline]
    pub fn pack_callee_saved(
        &mut self,
        candidates: &mut [CalleeSavedCandidate],
        footprint: &mut Footprint,
        mut get_allowed: impl FnMut(&Self, &Footprint) -> RegSet,
    ) {
        candidates.sort_by(|a, b| b.density.total_cmp(&a.density));
        for candidate in candidates {
            let id = candidate.interval;
            footprint.load(self.intervals, id);
            let allowed = get_allowed(self, footprint);
            candidate.reg = self.first_free(footprint, allowed).map(|index| self.order(id).reg(index));
            if let Some(reg) = candidate.reg {
                self.assign(id, reg);
            }
        }
    }
}
