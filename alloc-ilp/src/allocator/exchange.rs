//! Minimizes the copies of a register assignment by exchanging two registers over a region of the function.
//!
//! For one pair of cells, every instruction has a binary choice: to exchange their contents or not. An
//! exchange keeps the assignment valid wherever both values accept the other cell, and changes the cost only
//! at the region's boundary and at copies to physical registers. The best region is then a minimum cut, as in
//! the alpha-beta swap of Boykov, Veksler and Zabih. It generalizes a Kempe chain, which may not split.
//!
//! A site that would gain from a boundary is not submodular. It is replaced by an upper bound that is exact
//! for no change and for one of the two sides exchanging. Small random costs let the search cross plateaus.
//! The result is a local optimum, and tuples never move.

use alloc_core::min_cut::{FlowNetwork, Node};
use alloc_core::{BlockId, InstId, Point, ids};
use hashbrown::HashMap;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::Random;
use super::budget::Budget;
use super::copies::{CopyCosts, CopyOperand, Moves};
use super::grid::{Grid, Occupant};
use super::plan::Plan;
use super::registers::{CellSet, iter_cells};

/// The search ends after this many sweeps over all pairs of cells without a gain.
const MAX_STALE_SWEEPS: u32 = 4;
/// The steps that one exchange takes for each instruction and edge.
const STEPS_PER_SITE: u64 = 20;
/// The largest random cost of a node, relative to its frequency.
const NOISE: f64 = 0.01;

/// The decision at one point.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    /// Both cells are empty.
    Irrelevant,
    Pinned,
    /// The cells are exchanged if the node is on the sink side.
    Free(Node),
}

struct Exchanger<'a> {
    plan: &'a Plan<'a>,
    grid: Grid,
    costs: CopyCosts<'a>,
    /// The usable cells at each instruction.
    usable: Vec<CellSet>,
    random: &'a mut Random,
    network: FlowNetwork,
    choices: Vec<Choice>,
    pair: [usize; 2],
    /// The cell whose value moves where a boundary would gain, or `None` to choose at random each time.
    moving_cell: Option<usize>,
}

pub(super) fn minimize_copies(plan: &Plan, grid: Grid, random: &mut Random, budget: &mut Budget) -> Grid {
    let function = plan.context.analyses.function;
    let mut exchanger = Exchanger {
        plan,
        costs: CopyCosts::new(plan, &grid),
        grid: grid.clone(),
        usable: function.insts().indices().map(|inst| plan.find_usable_cells(inst)).collect(),
        random,
        network: FlowNetwork::default(),
        choices: vec![Choice::Irrelevant; function.end().index()],
        pair: [0; 2],
        moving_cell: None,
    };
    let (mut best_cost, mut best, mut stale_sweeps) = (exchanger.costs.compute_total(&grid), grid, 0);
    while stale_sweeps < MAX_STALE_SWEEPS && best_cost > 0.0 && !budget.is_exhausted() {
        for pair in exchanger.list_pairs() {
            if !budget.is_exhausted() {
                budget.spend(STEPS_PER_SITE * exchanger.costs.sites.len() as u64);
                exchanger.exchange_cells(pair);
            }
        }
        let cost = exchanger.costs.compute_total(&exchanger.grid);
        stale_sweeps = if cost < best_cost - 1e-3 * (best_cost + 1.0) { 0 } else { stale_sweeps + 1 };
        if cost < best_cost {
            best_cost = cost;
            best.clone_from(&exchanger.grid);
        }
    }
    best
}

