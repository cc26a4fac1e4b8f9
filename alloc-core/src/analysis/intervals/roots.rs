//! Builds the original interval of every virtual register.
//!
//! A counting sort groups the operands by virtual register into uses, one per instruction. A register with
//! one def and all uses after it in the same block gets a single segment directly; the others go to the
//! liveness solver. For a class that tracks lanes, the lanes are partitioned into the coarsest sets that no
//! operand subdivides, and each set is solved as a subrange.

use std::hint::select_unpredictable;
use std::ops::Range;

use oxc_index::IndexVec;
use smallvec::SmallVec;

use super::copies::Copies;
use super::liveness::Liveness;
use super::use_flags::compute_use_flags;
use super::{LiveInterval, LiveIntervals, Segment, SubRange, Use, UseFlags, get_slice};
use crate::analysis::Profile;
use crate::analysis::intervals::IntervalId;
use crate::ir::{Function, Inst, InstId, Operand, OperandId, VReg};
use crate::target::{LaneMask, SubRegIdx};
use crate::util::reset_table;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    /// Has an extra entry that counts the physical operands, which avoids a branch.
    summaries: IndexVec<VReg, UseSummary>,
    virtual_operands: Vec<OperandId>,
    pub(super) copies: Copies,
    liveness: Liveness,
    /// The destination of the segments of each value in the batch of `liveness`.
    batch: Vec<SegmentOwner>,
}

/// A summary of the uses of one virtual register that have been collected so far.
#[derive(Clone, Debug, Default)]
struct UseSummary {
    /// Their range in `LiveIntervals::uses`.
    uses: Range<u32>,
    /// Initially the entry block's label, which has no operands.
    last_inst: InstId,
    last_flags: UseFlags,
    all_flags: UseFlags,
    /// The bitwise OR of the indices of the defining instructions, and of their complements. The two are
    /// complementary exactly if there is one def.
    def_ones: u32,
    def_zeros: u32,
}

#[derive(Clone, Copy, Debug)]
enum SegmentOwner {
    Interval(IntervalId),
    SubRange(usize),
}

impl SegmentOwner {
    #[inline]
    fn set_segments(
        self,
        segments: Range<u32>,
        size: u32,
        intervals: &mut IndexVec<IntervalId, LiveInterval>,
        sub_ranges: &mut [SubRange],
    ) {
        match self {
            Self::Interval(root) => (intervals[root].segments, intervals[root].size) = (segments, size),
            Self::SubRange(index) => sub_ranges[index].segments = segments,
        }
    }
}

impl LiveIntervals {
    /// Replaces the contents by the original intervals of `function`, reusing the buffers.
    pub fn compute(&mut self, function: &Function, profile: &Profile) {
        self.intervals.clear();
        self.segments.clear();
        self.sub_ranges.clear();
        self.sole_defs.clear();
        self.has_encoding_hints = false;
        self.roots.liveness.reset(function, profile.loops());
        self.collect_uses(function, profile);
        self.collect_affinities(function, profile);
        for vreg in function.vreg_classes().indices() {
            self.add_original_interval(function, vreg);
        }
        self.solve_batch(function);
    }

    /// Computes the segments of `owner` from `self.uses[uses]`, immediately or when the current batch is
    /// solved.
    #[inline]
    fn compute_segments(&mut self, function: &Function, owner: SegmentOwner, uses: Range<usize>) {
        if let Some((segments, size)) =
            self.roots.liveness.solve_local(&self.uses[uses.clone()], &mut self.segments)
        {
            return owner.set_segments(segments, size, &mut self.intervals, &mut self.sub_ranges);
        }
        self.roots.liveness.add_value(&self.uses, uses);
        self.roots.batch.push(owner);
        if self.roots.liveness.is_full() {
            self.solve_batch(function);
        }
    }

    fn solve_batch(&mut self, function: &Function) {
        let mut owners = self.roots.batch.drain(..);
        self.roots.liveness.solve(function, &self.uses, &mut self.segments, |segments, size| {
            owners.next().into_iter().for_each(|owner| {
                owner.set_segments(segments.clone(), size, &mut self.intervals, &mut self.sub_ranges)
            })
        });
    }

    /// Reserves a range of `self.uses` for each register, and returns the number of virtual operands.
    fn count_operands(&mut self, function: &Function) -> usize {
        let Buffers { summaries, virtual_operands, .. } = &mut self.roots;
        let physical = VReg::new(function.vreg_classes().len());
        reset_table(summaries, physical.index() + 1, UseSummary::default());
        virtual_operands
            .resize(virtual_operands.len().max(function.all_operands().len()), OperandId::default());
        let (summaries, virtual_operands, mut count) = (&mut summaries[..], &mut virtual_operands[..], 0);
        for (index, operand) in function.all_operands().iter().enumerate() {
            let vreg = operand.reg.virtual_or(physical);
            summaries[vreg].uses.end += 1;
            virtual_operands[count] = OperandId::new(index);
            count += usize::from(vreg != physical);
        }
        let mut total = 0;
        for UseSummary { uses, .. } in &mut summaries[..physical] {
            total += std::mem::replace(uses, total..total).end;
        }
        self.uses.resize(total as usize, Use::default());
        count
    }

