mod accepted;
mod context;
mod debug;
mod profile;
mod releases;
mod stack_maps;

use alloc_core::{
    Allocation, BlockId, EdgeId, Edit, EditKind, Function, IndexVec, InsertPoint, InstDisposition, InstId,
    InstKind, LaneMask, Location, Operand, OperandFlags, RematCost, Slot, SlotId, VReg, check, validate,
};

use super::{MirFunction, Module};
use workloads::spill_all;

/// A file with one function, whose body starts on line 5.
fn wrap_body(body: &str) -> String {
    let body: String = body.trim().lines().map(|line| format!("  {}\n", line.trim())).collect();
    format!("---\nname: f\ntracksRegLiveness: true\nbody: |\n{body}...\n")
}

fn with_function<T>(target: &str, text: &str, test: impl FnOnce(&MirFunction) -> T) -> T {
    let module = Module::parse_for(text, target).unwrap();
    let mir = module.read(0).unwrap();
    validate(&mir.function).unwrap();
    test(&mir)
}

fn find_inst(mir: &MirFunction, containing: &str) -> InstId {
    mir.function.insts().indices().find(|&inst| mir.text(inst).contains(containing)).unwrap()
}

fn find_operand(mir: &MirFunction, containing: &str, index: usize) -> Operand {
    mir.function.operands(find_inst(mir, containing))[index]
}

fn get_class_name(function: &Function, operand: Operand) -> &str {
    &function.target().class(operand.class).name
}

/// Assigns each virtual register the register named in `locations`, or slot 0 for an empty name.
fn assign(mir: &MirFunction, locations: &[&str]) -> Allocation {
    let (function, isa) = (&mir.function, mir.parsed.subtarget.isa());
    let get_location = |vreg: VReg| {
        isa.find_register(locations[vreg.index()]).map_or(Location::Slot(SlotId::new(0)), Location::Reg)
    };
    let locations = function.all_operands().iter().map(|operand| match operand.reg.as_virtual() {
        Some(vreg) => get_location(vreg),
        None => Location::Reg(operand.reg.as_physical().unwrap()),
    });
    Allocation {
        locations: locations.collect(),
        dispositions: IndexVec::from_vec(vec![InstDisposition::Kept; function.insts().len()]),
        slots: IndexVec::from_vec(vec![Slot { size: 8, align: 8, scalable: false }]),
        ..Allocation::default()
    }
}

#[track_caller]
fn assert_lines(text: &str, expected: &str) {
    let trimmed = |text: &str| {
        text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    };
    assert!(trimmed(text).contains(&trimmed(expected)), "expected\n{}\nin\n{text}", trimmed(expected));
}

fn get_read_error(text: &str) -> String {
    Module::parse(text).and_then(|module| module.read(0).map(drop)).unwrap_err().to_string()
}

const LOOP: &str = "
    bb.0:
    liveins: $edi, $rsi
    %7:gr32 = COPY $edi
    %3:gr64_nosp = COPY $rsi
    undef %9.sub_32bit:gr64 = MOV32r0 implicit-def dead $eflags
    bb.1:
    successors: %bb.1(0x60000000), %bb.2(0x20000000)
    %9:gr64 = ADD64rm %9, $noreg, 8, %3, 0, $noreg, implicit-def dead $eflags :: (load (s64), !range <0x55d0>, !tbaa !1)
    %7:gr32 = nsw DEC32r %7, implicit-def $eflags
    JCC_1 %bb.1, 5, implicit killed $eflags
    JMP_1 %bb.2
    bb.2:
    $rax = COPY %9
    RET 0, $rax";

