//! Finds the input instruction that an output instruction rematerializes.
//!
//! Many instructions of a function can have the same opcode and immediates. The origin is the one whose
//! result later instructions expect from the remat, so it is searched among the reaching definitions of that
//! value, through copies.

use std::hash::{BuildHasher, Hasher};

use alloc_core::{IndexVec, InstId, InstKind, Reg, VReg, ids};
use hashbrown::{DefaultHashBuilder, HashMap, HashSet};

use crate::mir::Arg;
use crate::mir::recover::forms::{FormArg, iter_explicit_args};
use crate::mir::recover::matcher::Matcher;
use crate::targets::OpcodeFlags;

pub(super) struct OriginFinder<'m, 'a> {
    matcher: &'m Matcher<'a>,
    /// The instructions that define each virtual register, in order.
    defs: IndexVec<VReg, Vec<InstId>>,
    hasher: DefaultHashBuilder,
    /// The indices of the instructions that LLVM can rematerialize, by the keys of their forms.
    candidates: HashMap<u64, Vec<usize>>,
    /// The indices of the copies of constant registers.
    constant_copies: Vec<usize>,
}

impl<'m, 'a> OriginFinder<'m, 'a> {
    pub fn new(matcher: &'m Matcher<'a>) -> Self {
        let (function, input) = (&matcher.mir.function, matcher.input);
        let mut defs = IndexVec::<VReg, _>::from_vec(vec![Vec::new(); function.vreg_classes().len()]);
        for (id, operand) in function.all_operands().iter_enumerated().filter(|(_, operand)| operand.is_def())
        {
            operand.reg.as_virtual().inspect(|&vreg| defs[vreg].push(function.operand_insts()[id]));
        }
        let (hasher, candidates, constant_copies) = Default::default();
        let mut finder = Self { matcher, defs, hasher, candidates, constant_copies };
        for (index, inst) in
            input.insts.iter().enumerate().filter(|&(index, _)| matcher.is_rematerializable(index))
        {
            if matcher.get_kind(index) == Some(InstKind::Copy) {
                finder.constant_copies.push(index);
            } else if inst.is(OpcodeFlags::REMAT) {
                let own_key = finder.compute_input_key(index);
                finder.candidates.entry(own_key).or_default().push(index);
                for form in matcher.get_forms(index) {
                    let texts = form.args.iter().map(|arg| match arg {
                        &FormArg::Operand(index) => input.args(inst)[index].as_text(),
                        FormArg::Text(text) => Some(&**text),
                        FormArg::Slot => None,
                    });
                    let key = finder.compute_key(&form.name, texts);
                    finder.candidates.entry(key).or_default().push(index);
                }
            }
        }
        finder
    }

    /// A hash of an opcode and of the operands that are neither registers nor spill slots.
    fn compute_key<'t>(&self, name: &str, texts: impl Iterator<Item = Option<&'t str>>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name.as_bytes());
        texts.flatten().for_each(|text| hasher.write(text.as_bytes()));
        hasher.finish()
    }

    /// The key of an input instruction. Instructions that compute the same constant have the same key.
    pub fn compute_input_key(&self, input_index: usize) -> u64 {
        let (input, inst) = (self.matcher.input, &self.matcher.input.insts[input_index]);
        self.compute_key(inst.name, iter_explicit_args(input, inst).map(|(_, arg)| arg.as_text()))
    }

    /// Some instruction that the output instruction could be a remat of, preferably the last one before the
    /// input's index `end`.
    pub fn find_candidate(&self, output_index: usize, end: usize) -> Option<usize> {
        let (matcher, output) = (self.matcher, self.matcher.output);
        let inst = &output.insts[output_index];
        let get_text = |arg: &Arg<'a>| arg.as_text().filter(|_| matcher.slots.find_slot(arg).is_none());
        let candidates = match matcher.moves[output_index] {
            Some(decoded) if decoded.is_edit => return None,
            Some(_) => &self.constant_copies,
            None => self.candidates.get(
                &self.compute_key(inst.name, iter_explicit_args(output, inst).map(|(_, arg)| get_text(arg))),
            )?,
        };
        let (earlier, later) = candidates.split_at(candidates.partition_point(|&index| index < end));
        earlier.iter().rev().chain(later).copied().find(|&index| self.is_remat_of(index, output_index))
    }

    pub fn is_remat_of(&self, input_index: usize, output_index: usize) -> bool {
        let matcher = self.matcher;
        let has_invariant_source = |inst| {
            !matcher.output.insts[output_index].is(OpcodeFlags::MAY_LOAD)
                || matcher.output.is_invariant_load(inst)
                || inst.is(OpcodeFlags::MAY_STORE)
                || inst.memory.is_empty()
        };
        matcher.is_rematerializable(input_index)
            && has_invariant_source(&matcher.output.insts[output_index])
            && matcher
                .bind_inst(input_index, output_index)
                .is_some_and(|binding| binding.folded_load.is_none())
    }

    /// A definition that satisfies `is_origin`, and whose result is in `value` just after the instruction `last`.
    pub fn find_reaching_def(
        &self,
        value: Reg,
        last: InstId,
        is_origin: impl Fn(InstId) -> bool,
    ) -> Option<InstId> {
        let function = &self.matcher.mir.function;
        let (mut pending, mut visited) = (vec![(value, last)], HashSet::new());
        while let Some((value, last)) = pending.pop() {
            if !visited.insert((value, last)) {
                continue;
            }
            let block = function.block_of(last);
            let label = function.blocks()[block].label();
            let def = match value.as_virtual().map(|vreg| &self.defs[vreg][..]) {
                Some(&[only]) => Some(only),
                Some(defs) => defs[..defs.partition_point(|&def| def <= last)]
                    .last()
                    .copied()
                    .filter(|&def| def > label),
                None => ids(label..last + 1).rfind(|&inst| {
                    function.operands(inst).iter().any(|def| def.is_def() && def.reg == value)
                }),
            };
            let Some(def) = def else {
                pending.extend(
                    function
                        .preds(block)
                        .filter(|_| value.as_virtual().is_some())
                        .map(|pred| (value, function.blocks()[pred].last())),
                );
                continue;
            };
            if is_origin(def) {
                return Some(def);
            }
            let operands = function.operands(def);
            if self.matcher.get_kind(self.matcher.mir.sources[def].start) == Some(InstKind::Copy) {
                pending.push((operands[1].reg, def - 1));
            }
            if operands.iter().any(|operand| operand.reg == value && operand.is_partial_def()) {
                pending.push((value, def - 1));
            }
        }
        None
    }
}
