//! Loads the input of a job, and fills in the columns that do not depend on the allocator.

use anyhow::{Result, anyhow};
use ralab_llvm::files::compute_sha256;

use super::plan::Job;
use crate::allocate::{Failure, catch_panic};
use crate::input::{LoadedFunction, Loader, ParsedInput, Settings};
use crate::results::{InputRecord, Row};

/// A job whose input has been read and split into functions.
pub struct ParsedJob<'a> {
    /// `rows` is 0, because it depends on the allocators.
    pub record: InputRecord,
    /// The columns that all rows of the job share.
    pub template: Row,
    /// The error is the reason that the input is unreadable.
    pub parsed: Result<ParsedInput<'a>, String>,
}

/// One function of a job.
pub struct FunctionEntry<'a> {
    /// The columns that the function's rows share. If `loaded` is `None`, they include the error.
    pub template: Row,
    pub loaded: Option<LoadedFunction<'a>>,
}

impl<'a> ParsedJob<'a> {
    /// `settings` are those of the job's variant.
    pub fn new(job: &'a Job, loader: &Loader, settings: &'a Settings) -> Self {
        let input = job.input.get_or_init(|| loader.read(&job.source)).as_ref();
        let parsed =
            input.map_err(|error| anyhow!("{error:#}")).and_then(|input| ParsedInput::parse(input, settings));
        let record = InputRecord {
            index: job.index,
            input: job.source.format_label(),
            variant: job.variant.clone(),
            sha256: parsed.as_ref().map(|parsed| compute_sha256(&*parsed.input.text)).unwrap_or_default(),
            rows: 0,
        };
        let template = Row {
            workload: job.source.workload.clone(),
            input: record.input.clone(),
            variant: job.variant.clone(),
            regs: settings.regs,
            ..Row::default()
        };
        Self { record, template, parsed: parsed.map_err(|error| format!("{error:#}")) }
    }

    /// The number of entries: one per function, or a single one for an unreadable input.
    pub fn entry_count(&self) -> usize {
        self.parsed.as_ref().map_or(1, ParsedInput::function_count)
    }

    pub fn load_entry(&self, index: usize) -> FunctionEntry<'_> {
        let mut template = self.template.clone();
        let parsed = match &self.parsed {
            Ok(parsed) => parsed,
            Err(message) => {
                return FunctionEntry {
                    template: Row { message: message.clone(), ..template },
                    loaded: None,
                };
            }
        };
        template.function = parsed.function_name(index).into();
        template.target = parsed.target_name(index).into();
        template.llvm_release = parsed.get_llvm_release().map(|release| release.major());
        match catch_panic(|| Ok(parsed.load_function(index)?)) {
            Ok(loaded) => {
                template.instrs = loaded.function().instruction_count as u64;
                template.entry_count = loaded.function().entry_count;
                template.weak_linkage = loaded.mir().is_some_and(|function| function.has_weak_linkage());
                FunctionEntry { template, loaded: Some(loaded) }
            }
            Err(Failure { status, message, .. }) => {
                FunctionEntry { template: Row { status, message, ..template }, loaded: None }
            }
        }
    }
}
