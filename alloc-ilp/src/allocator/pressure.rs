//! Which values may be in which registers at each point, and the capacity rows that follow from that.
//!
//! For each set of cells that some value is confined to at a point, the values that are confined to it must
//! fit in it (Hall's condition). A value that passes through an instruction keeps its register, so it is
//! confined to those that are free at both of the instruction's points and that its call preserves. A row
//! that cannot be violated, or that a neighbor implies, is omitted.
//!
//! The rows are sufficient for an assignment only if the sets are nested and no register is a tuple.

use alloc_core::intervals::UseFlags;
use alloc_core::{ClassId, IndexVec, Point, RegSet, VReg, define_ids, ids};
use hashbrown::HashMap;

use super::context::Context;
use super::frame::FrameRegion;
use super::model::Model;
use super::program::{ONE, Program, Row, Var};
use super::registers::CellSet;
use super::values::find_class_regs;

/// The number of preceding rows that a new row is compared with.
const DOMINANCE_WINDOW: usize = 4;

define_ids! {
    /// An index into [`Occupancy::constraints`].
    ConstraintId(u32) = "constraint{}";
}

/// The registers that a value may have at a point.
pub(super) struct Constraint {
    pub class: ClassId,
    pub regs: RegSet,
    pub cells: CellSet,
    /// The number of cells of the smallest register.
    weight: u8,
    /// Whether every register of the class is one cell.
    pub is_scalar: bool,
}

/// A value that is in a register at a point if `var` is 1.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub vreg: VReg,
    pub var: Var,
    pub constraint: ConstraintId,
}

pub(super) struct Occupancy {
    pub constraints: IndexVec<ConstraintId, Constraint>,
    /// Sorted by point, then by value.
    entries: Vec<Entry>,
    /// The index of the first entry of each point, and then the number of entries.
    starts: Vec<usize>,
}

impl Occupancy {
    pub fn new(context: &Context, model: &Model) -> Self {
        let mut starts = vec![0; context.analyses.function.end().index() + 1];
        for piece in model.pieces.iter().flatten() {
            ids(piece.segment.start..piece.segment.end).for_each(|point| starts[point.index() + 1] += 1);
        }
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let (mut entries, mut next) = (vec![Entry::default(); starts[starts.len() - 1]], starts.clone());
        let (mut constraints, mut interned) = (IndexVec::new(), HashMap::new());
        for (vreg, pieces) in model.pieces.iter_enumerated() {
            let (class, mut previous_end) = (context.values[vreg].class, None);
            for piece in pieces {
                let (start, end) = (piece.segment.start, piece.segment.end);
                for point in ids(start..end) {
                    let passes_through = match point.is_early() {
                        true => point + 1 < end,
                        false => point > start || previous_end == Some(start),
                    };
                    let regs = find_allowed_regs(context, vreg, point, passes_through);
                    let constraint = *interned
                        .entry((class, regs))
                        .or_insert_with(|| constraints.push(build_constraint(context, class, regs)));
                    entries[next[point.index()]] = Entry { vreg, var: piece.var, constraint };
                    next[point.index()] += 1;
                }
                previous_end = Some(end);
            }
        }
        Self { constraints, entries, starts }
    }

    pub fn get_entries(&self, point: Point) -> &[Entry] {
        &self.entries[self.starts[point.index()]..self.starts[point.index() + 1]]
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub fn add_rows(&self, context: &Context, frame: &FrameRegion, program: &mut Program) {
        let (optional, mut sets) = (program.collect_save_cells(), Vec::new());
        for (id, block) in context.analyses.function.blocks().iter_enumerated() {
            let first_row = program.rows.len();
            for point in ids(block.start()..block.end()) {
                let usable = frame.find_usable_cells(context, point.inst());
                let get_cells = |entry: &Entry| self.constraints[entry.constraint].cells & usable;
                sets.clear();
                for cells in self.get_entries(point).iter().map(get_cells) {
                    sets.extend((!sets.contains(&cells)).then_some(cells));
                }
                for &set in &sets {
                    let is_confined = |entry: &&Entry| {
                        get_cells(entry) & !set == 0 && (get_cells(entry) == 0) == (set == 0)
                    };
                    let confined = self.get_entries(point).iter().filter(is_confined);
                    let weighted =
                        confined.map(|entry| (entry.var, self.constraints[entry.constraint].weight));
                    let capacity = (set & !optional).count_ones() as i32;
                    if weighted.clone().map(|(_, weight)| i32::from(weight)).sum::<i32>() > capacity {
                        let scale = context.get_block_frequency(id);
                        let row =
                            Row { entries: weighted.collect(), capacity, saved_cells: set & optional, scale };
                        add_row(program, first_row, row);
                    }
                }
            }
        }
    }
}

fn find_allowed_regs(context: &Context, vreg: VReg, point: Point, passes_through: bool) -> RegSet {
    let (function, target) = (context.analyses.function, context.analyses.target);
    let (value, inst) = (&context.values[vreg], point.inst());
    let unblocked = &context.registers.classes[value.class].unblocked;
    let mut regs = value.allowed & unblocked[point];
    if passes_through {
        regs &= unblocked[inst.early()] & unblocked[inst.late()];
        let is_call_result =
            || value.find_reference(inst).is_some_and(|it| it.flags.contains(UseFlags::CALL_RESULT));
        if let Some(mask) = function.insts()[inst].call_mask.filter(|_| !is_call_result()) {
            regs &= target.order(value.class).preserved(mask);
        }
    }
    let operands = function.operands(inst).iter().filter(|operand| operand.reg == vreg.into());
    operands.fold(regs, |regs, operand| regs & find_class_regs(target, value.class, operand.class))
}

fn build_constraint(context: &Context, class: ClassId, regs: RegSet) -> Constraint {
    let class_cells = &context.registers.classes[class];
    let sizes = class_cells.cells.iter().map(|cells| cells.count_ones() as u8);
    Constraint {
        class,
        regs,
        cells: class_cells.collect_cells(regs),
        weight: sizes.clone().min().unwrap_or(1),
        is_scalar: sizes.max() == Some(1),
    }
}

/// Adds `row` unless a recent row from `first_row` on implies it, and removes those that it implies.
fn add_row(program: &mut Program, first_row: usize, mut row: Row) {
    let constants = row.entries.extract_if(.., |entry| entry.0 == ONE);
    row.capacity -= constants.map(|(_, weight)| i32::from(weight)).sum::<i32>();
    row.entries.sort_unstable();
    program.is_infeasible |= row.compute_capacity(!0) < 0;
    let first = first_row.max(program.rows.len().saturating_sub(DOMINANCE_WINDOW));
    if !program.rows[first..].iter().any(|other| other.implies(&row)) {
        program.rows.extract_if(first.., |other| row.implies(other)).for_each(drop);
        program.rows.push(row);
    }
}
