//! Optimal allocations, each of which needs one feature of the relaxation for the bound to equal its cost.

use alloc_core::cost::score;
use alloc_core::{CostModel, check};

use crate::{compute_bound, parse_entry};

/// Asserts that the allocation in `body` is correct, and that both its cost and the bound are `expected`.
#[track_caller]
fn assert_optimal(expected: f64, body: &str) {
    let text = format!("[allocated, shrink-wraps] {{\n+ slot0 size 4 align 4\n{body}\n}}");
    let entry = parse_entry(&text, CostModel::default());
    let allocation = entry.allocation.unwrap();
    check(&entry.function, &allocation).unwrap();
    let (cost, bound) = (score(&entry.function, &allocation).cost(), compute_bound(&entry.function));
    assert!((cost - expected).abs() < 1e-4, "the cost is {cost}, not {expected}");
    assert!(bound <= cost && bound >= cost - 0.002 * (cost + 1.0), "the bound is {bound}, not {cost}");
}

#[test]
fn a_tied_def_needs_a_copy_of_a_value_that_outlives_it() {
    assert_optimal(
        0.2,
        "entry:
          %0:r @$r0 = load
          %1:r @$r1 = copy %0 @$r0
          tied %1 @$r1 = negate tied %1 @$r1
          ret %0 @$r0, %1 @$r1 [terminator]",
    );
}

#[test]
fn equal_registers_share_one_callee_saved_register() {
    assert_optimal(
        5.0,
        "entry:
          %0:r @$r2 = load
          %1:r @$r2 = copy %0 @$r2 [deleted]
          call [frame, mask c]
          ret %0 @$r2, %1 @$r2 [terminator]",
    );
}

#[test]
fn a_remat_may_extend_the_live_range_of_its_input() {
    assert_optimal(
        5.0,
        "entry:
          %0:r @$r2 = load
          %1:r = address %0 [remat plain, deleted]
          %2:r = address %0 [remat plain, deleted]
          call [frame, mask c]
            + remat %1 i2 $r2 -> $r0
            + remat %2 i3 $r2 -> $r1
          ret %1 @$r0, %2 @$r1 [terminator]",
    );
}

#[test]
fn a_constant_may_be_hoisted_out_of_a_loop() {
    assert_optimal(
        1.0,
        "entry:
            + remat %0:r i2 -> $r0
          -> loop
        loop:
          %0 = constant [remat plain, deleted]
          branch %0 @$r0 [terminator]
          -> loop 9, exit 1
        exit:
          ret [terminator]",
    );
}

#[test]
fn the_credit_of_a_deleted_def_offsets_only_remats() {
    assert_optimal(
        0.2,
        "entry: live-in $r0
          %0:r @$r0 = copy $r0 [deleted]
          %1:r = address %0 [remat load, deleted]
          %2:r @$r1 = constant [remat plain]
          use %2 @$r1
          $r1 = copy %0 @$r0
          ret $r1 [terminator]",
    );
}

#[test]
fn a_def_that_is_folded_into_a_store_earns_a_credit() {
    assert_optimal(
        5.0,
        "entry:
          %1:r @$r0 = constant [remat plain]
          use %1 @$r0
          fold %0:r @slot0 = set
          call [frame, mask c]
          ret fold %0 @slot0 [terminator]",
    );
}

#[test]
fn saves_are_charged_at_the_shrink_wrapped_position() {
    assert_optimal(
        0.25 * 5.0,
        "entry:
          branch [terminator]
          -> slow 1, fast 3
        slow:
          %0:r @$r2 = load
          call [frame, mask c]
          use %0 @$r2
          ret [terminator]
        fast:
          ret [terminator]",
    );
}

#[test]
fn an_implicit_def_does_not_replace_a_copy() {
    assert_optimal(
        0.2,
        "entry: live-in $r0
          %0:r @$r1 = copy $r0
          %1:r @$r0 = implicit-def
          $r1 = copy %0 @$r1 [deleted]
          ret $r1 [terminator]",
    );
}

#[test]
fn a_value_is_dead_after_the_tie_that_a_remat_of_its_dependent_precedes() {
    assert_optimal(
        0.0,
        "entry:
          %0:r @$r0 = load
          %1:r @$r1 = address %0 @$r0 [remat plain]
          tied %0 @$r0 = negate tied %0 @$r0
          ret %1 @$r1 [terminator]",
    );
}

#[test]
fn a_loop_phi_that_receives_another_phi_needs_a_copy() {
    assert_optimal(
        10.0 * 0.2,
        "entry:
          %0:r @$r0 = load
          %1:r @$r1 = load
          -> loop
        loop:
          use %0 @$r0, %1 @$r1
          %0 @$r0 = copy %1 @$r1
          %1 @$r1 = load
          branch [terminator]
          -> loop 9, exit 1
        exit:
          ret [terminator]",
    );
}

#[test]
fn a_loop_phi_that_is_live_where_its_next_value_is_defined_needs_a_copy() {
    // The last iteration needs no copy.
    assert_optimal(
        9.0 * 0.2,
        "entry:
          %0:r @$r0 = load
          -> loop
        loop:
          %1:r @$r1 = load
          use %0 @$r0, %1 @$r1
          branch [terminator]
          -> latch 9, exit 1
        latch:
          %0 @$r0 = copy %1 @$r1
          -> loop
        exit:
          ret [terminator]",
    );
}

#[test]
fn a_partial_def_needs_a_copy_of_a_value_that_outlives_it() {
    assert_optimal(
        0.2,
        "entry:
          %0:r @$r0 = load
          %1:r @$r1 = copy %0 @$r0
          %1.low @$r1 = set
          ret %0 @$r0, %1 @$r1 [terminator]",
    );
}

#[test]
fn a_partial_def_whose_result_is_dead_needs_no_copy() {
    assert_optimal(
        0.0,
        "entry:
          %0:r @$r0 = load
          %1:r @$r0 = copy %0 @$r0 [deleted]
          %1.low @$r1 = set
          ret %0 @$r0 [terminator]",
    );
}

#[test]
fn one_copy_before_a_branch_serves_a_phi_and_a_call() {
    // %0 and %1 need two registers on the edge to `join`, and two callee-saved ones in `body`.
    let text = r#"ralab 1
        target inline
        version = 1
        name = "saved"
        callee-saved = ["s0", "s1"]
        registers = { s0 = {}, s1 = {} }
        classes = { r = { members = ["s0", "s1"], spill-size = 4 } }
        call-masks = { c = ["s0", "s1"] }
        end target
        function f {
        entry:
          %0:r = load
          %1:r = copy %0
          branch [terminator]
          -> body 1, join 1
        body:
          tied %0 = negate tied %0
          call [mask c]
          -> join
        join:
          trap %0, %1
        }"#;
    let function = workloads::text::parse(text, Default::default()).unwrap().remove(0).function;
    // Two saves, which are never restored, and one copy.
    let bound = compute_bound(&function);
    assert!((2.19..=2.2001).contains(&bound), "the bound is {bound}");
}
