//! Spill planning: the decisions that need all values to be considered at once.

use alloc_core::{EditKind, InstDisposition, InstId};

use super::*;

/// Three values that are live across three loops with calls. Each loop reads two of them, and a call preserves two.
fn make_rotating_loops() -> String {
    let mut body = String::from("entry:\n%a:r = load\n%b:r = load\n%c:r = load\n-> loop0\n");
    for (index, [first, second]) in [["a", "b"], ["b", "c"], ["c", "a"]].into_iter().enumerate() {
        let next = index + 1;
        body += &format!(
            "loop{index}:\ncall [frame, mask c]\nuse %{first}\nuse %{second}\nbranch [terminator]\n-> loop{index} 99, after{index} 1\n\
             after{index}:\n-> loop{next}\n"
        );
    }
    body + "loop3:\nuse %a, %b, %c\nret [terminator]"
}

#[test]
fn each_loop_keeps_the_values_that_it_reads() {
    let outcome = allocate(&parse_function(&make_rotating_loops()), "");
    // Each value is in memory for the one loop that does not read it.
    assert_eq!(outcome.score.count.saves, 2);
    assert_near(outcome.score.weighted.reloads, 3.0);
    assert_near(outcome.score.weighted.spills, 3.0);
}

#[test]
fn a_hot_loop_with_too_many_values_reloads_each_base_once() {
    // Three offsets and four bases are loop-invariant, and each base is read with every offset. Five registers exist.
    let bases = ["p", "q", "s", "t"];
    let defs: String =
        bases.iter().chain(&["i", "j", "k"]).map(|name| format!("%{name}:r = load\n")).collect();
    let uses: String = bases
        .iter()
        .flat_map(|base| ["i", "j", "k"].map(|offset| format!("use %{base}, %{offset}\n")))
        .collect();
    let body = format!(
        "entry:\n{defs}-> head\nhead:\n{uses}branch [terminator]\n-> head 99, exit 1\nexit:\nret [terminator]"
    );
    let outcome = allocate(&parse_function(&body), "");
    // The offsets and one base stay in registers, and the other three bases share the fifth.
    assert!(outcome.score.weighted.reloads <= 301.0, "{:?}", outcome.score.weighted);
}

#[test]
fn one_callee_saved_register_serves_values_that_are_hot_in_turn() {
    // `%a` is read after each of the first three calls, and `%b` after each of the last three.
    let body = format!(
        "entry:\n%a:r = load\n%b:r = load\n{}{}use %a\nret [terminator]",
        "call [frame, mask c]\nuse %a\n".repeat(3),
        "call [frame, mask c]\nuse %b\n".repeat(3)
    );
    let function = parse_function(&body);
    // With expensive restores, a second register costs more than the two stores and two reloads that it would avoid.
    let mut spec = function.target().spec().clone();
    spec.costs.restore = 11.0;
    let mut function = function;
    function.retarget(alloc_core::Target::new(spec).into());
    let (planned, unplanned) = (allocate(&function, ""), allocate(&function, UNPLANNED));
    assert!(planned.score.count.saves <= 1);
    assert!(
        planned.score.cost() <= 22.0 && planned.score.cost() <= unplanned.score.cost(),
        "{:?}",
        planned.score
    );
}

#[test]
fn values_beyond_the_last_column_are_still_allocated() {
    let defs: String = (0..100).map(|index| format!("%v{index}:r = load\n")).collect();
    let uses: String = (0..100).map(|index| format!("use %v{index}\n")).collect();
    let outcome = allocate(
        &parse_function(&format!("entry:\n{defs}call [frame, mask all]\n{uses}ret [terminator]")),
        "",
    );
    assert_eq!((outcome.score.count.spills, outcome.score.count.reloads), (100, 100));
}

#[test]
fn a_value_that_fits_no_single_register_moves_between_registers() {
    // Only `a2` survives the first clobber, and only `a0` the second.
    let body = "entry:\n%x:r = load\n$a0, $a1 = clobber\nnop\n$a1, $a2 = clobber\nuse %x\nret [terminator]";
    let outcome = allocate(&parse_function(body), "");
    assert_eq!(
        (outcome.score.count.spills, outcome.score.count.saves, outcome.score.count.copies),
        (0, 0, 1)
    );
}

#[test]
fn a_constant_of_two_instructions_is_rebuilt_without_a_slot() {
    let body = "entry:\n%high:r = lui [remat cheap]\n%x:r = addi %high [remat cheap]\ncall [frame, mask all]\nuse %x\nret [terminator]";
    let function = parse_function(body);
    for options in ["", UNPLANNED] {
        let outcome = allocate(&function, options);
        let edits = &outcome.allocation.edits;
        assert!(
            edits.len() == 2 && edits.iter().all(|edit| matches!(edit.kind, EditKind::Remat { .. })),
            "{edits:?}"
        );
        let deleted = outcome
            .allocation
            .dispositions
            .iter()
            .filter(|&&disposition| disposition == InstDisposition::Deleted);
        assert_eq!((deleted.count(), outcome.count(Decision::Rematerialized)), (2, 1));
    }
    assert_eq!(allocate(&function, "remat-with-operands=false").score.count.reloads, 1);
}

#[test]
fn an_undefined_input_does_not_form_a_chain() {
    let body = "entry:\n%c:r = const [remat cheap]\n%dead:r = add undef %c [remat cheap]\nuse %c\ncall [frame, mask all]\nuse %dead\nret [terminator]";
    let outcome = allocate(&parse_function(body), "");
    assert_eq!(outcome.allocation.dispositions[InstId::new(1)], InstDisposition::Kept);
}

#[test]
fn an_instruction_with_more_operands_than_caller_saved_registers_needs_no_spill() {
    let body =
        "entry:\n%a:r = load\n%b:r = load\n%c:r = load\n%d:r = load\nuse %a, %b, %c, %d\nret [terminator]";
    let target = format!("allows-leaf-spills-without-saves = true\n{TARGET}");
    let count = allocate(&parse_function_for(&target, body), "").score.count;
    assert_eq!((count.saves, count.spills, count.reloads), (1, 0, 0));
}
