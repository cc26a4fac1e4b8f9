//! Recognition of the LLVM release, and the syntax that differs between releases.

use alloc_core::InstKind;

use super::{assert_lines, assign, find_inst, get_read_error, with_function, wrap_body, write_allocated};
use crate::Release::{self, Llvm22, Llvm23};
use crate::mir::Module;

const RETURN: &str = "bb.0:\nRET 0";

fn create_file(header: &str, body: &str) -> String {
    wrap_body(body).replace("body:", &format!("{header}\nbody:"))
}

fn create_file_with_inst(inst: &str) -> String {
    wrap_body(&format!("bb.0:\nliveins: $rdi\n%0:gr32 = COPY $edi\n{inst}\nRET 0"))
}

/// Reads all functions.
fn read_release(text: &str, named: Option<Release>) -> Result<Release, String> {
    let module = Module::parse_for_release(text, "x86_64", named).map_err(|error| error.to_string())?;
    for index in 0..module.len() {
        module.read(index).map_err(|error| error.to_string())?;
    }
    Ok(module.release())
}

#[test]
fn each_difference_identifies_its_release_and_contradicts_the_other() {
    let with_header = |header| create_file(header, RETURN);
    let with_access = |access_type| {
        create_file_with_inst(&format!(
            "%1:gr64 = MOV64rm $rdi, 1, $noreg, 0, $noreg :: (load ({access_type}))"
        ))
    };
    let cases = [
        (Llvm22, with_header("hasFakeUses: false\nframeInfo:\n  maxAlignment: 1")),
        (Llvm22, create_file_with_inst("%1:gr64 = SUBREG_TO_REG 0, %0, %subreg.sub_32bit")),
        (Llvm23, create_file_with_inst("%1:gr64 = SUBREG_TO_REG killed %0, %subreg.sub_32bit")),
        (Llvm23, with_header("hasFakeUses: false\nframeInfo:\n  framePointerPolicy: none")),
        (Llvm23, with_header("prefetch-targets: []")),
        (Llvm23, with_header("registers:\n  - { id: 1, class: gr32, split-from: '%0' }")),
        (Llvm23, with_header("registers:\n  - { id: 1, class: gr32, assigned-phys: '$eax' }")),
        (Llvm23, create_file_with_inst("%1:gr32 = lr-split COPY %0")),
        (Llvm23, create_file_with_inst("INLINEASM &\"a, 1\", sideeffect attdialect, reguse:GR32, %0")),
        (Llvm23, with_access("i64")),
        (Llvm23, with_access("<2 x f32>")),
    ];
    for (expected, text) in cases {
        assert_eq!(read_release(&text, None), Ok(expected), "{text}");
        assert_eq!(read_release(&text, Some(expected)), Ok(expected), "{text}");
        let other = if expected == Llvm22 { Llvm23 } else { Llvm22 };
        let message = read_release(&text, Some(other)).unwrap_err();
        assert!(message.contains(&format!("is MIR of LLVM {expected} or ")), "{message}");
        assert!(message.ends_with(&format!("but the file is read as LLVM {other}")), "{message}");
    }
}

#[test]
fn text_without_evidence_has_the_named_or_default_release() {
    for text in [
        wrap_body(RETURN),
        create_file("frameInfo:\n  maxAlignment: 1", RETURN),
        create_file_with_inst("; %1:gr32 = lr-split COPY %0"),
        create_file_with_inst("INLINEASM &\"a, lr-split b\", 1 /* sideeffect attdialect */"),
        create_file_with_inst("%1:gr64 = MOV64rm $rdi, 1, $noreg, 0, $noreg :: (load (s64) from %ir.i64)"),
    ] {
        assert_eq!(read_release(&text, None), Ok(Llvm22), "{text}");
        assert_eq!(read_release(&text, Some(Llvm23)), Ok(Llvm23), "{text}");
    }
}

#[test]
fn a_later_function_can_identify_or_contradict_the_release() {
    let second = create_file("prefetch-targets: []", RETURN).replace("name: f", "name: g");
    assert_eq!(read_release(&(wrap_body(RETURN) + &second), None), Ok(Llvm23));
    let first = create_file("hasFakeUses: false\nframeInfo:\n  maxAlignment: 1", RETURN);
    assert_eq!(
        read_release(&(first + &second), None).unwrap_err(),
        "line 14: `prefetch-targets` is MIR of LLVM 23 or later, but the file is read as LLVM 22"
    );
}

#[test]
fn releases_without_machine_data_are_rejected() {
    let old = create_file("hasFakeUses: false\nframeInfo:\n  savePoint: ''", RETURN);
    for named in [None, Some(Llvm22)] {
        assert_eq!(
            read_release(&old, named).unwrap_err(),
            "line 6: a `savePoint` that is not a list is MIR of LLVM 21 or earlier, \
             and ralab has machine data only for LLVM 22, 23"
        );
    }
    assert!(get_read_error(&create_file("hasEHCatchret: false", RETURN)).contains("LLVM 20 or earlier"));

    let from_clang = |major: u32| {
        let ir =
            format!("--- |\n  define void @f() {{\n  }}\n  !0 = !{{!\"clang version {major}.1.0\"}}\n...\n");
        ir + &wrap_body(RETURN)
    };
    assert!(
        get_read_error(&from_clang(99))
            .starts_with("line 4: the IR is from clang 99: ralab has no machine data")
    );
    assert_eq!(read_release(&from_clang(99), Some(Llvm23)), Ok(Llvm23));
    assert_eq!(read_release(&from_clang(19), None), Ok(Llvm22));
}

#[test]
fn unknown_keys_are_rejected() {
    for (header, line) in [("newKey: 1", 4), ("frameInfo:\n  newKey: 1", 5)] {
        let message = get_read_error(&create_file(header, RETURN));
        assert!(message.starts_with(&format!("line {line}: unknown key `newKey`")), "{message}");
    }
}

#[test]
fn subreg_to_reg_is_a_copy_in_both_forms() {
    for immediate in ["0, ", ""] {
        let text =
            create_file_with_inst(&format!("%1:gr64 = SUBREG_TO_REG {immediate}%0, %subreg.sub_32bit"));
        with_function("x86_64", &text, |mir| {
            assert_eq!(mir.function.insts()[find_inst(mir, "SUBREG_TO_REG")].kind, InstKind::Copy);
            assert_lines(
                &mir.write(&assign(mir, &["edi", "rax"])).unwrap(),
                &format!("$rax = SUBREG_TO_REG {immediate}killed renamable $edi, %subreg.sub_32bit"),
            );
        });
    }
}

#[test]
fn symbolic_inline_assembly_flags_are_copied() {
    let text = create_file_with_inst(
        "INLINEASM &\"\", sideeffect attdialect, regdef:GR32, def %0, reguse tiedto:$0, %0(tied-def 3), imm, 3",
    );
    assert_lines(
        &write_allocated(&text),
        "INLINEASM &\"\", sideeffect attdialect, regdef:GR32, def renamable $eax, \
         reguse tiedto:$0, killed renamable $eax(tied-def 3), imm, 3",
    );
}
