//! Greedy's decisions, on functions small enough to allocate by hand.

mod callee_saved;
mod learning;
mod policies;
mod redundant_reloads;
mod spill_plan;
mod spilling;
mod split_policy;
mod splitter;
mod splitting;

use alloc_core::cost::{Score, score};
use alloc_core::{Allocation, Allocator, Decision, Function, Recorder, check, validate};
use workloads::text::{self, Context};

/// Three caller-saved and two callee-saved registers. The mask `c` preserves the latter, and `all` nothing.
const TARGET: &str = r#"
version = 1
name = "toy"
callee-saved = ["s0", "s1"]

[registers]
a0 = {}
a1 = {}
a2 = {}
s0 = {}
s1 = {}
flags = { bank = 1 }

[classes]
r = { members = ["a0", "a1", "a2", "s0", "s1"], spill-size = 8 }
low = { members = ["a0"], spill-size = 8, widest = "r" }
pair = { members = ["a0", "a1"], spill-size = 8 }
ccr = { members = ["flags"], order = [] }

[call-masks]
c = ["s0", "s1"]
all = []
"#;

const PRESETS: [&str; 2] = ["preset=best", "preset=llvm"];

/// Disables redundant reload elimination, for tests that count the reloads that splitting avoids.
const KEEP_RELOADS: &str = "reuse-leftovers=false";

/// Disables spill planning, for tests of the methods that otherwise decide what is spilled.
const UNPLANNED: &str = "plan-spills=false";

fn parse_function(body: &str) -> Function {
    parse_function_for(TARGET, body)
}

fn parse_function_for(target: &str, body: &str) -> Function {
    let file =
        format!("ralab 1\ntarget inline\n{target}\nend target\nfunction f [shrink-wraps] {{\n{body}\n}}\n");
    let function = text::parse(&file, Context::default()).unwrap().remove(0).function;
    validate(&function).unwrap();
    function
}

struct Outcome {
    allocation: Allocation,
    score: Score,
    recorder: Recorder,
}

impl Outcome {
    fn allocate(function: &Function, allocator: &mut dyn Allocator) -> Self {
        let mut recorder = Recorder::tracing();
        let allocation = allocator.allocate(function, &mut recorder).unwrap();
        check(function, &allocation).unwrap();
        Self { score: score(function, &allocation), allocation, recorder }
    }

    fn count(&self, decision: Decision) -> u32 {
        self.recorder.count(decision)
    }
}

fn allocate(function: &Function, options: &str) -> Outcome {
    Outcome::allocate(function, &mut *alloc_greedy::kind().build(options).unwrap())
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-3 * expected.max(1.0), "expected {expected}, got {actual}");
}

/// A value that a loop of 100 iterations reads twice. One iteration in 100 has a call that clobbers all registers.
const RARE_CALL: &str = "
entry:
  %x:r = load
  -> head
head:
  use %x
  branch [terminator]
  -> tail 99, rare 1
rare:
  call [frame, mask all]
  -> tail
tail:
  use %x
  branch [terminator]
  -> head 99, exit 1
exit:
  ret [terminator]";
