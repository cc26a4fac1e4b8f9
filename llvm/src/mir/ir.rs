//! Extracts attributes, metadata and pointer bases from the LLVM IR at the start of a MIR file.
//!
//! The IR is searched for keywords, not parsed, so it must be formatted as LLVM prints it: one definition or
//! instruction per line.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use memchr::memmem;

use super::cursor::{Cursor, contains, parse_leading_number, split_once};
use super::yaml::get_offset_in;
use crate::scan::{find, find_line_end, find_pair, match_any, match_word_bytes};

/// The text after `keyword` of each line that starts with it.
fn iter_lines_with_prefix<'a>(ir: &'a str, keyword: &'a str) -> impl Iterator<Item = &'a str> {
    memmem::find_iter(ir.as_bytes(), keyword).filter_map(move |start| {
        let before = ir[..start].trim_end_matches([' ', '\t']);
        before.ends_with('\n').then(|| Cursor::new(&ir[start + keyword.len()..]).take_line())
    })
}

/// The identifier at the start of `text`, which follows a sigil, with any quotes and escapes.
fn get_leading_name(text: &str) -> &str {
    let end = match text.strip_prefix('"') {
        Some(quoted) => quoted.find('"').map(|end| end + 2),
        None => Some(find(text.as_bytes(), 0, |chunk| !(match_word_bytes(chunk) | match_any(chunk, b"$.")))),
    };
    &text[..end.unwrap_or(text.len())]
}

fn unescape(name: &str) -> Cow<'_, str> {
    let name = name.trim_matches('"');
    if !name.contains('\\') {
        return name.into();
    }
    let mut bytes = Vec::new();
    let mut rest = name.as_bytes();
    while let [byte, tail @ ..] = rest {
        let hex = || u8::from_str_radix(std::str::from_utf8(tail.get(..2)?).ok()?, 16).ok();
        let (byte, skipped) = match (byte, hex()) {
            (b'\\', Some(code)) => (code, 2),
            (b'\\', None) => (b'\\', tail.len().min(1)),
            _ => (*byte, 0),
        };
        bytes.push(byte);
        rest = &tail[skipped..];
    }
    String::from_utf8_lossy_owned(bytes).into()
}

/// The `inlinedAt` operand of the `!DILocation(...)` in `location`.
pub fn find_inlined_at(location: &str) -> Option<&str> {
    let (_, call) = split_once(location, b"inlinedAt: ")?;
    call.split(')').next()?.split(", isImplicitCode").next()?.split(", atom").next()
}

/// The value of each `function_entry_count` metadata node, by node number.
pub fn collect_entry_counts(ir: &str) -> HashMap<u32, u64> {
    const PREFIX: &str = r#"!{!"function_entry_count", i64 "#;
    let nodes = memmem::find_iter(ir.as_bytes(), PREFIX).filter_map(|start| {
        let (number, _) = parse_leading_number(get_line_prefix(ir, start).strip_prefix('!')?)?;
        let count: i64 = ir[start + PREFIX.len()..].split([',', '}']).next()?.trim().parse().ok()?;
        // A sample profile gives -1 to a function without samples, which LLVM reads as unknown.
        (count != -1).then_some((number, count.cast_unsigned()))
    });
    nodes.collect()
}

/// The offset after `NAME = type ` of each named type. The names include their `%`.
pub fn collect_named_types(ir: &str) -> HashMap<String, usize> {
    const KEYWORD: &str = " = type ";
    let starts = memmem::find_iter(ir.as_bytes(), KEYWORD);
    starts.map(|start| (get_line_prefix(ir, start).to_owned(), start + KEYWORD.len())).collect()
}

/// The texts by which a call has the `returns_twice` attribute: the keyword, each attribute group with it as `#N`,
/// and each function with one of those as `@NAME`. Empty if `ir` lacks the keyword.
pub fn collect_returns_twice_markers(ir: &str, index: &IrIndex) -> HashSet<String> {
    const KEYWORD: &str = "returns_twice";
    if memmem::find(ir.as_bytes(), KEYWORD.as_bytes()).is_none() {
        return HashSet::new();
    }
    let groups = index.attribute_groups.iter();
    let groups = groups.filter(|&(_, range)| ir[range.clone()].split(' ').any(|word| word == KEYWORD));
    let mut markers: HashSet<String> = groups.map(|(number, _)| format!("#{number}")).collect();
    markers.insert(KEYWORD.into());
    let signatures = iter_lines_with_prefix(ir, "declare ").chain(iter_lines_with_prefix(ir, "define "));
    let names = signatures.filter_map(|line| {
        let (_, name) = line.split_once('@')?;
        line.split(' ').any(|word| markers.contains(word)).then(|| format!("@{}", get_leading_name(name)))
    });
    markers.extend(Vec::from_iter(names));
    markers
}

