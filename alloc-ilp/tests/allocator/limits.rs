//! What holds for every function and every limit.

use alloc_core::cost::score;
use alloc_core::{Function, Recorder, Target};
use rand::SeedableRng;
use workloads::generate::{
    FAMILIES, GeneratorParameters, GeneratorTargetInfo, Random, generate_register_file,
};

use crate::{allocate_and_check, allocate_and_score, get_count};

fn generate_function(seed: u64) -> Function {
    let target = GeneratorTargetInfo::new(Target::new(generate_register_file(seed)).into()).unwrap();
    let parameters =
        GeneratorParameters::random(&mut Random::seed_from_u64(seed), 60, target.register_count());
    FAMILIES[0].generate(&target, &parameters, seed)
}

fn compute_heuristic_cost(function: &Function) -> f64 {
    let costs = [alloc_greedy::kind(), alloc_linear::kind()].map(|kind| {
        score(function, &kind.build("").unwrap().allocate(function, &mut Recorder::default()).unwrap()).cost()
    });
    costs[0].min(costs[1])
}

#[test]
fn the_cost_lies_between_the_lower_bound_and_that_of_the_heuristics() {
    let mut improved_count = 0;
    for seed in 0..60 {
        let (function, mut recorder) = (generate_function(seed), Recorder::default());
        let cost = score(&function, &allocate_and_check("work-limit=5", &function, &mut recorder)).cost();
        let bound = alloc_ilp::compute_lower_bound(&function, 1_000_000).cost;
        assert!((bound..=compute_heuristic_cost(&function)).contains(&cost), "seed {seed}");
        improved_count += get_count(&recorder, "improved");
    }
    assert!(improved_count >= 15, "the search improved only {improved_count} functions");
}

#[test]
fn a_work_limit_gives_the_same_allocation_whatever_the_time_limit() {
    for function in (0..10).map(generate_function) {
        let [first, second] = ["work-limit=2,time-limit=0", "work-limit=2,time-limit=1000"]
            .map(|options| allocate_and_check(options, &function, &mut Recorder::default()));
        assert_eq!(first, second);
    }
}

#[test]
fn without_time_the_result_is_that_of_the_better_heuristic() {
    for function in (0..10).map(generate_function) {
        assert_eq!(allocate_and_score("time-limit=0", &function).cost(), compute_heuristic_cost(&function));
    }
}

#[test]
fn the_trace_has_the_register_of_every_def() {
    for function in (0..10).map(generate_function) {
        let mut recorder = Recorder::tracing();
        let allocation = allocate_and_check("work-limit=2", &function, &mut recorder);
        let segments = recorder.trace.unwrap().assigned_segments;
        for (id, operand) in function.all_operands().iter_enumerated().filter(|(_, operand)| operand.is_def())
        {
            if let (Some(vreg), alloc_core::Location::Reg(reg)) =
                (operand.reg.as_virtual(), allocation.locations[id])
            {
                let point = function.operand_insts()[id].late();
                let mut covering = segments.iter().filter(|segment| segment.span.contains(&point));
                assert!(
                    covering.any(|segment| (segment.vreg, segment.reg) == (vreg, reg)),
                    "{vreg} at {point}"
                );
            }
        }
    }
}
