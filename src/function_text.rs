//! Functions and allocations as self-contained strings in the text format.

use alloc_core::{Allocation, Function, InstId, check, validate};
use anyhow::{Context, Result, anyhow, ensure};
use workloads::text;

/// Returns the text of a function file with `functions` and their targets.
pub fn format_functions<'a>(functions: impl IntoIterator<Item = &'a Function>) -> String {
    let mut writer = text::Writer::new();
    functions.into_iter().for_each(|function| writer.write_function(function, None));
    writer.finish()
}

/// Parses and validates the functions of a function file.
pub fn parse_functions(file: &str) -> Result<Vec<Function>> {
    Ok(parse_entries(file)?.into_iter().map(|entry| entry.function).collect())
}

/// Parses and validates a function file with one function.
pub fn parse_function(file: &str) -> Result<Function> {
    Ok(parse_single_entry(file)?.function)
}

/// Parses a function file with one allocated function, and runs the checker on it.
pub fn parse_checked_allocation(file: &str) -> Result<(Function, Allocation)> {
    let mut entry = parse_single_entry(file)?;
    let allocation =
        entry.allocation.take().with_context(|| format_error(&entry, None, "it has no allocation"))?;
    check(&entry.function, &allocation).map_err(|error| {
        anyhow!(format_error(&entry, error.inst, &format!("the checker rejects the allocation: {error}")))
    })?;
    Ok((entry.function, allocation))
}

fn parse_single_entry(file: &str) -> Result<text::Entry> {
    let mut entries = parse_entries(file)?;
    ensure!(entries.len() == 1, "expected one function, not {}", entries.len());
    Ok(entries.remove(0))
}

fn parse_entries(file: &str) -> Result<Vec<text::Entry>> {
    let entries = text::parse(file, text::Context::default())
        .map_err(|error| anyhow!("line {}: {}", error.line, error.message))?;
    for entry in &entries {
        validate(&entry.function)
            .map_err(|error| anyhow!(format_error(entry, error.inst, &error.to_string())))?;
    }
    Ok(entries)
}

fn format_error(entry: &text::Entry, inst: Option<InstId>, message: &str) -> String {
    let line = inst.map_or(entry.line, |inst| entry.lines[inst] as usize);
    format!("line {line}: in {}: {message}", entry.function.name)
}
