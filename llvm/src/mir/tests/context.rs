//! What the IR and the frame decide about a function's target.

use super::*;

/// A file whose function `@f` has the given signature and attributes. `ir_suffix` follows its definition.
fn make_file(triple: &str, signature: &str, ir_suffix: &str, body: &str) -> String {
    let definition = format!("define {signature} {{\n    unreachable\n  }}");
    format!("--- |\n  target triple = \"{triple}\"\n  {definition}\n  {ir_suffix}\n...\n{}", wrap_body(body))
}

const X86_64: &str = "x86_64-unknown-linux-gnu";
const ALIGN_8: &str = r#"!0 = !{i32 1, !"override-stack-alignment", i32 8}"#;

#[test]
fn conventions_platforms_and_abis_without_data_are_rejected() {
    let cases = [
        (X86_64, "hhvmcc void @f()", "", "no x86_64 data for the calling convention `hhvmcc`"),
        (X86_64, "internal cc99 void @f()", "", "the calling convention `cc99`"),
        (X86_64, "aarch64_vector_pcs void @f()", "", "the calling convention `aarch64_vector_pcs`"),
        ("x86_64-scei-ps4", "void @f()", "", "line 2: ralab has no x86_64 data for the platform `ps4`"),
        ("aarch64-linux-pauthtest", "void @f()", "", "the platform `pauthtest`"),
        (
            "riscv64",
            "void @f()",
            r#"!0 = !{i32 1, !"target-abi", !"lp64q"}"#,
            "line 6: ralab has no riscv64 data for the ABI `lp64q`",
        ),
        (X86_64, "void @f()", &ALIGN_8.replace('8', "12"), "must be a power of two, not `i32 12`"),
        (X86_64, r#"void @f() "frame-pointer"="some""#, "", "unknown frame pointer policy `some`"),
    ];
    for (triple, signature, ir_suffix, expected) in cases {
        let message = get_read_error(&make_file(triple, signature, ir_suffix, "bb.0:"));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn usual_triples_are_accepted() {
    for triple in [
        "x86_64",
        "x86_64--",
        "x86_64-redhat-linux",
        "x86_64-alpine-linux-musl",
        "aarch64-none-elf",
        "arm64-apple-ios17.0-simulator",
        "riscv64-unknown-elf",
        "s390x-ibm-linux",
        "wasm32-unknown-unknown",
        "wasm32-wasip1-threads",
    ] {
        let text = make_file(triple, "void @f()", "", "bb.0:");
        assert_eq!(Module::parse(&text).map(drop), Ok(()), "{triple}");
    }
}

#[test]
fn the_stack_alignment_selects_spill_opcodes_and_folds() {
    const BODY: &str = "
        bb.0:
        %0:vr128 = V_SET0
        %1:vr128 = V_SET0
        %0:vr128 = PADDDrr %0, %1
        RET 0";
    for (signature, ir_suffix, align, opcode) in [
        ("void @f()", "", 16, "MOVAPSmr"),
        ("void @f()", ALIGN_8, 8, "MOVUPSmr"),
        ("void @f() alignstack(8)", "", 16, "MOVAPSmr"),
        (r#"void @f() alignstack(4) "no-realign-stack""#, "", 4, "MOVUPSmr"),
    ] {
        with_function("x86_64", &make_file(X86_64, signature, ir_suffix, BODY), |mir| {
            let source = find_operand(mir, "PADDD", 2);
            assert_eq!(mir.function.target().class(source.class).spill_align, align, "{signature}");
            assert_eq!(mir.parsed.subtarget.transfer(source.class).unwrap().spill.opcode, opcode);
            assert_eq!(source.flags.contains(OperandFlags::FOLDABLE), align == 16, "{signature}");
        });
    }
}

#[test]
fn the_frame_pointer_policy_replaces_the_attribute() {
    for (attribute, policy, expected) in
        [("none", "all", true), ("all", "none", true), ("all", "non-leaf-no-reserve", false)]
    {
        let text = make_file(X86_64, &format!(r#"void @f() "frame-pointer"="{attribute}""#), "", "bb.0:")
            .replace("body:", &format!("frameInfo:\n  framePointerPolicy: {policy}\nbody:"));
        let module = Module::parse(&text).unwrap();
        let is_reserved =
            module.listing(0).unwrap().target().is_reserved(module.isa().find_register("rbp").unwrap());
        assert_eq!(is_reserved, expected, "{attribute}, {policy}");
    }
}

#[test]
fn a_scalable_signature_implies_the_sve_convention() {
    for (signature, expected) in [
        ("void @f(i64 %x)", false),
        ("void @f(<vscale x 2 x i64> %x)", true),
        ("<vscale x 2 x i1> @f()", true),
    ] {
        let text = make_file("aarch64", signature, "", "bb.0:");
        let module = Module::parse(&text).unwrap();
        let callee_saved = &module.listing(0).unwrap().target().spec().callee_saved;
        assert_eq!(
            callee_saved.contains(&module.isa().find_register("z23").unwrap()),
            expected,
            "{signature}"
        );
    }
}

#[test]
fn a_reserved_register_allows_a_remat_only_if_it_is_invariant() {
    const PTRUE: &str = "%0:ppr = PTRUE_B 7, implicit $vg";
    const FLD1: &str = "%0:rfp80 = nofpexcept LD_Fp180 implicit-def dead $fpsw, implicit $fpcw";
    const VID: &str = "%0:vr = PseudoVID_V_M1 undef %0, -1, 5, 1";
    for (target, def, other, expected) in [
        ("aarch64", PTRUE, "", true),
        ("aarch64", PTRUE, "MSRpstatesvcrImm1 1, 1, implicit $vg, implicit-def $vg", false),
        ("x86_64", FLD1, "", true),
        ("x86_64", FLD1, "FNSTSW16r implicit-def $ax, implicit $fpsw", false),
        ("riscv64", VID, "", true),
        ("riscv64", "%0:vr = COPY $v8\n%0:vr = PseudoVID_V_M1 %0, 2, 5, 0", "", false),
    ] {
        let live_ins = if target == "riscv64" { "liveins: $v8" } else { "" };
        with_function(target, &wrap_body(&format!("bb.0:\n{live_ins}\n{def}\n{other}")), |mir| {
            let id = find_inst(mir, def.lines().last().unwrap());
            assert_eq!(mir.function.insts()[id].remat.is_some(), expected, "{def}; {other}");
        });
    }
}
