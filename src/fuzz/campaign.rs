//! A fuzzing campaign: runs batches of cases in parallel until a case, time or failure limit is reached.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hashbrown::HashMap;
use indicatif::ProgressBar;

use super::cases::BATCH_SIZE;
use super::{CaseConfig, Failure, FailureKind, LlcRunner, Sandbox, TestedAllocator};
use crate::Spec;

/// The configuration of a campaign.
pub struct Campaign<'a> {
    pub config: &'a CaseConfig,
    pub allocators: &'a [TestedAllocator],
    /// Runs LLVM's allocators.
    pub llc: &'a LlcRunner<'a>,
    /// Whether options that `allocators` leave unset get random values.
    pub vary_options: bool,
    /// Whether an unsupported function is counted instead of being a failure.
    pub allow_unsupported: bool,
    /// The number of cases for each allocator.
    pub max_cases: u64,
    /// No batch starts after this time.
    pub time_limit: Duration,
    /// The timeout of one batch.
    pub timeout: Duration,
    /// The campaign ends after this many failures with distinct signatures.
    pub max_findings: usize,
}

/// A failed case.
pub struct Finding {
    pub allocator: TestedAllocator,
    /// The cases of the batch up to and including the failed one. Earlier ones can affect the allocator's
    /// buffers.
    pub case_numbers: Range<u64>,
    pub failure: Failure,
}

/// The case counts of one allocator.
#[derive(Clone, Copy, Default)]
pub struct CaseCounts {
    pub cases: u64,
    pub failed: u64,
    pub unsupported: u64,
}

#[derive(Default)]
struct Progress {
    counts: Vec<CaseCounts>,
    /// The earliest case for each allocator and signature.
    findings: HashMap<(usize, (FailureKind, String)), Finding>,
}

impl Campaign<'_> {
    /// Returns the counts of each allocator and the distinct findings, earliest first. If `jobs` is 0, there
    /// is one worker per core.
    pub fn run(&self, jobs: usize, bar: &ProgressBar) -> Result<(Vec<CaseCounts>, Vec<Finding>)> {
        let progress = Mutex::new(Progress {
            counts: vec![CaseCounts::default(); self.allocators.len()],
            ..Progress::default()
        });
        let (next_batch, start) = (AtomicU64::new(0), Instant::now());
        let work = || -> Result<()> {
            let mut sandbox = Sandbox::new(self.timeout);
            while start.elapsed() < self.time_limit
                && progress.lock().unwrap().findings.len() < self.max_findings
            {
                let first = next_batch.fetch_add(1, Ordering::Relaxed) * BATCH_SIZE;
                if first >= self.max_cases {
                    break;
                }
                let case_numbers = first..self.max_cases.min(first + BATCH_SIZE);
                self.run_batch(&mut sandbox, &case_numbers, &progress)?;
                bar.inc(case_numbers.end - first);
            }
            Ok(())
        };
        rayon::ThreadPoolBuilder::new()
            .num_threads(jobs)
            .build()?
            .broadcast(|_| work())
            .into_iter()
            .collect::<Result<()>>()?;

        let Progress { counts, findings } = progress.into_inner().unwrap();
        let mut findings: Vec<_> = findings.into_iter().collect();
        findings.sort_by_key(|((allocator, _), finding)| (finding.case_numbers.end, *allocator));
        Ok((counts, findings.into_iter().map(|(_, finding)| finding).take(self.max_findings).collect()))
    }

    fn run_batch(
        &self,
        sandbox: &mut Sandbox,
        case_numbers: &Range<u64>,
        progress: &Mutex<Progress>,
    ) -> Result<()> {
        let (batch, case_count) = (case_numbers.start / BATCH_SIZE, case_numbers.end - case_numbers.start);
        let mut mir = None;
        for (allocator, tested) in self.allocators.iter().enumerate() {
            let tested = match tested {
                _ if !self.vary_options => tested.clone(),
                TestedAllocator::Native(spec) => {
                    TestedAllocator::Native(self.config.randomize_options(spec, batch))
                }
                TestedAllocator::Llvm(peer) => {
                    TestedAllocator::Llvm(self.config.randomize_llvm_options(peer, batch))
                }
            };
            let (count, failures) = match &tested {
                TestedAllocator::Native(spec) => {
                    match sandbox.test_batch(spec, self.config, case_numbers.clone())? {
                        Ok(failures) => (case_count, failures),
                        Err(_) => self.find_fatal_case(sandbox, spec, case_numbers)?,
                    }
                }
                TestedAllocator::Llvm(peer) => {
                    let compiled = mir.take().map_or_else(|| self.compile_cases(case_numbers.clone()), Ok)?;
                    (case_count, self.llc.test_module(peer, mir.insert(compiled))?)
                }
            };
            let Progress { counts, findings } = &mut *progress.lock().unwrap();
            counts[allocator].cases += count;
            for (index, failure) in failures {
                if self.allow_unsupported && failure.kind == FailureKind::Unsupported {
                    counts[allocator].unsupported += 1;
                    continue;
                }
                counts[allocator].failed += 1;
                let key = (allocator, failure.compute_signature());
                let case_numbers = case_numbers.start..case_numbers.start + index as u64 + 1;
                if findings.get(&key).is_none_or(|previous| previous.case_numbers.end > case_numbers.end) {
                    findings.insert(key, Finding { allocator: tested.clone(), case_numbers, failure });
                }
            }
        }
        Ok(())
    }

    /// The MIR of the cases `case_numbers` of one batch, for LLVM's allocators.
    pub fn compile_cases(&self, case_numbers: Range<u64>) -> Result<String> {
        let (machine, ir) = self.config.generate_ir(case_numbers.clone())?;
        self.llc.compile_ir(machine, &ir).with_context(|| format!("in cases {case_numbers:?} for {machine}"))
    }

    /// Runs increasing prefixes of a batch that hung or crashed, to find the case that causes it. Returns the
    /// number of cases that ran, and their failures.
    fn find_fatal_case(
        &self,
        sandbox: &mut Sandbox,
        spec: &Spec,
        case_numbers: &Range<u64>,
    ) -> Result<(u64, Vec<(usize, Failure)>)> {
        let mut failures = Vec::new();
        for (index, last) in case_numbers.clone().enumerate() {
            match sandbox.test_batch(spec, self.config, case_numbers.start..last + 1)? {
                Ok(prefix_failures) => failures = prefix_failures,
                Err(failure) => {
                    failures.push((index, failure));
                    return Ok((index as u64 + 1, failures));
                }
            }
        }
        Ok((case_numbers.end - case_numbers.start, failures))
    }
}
