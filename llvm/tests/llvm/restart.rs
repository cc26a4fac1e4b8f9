//! State that llc loses when it resumes from MIR is repaired, or the function is refused.

use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, run_with_input};

use super::{ALLOCATORS, Case, allocate, allocate_module};

fn load_case(name: &str, machine: Machine, flags: &str) -> Case {
    Case::new(&format!("restart/{name}"), machine, flags)
}

fn run_llc(case: &Case, arguments: &[&str], input: &str) -> String {
    String::from_utf8(run_with_input(case.create_llc_command().args(arguments), input).unwrap()).unwrap()
}

/// Asserts that the program prints the same as a direct build, after each of ralab's allocators and after
/// LLVM's.
fn assert_runs_correctly(case: &Case, llc_flags: &[&str]) {
    let stop_before = format!("-stop-before={}", case.machine.greedy_pass());
    let stop_after = format!("-stop-after={}", case.machine.rewriter_pass());
    let [input, allocated] = [stop_before, stop_after].map(|stop| {
        let mir = run_llc(case, &[llc_flags, &[&stop]].concat(), &case.ir);
        ralab_llvm::toolchain::repair_mir(&mir).into_owned()
    });
    let repaired =
        Module::parse(&input).unwrap().repair_allocated(&Module::parse(&allocated).unwrap()).unwrap();
    let expected = case.run_object(&case.toolchain.ir_to_object(&case.ir).unwrap());
    assert!(expected.ends_with("done\n"), "{expected}");
    let outputs = ALLOCATORS.map(|allocator| (allocator, allocate_module(allocator, &input)));
    for (allocator, mir) in outputs.into_iter().chain([("llvm-greedy", repaired)]) {
        assert_eq!(
            case.run_object(&case.toolchain.compile_allocated_mir(&mir).unwrap()),
            expected,
            "{allocator}"
        );
    }
}

macro_rules! define_repair_tests {
    ($($name:ident: $file:literal $machine:ident $flags:literal;)*) => {$(
        #[test]
        #[ignore = "needs LLVM 22"]
        fn $name() {
            assert_runs_correctly(&load_case($file, Machine::$machine, $flags), &[]);
        }
    )*};
}

define_repair_tests! {
    aarch64_large_frame: "large_frame.c" Aarch64 "";
    aarch64_large_frame_unoptimized: "large_frame.c" Aarch64 "-O0";
    aarch64_large_frame_with_protector: "large_frame.c" Aarch64 "-fstack-protector-strong -g";
    riscv64_large_frame: "large_frame.c" Riscv64 "";
    riscv64_large_frame_unoptimized: "large_frame.c" Riscv64 "-O0";
    aarch64_outlined_library_calls: "outlined_library_calls.c" Aarch64 "-Oz";
    riscv64_outlined_library_calls: "outlined_library_calls.c" Riscv64 "-Oz";
    x86_64_retpoline: "indirect_call.c" X86_64 "-mretpoline";
    aarch64_sve_implicit_convention: "sve_implicit_convention.c" Aarch64 "-march=armv8-a+sve";
    x86_64_stack_protector: "stack_protector_layout.c" X86_64 "-fstack-protector-strong -g";
    x86_64_stack_protector_unoptimized: "stack_protector_layout.c" X86_64 "-fstack-protector-all -O0";
    aarch64_stack_protector: "stack_protector_layout.c" Aarch64 "-fstack-protector-strong";
    riscv64_stack_protector: "stack_protector_layout.c" Riscv64 "-fstack-protector-strong -DLARGE_FRAME";
    s390x_stack_protector: "stack_protector_layout.c" S390x "-fstack-protector-strong";
    x86_64_nomerge: "nomerge_call.c" X86_64 "-Os -g";
    aarch64_nomerge: "nomerge_call.c" Aarch64 "-Os";
    x86_64_frame_state: "x86_frame_state.c" X86_64 "";
    s390x_varargs: "varargs_and_setjmp.c" S390x "";
    aarch64_inline_asm_without_jump_table: "jump_table_with_inline_asm.c" Aarch64 "-fno-jump-tables";
    x86_64_tailcc_in_registers: "tailcc.ll" X86_64 "";
    aarch64_tailcc_in_registers: "tailcc.ll" Aarch64 "";
}

