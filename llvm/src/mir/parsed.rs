//! Parses a machine function into blocks, instructions and operands, without interpreting opcodes.

use std::ops::Range;

use alloc_core::MAX_FUNCTION_SIZE;
use alloc_core::{PReg, Target};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::cursor::{Cursor, contains, split_once};
use super::dialect::Fingerprint;
use super::ir::Definition;
use super::source::ModuleSource;
use super::syntax::{InstParser, parse_block_number, parse_physical_register, split_block_number};
use super::virtuals::{Reference, VRegTable};
use super::yaml::{Section, Token, split_sections, unquote};
use super::{Arg, Header, MirInst, RegArg, Result, attach_line, error};
use crate::targets::{Context, Isa, OpcodeFlags, Subtarget};

/// A machine basic block.
#[derive(Clone, Debug, Default)]
pub struct MirBlock<'a> {
    /// The line number of the label.
    pub line: usize,
    /// The whole line that begins the block.
    pub label: &'a str,
    /// The `N` of `bb.N`.
    pub number: u32,
    /// Each successor's block index, with its branch weight if the text gives one.
    pub successors: SmallVec<(usize, Option<u32>), 2>,
    /// The physical registers that are live on entry.
    pub live_ins: SmallVec<PReg, 8>,
    /// The block's range in [`ParsedFunction::insts`].
    pub insts: Range<usize>,
    /// Whether the label has the `landing-pad` attribute.
    pub is_landing_pad: bool,
    /// Whether the text has a `successors:` line. Without one, successors are inferred.
    lists_successors: bool,
}

impl MirBlock<'_> {
    pub(super) fn is_address_taken(&self) -> bool {
        self.label.contains("address-taken")
    }
}

/// Instruction counts that the parser accumulates, to save later passes.
#[derive(Clone, Copy, Default)]
pub(super) struct InstCounts {
    /// Instructions that emit no code, including debug instructions.
    pub meta: usize,
    pub debug: usize,
}

/// A machine function from any stage of compilation.
pub struct ParsedFunction<'a> {
    /// The function's symbol name.
    pub name: &'a str,
    /// The line where the function starts.
    pub line: usize,
    /// The machine as the function's attributes and frame configure it.
    pub subtarget: &'static Subtarget,
    /// The keys before `body:`.
    pub header: Header<'a>,
    /// In layout order.
    pub blocks: Vec<MirBlock<'a>>,
    /// The instructions of all blocks, in layout order.
    pub insts: Vec<MirInst<'a>>,
    /// The operands of all instructions.
    pub args: Vec<Arg<'a>>,
    /// The names and classes of the virtual registers.
    pub virtuals: VRegTable<'a>,
    pub(super) module: &'a ModuleSource<'a>,
    /// The function's index in `module`.
    pub(super) index: usize,
    pub(super) inst_counts: InstCounts,
    pub(super) definition: Definition<'a>,
    /// Maps a block number to its index in `blocks`.
    pub(super) block_indices: HashMap<u32, usize>,
}

impl<'a> ParsedFunction<'a> {
    pub(super) fn parse(module: &'a ModuleSource, index: usize) -> Result<Self> {
        let (isa, line) = (module.isa, module.get_line(index));
        let header = Header::parse(split_sections(module.get_content(index), line)?, isa)?;
        let Some(body) = header.find_section("body") else {
            return error(line, "this function has no `body:`");
        };
        if module.compiler_state.is_none() {
            let fingerprint = Fingerprint::new(&header.sections);
            fingerprint.check_release(isa.release())?;
            fingerprint.check_keys()?;
        }
        let args = Vec::with_capacity(body.text.len() / 14);
        let virtuals = VRegTable::new(module.get_content(index).len());
        let mut parser = InstParser { isa, args, virtuals, custom_masks: Vec::new() };
        let (blocks, insts, inst_counts) = parse_body(body, &mut parser)?;
        let InstParser { args, mut virtuals, custom_masks, .. } = parser;

        if let Some(registers) = header.find_section("registers")
            && virtuals.has_unclassed_register()
        {
            read_classes(registers, isa, &mut virtuals)?;
        }

        let definition = module.get_definition(index);
        let subtarget = match &module.compiler_state {
            Some(state) if custom_masks.is_empty() => state.subtarget,
            Some(state) => isa.subtarget(&Context { custom_masks, ..Context::clone(&state.context) }),
            None => {
                let context = module.context.read_function(isa, &header, &definition);
                isa.subtarget(&Context { custom_masks, ..context.map_err(attach_line(line))? })
            }
        };
        let (name, block_indices) = (module.get_name(index), HashMap::with_capacity(blocks.len()));
        let mut parsed = Self {
            name,
            line,
            subtarget,
            header,
            blocks,
            insts,
            args,
            virtuals,
            module,
            index,
            inst_counts,
            definition,
            block_indices,
        };
        parsed.link_blocks()?;
        Ok(parsed)
    }

