//! The result of one allocator on one function.

use alloc_core::cost::{CostBreakdown, Score, estimate_size};
use alloc_core::{Function, Recorder};

/// The outcome of an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// Allocated, and accepted by the checker.
    Ok,
    /// Allocated by LLVM and scored, but not checked, because the allocation could not be recovered.
    External,
    /// The allocator cannot express the function's constraints.
    Unsupported,
    /// The function is malformed, the allocator returned an error, or the checker rejected the allocation.
    #[default]
    Failed,
    /// The allocator, or the code that loads, checks or scores the function, panicked.
    Panic,
    /// The allocation exceeded the experiment's timeout.
    Timeout,
}

impl Status {
    pub(super) const ALL: [Self; 6] =
        [Self::Ok, Self::External, Self::Unsupported, Self::Failed, Self::Panic, Self::Timeout];

    /// The value in the `status` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::External => "external",
            Self::Unsupported => "unsupported",
            Self::Failed => "failed",
            Self::Panic => "panic",
            Self::Timeout => "timeout",
        }
    }

    /// Whether a row with this status has a score and a cost.
    pub fn is_scored(self) -> bool {
        matches!(self, Self::Ok | Self::External)
    }

    /// Whether the status is `Failed`, `Panic` or `Timeout`.
    pub fn is_failure(self) -> bool {
        !self.is_scored() && self != Self::Unsupported
    }
}

/// How LLVM's code generator reached one of its own allocators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompileMode {
    /// From IR or source in one process, as in a direct build.
    Uninterrupted,
    /// From bare MIR, which lacks some of the state that the allocators depend on.
    Restarted,
}

impl CompileMode {
    pub(super) const ALL: [Self; 2] = [Self::Uninterrupted, Self::Restarted];

    /// The value in the `llvm_compile` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uninterrupted => "uninterrupted",
            Self::Restarted => "restarted",
        }
    }
}

/// One function under one allocator: a line of `results.csv`. The fields are named after its columns.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Row {
    /// The program, directory or generator family that the function belongs to.
    pub workload: String,
    /// The function's symbol name.
    pub function: String,
    /// The target's name.
    pub target: String,
    /// The allocator's spec, including swept options.
    pub allocator: String,
    /// The outcome.
    pub status: Status,
    /// The instruction count before allocation.
    pub instrs: u64,
    /// The inserted code and its cost. Zero unless [`Status::is_scored`].
    pub score: Score,
    /// The estimated cost of one call. Zero unless [`Status::is_scored`].
    pub cost: f64,
    /// The allocation time in nanoseconds, if it was measured.
    pub alloc_ns: Option<u64>,
    /// The counters and phase times, built-in and custom, if an allocator other than LLVM's succeeded.
    pub recorder: Option<Recorder>,
    /// The function's source, as an INPUT argument.
    pub input: String,
    /// The number of registers per bank, if it was limited.
    pub regs: Option<u32>,
    /// The swept settings that change the input, as `name=value,name=value`.
    pub variant: String,
    /// The allocator's spec without the swept options.
    pub series: String,
    /// The swept options of the allocator, in the format of `variant`.
    pub swept: String,
    /// The reason that the function failed, is unsupported, or is not checked.
    pub message: String,
    /// The major version of the LLVM that the function is from.
    pub llvm_release: Option<u32>,
    /// Set if LLVM allocated the function.
    pub llvm_compile: Option<CompileMode>,
    /// A lower bound on the cost of any checked allocation of the function, if the experiment computes it.
    pub lower_bound: Option<f64>,
    /// The attribution of `lower_bound` to categories. Unlike their sum, its parts are not bounds.
    pub lower_bound_costs: CostBreakdown<f64>,
    /// The number of calls in the input's profile, if it has one.
    pub entry_count: Option<u64>,
    /// Whether other modules may define the function too, so that the linker keeps only one definition.
    pub weak_linkage: bool,
    /// The estimated instruction count after allocation, if [`Status::is_scored`].
    pub estimated_size: Option<u64>,
}

impl Row {
    /// Iterates over the name and value of each swept setting, of the input and then of the allocator.
    pub fn iter_swept_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variant.split(',').chain(self.swept.split(',')).filter_map(|setting| setting.split_once('='))
    }

    pub(crate) fn set_failure(&mut self, status: Status, message: impl Into<String>) {
        assert!(!status.is_scored(), "status `{}` requires a score", status.name());
        (self.status, self.message) = (status, message.into());
    }

    pub(crate) fn set_score(
        &mut self,
        status: Status,
        function: &Function,
        score: Score,
        alloc_ns: Option<u64>,
    ) {
        assert!(status.is_scored(), "status `{}` has no score", status.name());
        (self.status, self.score, self.cost, self.alloc_ns) = (status, score, score.cost(), alloc_ns);
        self.estimated_size = Some(estimate_size(function, &score));
    }
}
