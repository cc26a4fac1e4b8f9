//! The files that release 7adb7e8 wrote must load completely and give the same values.
//!
//! Never edit the files in `7adb7e8/`. Its examples are built as `released_*`, and `.ci/run` executes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use workloads::text;

fn get_released_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compatibility/7adb7e8").join(name)
}

fn read_released_file(name: &str) -> String {
    fs::read_to_string(get_released_path(name)).unwrap()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Runs ralab in the directory of the released files, and returns its standard output. It must succeed.
fn run_ralab(line: &str, paths: &[&Path]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ralab"));
    let output =
        command.args(line.split(' ')).args(paths).current_dir(get_released_path("")).output().unwrap();
    assert!(output.status.success(), "ralab {line}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts that `actual` has every value of `expected`. Its objects may have additional keys.
fn assert_includes(actual: &Value, expected: &Value, pointer: &str) {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            for (key, value) in fields {
                assert_includes(&actual[key], value, &format!("{pointer}/{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "{pointer}");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_includes(actual, expected, &format!("{pointer}/{index}"));
            }
        }
        _ => assert_eq!(actual, expected, "{pointer}"),
    }
}

fn parse_function_file(name: &str) -> text::Entry {
    let mut entries = text::parse(&read_released_file(name), text::Context::default()).unwrap();
    assert_eq!(entries.len(), 1, "{name}");
    entries.remove(0)
}

#[test]
fn function_files_round_trip() {
    for (name, instruction_count) in [("random.ra", 151), ("allocated.ra", 151), ("toy-function.ra", 80)] {
        let entry = parse_function_file(name);
        alloc_core::validate(&entry.function).unwrap();
        assert_eq!(entry.function.instruction_count, instruction_count, "{name}");
        assert_eq!(
            text::write(&entry.function, entry.allocation.as_ref()),
            read_released_file(name),
            "{name}"
        );
    }
}

#[test]
fn the_stored_allocation_passes_the_checker_and_keeps_its_score() {
    let entry = parse_function_file("allocated.ra");
    let allocation = entry.allocation.unwrap();
    alloc_core::check(&entry.function, &allocation).unwrap();
    let score = alloc_core::cost::score(&entry.function, &allocation);
    let count = &score.count;
    assert_eq!([count.spills, count.reloads, count.copies, count.remats], [4, 4, 6, 11]);
    assert!((score.cost() - 1256.125666).abs() < 1e-5, "{}", score.cost());
}

/// The generated function depends on the target's registers, and its file repeats the whole target inline.
#[test]
fn the_target_file_loads_completely() {
    let generated = run_ralab("gen random --size 80 --seed 4 --target toy.toml", &[]);
    assert_eq!(generated, read_released_file("toy-function.ra"));
}

#[test]
fn seeds_generate_the_same_functions() {
    let digests = read_released_file("generator-sha256.txt");
    assert_eq!(digests.lines().count(), 14);
    for (family, digest) in digests.lines().map(|line| line.split_once(' ').unwrap()) {
        let generated = run_ralab(&format!("gen {family} --size 2000 --seed 7"), &[]);
        assert_eq!(ralab_llvm::files::compute_sha256(generated), digest, "{family}");
    }
}

/// Costs are not compared with the released ones, since the allocators may improve.
#[test]
fn experiment_files_run_the_same_experiment() {
    let released_results = read_json(&get_released_path("results/results.json"));
    let released_run = read_json(&get_released_path("results/run.json"));
    let select_fields = |objects: &Value, keys: &[&str]| {
        let select = |object: &Value| Vec::from_iter(keys.iter().map(|key| object[key].clone()));
        Vec::from_iter(objects.as_array().unwrap().iter().map(select))
    };
    for file in ["experiment.toml", "results/experiment.toml"] {
        let output_directory = tempfile::tempdir().unwrap();
        run_ralab(&format!("bench --experiment {file} --out"), &[output_directory.path()]);
        let rows = &read_json(&output_directory.path().join("results.json"))["rows"];
        let keys = ["workload", "function", "target", "allocator", "status", "instrs", "variant"];
        assert_eq!(select_fields(rows, &keys), select_fields(&released_results["rows"], &keys), "{file}");
        for row in rows.as_array().unwrap() {
            let reload_cost =
                row["cost_reloads"].as_f64().unwrap() / row["weighted_reloads"].as_f64().unwrap();
            assert!((reload_cost - 5.0).abs() < 1e-4, "{file}: {row}");
        }
        let inputs = &read_json(&output_directory.path().join("run.json"))["inputs"];
        assert_eq!(select_fields(inputs, &["sha256"]), select_fields(&released_run["inputs"], &["sha256"]));
    }
}

/// `merge` reads `run.json` and `results.csv` and derives all other files, so the run is made its only shard.
#[test]
fn result_files_load_completely() {
    let directory = tempfile::tempdir().unwrap();
    let (shard, merged) = (directory.path().join("shard"), directory.path().join("merged"));
    let released_run = read_json(&get_released_path("results/run.json"));
    let mut shard_run = released_run.clone();
    shard_run["shard"] = json!({ "number": 1, "count": 1 });
    ralab_llvm::files::write_whole(&shard.join("run.json"), shard_run.to_string()).unwrap();
    fs::copy(get_released_path("results/results.csv"), shard.join("results.csv")).unwrap();

    run_ralab("merge --out", &[&merged, &shard]);
    let mut merged_run = read_json(&merged.join("run.json"));
    // The plots are drawn again, so there may be new ones among those that were released.
    let released_plots = released_run["plots"].as_array().unwrap();
    merged_run["plots"].as_array_mut().unwrap().retain(|plot| released_plots.contains(plot));
    assert_includes(&merged_run, &released_run, "run.json");
    let released_results = read_json(&get_released_path("results/results.json"));
    assert_includes(&read_json(&merged.join("results.json")), &released_results, "results.json");
}

#[test]
fn a_new_run_is_comparable_with_released_results_and_replaces_them() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["results.csv", "results.json", "run.json", "experiment.toml"] {
        fs::copy(get_released_path("results").join(name), directory.path().join(name)).unwrap();
    }
    run_ralab("bench --experiment experiment.toml --out", &[directory.path()]);
    assert!(!directory.path().join("experiment-2.toml").exists());

    let table = run_ralab("diff results", &[directory.path()]);
    // After the allocator and the workload: common, newly failed, missing and gained functions.
    let counts =
        table.lines().skip(2).take(2).map(|line| Vec::from_iter(line.split_whitespace().skip(2).take(4)));
    assert_eq!(Vec::from_iter(counts), [["3", "0", "0", "0"]; 2], "{table}");
}
