//! The drop-in compilers, under the shell and under build systems.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::{CLI_MODE_VARIABLE, TestDirectory, assert_contains, run_command};

pub const CMAKE_PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/cmake-project");
/// The sample's `hash.c`, with the header that it includes.
pub fn get_hash_source() -> String {
    let header = include_str!("../../workloads/sample/prelude.h");
    include_str!("../../workloads/sample/hash.c").replace("#include \"prelude.h\"", header)
}

impl TestDirectory {
    /// Runs a bash script, which must exit with `status`, with this program as `ralab` on its `PATH`.
    pub fn run_script(&self, script: &str, status: i32) -> String {
        let bin_directory = self.get_path(".bin");
        if fs::create_dir(&bin_directory).is_ok() {
            for name in ["ralab", "ralab-cc", "ralab-rustc"] {
                std::os::unix::fs::symlink(std::env::current_exe().unwrap(), bin_directory.join(name))
                    .unwrap();
            }
        }
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("PATH=$PWD/.bin:$PATH\n{script}")])
            .current_dir(&self.0);
        bash.env(CLI_MODE_VARIABLE, "1").env("RALAB_LOG_FILE", self.get_path("log.jsonl"));
        bash.env_remove("CARGO_INCREMENTAL");
        run_command(bash.env("CARGO_TARGET_DIR", self.get_path("target")), status)
    }

    /// Empties the log, and returns its function names. Every function must have been allocated by ralab.
    fn take_allocated_functions(&self) -> Vec<String> {
        let log = fs::read_to_string(self.get_path("log.jsonl")).unwrap_or_default();
        self.write("log.jsonl", "");
        let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let allocated = records.inspect(|record| assert_eq!(record["status"], "ok", "{record}"));
        allocated.map(|record| record["function"].as_str().unwrap().to_owned()).collect()
    }

    /// A package whose program catches a panic of a dependency, and prints `42 true`.
    pub fn write_cargo_package(&self) {
        let format_manifest = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        self.write("Cargo.toml", &(format_manifest("app") + "[dependencies]\ndivider.path = 'divider'\n"));
        self.write("build.rs", "fn main() { println!(\"cargo::rustc-env=GENERATED=84\"); }");
        self.write(
            "src/main.rs",
            r#"fn main() {
                let divide = |divisor| divider::divide(env!("GENERATED").parse().unwrap(), std::hint::black_box(divisor));
                println!("{} {}", divide(2), std::panic::catch_unwind(|| divide(0)).is_err());
            }"#,
        );
        self.write("divider/Cargo.toml", &format_manifest("divider"));
        self.write("divider/src/lib.rs", "#[inline(never)] pub fn divide(a: u64, b: u64) -> u64 { a / b }");
    }
}

pub fn invalid_variables_are_named(directory: &TestDirectory) {
    for (variables, expected) in [
        ("RALAB_ALLOCATOR=gredy", "RALAB_ALLOCATOR=gredy: unknown allocator"),
        ("RALAB_REGS=few", "RALAB_REGS=few"),
        ("RALAB_CAPTURE_DIR=corpus MAKELEVEL=2", "must be an absolute path"),
    ] {
        assert_contains(&directory.run_script(&format!("{variables} ralab cc -c a.c"), 2), expected);
    }
}

pub fn a_compiler_cache_is_refused(directory: &TestDirectory) {
    // A shell stands for the cache. The second command keeps it from replacing itself with ralab.
    let script = "cp $(which bash) ccache; ln -s ccache cc; ./cc -c 'ralab cc -c a.c; exit $?'";
    assert_contains(&directory.run_script(script, 2), "build without ccache");
}

pub fn rustc_queries_pass_through_in_each_form(directory: &TestDirectory) {
    let expected = directory.run_script("rustc --print=cfg -Cpanic=abort", 0);
    for rustc in ["ralab rustc", "ralab $(which rustc)", "ralab-rustc", "RUSTC=ralab ralab"] {
        assert_eq!(directory.run_script(&format!("{rustc} --print=cfg -Cpanic=abort"), 0), expected);
    }
    assert_contains(
        &directory.run_script("echo 'fn' | ralab rustc - --emit=metadata", 1),
        "expected identifier",
    );
    assert_contains(
        &directory.run_script("ralab rustc a.rs -Clinker-plugin-lto", 2),
        "with -Clinker-plugin-lto",
    );
}

