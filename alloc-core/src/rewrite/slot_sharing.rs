//! Spill slot allocation and sharing (LLVM's stack slot coloring).
//!
//! While edits are generated, each virtual register gets a private slot on first demand. Afterward, a
//! linear scan over the registers' live ranges merges private slots of equal size and alignment whose
//! ranges are disjoint, and renumbers all references. A range is approximated by its hull, from the first
//! point to the last, so lifetime holes are not used, nor are the parts in which the slot holds nothing.
//! A function that returns twice (`setjmp`) shares no slots, because its CFG omits the second return.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use oxc_index::IndexVec;

use crate::analysis::intervals::Segment;
use crate::ir::{Allocation, EditKind, Function, InstId, Location, Point, Slot, SlotId, VReg};
use crate::util::{ids, reset_table};

/// Allocates a private slot for each virtual register, and merges them once all are known.
#[derive(Debug, Default)]
pub struct SlotAllocator {
    private_slots: IndexVec<VReg, Option<SlotId>>,
    /// The virtual register of each private slot.
    owners: IndexVec<SlotId, VReg>,
    /// The instructions with an operand that names a private slot.
    folded_insts: Vec<InstId>,
    /// The layout, start point, end point and id of each private slot.
    ranges: Vec<(Slot, Point, Point, SlotId)>,
    /// The shared slots of one layout, by the point at which they become free.
    active: BinaryHeap<Reverse<(Point, SlotId)>>,
    /// The shared slot for each private slot.
    shared_slots: IndexVec<SlotId, SlotId>,
}

impl SlotAllocator {
    /// Starts on `function`, with no slots.
    pub fn reset(&mut self, function: &Function) {
        reset_table(&mut self.private_slots, function.vreg_classes().len(), None);
        self.owners.clear();
    }

    /// The private slot of `vreg`, which all of its split products use.
    #[inline]
    pub fn get_slot(&mut self, vreg: VReg) -> SlotId {
        *self.private_slots[vreg].get_or_insert_with(|| self.owners.push(vreg))
    }

    /// The private slot of `vreg`, for an operand that is folded into `inst`.
    pub fn get_folded_slot(&mut self, vreg: VReg, inst: InstId) -> SlotId {
        self.folded_insts.push(inst);
        self.get_slot(vreg)
    }

    /// Fills `allocation.slots`, and replaces each private slot in `allocation` with its shared slot.
    /// `get_span` gives a segment that contains every point at which a virtual register is live.
    pub fn share_slots(
        &mut self,
        function: &Function,
        get_span: impl Fn(VReg) -> Segment,
        allocation: &mut Allocation,
    ) {
        self.color_slots(function, get_span, &mut allocation.slots);
        for edit in &mut allocation.edits {
            if let EditKind::Spill { to: slot, .. } | EditKind::Reload { from: slot, .. } = &mut edit.kind {
                *slot = self.shared_slots[*slot];
            }
        }
        // A stack map is listed once for each value that it folds, and must be renumbered only once.
        self.folded_insts.sort_unstable();
        self.folded_insts.dedup();
        for operand in self.folded_insts.drain(..).flat_map(|inst| ids(function.operand_ids(inst))) {
            if let Location::Slot(slot) = &mut allocation.locations[operand] {
                *slot = self.shared_slots[*slot];
            }
        }
    }

    /// Computes `self.shared_slots`, with one linear scan for each slot layout.
    fn color_slots(
        &mut self,
        function: &Function,
        get_span: impl Fn(VReg) -> Segment,
        slots: &mut IndexVec<SlotId, Slot>,
    ) {
        assert!(slots.is_empty(), "slots are shared once per allocation");
        let target = function.target();
        self.ranges.clear();
        self.ranges.extend(self.owners.iter_enumerated().map(|(private_slot, &vreg)| {
            let class = target.class(function.vreg_classes()[vreg]);
            let span = get_span(vreg);
            let layout = Slot { size: class.spill_size, align: class.spill_align, scalable: class.scalable };
            // A folded def may write its slot before the instruction has read all of its operands.
            (layout, span.start.inst().early(), span.end, private_slot)
        }));
        self.ranges.sort_unstable();
        reset_table(&mut self.shared_slots, self.owners.len(), SlotId::default());
        for ranges in self.ranges.chunk_by(|a, b| a.0 == b.0) {
            self.active.clear();
            for &(layout, start, end, private_slot) in ranges {
                let has_expired =
                    self.active.peek().is_some_and(|&Reverse((free_from, _))| free_from <= start);
                let expired = if has_expired && !function.returns_twice { self.active.pop() } else { None };
                self.shared_slots[private_slot] =
                    expired.map_or_else(|| slots.push(layout), |Reverse((_, slot))| slot);
                self.active.push(Reverse((end, self.shared_slots[private_slot])));
            }
        }
    }
}
