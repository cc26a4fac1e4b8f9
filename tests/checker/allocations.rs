//! Correct allocations, including unusual ones, and small changes that make each incorrect.

use alloc_core::{check, validate};

use crate::{Change, assert_changes_rejected, parse_for};

#[track_caller]
pub fn assert_checked_for(target: &str, valid_text: &str, changes: &[Change]) {
    assert_changes_rejected(valid_text, changes, |text| {
        let entry = parse_for(target, text);
        validate(&entry.function).unwrap();
        check(&entry.function, &entry.allocation.unwrap()).map_err(|error| error.to_string())
    });
}

#[track_caller]
pub fn assert_checked(valid_text: &str, changes: &[Change]) {
    assert_checked_for("\"toy.toml\"", valid_text, changes);
}

#[test]
fn instruction_constraints_are_enforced() {
    assert_checked(
        "[allocated] {
          + slot0 size 8 align 8
        entry:
          %0:x01 @$x0, %1:x @$x1 = load
          early %2:x @$x2 = widen %1 @$x1, undef %3:x @$x2
            + copy %1 $x1 -> $x3
            + spill %2 $x2 -> slot0
          tied %1 @$x3 = add tied %1 @$x3, fold %2 @slot0
          fold %1 @slot0 = op fold %0 @$x0
        }",
        &[
            ("%0:x01 @$x0", "%0:x01 @$x2", "not an allocatable register of class x01"),
            ("%1:x @$x1", "%1:x @$sp", "$sp, which is reserved"),
            ("%1:x @$x1", "%1:x", "%1 has no location"),
            ("%1:x @$x1", "%1:x @$x0", "the defs %0 in $x0 and %1 in $x0 overlap"),
            ("%2:x @$x2", "%2:x @$x1", "the early clobber %2 in $x1 overlaps"),
            ("add tied %1 @$x3", "add tied %1 @$x1", "tied operands"),
            ("widen %1 @$x1", "widen %1 @slot0", "must be in a register"),
            ("fold %0 @$x0", "fold %0 @slot0", "both %1 and %0 are folded"),
            ("size 8", "size 4", "takes 8 bytes"),
            ("align 8", "align 4", "alignment of 8"),
            ("align 8", "align 8 scalable", "scalable"),
            ("= load", "= load [deleted]", "can be deleted"),
            ("$x1 -> $x3", "$w1 -> $w3", "not an allocatable register of class x"),
        ],
    );
}

#[test]
fn errors_name_the_read_and_the_actual_value() {
    assert_checked(
        "[allocated] {
          + slot0 size 8 align 8
        entry:
          %0:x @$x0 = one
            + spill %0 $x0 -> slot0
          %1:x @$x0 = two
            + reload %0 slot0 -> $x1
          add %0 @$x1, %1 @$x0
        }",
        &[
            (
                "add %0 @$x1",
                "add %0 @$x0",
                "i3 (add) reads %0 in $x0, but on some path finds what was written by i2 (two), which defines %1 in $x0",
            ),
            ("+ spill %0 $x0 -> slot0", "", "finds what slot0 held before i1 (one), which defines %0 in $x0"),
        ],
    );
}

#[test]
fn values_must_be_correct_on_every_path() {
    assert_checked(
        "[allocated] {
        entry:
          %0:x @$x0 = load
          branch [terminator]
          -> loop
          -> exit unsplittable
        loop:
            + copy %0 $x0 -> $x1
          %1:x @$x0 = op %0 @$x1
          branch %1 @$x0 [terminator]
          -> loop
            + copy %0 $x1 -> $x0 # back
          -> exit
            + copy %0 $x1 -> $x0 # out
        exit:
          ret %0 @$x0 [terminator]
        }",
        &[
            ("+ copy %0 $x1 -> $x0 # back", "", "i4 (op) reads %0"),
            ("+ copy %0 $x1 -> $x0 # out", "", "i7 (ret) reads %0"),
            ("unsplittable", "unsplittable\n+ copy %0 $x0 -> $x2", "cannot be split"),
            (
                "branch [terminator]",
                "branch [terminator]\n+ copy %0 $x0 -> $x2",
                "an edit cannot follow a terminator",
            ),
        ],
    );
}

#[test]
fn undefined_values_may_be_anywhere() {
    assert_checked(
        "[allocated] {
        entry:
          %0:x @$x1 = load
          %1:x @$x2 = implicit-def
          branch [terminator]
          -> set, join
        set:
          %2:x @$x0 = load
          -> join
        join:
          %3:x @$x2 = copy undef %0 @$x3
          use %0 @$x1, %1 @$x0, %2 @$x0, %3 @$x1
        unreachable:
          %0 @$x3 = load
          -> join
        }",
        &[("= implicit-def", "= load", "reads %1"), ("%2:x @$x0", "%2:x @$x3", "reads %2")],
    );
}

