//! The command line's timeout policy.
//!
//! A thread cannot be killed, and one that keeps spinning would distort all later time measurements. So the
//! watchdog creates the task's timeout marker in the journal and re-executes the process, which resumes the
//! run and reports that task as timed out. This requires Unix.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fs, io, process, thread};

use hashbrown::HashMap;

use crate::allocate::get_thread_index;
use crate::experiment::{AllocationTask, TaskResult, TimeoutPolicy};
use crate::host::get_host;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

struct RunningTask {
    start: Instant,
    time_limit: Duration,
    timeout_marker: PathBuf,
}

#[derive(Default)]
pub struct Watchdog {
    /// By thread index.
    running_tasks: Mutex<HashMap<usize, RunningTask>>,
}

impl TimeoutPolicy for Watchdog {
    fn run_task(&self, task: AllocationTask) -> TaskResult {
        let AllocationTask { pool, function, repeat_count, time_limit, timeout_marker } = task;
        let timeout_marker = timeout_marker.expect("the watchdog supervises only resumable runs");
        let thread_index = get_thread_index();
        self.lock_tasks()
            .insert(thread_index, RunningTask { start: Instant::now(), time_limit, timeout_marker });
        let result = pool.allocate_and_verify(function.function(), repeat_count, thread_index);
        self.lock_tasks().remove(&thread_index);
        result.map(Some)
    }
}

impl Watchdog {
    /// Calls `run` while another thread polls for tasks that exceed their time limit.
    pub fn supervise<T>(&self, run: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            // The sender is dropped when `run` returns, which ends the polling loop.
            let (_stop_sender, stop_receiver) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stop_receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if let Err(error) = self.restart_if_timed_out() {
                        eprintln!(
                            "error: cannot restart after a timeout: {error}; repeat the command to resume"
                        );
                        process::exit(2);
                    }
                }
            });
            run()
        })
    }

    fn lock_tasks(&self) -> MutexGuard<'_, HashMap<usize, RunningTask>> {
        self.running_tasks.lock().expect("no code panics while holding the lock")
    }

    fn restart_if_timed_out(&self) -> io::Result<()> {
        let tasks = self.lock_tasks();
        let timed_out = Vec::from_iter(tasks.values().filter(|task| task.start.elapsed() > task.time_limit));
        timed_out.iter().try_for_each(|task| fs::write(&task.timeout_marker, ""))?;
        if timed_out.is_empty() { Ok(()) } else { Err(restart_process()) }
    }
}

/// Returns only on failure.
fn restart_process() -> io::Error {
    let mut command = get_host().create_command();
    command.args(&get_host().arguments);
    cfg_select! {
        unix => std::os::unix::process::CommandExt::exec(&mut command),
        _ => io::ErrorKind::Unsupported.into(),
    }
}
