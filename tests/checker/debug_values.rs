//! Debug values: the checker's rules, the locations that `follow` computes, and their form in MIR.

use alloc_core::debug::follow;
use alloc_core::{Recorder, check};
use ralab_llvm::mir::Module;
use workloads::{spill_all, text};

use crate::allocations::assert_checked;
use crate::parse;

const SPILLED_VARIABLE: &str = "[allocated] {
      + slot0 size 8 align 8
    entry:
      %0:x @$x0 = load
      ! var0 = %0 @$x0
        + spill %0 $x0 -> slot0
      call [mask call]
        + debug d0 slot0
        + reload %0 slot0 -> $x1
      tied %0 @$x1 = add tied %0 @$x1
      branch [terminator]
      -> left, right
    left:
        + spill %0 $x1 -> slot0
        + debug d0 leaves slot0 # overwritten
      -> join
    right:
      -> join
    join:
        + debug d0 leaves slot0 # on one path only
        + spill %0 $x1 -> slot0
      ret %0 @$x1 [terminator]
    }";

#[test]
fn a_location_must_hold_the_variable_throughout_its_range() {
    assert_checked(
        SPILLED_VARIABLE,
        &[
            ("var0 = %0 @$x0", "var0 = %0 @$x1", "puts var0 in $x1, but on some path"),
            ("+ debug d0 slot0", "", "still puts var0 in $x0 after i2"),
            ("+ debug d0 slot0", "+ debug d0 $x3", "puts var0 in $x3, but on some path"),
            ("+ debug d0 leaves slot0 # overwritten", "", "still puts var0 in slot0 after i5"),
            ("+ debug d0 leaves slot0 # on one path only", "", "still puts var0 in slot0 after i7"),
            // The register has a new value, but the variable keeps the old one.
            ("d0 leaves slot0 # overwritten", "d0 $x1", "finds what was written by i3 (add)"),
            ("call [mask call]", "call [mask call]\n! var0", "no value, or one of another form"),
        ],
    );
}

#[test]
fn a_variable_follows_its_value_until_no_location_has_it() {
    let entry = parse(SPILLED_VARIABLE);
    let allocation = entry.allocation.unwrap();
    assert_eq!(follow(&entry.function, &allocation), allocation.debug);
}

#[test]
fn debug_values_never_change_an_allocation() {
    use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo};
    let target_info =
        GeneratorTargetInfo::new(ralab_llvm::targets::get_builtin_target("x86_64").unwrap()).unwrap();
    for kind in [alloc_greedy::kind(), alloc_linear::kind()] {
        let [without_debug, mut with_debug] = [0.0, 0.5].map(|debug| {
            let function = FAMILIES[0].generate(
                &target_info,
                &GeneratorParameters { debug, ..GeneratorParameters::default() },
                1,
            );
            let allocation = kind.build("").unwrap().allocate(&function, &mut Recorder::default()).unwrap();
            assert_eq!(
                check(&function, &allocation),
                Ok(()),
                "{}",
                text::write(&function, Some(&allocation))
            );
            allocation
        });
        assert!(!std::mem::take(&mut with_debug.debug).edits.is_empty());
        assert_eq!(without_debug, with_debug);
    }
}

/// Writes the function with every value spilled and `change` applied, and returns its debug-related lines.
fn write_debug_lines(body: &str, change: impl Fn(&mut alloc_core::Allocation)) -> Vec<String> {
    let file =
        format!("---\nname: f\ntracksRegLiveness: true\ndebugInstrRef: true\nbody: |\n  bb.0:\n{body}...\n");
    let module = Module::parse(&file).unwrap();
    let mir = module.read(0).unwrap();
    let mut allocation = spill_all(&mir.function).unwrap();
    change(&mut allocation);
    allocation.debug = follow(&mir.function, &allocation);
    assert_eq!(check(&mir.function, &allocation), Ok(()));
    let written = mir.write(&allocation).unwrap();
    let is_debug_line =
        |line: &&str| ["DBG_", "debug-instr", "srcinst"].iter().any(|word| line.contains(word));
    written.lines().map(str::trim).filter(is_debug_line).map(String::from).collect()
}