#[test]
fn a_retained_def_of_an_undefined_value_clobbers_its_register() {
    assert_checked(
        "[allocated] {
        entry: live-in $x0
          %0:x @$x1 = copy $x0
          %1:x @$x1 = implicit-def [deleted]
          %2:x @$x1 = copy undef %1 @$x2 [deleted]
          use %0 @$x1
        }",
        &[
            ("implicit-def [deleted]", "implicit-def", "reads %0"),
            ("%1 @$x2 [deleted]", "%1 @$x1 [deleted]", "reads %0"),
            ("%1 @$x2 [deleted]", "%1 @$x1", "reads %0"),
        ],
    );
}

#[test]
fn copy_related_values_are_interchangeable() {
    assert_checked(
        "[allocated] {
          + slot0 size 8 align 8
        entry: live-in $x0
          %0:x @$x0 = copy $x0 [deleted]
            + spill %0 $x0 -> slot0
          %1:x @$x1 = copy %0 @$x0
          %2:w @$w2 = copy %1.low @$x1
          $x0 = copy %1 @$x1
          use %0 @$x1, %1 @$x0, %2 @$w0, $x0 # first
          nop
          call $x0 [mask call]
            + reload %1 slot0 -> $x1
          use %1 @$x1, %2 @$w1 # second
        }",
        &[
            ("nop", "%1 @$x3 = op", "i8 (use) reads %1"),
            ("%2 @$w0", "%2 @$w3", "reads %2"),
            ("copy %0 @$x0", "copy %0 @$x0 [deleted]", "the copy is deleted, but goes from $x0 to $x1"),
        ],
    );
}

#[test]
fn edits_must_not_clobber_live_physical_registers() {
    assert_checked(
        "[allocated] {
        entry: live-in $x0
          %0:x @$x1 = load
            + copy %0 $x1 -> $x2
          $x1 = op
          branch [terminator]
          -> next
            + copy %0 $x2 -> $x3
        next: live-in $x0, $x1, $d0
          use %0 @$x3, $w0, $x1, $d0
        }",
        &[
            ("$x1 -> $x2", "$x1 -> $x2\n+ copy %0 $x1 -> $x0", "reads $w0"),
            ("$x2 -> $x3", "$x2 -> $x3\n+ copy %0 $x2 -> $x1", "reads $x1"),
            ("$x1, $d0\n          use", "$x1, $x3, $d0\nuse", "a value that arrives on the edge"),
        ],
    );
}

#[test]
fn partly_preserved_registers_are_clobbered_by_calls() {
    assert_checked(
        "[allocated] {
        entry:
          %0:x @$x3, %1:w @$w2 = load
          %2:x @$x0 = call [mask call]
          use %0 @$x3, %1 @$w2, %2 @$x0
        }",
        &[(
            "%0:x @$x3, %1:w @$w2 = load\n          %2:x @$x0 = call [mask call]",
            "%0:x @$x2, %1:w @$w3 = load\n%2:x @$x0 = call [mask call]\n\
             + copy %1 $w3 -> $w1\n+ copy %0 $x2 -> $x3\n+ copy %1 $w1 -> $w2",
            "reads %0 in $x3, but on some path finds what the call i2 (call) left there",
        )],
    );
}

#[test]
fn a_move_has_the_width_of_its_virtual_register() {
    assert_checked(
        "[allocated] {
          + slot0 size 8 align 8
        entry:
          %0:x @$x0, %1:w @$w3, %2:double @$d0, %3:single @$d3 = load
            + copy %0 $x0 -> $x1
            + copy %2 $d0 -> $d1
            + spill %2 $d1 -> slot0
            + reload %2 slot0 -> $d2
            + copy %2 $d3 -> $d0
          use %0 @$x1, %2 @$d2, %3 @$d0
        }",
        &[
            ("copy %0 $x0 -> $x1", "copy %1 $w0 -> $w1", "only partly moved, by the copy of %1"),
            ("copy %2 $d0", "copy %3 $d0", "only partly moved, by the copy of %3"),
            ("spill %2", "spill %3", "only partly moved, by the spill of %3"),
            ("reload %2", "reload %3", "only partly moved, by the reload of %3"),
        ],
    );
}

