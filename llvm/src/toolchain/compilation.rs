//! One module with the release and flags of its code generation.
//!
//! ralab's input, LLVM's own allocation and the reference build come from separate runs of the code
//! generator, and are comparable only if the runs share the module, the release and the flags. A
//! [`Compilation`] holds those three, and each run adds only where to start and stop. IR and MIR go to llc.
//! Rust goes to rustc, which has its own LLVM and cannot resume from MIR.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};

use super::{Machine, Tool, Toolchain, Unsupported, flags, parse_machine, repair_mir, run, run_with_input};
use crate::Release;
use crate::files::compute_sha256;

/// A module, with the release and the flags that every run of the code generator on it uses.
#[derive(Clone, Debug)]
pub struct Compilation<'a> {
    /// The target.
    pub machine: Machine,
    /// The release of the code generator.
    pub release: Release,
    module: Module<'a>,
    /// For llc, or for rustc if the module is Rust.
    flags: Vec<String>,
}

#[derive(Clone, Debug)]
enum Module<'a> {
    /// IR or MIR.
    Text(Cow<'a, str>),
    IrFile(PathBuf),
    /// The root file of a crate.
    Rust(PathBuf),
    /// The output of a compile that cannot be repeated: its MIR before allocation, and the file with its MIR
    /// after LLVM's default allocator.
    Stored {
        input: String,
        allocated: PathBuf,
    },
}

impl<'a> Compilation<'a> {
    /// IR or MIR for the llc of `release`. The machine is the one in its target triple.
    pub fn from_text(text: impl Into<Cow<'a, str>>, release: Release, llc_flags: &[String]) -> Result<Self> {
        let text = text.into();
        Ok(Self {
            machine: parse_machine(&text)?,
            release,
            module: Module::Text(text),
            flags: llc_flags.into(),
        })
    }

    /// Like [`Self::from_text`], but reads the IR only when it is compiled.
    pub fn from_ir_file(path: PathBuf, machine: Machine, release: Release, llc_flags: &[String]) -> Self {
        Self { machine, release, module: Module::IrFile(path), flags: llc_flags.into() }
    }

    /// A finished compile, of which only the MIR `input` and its allocation in the file `allocated` remain.
    pub(crate) fn from_stored_mir(input: String, allocated: PathBuf, release: Release) -> Result<Self> {
        let machine = parse_machine(&input)?;
        Ok(Self { machine, release, module: Module::Stored { input, allocated }, flags: Vec::new() })
    }

    /// The crate whose root is `source`. Unless `rustc_flags` gives the crate type, it is a binary if rustc
    /// accepts it as one, and a library otherwise.
    pub fn from_rust(
        toolchain: &Toolchain,
        source: &Path,
        machine: Machine,
        rustc_flags: &[String],
    ) -> Result<Self> {
        flags::extract_llvm_options(rustc_flags)?;
        let release = toolchain.get_release(Tool::Rustc)?;
        let mut flags = rustc_flags.to_vec();
        flags.extend(list_default_rustc_flags(rustc_flags));
        if !flags.iter().any(|flag| flag.starts_with("--crate-type")) {
            let directory = tempfile::tempdir()?;
            let mut check = toolchain.rustc(machine)?;
            check.args(&flags).args(["--crate-type=bin", "--emit=metadata", "--out-dir"]);
            let is_binary = run(check.arg(directory.path()).arg("--").arg(source)).is_ok();
            flags.push(if is_binary { "--crate-type=bin" } else { "--crate-type=lib" }.into());
        }
        Ok(Self { machine, release, module: Module::Rust(source.into()), flags })
    }

    /// The MIR just before register allocation. `options`, here and below, are LLVM's, with their dashes.
    pub fn emit_mir(&self, toolchain: &Toolchain, options: &[String]) -> Result<String> {
        if let (Module::Stored { input, .. }, []) = (&self.module, options) {
            return Ok(input.clone());
        }
        let options = [options, &[format!("-stop-before={}", self.machine.greedy_pass())]].concat();
        decode_mir(self.run_codegen(toolchain, &options, None)?)
    }

