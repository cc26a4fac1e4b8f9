//! Functions that each need one feature of the model to reach their optimum.

use alloc_core::Recorder;
use alloc_core::cost::score;

use crate::{allocate_and_check, allocate_and_score, get_count, parse_function};

/// Asserts that the search, and neither greedy nor linear scan, allocates `body` for `expected_cost`.
#[track_caller]
fn assert_improved_cost(body: &str, expected_cost: f64) {
    let (function, mut recorder) = (parse_function(body), Recorder::default());
    let cost = score(&function, &allocate_and_check("work-limit=100", &function, &mut recorder)).cost();
    assert!((cost - expected_cost).abs() < 1e-3, "expected {expected_cost}, got {cost}");
    assert_eq!(get_count(&recorder, "improved"), 1);
}

#[test]
fn a_chain_is_recomputed_from_an_input_that_is_otherwise_dead() {
    // Only %base crosses the call, in the callee-saved register. Three defs are executed a second time.
    let body = "entry:
        %base:any = load; %a:any = address %base [remat plain]; %b:any = address %a [remat plain]
        %c:any = address %base [remat plain]
        use %a, %b, %c; call [frame, mask c]; use %a, %b, %c; ret [terminator]";
    assert_improved_cost(body, 8.0);
    assert!(allocate_and_score("remat-with-operands=false", &parse_function(body)).count.reloads > 0);
}

#[test]
fn a_value_with_several_defs_is_recomputed_where_only_a_constant_reaches() {
    assert_improved_cost(
        "entry:; %x:any = zero [remat cheap]; call [frame, mask c]; branch [terminator]; -> other 1, same 1
         other:; %x = load; -> exit
         same:; -> exit
         exit:; use %x; ret [terminator]",
        0.1,
    );
}

#[test]
fn a_constant_is_hoisted_out_of_a_loop() {
    assert_improved_cost(
        "entry:; -> loop
         loop:; %c:any = constant [remat plain]; use %c; branch [terminator]; -> loop 9, exit 1
         exit:; ret [terminator]",
        1.0,
    );
}

#[test]
fn a_hoisted_constant_is_materialized_on_a_path_that_bypasses_its_def() {
    let function = parse_function(
        "entry:; branch [terminator]; -> loop 1, exit 1
         loop:; %c:any = constant [remat plain]; branch [terminator]; -> loop 9, exit 1
         exit:; use %c; ret [terminator]",
    );
    assert!(allocate_and_score("work-limit=100", &function).cost() <= 1.0 + 1e-3);
}

#[test]
fn a_use_after_a_copy_reads_the_copy() {
    assert_improved_cost(
        "entry:; %p:any = load; -> loop
         loop:; %next:any = load %p; %p = copy %next; test %next; branch [terminator]; -> latch 9, exit 1
         latch:; use %next; -> loop
         exit:; ret [terminator]",
        0.0,
    );
}

#[test]
fn a_result_at_the_lower_bound_is_reported_as_optimal() {
    let function = parse_function("entry:; %x:any = load; call [frame, mask c]; use %x; ret [terminator]");
    for (options, expected_count) in [("work-limit=100", 1), ("time-limit=0", 0)] {
        let mut recorder = Recorder::default();
        assert_eq!(score(&function, &allocate_and_check(options, &function, &mut recorder)).cost(), 5.0);
        assert_eq!(get_count(&recorder, "optimal"), expected_count, "{options}");
    }
}

#[test]
fn a_result_above_the_lower_bound_is_not_reported_as_optimal() {
    // Three values of the class `two` need a spill. The bound ignores classes, and %w puts four registers in the bank.
    let function = parse_function(
        "entry:; %w:any = load; use %w; -> loop
         loop:; %x:two = load; %y:two = load; %z:two = load; use %y, %z; use %x
         branch [terminator]; -> loop 9, exit 1
         exit:; ret [terminator]",
    );
    let mut recorder = Recorder::default();
    let cost = score(&function, &allocate_and_check("work-limit=100", &function, &mut recorder)).cost();
    let bound = alloc_ilp::compute_lower_bound(&function, alloc_ilp::DEFAULT_WORK_LIMIT).cost;
    assert!(cost > bound + 1.0, "the cost is {cost} and the bound {bound}");
    assert_eq!(get_count(&recorder, "optimal"), 0);
    // The spilling program has classes, and needs no copy here.
    for name in ["relaxed_millicost", "rounded_millicost"] {
        let stage_cost = get_count(&recorder, name) as f64 / 1e3;
        assert!(
            (0.99 * cost..=cost + 1e-3).contains(&stage_cost),
            "{name} is {stage_cost} for the cost {cost}"
        );
    }
}
