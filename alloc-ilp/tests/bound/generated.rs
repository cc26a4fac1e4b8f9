//! The bound against allocators, on generated functions with random register files and cost models.

use std::sync::Arc;

use alloc_core::cost::score;
use alloc_core::{Function, Recorder, Target, check};
use alloc_ilp::compute_lower_bound;
use rand::SeedableRng;
use workloads::generate::{
    FAMILIES, GeneratorParameters, GeneratorTargetInfo, Random, generate_register_file,
};

use crate::generate_costs;

fn generate_function(seed: u64) -> Function {
    let mut random = Random::seed_from_u64(seed);
    let mut spec = generate_register_file(seed);
    spec.costs = generate_costs(&mut random);
    let target_info = GeneratorTargetInfo::new(Arc::new(Target::new(spec))).unwrap();
    let parameters = GeneratorParameters::random(&mut random, 40, target_info.register_count());
    FAMILIES[0].generate(&target_info, &parameters, seed)
}

#[test]
fn the_bound_grows_with_the_work_limit_and_stays_below_the_cost() {
    for seed in 0..300 {
        let function = generate_function(seed);
        let mut allocator = alloc_greedy::kind().build("").unwrap();
        let allocation = allocator.allocate(&function, &mut Recorder::default()).unwrap();
        check(&function, &allocation).unwrap();
        let mut costs =
            [0, 30_000, 3_000_000].map(|work_limit| compute_lower_bound(&function, work_limit).cost).to_vec();
        costs.push(score(&function, &allocation).cost());
        assert!(costs.is_sorted(), "seed {seed}: three bounds and the cost are {costs:?}");
    }
}

#[test]
fn the_attribution_sums_to_the_bound() {
    for seed in 0..100 {
        let bound = compute_lower_bound(&generate_function(seed), 10_000 * seed);
        let by_category: f64 = bound.costs.to_named_values().map(|(_, cost)| cost).iter().sum();
        let by_block =
            bound.block_costs.iter().flat_map(|costs| costs.to_named_values()).map(|(_, cost)| cost).sum();
        for total in [by_category, by_block] {
            assert!(
                f64::abs(total - bound.cost) <= 1e-6 * bound.cost,
                "seed {seed}: {total} is not {}",
                bound.cost
            );
        }
    }
}
