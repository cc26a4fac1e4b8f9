//! Chooses which operand of a commutable instruction its memory form reads from memory.
//!
//! Nothing after such an instruction tells its two inputs apart, so both functions are executed symbolically
//! up to it, along a few paths. The binding whose operands most often have the expected values is chosen.

use alloc_core::{InstId, InstKind, Location, Operand, Reg, ids};
use hashbrown::HashMap;

use super::origins::OriginFinder;
use crate::mir::recover::matcher::{Binding, Matcher};
use crate::mir::recover::translate::Step;

/// Maps the indices of an input and an output instruction to the index of their binding.
pub(super) type Choices = HashMap<(usize, usize), usize>;

/// Whether the two instructions, of which `binding` is one binding, have another.
pub(super) fn is_commutable_fold(
    matcher: &Matcher,
    binding: &Binding,
    input_index: usize,
    output_index: usize,
) -> bool {
    binding.is_converted
        && binding.folded_load.is_none()
        && matcher.bind_alternative(input_index, output_index, 1).is_some()
}

/// Returns `None` if no instruction of `alignment` has several bindings.
pub(super) fn choose_operands(
    matcher: &Matcher,
    origins: &OriginFinder,
    alignment: &[Vec<Step>],
) -> Option<Choices> {
    let mut votes = HashMap::new();
    for (block, steps) in alignment.iter().enumerate() {
        for (_, input_index, output_index) in iter_steps(matcher, block, steps) {
            let pair = input_index.zip(output_index);
            votes.extend(
                pair.filter(|&(before, after)| matcher.bind_alternative(before, after, 1).is_some())
                    .map(|pair| (pair, Vec::new())),
            );
        }
    }
    if votes.is_empty() {
        return None;
    }
    let value_count = matcher.mir.function.vreg_classes().len() + matcher.target.spec().registers.len();
    let initial = State {
        values: vec![0; value_count],
        contents: vec![(0, 0); matcher.target.unit_count() + matcher.slots.layouts.len()],
    };
    let mut executor = Executor { matcher, origins, state: initial.clone(), votes, clock: 1 };
    for &reg in &matcher.input.blocks[0].live_ins {
        executor.define(reg.into(), Some(Location::Reg(reg)), None);
    }
    let (mut pending, mut visit_counts) = (vec![(0, executor.state.clone())], vec![0u8; alignment.len()]);
    while let Some((block, state)) = pending.pop() {
        executor.state = state;
        for step in iter_steps(matcher, block, &alignment[block]) {
            match step {
                (Step::Insert { origin, .. }, _, Some(output_index)) => {
                    _ = executor.execute_edit(output_index, origin)
                }
                (_, Some(input_index), output_index) => executor.execute_inst(input_index, output_index),
                _ => unreachable!("a step consumes an instruction"),
            }
        }
        for &(successor, _) in &matcher.input.blocks[block].successors {
            if visit_counts[successor] < MAX_VISITS {
                visit_counts[successor] += 1;
                pending.push((successor, executor.state.clone()));
            }
        }
    }
    let find_winner = |votes: Vec<usize>| (0..votes.len()).rev().max_by_key(|&index| votes[index]);
    Some(executor.votes.into_iter().filter_map(|(pair, votes)| Some((pair, find_winner(votes)?))).collect())
}

/// Two values can be equal on one path, such as in a loop's first iteration.
const MAX_VISITS: u8 = 3;

fn iter_steps(
    matcher: &Matcher,
    block: usize,
    steps: &[Step],
) -> impl Iterator<Item = (Step, Option<usize>, Option<usize>)> {
    let (mut inputs, mut outputs) =
        (matcher.input.blocks[block].insts.clone(), matcher.output.blocks[block].insts.clone());
    steps.iter().map(move |&step| {
        let (input_index, output_index) = step.advance(&mut inputs, &mut outputs);
        (step, input_index, output_index)
    })
}

/// Symbolic values, which are 0 where they are unknown.
#[derive(Clone)]
struct State {
    /// Of the input's virtual registers, then of its physical registers.
    values: Vec<u64>,
    /// Of the output's register units, then of its slots, each after the time at which it was written.
    contents: Vec<(u64, u64)>,
}

struct Executor<'m, 'a> {
    matcher: &'m Matcher<'a>,
    origins: &'m OriginFinder<'m, 'a>,
    state: State,
    /// For each binding of two instructions, a score for the operands that had the expected value.
    votes: HashMap<(usize, usize), Vec<usize>>,
    /// Counts writes, and numbers new values.
    clock: u64,
}

impl Executor<'_, '_> {
    fn get_value_index(&self, reg: Reg) -> usize {
        let vreg_count = self.matcher.mir.function.vreg_classes().len();
        reg.as_physical()
            .map_or_else(|| reg.as_virtual().map_or(0, |vreg| vreg.index()), |reg| vreg_count + reg.index())
    }

