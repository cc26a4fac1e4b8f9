//! The size and stack-protector kind of each alloca in a function's IR.

use std::cell::OnceCell;

use memchr::memmem;

use crate::mir::ParsedFunction;
use crate::mir::ir::get_line_prefix;

/// In the order of placement, from the highest address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LayoutKind {
    Guard,
    LargeArray,
    SmallArray,
    AddressTaken,
    Unprotected,
}

pub(super) struct Alloca<'a> {
    /// With its `%`.
    name: &'a str,
    /// Zero if it is dynamic, and `None` if the type is not understood.
    pub size: Option<u64>,
    pub kind: LayoutKind,
    is_used: OnceCell<bool>,
}

impl Alloca<'_> {
    pub fn is_used(&self, parsed: &ParsedFunction) -> bool {
        *self.is_used.get_or_init(|| {
            let body = parsed.module.get_ir_body(parsed.index).as_bytes();
            let ends_name = |end: usize| body.get(end).is_none_or(|byte| b" ,)]\n".contains(byte));
            memmem::find_iter(body, self.name)
                .filter(|start| ends_name(start + self.name.len()))
                .nth(1)
                .is_some()
        })
    }
}

/// The allocas in program order. With `is_strong` every array is protected, and otherwise only large `i8` arrays.
pub(super) fn parse_allocas<'a>(parsed: &ParsedFunction<'a>, is_strong: bool) -> Vec<Alloca<'a>> {
    const KEYWORD: &str = " = alloca ";
    let buffer_size = parsed.definition.attribute(br#""stack-protector-buffer-size"=""#);
    let parser = TypeParser {
        get_named_type: &|name| parsed.module.get_named_type(name),
        max_scalar_alignment: if parsed.subtarget.isa().name() == "s390x" { 8 } else { u64::MAX },
        buffer_size: buffer_size.and_then(|size| size.parse().ok()).unwrap_or(8),
        is_strong,
    };
    let body = parsed.module.get_ir_body(parsed.index);
    let allocas = memmem::find_iter(body.as_bytes(), KEYWORD).map(|start| {
        let mut rest = body[start + KEYWORD.len()..].trim_start_matches("swifterror ");
        let layout = parser.parse_type(&mut rest, 0).map(|layout| match rest.strip_prefix(", i") {
            Some(count) => {
                let count = count.split([' ', ',', '\n']).nth(1).and_then(|count| count.parse::<u64>().ok());
                let size = count.map_or(0, |count| layout.size.saturating_mul(count).max(1));
                (size, if count == Some(1) { layout.kind } else { parser.classify_array(size, true) })
            }
            None => (layout.size.max(1), layout.kind),
        });
        Alloca {
            name: get_line_prefix(body, start),
            size: layout.map(|(size, _)| size),
            kind: layout.map_or(LayoutKind::LargeArray, |(_, kind)| kind),
            is_used: OnceCell::new(),
        }
    });
    allocas.collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct TypeLayout {
    size: u64,
    alignment: u64,
    kind: LayoutKind,
}

struct TypeParser<'p, 'a> {
    /// The text after `NAME = type `.
    get_named_type: &'p dyn Fn(&str) -> Option<&'a str>,
    max_scalar_alignment: u64,
    /// The smallest array that counts as large.
    buffer_size: u64,
    is_strong: bool,
}

fn consume_prefix(text: &mut &str, prefix: &str) -> bool {
    text.trim_start_matches(' ')
        .strip_prefix(prefix)
        .map(|rest| *text = rest.trim_start_matches(' '))
        .is_some()
}

impl TypeParser<'_, '_> {
    fn classify_array(&self, size: u64, holds_bytes: bool) -> LayoutKind {
        match (size >= self.buffer_size, self.is_strong) {
            (true, is_strong) if is_strong || holds_bytes => LayoutKind::LargeArray,
            (false, true) => LayoutKind::SmallArray,
            _ => LayoutKind::Unprotected,
        }
    }

    /// Parses the type at the start of `text`, and advances past it. `depth` counts the enclosing types.
    fn parse_type(&self, text: &mut &str, depth: usize) -> Option<TypeLayout> {
        const MAX_DEPTH: usize = 64;
        if depth > MAX_DEPTH {
            return None;
        }
        let is_packed = consume_prefix(text, "<{");
        if is_packed || consume_prefix(text, "{") {
            return self.parse_fields(text, is_packed, depth);
        }
        let is_array = consume_prefix(text, "[");
        if is_array || consume_prefix(text, "<") {
            let (count, rest) = text.split_once(" x ")?;
            let (count, holds_bytes) = (count.parse::<u64>().ok()?, rest.starts_with("i8]"));
            *text = rest;
            let element = self.parse_type(text, depth + 1)?;
            let size = element.size.checked_mul(count).filter(|&size| size < 1 << 40)?;
            *text = text.strip_prefix([']', '>'])?;
            return Some(match is_array {
                true => TypeLayout { size, kind: self.classify_array(size, holds_bytes), ..element },
                false => self.get_scalar_layout(size.next_power_of_two(), u64::MAX),
            });
        }
        let length = match text.strip_prefix("%\"") {
            Some(quoted) => quoted.find('"')? + 3,
            None => text.find([' ', ',', ']', '>', '}', '\n']).unwrap_or(text.len()),
        };
        let name;
        (name, *text) = text.split_at(length);
        let size = match name {
            "half" | "bfloat" => 2,
            "float" => 4,
            "double" | "ptr" => 8,
            "x86_fp80" | "fp128" => 16,
            _ if name.starts_with('%') => {
                return self.parse_type(&mut (self.get_named_type)(name)?, depth + 1);
            }
            _ => u64::from(name.strip_prefix('i')?.parse::<u32>().ok()?).div_ceil(8),
        };
        Some(self.get_scalar_layout(size, 16))
    }

    fn get_scalar_layout(&self, size: u64, max_alignment: u64) -> TypeLayout {
        let alignment = size.next_power_of_two().min(max_alignment).min(self.max_scalar_alignment);
        TypeLayout { size: size.next_multiple_of(alignment), alignment, kind: LayoutKind::Unprotected }
    }

    fn parse_fields(&self, text: &mut &str, is_packed: bool, depth: usize) -> Option<TypeLayout> {
        let mut layout = TypeLayout { size: 0, alignment: 1, kind: LayoutKind::Unprotected };
        while !consume_prefix(text, if is_packed { "}>" } else { "}" }) {
            consume_prefix(text, ",");
            let field = self.parse_type(text, depth + 1)?;
            let alignment = if is_packed { 1 } else { field.alignment };
            layout = TypeLayout {
                size: Some(layout.size.next_multiple_of(alignment) + field.size)
                    .filter(|&size| size < 1 << 40)?,
                alignment: layout.alignment.max(alignment),
                kind: layout.kind.min(field.kind),
            };
        }
        Some(TypeLayout { size: layout.size.next_multiple_of(layout.alignment), ..layout })
    }
}

#[cfg(test)]
mod tests {
    use super::LayoutKind::*;
    use super::*;

    #[test]
    fn types_have_llvms_size_and_kind() {
        let get_named_type = |name: &str| match name {
            "%\"struct.a b\"" => Some("{ i8, [3 x i16] }\n"),
            "%recursive" => Some("{ %recursive }\n"),
            _ => None,
        };
        let parse = |mut text: &str, is_strong| {
            let parser = TypeParser {
                get_named_type: &get_named_type,
                max_scalar_alignment: 64,
                buffer_size: 8,
                is_strong,
            };
            parser.parse_type(&mut text, 0).map(|layout| (layout.size, layout.kind))
        };
        assert_eq!(parse("i24, align 4", true), Some((4, Unprotected)));
        assert_eq!(parse("<3 x float>, align 16", true), Some((16, Unprotected)));
        assert_eq!(parse("{ %\"struct.a b\", ptr, i8 }", true), Some((24, SmallArray)));
        assert_eq!(parse("<{ i8, [2 x i32] }>", true), Some((9, LargeArray)));
        assert_eq!(parse("[4 x i32]", false), Some((16, Unprotected)));
        assert_eq!(parse("{ i32, [8 x i8] }", false), Some((12, LargeArray)));
        assert_eq!(parse("%recursive", true), None);
    }
}
