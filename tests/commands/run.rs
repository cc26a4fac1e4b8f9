//! The measurements of `ralab run`, its projects and its PGO mode.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};
use ralab::program::{ProgramExperiment, RunRow, SampleRow, Verdict};
use ralab::{ExperimentRunner, Workbench};
use ralab_llvm::toolchain::{Machine, Toolchain};

use crate::{TestDirectory, assert_contains, run_command};

/// Each of the 1000 calls of `spill_across_asm` saves and restores the six callee-saved registers, and spills and
/// reloads `value` once.
const SPILLS: &str = r#"
    __attribute__((noinline, used)) long spill_across_asm(long value) {
        __asm__ volatile("" ::: "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11",
                         "r12", "r13", "r14", "r15");
        return value;
    }
    __attribute__((noinline, used)) long copy_argument(long value) { __asm__ volatile(""); return value; }
    int main(int count, char **arguments) {
        long sum = 0;
        for (long i = 0; i < 1000; i++) sum += spill_across_asm(i) + copy_argument(i);
        return sum != 999000;
    }"#;

fn read_rows<Row: serde::de::DeserializeOwned>(directory: &TestDirectory, name: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_path(directory.get_path("ralab-out").join(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn read_text_section(path: impl AsRef<std::path::Path>) -> Vec<u8> {
    let contents = fs::read(path).unwrap();
    object::File::parse(&*contents).unwrap().section_by_name(".text").unwrap().data().unwrap().into()
}

/// Asserts the counts that [`SPILLS`] documents, for `build_count` builds.
fn assert_spill_counts(directory: &TestDirectory, build_count: usize) {
    let functions = directory.read_csv("ralab-out/run-functions.csv");
    for (name, expected) in
        [("spill_across_asm", [1000, 1000, 6000, 6000, 0]), ("copy_argument", [0, 0, 0, 0, 1000])]
    {
        let rows = functions.iter().filter(|row| row["function"] == name);
        let counts = rows.map(|row| {
            ["reloads", "spills", "saves", "restores", "copies"].map(|kind| row[kind].parse::<u64>().unwrap())
        });
        assert_eq!(Vec::from_iter(counts), vec![expected; build_count], "{name}");
    }
}

pub fn spill_code_is_counted_without_changing_the_code(directory: &TestDirectory) {
    directory.write("spills.c", SPILLS);
    directory.run_ralab("run spills.c -a greedy -a linear -a llvm-basic --repeat 1 --cflags -g", 0);
    assert_spill_counts(directory, 4);
    let rows: Vec<RunRow> = read_rows(directory, "runs.csv");
    // `main` adds the saves and restores of one call.
    assert!(rows.iter().all(|row| (14_000..=14_012).contains(&row.spill_traffic.unwrap())), "{rows:?}");

    let mut clang = Toolchain::default().clang(Machine::X86_64).unwrap();
    run_command(clang.args(["spills.c", "-o", "stock"]).current_dir(directory.get_path("")), 0);
    assert_eq!(
        read_text_section(rows[0].executable.as_ref().unwrap()),
        read_text_section(directory.get_path("stock"))
    );
}

pub fn builds_are_interleaved_and_identical_ones_do_not_differ(directory: &TestDirectory) {
    directory.write("spills.c", SPILLS);
    let output = directory.run_ralab("run spills.c -a llvm-greedy -a linear --regs 99 --no-cachegrind", 1);
    assert_contains(&output, "LLVM's allocators do not support --regs");

    let line = "run spills.c -a llvm-greedy -a llvm-greedy:align-all-blocks=5 --repeat 30 --no-cachegrind";
    assert_contains(&directory.run_ralab(line, 0), "identical code");
    let (rows, samples): (Vec<RunRow>, Vec<SampleRow>) =
        (read_rows(directory, "runs.csv"), read_rows(directory, "run-samples.csv"));
    assert_eq!(rows[1].time_verdict, Some(Verdict::IdenticalCode));
    assert_ne!(rows[2].time_verdict, Some(Verdict::IdenticalCode));
    let samples = Vec::from_iter(samples.chunks(30));
    assert_eq!(samples.len(), 3);
    for (row, build_samples) in rows.iter().zip(&samples) {
        assert_eq!(row.time_ns, build_samples.iter().map(|sample| sample.time_ns).min());
        assert!(HashSet::<usize>::from_iter(build_samples.iter().map(|sample| sample.position)).len() > 1);
        let ratios = build_samples
            .iter()
            .zip(samples[0])
            .map(|(sample, base)| sample.time_ns as f64 / base.time_ns as f64);
        assert!((ratios.product::<f64>().powf(1.0 / 30.0) - row.time_ratio.unwrap()).abs() < 1e-9);
    }
    assert!(rows[1].time_ratio_low < rows[1].time_ratio && rows[1].time_ratio < rows[1].time_ratio_high);
    for round in 0..30 {
        assert_eq!(
            HashSet::from_iter(samples.iter().map(|build| build[round].position)),
            HashSet::from([0, 1, 2])
        );
    }
}

pub fn exceptions_asm_goto_thread_locals_and_ir_run(directory: &TestDirectory) {
    directory.write("throws.cpp", crate::programs::THROWS);
    directory.write("jumps.c", "int main(void) { asm goto(\"jmp %l0\" :::: out); return 1; out: return 0; }");
    directory.write("local.c", "_Thread_local int x; int main(void) { return x; }");
    directory.write("-main.ll", "\u{feff}define i32 @main() {\n  ret i32 0\n}\n");
    let mut clang = Toolchain::default().clang(Machine::Aarch64).unwrap();
    run_command(clang.args(["-emit-llvm", "-c", "local.c"]).current_dir(directory.get_path("")), 0);
    for (arguments, target, expected_output) in [
        ("throws.cpp --cflags -fno-inline -- throw", "x86_64", "terminates with exit status: 7"),
        ("jumps.c --cflags '-O0 -fno-pic -flto'", "x86_64", ""),
        ("local.c --target s390x", "s390x", ""),
        ("./-main.ll", "x86_64", ""),
        ("local.bc", "aarch64", ""),
    ] {
        assert_contains(
            &directory.run_ralab(&format!("run --repeat 1 --no-cachegrind {arguments}"), 0),
            expected_output,
        );
        let rows: Vec<RunRow> = read_rows(directory, "runs.csv");
        assert!(rows.iter().all(|row| row.target == target && row.left_to_llvm == Some(0)), "{rows:?}");
    }
    assert_contains(
        &directory.run_ralab("run local.bc jumps.c", 2),
        "jumps.c is for x86_64, and local.bc for aarch64",
    );
    assert_contains(&directory.run_ralab("run jumps.c --target wasm32", 2), "wasm32 programs cannot be run");
}

pub fn a_make_project_is_rebuilt_in_a_copy(directory: &TestDirectory) {
    directory.write("my app/spills.c", SPILLS);
    directory.write("my app/Makefile", "CFLAGS = -O2 -Werror\nspills: spills.o\n");
    // These files are up to date, but hold another compiler's code.
    run_command(Command::new("make").arg("CC=gcc").current_dir(directory.get_path("my app")), 0);
    let stale_object = fs::read(directory.get_path("my app/spills.o")).unwrap();

    let line = "run --project 'my app' --repeat 1 -a linear -a llvm-greedy";
    directory.run_ralab(&format!("{line} --build-command make --run-command 'true && ./spills'"), 0);
    assert_spill_counts(directory, 3);
    let rows: Vec<RunRow> = read_rows(directory, "runs.csv");
    assert_eq!(rows[2].time_verdict, Some(Verdict::IdenticalCode));
    assert!(rows[1].executable.as_ref().unwrap().ends_with("programs/my app-1"));
    assert_eq!(fs::read(directory.get_path("my app/spills.o")).unwrap(), stale_object);

    directory
        .run_ralab(&format!("{line} --build-command '$CC -O2 -flto spills.c -o lto' --run-command ./lto"), 0);
    assert_spill_counts(directory, 3);

    for (commands, message) in [
        ("--build-command 'make CC=gcc' --run-command ./spills", "linked no code from $CC"),
        ("--build-command 'make absent' --run-command ./spills", "No rule to make target"),
        ("--build-command make --run-command ./absent", "exit status: 127"),
        ("--build-command make --run-command true", "executes no code that the build command compiled"),
        ("--build-command make --run-command 'sleep 30; true' --timeout 1", "timed out after 1 s"),
        ("--build-command make --run-command ./spills --cflags -O3", "--cflags does not apply to a project"),
    ] {
        assert_contains(&directory.run_ralab(&format!("{line} {commands}"), 2), message);
    }
}

pub fn a_cargo_project_runs(directory: &TestDirectory) {
    directory.write(
        "Cargo.toml",
        "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n[profile.release]\nstrip = true\n",
    );
    directory.write("build.rs", "fn main() {}");
    directory.write(
        "src/main.rs",
        "fn main() { println!(\"{}\", std::panic::catch_unwind(|| std::env::args().nth(9).unwrap()).is_err()); }",
    );
    directory.run_ralab(
        "run -a greedy --repeat 1 --build-command 'cargo build --release' --run-command target/release/app",
        0,
    );
    let rows: Vec<RunRow> = read_rows(directory, "runs.csv");
    assert!(rows.len() == 2 && rows.iter().all(|row| row.saves > Some(0)), "{rows:?}");
    assert!(!directory.get_path("target").exists());
}

pub fn every_build_uses_the_training_profile(directory: &TestDirectory) {
    // Only a profile shows which function is hot, and the compiler then moves it to another section.
    directory.write(
        "app/main.c",
        r#"volatile int counter;
        __attribute__((noinline)) void first(void) { counter += 1; }
        __attribute__((noinline)) void second(void) { counter += 2; }
        int main(int count, char **arguments) { for (int i = 0; i < 100000; i++) count > 1 ? second() : first(); }"#,
    );
    let project = "--project app --build-command '$CC -O2 -Werror main.c -o main' --run-command ./main";
    for (arguments, executable_name, cold_function, hot_function) in [
        ("app/main.c".to_owned(), "", "second", "first"),
        ("app/main.c --train argument".into(), "", "first", "second"),
        (format!("{project} --train './main argument'"), "/main", "first", "second"),
    ] {
        directory.run_ralab(&format!("run --pgo -a linear --repeat 1 --no-cachegrind {arguments}"), 0);
        for row in read_rows::<RunRow>(directory, "runs.csv") {
            let contents = fs::read(row.executable.unwrap() + executable_name).unwrap();
            let file = object::File::parse(&*contents).unwrap();
            let get_address = |name| file.symbol_by_name(name).unwrap().address();
            // GNU ld places `.text.unlikely` before `.text.hot`.
            assert!(
                row.profile_guided && get_address(cold_function) < get_address(hot_function),
                "{arguments}"
            );
        }
    }
    assert_contains(
        &directory.run_ralab("run app/main.c --train argument", 2),
        "a training input needs --pgo",
    );
}

pub fn the_library_runs_programs_with_an_added_allocator(directory: &TestDirectory) {
    let source = directory.get_path("hash.c");
    directory.write("hash.c", &SPILLS.replace("spill_across_asm", "compress"));
    let experiment = ProgramExperiment {
        programs: vec![source.display().to_string()],
        allocators: vec!["faulty".into(), "faulty:fault=wrong".into()],
        repeat: 2,
        ..ProgramExperiment::default()
    };
    let runner = ExperimentRunner::new(Workbench::default().with_optional(crate::faulty::kind()));
    let results = runner.run_programs(&experiment, &directory.get_path("ralab-out")).unwrap();
    let rows = Vec::from_iter(results.iter().map(|build| build.to_row()));
    assert_eq!(rows, read_rows::<RunRow>(directory, "runs.csv"));
    assert_eq!((rows[1].reloads, rows[2].reloads, &*rows[2].status), (Some(1000), None, "failed"));
    assert_contains(&rows[2].message, "in compress: the checker rejects");
}
