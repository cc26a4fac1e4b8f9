//! Runs LLVM's own allocators through llc or rustc, as baselines ("peers"). Their output is scored by ralab's
//! cost model, and verified by its checker.
//!
//! MIR loses state that LLVM's allocators depend on, such as the gaps between slot indexes. So the allocation
//! comes from an uninterrupted compile wherever the IR or the source is known, and llc is restarted only for
//! bare MIR. Scoring pairs that output with the input MIR, which comes from another run of the same
//! deterministic compiler. Where the two runs could differ before allocation, their MIR is compared first.

mod trace;

use std::collections::BTreeMap;
use std::fmt;

use alloc_core::cost::Score;
use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::files::{compute_sha256, get_cache_directory};
use crate::mir::{MirFunction, Module, VerifyError};
use crate::toolchain::{Compilation, Machine, Toolchain, Unsupported, check_llvm_option, repair_mir};
use crate::{Release, cache};

/// rustc can write its time trace before the code generation thread has added its events, most often on a
/// busy host. The compile is then repeated, up to this many times in all.
const MAX_RUSTC_ATTEMPTS: u32 = 12;

const READ_ERROR: &str = "cannot read LLVM's output";

/// One of LLVM's allocators, with options for the code generator.
#[derive(Clone, Debug, PartialEq)]
pub struct LlvmPeer {
    /// The value of llc's `-regalloc`.
    allocator: &'static str,
    /// Each `name` or `name=value`.
    options: Vec<String>,
}

/// A module for an [`LlvmPeer`] to allocate.
pub struct PeerInput<'a> {
    /// The module's MIR just before register allocation.
    pub mir: &'a str,
    /// The number of functions in `mir`.
    pub function_count: usize,
    /// How LLVM can reach `mir`.
    pub source: PeerSource<'a>,
}

/// The origin of a [`PeerInput`]'s MIR.
pub enum PeerSource<'a> {
    /// The installed compiler emitted it for this compilation.
    Compiled(&'a Compilation<'a>),
    /// It was stored from this compilation, possibly by another build of the compiler.
    Stored(&'a Compilation<'a>),
    /// Only the MIR is known, so llc restarts from it.
    BareMir {
        /// The release of the MIR.
        release: Release,
        /// Options for the code generator.
        llvm_options: Vec<String>,
    },
}

/// A module that LLVM allocated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LlvmOutput {
    /// The MIR just after the rewriter.
    pub mir: String,
    /// Nanoseconds of allocation by function name, analyses included.
    pub times: BTreeMap<String, u64>,
    /// The major version of the LLVM that wrote `mir`.
    major_version: u32,
}

/// The result of LLVM's allocator for one function.
#[derive(Clone, Debug)]
pub struct PeerResult {
    /// The cost of the allocation.
    pub score: Score,
    /// The allocation time in nanoseconds, if LLVM's time trace has it.
    pub alloc_ns: Option<u64>,
    /// Whether the allocation was recovered and passed the checker. The score does not depend on that.
    pub verification: Result<(), VerifyError>,
}

impl LlvmPeer {
    /// The peers' names, each with a description.
    pub const ALL: [(&str, &str); 3] = [
        ("llvm-greedy", "LLVM's default allocator, through llc or rustc; options are llc's"),
        (
            "llvm-basic",
            "LLVM's priority-based allocator with no splitting, through llc or rustc; options are llc's",
        ),
        ("llvm-pbqp", "LLVM's PBQP allocator, through llc or rustc; options are llc's"),
    ];

    /// Parses `options`, of the form `name=value,name`. Returns `None` if `name` is not one of [`Self::ALL`].
    pub fn parse(name: &str, options: &str) -> Option<Result<Self>> {
        let allocator =
            Self::ALL.iter().find(|&&(peer_name, _)| peer_name == name)?.0.strip_prefix("llvm-")?;
        let settings = options.split(',').map(str::trim).filter(|setting| !setting.is_empty());
        Some(settings.map(parse_option).collect::<Result<_>>().map(|options| Self { allocator, options }))
    }

    /// The peer's name, without its options.
    pub fn get_name(&self) -> String {
        format!("llvm-{}", self.allocator)
    }

    /// The peer's options, each `name` or `name=value`.
    pub fn options(&self) -> &[String] {
        &self.options
    }

    /// This peer with `options` in place of its own.
    pub fn with_options(&self, options: Vec<String>) -> Self {
        Self { allocator: self.allocator, options }
    }

    /// The code generator's options that select and configure this allocator.
    pub fn list_options(&self) -> Vec<String> {
        let selector = (self.allocator != "greedy").then(|| format!("-regalloc={}", self.allocator));
        selector.into_iter().chain(self.list_user_options()).collect()
    }

    fn list_user_options(&self) -> Vec<String> {
        self.options.iter().map(|option| format!("-{option}")).collect()
    }

    /// Allocates all functions of `input`. Unless `bypass_cache` is set, the result of an identical compile
    /// is taken from the cache, with its times. The error is [`Unsupported`] if the installed tools cannot
    /// give a comparable allocation.
    pub fn allocate_module(
        &self,
        input: &PeerInput,
        toolchain: &Toolchain,
        bypass_cache: bool,
    ) -> Result<LlvmOutput> {
        let mut options = self.list_options();
        let restart;
        let compilation = match &input.source {
            PeerSource::Compiled(compilation) | PeerSource::Stored(compilation) => *compilation,
            PeerSource::BareMir { release, llvm_options } => {
                let mir = repair_mir(input.mir.trim_start_matches('\u{feff}'));
                restart = Compilation::from_text(mir, *release, llvm_options)?;
                options.extend(self.list_restart_options(restart.machine));
                &restart
            }
        };
        let key = compilation.compute_cache_key(toolchain, &options)? + &compute_sha256(input.mir);
        let cache_path = get_cache_directory()?.join("llvm-peers-2").join(compute_sha256(key));
        if !bypass_cache
            && let Some(output) =
                cache::read_entry(&cache_path).and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(output);
        }

