//! Sequentializes a parallel copy: orders its copies so that none overwrites the source of another.
//!
//! Registers may overlap partially, as tuples do, so a copy can be blocked by several others and the
//! dependence graph is not just trees and simple cycles. The algorithm repeatedly emits a copy whose
//! destination overlaps no other pending source. If there is none, it breaks a dependence by moving one
//! source to a scratch register or, if none is free, to the value's spill slot, from which the destination
//! is reloaded last. A class without a direct copy goes through its cross-copy class or the slot likewise.
//!
//! Each step rescans the pending copies, which is cubic in the worst case; their number is bounded by the
//! size of the register file. Swap instructions are not used. A copy whose own source and destination
//! overlap is emitted as one copy, and the writer orders its sub-register moves.

use crate::ir::{EditKind, SlotId, VReg};
use crate::target::{ClassId, LaneMask, PReg, Target};

/// A copy of `vreg` between registers.
#[derive(Clone, Copy, Debug)]
pub struct RegCopy {
    /// The value that is copied.
    pub vreg: VReg,
    /// The source register.
    pub from: PReg,
    /// The destination register.
    pub to: PReg,
}

/// The context of one parallel copy, and the sink for its instructions.
pub trait CopyEmitter {
    /// The register class of `vreg`.
    fn get_class(&self, vreg: VReg) -> ClassId;

    /// A register of `class` that passes `filter` and holds no live value before or after the parallel copy.
    fn find_scratch(&self, class: ClassId, filter: impl Fn(PReg) -> bool) -> Option<PReg>;

    /// The lanes of `vreg` that are live after the parallel copy.
    fn get_live_lanes(&self, vreg: VReg) -> LaneMask;

    /// The spill slot of `vreg`.
    fn get_slot(&mut self, vreg: VReg) -> SlotId;

    /// Appends an edit of `vreg`.
    fn push_edit(&mut self, vreg: VReg, kind: EditKind);

    /// Appends one copy.
    fn emit_copy(&mut self, RegCopy { vreg, from, to }: RegCopy) {
        self.push_edit(vreg, EditKind::Copy { from, to, lanes: self.get_live_lanes(vreg) });
    }

    /// Appends a store of `vreg` to its spill slot.
    fn emit_spill(&mut self, vreg: VReg, from: PReg) {
        let to = self.get_slot(vreg);
        self.push_edit(vreg, EditKind::Spill { from, to });
    }

    /// Appends a load of `vreg` from its spill slot.
    fn emit_reload(&mut self, vreg: VReg, to: PReg) {
        let from = self.get_slot(vreg);
        self.push_edit(vreg, EditKind::Reload { from, to });
    }
}

/// A parallel copy under construction. It has at most one copy per virtual register.
#[derive(Debug, Default)]
pub struct ParallelCopy {
    pending: Vec<RegCopy>,
    /// The copies whose source has been stored to its spill slot.
    spilled: Vec<RegCopy>,
}

impl ParallelCopy {
    /// Adds `copy`, whose source and destination must differ.
    #[inline]
    pub fn add_copy(&mut self, copy: RegCopy) {
        debug_assert!(copy.from != copy.to, "identity copy {copy:?}");
        debug_assert!(
            self.pending.iter().all(|other| other.vreg != copy.vreg),
            "second copy of {}",
            copy.vreg
        );
        self.pending.push(copy);
    }

    /// Emits all copies in a safe order, and leaves the parallel copy empty.
    pub fn emit_copies(&mut self, target: &Target, emitter: &mut impl CopyEmitter) {
        debug_assert!(
            self.pending.iter().enumerate().all(|(index, copy)| {
                self.pending[..index].iter().all(|other| !target.overlap(copy.to, other.to))
            }),
            "destinations of a parallel copy overlap: {:?}",
            self.pending
        );
        let is_blocked_by =
            |copy: &RegCopy, other: &RegCopy| copy.vreg != other.vreg && target.overlap(copy.to, other.from);
        while !self.pending.is_empty() {
            let ready_index = self
                .pending
                .iter()
                .position(|copy| !self.pending.iter().any(|other| is_blocked_by(copy, other)));
            // A source in a scratch register blocks nothing, so each copy is chosen as a blocker at most once.
            let index = ready_index
                .or_else(|| self.pending.iter().position(|other| is_blocked_by(&self.pending[0], other)))
                .expect("a copy that is not ready has a blocker");
            let (copy, is_ready) = (self.pending.remove(index), ready_index.is_some());
            let class = emitter.get_class(copy.vreg);
            let scratch = match (is_ready, target.class(class).cross_copy) {
                (true, None) => {
                    emitter.emit_copy(copy);
                    continue;
                }
                (true, Some(cross_copy_class)) => self.find_scratch(target, emitter, cross_copy_class),
                (false, None) => self.find_scratch(target, emitter, class),
                (false, Some(_)) => None,
            };
            if let Some(scratch) = scratch {
                emitter.emit_copy(RegCopy { to: scratch, ..copy });
                if is_ready {
                    emitter.emit_copy(RegCopy { from: scratch, ..copy });
                } else {
                    self.pending.push(RegCopy { from: scratch, ..copy });
                }
            } else {
                emitter.emit_spill(copy.vreg, copy.from);
                self.spilled.push(copy);
            }
        }
        self.spilled.drain(..).for_each(|copy| emitter.emit_reload(copy.vreg, copy.to));
    }

    /// A scratch register of `class` that does not already hold the source of a pending copy.
    fn find_scratch(&self, target: &Target, emitter: &impl CopyEmitter, class: ClassId) -> Option<PReg> {
        emitter.find_scratch(class, |reg| !self.pending.iter().any(|copy| target.overlap(copy.from, reg)))
    }
}

#[cfg(test)]
mod tests;
