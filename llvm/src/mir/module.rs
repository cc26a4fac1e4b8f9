//! [`Module`], the entry point for reading MIR.

use std::borrow::Cow;
use std::sync::OnceLock;

use hashbrown::HashMap;
use memchr::memmem;

use super::restart::{Repairs, repair_header};
use super::source::ModuleSource;
use super::{CompilerState, MirError, MirFunction, ParsedFunction, Result};
use crate::Release;
use crate::targets::{self, Isa};

/// A MIR file whose functions are located, but not yet parsed. They can be read and written in parallel.
///
/// ```
/// use alloc_core::Recorder;
/// use ralab_llvm::mir::Module;
///
/// let text = "\
/// ---
/// name: identity
/// body: |
///   bb.0:
///     %0:gr64 = COPY $rdi
///     $rax = COPY %0
///     RET 0, $rax
/// ...
/// ";
/// let mut allocator = alloc_greedy::kind().build("")?;
/// let module = Module::parse(text)?;
/// let mut output = module.header().to_owned();
/// for index in 0..module.len() {
///     let mir = module.read(index)?;
///     alloc_core::validate(&mir.function)?;
///     let allocation = allocator.allocate(&mir.function, &mut Recorder::default())?;
///     alloc_core::check(&mir.function, &allocation)?;
///     output += &mir.write(&allocation)?;
/// }
/// assert_eq!(output.matches("COPY").count(), 1);
/// assert!(!output.contains("%0"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Module<'a> {
    source: ModuleSource<'a>,
    scalable_only: bool,
    /// `None` inside if the header needs no repair.
    repaired_header: OnceLock<Option<String>>,
}

impl<'a> Module<'a> {
    /// Indexes `text`. A file without a target triple is read as x86-64 code.
    pub fn parse(text: &'a str) -> Result<Self> {
        Self::parse_for(text, targets::NAMES[0])
    }

    /// Like [`parse`](Self::parse), with `default_target` as the target of a file without a triple.
    pub fn parse_for(text: impl Into<Cow<'a, str>>, default_target: &str) -> Result<Self> {
        Self::parse_for_release(text, default_target, None)
    }

    /// Like [`parse_for`](Self::parse_for), for MIR of the given LLVM release. Fails if the text contradicts
    /// `release`. With `None` the release is recognized from the text, or else is the default one.
    pub fn parse_for_release(
        text: impl Into<Cow<'a, str>>,
        default_target: &str,
        release: Option<Release>,
    ) -> Result<Self> {
        let source = ModuleSource::new(text.into(), default_target, release)?;
        Ok(Self {
            scalable_only: has_virtual_vector_registers(&source),
            source,
            repaired_header: OnceLock::new(),
        })
    }

    /// A module of one function from the plug-in. `text` is its YAML document, without markers.
    pub(crate) fn from_compiler(
        name: String,
        text: &'a str,
        isa: &'static Isa,
        state: CompilerState,
        scalable_only: bool,
    ) -> Self {
        let source = ModuleSource::from_compiler(name, text, isa, state);
        Self { source, scalable_only, repaired_header: OnceLock::new() }
    }

    /// Whether only the scalable vector registers are to be allocated, and the others stay virtual.
    pub fn allocates_vectors_only(&self) -> bool {
        self.scalable_only
    }

    /// The machine data that the file is read against.
    pub fn isa(&self) -> &'static Isa {
        self.source.isa
    }

    /// The LLVM release of [`isa`](Self::isa).
    pub fn release(&self) -> Release {
        self.isa().release()
    }

    /// The name of the built-in target, such as `x86_64`.
    pub fn target_name(&self) -> &'static str {
        self.isa().name()
    }

    /// The target triple. Empty if the file has none.
    pub fn triple(&self) -> &str {
        self.source.get_triple()
    }

    /// The whole file, with normalized line endings.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// The text before the first function, plus any IR that llc needs to resume from MIR.
    /// An output file is this header followed by each written function.
    pub fn header(&self) -> &str {
        let repaired = self.repaired_header.get_or_init(|| repair_header(&self.source));
        repaired.as_deref().unwrap_or(self.source.get_ir_text())
    }

    /// The number of functions.
    pub fn len(&self) -> usize {
        self.source.functions.len()
    }

    /// Whether the file has no function.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of function `index`.
    pub fn name(&self, index: usize) -> &str {
        self.source.get_name(index)
    }

    /// The line number at which function `index` starts.
    pub fn line(&self, index: usize) -> usize {
        self.source.get_line(index)
    }

    /// Parses function `index`, which may be from any stage of compilation, without lowering it.
    pub fn listing(&self, index: usize) -> Result<ParsedFunction<'_>> {
        ParsedFunction::parse(&self.source, index)
    }

    /// Parses and lowers function `index`, which must be from just before register allocation.
    pub fn read(&self, index: usize) -> Result<MirFunction<'_>> {
        let mut function = MirFunction::lower(self.listing(index)?, self.scalable_only)?;
        if function.parsed.inst_counts.debug > 0 {
            function.add_debug_values();
        }
        Ok(function)
    }

    /// Applies the repairs of [`MirFunction::write`] to `allocated`, which is
    /// this module after one of LLVM's allocators. An error has the index and a line of a function of `self`.
    pub fn repair_allocated(&self, allocated: &Module) -> Result<String, (usize, MirError)> {
        let indices: HashMap<_, _> = (0..self.len()).map(|index| (self.name(index), index)).collect();
        let mut out = allocated.header().to_owned();
        for allocated_index in 0..allocated.len() {
            let index = indices.get(allocated.name(allocated_index)).copied().unwrap_or_default();
            let document = format!("---{}...\n", allocated.source.get_content(allocated_index));
            let repairs = allocated.listing(allocated_index).and_then(|parsed| Repairs::plan(&parsed));
            out += &repairs.and_then(|repairs| repairs.apply(document)).map_err(|error| {
                // The input usually has the same cause, at a line that the user can look up.
                let in_input = self.listing(index).and_then(|parsed| Repairs::plan(&parsed)).err();
                (index, in_input.unwrap_or(MirError { line: self.line(index), ..error }))
            })?;
        }
        Ok(out)
    }
}

/// RISC-V allocates vector registers in a separate run, before all others. After that run, no instruction
/// defines a virtual register of a vector class.
fn has_virtual_vector_registers(source: &ModuleSource) -> bool {
    let code = &source.text.as_bytes()[source.header_end..];
    source.isa.name() == "riscv64"
        && [":vr", ":vm"].iter().any(|class| memmem::find(code, class.as_bytes()).is_some())
}
