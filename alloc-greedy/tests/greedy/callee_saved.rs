use super::*;

/// A value that is live across a call made in `percent` percent of executions, in a function that needs its frame throughout.
fn make_function_with_call(percent: u32) -> Function {
    let skip_percent = 100 - percent;
    parse_function(&format!(
        "entry:\n%x:r = load [frame]\nbranch [terminator]\n-> exit {skip_percent}, call {percent}
         call:\ncall [frame, mask c]\n-> exit
         exit:\nuse %x [frame]\nret [terminator]"
    ))
}

#[test]
fn a_cold_call_does_not_justify_a_callee_saved_register() {
    assert_near(allocate(&make_function_with_call(10), "").score.cost(), 0.5);
    assert_near(allocate(&make_function_with_call(10), "preset=llvm").score.cost(), 5.0);
    assert_near(
        allocate(&make_function_with_call(10), "preset=llvm,regalloc-csr-first-time-cost=16384").score.cost(),
        0.5,
    );
}

#[test]
fn values_share_a_callee_saved_register_that_none_justifies_alone() {
    let make_diamond = |n: u32| {
        format!(
            "b{n}:\n%x{n}:r = load [frame]\nbranch [terminator]\n-> use{n} 2, call{n} 3
             call{n}:\ncall [frame, mask c]\n-> use{n}
             use{n}:\nuse %x{n}\n-> b{}\n",
            n + 1
        )
    };
    let count_operations = |diamond_count: u32| {
        let body = (0..diamond_count).map(make_diamond).collect::<String>()
            + &format!("b{diamond_count}:\nret [terminator]");
        allocate(&parse_function(&body), "").score.count
    };
    assert_eq!((count_operations(1).saves, count_operations(1).reloads), (0, 1));
    assert_eq!((count_operations(3).saves, count_operations(3).reloads), (1, 0));
}

#[test]
fn an_early_exit_saves_no_registers() {
    let body = "
        entry: live-in $a0
          %x:r = copy $a0
          branch %x [terminator]
          -> exit 9, slow 1
        slow:
          $a0 = load %x
          call $a0 [frame, mask c]
          use %x
          call [frame, mask c]
          use %x
          call [frame, mask c]
          -> exit
        exit:
          use %x
          ret [terminator]";
    let score = allocate(&parse_function(body), "").score;
    assert_near(score.weighted.saves, 0.1);
    assert_eq!(score.count.reloads, 0);
    assert!(allocate(&parse_function(body), "shrink-wrap=false").score.cost() > 2.0 * score.cost());
}

#[test]
fn the_target_decides_whether_a_leaf_saves_a_register_before_it_spills() {
    let body = "
        entry:
          %x:r = load [frame]
          branch [terminator]
          -> exit 99, cold 1
        cold:
          $a0, $a1, $a2 = clobber
          -> exit
        exit:
          use %x [frame]
          ret [terminator]";
    let count_saves_and_reloads = |key: &str| {
        let count = allocate(&parse_function_for(&format!("{key}\n{TARGET}"), body), "").score.count;
        (count.saves, count.reloads)
    };
    assert_eq!(count_saves_and_reloads(""), (1, 0));
    assert_eq!(count_saves_and_reloads("allows-leaf-spills-without-saves = true"), (0, 1));
}