#[test]
fn mir_names_registers_and_then_slots() {
    let body = "
    %0:gr64 = MOV64ri 1
    DBG_VALUE %0.sub_32bit, $noreg, !1, !DIExpression(), debug-location !9
    DBG_VALUE %0, 0, !2, !DIExpression(DW_OP_LLVM_fragment, 0, 64), debug-location !9
    DBG_VALUE %0, $noreg, !3, !DIExpression(DW_OP_LLVM_fragment, 0, 64), debug-location !9
    DBG_VALUE 0, $noreg, !3, !DIExpression(DW_OP_LLVM_fragment, 32, 32), debug-location !9
    DBG_VALUE_LIST !4, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus), 5, %0, debug-location !9
    CALL64pcrel32 &g, csr_64
    DBG_PHI %0, 7
    RET 0
";
    let expected = [
        "DBG_VALUE $eax, $noreg, !1, !DIExpression()",
        "DBG_VALUE $rax, 0, !2, !DIExpression(DW_OP_LLVM_fragment, 0, 64)",
        "DBG_VALUE $rax, $noreg, !3, !DIExpression(DW_OP_LLVM_fragment, 0, 64)",
        "DBG_VALUE 0, $noreg, !3, !DIExpression(DW_OP_LLVM_fragment, 32, 32)",
        "DBG_VALUE_LIST !4, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus), 5, $rax",
        "DBG_PHI %stack.0, 7, 64",
        "DBG_VALUE %stack.0, 0, !1, !DIExpression()",
        "DBG_VALUE %stack.0, 0, !2, !DIExpression(DW_OP_deref, DW_OP_LLVM_fragment, 0, 64)",
        "DBG_VALUE_LIST !4, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_deref_size, 8, DW_OP_plus), 5, %stack.0",
    ];
    let lines = write_debug_lines(body, |_| {});
    assert_eq!(
        lines.iter().map(|line| line.trim_end_matches(", debug-location !9")).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn a_fold_adds_a_debug_value_substitution() {
    let body = "
    %0:gr32 = MOV32ri 1, debug-instr-number 1
    DBG_INSTR_REF !1, !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(4, 0)
    RET 0
";
    let lines = write_debug_lines(body, |allocation| {
        allocation.edits.clear();
        allocation.locations[alloc_core::OperandId::new(0)] =
            alloc_core::Location::Slot(alloc_core::SlotId::new(0));
    });
    assert_eq!(lines[0], "- { srcinst: 1, srcop: 0, dstinst: 5, dstop: 1000000, subreg: 0 }");
    assert!(
        lines[1].starts_with("MOV32mi %stack.0") && lines[1].contains("debug-instr-number 5"),
        "{lines:?}"
    );
}

#[test]
fn a_remat_takes_the_number_of_a_deleted_def() {
    let body = "
    %0:gr32 = MOV32ri 1, debug-instr-number 1
    CMP32ri %0, 1, implicit-def dead $eflags
    CMP32ri %0, 2, implicit-def dead $eflags
    RET 0
";
    let lines = write_debug_lines(body, |allocation| {
        let inst = alloc_core::InstId::new(1);
        allocation.dispositions[inst] = alloc_core::InstDisposition::Deleted;
        allocation.edits.remove(0);
        for edit in &mut allocation.edits {
            let alloc_core::EditKind::Reload { to, .. } = edit.kind else { panic!("{edit:?}") };
            edit.kind = alloc_core::EditKind::Remat { inst, to, inputs: [].into(), flag_safe: false };
        }
    });
    assert_eq!(lines, ["renamable $eax = MOV32ri 1, debug-instr-number 1"]);
}
