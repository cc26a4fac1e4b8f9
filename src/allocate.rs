//! Allocates one function and checks the result. Errors and panics become [`Failure`] values.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use alloc_core::{AllocError, Allocation, Allocator, Function, InstId, Phase, Recorder};
use ralab_llvm::toolchain::Unsupported;

use crate::Spec;
use crate::results::Status;

/// An allocation with its statistics.
pub struct TimedAllocation {
    pub allocation: Allocation,
    pub recorder: Recorder,
    /// The time in [`Allocator::allocate`], excluding [`Phase::Convert`].
    pub time: Duration,
}

/// The reason that a function has no verified allocation.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    /// The instruction that `message` refers to, if any.
    pub inst: Option<InstId>,
    pub message: String,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let status = if error.is::<Unsupported>() { Status::Unsupported } else { Status::Failed };
        Self { status, inst: None, message: format!("{error:#}") }
    }
}

/// One cached allocator instance per thread of the current thread pool, so that buffers are reused.
pub struct AllocatorPool {
    pub spec: Spec,
    /// A slot is `None` before its first use and while its instance runs.
    slots: Box<[Mutex<CachedInstance>]>,
}

type CachedInstance = Option<Box<dyn Allocator>>;

/// The index of the calling thread in its pool, or 0 outside a pool.
pub fn get_thread_index() -> usize {
    rayon::current_thread_index().unwrap_or(0)
}

impl AllocatorPool {
    pub fn new(spec: Spec) -> Self {
        // Outside a pool, rayon would start its global pool to count it, and a drop-in compiler needs none.
        let thread_count = match rayon::current_thread_index() {
            Some(_) => rayon::current_num_threads(),
            None => std::thread::available_parallelism().map_or(1, usize::from),
        };
        Self { spec, slots: (0..thread_count).map(|_| Mutex::default()).collect() }
    }

    /// Allocates `function` `repeat_count` times with the instance of thread `thread_index`, and returns
    /// the fastest allocation if the checker accepts it.
    pub fn allocate_and_verify(
        &self,
        function: &Function,
        repeat_count: u32,
        thread_index: usize,
    ) -> Result<TimedAllocation, Failure> {
        assert!(repeat_count > 0, "repeat_count is 0");
        let slot = &self.slots[thread_index % self.slots.len()];
        let lock_slot = || slot.lock().expect("no code panics while holding the slot lock");
        catch_panic(|| {
            // An instance that panics is not returned to its slot: its buffers may be inconsistent.
            let mut allocator = lock_slot().take().unwrap_or_else(|| self.spec.instantiate());
            let results = (0..repeat_count).map(|_| allocate_timed(&mut *allocator, function));
            // An error has the key `None`, so one failed repetition fails the function.
            let fastest = results.min_by_key(|result| result.as_ref().ok().map(|timed| timed.time));
            *lock_slot() = Some(allocator);

            let timed = fastest.expect("repeat_count is positive")?;
            alloc_core::check(function, &timed.allocation).map_err(|error| Failure {
                status: Status::Failed,
                inst: error.inst,
                message: format!("the checker rejects the allocation: {error}"),
            })?;
            Ok(timed)
        })
    }
}

impl Spec {
    /// Allocates the valid `function` with a new instance, and returns the allocation if the checker accepts it.
    pub fn allocate_and_verify(&self, function: &Function) -> anyhow::Result<Allocation> {
        let pool = AllocatorPool { spec: self.clone(), slots: [Mutex::default()].into() };
        match pool.allocate_and_verify(function, 1, 0) {
            Ok(timed) => Ok(timed.allocation),
            Err(failure) => anyhow::bail!("{self}: in {}: {}", function.name, failure.message),
        }
    }
}

fn allocate_timed(allocator: &mut dyn Allocator, function: &Function) -> Result<TimedAllocation, Failure> {
    let mut recorder = Recorder::default();
    let start = Instant::now();
    let result = allocator.allocate(function, &mut recorder);
    let elapsed = start.elapsed();
    // The allocator may return with a phase still running.
    recorder.enter_phase(None);
    let time = elapsed.saturating_sub(recorder.time(Phase::Convert));
    let allocation = result.map_err(|error| {
        let (status, inst) = match error {
            AllocError::OutOfRegisters { inst, .. } => (Status::Failed, Some(inst)),
            AllocError::Unsupported(_) => (Status::Unsupported, None),
            AllocError::Failed(_) => (Status::Failed, None),
        };
        Failure { status, inst, message: error.to_string() }
    })?;
    Ok(TimedAllocation { allocation, recorder, time })
}

/// Converts a panic in `task` into a failure with the panic's location and message. The panic is printed
/// only if `RUST_BACKTRACE` is set. Panics elsewhere still reach the previously installed hook.
pub fn catch_panic<T>(task: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    thread_local! {
        /// `Some` inside `catch_panic`, where the hook stores the panic message in it.
        static MESSAGE: Cell<Option<String>> = const { Cell::new(None) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        let backtrace_enabled = std::env::var_os("RUST_BACKTRACE").is_some_and(|level| level != "0");
        panic::set_hook(Box::new(move |info| {
            let is_caught = MESSAGE.take().is_some();
            if !is_caught || backtrace_enabled {
                previous_hook(info);
            }
            MESSAGE.set(is_caught.then(|| info.to_string().replace('\n', " ")));
        }));
    });
    let outer_message = MESSAGE.replace(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(task));
    let message = MESSAGE.replace(outer_message).unwrap_or_default();
    result.unwrap_or(Err(Failure { status: Status::Panic, inst: None, message }))
}
