//! Reduction of MIR, for the symptoms that involve one of LLVM's allocators.

use std::path::Path;

use alloc_core::cost::Score;
use anyhow::Result;
use ralab_llvm::mir::{Module, StandaloneFunction};

use super::allocator::TestedAllocator;
use super::llc::LlcRunner;
use super::reproducer::{format_replay_command, reserve_path};
use super::sandbox::Sandbox;
use super::symptom::Observation;
use super::trial::{Failure, FailureKind};
use crate::peers::llvm::LlvmPeer;

/// A function on which one of LLVM's allocators fails.
pub struct MirReproducer {
    pub peer: LlvmPeer,
    pub function: StandaloneFunction,
    pub failure: Failure,
}

/// Returns `function` as a MIR file that starts with the comment `comment`.
pub fn format_mir_file(comment: &str, function: &StandaloneFunction) -> String {
    comment.lines().map(|line| format!("# {line}\n")).chain([function.to_string()]).collect()
}

/// Reduces `function`, accepting each candidate for which `observe` returns a new observation.
fn reduce_observed<T>(
    function: StandaloneFunction,
    first: T,
    mut observe: impl FnMut(&str, &T) -> Result<Option<T>>,
) -> Result<(StandaloneFunction, T)> {
    let mut latest = Ok(first);
    let reduced = function.reduce(|candidate| {
        let observation = latest.as_ref().ok().and_then(|previous| observe(candidate, previous).transpose());
        observation.is_some_and(|observation| {
            latest = observation;
            latest.is_ok()
        })
    });
    Ok((reduced, latest?))
}

impl MirReproducer {
    /// Returns `Some` if `peer` fails on `function`.
    pub fn find(runner: &LlcRunner, peer: &LlvmPeer, function: StandaloneFunction) -> Result<Option<Self>> {
        let failure = runner.test_module(peer, &function.to_string())?.pop();
        Ok(failure.map(|(_, failure)| Self { peer: peer.clone(), function, failure }))
    }

    /// Removes options, and reduces the function. The kind of the failure is preserved.
    pub fn reduce(self, runner: &LlcRunner) -> Result<Self> {
        let Self { mut peer, function, mut failure } = self;
        let observe = |peer: &LlvmPeer, text: &str, previous: &Failure| {
            let failure = runner.test_module(peer, text)?.pop().map(|(_, failure)| failure);
            let is_same = |failure: &Failure| match failure.kind {
                FailureKind::Crash => failure.compute_signature() == previous.compute_signature(),
                kind => kind == previous.kind,
            };
            anyhow::Ok(failure.filter(is_same))
        };
        for removed in peer.options().to_vec() {
            let simpler = peer
                .with_options(peer.options().iter().filter(|&option| *option != removed).cloned().collect());
            if let Some(observed) = observe(&simpler, &function.to_string(), &failure)? {
                (peer, failure) = (simpler, observed);
            }
        }
        let (function, failure) =
            reduce_observed(function, failure, |text, previous| observe(&peer, text, previous))?;
        Ok(Self { peer, function, failure })
    }

    /// Saves the reproducer in `directory` without overwriting a different one, and prints it.
    pub fn save_new(&self, directory: &Path, name: &str) -> Result<()> {
        self.save(&reserve_path(directory, name, "mir", |path| self.format_file(path))?)
    }

    /// Saves the reproducer at `path`, and prints it.
    pub fn save(&self, path: &Path) -> Result<()> {
        ralab_llvm::files::write_whole(path, self.format_file(path)?)?;
        println!("{}: {}\n{}", self.peer, self.failure, self.function);
        println!("Saved. Replay with: {}\n", format_replay_command(&self.peer, path)?);
        Ok(())
    }

    fn format_file(&self, path: &Path) -> Result<String> {
        let comment = format!("{}\nReplay: {}", self.failure, format_replay_command(&self.peer, path)?);
        Ok(format_mir_file(&comment, &self.function))
    }
}

/// The symptom that the first allocator's cost exceeds `ratio` times the second's.
pub struct MirCostRatio<'a> {
    pub allocators: [&'a TestedAllocator; 2],
    pub ratio: f64,
    pub runner: &'a LlcRunner<'a>,
    pub sandbox: Sandbox,
}

impl MirCostRatio<'_> {
    /// Tests whether the one function of the MIR file `text` has the symptom.
    pub fn observe(&mut self, text: &str) -> Result<Option<Observation>> {
        let module = Module::parse(text)?;
        let [tested, baseline] = self.allocators;
        let Some(actual) = self.compute_score(tested, &module)?.filter(|score| score.cost() > 0.0) else {
            return Ok(None);
        };
        let reference = self.compute_score(baseline, &module)?;
        Ok(reference.and_then(|reference| {
            Observation::compare_costs((tested, actual), (baseline, reference), self.ratio)
        }))
    }

    /// Reduces `function`, of which `first` is the observation.
    pub fn reduce(
        &mut self,
        function: StandaloneFunction,
        first: Observation,
    ) -> Result<(StandaloneFunction, Observation)> {
        let is_equivalent = first.create_equivalence_test();
        reduce_observed(function, first, |text, _| Ok(self.observe(text)?.filter(&is_equivalent)))
    }

    /// `None` if the allocator fails.
    fn compute_score(&mut self, allocator: &TestedAllocator, module: &Module) -> Result<Option<Score>> {
        Ok(match allocator {
            TestedAllocator::Native(spec) => {
                let function = self.runner.read_function(module, 0)?.function;
                self.sandbox.measure(spec, &function)?.ok().map(|measurement| measurement.score)
            }
            TestedAllocator::Llvm(peer) => {
                self.runner.allocate_module(peer, module)?.ok().map(|results| results[0].score)
            }
        })
    }
}
