//! The bound and `ilp` against exhaustive search, on random tiny functions. `RALAB_TINY_FUNCTIONS` sets their number.

use alloc_core::cost::score;
use alloc_core::{CostModel, Recorder};
use rand::{RngExt, SeedableRng};
use workloads::generate::Random;
use workloads::text::format_function;

use crate::search::find_optimum;
use crate::{compute_bound, generate_costs, parse_entry};

const MAX_EDIT_COUNT: usize = 2;

/// One statement over the virtual registers below `vreg_count`. It may define the next one.
fn generate_statement(random: &mut Random, vreg_count: &mut usize, may_add_vreg: bool) -> String {
    let [a, b] = [(); 2].map(|()| random.random_range(0..*vreg_count));
    let kind = random.random_range(0..9);
    let def = if may_add_vreg && kind < 4 { std::mem::replace(vreg_count, *vreg_count + 1) } else { b };
    match kind {
        0 => format!("%{def}:r = load"),
        1 => format!("%{def}:r = constant [remat plain]"),
        2 => format!("%{def}:r = address %{a} [remat plain]"),
        3 => format!("%{def}:r = copy %{a}"),
        4 => format!("tied fold %{a} = negate tied fold %{a}"),
        5 => format!("fold %{a} = set"),
        6 => format!("$r1 = copy %{a}\ncall $r1 [frame, mask c]"),
        _ => "call [frame, mask c]".into(),
    }
}

/// Straight-line code, a triangle or a loop, with two statements.
fn generate_function(random: &mut Random) -> String {
    let (shape, mut vreg_count) = (random.random_range(0..3), 1);
    let first = generate_statement(random, &mut vreg_count, true);
    let second = generate_statement(random, &mut vreg_count, shape != 1);
    let middle = match shape {
        0 => second,
        1 => format!("branch [terminator]\n-> side 1, exit 3\nside:\n{second}\n-> exit\nexit:"),
        _ => format!("-> loop\nloop:\n{second}\nbranch [terminator]\n-> loop 7, exit 1\nexit:"),
    };
    let (last, other) = (vreg_count - 1, random.random_range(0..vreg_count));
    let reads = if last == other { format!("%{last}") } else { format!("%{last}, fold %{other}") };
    format!(
        "[shrink-wraps] {{\nentry: live-in $r0\n%0:r = copy $r0\n{first}\n{middle}\nret {reads} [terminator]\n}}"
    )
}

#[test]
fn the_bound_is_at_most_the_optimum_and_it_and_ilp_usually_equal_it() {
    let function_count = std::env::var("RALAB_TINY_FUNCTIONS").map_or(24, |count| count.parse().unwrap());
    let (mut nonzero_count, mut equal_count, mut ilp_equal_count) = (0, 0, 0);
    let mut ilp = alloc_ilp::kind().build("work-limit=100").unwrap();
    for seed in 0..function_count {
        let mut random = Random::seed_from_u64(seed);
        let costs = if seed % 2 == 0 { CostModel::default() } else { generate_costs(&mut random) };
        let function = parse_entry(&generate_function(&mut random), costs).function;
        let Some((optimum, allocation)) = find_optimum(&function, MAX_EDIT_COUNT) else { continue };
        let bound = compute_bound(&function);
        let listing = format_function(&function, Some(&allocation));
        assert!(
            bound <= optimum,
            "seed {seed}: the bound is {bound}, but this costs {optimum}:\n{listing}{costs:?}"
        );
        nonzero_count += u64::from(optimum > 0.0);
        equal_count += u64::from(optimum > 0.0 && bound + 1.0 >= 0.995 * (optimum + 1.0));
        let ilp_cost = score(&function, &ilp.allocate(&function, &mut Recorder::default()).unwrap()).cost();
        ilp_equal_count += u64::from(optimum > 0.0 && ilp_cost <= optimum + 1e-4);
    }
    println!(
        "of {nonzero_count} nonzero optima, the bound equals {equal_count} and `ilp` reaches {ilp_equal_count}"
    );
    assert!(nonzero_count >= function_count / 3 && equal_count.min(ilp_equal_count) >= nonzero_count * 2 / 3);
}
