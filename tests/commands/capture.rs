//! Real builds as inputs: capture, compilation databases and Cargo packages.

use std::fs;

use ralab_llvm::capture::load_capture;
use ralab_llvm::toolchain::Toolchain;

use crate::compilers::{CMAKE_PROJECT, get_hash_source};
use crate::{Row, TestDirectory, assert_contains};

fn list_functions(rows: &[Row], allocator: &str) -> Vec<String> {
    let rows = rows.iter().filter(|row| row["allocator"] == allocator);
    let scored = rows.inspect(|row| assert!(!row["cost"].is_empty(), "{row:?}"));
    let get_name =
        |row: &Row| row[if row["demangled"].is_empty() { "function" } else { "demangled" }].clone();
    let mut names = Vec::from_iter(scored.map(get_name));
    names.sort();
    names
}

pub fn equal_names_rebuilds_and_parallel_jobs_lose_nothing(directory: &TestDirectory) {
    for name in ["a/util.c", "b/util.c", "conftest.c"] {
        directory.write(name, "int NAME(int x) { return x * 3; }");
    }
    directory.write(".hidden.c", "int hidden(int x) { return x; }");
    directory.write("data.c", "int no_function;");
    let script = "export RALAB_CAPTURE_DIR=$PWD/captured RALAB_ALLOCATOR=llvm-greedy
        for round in 1 2; do
            for source in a b; do (cd $source; ralab cc -O2 -DNAME=shared -MD -c util.c -o $round.o) & done
        done
        wait
        ralab cc -O2 -DNAME=variant -c a/util.c conftest.c data.c .hidden.c
        echo 'int main(void) { return 4; }' | ralab cc -xc -
        rm -r a b
        ralab bench captured -a greedy -a llvm-greedy -a llvm-basic
        ralab explain captured --function variant -a greedy -a llvm-greedy -o variant.html
        ./a.out";
    directory.run_script(script, 4);
    let rows = directory.read_results("ralab-out");
    for allocator in ["greedy", "llvm-greedy", "llvm-basic"] {
        assert_eq!(list_functions(&rows, allocator), ["hidden", "main", "shared", "shared", "variant"]);
    }
    assert!(rows.iter().all(|row| row["entry_count"].is_empty() && row["llvm_compile"] != "restarted"));

    assert_contains(&directory.run_ralab("reduce captured --function variant", 1), "nothing to reduce");
    assert_contains(
        &directory.run_ralab("reduce captured --function shared", 2),
        "define `shared`; name one",
    );

    let output =
        directory.run_script("RALAB_CAPTURE_DIR=captured ralab cc -xc -c <(cat .hidden.c) -o lost.o", 2);
    assert!(output.contains("cannot be read again") && !directory.get_path("lost.o").exists(), "{output}");
}

pub fn a_captured_module_gets_the_allocation_of_the_real_build(directory: &TestDirectory) {
    let pushes = "extern char flag; long many(long, long, long, long, long, long, long, long);
        long call(long x) { return many(x, 1, 2, 3, 4, 5, flag, x) + x; }\n";
    directory.write("a.c", &(get_hash_source() + pushes));
    // Only llc names IR values, which appear in memory operands and block labels.
    let get_bodies = |mir: &str| {
        let bodies = mir.split("\nbody:").skip(1).map(|body| body.split("\n...").next().unwrap());
        let lines = bodies.flat_map(str::lines).filter(|line| !line.starts_with("  bb."));
        Vec::from_iter(lines.map(|line| line.split(" :: ").next().unwrap().to_owned()))
    };
    for flags in ["-O3 -march=haswell", "-Os -fPIC --target=s390x-linux-gnu"] {
        let script = format!(
            "rm -rf captured; RALAB_CAPTURE_DIR=captured RALAB_ALLOCATOR=llvm-greedy ralab cc {flags} -c a.c
            ralab bench captured -a linear -a llvm-greedy
            clang-22 {flags} -S -mllvm -stop-after=virtregrewriter a.c"
        );
        directory.run_script(&script, 0);
        let path = fs::read_dir(directory.get_path("captured")).unwrap().next().unwrap().unwrap().path();
        let compilation = load_capture(&path, &[]).unwrap().unwrap();
        let bodies = get_bodies(&compilation.emit_allocated_mir(&Toolchain::default(), &[]).unwrap().0);
        assert!(bodies.len() > 500 && bodies == get_bodies(&directory.read("a.s")), "{flags}");
    }
}

