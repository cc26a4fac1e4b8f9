//! `ralab fuzz`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use ralab_llvm::mir::{Module, StandaloneFunction};
use workloads::text;

use super::arguments::ToolArgs;
use super::exit_code;
use crate::fuzz::{
    Campaign, CaseConfig, CaseGenerator, Finding, LlcRunner, MirReproducer, Reproducer, Sandbox,
    TestedAllocator, parse_seconds, reduce_failure, worker,
};
use crate::input::ToolPaths;
use crate::{Spec, Workbench};

const DEFAULT_CASES: u64 = 10_000;

#[derive(clap::Args)]
pub struct Args {
    /// An allocator to test; options that it leaves unset get random values [default: all but the peers]
    #[arg(short, long, value_name = "SPEC")]
    allocator: Vec<String>,
    /// The random seed for functions, targets and options
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The number of cases for each allocator [default: 10000, or no limit with --time]
    #[arg(long, value_name = "N")]
    cases: Option<u64>,
    /// The time limit, after which no new case starts
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    time: Option<Duration>,
    /// A built-in target, a target file, or `random` for random register files [default: all but files]
    #[arg(long, value_name = "T")]
    target: Vec<String>,
    /// The approximate maximum size of a case
    #[arg(long, value_name = "INSTRUCTIONS", default_value_t = 80, value_parser = value_parser!(u32).range(1..=100_000))]
    size: u32,
    /// Do not randomize the allocators' options
    #[arg(long)]
    fixed_options: bool,
    /// Count unsupported functions instead of reporting them as failures
    #[arg(long)]
    allow_unsupported: bool,
    /// Stop after this many distinct failures
    #[arg(long, value_name = "N", default_value = "1")]
    max_failures: NonZeroUsize,
    /// The timeout after which an allocator is reported as hanging
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    timeout: Duration,
    /// The number of worker processes [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The directory for reproducers
    #[arg(long, value_name = "DIR", default_value = "ralab-out/fuzz")]
    out: PathBuf,
    /// Run saved reproducers instead of random cases
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["seed", "cases", "time", "target", "size"])]
    replay: Vec<PathBuf>,
    #[arg(long, hide = true, exclusive = true)]
    worker: bool,
    #[command(flatten)]
    tools: ToolArgs,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    if args.worker {
        return worker::serve(workbench);
    }
    let allocators = TestedAllocator::parse_all(&args.allocator, workbench)?;
    let toolchain = ToolPaths::from(args.tools.clone()).into_toolchain();
    let llc =
        LlcRunner { toolchain: &toolchain, llvm_options: Vec::new(), timeout: args.timeout, costs: None };
    let run = if args.replay.is_empty() { run_campaign } else { replay_files };
    let is_success = run(&args, &allocators, &llc)?;
    Ok(exit_code::from_success(is_success))
}

fn run_campaign(args: &Args, allocators: &[TestedAllocator], llc: &LlcRunner) -> Result<bool> {
    let config = CaseConfig { seed: args.seed, max_size: args.size as usize, targets: args.target.clone() };
    let mut cases = CaseGenerator::new(config.clone())?;
    if allocators.iter().any(|allocator| allocator.as_native().is_none()) {
        config.list_machines()?;
    }
    let limit = args.cases.or(args.time.is_none().then_some(DEFAULT_CASES));
    let campaign = Campaign {
        config: &config,
        allocators,
        llc,
        vary_options: !args.fixed_options,
        allow_unsupported: args.allow_unsupported,
        max_cases: limit.unwrap_or(u64::MAX),
        time_limit: args.time.unwrap_or(Duration::MAX),
        timeout: args.timeout,
        max_findings: args.max_failures.get(),
    };
    let bar = limit.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.set_style(ProgressStyle::with_template("{wide_bar} {pos} cases, {elapsed}")?);
    let start = Instant::now();
    let (counts, findings) = campaign.run(args.jobs.map_or(0, NonZeroUsize::get), &bar)?;
    let seconds = start.elapsed().as_secs_f64();
    bar.finish_and_clear();

    for finding in &findings {
        save_finding(args, &campaign, &mut cases, finding)?;
    }
    for (spec, case_counts) in allocators.iter().zip(&counts) {
        let unsupported = if case_counts.unsupported > 0 {
            format!(", {} unsupported", case_counts.unsupported)
        } else {
            String::new()
        };
        println!("{spec}: {} cases, {} failed{unsupported}", case_counts.cases, case_counts.failed);
    }
    let total: u64 = counts.iter().map(|case_counts| case_counts.cases).sum();
    println!("{total} cases in {seconds:.1} s, {:.0} per second", total as f64 / seconds);
    Ok(findings.is_empty())
}

fn save_finding(
    args: &Args,
    campaign: &Campaign,
    cases: &mut CaseGenerator,
    Finding { allocator, case_numbers, failure }: &Finding,
) -> Result<()> {
    let (number, spec_text) = (case_numbers.end - 1, allocator.to_string());
    let (allocator_name, _) = Spec::split(&spec_text);
    eprintln!("{allocator_name} fails on case {number} ({}); reducing", failure.kind);
    let name = format!("{allocator_name}-seed{}-case{number}", args.seed);
    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    match allocator {
        TestedAllocator::Native(spec) => {
            let functions = cases.generate_functions(case_numbers.clone())?;
            let original = Reproducer { spec: spec.clone(), functions, failure: failure.clone() };
            reduce_failure(&mut Sandbox::new(args.timeout), original)?.save_new(&args.out, &name)
        }
        TestedAllocator::Llvm(peer) => {
            let mir = campaign.compile_cases(number..number + 1)?;
            let function = StandaloneFunction::extract(&Module::parse(&mir)?.listing(0)?);
            let Some(found) = MirReproducer::find(campaign.llc, peer, function.clone())? else {
                eprintln!("the failure does not recur outside its module; saving the function unreduced");
                return MirReproducer { peer: peer.clone(), function, failure: failure.clone() }
                    .save_new(&args.out, &name);
            };
            found.reduce(campaign.llc)?.save_new(&args.out, &name)
        }
    }
}

fn replay_files(args: &Args, allocators: &[TestedAllocator], llc: &LlcRunner) -> Result<bool> {
    let (mut sandbox, mut is_success) = (Sandbox::new(args.timeout), true);
    sandbox.shows_backtraces = true;
    for path in &args.replay {
        let file =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        for allocator in allocators {
            let failure = match allocator {
                TestedAllocator::Native(spec) => sandbox.test(spec, &parse_functions(path, &file)?)?,
                TestedAllocator::Llvm(peer) => {
                    let failures = llc
                        .test_module(peer, &file)
                        .with_context(|| format!("cannot replay {} as MIR", path.display()))?;
                    failures.into_iter().next().map(|(_, failure)| failure)
                }
            };
            println!(
                "{}: {allocator}: {}",
                path.display(),
                failure.as_ref().map_or("ok".into(), ToString::to_string)
            );
            print!("{}", failure.as_ref().and_then(|failure| failure.listing.as_deref()).unwrap_or_default());
            is_success &= failure.is_none();
        }
    }
    Ok(is_success)
}

fn parse_functions(path: &Path, file: &str) -> Result<Vec<alloc_core::Function>> {
    let entries = text::parse(file, text::Context { base_directory: path.parent(), target: None })
        .map_err(|error| anyhow::anyhow!("{}:{}: {}", path.display(), error.line, error.message))?;
    anyhow::ensure!(!entries.is_empty(), "{} has no function", path.display());
    Ok(entries.into_iter().map(|entry| entry.function).collect())
}
