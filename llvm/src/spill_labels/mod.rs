//! Labels that identify the spill code in a linked program, so that a profiler's counts by address become counts
//! of executed spill code.
//!
//! A compiler plug-in classifies each instruction just before it is emitted, by the same rules for every
//! allocator. An instruction with events gets the local symbol `ralab.label.EVENTS.NUMBER`, where each letter
//! of `EVENTS` is one event. The linker then keeps, discards and relocates the labels with their code.
//!
//! | letter | event |
//! | --- | --- |
//! | `r`, `s` | a load from, or a store to, a spill slot; a folded read-modify-write has both |
//! | `S`, `R` | a save or a restore of one callee-saved register, in a prologue or an epilogue |
//! | `c` | a move between registers |
//! | `e` | the first instruction of a function |
//!
//! SystemZ does not flag its prologues and epilogues, so saves and restores of its integer registers get no label.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use crate::plugin::{CompilerKind, build_shared_library, get_descriptor_path};

/// The start of each label's name.
pub const LABEL_PREFIX: &str = "ralab.label.";

/// The labeling plug-in, built for one compiler.
#[derive(Clone, Debug)]
pub struct LabelPlugin {
    /// The library, for clang's `-fplugin`.
    pub path: PathBuf,
    /// A path for `LD_PRELOAD`, which cannot hold a space or a colon, and by which rustc and linkers load the library.
    /// It is valid while this process lives.
    pub preload_path: PathBuf,
}

impl LabelPlugin {
    /// Builds the plug-in for `compiler` unless it is cached.
    pub fn prepare(kind: CompilerKind, compiler: &Path) -> Result<Self> {
        static OPEN_LIBRARIES: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
        let source = ("label_spill_code.cpp", include_str!("label_spill_code.cpp"));
        let path = build_shared_library(kind, compiler, &[source])?.path;
        let file = File::open(&path)?;
        let mut libraries = OPEN_LIBRARIES.lock().expect("no code panics under the lock");
        Ok(Self { preload_path: get_descriptor_path(libraries.entry(path.clone()).or_insert(file)), path })
    }
}

/// Numbers of events, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpillCounts {
    /// Loads from spill slots.
    pub reloads: u64,
    /// Stores to spill slots.
    pub spills: u64,
    /// Saves of callee-saved registers.
    pub saves: u64,
    /// Restores of callee-saved registers.
    pub restores: u64,
    /// Moves between registers.
    pub copies: u64,
}

impl SpillCounts {
    /// Adds `execution_count` times the events of `instruction`.
    pub fn add_scaled(&mut self, instruction: Self, execution_count: u64) {
        self.reloads += instruction.reloads * execution_count;
        self.spills += instruction.spills * execution_count;
        self.saves += instruction.saves * execution_count;
        self.restores += instruction.restores * execution_count;
        self.copies += instruction.copies * execution_count;
    }
}

/// The label of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// The events of one execution of the instruction.
    pub spill_code: SpillCounts,
    /// Whether the instruction is the first of its function.
    pub is_entry: bool,
}

impl Label {
    /// Returns `None` if `symbol` is not the name of a label.
    pub fn parse(symbol: &str) -> Option<Self> {
        let (events, _) = symbol.strip_prefix(LABEL_PREFIX)?.split_once('.')?;
        let [reloads, spills, saves, restores, copies] =
            ['r', 's', 'S', 'R', 'c'].map(|letter| events.matches(letter).count() as u64);
        Some(Self {
            spill_code: SpillCounts { reloads, spills, saves, restores, copies },
            is_entry: events.contains('e'),
        })
    }
}
