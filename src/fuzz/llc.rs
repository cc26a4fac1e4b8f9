//! Runs one of LLVM's allocators on MIR, with a timeout and without the cache, and classifies its failures.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Duration;

use alloc_core::{CostModel, Target, TargetSpec};
use anyhow::{Context, Result, bail, ensure};
use ralab_llvm::mir::{MirFunction, Module, StandaloneFunction, VerifyError};
use ralab_llvm::toolchain::{Machine, Tool, Toolchain, repair_mir};
use wait_timeout::ChildExt;

use super::trial::{Failure, FailureKind};
use crate::peers::llvm::{LlvmOutput, LlvmPeer, PeerResult};

/// How llc is run.
pub struct LlcRunner<'a> {
    pub toolchain: &'a Toolchain,
    /// The code generator's options for every run.
    pub llvm_options: Vec<String>,
    /// The timeout of one run.
    pub timeout: Duration,
    /// The cost model, if it is not the target's.
    pub costs: Option<CostModel>,
}

impl LlcRunner<'_> {
    /// Compiles the IR module `ir` up to register allocation.
    pub fn compile_ir(&self, machine: Machine, ir: &str) -> Result<String> {
        let arguments = [format!("-stop-before={}", machine.greedy_pass())];
        self.run_llc(machine, &arguments, ir)?.context("llc cannot compile the generated IR")
    }

    /// Reads function `index` of `module`, with the runner's cost model.
    pub fn read_function<'m>(&self, module: &'m Module, index: usize) -> Result<MirFunction<'m>> {
        let mut mir = module.read(index)?;
        alloc_core::validate(&mir.function)?;
        if let Some(costs) = self.costs.filter(|costs| costs != mir.function.target().costs()) {
            let spec = TargetSpec { costs, ..mir.function.target().spec().clone() };
            mir.function.retarget(Target::new(spec).into());
        }
        Ok(mir)
    }

    /// Allocates each function of `module`. The inner error is a failure of llc in an unknown function.
    pub fn allocate_module(
        &self,
        peer: &LlvmPeer,
        module: &Module,
    ) -> Result<Result<Vec<PeerResult>, Failure>> {
        let (machine, release) =
            (Machine::from_name(module.target_name()).unwrap_or_default(), module.release());
        ensure!(machine != Machine::Wasm32, "LLVM's allocators do not run on wasm32");
        let installed = self.toolchain.get_release(Tool::Llc)?;
        ensure!(installed == release, "the MIR is from LLVM {release}, but llc is from LLVM {installed}");
        let mut arguments = [&peer.list_options()[..], &peer.list_restart_options(machine)].concat();
        arguments.push(format!("-stop-after={}", machine.rewriter_pass()));
        let allocated = match self.run_llc(machine, &arguments, module.text())? {
            Ok(allocated) => allocated,
            Err(failure) => {
                // Without a pass to run, llc only parses and verifies its input.
                let verified =
                    self.run_llc(machine, &["-x=mir".into(), "-run-pass=none".into()], module.text())?;
                return Ok(Err(verified
                    .map_or_else(|invalid| Failure { kind: FailureKind::Invalid, ..invalid }, |_| failure)));
            }
        };
        let functions =
            (0..module.len()).map(|index| self.read_function(module, index)).collect::<Result<Vec<_>>>()?;
        let results = LlvmOutput::from_mir(allocated, release).score(&Vec::from_iter(&functions))?;
        Ok(Ok(results.into_iter().collect::<Result<_>>()?))
    }

    /// Returns the failures among the functions of the MIR module `mir`, each with the function's index.
    pub fn test_module(&self, peer: &LlvmPeer, mir: &str) -> Result<Vec<(usize, Failure)>> {
        let module = Module::parse(mir)?;
        let failures: Vec<Option<Failure>> = match self.allocate_module(peer, &module)? {
            Ok(results) => {
                results.into_iter().map(|result| result.verification.err().map(convert_error)).collect()
            }
            Err(failure) if module.len() == 1 => vec![Some(failure)],
            Err(failure) => {
                let test_alone = |index| {
                    let text = StandaloneFunction::extract(&module.listing(index)?).to_string();
                    anyhow::Ok(self.test_module(peer, &text)?.pop().map(|(_, failure)| failure))
                };
                let failures = (0..module.len()).map(test_alone).collect::<Result<Vec<_>>>()?;
                ensure!(
                    failures.iter().any(Option::is_some),
                    "{peer} fails on a module, but on none of its functions: {failure}"
                );
                failures
            }
        };
        Ok(failures.into_iter().enumerate().filter_map(|(index, failure)| Some((index, failure?))).collect())
    }

    /// Returns llc's output for `input`. The outer error is one that no input causes.
    fn run_llc(
        &self,
        machine: Machine,
        arguments: &[String],
        input: &str,
    ) -> Result<Result<String, Failure>> {
        let [stdin, stdout, stderr] =
            [(); 3].map(|()| tempfile::tempfile().context("cannot create a temporary file"));
        let (mut stdin, stdout, stderr) = (stdin?, stdout?, stderr?);
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let mut llc = self.toolchain.llc(machine)?;
        llc.args(&self.llvm_options).args(arguments).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let mut process = llc
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()
            .context("cannot run llc")?;
        let Some(status) = process.wait_timeout(self.timeout)? else {
            process.kill().and_then(|()| process.wait())?;
            return Ok(Err(Failure::new(
                FailureKind::Hang,
                format!("llc does not finish within {:?}", self.timeout),
            )));
        };
        if status.success() {
            return Ok(Ok(repair_mir(&read_from_start(stdout)?).into_owned()));
        }
        let errors = read_from_start(stderr)?;
        let cause = errors
            .lines()
            .find(|line| ["error", "ERROR", "Bad machine code"].iter().any(|word| line.contains(word)));
        if errors.contains("Unknown command line argument") || errors.contains(" option: ") {
            bail!("{}", errors.lines().next().unwrap_or_default());
        }
        let kind =
            if errors.contains("ran out of registers") { FailureKind::Refusal } else { FailureKind::Crash };
        Ok(Err(Failure::new(kind, cause.map_or_else(|| format!("llc ended with {status}"), String::from))))
    }
}

fn read_from_start(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn convert_error(error: VerifyError) -> Failure {
    match error {
        VerifyError::Rejected(error) => Failure::new(FailureKind::Wrong, error),
        VerifyError::Mismatched(_) => Failure::new(FailureKind::Wrong, error),
        VerifyError::Unrecovered(_) => Failure::new(FailureKind::Unsupported, error),
    }
}
