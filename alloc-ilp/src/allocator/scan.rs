//! The first register assignment for a solution of the spilling program.
//!
//! One pass over the blocks, predecessors first, gives registers to the values that the solution has in one at
//! each instruction. A value stays where it is if it may. Any other takes a free register or, failing that,
//! displaces others along an augmenting path. The result is valid, but has more copies than necessary.
//!
//! The search is incomplete where registers are tuples, or where unsplittable edges impose conflicting
//! registers. The scan then fails, and the solution is dropped.

use alloc_core::{BlockId, EdgeId, IndexVec, InstId, InstKind, OrderIndex, Point, RegSet, VReg, ids};
use hashbrown::HashMap;

use super::context::{BundleId, Site};
use super::grid::{Grid, Occupant};
use super::plan::Plan;
use super::pressure::ConstraintId;
use super::registers::{CellSet, iter_cells};

/// A value that needs a register at one instruction.
struct Request<'a> {
    vreg: VReg,
    constraint: ConstraintId,
    /// Whether it needs the register at the early point and at the late one.
    points: [bool; 2],
    regs: RegSet,
    /// The cells of each register of its class.
    cells: &'a [CellSet],
    /// The cells to take if they are free, in decreasing order of preference.
    hints: [CellSet; 3],
}

struct Scanner<'a> {
    plan: &'a Plan<'a>,
    grid: Grid,
    /// The cells that each value had last.
    last_cells: IndexVec<VReg, CellSet>,
    /// Whether each value is in a register across a call.
    needs_callee_saved: IndexVec<VReg, bool>,
    bundle_regs: HashMap<(BundleId, VReg), OrderIndex>,
}

pub(super) fn assign_registers(plan: &Plan) -> Option<Grid> {
    let (context, function) = (plan.context, plan.context.analyses.function);
    let mut scanner = Scanner {
        plan,
        grid: Grid::new(context.registers.cell_count(), function.end()),
        last_cells: IndexVec::from_vec(vec![0; context.values.len()]),
        needs_callee_saved: IndexVec::from_vec(vec![false; context.values.len()]),
        bundle_regs: HashMap::new(),
    };
    for call in &context.calls {
        plan.iter_in_register(call.late()).for_each(|entry| scanner.needs_callee_saved[entry.vreg] = true);
    }
    let loops = context.analyses.loops;
    let get_frequency = |edge: EdgeId| context.get_site_frequency(Site::Edge(edge));
    for &block in loops.order() {
        let edges = function.pred_edges(block).iter().copied();
        let scanned =
            edges.filter(|&edge| loops.position(function.edges()[edge].from) < loops.position(block));
        let hottest = scanned.max_by(|&a, &b| get_frequency(a).total_cmp(&get_frequency(b)));
        let mut previous = hottest.map(|edge| context.get_site_points(Site::Edge(edge))[0]);
        for inst in ids(function.blocks()[block].insts.clone()) {
            scanner.assign_inst(block, inst, previous)?;
            previous = Some(inst.late());
        }
    }
    Some(scanner.grid)
}

impl<'a> Scanner<'a> {
    /// Assigns the points of `inst`. `previous` is the point whose registers to keep.
    fn assign_inst(&mut self, block: BlockId, inst: InstId, previous: Option<Point>) -> Option<()> {
        let mut requests = self.collect_requests(inst);
        let find_bundle =
            |request: &Request| self.find_bundle(block, inst, request.vreg).filter(|_| request.points[1]);
        let bundles = Vec::from_iter(requests.iter().map(find_bundle));
        let mut chosen = vec![None; requests.len()];
        for (index, request) in requests.iter_mut().enumerate() {
            if let Some(&reg) =
                bundles[index].and_then(|bundle| self.bundle_regs.get(&(bundle, request.vreg)))
            {
                request.regs &= RegSet::single(reg);
            }
            let current = previous
                .filter(|_| request.points[0])
                .and_then(|point| self.grid.find_value(point, request.vreg));
            chosen[index] =
                current.map(|(_, occupant)| occupant.get_index()).filter(|&reg| request.regs.has(reg));
        }
        for index in 0..requests.len() {
            if chosen[index].is_none()
                && !place_request(&requests, &mut chosen, index, &mut vec![false; requests.len()])
            {
                return None;
            }
        }
        for ((request, reg), bundle) in requests.iter().zip(chosen).zip(bundles) {
            let reg = reg.expect("every request has been placed");
            let occupant = Occupant { vreg: request.vreg, constraint: request.constraint, index: reg as u8 };
            for (point, _) in [inst.early(), inst.late()]
                .into_iter()
                .zip(request.points)
                .filter(|&(_, is_needed)| is_needed)
            {
                iter_cells(request.cells[reg])
                    .for_each(|cell| self.grid.set_occupant(point, cell, Some(occupant)));
            }
            self.last_cells[request.vreg] = request.cells[reg];
            self.bundle_regs.extend(bundle.map(|bundle| ((bundle, request.vreg), reg)));
        }
        Some(())
    }

