//! Programs that are compiled through the plug-in must behave like the stock compiler's build.

mod debug_info;
mod failures;
mod rustc;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use alloc_core::{Allocation, Function};
use anyhow::Result;
use ralab_llvm::plugin::{CompileReport, CompilerKind, Outcome, Plugin};
use ralab_llvm::toolchain::{Machine, Tool, Toolchain, run};

use crate::reader::{STATEPOINT_OPTIONS, assert_collector_finds_operands};
use crate::{ALLOCATORS, allocate, get_source_path};

fn run_with_plugin(
    kind: CompilerKind,
    mut command: Command,
    allocate: impl Fn(&mut Function) -> Result<Allocation> + Sync,
) -> CompileReport {
    let plugin = Plugin::prepare(kind, command.get_program().as_ref()).unwrap();
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    plugin.run_compiler(command, || Ok(&allocate)).unwrap()
}

#[track_caller]
fn assert_all_allocated(report: &CompileReport) {
    assert!(report.output.status.success(), "{}", String::from_utf8_lossy(&report.output.stderr));
    assert!(!report.functions.is_empty());
    for function in &report.functions {
        assert_eq!(function.outcome, Outcome::Allocated, "{}", function.name);
    }
}

/// One source file, with the flags for clang.
struct ClangCase {
    toolchain: Toolchain,
    machine: Machine,
    source: PathBuf,
    flags: Vec<String>,
}

impl ClangCase {
    fn new(name: &str, machine: Machine, flags: &str) -> Self {
        let flags = flags.split_whitespace().map(String::from).collect();
        Self { toolchain: Toolchain::default(), machine, source: get_source_path(name), flags }
    }

    /// The command that writes the object file to standard output.
    fn create_command(&self) -> Command {
        let mut clang = self.toolchain.clang(self.machine).unwrap();
        clang.args(["-c", "-w", "-o", "-"]).args(&self.flags).arg(&self.source);
        clang
    }

    /// Compiles with LLVM's machine verifier on.
    fn compile_with(&self, allocator: &str) -> CompileReport {
        let mut command = self.create_command();
        command.args(["-mllvm", "-verify-machineinstrs"]);
        let report =
            run_with_plugin(CompilerKind::Clang, command, |function| Ok(allocate(allocator, function)));
        assert_all_allocated(&report);
        report
    }

    fn run_object(&self, object: &[u8]) -> String {
        let directory = tempfile::tempdir().unwrap();
        let (object_file, program) = (directory.path().join("program.o"), directory.path().join("program"));
        std::fs::write(&object_file, object).unwrap();
        let is_cpp = self.source.extension().is_some_and(|extension| extension == "cpp");
        let flags = Vec::from_iter(self.flags.iter().cloned().chain(is_cpp.then(|| "-lstdc++".into())));
        self.toolchain.link(self.machine, &[object_file], &flags, &program).unwrap();
        let mut command = self.toolchain.build_run_command(self.machine, &program).unwrap();
        String::from_utf8(run(command.current_dir(&directory)).unwrap()).unwrap()
    }

    fn assert_same_output(&self) {
        let expected = self.run_object(&run(&mut self.create_command()).unwrap());
        assert!(expected.ends_with("done\n"), "{expected}");
        for allocator in ALLOCATORS {
            assert_eq!(self.run_object(&self.compile_with(allocator).output.stdout), expected, "{allocator}");
        }
    }
}

macro_rules! define_run_tests {
    ($($name:ident: $file:literal $machine:ident $flags:literal;)*) => {$(
        #[test]
        #[ignore = "needs LLVM 22"]
        fn $name() {
            ClangCase::new($file, Machine::$machine, $flags).assert_same_output();
        }
    )*};
}

