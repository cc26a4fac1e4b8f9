//! Interference and coalescing, compared with an enumeration of the occupied (point, unit) pairs.

use std::collections::BTreeSet;

use alloc_core::analysis::{InterferenceGraph, IntervalGroups};
use alloc_core::intervals::LiveIntervals;
use alloc_core::matrix::Footprint;
use alloc_core::{
    AllocError, Assignment, Function, IntervalId, PReg, Pipeline, Point, Recorder, RegSet, Target, Unit,
};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{ALL_CLASSES, GPR, PAIR, compute_intervals, generate_function, iter_points};

fn generate_functions(seed: u64) -> impl Iterator<Item = Function> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..150).map(move |_| generate_function(&mut rng, 10, &ALL_CLASSES))
}

fn iter_pairs(ids: &[IntervalId]) -> impl Iterator<Item = (IntervalId, IntervalId)> {
    ids.iter().flat_map(move |&a| ids.iter().map(move |&b| (a, b))).filter(|(a, b)| a != b)
}

/// The units that `id` would occupy at each point if it were assigned `reg`.
fn list_occupied_units(
    target: &Target,
    intervals: &LiveIntervals,
    id: IntervalId,
    reg: PReg,
) -> BTreeSet<(Point, Unit)> {
    let mut occupied = BTreeSet::new();
    for &(unit, unit_lanes) in &target.register(reg).units {
        if intervals.sub_ranges(id).len() == 0 {
            occupied.extend(iter_points(intervals.segments(id)).map(|point| (point, unit)));
        }
        for (_, segments) in intervals.sub_ranges(id).filter(|(lanes, _)| lanes.intersects(unit_lanes)) {
            occupied.extend(iter_points(segments).map(|point| (point, unit)));
        }
    }
    occupied
}

/// Calls `test` with an assignment for `function` in which no interval has a register yet.
fn inspect_assignment(function: &Function, test: impl FnOnce(&mut Assignment)) {
    let result = Pipeline::default().run(function, &mut Recorder::default(), |assignment| {
        test(assignment);
        Err(AllocError::Unsupported("the rewriter is not under test".into()))
    });
    assert!(result.is_err());
}

#[test]
fn pairwise_tests_and_graph_edges_match_brute_force() {
    let mut lane_disjoint_count = 0;
    for function in generate_functions(1) {
        let (target, intervals) = (function.target(), compute_intervals(&function));
        let nodes = Vec::from_iter(intervals.roots());
        let graph = InterferenceGraph::new(target, &intervals, &nodes);
        let get_regs = |id: IntervalId| target.order(intervals[id].class).regs();
        for (a, b) in iter_pairs(&nodes) {
            let overlaps = iter_points(intervals.segments(a))
                .any(|point| iter_points(intervals.segments(b)).any(|other| other == point));
            assert_eq!(intervals.overlaps(a, b), overlaps, "{a} {b}");
            let mut classes_alias = false;
            for &a_reg in get_regs(a) {
                let a_units = list_occupied_units(target, &intervals, a, a_reg);
                for &b_reg in get_regs(b) {
                    let expected = !a_units.is_disjoint(&list_occupied_units(target, &intervals, b, b_reg));
                    assert_eq!(intervals.interferes(target, (a, a_reg), (b, b_reg)), expected, "{a} {b}");
                    assert!(!expected || graph.has_edge(a, b), "{a} {b}");
                    classes_alias |= target.overlap(a_reg, b_reg);
                    lane_disjoint_count += usize::from(overlaps && target.overlap(a_reg, b_reg) && !expected);
                }
            }
            assert_eq!(graph.has_edge(a, b), overlaps && classes_alias, "{a} {b}");
        }
        assert!(nodes.iter().all(|&id| !graph.has_edge(id, id)));
    }
    assert!(lane_disjoint_count > 100, "only {lane_disjoint_count} cases depend on lanes");
}

#[test]
fn merging_and_removing_nodes_match_an_edge_set() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for function in generate_functions(2) {
        let intervals = compute_intervals(&function);
        let nodes = Vec::from_iter(intervals.roots());
        let mut graph = InterferenceGraph::new(function.target(), &intervals, &nodes);
        let mut edges = BTreeSet::from_iter(iter_pairs(&nodes).filter(|&(a, b)| graph.has_edge(a, b)));
        let pairs = Vec::from_iter(iter_pairs(&nodes));
        for &(destination, source) in pairs.sample(&mut rng, 4) {
            if rng.random() {
                graph.merge_nodes(destination, source);
                let rename = |id| if id == source { destination } else { id };
                edges = edges.iter().map(|&(a, b)| (rename(a), rename(b))).filter(|(a, b)| a != b).collect();
            } else {
                assert!(
                    graph
                        .remove_node(source)
                        .eq(edges.iter().filter(|edge| edge.0 == source).map(|edge| edge.1))
                );
                edges.retain(|&(a, b)| a != source && b != source);
            }
            for &id in &nodes {
                let expected = Vec::from_iter(edges.iter().filter(|edge| edge.0 == id).map(|edge| edge.1));
                assert_eq!(Vec::from_iter(graph.iter_neighbors(id)), expected);
                assert_eq!(graph.get_degree(id), expected.len());
            }
        }
    }
}

