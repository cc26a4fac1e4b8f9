//! Csmith programs through `ralab cc`. The seed selects the machine, the flags and the register count.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ralab_llvm::toolchain::{Machine, Tool, run};

use super::{Program, RUN_TIMEOUT, run_campaign};

// The lengths are pairwise coprime, so all combinations occur.
const MACHINES: [Machine; 4] = [Machine::X86_64, Machine::Aarch64, Machine::Riscv64, Machine::S390x];
const LEVELS: [&str; 7] = ["-O0", "-O1", "-O2", "-O3", "-Og", "-Os", "-Oz"];
const EXTRA_FLAGS: [&str; 5] =
    ["-fno-pic", "-fPIC", "-g", "-fno-omit-frame-pointer", "-fstack-protector-strong"];
/// Values of `RALAB_REGS`. The programs' register pressure is low without a restriction.
const REGISTER_COUNTS: [&str; 3] = ["", "6", "8"];

pub fn programs_print_the_same_checksum() {
    run_campaign(|seed| {
        let index = seed as usize;
        let machine = MACHINES[index % MACHINES.len()];
        let flags = [LEVELS[index % LEVELS.len()], EXTRA_FLAGS[index % EXTRA_FLAGS.len()]];
        let register_count = REGISTER_COUNTS[index % REGISTER_COUNTS.len()];
        let program = Program::new(machine, flags, ["greedy", "linear"])?;
        program.run_csmith(seed, &[])?;
        (program.compare_plugin_builds(register_count))
            .with_context(|| format!("{machine} {} RALAB_REGS={register_count}", flags.join(" ")))
    });
}

impl Program {
    /// Returns false if the reference build times out.
    fn compare_plugin_builds(&self, register_count: &str) -> Result<bool> {
        // Unoptimized, since clang may delete an infinite loop.
        let reference =
            self.compile_and_run(self.toolchain.command(Tool::Clang)?, "-O0", self.reference_timeout);
        let Some(expected) = reference.context("the reference build")? else { return Ok(false) };
        ensure!(expected.starts_with("checksum = "), "the reference build prints `{expected}`");
        for allocator in self.builds {
            let log_path = self.directory.path().join(allocator);
            let mut ralab = crate::create_command(self.directory.path(), "cc");
            ralab.envs([("RALAB_ALLOCATOR", allocator), ("RALAB_REGS", register_count)]);
            ralab.env("RALAB_LOG_FILE", &log_path);
            let actual = self.compile_and_run(ralab, self.flags[0], RUN_TIMEOUT).context(allocator)?;
            ensure!(actual.as_ref() == Some(&expected), "{allocator}: {actual:?}, not {expected:?}");
            let log = fs::read_to_string(log_path)?;
            let is_allocated = |record: &str| record.contains(r#""status":"ok""#);
            ensure!(!log.is_empty() && log.lines().all(is_allocated), "{allocator} skips functions:\n{log}");
        }
        Ok(true)
    }

    fn compile_and_run(
        &self,
        mut compiler: Command,
        level: &str,
        timeout: Duration,
    ) -> Result<Option<String>> {
        compiler.args(self.toolchain.clang(self.machine)?.get_args());
        compiler.args(["-w", "-I/usr/include/csmith", "-c", "-o", "-", level]);
        // The host's programs are linked as position-independent executables.
        compiler.args(Some(self.flags[1]).filter(|&flag| flag != "-fno-pic" || !self.machine.is_host()));
        self.link_and_run(&run(compiler.arg(self.get_source_path()))?, timeout)
    }
}
