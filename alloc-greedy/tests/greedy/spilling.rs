use alloc_core::{AllocError, EditKind, InstDisposition, InstId};

use super::*;

#[test]
fn a_constant_is_rematerialized_and_its_def_deleted() {
    let body = "entry:\n%k:r = const [remat cheap]\ncall [mask all]\nuse %k\nret [terminator]";
    for preset in PRESETS {
        let outcome = allocate(&parse_function(body), preset);
        assert_eq!(outcome.allocation.dispositions[InstId::new(1)], InstDisposition::Deleted);
        assert_eq!((outcome.score.count.remats, outcome.allocation.slots.len()), (1, 0));
        assert_eq!(allocate(&parse_function(body), &format!("{preset},remat=false")).score.count.reloads, 1);
    }
}

#[test]
fn rematerialization_preserves_live_flags() {
    let make_body = |between| {
        format!("entry:\n%k:r = zero def $flags [remat cheap]\ncall [mask all]\n{between}\nret [terminator]")
    };
    let is_flag_safe = |between| {
        let edits = allocate(&parse_function(&make_body(between)), "").allocation.edits;
        matches!(edits[..], [alloc_core::Edit { kind: EditKind::Remat { flag_safe: true, .. }, .. }])
    };
    assert!(is_flag_safe("$flags = compare\nselect %k, $flags"));
    assert!(!is_flag_safe("$flags = compare %k\nselect $flags"));
}

#[test]
fn a_value_is_rematerialized_from_an_operand_that_is_still_in_a_register() {
    let body = "
        entry:
          %base:r = load
          %field:pair = add %base [remat plain]
          $a0, $a1 = clobber
          use %field, %base
          ret [terminator]";
    let count = allocate(&parse_function(body), "").score.count;
    assert_eq!((count.spills, count.reloads), (0, 0));
    assert_eq!(allocate(&parse_function(body), "remat-with-operands=false").score.count.reloads, 1);
}

#[test]
fn a_folded_operand_needs_no_reload() {
    let body = "entry:\n%x:r = load\ncall [mask all]\nuse fold %x\nret [terminator]";
    let outcome = allocate(&parse_function(body), "");
    assert_eq!((outcome.count(Decision::Folded), outcome.allocation.edits.len()), (1, 1));
    assert_eq!(allocate(&parse_function(body), "fold=false").allocation.edits.len(), 2);
}

#[test]
fn the_spill_mode_selects_the_store_position() {
    let count_stores = |iteration_count: u32, mode: &str| {
        let body = RARE_CALL.replace("head 99, exit 1", &format!("head {}, exit 1", iteration_count - 1));
        allocate(&parse_function(&body), &format!("split-spill-mode={mode}")).score.weighted.spills
    };
    for (iteration_count, at_calls) in [(10, 0.1), (1000, 10.0)] {
        assert_near(count_stores(iteration_count, "size"), 1.0);
        assert_near(count_stores(iteration_count, "default"), at_calls);
        assert_near(count_stores(iteration_count, "speed"), at_calls.min(1.0));
    }
}

#[test]
fn values_that_do_not_interfere_share_a_slot() {
    let body = "entry:\n%x:r = load\ncall [mask all]\nuse %x\n%y:r = load\ncall [mask all]\nuse %y\nret [terminator]";
    let mut function = parse_function(body);
    assert_eq!(allocate(&function, "").allocation.slots.len(), 1);
    function.returns_twice = true;
    assert_eq!(allocate(&function, "").allocation.slots.len(), 2);
}

#[test]
fn the_value_that_a_loop_does_not_use_is_the_one_spilled() {
    let body = "
        entry:
          %cold:pair = load
          %a:pair = load
          -> loop
        loop:
          %b:pair = load %a
          use %a, %b
          branch [terminator]
          -> loop 99, exit 1
        exit:
          use %cold
          ret [terminator]";
    for preset in PRESETS {
        assert_near(allocate(&parse_function(body), preset).score.weighted.reloads, 1.0);
    }
}

#[test]
fn the_out_of_registers_error_names_the_instruction() {
    let function = parse_function(
        "entry:\n%a:pair = load\n%b:pair = load\n%c:pair = load\nuse %a, %b, %c\nret [terminator]",
    );
    let error =
        alloc_greedy::kind().build("").unwrap().allocate(&function, &mut Recorder::default()).unwrap_err();
    std::assert_matches!(error, AllocError::OutOfRegisters { inst, .. } if inst == InstId::new(4));
}

#[test]
fn a_reloaded_operand_is_available_for_rematerialization() {
    let body = "
        entry:
          %base:r = load
          %field:r = add %base [remat plain]
          use %field
          call [mask all]
          use %base
          use %field
          use %base
          ret [terminator]";
    let count = allocate(&parse_function(body), "").score.count;
    assert_eq!((count.spills, count.reloads), (1, 1));
    assert_eq!(allocate(&parse_function(body), "remat-with-operands=false").score.count.reloads, 2);
}

#[test]
fn a_hot_value_is_evicted_from_a_loop_that_it_is_live_through() {
    let body = "
        entry:
          %first:pair = load
          %second:pair = load
          %third:pair = load
          -> one
        one:
          use %first, %third
          branch [terminator]
          -> one 99, between 1
        between:
          -> two
        two:
          use %second, %third
          branch [terminator]
          -> two 99, exit 1
        exit:
          use %first
          use %second
          ret [terminator]";
    let count_reloads = |options| {
        allocate(&parse_function(body), &format!("{UNPLANNED},instruction-split=false,{options}"))
            .score
            .weighted
            .reloads
    };
    assert!(count_reloads("evict-idle=true") <= 4.0, "{}", count_reloads("evict-idle=true"));
    assert!(count_reloads("evict-idle=false") >= 100.0, "{}", count_reloads("evict-idle=false"));
}
