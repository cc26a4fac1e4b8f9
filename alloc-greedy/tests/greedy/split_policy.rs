//! The rule behind `huge-size-for-split`.

use std::sync::Arc;

use alloc_core::policy::SplitPolicy;
use alloc_core::{Assignment, IntervalId, Target};

use super::*;

/// Returns a function in which `%k` has `segment_count` segments, and crosses a call that clobbers all registers.
fn make_segmented_function(segment_count: usize, def: &str) -> Function {
    let make_hole = |n| {
        format!("branch [terminator]\n-> live{n} 9999, dead{n} 1\ndead{n}:\nret [terminator]\nlive{n}:\n")
    };
    let holes: String = (1..segment_count).map(make_hole).collect();
    parse_function(&format!(
        "entry:\n{def}\nuse %k\n{holes}use %k\ncall [mask all]\nuse %k\nret [terminator]"
    ))
}

const CONSTANT: &str = "%k:r = const [remat cheap]";

fn is_refused(function: &Function, options: &str) -> bool {
    let refusals = PRESETS
        .map(|preset| allocate(function, &format!("{preset},{options}")).count(Decision::RegionSplitRefused));
    assert_eq!(refusals[0] > 0, refusals[1] > 0);
    refusals[0] > 0
}

#[test]
fn a_constant_is_huge_from_5001_segments() {
    assert!(!is_refused(&make_segmented_function(5000, CONSTANT), ""));
    assert!(is_refused(&make_segmented_function(5001, CONSTANT), ""));
}

#[test]
fn the_option_sets_the_segment_limit() {
    assert!(!is_refused(&make_segmented_function(10, CONSTANT), "huge-size-for-split=10"));
    assert!(is_refused(&make_segmented_function(11, CONSTANT), "huge-size-for-split=10"));
}

#[test]
fn a_value_with_two_defs_is_never_huge() {
    assert!(!is_refused(
        &make_segmented_function(5001, &format!("{CONSTANT}\n%k = const [remat cheap]")),
        ""
    ));
}

#[test]
fn a_value_that_is_not_trivially_rematerializable_is_never_huge() {
    assert!(!is_refused(&make_segmented_function(5001, "%k:r = load"), ""));
    assert!(!is_refused(
        &make_segmented_function(5001, "%base:r = load\n%k:r = add %base [remat cheap]"),
        ""
    ));
}

#[derive(Debug)]
struct ConstantPolicy(bool);

impl SplitPolicy for ConstantPolicy {
    fn allows_region_split(&self, _: &Assignment, _: IntervalId) -> bool {
        self.0
    }
}

fn set_target_split_policy(allows: bool, mut function: Function) -> Function {
    let target =
        Target::new(function.target().spec().clone()).with_split_policy(Arc::new(ConstantPolicy(allows)));
    function.retarget(Arc::new(target));
    function
}

#[test]
fn a_target_policy_overrides_the_default_rule() {
    assert!(!is_refused(&set_target_split_policy(true, make_segmented_function(5001, CONSTANT)), ""));
    assert!(is_refused(&set_target_split_policy(false, make_segmented_function(2, "%k:r = load")), ""));
}

#[test]
fn a_user_policy_overrides_the_target_policy() {
    let kind = alloc_greedy::kind_with("custom", "", |policies| {
        policies.split = Some(Arc::new(ConstantPolicy(true)))
    });
    let function = set_target_split_policy(false, parse_function(RARE_CALL));
    assert_eq!(
        Outcome::allocate(&function, &mut *kind.build("").unwrap()).count(Decision::RegionSplitRefused),
        0
    );
}
