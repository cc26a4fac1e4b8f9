//! Time limits on allocations.
//!
//! A thread cannot be killed, so an allocation that exceeds its limit can only be abandoned. The library
//! runs each allocation on a helper thread, and stops waiting for it at the limit ([`AbandonThread`]). The
//! abandoned thread keeps its memory, and its core if it spins, until the allocator returns or the process
//! exits. The command line has another [`TimeoutPolicy`], which restarts the process.

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::Context;

use super::cancellation::Cancellation;
use crate::allocate::{AllocatorPool, Failure, TimedAllocation, get_thread_index};
use crate::input::LoadedFunction;
use crate::threads::STACK_BYTES;

/// One function to allocate and check with one allocator.
pub struct AllocationTask<'a> {
    pub pool: &'a Arc<AllocatorPool>,
    pub function: &'a LoadedFunction<'a>,
    pub repeat_count: u32,
    /// The limit for all repetitions and the check together.
    pub time_limit: Duration,
    /// In a resumable run, the file whose existence makes the next run report this task as timed out.
    pub timeout_marker: Option<PathBuf>,
}

/// A verified allocation, `None` after a timeout, or another failure.
pub type TaskResult = Result<Option<TimedAllocation>, Failure>;

/// Runs allocation tasks and enforces their time limits.
pub trait TimeoutPolicy: Sync {
    fn run_task(&self, task: AllocationTask) -> TaskResult;
}

type Closure = Box<dyn FnOnce() + Send>;

/// Runs each task on a helper thread, and abandons that thread if the task times out.
pub struct AbandonThread {
    cancellation: Cancellation,
    /// The queues of the idle helper threads. A thread exits when its queue is dropped.
    idle_threads: Mutex<Vec<Sender<Closure>>>,
}

impl AbandonThread {
    /// After `cancellation` is set, every task fails without running.
    pub fn new(cancellation: &Cancellation) -> Self {
        Self { cancellation: cancellation.clone(), idle_threads: Mutex::default() }
    }
}

impl TimeoutPolicy for AbandonThread {
    fn run_task(&self, task: AllocationTask) -> TaskResult {
        self.cancellation.ensure_not_cancelled()?;
        let lock_idle_threads = || self.idle_threads.lock().expect("no code panics while holding the lock");
        let idle_thread = lock_idle_threads().pop();
        let queue = idle_thread.map_or_else(spawn_helper_thread, Ok)?;

        // The helper thread may outlive the run, so it must own everything that it uses.
        let (pool, function) = (Arc::clone(task.pool), task.function.to_shared_function());
        let (repeat_count, thread_index) = (task.repeat_count, get_thread_index());
        let (result_sender, result_receiver) = mpsc::channel();
        let allocate =
            move || _ = result_sender.send(pool.allocate_and_verify(&function, repeat_count, thread_index));
        queue.send(Box::new(allocate)).expect("an idle helper thread waits on its queue");

        let Ok(result) = result_receiver.recv_timeout(task.time_limit) else { return Ok(None) };
        lock_idle_threads().push(queue);
        result.map(Some)
    }
}

fn spawn_helper_thread() -> anyhow::Result<Sender<Closure>> {
    let (sender, receiver) = mpsc::channel::<Closure>();
    let builder = thread::Builder::new().name("ralab-allocator".into()).stack_size(STACK_BYTES);
    builder
        .spawn(move || receiver.into_iter().for_each(|closure| closure()))
        .context("cannot spawn a thread for the allocator")?;
    Ok(sender)
}