#[test]
fn lanes_are_tracked_independently() {
    assert_checked(
        "[allocated] {
        entry:
          %1:double @$d1 = load
          undef %0.s0:pair @$d01 = load
          %0.s1 @$d01 = op %1 @$d1
            + copy %0 $d01 -> $d12 lanes 0x6
          use %0 @$d12
          %2:double @$d1 = load
          use %0.s1 @$d12, %2 @$d1
        }",
        &[
            ("lanes 0x6", "lanes 0x2", "i4 (use) reads %0"),
            ("use %0.s1", "use %0.s0", "i6 (use) reads %0.s0"),
            ("%0.s1 @$d01", "%0.s1 @$d23", "i4 (use) reads %0"),
        ],
    );
}

#[test]
fn a_partial_def_without_lane_tracking_reads_the_whole_register() {
    assert_checked(
        "[allocated] {
        entry:
          %0:x @$x0 = load
            + copy %0 $x0 -> $x1
          %0.low @$x1 = op
          use %0 @$x1
        }",
        &[("+ copy %0 $x0 -> $x1", "", "reads %0"), ("use %0 @$x1", "use %0 @$x0", "reads %0")],
    );
}

#[test]
fn trivial_remats_must_match_the_def_and_preserve_flags() {
    assert_checked(
        "[allocated] {
        entry:
          %0:w, $flags = zero [remat cheap, deleted]
            + remat %0 i1 -> $w0
          $flags = compare %0 @$w0
            + remat %0 i1 -> $w1 flag-safe
          $w2 = copy fold %0 @remat i1 [flag-safe]
          select %0 @$w1, $w2, $flags
          %0 = one [remat cheap, deleted]
            + remat %0 i5 -> $w3
          use %0 @$w3
        }",
        &[
            ("$w1 flag-safe", "$w1", "reads $flags"),
            (" [flag-safe]", "", "reads $flags"),
            (
                "remat %0 i5",
                "remat %0 i1",
                "i6 (use) reads %0 in $w3, but on some path finds the result of i1",
            ),
            ("@remat i1", "@remat i5", "i3 (copy) reads %0"),
            ("$w2 = copy", "$x2 = copy", "must write a register of class w"),
            ("+ remat %0 i1 -> $w0", "", "i2 (compare) reads %0"),
            ("remat %0 i5", "remat %0 i2", "i2 is not rematerializable"),
        ],
    );
}

#[test]
fn a_remat_reproduces_only_one_def() {
    assert_checked(
        "[allocated] {
        entry:
          %0:w @$w0 = one [remat cheap]
          branch [terminator]
          -> other
          -> join
            + remat %0 i1 -> $w0
        other:
          %0 @$w0 = load
          -> join
        join:
          use %0 @$w0
        }",
        &[("join:", "join:\n+ remat %0 i1 -> $w0", "finds the result of i1")],
    );
}

#[test]
fn a_remat_requires_the_original_input_values() {
    assert_checked(
        "[allocated] {
        entry:
          %0:x @$x0 = load
          %1:x = offset %0 [remat cheap, deleted]
            + copy %0 $x0 -> $x2
          %0 @$x0 = load # again
            + remat %1 i2 $x2 -> $x1
          use %0 @$x0, %1 @$x1
        }",
        &[
            ("i2 $x2", "i2 $x0", "needs the inputs that the original had"),
            ("i2 $x2", "i2", "1 virtual inputs, not 0"),
        ],
    );
}

#[test]
fn copies_go_through_the_cross_copy_class() {
    assert_checked(
        "[allocated] {
        entry:
          %0:access @$a0, %1:w @$w1 = load
            + copy %0 $a0 -> $w0
            + copy %0 $w0 -> $a1
          use %0 @$a1, %1 @$w1
        }",
        &[
            ("$w0 -> $a1", "$a0 -> $a1", "no direct move"),
            ("$w0 -> $a1", "$w0 -> $a1\n+ copy %0 $a0 -> $w1", "reads %1"),
        ],
    );
}

#[test]
fn no_slot_is_shared_if_a_call_returns_twice() {
    assert_checked(
        "[allocated, returns-twice] {
          + slot0 size 8 align 8
          + slot1 size 8 align 8
        entry:
          fold %0:x @slot0 = load
          %1:x @$x1 = op fold %0 @slot0
            + spill %1 $x1 -> slot1
            + reload %1 slot1 -> $x0
          use %1 @$x0
        }",
        &[
            (
                "-> slot1\n            + reload %1 slot1",
                "-> slot0\n+ reload %1 slot0",
                "%0 and %1 share slot0",
            ),
            (
                "%1 $x1 -> slot1\n            + reload %1 slot1",
                "%0 $x1 -> slot0\n+ reload %0 slot0",
                "reads %1",
            ),
        ],
    );
}
