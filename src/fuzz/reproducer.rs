//! Reduction of a failure: first the list of preceding functions, then the options and each function.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use alloc_core::Function;
use anyhow::{Context, Result};
use workloads::reduce::{is_allocatable, reduce};
use workloads::text;

use super::{Failure, FailureKind, Sandbox, iter_settings};
use crate::Spec;
use crate::output::find_available_path;
use crate::shell::CommandLine;

/// A hang is reduced with the timeout divided by each of these in turn, until the result still hangs with the
/// full timeout.
const TIMEOUT_DIVISORS: [u32; 3] = [40, 6, 1];

/// A sequence of functions on which one allocator instance fails.
#[derive(Clone)]
pub struct Reproducer {
    pub spec: Spec,
    pub functions: Vec<Function>,
    pub failure: Failure,
}

impl Reproducer {
    /// Saves the reproducer in `directory` without overwriting a different one, and prints it.
    pub fn save_new(&self, directory: &Path, name: &str) -> Result<()> {
        self.save(&reserve_path(directory, name, text::EXTENSION, |path| self.format_file(path))?)
    }

    /// Saves the reproducer at `path`, and prints it.
    pub fn save(&self, path: &Path) -> Result<()> {
        ralab_llvm::files::write_whole(path, self.format_file(path)?.as_bytes())?;
        let format_functions =
            || self.functions.iter().map(|function| text::format_function(function, None)).collect();
        println!(
            "{}: {}\n{}",
            self.spec,
            self.failure,
            self.failure.listing.clone().unwrap_or_else(format_functions)
        );
        println!("Saved. Replay with: {}\n", format_replay_command(&self.spec, path)?);
        Ok(())
    }

    /// Formats a self-contained function file, with the failure and the replay command in comments.
    fn format_file(&self, path: &Path) -> Result<String> {
        let mut file = text::Writer::new();
        file.write_comment(&format!(
            "{}\nReplay: {}",
            self.failure,
            format_replay_command(&self.spec, path)?
        ));
        self.functions.iter().for_each(|function| file.write_function(function, None));
        file.write_comment(self.failure.listing.as_deref().unwrap_or_default());
        Ok(file.finish())
    }
}

/// Returns a path in `directory` that is new, or that already has the contents which `format_file` gives it.
pub(super) fn reserve_path(
    directory: &Path,
    name: &str,
    extension: &str,
    format_file: impl Fn(&Path) -> Result<String>,
) -> Result<PathBuf> {
    let is_duplicate = |path: &Path| fs::read_to_string(path).ok() == format_file(path).ok();
    loop {
        let path = find_available_path(directory, name, &format!(".{extension}"), is_duplicate);
        // Exclusive creation reserves the name against a concurrent campaign.
        match File::create_new(&path) {
            Err(error) if !is_duplicate(&path) => {
                if error.kind() != ErrorKind::AlreadyExists || !path.exists() {
                    return Err(error).with_context(|| format!("cannot write {}", path.display()));
                }
            }
            _ => return Ok(path),
        }
    }
}

pub(super) fn format_replay_command(allocator: &impl ToString, path: &Path) -> Result<String> {
    let mut command = CommandLine::for_host("fuzz");
    command.add_option("-a", &allocator.to_string());
    command.add_option("--replay", &path.to_string_lossy());
    command.quote()
}

/// Reduces `original`. Returns it unchanged if the failure does not recur.
pub fn reduce_failure(sandbox: &mut Sandbox, original: Reproducer) -> Result<Reproducer> {
    if original.failure.kind != FailureKind::Hang {
        return FailureReducer::run(sandbox, &original);
    }
    let full_timeout = sandbox.timeout;
    for divisor in TIMEOUT_DIVISORS {
        sandbox.timeout = full_timeout / divisor;
        let best = FailureReducer::run(sandbox, &original)?;
        sandbox.timeout = full_timeout;
        if let Some(failure) = sandbox.test(&best.spec, &best.functions)? {
            return Ok(Reproducer { failure, ..best });
        }
    }
    Ok(original)
}

struct FailureReducer<'a> {
    sandbox: &'a mut Sandbox,
    best: Reproducer,
    /// Whether candidates must be allocatable. Otherwise a refusal would reduce to an unallocatable function.
    stays_allocatable: bool,
    error: Option<anyhow::Error>,
}

impl FailureReducer<'_> {
    fn run(sandbox: &mut Sandbox, original: &Reproducer) -> Result<Reproducer> {
        let stays_allocatable = original.functions.iter().all(is_allocatable);
        let mut reducer = FailureReducer { sandbox, best: original.clone(), stays_allocatable, error: None };
        reducer.reduce_all();
        reducer.error.map_or(Ok(reducer.best), Err)
    }

    fn reduce_all(&mut self) {
        self.remove_preceding_functions();
        self.remove_options();
        for index in (0..self.best.functions.len()).rev() {
            reduce(&self.best.functions[index].clone(), |candidate| {
                let mut functions = self.best.functions.clone();
                functions[index] = candidate.clone();
                (!self.stays_allocatable || is_allocatable(candidate))
                    && self.try_candidate(self.best.spec.clone(), functions)
            });
        }
        self.remove_options();
    }

    fn remove_preceding_functions(&mut self) {
        let last = self.best.functions.len() - 1;
        if last == 0 || self.try_candidate(self.best.spec.clone(), self.best.functions[last..].to_vec()) {
            return;
        }
        for index in 0..last {
            let mut functions = self.best.functions.clone();
            functions.remove(functions.len() - 1 - (last - index));
            self.try_candidate(self.best.spec.clone(), functions);
        }
    }

    fn remove_options(&mut self) {
        for removed in iter_settings(&self.best.spec.clone()) {
            let remaining: Vec<&str> =
                iter_settings(&self.best.spec).filter(|&setting| setting != removed).collect();
            if let Ok(spec) = Spec::new(self.best.spec.kind().clone(), &remaining.join(",")) {
                self.try_candidate(spec, self.best.functions.clone());
            }
        }
    }

    /// Accepts the candidate if it has the same kind of failure and, for a panic, the same source location.
    fn try_candidate(&mut self, spec: Spec, functions: Vec<Function>) -> bool {
        if self.error.is_some() {
            return false;
        }
        let previous = &self.best.failure;
        let is_same = |new: &Failure| {
            new.kind == previous.kind
                && (new.kind != FailureKind::Panic || new.compute_signature() == previous.compute_signature())
        };
        match self.sandbox.test(&spec, &functions) {
            Ok(Some(failure)) if is_same(&failure) => {
                self.best = Reproducer { spec, functions, failure };
                return true;
            }
            Ok(_) => {}
            Err(error) => self.error = Some(error),
        }
        false
    }
}