#[test]
fn a_loop_is_lowered_to_a_valid_function() {
    with_function("x86_64", &wrap_body(LOOP), |mir| {
        let function = &mir.function;
        assert_eq!(function.instruction_count, 9);
        assert_eq!(mir.source_name(VReg::new(0)).to_string(), "%3");
        assert_eq!(function.vreg_classes().len(), 3);
        let probabilities: Vec<f32> = function.edges().iter().map(|edge| edge.probability).collect();
        assert_eq!(probabilities, [1.0, 0.75, 0.25]);
        assert_eq!(function.terminator(BlockId::new(1)), Some(find_inst(mir, "JCC_1")));
        assert_eq!(mir.line(find_inst(mir, "DEC32r")), 13);
        assert_eq!(function.insts()[find_inst(mir, "MOV32r0")].remat, Some(RematCost::Cheap));
        assert_eq!(find_operand(mir, "DEC32r", 1).flags, OperandFlags::TIED | OperandFlags::FOLDABLE);
    });
}

#[test]
fn an_operand_takes_the_widest_class_that_its_instruction_allows() {
    let body = "bb.0:
        liveins: $edi
        %0:gr32_abcd = COPY $edi
        %1:gr32_norex = MOVZX32rr8_NOREX %0.sub_8bit_hi
        %1:gr32_norex = ADD32rr %1, %0, implicit-def dead $eflags
        INLINEASM &\"a, b; (\", 1 /* x, y */, 9 /* reguse */, %1
        RET 0";
    with_function("x86_64", &wrap_body(body), |mir| {
        let class = |text, index| get_class_name(&mir.function, find_operand(mir, text, index));
        assert_eq!([class("COPY", 0), class("MOVZX", 1), class("ADD32rr", 2)], ["gr32", "gr32_abcd", "gr32"]);
        assert_eq!(class("INLINEASM", 0), "gr32_norex");
    });
}

#[test]
fn only_what_fills_or_starts_a_slot_is_folded() {
    let body = "bb.0:
        liveins: $rdi
        %0:gr64_abcd = COPY $rdi
        undef %1.sub_32bit:gr64 = MOV32rr %0.sub_32bit
        %2:gr32_norex = MOVZX32rr8_NOREX %0.sub_8bit_hi
        %3:gr64 = SUBREG_TO_REG 0, %2, %subreg.sub_32bit
        %3:gr64 = ADD64rr %3, %3, implicit-def dead $eflags
        RET 0";
    with_function("x86_64", &wrap_body(body), |mir| {
        let folds =
            |text| [0, 1].map(|index| find_operand(mir, text, index).flags.contains(OperandFlags::FOLDABLE));
        assert_eq!(folds("MOV32rr"), [false, true]);
        assert_eq!(folds("MOVZX"), [false, false]);
        assert_eq!(folds("SUBREG_TO_REG"), [false, true]);
        assert_eq!(folds("ADD64rr"), [false, false]);
        assert_eq!(mir.function.insts()[find_inst(mir, "SUBREG_TO_REG")].kind, InstKind::Copy);
    });
}

#[test]
fn no_tuple_member_is_folded_at_slot_offset_zero() {
    let body = "bb.0:
        %0:qq = IMPLICIT_DEF
        %1:fpr128 = COPY %0.qsub1
        %2:fpr64 = COPY %1.dsub
        %3:fpr64 = COPY %0.dsub1
        %4:xseqpairsclass = IMPLICIT_DEF
        %5:gpr64 = COPY %4.subo64
        %6:gpr32 = COPY %5.sub_32
        RET_ReallyLR";
    with_function("aarch64", &wrap_body(body), |mir| {
        let folds = |text| find_operand(mir, text, 1).flags.contains(OperandFlags::FOLDABLE);
        assert_eq!(["%0.qsub1", "%0.dsub1", "%4.subo64"].map(folds), [false; 3]);
        assert_eq!(["%1.dsub", "%5.sub_32"].map(folds), [true; 2]);
    });
}

