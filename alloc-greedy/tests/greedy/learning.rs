//! Candidate sets, features, hooks, logs and weights.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use alloc_greedy::Policies;
use alloc_greedy::learning::*;
use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo, restrict_registers};

use super::*;

/// Two cold values fill the class `pair` before a hot one needs it.
const THREE_VALUES: &str = "
entry:
  %once:pair = load
  %twice:pair = load
  -> loop
loop:
  %hot:pair = load
  use %hot
  use %hot
  branch [terminator]
  -> loop 9, exit 1
exit:
  use %twice
  use %once, %twice
  ret [terminator]";

fn generate_functions() -> impl Iterator<Item = Function> {
    let full_target = workloads::target_file::load("x86_64", Path::new("")).unwrap();
    let spec = restrict_registers(&GeneratorTargetInfo::new(full_target).unwrap(), 4, 0);
    let target_info = GeneratorTargetInfo::new(Arc::new(alloc_core::Target::new(spec))).unwrap();
    let parameters = GeneratorParameters { size: 150, ..GeneratorParameters::default() };
    (0..15).map(move |seed| FAMILIES[0].generate(&target_info, &parameters, seed))
}

fn allocate_and_log(
    function: &Function,
    options: &str,
    replace: impl Fn(&mut Policies) + Send + Sync + 'static,
) -> (Outcome, Episode) {
    let (sender, episodes) = mpsc::channel();
    let kind = alloc_greedy::kind_with("logged", "", move |policies| {
        replace(policies);
        policies.log_decisions(sender.clone());
    });
    (Outcome::allocate(function, &mut *kind.build(options).unwrap()), episodes.try_recv().unwrap())
}

#[test]
fn logging_changes_no_decision_and_reports_the_cost() {
    let mut eviction_count = 0;
    for (function, preset) in generate_functions().zip(PRESETS.into_iter().cycle()) {
        let (outcome, episode) = allocate_and_log(&function, preset, |_| {});
        assert_eq!(outcome.allocation, allocate(&function, &format!("{preset},{UNPLANNED}")).allocation);
        assert_eq!((&episode.function, episode.cost), (&function.name, outcome.score.cost()));
        assert_eq!(episode.priority_features.len(), episode.priorities.len());
        for eviction in &episode.evictions {
            assert_eq!(
                eviction.features.iter().position(|row| row.is_builtin_choice == 1.0),
                eviction.choice
            );
            assert!(eviction.features.iter().all(|row| row.to_row().as_ref().iter().all(|x| x.is_finite())));
        }
        assert!(
            episode.priority_features.iter().all(|row| row.to_row().as_ref().iter().all(|x| x.is_finite()))
        );
        eviction_count += episode.evictions.len();
    }
    assert!(eviction_count > 100, "only {eviction_count} eviction decisions");
}

#[test]
fn a_decision_offers_every_register_with_its_victims_features() {
    let (_, episode) = allocate_and_log(&parse_function(THREE_VALUES), "preset=llvm,size-cost=0", |_| {});
    let decision = &episode.evictions[0];
    // In each of 10 iterations, the requester would cost a store and two reloads. The victims cost a store and
    // one or two reloads.
    let ratios = Vec::from_iter(decision.features.iter().map(|row| 10f64.powf(row.spill_cost_ratio.into())));
    assert_eq!(ratios.len(), 2);
    assert_near(ratios[0] * 90.01, 5.01);
    assert_near(ratios[1] * 90.01, 9.01);
    assert_eq!(decision.choice, Some(0));
    assert_eq!((decision.features[0].requester_is_local, decision.features[0].local_fraction), (1.0, 0.0));
}

#[test]
fn only_an_interval_that_is_live_across_a_call_crosses_it() {
    let body = "entry:\n%across:r = load\n%argument:r = load\n%result:r = call %argument [frame, mask c]\n\
                use %across, %result\nret [terminator]";
    let (_, episode) = allocate_and_log(&parse_function(body), "preset=llvm", |_| {});
    assert_eq!(Vec::from_iter(episode.priority_features.iter().map(|row| row.crosses_call)), [1.0, 0.0, 0.0]);
}

#[test]
fn the_selected_register_is_freed() {
    struct LastCandidate;
    impl EvictionSelector for LastCandidate {
        fn select_candidate(&self, decision: &EvictionDecision) -> Option<usize> {
            Some(decision.registers.len() - 1)
        }
    }
    let (outcome, _) = allocate_and_log(&parse_function(THREE_VALUES), "preset=llvm", |policies| {
        policies.eviction_selector = Some(Arc::new(LastCandidate));
    });
    let events = outcome.recorder.trace.unwrap().events;
    let eviction = events.iter().find(|event| event.decision == Decision::Evicted).unwrap();
    assert_eq!((eviction.vreg.index(), eviction.other.unwrap().index()), (1, 2));
}

