use alloc_core::{InstDisposition, InstId};

use super::*;

#[test]
fn a_rare_call_in_a_loop_costs_one_store_and_a_rare_reload() {
    for preset in PRESETS {
        let outcome = allocate(&parse_function(RARE_CALL), preset);
        assert!(outcome.count(Decision::RegionSplit) > 0);
        assert_near(outcome.score.weighted.reloads, 1.0);
        assert_near(outcome.score.weighted.spills, 1.0);
    }
}

#[test]
fn without_region_splitting_the_loop_reloads_at_each_use() {
    for preset in PRESETS {
        let outcome =
            allocate(&parse_function(RARE_CALL), &format!("{preset},region-split=false,{KEEP_RELOADS}"));
        assert_eq!(outcome.count(Decision::RegionSplit), 0);
        assert_near(outcome.score.weighted.reloads, 200.0);
    }
}

#[test]
fn a_region_that_exceeds_the_growth_budget_is_abandoned() {
    for preset in PRESETS {
        let outcome = allocate(
            &parse_function(RARE_CALL),
            &format!("{preset},{UNPLANNED},grow-region-complexity-budget=1,{KEEP_RELOADS}"),
        );
        assert_near(outcome.score.weighted.reloads, 200.0);
    }
}

#[test]
fn uses_between_two_calls_share_a_reload() {
    let body = "entry:\n%x:r = load\ncall [mask all]\nuse %x\nuse %x\nuse %x\ncall [mask all]\nuse %x\nret [terminator]";
    for preset in PRESETS {
        let outcome = allocate(&parse_function(body), preset);
        assert!(outcome.count(Decision::LocalSplit) > 0);
        assert_eq!((outcome.score.count.spills, outcome.score.count.reloads), (1, 2));
        assert_eq!(
            allocate(&parse_function(body), &format!("{preset},local-split=false,{KEEP_RELOADS}"))
                .score
                .count
                .reloads,
            4
        );
    }
}

#[test]
fn block_splitting_reloads_once_in_each_block() {
    let body =
        "entry:\n%x:r = load\ncall [mask all]\n-> next\nnext:\nuse %x\nuse %x\nuse %x\nret [terminator]";
    let outcome = allocate(&parse_function(body), "region-split=false");
    assert_eq!((outcome.count(Decision::BlockSplit), outcome.score.count.reloads), (1, 1));
    assert_eq!(
        allocate(&parse_function(body), &format!("region-split=false,block-split=false,{KEEP_RELOADS}"))
            .score
            .count
            .reloads,
        3
    );
}

#[test]
fn a_constrained_value_is_split_into_an_inflated_class() {
    let body = "entry:\n%x:low = load\n%y:low = load\nuse %y\nuse %x\nret [terminator]";
    for preset in PRESETS {
        let Allocation { edits, slots, .. } = allocate(&parse_function(body), preset).allocation;
        assert_eq!((edits.len(), slots.len()), (2, 0), "{preset}");
    }
}

#[test]
fn a_value_moves_between_registers_rather_than_to_memory() {
    let body = "entry:\n%x:pair = load\n$a0 = clobber\nuse\n$a1 = clobber\nuse %x\nret [terminator]";
    let count = allocate(&parse_function(body), "").score.count;
    assert_eq!((count.spills, count.reloads, count.copies), (0, 0, 1));
}

#[test]
fn a_value_leaves_its_hint_only_on_the_cold_path_that_clobbers_it() {
    let body = "
        entry: live-in $a1
          %x:r = copy $a1
          branch [terminator]
          -> exit 99, cold 1
        cold:
          $a1 = clobber
          use
          -> exit
        exit:
          $a1 = copy %x
          ret $a1 [terminator]";
    for preset in PRESETS {
        let outcome = allocate(&parse_function(body), preset);
        assert_eq!(outcome.count(Decision::HintSplit), 1, "{preset}");
        assert_near(outcome.score.weighted.copies, 0.02);
        assert_near(
            allocate(&parse_function(body), &format!("{preset},hint-split=false")).score.weighted.copies,
            2.0,
        );
    }
}

#[test]
fn a_reload_goes_on_a_critical_edge_only_if_those_may_be_split() {
    let body = "
        entry:
          %x:r = load
          branch [terminator]
          -> join 99, cold 1
        cold:
          call [mask all]
          branch [terminator]
          -> join 1, exit 1
        join:
          use %x
          ret [terminator]
        exit:
          ret [terminator]";
    assert_near(allocate(&parse_function(body), "").score.weighted.reloads, 0.005);
    assert_near(allocate(&parse_function(body), "split-critical-edges=false").score.weighted.reloads, 0.01);
}

#[test]
fn a_value_crosses_an_edge_that_cannot_be_split_in_its_slot() {
    let body = "
        entry:
          %x:r = load
          branch [terminator]
          -> pad 99, invoke 1
        invoke:
          call [terminator, mask all]
          -> pad 1 unsplittable, exit 1
        pad:
          use %x
          ret [terminator]
        exit:
          ret [terminator]";
    for preset in PRESETS {
        assert_near(allocate(&parse_function(body), preset).score.weighted.reloads, 0.995);
    }
}

#[test]
fn a_value_shares_the_fixed_register_that_it_is_copied_to() {
    let make_body = |between| {
        format!("entry:\n%x:r = load\n$a1 = copy %x\n{between}\nshift $a1\nuse %x\nret [terminator]")
    };
    let is_shared = |between, preset| {
        allocate(&parse_function(&make_body(between)), preset).allocation.dispositions[InstId::new(2)]
            == InstDisposition::Deleted
    };
    for preset in PRESETS {
        assert!(is_shared("use %x", preset), "{preset}");
        for change in ["tied %x = negate tied %x", "$a1 = negate $a1"] {
            assert!(!is_shared(change, preset), "{preset}: {change}");
        }
    }
}

/// The worked example of docs/greedy.md.
#[test]
fn the_documented_example_has_the_documented_costs() {
    let body = RARE_CALL.replace("tail 99, rare 1", "tail 49, rare 1");
    let outcome = allocate(&parse_function(&body), &format!("{UNPLANNED},size-cost=0"));
    assert_near(outcome.score.weighted.spills, 1.0);
    assert_near(outcome.score.weighted.reloads, 2.0);
    let events = outcome.recorder.trace.unwrap().events;
    let split = events.iter().find(|event| event.decision == Decision::RegionSplit).unwrap();
    assert_eq!(split.reason, "to memory where no register is free, for a cost of 9.000");
    let unsplit = allocate(&parse_function(&body), &format!("region-split=false,{KEEP_RELOADS}"));
    assert_near(unsplit.score.cost(), 801.0);
}
