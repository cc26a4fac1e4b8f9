//! Lowers `DBG_VALUE`, `DBG_VALUE_LIST` and `DBG_PHI` to the function's debug values.

use alloc_core::debug::{DebugValue, Variable};
use alloc_core::{InstId, SubRegIdx, VReg, ids};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::MirFunction;
use crate::mir::cursor::split_once;
use crate::mir::ir::find_inlined_at;
use crate::mir::{Arg, MirInst, ParsedFunction};

/// The operands of a debug instruction, by role.
pub(in crate::mir) struct DebugArgs<'l, 'a> {
    /// The operands that give the value.
    pub operands: &'l [Arg<'a>],
    /// The variable's metadata and the expression. A `DBG_PHI` has neither.
    pub variable: Option<(&'a str, &'a str)>,
    /// The value is in memory, at the operand.
    pub is_indirect: bool,
}

impl<'a> ParsedFunction<'a> {
    pub(in crate::mir) fn get_debug_args(&self, inst: &MirInst) -> Option<DebugArgs<'_, 'a>> {
        let (operands, variable, is_indirect) = match (inst.name, self.args(inst)) {
            ("DBG_VALUE", args @ [_, offset, Arg::Text(variable), Arg::Text(expression)]) => {
                (&args[..1], Some((*variable, *expression)), offset.as_immediate().is_some())
            }
            ("DBG_VALUE_LIST" | "DBG_INSTR_REF", [Arg::Text(variable), Arg::Text(expression), rest @ ..]) => {
                (rest, Some((*variable, *expression)), false)
            }
            ("DBG_PHI", args @ [_, _]) => (&args[..1], None, false),
            _ => return None,
        };
        Some(DebugArgs { operands, variable, is_indirect })
    }
}

/// A source variable's metadata node, and the call site that it was inlined at.
type VariableKey<'a> = (&'a str, &'a str);

/// A half-open range of a variable's bits.
type BitRange = (u64, u64);

/// The fragment of a variable that `expression` describes.
fn parse_fragment(expression: &str) -> BitRange {
    let bounds = split_once(expression, b"DW_OP_LLVM_fragment,").and_then(|(_, rest)| {
        let (offset, size) = rest.trim_end_matches(')').split_once(',')?;
        let offset: u64 = offset.trim().parse().ok()?;
        Some((offset, offset.checked_add(size.trim().parse().ok()?)?))
    });
    bounds.unwrap_or((0, u64::MAX))
}

impl<'a> MirFunction<'a> {
    /// Fills `Function::debug_values`. Only variables that are in a virtual register at some point get debug
    /// values: LLVM tracks the others itself.
    pub(in crate::mir) fn add_debug_values(&mut self) {
        let parsed = &self.parsed;
        let get_key = |inst: &MirInst<'a>, variable: &'a str| -> VariableKey<'a> {
            let location = split_once(inst.attributes, b"debug-location").map_or("", |(_, rest)| rest.trim());
            (
                variable,
                find_inlined_at(location)
                    .or_else(|| parsed.module.get_inlined_at(location))
                    .unwrap_or_default(),
            )
        };

        let mut tracked: HashMap<VariableKey, SmallVec<(BitRange, Variable), 1>> = HashMap::new();
        let (mut count, mut has_register_operand) = (0, false);
        for inst in parsed.insts.iter().filter(|inst| inst.is_debug()) {
            let Some(args) =
                parsed.get_debug_args(inst).filter(|args| !self.get_debug_operands(args).is_empty())
            else {
                continue;
            };
            has_register_operand = true;
            let Some((variable, expression)) = args.variable else { continue };
            let fragments = tracked.entry(get_key(inst, variable)).or_default();
            if fragments.iter().all(|&(bits, _)| bits != parse_fragment(expression)) {
                fragments.push((parse_fragment(expression), Variable::new(count)));
                count += 1;
            }
        }
        if !has_register_operand {
            return;
        }

        let (mut values, mut expressions) = (Vec::new(), HashMap::new());
        for (after, index, precedes_terminators) in self.iter_debug_insts() {
            let inst = &parsed.insts[index];
            let Some(args) = parsed.get_debug_args(inst) else { continue };
            let operands =
                if precedes_terminators { self.get_debug_operands(&args) } else { SmallVec::new() };
            let Some((variable, text)) = args.variable else {
                values.push((DebugValue { after, variable: None, expression: 0, operands }, index));
                continue;
            };
            let constants: SmallVec<_, 1> = args.operands.iter().map(Arg::as_text).collect();
            let next_id = expressions.len() as u32;
            let expression =
                *expressions.entry((inst.name, args.is_indirect, text, constants)).or_insert(next_id);
            // A value for some bits terminates the value of every overlapping fragment.
            let value_bits = parse_fragment(text);
            for &(bits, fragment) in tracked.get(&get_key(inst, variable)).into_iter().flatten() {
                if bits == value_bits || bits.0 < value_bits.1 && value_bits.0 < bits.1 {
                    let operands = if bits == value_bits { operands.clone() } else { SmallVec::new() };
                    values
                        .push((DebugValue { after, variable: Some(fragment), expression, operands }, index));
                }
            }
        }
        (self.function.debug_values, self.debug_sources) = values.into_iter().unzip();
    }

    /// For each debug instruction: the instruction that it follows, its parsed index, and whether it precedes
    /// the block's terminators.
    fn iter_debug_insts(&self) -> impl Iterator<Item = (InstId, usize, bool)> {
        let insts = self.function.blocks().iter().flat_map(|block| ids(block.insts.clone()));
        let indices = insts.flat_map(|inst| {
            let is_terminator = self.function.insts()[inst].is_terminator();
            let (after, indices) = if is_terminator {
                (inst - 1, self.sources[inst].clone())
            } else {
                (inst, self.get_annotations_after(inst))
            };
            indices.map(move |index| (after, index, !is_terminator))
        });
        indices.filter(|&(_, index, _)| self.parsed.insts[index].is_debug())
    }

    /// The indices of the parsed instructions between `inst` and the next instruction of its block.
    pub(in crate::mir) fn get_annotations_after(&self, inst: InstId) -> std::ops::Range<usize> {
        let id = self.function.block_of(inst);
        let (block, part) = (&self.function.blocks()[id], &self.flow.parts[id].insts);
        let start = if inst == block.label() { part.start } else { self.sources[inst].end };
        start..if inst == block.last() { part.end } else { self.sources[inst + 1].start }
    }

    /// The register operands of `args`, or none unless all are virtual registers of the function.
    fn get_debug_operands(&self, args: &DebugArgs) -> SmallVec<(VReg, SubRegIdx), 1> {
        let is_known = !args.operands.contains(&Arg::Text("$noreg"));
        let regs = args.operands.iter().filter_map(Arg::as_reg).filter(|_| is_known);
        let operands =
            regs.map(|arg| Some((self.parsed_vregs.binary_search(&arg.reg.as_virtual()?).ok()?, arg.sub)));
        operands.collect::<Option<_>>().unwrap_or_default()
    }
}
