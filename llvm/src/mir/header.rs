//! Parses the keys of a machine function that precede its body.

use std::str::FromStr;

use alloc_core::PReg;
use alloc_core::target::SaveSet;

use super::syntax::{parse_block_number, parse_physical_register};
use super::yaml::{Section, Token, is_true, unquote};
use super::{Result, attach_line, error};
use crate::targets::{FrameFact, Isa};

/// The exclusive limit of a stack object's id. It leaves ids for spill slots, which are numbered after them.
const MAX_OBJECT_COUNT: u32 = 1 << 30;

/// An entry of `stack:` or `fixedStack:`.
#[derive(Clone, Debug, Default)]
pub struct StackObject {
    /// The `N` of `%stack.N` or `%fixed-stack.N`.
    pub id: u32,
    /// Whether its type is `spill-slot`.
    pub is_spill_slot: bool,
    /// Whether the function never writes it.
    pub is_immutable: bool,
}

/// The keys of a machine function, with the parsed values of those that allocation depends on.
#[derive(Debug, Default)]
pub struct Header<'a> {
    pub(super) sections: Vec<Section<'a>>,
    /// The entries of `stack:`, sorted by id.
    pub stack: Vec<StackObject>,
    /// The entries of `fixedStack:`, sorted by id.
    pub fixed_stack: Vec<StackObject>,
    /// The entries of each jump table: a block's number, and the text that names it.
    pub(super) jump_tables: Vec<Vec<(u32, &'a str)>>,
    pub(super) facts: Vec<FrameFact>,
    /// The largest alignment of a stack object.
    pub(super) max_align: u64,
    pub(super) frame_pointer_policy: Option<&'a str>,
    /// Whether `frameInfo` has `maxCallFrameSize`.
    has_max_call_frame_size: bool,
    pub(super) callee_saved: Option<Vec<PReg>>,
}

pub(super) fn parse_number<T: FromStr>(section: &Section, key: &str, value: &str) -> Result<T> {
    let report_error =
        |_| error(section.get_line_of(value), format!("`{key}` should be a number, not `{value}`"));
    unquote(value).parse().or_else(report_error)
}

impl<'a> Header<'a> {
    pub(super) fn parse(sections: Vec<Section<'a>>, isa: &Isa) -> Result<Self> {
        let mut header = Self::default();
        for section in &sections {
            match section.key {
                "frameInfo" => header.read_frame_info(section)?,
                "stack" => header.stack = header.read_objects(section)?,
                "fixedStack" => header.fixed_stack = header.read_objects(section)?,
                "jumpTable" => header.read_jump_tables(section)?,
                "calleeSavedRegisters" => header.callee_saved = Some(read_callee_saved(section, isa)?),
                "callsEHReturn" | "callsUnwindInit" | "hasEHFunclets" if is_true(section.scalar()) => {
                    header.facts.push(FrameFact::UnwinderEntry);
                    header.facts.extend((section.key == "callsEHReturn").then_some(FrameFact::EhReturn));
                }
                _ => {}
            }
        }
        header.sections = sections;
        if !header.has_max_call_frame_size {
            header.facts.extend([FrameFact::CallFrame, FrameFact::LargeCallFrame]);
        }
        Ok(header)
    }

    pub(super) fn find_section(&self, key: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.key == key)
    }

    /// Whether the top-level `key` is present and true.
    pub fn is_flag_set(&self, key: &str) -> bool {
        self.find_section(key).is_some_and(|section| is_true(section.scalar()))
    }

    pub(super) fn find_field(&self, section: &str, key: &str) -> Option<&'a str> {
        self.find_section(section)?.tokens().find_map(|token| match token {
            Token::Field(field_key, value) if field_key == key => Some(value),
            _ => None,
        })
    }

    fn read_frame_info(&mut self, section: &Section<'a>) -> Result<()> {
        for token in section.tokens() {
            let Token::Field(key, value) = token else { continue };
            let read_number = || parse_number::<u64>(section, key, value);
            match (key, value) {
                ("hasCalls", _) if is_true(value) => self.facts.push(FrameFact::Calls),
                ("isFrameAddressTaken", _) if is_true(value) => self.facts.push(FrameFact::FrameAddressTaken),
                ("hasOpaqueSPAdjustment", _) if is_true(value) => {
                    self.facts.push(FrameFact::OpaqueStackAdjustment)
                }
                ("hasStackMap" | "hasPatchPoint", _) if is_true(value) => {
                    self.facts.push(FrameFact::StackMap)
                }
                ("framePointerPolicy", _) => {
                    self.frame_pointer_policy = Some(value.trim_matches(['\'', '"']))
                }
                ("maxAlignment", _) => self.max_align = self.max_align.max(read_number()?),
                ("maxCallFrameSize", _) => {
                    let size = read_number()?;
                    self.has_max_call_frame_size = true;
                    self.facts.extend((size > 0).then_some(FrameFact::CallFrame));
                    self.facts.extend((size > 255).then_some(FrameFact::LargeCallFrame));
                }
                ("localFrameSize", _) if read_number()? > 255 => self.facts.push(FrameFact::LargeLocals),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_objects(&mut self, section: &Section) -> Result<Vec<StackObject>> {
        let mut objects: Vec<StackObject> = Vec::new();
        let mut starts_object = true;
        for token in section.tokens() {
            starts_object |= token == Token::Item;
            let Token::Field(key, value) = token else { continue };
            if std::mem::take(&mut starts_object) {
                objects.push(StackObject::default());
            }
            let object = objects.last_mut().expect("the first field begins an object");
            match (key, value) {
                ("id", _) => match parse_number(section, key, value)? {
                    id @ ..MAX_OBJECT_COUNT => object.id = id,
                    _ => {
                        return error(
                            section.get_line_of(value),
                            format!("`id` should be below {MAX_OBJECT_COUNT}"),
                        );
                    }
                },
                ("type", "spill-slot") => object.is_spill_slot = true,
                ("type", "variable-sized") => self.facts.push(FrameFact::VariableSizedObjects),
                ("isImmutable", _) if is_true(value) => object.is_immutable = true,
                ("alignment", _) if section.key == "stack" => {
                    self.max_align = self.max_align.max(parse_number(section, key, value)?);
                }
                _ => {}
            }
        }
        objects.sort_by_key(|object| object.id);
        Ok(objects)
    }

    fn read_jump_tables(&mut self, section: &Section<'a>) -> Result<()> {
        for token in section.tokens() {
            match (token, self.jump_tables.last_mut()) {
                (Token::Field("blocks", _), _) => self.jump_tables.push(Vec::new()),
                (Token::Scalar(text), Some(table)) => {
                    let number = parse_block_number(&unquote(text))
                        .map_err(|message| attach_line(section.get_line_of(text))(message))?;
                    table.push((number, text));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn read_callee_saved(section: &Section, isa: &Isa) -> Result<Vec<PReg>> {
    let names =
        section.tokens().filter_map(|token| if let Token::Scalar(name) = token { Some(name) } else { None });
    let regs = names.map(|name| {
        parse_physical_register(isa, &unquote(name)).map_err(|message| attach_line(section.line())(message))
    });
    let regs = regs.collect::<Result<Vec<_>>>()?;
    if regs.len() > SaveSet::CAPACITY {
        return error(section.line(), format!("more than {} callee-saved registers", SaveSet::CAPACITY));
    }
    Ok(regs)
}
