//! Runs an allocator in the current process, and classifies its failures.

use std::fmt;
use std::time::{Duration, Instant};

use alloc_core::{AllocError, Allocation, Allocator, Function, Recorder, check, cost, validate};
use serde::{Deserialize, Serialize};

use crate::Spec;
use crate::allocate::catch_panic;

/// The work limit of each case's lower bound, which keeps it about as fast as the rest of the trial.
const BOUND_WORK_LIMIT: u64 = 200_000;

/// The kind of a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FailureKind {
    /// The checker rejects the allocation.
    Wrong,
    Panic,
    Hang,
    Crash,
    /// A new allocator instance and a reused one give different allocations.
    Unstable,
    /// The allocator runs out of registers.
    Refusal,
    /// The allocator reports an error of its own, such as a Python exception.
    Error,
    Unsupported,
    /// The function fails validation, which is a bug in the generator or the input.
    Invalid,
    /// A correct allocation costs less than the lower bound, which is a bug in the bound.
    BelowBound,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Wrong => "wrong allocation",
            Self::Panic => "panic",
            Self::Hang => "hang",
            Self::Crash => "crash",
            Self::Unstable => "unstable result",
            Self::Refusal => "refusal",
            Self::Error => "allocator error",
            Self::Unsupported => "unsupported function",
            Self::Invalid => "invalid function",
            Self::BelowBound => "invalid lower bound",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{kind}:  {message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The function with its incorrect allocation, in the text format.
    pub listing: Option<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), listing: None }
    }

    /// Computes a key that failures with the same cause are likely to share.
    pub fn compute_signature(&self) -> (FailureKind, String) {
        let key = match self.kind {
            FailureKind::Panic => self.message.split(": ").next().unwrap_or_default().into(),
            FailureKind::Refusal => String::new(),
            // The last line of a traceback starts with the type of the exception.
            FailureKind::Error => {
                self.message.lines().last().and_then(|line| line.split(':').next()).unwrap_or_default().into()
            }
            _ => {
                self.message.split(' ').filter(|word| word.chars().all(char::is_alphabetic)).take(5).collect()
            }
        };
        (self.kind, key)
    }
}

/// The score and the allocation time of a checked allocation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub score: cost::Score,
    pub time: Duration,
}

fn catch_as_failure<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_panic(|| Ok(work())).unwrap_or_else(|panic| Err(Failure::new(FailureKind::Panic, panic.message)))
}

/// Allocates each function with a new allocator instance, and again with one that has allocated all preceding
/// functions. Returns the failures with the indices of their functions.
pub(super) fn test_functions(spec: &Spec, functions: &[Function]) -> Vec<(usize, Failure)> {
    let mut reused_allocator = None;
    let mut test_one = |function: &Function| {
        validate(function).map_err(|error| Failure::new(FailureKind::Invalid, error))?;
        let first = allocate(&mut *spec.instantiate(), function)?;
        check_allocation(function, &first)?;
        check_lower_bound(function, &first)?;
        // An instance that panics or fails is not reused.
        let mut allocator = reused_allocator.take().unwrap_or_else(|| spec.instantiate());
        let second = allocate(&mut *allocator, function)?;
        reused_allocator = Some(allocator);
        if first == second {
            return Ok(());
        }
        Err(Failure::new(
            FailureKind::Unstable,
            "a second run, with the buffers of earlier functions, gives another allocation",
        ))
    };
    let failures = functions.iter().map(|function| catch_as_failure(|| test_one(function)).err());
    failures.enumerate().filter_map(|(index, failure)| Some((index, failure?))).collect()
}

pub(super) fn measure_function(spec: &Spec, function: &Function) -> Result<Measurement, Failure> {
    catch_as_failure(|| {
        let (mut allocator, start) = (spec.instantiate(), Instant::now());
        let allocation = allocate(&mut *allocator, function)?;
        let time = start.elapsed();
        check_allocation(function, &allocation)?;
        Ok(Measurement { score: cost::score(function, &allocation), time })
    })
}

fn allocate(allocator: &mut dyn Allocator, function: &Function) -> Result<Allocation, Failure> {
    allocator.allocate(function, &mut Recorder::default()).map_err(|error| match &error {
        AllocError::Unsupported(cause) => Failure::new(FailureKind::Unsupported, cause),
        AllocError::Failed(cause) => Failure::new(FailureKind::Error, cause),
        AllocError::OutOfRegisters { inst, .. } => {
            Failure::new(FailureKind::Refusal, format!("at {inst}: {error}"))
        }
    })
}

fn check_lower_bound(function: &Function, allocation: &Allocation) -> Result<(), Failure> {
    let cost = cost::score(function, allocation).cost();
    let bound = alloc_ilp::compute_lower_bound(function, BOUND_WORK_LIMIT).cost;
    if bound <= cost {
        return Ok(());
    }
    Err(Failure {
        listing: Some(workloads::text::format_function(function, Some(allocation))),
        ..Failure::new(
            FailureKind::BelowBound,
            format!("the allocation costs {cost}, but the lower bound is {bound}"),
        )
    })
}

fn check_allocation(function: &Function, allocation: &Allocation) -> Result<(), Failure> {
    check(function, allocation).map_err(|error| Failure {
        // Formatting panics if the allocation refers to registers that do not exist.
        listing: catch_as_failure(|| Ok(workloads::text::format_function(function, Some(allocation)))).ok(),
        ..Failure::new(
            FailureKind::Wrong,
            error.inst.map_or(error.to_string(), |inst| format!("at {inst}: {error}")),
        )
    })
}
