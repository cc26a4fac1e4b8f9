//! A machine function as editable lines of text, and the edits that reduction makes.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use alloc_core::{BlockId, Function, VReg, validate};
use hashbrown::{HashMap, HashSet};
use regex::Regex;

use crate::mir::{MirFunction, Module};
use crate::targets::Isa;

/// One machine function that refers to nothing in its module. It prints as a MIR file that llc reads.
#[derive(Clone)]
pub struct StandaloneFunction {
    pub(super) isa: &'static Isa,
    pub(super) name: String,
    /// The lines of the IR module, without the declarations of globals.
    pub(super) ir_lines: Vec<String>,
    /// The top-level keys that every candidate keeps.
    pub(super) required_sections: String,
    pub(super) optional_sections: Vec<String>,
    pub(super) blocks: Vec<TextBlock>,
}

#[derive(Clone)]
pub(super) struct TextBlock {
    pub number: u32,
    /// The parenthesized attributes of the label, after a space. Empty if it has none.
    pub attributes: String,
    /// Each successor's number and branch weight.
    pub successors: Vec<(u32, Option<u32>)>,
    pub live_ins: Vec<&'static str>,
    pub insts: Vec<Arc<TextInst>>,
}

#[derive(Default)]
pub(super) struct TextInst {
    pub text: String,
    pub kind: TextInstKind,
    /// The virtual registers that it reads.
    pub uses: Vec<VReg>,
    /// An implicit def of each virtual register whose live range it starts.
    pub replacements: Vec<Arc<TextInst>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum TextInstKind {
    #[default]
    Plain,
    Terminator,
    /// Starts or ends a call sequence.
    CallFrame,
    /// A copy from a physical register.
    PhysicalCopy,
    /// Stands for a removed def of this register.
    ImplicitDef(VReg),
}

impl TextBlock {
    fn count_body_insts(&self) -> usize {
        self.insts.iter().take_while(|inst| inst.kind != TextInstKind::Terminator).count()
    }
}

impl StandaloneFunction {
    /// The function's symbol name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of instructions.
    pub fn count_insts(&self) -> usize {
        self.iter_insts().count()
    }

    fn iter_insts(&self) -> impl Iterator<Item = &Arc<TextInst>> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// A measure that every accepted candidate lowers.
    pub(super) fn compute_size(&self) -> [usize; 4] {
        let edge_count = self.blocks.iter().map(|block| block.successors.len()).sum();
        let real_insts = self.iter_insts().filter(|inst| !matches!(inst.kind, TextInstKind::ImplicitDef(_)));
        [edge_count, real_insts.count(), self.count_insts(), self.optional_sections.len()]
    }

    /// Whether ralab reads and validates `text`, which is this function, and every read in it has a def.
    pub(super) fn is_valid(&self, text: &str) -> bool {
        let is_valid =
            |mir: MirFunction| validate(&mir.function).is_ok() && !has_undefined_read(&mir.function);
        let module = Module::parse_for_release(text, self.isa.name(), Some(self.isa.release()));
        module.is_ok_and(|module| module.read(0).is_ok_and(is_valid))
    }

    /// The removable instructions, as a block index and a range in the block. With `groups_calls`, a call
    /// sequence and the copies of its results are one range.
    pub(super) fn list_inst_ranges(&self, groups_calls: bool) -> Vec<(usize, Range<usize>)> {
        let mut ranges: Vec<(usize, Range<usize>)> = Vec::new();
        for (block_index, block) in self.blocks.iter().enumerate() {
            let (mut is_in_call, mut follows_call) = (false, false);
            for (index, inst) in block.insts[..block.count_body_insts()].iter().enumerate() {
                let is_result = follows_call && inst.kind == TextInstKind::PhysicalCopy;
                match ranges.last_mut() {
                    Some((_, range)) if groups_calls && (is_in_call || is_result) => range.end += 1,
                    _ => ranges.push((block_index, index..index + 1)),
                }
                follows_call = is_result || is_in_call && inst.kind == TextInstKind::CallFrame;
                is_in_call ^= inst.kind == TextInstKind::CallFrame;
            }
        }
        ranges
    }

    pub(super) fn remove_insts(&mut self, block: usize, range: Range<usize>) {
        let insts = &mut self.blocks[block].insts;
        let replacements =
            Vec::from_iter(insts[range.clone()].iter().flat_map(|inst| inst.replacements.clone()));
        insts.splice(range, replacements);
    }

    /// Ends `block` with a jump to the block numbered `target`, or with no terminator and no successor.
    pub(super) fn replace_branches(&mut self, block: usize, target: Option<u32>) {
        let block = &mut self.blocks[block];
        block.insts.truncate(block.count_body_insts());
        block.successors = Vec::from_iter(target.map(|to| (to, None)));
        let jump = target.map(|to| format!("{} %bb.{to}", self.isa.jump_opcode()));
        block.insts.extend(
            jump.map(|text| {
                Arc::new(TextInst { text, kind: TextInstKind::Terminator, ..TextInst::default() })
            }),
        );
    }