    /// The register file of [`Self::subtarget`].
    #[inline]
    pub fn target(&self) -> &'static Target {
        self.subtarget.target()
    }

    /// Whether the function makes a call that returns twice. SelectionDAG sets a flag for that, and GlobalISel does not.
    pub(super) fn calls_returns_twice(&self) -> bool {
        self.header.is_flag_set("exposesReturnsTwice")
            || self.header.is_flag_set("selected") && self.module.has_returns_twice_call(self.index)
    }

    /// The operands of `inst`, defs first.
    #[inline]
    pub fn args(&self, inst: &MirInst) -> &[Arg<'a>] {
        &self.args[inst.args.clone()]
    }

    /// The register operands of `inst`.
    #[inline]
    pub fn regs(&self, inst: &MirInst) -> impl Iterator<Item = &RegArg> + Clone + use<'_, 'a> {
        self.args(inst).iter().filter_map(Arg::as_reg)
    }

    /// The instructions of the block with index `block`.
    pub fn get_block_insts(&self, block: usize) -> &[MirInst<'a>] {
        &self.insts[self.blocks[block].insts.clone()]
    }

    /// Whether `inst` is a debug instruction, or a meta instruction without registers. Lowering omits these.
    #[inline]
    pub(in crate::mir) fn is_annotation(&self, inst: &MirInst) -> bool {
        inst.is(OpcodeFlags::META) && (inst.is_debug() || self.regs(inst).next().is_none())
    }

    /// The numbers of the blocks that are operands of `insts`.
    pub(super) fn iter_block_operands(&self, insts: &[MirInst]) -> impl Iterator<Item = u32> {
        insts
            .iter()
            .filter(|inst| inst.has_block_operand)
            .flat_map(|inst| self.args(inst))
            .filter_map(Arg::as_block)
    }

    /// The last non-debug instruction of `block`.
    pub(super) fn get_last_inst(&self, block: usize) -> Option<&MirInst<'a>> {
        self.get_block_insts(block).iter().rfind(|inst| !inst.is_debug())
    }

    pub(super) fn ends_in_barrier(&self, block: usize) -> bool {
        self.get_last_inst(block).is_some_and(|inst| inst.is(OpcodeFlags::BARRIER))
    }

    /// Whether `block` falls through to the next block in the layout.
    pub(super) fn falls_through(&self, block: usize) -> bool {
        !self.ends_in_barrier(block) && self.blocks[block].successors.iter().any(|&(to, _)| to == block + 1)
    }

    /// Replaces successors' block numbers by indices, and infers the successors that the text omits.
    fn link_blocks(&mut self) -> Result<()> {
        for (index, block) in self.blocks.iter().enumerate() {
            if self.block_indices.insert(block.number, index).is_some() {
                return error(block.line, format!("bb.{} is defined twice", block.number));
            }
        }
        for block_index in 0..self.blocks.len() {
            let mut successors = std::mem::take(&mut self.blocks[block_index].successors);
            let block = &self.blocks[block_index];
            let get_block_index = |number: u32, line: usize| match self.block_indices.get(&number) {
                Some(&index) => Ok(index),
                None => error(line, format!("there is no block bb.{number}")),
            };
            for (to, _) in &mut successors {
                *to = get_block_index(*to as u32, block.line)?;
            }
            let mut add_implied_successor = |to: usize| {
                let is_missing = successors.iter().all(|&(successor, _)| successor != to);
                successors.extend((is_missing && !block.lists_successors).then_some((to, None)));
                is_missing && block.lists_successors
            };
            for inst in self
                .get_block_insts(block_index)
                .iter()
                .filter(|inst| inst.has_block_operand && inst.name != "PHI")
            {
                for number in self.args(inst).iter().filter_map(Arg::as_block) {
                    if add_implied_successor(get_block_index(number, inst.line)?)
                        && inst.is(OpcodeFlags::BRANCH)
                    {
                        return error(inst.line, format!("bb.{number} is not among this block's successors"));
                    }
                }
            }
            if block_index + 1 < self.blocks.len() && !self.ends_in_barrier(block_index) {
                add_implied_successor(block_index + 1);
            }
            self.blocks[block_index].successors = successors;
        }
        Ok(())
    }
}