    /// Fills `self.uses`. It avoids branching on operand flags and on repeated operands, which predict
    /// poorly.
    #[inline(never)]
    fn collect_uses(&mut self, function: &Function, profile: &Profile) {
        let count = self.count_operands(function);
        let (summaries, uses) = (&mut self.roots.summaries[..], &mut self.uses[..]);
        for &id in &self.roots.virtual_operands[..count] {
            let (operand, inst) = (&function.all_operands()[id], function.operand_insts()[id]);
            let operand_flags = compute_use_flags(&function.insts()[inst], operand);
            if !operand_flags.intersects(UseFlags::READS | UseFlags::WRITES) {
                continue;
            }
            let Some(vreg) = operand.reg.as_virtual() else { continue };
            let (summary, block) = (&mut summaries[vreg], function.block_of(inst));
            let is_new = summary.last_inst != inst;
            let flags = operand_flags | select_unpredictable(is_new, UseFlags::empty(), summary.last_flags);
            summary.uses.end += u32::from(is_new);
            summary.def_ones |= inst.raw() * u32::from(operand.is_def());
            summary.def_zeros |= !inst.raw() * u32::from(operand.is_def());
            (summary.last_inst, summary.last_flags) = (inst, flags);
            summary.all_flags |= operand_flags;
            uses[summary.uses.end as usize - 1] =
                Use { inst, block, frequency: profile.block_frequency(block), flags };
        }
    }

    fn add_original_interval(&mut self, function: &Function, vreg: VReg) {
        let (target, root) = (function.target(), Self::root(vreg));
        let UseSummary { uses, all_flags, def_ones, def_zeros, .. } = self.roots.summaries[vreg].clone();
        self.has_encoding_hints |= all_flags.contains(UseFlags::HINTED);
        let has_one_def = def_ones == !def_zeros;
        self.sole_defs.push(select_unpredictable(has_one_def, Some(InstId::from_raw(def_ones)), None));

        let class = function.vreg_classes()[vreg];
        let first_sub_range = self.sub_ranges.len() as u32;
        if target.tracks_lanes(class) {
            self.add_sub_ranges(function, vreg);
        }
        self.intervals.push(LiveInterval {
            vreg,
            class: target.widest_class(class),
            allowed: target.order(class).within_widest,
            size: 0,
            minimal: false,
            has_call_result: all_flags.contains(UseFlags::CALL_RESULT),
            segments: 0..0,
            uses: uses.clone(),
            affinities: self.roots.copies.affinity_ranges[vreg].clone(),
            sub_ranges: first_sub_range..self.sub_ranges.len() as u32,
        });
        match get_slice(&self.uses, &uses) {
            // Fast path: most values are block-local temporaries.
            [first, .., last] if has_one_def & (first.block == last.block) & !first.reads() => {
                let (index, segment) =
                    (self.segments.len() as u32, Segment { end: last.span().end, ..first.span() });
                self.segments.push(segment);
                SegmentOwner::Interval(root).set_segments(
                    index..index + 1,
                    segment.size(),
                    &mut self.intervals,
                    &mut self.sub_ranges,
                );
            }
            _ => self.compute_segments(
                function,
                SegmentOwner::Interval(root),
                uses.start as usize..uses.end as usize,
            ),
        }
    }

    /// Adds a subrange for each set of lanes of `vreg` that its operands distinguish.
    fn add_sub_ranges(&mut self, function: &Function, vreg: VReg) {
        let (target, class) = (function.target(), function.vreg_classes()[vreg]);
        let use_range = self.roots.summaries[vreg].uses.clone();
        let uses = get_slice(&self.uses, &use_range);
        let operands = |use_site: &Use| {
            function.operands(use_site.inst).iter().filter(|operand| operand.reg == vreg.into())
        };
        let mut lane_sets: SmallVec<LaneMask, 8> = SmallVec::from([target.class(class).lanes]);
        for operand in uses.iter().flat_map(operands).filter(|operand| operand.sub != SubRegIdx::WHOLE) {
            let accessed = target.lanes(class, operand.sub);
            lane_sets = lane_sets
                .iter()
                .flat_map(|&lane_set| [lane_set & accessed, lane_set & !accessed])
                .filter(|lane_set| !lane_set.is_empty())
                .collect();
        }
        if lane_sets.len() < 2 {
            return;
        }
        for lanes in lane_sets {
            let first = self.uses.len();
            for index in use_range.clone() {
                let use_site = &{ self.uses[index as usize] };
                let accessing =
                    operands(use_site).filter(|operand| target.lanes(class, operand.sub).intersects(lanes));
                let flags = accessing.fold(UseFlags::empty(), |flags, operand| {
                    flags | compute_use_flags(&Inst::default(), &operand.with_sub(SubRegIdx::WHOLE))
                });
                let kills_value = use_site.writes() && !operands(use_site).any(Operand::is_partial_def);
                if flags.intersects(UseFlags::READS | UseFlags::WRITES) || kills_value {
                    self.uses.push(Use { flags, ..*use_site });
                }
            }
            self.sub_ranges.push(SubRange { lanes, segments: 0..0 });
            self.compute_segments(
                function,
                SegmentOwner::SubRange(self.sub_ranges.len() - 1),
                first..self.uses.len(),
            );
        }
    }
}
