//! Edits to `frameInfo`, `fixedStack` and `stack`.

use std::borrow::Cow;
use std::fmt::Write;

use hashbrown::HashMap;
use memchr::memmem;

use super::parse_records;
use crate::mir::cursor::parse_leading_number;
use crate::mir::header::parse_number;
use crate::mir::yaml::{Section, Token, unquote};
use crate::mir::{ParsedFunction, Result};

/// An entry of `stack:` that is not a spill slot.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LocalObject {
    pub id: u32,
    /// Zero for a variable-sized object.
    pub size: u64,
    pub alignment: u64,
    /// Its offset in the local stack block.
    pub local_offset: Option<i64>,
}

pub(super) fn parse_local_objects(parsed: &ParsedFunction) -> Result<Vec<LocalObject>> {
    let Some(section) = parsed.header.find_section("stack") else { return Ok(Vec::new()) };
    let mut objects = Vec::with_capacity(parsed.header.stack.len());
    for record in parse_records(section.tokens()) {
        let mut object = LocalObject { alignment: 1, ..LocalObject::default() };
        for &(key, value) in &record {
            match key {
                "id" => object.id = parse_number(section, key, value)?,
                "size" => object.size = parse_number::<u64>(section, key, value)?.min(1 << 40),
                "alignment" => object.alignment = parse_number::<u32>(section, key, value)?.max(1).into(),
                "local-offset" => object.local_offset = Some(parse_number(section, key, value)?),
                _ => {}
            }
        }
        if !record.contains(&("type", "spill-slot")) {
            objects.push(object);
        }
    }
    Ok(objects)
}

/// The id of the stack object that holds the stack protector's guard.
pub(super) fn get_guard_id(parsed: &ParsedFunction) -> Option<u32> {
    let name = unquote(parsed.header.find_field("frameInfo", "stackProtector")?);
    Some(parse_leading_number(name.strip_prefix("%stack.")?)?.0)
}

/// An entry at the start of the repaired `stack:`. llc lays objects out in the order of that list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Entry {
    Object { id: u32 },
    Padding { size: u64, alignment: u64 },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FixedObject {
    /// The entry of `stack:` that it replaces.
    pub replaced_id: Option<u32>,
    pub offset: i64,
    pub size: u64,
}

/// What `stackProtector` names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Protector {
    #[default]
    Unchanged,
    FirstEntry,
    Removed,
}

#[derive(Debug, Default)]
pub(super) struct FrameRepairs {
    pub leading_entries: Vec<Entry>,
    pub fixed_objects: Vec<FixedObject>,
    /// The id of the first of `fixed_objects`.
    pub first_fixed_id: u32,
    pub protector: Protector,
    pub sets_adjusts_stack: bool,
}

impl FrameRepairs {
    pub fn is_empty(&self) -> bool {
        self.leading_entries.is_empty() && self.fixed_objects.is_empty() && !self.sets_adjusts_stack
    }

    pub fn add_fixed_object(&mut self, parsed: &ParsedFunction, object: FixedObject) {
        self.first_fixed_id = parsed.header.fixed_stack.last().map_or(0, |object| object.id + 1);
        self.fixed_objects.push(object);
    }