#[test]
fn only_constant_loads_are_rematerialized() {
    let body = "bb.0:
        %0:gr64 = MOV64rm $rip, 1, $noreg, target-flags(x86-gotpcrel) @g, $noreg :: (load (s64) from got)
        %1:gr64 = MOV64rm %0, 1, $noreg, 0, $noreg :: (load (s64) from @g)
        %2:gr64 = MOV64rm %fixed-stack.0, 1, $noreg, 0, $noreg :: (load (s64) from %fixed-stack.0)
        %3:gr64 = MOV64rm %fixed-stack.1, 1, $noreg, 0, $noreg :: (load (s64) from %fixed-stack.1)
        %4:gr64 = LEA64r %0, 1, $noreg, 8, $noreg
        %5:gr64 = LEA64r $rsp, 1, $noreg, 8, $noreg
        RET 0";
    let objects = "fixedStack:\n- id: 0\n  isImmutable: true\n- { id: 1 }\nbody:";
    with_function("x86_64", &wrap_body(body).replace("body:", objects), |mir| {
        let remats: Vec<_> = mir.function.insts().raw[1..7].iter().map(|inst| inst.remat).collect();
        assert_eq!(
            remats,
            [Some(RematCost::Load), None, Some(RematCost::Load), None, Some(RematCost::Plain), None]
        );
    });
}

#[test]
fn a_call_that_may_throw_ends_its_block() {
    let body = "bb.0:
        successors: %bb.1, %bb.2
        CALL64pcrel32 @g, csr_64, implicit $rsp, implicit-def $eax
        %0:gr32 = COPY $eax
        bb.1:
        RET 0
        bb.2 (landing-pad):
        liveins: $rax, $rdx
        EH_LABEL <mcsymbol >
        RET 0";
    with_function("x86_64", &wrap_body(body), |mir| {
        let function = &mir.function;
        assert_eq!(function.terminator(BlockId::ENTRY), Some(find_inst(mir, "CALL")));
        let edges: Vec<_> =
            function.edges().iter().map(|edge| (edge.from.raw(), edge.to.raw(), edge.splittable)).collect();
        assert_eq!(edges, [(0, 3, false), (0, 1, false), (1, 2, true)]);
        assert_eq!(
            function.live_ins(BlockId::new(1)),
            [mir.parsed.subtarget.isa().find_register("eax").unwrap()]
        );
    });
}

#[test]
fn the_output_is_what_llvms_rewriter_would_leave() {
    with_function("x86_64", &wrap_body(LOOP), |mir| {
        let allocation = assign(mir, &["rsi", "", "rcx"]);
        check(&mir.function, &allocation).unwrap();
        let text = mir.write(&allocation).unwrap();
        assert_lines(&text, "- { id: 0, type: spill-slot, size: 8, alignment: 8, stack-id: default }");
        assert_lines(
            &text,
            "liveins: $edi, $rsi
            MOV32mr %stack.0, 1, $noreg, 0, $noreg, killed $edi :: (store (s32) into %stack.0, align 8)
            renamable $ecx = MOV32r0 implicit-def dead $eflags, implicit-def $rcx
            bb.1:
            successors: %bb.1(0x60000000), %bb.2(0x20000000)
            liveins: $rcx, $rsi
            renamable $rcx = ADD64rm killed renamable $rcx, $noreg, 8, renamable $rsi, 0, $noreg, \
              implicit-def dead $eflags :: (load (s64), !tbaa !1)
            nsw DEC32m %stack.0, 1, $noreg, 0, $noreg, implicit-def $eflags :: (load (s32) from %stack.0, align 8), \
              (store (s32) into %stack.0, align 8)",
        );
        assert_lines(&text, "liveins: $rcx\n$rax = COPY killed renamable $rcx\nRET 0, killed $rax");
    });
}

/// Writes the function with a remat of its first instruction on each of these edges.
fn with_split_edges(text: &str, edges: &[usize]) -> String {
    with_function("x86_64", text, |mir| {
        let mut allocation = assign(mir, &["rax"]);
        let to = mir.parsed.subtarget.isa().find_register("rax").unwrap();
        let kind = EditKind::Remat { inst: InstId::new(1), to, inputs: [].into(), flag_safe: true };
        let edit = |&edge| Edit {
            insert_point: InsertPoint::Edge(EdgeId::new(edge)),
            vreg: VReg::new(0),
            kind: kind.clone(),
        };
        allocation.edits = edges.iter().map(edit).collect();
        check(&mir.function, &allocation).unwrap();
        mir.write(&allocation).unwrap()
    })
}