    /// Removes unreachable blocks and unused implicit defs, and merges each block into an only predecessor
    /// that has no other successor.
    pub(super) fn simplify(&mut self) {
        let indices: HashMap<u32, usize> = self.blocks.iter().map(|block| block.number).zip(0..).collect();
        let mut predecessor_counts = vec![0; self.blocks.len()];
        let mut pending = vec![0];
        while let Some(block) = pending.pop() {
            predecessor_counts[block] += 1;
            if predecessor_counts[block] == 1 {
                pending.extend(self.blocks[block].successors.iter().map(|(to, _)| indices[to]));
            }
        }
        for block in 0..self.blocks.len() {
            while let [(to, _)] = self.blocks[block].successors[..]
                && let next = indices[&to]
                && predecessor_counts[block] > 0
                && predecessor_counts[next] == 1
                && self.blocks[next].attributes.is_empty()
            {
                predecessor_counts[next] = 0;
                self.replace_branches(block, None);
                let TextBlock { insts, successors, .. } = self.blocks[next].clone();
                self.blocks[block].insts.extend(insts);
                self.blocks[block].successors = successors;
            }
        }
        self.blocks.retain(|block| predecessor_counts[indices[&block.number]] > 0);

        let used: HashSet<VReg> = self.iter_insts().flat_map(|inst| inst.uses.iter().copied()).collect();
        for block in &mut self.blocks {
            block.insts.retain(
                |inst| !matches!(inst.kind, TextInstKind::ImplicitDef(vreg) if !used.contains(&vreg)),
            );
        }
    }

    /// The function's YAML document.
    fn format_document(&self) -> String {
        static BLOCK_REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("%bb\\.([0-9]+)").expect("the pattern is valid"));
        // A jump table outlives its jump, and may then name blocks that are gone.
        let numbers: HashSet<String> = self.blocks.iter().map(|block| block.number.to_string()).collect();
        let sections = self.optional_sections.concat();
        let sections = BLOCK_REFERENCE.replace_all(&sections, |reference: &regex::Captures| {
            if numbers.contains(&reference[1]) {
                reference[0].into()
            } else {
                format!("%bb.{}", self.blocks[0].number)
            }
        });
        let mut out = format!("{}{sections}body: |\n", self.required_sections);
        for block in &self.blocks {
            out += &format!("  bb.{}{}:\n", block.number, block.attributes);
            let successors = block.successors.iter().map(|&(to, weight)| match weight {
                Some(weight) => format!("%bb.{to}({weight:#x})"),
                None => format!("%bb.{to}"),
            });
            out += format!("    successors: {}", Vec::from_iter(successors).join(", ")).trim_end();
            if !block.live_ins.is_empty() {
                out += &format!("\n    liveins: ${}", block.live_ins.join(", $"));
            }
            out.extend(block.insts.iter().flat_map(|inst| ["\n    ", &inst.text]).chain(["\n"]));
        }
        out
    }
}

/// Whether a virtual register is live into the function. LLVM's allocators assume that none is, but its
/// verifier does not always detect one.
fn has_undefined_read(function: &Function) -> bool {
    let (mut defs, mut live_ins) = (HashSet::new(), Vec::new());
    for inst in function.insts().indices() {
        let block = function.block_of(inst);
        let operands = function.operands(inst).iter().filter(|operand| operand.reg.as_virtual().is_some());
        let reads = operands.clone().filter(|operand| operand.is_read()).map(|read| (block, read.reg));
        live_ins.extend(reads.filter(|read| !defs.contains(read)));
        defs.extend(operands.filter(|operand| operand.is_def()).map(|def| (block, def.reg)));
    }
    let mut visited = HashSet::new();
    while let Some((block, reg)) = live_ins.pop() {
        if block == BlockId::ENTRY {
            return true;
        }
        let live_outs = function.preds(block).map(|pred| (pred, reg));
        live_ins.extend(live_outs.filter(|live_out| !defs.contains(live_out) && visited.insert(*live_out)));
    }
    false
}

impl fmt::Display for StandaloneFunction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        static GLOBAL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#" @("[^"]*"|[-A-Za-z0-9_.$]+)"#).expect("the pattern is valid"));
        let document = self.format_document();
        let globals: BTreeSet<&str> =
            GLOBAL.find_iter(&document).map(|name| name.as_str()[2..].trim_matches('"')).collect();
        writeln!(out, "--- |")?;
        self.ir_lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
        for name in globals.into_iter().filter(|&name| name != self.name) {
            writeln!(out, "  @\"{name}\" = external global i8")?;
        }
        write!(out, "...\n---\n{document}...\n")
    }
}
