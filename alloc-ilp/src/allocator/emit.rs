//! Lowers a register assignment to an [`Allocation`].
//!
//! The shared rewriter cannot be used, because it keeps no value beyond its last use and so recomputes none
//! from such inputs. Here the program has already placed the stores. Everything else follows from the
//! registers on the two sides of each site: the code there is the stores, a parallel copy, and then the
//! reloads and rematerializations, inputs first.

use std::cmp::Reverse;

use alloc_core::intervals::Segment;
use alloc_core::lowering::{CopyEmitter, ParallelCopy, RegCopy, SlotAllocator, would_clobber};
use alloc_core::{
    Allocation, ClassId, EdgeSite, Edit, EditKind, IndexVec, InsertPoint, InstDisposition, InstId, InstKind,
    LaneMask, Location, Operand, PReg, Point, SlotId, TracedSegment, VReg, ids,
};

use super::context::Site;
use super::grid::{Grid, Occupant};
use super::plan::Plan;
use super::values::{ValueKind, iter_inputs};

struct Emitter<'a> {
    plan: &'a Plan<'a>,
    grid: &'a Grid,
    allocation: Allocation,
    slots: SlotAllocator,
    /// The current site, and the points before and after it.
    insert_point: InsertPoint,
    points: [Point; 2],
}

/// The allocation, without debug locations.
pub(super) fn emit_allocation(plan: &Plan, grid: &Grid) -> Allocation {
    let function = plan.context.analyses.function;
    let mut emitter = Emitter {
        plan,
        grid,
        allocation: Allocation::default(),
        slots: SlotAllocator::default(),
        insert_point: InsertPoint::After(InstId::new(0)),
        points: [Point::new(0); 2],
    };
    emitter.slots.reset(function);
    let mut stored_values = IndexVec::<InstId, _>::from_vec(vec![Vec::new(); function.insts().len()]);
    for store in plan.iter_stores() {
        if let Site::After(inst) = store.site {
            stored_values[inst].push(store.vreg);
        }
    }
    function.insts().indices().for_each(|inst| emitter.rewrite_inst(inst, &stored_values[inst]));

    // The code of an incoming edge precedes that of the block, which precedes that of an outgoing edge.
    let locate_site = |site| match site {
        Site::After(inst) => (InsertPoint::After(inst), 1),
        Site::Edge(edge) => {
            let edge_site = function.edge_site(edge);
            let insert_point = edge_site.to_insert_point(edge).expect("a blocked edge is not a site");
            (insert_point, if matches!(edge_site, EdgeSite::Top(_)) { 0 } else { 2 })
        }
    };
    let stores = plan.iter_stores().map(|store| (store.site, Some(store.vreg)));
    let mut steps = Vec::from_iter(stores.chain(plan.context.iter_move_sites().map(|site| (site, None))));
    steps.sort_by_cached_key(|&(site, _)| locate_site(site));
    for (site, stored) in steps {
        (emitter.insert_point, emitter.points) = (locate_site(site).0, plan.context.get_site_points(site));
        match stored {
            // A dirty value is in no register only after a constant def that has become the store.
            Some(vreg) => emitter
                .find_reg(emitter.points[0], vreg)
                .into_iter()
                .for_each(|from| emitter.emit_spill(vreg, from)),
            None => emitter.emit_moves(site),
        }
    }
    let get_span = |vreg: VReg| {
        let pieces = &plan.model.pieces[vreg];
        Segment { start: pieces[0].segment.start, end: pieces[pieces.len() - 1].segment.end }
    };
    emitter.slots.share_slots(function, get_span, &mut emitter.allocation);
    emitter.allocation
}

/// The assignment as `explain` shows it.
pub(super) fn list_segments(plan: &Plan, grid: &Grid) -> Vec<TracedSegment> {
    let mut segments = Vec::<TracedSegment>::new();
    let mut last_indices = IndexVec::<VReg, Option<usize>>::from_vec(vec![None; plan.context.values.len()]);
    for point in ids(Point::new(0)..plan.context.analyses.function.end()) {
        for (_, occupant) in grid.iter_occupants(point) {
            let (vreg, reg) = (occupant.vreg, get_reg(plan, occupant));
            match last_indices[vreg].map(|index| &mut segments[index]) {
                Some(last) if last.reg == reg && last.span.end >= point => last.span.end = point + 1,
                _ => {
                    last_indices[vreg] = Some(segments.len());
                    segments.push(TracedSegment { vreg, span: point..point + 1, reg });
                }
            }
        }
    }
    segments
}

fn get_reg(plan: &Plan, occupant: Occupant) -> PReg {
    plan.context.analyses.target.order(plan.context.values[occupant.vreg].class).reg(occupant.get_index())
}