#[test]
fn blocks_on_split_edges_avoid_jumps() {
    let body = "bb.0:
        liveins: $eflags
        undef %0.sub_32bit:gr64 = MOV32ri 7
        JCC_1 %bb.2, 4, implicit $eflags
        JMP_1 %bb.3
        bb.1:
        RET 0
        bb.2:
        $rax = COPY %0
        RET 0, $rax
        bb.3:
        RET 0";
    let text = with_split_edges(&wrap_body(body), &[0, 1]);
    assert_lines(&text, "JCC_1 %bb.4, 4, implicit killed $eflags\nbb.5:\nsuccessors: %bb.3(0x80000000)");
    assert_lines(&text, "JMP_1 %bb.3\nbb.1:");
    assert_lines(&text, "renamable $eax = MOV32ri 7, implicit-def $rax\nbb.2:");
    assert_eq!(text.matches("JMP_1").count(), 1);
}

#[test]
fn a_jump_table_is_retargeted_only_if_one_jump_uses_it() {
    let jump = "successors: %bb.1, %bb.2\nundef %0.sub_32bit:gr64 = MOV32ri 7\nJMP64r %0";
    let table =
        "jumpTable:\n  entries:\n    - id: 0\n      blocks: [ '%bb.1', '%bb.2',\n       '%bb.1' ]\nbody:";
    let text = |last: &str| {
        wrap_body(&format!("bb.0:\n{jump}\nbb.1:\nRET 0\nbb.2:\n{last}")).replace("body:", table)
    };
    assert_lines(&with_split_edges(&text("RET 0"), &[0]), "blocks: [ '%bb.3', '%bb.2',\n'%bb.3' ]");
    with_function("x86_64", &text(jump), |mir| {
        assert!(mir.function.edges().iter().all(|edge| !edge.splittable))
    });
}

#[test]
fn a_partially_live_tuple_is_copied_by_sub_register_in_a_safe_order() {
    let body = "bb.0:\n%0:vrn3m1 = IMPLICIT_DEF\nPseudoRET";
    with_function("riscv64", &wrap_body(body), |mir| {
        let (isa, target) = (mir.parsed.subtarget.isa(), mir.function.target());
        let lanes = |name| target.spec().sub_reg_indices[isa.find_sub_reg_index(name).unwrap()].lanes;
        let [from, to] = ["v8_v9_v10", "v10_v11_v12"].map(|name| isa.find_register(name).unwrap());
        let mut allocation = assign(mir, &["v8_v9_v10"]);
        let lanes: LaneMask = lanes("sub_vrm1_0") | lanes("sub_vrm1_2");
        let (get_location, vreg) = (InsertPoint::After(InstId::new(1)), VReg::new(0));
        allocation.edits.push(Edit {
            insert_point: get_location,
            vreg,
            kind: EditKind::Copy { from, to, lanes },
        });
        let expected = "dead renamable $v12 = COPY killed renamable $v10\ndead renamable $v10 = COPY killed renamable $v8";
        assert_lines(&mir.write(&allocation).unwrap(), expected);
    });
}

/// A file for a processor that has high words.
fn create_z13_file(body: &str) -> String {
    format!(
        "--- |\n  define void @f() \"target-cpu\"=\"z13\" {{\n    ret void\n  }}\n...\n{}",
        wrap_body(body)
    )
}

#[test]
fn systemz_reaches_special_registers_through_low_words() {
    let body = "bb.0:
        liveins: $cc
        %0:grx32bit = COPY $a0
        %1:grx32bit = COPY $cc
        %2:grx32bit = COPY %1
        %2:grx32bit = LOCRMux %2, %0, 14, 8, implicit $cc
        $a2 = COPY %0
        Return";
    with_function("s390x", &create_z13_file(body), |mir| {
        let classes =
            mir.function.vreg_classes().iter().map(|&class| &*mir.function.target().class(class).name);
        assert_eq!(classes.collect::<Vec<_>>(), ["gr32bit"; 3]);
        assert_eq!(get_class_name(&mir.function, find_operand(mir, "LOCRMux", 0)), "gr32bit");
        assert_eq!(get_class_name(&mir.function, find_operand(mir, "COPY %1", 0)), "grx32bit");
        assert!(find_operand(mir, "LOCRMux", 2).flags.contains(OperandFlags::SAME_HALF));
        let text = mir.write(&assign(mir, &["r1l", "r2l", "r3l"])).unwrap();
        assert_lines(&text, "renamable $r1l = EAR $a0\nrenamable $r2l = IPM implicit $cc");
        assert_lines(&text, "$a2 = SAR killed renamable $r1l");
    });
}

