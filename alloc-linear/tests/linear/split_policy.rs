//! The split policy, and the rule behind `huge-size-for-split`.

use std::sync::Arc;

use alloc_core::cost::score;
use alloc_core::policy::SplitPolicy;
use alloc_core::{
    Allocator, Assignment, Decision, Domain, Function, IntervalId, OptionInfo, Recorder, Target,
};
use alloc_linear::LinearScan;

use crate::{allocate_and_check, assert_near, parse_function};

const CONSTANT: &str = "%k:one = constant [remat plain]";
const LOAD: &str = "%k:one = load";

/// A value with `segment_count` segments, whose register is clobbered after `def`. It is then read once in
/// each of two consecutive blocks.
fn build_function(segment_count: usize, def: &str) -> Function {
    let make_hole = |n| {
        format!("branch [terminator]; -> live{n} 9999, dead{n} 1; dead{n}:; return [terminator]; live{n}:;")
    };
    let holes: String = (1..segment_count).map(make_hole).collect();
    parse_function(&format!(
        "entry:; {def}; use %k; $r0 = wipe; use %k; -> next; next:; use %k; {holes} use %k; return [terminator]"
    ))
}

fn count_refusals(allocator: &mut dyn Allocator, function: &Function) -> usize {
    let mut recorder = Recorder::default();
    allocate_and_check(allocator, function, &mut recorder);
    recorder.count(Decision::RegionSplitRefused) as usize
}

fn is_refused(function: &Function, options: &str) -> bool {
    count_refusals(&mut *alloc_linear::kind().build(options).unwrap(), function) > 0
}

#[derive(Debug)]
struct Always(bool);

impl SplitPolicy for Always {
    fn allows_region_split(&self, _: &Assignment, _: IntervalId) -> bool {
        self.0
    }
}

fn make_allocator(allows: bool) -> LinearScan {
    LinearScan::default().with_split_policy(Arc::new(Always(allows)))
}

fn set_target_policy(allows: bool, mut function: Function) -> Function {
    let target = Target::new(function.target().spec().clone()).with_split_policy(Arc::new(Always(allows)));
    function.retarget(Arc::new(target));
    function
}

#[test]
fn a_constant_is_huge_from_5001_segments() {
    assert!(!is_refused(&build_function(5000, CONSTANT), ""));
    assert!(is_refused(&build_function(5001, CONSTANT), ""));
}

#[test]
fn the_option_sets_the_limit() {
    assert!(!is_refused(&build_function(10, CONSTANT), "huge-size-for-split=10"));
    assert!(is_refused(&build_function(11, CONSTANT), "huge-size-for-split=10"));
}

#[test]
fn only_a_trivially_rematerializable_value_is_huge() {
    let two_defs = format!("{CONSTANT}; %k = constant [remat plain]");
    for def in [LOAD, &two_defs, "%base:any = load; %k:one = add %base [remat plain]"] {
        assert!(!is_refused(&build_function(11, def), "huge-size-for-split=10"), "{def}");
    }
}

#[test]
fn a_target_overrides_the_rule_either_way() {
    assert!(!is_refused(&set_target_policy(true, build_function(11, CONSTANT)), "huge-size-for-split=10"));
    assert!(is_refused(&set_target_policy(false, build_function(2, LOAD)), ""));
}

#[test]
fn a_user_overrides_the_target() {
    let function = set_target_policy(false, build_function(2, LOAD));
    assert_eq!(count_refusals(&mut make_allocator(true), &function), 0);
}

#[test]
fn a_refused_value_is_reloaded_in_each_block_that_reads_it() {
    let function = build_function(2, LOAD);
    let count_reloads = |allows| {
        let allocation = allocate_and_check(&mut make_allocator(allows), &function, &mut Recorder::default());
        score(&function, &allocation).count.reloads
    };
    assert_eq!((count_reloads(true), count_reloads(false)), (1, 3));
    assert_eq!(count_refusals(&mut make_allocator(false), &function), 1);
}

#[test]
fn the_reload_of_a_refused_value_is_not_hoisted_out_of_a_loop() {
    let function = parse_function(
        "entry:; %x:one = load; $r0 = wipe; -> head
         head:; branch %x [terminator]; -> head 99, done 1
         done:; return [terminator]",
    );
    for (allows, expected) in [(true, 1.0), (false, 100.0)] {
        let allocation = allocate_and_check(&mut make_allocator(allows), &function, &mut Recorder::default());
        assert_near(score(&function, &allocation).weighted.reloads, expected);
    }
}

#[test]
fn a_value_that_is_local_or_never_split_is_not_refused() {
    for body in ["$r0 = wipe; use %k", "-> next; next:; use %k"] {
        let function = parse_function(&format!("entry:; {LOAD}; {body}; return [terminator]"));
        assert_eq!(count_refusals(&mut make_allocator(false), &function), 0, "{body}");
    }
}

#[test]
fn a_policy_can_have_an_option() {
    let option = OptionInfo { name: "allow", about: "", default: "true".into(), domain: Domain::Switch };
    let kind = alloc_linear::kind_with_options("custom", vec![option], |allocator, options| {
        allocator.with_split_policy(Arc::new(Always(options.get("allow").unwrap_or(true))))
    });
    let function = build_function(2, LOAD);
    let counts = ["holes=false", "allow=false"]
        .map(|options| count_refusals(&mut *kind.build(options).unwrap(), &function));
    assert_eq!(counts, [0, 1]);
}
