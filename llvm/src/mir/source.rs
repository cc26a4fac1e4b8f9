//! The text of a MIR file, indexed by function, with the module-level data that parsing a function needs.
//!
//! Indexing is sequential, so it only locates documents and IR definitions. Metadata that few inputs have is
//! indexed on first use.

use std::borrow::Cow;
use std::sync::OnceLock;

use hashbrown::{HashMap, HashSet};
use memchr::memmem;

use super::context::ModuleContext;
use super::cursor::{Cursor, split_once};
use super::dialect::{Fingerprint, check_producer};
use super::documents::{Document, split_documents};
use super::ir::{
    Definition, IrIndex, collect_entry_counts, collect_named_types, collect_returns_twice_markers,
    find_inlined_at, get_line_prefix, has_marked_call,
};
use super::yaml::{get_offset_in, split_sections};
use super::{CompilerState, Result, attach_line, count_lines, error};
use crate::Release;
use crate::files::normalize_line_endings;
use crate::targets::{self, Isa};

/// Fails if `byte_count` exceeds the size limit of a MIR file. Callers can check this before reading it.
pub fn check_size(byte_count: u64) -> Result<(), String> {
    const MAX_GIB: u64 = 2;
    if byte_count > MAX_GIB << 30 {
        return Err(format!("the file is past the limit of {MAX_GIB} GiB; llvm-split cuts up a module"));
    }
    Ok(())
}

pub(super) struct ModuleSource<'a> {
    /// The file with normalized line endings.
    pub text: Cow<'a, str>,
    /// The offset of the first machine function.
    pub header_end: usize,
    pub isa: &'static Isa,
    pub context: ModuleContext,
    /// Set if the module is one function from the plug-in, which has no IR.
    pub compiler_state: Option<CompilerState>,
    /// The name and the document of each machine function.
    pub functions: Vec<(String, Document)>,
    ir: IrIndex,
    /// For each `DILocation` of inlined code, by node number, the offset and length of its `inlinedAt`.
    inlined_locations: OnceLock<HashMap<u32, (usize, usize)>>,
    entry_counts: OnceLock<HashMap<u32, u64>>,
    named_types: OnceLock<HashMap<String, usize>>,
    declares_swift_async: OnceLock<bool>,
    returns_twice_markers: OnceLock<HashSet<String>>,
}

impl<'a> ModuleSource<'a> {
    pub fn new(text: Cow<'a, str>, default_target: &str, release: Option<Release>) -> Result<Self> {
        check_size(text.len() as u64).map_err(attach_line(1))?;
        let mut text = normalize_line_endings(text);
        // Text copied from a web page may have no-break spaces. llc prints those in strings as
        // escapes. A search for the first byte of their UTF-8 encoding is the fastest.
        if memchr::memchr(0xc2, text.as_bytes()).is_some_and(|start| text[start..].contains('\u{a0}')) {
            text = text.replace('\u{a0}', " ").into();
        }
        let mut documents = split_documents(&text)?;
        let has_ir = documents[0].is_ir(&text);
        let ir_document = has_ir.then(|| documents.remove(0));
        if has_ir && documents.is_empty()
            || documents.iter().chain(&ir_document).any(|document| document.is_closed)
        {
            let last = documents.last().or(ir_document.as_ref());
            if last.is_some_and(|document| !document.is_closed) {
                return error(count_lines(&text), "the file ends without its closing `...`: it is cut short");
            }
        }

        let header_end = documents.first().map_or(text.len(), |first| first.start);
        let ir = IrIndex::new(&text[..header_end]);
        if release.is_none() {
            check_producer(&text[..header_end], &ir)?;
        }
        let isa = find_isa(&text, &ir, default_target, select_release(&text, &documents, release)?)?;
        let named_documents =
            documents.into_iter().map(|document| Ok((read_function_name(&text, &document)?, document)));
        let functions = named_documents.collect::<Result<_>>()?;
        let mut source = Self { header_end, ir, ..Self::without_ir(text, isa, functions) };
        source.check_names(has_ir)?;
        source.context = ModuleContext::read(isa, source.get_ir_text(), source.get_triple())?;
        Ok(source)
    }

    pub fn from_compiler(name: String, text: &'a str, isa: &'static Isa, state: CompilerState) -> Self {
        let document = Document { start: 0, content: 0..text.len(), line: 1, is_closed: true };
        Self { compiler_state: Some(state), ..Self::without_ir(text.into(), isa, vec![(name, document)]) }
    }

    fn without_ir(text: Cow<'a, str>, isa: &'static Isa, functions: Vec<(String, Document)>) -> Self {
        Self {
            text,
            header_end: 0,
            ir: IrIndex::default(),
            isa,
            functions,
            context: ModuleContext::default(),
            compiler_state: None,
            inlined_locations: OnceLock::new(),
            entry_counts: OnceLock::new(),
            named_types: OnceLock::new(),
            declares_swift_async: OnceLock::new(),
            returns_twice_markers: OnceLock::new(),
        }
    }

    fn check_names(&self, has_ir: bool) -> Result<()> {
        let mut names = HashSet::new();
        for (name, document) in &self.functions {
            if !names.insert(name) {
                return error(document.line, format!("function `{name}` appears twice"));
            }
            if has_ir && !self.ir.definitions.contains_key(name) {
                return error(document.line, format!("function `{name}` is not defined in the file's IR"));
            }
        }
        let missing = self.ir.definitions.iter().filter(|(name, _)| !names.contains(name));
        match missing.min_by_key(|&(_, offset)| offset) {
            Some((name, &offset)) => error(
                count_lines(&self.text[..offset]) + 1,
                format!("function `{name}` has IR but no machine code: the file is cut short"),
            ),
            None => Ok(()),
        }
    }

