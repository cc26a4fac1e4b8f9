use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use ralab_llvm::toolchain::{Machine, Toolchain, run};
use workloads::corpus::{Corpus, Program};

use crate::{TestDirectory, assert_contains, run_command};

const EMPTY_PROGRAM: &str = "int main(void) { return 0; }";
pub const THROWS: &str = "int risky(int x) { if (x > 1) throw x; return x; }
    int main(int count, char **) { try { return risky(count) - 1; } catch (int) { return 7; } }";

pub fn each_language_is_an_input(directory: &TestDirectory) {
    directory.write("src/a.c", "int from_c(int x) { return x * FACTOR; }");
    directory.write("src/b.cpp", THROWS);
    directory.write("src/c.ll", "define i32 @from_ir(i32 %x) {\n  ret i32 %x\n}\n");
    let mut clang = Toolchain::default().clang(Machine::Aarch64).unwrap();
    run(clang
        .args("-DFACTOR=5 -emit-llvm -c src/a.c -o src/d.bc".split(' '))
        .current_dir(directory.get_path("")))
    .unwrap();
    directory.write("e.rs", "fn main() { println!(\"{}\", std::env::args().count()); }");

    directory.run_ralab("bench src --cflags -DFACTOR=3 -a greedy -a llvm-basic --out c", 0);
    directory.run_ralab("bench e.rs -a linear --out rust", 0);
    let rows = [directory.read_results("c"), directory.read_results("rust")].concat();
    let has = |column: &str, value: &str| rows.iter().any(|row| row[column] == value);
    assert!(has("function", "from_c") && has("function", "from_ir") && has("target", "aarch64"));
    assert!(
        has("demangled", "risky(int)")
            && has("demangled", "input::main")
            && has("llvm_compile", "uninterrupted")
    );
    assert_contains(&directory.read("c/run.json"), "clang version 22.");
    assert_contains(&directory.run_ralab("bench src/a.c", 2), "FACTOR");
}

