//! Hints, traces, and the policies that a user replaces.

use std::sync::Arc;

use alloc_core::min_cut::{FlowNetwork, Node};
use alloc_core::{Assignment, Domain, IndexVec, VReg, define_options};
use alloc_greedy::{
    Candidate, EvictionAdvisor, EvictionCost, PlacementProblem, Policies, PriorityAdvisor, Request,
    SpillPlacement, Victim,
};

use super::*;

fn allocate_with(body: &str, options: &str, replace: fn(&mut Policies)) -> Outcome {
    Outcome::allocate(
        &parse_function(body),
        &mut *alloc_greedy::kind_with("custom", "", replace).build(options).unwrap(),
    )
}

#[test]
fn a_chain_of_copies_is_coalesced() {
    let body = "entry:\n%a:r = load\n%b:r = copy %a\n%c:r = copy %b\n$a2 = copy %c\nret $a2 [terminator]";
    for preset in PRESETS {
        assert_eq!(allocate(&parse_function(body), preset).score.count.copies, 0);
    }
}

/// A long, cold value that takes the only register before a short, hot one needs it.
const COMPETING_VALUES: &str = "
entry:
  %cold:low = load
  -> loop
loop:
  %hot:low = load
  use %hot
  use %hot
  branch [terminator]
  -> loop 9, exit 1
exit:
  use %cold
  ret [terminator]";

#[test]
fn the_trace_names_the_victim_and_the_evictor() {
    let events = allocate(&parse_function(COMPETING_VALUES), "preset=llvm").recorder.trace.unwrap().events;
    let eviction = events.iter().find(|event| event.decision == Decision::Evicted).unwrap();
    assert_eq!((eviction.vreg, eviction.other), (VReg::new(0), Some(VReg::new(1))));
    assert!(eviction.reason.contains("weight"), "{}", eviction.reason);
}

#[test]
fn a_priority_advisor_sets_the_order() {
    struct SmallestFirst;
    impl PriorityAdvisor for SmallestFirst {
        fn priority(&self, assignment: &Assignment, candidate: Candidate) -> u32 {
            !assignment.intervals[candidate.id].size
        }
    }
    let outcome = allocate_with(COMPETING_VALUES, "preset=llvm", |policies| {
        policies.priority = Arc::new(SmallestFirst)
    });
    assert_eq!(outcome.recorder.trace.unwrap().events[0].vreg, VReg::new(1));
}

#[test]
fn an_advisor_that_forbids_all_evictions_still_gets_an_allocation() {
    struct NoEviction;
    impl EvictionAdvisor for NoEviction {
        fn add_victim(&self, _: &Request, _: EvictionCost, _: &Victim) -> Option<EvictionCost> {
            None
        }
    }
    let outcome =
        allocate_with(COMPETING_VALUES, "preset=llvm", |policies| policies.eviction = Arc::new(NoEviction));
    assert!(outcome.score.cost() > allocate(&parse_function(COMPETING_VALUES), "preset=llvm").score.cost());
}

#[test]
fn a_spill_placement_sets_the_region() {
    struct EmptyRegion;
    impl SpillPlacement for EmptyRegion {
        fn place(&self, _: &PlacementProblem, _: &mut FlowNetwork, _: &mut IndexVec<Node, bool>) {}
    }
    let outcome =
        allocate_with(RARE_CALL, KEEP_RELOADS, |policies| policies.placement = Arc::new(EmptyRegion));
    assert_near(outcome.score.weighted.reloads, 200.0);
}

#[test]
fn a_policy_receives_its_own_options() {
    define_options! {
        struct MaxVictimSize {
            /// Evict only intervals of at most this many points.
            max_size "max-victim-size": u32 = 0, Domain::Count { max: 1000 };
        }
    }
    impl EvictionAdvisor for MaxVictimSize {
        fn add_victim(&self, request: &Request, cost: EvictionCost, victim: &Victim) -> Option<EvictionCost> {
            (victim.size <= self.max_size && victim.weight < request.weight).then_some(cost)
        }
    }
    let extra_options = MaxVictimSize::default().describe_options();
    let kind = alloc_greedy::kind_with_options("custom", "", extra_options, |policies, options| {
        policies.eviction = Arc::new(MaxVictimSize::default().with_options(options));
    });
    let compute_cost = |options| {
        Outcome::allocate(&parse_function(COMPETING_VALUES), &mut *kind.build(options).unwrap()).score.cost()
    };
    assert!(compute_cost("preset=llvm,max-victim-size=1000") < compute_cost("preset=llvm"));
    assert!(kind.build("max-victim-size=1001").is_err());
    assert!(alloc_greedy::kind().build("max-victim-size=1").is_err());
}

#[test]
#[should_panic(expected = "declares the option `preset` twice")]
fn a_policy_option_may_not_shadow_a_built_in_one() {
    alloc_greedy::kind_with_options("custom", "", alloc_greedy::Config::options(), |_, _| {});
}
