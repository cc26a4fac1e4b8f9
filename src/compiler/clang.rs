//! `ralab cc` and `ralab c++`.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ralab_llvm::capture::capture_clang_job;
use ralab_llvm::invocation::{ClangInvocation, ClangJob};
use ralab_llvm::plugin::{CompilerKind, Plugin};
use ralab_llvm::toolchain::Tool;

use super::allocation::run_unchanged;
use super::streams::{StandardInput, copy_piped_response_files};
use super::variables::CAPTURE_DIR;
use super::{CompileOutcome, CompilerSettings};

const LTO_NOTE: &str = "with -flto, registers are allocated at link time: link with `ralab cc` or `ralab c++`, since any other driver uses LLVM's allocator";

/// Where a call of the driver generates machine code.
#[derive(Default)]
struct CodegenPlan {
    compile_jobs: Vec<ClangJob>,
    /// The linker's job, if it compiles bitcode.
    lto_job: Option<ClangJob>,
    /// Whether the call leaves bitcode for a later link.
    is_deferred: bool,
}

impl CodegenPlan {
    fn new(jobs: Vec<ClangJob>) -> Result<Self> {
        let emits_bitcode = jobs.iter().any(ClangJob::defers_codegen);
        let mut plan = Self::default();
        for job in jobs {
            if job.generates_code() {
                plan.compile_jobs.push(job);
            } else if emits_bitcode && job.is_external_tool() || job.links_bitcode()? {
                plan.lto_job = Some(job);
            }
        }
        plan.is_deferred = emits_bitcode && plan.lto_job.is_none();
        Ok(plan)
    }

    fn iter_jobs(&self) -> impl Iterator<Item = &ClangJob> {
        self.compile_jobs.iter().chain(&self.lto_job)
    }

    /// Whether a later link may generate code from an output, which includes a fat object.
    fn leaves_bitcode(&self) -> bool {
        self.is_deferred || self.compile_jobs.iter().any(ClangJob::embeds_lto_bitcode)
    }

    fn check_lto_support(&self, settings: &CompilerSettings) -> Result<()> {
        ensure!(
            settings.capture_directory.is_none() || self.lto_job.is_none() && !self.is_deferred,
            "{CAPTURE_DIR} cannot capture code that the linker generates: build with -fno-lto"
        );
        if let Some(option) = self.lto_job.as_ref().and_then(ClangJob::find_lto_cache_option) {
            bail!("with {option}, the linker could reuse code from another allocator");
        }
        Ok(())
    }

    /// Keeps a build system from taking the outputs of a failed call to be up to date.
    fn remove_outputs(&self) {
        for path in self
            .iter_jobs()
            .filter_map(ClangJob::get_output)
            .filter(|path| path.is_file() && !path.is_symlink())
        {
            _ = fs::remove_file(path);
        }
    }

    /// Fails unless the plug-in joined a pipeline for each job.
    fn check_plugin_ran(&self, outcome: &CompileOutcome) -> Result<()> {
        if outcome.pipeline_count.is_none_or(|count| count >= self.iter_jobs().count()) {
            return Ok(());
        }
        self.remove_outputs();
        match self.lto_job {
            Some(_) => bail!(
                "the linker compiled bitcode without ralab's plug-in: use the lld of clang's release, or build with -fno-lto"
            ),
            None => bail!("clang generated code without ralab's plug-in"),
        }
    }
}

pub fn run_clang(mut arguments: Vec<OsString>, settings: &CompilerSettings) -> Result<CompileOutcome> {
    let _response_files = copy_piped_response_files(&mut arguments)?;
    let program = settings.toolchain.locate(Tool::Clang)?;
    let invocation = ClangInvocation { program, arguments, directory: env::current_dir()? };
    if settings.is_stock_compiler() || invocation.arguments.iter().any(|argument| argument == "-###") {
        return run_unchanged(invocation.build_command(&[]));
    }
    let needs_plan = !invocation.is_plain_compile() || settings.capture_directory.is_some();
    let (plan, mut outcome) = match needs_plan.then(|| invocation.list_jobs()) {
        Some(Ok(jobs)) => {
            let plan = CodegenPlan::new(jobs)?;
            let outcome = run_plan(&invocation, &plan, settings)?;
            (plan, outcome)
        }
        // If the driver rejects the arguments, it reports that itself.
        None | Some(Err(_)) => {
            let outcome = compile(&invocation, false, &StandardInput::new(false)?, settings)?;
            if !outcome.status.success() || !needs_plan && outcome.pipeline_count != Some(0) {
                return Ok(outcome);
            }
            (CodegenPlan::new(invocation.list_jobs()?)?, outcome)
        }
    };
    if outcome.status.success() {
        plan.check_plugin_ran(&outcome)?;
        outcome.bypass_note = plan.leaves_bitcode().then_some(LTO_NOTE);
    }
    Ok(outcome)
}

fn run_plan(
    invocation: &ClangInvocation,
    plan: &CodegenPlan,
    settings: &CompilerSettings,
) -> Result<CompileOutcome> {
    plan.check_lto_support(settings)?;
    if plan.iter_jobs().next().is_none() {
        return run_unchanged(invocation.build_command(&[]));
    }
    let stdin = StandardInput::new(
        settings.capture_directory.is_some() && plan.compile_jobs.iter().any(reads_stdin),
    )?;
    let outcome = compile(invocation, plan.lto_job.is_some(), &stdin, settings)?;
    if let Some(directory) = settings.capture_directory.as_ref().filter(|_| outcome.status.success()) {
        capture_jobs(&plan.compile_jobs, &stdin, directory, settings)
            .inspect_err(|_| plan.remove_outputs())?;
    }
    Ok(outcome)
}

fn capture_jobs(
    jobs: &[ClangJob],
    stdin: &StandardInput,
    directory: &Path,
    settings: &CompilerSettings,
) -> Result<()> {
    let release = settings.toolchain.get_release(Tool::Clang)?;
    for job in jobs.iter().filter(|job| job.get_machine().is_some() && !job.is_configuration_test()) {
        let source = job.get_source();
        ensure!(
            reads_stdin(job) || source == "/dev/null" || Path::new(source).is_file(),
            "cannot capture {source}: it is a pipe or a temporary file, which cannot be read again"
        );
        capture_clang_job(job, release, stdin.open()?, directory)
            .with_context(|| format!("cannot capture {source}"))?;
    }
    Ok(())
}

fn reads_stdin(job: &ClangJob) -> bool {
    ["-", "/dev/stdin"].contains(&job.get_source())
}

fn compile(
    invocation: &ClangInvocation,
    has_lto_link: bool,
    stdin: &StandardInput,
    settings: &CompilerSettings,
) -> Result<CompileOutcome> {
    let mut options = Vec::new();
    for option in settings.list_llvm_options() {
        options.extend(
            ["--start-no-unused-arguments", "-mllvm", &option, "--end-no-unused-arguments"].map(String::from),
        );
        if has_lto_link {
            options.extend(["-Xlinker".into(), format!("-plugin-opt={option}")]);
        }
    }
    let mut command = invocation.build_command(&options);
    // The clang on PATH may be ccache's link, which would return the object of another allocator.
    command.env("CCACHE_DISABLE", "1").stdin(stdin.open()?);
    settings.run_with_allocator(command, |clang| {
        let plugin = Plugin::prepare(CompilerKind::Clang, clang)?;
        if has_lto_link { plugin.for_linker() } else { Ok(plugin) }
    })
}
