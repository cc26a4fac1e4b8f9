//! Runs allocators in a worker process, which is replaced after a hang or a crash.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use alloc_core::Function;
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use workloads::text;

use super::worker::{RESPONSE_PREFIX, Request};
use super::{CaseConfig, Failure, FailureKind, Measurement};
use crate::Spec;
use crate::host::get_host;

/// The failures among a list of functions, each with the function's index.
type Failures = Vec<(usize, Failure)>;

/// The client of a worker process, which starts on the first request.
pub struct Sandbox {
    worker: Option<Worker>,
    /// The timeout of one request.
    pub timeout: Duration,
    /// Whether the worker inherits `RUST_BACKTRACE`. Reducing a panic would print hundreds of backtraces.
    pub shows_backtraces: bool,
}

impl Sandbox {
    pub fn new(timeout: Duration) -> Self {
        Self { worker: None, timeout, shows_backtraces: false }
    }

    /// Tests the cases `numbers`. The inner error is a hang or a crash in an unknown case of the batch.
    pub(super) fn test_batch(
        &mut self,
        spec: &Spec,
        config: &CaseConfig,
        case_numbers: Range<u64>,
    ) -> Result<Result<Failures, Failure>> {
        self.send_request(&Request::Batch { spec: spec.to_string(), config: config.clone(), case_numbers })
    }

    /// Allocates `functions` in order with one allocator instance, and returns the first failure.
    pub fn test(&mut self, spec: &Spec, functions: &[Function]) -> Result<Option<Failure>> {
        let mut file = text::Writer::new();
        functions.iter().for_each(|function| file.write_function(function, None));
        Ok(
            match self
                .send_request::<Failures>(&Request::Test { spec: spec.to_string(), file: file.finish() })?
            {
                Ok(failures) => failures.into_iter().next().map(|(_, failure)| failure),
                Err(failure) => Some(failure),
            },
        )
    }

    /// Returns the cost and the allocation time of `function`.
    pub fn measure(&mut self, spec: &Spec, function: &Function) -> Result<Result<Measurement, Failure>> {
        Ok(self
            .send_request(&Request::Measure { spec: spec.to_string(), file: text::write(function, None) })?
            .flatten())
    }

    fn send_request<T: DeserializeOwned>(&mut self, request: &Request) -> Result<Result<T, Failure>> {
        let mut worker = self.worker.take().map_or_else(|| Worker::start(self.shows_backtraces), Ok)?;
        // A write error means that the worker has exited, which the read below reports.
        worker.requests.write_all((serde_json::to_string(request)? + "\n").as_bytes()).ok();
        match worker.responses.recv_timeout(self.timeout) {
            Ok(response) => {
                self.worker = Some(worker);
                Ok(Ok(serde_json::from_str(&response)?))
            }
            Err(RecvTimeoutError::Timeout) => {
                Ok(Err(Failure::new(FailureKind::Hang, format!("no response within {:?}", self.timeout))))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let status = worker.process.wait()?;
                ensure!(status.code() != Some(2), "the worker process exited with an error");
                Ok(Err(Failure::new(FailureKind::Crash, format!("the process ended with {status}"))))
            }
        }
    }
}

struct Worker {
    process: Child,
    requests: ChildStdin,
    responses: Receiver<String>,
}

impl Worker {
    /// Re-executes the current program, so that the worker has the same registered allocators.
    fn start(shows_backtraces: bool) -> Result<Self> {
        let mut command = get_host().create_command();
        command.args(["fuzz", "--worker"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        if !shows_backtraces {
            command.env("RUST_BACKTRACE", "0");
        }
        let mut process = command.spawn().context("cannot start a worker process")?;
        let (requests, output) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
        let (sender, responses) = mpsc::channel();
        std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                match line.split_once(RESPONSE_PREFIX) {
                    Some((_, response)) => _ = sender.send(response.to_owned()),
                    None => eprintln!("{line}"),
                }
            }
        });
        // The first response signals readiness, so that startup time does not count towards a timeout.
        let worker = Self { process, requests, responses };
        worker.responses.recv().ok().context("the worker process exited during startup")?;
        Ok(worker)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
