//! Finds the output instruction that an input instruction became.
//!
//! The candidates are the last anchor that has not been aligned and the instructions after it. The locations
//! in which the input instruction's result is expected are traced back through the moves among those.

use alloc_core::{InstKind, Location, Operand, SubRegIdx};
use smallvec::SmallVec;

use super::demands::{locations_overlap, trace_move};
use super::{Aligner, Match, OutputKind, Walk};
use crate::mir::recover::moves::Move;
use crate::targets::OpcodeFlags;

/// The position of an input instruction in the output.
pub(super) struct Partner {
    /// The index of the first output instruction that follows it.
    pub end: usize,
    /// `Some` if it is the output instruction before `end`, and `None` if it is deleted.
    pub matched: Option<Match>,
}

impl Partner {
    fn kept(output_index: usize, matched: Match) -> Self {
        Self { end: output_index + 1, matched: Some(matched) }
    }

    fn deleted(end: usize) -> Self {
        Self { end, matched: None }
    }
}

type Locations = SmallVec<Location, 4>;

impl Aligner<'_, '_> {
    /// The position of the input instruction, which must be the last of `walk`.
    pub(super) fn find_partner(&self, walk: &Walk, input_index: usize) -> Partner {
        let matcher = self.matcher;
        let defs = self.get_operands(input_index).iter().filter(|operand| operand.is_def());
        let locations = defs.flat_map(|&def| walk.demands.iter_locations(def)).collect();
        let partner = match matcher.get_kind(input_index) {
            _ if matcher.input.insts[input_index].is_debug() => None,
            Some(InstKind::ImplicitDef) => None,
            Some(InstKind::Copy)
                if self.is_deletable(input_index) && !matcher.is_rematerializable(input_index) =>
            {
                self.find_copy_partner(walk, input_index, locations)
            }
            _ => self.find_inst_partner(walk, input_index, locations),
        };
        partner.unwrap_or(Partner::deleted(walk.outputs.end))
    }

    /// Whether the output may lack the input instruction, or have edits in its place.
    fn is_deletable(&self, input_index: usize) -> bool {
        let (matcher, operands) = (self.matcher, self.get_operands(input_index));
        let is_reserved =
            |operand: &Operand| operand.reg.as_physical().is_some_and(|reg| matcher.target.is_reserved(reg));
        match matcher.get_kind(input_index) {
            Some(InstKind::ImplicitDef) => true,
            Some(InstKind::Copy) => {
                let has_virtual = operands.iter().any(|operand| operand.reg.as_virtual().is_some());
                matcher.is_rematerializable(input_index)
                    || !operands[1].is_read()
                    || operands[0].reg == operands[1].reg
                    || has_virtual && !operands.iter().any(is_reserved)
            }
            _ => {
                matcher.is_rematerializable(input_index)
                    && matcher.input.insts[input_index].is(OpcodeFlags::REMAT)
            }
        }
    }

    /// For an instruction whose results are expected in `locations`.
    fn find_inst_partner(
        &self,
        walk: &Walk,
        input_index: usize,
        mut locations: Locations,
    ) -> Option<Partner> {
        /// How well an output instruction that binds fits the demands, worst first.
        #[derive(Clone, Copy, PartialEq, PartialOrd)]
        enum Fit {
            Unrelated,
            UnusedAnchor,
            WritesSome,
            WritesAll,
        }
        let (is_demanded, is_deletable) = (!locations.is_empty(), self.is_deletable(input_index));
        let mut best: Option<(Fit, Partner)> = None;
        for output_index in walk.outputs.clone().rev() {
            let is_anchor = matches!(self.kinds[output_index], OutputKind::Anchor);
            let written_count =
                locations.iter().filter(|&&location| self.writes_location(output_index, location)).count();
            let fit = match written_count {
                0 if is_anchor && !is_demanded => Fit::UnusedAnchor,
                0 => Fit::Unrelated,
                _ if written_count < locations.len() => Fit::WritesSome,
                _ => Fit::WritesAll,
            };
            let is_unused =
                || self.matches_unused && !is_demanded && self.is_exclusive(walk, input_index, output_index);
            // Of several instructions that pass the result on, the first computes it.
            let is_better = |&(best, _): &(Fit, Partner)| fit > best || fit == best && fit >= Fit::WritesSome;
            if best.as_ref().is_none_or(is_better)
                && (!is_deletable || is_anchor || fit >= Fit::WritesSome || is_unused())
                && let Some(matched) = self.bind_inst(walk, input_index, output_index)
                && (is_anchor || best.is_none() || self.is_exclusive(walk, input_index, output_index))
            {
                let is_remat = is_deletable && !is_anchor && fit == Fit::WritesSome;
                best = Some((
                    fit,
                    if is_remat {
                        Partner::deleted(output_index)
                    } else {
                        Partner::kept(output_index, matched)
                    },
                ));
            }
            self.trace_locations(output_index, &mut locations);
            if is_anchor || is_demanded && locations.is_empty() && (best.is_some() || is_deletable) {
                break;
            }
        }
        best.map(|(_, partner)| partner)
    }

