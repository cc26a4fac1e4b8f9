//! Runs LLVM's allocators on ralab's inputs. [`ralab_llvm::peer`] compiles and scores.

use anyhow::{Context, Result, bail};
pub use ralab_llvm::peer::{LlvmOutput, LlvmPeer, PeerResult};
use ralab_llvm::peer::{PeerInput, PeerSource};
use ralab_llvm::toolchain::{Toolchain, Unsupported};
use workloads::sample;

use crate::input::{Origin, ParsedInput, Settings};

/// The spec of LLVM's default allocator.
pub(crate) const DEFAULT_LLVM: &str = "llvm-greedy";
/// The spec of that allocator with its best known option.
pub(crate) const TUNED_LLVM: &str = "llvm-greedy:regalloc-csr-first-time-cost=32768";

/// Returns the allocation by `peer` that is stored with the sample, if `parsed` is part of that. It has no times.
pub(crate) fn find_stored_output(
    peer: &LlvmPeer,
    parsed: &ParsedInput,
    settings: &Settings,
) -> Result<Option<LlvmOutput>> {
    let source = &parsed.input.source;
    let is_unmodified = settings.list_llvm_options()?.is_empty() && parsed.find_llc_limitation().is_none();
    if !matches!(source.origin, Origin::Sample) || !is_unmodified {
        return Ok(None);
    }
    let mir = sample::get_allocated_mir(settings.get_machine()?, &source.workload, &peer.to_string());
    Ok(mir.map(|mir| LlvmOutput::from_mir(mir.into(), sample::RELEASE)))
}

/// Allocates all functions of `parsed` with `peer`; see [`LlvmPeer::allocate_module`].
pub(crate) fn allocate_input(
    peer: &LlvmPeer,
    parsed: &ParsedInput,
    toolchain: &Toolchain,
    bypass_cache: bool,
) -> Result<LlvmOutput> {
    if let Some(reason) = parsed.find_llc_limitation() {
        bail!(Unsupported(reason.into()));
    }
    let input = parsed.input;
    let source = match &input.compilation {
        Some(compilation) if matches!(input.source.origin, Origin::Sample) => PeerSource::Stored(compilation),
        Some(compilation) => PeerSource::Compiled(compilation),
        None => PeerSource::BareMir {
            release: parsed.get_llvm_release().context("the input is not MIR")?,
            llvm_options: parsed.list_llvm_options()?,
        },
    };
    let input = PeerInput { mir: &input.text, function_count: parsed.function_count(), source };
    peer.allocate_module(&input, toolchain, bypass_cache)
}