        let may_differ = match input.source {
            PeerSource::Compiled(_) => !self.options.is_empty(),
            PeerSource::Stored(_) => true,
            PeerSource::BareMir { .. } => false,
        };
        if may_differ {
            self.check_input(compilation, input.mir, toolchain)?;
        }
        let mut attempt_count = 0;
        loop {
            let (mir, trace) = compilation.emit_allocated_mir(toolchain, &options)?;
            let times = trace::parse_allocation_times(&trace).context("cannot read LLVM's time trace")?;
            let output = LlvmOutput { times, ..LlvmOutput::from_mir(mir, compilation.release) };
            attempt_count += 1;
            if !output.times.is_empty() || input.function_count == 0 {
                cache::write_entry(&cache_path, &serde_json::to_vec(&output)?)?;
                return Ok(output);
            }
            // The allocation is valid without times, but is not cached.
            if !compilation.is_rust() || attempt_count == MAX_RUSTC_ATTEMPTS {
                return Ok(output);
            }
        }
    }

    /// Fails unless `compilation`, with this peer's options, reaches allocation as `expected_mir`.
    /// Otherwise the score would include the work of earlier passes.
    fn check_input(
        &self,
        compilation: &Compilation,
        expected_mir: &str,
        toolchain: &Toolchain,
    ) -> Result<()> {
        let is_expected = |options| anyhow::Ok(compilation.emit_mir(toolchain, options)? == expected_mir);
        let options = self.list_user_options();
        if is_expected(&options)? {
            return Ok(());
        }
        bail!(Unsupported(if !options.is_empty() && is_expected(&[])? {
            format!(
                "`{}` changes the code before register allocation; to apply an option to every allocator's \
                 input, pass it in --cflags with -mllvm or -Cllvm-args",
                self.options.join(",")
            )
        } else {
            "the installed compiler does not reproduce the input's MIR".into()
        }))
    }

    /// The options that make llc read MIR and restart at this allocator.
    pub fn list_restart_options(&self, machine: Machine) -> [String; 2] {
        // PBQP's pass has no name to start before, so the others start after the pass that precedes them.
        let start = match (self.allocator, machine) {
            ("greedy", _) => format!("-start-before={}", machine.greedy_pass()),
            (_, Machine::Aarch64) => "-start-after=aarch64-post-coalescer-pass".into(),
            (_, Machine::Riscv64) => "-start-after=riscv-dead-defs".into(),
            _ => "-start-after=machine-scheduler".into(),
        };
        ["-x=mir".into(), start]
    }
}

fn parse_option(setting: &str) -> Result<String> {
    let parts: Vec<&str> = setting.trim_start_matches('-').splitn(2, '=').map(str::trim).collect();
    ensure!(!parts[0].is_empty(), "`{setting}` names no option of llc");
    check_llvm_option(parts[0])?;
    Ok(parts.join("="))
}

impl LlvmOutput {
    /// Wraps allocated MIR that has no timing data.
    pub fn from_mir(mir: String, release: Release) -> Self {
        Self { mir, times: BTreeMap::new(), major_version: release.major() }
    }

    /// Scores and verifies LLVM's allocation of each function in `inputs`, with the cost model of that
    /// function's target.
    pub fn score(&self, inputs: &[&MirFunction]) -> Result<Vec<Result<PeerResult>>> {
        let module = self.parse_module()?;
        let indices: HashMap<&str, usize> =
            (0..module.len()).map(|index| (module.name(index), index)).collect();
        let score = |input: &&MirFunction| {
            let name = input.function.name.as_str();
            let index = *indices.get(name).context("LLVM's output lacks the function")?;
            let allocated = module.listing(index).context(READ_ERROR)?;
            Ok(PeerResult {
                score: input.read_allocated_function(&allocated).context(READ_ERROR)?.score(),
                verification: input.verify_allocated(&allocated).map(drop),
                alloc_ns: self.times.get(name).copied(),
            })
        };
        Ok(inputs.par_iter().map(score).collect())
    }

    /// Parses the allocated MIR.
    pub fn parse_module(&self) -> Result<Module<'_>> {
        let release = Release::from_major(self.major_version)?;
        Module::parse_for_release(&self.mir, Machine::default().name(), Some(release)).context(READ_ERROR)
    }
}

impl fmt::Display for LlvmPeer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let colon = if self.options.is_empty() { "" } else { ":" };
        write!(out, "{}{colon}{}", self.get_name(), self.options.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_forwarded_with_or_without_a_leading_dash() {
        let peer =
            LlvmPeer::parse("llvm-basic", "-lcr-max-depth = 3, enable-deferred-spilling").unwrap().unwrap();
        assert_eq!(peer.to_string(), "llvm-basic:lcr-max-depth=3,enable-deferred-spilling");
        assert_eq!(peer.list_options(), ["-regalloc=basic", "-lcr-max-depth=3", "-enable-deferred-spilling"]);
        assert!(LlvmPeer::parse("greedy", "").is_none());
        let error = LlvmPeer::parse("llvm-greedy", "stop-after=greedy").unwrap().unwrap_err();
        assert_eq!(error.to_string(), "llc's option `stop-after` is set by ralab itself");
    }
}
