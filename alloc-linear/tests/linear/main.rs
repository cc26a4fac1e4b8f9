//! Allocations of small functions, each of which exercises one heuristic.

mod calls;
mod flow;
mod operands;
mod plan;
mod policies;
mod split_policy;

use alloc_core::cost::{Score, score};
use alloc_core::{Allocation, Allocator, Function, Recorder, check, validate};

/// Three registers that calls clobber, and two that they preserve.
const TARGET: &str = r#"
target inline
version = 1
name = "five"
callee-saved = ["s0", "s1"]
[registers]
r0 = {}
r1 = {}
r2 = {}
s0 = {}
s1 = {}
[classes]
any = { members = ["r0", "r1", "r2", "s0", "s1"], spill-size = 8 }
three = { members = ["r0", "r1", "r2"], spill-size = 8 }
scratch = { members = ["r0", "r1", "r2"], spill-size = 8, widest = "any" }
two = { members = ["r0", "r1"], spill-size = 8 }
one = { members = ["r0"], spill-size = 8 }
[call-masks]
c = ["s0", "s1"]
end target
"#;

/// Parses a function from `body`, in which `;` also separates lines.
fn parse_function(body: &str) -> Function {
    let text = format!("ralab 1{TARGET}function f [shrink-wraps] {{\n{}\n}}", body.replace(';', "\n"));
    let function = workloads::text::parse(&text, Default::default()).unwrap().remove(0).function;
    validate(&function).unwrap();
    function
}

fn allocate_and_check(
    allocator: &mut dyn Allocator,
    function: &Function,
    recorder: &mut Recorder,
) -> Allocation {
    let allocation = allocator.allocate(function, recorder).unwrap();
    check(function, &allocation).unwrap();
    // Shown only if the test fails.
    println!("{}", workloads::text::format_function(function, Some(&allocation)));
    allocation
}

fn allocate_and_score(options: &str, function: &Function) -> Score {
    let mut allocator = alloc_linear::kind().build(options).unwrap();
    score(function, &allocate_and_check(&mut *allocator, function, &mut Recorder::default()))
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-3, "expected {expected}, got {actual}");
}
