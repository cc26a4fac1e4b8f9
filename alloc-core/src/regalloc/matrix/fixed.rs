//! Computes fixed interference: the live ranges of physical registers, and the points of calls.
//!
//! Physical registers need no dataflow analysis, since each block lists its live-ins. All reads are visited
//! in layout order, and each extends its register's live range back to the latest of the previous access,
//! a call that clobbers the register, and the start of the block. A live-in counts as a read at the start
//! of its block and at the end of each predecessor. A write occupies its own point even if it is dead.
//!
//! Only registers that overlap an allocatable one are tracked. The result is only as complete as the
//! function's live-in lists.

use oxc_index::IndexVec;

use super::{CallRow, Chunk, LiveRegMatrix};
use crate::analysis::intervals::Segment;
use crate::ir::{Function, InstId, OperandFlags, OperandId, Point};
use crate::target::{LaneMask, PReg, Unit, UnitGroup};
use crate::util::{filter_keys_into, reset_table};

/// An instruction's write to a physical register that overlaps an allocatable one.
#[derive(Clone, Copy, Debug, Default)]
pub struct FixedWrite {
    /// The register.
    pub reg: PReg,
    /// The instruction's late point, or its early one for an early clobber.
    pub start: Point,
}

#[derive(Debug, Default)]
pub(super) struct Accesses {
    operands: Vec<OperandId>,
    pub writes: Vec<FixedWrite>,
    /// Each register that is read, with the first point at which it is no longer needed.
    reads: Vec<(PReg, Point)>,
    pub calls: Vec<InstId>,
    /// The point of the last write or read of each unit.
    last_accesses: IndexVec<Unit, Point>,
}

impl Accesses {
    /// Collects the function's calls, and its reads and writes of physical registers, in order.
    fn collect(&mut self, function: &Function) {
        let (target, operands) = (function.target(), function.all_operands());
        filter_keys_into(&mut self.calls, function.insts().iter_enumerated(), |inst| {
            inst.call_mask.is_some()
        });
        filter_keys_into(&mut self.operands, operands.iter_enumerated(), |operand| {
            operand.reg.as_physical().is_some()
        });
        self.writes.resize(self.operands.len(), FixedWrite::default());
        self.reads.resize(self.operands.len(), Default::default());
        let (writes, reads, mut write_count, mut read_count) =
            (&mut self.writes[..], &mut self.reads[..], 0, 0);
        // The kind of an operand is unpredictable, so both lists are written and the counts advance conditionally.
        for &id in &self.operands {
            let (operand, late) = (&operands[id], function.operand_insts()[id].late());
            let (reg, is_early) = (
                operand.reg.as_physical().unwrap_or_default(),
                operand.flags.contains(OperandFlags::EARLY_CLOBBER),
            );
            (writes[write_count], reads[read_count]) =
                (FixedWrite { reg, start: late - usize::from(is_early) }, (reg, late));
            write_count += usize::from(target.has_unit_groups(reg) & operand.is_def());
            read_count += usize::from(target.has_unit_groups(reg) & operand.is_read());
        }
        self.writes.truncate(write_count);
        self.reads.truncate(read_count);

        let operand_read_count = self.reads.len();
        for (id, block) in function.blocks().iter_enumerated() {
            for &reg in function.live_ins(id).iter().filter(|&&reg| target.has_unit_groups(reg)) {
                self.reads.push((reg, block.label().late()));
                self.reads.extend(function.preds(id).map(|pred| (reg, function.blocks()[pred].end())));
            }
        }
        // Usually only the entry block has live-ins, and then moving them to the front sorts the list.
        let live_in_read_count = self.reads.len() - operand_read_count;
        self.reads.rotate_right(live_in_read_count);
        if !self.reads.is_sorted_by_key(|&(_, end)| end) {
            self.reads.sort_by_key(|&(_, end)| end);
        }
    }
}

