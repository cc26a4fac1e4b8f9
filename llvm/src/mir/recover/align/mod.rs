//! Aligns the instructions of the output with those of the input. Not trusted.
//!
//! Allocation does not reorder instructions. An output instruction that cannot be an edit is an *anchor*: it
//! must be the next unmatched instruction of the input. Between two anchors, opcodes do not tell an input's
//! copy from a split copy, or a constant from a remat of another. Values do, so each block is walked backward
//! with the [`Demands`] of the instructions after it. An input instruction is matched with the output
//! instruction that writes the location from which its result reaches every reader. The walks are repeated
//! until the demands at the block entries reach a fixed point.

mod commutation;
mod demands;
mod origins;
mod partners;

use std::ops::Range;

use alloc_core::intervals::Segment;
use alloc_core::{AssignedSegment, BlockId, InstId, InstKind, Location, Operand, Point, VReg};

use crate::mir::recover::matcher::{Binding, Matcher};
use crate::mir::recover::moves::Move;
use crate::mir::recover::translate::{Step, is_empty_inst};
use commutation::{Choices, choose_operands, is_commutable_fold};
use demands::Demands;
use origins::OriginFinder;
use partners::Partner;

/// What an output instruction can be, other than an instruction of the input.
#[derive(Clone, Copy)]
enum OutputKind {
    Empty,
    Move(Move),
    /// A remat into this location.
    Remat(Location),
    Anchor,
}

pub(super) struct Aligner<'m, 'a> {
    matcher: &'m Matcher<'a>,
    origins: OriginFinder<'m, 'a>,
    kinds: Vec<OutputKind>,
    /// The demands at the entry of each MIR block.
    entry_demands: Vec<Demands<'a>>,
    /// `None` in the first round, which the choices are derived from.
    choices: Option<Choices>,
    /// Whether an instruction with an unused result is matched with a possible remat whose result is unused.
    /// That is a guess, so it waits until the demands are complete.
    matches_unused: bool,
}

/// A binding of two instructions, with the data of its [`Step::Keep`].
struct Match {
    binding: Binding,
    alternative: usize,
    origin: Option<InstId>,
}

/// The state of the backward walk over one block.
struct Walk<'a> {
    /// The instructions that have not been aligned.
    inputs: Range<usize>,
    outputs: Range<usize>,
    /// The function's last instruction before the current position.
    last_inst: InstId,
    demands: Demands<'a>,
    /// In reverse order.
    steps: Vec<Step>,
    has_unused_remat: bool,
    /// Each point at which a virtual register is in a physical one, if segments are collected.
    segments: Option<Vec<AssignedSegment>>,
}

impl Walk<'_> {
    fn record_point(&mut self, point: Point) {
        let Some(segments) = &mut self.segments else { return };
        let segment = Segment { start: point, end: point + 1 };
        segments.extend(self.demands.entries.iter().filter_map(|demand| match demand.location {
            Location::Reg(reg) => Some(AssignedSegment { vreg: demand.value.as_virtual()?, segment, reg }),
            _ => None,
        }));
    }
}

impl<'m, 'a> Aligner<'m, 'a> {
    pub fn new(matcher: &'m Matcher<'a>) -> Self {
        let (function, origins) = (&matcher.mir.function, OriginFinder::new(matcher));
        let find_remat_location = |output_index| {
            let input_index = origins.find_candidate(output_index, 0)?;
            let def = function.operand_ids(matcher.inst_ids[input_index]?).start;
            match matcher.bind_inst(input_index, output_index)?.get_location(def)? {
                Location::Reg(whole) => {
                    matcher.target.sub_reg(whole, matcher.get_operand(def).sub).map(Location::Reg)
                }
                slot => Some(slot),
            }
        };
        let kinds = matcher.output.insts.iter().enumerate().map(|(index, inst)| match matcher.moves[index] {
            decoded if is_empty_inst(inst, decoded) => OutputKind::Empty,
            Some(decoded) if decoded.is_edit => OutputKind::Move(decoded),
            _ => find_remat_location(index).map_or(OutputKind::Anchor, OutputKind::Remat),
        });
        let (kinds, entry_demands) =
            (kinds.collect(), vec![Demands::new(function); matcher.input.blocks.len()]);
        Self { matcher, origins, kinds, entry_demands, choices: None, matches_unused: false }
    }

    /// Returns the steps of each block.
    pub fn align(&mut self) -> Vec<Vec<Step>> {
        let alignment = self.solve();
        let Some(choices) = choose_operands(self.matcher, &self.origins, &alignment) else {
            return alignment;
        };
        self.choices = Some(choices);
        self.entry_demands.iter_mut().for_each(|demands| demands.entries.clear());
        self.solve()
    }

    fn solve(&mut self) -> Vec<Vec<Step>> {
        self.matches_unused = false;
        let (alignment, has_unused_remat) = self.find_fixed_point();
        self.matches_unused = has_unused_remat;
        if has_unused_remat { self.find_fixed_point().0 } else { alignment }
    }

