//! An allocation has one score, whether it is scored directly or written as MIR and read back as LLVM's is.

use std::path::Path;

use alloc_core::cost::{Score, score};
use alloc_core::{Allocation, Function, Recorder, check};
use ralab_llvm::mir::{MirFunction, Module};
use ralab_llvm::toolchain::{Machine, Toolchain};
use workloads::sample;

pub const MACHINES: [Machine; 4] = [Machine::X86_64, Machine::Aarch64, Machine::Riscv64, Machine::S390x];
pub const ALLOCATORS: [&str; 3] = ["greedy", "linear", "spill-all"];

pub fn allocate_function(allocator: &str, function: &Function) -> Allocation {
    let run = |kind: alloc_core::AllocatorKind| {
        kind.build("").unwrap().allocate(function, &mut Recorder::default()).unwrap()
    };
    let allocation = match allocator {
        "greedy" => run(alloc_greedy::kind()),
        "linear" => run(alloc_linear::kind()),
        _ => workloads::spill_all(function).unwrap(),
    };
    check(function, &allocation).unwrap();
    allocation
}

/// The score of `input`'s function in the allocated module `text`, by the path that scores LLVM's output.
pub fn score_mir(input: &MirFunction, text: &str) -> Score {
    let module = Module::parse_for(text, input.parsed().subtarget.isa().name()).unwrap();
    let index = (0..module.len()).find(|&index| module.name(index) == input.function.name).unwrap();
    input.read_allocated_function(&module.listing(index).unwrap()).unwrap().score()
}

/// Each part in which the scores differ, with both values.
pub fn diff_scores(direct: &Score, read_back: &Score) -> Vec<String> {
    let counts = direct.count.to_named_values().into_iter().zip(read_back.count.to_named_values());
    let counts = counts.map(|((name, left), (_, right))| ("count", name, f64::from(left), f64::from(right)));
    let costs = direct.costs.to_named_values().into_iter().zip(read_back.costs.to_named_values());
    let costs = costs.map(|((name, left), (_, right))| ("cost", name, left, right));
    let different =
        counts.chain(costs).filter(|(.., left, right)| (left - right).abs() > 1e-4 * (1.0 + left));
    different.map(|(measure, name, left, right)| format!("{measure} of {name}: {left} and {right}")).collect()
}

/// Each disagreement between the two scores of a function of the module `text`, under any allocator.
pub fn diff_module_scores(text: &str) -> Vec<String> {
    let module = Module::parse(text).unwrap();
    let inputs: Vec<MirFunction> = (0..module.len()).map(|index| module.read(index).unwrap()).collect();
    let mut differences = Vec::new();
    for allocator in ALLOCATORS {
        let allocations: Vec<_> =
            inputs.iter().map(|input| allocate_function(allocator, &input.function)).collect();
        let functions =
            inputs.iter().zip(&allocations).map(|(input, allocation)| input.write(allocation).unwrap());
        let written: String = [module.header().to_owned()].into_iter().chain(functions).collect();
        let output = Module::parse(&written).unwrap();
        for (index, (input, allocation)) in inputs.iter().zip(&allocations).enumerate() {
            let read_back = input.read_allocated_function(&output.listing(index).unwrap()).unwrap().score();
            let parts = diff_scores(&score(&input.function, allocation), &read_back);
            let (target, name) = (module.target_name(), module.name(index));
            differences
                .extend((!parts.is_empty()).then(|| format!("{target} {name} {allocator}: {parts:?}")));
        }
    }
    differences
}

#[test]
fn the_sample_scores_the_same_when_read_back() {
    let inputs = MACHINES
        .into_iter()
        .flat_map(|machine| sample::PROGRAMS.map(|name| sample::get_input_mir(machine, name)));
    let differences: Vec<String> = inputs.flat_map(|text| diff_module_scores(text.unwrap())).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn inline_assembly_and_landing_pads_score_the_same_when_read_back() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("llvm/tests/llvm/programs");
    let cases = MACHINES.map(|machine| ("assorted.c", machine));
    for (name, machine) in cases.into_iter().chain([("early_exits.cpp", Machine::X86_64)]) {
        let text = Toolchain::default()
            .source_to_mir(&directory.join(name), machine, &["-fno-discard-value-names".into()])
            .unwrap();
        assert_eq!(diff_module_scores(&text), [""; 0]);
    }
}
