//! Builds and runs programs with each allocator, and compares each build with the reference build.
//!
//! The *reference build* is the stock compiler's. Every execution of every build must match its standard output
//! and exit status. A program whose reference build is nondeterministic is an error.
//!
//! All builds of a program are made before any is timed. They then run in rounds, each build once per round in a
//! new random order, so that neither drift nor the preceding execution favors one of them.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use ralab_llvm::spill_labels::LABEL_PREFIX;
use ralab_llvm::toolchain::{Language, Tool, run};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use workloads::corpus;

use super::compiler::{BuildConfig, BuildSummary, PgoFlags, Program};
use super::experiment::ProgramExperiment;
use super::invocation::{Execution, Invocation};
use super::project::ProjectProgram;
use super::results::{BuildResult, Measurements, REFERENCE_NAME, Sample};
use super::sources::SourceProgram;
use super::staging::Staging;
use super::statistics::TimeComparison;
use super::valgrind::{ExecutionProfile, Profiler};
use super::{files, pgo, report};
use crate::Workbench;
use crate::backend::AllocatorBackend;
use crate::input::{Loader, split_flags};
use crate::plot::PlotOptions;

const REFERENCE_INDEX: usize = 0;

/// Returns the reference build and then one build per allocator, for each program. It must be called in a thread pool.
pub fn compare_programs(
    experiment: &ProgramExperiment,
    workbench: &Workbench,
    loader: &Loader,
    output_directory: &Path,
) -> Result<Vec<BuildResult>> {
    experiment.validate()?;
    let backends = &AllocatorBackend::parse_all(&experiment.allocators, workbench)?;
    let programs = list_programs(experiment, loader)?;
    if experiment.count_events && programs.iter().any(|program| program.get_machine().is_host()) {
        loader.toolchain.path(Tool::Valgrind).context("cannot run cachegrind (--no-cachegrind skips it)")?;
    }
    let [invocation, training] = &experiment.create_invocations()?;
    let input_files = Vec::from_iter(experiment.stdin.iter().chain(&experiment.train_stdin));
    let _lock = files::lock_files(output_directory, &input_files)?;
    report::check_report_files(output_directory)?;
    let staging = &Staging::create(output_directory)?;

    let mut results = Vec::new();
    for program in programs.iter().map(AsRef::as_ref) {
        let comparison = Comparison { experiment, loader, backends, invocation, training, staging, program };
        results.extend(comparison.compare_builds()?);
        files::write_files(&results, output_directory)?;
        report::write_report_files(
            &files::read_builds(output_directory)?,
            output_directory,
            &PlotOptions::default(),
        )?;
    }
    Ok(results)
}

fn list_programs<'a>(
    experiment: &'a ProgramExperiment,
    loader: &'a Loader,
) -> Result<Vec<Box<dyn Program + 'a>>> {
    if let Some(project) = &experiment.project {
        return Ok(vec![Box::new(ProjectProgram::new(project)?)]);
    }
    let (source_files, corpus_names): (Vec<_>, Vec<_>) =
        experiment.programs.iter().map(Path::new).partition(|path| Language::from_path(path).is_some());
    let mut corpus_programs = Vec::new();
    for name in corpus_names.iter().map(|name| name.to_string_lossy()) {
        ensure!(!name.contains('.'), "{name}: a program is built from .c, .cpp, .ll, .bc or .rs files");
        corpus_programs.extend(corpus::Program::select_by_name(name.trim_start_matches("corpus:"))?);
    }
    if experiment.programs.is_empty() {
        corpus_programs = loader.with_corpus(|corpus| Ok(corpus.list_default_programs()))?;
        // rustc's LLVM is of another release than clang's, whose headers few machines have.
        corpus_programs.retain(|program| program.language != Language::Rust);
    }
    let link_flags = &split_flags(experiment.ldflags.as_deref())?;
    let user_program =
        (!source_files.is_empty()).then(|| SourceProgram::from_files(&source_files, loader, link_flags));
    let corpus_programs =
        corpus_programs.iter().map(|program| SourceProgram::from_corpus(program, loader, link_flags));
    user_program.into_iter().chain(corpus_programs).map(|program| Ok(Box::new(program?) as _)).collect()
}

