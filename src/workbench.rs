//! The registry of allocators.

use alloc_core::{AllocatorKind, format_suggestion};
use anyhow::{Context, Result, ensure};

use crate::Spec;
use crate::peers::llvm::LlvmPeer;

/// The allocators that experiments and commands can name. LLVM's allocators are always available.
#[derive(Clone)]
pub struct Workbench {
    pub(crate) allocators: Vec<AllocatorKind>,
    /// The names of the allocators that run when an experiment or command names none.
    defaults: Vec<&'static str>,
}

impl Default for Workbench {
    /// The built-in allocators.
    fn default() -> Self {
        Self::empty()
            .with(alloc_greedy::kind())
            .with(alloc_linear::kind())
            .with_optional(alloc_coloring::kind())
            .with_optional(alloc_ilp::kind())
            .with_optional(crate::peers::regalloc2::ion())
            .with_optional(crate::peers::regalloc2::fast())
    }
}

impl Workbench {
    fn empty() -> Self {
        Self { allocators: Vec::new(), defaults: Vec::new() }
    }

    /// Adds an allocator, which `-a` can then name, and which runs when there is no `-a`.
    /// It replaces an earlier one of the same name.
    pub fn with(mut self, allocator: AllocatorKind) -> Self {
        if !self.defaults.contains(&allocator.name) {
            self.defaults.push(allocator.name);
        }
        self.with_optional(allocator)
    }

    /// Adds an allocator that runs only when `-a` names it.
    pub fn with_optional(mut self, allocator: AllocatorKind) -> Self {
        self.allocators.retain(|existing| existing.name != allocator.name);
        self.allocators.push(allocator);
        self
    }

    /// Parses the spec `name` or `name:option=value,option=value`.
    pub fn parse_spec(&self, text: &str) -> Result<Spec> {
        let (name, options) = Spec::split(text);
        let peers = LlvmPeer::ALL.map(|(peer, _)| peer);
        ensure!(
            !peers.contains(&name),
            "`{name}` allocates whole MIR modules, which this command does not support"
        );
        let kind = self.allocators.iter().find(|kind| kind.name == name).with_context(|| {
            let suggestion =
                format_suggestion(name, self.allocators.iter().map(|kind| kind.name).chain(peers));
            format!("unknown allocator `{name}`{suggestion} (`ralab allocators` lists them)")
        })?;
        Spec::new(kind.clone(), options).with_context(|| format!("allocator `{name}`"))
    }

    /// Parses each of `texts`, or returns the default allocators if `texts` is empty.
    pub fn parse_specs(&self, texts: &[String]) -> Result<Vec<Spec>> {
        match texts {
            [] => self.defaults.iter().map(|name| self.parse_spec(name)).collect(),
            _ => texts.iter().map(|text| self.parse_spec(text)).collect(),
        }
    }
}
