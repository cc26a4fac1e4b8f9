//! Debug instructions, through allocation and back to text.

use alloc_core::{
    Allocation, Edit, EditKind, InsertPoint, InstDisposition, Location, SlotId, VReg, check, debug,
};

use super::{MirFunction, assert_lines, assign, find_inst, with_function, wrap_body};

fn write_allocated(mir: &MirFunction, mut allocation: Allocation) -> String {
    allocation.debug = debug::follow(&mir.function, &allocation);
    check(&mir.function, &allocation).unwrap();
    mir.write(&allocation).unwrap()
}

#[test]
fn a_variable_follows_its_value_into_a_slot_and_ends_when_that_is_overwritten() {
    let body = "bb.0:
        liveins: $rdi
        %0:gr64 = COPY $rdi
        DBG_VALUE %0, $noreg, !1, !DIExpression(), debug-location !9
        DBG_VALUE_LIST !2, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_stack_value), %0.sub_32bit, debug-location !9
        CALL64pcrel32 @g, csr_64, implicit-def $rax
        %1:gr64 = COPY $rax
        RET 0";
    with_function("x86_64", &wrap_body(body), |mir| {
        let mut allocation = assign(mir, &["rdi", ""]);
        let kind = EditKind::Spill {
            from: mir.parsed.subtarget.isa().find_register("rdi").unwrap(),
            to: SlotId::new(0),
        };
        allocation.edits.push(Edit {
            insert_point: InsertPoint::After(find_inst(mir, "COPY $rdi")),
            vreg: VReg::new(0),
            kind,
        });
        let text = write_allocated(mir, allocation);
        assert_lines(&text, "DBG_VALUE $rdi, $noreg, !1, !DIExpression(), debug-location !9");
        assert_lines(&text, "DW_OP_stack_value), $edi, debug-location !9");
        assert_lines(&text, "DBG_VALUE %stack.0, 0, !1, !DIExpression(), debug-location !9");
        assert_lines(&text, "(DW_OP_LLVM_arg, 0, DW_OP_deref_size, 4, DW_OP_stack_value), %stack.0,");
        assert_lines(&text, "killed $rax :: (store (s64) into %stack.0)\nDBG_VALUE $noreg, $noreg, !1,");
    });
}

const NUMBERED: &str = "bb.0:
    liveins: $edi, $esi
    %0:gr32 = COPY $edi
    %1:gr32 = COPY $esi, debug-instr-number 4
    DBG_PHI %0, 7
    %1:gr32 = ADD32rr %1, %0, implicit-def dead $eflags, debug-instr-number 5
    DBG_INSTR_REF !1, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(5, 0), debug-location !9
    RET 0";

fn write_numbered(locations: &[&str]) -> String {
    let text = wrap_body(NUMBERED).replace("body:", "debugInstrRef: true\nbody:");
    with_function("x86_64", &text, |mir| write_allocated(mir, assign(mir, locations)))
}

#[test]
fn a_folded_use_gets_a_new_number_and_a_deleted_copy_leaves_its_own() {
    let text = write_numbered(&["", "esi"]);
    assert_lines(&text, "- { srcinst: 5, srcop: 0, dstinst: 8, dstop: 0, subreg: 0 }");
    assert_lines(&text, "DBG_PHI $esi, 4\nDBG_PHI %stack.0, 7, 32");
    assert_lines(&text, "implicit-def dead $eflags, debug-instr-number 8 :: (load");
}

#[test]
fn a_def_that_goes_to_memory_is_referred_to_there() {
    assert_lines(
        &write_numbered(&["edi", ""]),
        "- { srcinst: 4, srcop: 0, dstinst: 8, dstop: 1000000, subreg: 0 }
        - { srcinst: 5, srcop: 0, dstinst: 9, dstop: 1000000, subreg: 0 }",
    );
}

#[test]
fn the_first_remat_of_a_deleted_def_takes_its_number() {
    let body = "bb.0:
        %0:gr32 = MOV32ri 7, debug-instr-number 1
        $eax = COPY %0
        $edx = COPY %0
        RET 0, $eax, $edx";
    with_function("x86_64", &wrap_body(body), |mir| {
        let (mut allocation, def) = (assign(mir, &["ecx"]), find_inst(mir, "MOV32ri"));
        allocation.dispositions[def] = InstDisposition::Deleted;
        allocation.locations[mir.function.operand_ids(def).start] = Location::Nowhere;
        for copy in [def + 1, def + 2] {
            allocation.locations[mir.function.operand_ids(copy).start + 1] = Location::Remat(def);
        }
        assert_lines(
            &write_allocated(mir, allocation),
            "$eax = MOV32ri 7, debug-instr-number 1\n$edx = MOV32ri 7\nRET",
        );
    });
}

#[test]
fn no_debug_value_stands_just_before_an_aarch64_epilogue() {
    let body = "bb.0:
        liveins: $x1
        %0:gpr64common = COPY $x1
        %1:gpr64common = ADDXri %0, 1, 0
        DBG_VALUE %0, $noreg, !1, !DIExpression()
        DBG_VALUE %1, $noreg, !2, !DIExpression()
        RET_ReallyLR";
    let text = wrap_body(body).replace("body:", "frameInfo:\n  isFrameAddressTaken: true\nbody:");
    with_function("aarch64", &text, |mir| {
        assert_lines(
            &write_allocated(mir, assign(mir, &["x1", "x0"])),
            "DBG_VALUE $x1, $noreg, !1, !DIExpression()
            DBG_VALUE $noreg, $noreg, !2, !DIExpression()
            dead renamable $x0 = ADDXri killed renamable $x1, 1, 0
            RET_ReallyLR",
        );
    });
}
