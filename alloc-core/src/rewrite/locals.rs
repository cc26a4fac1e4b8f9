//! Packs virtual registers into the typed locals of a target without a register file (WebAssembly).
//!
//! Locals are unlimited, so nothing is split or spilled: the goal is few locals and few copies. Virtual
//! registers are visited in order of their start points. Each takes the free local that coalesces the most
//! copy cost, else the first local of its type that is free for its whole live range, else a new one.
//! Lifetime holes are used. This is greedy coloring, so the number of locals need not be minimal. A function
//! that returns twice (`setjmp`) shares no locals, because its CFG omits the second return.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use oxc_index::{IndexVec, index_vec};

use crate::analysis::intervals::{CopyRelatedOperand, LiveIntervals, Segment};
use crate::ir::{Allocation, Function, InstDisposition, InstKind, Location, Point, Slot, SlotId, VReg};
use crate::target::ClassId;

/// Assigns each virtual register one local for its whole live range. The parameters get the first locals.
pub(crate) fn pack_locals(function: &Function, intervals: &LiveIntervals) -> Allocation {
    let mut packer = LocalPacker {
        function,
        intervals,
        locals: IndexVec::new(),
        assigned_locals: index_vec![None; function.vreg_classes().len()],
        candidates: BTreeSet::new(),
        active: BinaryHeap::new(),
    };
    for &parameter in &function.parameters {
        let local = packer.add_local(packer.get_type(parameter));
        packer.assign_local(parameter, local);
    }
    let mut order: Vec<_> =
        intervals.roots().map(|root| (intervals.span(root).start, intervals[root].vreg)).collect();
    order.sort_unstable();
    for (start, vreg) in order {
        if packer.assigned_locals[vreg].is_none() {
            let local = match function.returns_twice {
                true => packer.add_local(packer.get_type(vreg)),
                false => packer
                    .find_hinted_local(vreg)
                    .unwrap_or_else(|| packer.find_first_free_local(vreg, start)),
            };
            packer.assign_local(vreg, local);
        }
    }
    packer.build_allocation()
}

struct Local {
    class: ClassId,
    /// The segments in which the local is occupied, as a map from end point to start point.
    occupied: BTreeMap<Point, Point>,
}

impl Local {
    /// The first occupied segment that overlaps one of `segments`.
    fn find_overlap(&self, segments: &[Segment]) -> Option<Segment> {
        for segment in segments {
            let (&end, &start) = self.occupied.range(segment.start + 1..).next()?;
            if start < segment.end {
                return Some(Segment { start, end });
            }
        }
        None
    }
}

struct LocalPacker<'a> {
    function: &'a Function,
    intervals: &'a LiveIntervals,
    locals: IndexVec<SlotId, Local>,
    assigned_locals: IndexVec<VReg, Option<SlotId>>,
    /// The locals that are not known to be occupied at the current start point.
    candidates: BTreeSet<(ClassId, SlotId)>,
    /// The other locals, each with the point at which it becomes free.
    active: BinaryHeap<Reverse<(Point, SlotId)>>,
}

impl<'a> LocalPacker<'a> {
    fn get_type(&self, vreg: VReg) -> ClassId {
        self.function.target().widest_class(self.function.vreg_classes()[vreg])
    }

    fn get_segments(&self, vreg: VReg) -> &'a [Segment] {
        self.intervals.segments(LiveIntervals::root(vreg))
    }

    fn add_local(&mut self, class: ClassId) -> SlotId {
        let local = self.locals.push(Local { class, occupied: BTreeMap::new() });
        self.candidates.insert((class, local));
        local
    }

    fn assign_local(&mut self, vreg: VReg, local: SlotId) {
        self.assigned_locals[vreg] = Some(local);
        let segments = self.get_segments(vreg);
        self.locals[local].occupied.extend(segments.iter().map(|segment| (segment.end, segment.start)));
    }

    /// The free local whose copies to and from `vreg` have the highest total cost.
    fn find_hinted_local(&self, vreg: VReg) -> Option<SlotId> {
        let mut savings = BTreeMap::new();
        for affinity in self.intervals.affinities(LiveIntervals::root(vreg)) {
            if let CopyRelatedOperand::Virtual { vreg: related_vreg, .. } = affinity.copy_related
                && let Some(local) = self.assigned_locals[related_vreg]
            {
                *savings.entry(local).or_insert(0.0) += affinity.cost;
            }
        }
        let is_free = |local: &Local| {
            local.class == self.get_type(vreg) && local.find_overlap(self.get_segments(vreg)).is_none()
        };
        let free = savings.into_iter().filter(|&(local, _)| is_free(&self.locals[local]));
        free.max_by(|a, b| f32::total_cmp(&a.1, &b.1)).map(|(local, _)| local)
    }

    /// The first local that is free for the live range of `vreg`, which begins at `start`, or a new one.
    fn find_first_free_local(&mut self, vreg: VReg, start: Point) -> SlotId {
        while let Some(&Reverse((_, local))) = self.active.peek().filter(|next| next.0.0 <= start) {
            self.active.pop();
            self.candidates.insert((self.locals[local].class, local));
        }
        let (class, mut next) = (self.get_type(vreg), SlotId::new(0));
        while let Some(&(_, local)) =
            self.candidates.range((class, next)..).next().filter(|candidate| candidate.0 == class)
        {
            let Some(overlap) = self.locals[local].find_overlap(self.get_segments(vreg)) else {
                return local;
            };
            // Start points only increase, so this local is of no use until the overlap ends.
            if overlap.start <= start {
                self.candidates.remove(&(class, local));
                self.active.push(Reverse((overlap.end, local)));
            }
            next = local + 1;
        }
        self.add_local(class)
    }

    /// The local of `vreg`. One that is never live has none yet, and can use any local of its type.
    fn get_or_assign_local(&mut self, vreg: VReg) -> SlotId {
        let class = self.get_type(vreg);
        let existing = self.assigned_locals[vreg]
            .or_else(|| self.locals.position(|local| local.class == class && !self.function.returns_twice));
        let local = existing.unwrap_or_else(|| self.add_local(class));
        *self.assigned_locals[vreg].insert(local)
    }

    fn build_allocation(mut self) -> Allocation {
        let function = self.function;
        let vregs = function.all_operands().iter().filter_map(|operand| operand.reg.as_virtual());
        let locations: IndexVec<_, _> =
            vregs.map(|vreg| Location::Slot(self.get_or_assign_local(vreg))).collect();
        let dispositions = function.insts().iter_enumerated().map(|(id, inst)| {
            let def = function.operand_ids(id).start;
            let is_identity = inst.kind == InstKind::Copy && locations[def] == locations[def + 1];
            if is_identity { InstDisposition::Deleted } else { InstDisposition::Kept }
        });
        let slots = self.locals.iter().map(|local| {
            let class = function.target().class(local.class);
            Slot { size: class.spill_size, align: class.spill_align, scalable: class.scalable }
        });
        Allocation {
            dispositions: dispositions.collect(),
            slots: slots.collect(),
            locations,
            ..Allocation::default()
        }
    }
}