    /// Returns the steps of each block, and whether the result of some remat is unused.
    fn find_fixed_point(&mut self) -> (Vec<Vec<Step>>, bool) {
        let mir = self.matcher.mir;
        let mut alignment = vec![Vec::new(); self.entry_demands.len()];
        let (mut is_stale, mut has_unused_remats) =
            (vec![true; alignment.len()], vec![false; alignment.len()]);
        while is_stale.contains(&true) {
            for block in (0..alignment.len()).rev() {
                if !std::mem::take(&mut is_stale[block]) {
                    continue;
                }
                let Walk { mut demands, mut steps, has_unused_remat, .. } = self.walk_block(block, None);
                has_unused_remats[block] = has_unused_remat;
                steps.reverse();
                alignment[block] = steps;
                // Keeping the earlier demands guarantees termination.
                demands.entries.extend(&self.entry_demands[block].entries);
                demands.normalize();
                if demands.entries != self.entry_demands[block].entries {
                    self.entry_demands[block] = demands;
                    mir.function
                        .preds(mir.flow.first_parts[block])
                        .for_each(|pred| is_stale[mir.flow.parts[pred].block] = true);
                }
            }
        }
        (alignment, has_unused_remats.contains(&true))
    }

    /// The maximal segments in which a virtual register is demanded in a physical one.
    pub fn collect_segments(&mut self) -> Vec<AssignedSegment> {
        let mut segments = Vec::new();
        for block in 0..self.align().len() {
            segments = self.walk_block(block, Some(segments)).segments.unwrap_or_default();
        }
        segments.sort_by_key(|assigned| (assigned.vreg, assigned.reg, assigned.segment.start));
        segments.dedup_by(|next, kept| {
            let is_adjacent =
                (next.vreg, next.reg) == (kept.vreg, kept.reg) && next.segment.start <= kept.segment.end;
            kept.segment.end = if is_adjacent { next.segment.end } else { kept.segment.end };
            is_adjacent
        });
        segments
    }