pub fn clang_calls_without_code_generation_pass_through(directory: &TestDirectory) {
    directory.write("main.s", ".globl main\nmain: mov $7, %eax\nret\n.section .note.GNU-stack,\"\"\n");
    assert_eq!(directory.run_script("echo A | ralab cc -E -P @<(echo -DA=1) -", 0).trim(), "1");
    assert_contains(&directory.run_script("ralab c++ --version", 0), "clang version");
    assert_eq!(directory.run_script("ralab-cc -Werror -c main.s; ralab cc -Werror main.o; ./a.out", 7), "");
    directory.run_script("echo 'int f(void) { return 1; }' >f.c; ralab cc -c f.c -Xclang -emit-llvm", 0);
    assert_contains(&directory.run_script("ralab cc absent.c", 1), "no such file");
    assert!(directory.take_allocated_functions().is_empty());
}

pub fn every_form_of_clang_call_is_allocated(directory: &TestDirectory) {
    directory.write("my main.c", "int get(void); int main(void) { return get(); }");
    directory.write("get.c", "int get(void) { return VALUE; }");
    directory.write("arguments", "-DVALUE=5 'my main.c' get.c");
    for script in [
        "ralab cc @arguments",
        "ralab cc -O2 -save-temps @arguments",
        "ralab cc -Os -fno-integrated-as -flto -fno-lto @arguments",
        "ralab cc -DVALUE=5 -c -- *.c; ralab cc get.o my*.o",
        "cat *.c | ralab cc -DVALUE=5 -O1 -xc -S -o - - | ralab cc -xassembler -",
        "ralab cc -O2 -emit-llvm -c @arguments; ralab cc get.bc my*.bc",
    ] {
        assert_eq!(directory.run_script(&format!("rm -f a.out; {script}; ./a.out"), 5), "", "{script}");
        let mut functions = directory.take_allocated_functions();
        functions.sort();
        assert_eq!(functions, ["get", "main"], "{script}");
    }
}

pub fn the_variables_select_the_allocation(directory: &TestDirectory) {
    directory.write("hash.c", &get_hash_source());
    let compile = |compiler: &str| directory.run_script(&format!("{compiler} -O2 -S -o - hash.c"), 0);
    let variables = [
        "",
        "RALAB_ALLOCATOR=linear",
        "RALAB_REGS=6",
        "RALAB_ALLOCATOR=llvm-basic",
        "RALAB_ALLOCATOR=llvm-greedy",
    ];
    let outputs = variables.map(|variables| compile(&format!("{variables} ralab cc")));
    assert_eq!(std::collections::HashSet::<_>::from_iter(&outputs).len(), variables.len());
    assert!(outputs[0] == compile("RALAB_ALLOCATOR=greedy ralab cc") && outputs[4] == compile("clang-22"));

    let output = directory.run_script("RALAB_ALLOCATOR=faulty:fault=wrong ralab cc -O2 -c hash.c", 1);
    assert!(output.contains("compress") && !directory.get_path("hash.o").exists(), "{output}");
}

pub fn functions_left_to_llvm_are_named(directory: &TestDirectory) {
    directory.write(
        "tiles.c",
        "#include <immintrin.h>\nint add(int a) { return a + 1; }
        void copy_tile(char *p) { __tile1024i t = {16, 64}; __tile_loadd(&t, p, 64); __tile_stored(p + 1, 64, t); }",
    );
    let output = directory.run_script("ralab cc -O2 -mamx-tile -mamx-int8 -c tiles.c", 0);
    assert_contains(&output, "1 of 2 functions left to LLVM's allocator:\n  copy_tile: ");
    let output = directory.run_script("echo 'int f(int a) { return a; }' | ralab cc -m32 -O2 -xc -c -", 0);
    assert_contains(&output, "1 of 1 functions left to LLVM's allocator:\n  f: ");
}