define_run_tests! {
    x86_64_with_debug_information: "assorted.c" X86_64 "-g";
    x86_64_unoptimized: "assorted.c" X86_64 "-O0 -g";
    x86_64_with_sanitizers: "assorted.c" X86_64 "-Os -fsanitize=address,undefined";
    aarch64_for_size: "assorted.c" Aarch64 "-Oz -g";
    aarch64_unoptimized: "assorted.c" Aarch64 "-O0";
    riscv64_with_debug_information: "assorted.c" Riscv64 "-g";
    s390x_position_independent: "assorted.c" S390x "-fPIC -g";
    riscv64_vector_groups: "vector_groups.c" Riscv64 "-march=rv64gcv -g";
    riscv64_vector_groups_unoptimized: "vector_groups.c" Riscv64 "-march=rv64gcv -O0";
    x86_64_exceptions: "exceptions.cpp" X86_64 "-g";
    aarch64_exceptions: "exceptions.cpp" Aarch64 "";
    riscv64_exceptions: "exceptions.cpp" Riscv64 "-O0";
    s390x_exceptions: "exceptions.cpp" S390x "-O1";
    // A restart from MIR loses state that each of these needs.
    x86_64_pushed_arguments: "restart/pushed_arguments.c" X86_64 "-Os";
    x86_64_tailcc: "restart/tailcc.ll" X86_64 "";
    aarch64_large_frame: "restart/large_frame.c" Aarch64 "-fstack-protector-strong";
    aarch64_sve_convention: "restart/sve_implicit_convention.c" Aarch64 "-march=armv8-a+sve";
    aarch64_jump_table: "restart/jump_table_with_inline_asm.c" Aarch64 "";
}

#[test]
#[ignore = "needs LLVM 22"]
fn riscv64_vector_registers_have_a_run_of_their_own() {
    let report = ClangCase::new("remat_rvv.ll", Machine::Riscv64, "").compile_with("greedy");
    let get_runs = |name: &str| {
        Vec::from_iter(report.functions.iter().filter(|run| run.name == name).map(|run| run.is_vector_run))
    };
    assert_eq!((get_runs("callee"), get_runs("work")), (vec![false], vec![true, false]));
    assert_eq!(report.pipeline_count, 1);
}

#[test]
#[ignore = "needs LLVM 22"]
fn reserved_registers_and_entry_counts_come_from_the_compiler() {
    let command = ClangCase::new("profiled.ll", Machine::Aarch64, "").create_command();
    assert_all_allocated(&run_with_plugin(CompilerKind::Clang, command, |function| {
        let target = function.target();
        let is_reserved = |name: &str| {
            target.is_reserved(target.spec().registers.position(|register| register.name == name).unwrap())
        };
        assert!(is_reserved("x20") && is_reserved("w20") && !is_reserved("x21"));
        assert_eq!((function.name.as_str(), function.entry_count), ("a,b", Some(1234)));
        Ok(allocate("greedy", function))
    }));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_from_global_isel_that_calls_setjmp_returns_twice() {
    let command = ClangCase::new("assorted.c", Machine::Aarch64, "-O0").create_command();
    assert_all_allocated(&run_with_plugin(CompilerKind::Clang, command, |function| {
        assert_eq!(function.returns_twice, function.name == "returns_twice");
        Ok(allocate("linear", function))
    }));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_collector_finds_statepoint_operands_in_spill_slots() {
    let file = tempfile::NamedTempFile::with_suffix(".ll").unwrap();
    let flags = STATEPOINT_OPTIONS.map(|option| format!("-mllvm {option}")).join(" ");
    let case = ClangCase::new(file.path().to_str().unwrap(), Machine::X86_64, &flags);
    assert_collector_finds_operands(|allocator, ir| {
        std::fs::write(&file, ir).unwrap();
        case.compile_with(allocator).output.stdout
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn link_time_optimization_is_allocated_in_the_linker() {
    let (toolchain, directory) = (Toolchain::default(), tempfile::tempdir().unwrap());
    let (case, program) =
        (ClangCase::new("assorted.c", Machine::X86_64, ""), directory.path().join("program"));
    let mut command = toolchain.clang(case.machine).unwrap();
    command.arg(format!("--ld-path={}", toolchain.path(Tool::Llvm("ld.lld")).unwrap().display()));
    command.args(["-flto=thin", "-lm", "-o"]).arg(&program).arg(&case.source);
    let plugin = Plugin::prepare(CompilerKind::Clang, command.get_program().as_ref()).unwrap();
    let create_allocator = || Ok(|function: &mut Function| Ok(allocate("greedy", function)));
    assert_all_allocated(&plugin.for_linker().unwrap().run_compiler(command, create_allocator).unwrap());
    let expected = case.run_object(&run(&mut case.create_command()).unwrap());
    assert_eq!(run(&mut Command::new(program)).unwrap(), expected.as_bytes());
}
