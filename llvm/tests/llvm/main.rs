//! End-to-end tests: clang's output is allocated, checked and passed back to llc, and the program must
//! behave like llc's own build.

mod debug_values;
mod frequencies;
mod locals;
#[cfg(target_os = "linux")]
mod plugin;
mod reader;
mod restart;
mod target_model;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use alloc_core::{Allocation, Function, Recorder, check, validate};
use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, Tool, Toolchain, run, run_with_input};

/// Together these cover splits, folds, edge moves, and a spill and reload of every value.
const ALLOCATORS: [&str; 3] = ["greedy", "linear", "spill everything"];

fn allocate(allocator: &str, function: &Function) -> Allocation {
    let kind = match allocator {
        "greedy" => alloc_greedy::kind(),
        "linear" => alloc_linear::kind(),
        _ => return workloads::spill_all(function).unwrap(),
    };
    kind.build("").unwrap().allocate(function, &mut Recorder::default()).unwrap()
}

fn allocate_module(allocator: &str, mir: &str) -> String {
    let module = Module::parse(mir).unwrap();
    let functions = (0..module.len()).map(|index| {
        let mir = module.read(index).unwrap();
        validate(&mir.function).unwrap_or_else(|error| panic!("{}: {error}", module.name(index)));
        let allocation = allocate(allocator, &mir.function);
        check(&mir.function, &allocation)
            .unwrap_or_else(|error| panic!("{allocator}, {}: {error}", module.name(index)));
        mir.write(&allocation).unwrap()
    });
    [module.header().to_owned()].into_iter().chain(functions).collect()
}

struct Case {
    toolchain: Toolchain,
    machine: Machine,
    ir: String,
}

fn get_source_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/llvm/programs").join(name)
}

impl Case {
    fn new(name: &str, machine: Machine, flags: &str) -> Self {
        let toolchain = Toolchain::default();
        let flags: Vec<String> = flags.split_whitespace().map(String::from).collect();
        let ir = toolchain.source_to_ir(&get_source_path(name), machine, &flags).unwrap();
        Self { toolchain, machine, ir }
    }

    fn create_llc_command(&self) -> Command {
        self.toolchain.llc(self.machine).unwrap()
    }

    /// Compiles the program with each allocator, with LLVM's machine verifier on.
    fn compile_objects(&self) -> [Vec<u8>; 3] {
        let mir = self.toolchain.ir_to_mir(&self.ir).unwrap();
        ALLOCATORS
            .map(|allocator| self.toolchain.compile_allocated_mir(&allocate_module(allocator, &mir)).unwrap())
    }

    fn run_object(&self, object: &[u8]) -> String {
        let directory = tempfile::tempdir().unwrap();
        let (object_file, program) = (directory.path().join("program.o"), directory.path().join("program"));
        fs::write(&object_file, object).unwrap();
        self.toolchain.link(self.machine, &[object_file], &[], &program).unwrap();
        let mut command = self.toolchain.build_run_command(self.machine, &program).unwrap();
        String::from_utf8(run(&mut command).unwrap()).unwrap()
    }

    /// Asserts that each of `objects` prints the same output as llc's own build.
    fn assert_same_output(&self, objects: [Vec<u8>; 3]) {
        let expected = self.run_object(&self.toolchain.ir_to_object(&self.ir).unwrap());
        assert!(expected.ends_with("done\n"), "{expected}");
        for (object, allocator) in objects.iter().zip(ALLOCATORS) {
            assert_eq!(self.run_object(object), expected, "{allocator}");
        }
    }
}

macro_rules! define_run_tests {
    ($($name:ident: $machine:ident $flags:literal;)*) => {$(
        #[test]
        #[ignore = "needs LLVM 22"]
        fn $name() {
            let case = Case::new("assorted.c", Machine::$machine, $flags);
            case.assert_same_output(case.compile_objects());
        }
    )*};
}

define_run_tests! {
    x86_64_runs: X86_64 "";
    x86_64_runs_with_debug_information_and_a_frame_pointer: X86_64 "-g -fno-omit-frame-pointer";
    x86_64_runs_with_avx2: X86_64 "-O3 -march=x86-64-v3";
    aarch64_runs: Aarch64 "";
    riscv64_runs: Riscv64 "";
    s390x_runs: S390x "";
}