    fn list_content_indices(&self, location: Location) -> Vec<usize> {
        let target = self.matcher.target;
        match location {
            Location::Reg(reg) => target.register(reg).units.iter().map(|(unit, _)| unit.index()).collect(),
            Location::Slot(slot) => vec![target.unit_count() + slot.index()],
            Location::Remat(_) | Location::Nowhere => Vec::new(),
        }
    }

    fn read_location(&self, location: Location) -> u64 {
        let contents =
            self.list_content_indices(location).into_iter().map(|index| self.state.contents[index]);
        contents.max().map_or(0, |(_, value)| value)
    }

    fn write_location(&mut self, location: Location, value: u64) {
        self.clock += 1;
        self.list_content_indices(location)
            .into_iter()
            .for_each(|index| self.state.contents[index] = (self.clock, value));
    }

    /// Gives `reg` the value `value`, or a new one, and writes that to `location`.
    fn define(&mut self, reg: Reg, location: Option<Location>, value: Option<u64>) {
        self.clock += 1;
        let (index, value) = (self.get_value_index(reg), value.unwrap_or(self.clock));
        self.state.values[index] = value;
        location.inspect(|&location| self.write_location(location, value));
    }

    /// The value that a rematerializable instruction computes from `inputs`.
    fn compute_result(&self, input_index: usize, inputs: impl Iterator<Item = u64>) -> u64 {
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        inputs.fold(self.origins.compute_input_key(input_index), |hash, input| {
            (hash ^ input).wrapping_mul(MULTIPLIER).rotate_left(29)
        })
    }

    /// Executes an output instruction that allocation inserted.
    fn execute_edit(&mut self, output_index: usize, origin: Option<InstId>) -> Option<()> {
        let matcher = self.matcher;
        let (to, value) = match origin {
            Some(origin) => {
                let input_index = matcher.mir.sources[origin].start;
                let binding = matcher.bind_inst(input_index, output_index)?;
                let reads = binding.locations.iter().filter(|&&(id, _)| matcher.get_operand(id).is_read());
                let value = self
                    .compute_result(input_index, reads.map(|&(_, location)| self.read_location(location)));
                (binding.get_location(matcher.mir.function.operand_ids(origin).start)?, value)
            }
            None => {
                matcher.moves[output_index].map(|decoded| (decoded.to, self.read_location(decoded.from)))?
            }
        };
        self.write_location(to, value);
        Some(())
    }

    /// Executes an input instruction, and the output instruction that it became, if there is one.
    fn execute_inst(&mut self, input_index: usize, output_index: Option<usize>) {
        let (matcher, function) = (self.matcher, &self.matcher.mir.function);
        let Some(id) = matcher.inst_ids[input_index] else { return };
        let binding = output_index.and_then(|output_index| {
            self.count_votes(input_index, output_index);
            matcher.bind_inst(input_index, output_index)
        });
        let get_value = |operand: &Operand| self.state.values[self.get_value_index(operand.reg)];
        let (operands, is_copy) =
            (function.operands(id), matcher.get_kind(input_index) == Some(InstKind::Copy));
        let known_value = if matcher.is_rematerializable(input_index) {
            let inputs =
                operands.iter().filter(|operand| operand.is_read() && operand.reg.as_virtual().is_some());
            Some(self.compute_result(input_index, inputs.map(get_value)))
        } else {
            is_copy.then(|| get_value(&operands[1])).filter(|&value| value != 0)
        };
        for def_id in ids(function.operand_ids(id)).filter(|&id| matcher.get_operand(id).is_def()) {
            let reg = matcher.get_operand(def_id).reg;
            let location = binding
                .as_ref()
                .and_then(|binding| binding.get_location(def_id).or(reg.as_physical().map(Location::Reg)));
            self.define(reg, location, known_value.filter(|_| def_id == function.operand_ids(id).start));
        }
    }

    fn count_votes(&mut self, input_index: usize, output_index: usize) {
        let Some(mut votes) = self.votes.remove(&(input_index, output_index)) else { return };
        for (alternative, binding) in (0..)
            .map_while(|index| self.matcher.bind_alternative(input_index, output_index, index))
            .enumerate()
        {
            let has_value = |&&(id, location): &&(_, Location)| {
                let operand = self.matcher.get_operand(id);
                operand.is_read()
                    && self.state.values[self.get_value_index(operand.reg)] == self.read_location(location)
            };
            // A copy has the value of its source, but may have another spill size.
            let fills_slot = |&&(id, location): &&(_, Location)| {
                let size = self.matcher.get_operand(id).reg.as_virtual().map(|vreg| {
                    self.matcher.target.class(self.matcher.mir.function.vreg_classes()[vreg]).spill_size
                });
                matches!(location, Location::Slot(slot) if size == Some(self.matcher.slots.layouts[slot].size))
            };
            if binding.folded_load.is_none() {
                votes.resize(votes.len().max(alternative + 1), 0);
                votes[alternative] += 2 * binding.locations.iter().filter(has_value).count();
                votes[alternative] += binding.locations.iter().filter(fills_slot).count();
            }
        }
        self.votes.insert((input_index, output_index), votes);
    }
}