    fn walk_block(&self, block: usize, segments: Option<Vec<AssignedSegment>>) -> Walk<'a> {
        let Matcher { mir, input, output, .. } = *self.matcher;
        let first_part = mir.flow.first_parts[block];
        let mut part =
            mir.flow.first_parts.get(block + 1).map_or(mir.flow.parts.last_idx(), |&next| next - 1);
        let mut walk = Walk {
            inputs: input.blocks[block].insts.clone(),
            outputs: output.blocks[block].insts.clone(),
            last_inst: mir.function.blocks()[part].last(),
            demands: Demands::new(&mir.function),
            steps: Vec::new(),
            has_unused_remat: false,
            segments,
        };
        self.add_successor_demands(&mut walk, part);
        if mir.sources[walk.last_inst].is_empty() {
            [walk.last_inst.late(), walk.last_inst.early()]
                .into_iter()
                .for_each(|point| walk.record_point(point));
        }
        while let Some(input_index) = walk.inputs.clone().next_back() {
            let Partner { end, matched } = self.find_partner(&walk, input_index);
            while walk.outputs.end > end {
                self.insert_output(&mut walk);
            }
            if part > first_part && input_index < mir.flow.parts[part].insts.start {
                let label = mir.function.blocks()[part].label();
                [label.late(), label.early()].into_iter().for_each(|point| walk.record_point(point));
                part -= 1;
                self.add_successor_demands(&mut walk, part);
            }
            self.consume_input(&mut walk, input_index, matched);
        }
        let label = mir.function.blocks()[first_part].label();
        walk.last_inst = label;
        while !walk.outputs.is_empty() {
            self.insert_output(&mut walk);
        }
        [label.late(), label.early()].into_iter().for_each(|point| walk.record_point(point));
        let live_ins = mir.function.live_ins(first_part);
        let is_live_in = |reg| live_ins.iter().any(|&live_in| self.matcher.target.overlap(live_in, reg));
        walk.demands.entries.retain(|demand| demand.value.as_physical().is_none_or(is_live_in));
        walk
    }

    fn add_successor_demands(&self, walk: &mut Walk, part: BlockId) {
        let mir = self.matcher.mir;
        for successor in mir.function.succs(part).filter(|&successor| mir.flow.is_first(successor)) {
            walk.demands.entries.extend(&self.entry_demands[mir.flow.parts[successor].block].entries);
        }
        walk.demands.normalize();
    }

    /// The operands of the function that come from an input instruction's own text.
    fn get_operands(&self, input_index: usize) -> &'a [Operand] {
        self.matcher.inst_ids[input_index].map_or(&[], |id| self.matcher.mir.function.operands(id))
    }

    /// Steps back over the last input instruction, and with a `binding`, over the last output instruction.
    fn consume_input(&self, walk: &mut Walk, input_index: usize, matched: Option<Match>) {
        let matcher = self.matcher;
        let (id, operands) = (matcher.inst_ids[input_index], self.get_operands(input_index));
        walk.inputs.end -= 1;
        if let Some(id) = id {
            walk.record_point(id.late());
            walk.last_inst = id - 1;
        }
        match &matched {
            None if matcher.get_kind(input_index) == Some(InstKind::Copy)
                && !matcher.is_rematerializable(input_index) =>
            {
                walk.demands.rename_value(operands[0], operands[1]);
            }
            _ => operands.iter().filter(|def| def.is_def()).for_each(|&def| walk.demands.define_value(def)),
        }
        if let Some(Match { binding, origin, .. }) = &matched {
            walk.outputs.end -= 1;
            let (output_index, inst) = (walk.outputs.end, &matcher.output.insts[walk.outputs.end]);
            for &(id, location) in
                binding.locations.iter().filter(|&&(id, _)| matcher.get_operand(id).is_partial_def())
            {
                walk.demands.remove_untracked(matcher.get_operand(id).reg, location);
            }
            // Another value can be expected in the destination of a copy, if it is equal to the source.
            let decoded =
                matcher.moves[output_index].filter(|_| matcher.get_kind(input_index) == Some(InstKind::Copy));
            decoded.inspect(|decoded| walk.demands.write_location(decoded.to, Some(decoded.from)));
            for def in matcher
                .output
                .regs(inst)
                .filter(|arg| arg.is_def() && !arg.is_implicit() && decoded.is_none())
            {
                def.reg.as_physical().inspect(|&reg| walk.demands.write_location(Location::Reg(reg), None));
            }
            if let Some(mask) = inst.mask {
                walk.demands.entries.retain(|demand| !matches!(demand.location, Location::Reg(reg) if !matcher.target.preserves(mask, reg)));
            }
            // A guess at which operand is in memory would mislead the alignment of earlier instructions.
            if self.choices.is_some() || !is_commutable_fold(matcher, binding, input_index, output_index) {
                self.add_reads(walk, binding, true);
            }
            for &operand in operands.iter().filter(|operand| operand.is_read()) {
                let reg = operand.reg.as_physical().filter(|&reg| !matcher.target.is_reserved(reg));
                reg.inspect(|&reg| walk.demands.add_read(operand, Location::Reg(reg)));
            }
            if let Some((load, origin)) = binding.folded_load.as_ref().zip(*origin) {
                matcher
                    .bind_folded_load(origin, output_index, load)
                    .inspect(|inputs| self.add_reads(walk, inputs, false));
            }
        }
        walk.steps.push(
            matched
                .map_or(Step::Delete, |Match { alternative, origin, .. }| Step::Keep { alternative, origin }),
        );
        id.inspect(|id| walk.record_point(id.early()));
    }

    fn add_reads(&self, walk: &mut Walk, binding: &Binding, reads_other_lanes: bool) {
        for &(id, location) in &binding.locations {
            let operand = self.matcher.get_operand(id);
            if operand.is_read()
                || reads_other_lanes
                    && operand.is_partial_def()
                    && !self.matcher.target.tracks_lanes(operand.class)
            {
                walk.demands.add_read(operand, location);
            }
        }
    }

    /// Steps back over the last output instruction, as one that allocation inserted.
    fn insert_output(&self, walk: &mut Walk) {
        let (matcher, function) = (self.matcher, &self.matcher.mir.function);
        walk.outputs.end -= 1;
        let output_index = walk.outputs.end;
        let (mut value, mut origin) = (None, None);
        match self.kinds[output_index] {
            OutputKind::Move(Move { to, from, .. }) => {
                value = self.select_value(walk, to);
                walk.demands.write_location(to, Some(from));
            }
            OutputKind::Remat(to) => {
                let is_origin =
                    |def: InstId| self.origins.is_remat_of(matcher.mir.sources[def].start, output_index);
                origin = walk.demands.iter_at(to).find_map(|demand| {
                    self.origins.find_reaching_def(demand.value, walk.last_inst, is_origin)
                });
                value = self.select_value(walk, to);
                walk.has_unused_remat |= origin.is_none();
                walk.demands.write_location(to, None);
                match origin {
                    Some(origin) => {
                        let binding = matcher.bind_inst(matcher.mir.sources[origin].start, output_index);
                        binding.inspect(|binding| self.add_reads(walk, binding, false));
                    }
                    // The result is dead, or the checker reports that it is not the expected value.
                    None => {
                        origin = self
                            .origins
                            .find_candidate(output_index, walk.inputs.end)
                            .and_then(|index| matcher.inst_ids[index])
                    }
                }
                value = value.or(origin.and_then(|origin| function.operands(origin)[0].reg.as_virtual()));
            }
            OutputKind::Empty | OutputKind::Anchor => {}
        }
        walk.steps.push(Step::Insert { value, origin });
    }

    /// The widest virtual register that is expected in `location`, unless a physical one is expected there.
    fn select_value(&self, walk: &Walk, location: Location) -> Option<VReg> {
        let get_size =
            |vreg: VReg| self.matcher.target.class(self.matcher.mir.function.vreg_classes()[vreg]).spill_size;
        let values = walk.demands.iter_at(location).map(|demand| demand.value.as_virtual());
        values.max_by_key(|value| value.map_or(u32::MAX, get_size))?
    }
}
