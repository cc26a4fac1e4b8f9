//! A register assignment: the value in each cell at each program point.
//!
//! A value keeps its register through an instruction. Between instructions and on edges, it may move to any
//! other, at the cost of a copy.

use alloc_core::{OrderIndex, Point, VReg};

use super::pressure::ConstraintId;
use super::registers::{CellSet, iter_cells};

/// A value in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Occupant {
    pub vreg: VReg,
    /// The registers that the value could have instead.
    pub constraint: ConstraintId,
    /// The register, in the order of the value's class.
    pub index: u8,
}

impl Occupant {
    pub fn get_index(self) -> OrderIndex {
        self.index.into()
    }
}

#[derive(Clone)]
pub(super) struct Grid {
    /// By cell, then by point, so that the scan of one cell reads memory in order.
    occupants: Vec<Option<Occupant>>,
    occupied: Vec<CellSet>,
}

impl Grid {
    pub fn new(cell_count: usize, end: Point) -> Self {
        Self { occupants: vec![None; cell_count * end.index()], occupied: vec![0; end.index()] }
    }

    pub fn get_occupant(&self, point: Point, cell: usize) -> Option<Occupant> {
        self.occupants[cell * self.occupied.len() + point.index()]
    }

    pub fn set_occupant(&mut self, point: Point, cell: usize, occupant: Option<Occupant>) {
        self.occupants[cell * self.occupied.len() + point.index()] = occupant;
        let occupied = &mut self.occupied[point.index()];
        *occupied = *occupied & !(1 << cell) | CellSet::from(occupant.is_some()) << cell;
    }

    pub fn get_occupied_cells(&self, point: Point) -> CellSet {
        self.occupied[point.index()]
    }

    /// The occupied cells at `point`. A tuple is the occupant of each of its cells.
    pub fn iter_occupants(&self, point: Point) -> impl Iterator<Item = (usize, Occupant)> {
        iter_cells(self.get_occupied_cells(point))
            .filter_map(move |cell| Some((cell, self.get_occupant(point, cell)?)))
    }

    /// The first cell of `vreg` at `point`, if it is in a register.
    pub fn find_value(&self, point: Point, vreg: VReg) -> Option<(usize, Occupant)> {
        self.iter_occupants(point).find(|(_, occupant)| occupant.vreg == vreg)
    }
}
