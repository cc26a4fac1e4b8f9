//! Fuzzes the allocators, and tests the fuzzer and the reducer on injected bugs.

mod csmith;
mod faulty;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use alloc_core::Function;
use libtest_mimic::{Arguments, Trial};
use ralab::Workbench;
use ralab_llvm::targets;
use workloads::text;

/// If this variable is set, the test program acts as `ralab`, with the faulty allocator registered.
const AS_RALAB: &str = "RALAB_FUZZER_TEST";

fn main() -> ExitCode {
    if std::env::var_os(AS_RALAB).is_some() {
        return Workbench::default().with_optional(faulty::kind()).main();
    }
    let mut trials = vec![
        create_trial("the_allocator_without_a_bug_passes", the_allocator_without_a_bug_passes),
        create_trial("the_regalloc2_peers_pass", the_regalloc2_peers_pass),
        create_trial("findings_do_not_depend_on_jobs", findings_do_not_depend_on_jobs),
        create_trial("regression_files_pass", regression_files_pass),
        create_trial("reduce_minimizes_a_failure", reduce_minimizes_a_failure),
        create_trial("reduce_keeps_a_cost_ratio", reduce_keeps_a_cost_ratio),
        create_trial("reduce_preserves_slow_allocation", reduce_preserves_slow_allocation),
        create_trial("reduce_skips_an_unallocatable_function", reduce_skips_an_unallocatable_function),
        create_trial("restart_campaign", csmith::restart::programs_run_or_are_refused)
            .with_ignored_flag(true),
        create_trial("restart_commands", csmith::restart::only_writing_mir_is_refused)
            .with_ignored_flag(true),
        create_trial("plugin_campaign", csmith::plugin::programs_print_the_same_checksum)
            .with_ignored_flag(true),
        create_trial("csmith", csmith::programs_print_the_same_checksum).with_ignored_flag(true),
    ];
    for &target in targets::NAMES.iter().chain(&["random"]) {
        trials
            .push(create_trial(&format!("allocators_pass_on::{target}"), move || allocators_pass_on(target)));
    }
    for (bug, failure_kind) in faulty::BUGS {
        trials.push(create_trial(&format!("finds_and_reduces::{bug}"), move || {
            finds_and_reduces(bug, failure_kind)
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn create_trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn create_command(directory: &Path, line: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(shlex::split(line).unwrap()).env(AS_RALAB, "1").current_dir(directory);
    command
}

/// Runs a command line in `directory`, asserts that it exits with `status`, and returns its output.
fn run_ralab(directory: &Path, line: &str, status: i32) -> String {
    let output = create_command(directory, line).output().unwrap();
    let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "ralab {line}\n{output_text}");
    output_text
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn parse_functions(file: &str) -> Vec<Function> {
    text::parse(file, text::Context::default()).unwrap().into_iter().map(|entry| entry.function).collect()
}

fn count_instructions(file: &str) -> usize {
    parse_functions(file).iter().map(|function| function.instruction_count).sum()
}

fn allocators_pass_on(target: &str) {
    let directory = tempfile::tempdir().unwrap();
    let output_text =
        run_ralab(directory.path(), &format!("fuzz --seed 1 --cases 2000 --timeout 60 --target {target}"), 0);
    for allocator in ["greedy", "linear"] {
        assert_eq!(count_checked_cases(&output_text, allocator), 2000, "{output_text}");
    }
}

fn the_regalloc2_peers_pass() {
    let line = "fuzz -a regalloc2-ion -a regalloc2-fast --allow-unsupported --cases 1000 --timeout 60";
    let output_text = run_ralab(tempfile::tempdir().unwrap().path(), line, 0);
    // regalloc2 cannot express about two thirds of the cases.
    for (peer, min_checked_count) in [("regalloc2-ion", 320), ("regalloc2-fast", 295)] {
        assert!(count_checked_cases(&output_text, peer) >= min_checked_count, "{output_text}");
    }
}

/// Returns the number of cases that `allocator` passed, which excludes failed and unsupported ones.
fn count_checked_cases(output_text: &str, allocator: &str) -> u64 {
    let totals = output_text.lines().find_map(|line| line.strip_prefix(allocator)?.strip_prefix(": "));
    let totals = totals.unwrap_or_else(|| panic!("{allocator} did not run:\n{output_text}"));
    let mut counts = totals.split(", ").map(|total| total.split_once(' ').unwrap().0.parse::<u64>().unwrap());
    counts.next().unwrap() - counts.sum::<u64>()
}

fn regression_files_pass() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzzer/regressions");
    let paths = list_files(&directory);
    assert!(!paths.is_empty());
    for path in paths {
        let (file, name) = (std::fs::read_to_string(&path).unwrap(), path.file_name().unwrap().display());
        run_ralab(&directory, &format!("fuzz --timeout 60 --replay {name}"), 0);
        let (saved_arguments, _) = extract_replay_arguments(&file).split_once("--replay").unwrap();
        run_ralab(&directory, &format!("{saved_arguments} --timeout 60 --replay {name}"), 0);
    }
}

/// Returns the replay command of a reproducer, without the program name.
fn extract_replay_arguments(file: &str) -> &str {
    let command = file.lines().find(|line| line.starts_with("# Replay: ")).unwrap();
    &command[command.rfind(" fuzz -a ").unwrap()..]
}

fn the_allocator_without_a_bug_passes() {
    let line = "fuzz -a faulty:bug=none --cases 3000 --timeout 60";
    let output_text = run_ralab(tempfile::tempdir().unwrap().path(), line, 0);
    assert_eq!(count_checked_cases(&output_text, "faulty:bug=none"), 3000);
}

fn finds_and_reduces(bug: &str, failure_kind: &str) {
    let directory = tempfile::tempdir().unwrap();
    let timeout = if failure_kind == "hang" { 3 } else { 60 };
    run_ralab(
        directory.path(),
        &format!("fuzz -a faulty:bug={bug} --cases 20000 --timeout {timeout} --out failures"),
        1,
    );
    let file = std::fs::read_to_string(&list_files(&directory.path().join("failures"))[0]).unwrap();
    assert!(count_instructions(&file) <= 15, "{file}");
    assert!(parse_functions(&file).iter().all(workloads::reduce::is_allocatable), "{file}");
    assert!(!file.contains("unused="), "an option that does not matter is left in\n{file}");

    let output_text =
        run_ralab(directory.path(), &format!("{} --timeout {timeout}", extract_replay_arguments(&file)), 1);
    assert!(output_text.contains(&format!(": {failure_kind}: ")), "{output_text}");
}

fn findings_do_not_depend_on_jobs() {
    let run_fuzz = |jobs| {
        let directory = tempfile::tempdir().unwrap();
        run_ralab(
            directory.path(),
            &format!("fuzz -a faulty:bug=splits-any-edge --jobs {jobs} --timeout 60 --out ."),
            1,
        );
        std::fs::read_to_string(&list_files(directory.path())[0]).unwrap()
    };
    assert_eq!(run_fuzz(1), run_fuzz(3));
}

/// Runs `ralab reduce` and returns the file that it writes.
fn run_reduce(arguments: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    run_ralab(directory.path(), &format!("reduce {arguments} --timeout 60 -o small.ra"), 0);
    std::fs::read_to_string(directory.path().join("small.ra")).unwrap()
}

fn reduce_minimizes_a_failure() {
    let file = run_reduce("gen:random:size=2000,calls=0.2 --regs 6 -a faulty:bug=forgets-calls");
    assert!(count_instructions(&file) <= 5 && file.contains("mask"), "{file}");
}

fn reduce_keeps_a_cost_ratio() {
    let file = run_reduce("gen:random:size=300 -a faulty -a greedy --cost-ratio 2");
    let function = &parse_functions(&file)[0];
    let cost = |name| {
        let spec = Workbench::default().with(faulty::kind()).parse_spec(name).unwrap();
        let allocation = spec.instantiate().allocate(function, &mut Default::default()).unwrap();
        alloc_core::cost::score(function, &allocation).cost()
    };
    assert!(file.contains("the excess is mostly reloads"), "{file}");
    assert!(count_instructions(&file) <= 3 && cost("faulty") + 1.0 > 2.0 * (cost("greedy") + 1.0), "{file}");
}

fn reduce_preserves_slow_allocation() {
    let file =
        run_reduce("gen:giant-switch:size=24,pressure=2 -a faulty:bug=slow-on-switches --slower-than 0.1");
    let function = &parse_functions(&file)[0];
    assert!(function.blocks().indices().any(|block| function.succs(block).len() > 2), "{file}");
}

fn reduce_skips_an_unallocatable_function() {
    let directory = tempfile::tempdir().unwrap();
    let file = "ralab 1\ntarget x86_64\nfunction f {\nentry:\n%a:gr32_ad, %b:gr32_ad, %c:gr32_ad = op\n}";
    std::fs::write(directory.path().join("f.ra"), file).unwrap();
    assert!(run_ralab(directory.path(), "reduce f.ra", 1).contains("it may have no allocation"));
    assert_eq!(list_files(directory.path()).len(), 1);
}