    /// For a deletable copy whose result is expected in `locations`.
    fn find_copy_partner(
        &self,
        walk: &Walk,
        input_index: usize,
        mut locations: Locations,
    ) -> Option<Partner> {
        let (matcher, operands) = (self.matcher, self.get_operands(input_index));
        let [def_size, source_size] = [operands[0], operands[1]]
            .map(|operand| operand.reg.as_virtual().map(|_| matcher.target.class(operand.class).spill_size));
        // Only the first of several moves of an extracted part reads the whole source.
        let is_extraction = operands[1].sub != SubRegIdx::WHOLE
            || source_size.zip(def_size).is_some_and(|(from, to)| from > to);
        let anchor = walk.outputs.clone().rfind(|&index| matches!(self.kinds[index], OutputKind::Anchor));
        let first = anchor.map_or(walk.outputs.start, |anchor| anchor + 1);

        // A copy between register banks is an anchor.
        if let Some((anchor, matched)) =
            anchor.and_then(|anchor| Some((anchor, self.bind_inst(walk, input_index, anchor)?)))
        {
            let mut traced = locations.clone();
            (first..walk.outputs.end).rev().for_each(|index| self.trace_locations(index, &mut traced));
            if locations.is_empty() || traced.iter().any(|&location| self.writes_location(anchor, location)) {
                return Some(Partner::kept(anchor, matched));
            }
        }
        let mut partner: Option<Partner> = None;
        for output_index in (first..walk.outputs.end).rev() {
            // A split copy of the result would move the whole register, so a match that writes only the
            // defined sub-register is the copy itself.
            let is_settled = (!is_extraction || operands[0].sub != SubRegIdx::WHOLE)
                && partner.as_ref().is_some_and(|partner| partner.matched.is_some());
            if locations.is_empty() || is_settled || self.has_earlier_partner(walk, output_index, anchor) {
                break;
            }
            let inst = &matcher.output.insts[output_index];
            let is_expected = |reg| locations.contains(&Location::Reg(reg));
            match self.kinds[output_index] {
                // The rewriter leaves a `KILL` in place of an identity copy of a sub-register.
                OutputKind::Empty if is_extraction && inst.name == "KILL" => {
                    if matcher
                        .output
                        .regs(inst)
                        .next()
                        .and_then(|def| def.reg.as_physical())
                        .is_some_and(is_expected)
                    {
                        return Some(Partner::deleted(output_index));
                    }
                }
                OutputKind::Move(Move { to, .. })
                    if locations.iter().any(|&location| self.writes_location(output_index, location)) =>
                {
                    let is_exclusive = self.is_exclusive(walk, input_index, output_index);
                    match self.bind_inst(walk, input_index, output_index).filter(|_| is_exclusive) {
                        Some(matched) => partner = Some(Partner::kept(output_index, matched)),
                        None if !locations.contains(&to) => break,
                        // A move of the whole result follows the copy.
                        None if is_exclusive
                            && partner.as_ref().is_none_or(|partner| partner.matched.is_none()) =>
                        {
                            partner = Some(Partner::deleted(output_index));
                        }
                        None => {}
                    }
                }
                _ => {}
            }
            self.trace_locations(output_index, &mut locations);
        }
        partner
    }

