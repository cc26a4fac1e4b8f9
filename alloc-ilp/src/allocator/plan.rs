//! A solution of the spilling program, as register assignment and code emission read it.

use alloc_core::{InstId, Point};

use super::context::Context;
use super::frame::FrameRegion;
use super::model::{Model, StoreSite};
use super::pressure::{Entry, Occupancy};
use super::program::Solution;
use super::registers::CellSet;

/// Says which values are in a register at each point, but not in which.
pub(super) struct Plan<'a> {
    pub context: &'a Context<'a>,
    pub frame: &'a FrameRegion,
    pub model: &'a Model,
    pub occupancy: &'a Occupancy,
    pub solution: &'a Solution,
    /// The cells of the callee-saved registers that must not be used.
    pub unsaved: CellSet,
}

impl<'a> Plan<'a> {
    /// The values that are in a register at `point`, in ascending order.
    pub fn iter_in_register(&self, point: Point) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let solution = self.solution;
        self.occupancy.get_entries(point).iter().filter(move |entry| solution[entry.var])
    }

    pub fn iter_stores(&self) -> impl Iterator<Item = &StoreSite> {
        self.model
            .stores
            .iter()
            .filter(|store| self.solution[store.dirty[0]] && !self.solution[store.dirty[1]])
    }

    pub fn find_usable_cells(&self, inst: InstId) -> CellSet {
        self.frame.find_usable_cells(self.context, inst) & !self.unsaved
    }
}
