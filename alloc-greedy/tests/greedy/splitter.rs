//! Splitters that a user writes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use alloc_core::{InstId, Target};
use alloc_greedy::{SplitEditor, Splitter};
use workloads::generate::{Family, GeneratorParameters, GeneratorTargetInfo, generate_register_file};

use super::*;

fn allocate_with_splitter(function: &Function, options: &str, splitter: Arc<dyn Splitter>) -> Outcome {
    let kind = alloc_greedy::kind_with("custom", "", move |policies| policies.splitter = splitter.clone());
    Outcome::allocate(function, &mut *kind.build(options).unwrap())
}

#[test]
fn an_interval_is_spilled_if_the_splitter_makes_no_decision() {
    struct NoSplit;
    impl Splitter for NoSplit {
        fn split(&self, _: &mut SplitEditor) {}
    }
    let outcome = allocate_with_splitter(&parse_function(RARE_CALL), KEEP_RELOADS, Arc::new(NoSplit));
    assert_near(outcome.score.weighted.reloads, 200.0);
}

#[test]
fn a_splitter_chooses_the_regions() {
    /// Isolates the loop of `RARE_CALL`, without the block that has the call.
    struct AroundCall;
    impl Splitter for AroundCall {
        fn split(&self, editor: &mut SplitEditor) {
            let blocks = &editor.assignment().analyses.function.blocks().raw;
            let region = [blocks[3].insts.clone(), blocks[0].insts.start..blocks[1].insts.end];
            assert!(editor.try_isolate_regions([region]));
            assert!(!editor.try_block_split(), "the editor accepted a second decision");
        }
    }
    for preset in PRESETS {
        let options = format!("{preset},{KEEP_RELOADS}");
        let outcome = allocate_with_splitter(&parse_function(RARE_CALL), &options, Arc::new(AroundCall));
        assert_eq!(outcome.count(Decision::RegionSplit), 1, "{preset}");
        assert_near(outcome.score.weighted.reloads, 1.0);
    }
}

#[test]
fn a_splitter_that_makes_no_progress_is_stopped_at_the_maximum_depth() {
    #[derive(Default)]
    struct WholeInterval {
        max_depth: AtomicU8,
    }
    impl Splitter for WholeInterval {
        fn split(&self, editor: &mut SplitEditor) {
            self.max_depth.fetch_max(editor.split_depth(), Ordering::Relaxed);
            editor.try_isolate_regions([[InstId::new(0)..InstId::new(1_000_000)]]);
        }
    }
    let splitter = Arc::new(WholeInterval::default());
    let outcome = allocate_with_splitter(&parse_function(RARE_CALL), KEEP_RELOADS, splitter.clone());
    assert_eq!((splitter.max_depth.load(Ordering::Relaxed), outcome.count(Decision::Spilled)), (11, 1));
}

/// Calls the editor's methods in a pseudo-random order, with overlapping, reversed and out-of-range regions.
struct RandomSplitter;

impl Splitter for RandomSplitter {
    fn split(&self, editor: &mut SplitEditor) {
        let span = editor.assignment().intervals.span(editor.interval());
        let mut state = u64::from(editor.interval().raw());
        let mut draw_below = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % bound
        };
        for _ in 0..3 {
            match draw_below(10) {
                0 => editor.try_pooled_split(),
                1 => editor.try_region_split(),
                2 => editor.try_block_split(),
                3 => editor.try_local_split(),
                4 => editor.try_instruction_split(),
                _ => {
                    let mut draw_inst = || span.start.inst() + draw_below(span.size() as usize / 2 + 3);
                    let regions: [[Range<InstId>; 2]; 3] =
                        std::array::from_fn(|_| std::array::from_fn(|_| draw_inst()..draw_inst()));
                    editor.try_isolate_regions(regions)
                }
            };
        }
    }
}

/// Generates a random function for a random register file.
fn generate_function(seed: u64) -> Function {
    let target_info = GeneratorTargetInfo::new(Arc::new(Target::new(generate_register_file(seed)))).unwrap();
    let mut parameters = GeneratorParameters::default();
    parameters.set("size", "150").unwrap();
    Family::find("random").unwrap().generate(&target_info, &parameters, seed)
}

#[test]
fn arbitrary_splits_of_generated_functions_pass_the_checker() {
    let mut split_count = 0;
    for seed in 0..60 {
        let function = generate_function(seed);
        for preset in PRESETS {
            split_count += allocate_with_splitter(&function, preset, Arc::new(RandomSplitter))
                .count(Decision::RegionSplit);
        }
    }
    assert!(split_count > 500, "only {split_count} region splits were exercised");
}
