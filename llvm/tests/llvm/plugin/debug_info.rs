//! Compares debug location coverage through the plug-in with that of stock clang.

use ralab_llvm::toolchain::{Machine, run};

use super::ClangCase;
use crate::debug_values::{assert_total_coverage, measure_coverage};

fn assert_coverage_matches_clang(machine: Machine) {
    assert_total_coverage(|path| {
        let case = ClangCase::new(path, machine, "-g");
        let [greedy, linear] =
            ["greedy", "linear"].map(|allocator| case.compile_with(allocator).output.stdout);
        let stock = run(&mut case.create_command()).unwrap();
        [stock, greedy, linear].map(|object| measure_coverage(&case.toolchain, &object))
    });
}

macro_rules! define_coverage_tests {
    ($($name:ident: $machine:ident;)*) => {$(
        #[test]
        #[ignore = "needs LLVM 22"]
        fn $name() {
            assert_coverage_matches_clang(Machine::$machine);
        }
    )*};
}

define_coverage_tests! {
    coverage_matches_clang_on_x86_64: X86_64;
    coverage_matches_clang_on_aarch64: Aarch64;
    coverage_matches_clang_on_riscv64: Riscv64;
    coverage_matches_clang_on_s390x: S390x;
}
