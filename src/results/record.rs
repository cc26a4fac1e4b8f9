//! `run.json`: what is needed to repeat a run.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, System};

use crate::config::Experiment;

/// The provenance of a run: the contents of `run.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    /// The version of this file, and of the result files beside it.
    pub format: u32,
    /// The release of ralab.
    pub version: String,
    /// The arguments of the process that ran the experiment.
    pub command: Vec<String>,
    /// The start time, in seconds since the Unix epoch.
    pub started: u64,
    /// The experiment, with absolute paths.
    pub experiment: Experiment,
    /// Each allocator's spec, with the default value of each of its options.
    pub allocators: indexmap::IndexMap<String, BTreeMap<String, String>>,
    /// The allocator that cost ratios are relative to.
    pub baseline: String,
    /// The version of each external tool that was used.
    pub tools: BTreeMap<String, String>,
    /// The host machine. A run that was merged from shards may have several.
    pub machines: Vec<HostMachine>,
    /// `None` for a complete run.
    pub shard: Option<Shard>,
    /// One record per job, in row order.
    pub inputs: Vec<InputRecord>,
    /// The file stems of the plots.
    pub plots: Vec<String>,
}

impl RunRecord {
    /// The latest value of `format`.
    pub const FORMAT: u32 = 1;
}

/// One input under one variant of a sweep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InputRecord {
    /// The index among the inputs of all shards.
    pub index: usize,
    /// The source, as an INPUT argument.
    pub input: String,
    /// The swept input settings, as `name=value,name=value`.
    pub variant: String,
    /// The hash of the parsed text, which for a source file is its MIR. Empty if the input is unreadable.
    pub sha256: String,
    /// The number of rows.
    pub rows: usize,
}

/// The machine that measured the times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostMachine {
    /// The processor's brand string.
    pub cpu: String,
    /// The operating system and architecture.
    pub system: String,
    /// The number of worker threads.
    pub threads: usize,
    /// Whether ralab was built with debug assertions, which makes times unrepresentative.
    pub debug_build: bool,
}

impl HostMachine {
    pub(crate) fn detect() -> Self {
        let cpu = System::new().ok().and_then(|mut system| {
            system.refresh_cpu_list(CpuRefreshKind::nothing());
            Some(system.cpus().first()?.brand().trim().to_owned())
        });
        let os = System::long_os_version().unwrap_or_default();
        Self {
            cpu: cpu.unwrap_or_default(),
            system: format!("{os}, {}", System::cpu_arch()),
            threads: rayon::current_num_threads(),
            debug_build: cfg!(debug_assertions),
        }
    }
}

/// A part of a run, which consists of every `count`th job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1 to `count`.
    pub number: usize,
    /// The number of shards.
    pub count: usize,
}

impl Shard {
    pub(crate) fn is_valid(self) -> bool {
        (1..=self.count).contains(&self.number)
    }

    pub(crate) fn contains_job(self, index: usize) -> bool {
        index % self.count + 1 == self.number
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
        parsed
            .map(|(number, count)| Self { number, count })
            .filter(|shard| shard.is_valid())
            .ok_or("expected I/N, with I from 1 to N")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.number, self.count)
    }
}
