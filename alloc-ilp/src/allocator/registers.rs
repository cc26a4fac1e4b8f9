//! The register file of one function, as *cells*: the fewest units that tell which registers alias.
//!
//! A cell is a unit group, unless every register that contains the group also contains another one. On
//! x86-64, `al`, `eax` and `rax` are thus one cell, and a pair has two. Register pressure is a count of
//! cells, and register assignment moves values between cells.

use std::collections::BTreeMap;

use alloc_core::matrix::LiveRegMatrix;
use alloc_core::target::SaveSet;
use alloc_core::{ClassId, Function, IndexVec, PReg, Point, RegSet, Target, UnitGroup, ids};

/// A set of cells, as one bit for each.
pub(super) type CellSet = u128;

/// The members of `cells`, lowest first.
pub(super) fn iter_cells(mut cells: CellSet) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let cell = (cells != 0).then(|| cells.trailing_zeros() as usize)?;
        cells &= cells - 1;
        Some(cell)
    })
}

/// What one widest class can use.
#[derive(Clone, Default)]
pub(super) struct ClassCells {
    /// The cells of each register of the allocation order.
    pub cells: Vec<CellSet>,
    /// At each point, the registers that overlap no live physical register.
    pub unblocked: IndexVec<Point, RegSet>,
}

impl ClassCells {
    pub fn collect_cells(&self, regs: RegSet) -> CellSet {
        regs.iter().fold(0, |cells, index| cells | self.cells[index])
    }

    /// The registers that lie entirely within `cells`.
    pub fn find_regs_within(&self, cells: CellSet) -> RegSet {
        (0..self.cells.len()).filter(|&index| self.cells[index] & !cells == 0).collect()
    }
}

pub(super) struct RegisterFile {
    /// The unit group of each cell.
    groups: Vec<UnitGroup>,
    /// Empty for a class that is not the widest class of a virtual register.
    pub classes: IndexVec<ClassId, ClassCells>,
    /// For each cell, the cells of all classes that contain it.
    pub banks: Vec<CellSet>,
    /// At each point, the cells that physical registers leave to some class.
    pub unblocked: IndexVec<Point, CellSet>,
    /// The cells of callee-saved registers.
    pub callee_saved: CellSet,
    /// The cells of each callee-saved register that the function need not save unless it is allocated.
    pub optional_saves: Vec<CellSet>,
}

impl RegisterFile {
    /// Returns `None` if there are more cells than a [`CellSet`] holds.
    pub fn new(function: &Function) -> Option<Self> {
        let target = &**function.target();
        let mut used =
            Vec::from_iter(function.vreg_classes().iter().map(|&class| target.widest_class(class)));
        used.sort_unstable();
        used.dedup();
        let regs = Vec::from_iter(used.iter().flat_map(|&class| target.order(class).regs()).copied());
        let groups = select_groups(target, &regs);
        if groups.len() > CellSet::BITS as usize {
            return None;
        }
        let mut file = Self {
            banks: vec![0; groups.len()],
            groups,
            classes: IndexVec::from_vec(vec![ClassCells::default(); target.spec().classes.len()]),
            unblocked: IndexVec::from_vec(vec![0; function.end().index()]),
            callee_saved: 0,
            optional_saves: Vec::new(),
        };
        let mut matrix = LiveRegMatrix::default();
        matrix.reset(function);
        for class in used {
            let order = target.order(class);
            let find_unblocked = |point| {
                order.all.iter().filter(|&index| matrix.is_free_at(target, order.reg(index), point)).collect()
            };
            let class_cells = ClassCells {
                cells: order.regs().iter().map(|&reg| file.find_cells(target, reg)).collect(),
                unblocked: ids(Point::new(0)..function.end()).map(find_unblocked).collect(),
            };
            for (cells, &regs) in file.unblocked.iter_mut().zip(&class_cells.unblocked) {
                *cells |= class_cells.collect_cells(regs);
            }
            let bank = class_cells.collect_cells(order.all);
            iter_cells(bank).for_each(|cell| file.banks[cell] |= bank);
            file.classes[class] = class_cells;
        }
        file.find_saves(target, &regs, matrix.fixed_saves());
        Some(file)
    }

    fn find_saves(&mut self, target: &Target, regs: &[PReg], fixed_saves: SaveSet) {
        let mut cell_saves = vec![SaveSet::ALL; self.cell_count()];
        for &reg in regs {
            iter_cells(self.find_cells(target, reg)).for_each(|cell| cell_saves[cell] &= target.saves(reg));
        }
        for (cell, &saves) in cell_saves.iter().enumerate().filter(|(_, saves)| !saves.is_empty()) {
            self.callee_saved |= 1 << cell;
            if !fixed_saves.covers(saves) && !cell_saves[..cell].contains(&saves) {
                let sharing = (cell..cell_saves.len()).filter(|&other| cell_saves[other] == saves);
                self.optional_saves.push(sharing.fold(0, |cells, other| cells | 1 << other));
            }
        }
    }

    pub fn cell_count(&self) -> usize {
        self.groups.len()
    }

    pub fn find_cells(&self, target: &Target, reg: PReg) -> CellSet {
        let find_cell = |&(group, _): &(UnitGroup, _)| self.groups.iter().position(|&other| other == group);
        target.unit_groups(reg).iter().filter_map(find_cell).fold(0, |cells, cell| cells | 1 << cell)
    }
}

/// The unit groups of `regs` that become cells, in order of their first register.
fn select_groups(target: &Target, regs: &[PReg]) -> Vec<UnitGroup> {
    let mut owners = BTreeMap::<UnitGroup, Vec<usize>>::new();
    for (index, &reg) in regs.iter().enumerate() {
        target.unit_groups(reg).iter().for_each(|&(group, _)| owners.entry(group).or_default().push(index));
    }
    let is_redundant = |group: UnitGroup| {
        let own = &owners[&group];
        target.unit_groups(regs[own[0]]).iter().any(|&(other, _)| {
            (owners[&other].len(), group) > (own.len(), other)
                && own.iter().all(|index| owners[&other].binary_search(index).is_ok())
        })
    };
    let mut groups = Vec::from_iter(owners.keys().copied().filter(|&group| !is_redundant(group)));
    groups.sort_by_key(|group| owners[group][0]);
    groups
}
