//! Measures how time and memory grow with function size, for every family and allocator.
//!
//! `cargo bench --bench scaling`; `-- --help` lists the options.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use alloc_core::intervals::LiveIntervals;
use alloc_core::{Function, Point, Profile, Recorder, check, validate};
use anyhow::{Error, Result};
use clap::Parser;
use mimalloc::MiMalloc;
use peakmem_alloc::{PeakMemAlloc, PeakMemAllocTrait};
use ralab::{Spec, Workbench};
use rustix::time::{ClockId, clock_gettime};
use workloads::generate::{FAMILIES, Family, GeneratorParameters, GeneratorTargetInfo};

#[global_allocator]
static HEAP: PeakMemAlloc<MiMalloc> = PeakMemAlloc::new(MiMalloc);

const SIZE_FACTOR: usize = 10;
const MAX_RATIO: f64 = 15.0;
/// The limit for a family whose pressure grows with its size, unless its live ranges grow faster.
const MAX_GROWING_RATIO: f64 = 20.0;
/// The limit for such a family, relative to the growth of its total live-range size.
const MAX_RATIO_TO_LIVE_RANGES: f64 = 1.5;
/// The total live-range size of such a family can be quadratic, so its functions are this many times smaller.
const GROWING_SIZE_DIVISOR: usize = 4;
const MAX_MEGABYTES: f64 = 2048.0;
const ALLOCATORS: [&str; 3] = ["greedy", "greedy:preset=llvm", "linear"];