#[test]
#[ignore = "needs LLVM 22"]
fn x86_64_pushed_arguments() {
    for flags in ["", "-Os -g -fno-omit-frame-pointer"] {
        let case = load_case("pushed_arguments.c", Machine::X86_64, flags);
        let llc_flags = ["-no-x86-call-frame-opt=false"];
        let assembly = run_llc(&case, &llc_flags, &case.ir);
        assert!(["pushq\t$1000", "pushq\t(%r"].iter().all(|push| assembly.contains(push)), "{assembly}");
        assert_runs_correctly(&case, &llc_flags);
    }
}

/// The assembly of the program after greedy allocation and a restart.
fn compile_to_assembly(case: &Case) -> String {
    let mir = allocate_module("greedy", &case.toolchain.ir_to_mir(&case.ir).unwrap());
    run_llc(case, &["-x=mir", &format!("-start-after={}", case.machine.rewriter_pass())], &mir)
}

#[test]
#[ignore = "needs LLVM 22"]
fn aarch64_setjmp_is_followed_by_bti() {
    let case = load_case("varargs_and_setjmp.c", Machine::Aarch64, "-mbranch-protection=bti");
    assert!(compile_to_assembly(&case).contains("setjmp\n\thint\t#36\n"));
    assert_runs_correctly(&case, &[]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn vector_functions_keep_their_symbol_flag() {
    let cases = [
        ("sve_implicit_convention.c", Machine::Aarch64, "-march=armv8-a+sve", ".variant_pcs\tuse_registers"),
        ("vector_parameter.c", Machine::Riscv64, "-march=rv64gcv", ".variant_cc\tdouble_elements"),
    ];
    for (file, machine, flags, directive) in cases {
        let case = load_case(file, machine, flags);
        assert!(run_llc(&case, &[], &case.ir).contains(directive));
        assert!(compile_to_assembly(&case).contains(directive));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn unrepairable_functions_are_allocated_but_not_written() {
    use Machine::{Aarch64, Riscv64, X86_64};
    let cases = [
        ("tailcc_stack_arguments.ll", X86_64, "", "grow_arguments", "48 bytes reserved"),
        ("tailcc_stack_arguments.ll", Aarch64, "", "pop_arguments", "that `tailcc` pops"),
        ("runtime_frames.ll", X86_64, "", "store_context", "`swiftasync`"),
        ("runtime_frames.ll", Aarch64, "", "store_context", "`swiftasync`"),
        ("runtime_frames.ll", X86_64, "", "register_root", "`llvm.gcroot`"),
        ("jump_table_with_inline_asm.c", Aarch64, "", "main", "entry size of a jump table"),
        ("indirect_call.c", X86_64, "-mlvi-cfi", "main", "-mlvi-cfi"),
        ("frame_features.c", X86_64, "-fsplit-stack", "take_stack_argument", "`split-stack`"),
        ("frame_features.c", Riscv64, "-fstack-clash-protection", "allocate_dynamically", "stack probes"),
        (
            "frame_features.c",
            Aarch64,
            "-march=armv8.5-a+memtag -fsanitize=memtag-stack",
            "take_stack_argument",
            "MTE",
        ),
        (
            "stack_protector_layout.c",
            X86_64,
            "-fstack-protector-strong -DALIGNMENT=64",
            "main",
            "alignment 64",
        ),
    ];
    for (file, machine, flags, function_name, cause) in cases {
        let case = load_case(file, machine, flags);
        let text = case.toolchain.ir_to_mir(&case.ir).unwrap();
        let module = Module::parse(&text).unwrap();
        let index = (0..module.len()).find(|&index| module.name(index) == function_name).unwrap();
        let mir = module.read(index).unwrap();
        let error = mir.write(&allocate("greedy", &mir.function)).expect_err(cause);
        assert!(error.message.contains(cause) && error.line >= module.line(index), "{file}: {error}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn landing_pads_are_rejected_by_llc_or_refused() {
    let case = Case::new("early_exits.cpp", Machine::X86_64, "");
    let mir = allocate_module("greedy", &case.toolchain.ir_to_mir(&case.ir).unwrap());
    assert!(
        format!("{:#}", case.toolchain.compile_allocated_mir(&mir).unwrap_err()).contains("already defined")
    );

    let [input, allocated] = ["-stop-before=greedy", "-stop-after=virtregrewriter"]
        .map(|stop| run_llc(&case, &["-save-temp-labels", stop], &case.ir));
    let result = Module::parse(&input).unwrap().repair_allocated(&Module::parse(&allocated).unwrap());
    let (_, error) = result.unwrap_err();
    assert!(error.message.contains("exception table"), "{error}");
    assert!(input.lines().nth(error.line - 1).unwrap().contains("landing-pad"));
}
