//! Counts what a program executes, under valgrind.
//!
//! Valgrind's profilers count an instruction that reads and writes one address, such as `add %rax, 8(%rsp)`,
//! as a single reference: cachegrind as a read, and callgrind as a write. That would hide half of a folded
//! spill, so the program runs under both, and the reads are cachegrind's and the writes callgrind's.
//! Callgrind also counts executions by address, which gives the executed spill code from the labels.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hashbrown::{HashMap, HashSet};
use ralab_llvm::spill_labels::SpillCounts;
use ralab_llvm::toolchain::{Tool, Toolchain};

use super::invocation::{Execution, Invocation, format_last_lines};
use super::labels::LabeledFile;

/// Executed instructions, loads, stores and spill code.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EventCounts {
    pub instructions: u64,
    pub reads: u64,
    pub writes: u64,
    pub spill_code: SpillCounts,
}

/// The counts of a whole execution, and of each labeled function that ran.
#[derive(Clone, Debug, Default)]
pub struct ExecutionProfile {
    pub total: EventCounts,
    pub functions: BTreeMap<String, EventCounts>,
}

/// An execution to repeat under valgrind.
pub struct Profiler<'a> {
    pub toolchain: &'a Toolchain,
    pub invocation: &'a Invocation,
    pub command: Command,
    /// The reference build's execution.
    pub expected: &'a Execution,
    /// Whether to sum the counts of all processes that `command` starts.
    pub trace_children: bool,
}

/// One line of counts in a profiler's output.
#[derive(Debug, PartialEq)]
struct CostLine<'a> {
    object: &'a str,
    function: &'a str,
    /// A source line or an address.
    position: &'a str,
    /// Instructions, reads and writes.
    counts: [u64; 3],
}

impl Profiler<'_> {
    pub fn count_events(&self) -> Result<ExecutionProfile> {
        let mut profile = ExecutionProfile::default();
        self.run_tool("cachegrind", &[], |line| {
            for counts in [&mut profile.total, profile.functions.entry(line.function.into()).or_default()] {
                counts.instructions += line.counts[0];
                counts.reads += line.counts[1];
            }
        })?;

        // The first three options make callgrind name functions and attribute events as cachegrind does.
        let options = [
            "--compress-strings=no",
            "--separate-recs=1",
            "--skip-plt=no",
            "--compress-pos=no",
            "--dump-instr=yes",
            "--dump-line=no",
        ];
        let (mut files, mut labeled_functions) = (HashMap::<String, LabeledFile>::new(), HashSet::new());
        self.run_tool("callgrind", &options, |line| {
            let read_file = || LabeledFile::parse(&fs::read(line.object).unwrap_or_default());
            let file = files.entry_ref(line.object).or_insert_with(read_file);
            let address = u64::from_str_radix(line.position.trim_start_matches("0x"), 16).ok();
            let label = address.and_then(|address| file.labels_by_address.get(&address));
            for counts in [&mut profile.total, profile.functions.entry(line.function.into()).or_default()] {
                counts.writes += line.counts[2];
                if let Some(label) = label {
                    counts.spill_code.add_scaled(label.spill_code, line.counts[0]);
                }
            }
            labeled_functions.extend(label.map(|_| line.function.to_owned()));
        })?;
        profile.functions.retain(|name, _| labeled_functions.contains(name));
        Ok(profile)
    }

    fn run_tool(&self, tool: &str, options: &[&str], mut visit: impl FnMut(CostLine)) -> Result<()> {
        const SLOWDOWN: u32 = 100;
        let directory = tempfile::tempdir()?;
        let suffix = if self.trace_children { ".%p" } else { "" };
        let mut valgrind = self.toolchain.command(Tool::Valgrind)?;
        valgrind
            .arg(format!("--tool={tool}"))
            .args(["--cache-sim=yes", "--demangle=no", "--quiet"])
            .args(options);
        valgrind.arg(format!("--{tool}-out-file={}/counts{suffix}", directory.path().display()));
        valgrind.args(self.trace_children.then_some("--trace-children=yes"));
        valgrind.arg(self.command.get_program()).args(self.command.get_args());
        valgrind.current_dir(self.command.get_current_dir().unwrap_or(Path::new(".")));
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => valgrind.env(name, value),
                None => valgrind.env_remove(name),
            };
        }
        let timeout = self.invocation.timeout.saturating_mul(SLOWDOWN);
        let execution = Invocation { timeout, ..self.invocation.clone() }.execute(valgrind)?;

        let describe_failure =
            || format!("{tool} failed (--no-cachegrind skips it):\n{}", format_last_lines(&execution.stderr));
        // A program that valgrind stops at an instruction that it cannot decode still produces counts.
        ensure!(execution.status == self.expected.status, describe_failure());
        let paths =
            fs::read_dir(directory.path())?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        ensure!(!paths.is_empty(), describe_failure());
        for path in paths {
            let text = String::from_utf8_lossy_owned(fs::read(path)?);
            parse_cost_lines(&text, &mut visit).with_context(describe_failure)?;
        }
        Ok(())
    }
}

/// Calls `visit` on each line of exclusive counts. Returns `None` if `text` lacks one of the events.
fn parse_cost_lines<'a>(text: &'a str, mut visit: impl FnMut(CostLine<'a>)) -> Option<()> {
    let events: Vec<_> =
        text.lines().find_map(|line| line.strip_prefix("events:"))?.split_whitespace().collect();
    let find_column = |event| events.iter().position(|&name| name == event);
    let columns = [find_column("Ir")?, find_column("Dr")?, find_column("Dw")?];
    let (mut object, mut function) = ("", "");
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("fn=") {
            function = name;
        } else if let Some(path) = line.strip_prefix("ob=") {
            object = path;
        } else if line.starts_with("calls=") {
            // The next line has the inclusive counts of the callee, which has its own entry.
            lines.next();
        } else if line.starts_with(|first: char| first.is_ascii_digit()) {
            // The position comes first, and trailing zeros may be omitted.
            let cells = Vec::from_iter(line.split_whitespace());
            let counts =
                columns.map(|column| cells.get(column + 1).and_then(|cell| cell.parse().ok()).unwrap_or(0));
            visit(CostLine { object, function, position: cells[0], counts });
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_cost_lines(text: &str) -> Vec<(&str, &str, &str, [u64; 3])> {
        let mut lines = Vec::new();
        parse_cost_lines(text, |line| lines.push((line.object, line.function, line.position, line.counts)))
            .unwrap();
        lines
    }

    #[test]
    fn events_are_found_by_name_and_omitted_counts_are_zero() {
        let text = "events: Ir I1mr Dr Dw \nfl=a.c\nfn=f\n3 10 1 4 2\n4 5\nsummary: 15 1 4 2\n";
        assert_eq!(list_cost_lines(text), [("", "f", "3", [10, 4, 2]), ("", "f", "4", [5, 0, 0])]);
    }

    #[test]
    fn calls_change_neither_the_counts_nor_the_object() {
        let text = "events: Ir Dr Dw\nob=/a\nfn=f\ncob=/b\ncfn=g\ncalls=1 0x9\n0x1 50 9 9\n0x6 1 1\nob=/b\nfn=g\n0x9 50 9 9\n";
        assert_eq!(list_cost_lines(text), [("/a", "f", "0x6", [1, 1, 0]), ("/b", "g", "0x9", [50, 9, 9])]);
    }
}
