//! Unusual instructions that the reader accepts, and whose allocation LLVM must accept too.

use std::fs;

use ralab_llvm::toolchain::{Machine, Toolchain, run, run_with_input};

use crate::{ALLOCATORS, Case, allocate_module, get_source_path};

/// IR for `collector.c`. One statepoint relocates the first `count` of 64 values, and records the low
/// halves of the last `count` as deoptimization values.
fn create_statepoint_ir(count: usize) -> String {
    let repeat = |separator: &str, format: &dyn Fn(usize) -> String| {
        (0..count).map(format).collect::<Vec<_>>().join(separator)
    };
    let loads = repeat("\n", &|index| {
        format!(
            "%address{index} = getelementptr i64, ptr %values, i64 {index}
             %pointer{index} = load volatile ptr addrspace(1), ptr %address{index}
             %other{index} = getelementptr i64, ptr %values, i64 {}
             %wide{index} = load volatile i64, ptr %other{index}
             %narrow{index} = trunc i64 %wide{index} to i32",
            64 - count + index
        )
    });
    let deopt = repeat(", ", &|index| format!("i32 %narrow{index}"));
    let pointers = repeat(", ", &|index| format!("ptr addrspace(1) %pointer{index}"));
    let stores = repeat("\n", &|index| {
        format!(
            "%moved{index} = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %token, i32 {index}, i32 {index})
             store volatile ptr addrspace(1) %moved{index}, ptr %address{index}"
        )
    });
    format!(
        r#"target triple = "x86_64-unknown-linux-gnu"
        @__LLVM_StackMaps = external hidden constant i8
        declare void @poll_runtime()
        define ptr @get_stack_map() {{
          ret ptr @__LLVM_StackMaps
        }}
        define void @relocate_pointers(ptr %values) nounwind gc "statepoint-example" {{
          {loads}
          %token = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 1, i32 0,
            ptr elementtype(void ()) @poll_runtime, i32 0, i32 0, i32 0, i32 0) ["deopt"({deopt}), "gc-live"({pointers})]
          {stores}
          ret void
        }}"#
    )
}

/// The options with which LLVM keeps a statepoint's operands in virtual registers.
pub const STATEPOINT_OPTIONS: [&str; 2] =
    ["-max-registers-for-gc-values=64", "-use-registers-for-deopt-values"];

#[test]
#[ignore = "needs LLVM 22"]
fn a_collector_finds_more_statepoint_operands_than_there_are_registers() {
    let toolchain = Toolchain::default();
    assert_collector_finds_operands(|allocator, ir| {
        let mut llc = toolchain.llc(Machine::X86_64).unwrap();
        let mir = run_with_input(llc.args(STATEPOINT_OPTIONS).arg("-stop-before=greedy"), ir).unwrap();
        let mir = String::from_utf8(mir).unwrap();
        assert_eq!(mir.matches("(tied-def ").count(), ir.matches("gc.relocate").count());
        toolchain.compile_allocated_mir(&allocate_module(allocator, &mir)).unwrap()
    });
}

/// `compile_ir` takes an allocator's name and IR, and returns an object file.
pub fn assert_collector_finds_operands(compile_ir: impl Fn(&str, &str) -> Vec<u8>) {
    let collector = Case::new("collector.c", Machine::X86_64, "");
    let (toolchain, directory) = (&collector.toolchain, tempfile::tempdir().unwrap());
    let [runtime, mutator, program] =
        ["runtime.o", "mutator.o", "program"].map(|name| directory.path().join(name));
    fs::write(&runtime, toolchain.ir_to_object(&collector.ir).unwrap()).unwrap();
    for count in [2, 16, 30] {
        let relocated = (0..64).map(|index| if index < count { index + 1000 } else { index });
        let expected: String = (64 - count..64).chain(relocated).map(|value| format!("{value} ")).collect();
        for allocator in ALLOCATORS {
            fs::write(&mutator, compile_ir(allocator, &create_statepoint_ir(count))).unwrap();
            let objects = [runtime.clone(), mutator.clone()];
            toolchain.link(Machine::X86_64, &objects, &["-no-pie".into()], &program).unwrap();
            let output = run(&mut toolchain.build_run_command(Machine::X86_64, &program).unwrap()).unwrap();
            assert_eq!(
                String::from_utf8(output).unwrap(),
                format!("{expected}done\n"),
                "{allocator}, {count}"
            );
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn patchpoints_with_many_live_values_pass_llvms_verifier() {
    let toolchain = Toolchain::default();
    let loads: String =
        (0..40).map(|index| format!("%v{index} = load volatile i64, ptr %source\n")).collect();
    let values: String = (0..40).map(|index| format!(", i64 %v{index}")).collect();
    for architecture in ["x86_64", "aarch64", "riscv64", "s390x"] {
        let ir = format!(
            r#"target triple = "{architecture}-unknown-linux-gnu"
            define void @f(ptr %source) {{
              call void (i64, i32, ptr, i32, ...) @llvm.experimental.patchpoint.void(i64 1, i32 16, ptr null, i32 0)
              {loads}
              call void (i64, i32, ptr, i32, ...) @llvm.experimental.patchpoint.void(i64 2, i32 16, ptr null, i32 0{values})
              call void (i64, i32, ...) @llvm.experimental.stackmap(i64 3, i32 0{values})
              ret void
            }}"#
        );
        let mir = toolchain.ir_to_mir(&ir).unwrap();
        for allocator in ALLOCATORS {
            let allocated = allocate_module(allocator, &mir);
            assert!(allocated.contains(", 1, 8, %stack."), "{architecture}, {allocator}");
            toolchain.compile_allocated_mir(&allocated).unwrap();
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_early_clobber_of_part_of_a_vector_group_passes_llvms_verifier() {
    let mir = fs::read_to_string(get_source_path("early_clobber_subregister.mir")).unwrap();
    for allocator in ALLOCATORS {
        let mut llc = Toolchain::default().llc(Machine::Riscv64).unwrap();
        let options = ["-x=mir", "-start-after=virtregrewriter", "-verify-machineinstrs"];
        run_with_input(llc.args(options), allocate_module(allocator, &mir)).unwrap();
    }
}
