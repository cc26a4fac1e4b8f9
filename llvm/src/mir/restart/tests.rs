use crate::mir::{MirError, Module};

/// Writes the function `f`, which has no virtual register, with these `sections` and body lines.
fn write_function(target_name: &str, sections: &str, lines: &[&str]) -> Result<String, MirError> {
    let body = lines.join("\n    ");
    let text =
        format!("---\nname: f\ntracksRegLiveness: true\n{sections}body: |\n  bb.0:\n    {body}\n...\n");
    let module = Module::parse_for(text, target_name).unwrap();
    let mir = module.read(0).unwrap();
    mir.write(&workloads::spill_all(&mir.function).unwrap())
}

fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected `{expected}` in\n{text}");
}

#[test]
fn locals_are_listed_by_offset_with_padding_for_a_removed_object() {
    let sections = "frameInfo: { localFrameSize: 5024 }\nstack:\n\
        - { id: 0, size: 5000, alignment: 16, local-offset: -5024 }\n\
        - { id: 1, size: 1, alignment: 4, local-offset: -4 }\n\
        - { id: 3, size: 4, alignment: 4, local-offset: -20 }\n";
    let text = write_function("aarch64", sections, &["RET_ReallyLR"]).unwrap();
    assert_contains(&text, "stackProtector: '%stack.4'");
    assert_contains(
        &text,
        "stack:
  - { id: 4, size: 1, alignment: 16 }
  - { id: 1, size: 1, alignment: 4, local-offset: -4 }
  - { id: 5, size: 12, alignment: 1 }
  - { id: 3, size: 4, alignment: 4, local-offset: -20 }
  - { id: 0, size: 5000, alignment: 16, local-offset: -5024 }
",
    );
    let error = write_function("aarch64", &sections.replace("-20", "-4"), &["RET_ReallyLR"]).unwrap_err();
    assert_contains(&error.message, "`local-offset` of %stack.3");
}

#[test]
fn pushes_become_stores_from_the_highest_offset() {
    let lines = [
        "ADJCALLSTACKDOWN64 16, 0, 16, implicit-def $rsp, implicit $rsp",
        "PUSH64i32 7, implicit-def $rsp, implicit $rsp",
        "CFI_INSTRUCTION adjust_cfa_offset 8",
        "PUSH64i32 9, implicit-def $rsp, implicit $rsp",
        "CFI_INSTRUCTION adjust_cfa_offset 8",
        "ADJCALLSTACKUP64 16, 0, implicit-def $rsp, implicit $rsp",
        "RET 0",
    ];
    assert_contains(
        &write_function("x86_64", "", &lines).unwrap(),
        "ADJCALLSTACKDOWN64 16, 0, 0, implicit-def $rsp, implicit $rsp
    MOV64mi32 $rsp, 1, $noreg, 8, $noreg, 7
    MOV64mi32 $rsp, 1, $noreg, 0, $noreg, 9
    ADJCALLSTACKUP64",
    );
}

#[test]
fn only_access_sizes_that_llc_rejects_become_unknown() {
    let lines = [65528, 65536]
        .map(|bits| format!("MOV8mi $rsp, 1, $noreg, 0, $noreg, 0 :: (store (s{bits}), align 1)"));
    let text = write_function("x86_64", "", &[&lines[0], &lines[1], "RET 0"]).unwrap();
    assert_contains(&text, "(store (s65528), align 1)");
    assert_contains(&text, "(store unknown-size, align 1)");
}

#[test]
fn a_tail_call_that_grows_the_argument_area_is_rejected_at_its_line() {
    let write =
        |adjustment: i32| write_function("x86_64", "", &[&format!("TCRETURNdi64 &g, {adjustment}, csr_64")]);
    assert!(write(16).is_ok());
    let error = write(-16).unwrap_err();
    assert_eq!(error.line, 6);
    assert_contains(&error.message, "16 bytes");
}

#[test]
fn a_library_call_that_may_be_outlined_names_the_mangled_symbol() {
    for (triple, expected) in
        [("aarch64-linux-gnu", "<mcsymbol fmodf>"), ("aarch64-apple-macosx", "<mcsymbol _fmodf>")]
    {
        let text = format!(
            "--- |\n  target triple = \"{triple}\"\n  define void @f() minsize {{\n    ret void\n  }}\n...\n\
             ---\nname: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    TCRETURNdi &fmodf, 0\n...\n"
        );
        let module = Module::parse(&text).unwrap();
        let mir = module.read(0).unwrap();
        assert_contains(&mir.write(&workloads::spill_all(&mir.function).unwrap()).unwrap(), expected);
    }
}