#[test]
#[ignore = "needs LLVM 22"]
fn avx512_and_apx_pass_llvms_verifier() {
    for flags in ["-march=x86-64-v4 -mprefer-vector-width=512", "-mapx-features=egpr,ndd"] {
        assert!(
            Case::new("assorted.c", Machine::X86_64, flags)
                .compile_objects()
                .iter()
                .all(|object| !object.is_empty())
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn landing_pads_and_asm_goto_pass_llvms_verifier() {
    for machine in [Machine::X86_64, Machine::Aarch64] {
        let case = Case::new("early_exits.cpp", machine, "");
        let mir = case.toolchain.ir_to_mir(&case.ir).unwrap();
        assert!(mir.contains("landing-pad") && mir.contains("inlineasm-br-indirect-target"));
        for allocator in ALLOCATORS {
            let resume = [
                "-x=mir",
                "-start-after=virtregrewriter",
                "-stop-after=prologepilog",
                "-verify-machineinstrs",
            ];
            run_with_input(case.create_llc_command().args(resume), allocate_module(allocator, &mir)).unwrap();
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn riscv64_vector_groups_run() {
    let case = Case::new("vector_groups.c", Machine::Riscv64, "-march=rv64gcv");
    let mir = String::from_utf8(
        run_with_input(case.create_llc_command().arg("-stop-before=greedy"), &case.ir).unwrap(),
    )
    .unwrap();
    assert!(Module::parse(&mir).unwrap().allocates_vectors_only());
    case.assert_same_output(ALLOCATORS.map(|allocator| {
        // llc continues to the scalar allocation run, which the same allocator performs.
        let resume =
            ["-x=mir", "-start-after=virtregrewriter", "-stop-before=greedy,1", "-verify-machineinstrs"];
        let scalar =
            run_with_input(case.create_llc_command().args(resume), allocate_module(allocator, &mir)).unwrap();
        case.toolchain
            .compile_allocated_mir(&allocate_module(allocator, &String::from_utf8(scalar).unwrap()))
            .unwrap()
    }));
}

#[test]
#[ignore = "needs LLVM 22"]
fn llc_reads_back_the_frame_of_an_aarch64_leaf() {
    let case = Case::new("leaf.c", Machine::Aarch64, "");
    let mir = case.toolchain.ir_to_mir(&case.ir).unwrap();
    for allocator in ALLOCATORS {
        let frame = ["-x=mir", "-start-after=virtregrewriter", "-stop-after=prologepilog"];
        let framed =
            run_with_input(case.create_llc_command().args(frame), allocate_module(allocator, &mir)).unwrap();
        run_with_input(case.create_llc_command().args(["-x=mir", "-run-pass=none"]), framed).unwrap();
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn simplified_mir_reads_the_same() {
    let case = Case::new("assorted.c", Machine::X86_64, "");
    let [usual, simplified] = ["-simplify-mir=false", "-simplify-mir"].map(|style| {
        let mir = String::from_utf8(
            run_with_input(case.create_llc_command().args(["-stop-before=greedy", style]), &case.ir).unwrap(),
        )
        .unwrap();
        case.toolchain.compile_allocated_mir(&allocate_module("greedy", &mir)).unwrap()
    });
    assert!(usual == simplified);
}

#[test]
#[ignore = "needs LLVM 22"]
fn rustcs_mir_is_allocated_but_not_given_to_an_llc_of_another_release() {
    let toolchain = Toolchain::default().with(Tool::Llc, Some("llc-22".into()));
    let mir = toolchain
        .source_to_mir(&get_source_path("words.rs"), Machine::X86_64, &["-Cpanic=abort".into()])
        .unwrap();
    for allocator in ALLOCATORS {
        let message =
            toolchain.compile_allocated_mir(&allocate_module(allocator, &mir)).unwrap_err().to_string();
        assert!(message.starts_with("the input is from LLVM 23"), "{message}");
    }
}
