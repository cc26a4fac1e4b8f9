//! Functions for a minimal register file, for the tests of an allocator.

use alloc_core::{Function, validate};

use crate::text;

/// Parses and validates the blocks of a function in the text format, in which `;` also separates lines.
///
/// The target has `caller_saved_count` registers from `r0` up, and `s0`, which the call mask `c` preserves.
/// Its classes are `any`, `caller-saved`, and `two`, which has `r0` and `r1`. The function may be shrink-wrapped.
///
/// # Panics
///
/// Panics if `caller_saved_count` is less than 2, or `blocks` is not a valid function.
#[track_caller]
pub fn parse_function(caller_saved_count: usize, blocks: &str) -> Function {
    let names = Vec::from_iter((0..caller_saved_count).map(|index| format!("r{index}")));
    let registers: String = names.iter().map(|name| format!("{name} = {{}}, ")).collect();
    let any = [&names[..], &["s0".into()]].concat();
    let blocks = blocks.replace(';', "\n");
    let source = format!(
        r#"ralab 1
target inline
version = 1
name = "toy"
callee-saved = ["s0"]
registers = {{ {registers}s0 = {{}} }}
call-masks = {{ c = ["s0"] }}
[classes]
any = {{ members = {any:?}, spill-size = 8 }}
caller-saved = {{ members = {names:?}, spill-size = 8 }}
two = {{ members = ["r0", "r1"], spill-size = 8 }}
end target
function f [shrink-wraps] {{
{blocks}
}}"#
    );
    let function = text::parse(&source, text::Context::default()).expect(&source).remove(0).function;
    validate(&function).expect(&source);
    function
}
