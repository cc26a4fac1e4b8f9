//! Allocations of small functions whose optimum is known, and of random ones.

mod limits;
mod optima;

use alloc_core::cost::{Score, score};
use alloc_core::{Allocation, Function, Recorder, check};

/// Parses `blocks` for three registers that calls clobber, and one that they preserve.
fn parse_function(blocks: &str) -> Function {
    workloads::toy::parse_function(3, blocks)
}

fn allocate_and_check(options: &str, function: &Function, recorder: &mut Recorder) -> Allocation {
    let allocation = alloc_ilp::kind().build(options).unwrap().allocate(function, recorder).unwrap();
    // Shown only if the test fails.
    println!("{}", workloads::text::format_function(function, Some(&allocation)));
    check(function, &allocation).unwrap();
    allocation
}

fn allocate_and_score(options: &str, function: &Function) -> Score {
    score(function, &allocate_and_check(options, function, &mut Recorder::default()))
}

fn get_count(recorder: &Recorder, name: &str) -> u64 {
    recorder.custom_counts().iter().find(|(counter, _)| *counter == name).map_or(0, |&(_, count)| count)
}