#[test]
fn a_conditional_move_from_a_high_word_is_left_to_the_hints() {
    let body = "bb.0:
        liveins: $cc
        %0:grh32bit = IMPLICIT_DEF
        %1:grx32bit = IMPLICIT_DEF
        %1:grx32bit = LOCRMux %1, %0, 14, 8, implicit $cc
        Return";
    with_function("s390x", &create_z13_file(body), |mir| {
        let classes = [0, 2].map(|index| get_class_name(&mir.function, find_operand(mir, "LOCRMux", index)));
        assert_eq!(classes, ["grx32bit", "grh32bit"]);
    });
}

fn write_allocated(text: &str) -> String {
    with_function("x86_64", text, |mir| mir.write(&spill_all(&mir.function).unwrap()).unwrap())
}

#[test]
fn line_endings_and_byte_order_marks_do_not_change_the_function() {
    let clean = wrap_body(LOOP);
    let variants = [
        clean.replace('\n', "\r\n"),
        clean.replace(' ', "\u{a0}"),
        format!("\u{feff}{clean}"),
        clean.trim_end().into(),
        clean.replace("...\n", ""),
        clean.replace("\n  ", "\n\t"),
        clean.replace("$edi\n", "$edi \t\n").replace(", 5,", " ,5 , /* not zero */"),
        format!("# RUN: llc\n\n{clean}\n# the end\n"),
        clean
            .replace("  bb.1:", "  ; the loop\n\n  bb.1:")
            .replace("JMP_1 %bb.2", "JMP_1 %bb.2 ; leave, at last"),
        clean.replace("%9", "%sum"),
        clean.replace(
            "  JCC_1",
            "  DBG_VALUE $noreg, $noreg, !1, !DIExpression(DW_OP_plus_uconst, 1)\n  JCC_1",
        ),
    ];
    let code = |text: &str| {
        let lines = write_allocated(text)
            .lines()
            .filter(|line| line.starts_with("    ") && !line.contains("DBG_"))
            .count();
        (lines, with_function("x86_64", text, |mir| mir.function.all_operands().len()))
    };
    for variant in &variants[..8] {
        assert_eq!(write_allocated(variant), write_allocated(&clean), "{variant}");
    }
    for variant in &variants[8..] {
        assert_eq!(code(variant), code(&clean), "{variant}");
    }
}

