//! Unusual input that llc accepts.

use alloc_core::{BlockId, VReg, check, validate};

use super::{LOOP, assert_lines, assign, get_read_error, with_function, wrap_body, write_allocated};
use crate::mir::Module;
use workloads::spill_all;

#[test]
fn blanks_and_comments_may_separate_any_two_tokens() {
    let clean = wrap_body(LOOP);
    for (compact, spaced) in [
        ("%7:gr32", "%7 : gr32"),
        ("%7:gr32", "%7 /* class */ :gr32"),
        ("%9.sub_32bit:gr64", "%9 . sub_32bit : gr64"),
        ("successors:", "successors :"),
        ("liveins: $edi, $rsi", "liveins : /* a */ $edi /* b, c */, $rsi : 0x1"),
        ("(0x60000000),", " ( 0x60000000 ) /* likely */ ,"),
        ("$rax = COPY", "/* result */ $rax = COPY"),
    ] {
        assert!(clean.contains(compact), "{compact}");
        assert_eq!(write_allocated(&clean.replace(compact, spaced)), write_allocated(&clean), "{spaced}");
    }
    let tied = "bb.0:\n%0:gr32 = MOV32ri 1\nINLINEASM &\"\", 1, 10, def %0, 2147483657, %0 ( tied-def 3 ), implicit _";
    assert_lines(&write_allocated(&wrap_body(tied)), "$eax(tied-def 3), implicit _");
}

#[test]
fn document_markers_are_optional_and_may_repeat() {
    let (first, second) =
        (wrap_body("bb.0:\nRET 0"), wrap_body("bb.0:\nRET 0").replace("name: f", "name: g"));
    let unmarked = |document: &str| document.replace("---\n", "");
    for (text, expected_lines) in [
        (format!("...\n{first}{second}"), [2, 9]),
        (format!("# comment\n... # end\n...\n{first}...\n{second}...\n"), [4, 12]),
        (format!("%YAML 1.2\n{first}{second}"), [2, 9]),
        (format!("---\n...\n{first}---\n{second}---\n...\n"), [3, 11]),
        (unmarked(&first) + &unmarked(&second), [1, 7]),
    ] {
        let module = Module::parse(&text).unwrap();
        assert_eq!(module.len(), 2, "{text}");
        assert_eq!([0, 1].map(|index| module.line(index)), expected_lines, "{text}");
        let functions = [0, 1].map(|index| {
            let mir = module.read(index).unwrap();
            mir.write(&spill_all(&mir.function).unwrap()).unwrap()
        });
        let output = module.header().to_owned() + &functions.concat();
        let reread = Module::parse(&output).unwrap();
        assert_eq!([0, 1].map(|index| reread.name(index)), ["f", "g"], "{output}");
    }
    assert_eq!(get_read_error("...\n---\n...\n"), "line 1: the file is empty: expected MIR");
}

#[test]
fn an_unquoted_name_extends_to_the_end_of_its_line() {
    for (entry, expected) in
        [("name: a,b", "a,b"), ("name : a[0]{b}:c#d # comment", "a[0]{b}:c#d"), ("name: 'a # b'", "a # b")]
    {
        let ir = format!("---\n|\n  define void @\"{expected}\"() {{\n  }}\n...\n");
        let text = ir + &wrap_body("bb.0:\nRET 0").replace("name: f", entry);
        assert_eq!(Module::parse(&text).unwrap().read(0).unwrap().function.name, expected);
    }
}

#[test]
fn booleans_have_all_of_yamls_spellings() {
    for (value, expected) in
        [("True", true), ("yes", true), ("'true'", true), ("on # comment", true), ("no", false)]
    {
        let text =
            wrap_body("bb.0:\nRET 0").replace("body:", &format!("exposesReturnsTwice: {value}\nbody:"));
        assert_eq!(with_function("x86_64", &text, |mir| mir.function.returns_twice), expected, "{value}");
    }
}

#[test]
fn after_global_isel_the_calls_attributes_tell_whether_one_returns_twice() {
    for (call, expected) in [
        ("%r = call i32 @setjmp(ptr null)", true),
        ("call void @\"in line\"()", true),
        ("%r = invoke i32 (ptr, ...) @setjmp(ptr null)", true),
        ("tail call void %p() #1, !dbg !1", true),
        ("call void %p() returns_twice", true),
        ("call void @setjmp2(ptr @setjmp, ptr @setjmp) #10", false),
        ("call void @returns_twice(ptr %returns_twice)", false),
        ("store ptr @setjmp, ptr %p", false),
    ] {
        let text = format!(
            "--- |\n  declare i32 @setjmp(ptr) #1\n  declare void @\"in line\"() returns_twice\n  \
             declare void @setjmp2(ptr, ptr) #10\n  define void @f(ptr %p) #1 {{\n    {call}\n  }}\n  \
             attributes #1 = {{ nounwind returns_twice }}\n  attributes #10 = {{ nounwind }}\n...\n\
             ---\nname: f\nselected: true\nbody: |\n  bb.0:\n    RET 0\n...\n"
        );
        assert_eq!(Module::parse(&text).unwrap().read(0).unwrap().function.returns_twice, expected, "{call}");
    }
}

