//! The cost of the copies that a register assignment needs: those of the input that it does not eliminate,
//! and a parallel copy wherever values change registers.

use alloc_core::{IndexVec, InstId, InstKind, Operand, Point, VReg};
use smallvec::SmallVec;

use super::context::Site;
use super::grid::Grid;
use super::plan::Plan;
use super::registers::CellSet;

/// A list of source and destination cells.
pub(super) type Moves = SmallVec<(u8, u8), 4>;

/// A site for a parallel copy.
#[derive(Clone, Default)]
pub(super) struct MoveSite {
    pub points: [Point; 2],
    pub frequency: f64,
    /// The cost of a jump, if the site needs one and has no other code.
    jump_cost: f64,
    /// The cells that could break a cycle if no value occupied them.
    scratch: CellSet,
    pub moves: Moves,
}

/// An operand of a copy of the input.
#[derive(Clone, Copy)]
pub(super) enum CopyOperand {
    Value(VReg),
    Fixed(CellSet),
}

pub(super) struct CopyCosts<'a> {
    /// The site after each instruction, then that on each edge. One that can hold no copy has frequency 0.
    pub sites: Vec<MoveSite>,
    /// The source and the destination of each copy that is not folded, and its cost.
    pub copies: IndexVec<InstId, Option<([CopyOperand; 2], f64)>>,
    /// More than any assignment costs.
    pub prohibitive_cost: f64,
    banks: &'a [CellSet],
    copy_cost: f64,
    /// The cost of breaking a cycle through memory, less that of the copy that this replaces.
    memory_cycle_cost: f64,
}

impl<'a> CopyCosts<'a> {
    pub fn new(plan: &Plan<'a>, grid: &Grid) -> Self {
        let (context, function) = (plan.context, plan.context.analyses.function);
        let (registers, costs) = (&context.registers, context.analyses.target.costs());
        let get_index = |site| match site {
            Site::After(inst) => inst.index(),
            Site::Edge(edge) => function.insts().len() + edge.index(),
        };
        let mut sites = vec![MoveSite::default(); function.insts().len() + function.edges().len()];
        let find_scratch = |point: Point| plan.find_usable_cells(point.inst()) & registers.unblocked[point];
        for site in context.iter_move_sites() {
            let points @ [before, after] = context.get_site_points(site);
            let has_load =
                || plan.iter_in_register(after).any(|entry| grid.find_value(before, entry.vreg).is_none());
            let jump_cost = context.get_jump_cost(site);
            sites[get_index(site)] = MoveSite {
                points,
                frequency: context.get_site_frequency(site),
                jump_cost: if jump_cost > 0.0 && has_load() { 0.0 } else { jump_cost },
                scratch: find_scratch(before) & find_scratch(after),
                moves: Moves::new(),
            };
            sites[get_index(site)].update_moves(grid);
        }
        plan.iter_stores().for_each(|store| sites[get_index(store.site)].jump_cost = 0.0);

        let convert_operand = |operand: &Operand, point| match operand.reg.as_virtual() {
            Some(vreg) => grid.find_value(point, vreg).map(|_| CopyOperand::Value(vreg)),
            None => operand
                .reg
                .as_physical()
                .map(|reg| CopyOperand::Fixed(registers.find_cells(context.analyses.target, reg))),
        };
        let convert_copy = |inst: InstId| match (function.insts()[inst].kind, function.operands(inst)) {
            (InstKind::Copy, [def, source]) if source.is_read() => Some((
                [convert_operand(source, inst.early())?, convert_operand(def, inst.late())?],
                context.get_site_frequency(Site::After(inst)) * f64::from(costs.copy),
            )),
            _ => None,
        };
        let max_move_cost = f64::from(costs.spill + costs.reload + costs.copy + costs.jump + 1.0);
        let total_frequency: f64 = sites.iter().map(|site| site.frequency).sum();
        Self {
            prohibitive_cost: (total_frequency + 1.0) * max_move_cost * f64::from(CellSet::BITS),
            sites,
            copies: function.insts().indices().map(convert_copy).collect(),
            banks: &registers.banks,
            copy_cost: costs.copy.into(),
            memory_cycle_cost: (costs.spill + costs.reload - costs.copy).max(costs.copy).into(),
        }
    }

    pub fn compute_total(&self, grid: &Grid) -> f64 {
        let find_cells = |operand, point| -> CellSet {
            match operand {
                CopyOperand::Value(vreg) => grid.find_value(point, vreg).map_or(0, |(cell, _)| 1 << cell),
                CopyOperand::Fixed(cells) => cells,
            }
        };
        let remaining = self.copies.iter_enumerated().filter_map(|(inst, &copy)| {
            let ([source, def], cost) = copy?;
            (find_cells(source, inst.early()) & find_cells(def, inst.late()) == 0).then_some(cost)
        });
        let parallel = self.sites.iter().map(|site| self.compute_moves_cost(grid, site, &site.moves));
        remaining.sum::<f64>() + parallel.sum::<f64>()
    }

    /// The cost of `moves`, none of which is an identity, at `site`.
    pub fn compute_moves_cost(&self, grid: &Grid, site: &MoveSite, moves: &[(u8, u8)]) -> f64 {
        if moves.is_empty() {
            return 0.0;
        }
        let mut cost = moves.len() as f64 * self.copy_cost + site.jump_cost;
        let find_destination = |&cell: &u8| moves.iter().find(|(from, _)| *from == cell).map(|&(_, to)| to);
        // A cycle is counted at its lowest cell.
        for &(first, to) in moves {
            let mut path = std::iter::successors(Some(to), find_destination).take(moves.len());
            if path.find(|&cell| cell <= first) == Some(first) {
                let occupied =
                    grid.get_occupied_cells(site.points[0]) | grid.get_occupied_cells(site.points[1]);
                let has_scratch = site.scratch & !occupied & self.banks[usize::from(first)] != 0;
                cost += if has_scratch { self.copy_cost } else { self.memory_cycle_cost };
            }
        }
        cost * site.frequency
    }
}

impl MoveSite {
    pub fn update_moves(&mut self, grid: &Grid) {
        let [before, after] = self.points;
        self.moves.clear();
        for (to, occupant) in grid.iter_occupants(after) {
            if grid.get_occupant(before, to).is_none_or(|previous| previous.vreg != occupant.vreg) {
                self.moves
                    .extend(grid.find_value(before, occupant.vreg).map(|(from, _)| (from as u8, to as u8)));
            }
        }
    }
}
