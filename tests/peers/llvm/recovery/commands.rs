//! `bench`, `fuzz` and `reduce` with LLVM's allocators, and with an llc whose output is made wrong.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, Toolchain, run};
use workloads::sample;

use crate::run_ralab;

/// Writes `faulty-llc`, which applies the sed command `edit` to allocated MIR.
fn write_faulty_llc(directory: &Path, edit: &str) {
    let llc = Toolchain::default().llc(Machine::X86_64).unwrap().get_program().display().to_string();
    let script = format!(
        "#!/bin/bash\nset -o pipefail\ncase \"$*\" in\n*stop-after*) '{llc}' \"$@\" | sed '{edit}';;\n*) exec '{llc}' \"$@\";;\nesac\n"
    );
    let path = directory.join("faulty-llc");
    fs::write(&path, script).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

const DROP_SPILLS: &str = "/MOV64mr .* into %stack.[0-9]*)$/d";

/// Returns the instruction count of the MIR file at `path`, which llc must compile.
fn count_compilable_insts(path: &Path) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let module = Module::parse(&text).unwrap();
    let machine = Machine::from_name(module.target_name()).unwrap();
    let mut llc = Toolchain::default().llc(machine).unwrap();
    run(llc
        .arg(format!("-start-before={}", machine.greedy_pass()))
        .args(["-verify-machineinstrs", "-o", "-"])
        .arg(path))
    .unwrap();
    module.listing(0).unwrap().insts.len()
}

#[test]
#[ignore = "needs LLVM 22"]
fn bench_reports_wrong_and_unrecovered_allocations() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("in.mir"), sample::get_input_mir(Machine::X86_64, "numeric").unwrap())
        .unwrap();
    for (edit, exit_status, row_status, reason) in [
        (DROP_SPILLS, 1, "failed", "the checker rejects LLVM's allocation"),
        ("s/ADD64rr/SUB64rr/", 1, "failed", "not an allocation of its input"),
        ("s/MOV64mr \\(.* into %stack.[0-9]*)\\)$/MOVNTI_64mr \\1/", 0, "external", "MOVNTI_64mr"),
    ] {
        write_faulty_llc(directory.path(), edit);
        run_ralab(
            directory.path(),
            &[
                "bench",
                "in.mir",
                "-a",
                "llvm-basic",
                "--llc",
                "./faulty-llc",
                "--no-cache",
                "--out",
                row_status,
            ],
            exit_status,
        );
        let mut results =
            csv::Reader::from_path(directory.path().join(row_status).join("results.csv")).unwrap();
        let rows: Vec<std::collections::HashMap<String, String>> =
            results.deserialize().map(Result::unwrap).collect();
        let (affected, others): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["status"] == row_status);
        assert!(
            !affected.is_empty() && affected.iter().all(|row| row["message"].contains(reason)),
            "{affected:?}"
        );
        assert!(
            affected.iter().all(|row| row["cost"].is_empty() == (row_status == "failed")),
            "{affected:?}"
        );
        assert!(others.iter().all(|row| row["status"] == "ok"), "{others:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvms_allocators_pass_the_fuzzer() {
    let directory = tempfile::tempdir().unwrap();
    for machine in super::MACHINES {
        let arguments = [
            "fuzz",
            "-a",
            "llvm-greedy",
            "-a",
            "llvm-pbqp",
            "--cases",
            "8",
            "--timeout",
            "600",
            "--target",
            machine.name(),
        ];
        let output = run_ralab(directory.path(), &arguments, 0);
        assert!(output.contains("llvm-greedy: 8 cases, 0 failed\nllvm-pbqp: 8 cases, 0 failed"), "{output}");
    }
    let output = run_ralab(directory.path(), &["fuzz", "-a", "llvm-basic", "--target", "random"], 2);
    assert!(output.contains("not on `random`"), "{output}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_fuzzer_finds_reduces_and_replays_a_dropped_spill() {
    let directory = tempfile::tempdir().unwrap();
    write_faulty_llc(directory.path(), DROP_SPILLS);
    let fuzz = ["fuzz", "-a", "llvm-basic", "--timeout", "600"];
    let campaign =
        ["--llc", "./faulty-llc", "--target", "x86_64", "--cases", "32", "--size", "30", "--out", "found"];
    let output = run_ralab(directory.path(), &[&fuzz[..], &campaign].concat(), 1);
    assert!(output.contains("wrong allocation"), "{output}");

    let path = fs::read_dir(directory.path().join("found")).unwrap().next().unwrap().unwrap().path();
    assert!(count_compilable_insts(&path) <= 50, "{output}");
    let replay = [&fuzz[..], &["--replay", path.to_str().unwrap()]].concat();
    assert!(run_ralab(directory.path(), &replay, 0).contains(": ok"));
    assert!(
        run_ralab(directory.path(), &[&replay[..], &["--llc", "./faulty-llc"]].concat(), 1)
            .contains("wrong allocation")
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn reduce_keeps_a_cost_ratio_against_llvm() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = [
        "reduce",
        "sample:parser",
        "-a",
        "llvm-basic",
        "-a",
        "greedy",
        "--cost-ratio",
        "1.2",
        "--timeout",
        "600",
    ];
    let output = run_ralab(directory.path(), &arguments, 0);
    assert!(output.contains("llvm-basic costs") && output.contains("saved in reduced.mir"), "{output}");
    assert!(count_compilable_insts(&directory.path().join("reduced.mir")) <= 25, "{output}");

    let output =
        run_ralab(directory.path(), &["reduce", "reduced.mir", "-a", "llvm-greedy", "-o", "wrong.mir"], 1);
    assert!(output.contains("nothing to reduce"), "{output}");
}