    /// Writes the repaired `frameInfo`, `fixedStack` and `stack` of the function with these `sections`.
    pub fn write_sections(&self, out: &mut String, sections: &[Section]) {
        let get_tokens =
            |key| sections.iter().filter(move |section| section.key == key).flat_map(Section::tokens);
        let records = parse_records(get_tokens("stack"));
        let get_id = |record: &[(&str, &str)]| {
            record.iter().find(|field| field.0 == "id").and_then(|field| unquote(field.1).parse::<u32>().ok())
        };
        let mut unwritten: HashMap<u32, &[_]> =
            records.iter().filter_map(|record| Some((get_id(record)?, &record[..]))).collect();
        let first_padding_id = unwritten.keys().max().map_or(0, |id| id + 1);
        self.write_frame_info(out, get_tokens("frameInfo"), first_padding_id);

        let mut list = String::new();
        for record in parse_records(get_tokens("fixedStack")) {
            write_record(&mut list, "", record.iter());
        }
        for (&FixedObject { replaced_id, offset, size }, id) in
            self.fixed_objects.iter().zip(self.first_fixed_id..)
        {
            let replaced = replaced_id.and_then(|id| unwritten.remove(&id)).unwrap_or_default();
            let retained_fields =
                replaced.iter().filter(|(key, _)| *key == "alignment" || key.starts_with("debug-info-"));
            write_record(
                &mut list,
                &format!("id: {id}, offset: {offset}, size: {size}, isAliased: true"),
                retained_fields,
            );
        }
        write_list(out, "fixedStack", &std::mem::take(&mut list));

        let mut padding_ids = first_padding_id..;
        for &entry in &self.leading_entries {
            match entry {
                Entry::Object { id } => {
                    write_record(&mut list, "", unwritten.remove(&id).into_iter().flatten())
                }
                Entry::Padding { size, alignment } => {
                    let id = padding_ids.next().expect("the range is unbounded");
                    _ = writeln!(list, "  - {{ id: {id}, size: {size}, alignment: {alignment} }}");
                }
            }
        }
        for record in
            records.iter().filter(|record| get_id(record).is_none_or(|id| unwritten.contains_key(&id)))
        {
            write_record(&mut list, "", record.iter());
        }
        write_list(out, "stack", &list);
    }

    fn write_frame_info<'a>(
        &self,
        out: &mut String,
        tokens: impl Iterator<Item = Token<'a>>,
        first_padding_id: u32,
    ) {
        let mut fields = String::new();
        for token in tokens {
            match token {
                Token::Field("stackProtector", _) if self.protector != Protector::Unchanged => {}
                Token::Field("adjustsStack", _) if self.sets_adjusts_stack => {}
                Token::Field(key, value) if !value.is_empty() => {
                    fields.extend(["  ", key, ": ", value, "\n"])
                }
                _ => {}
            }
        }
        if self.protector == Protector::FirstEntry {
            _ = writeln!(fields, "  stackProtector: '%stack.{first_padding_id}'");
        }
        if self.sets_adjusts_stack {
            fields.push_str("  adjustsStack: true\n");
        }
        if !fields.is_empty() {
            out.extend(["frameInfo:\n", &fields]);
        }
    }

    /// Replaces each `%stack.ID.name` in `body` that has become a fixed object.
    pub fn rename_objects<'a>(&self, body: &'a str) -> Cow<'a, str> {
        const PREFIX: &str = "%stack.";
        let replacements = self.fixed_objects.iter().zip(self.first_fixed_id..);
        let fixed_ids: HashMap<u32, u32> =
            replacements.filter_map(|(object, id)| Some((object.replaced_id?, id))).collect();
        if fixed_ids.is_empty() {
            return body.into();
        }
        let (mut out, mut copied) = (String::with_capacity(body.len() + body.len() / 8), 0);
        for start in memmem::find_iter(body.as_bytes(), PREFIX) {
            let Some((id, rest)) = parse_leading_number(&body[start + PREFIX.len()..]) else { continue };
            let Some(fixed_id) = fixed_ids.get(&id) else { continue };
            _ = write!(out, "{}%fixed-stack.{fixed_id}", &body[copied..start]);
            copied = body.len()
                - rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-.$".contains(c)).len();
        }
        (out + &body[copied..]).into()
    }
}

fn write_record<'a>(
    out: &mut String,
    first_fields: &str,
    fields: impl Iterator<Item = &'a (&'a str, &'a str)>,
) {
    out.extend(["  - { ", first_fields]);
    let mut separator = if first_fields.is_empty() { "" } else { ", " };
    for (key, value) in fields {
        out.extend([std::mem::replace(&mut separator, ", "), key, ": ", value]);
    }
    out.push_str(" }\n");
}

fn write_list(out: &mut String, key: &str, records: &str) {
    out.extend([key, if records.is_empty() { ": []\n" } else { ":\n" }, records]);
}
