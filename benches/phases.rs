//! The throughput of each phase and each allocator on the built-in sample, in instructions per second.

use std::hint::black_box;
use std::time::{Duration, Instant};

use alloc_core::analysis::{Dominators, Loops, Pressure, Profile};
use alloc_core::intervals::LiveIntervals;
use alloc_core::{Allocation, Allocator, Phase, Recorder};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main};
use ralab::Workbench;
use ralab_llvm::mir::{MirFunction, Module};
use ralab_llvm::toolchain::Machine;
use workloads::sample;

fn parse_sample(machine: Machine) -> Vec<Module<'static>> {
    let text = |program| sample::get_input_mir(machine, program).expect("the sample has every program");
    sample::PROGRAMS
        .iter()
        .map(|program| Module::parse(text(program)).expect("the sample is valid"))
        .collect()
}

fn read_functions<'a>(modules: &'a [Module]) -> Vec<MirFunction<'a>> {
    let functions = modules.iter().flat_map(|module| (0..module.len()).map(|index| module.read(index)));
    functions.collect::<Result<_, _>>().expect("the sample is valid")
}

fn create_group<'a>(
    criterion: &'a mut Criterion,
    name: &str,
    inputs: &[MirFunction],
) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(
        inputs.iter().map(|input| input.function.instruction_count as u64).sum(),
    ));
    group
}

/// Measures one pass of `work` over all items.
fn bench_each<T, R>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    items: &[T],
    mut work: impl FnMut(&T) -> R,
) {
    group.bench_function(name, |bencher| {
        bencher.iter(|| items.iter().for_each(|item| drop(black_box(work(item)))))
    });
}

fn create_allocator(spec: &str) -> Box<dyn Allocator> {
    Workbench::default().parse_spec(spec).expect("the allocator is built in").instantiate()
}

fn bench_analyses(criterion: &mut Criterion) {
    let modules = parse_sample(Machine::X86_64);
    let inputs = read_functions(&modules);
    let analyzed = Vec::from_iter(inputs.iter().map(|input| {
        let (function, mut intervals) = (&input.function, LiveIntervals::default());
        let profile = Profile::new(function);
        intervals.compute(function, &profile);
        (function, profile, intervals)
    }));

    let group = &mut create_group(criterion, "analysis", &inputs);
    let (mut loops, mut dominators, mut profile) =
        (Loops::default(), Dominators::default(), Profile::default());
    let (mut intervals, mut pressure) = (LiveIntervals::default(), Pressure::default());
    bench_each(group, "loops", &analyzed, |(function, ..)| loops.compute(function));
    bench_each(group, "dominators", &analyzed, |(function, ..)| dominators.compute(function));
    bench_each(group, "profile", &analyzed, |(function, ..)| profile.compute(function));
    bench_each(group, "intervals", &analyzed, |(function, profile, _)| intervals.compute(function, profile));
    bench_each(group, "pressure", &analyzed, |(function, .., intervals)| {
        pressure.compute(function, intervals)
    });
}

fn bench_pipeline(criterion: &mut Criterion) {
    let (modules, mut greedy) = (parse_sample(Machine::X86_64), create_allocator("greedy"));
    let inputs = read_functions(&modules);
    let mut allocate =
        |function| greedy.allocate(function, &mut Recorder::default()).expect("greedy takes the sample");
    let allocated: Vec<(_, Allocation)> =
        inputs.iter().map(|input| (input, allocate(&input.function))).collect();

    let group = &mut create_group(criterion, "pipeline", &inputs);
    bench_each(group, "read", &modules, |module| read_functions(std::slice::from_ref(module)).len());
    bench_each(group, "validate", &inputs, |input| alloc_core::validate(&input.function));
    bench_each(group, "check", &allocated, |(input, allocation)| {
        alloc_core::check(&input.function, allocation)
    });
    bench_each(group, "score", &allocated, |(input, allocation)| {
        alloc_core::cost::score(&input.function, allocation)
    });
    bench_each(group, "write", &allocated, |(input, allocation)| input.write(allocation));
}

/// Sums `select_time(total_time, recorder)` over `passes` allocations of each of `inputs`.
fn measure_time(
    allocator: &mut dyn Allocator,
    inputs: &[MirFunction],
    passes: u64,
    select_time: impl Fn(Duration, &Recorder) -> Duration,
) -> Duration {
    let time = |input: &MirFunction| {
        let (mut recorder, start) = (Recorder::default(), Instant::now());
        let allocation = allocator.allocate(&input.function, &mut recorder);
        let total_time = start.elapsed();
        black_box(allocation.expect("every allocator takes the sample"));
        select_time(total_time, &recorder)
    };
    (0..passes).flat_map(|_| inputs).map(time).sum()
}

fn bench_allocators(criterion: &mut Criterion) {
    let native_specs = ["greedy", "greedy:preset=llvm", "linear"];
    for (machine, peers) in
        [(Machine::X86_64, &[][..]), (Machine::Riscv64, &["regalloc2-ion", "regalloc2-fast"])]
    {
        let modules = parse_sample(machine);
        let inputs = read_functions(&modules);
        let mut group = create_group(criterion, machine.name(), &inputs);
        for &spec in native_specs.iter().chain(peers) {
            let mut allocator = create_allocator(spec);
            let exclude_conversion =
                |total_time, recorder: &Recorder| total_time - recorder.time(Phase::Convert);
            group.bench_function(spec, |bencher| {
                bencher
                    .iter_custom(|passes| measure_time(&mut *allocator, &inputs, passes, exclude_conversion))
            });
        }
    }
}

fn bench_phases(criterion: &mut Criterion) {
    let modules = parse_sample(Machine::X86_64);
    let inputs = read_functions(&modules);
    for spec in ["greedy", "linear"] {
        let (mut group, mut allocator) = (create_group(criterion, spec, &inputs), create_allocator(spec));
        for &phase in Phase::ALL {
            let mut time =
                |passes| measure_time(&mut *allocator, &inputs, passes, |_, recorder| recorder.time(phase));
            if !time(1).is_zero() {
                group.bench_function(phase.name(), |bencher| bencher.iter_custom(&mut time));
            }
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1)).sample_size(20);
    targets = bench_analyses, bench_pipeline, bench_allocators, bench_phases
}
criterion_main!(benches);