/// Measures validation, allocation and checking together, at one size and at ten times that.
#[derive(Parser)]
struct Args {
    /// [default: all]
    families: Vec<String>,
    #[arg(short, long, value_name = "SPEC", default_values = ALLOCATORS)]
    allocator: Vec<String>,
    #[arg(long, value_name = "T", default_value = "x86_64")]
    target: String,
    /// The smaller size; a family whose pressure grows with its size gets a quarter of it
    #[arg(long, value_name = "INSTRUCTIONS", default_value_t = 20_000)]
    size: usize,
    /// The size of the random function that must fit in 2 GB; 0 skips it
    #[arg(long, value_name = "INSTRUCTIONS", default_value_t = 1_000_000)]
    huge: usize,
    /// Measure both sizes N times, and keep the median ratio
    #[arg(long, value_name = "N", default_value = "3")]
    repeat: NonZeroUsize,
    /// Ignored; `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Default)]
struct Usage {
    /// The CPU time, including the checker's.
    time: Duration,
    checker_time: Duration,
    /// The peak heap size, including the function.
    megabytes: f64,
}

fn get_thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

fn run_once(spec: &Spec, function: &Function) -> Result<Usage> {
    HEAP.reset_peak_memory();
    // The clone makes the function count towards the peak.
    let function = &function.clone();
    let start = get_thread_cpu_time();
    validate(function)?;
    let allocation = spec.instantiate().allocate(function, &mut Recorder::default())?;
    let allocated = get_thread_cpu_time();
    check(function, &allocation)?;
    let checked = get_thread_cpu_time();
    Ok(Usage {
        time: checked - start,
        checker_time: checked - allocated,
        megabytes: HEAP.get_peak_memory() as f64 / f64::from(1 << 20),
    })
}

fn generate_function(family: &Family, target_info: &GeneratorTargetInfo, size: usize) -> Function {
    family.generate(target_info, &GeneratorParameters { size, ..GeneratorParameters::default() }, 0)
}

/// Returns the total live-range size: the sum, over all live segments, of the blocks that each spans.
fn sum_live_range_sizes(function: &Function) -> usize {
    let mut intervals = LiveIntervals::default();
    intervals.compute(function, &Profile::new(function));
    let get_block_index = |point: Point| function.block_of(point.inst()).index();
    let segments = intervals.roots().flat_map(|root| intervals.segments(root));
    segments.map(|segment| get_block_index(segment.end - 1) - get_block_index(segment.start) + 1).sum()
}

/// Returns the limit on the ratios of time and of memory between `functions`, the small and the large one.
fn compute_max_ratio(family: &Family, functions: &[Function; 2]) -> f64 {
    if !family.has_growing_pressure {
        return MAX_RATIO;
    }
    let [small_size, large_size] = functions.each_ref().map(|function| sum_live_range_sizes(function) as f64);
    MAX_GROWING_RATIO.max(MAX_RATIO_TO_LIVE_RANGES * large_size / small_size)
}

/// Returns the mean of `runs` runs.
fn measure(spec: &Spec, function: &Function, runs: usize) -> Result<Usage> {
    let mut mean = Usage::default();
    for _ in 0..runs {
        let usage = run_once(spec, function)?;
        mean.time += usage.time / runs as u32;
        mean.checker_time += usage.checker_time / runs as u32;
        mean.megabytes = usage.megabytes;
    }
    Ok(mean)
}

/// Prints a row of the table, and returns whether it is within the limits.
fn compare_sizes(spec: &Spec, [small, large]: &[Function; 2], max_ratio: f64, args: &Args) -> Result<bool> {
    // The sizes alternate and get equal total work, so that machine load affects both equally.
    let round = |_| Ok((measure(spec, small, SIZE_FACTOR)?, measure(spec, large, 1)?));
    let mut rounds = (0..args.repeat.get()).map(round).collect::<Result<Vec<_>>>()?;
    let ratio = |(small, large): &(Usage, Usage)| large.time.div_duration_f64(small.time);
    rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let median = &rounds[rounds.len() / 2];
    let (small, large) = median;
    let (time, memory) = (ratio(median), large.megabytes / small.megabytes);
    let is_within = time <= max_ratio && memory <= max_ratio;
    println!(
        "{:9.1} {:9.1} {time:6.1} {:7.0}% {:8.1} {:8.1} {memory:6.1} {max_ratio:6.1}{}",
        small.time.as_secs_f64() * 1e3,
        large.time.as_secs_f64() * 1e3,
        large.checker_time.div_duration_f64(large.time) * 100.0,
        small.megabytes,
        large.megabytes,
        if is_within { "" } else { "  over the limit" },
    );
    Ok(is_within)
}

fn check_peak_memory(spec: &Spec, target_info: &GeneratorTargetInfo, size: usize) -> Result<bool> {
    let usage = measure(spec, &generate_function(&FAMILIES[0], target_info, size), 1)?;
    println!("{:.1} s, {:.0} MB", usage.time.as_secs_f64(), usage.megabytes);
    Ok(usage.megabytes <= MAX_MEGABYTES)
}

fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let specs = Workbench::default().parse_specs(&args.allocator)?;
    let target_info = GeneratorTargetInfo::new(workloads::target_file::load(&args.target, Path::new(""))?)
        .map_err(Error::msg)?;
    let families: Vec<&Family> = match args.families.as_slice() {
        [] => FAMILIES.iter().collect(),
        names => names.iter().map(|name| Family::find(name)).collect::<Result<_, _>>().map_err(Error::msg)?,
    };
    let mut failure_count = 0;
    let mut count = |result: Result<bool>| {
        failure_count +=
            usize::from(!result.inspect_err(|error| println!("failed: {error}")).unwrap_or(false));
    };
    println!("{} and {} instructions on {}\n", args.size, args.size * SIZE_FACTOR, args.target);
    println!(
        "{:22} {:18}  small ms  large ms  ratio  checker small MB large MB  ratio  limit",
        "family", "allocator"
    );
    for family in families {
        let size =
            if family.has_growing_pressure { args.size.div_ceil(GROWING_SIZE_DIVISOR) } else { args.size };
        let functions = [size, size * SIZE_FACTOR].map(|size| generate_function(family, &target_info, size));
        let max_ratio = compute_max_ratio(family, &functions);
        for spec in &specs {
            print!("{:22} {:18} ", family.name, spec.to_string());
            count(compare_sizes(spec, &functions, max_ratio, &args));
        }
    }
    for spec in specs.iter().filter(|_| args.huge > 0) {
        print!("{spec} on {} random instructions: ", args.huge);
        count(check_peak_memory(spec, &target_info, args.huge));
    }
    println!("\n{failure_count} failed, or over their ratio limit or {MAX_MEGABYTES} MB");
    Ok(ExitCode::from(u8::from(failure_count > 0)))
}
