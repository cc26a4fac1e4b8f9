use alloc_core::cost::{Score, score};
use workloads::text;

fn score_body(body: &str) -> Score {
    let file = format!("ralab 1\ntarget x86_64\nfunction f [allocated, shrink-wraps] {{\n{body}\n}}\n");
    let entry = text::parse(&file, text::Context::default()).unwrap().remove(0);
    let allocation = entry.allocation.unwrap();
    alloc_core::validate(&entry.function).unwrap();
    alloc_core::check(&entry.function, &allocation).unwrap();
    score(&entry.function, &allocation)
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-4, "{actual} is not {expected}");
}

#[test]
fn charges_folded_accesses_and_constants_by_frequency() {
    let score = score_body(
        "+ slot0 size 8 align 8
        entry: live-in $rdi
          %x:gr64 @$rdi = copy $rdi [deleted]
            + spill %x $rdi -> slot0
          %k:gr64 @$rax = const [remat plain]
          -> loop
        loop:
          tied %k @$rax = add tied %k @$rax, fold %x @slot0
          branch [terminator]
          -> loop 9, exit 1
        exit:
          ret [terminator]",
    );
    assert_eq!(
        (score.count.spills, score.count.reloads, score.count.remats, score.count.copies),
        (1, 1, 1, 0)
    );
    assert_near(score.weighted.reloads, 10.0);
    assert_near(score.cost(), 1.0 + 10.0 * 4.0 + 1.0);
}

/// An argument goes to a callee-saved register on entry, and only one path in four calls.
fn score_early_exit(before_branch: &str) -> Score {
    score_body(&format!(
        "entry: live-in $rdi
          %x:gr64 @$rbx = copy $rdi
          {before_branch}
          branch %x @$rbx [terminator]
          -> slow 1, exit 3
        slow:
          call [frame, mask csr_64]
          store %x @$rbx
          -> exit
        exit:
          ret [terminator]"
    ))
}

#[test]
fn a_copy_that_sinks_lets_the_saves_follow_it() {
    let score = score_early_exit("");
    assert_near(score.weighted.copies, 0.25);
    assert_near(score.cost(), 0.25 * (0.2 + 1.0 + 4.0));
}

#[test]
fn a_copy_whose_source_is_overwritten_keeps_the_saves_on_entry() {
    assert_near(score_early_exit("$rdi = clobber").cost(), 0.2 + 1.0 + 4.0);
}

#[test]
fn copies_that_propagation_removes_are_free() {
    let score = score_body(
        "entry: live-in $rdi
          %x:gr64 @$rcx = copy $rdi
          %y:gr64 @$rdx = op %x @$rcx
          $rax = copy %y @$rdx
          ret $rax [terminator]",
    );
    assert_near(score.cost(), 0.0);
}

#[test]
fn a_copy_between_banks_costs_more() {
    let score = score_body(
        "entry: live-in $rdi
          %x:fr64 @$xmm0 = copy $rdi
          ret %x @$xmm0 [terminator]",
    );
    assert_near(score.cost(), 1.0);
}

#[test]
fn a_split_edge_is_charged_for_its_jump() {
    let score = score_body(
        "entry:
          %k:gr64 = const [remat cheap, deleted]
          branch [terminator]
          -> middle 3
          -> exit 1
            + remat %k i1 -> $rax
        middle:
            + remat %k i1 -> $rax
          -> exit
        exit:
          ret %k @$rax [terminator]",
    );
    assert_eq!((score.count.remats, score.count.jumps), (2, 1));
    assert_near(score.cost(), 0.2 + 0.25 * 0.5);
}
