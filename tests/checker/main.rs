//! Tests of the validator and the checker: example cases, and mutation testing against an interpreter.

mod allocations;
mod debug_values;
mod functions;
mod interpreter;
mod layout;
mod locals;
mod mutants;
mod mutations;

use std::path::Path;

use workloads::text::{self, Context, Entry};

/// Parses one function for the target in toy.toml. `function` starts after the function's name.
fn parse(function: &str) -> Entry {
    parse_for("\"toy.toml\"", function)
}

fn parse_for(target: &str, function: &str) -> Entry {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checker");
    let file = format!("ralab 1\ntarget {target}\nfunction f {function}");
    let entries = text::parse(&file, Context { base_directory: Some(&directory), target: None });
    entries.unwrap_or_else(|error| panic!("{error}\n{file}")).remove(0)
}

/// A substring of the input, its replacement, and a substring of the expected error.
type Change = (&'static str, &'static str, &'static str);

/// Asserts that `verify` accepts `valid_text` and rejects it after each one of `changes`.
#[track_caller]
fn assert_changes_rejected(
    valid_text: &str,
    changes: &[Change],
    verify: impl Fn(&str) -> Result<(), String>,
) {
    assert_eq!(verify(valid_text), Ok(()));
    for &(old, new, expected) in changes {
        assert_eq!(valid_text.matches(old).count(), 1, "`{old}` must occur once");
        let result = verify(&valid_text.replace(old, new));
        assert!(
            result.as_ref().is_err_and(|error| error.contains(expected)),
            "`{old}` to `{new}`: {result:?}"
        );
    }
}