impl LiveRegMatrix {
    pub(super) fn mark_fixed(&mut self, function: &Function) {
        let (target, mut accesses) = (function.target(), std::mem::take(&mut self.accesses));
        accesses.collect(function);
        for &call in &accesses.calls {
            self.mark_call(function, call);
        }
        for &FixedWrite { reg, start } in &accesses.writes {
            self.written_saves |= target.saves(reg);
            let points: u64 = if start.is_early() { 0b11 } else { 0b01 };
            let chunk = Chunk { word: start.index() / 64, points: points << (start.index() % 64) };
            target.for_each_unit_group(reg, |group| self.mark_fixed_chunk(group, chunk));
        }

        let Accesses { writes, reads, calls, last_accesses, .. } = &mut accesses;
        reset_table(last_accesses, target.unit_count(), Point::new(0));
        let (mut writes, mut call_count) = (writes.iter().peekable(), 0);
        for &(reg, end) in reads.iter() {
            while let Some(write) = writes.next_if(|write| write.start.inst().late() < end) {
                target
                    .register(write.reg)
                    .units
                    .iter()
                    .for_each(|&(unit, _)| last_accesses[unit] = write.start);
            }
            while calls.get(call_count).is_some_and(|call| call.late() < end) {
                call_count += 1;
            }
            self.mark_read(function, reg, end, last_accesses, &calls[..call_count]);
        }
        self.accesses = accesses;
    }

    /// Marks each unit group of `reg` as live from its reaching def up to `end`. `calls` are those before `end`.
    #[inline]
    fn mark_read(
        &mut self,
        function: &Function,
        reg: PReg,
        end: Point,
        last_accesses: &mut IndexVec<Unit, Point>,
        calls: &[InstId],
    ) {
        let (target, block_start) =
            (function.target(), function.blocks()[function.block_of((end - 1).inst())].start());
        let units = &target.register(reg).units;
        let find_start = |lanes: LaneMask| {
            let live_units =
                units.iter().filter(|(_, unit_lanes)| lanes == LaneMask::ALL || unit_lanes.intersects(lanes));
            let start =
                live_units.fold(end - 1, |start, &(unit, _)| start.min(last_accesses[unit])).max(block_start);
            // A register that a call clobbers is defined by that call, or by its unwinder.
            let mut crossed = calls.iter().rev().take_while(|call| call.late() > start);
            let clobbers = |&&call: &&InstId| {
                function.insts()[call].call_mask.is_some_and(|mask| !target.preserves(mask, reg))
            };
            crossed.find(clobbers).map_or(start, |call| call.late())
        };
        // If all units were last accessed together, one segment serves every unit group.
        if units
            .iter()
            .fold(true, |same, &(unit, _)| same & (last_accesses[unit] == last_accesses[units[0].0]))
        {
            for chunk in Chunk::of(Segment { start: find_start(LaneMask::ALL), end }) {
                target.for_each_unit_group(reg, |group| self.mark_fixed_chunk(group, chunk));
            }
        } else {
            for &(group, lanes) in target.unit_groups(reg) {
                Chunk::of(Segment { start: find_start(lanes), end })
                    .for_each(|chunk| self.mark_fixed_chunk(group, chunk));
            }
        }
        units.iter().for_each(|&(unit, _)| last_accesses[unit] = end - 1);
    }

    fn mark_call(&mut self, function: &Function, inst: InstId) {
        let Some(mask) = function.insts()[inst].call_mask else { return };
        let index = self.calls.iter().position(|calls| calls.mask == mask).unwrap_or_else(|| {
            let mut points = self.spare_rows.pop().unwrap_or_default();
            points.clear();
            points.resize(self.word_count, 0);
            self.calls.push(CallRow { mask, points });
            self.calls.len() - 1
        });
        self.calls[index].points[inst.late().index() / 64] |= 1 << (inst.late().index() % 64);
    }

    #[inline]
    fn mark_fixed_chunk(&mut self, group: UnitGroup, chunk: Chunk) {
        self.fixed[group.index() * self.word_count + chunk.word] |= chunk.points;
    }
}
