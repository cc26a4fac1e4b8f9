//! Each trusted equivalence accepts a correct output, and refuses it after one wrong change.

use ralab_llvm::mir::{Module, VerifyError};
use ralab_llvm::toolchain::Machine;

use crate::folds::build_module;

const X86_SLOT: &str = "%stack.0, 1, $noreg, 0, $noreg";

fn verify_body(machine: Machine, input: &str, output: &str) -> Result<(), VerifyError> {
    let output = build_module(machine, output).replace("size: 8, alignment: 8", "size: 16, alignment: 16");
    let [input, output] =
        [build_module(machine, input), output].map(|text| Module::parse_for(text, machine.name()).unwrap());
    input.read(0).unwrap().verify_allocated(&output.listing(0).unwrap()).map(drop)
}

/// Each of `mutations` is a part of `output` and its wrong replacement.
fn assert_only_correct_output_passes(
    machine: Machine,
    input: &str,
    output: &str,
    mutations: &[(&str, &str)],
) {
    assert_eq!(verify_body(machine, input, output), Ok(()));
    for (correct, wrong) in mutations {
        assert!(output.contains(correct), "the output lacks `{correct}`");
        assert!(verify_body(machine, input, &output.replace(correct, wrong)).is_err(), "`{wrong}` passes");
    }
}

#[test]
fn an_avx_comparison_is_commuted_only_if_it_is_symmetric() {
    let input = "liveins: $xmm0, $xmm1\n%0:vr128 = COPY $xmm0\n%1:fr64 = COPY $xmm1\n\
                 %2:fr64 = VCMPSDrri %0, %1, 0, implicit $mxcsr\n$xmm0 = COPY %2\nRET 0, $xmm0";
    let output = format!(
        "VMOVAPSZ128mr {X86_SLOT}, $xmm0\n$xmm0 = VCMPSDrmi $xmm1, {X86_SLOT}, 0, implicit $mxcsr\nRET 0, $xmm0"
    );
    assert_only_correct_output_passes(
        Machine::X86_64,
        input,
        &output,
        &[("VCMPSDrmi $xmm1", "VCMPSDrmi $xmm0")],
    );
    // If the inputs are equal, only the slot's size identifies the folded one.
    let equal_inputs = input.replace("%1:fr64 = COPY $xmm1", "%1:fr64 = COPY %0");
    assert_eq!(verify_body(Machine::X86_64, &equal_inputs, &output.replace("$xmm1", "$xmm0")), Ok(()));

    let [input, output] = [input, &output].map(|body| body.replace("0, implicit", "1, implicit"));
    assert!(verify_body(Machine::X86_64, &input, &output).is_err());
}

#[test]
fn a_folded_load_must_read_the_same_address() {
    let input = "liveins: $rdi, $rsi\n%0:gr64 = COPY $rdi\n%1:gr64 = COPY $rsi\n\
                 %2:gr64 = MOV64rm %0, 1, $noreg, 8, $noreg :: (dereferenceable invariant load (s64))\n\
                 %1 = IMUL64rr %1, %2, implicit-def dead $eflags\n$rax = COPY %1\nRET 0, $rax";
    let output = "$rsi = IMUL64rm $rsi, $rdi, 1, $noreg, 8, $noreg, implicit-def dead $eflags\n$rax = COPY $rsi\nRET 0, $rax";
    assert_only_correct_output_passes(
        Machine::X86_64,
        input,
        output,
        &[("8, $noreg", "16, $noreg"), ("$rdi", "$rsi")],
    );
    assert!(verify_body(Machine::X86_64, &input.replace("dereferenceable invariant ", ""), output).is_err());
}

#[test]
fn only_a_possible_fold_or_remat_is_unrecovered() {
    let input = "liveins: $rdi, $rsi\n%0:gr64 = COPY $rdi\n%1:gr64 = COPY $rsi\n\
                 %1 = SUB64ri32 %1, 5, implicit-def dead $eflags\nMOV64mr %0, 1, $noreg, 8, $noreg, %1\nRET 0";
    let (subtraction, store) = (
        "$rsi = SUB64ri32 $rsi, 5, implicit-def dead $eflags\n",
        "MOV64mr $rdi, 1, $noreg, 8, $noreg, $rsi\n",
    );
    let verify_insts = |insts: &[&str]| verify_body(Machine::X86_64, input, &(insts.concat() + "RET 0"));
    assert_eq!(verify_insts(&[subtraction, store]), Ok(()));
    for insts in [
        &[subtraction][..],
        &[store, subtraction],
        &[subtraction, subtraction, store],
        &[&subtraction.replace("5,", "6,"), store],
        &[subtraction, &store.replace("8,", "16,")],
    ] {
        assert!(verify_insts(insts).unwrap_err().is_failure(), "{insts:?}");
    }
    // This is correct, but no fold of LLVM's.
    let unknown_fold = format!(
        "MOV64mr {X86_SLOT}, $rsi\nADD64mi32 {X86_SLOT}, -5, implicit-def dead $eflags\n$rsi = MOV64rm {X86_SLOT}\n"
    );
    let error = verify_insts(&[&unknown_fold, store]).unwrap_err();
    assert!(!error.is_failure() && error.to_string().contains("ADD64mi32"), "{error}");
}

