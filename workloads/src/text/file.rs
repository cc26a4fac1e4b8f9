//! The top level of the reader: the version line and the `target` directives.

use std::sync::Arc;

use alloc_core::Target;

use super::lines::Lines;
use super::names::TargetNames;
use super::tokens::{self, Tokens};
use super::{Context, Entry, VERSION, body};
use crate::{SyntaxError, target_file};
use ralab_llvm::files::normalize_line_endings;
use ralab_llvm::targets;

/// The number of virtual register numbers that a file may leave unused, plus one per byte of the file. Unused
/// numbers take memory.
const MAX_SKIPPED_VREGS: usize = 100_000;

pub(super) fn parse_file(text: &str, context: Context) -> Result<Vec<Entry>, SyntaxError> {
    let text = normalize_line_endings(text.into());
    let mut lines = Lines::new(&text);
    parse_version(lines.next_tokens().unwrap_or(Tokens::new("")))
        .map_err(|message| lines.create_error(message))?;
    let mut names = context.target.cloned().map(TargetNames::new);
    let mut entries = Vec::new();
    let mut skip_budget = MAX_SKIPPED_VREGS + text.len();
    while let Some(mut tokens) = lines.next_tokens() {
        if tokens.consume_keyword("function") {
            let names = names
                .as_ref()
                .ok_or_else(|| lines.create_error("a `target` line must come before the function"))?;
            entries.push(body::parse_function(tokens, &mut lines, names, &mut skip_budget)?);
        } else if tokens.consume_keyword("target") {
            names = Some(TargetNames::new(parse_target(tokens, &mut lines, context)?));
        } else {
            // Concatenated files repeat the version line.
            let cause = if tokens.starts_with("ralab") {
                parse_version(tokens)
            } else {
                Err(tokens.format_expected("`function` or `target`"))
            };
            cause.map_err(|message| lines.create_error(message))?;
        }
    }
    Ok(entries)
}

fn parse_version(mut tokens: Tokens) -> tokens::Result<()> {
    if !tokens.consume_keyword("ralab") {
        return Err(format!("a function file starts with `ralab {VERSION}`"));
    }
    match tokens.parse_number("", "the format's version")? {
        1..=VERSION => tokens.expect_end(),
        version => Err(format!("this is version {version} of the format; ralab reads up to {VERSION}")),
    }
}

fn parse_target(mut tokens: Tokens, lines: &mut Lines, context: Context) -> Result<Arc<Target>, SyntaxError> {
    if tokens.consume_keyword("inline") {
        tokens.expect_end().map_err(|message| lines.create_error(message))?;
        return parse_inline_target(lines);
    }
    parse_named_target(tokens, context).map_err(|message| lines.create_error(message))
}

fn parse_named_target(mut tokens: Tokens, context: Context) -> tokens::Result<Arc<Target>> {
    let name = tokens.parse_name("a target's name, or a path in quotes")?;
    tokens.expect_end().map_err(|cause| format!("{cause}; put a path in quotes"))?;
    match context.base_directory {
        Some(directory) => target_file::load(&name, directory).map_err(|cause| format!("{cause:#}")),
        None => {
            targets::get_builtin_target(&name).ok_or_else(|| format!("`{name}` is not a built-in target"))
        }
    }
}

fn parse_inline_target(lines: &mut Lines) -> Result<Arc<Target>, SyntaxError> {
    let (start, mut text) = (lines.line_number, String::new());
    loop {
        let line =
            lines.next_verbatim().ok_or_else(|| lines.create_error("the file ends before `end target`"))?;
        let mut tokens = Tokens::new(line);
        if tokens.consume_keyword("end") && tokens.consume_keyword("target") && tokens.is_at_end() {
            let spec = target_file::parse(&text)
                .map_err(|error| SyntaxError { line: start + error.line, ..error })?;
            return Ok(Arc::new(Target::new(spec)));
        }
        text.extend([line, "\n"]);
    }
}
