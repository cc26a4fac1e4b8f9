//! `ralab reduce`

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use alloc_core::Function;
use anyhow::{Context, Result, bail, ensure};
use ralab_llvm::mir::StandaloneFunction;
use workloads::reduce::is_allocatable;
use workloads::text;

use super::arguments::LoadArgs;
use super::exit_code;
use crate::fuzz::{
    FailureKind, LlcRunner, MirCostRatio, MirReproducer, Reproducer, Sandbox, Symptom, TestedAllocator,
    format_mir_file, parse_seconds, reduce_failure,
};
use crate::input::{LoadedFunction, ParsedInput};
use crate::output::{check_generated_output, check_named_output};
use crate::peers::llvm::LlvmPeer;
use crate::{Spec, Workbench};

/// Identifies a reduced function that has no replay command.
const GENERATED_COMMENT: &str = "Written by ralab reduce";

#[derive(clap::Args)]
pub struct Args {
    /// A .mir, .ra, .c, .cpp, .ll, .bc or .rs file, sample:NAME, or gen:FAMILY[:PARAMETER=VALUE,..]; with
    /// --function, also a directory or a project
    input: String,
    /// The function to reduce [default: the smallest that has the symptom]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// The allocator under test; with --cost-ratio, give a second as the baseline
    #[arg(short, long, value_name = "SPEC", default_value = "greedy")]
    allocator: Vec<String>,
    /// Preserve a cost above X times the baseline's
    #[arg(long, value_name = "X", value_parser = parse_ratio)]
    cost_ratio: Option<f64>,
    /// Preserve an allocation time above SECONDS
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, conflicts_with = "cost_ratio")]
    slower_than: Option<Duration>,
    /// The timeout after which an allocator is reported as hanging
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse_seconds)]
    timeout: Duration,
    /// The output file, in ralab's text format, or in MIR for LLVM's allocators [default: reduced.ra or reduced.mir]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    load: LoadArgs,
}

fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ratio: &f64| ratio.is_finite() && *ratio > 0.0)
        .ok_or("expected a number above 0")
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let Args { input, function, allocator, cost_ratio, slower_than, timeout, output, load } = args;
    let loader = load.into_loader()?;
    let allocators = TestedAllocator::parse_all(&allocator, workbench)?;
    let specs: Option<Vec<&Spec>> = allocators.iter().map(TestedAllocator::as_native).collect();
    let extension = if specs.is_some() { text::EXTENSION } else { "mir" };
    let is_default_output = output.is_none();
    let output = output.unwrap_or_else(|| format!("reduced.{extension}").into());
    check_named_output(&output, &[extension], &input, &loader)?;
    if is_default_output {
        check_generated_output(&output, |text| {
            text.contains("\n# Replay: ") || text.contains(GENERATED_COMMENT)
        })?;
    }
    let directory = output.parent().filter(|directory| !directory.as_os_str().is_empty());
    ensure!(directory.is_none_or(Path::is_dir), "the directory of {} does not exist", output.display());

    match (allocators.len(), cost_ratio) {
        (2, Some(_)) | (1, None) => {}
        (_, Some(_)) => bail!("--cost-ratio needs two allocators: -a WORSE -a BETTER"),
        _ => bail!("name one allocator, or two with --cost-ratio"),
    }
    ensure!(specs.is_some() || slower_than.is_none(), "--slower-than does not take LLVM's allocators");
    let source = loader.read_single(&input, function.as_deref())?;
    let parsed = loader.parse(&source)?;
    let candidates = load_candidates(&parsed, function.as_deref())?;
    let mut sandbox = Sandbox::new(timeout);
    let is_found = if let Some(specs) = specs {
        let functions = Vec::from_iter(candidates.iter().map(|loaded| loaded.function().clone()));
        let high_cost =
            cost_ratio.map(|ratio| Symptom::HighCost { spec: specs[0], baseline: specs[1], ratio });
        match high_cost.or(slower_than.map(|limit| Symptom::Slow { spec: specs[0], limit })) {
            Some(symptom) => reduce_first_symptom(&mut sandbox, &symptom, &functions, &output)?,
            None => reduce_first_failure(&mut sandbox, specs[0], functions, &output)?,
        }
    } else {
        if let Some(reason) = parsed.find_llc_limitation() {
            bail!(reason);
        }
        let costs = candidates.first().map(|loaded| *loaded.function().target().costs());
        let llc = LlcRunner {
            toolchain: &loader.toolchain,
            llvm_options: parsed.list_llvm_options()?,
            timeout,
            costs,
        };
        let functions =
            candidates.iter().filter_map(|loaded| Some(StandaloneFunction::extract(loaded.mir()?.parsed())));
        match (&allocators[..], cost_ratio) {
            ([tested, baseline], Some(ratio)) => {
                let symptom = MirCostRatio { allocators: [tested, baseline], ratio, runner: &llc, sandbox };
                reduce_first_mir_symptom(symptom, functions, &output)?
            }
            ([TestedAllocator::Llvm(peer)], _) => reduce_first_mir_failure(&llc, peer, functions, &output)?,
            _ => unreachable!("there is one allocator, which is LLVM's, or there are two"),
        }
    };
    if !is_found {
        eprintln!("nothing to reduce: no function that was tried shows the symptom");
    }
    Ok(exit_code::from_success(is_found))
}