#[test]
fn a_load_or_a_tied_instruction_may_be_deleted_only_if_it_is_unused() {
    let input = "liveins: $rdi\n%0:gr64 = COPY $rdi\n%1:gr64 = MOV64rm %0, 1, $noreg, 0, $noreg :: (load (s64))\n\
                 %1 = NOT64r %1\n$rax = COPY %0\nRET 0, $rax";
    let output = "$rax = COPY $rdi\nRET 0, $rax";
    assert_eq!(verify_body(Machine::X86_64, input, output), Ok(()));
    for (correct, wrong) in [("(load", "(volatile load"), ("(load", "(load acquire"), ("COPY %0", "COPY %1")]
    {
        let error = verify_body(Machine::X86_64, &input.replace(correct, wrong), output).unwrap_err();
        assert!(error.is_failure(), "{wrong}: {error}");
    }
    let output = format!("$rdi = MOV64rm $rdi, 1, $noreg, 0, $noreg\n{output}");
    let error = verify_body(Machine::X86_64, &input.replace("COPY %0", "COPY %1"), &output).unwrap_err();
    assert!(matches!(error, VerifyError::Rejected(_)), "{error}");
}

#[test]
fn a_remat_into_a_slot_leaves_no_value_in_a_register() {
    let input = "%0:gr32 = MOV32ri 7\nNOOP\n$eax = COPY %0\nRET 0, $eax";
    let output = format!("NOOP\nMOV32mi {X86_SLOT}, 7\n$eax = MOV32rm {X86_SLOT}\nRET 0, $eax");
    assert_only_correct_output_passes(Machine::X86_64, input, &output, &[(", 7", ", 8")]);
    for register in ["ecx", "edx", "ebx", "ebp", "esi", "edi", "r13d", "r14d", "r15d", "r31d"] {
        let output = output.replace(&format!("MOV32rm {X86_SLOT}"), &format!("COPY ${register}"));
        assert!(verify_body(Machine::X86_64, input, &output).is_err(), "${register} passes");
    }
}

#[test]
fn a_swapped_comparison_needs_reversed_masks() {
    let input = "liveins: $r2d, $r3d\n%0:gr64bit = COPY $r2d\n%1:gr64bit = COPY $r3d\nCGR %0, %1, implicit-def $cc\n\
                 %1 = LOCGHI %1, 1, 14, 4, implicit $cc\n$r2d = COPY %1\nReturn implicit $r2d";
    let output = "STG $r2d, %stack.0, 0, $noreg\nCG $r3d, %stack.0, 0, $noreg, implicit-def $cc\n\
                  $r3d = LOCGHI $r3d, 1, 14, 2, implicit $cc\n$r2d = COPY $r3d\nReturn implicit $r2d";
    assert_only_correct_output_passes(
        Machine::S390x,
        input,
        output,
        &[("14, 2", "14, 4"), ("CG $r3d", "CLG $r3d")],
    );
}

#[test]
fn a_memory_form_may_clobber_only_a_dead_condition_code() {
    let input = "liveins: $r2d, $r3d\n%0:addr64bit = COPY $r2d\nCGHI $r3d, 0, implicit-def $cc\n\
                 %0 = LA %0, 4, $noreg\n$r2d = COPY %0\nReturn implicit $r2d";
    let output = "STG $r2d, %stack.0, 0, $noreg\nCGHI $r3d, 0, implicit-def $cc\n\
                  AGSI %stack.0, 0, 4, implicit-def dead $cc\n$r2d = LG %stack.0, 0, $noreg\nReturn implicit $r2d";
    assert_only_correct_output_passes(Machine::S390x, input, output, &[("0, 4,", "0, 5,")]);
    let [input, output] = [input, output].map(|body| body.replace("Return", "Return implicit $cc,"));
    assert!(verify_body(Machine::S390x, &input, &output).is_err());
}

#[test]
fn a_stack_map_must_record_the_whole_slot() {
    let input = "liveins: $rdi\n%0:gr64 = COPY $rdi\nSTACKMAP 1, 0, %0\nRET 0";
    let output = format!("MOV64mr {X86_SLOT}, $rdi\nSTACKMAP 1, 0, 1, 8, %stack.0, 0\nRET 0");
    let mutations =
        [("8, %stack.0, 0", "4, %stack.0, 0"), ("8, %stack.0, 0", "8, %stack.0, 8"), ("$rdi", "$rsi")];
    assert_only_correct_output_passes(Machine::X86_64, input, &output, &mutations);
}