#[test]
fn errors_name_the_cause_and_the_line() {
    let cases = [
        ("DEC32r", "DEC33r", "line 13: x86_64 has no opcode `DEC33r`"),
        ("gr64_nosp", "gr65", "line 8: x86_64 has no register class `gr65`"),
        ("COPY $rsi", "COPY $rsx", "line 8: x86_64 has no register `$rsx`"),
        ("sub_32bit", "sub_33bit", "line 9: x86_64 has no sub-register index `sub_33bit`"),
        ("DEC32r %7", "DEC32r %3", "line 13: %3 is of class gr64_nosp, but DEC32r needs gr32"),
        ("%7:gr32 = nsw", "%8:gr32 = nsw", "line 13: operands 0 and 1 of DEC32r are tied"),
        ("COPY %9", "COPY %10", "line 17: %10 has no class"),
        ("COPY %9", "COPY %99999999999", "line 17: `%99999999999` should be a register number below"),
        ("JMP_1 %bb.2", "JMP_1 %bb.5", "line 15: there is no block bb.5"),
        ("JMP_1 %bb.2", "JMP_1 %bb.0", "line 15: bb.0 is not among this block's successors"),
        ("%bb.1, 5,", "%bb.1,", "line 14: JCC_1 takes 2 operands, not 1"),
        ("(0x20000000)", "(half)", "line 11: `%bb.2(half)` has no valid branch weight"),
        ("$rax = COPY %9", "%4:gr64 = PHI %9, %bb.1", "line 17: PHI belongs to an earlier stage"),
        ("tracksRegLiveness", "isSSA", "line 3: the function is still in SSA form"),
        ("body:", "stack:\n- { id: 4294967295 }\nbody:", "line 5: `id` should be below"),
        ("body:", "corpse:", "line 1: this function has no `body:`"),
        ("---", "int main() {}", "line 1: this is not MIR"),
        ("---", "--- |\n  target triple = \"vax\"\n...\n---", "line 2: unknown target `vax`"),
        (
            "---",
            "--- |\n  define void @f() {\n  }\n  define void @g() {\n  }\n---",
            "line 4: function `g` has IR but no",
        ),
    ];
    for (good, bad, expected) in cases {
        let message = get_read_error(&wrap_body(LOOP).replacen(good, bad, 1));
        assert!(message.starts_with(expected), "{message}");
    }
    let allocated = write_allocated(&wrap_body(LOOP).replace("body:", "noVRegs: false\nbody:"));
    assert!(get_read_error(&allocated).contains("already allocated"));
}

#[test]
fn cached_implicit_operands_parse_the_same_in_each_context() {
    let with = |operands: &str| {
        wrap_body(&format!("bb.0:\n%0:gr32 = MOV32ri 1\nRET 0, implicit undef $eax{operands}"))
    };
    for _ in 0..2 {
        for rest in ["", ", implicit %0", ", implicit $noreg, implicit undef $ecx", ", debug-location !1"] {
            let output = write_allocated(&with(rest));
            let line = output.lines().find(|line| line.contains("RET 0, implicit undef $eax")).unwrap();
            assert_eq!(line.matches(',').count(), 1 + rest.matches(',').count(), "{line}");
        }
        assert_eq!(
            get_read_error(&with(", implicit $x0")),
            "line 7: x86_64 has no register `$x0` in LLVM 22"
        );
        assert_eq!(get_read_error(&with("%0")), "line 7: expected `,` before `%0`");
        let elsewhere = wrap_body("bb.0:\nRET_ReallyLR implicit undef $eax");
        let error = Module::parse_for(&*elsewhere, "aarch64").unwrap().read(0).map(drop).unwrap_err();
        assert_eq!(error.message, "aarch64 has no register `$eax` in LLVM 22");
    }
}

#[test]
fn every_truncation_is_rejected() {
    let whole = format!("--- |\n  define void @f() {{\n    ret void\n  }}\n...\n{}", wrap_body(LOOP));
    for end in 0..whole.trim_end().len() {
        let read = Module::parse(&whole[..end]).and_then(|module| module.read(0).map(drop));
        assert!(read.is_err(), "{}", &whole[..end]);
    }
}

#[test]
fn no_single_byte_mutation_causes_a_panic() {
    let header =
        "stack:\n  - { id: 0, name: 'a', size: 4, alignment: 4 }\nframeInfo:\n  maxAlignment: 4\nbody:";
    let clean = wrap_body(LOOP).replace("body:", header);
    let mut written_count = 0;
    for get_location in 0..clean.len() {
        for damage in ["", "é", "%", ",", "(", "\"", "'", ":", "\n", "9"] {
            let text = [&clean[..get_location], damage, &clean[get_location + 1..]].concat();
            let Ok(module) = Module::parse(&text) else { continue };
            let valid = (0..module.len()).filter_map(|index| module.read(index).ok());
            for mir in valid.filter(|mir| validate(&mir.function).is_ok()) {
                mir.write(&spill_all(&mir.function).unwrap()).unwrap();
                written_count += 1;
            }
        }
    }
    assert!(written_count > 100, "only {written_count} damaged files reached the writer");
}
