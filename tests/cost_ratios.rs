//! Upper bounds on each allocator's cost ratio against LLVM's greedy, on the built-in sample.

use std::process::Command;

use serde_json::Value;

const ALLOCATORS: [&str; 3] = ["greedy", "linear", "greedy:preset=llvm"];

/// For each target, a bound for each of [`ALLOCATORS`]. A failure prints the table with current values.
const MAX_COST_RATIOS: [(&str, [f64; 3]); 4] = [
    ("x86_64", [0.794, 0.818, 1.060]),
    ("aarch64", [0.916, 1.006, 0.987]),
    ("riscv64", [0.811, 0.894, 0.974]),
    ("s390x", [0.761, 0.785, 0.965]),
];

/// The factor between a measured ratio and its bound.
const MARGIN: f64 = 1.02;

/// A ratio below this fraction of its bound means that the bound is stale, or that some cost is not charged.
const MIN_FRACTION_OF_BOUND: f64 = 0.9;

fn measure_cost_ratios(target: &str) -> [f64; 3] {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ralab"));
    command.args(["bench", "sample", "--target", target, "--out", ".", "-a", "llvm-greedy"]);
    command.args(ALLOCATORS.iter().flat_map(|allocator| ["-a", allocator]));
    // Without llc on PATH, the baseline is the allocation that is stored with the sample.
    let output = command.env("PATH", "").current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{target}: {output:?}");

    let results: Value =
        serde_json::from_slice(&std::fs::read(directory.path().join("results.json")).unwrap()).unwrap();
    let lines = results["summary"].as_array().unwrap();
    ALLOCATORS.map(|allocator| {
        let total =
            lines.iter().find(|line| line["allocator"] == allocator && line["workload"].is_null()).unwrap();
        assert_eq!(total["compared"], total["functions"], "{allocator} on {target} omits functions");
        total["cost_ratio"].as_f64().unwrap()
    })
}

#[test]
fn cost_ratios_stay_within_their_bounds() {
    let (mut violations, mut updated_table) = (String::new(), String::new());
    for (target, bounds) in MAX_COST_RATIOS {
        let ratios = measure_cost_ratios(target);
        for ((allocator, ratio), bound) in ALLOCATORS.iter().zip(ratios).zip(bounds) {
            let range = bound * MIN_FRACTION_OF_BOUND..=bound;
            if !range.contains(&ratio) {
                violations +=
                    &format!("{allocator} on {target}: cost ratio {ratio:.3} is outside {range:.3?}\n");
            }
        }
        updated_table += &format!("    ({target:?}, {:.3?}),\n", ratios.map(|ratio| ratio * MARGIN));
    }
    assert!(
        violations.is_empty(),
        "{violations}\nIf this is intended, set MAX_COST_RATIOS to:\n{updated_table}"
    );
}
