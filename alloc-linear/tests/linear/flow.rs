use crate::{allocate_and_score, assert_near, parse_function};

#[test]
fn a_reloaded_value_keeps_its_register_for_later_reads() {
    let function = parse_function(
        "entry:; %x:three = load; $r0, $r1, $r2, $s0, $s1 = wipe; use %x; use %x; use %x; return [terminator]",
    );
    assert_eq!(allocate_and_score("", &function).count.reloads, 1);
    assert_eq!(allocate_and_score("second-chance=false", &function).count.reloads, 3);
}

#[test]
fn a_value_whose_register_is_clobbered_moves_to_another() {
    let function =
        parse_function("entry:; %x:two = load; $r1 = wipe; use %x; $r0 = wipe; use %x; return [terminator]");
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.copies, count.reloads), (1, 0));
    assert_eq!(allocate_and_score("split=false", &function).count.reloads, 1);
}

#[test]
fn a_value_fits_in_the_lifetime_hole_of_another() {
    let function = parse_function(
        "entry:; %x:two = load; use %x; %y:two = load; use %y; %x = load; use %x; return [terminator]",
    );
    let count_registers = |options| {
        let mut allocator = alloc_linear::kind().build(options).unwrap();
        let locations =
            crate::allocate_and_check(&mut *allocator, &function, &mut Default::default()).locations;
        locations.iter().collect::<std::collections::HashSet<_>>().len()
    };
    assert_eq!((count_registers(""), count_registers("holes=false")), (1, 2));
}

#[test]
fn the_value_that_is_least_likely_to_be_read_is_evicted() {
    let function = parse_function(
        "entry:; %rare:two = load; %usual:two = load; %t:two = load; use %t; branch [terminator]; -> a 1, b 9
         a:; use %rare; return [terminator]
         b:; use %usual; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).weighted.reloads, 0.1);
    assert_near(allocate_and_score("probable-uses=false", &function).weighted.reloads, 0.9);
}

#[test]
fn a_value_that_a_loop_does_not_read_is_reloaded_after_it() {
    let function = parse_function(
        "entry:; %idle:two = load; %busy:two = load; -> head
         head:; branch %busy [terminator]; -> body 99, done 1
         body:; %t:two = load; use %t, %busy; -> head
         done:; use %idle; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).weighted.reloads, 1.0);
}

#[test]
fn a_value_that_a_loop_reads_is_reloaded_before_it() {
    let function = parse_function(
        "entry:; %x:three = load; $r0, $r1, $r2, $s0, $s1 = wipe; -> head
         head:; branch %x [terminator]; -> head 99, done 1
         done:; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).weighted.reloads, 1.0);
    assert_near(allocate_and_score("edge-loads=false", &function).weighted.reloads, 100.0);
}

const LOOP_WITH_CLOBBER: &str = "entry:; %x:three = load; $r1, $r2 = wipe; -> head
    head:; use %x; $r0 = wipe; branch [terminator]; -> head 99, done 1
    done:; return [terminator]";

#[test]
fn a_loop_is_rescanned_from_the_register_state_of_its_latch() {
    let function = parse_function(LOOP_WITH_CLOBBER);
    assert_near(allocate_and_score("", &function).weighted.copies, 1.0);
    assert!(allocate_and_score("rescans=0", &function).weighted.copies > 100.0);
}

#[test]
fn a_loop_below_the_rescan_threshold_is_scanned_once() {
    let function = parse_function(LOOP_WITH_CLOBBER);
    assert_near(allocate_and_score("rescan-threshold=0", &function).weighted.copies, 1.0);
    assert!(allocate_and_score("rescan-threshold=1000", &function).weighted.copies > 100.0);
}

#[test]
fn a_join_inherits_the_registers_of_its_hot_edge() {
    let function = parse_function(
        "entry:; %x:one = load; branch [terminator]; -> cold 1, hot 9
         hot:; -> done
         cold:; $r0 = wipe; -> done
         done:; use %x; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).weighted.reloads, 0.1);
    assert_near(allocate_and_score("edge-loads=false", &function).weighted.reloads, 1.0);
}

#[test]
fn an_unreachable_block_after_the_entry_gets_its_registers() {
    let function =
        parse_function("entry:; return [terminator]; dead:; %x:one = load; use %x; return [terminator]");
    assert_near(allocate_and_score("", &function).cost(), 0.0);
}

/// The worked example of `docs/linear.md`.
#[test]
fn the_documented_example_has_the_documented_cost() {
    let function = parse_function(
        "entry:; %a:two = load; %b:two = load; %c:two = load; use %c; branch [terminator]; -> cold 1, hot 9
         cold:; use %a; -> done
         hot:; -> done
         done:; use %b; return [terminator]",
    );
    let score = allocate_and_score("", &function);
    assert_eq!((score.count.spills, score.count.reloads, score.count.copies), (1, 1, 0));
    assert_near(score.weighted.spills, 1.0);
    assert_near(score.weighted.reloads, 0.1);
    assert_near(allocate_and_score("probable-uses=false", &function).weighted.reloads, 1.0);
}
