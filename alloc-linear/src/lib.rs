//! Second-chance linear scan.
//!
//! A plan first gives the values that are live across blocks or calls a register each, by priority. One pass
//! over the instructions then keeps each value in a register for as long as that is profitable. A value
//! that loses its register gets a second chance at its next use. The result is a set of assigned segments,
//! from which the shared rewriter derives the copies, reloads and stores. `docs/linear.md` describes the
//! algorithm.
//!
//! ```
//! use alloc_core::{Allocator, Recorder, check};
//! use alloc_linear::{Config, LinearScan};
//!
//! let text = r#"ralab 1
//! target inline
//! version = 1
//! name = "tiny"
//! [registers]
//! r0 = {}
//! [classes]
//! gpr = { members = ["r0"], spill-size = 8 }
//! end target
//! function f {
//! entry:
//!   %x:gpr = load
//!   return %x [terminator]
//! }"#;
//! let function = workloads::text::parse(text, Default::default())?.remove(0).function;
//! let mut allocator = LinearScan::new(Config { rescans: 0, ..Config::default() });
//! let allocation = allocator.allocate(&function, &mut Recorder::default())?;
//! check(&function, &allocation)?;
//! assert!(allocation.edits.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call_index;
mod callee_saved;
mod code_size;
mod config;
mod dataflow_index;
mod next_use;
mod plan;
mod register_state;
mod scan;
mod spill_costs;
mod stores;

use std::sync::Arc;

use alloc_core::policy::{CopyHints, HintPolicy, HugeRematRule, SplitPolicy, select_split_policy};
use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Function, OptionInfo, Options, Pipeline,
    PostAllocationPass, Recorder,
};

pub use config::Config;

/// Returns the allocator `linear`, for the command line.
pub fn kind() -> AllocatorKind {
    kind_with("linear", |allocator| allocator)
}

/// Returns a variant of `linear` called `name`, with the same options. `customize` replaces its policies.
pub fn kind_with(
    name: &'static str,
    customize: impl Fn(LinearScan) -> LinearScan + Send + Sync + 'static,
) -> AllocatorKind {
    kind_with_options(name, Vec::new(), move |allocator, _| customize(allocator))
}

/// As [`kind_with`], for a variant that also accepts `extra_options`. `customize` receives the options that
/// the user gave.
///
/// ```
/// use std::sync::Arc;
///
/// use alloc_core::policy::HugeRematRule;
/// use alloc_core::{Domain, OptionInfo};
///
/// let domain = Domain::Count { max: 100 };
/// let option = OptionInfo { name: "limit", about: "The segment limit", default: "8".into(), domain };
/// let kind = alloc_linear::kind_with_options("limited", vec![option], |allocator, options| {
///     let huge_size = options.get("limit").unwrap_or(8);
///     allocator.with_split_policy(Arc::new(HugeRematRule { huge_size }))
/// });
/// assert!(kind.build("limit=3,holes=false").is_ok());
/// assert!(kind.build("limit=101").is_err());
/// ```
///
/// # Panics
/// If two options have the same name.
pub fn kind_with_options(
    name: &'static str,
    extra_options: Vec<OptionInfo>,
    customize: impl Fn(LinearScan, &Options) -> LinearScan + Send + Sync + 'static,
) -> AllocatorKind {
    let about = "linear scan with lifetime holes, splitting, second chances and hints";
    let mut all_options = Config::default().describe_options();
    for option in extra_options {
        let is_unique = all_options.iter().all(|other| other.name != option.name);
        assert!(is_unique, "allocator `{name}` has two options called `{}`", option.name);
        all_options.push(option);
    }
    AllocatorKind::new(name, about, all_options, move |options| {
        Ok(Box::new(customize(LinearScan::new(Config::default().with_options(options)), options)))
    })
}

/// The linear-scan allocator.
pub struct LinearScan {
    config: Config,
    hint_policy: Arc<dyn HintPolicy>,
    split_policy: Option<Arc<dyn SplitPolicy>>,
    pipeline: Pipeline,
    state: scan::ScanState,
}

impl LinearScan {
    /// Creates an allocator with the default policies.
    pub fn new(config: Config) -> Self {
        Self {
            hint_policy: Arc::new(CopyHints { chain_length: config.hint_chain }),
            split_policy: None,
            pipeline: Pipeline::new(config.to_spill_options()),
            state: scan::ScanState::default(),
            config,
        }
    }

    /// Replaces the hint policy. It is queried for each value's root interval: when the value is planned, or
    /// else at its first def.
    pub fn with_hint_policy(self, hint_policy: Arc<dyn HintPolicy>) -> Self {
        Self { hint_policy, ..self }
    }

    /// Overrides the target's split policy and `huge-size-for-split`. The policy is queried for a value's
    /// root interval when the scan first splits the value. If it refuses, the value leaves its register at
    /// the end of every block that is scanned from then on.
    pub fn with_split_policy(self, split_policy: Arc<dyn SplitPolicy>) -> Self {
        Self { split_policy: Some(split_policy), ..self }
    }

    /// Appends a pass that runs on each finished allocation.
    pub fn with_pass(mut self, pass: impl PostAllocationPass + 'static) -> Self {
        self.pipeline.add_pass(pass);
        self
    }
}

impl Default for LinearScan {
    fn default() -> Self {
        Self::new(Config::default())
    }
}

impl Allocator for LinearScan {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        let Self { config, hint_policy, split_policy, pipeline, state } = self;
        let default_rule = HugeRematRule { huge_size: config.huge_size_for_split };
        let split_policy = select_split_policy(split_policy.as_ref(), function.target(), &default_rule);
        pipeline.run(function, recorder, |assignment| {
            scan::scan_function(assignment, config, &**hint_policy, split_policy, state)
        })
    }
}