/// The comparison of all builds of one program.
struct Comparison<'a> {
    experiment: &'a ProgramExperiment,
    loader: &'a Loader,
    backends: &'a [AllocatorBackend],
    invocation: &'a Invocation,
    training: &'a Invocation,
    staging: &'a Staging,
    program: &'a dyn Program,
}

/// A build that has not failed so far.
struct Build {
    summary: BuildSummary,
    samples: Vec<Sample>,
    profile: Option<ExecutionProfile>,
}

/// The reference build and then the build of each backend, or its error message.
type Builds = Vec<Result<Build, String>>;

impl Comparison<'_> {
    fn compare_builds(&self) -> Result<Vec<BuildResult>> {
        let name = self.program.get_name();
        let profile_directory = tempfile::tempdir()?;
        let pgo_flags = &self.collect_profile(profile_directory.path())?;
        let needs_labels = self.experiment.count_events && self.program.get_machine().is_host();
        let config = BuildConfig { loader: self.loader, backend: None, pgo_flags, needs_labels };

        let mut builds =
            vec![self.record_failure(REFERENCE_INDEX, self.make_build(REFERENCE_INDEX, &config))?];
        let expected = &self.run_reference().with_context(|| format!("the reference build of {name}"))?;
        for backend in self.backends {
            let build = self.make_build(builds.len(), &BuildConfig { backend: Some(backend), ..config });
            builds.push(self.record_failure(builds.len(), build)?);
        }
        self.time_builds(&mut builds, expected)?;
        if needs_labels {
            self.loader.send_notice(&format!("Running {name} under valgrind ..."));
            self.profile_builds(&mut builds, expected)?;
        }
        (0..builds.len()).map(|index| self.create_result(&builds, index)).collect()
    }

    fn collect_profile(&self, profile_directory: &Path) -> Result<PgoFlags> {
        if !self.experiment.pgo {
            return Ok(PgoFlags::default());
        }
        let name = self.program.get_name();
        self.loader.send_notice(&format!("Building {name} with instrumentation, and training it ..."));
        let flags = self.staging.with_build(name, REFERENCE_INDEX, |path| {
            pgo::collect_profile(self.program, self.loader, self.training, path, profile_directory)
        });
        self.staging.remove_build(REFERENCE_INDEX)?;
        flags.with_context(|| format!("the instrumented build of {name}"))
    }

    fn make_build(&self, index: usize, config: &BuildConfig) -> Result<Build> {
        let (name, allocator) = (self.program.get_name(), self.format_allocator(index));
        self.loader.send_notice(&format!("Building {name} with {allocator} ..."));
        let summary = self.staging.with_build(name, index, |path| self.program.build(config, path))?;
        for function in &summary.left_to_llvm {
            self.loader.send_notice(&format!("note: {allocator} left a function to LLVM: {function}"));
        }
        Ok(Build { summary, samples: Vec::new(), profile: None })
    }

    /// Runs the reference build twice, so that nondeterminism is not reported as another build's miscompile.
    fn run_reference(&self) -> Result<Execution> {
        let name = self.program.get_name();
        self.staging.with_build(name, REFERENCE_INDEX, |path| {
            let expected = self.invocation.execute(self.program.create_command(path)?)?;
            if !expected.status.success() {
                // A shell reports a missing or crashed program as an exit status.
                let is_normal_exit = expected.status.code().is_some() && self.experiment.project.is_none();
                ensure!(is_normal_exit, expected.describe_termination());
                self.loader.send_notice(&format!(
                    "note: the reference build of {name} terminates with {}",
                    expected.status
                ));
            }
            self.run_and_compare(REFERENCE_INDEX, path, &expected)?;
            Ok(expected)
        })
    }

    fn run_and_compare(&self, index: usize, path: &Path, expected: &Execution) -> Result<Execution> {
        let execution = self.invocation.execute(self.program.create_command(path)?)?;
        match execution.find_difference(expected) {
            None => Ok(execution),
            Some(_) if index == REFERENCE_INDEX => {
                bail!("it behaves differently from run to run, so no build can be compared with it")
            }
            Some(difference) => bail!(difference),
        }
    }

    fn time_builds(&self, builds: &mut Builds, expected: &Execution) -> Result<()> {
        let ProgramExperiment { warmup, repeat, .. } = *self.experiment;
        self.loader.send_notice(&format!("Timing {} ...", self.program.get_name()));
        let mut rng =
            ChaCha8Rng::seed_from_u64(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64);
        let mut order = Vec::from_iter(0..builds.len());
        for is_timed in (0..warmup).map(|_| false).chain((0..repeat).map(|_| true)) {
            order.retain(|&index| builds[index].is_ok());
            order.shuffle(&mut rng);
            for (position, &index) in order.iter().enumerate() {
                self.update_build(builds, index, |build, path| {
                    let time_ns = self.run_and_compare(index, path, expected)?.time.as_nanos() as u64;
                    build.samples.extend(is_timed.then_some(Sample { position, time_ns }));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn profile_builds(&self, builds: &mut Builds, expected: &Execution) -> Result<()> {
        let (toolchain, invocation) = (&self.loader.toolchain, self.invocation);
        let is_project = self.experiment.project.is_some();
        for index in 0..builds.len() {
            self.update_build(builds, index, |build, path| {
                let command = self.program.create_command(path)?;
                let profile =
                    Profiler { toolchain, invocation, command, expected, trace_children: is_project }
                        .count_events()?;
                if is_project {
                    ensure!(
                        !profile.functions.is_empty(),
                        "the run command executes no code that the build command compiled"
                    );
                } else {
                    // Other profilers and disassemblers would take the labels for functions.
                    let mut objcopy = toolchain.command(Tool::Llvm("llvm-objcopy"))?;
                    run(objcopy.arg("--wildcard").arg(format!("--strip-symbol={LABEL_PREFIX}*")).arg(path))?;
                }
                build.profile = Some(profile);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Calls `action` on the build `index` and its path, unless the build has failed.
    fn update_build(
        &self,
        builds: &mut Builds,
        index: usize,
        action: impl FnOnce(&mut Build, &Path) -> Result<()>,
    ) -> Result<()> {
        if let Ok(build) = &mut builds[index] {
            let result = self.staging.with_build(self.program.get_name(), index, |path| action(build, path));
            if let Err(message) = self.record_failure(index, result)? {
                builds[index] = Err(message);
            }
        }
        Ok(())
    }

    /// An error of the reference build ends the run. That of another build becomes its result.
    fn record_failure<T>(&self, index: usize, result: Result<T>) -> Result<Result<T, String>> {
        let name = self.program.get_name();
        if index == REFERENCE_INDEX {
            return result.map(Ok).with_context(|| format!("the reference build of {name}"));
        }
        Ok(result.map_err(|error| format!("{error:#}")).inspect_err(|message| {
            self.loader
                .send_notice(&format!("error: {name} with {}: {message}", self.format_allocator(index)));
        }))
    }

    fn format_allocator(&self, index: usize) -> String {
        index.checked_sub(1).map_or(REFERENCE_NAME.into(), |index| self.backends[index].to_string())
    }

    fn create_result(&self, builds: &Builds, index: usize) -> Result<BuildResult> {
        let reference =
            builds[REFERENCE_INDEX].as_ref().expect("a failure of the reference build ends the run");
        let measurements = builds[index].as_ref().map_err(String::clone).map(|build| {
            let sample_pairs = build.samples.iter().zip(&reference.samples);
            let time_comparison = TimeComparison {
                log_ratios: sample_pairs
                    .map(|(sample, base)| (sample.time_ns as f64 / base.time_ns as f64).ln())
                    .collect(),
                comparison_count: self.backends.len(),
                has_identical_code: build.summary.digest == reference.summary.digest,
            };
            Measurements {
                code_bytes: build.summary.code_bytes,
                left_to_llvm_count: build.summary.left_to_llvm.len(),
                samples: build.samples.clone(),
                time_comparison: (index != REFERENCE_INDEX).then_some(time_comparison),
                profile: build.profile.clone(),
            }
        });
        Ok(BuildResult {
            program: self.program.get_name().into(),
            machine: self.program.get_machine(),
            allocator: self.format_allocator(index),
            is_profile_guided: self.experiment.pgo,
            executable: self.staging.keep_build(self.program.get_name(), index)?,
            measurements,
        })
    }
}