/// The registers that all `members` allow and can occupy together.
fn find_shared_regs(target: &Target, intervals: &LiveIntervals, members: &[IntervalId]) -> RegSet {
    let class = intervals[members[0]].class;
    let is_shared = |&index: &usize| {
        let list_units = |id| list_occupied_units(target, intervals, id, target.order(class).reg(index));
        members.iter().all(|&id| intervals[id].class == class && intervals[id].allowed.has(index))
            && iter_pairs(members).all(|(a, b)| list_units(a).is_disjoint(&list_units(b)))
    };
    target.order(class).all.iter().filter(is_shared).collect()
}

#[test]
fn groups_merge_exactly_when_their_members_can_share_a_register() {
    let (mut merged_count, mut refused_count) = (0, 0);
    for function in generate_functions(3) {
        let (target, intervals) = (function.target(), compute_intervals(&function));
        let mut groups = IntervalGroups::default();
        for (a, b) in iter_pairs(&Vec::from_iter(intervals.roots())) {
            let representative = groups.get_representative(a);
            if representative == groups.get_representative(b) {
                assert!(!groups.try_merge(target, &intervals, a, b));
                continue;
            }
            let members = Vec::from_iter(groups.iter_members(a).chain(groups.iter_members(b)));
            let expected = find_shared_regs(target, &intervals, &members);
            assert_eq!(groups.try_merge(target, &intervals, a, b), !expected.is_empty(), "{members:?}");
            if expected.is_empty() {
                assert!(groups.iter_members(a).chain(groups.iter_members(b)).eq(members));
                refused_count += 1;
            } else {
                assert!(members.iter().all(|&id| groups.get_representative(id) == representative));
                assert_eq!(Vec::from_iter(groups.iter_members(b)), members);
                assert_eq!(groups.get_allowed(&intervals, b), expected);
                merged_count += 1;
            }
        }
    }
    assert!(merged_count > 30 && refused_count > 30, "{merged_count} merged, {refused_count} refused");
}

#[test]
fn a_group_is_assigned_only_registers_that_are_free_for_all_members() {
    let mut coalesced_count = 0;
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for _ in 0..400 {
        let function = generate_function(&mut rng, 20, &[GPR, GPR, PAIR]);
        inspect_assignment(&function, |assignment| {
            let (target, nodes) = (function.target(), Vec::from_iter(assignment.intervals.roots()));
            let mut groups = IntervalGroups::default();
            for &id in &nodes {
                for (other, _) in assignment.intervals.iter_copy_related(id) {
                    coalesced_count += usize::from(groups.try_merge(target, assignment.intervals, id, other));
                }
            }
            let mut occupied = BTreeSet::new();
            for &id in nodes.iter().filter(|&&id| groups.get_representative(id) == id) {
                let (order, intervals) = (assignment.order(id), &*assignment.intervals);
                let list_units = |index| {
                    groups.iter_members(id).flat_map(move |member| {
                        list_occupied_units(target, intervals, member, order.reg(index))
                    })
                };
                let allowed = groups.get_allowed(intervals, id).iter();
                let expected: RegSet = allowed
                    .filter(|&index| list_units(index).all(|unit| !occupied.contains(&unit)))
                    .collect();
                assert_eq!(assignment.find_free_group_regs(&groups, id, &mut Footprint::default()), expected);
                let Some(index) = expected.last() else { continue };
                occupied.extend(list_units(index));

                assignment.assign_group(&groups, id, order.reg(index));
                assignment.unassign_group(&groups, id);
                assert_eq!(assignment.find_free_group_regs(&groups, id, &mut Footprint::default()), expected);
                assignment.assign_group(&groups, id, order.reg(index));
                assert!(
                    groups
                        .iter_members(id)
                        .all(|member| assignment.map.reg(member) == Some(order.reg(index)))
                );
            }
        });
    }
    assert!(coalesced_count > 10, "only {coalesced_count} copies were coalesced");
}
