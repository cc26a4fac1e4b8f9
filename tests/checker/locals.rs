//! wasm32, whose values live in typed locals.

use alloc_core::{Recorder, check, cost, validate};
use ralab_llvm::mir::Module;

use crate::allocations::assert_checked_for;

#[test]
fn constraints_on_locals_are_enforced() {
    assert_checked_for(
        "wasm32",
        "(%0:i32, %1:i32) [allocated] {
          + slot0 size 4 align 1
          + slot1 size 4 align 1
          + slot2 size 4 align 1
        entry:
          ! var0 = %0 @slot0
          %2:f32 @slot2 = convert %1 @slot1
          %3:i32 @slot1 = copy %0 @slot0
          %4:i32 @slot0 = add %3 @slot1, %0 @slot0
            + debug d0 slot1
          %5:i32 @slot0 = copy %4 @slot0 [deleted]
          ret %5 @slot0, %2 @slot2 [terminator]
        }",
        &[
            ("convert %1 @slot1", "convert %1 @slot0", "finds what slot0 held on entry"),
            ("%2:f32 @slot2", "%2:f32 @slot1", "different types"),
            ("%3:i32 @slot1", "%3:i32 @$i32_0", "reserved"),
            ("+ debug d0 slot1", "", "still puts var0 in slot0 after i3"),
            ("+ debug d0 slot1", "+ debug d0 slot0", "puts var0 in slot0, but on some path"),
            ("+ debug d0 slot1", "+ debug d0 slot1\n+ reload %4 slot0 -> $i32_0", "reserved"),
        ],
    );
}

const SUM: &str = "---
name: sum
machineFunctionInfo:
  params:          [ i32, f64, i32 ]
  results:         [ i32 ]
body: |
  bb.0:
    liveins: $arguments
    %0:i32 = ARGUMENT_i32 2, implicit $arguments
    %1:i32 = ARGUMENT_i32 0, implicit $arguments
    %2:i32 = CONST_I32 0, implicit-def dead $arguments
    %3:i32 = COPY_I32 %2, implicit-def dead $arguments
  bb.1:
    %3:i32 = ADD_I32 %3, %0, implicit-def dead $arguments
    %4:i32 = LT_S_I32 %3, %1, implicit-def dead $arguments
    BR_IF %bb.1, %4, implicit-def dead $arguments
  bb.2:
    %5:i64 = I64_EXTEND_S_I32 %3, implicit-def dead $arguments
    %6:i32 = I32_WRAP_I64 %5, implicit-def dead $arguments
    RETURN %6, implicit-def dead $arguments
...
";

#[test]
fn mir_is_packed_into_as_few_locals_as_its_pressure_allows() {
    let module = Module::parse_for(SUM, "wasm32").unwrap();
    let mir = module.read(0).unwrap();
    validate(&mir.function).unwrap();
    for kind in [alloc_greedy::kind(), alloc_linear::kind()] {
        let allocation = kind.build("").unwrap().allocate(&mir.function, &mut Recorder::default()).unwrap();
        check(&mir.function, &allocation).unwrap();
        let score = cost::score(&mir.function, &allocation);
        // Four i32, the i64 and the unused f64.
        assert_eq!((score.locals, score.count.copies, score.count.spills), (6, 0, 0));
        assert!(mir.write(&allocation).is_err());
    }
}

#[test]
fn arguments_must_match_the_signature() {
    for (old, new, expected) in [
        ("[ i32, f64, i32 ]", "[ i32, f64 ]", "line 9: `params:` does not list argument 2"),
        ("[ i32, f64, i32 ]", "[ i32, f64, f32 ]", "line 9: this argument's type is f32"),
        ("[ i32, f64, i32 ]", "[ i32, f65, i32 ]", "line 4: `f65` is not a type"),
        ("ARGUMENT_i32 0", "ARGUMENT_i32 2", "line 10: argument 2 is named twice"),
    ] {
        let module = Module::parse_for(SUM.replace(old, new), "wasm32").unwrap();
        let error = module.read(0).err().unwrap().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