pub fn a_program_runs_on_each_machine(directory: &TestDirectory) {
    let sample = shlex::try_quote(concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/sample")).unwrap();
    for target in ["x86_64", "aarch64", "riscv64", "s390x"] {
        for (program, regs) in [("numeric", 99), ("interpreter", 5)] {
            directory.run_ralab(
                &format!(
                    "run {sample}/{program}.c --target {target} --regs {regs} --repeat 1 --no-cachegrind"
                ),
                0,
            );
            let rows = directory.read_csv("ralab-out/runs.csv");
            assert_eq!(
                Vec::from_iter(rows.iter().map(|row| &row["allocator"])),
                ["plain", "greedy", "linear"]
            );
        }
    }
    directory.write("name.c", "int puts(const char *); int main(int argc, char **argv) { puts(argv[0]); }");
    directory.run_ralab("run name.c --no-cachegrind", 0);
}

/// Links `objects` with `link_flags`, runs the program, and returns its output.
fn link_and_run(
    directory: &TestDirectory,
    machine: Machine,
    objects: &[Vec<u8>],
    link_flags: &[String],
) -> Vec<u8> {
    let (toolchain, executable) = (Toolchain::default(), directory.get_path("program"));
    let paths = Vec::from_iter((0..objects.len()).map(|index| directory.get_path(&format!("{index}.o"))));
    paths.iter().zip(objects).for_each(|(path, object)| fs::write(path, object).unwrap());
    toolchain.link(machine, &paths, link_flags, &executable).unwrap();
    run(&mut toolchain.build_run_command(machine, &executable).unwrap()).unwrap()
}

/// Asserts that llc, resuming from the output of `ralab alloc`, builds a program that behaves like its own build.
fn assert_allocated_mir_runs(
    directory: &TestDirectory,
    machine: Machine,
    inputs: &[String],
    link_flags: &[String],
) {
    let toolchain = Toolchain::default();
    let outputs = ["llvm-greedy", "greedy", "linear"].map(|allocator| {
        let compile = |input: &String| {
            // Only ralab's allocators take `--regs`.
            let input =
                if allocator == "llvm-greedy" { input.split(" --regs").next().unwrap() } else { input };
            directory.run_ralab(&format!("alloc {input} --target {machine} -a {allocator} -o out.mir"), 0);
            toolchain.compile_allocated_mir(&directory.read("out.mir")).unwrap()
        };
        link_and_run(directory, machine, &Vec::from_iter(inputs.iter().map(compile)), link_flags)
    });
    assert!(
        !outputs[0].is_empty() && outputs.iter().all(|output| *output == outputs[0]),
        "{machine}: {inputs:?}"
    );
}

pub fn allocated_mir_runs_on_each_machine(directory: &TestDirectory) {
    for machine in [Machine::X86_64, Machine::Aarch64, Machine::Riscv64, Machine::S390x] {
        for input in ["sample:codec", "sample:numeric", "sample:interpreter --regs 5"] {
            assert_allocated_mir_runs(directory, machine, &[input.into()], &[]);
        }
    }
}

pub fn the_allocated_mir_of_corpus_programs_runs(directory: &TestDirectory) {
    let corpus = Corpus { toolchain: &Toolchain::default(), machine: Machine::X86_64, flags: &[] };
    for name in ["lua", "zlib"] {
        let program = Program::find(name).unwrap();
        let inputs = Vec::from_iter(
            (0..corpus.build(program).unwrap().parts.len()).map(|part| format!("corpus:{name}:{part}")),
        );
        directory.write("driver.c", program.driver);
        let include_flag = format!("-I{}", corpus.fetch_sources(program).unwrap().display());
        let link_flags = [include_flag, directory.get_path("driver.c").display().to_string()];
        assert_allocated_mir_runs(directory, Machine::X86_64, &inputs, &link_flags);
    }
}

pub fn differing_output_is_distinguished_from_nondeterminism(directory: &TestDirectory) {
    directory.write(
        "checksum.c",
        r#"#include <stdio.h>
        int main(int argc, char **argv) {
            FILE *executable = fopen(argv[0], "rb");
            unsigned sum = 0, hash = 0, count = 0;
            for (int byte; (byte = fgetc(executable)) != EOF; count++) sum += byte, hash = hash * 31 + byte;
            printf("%u %u %u", sum, hash, count);
        }"#,
    );
    directory.write(
        "append.c",
        r#"#include <stdio.h>
        int main(void) { FILE *log = fopen("log", "a"); fputc('x', log); printf("%ld", ftell(log)); }"#,
    );
    for (program, status, message) in [
        ("checksum.c", 1, "output differs from the reference build's at line 1"),
        ("append.c", 2, "behaves differently from run to run"),
    ] {
        let line = format!("run {program} -a greedy --regs 3 --no-cachegrind --repeat 1");
        assert_contains(&directory.run_ralab(&line, status), message);
    }
}

pub fn corrupt_cached_bitcode_is_rebuilt(directory: &TestDirectory) {
    let mut command =
        directory.build_command("run bzip2 -a llvm-greedy --no-cachegrind --repeat 1 --cflags -O0");
    run_command(command.env("RALAB_CACHE", directory.get_path("cache")), 0);
    let mut paths = walkdir::WalkDir::new(directory.get_path("cache"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let entry = paths.find(|path| path.ends_with("bzip2.bitcode/0.bc")).unwrap();
    let intact = fs::read(&entry).unwrap();
    fs::write(&entry, &intact[..intact.len() - 1]).unwrap();
    run_command(&mut command, 0);
    assert_eq!(fs::read(&entry).unwrap(), intact);
}

pub fn a_concurrent_run_is_refused(directory: &TestDirectory) {
    directory.write("other/main.c", EMPTY_PROGRAM);
    directory.write(
        "main.c",
        r#"#include <unistd.h>
        int main(void) { while (access("finished", F_OK)) usleep(10000); }"#,
    );
    let mut command = directory.build_command("run main.c -a linear --no-cachegrind");
    let mut first_run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(first_run.stderr.take().unwrap()).lines();
    assert_contains(&progress.next().unwrap().unwrap(), "Building main");
    let second_run = directory.build_command("run other/main.c --no-cachegrind").output().unwrap();
    directory.write("finished", "");
    assert!(first_run.wait().unwrap().success());
    assert_eq!(second_run.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&second_run.stderr), "another run is writing to ralab-out");
    assert_eq!(directory.read_csv("ralab-out/runs.csv").len(), 2);
}

pub fn run_keeps_user_files(directory: &TestDirectory) {
    let line = "run main.c -a linear --no-cachegrind --repeat 1 -o .";
    directory.write("main.c", EMPTY_PROGRAM);
    directory.write("programs/main-0", "user data");
    for name in ["runs.csv", "run-functions.csv"] {
        directory.write(name, "user data");
        assert_contains(&directory.run_ralab(line, 2), "which ralab did not write");
        assert_eq!(directory.read(name), "user data");
        fs::remove_file(directory.get_path(name)).unwrap();
    }
    for _ in 0..2 {
        directory.run_ralab(line, 0);
        for (row, name) in directory.read_csv("runs.csv").iter().zip(["programs/main-0-2", "programs/main-1"])
        {
            assert!(row["executable"].ends_with(name), "{row:?}");
            run_command(&mut Command::new(&row["executable"]), 0);
        }
    }
    assert_eq!(directory.read("programs/main-0"), "user data");
    assert_contains(&directory.run_ralab(&format!("{line} --stdin runs.csv"), 2), "would replace the input");
}

pub fn read_modify_write_counts_as_a_read_and_a_write(directory: &TestDirectory) {
    directory.write(
        "increment.c",
        r#"__attribute__((noinline)) void increment(long *counter) {
            for (int i = 0; i < 1000000; i++) __asm__ volatile("addq $1, %0" : "+m"(*counter));
        }
        int main(void) { long counter = 0; increment(&counter); return counter != 1000000; }"#,
    );
    directory.run_ralab("run increment.c -a greedy --repeat 1", 0);
    let totals = directory.read_csv("ralab-out/runs.csv");
    let mut functions = directory.read_csv("ralab-out/run-functions.csv");
    functions.retain(|row| row["function"] == "increment");
    assert_eq!((totals.len(), functions.len()), (2, 2));
    for (total, function) in totals.iter().zip(&functions) {
        // The return reads its address, and the total includes the C library's startup.
        assert_eq!([&function["data_reads"], &function["data_writes"]], ["1000001", "1000000"]);
        assert!((2_000_000..2_200_000).contains(&total["data_refs"].parse::<u64>().unwrap()), "{total:?}");
    }
}

pub fn corpus_programs_run(directory: &TestDirectory) {
    directory.run_ralab("run json -a greedy --repeat 1 --warmup 0 --no-cachegrind", 0);
    directory.run_ralab("run lua clipper -a greedy --repeat 1 --warmup 0", 0);
    let rows = directory.read_csv("ralab-out/runs.csv");
    assert_eq!(rows.len(), 4);
    assert!(rows.iter().all(|row| row["data_refs"].parse::<u64>().unwrap() > 10_000_000));
    assert!(rows.iter().all(|row| row["spill_traffic"].parse::<u64>().unwrap() > 1_000_000));
    assert_contains(&directory.read("ralab-out/run-functions.csv"), "lua,greedy,luaV_execute,");
    directory.run_ralab("bench corpus:bzip2 corpus:clipper corpus:rust corpus:json", 0);
}

pub fn the_validation_set_runs(directory: &TestDirectory) {
    // Optimizing these programs takes minutes.
    directory
        .run_ralab("run validation -a llvm-greedy --cflags -O0 --repeat 1 --warmup 0 --no-cachegrind", 0);
    let mut rows = directory.read_csv("ralab-out/runs.csv");
    rows.retain(|row| row["allocator"] == "plain");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["program"])), ["brotli", "expat", "pcre2", "webp"]);
    for row in &rows {
        // A driver exits with status 1 if one of its own checks fails.
        run_command(&mut Command::new(directory.get_path(&row["executable"])), 0);
    }
}

pub fn the_corpus_builds_for_wasm32(directory: &TestDirectory) {
    directory.run_ralab("bench corpus:zlib --target wasm32", 0);
    assert!(
        directory
            .read_results("ralab-out")
            .iter()
            .any(|row| row["function"] == "inflate" && !row["locals"].is_empty())
    );
}
