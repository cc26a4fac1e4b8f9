use crate::{allocate_and_score, assert_near, parse_function};

#[test]
fn a_value_that_crosses_only_a_cold_call_uses_no_callee_saved_register() {
    let function = parse_function(
        "entry:; %x:any = load; branch [terminator, frame]; -> cold 5, done 95
         cold:; call [mask c, frame]; -> done
         done:; use %x; return [terminator]",
    );
    let score = allocate_and_score("", &function);
    assert_eq!(score.count.saves, 0);
    assert_near(score.cost(), 0.25);
    assert_eq!(allocate_and_score("price-callee-saved=false", &function).count.saves, 1);
}

#[test]
fn a_value_read_between_calls_lives_in_a_callee_saved_register() {
    let function = parse_function(
        "entry:; %x:any = load; call [mask c, frame]; use %x; call [mask c, frame]; use %x; return [terminator]",
    );
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.reloads, count.copies), (1, 0, 0));
}

#[test]
fn values_that_are_unprofitable_alone_share_a_callee_saved_register() {
    let calls = |value: &str| format!("call [mask c, frame]; use %{value};").repeat(2);
    let function = parse_function(&format!(
        "entry:; branch [terminator, frame]; -> a 7, b 7, done 6
         a:; %x:any = load; {} -> done
         b:; %y:any = load; {} -> done
         done:; return [terminator]",
        calls("x"),
        calls("y")
    ));
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.reloads), (1, 0));
}

#[test]
fn a_hot_loop_that_is_one_register_short_uses_a_callee_saved_one() {
    let function = parse_function(
        "entry:; %a:any = load; %b:any = load; %c:any = load; %d:any = load; -> head
         head:; use %a, %b; use %c, %d; branch [terminator]; -> head 99, done 1
         done:; return [terminator]",
    );
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.reloads), (1, 0));
}

#[test]
fn a_value_whose_class_no_call_preserves_is_inflated() {
    let function = parse_function(
        "entry:; %x:scratch = load; -> head
         head:; call %x in any [mask c, frame]; branch [terminator]; -> head 99, done 1
         done:; return [terminator]",
    );
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.saves, count.reloads), (1, 0));
}

#[test]
fn an_argument_in_a_callee_saved_register_stays_there_without_a_save() {
    let function = parse_function("entry: live-in $s0; %x:any = copy $s0; use %x; return [terminator]");
    assert_near(allocate_and_score("", &function).cost(), 0.0);
}
