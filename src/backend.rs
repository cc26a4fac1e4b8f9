//! What an allocator spec can name, and the allocation of a whole input to output text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use alloc_core::{Allocation, OptionInfo};
use anyhow::{Result, anyhow, bail, ensure};
use ralab_llvm::toolchain::{Machine, Toolchain};
use rayon::prelude::*;
use workloads::text;

use crate::allocate::{AllocatorPool, catch_panic, get_thread_index};
use crate::input::{LoadedFunction, ParsedInput};
use crate::peers::llvm::{self, LlvmPeer};
use crate::{Spec, Workbench};

/// An allocator with its options.
pub enum AllocatorBackend {
    /// An [`alloc_core::Allocator`], which runs in this process on one function at a time.
    Native(Arc<AllocatorPool>),
    /// One of LLVM's allocators, which runs in a subprocess on a whole module.
    Llvm(LlvmPeer),
}

/// The text of an output file, as chunks to concatenate.
pub type TextChunks<'a> = Vec<Cow<'a, str>>;

/// The errors of those functions of an input that have no allocation.
pub struct FunctionErrors {
    /// One message per function, with its file and line.
    pub messages: Vec<String>,
    /// Whether some function failed to parse or validate.
    pub has_malformed_function: bool,
}

/// The text of an allocated input, unless some function failed.
pub type AllocatedText<'a> = Result<TextChunks<'a>, FunctionErrors>;

impl AllocatorBackend {
    /// Parses `name` or `name:option=value,option=value`.
    pub fn parse(text: &str, workbench: &Workbench) -> Result<Self> {
        let (name, options) = Spec::split(text);
        match LlvmPeer::parse(name, options) {
            Some(peer) => Ok(Self::Llvm(peer?)),
            None => Ok(Self::from_spec(workbench.parse_spec(text)?)),
        }
    }

    /// Parses each of `texts`, or returns the workbench's default allocators if `texts` is empty.
    pub fn parse_all(texts: &[String], workbench: &Workbench) -> Result<Vec<Self>> {
        match texts {
            [] => Ok(workbench.parse_specs(&[])?.into_iter().map(Self::from_spec).collect()),
            _ => texts.iter().map(|text| Self::parse(text, workbench)).collect(),
        }
    }

    fn from_spec(spec: Spec) -> Self {
        Self::Native(Arc::new(AllocatorPool::new(spec)))
    }

    pub fn is_llvm(&self) -> bool {
        matches!(self, Self::Llvm(_))
    }

    /// The options that the allocator declares. LLVM's allocators declare none: llc validates theirs.
    pub fn declared_options(&self) -> &[OptionInfo] {
        match self {
            Self::Native(pool) => &pool.spec.kind().options,
            Self::Llvm(_) => &[],
        }
    }

