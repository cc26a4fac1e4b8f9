//! Operands of `STACKMAP`, `PATCHPOINT` and `STATEPOINT` that stay in spill slots.

use alloc_core::{Edit, EditKind, InsertPoint, InstFlags, Location, OperandFlags, SlotId, VReg, check};

use super::{assert_lines, find_inst, with_function, wrap_body};
use crate::mir::MirFunction;
use workloads::spill_all;

const STATEPOINT: &str = "bb.0:
    liveins: $rdi
    %0:gr64 = COPY $rdi
    %1:gr64 = COPY $rdi
    %2:gr64 = MOV64ri 7
    %3:gr64 = MOV64ri 8
    %0:gr64, %1:gr64 = STATEPOINT 1, 0, 0, %3, 2, 0, 2, 0, 2, 2, %2.sub_32bit, %3, 2, 2, %0(tied-def 0), \
      %1(tied-def 1), 2, 0, 2, 2, 0, 0, 1, 1, csr_64, implicit-def $rsp
    RET 0, implicit %0, implicit %1";

fn get_foldable_names(mir: &MirFunction, opcode: &str) -> Vec<String> {
    let id = find_inst(mir, opcode);
    assert!(mir.function.insts()[id].flags.contains(InstFlags::STACK_MAP));
    let foldable =
        mir.function.operands(id).iter().filter(|operand| operand.flags.contains(OperandFlags::FOLDABLE));
    foldable.map(|operand| mir.source_name(operand.reg.as_virtual().unwrap()).to_string()).collect()
}

#[test]
fn only_recorded_values_are_foldable() {
    with_function("x86_64", &wrap_body(STATEPOINT), |mir| {
        // %3 is also the call target.
        assert_eq!(get_foldable_names(mir, "STATEPOINT"), ["%0", "%1", "%2", "%0", "%1"]);
        assert_eq!(mir.function.insts()[find_inst(mir, "MOV64ri 7")].remat, None);
    });
    let body = "bb.0:
        %0:gr64 = IMPLICIT_DEF
        %1:gr64 = IMPLICIT_DEF
        STACKMAP 1, 0, 2, 5, %1, 0, %0, 8
        %2:gr64 = PATCHPOINT 2, 16, 0, 1, 13, %0, %1, csr_64
        PATCHPOINT 3, 16, 0, 1, 13, %1, %0, csr_64
        RET 0";
    with_function("x86_64", &wrap_body(body), |mir| {
        assert_eq!(get_foldable_names(mir, "STACKMAP"), ["%1"]);
        assert_eq!(get_foldable_names(mir, "PATCHPOINT 2"), ["%1"]);
        assert_eq!(get_foldable_names(mir, "PATCHPOINT 3"), ["%0"]);
    });
}

#[test]
fn a_folded_def_is_dropped_and_the_other_ties_are_renumbered() {
    with_function("x86_64", &wrap_body(STATEPOINT), |mir| {
        let (statepoint, mut allocation) = (find_inst(mir, "STATEPOINT"), spill_all(&mir.function).unwrap());
        let (vreg, slot) = (VReg::new(1), SlotId::new(1));
        let rbx = mir.parsed.subtarget.isa().find_register("rbx").unwrap();
        for location in &mut allocation.locations[mir.function.operand_ids(statepoint)] {
            if *location == Location::Slot(slot) {
                *location = Location::Reg(rbx);
            }
        }
        allocation.edits.extend([
            Edit {
                insert_point: InsertPoint::After(statepoint - 1),
                vreg,
                kind: EditKind::Reload { from: slot, to: rbx },
            },
            Edit {
                insert_point: InsertPoint::After(statepoint),
                vreg,
                kind: EditKind::Spill { from: rbx, to: slot },
            },
        ]);
        allocation
            .edits
            .sort_by_key(|edit| (edit.insert_point, matches!(edit.kind, EditKind::Reload { .. })));
        check(&mir.function, &allocation).unwrap();
        assert_lines(
            &mir.write(&allocation).unwrap(),
            "renamable $rbx = STATEPOINT 1, 0, 0, killed renamable $rax, 2, 0, 2, 0, 2, 2, 1, 4, %stack.2, 0, \
             renamable $rax, 2, 2, 1, 8, %stack.0, 0, killed renamable $rbx(tied-def 0), 2, 0, 2, 2, 0, 0, \
             1, 1, csr_64, implicit-def $rsp :: (load store (s64) on %stack.0, align 8), \
             (load (s64) from %stack.2, align 8)",
        );
    });
}

#[test]
fn a_low_word_is_at_the_end_of_a_big_endian_slot() {
    with_function(
        "s390x",
        &wrap_body("bb.0:\n%0:gr64bit = LGHI 1\nSTACKMAP 1, 0, %0.subreg_l32\nReturn"),
        |mir| {
            let text = mir.write(&spill_all(&mir.function).unwrap()).unwrap();
            assert_lines(&text, "STACKMAP 1, 0, 1, 4, %stack.0, 4 ::");
        },
    );
}

#[test]
fn the_checker_rejects_a_wrong_slot_and_a_folded_call_target() {
    with_function("x86_64", &wrap_body(STATEPOINT), |mir| {
        let check_with_slot = |vreg: usize, slot: usize| {
            let mut allocation = spill_all(&mir.function).unwrap();
            let operands = alloc_core::ids(mir.function.operand_ids(find_inst(mir, "STATEPOINT")));
            for id in operands.filter(|&id| mir.function.all_operands()[id].reg == VReg::new(vreg).into()) {
                allocation.locations[id] = Location::Slot(SlotId::new(slot));
            }
            check(&mir.function, &allocation).map_err(|error| error.to_string())
        };
        check_with_slot(2, 2).unwrap();
        assert!(check_with_slot(2, 3).is_err());
        assert!(check_with_slot(1, 0).unwrap_err().contains("overlap"));
        assert!(check_with_slot(3, 3).unwrap_err().contains("must be in a register"));
    });
}
