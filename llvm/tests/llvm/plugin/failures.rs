//! A function that ralab cannot represent is left to LLVM. Any other failure fails the compile.

use alloc_core::{Allocation, Function};
use anyhow::{Result, bail};
use ralab_llvm::plugin::{CompilerKind, Outcome};
use ralab_llvm::toolchain::{Machine, run};

use super::{ClangCase, run_with_plugin};
use crate::allocate;

fn assert_compile_fails(allocate: fn(&mut Function) -> Result<Allocation>, expected_cause: &str) {
    let command = ClangCase::new("profiled.ll", Machine::Aarch64, "").create_command();
    let report = run_with_plugin(CompilerKind::Clang, command, allocate);
    let stderr = String::from_utf8_lossy(&report.output.stderr);
    assert_eq!(report.output.status.code(), Some(1));
    assert!(!stderr.contains("Stack dump"), "{stderr}");
    assert!(stderr.contains(&format!("ralab cannot allocate `a,b`: {expected_cause}")), "{stderr}");
    assert!(matches!(&report.functions[0].outcome, Outcome::Failed(cause) if cause.contains(expected_cause)));
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_missing_spill_fails_the_compile() {
    let drop_first_edit = |function: &mut Function| {
        let mut allocation = allocate("spill everything", function);
        allocation.edits.remove(0);
        Ok(allocation)
    };
    assert_compile_fails(drop_first_edit, "the checker rejects the allocation");
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_error_or_a_panic_in_the_allocator_fails_the_compile() {
    assert_compile_fails(|_| bail!("out of registers"), "out of registers");
    assert_compile_fails(|_| panic!("index out of range"), "panicked: index out of range");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_function_with_tile_registers_is_left_to_llvm() {
    let command = ClangCase::new("tiles.c", Machine::X86_64, "-g -mamx-tile -mavx512f").create_command();
    let report = run_with_plugin(CompilerKind::Clang, command, |function| Ok(allocate("greedy", function)));
    assert!(report.output.status.success(), "{}", String::from_utf8_lossy(&report.output.stderr));
    let outcomes = Vec::from_iter(report.functions.iter().map(|report| (&report.name[..], &report.outcome)));
    let left_to_llvm = Outcome::LeftToLlvm("AMX tile registers are not supported".into());
    assert_eq!(outcomes, [("copy_tile", &left_to_llvm), ("add_one", &Outcome::Allocated)]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn another_target_is_left_to_llvm_unchanged() {
    for triple in ["i686-linux-gnu", "armv7-linux-gnueabihf", "riscv32", "wasm32"] {
        let case = ClangCase::new("leaf.c", Machine::X86_64, &format!("--target={triple}"));
        let report = run_with_plugin(CompilerKind::Clang, case.create_command(), |_| bail!("unreachable"));
        assert!(
            matches!(&report.functions[0].outcome, Outcome::LeftToLlvm(cause) if cause.contains("target")),
            "{triple}"
        );
        assert!(report.output.stdout == run(&mut case.create_command()).unwrap(), "{triple}");
    }
}