/// Whether the function with the IR `body` has a call or an invoke whose attributes or callee are in `markers`.
pub fn has_marked_call(body: &str, markers: &HashSet<String>) -> bool {
    let is_call = |line: &&str| line.split(' ').any(|word| matches!(word, "call" | "invoke" | "callbr"));
    body.lines().skip(1).filter(is_call).any(|line| {
        // A global is the callee if the arguments follow it.
        let is_marked_callee = |(start, _): (usize, _)| {
            let end = start + 1 + get_leading_name(&line[start + 1..]).len();
            line[end..].starts_with('(') && markers.contains(&line[start..end])
        };
        let is_marked_attribute = |word: &str| !word.starts_with('@') && markers.contains(word);
        line.match_indices('@').any(is_marked_callee) || line.split([' ', ',']).any(is_marked_attribute)
    })
}

/// The text of the line that contains `offset`, from its indentation up to `offset`.
pub fn get_line_prefix(text: &str, offset: usize) -> &str {
    text[..offset].rsplit('\n').next().unwrap_or_default().trim_ascii_start()
}

/// The offsets of the triple, the function definitions and the attribute groups in the IR.
#[derive(Debug, Default)]
pub struct IrIndex {
    pub triple: Option<Range<usize>>,
    /// The offset after each function's `define`, by function name.
    pub definitions: HashMap<String, usize>,
    /// The contents of each attribute group, by its number.
    pub attribute_groups: HashMap<u32, Range<usize>>,
}

impl IrIndex {
    pub fn new(ir: &str) -> Self {
        let range = |part: &str| get_offset_in(ir, part)..get_offset_in(ir, part) + part.len();
        let definitions = iter_lines_with_prefix(ir, "define ").filter_map(|line| {
            let (before, after) = line.split_once('@')?;
            let has_code = !before.contains("available_externally");
            has_code.then(|| (unescape(get_leading_name(after)).into_owned(), get_offset_in(ir, line)))
        });
        let attribute_groups = iter_lines_with_prefix(ir, "attributes #").filter_map(|line| {
            let (number, attributes) = line.split_once('=')?;
            Some((number.trim().parse().ok()?, range(attributes)))
        });
        Self {
            triple: iter_lines_with_prefix(ir, "target triple")
                .find_map(|line| line.split('"').nth(1))
                .map(range),
            definitions: definitions.collect(),
            attribute_groups: attribute_groups.collect(),
        }
    }

    pub fn definition<'a>(&self, ir: &'a str, name: &str) -> Option<Definition<'a>> {
        let rest = &ir[*self.definitions.get(name)?..];
        let line = Cursor::new(rest).take_line();
        let (prefix, signature) = split_once(line, b"@")?;
        let signature = &signature[get_leading_name(signature).len()..];
        let groups = std::iter::successors(Some(signature), |rest| Some(split_once(rest, b" #")?.1)).skip(1);
        let group =
            groups.filter_map(|text| self.attribute_groups.get(&get_leading_name(text).parse::<u32>().ok()?));
        Some(Definition {
            prefix,
            signature,
            group: group.last().map_or("", |group| &ir[group.clone()]),
            body: rest,
        })
    }
}

/// A function's definition. The default stands for a function that has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Definition<'a> {
    /// Between `define` and the name.
    prefix: &'a str,
    /// From the name to the end of the line.
    signature: &'a str,
    /// The contents of the function's attribute group.
    group: &'a str,
    /// From `define` to the end of the IR.
    body: &'a str,
}

