//! After a restart from MIR, a random program must print its checksum, unless it is refused with the cause.
//!
//! `RESTART_COUNT` and `RESTART_SEED` select the programs. Consecutive programs cycle through the two
//! generators, the four machines and the three optimization levels, so 24 cover each combination.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use ralab_llvm::toolchain::Machine;
use rayon::prelude::*;

use super::{Program, RUN_TIMEOUT, large_frames, read_env_setting};

const MACHINES: [Machine; 4] = [Machine::X86_64, Machine::Aarch64, Machine::Riscv64, Machine::S390x];
const LEVELS: [&str; 3] = ["-O0", "-O2", "-Oz"];
const CSMITH_FLAGS: [&str; 4] = ["--max-funcs", "4", "--max-block-depth", "4"];
const REFUSAL: &str = "llc cannot resume this function from MIR, which loses ";
/// Added to the seed of a Csmith program whose reference build does not terminate.
const RETRY_STRIDE: u64 = 1 << 20;

pub fn programs_run_or_are_refused() {
    let (count, first): (u64, u64) =
        (read_env_setting("RESTART_COUNT", "24"), read_env_setting("RESTART_SEED", "0"));
    let outcomes: Vec<_> = (first..first + count).into_par_iter().map(run_program).collect();
    let (mut correct_count, mut replaced_count) = (0, 0);
    let (mut refusals, mut failures) = (BTreeMap::<String, u64>::new(), Vec::new());
    for (retry_count, outcome) in outcomes {
        replaced_count += retry_count;
        let Err(error) = outcome else {
            correct_count += 1;
            continue;
        };
        let message = format!("{error:#}");
        match message.split_once(REFUSAL).and_then(|(_, cause)| cause.lines().next()) {
            Some(cause) => *refusals.entry(cause.into()).or_default() += 1,
            None => failures.push(message),
        }
    }
    println!(
        "{count} programs: {correct_count} ran correctly, {} were refused, {} failed; \
         {replaced_count} more did not terminate and were replaced",
        refusals.values().sum::<u64>(),
        failures.len()
    );
    refusals.iter().for_each(|(cause, count)| println!("{count} refused: {cause}"));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(correct_count > 0, "every program was refused");
}

/// Returns how many programs were replaced before one terminated, and the outcome for that one.
fn run_program(seed: u64) -> (u64, Result<()>) {
    let (machine, level) = (MACHINES[seed as usize / 2 % 4], LEVELS[seed as usize / 8 % 3]);
    // Every third cycle is built with the stack protector.
    let protector = if seed / 24 % 3 == 2 { "-fstack-protector-strong" } else { "-fno-stack-protector" };
    let compare = |retry_count: u64| {
        let mut program = Program::new(machine, [level, protector], ["-a greedy", "-a linear"])?;
        if seed.is_multiple_of(2) {
            program.run_csmith(seed + retry_count * RETRY_STRIDE, &CSMITH_FLAGS)?;
        } else {
            anyhow::ensure!(retry_count == 0, "the reference build timed out");
            // These programs terminate, so a busy machine must not time them out.
            program.reference_timeout = RUN_TIMEOUT;
            fs::write(program.get_source_path(), large_frames::generate_program(seed))?;
        }
        program.compare()
    };
    let mut retry_count = 0;
    loop {
        match compare(retry_count) {
            Ok(false) => retry_count += 1,
            outcome => {
                let outcome =
                    outcome.map(drop).with_context(|| format!("seed {seed}, {machine} {level} {protector}"));
                return (retry_count, outcome);
            }
        }
    }
}

/// `alloc` repairs or refuses for ralab's allocators and LLVM's, and `bench` scores a refused function.
pub fn only_writing_mir_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let run_ralab = |line: &str, status| crate::run_ralab(directory.path(), line, status);
    let source = "void g(void *, void *); void f(void) { char a[70000]; long b; g(a, &b); }";
    fs::write(directory.path().join("f.c"), source).unwrap();
    let tagged = "f.c --target aarch64 '--cflags=-march=armv8.5-a+memtag -fsanitize=memtag-stack'";
    for allocator in ["greedy", "llvm-greedy"] {
        let repaired = run_ralab(&format!("alloc f.c --target aarch64 -a {allocator}"), 0);
        assert!(repaired.contains("stackProtector: '%stack."), "{repaired}");
        let message = run_ralab(&format!("alloc {tagged} -a {allocator} -o out.mir"), 1);
        assert!(
            message.contains("f.c (as MIR):") && message.contains(&format!("in f: {REFUSAL}")),
            "{message}"
        );
        assert!(!directory.path().join("out.mir").exists());
    }
    run_ralab(&format!("bench {tagged} -a greedy -a llvm-greedy"), 0);
}