    /// The bundle that fixes the register of `vreg` at the late point of `inst`, which is in `block`.
    fn find_bundle(&self, block: BlockId, inst: InstId, vreg: VReg) -> Option<BundleId> {
        let context = self.plan.context;
        let bounds = &context.analyses.function.blocks()[block];
        if inst == bounds.label() {
            return context.bundles[block][0];
        }
        (inst == bounds.last()).then(|| context.find_exit_bundle(block, vreg))?
    }

    fn collect_requests(&self, inst: InstId) -> Vec<Request<'a>> {
        let (plan, context) = (self.plan, self.plan.context);
        let mut requests = Vec::<Request>::new();
        let (usable, copy_cells) = (plan.find_usable_cells(inst), self.find_copy_cells(inst));
        // The late entry of a value that passes through has the constraints of both points.
        for (point, is_late) in [(inst.late(), true), (inst.early(), false)] {
            let late_count = requests.len();
            for entry in plan.iter_in_register(point) {
                if let Ok(index) =
                    requests[..late_count].binary_search_by_key(&entry.vreg, |request| request.vreg)
                {
                    requests[index].points[0] = true;
                    continue;
                }
                let constraint = &plan.occupancy.constraints[entry.constraint];
                let class = &context.registers.classes[constraint.class];
                let callee_saved =
                    if self.needs_callee_saved[entry.vreg] { context.registers.callee_saved } else { 0 };
                requests.push(Request {
                    vreg: entry.vreg,
                    constraint: entry.constraint,
                    points: [!is_late, is_late],
                    regs: constraint.regs & class.find_regs_within(usable),
                    cells: &class.cells,
                    hints: [self.last_cells[entry.vreg], callee_saved, copy_cells],
                });
            }
        }
        requests
    }

    /// If `inst` is a copy, the cells of its operands.
    fn find_copy_cells(&self, inst: InstId) -> CellSet {
        let context = self.plan.context;
        let function = context.analyses.function;
        let operands =
            if function.insts()[inst].kind == InstKind::Copy { function.operands(inst) } else { &[] };
        operands.iter().fold(0, |cells, operand| {
            match (operand.reg.as_virtual(), operand.reg.as_physical()) {
                (Some(vreg), _) => cells | self.last_cells[vreg],
                (_, reg) => {
                    cells | reg.map_or(0, |reg| context.registers.find_cells(context.analyses.target, reg))
                }
            }
        })
    }
}

/// Chooses a register for the request at `index`, and moves requests that are not `visited` if necessary.
fn place_request(
    requests: &[Request],
    chosen: &mut [Option<OrderIndex>],
    index: usize,
    visited: &mut [bool],
) -> bool {
    let request = &requests[index];
    visited[index] = true;
    let is_simultaneous =
        |&other: &usize| (0..2).any(|point| request.points[point] && requests[other].points[point]);
    let simultaneous = (0..requests.len()).filter(is_simultaneous);
    let placed =
        Vec::from_iter(simultaneous.filter_map(|other| Some((other, requests[other].cells[chosen[other]?]))));
    let occupied = placed.iter().fold(0, |occupied, (_, cells)| occupied | cells);
    let free = request.regs.iter().filter(|&reg| request.cells[reg] & occupied == 0);
    if let Some(reg) = free.min_by_key(|&reg| request.hints.map(|hint| request.cells[reg] & hint == 0)) {
        chosen[index] = Some(reg);
        return true;
    }
    for reg in request.regs.iter() {
        let displaced =
            placed.iter().filter(|(_, cells)| cells & request.cells[reg] != 0).map(|&(other, _)| other);
        if displaced.clone().any(|other| visited[other]) {
            continue;
        }
        let backup = chosen.to_vec();
        displaced.clone().for_each(|other| chosen[other] = None);
        chosen[index] = Some(reg);
        if displaced.clone().all(|other| place_request(requests, chosen, other, visited)) {
            return true;
        }
        chosen.copy_from_slice(&backup);
    }
    false
}