    /// The MIR just after LLVM's rewriter, and the time trace of the compiler's passes as JSON.
    pub fn emit_allocated_mir(&self, toolchain: &Toolchain, options: &[String]) -> Result<(String, Vec<u8>)> {
        if let (Module::Stored { allocated, .. }, []) = (&self.module, options) {
            return Ok((fs::read_to_string(allocated)?, br#"{"traceEvents": []}"#.into()));
        }
        let options = [options, &[format!("-stop-after={}", self.machine.rewriter_pass())]].concat();
        let trace = tempfile::NamedTempFile::new()?.into_temp_path();
        let mir = decode_mir(self.run_codegen(toolchain, &options, Some(&trace))?)?;
        Ok((mir, fs::read(trace)?))
    }

    /// The object file of an uninterrupted compile.
    pub fn emit_object(&self, toolchain: &Toolchain, options: &[String]) -> Result<Vec<u8>> {
        self.ensure_linkable()?;
        self.run_codegen(toolchain, &[options, &["-filetype=obj".into()]].concat(), None)
    }

    /// Runs LLVM's verifier on `allocated_mir`, an allocation of this module, and returns its object file.
    pub fn resume_from_mir(&self, toolchain: &Toolchain, allocated_mir: &str) -> Result<Vec<u8>> {
        self.ensure_linkable()?;
        let start = format!("-start-after={}", self.machine.rewriter_pass());
        let options = ["-x=mir".into(), start, "-verify-machineinstrs".into()];
        Compilation::from_text(allocated_mir, self.release, &self.flags)?.emit_object(toolchain, &options)
    }

    /// Whether rustc, not llc, generates the code.
    pub fn is_rust(&self) -> bool {
        matches!(self.module, Module::Rust(_))
    }

    /// A digest of the compiler's version, its command line with `options`, and the module. Of a crate it
    /// covers only the root file.
    pub fn compute_cache_key(&self, toolchain: &Toolchain, options: &[String]) -> Result<String> {
        let version = match self.module {
            Module::Rust(_) => toolchain.version(Tool::Rustc)?,
            Module::Stored { ref allocated, .. } => {
                return Ok(compute_sha256(format!("{allocated:?} {options:?}")));
            }
            _ => toolchain.find_llc(self.release)?.version,
        };
        let command = self.build_command(toolchain, options)?;
        Ok(compute_sha256(format!("{version:?} {command:?} {}", compute_sha256(&*self.read_text()?))))
    }

    fn ensure_linkable(&self) -> Result<()> {
        ensure!(!self.is_rust(), "Rust's standard library cannot be linked in");
        Ok(())
    }

    fn read_text(&self) -> Result<Cow<'_, str>> {
        Ok(match &self.module {
            Module::Text(text) => Cow::Borrowed(text),
            Module::Stored { input, .. } => Cow::Borrowed(input),
            Module::IrFile(path) | Module::Rust(path) => fs::read_to_string(path)?.into(),
        })
    }

    fn build_command(&self, toolchain: &Toolchain, options: &[String]) -> Result<Command> {
        if matches!(self.module, Module::Stored { .. }) {
            bail!(Unsupported(
                "captured Rust has only the allocation of `llvm-greedy` without options".into()
            ));
        }
        if !self.is_rust() {
            let mut llc = toolchain.build_llc_command(self.machine, self.release)?;
            llc.args(&self.flags).args(options);
            return Ok(llc);
        }
        let options = self.machine.codegen_flag().into_iter().chain(options.iter().map(String::as_str));
        let mut rustc = toolchain.rustc(self.machine)?;
        rustc.args(&self.flags).args(options.map(|option| format!("-Cllvm-args={option}")));
        Ok(rustc)
    }

    /// Returns the compiler's output, and writes its time trace to `trace` if that is given.
    fn run_codegen(
        &self,
        toolchain: &Toolchain,
        options: &[String],
        trace: Option<&Path>,
    ) -> Result<Vec<u8>> {
        let mut command = self.build_command(toolchain, options)?;
        let Module::Rust(source) = &self.module else {
            if let Some(trace) = trace {
                command.args(["--time-trace", "--time-trace-granularity=0", "--time-trace-file"]).arg(trace);
            }
            return run_with_input(&mut command, &*self.read_text()?);
        };
        let directory = tempfile::tempdir()?;
        let output = directory.path().join("out");
        if trace.is_some() {
            // The time trace is an unstable option, which a stable rustc accepts only with this variable.
            command.env("RUSTC_BOOTSTRAP", "1").arg("-Zllvm-time-trace");
        }
        run(command.args(["--emit=asm", "-o"]).arg(&output).arg("--").arg(source))
            .map_err(classify_rustc_error)?;
        if let Some(trace) = trace {
            fs::rename(output.with_extension("llvm_timings.json"), trace)?;
        }
        Ok(fs::read(output)?)
    }
}

/// The edition and crate name for a lone root file, except those that `rustc_flags` sets.
pub fn list_default_rustc_flags(rustc_flags: &[String]) -> Vec<String> {
    let defaults = [("--edition", "2021"), ("--crate-name", "input")].into_iter();
    let unset = defaults.filter(|(name, _)| !rustc_flags.iter().any(|flag| flag.starts_with(name)));
    unset.map(|(name, value)| format!("{name}={value}")).collect()
}

fn decode_mir(output: Vec<u8>) -> Result<String> {
    Ok(repair_mir(&String::from_utf8(output)?).into_owned())
}

/// rustc's LLVM lacks the options that llc defines itself, and those of other releases.
fn classify_rustc_error(error: anyhow::Error) -> anyhow::Error {
    let message = error.to_string();
    let start = ["Unknown command line argument", "Cannot find option named"].map(|text| message.find(text));
    let Some(start) = start.into_iter().flatten().next() else { return error };
    let cause = message[start..].lines().next().and_then(|line| line.split("  Try:").next());
    Unsupported(format!("rustc's LLVM rejects an option: {}", cause.unwrap_or_default())).into()
}