/// Loads the function called `name`, or else all functions, smallest first.
fn load_candidates<'a>(parsed: &'a ParsedInput, name: Option<&str>) -> Result<Vec<LoadedFunction<'a>>> {
    let read = |index| parsed.load_function(index);
    if let Some(name) = name {
        let index = (0..parsed.function_count())
            .find(|&index| parsed.function_name(index) == name)
            .with_context(|| {
                let names = (0..parsed.function_count()).map(|index| parsed.function_name(index));
                format!("there is no function `{name}`{}", alloc_core::format_suggestion(name, names))
            })?;
        return Ok(vec![read(index)?]);
    }
    let mut functions = (0..parsed.function_count()).map(read).collect::<Result<Vec<_>>>()?;
    functions.sort_by_key(|loaded| loaded.function().instruction_count);
    Ok(functions)
}

fn print_start(name: &str, instruction_count: usize, symptom: impl Display) {
    eprintln!("{name}: {symptom}\nreducing {instruction_count} instructions");
}

/// Saves `file`, a reduced function of `instruction_count` instructions that shows `observation`.
fn save_observed(
    output: &Path,
    file: &str,
    instruction_count: usize,
    observation: impl Display,
) -> Result<()> {
    ralab_llvm::files::write_whole(output, file)?;
    println!("{observation}\n{instruction_count} instructions, saved in {}", output.display());
    Ok(())
}

fn reduce_first_failure(
    sandbox: &mut Sandbox,
    spec: &Spec,
    functions: Vec<Function>,
    output: &Path,
) -> Result<bool> {
    for function in functions {
        let Some(failure) = sandbox.test(spec, std::slice::from_ref(&function))? else { continue };
        if failure.kind == FailureKind::Refusal && !is_allocatable(&function) {
            eprintln!("{}: skipped, because it may have no allocation ({failure})", function.name);
            continue;
        }
        print_start(&function.name, function.instruction_count, &failure);
        reduce_failure(sandbox, Reproducer { spec: spec.clone(), functions: vec![function], failure })?
            .save(output)?;
        return Ok(true);
    }
    Ok(false)
}

fn reduce_first_symptom(
    sandbox: &mut Sandbox,
    symptom: &Symptom,
    functions: &[Function],
    output: &Path,
) -> Result<bool> {
    for function in functions {
        let Some(observation) = symptom.observe(sandbox, function)? else { continue };
        print_start(&function.name, function.instruction_count, &observation);
        let (reduced, observation) = symptom.reduce(sandbox, function, observation)?;
        let mut file = text::Writer::new();
        file.write_comment(&format!("{observation}\n{GENERATED_COMMENT}"));
        file.write_function(&reduced, None);
        save_observed(output, &file.finish(), reduced.instruction_count, observation)?;
        return Ok(true);
    }
    Ok(false)
}

fn reduce_first_mir_failure(
    llc: &LlcRunner,
    peer: &LlvmPeer,
    functions: impl Iterator<Item = StandaloneFunction>,
    output: &Path,
) -> Result<bool> {
    for function in functions {
        let Some(found) = MirReproducer::find(llc, peer, function)? else { continue };
        if found.failure.kind == FailureKind::Invalid {
            eprintln!(
                "{}: skipped, because llc rejects it outside its module ({})",
                found.function.name(),
                found.failure.message
            );
            continue;
        }
        print_start(found.function.name(), found.function.count_insts(), &found.failure);
        found.reduce(llc)?.save(output)?;
        return Ok(true);
    }
    Ok(false)
}

fn reduce_first_mir_symptom(
    mut symptom: MirCostRatio,
    functions: impl Iterator<Item = StandaloneFunction>,
    output: &Path,
) -> Result<bool> {
    for function in functions {
        let Some(observation) = symptom.observe(&function.to_string())? else { continue };
        print_start(function.name(), function.count_insts(), &observation);
        let (reduced, observation) = symptom.reduce(function, observation)?;
        let file = format_mir_file(&format!("{observation}\n{GENERATED_COMMENT}"), &reduced);
        save_observed(output, &file, reduced.count_insts(), observation)?;
        return Ok(true);
    }
    Ok(false)
}