pub fn a_profile_gives_entry_counts_and_the_program_cost(directory: &TestDirectory) {
    let shared =
        "#include <cstdio>\n[[gnu::noinline]] inline int shared(int x) { return putchar('.') + x; }\n";
    directory.write("a.cpp", &format!("{shared}int hot(int x) {{ return shared(x) + x; }}"));
    let main = "int hot(int); int main() { for (int i = 0; i < 1000; i++) hot(i); shared(1); }";
    directory.write("b.cpp", &format!("{shared}{main}"));
    let script = "export RALAB_ALLOCATOR=llvm-greedy
        ralab c++ -O2 -fprofile-instr-generate a.cpp b.cpp; ./a.out; llvm-profdata-22 merge *.profraw -o profile
        RALAB_CAPTURE_DIR=captured ralab c++ -O2 -fprofile-instr-use=profile a.cpp b.cpp
        ralab bench captured -a greedy -a llvm-greedy";
    assert_contains(&directory.run_script(script, 0), "program ratio");

    let rows = directory.read_results("ralab-out");
    let expected_counts = [("_Z3hoti", 1000), ("_Z6sharedi", 1001), ("main", 1)];
    let costs = expected_counts.map(|(name, count)| {
        let row = rows.iter().find(|row| row["function"] == name && row["allocator"] == "greedy").unwrap();
        assert_eq!(row["entry_count"], count.to_string());
        f64::from(count) * row["cost"].parse::<f64>().unwrap()
    });
    assert_eq!(rows.iter().filter(|row| row["weak_linkage"] == "1").count(), 4, "2 copies, 2 allocators");
    let results: serde_json::Value = serde_json::from_str(&directory.read("ralab-out/results.json")).unwrap();
    let program_cost = results["summary"][0]["program_cost"].as_f64().unwrap();
    assert!(
        costs[1] > 0.0 && (program_cost - costs.iter().sum::<f64>()).abs() < 0.01,
        "{program_cost} {costs:?}"
    );
}

pub fn a_cargo_build_is_captured(directory: &TestDirectory) {
    directory.write_cargo_package();
    for profile in ["dev", "release"] {
        let script = format!(
            "export RALAB_CAPTURE_DIR=$PWD/{profile} RALAB_ALLOCATOR=llvm-greedy
            RUSTC_WRAPPER=ralab cargo run --profile {profile}; rm -r target
            ralab bench {profile} -a greedy -a llvm-greedy -a llvm-basic"
        );
        assert_contains(&directory.run_script(&script, 0), "42 true");
        let rows = directory.read_results("ralab-out");
        let functions = list_functions(&rows, "llvm-greedy");
        assert_eq!(functions, list_functions(&rows, "greedy"));
        for (name, count) in [("divider::divide", 1), ("app::main", 1), ("build_script_build::main", 0)] {
            assert_eq!(functions.iter().filter(|function| *function == name).count(), count, "{name}");
        }
        assert!(
            rows.iter().all(|row| (row["allocator"] == "llvm-basic") == (row["status"] == "unsupported"))
        );
    }
}

pub fn a_cargo_package_is_an_input(directory: &TestDirectory) {
    directory.write_cargo_package();
    let list_package_functions = |input: &str| {
        directory
            .run_script(&format!("RALAB_CACHE=$PWD/cache ralab bench {input} -a linear -a llvm-greedy"), 0);
        list_functions(&directory.read_results("ralab-out"), "llvm-greedy")
    };
    let functions = list_package_functions("Cargo.toml");
    assert!(functions.contains(&"app::main".into()) && !functions.contains(&"divider::divide".into()));
    assert_eq!(list_package_functions("."), functions);
    assert!(!directory.get_path("target").exists());

    directory.write("src/main.rs", "fn main() { undefined() }");
    assert_contains(&directory.run_script("RALAB_CACHE=$PWD/cache ralab bench .", 2), "cannot find function");
}

pub fn a_compilation_database_is_an_input(directory: &TestDirectory) {
    let project = shlex::try_quote(CMAKE_PROJECT).unwrap();
    let script = format!(
        "CXX=g++ cmake -S {project} -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON
        ralab bench build -a greedy -a llvm-greedy
        ralab explain build/compile_commands.json:{project}/calculator.cpp --function 'getParserDepth()' -o a.html
        test -z \"$(find build -name 'calculator*.o')\""
    );
    directory.run_script(&script, 0);
    let functions = list_functions(&directory.read_results("ralab-out"), "llvm-greedy");
    assert!(functions.contains(&"main".into()) && functions.contains(&"getParserDepth()".into()));

    directory.write("good.c", "int NAME(void) { return 1; }");
    let entries = r#"[{"directory": ".", "file": "absent.c", "command": "cc -c absent.c"},
        {"directory": ".", "file": "good.c", "command": "ccache gcc -DNAME=good -MD -MF good.d -c good.c"}]"#;
    directory.write("compile_commands.json", entries);
    assert_contains(&directory.run_ralab("bench compile_commands.json -a linear", 2), "no such file");
    assert_eq!(directory.read_results("ralab-out")[1]["function"], "good");
    assert!(!directory.get_path("good.d").exists());
}