impl<'a> Definition<'a> {
    /// The value of an attribute written `"key"="value"`; `key` includes its quotes and the `="`.
    pub fn attribute<const N: usize>(&self, key: &[u8; N]) -> Option<&'a str> {
        let value = |text: &'a str| Some(split_once(split_once(text, key)?.1, b"\"")?.0);
        value(self.group).or_else(|| value(self.signature))
    }

    /// Whether an attribute begins with `word`, which includes the space before it.
    pub fn has<const N: usize>(&self, word: &[u8; N]) -> bool {
        contains(self.group, word) || contains(self.signature, word)
    }

    /// Whether the linkage is `linkonce`, `weak` or one of their `_odr` forms.
    pub fn has_weak_linkage(&self) -> bool {
        self.prefix.starts_with("linkonce") || self.prefix.starts_with("weak")
    }

    /// Whether the function is `optsize` or `minsize`.
    pub fn optimizes_size(&self) -> bool {
        self.has(b" optsize") || self.has(b" minsize")
    }

    /// The keyword of the calling convention, if one is written, without any parameter.
    pub fn convention(&self) -> Option<&'a str> {
        let is_convention = |word: &&str| {
            word.starts_with(|first: char| first.is_ascii_lowercase())
                && (word.ends_with("cc")
                    || ["cc", "aarch64_", "amdgpu_", "ptx_", "spir_"]
                        .iter()
                        .any(|start| word.starts_with(start)))
        };
        let before_quoted_type = split_once(self.prefix, b"\"").map_or(self.prefix, |(before, _)| before);
        before_quoted_type.split([' ', '(']).find(is_convention)
    }

    /// The function's `alignstack` attribute. The parameter attribute of that name is ignored.
    pub fn get_stack_align(&self) -> Option<u32> {
        let inline = || {
            let (before, value) = split_once(self.signature, b" alignstack(")
                .and(self.signature.rsplit_once(" alignstack("))?;
            (before.matches('(').count() == before.matches(')').count()).then_some(value)
        };
        let value = split_once(self.group, b" alignstack=").map(|(_, value)| value).or_else(inline)?;
        parse_leading_number(value).map(|(align, _)| align).filter(|align| align.is_power_of_two())
    }

    /// The number of the metadata node that is attached to the function as `!prof`.
    pub fn get_profile_node(&self) -> Option<u32> {
        Some(parse_leading_number(split_once(self.signature, b" !prof !")?.1)?.0)
    }

    /// Whether a parameter or the result has a scalable type.
    pub fn has_scalable_signature(&self) -> bool {
        let is_scalable = |text| contains(text, b"<vscale x ") || contains(text, br#""aarch64.svcount""#);
        is_scalable(self.prefix) || is_scalable(self.signature)
    }

    /// Maps each pointer to its base, through `getelementptr` and `bitcast`.
    pub fn pointers(&self) -> PointerBases<'a> {
        let parameters = self.signature.split('%');
        let adjacent_parts = parameters.clone().zip(parameters.skip(1));
        let is_passed_in_memory = |before: &str| {
            split_once(before, b"byval(")
                .or(split_once(before, b"inalloca("))
                .or(split_once(before, b"preallocated("))
                .is_some()
        };
        let mut bases: HashMap<_, _> = HashMap::with_capacity(64);
        let mut is_in_memory = false;
        for (before, after) in adjacent_parts {
            // The type in `byval(...)` may itself be a `%` name.
            is_in_memory |= is_passed_in_memory(before);
            if !before.ends_with('(') && !std::mem::take(&mut is_in_memory) {
                bases.insert(get_leading_name(after), None);
            }
        }

        // Few lines are relevant, so the search is for `= g`, `= b` and the closing brace, not line by line.
        let (bytes, mut next) = (self.body.as_bytes(), 0);
        while let Some(offset) = find_pair(bytes, next, 2, |chunk, later| {
            match_any(chunk, b"=") & match_any(later, b"gb") | match_any(chunk, b"}")
        }) {
            let start = memchr::memrchr(b'\n', &bytes[..offset]).map_or(0, |end| end + 1);
            next = find_line_end(bytes, offset);
            let line = self.body[start..next].trim_ascii_start();
            if line.starts_with('}') {
                break;
            }
            let Some(line) = line.strip_prefix('%') else { continue };
            let name = get_leading_name(line);
            let base = match line[name.len()..].strip_prefix(" = getelementptr ") {
                Some(operands) => split_once(operands, b", ptr ").map(|(_, base)| base),
                None => line[name.len()..].strip_prefix(" = bitcast ptr "),
            };
            match base.map(|base| base.strip_prefix('%')) {
                Some(Some(base)) => bases.insert(name, Some(get_leading_name(base))),
                Some(None) if base.is_some_and(|base| base.contains('@')) => bases.insert(name, None),
                _ => None,
            };
        }
        PointerBases { bases }
    }
}

/// The base pointer of each IR value that is an offset from another.
pub struct PointerBases<'a> {
    /// `None` for an argument or a global.
    bases: HashMap<&'a str, Option<&'a str>>,
}

impl PointerBases<'_> {
    /// Whether the value whose name begins `text` is known to point into an argument or a global.
    pub fn is_outside_frame(&self, text: &str) -> bool {
        const LLVM_SEARCH_DEPTH: usize = 10;
        let mut name = get_leading_name(text);
        for _ in 0..=LLVM_SEARCH_DEPTH {
            match self.bases.get(name) {
                Some(Some(base)) => name = base,
                entry => return entry.is_some(),
            }
        }
        false
    }
}
