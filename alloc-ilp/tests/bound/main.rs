//! The lower bound is at most the cost of every checked allocation, and equals the optimum where it should.

mod examples;
mod exhaustive;
mod generated;
mod search;

use std::sync::Arc;

use alloc_core::{CostModel, Function, Target, validate};
use rand::seq::IndexedRandom;
use workloads::generate::Random;
use workloads::text::{Context, Entry, parse};

/// Two caller-saved registers and a callee-saved one, each with a low byte. The exhaustive search
/// requires the three to come first.
const TOY_TARGET: &str = r#"
    version = 1
    name = "toy"
    callee-saved = ["r2"]
    allows-leaf-spills-without-saves = true
    classes = { r = { members = ["r0", "r1", "r2"], spill-size = 4 } }
    call-masks = { c = ["r2"] }
    sub-registers = { low = { lanes = [0], bits = [0, 8] } }
    [registers]
    r0 = { parts = { low = "b0" } }
    r1 = { parts = { low = "b1" } }
    r2 = { parts = { low = "b2" } }
    b0 = {}
    b1 = {}
    b2 = {}
"#;

/// Parses and validates a function for the toy target. `text` is what follows the function's name.
fn parse_entry(text: &str, costs: CostModel) -> Entry {
    let mut spec = workloads::target_file::parse(TOY_TARGET).unwrap();
    spec.costs = costs;
    let target = Arc::new(Target::new(spec));
    let context = Context { target: Some(&target), ..Context::default() };
    let entry = parse(&format!("ralab 1\nfunction f {text}"), context).expect(text).remove(0);
    validate(&entry.function).expect(text);
    entry
}

fn compute_bound(function: &Function) -> f64 {
    alloc_ilp::compute_lower_bound(function, alloc_ilp::DEFAULT_WORK_LIMIT).cost
}

/// A cost model in which any operation may be cheaper than any other.
fn generate_costs(random: &mut Random) -> CostModel {
    let mut choose = || *[0.0, 0.1, 0.5, 1.0, 3.0, 8.0].choose(random).unwrap();
    CostModel {
        reload: choose(),
        spill: choose(),
        restore: choose(),
        save: choose(),
        copy: choose(),
        cross_bank_copy: choose(),
        cheap_remat: choose(),
        plain_remat: choose(),
        load_remat: choose(),
        jump: choose(),
    }
}