pub fn clang_lto_is_allocated_or_refused(directory: &TestDirectory) {
    directory.write("main.c", "int main(int count, char **arguments) { return count + 2; }");
    for script in [
        "ralab cc -O2 -flto main.c",
        "clang-22 -O2 -flto -ffat-lto-objects -c main.c; ralab cc -flto main.o",
        "ralab cc -O2 -flto=thin -c main.c; ralab cc -flto=thin -fuse-ld=lld main.o",
        "llvm-ar-22 rc libmain.a main.o; ralab cc -fuse-ld=lld -L. -lmain",
    ] {
        directory.run_script(&format!("rm -f a.out; {script}; ./a.out"), 3);
        assert_eq!(directory.take_allocated_functions(), ["main"], "{script}");
    }
    for flags in ["-flto", "-flto -ffat-lto-objects"] {
        let output = directory.run_script(&format!("ralab cc {flags} -c main.c -o other.o"), 0);
        assert_contains(&output, "any other driver uses LLVM's allocator");
    }
    // This linker stands for one that has its own copy of LLVM.
    directory.write("linker", "#!/bin/sh\nLD_PRELOAD= exec ld.lld-22 \"$@\"");
    for (script, cause) in [
        ("chmod +x linker; ralab cc --ld-path=./linker main.o", "without ralab's plug-in"),
        ("ralab cc -fuse-ld=lld -Wl,--thinlto-cache-dir=cache main.o", "--thinlto-cache-dir"),
        ("RALAB_CAPTURE_DIR=captured ralab cc -flto -c main.c", "RALAB_CAPTURE_DIR"),
    ] {
        assert_contains(&directory.run_script(script, 2), cause);
        assert!(!directory.get_path("a.out").exists());
    }
}

pub fn a_cmake_project_with_exceptions_passes_its_tests(directory: &TestDirectory) {
    let project = shlex::try_quote(CMAKE_PROJECT).unwrap();
    directory.run_script(
        &format!("CXX='ralab c++' cmake -S {project} -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo"),
        0,
    );
    for allocator in ["greedy", "linear"] {
        directory.take_allocated_functions();
        let script = format!(
            "RALAB_ALLOCATOR={allocator} cmake --build build --clean-first -j2; ctest --test-dir build"
        );
        assert_contains(&directory.run_script(&script, 0), "0 tests failed out of 3");
        let functions = directory.take_allocated_functions().join(" ");
        assert!(functions.contains("evaluateExpression") && functions.contains("main"), "{functions}");
    }
}

pub fn cargo_rebuilds_exactly_when_the_allocator_changes(directory: &TestDirectory) {
    directory.write_cargo_package();
    let build = |variables: &str| {
        assert_contains(&directory.run_script(&format!("{variables} cargo run --quiet"), 0), "42 true");
        directory.take_allocated_functions().into_iter().find(|name| name.ends_with("divider6divide"))
    };
    assert_eq!(build(""), None);
    let stock_symbols = directory.run_script("nm target/debug/app", 0);
    // A profile from a stock build applies only if the symbols are the same.
    assert_contains(&stock_symbols, &build("RUSTC_WRAPPER=ralab").unwrap());
    assert_eq!(build("RUSTC_WRAPPER=ralab"), None);
    // The dev profile is incremental.
    assert!(build("RUSTC_WRAPPER=ralab RALAB_ALLOCATOR=linear").is_some());
}

pub fn doctests_are_allocated_or_reported(directory: &TestDirectory) {
    directory.write("Cargo.toml", "[package]\nname = 'documented'\nedition = '2021'\n");
    directory
        .write("src/lib.rs", "//! ```\n//! #[inline(never)] fn in_doctest() {}\n//! in_doctest();\n//! ```");
    let wrapper = "RUSTC_BOOTSTRAP=1 RUSTDOCFLAGS='-Zunstable-options --test-builder-wrapper=ralab'";
    for (variables, is_allocated) in [("", false), (wrapper, true)] {
        let script = format!("rm -rf target; {variables} RUSTC_WRAPPER=ralab cargo test 2>&1");
        let output = directory.run_script(&script, 0);
        assert_contains(&output, "1 passed");
        assert_eq!(output.contains(wrapper), !is_allocated, "{output}");
        assert_eq!(directory.take_allocated_functions().join(" ").contains("in_doctest"), is_allocated);
    }
}

pub fn rustc_lto_is_allocated(directory: &TestDirectory) {
    directory.write_cargo_package();
    for variables in
        ["RUSTC=ralab CARGO_PROFILE_RELEASE_LTO=false", "RUSTC=ralab-rustc CARGO_PROFILE_RELEASE_LTO=fat"]
    {
        assert_contains(
            &directory.run_script(&format!("{variables} cargo run --quiet --release"), 0),
            "42 true",
        );
        let functions = directory.take_allocated_functions().join(" ");
        assert_contains(&functions, "divider6divide");
        assert_eq!(functions.contains("lang_start_internal"), variables.ends_with("fat"));
    }
}