#[test]
fn the_def_of_a_patchpoint_is_optional() {
    let create_file = |inst: &str| wrap_body(&format!("bb.0:\n{inst}, csr_64, implicit-def $rsp\nRET 0"));
    for inst in ["PATCHPOINT 7, 16, 0, 0, 0", "%0:gr64 = PATCHPOINT 7, 16, 0, 0, 13"] {
        assert_lines(&write_allocated(&create_file(inst)), "PATCHPOINT 7, 16, 0, 0,");
    }
    assert_eq!(
        get_read_error(&create_file("PATCHPOINT 7, 16, 0, 0")),
        "line 6: PATCHPOINT takes 5 operands, not 4"
    );
    assert_eq!(
        get_read_error(&create_file("%0:gr64 = PATCHPOINT 7, 16, 0, 0")),
        "line 6: PATCHPOINT takes 6 operands, not 5"
    );
}

#[test]
fn only_a_laid_out_frame_is_the_wrong_stage() {
    let text = wrap_body("bb.0:\n$eax = frame-setup MOV32ri 1\nRET 0, $eax");
    assert_lines(&write_allocated(&text), "$eax = frame-setup MOV32ri 1");
    let framed = text.replace("body:", "frameInfo:\n  isCalleeSavedInfoValid: true\nbody:");
    assert!(get_read_error(&framed).starts_with("line 4: the stack frame is already laid out"));
}

#[test]
fn live_ins_are_inferred_where_liveness_is_not_tracked() {
    let body = "bb.0:
        %0:gr32 = COPY $edi
        $ecx = MOV32ri 1
        $dl = MOV8ri 2
        bb.1:
        %1:gr32 = MOV32ri 3
        JCC_1 %bb.1, 5, implicit undef $eflags
        bb.2:
        RET 0, implicit $esi, implicit $ecx, implicit $dx, implicit %0, implicit %1";
    let text = wrap_body(body).replace("tracksRegLiveness: true\n", "");
    with_function("x86_64", &text, |mir| {
        let get_names = |block: usize| {
            let live_ins = mir.function.live_ins(BlockId::new(block)).iter();
            let mut names: Vec<_> = live_ins.map(|&reg| &*mir.function.target().register(reg).name).collect();
            names.sort_unstable();
            names
        };
        assert_eq!(get_names(0), ["dh", "edi", "esi"]);
        assert_eq!([get_names(1), get_names(2)], [["dx", "ecx", "esi"]; 2]);
        check(&mir.function, &spill_all(&mir.function).unwrap()).unwrap();
    });

    let tracked = wrap_body(body);
    let clobbered = text.replace("%0:gr32 = COPY $edi", "CALL64pcrel32 @g, csr_64\n  %0:gr32 = COPY $edi");
    for invalid in [tracked, clobbered] {
        let error = validate(&Module::parse(&invalid).unwrap().read(0).unwrap().function).unwrap_err();
        assert!(error.to_string().contains("$edi is read, but has no value"), "{error}");
    }
}

#[test]
fn large_ids_do_not_allocate_large_tables() {
    let body = "bb.1073741823:
        %8388607:gr32 = MOV32ri 1
        %4294967295:gr32 = COPY %08388607
        %000000001:gr32 = COPY %4294967295
        MOV32mr %stack.1073741823, 1, $noreg, 0, $noreg, %1
        RET 0";
    let text = wrap_body(body).replace("body:", "stack:\n- { id: 1073741823, size: 4 }\nbody:");
    with_function("x86_64", &text, |mir| {
        assert!(mir.parsed.virtuals.index_limit() <= text.len());
        assert_eq!(mir.function.vreg_classes().len(), 3);
        let names = [0, 1, 2].map(|index| mir.source_name(VReg::new(index)).to_string());
        assert_eq!(names, ["%8388607", "%1", "%4294967295"]);
    });
}

#[test]
fn a_def_of_part_of_a_vector_group_names_only_that_part() {
    let body = "bb.0:
        undef %0.sub_vrm1_1:vrm2 = PseudoVID_V_M1 undef %0.sub_vrm1_1, 4, 4, 3
        %0.sub_vrm1_0:vrm2 = PseudoVID_V_M1 undef %0.sub_vrm1_0, 4, 4, 3
        PseudoRET implicit %0";
    with_function("riscv64", &wrap_body(body), |mir| {
        let allocation = assign(mir, &["v8m2"]);
        check(&mir.function, &allocation).unwrap();
        assert_lines(
            &mir.write(&allocation).unwrap(),
            "renamable $v9 = PseudoVID_V_M1 undef renamable $v9, 4, 4, 3
            renamable $v8 = PseudoVID_V_M1 undef renamable $v8, 4, 4, 3
            PseudoRET implicit killed renamable $v8m2",
        );
    });
}
