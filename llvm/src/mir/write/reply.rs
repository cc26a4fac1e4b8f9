//! Encodes an allocated function as the reply that the plug-in applies to the compiler's own instructions.
//!
//! `plugin/reply.h` decodes it. Every item is a little-endian 32-bit word, a list follows its length, and a
//! string is a list of bytes.
//!
//! ```text
//! reply        = list of slot, list of split, list of substitution, each block in layout order
//! slot         = size, alignment, is scalable
//! split        = predecessor, successor, new block, jump table or NO_INDEX
//! substitution = old instruction number, old operand, new instruction number, new operand
//! block        = number, list of live-in register, list of instruction
//! instruction  = source index or NO_INDEX, opcode, list of operand, debug number or 0, list of access
//! opcode       = its name, or the empty string for the source's
//! operand      = a header with the `OperandKind` in its low byte, the payload
//! access       = slot, size, loads, stores
//! ```

use alloc_core::{Allocation, PReg, Slot, SlotId};
use smallvec::SmallVec;

use super::debug::get_operations;
use super::instr_numbers::get_instr_number;
use super::layout::Layout;
use super::{OutputFunction, OutputInst, SlotAccess, blocks, liveness};
use crate::mir::{Arg, MirFunction, MirInst, RegArg, RegFlags, Result};

const NO_INDEX: u32 = u32::MAX;
/// The bit that marks a virtual register in LLVM's numbering.
const VIRTUAL_REGISTER: u32 = 1 << 31;

enum OperandKind {
    /// LLVM's register number. The header has the [`RegFlags`] from bit 8, and the sub-register index from bit 16.
    Register,
    /// The same, with the index of the tied def before the register number.
    TiedRegister,
    /// The index of an operand of the source instruction.
    Source,
    /// A 64-bit value.
    Immediate,
    /// A block number.
    Block,
    /// A slot index.
    Slot,
    /// The operations of a `DIExpression`, as a string.
    Expression,
}

impl MirFunction<'_> {
    /// Appends the reply for `allocation`, which must have passed the checker, to `out`.
    pub(crate) fn encode_reply(&self, allocation: &Allocation, out: &mut Vec<u8>) -> Result<()> {
        assert_eq!(self.first_slot_id(), 0, "the plug-in sends no stack objects");
        let layout = Layout::new(self, allocation);
        let arena = bumpalo::Bump::new();
        let mut code = blocks::rewrite_function(self, allocation, &layout, &arena)?;
        let live_ins = liveness::compute_liveness(self, &layout, &mut code);

        let mut encoder = Encoder { out, mir: self, allocation, code: &code, next_source: 0 };
        encoder.encode_tables(&layout);
        for &layout_block in &layout.order {
            let parts = layout_block.get_parts(self);
            let live_ins = &live_ins[parts.start];
            encoder.push_words([layout.get_number(self, layout_block), live_ins.len() as u32]);
            live_ins.iter().for_each(|&reg| encoder.push_words([get_llvm_number(reg)]));
            let insts = code.get_insts(parts);
            encoder.push_words([insts.len() as u32]);
            insts.iter().for_each(|output| encoder.encode_inst(output));
        }
        Ok(())
    }
}

/// LLVM's register 0 is `$noreg`.
fn get_llvm_number(reg: PReg) -> u32 {
    u32::from(reg.raw()) + 1
}

struct Encoder<'e, 'a> {
    out: &'e mut Vec<u8>,
    mir: &'e MirFunction<'a>,
    allocation: &'e Allocation,
    code: &'e OutputFunction<'a>,
    /// The index after that of the last source instruction, which is usually the next one.
    next_source: usize,
}

impl Encoder<'_, '_> {
    #[inline(always)]
    fn push_words<const N: usize>(&mut self, words: [u32; N]) {
        self.out.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }

    fn push_string(&mut self, text: &str) {
        self.push_words([text.len() as u32]);
        self.out.extend_from_slice(text.as_bytes());
    }

    fn encode_tables(&mut self, layout: &Layout) {
        let (mir, allocation, code) = (self.mir, self.allocation, self.code);
        self.push_words([allocation.slots.len() as u32]);
        for slot in &allocation.slots {
            self.push_words([slot.size, slot.align, slot.scalable.into()]);
        }
        self.push_words([layout.splits.len() as u32]);
        for split in &layout.splits {
            let [from, to] = [split.from, split.to].map(|block| mir.parsed.blocks[block].number);
            let jump_table = mir.flow.jump_tables.get(&split.from).map_or(NO_INDEX, |&table| table as u32);
            self.push_words([from, to, split.number, jump_table]);
        }
        self.push_words([code.substitutions.len() as u32]);
        for substitution in &code.substitutions {
            for (number, operand) in [substitution.old, substitution.new] {
                self.push_words([number as u32, operand as u32]);
            }
        }
    }

