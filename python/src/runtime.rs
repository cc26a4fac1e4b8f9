//! Running Rust code from Python: errors, the GIL and signals.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::panic;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use ralab::{Cancellation, STACK_BYTES};

const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);

pyo3::create_exception!(
    ralab,
    Error,
    PyException,
    "An error, with the message that the command line prints."
);

/// Returns an `Error` with the message of `error` and its causes.
pub fn convert_error(error: impl Display) -> PyErr {
    Error::new_err(format!("{error:#}"))
}

/// Runs `task` on a new thread, while this one releases the GIL and polls for signals. If a signal handler raises
/// an exception, as that of Ctrl-C does, the task is cancelled and the exception is returned without waiting.
pub fn run_interruptibly<T: Send + 'static>(
    py: Python,
    task: impl FnOnce(Cancellation) -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    let cancellation = Cancellation::default();
    let (sender, receiver) = mpsc::channel();
    let task_cancellation = cancellation.clone();
    let run_task = move || _ = sender.send(task(task_cancellation));
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(run_task)?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL_INTERVAL) {
                Ok(result) => return result.map_err(convert_error),
                Err(RecvTimeoutError::Timeout) => {
                    Python::attach(|py| py.check_signals()).inspect_err(|_| cancellation.cancel())?;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    panic::resume_unwind(
                        worker.join().expect_err("the task sends a result unless it panics"),
                    );
                }
            }
        }
    })
}

/// Returns a static copy of `text`. Each distinct text is leaked once.
pub fn intern_text(text: &str) -> &'static str {
    static TEXTS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut texts = TEXTS.lock().expect("no code panics while holding the lock");
    let interned = texts.get(text).copied().unwrap_or_else(|| String::from(text).leak());
    texts.insert(interned);
    interned
}

/// Formats `error` as Python does for an uncaught exception.
pub fn format_traceback(py: Python, error: &PyErr) -> String {
    let traceback = error.traceback(py).and_then(|traceback| traceback.format().ok());
    format!("{}{error}", traceback.unwrap_or_default())
}