impl Emitter<'_> {
    fn find_reg(&self, point: Point, vreg: VReg) -> Option<PReg> {
        self.grid.find_value(point, vreg).map(|(_, occupant)| get_reg(self.plan, occupant))
    }

    /// The register of `operand`, unless it is folded or `inst` is deleted.
    fn find_operand_reg(&self, inst: InstId, operand: &Operand) -> Option<PReg> {
        let context = self.plan.context;
        let Some(vreg) = operand.reg.as_virtual() else { return operand.reg.as_physical() };
        match context.values[vreg].find_reference(inst).filter(|reference| !reference.is_optional()) {
            Some(reference) => {
                self.find_reg(if reference.writes() { inst.late() } else { inst.early() }, vreg)
            }
            // The def of a hoisted constant is no reference.
            None if operand.is_def() => None,
            // An undef use may name any register of its class.
            None => Some(context.analyses.target.order(operand.class).reg(0)),
        }
    }

    /// `stored` are the values that the plan stores after `inst`.
    fn rewrite_inst(&mut self, inst: InstId, stored: &[VReg]) {
        let context = self.plan.context;
        let (function, target) = (context.analyses.function, context.analyses.target);
        let (operands, kind) = (function.operands(inst), function.insts()[inst].kind);
        let is_dead_def = |operand: &Operand| {
            let is_deletable = |vreg: VReg| {
                kind == InstKind::ImplicitDef && !operand.is_partial_def()
                    || context.find_remat_def(vreg, Site::After(inst)) == Some(inst)
                        && !stored.contains(&vreg)
            };
            operand.is_def()
                && operand.reg.as_virtual().is_some_and(is_deletable)
                && self.find_operand_reg(inst, operand).is_none()
        };
        let mut disposition =
            if operands.iter().any(is_dead_def) { InstDisposition::Deleted } else { InstDisposition::Kept };
        let first = self.allocation.locations.len();
        for operand in operands {
            let location = match (operand.reg.as_virtual(), self.find_operand_reg(inst, operand)) {
                (Some(_), _) if disposition == InstDisposition::Deleted => Location::Nowhere,
                (_, Some(reg)) => Location::Reg(reg),
                (vreg, None) => {
                    let vreg = vreg.expect("a physical operand has a register");
                    if let ValueKind::Constant(def) = context.values[vreg].kind {
                        if would_clobber(function, def, InsertPoint::After(inst - 1)) {
                            disposition = InstDisposition::FlagSafe;
                        }
                        Location::Remat(def)
                    } else {
                        Location::Slot(self.slots.get_folded_slot(vreg, inst))
                    }
                }
            };
            self.allocation.locations.push(location);
        }
        if let (InstKind::Copy, &[Location::Reg(to), Location::Reg(from)]) =
            (kind, &self.allocation.locations.raw[first..])
            && target.sub_reg(to, operands[0].sub) == target.sub_reg(from, operands[1].sub)
        {
            disposition = InstDisposition::Deleted;
        }
        self.allocation.dispositions.push(disposition);
    }

    fn emit_moves(&mut self, site: Site) {
        let (context, [before, after]) = (self.plan.context, self.points);
        let (mut parallel_copy, mut loads) = (ParallelCopy::default(), Vec::new());
        for vreg in self.plan.iter_in_register(after).map(|entry| entry.vreg) {
            let to = self.find_reg(after, vreg).expect("the grid has every value of the plan");
            let is_early_clobber = || {
                context.values[vreg].find_reference(after.inst()).is_some_and(|it| it.writes() && !it.reads())
            };
            match self.find_reg(before, vreg) {
                Some(from) if from == to => {}
                _ if is_early_clobber() => {}
                Some(from) => parallel_copy.add_copy(RegCopy { vreg, from, to }),
                None => loads.push((vreg, to)),
            }
        }
        parallel_copy.emit_copies(context.analyses.target, self);
        loads.sort_by_key(|&(vreg, _)| Reverse(context.values[vreg].depth));
        loads.into_iter().for_each(|(vreg, to)| self.emit_load(site, vreg, to));
    }

    fn emit_load(&mut self, site: Site, vreg: VReg, to: PReg) {
        let function = self.plan.context.analyses.function;
        if let Some(inst) = self.plan.context.find_remat_def(vreg, site)
            && let Some(inputs) =
                iter_inputs(function, inst).map(|(input, _)| self.find_reg(self.points[1], input)).collect()
        {
            let flag_safe = would_clobber(function, inst, self.insert_point);
            return self.push_edit(vreg, EditKind::Remat { inst, to, inputs, flag_safe });
        }
        self.emit_reload(vreg, to);
    }
}

impl CopyEmitter for Emitter<'_> {
    fn get_class(&self, vreg: VReg) -> ClassId {
        self.plan.context.values[vreg].class
    }

    fn find_scratch(&self, class: ClassId, filter: impl Fn(PReg) -> bool) -> Option<PReg> {
        let context = self.plan.context;
        // A cross-copy class that no value has is not tracked, so it yields no register.
        let class_cells = Some(&context.registers.classes[class]).filter(|class| !class.cells.is_empty())?;
        let find_free = |point: Point| {
            let free = self.plan.find_usable_cells(point.inst()) & !self.grid.get_occupied_cells(point);
            class_cells.unblocked[point] & class_cells.find_regs_within(free)
        };
        let free = find_free(self.points[0]) & find_free(self.points[1]);
        free.iter().map(|index| context.analyses.target.order(class).reg(index)).find(|&reg| filter(reg))
    }

    fn get_live_lanes(&self, vreg: VReg) -> LaneMask {
        self.plan.context.intervals.live_lanes(vreg, self.points[1])
    }

    fn get_slot(&mut self, vreg: VReg) -> SlotId {
        self.slots.get_slot(vreg)
    }

    fn push_edit(&mut self, vreg: VReg, kind: EditKind) {
        self.allocation.edits.push(Edit { insert_point: self.insert_point, vreg, kind });
    }
}
