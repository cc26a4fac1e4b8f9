//! Mutation testing of the checker: it must reject every mutant in which the interpreter reads a wrong
//! value.

use std::sync::Arc;

use alloc_core::{Allocation, Function, Recorder, Target, check};
use ralab_llvm::targets;
use rand::SeedableRng;
use workloads::generate::{
    FAMILIES, GeneratorParameters, GeneratorTargetInfo, Random, generate_register_file, restrict_registers,
};
use workloads::{spill_all, text};

use crate::interpreter::find_wrong_read;
use crate::layout::Layout;
use crate::mutations::{MUTATIONS, Mutant};

/// The outcome counts of one mutation.
#[derive(Clone, Copy, Debug, Default)]
struct Outcomes {
    accepted: u32,
    /// Rejected by the checker, and the interpreter read a wrong value.
    miscompiled: u32,
    /// Rejected for a constraint, or for a path that the interpreter did not execute.
    rejected: u32,
}

fn allocate(function: &Function, seed: u64) -> Allocation {
    let (kind, options) = match seed % 4 {
        0 => return spill_all(function).unwrap(),
        1 => (alloc_linear::kind(), ""),
        2 => (alloc_greedy::kind(), "preset=llvm"),
        _ => (alloc_greedy::kind(), ""),
    };
    kind.build(options).unwrap().allocate(function, &mut Recorder::default()).unwrap()
}

/// Applies each mutation to one allocation. Accepted mutations accumulate, which produces correct
/// allocations that no allocator would.
fn mutate_allocation(
    target_info: &GeneratorTargetInfo,
    layout: &Layout,
    seed: u64,
    outcomes: &mut [Outcomes],
) {
    let mut random = Random::seed_from_u64(seed);
    let function = &FAMILIES[0].generate(
        target_info,
        &GeneratorParameters::random(&mut random, 40, target_info.register_count()),
        seed,
    );
    let mut allocation = Allocation { debug: Default::default(), ..allocate(function, seed) };
    let format_allocation = |allocation: &Allocation| text::write(function, Some(allocation));
    assert_eq!(check(function, &allocation), Ok(()), "{}", format_allocation(&allocation));
    assert_eq!(find_wrong_read(function, &allocation, layout), None, "{}", format_allocation(&allocation));

    for (index, mutation) in MUTATIONS.iter().enumerate().cycle().take(2 * MUTATIONS.len()) {
        let mut mutant = Mutant { function, allocation: allocation.clone(), random: &mut random };
        if (mutation.apply)(&mut mutant).is_none() || mutant.allocation == allocation {
            continue;
        }
        let wrong_read = find_wrong_read(function, &mutant.allocation, layout);
        if check(function, &mutant.allocation).is_ok() {
            let is_correct = wrong_read.is_none() && !mutation.is_always_wrong;
            assert!(
                is_correct,
                "`{}` passed; wrong read: {wrong_read:?}\n{}",
                mutation.name,
                format_allocation(&mutant.allocation)
            );
            allocation = mutant.allocation;
            outcomes[index].accepted += 1;
        } else if wrong_read.is_some() {
            outcomes[index].miscompiled += 1;
        } else {
            outcomes[index].rejected += 1;
        }
    }
}

/// Mutates `function_count` functions, times `RALAB_MUTANTS` if it is set. `--nocapture` shows the
/// outcomes.
fn run_mutations(function_count: u64, create_target: impl Fn(u64) -> Arc<Target>) -> Vec<Outcomes> {
    const FUNCTIONS_PER_TARGET: u64 = 10;
    let scale: u64 = std::env::var("RALAB_MUTANTS").map_or(1, |scale| scale.parse().unwrap());
    let mut outcomes = vec![Outcomes::default(); MUTATIONS.len()];
    for first in (0..function_count * scale).step_by(FUNCTIONS_PER_TARGET as usize) {
        let target_info = GeneratorTargetInfo::new(create_target(first)).unwrap();
        let layout = Layout::new(target_info.target());
        (first..first + FUNCTIONS_PER_TARGET)
            .for_each(|seed| mutate_allocation(&target_info, &layout, seed, &mut outcomes));
    }
    MUTATIONS
        .iter()
        .zip(&outcomes)
        .for_each(|(mutation, outcomes)| println!("{:24} {outcomes:?}", mutation.name));
    outcomes
}

#[test]
fn miscompiles_are_rejected_on_random_register_files() {
    let outcomes = run_mutations(1500, |seed| Arc::new(Target::new(generate_register_file(seed))));
    for (mutation, outcomes) in MUTATIONS.iter().zip(outcomes) {
        let was_tested = if mutation.is_always_wrong {
            outcomes.miscompiled + outcomes.rejected
        } else {
            outcomes.miscompiled
        };
        assert!(was_tested > 0, "`{}` never made an allocation wrong", mutation.name);
    }
}

#[test]
fn miscompiles_are_rejected_on_builtin_targets() {
    let palettes = ["x86_64", "s390x"]
        .map(|name| GeneratorTargetInfo::new(targets::get_builtin_target(name).unwrap()).unwrap());
    let outcomes = run_mutations(200, |seed| {
        Arc::new(Target::new(restrict_registers(&palettes[seed as usize / 10 % 2], 4, seed)))
    });
    assert!(
        outcomes.iter().any(|outcomes| outcomes.miscompiled > 0)
            && outcomes.iter().any(|outcomes| outcomes.accepted > 0)
    );
}