    /// The index of the parsed instruction that `inst` was derived from.
    fn find_source(&mut self, inst: &MirInst) -> Option<usize> {
        let insts = &self.mir.parsed.insts;
        let index = match insts.get(self.next_source) {
            Some(next) if next.line == inst.line => self.next_source,
            _ => insts.binary_search_by_key(&inst.line, |source| source.line).ok()?,
        };
        self.next_source = index + 1;
        Some(index)
    }

    fn encode_inst(&mut self, output: &OutputInst) {
        let (parsed, code) = (&self.mir.parsed, self.code);
        let (source_index, args) = (self.find_source(output.inst), &code.args[output.args.clone()]);
        let source = source_index.map(|index| &parsed.insts[index]);
        self.push_words([source_index.map_or(NO_INDEX, |index| index as u32)]);
        // Opcode names are interned.
        let has_same_opcode = source
            .is_some_and(|source| std::ptr::eq(source.name, output.inst.name) && !source.may_replace_copy());
        self.push_string(if has_same_opcode { "" } else { output.inst.name });
        self.push_words([args.len() as u32]);
        for (index, arg) in args.iter().enumerate() {
            match *arg {
                Arg::Reg(reg) => self.encode_register(&reg),
                Arg::Block(number) => self.push_words([OperandKind::Block as u32, number]),
                Arg::Slot(id) => self.push_words([OperandKind::Slot as u32, id]),
                Arg::Text(text) => {
                    // Opaque operands all have the same text, so they are identified by its address.
                    let source_args = source.map_or(&[][..], |source| parsed.args(source));
                    let is_same = |&index: &usize| {
                        source_args.get(index).and_then(Arg::as_text).is_some_and(|it| std::ptr::eq(it, text))
                    };
                    match [index].into_iter().chain(0..source_args.len()).find(is_same) {
                        Some(index) => self.push_words([OperandKind::Source as u32, index as u32]),
                        None => self.encode_literal(text),
                    }
                }
            }
        }

        let mut accesses = SmallVec::<SlotAccess, 1>::from_iter(output.access);
        if let Some(source) = source.filter(|source| source.has_stack_map()) {
            // A folded def is a slot that the collector updates.
            let stores = output.inst.defs < source.defs;
            accesses.extend(args.iter().filter_map(|arg| {
                let &Arg::Slot(id) = arg else { return None };
                let slot_layout: Slot = self.allocation.slots[SlotId::from_raw(id)];
                Some(SlotAccess { id, slot_layout, loads: true, stores })
            }));
        }
        self.push_words([get_instr_number(output.inst).unwrap_or(0) as u32, accesses.len() as u32]);
        for SlotAccess { id, slot_layout, loads, stores } in accesses {
            self.push_words([id, slot_layout.size, loads.into(), stores.into()]);
        }
    }

    #[inline]
    fn encode_register(&mut self, arg: &RegArg) {
        let number = match arg.reg.as_virtual() {
            Some(vreg) => {
                let number = self.mir.parsed.virtuals.get_number(vreg);
                number.expect("the plug-in numbers all virtual registers") | VIRTUAL_REGISTER
            }
            None => arg.reg.as_physical().map_or(0, get_llvm_number),
        };
        let header = u32::from(arg.flags.bits()) << 8 | u32::from(arg.sub.raw()) << 16;
        match arg.tied_to {
            None => self.push_words([header | OperandKind::Register as u32, number]),
            Some(def) => self.push_words([header | OperandKind::TiedRegister as u32, def.into(), number]),
        }
    }

    /// Encodes an operand that the rewriter created, or took from a template in the machine data.
    fn encode_literal(&mut self, text: &str) {
        if let Ok(value) = text.parse::<i64>() {
            self.push_words([OperandKind::Immediate as u32]);
            self.out.extend(value.to_le_bytes());
        } else if let Some(operations) = get_operations(&Arg::Text(text)) {
            self.push_words([OperandKind::Expression as u32]);
            self.push_string(operations);
        } else if text == "$noreg" {
            self.push_words([OperandKind::Register as u32, 0]);
        } else {
            let (flags, name) = match text.split_once(" $") {
                Some(("implicit", name)) => (RegFlags::IMPLICIT, name),
                Some(("implicit-def", name)) => (RegFlags::IMPLICIT | RegFlags::DEF, name),
                _ => panic!("the literal operand `{text}` has no encoding"),
            };
            let reg = self.mir.parsed.subtarget.isa().find_register(name);
            self.encode_register(&RegArg::physical(reg.expect("templates name existing registers"), flags));
        }
    }
}
