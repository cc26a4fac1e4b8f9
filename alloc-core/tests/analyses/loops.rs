//! Loops and block frequencies, compared with their definitions.

use std::collections::BTreeSet;

use alloc_core::{BlockId, Function, Profile};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{GPR, create_builder, end_block, generate_function};

fn is_on_cycle(function: &Function, block: BlockId) -> bool {
    let (mut visited, mut worklist) = (vec![false; function.blocks().len()], vec![block]);
    while let Some(from) = worklist.pop() {
        worklist.extend(function.succs(from).filter(|to| !std::mem::replace(&mut visited[to.index()], true)));
    }
    visited[block.index()]
}

#[test]
fn loops_contain_exactly_the_blocks_on_cycles_and_back_edges_target_headers() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..300 {
        let function = generate_function(&mut rng, 90, &[GPR]);
        let profile = Profile::new(&function);
        let loops = profile.loops();
        for block in function.blocks().indices().filter(|&block| loops.is_reachable(block)) {
            assert_eq!(loops.depth(block) > 0, is_on_cycle(&function, block));
            let mut back_edge_targets =
                function.succs(block).filter(|&succ| loops.position(succ) <= loops.position(block));
            assert!(back_edge_targets.all(|succ| loops.is_header(succ)));
        }
    }
}

#[test]
fn frequencies_multiply_through_nested_loops() {
    let mut builder = create_builder();
    let graph: [&[(usize, f32)]; 6] =
        [&[(1, 1.0)], &[(2, 1.0), (4, 1.0)], &[(3, 1.0)], &[(2, 3.0), (4, 1.0)], &[(1, 9.0), (5, 1.0)], &[]];
    for succs in graph {
        builder.start_block();
        end_block(&mut builder, succs.iter().copied());
    }
    let function = builder.finish();
    let profile = Profile::new(&function);
    for (block, expected) in function.blocks().indices().zip([1.0, 10.0, 20.0, 20.0, 10.0, 1.0]) {
        assert!(
            (profile.block_frequency(block) - expected).abs() < 1e-3,
            "{block}: {}",
            profile.block_frequency(block)
        );
    }
}

#[test]
fn with_an_entry_count_frequencies_conserve_flow_in_irreducible_loops() {
    let (mut rng, mut irreducible_count) = (ChaCha8Rng::seed_from_u64(3), 0);
    for _ in 0..300 {
        // Each block can reach the last, so that every loop has an exit.
        let (mut builder, block_count) = (create_builder(), rng.random_range(3..30));
        for block in 0..block_count {
            builder.start_block();
            let targets = BTreeSet::from([block + 1, rng.random_range(1..block_count)]);
            let edges = targets.into_iter().map(|to| (to, rng.random_range(1.0..20.0)));
            end_block(&mut builder, edges.filter(|_| block + 1 < block_count));
        }
        let mut function = builder.finish();
        function.entry_count = Some(1);
        let profile = Profile::new(&function);
        let loops = profile.loops();
        irreducible_count += loops.loops().indices().filter(|&id| loops.headers(id).len() > 1).count();
        for block in function.blocks().indices().skip(1) {
            let edges = function.pred_edges(block).iter();
            let expected: f32 = edges.map(|&edge| profile.edge_frequency(&function, edge)).sum();
            let actual = profile.block_frequency(block);
            assert!((actual - expected).abs() <= 1e-4 * expected, "{block}: {actual}, not {expected}");
        }
        assert!((profile.block_frequency(function.blocks().last_idx()) - 1.0).abs() < 1e-3);
    }
    assert!(irreducible_count > 100, "only {irreducible_count} loops are irreducible");
}