impl Exchanger<'_> {
    /// The pairs of one bank in random order. Of the cells that nothing uses, one per bank takes part.
    fn list_pairs(&mut self) -> Vec<[usize; 2]> {
        let banks = &self.plan.context.registers.banks;
        let points = ids(Point::new(0)..Point::new(self.choices.len()));
        let occupied = points.fold(0, |cells, point| cells | self.grid.get_occupied_cells(point));
        let operands = self.costs.copies.iter().flatten().flat_map(|(operands, _)| operands);
        let fixed =
            operands.fold(
                0,
                |cells, operand| if let CopyOperand::Fixed(fixed) = operand { cells | fixed } else { cells },
            );
        let mut pairs = Vec::new();
        for a in iter_cells(occupied) {
            let cells = banks[a] & !self.plan.unsaved;
            let unused = iter_cells(cells & !occupied & !fixed).take(1);
            let partners =
                iter_cells(cells & (occupied | fixed)).filter(|&b| b > a || occupied >> b & 1 == 0);
            pairs.extend(partners.chain(unused).map(|b| [a, b]));
        }
        pairs.shuffle(self.random);
        pairs
    }

    fn exchange_cells(&mut self, pair: [usize; 2]) {
        let function = self.plan.context.analyses.function;
        self.pair = pair;
        self.moving_cell = pair.get(self.random.random_range(0..3u32) as usize).copied();
        self.network.clear();
        function.blocks().indices().for_each(|block| self.add_block(block));
        (function.insts().len()..self.costs.sites.len()).for_each(|site| self.add_site(site));
        self.add_bundles();
        self.network.solve();

        let is_exchanged =
            |choice| matches!(choice, Choice::Free(node) if self.network.is_on_sink_side(node));
        for (index, _) in self.choices.iter().enumerate().filter(|&(_, &choice)| is_exchanged(choice)) {
            let point = Point::new(index);
            let occupants = pair.map(|cell| self.grid.get_occupant(point, cell));
            for (cell, occupant) in pair.into_iter().rev().zip(occupants) {
                self.grid.set_occupant(
                    point,
                    cell,
                    occupant.map(|occupant| move_occupant(self.plan, occupant, cell)),
                );
            }
        }
        for site in self.costs.sites.iter_mut().filter(|site| site.frequency > 0.0) {
            let [before, after] = site.points.map(|point| is_exchanged(self.choices[point.index()]));
            if before != after || before && !site.moves.is_empty() {
                site.update_moves(&self.grid);
            }
        }
    }

    fn get_occupants(&self, point: Point) -> [Option<Occupant>; 2] {
        self.pair.map(|cell| self.grid.get_occupant(point, cell))
    }

    fn add_block(&mut self, id: BlockId) {
        let block = &self.plan.context.analyses.function.blocks()[id];
        let frequency = self.plan.context.get_block_frequency(id);
        let mut previous = [None; 2];
        for inst in ids(block.insts.clone()) {
            let (early, late) = (self.get_occupants(inst.early()), self.get_occupants(inst.late()));
            let index = inst.early().index();
            // A boundary within a run of instructions that do not involve the pair may as well be at its end.
            let continues_run = inst > block.label() + 1
                && inst != block.last()
                && (early, late) == (previous, previous)
                && self.costs.copies[inst].is_none()
                && self.costs.sites[inst.index() - 1].moves.is_empty();
            previous = late;
            if continues_run {
                let choice = self.choices[index - 1];
                self.choices[index..index + 2].fill(choice);
                continue;
            }
            let passes_through = (0..2).any(|side| early[side].is_some() && early[side] == late[side]);
            let [can_exchange_early, can_exchange_late] =
                [early, late].map(|occupants| self.can_exchange(inst, occupants));
            if passes_through {
                let choice = self.add_choice(early, can_exchange_early && can_exchange_late, frequency);
                self.choices[index..index + 2].fill(choice);
            } else {
                self.choices[index] = self.add_choice(early, can_exchange_early, frequency);
                self.choices[index + 1] = self.add_choice(late, can_exchange_late, frequency);
            }
            if inst != block.label() {
                self.add_site(inst.index() - 1);
            }
            self.add_copy(inst, [early, late]);
        }
    }

    fn can_exchange(&self, inst: InstId, occupants: [Option<Occupant>; 2]) -> bool {
        occupants.into_iter().zip(self.pair.into_iter().rev()).all(|(occupant, cell)| {
            occupant.is_none_or(|occupant| {
                let constraint = &self.plan.occupancy.constraints[occupant.constraint];
                constraint.is_scalar && (constraint.cells & self.usable[inst.index()]) >> cell & 1 != 0
            })
        })
    }

    fn add_choice(&mut self, occupants: [Option<Occupant>; 2], can_exchange: bool, frequency: f64) -> Choice {
        if occupants == [None; 2] {
            return Choice::Irrelevant;
        }
        if !can_exchange {
            return Choice::Pinned;
        }
        let choice = Choice::Free(self.network.add_node());
        let noise = self.random.random_range(-NOISE..NOISE) * frequency;
        self.add_exchange_cost(choice, noise);
        choice
    }

    /// Charges `cost`, which may be negative, if the cells are exchanged at `choice`.
    fn add_exchange_cost(&mut self, choice: Choice, cost: f64) {
        match choice {
            Choice::Free(node) if cost > 0.0 => self.network.add_supply(node, cost),
            Choice::Free(node) => self.network.add_demand(node, -cost),
            Choice::Irrelevant | Choice::Pinned => {}
        }
    }

    /// Charges `cost` if exactly one of `choices` exchanges. If it is a gain, some value goes from
    /// `source_cell` to the other cell of the pair there.
    fn add_boundary_cost(&mut self, choices: [Choice; 2], cost: f64, source_cell: usize) {
        match choices {
            [Choice::Free(a), Choice::Free(b)] if a == b => {}
            [Choice::Free(a), Choice::Free(b)] if cost >= 0.0 => self.network.add_arcs(a, b, cost, cost),
            [Choice::Free(_), Choice::Free(_)] => {
                let moves_source: bool =
                    self.moving_cell.map_or_else(|| self.random.random(), |cell| cell == source_cell);
                self.add_exchange_cost(choices[usize::from(!moves_source)], cost);
                self.add_exchange_cost(choices[usize::from(moves_source)], -cost);
            }
            _ => choices.into_iter().for_each(|choice| self.add_exchange_cost(choice, cost)),
        }
    }

    fn add_site(&mut self, index: usize) {
        let site = &self.costs.sites[index];
        let choices = site.points.map(|point| self.choices[point.index()]);
        if site.frequency == 0.0 || choices.contains(&Choice::Irrelevant) || choices == [Choice::Pinned; 2] {
            return;
        }
        let cells @ [a, b] = self.pair.map(|cell| cell as u8);
        let [before, after] =
            site.points.map(|point| self.get_occupants(point).map(|it| it.map(|it| it.vreg)));
        let staying = (0..2).filter(|&side| before[side].is_some() && before[side] == after[side]);
        let moves = site.moves.iter().copied().chain(staying.map(|side| (cells[side], cells[side])));
        let exchange_destination =
            |(from, to): (u8, u8)| (from, if cells.contains(&to) { a ^ b ^ to } else { to });
        let exchanged: Moves = moves.map(exchange_destination).filter(|(from, to)| from != to).collect();
        let compute_cost = |moves| self.costs.compute_moves_cost(&self.grid, site, moves);
        let cost = compute_cost(&exchanged) - compute_cost(&site.moves);
        let source_cell = self.pair[usize::from(!site.moves.contains(&(a, b)))];
        self.add_boundary_cost(choices, cost, source_cell);
    }

    /// `occupants` are those at the early and the late point of `inst`.
    fn add_copy(&mut self, inst: InstId, occupants: [[Option<Occupant>; 2]; 2]) {
        let Some((operands, cost)) = self.costs.copies[inst] else { return };
        let find_end = |end: usize| match operands[end] {
            CopyOperand::Value(vreg) => {
                let side = occupants[end].iter().position(|it| it.is_some_and(|it| it.vreg == vreg))?;
                Some((self.pair[side], self.choices[inst.early().index() + end]))
            }
            CopyOperand::Fixed(cells) => {
                self.pair.into_iter().find(|cell| cells >> cell & 1 != 0).map(|cell| (cell, Choice::Pinned))
            }
        };
        if let (Some((from, source)), Some((to, def))) = (find_end(0), find_end(1)) {
            self.add_boundary_cost([source, def], if from == to { cost } else { -cost }, from);
        }
    }

    /// Makes all ends of a bundle decide alike.
    fn add_bundles(&mut self) {
        let (context, mut first_choices) = (self.plan.context, HashMap::new());
        for (block, bundles) in context.analyses.function.blocks().iter().zip(&context.bundles) {
            for (point, bundle) in [block.start(), block.end() - 1].into_iter().zip(bundles) {
                let choice = self.choices[point.index()];
                if let Some(bundle) = bundle.filter(|_| choice != Choice::Irrelevant) {
                    let first = *first_choices.entry(bundle).or_insert(choice);
                    self.add_boundary_cost([first, choice], self.costs.prohibitive_cost, 0);
                }
            }
        }
    }
}

/// `occupant` in its register at `cell`.
fn move_occupant(plan: &Plan, occupant: Occupant, cell: usize) -> Occupant {
    let constraint = &plan.occupancy.constraints[occupant.constraint];
    let cells = &plan.context.registers.classes[constraint.class].cells;
    let index = constraint.regs.iter().find(|&index| cells[index] == 1 << cell);
    Occupant { index: index.expect("only a value that accepts `cell` is moved") as u8, ..occupant }
}
