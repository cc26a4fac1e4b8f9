//! The worker process. It reads one JSON request per line, and writes one response line for each.

use std::io::stdin;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::mpsc;

use alloc_core::Function;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::to_string;
use workloads::text;

use super::{CaseConfig, CaseGenerator, trial};
use crate::Workbench;

/// Distinguishes a response from an allocator's own output.
pub(super) const RESPONSE_PREFIX: &str = "\u{1}answer ";

#[cfg(unix)]
const MAX_MEMORY: u64 = 4 << 30;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Tests generated cases. The response lists the failures with their indices in the batch.
    Batch { spec: String, config: CaseConfig, case_numbers: Range<u64> },
    /// Tests the functions of `file`. The response is as for `Batch`.
    Test { spec: String, file: String },
    /// Measures the one function of `file`. The response is its measurement or its failure.
    Measure { spec: String, file: String },
}

/// Handles requests until standard input is closed.
pub fn serve(workbench: &Workbench) -> Result<ExitCode> {
    // A looping allocator often exhausts memory too. An existing lower limit makes this call fail, and
    // remains.
    #[cfg(unix)]
    rlimit::Resource::DATA.set(MAX_MEMORY, MAX_MEMORY).ok();
    let (sender, requests) = mpsc::channel();
    // A worker must not outlive its parent, even while an allocator hangs.
    std::thread::spawn(move || {
        stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)).ok();
        std::process::exit(0);
    });
    let mut worker = Worker { workbench, cases: None, batch: (0..0, Vec::new()) };
    println!("{RESPONSE_PREFIX}ready");
    for request in requests {
        let response = worker.handle_request(serde_json::from_str(&request)?)?;
        println!("{RESPONSE_PREFIX}{response}");
    }
    Ok(ExitCode::SUCCESS)
}

struct Worker<'a> {
    workbench: &'a Workbench,
    cases: Option<CaseGenerator>,
    /// The most recent batch, cached because each allocator is tested on it in turn.
    batch: (Range<u64>, Vec<Function>),
}

impl Worker<'_> {
    fn handle_request(&mut self, request: Request) -> Result<String> {
        Ok(match request {
            Request::Batch { spec, config, case_numbers } => {
                let spec = self.workbench.parse_spec(&spec)?;
                to_string(&trial::test_functions(&spec, self.get_batch(config, case_numbers)?))?
            }
            Request::Test { spec, file } => to_string(&trial::test_functions(
                &self.workbench.parse_spec(&spec)?,
                &parse_functions(&file)?,
            ))?,
            Request::Measure { spec, file } => to_string(&trial::measure_function(
                &self.workbench.parse_spec(&spec)?,
                &parse_functions(&file)?[0],
            ))?,
        })
    }

    fn get_batch(&mut self, config: CaseConfig, case_numbers: Range<u64>) -> Result<&[Function]> {
        let previous = self.cases.take().filter(|cases| cases.config == config);
        let is_cached = previous.is_some() && self.batch.0 == case_numbers;
        let cases = self.cases.insert(previous.map_or_else(|| CaseGenerator::new(config), Ok)?);
        if !is_cached {
            self.batch = (case_numbers.clone(), cases.generate_functions(case_numbers)?);
        }
        Ok(&self.batch.1)
    }
}

fn parse_functions(file: &str) -> Result<Vec<Function>> {
    Ok(text::parse(file, text::Context::default())?.into_iter().map(|entry| entry.function).collect())
}