    fn writes_location(&self, output_index: usize, location: Location) -> bool {
        let (output, slots) = (self.matcher.output, &self.matcher.slots);
        let (inst, overlaps) =
            (&output.insts[output_index], |to| locations_overlap(self.matcher.target, location, to));
        match self.kinds[output_index] {
            OutputKind::Empty => false,
            OutputKind::Move(Move { to, .. }) | OutputKind::Remat(to) => overlaps(to),
            OutputKind::Anchor => {
                let regs =
                    output.regs(inst).filter(|arg| arg.is_def()).filter_map(|def| def.reg.as_physical());
                let stored = output
                    .args(inst)
                    .iter()
                    .filter(|_| inst.is(OpcodeFlags::MAY_STORE))
                    .filter_map(|arg| slots.find_slot(arg));
                regs.map(Location::Reg).chain(stored.map(Location::Slot)).any(overlaps)
            }
        }
    }

    /// Replaces `locations` after an output instruction by those before it.
    fn trace_locations(&self, output_index: usize, locations: &mut Locations) {
        match self.kinds[output_index] {
            OutputKind::Move(Move { to, from, .. }) => {
                for location in
                    locations.iter_mut().filter(|location| self.writes_location(output_index, **location))
                {
                    *location = trace_move(self.matcher.target, *location, to, from);
                }
            }
            _ => locations.retain(|location| !self.writes_location(output_index, *location)),
        }
    }

    /// Whether nothing but the input instruction's result is expected from the output instruction.
    fn is_exclusive(&self, walk: &Walk, input_index: usize, output_index: usize) -> bool {
        let mut demands = walk.demands.clone();
        for index in (output_index + 1..walk.outputs.end).rev() {
            match self.kinds[index] {
                OutputKind::Move(Move { to, from, .. }) => demands.write_location(to, Some(from)),
                OutputKind::Remat(to) => demands.write_location(to, None),
                OutputKind::Empty | OutputKind::Anchor => {}
            }
        }
        let defs = self.get_operands(input_index).iter().filter(|operand| operand.is_def());
        let mut written =
            demands.entries.iter().filter(|demand| self.writes_location(output_index, demand.location));
        written.all(|demand| defs.clone().any(|&def| demands.is_defined_by(demand, def)))
    }

    /// Whether the output instruction may be an input instruction that edits cannot replace, and that lies
    /// between the current one and that of `anchor`.
    fn has_earlier_partner(&self, walk: &Walk, output_index: usize, anchor: Option<usize>) -> bool {
        const MAX_DISTANCE: usize = 64;
        let binds = |input_index, output_index| self.bind_inst(walk, input_index, output_index).is_some();
        let earlier =
            walk.inputs.clone().rev().skip(1).take(MAX_DISTANCE).filter(|&index| !self.is_deletable(index));
        !matches!(self.kinds[output_index], OutputKind::Empty)
            && earlier
                .take_while(|&index| anchor.is_none_or(|anchor| !binds(index, anchor)))
                .any(|index| binds(index, output_index))
    }

    /// The chosen binding of two instructions, or else the first that does not fold an unknown load.
    fn bind_inst(&self, walk: &Walk, input_index: usize, output_index: usize) -> Option<Match> {
        let matcher = self.matcher;
        let chosen = self.choices.as_ref().and_then(|choices| choices.get(&(input_index, output_index)));
        let alternatives = chosen.map_or(0..usize::MAX, |&chosen| chosen..chosen + 1);
        let mut bindings = alternatives
            .map_while(|index| Some((index, matcher.bind_alternative(input_index, output_index, index)?)));
        bindings.find_map(|(alternative, binding)| {
            let mut origin = None;
            if let Some(load) = &binding.folded_load {
                let is_origin = |def| matcher.bind_folded_load(def, output_index, load).is_some();
                let last = matcher.inst_ids[input_index].map_or(walk.last_inst, |id| id - 1);
                origin =
                    Some(self.origins.find_reaching_def(matcher.get_operand(load.0).reg, last, is_origin)?);
            }
            Some(Match { binding, alternative, origin })
        })
    }
}