    /// Allocates all functions of `parsed`. The output is MIR if the input can be written as MIR and
    /// `output_extension` is not that of the text format.
    pub fn allocate_input<'a>(
        &self,
        parsed: &'a ParsedInput,
        toolchain: &Toolchain,
        output_extension: Option<&str>,
    ) -> Result<AllocatedText<'a>> {
        let supports_mir = parsed.mir().is_some_and(|module| module.target_name() != Machine::Wasm32.name());
        ensure!(
            supports_mir || output_extension != Some("mir"),
            "this input cannot be written as MIR: name a .ra file"
        );
        if supports_mir && output_extension != Some(text::EXTENSION) {
            self.allocate_to_mir(parsed, toolchain)
        } else {
            self.allocate_to_text_format(parsed)
        }
    }

    /// Allocates a MIR module, and returns MIR from which llc can resume.
    fn allocate_to_mir<'a>(
        &self,
        parsed: &'a ParsedInput,
        toolchain: &Toolchain,
    ) -> Result<AllocatedText<'a>> {
        match (self, parsed.mir()) {
            (Self::Llvm(peer), _) => {
                let output = llvm::allocate_input(peer, parsed, toolchain, false)?;
                let repaired = parsed.repair_allocated(&output.mir)?;
                Ok(repaired.map(|mir| vec![mir.into()]).map_err(|message| FunctionErrors {
                    messages: vec![message],
                    has_malformed_function: false,
                }))
            }
            (Self::Native(_), None) => bail!("only MIR input can be written as MIR"),
            (Self::Native(pool), Some(module)) => {
                let functions = allocate_functions(pool, parsed, |loaded, allocation| {
                    Ok(loaded.write_mir(&allocation)?.into())
                });
                Ok(functions.map(|functions| [module.header().into()].into_iter().chain(functions).collect()))
            }
        }
    }

    fn allocate_to_text_format(&self, parsed: &ParsedInput) -> Result<AllocatedText<'static>> {
        let Self::Native(pool) = self else { bail!("LLVM's allocators read and write only MIR") };
        let functions = allocate_functions(pool, parsed, |loaded, allocation| Ok((loaded, allocation)));
        Ok(functions.map(|functions| {
            let mut writer = text::Writer::new();
            for (loaded, allocation) in &functions {
                writer.write_function(loaded.function(), Some(allocation));
            }
            vec![writer.finish().into()]
        }))
    }
}

struct FunctionError {
    is_malformed: bool,
    error: anyhow::Error,
}

/// Loads, allocates and checks all functions in parallel, and calls `emit` on each while it is in the CPU cache.
fn allocate_functions<'a, T: Send>(
    pool: &AllocatorPool,
    parsed: &'a ParsedInput,
    emit: impl Fn(LoadedFunction<'a>, Allocation) -> Result<T> + Sync,
) -> Result<Vec<T>, FunctionErrors> {
    // Small functions pass each stage as a batch, because the stages together overflow the instruction cache.
    const LINES_IN_FLIGHT: usize = 10_000;
    let get_batch_index =
        |index| parsed.function_line(index) * rayon::current_num_threads() / LINES_IN_FLIGHT;
    let load = |&index: &usize| {
        parsed.load_function(index).map_err(|error| FunctionError { is_malformed: true, error })
    };
    let allocate =
        |loaded: LoadedFunction<'a>| match pool.allocate_and_verify(loaded.function(), 1, get_thread_index())
        {
            Ok(timed) => Ok((loaded, timed.allocation)),
            Err(failure) => {
                let error = anyhow!(loaded.format_error(failure.inst, failure.message));
                Err(FunctionError { is_malformed: false, error })
            }
        };
    let emit = |index: usize, (loaded, allocation)| {
        catch_panic(|| Ok(emit(loaded, allocation)))
            .unwrap_or_else(|panic| Err(anyhow!("in {}: {}", parsed.function_name(index), panic.message)))
            .map_err(|error| FunctionError { is_malformed: false, error })
    };
    let indices = Vec::from_iter(0..parsed.function_count());
    let batches = Vec::from_iter(indices.chunk_by(|&a, &b| get_batch_index(a) == get_batch_index(b)));
    let results = batches.into_par_iter().with_max_len(1).flat_map_iter(|batch| {
        let functions = Vec::from_iter(batch.iter().map(load));
        let allocated = Vec::from_iter(functions.into_iter().map(|loaded| allocate(loaded?)));
        batch.iter().zip(allocated).map(|(&index, allocated)| emit(index, allocated?))
    });
    let results: Vec<_> = results.collect();
    let errors = Vec::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
    if !errors.is_empty() {
        return Err(FunctionErrors {
            messages: errors.iter().map(|failed| format!("{:#}", failed.error)).collect(),
            has_malformed_function: errors.iter().any(|failed| failed.is_malformed),
        });
    }
    Ok(results.into_iter().flatten().collect())
}

impl fmt::Display for AllocatorBackend {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Native(pool) => pool.spec.fmt(out),
            Self::Llvm(peer) => peer.fmt(out),
        }
    }
}