fn parse_body<'a>(
    body: &Section<'a>,
    parser: &mut InstParser<'a>,
) -> Result<(Vec<MirBlock<'a>>, Vec<MirInst<'a>>, InstCounts)> {
    let (mut blocks, mut insts) =
        (Vec::<MirBlock>::with_capacity(body.text.len() / 256), Vec::with_capacity(body.text.len() / 48));
    let (mut cursor, mut line, mut inst_counts) =
        (Cursor::new(body.text), body.line(), InstCounts::default());
    while cursor.next_line() {
        line += 1;
        if cursor.peek() == b'/' {
            cursor.skip_blanks();
        }
        if matches!(cursor.peek(), b'\n' | b';' | b'#') {
            continue;
        }
        if cursor.starts_with(b"bb.") {
            let text = cursor.take_line();
            if !text.ends_with(':') && !text.contains(':') {
                return error(line, "expected `:` after the block's label");
            }
            let (number, insts) =
                (parse_block_number(text).map_err(attach_line(line))?, insts.len()..insts.len());
            let is_landing_pad = has_attribute(text, b"landing-pad");
            blocks.push(MirBlock { line, label: text, number, insts, is_landing_pad, ..MirBlock::default() });
            continue;
        }
        let Some(block) = blocks.last_mut() else {
            return error(line, "expected a block label such as `bb.0:`");
        };
        if cursor.eat_key(b"successors") {
            block.lists_successors = true;
            while let Some(item) = cursor.next_item() {
                block.successors.push(parse_successor(item).map_err(attach_line(line))?);
            }
        } else if cursor.eat_key(b"liveins") {
            while let Some(item) = cursor.next_item() {
                let name = split_once(item, b":").map_or(item, |(name, _lanes)| name.trim_ascii_end());
                block.live_ins.push(parse_physical_register(parser.isa, name).map_err(attach_line(line))?);
            }
        } else if insts.len() < MAX_FUNCTION_SIZE {
            let inst = insts.push_mut(parser.parse_inst(&mut cursor, line).map_err(attach_line(line))?);
            inst_counts.meta += usize::from(inst.is(OpcodeFlags::META));
            inst_counts.debug += usize::from(inst.is_debug());
            block.insts.end = insts.len();
        } else {
            return error(line, format!("the function has more than {MAX_FUNCTION_SIZE} instructions"));
        }
    }
    if blocks.is_empty() {
        return error(body.line(), "the function has no blocks");
    }
    Ok((blocks, insts, inst_counts))
}

/// Whether the parenthesized list in a block's `label` has `attribute`.
pub(super) fn has_attribute<const N: usize>(label: &str, attribute: &[u8; N]) -> bool {
    contains(label, attribute)
        && split_once(label, b"(").is_some_and(|(_, attributes)| {
            let mut attributes = Cursor::new(attributes);
            std::iter::from_fn(|| attributes.next_item()).any(|item| item.as_bytes().starts_with(attribute))
        })
}

/// Parses `%bb.N(WEIGHT)` into the block number `N` and the optional weight.
fn parse_successor(text: &str) -> Result<(usize, Option<u32>), String> {
    let (number, rest) = split_block_number(text)?;
    let weight = rest.strip_prefix('(').or_else(|| Some(split_once(rest, b"(")?.1)).map(|weight| {
        let digits = weight.strip_suffix(')').map(str::trim_ascii);
        let weight = digits.and_then(|digits| match digits.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok(),
            None => digits.parse().ok(),
        });
        weight.ok_or_else(|| format!("`{text}` has no valid branch weight"))
    });
    Ok((number as usize, weight.transpose()?))
}

/// Reads the `registers:` list. llc also prints a class on every def, so this is seldom needed.
fn read_classes<'a>(section: &Section<'a>, isa: &Isa, virtuals: &mut VRegTable<'a>) -> Result<()> {
    let (mut id, mut class) = (None, None);
    for token in section.tokens() {
        match token {
            Token::Item => (id, class) = (None, None),
            Token::Field("id", value) => id = Some(value),
            Token::Field("class", value) => class = Some(value),
            _ => continue,
        }
        if let Some((id, class)) = id.zip(class) {
            let result = virtuals
                .intern(id, Reference::NONE)
                .and_then(|vreg| virtuals.set_class(isa, vreg, &unquote(class)));
            result.or_else(|message| error(section.get_line_of(class), message))?;
        }
    }
    Ok(())
}