    /// Empty if the file has no triple.
    pub fn get_triple(&self) -> &str {
        self.ir.triple.clone().map_or("", |triple| &self.text[triple])
    }

    pub fn get_name(&self, index: usize) -> &str {
        &self.functions[index].0
    }

    pub fn get_line(&self, index: usize) -> usize {
        self.functions[index].1.line
    }

    /// The text of function `index`, between its document markers.
    pub fn get_content(&self, index: usize) -> &str {
        &self.text[self.functions[index].1.content.clone()]
    }

    /// The offset of the first attribute group's line, or of the end of the IR if there is none.
    pub fn get_attribute_groups_start(&self) -> usize {
        let ir = self.get_ir_text();
        let first = self.ir.attribute_groups.values().map(|group| group.start).min();
        first.map_or(ir.len(), |start| start - get_line_prefix(ir, start).len())
    }

    /// The text before the first machine function.
    pub fn get_ir_text(&self) -> &str {
        &self.text[..self.header_end]
    }

    pub fn get_definition(&self, index: usize) -> Definition<'_> {
        self.ir.definition(self.get_ir_text(), self.get_name(index)).unwrap_or_default()
    }

    /// The IR from just after the `define` of function `index` to the end of the module. Empty without IR.
    pub fn get_definition_text(&self, index: usize) -> &str {
        self.ir.definitions.get(self.get_name(index)).map_or("", |&offset| &self.get_ir_text()[offset..])
    }

    /// The IR of function `index`, from its `define` line to its closing brace.
    pub fn get_ir_body(&self, index: usize) -> &str {
        let text = self.get_definition_text(index);
        let mut ends = memmem::find_iter(text.as_bytes(), "}\n");
        &text[..ends.find(|&end| text[..end].trim_end_matches(' ').ends_with('\n')).unwrap_or(text.len())]
    }

    /// The `function_entry_count` that is attached to `definition`.
    pub fn get_entry_count(&self, definition: &Definition) -> Option<u64> {
        if let Some(state) = &self.compiler_state {
            return state.entry_count;
        }
        let node = definition.get_profile_node()?;
        self.entry_counts.get_or_init(|| collect_entry_counts(self.get_ir_text())).get(&node).copied()
    }

    /// Whether the IR of function `index` has a call with the `returns_twice` attribute.
    pub fn has_returns_twice_call(&self, index: usize) -> bool {
        let collect_markers = || collect_returns_twice_markers(self.get_ir_text(), &self.ir);
        let markers = self.returns_twice_markers.get_or_init(collect_markers);
        !markers.is_empty() && has_marked_call(self.get_ir_body(index), markers)
    }

    /// The IR after `name = type `, where `name` includes its `%`.
    pub fn get_named_type(&self, name: &str) -> Option<&str> {
        let ir = self.get_ir_text();
        Some(&ir[*self.named_types.get_or_init(|| collect_named_types(ir)).get(name)?..])
    }

    /// Whether `llvm.swift.async.context.addr` may be declared.
    pub fn declares_swift_async(&self) -> bool {
        let is_declared = || memmem::find(self.get_ir_text().as_bytes(), b"@llvm.swift.async").is_some();
        *self.declares_swift_async.get_or_init(is_declared)
    }

    /// The `inlinedAt` operand of the `DILocation` node named `location`, such as `!7`.
    pub fn get_inlined_at(&self, location: &str) -> Option<&str> {
        let calls = self.inlined_locations.get_or_init(|| {
            let nodes = Cursor::new(self.get_ir_text())
                .iter_lines_with_prefix(b"!")
                .filter_map(|line| split_once(line, b" = "));
            let calls =
                nodes.filter_map(|(number, node)| Some((number.parse().ok()?, find_inlined_at(node)?)));
            calls.map(|(number, call)| (number, (get_offset_in(&self.text, call), call.len()))).collect()
        });
        let &(start, length) = calls.get(&location.strip_prefix('!')?.parse::<u32>().ok()?)?;
        Some(&self.text[start..start + length])
    }
}

/// The first function that has evidence of its release decides. Each of the others is checked when it is parsed.
fn select_release(text: &str, documents: &[Document], requested: Option<Release>) -> Result<Release> {
    for document in documents {
        // A syntax error is reported when its function is parsed.
        let Ok(sections) = split_sections(&text[document.content.clone()], document.line) else { continue };
        let fingerprint = Fingerprint::new(&sections);
        if let Some(inferred) = fingerprint.infer_release() {
            let release = requested.unwrap_or(inferred);
            return fingerprint.check_release(release).map(|()| release);
        }
    }
    Ok(requested.unwrap_or_default())
}

fn find_isa(text: &str, ir: &IrIndex, default_target: &str, release: Release) -> Result<&'static Isa> {
    let triple = ir.triple.clone().map_or(default_target, |triple| &text[triple]);
    match targets::find_target_name(triple).and_then(|name| targets::get_isa(name, release)) {
        Some(isa) => Ok(isa),
        None => error(
            ir.triple.as_ref().map_or(0, |triple| count_lines(&text[..triple.start])) + 1,
            format!(
                "unknown target `{triple}`; ralab has {}, with ELF conventions",
                targets::NAMES.join(", ")
            ),
        ),
    }
}

fn read_function_name(text: &str, document: &Document) -> Result<String> {
    document.find_name(text).map_or_else(|| error(document.line, "this function has no `name:`"), Ok)
}
