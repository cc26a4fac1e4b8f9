use crate::{allocate_and_score, assert_near, parse_function};

#[test]
fn a_global_value_gets_its_hinted_register_before_earlier_values() {
    let function = parse_function(
        "entry:; %early:three = load; -> body
         body:; %result:three = load; use %early; -> done
         done:; $r0 = copy %result; return $r0 [terminator]",
    );
    assert_eq!(allocate_and_score("", &function).count.copies, 0);
    assert_eq!(allocate_and_score("plan-globals=false", &function).count.copies, 1);
}

#[test]
fn callee_saved_registers_go_to_the_hottest_values() {
    let function = parse_function(
        "entry:; %cold:any = load; %a:any = load; call [mask c, frame]; %b:any = load; -> head
         head:; call [mask c, frame]; use %a, %b; branch [terminator]; -> head 99, done 1
         done:; use %cold; return [terminator]",
    );
    let score = allocate_and_score("", &function);
    assert_eq!((score.count.saves, score.count.copies), (2, 0));
    assert_near(score.weighted.reloads, 1.0);
}

#[test]
fn an_early_exit_saves_no_register() {
    let function = parse_function(
        "entry:; %x:any = load; branch %x [terminator]; -> exit 9, head 1
         exit:; use %x; return [terminator]
         head:; -> body
         body:; call [mask c, frame]; use %x; branch [terminator]; -> body 99, done 1
         done:; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).weighted.saves, 0.1);
    assert_near(allocate_and_score("shrink-wrap=false", &function).weighted.saves, 1.0);
}

#[test]
fn a_leaf_saves_registers_only_on_the_way_to_its_loop() {
    let function = parse_function(
        "entry:; %a:any = load; branch %a [terminator]; -> exit 1, head 1
         exit:; return [terminator]
         head:; %b:any = load; %c:any = load; %d:any = load; -> body
         body:; use %b, %c, %d; use %b, %c, %d; use %a; branch [terminator]; -> body 99, done 1
         done:; return [terminator]",
    );
    let score = allocate_and_score("", &function);
    assert_eq!(score.count.reloads, 0);
    assert_near(score.weighted.saves, 0.5);
}

#[test]
fn a_hint_is_followed_although_a_cold_block_clobbers_its_register() {
    let function = parse_function(
        "entry: live-in $r0; %x:any = copy $r0; branch [terminator]; -> cold 1, done 999
         cold:; $r0 = call [mask c, frame]; -> done
         done:; $r0 = copy %x; return $r0 [terminator]",
    );
    assert!(allocate_and_score("", &function).cost() < 0.01);
}

#[test]
fn a_header_keeps_no_register_that_most_iterations_lose_unread() {
    let function = parse_function(
        "entry:; %x:three = load; -> head
         head:; branch [terminator]; -> rare 1, usual 9
         rare:; use %x in three; -> latch
         usual:; call [mask c, frame]; -> latch
         latch:; branch [terminator]; -> head 99, done 1
         done:; return [terminator]",
    );
    assert_near(allocate_and_score("rescans=0", &function).weighted.reloads, 10.0);
}

#[test]
fn a_function_that_optimizes_size_trades_cold_spill_code_for_a_save() {
    let cold_calls = "call [mask c, frame]; use %x;".repeat(3);
    let mut function = parse_function(&format!(
        "entry:; %x:any = load; branch [terminator, frame]; -> cold 1, done 999
         cold:; {cold_calls} -> done
         done:; return [terminator]"
    ));
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.spills, count.reloads), (0, 1, 3));
    function.optimizes_size = true;
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.spills, count.reloads), (1, 0, 0));
}