#[test]
fn the_first_use_of_a_callee_saved_register_can_be_declined() {
    struct Decline;
    impl EvictionSelector for Decline {
        fn select_candidate(&self, _: &EvictionDecision) -> Option<usize> {
            None
        }
    }
    let function = parse_function("entry:\n%x:r = load\ncall [frame, mask c]\nuse %x\nret [terminator]");
    let (builtin, episode) = allocate_and_log(&function, "preset=llvm", |_| {});
    let [row] = episode.evictions[0].features[..] else { panic!("{episode:?}") };
    // A save and a restore cost the same as a store and a reload.
    assert!(row.is_first_use == 1.0 && row.save_cost_ratio.abs() < 1e-3, "{row:?}");
    assert_eq!((builtin.score.count.saves, builtin.score.count.reloads), (1, 0));

    let (declined, _) = allocate_and_log(&function, "preset=llvm", |policies| {
        policies.eviction_selector = Some(Arc::new(Decline))
    });
    assert_eq!((declined.score.count.saves, declined.score.count.reloads), (0, 1));
}

#[test]
fn arbitrary_answers_give_correct_allocations() {
    struct Arbitrary(Mutex<u32>);
    impl Arbitrary {
        fn draw_number(&self) -> u32 {
            let mut state = self.0.lock().unwrap();
            *state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            *state >> 8
        }
    }
    impl EvictionSelector for Arbitrary {
        fn select_candidate(&self, decision: &EvictionDecision) -> Option<usize> {
            (self.draw_number() as usize % (decision.features.len() + 1)).checked_sub(1)
        }
    }
    impl PriorityScorer for Arbitrary {
        fn score_intervals(&self, _: &[PriorityFeatures], priorities: &mut [u32]) {
            priorities.fill_with(|| self.draw_number());
        }
    }
    for (function, preset) in generate_functions().zip(PRESETS.into_iter().cycle()) {
        let (outcome, _) = allocate_and_log(&function, preset, |policies| {
            let policy = Arc::new(Arbitrary(Mutex::new(1)));
            policies.eviction_selector = Some(policy.clone());
            policies.priority_scorer = Some(policy);
        });
        assert_ne!(outcome.allocation, allocate(&function, preset).allocation);
    }
}

fn format_weights(features: &str, layers: &str) -> String {
    format!(r#"{{"version": 1, "eviction": {{"features": [{features}], "layers": [{layers}]}}}}"#)
}

#[test]
fn a_network_applies_a_relu_between_its_layers() {
    let layers =
        r#"{"weights": [[1, 2], [-1, 0]], "biases": [0.5, 0]}, {"weights": [[2, 100]], "biases": [-1]}"#;
    let weights = Weights::parse(&format_weights(r#""size_ratio", "is_hint""#, layers)).unwrap();
    let mut features = EvictionFeatures::default();
    (features.size_ratio, features.is_hint) = (3.0, 1.0);
    assert_eq!(weights.eviction.as_ref().unwrap().compute_score(&features), 10.0);
    assert_eq!(weights.list_parameters(), [1.0, 2.0, -1.0, 0.0, 0.5, 0.0, 2.0, 100.0, -1.0]);
}

#[test]
fn weights_evict_only_for_a_positive_score() {
    let function = parse_function(THREE_VALUES);
    for (bias, expected_choice) in [("1", Some(0)), ("-1", None)] {
        let weights =
            Weights::parse(&format_weights("", &format!(r#"{{"weights": [[]], "biases": [{bias}]}}"#)));
        let weights = weights.unwrap();
        let (_, episode) =
            allocate_and_log(&function, "preset=llvm", move |policies| policies.set_weights(&weights));
        assert_eq!(episode.evictions[0].choice, expected_choice);
    }
}

#[test]
fn malformed_weights_are_rejected_with_the_cause() {
    let layer = r#"{"weights": [[1]], "biases": [0]}"#;
    let cases = [
        (r#"{"version": 2, "other": 1}"#.to_owned(), "version 1, not 2"),
        (r#"{"version": 1, "evict": null}"#.to_owned(), "unknown field `evict`"),
        ("{}".to_owned(), "missing field `version`"),
        (format_weights(r#""is_hnt""#, layer), "unknown feature `is_hnt`; did you mean `is_hint`?"),
        (format_weights(r#""is_hint", "is_hint""#, layer), "`is_hint` is given twice"),
        (format_weights("", layer), "layer 0 has a row of 1 weights, but 0 inputs"),
        (format_weights(r#""is_hint""#, ""), "exactly one unit"),
        (
            format_weights(r#""is_hint""#, r#"{"weights": [[1]], "biases": []}"#),
            "1 rows of weights, but 0 biases",
        ),
        (format_weights(r#""is_hint""#, r#"{"weights": [[1e39]], "biases": [0]}"#), "not finite"),
    ];
    for (text, expected) in cases {
        let message = Weights::parse(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let error = alloc_greedy::kind().build("weights=missing.json").err().unwrap();
    assert!(error.to_string().starts_with("option `weights`: missing.json: "), "{error}");
}
