//! Random C programs must print the same checksum under every register allocator.
//!
//! `CSMITH_COUNT` and `CSMITH_SEED` select the programs, and `CSMITH_TARGET` the machine for the route through MIR.

mod large_frames;
pub mod plugin;
pub mod restart;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ralab_llvm::toolchain::{Machine, Toolchain, run};
use rayon::prelude::*;
use wait_timeout::ChildExt;

/// Programs cycle through these pairs. Their register pressure is low, so most get a restricted register
/// file.
const BUILDS: [[&str; 2]; 3] = [
    ["-a greedy", "-a linear"],
    ["-a greedy --regs 6", "-a linear --regs 6"],
    ["-a greedy:preset=llvm --regs 6", "-a linear --regs 4"],
];
/// Some Csmith programs do not terminate. A program whose reference build exceeds this has no checksum.
const REFERENCE_TIMEOUT: Duration = Duration::from_secs(1);
const RUN_TIMEOUT: Duration = Duration::from_secs(60);

fn read_env_setting<T: std::str::FromStr>(name: &str, default: &str) -> T {
    let text = std::env::var(name).unwrap_or_else(|_| default.into());
    text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`"))
}

pub fn programs_print_the_same_checksum() {
    let machine = Machine::from_name(&read_env_setting::<String>("CSMITH_TARGET", "x86_64"))
        .expect("a built-in target");
    run_campaign(|seed| {
        // -O2 optimizes most of a program away, so lower levels are tested too.
        let level = ["-O2", "-O1", "-O3", "-Og"][seed as usize % 4];
        let program =
            Program::new(machine, [level, "-fno-stack-protector"], BUILDS[seed as usize % BUILDS.len()])?;
        program.run_csmith(seed, &[])?;
        program.compare()
    });
}

/// Calls `compare_builds` with consecutive seeds. It returns false if the reference build times out, and such
/// a program does not count.
fn run_campaign(compare_builds: impl Fn(u64) -> Result<bool> + Sync) {
    let (count, first): (u64, u64) =
        (read_env_setting("CSMITH_COUNT", "6"), read_env_setting("CSMITH_SEED", "1"));
    let (mut next, mut compared, mut failures) = (first, 0, Vec::new());
    while compared < count {
        let seeds = next..next + count - compared;
        next = seeds.end;
        let trial = |seed: u64| compare_builds(seed).with_context(|| format!("seed {seed}"));
        for outcome in seeds.into_par_iter().map(trial).collect::<Vec<_>>() {
            compared += u64::from(!matches!(outcome, Ok(false)));
            failures.extend(outcome.err().map(|error| format!("{error:#}")));
        }
    }
    let timeout_count = next - first - compared;
    println!(
        "seeds {first}..{next}: {compared} programs compared, {} failed; {timeout_count} more timed out",
        failures.len()
    );
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

struct Program {
    toolchain: Toolchain,
    machine: Machine,
    directory: tempfile::TempDir,
    /// The optimization level, and one more flag for clang.
    flags: [&'static str; 2],
    builds: [&'static str; 2],
    reference_timeout: Duration,
}

impl Program {
    fn new(machine: Machine, flags: [&'static str; 2], builds: [&'static str; 2]) -> Result<Self> {
        Ok(Self {
            toolchain: Toolchain::default(),
            machine,
            directory: tempfile::tempdir()?,
            flags,
            builds,
            reference_timeout: REFERENCE_TIMEOUT,
        })
    }

    fn get_source_path(&self) -> PathBuf {
        self.directory.path().join("program.c")
    }

    fn run_csmith(&self, seed: u64, options: &[&str]) -> Result<()> {
        let mut csmith = Command::new("csmith");
        csmith.args(options).args(["--seed", &seed.to_string(), "--output"]).arg(self.get_source_path());
        run(csmith.current_dir(&self.directory))
            .map(drop)
            .context("this test needs Debian's csmith and libcsmith-dev")
    }

    fn compile_to_ir(&self, level: &str) -> Result<String> {
        let flags = ["-I/usr/include/csmith", level, self.flags[1]].map(String::from);
        self.toolchain.source_to_ir(&self.get_source_path(), self.machine, &flags)
    }

    fn run_reference_build(&self, ir: &str) -> Result<Option<String>> {
        self.link_and_run(&self.toolchain.ir_to_object(ir)?, self.reference_timeout)
            .context("the reference build")
    }

    /// Compares each build's checksum with the reference. Returns false if the reference build times out.
    fn compare(&self) -> Result<bool> {
        let ir = self.compile_to_ir(self.flags[0])?;
        let expected = match self.run_reference_build(&ir) {
            // clang may delete an infinite loop, and the program then crashes instead.
            Err(_) if self.run_reference_build(&self.compile_to_ir("-O0")?)?.is_none() => None,
            output_text => output_text?,
        };
        let Some(expected) = expected else { return Ok(false) };
        ensure!(expected.starts_with("checksum = "), "the reference build prints `{expected}`");
        fs::write(self.directory.path().join("before.mir"), self.toolchain.ir_to_mir(&ir)?)?;
        for build in self.builds {
            let output_text = self.run_allocated_build(build).context(build)?;
            ensure!(output_text.as_ref() == Some(&expected), "{build}: {output_text:?}, not {expected:?}");
        }
        Ok(true)
    }

    fn run_allocated_build(&self, build: &str) -> Result<Option<String>> {
        run(&mut crate::create_command(
            self.directory.path(),
            &format!("alloc before.mir {build} -o after.mir"),
        ))?;
        let object = self
            .toolchain
            .compile_allocated_mir(&fs::read_to_string(self.directory.path().join("after.mir"))?)?;
        self.link_and_run(&object, RUN_TIMEOUT)
    }

    /// Links and runs `object`. Returns its output, or `None` on a timeout.
    fn link_and_run(&self, object: &[u8], timeout: Duration) -> Result<Option<String>> {
        let [object_path, program] =
            ["program.o", "program"].map(|name| Path::join(self.directory.path(), name));
        fs::write(&object_path, object)?;
        self.toolchain.link(self.machine, &[object_path], &[], &program)?;
        let mut child =
            self.toolchain.build_run_command(self.machine, &program)?.stdout(Stdio::piped()).spawn()?;
        let status = child.wait_timeout(timeout)?;
        child.kill()?;
        let output_text = String::from_utf8(child.wait_with_output()?.stdout)?;
        ensure!(status.is_none_or(|status| status.success()), "the program ends with {status:?}");
        Ok(status.map(|_| output_text))
    }
}
