//! One accepted and one rejected case for each rule of the validator.

use alloc_core::MAX_OPERANDS;
use alloc_core::{
    BlockId, ClassId, FunctionBuilder, Inst, InstId, InstKind, MaskId, Mnemonic, Operand, OperandFlags, PReg,
    SubRegIdx, VReg, validate,
};

use crate::{Change, assert_changes_rejected, parse};

#[track_caller]
fn assert_validated(valid_text: &str, changes: &[Change]) {
    assert_changes_rejected(valid_text, changes, |text| {
        validate(&parse(text).function).map_err(|error| error.to_string())
    });
}

#[test]
fn invalid_operands_are_rejected() {
    assert_validated(
        "{
        entry:
          %a:x01 in x, %p:pair = load
          tied %a = add tied %a, fold %p.s0, fold %p.s1
          early %p.s0 = widen %p.s1, %a.low
          use undef %never:w
        }",
        &[
            ("%a:x01 in x", "%a:x in x01", "but x has $x2 and x01 does not"),
            ("%a:x01 in x", "%a:x01 in w", "but x01 has $x0 and w does not"),
            ("%never:w", "%never:ccr", "no allocatable register"),
            ("undef %never", "%never", "is read, but never defined"),
            ("add tied %a", "add %a", "no tied use"),
            ("tied %a =", "%a =", "no tied def"),
            ("fold %p.s1", "%p.s1", "foldable in all"),
            ("widen %p.s1", "widen %p", "also read by an operand"),
            ("%a.low", "%a.s0", "no sub-register s0"),
            ("%a.low", "early %a", "cannot be an early clobber"),
            ("%a.low", "fold $sp", "cannot be foldable"),
        ],
    );
}

#[test]
fn invalid_copies_and_remats_are_rejected() {
    assert_validated(
        "{
        entry:
          %a:w, $flags = zero $sp [remat cheap]
          %b:access = copy %a
          %c:w = implicit-def
          ret %b [terminator]
        }",
        &[
            ("copy %a", "copy %a, %a", "exactly two operands"),
            ("%b:access = copy %a", "copy %a, def %b:access", "first operand must be a def"),
            ("%b:access = copy", "early %b:access = copy", "tied or early"),
            ("copy %a", "copy %a [mask call]", "cannot be a call"),
            ("%c:w = implicit-def", "%c:access = copy %b", "no direct move"),
            ("implicit-def", "implicit-def %a", "exactly one operand"),
            ("%a:w, $flags", "$flags, %a:w", "must be a virtual def"),
            ("%a:w, $flags", "%a:w, %z:w", "only one virtual def"),
            ("%a:w, $flags", "%y.low:x, %a:w", "whole or undef"),
            ("$flags", "$w1", "cannot write $w1"),
            ("$sp", "$x0", "cannot read $x0"),
            ("ret %b", "ret $flags", "read after a rematerializable"),
            ("implicit-def", "op [terminator]", "must be the last"),
        ],
    );
}

#[test]
fn reads_of_undefined_physical_registers_are_rejected() {
    assert_validated(
        "{
        entry: live-in $x0, $x2
          $w1 = op $w0
          $x0 = call $x1 [mask call]
          use $x0, $w2, $sp, undef $x1
          -> next
        next: live-in $x0
          ret $w0 [terminator]
        }",
        &[
            ("op $w0", "op $w3", "$w3 is read, but has no value"),
            ("$w2, $sp", "$x2, $sp", "$x2 is read, but has no value"),
            ("next: live-in $x0", "next:", "$w0 is read, but has no value"),
        ],
    );
}

#[test]
fn invalid_edges_are_rejected() {
    assert_validated(
        "{
        entry:
          %r:w = invoke [terminator]
          -> ok, pad unsplittable
        ok:
          -> pad
        pad:
          %s:w = op
          -> exit
        exit:
          ret %s [terminator]
        unreachable:
          use %r, %s
        }",
        &[
            ("invoke [terminator]", "invoke", "several successors, but no terminator"),
            ("-> exit", "-> entry", "edge to the entry"),
            ("-> ok, pad", "-> pad, pad", "two edges"),
            ("ret %s", "ret %r", "live over the unsplittable edge to bb2"),
        ],
    );
}

/// These errors cannot be expressed in the text format.
#[test]
fn out_of_range_indices_and_sizes_are_rejected() {
    let target = parse("{\nentry:\n}").function.target().clone();
    let error = |fill: &dyn Fn(&mut FunctionBuilder)| {
        let mut builder = FunctionBuilder::new("f", target.clone());
        builder.start_block();
        builder.add_vreg(ClassId::new(0));
        fill(&mut builder);
        validate(&builder.finish()).unwrap_err()
    };
    let def = Operand::virt(VReg::new(0), ClassId::new(0), OperandFlags::DEF);
    let plain = Inst::default();
    for (inst, operands, expected) in [
        (plain, vec![Operand { reg: VReg::new(1).into(), ..def }], "%1 was never declared"),
        (plain, vec![Operand { class: ClassId::new(99), ..def }], "does not have class99"),
        (plain, vec![def.with_sub(SubRegIdx::new(99))], "does not have sub99"),
        (plain, vec![Operand::phys(PReg::new(99), OperandFlags::DEF)], "does not have preg99"),
        (plain, vec![def; MAX_OPERANDS + 1], "the limit is"),
        (Inst { call_mask: Some(MaskId::new(9)), ..plain }, vec![], "does not have mask9"),
        (Inst { mnemonic: Mnemonic::new(9), ..plain }, vec![], "never declared"),
        (Inst { kind: InstKind::Label, ..plain }, vec![], "can only start a block"),
    ] {
        let error = error(&|builder| _ = builder.add_inst(inst, operands.clone()));
        assert!(error.message.contains(expected) && error.inst == Some(InstId::new(1)), "{error:?}");
    }
    assert!(error(&|builder| _ = builder.add_vreg(ClassId::new(99))).message.contains("class99"));
    assert!(error(&|builder| builder.add_live_in(PReg::new(99))).message.contains("preg99"));
    for weight in [f32::NAN, f32::INFINITY] {
        let add_edge = |builder: &mut FunctionBuilder| {
            builder.add_edge(BlockId::new(1), weight, true);
            builder.start_block();
        };
        assert!(error(&add_edge).message.contains("not between 0 and 1"));
    }
    assert!(validate(&FunctionBuilder::new("f", target.clone()).finish()).is_err());
}
