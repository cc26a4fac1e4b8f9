//! Interval splitting: the split products partition the segments, uses and affinities of their parent.

use std::collections::BTreeSet;

use alloc_core::intervals::{CopyRelatedOperand, LiveIntervals, Segment, SplitPlan, covers};
use alloc_core::{Analyses, IntervalId, Point, Profile, ids};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{ALL_CLASSES, compute_intervals, generate_function, iter_points};

const PRODUCT_COUNT: usize = 4;

/// A random plan, and the index of the product that it gives each point below `end`.
fn generate_plan(rng: &mut ChaCha8Rng, end: Point) -> (SplitPlan, Vec<usize>) {
    let mut plan = SplitPlan::default();
    let added = Vec::from_iter((1..PRODUCT_COUNT).map(|_| plan.add_product()));
    let mut product_indices = Vec::new();
    while product_indices.len() < end.index() {
        // Even lengths keep the boundaries between instructions.
        let (start, length) = (Point::new(product_indices.len()), 2 * rng.random_range(0..6));
        let index = rng.random_range(0..PRODUCT_COUNT);
        // The complement gets both the points that are added to it and those that are never added.
        if index > 0 || rng.random() {
            let product = if index > 0 { added[index - 1] } else { SplitPlan::COMPLEMENT };
            plan.add_segment(Segment { start, end: start + length }, product);
        }
        product_indices.resize(start.index() + length, index);
    }
    (plan, product_indices)
}

/// The pairs of consecutive points, within a block or across an edge, at which the value of `parent` flows
/// from one product to another.
fn list_split_copies(
    analyses: Analyses,
    parent: &[Segment],
    product_indices: &[usize],
) -> BTreeSet<(Point, Point)> {
    let blocks = analyses.function.blocks();
    let in_blocks = blocks
        .iter()
        .flat_map(|block| ids(block.insts.clone()).skip(1))
        .map(|inst| (inst.early() - 1, inst.early()));
    let on_edges =
        analyses.function.edges().iter().map(|edge| (blocks[edge.from].end() - 1, blocks[edge.to].start()));
    in_blocks
        .chain(on_edges)
        .filter(|&(from, to)| covers(parent, from) && covers(parent, to))
        .filter(|(from, to)| product_indices[from.index()] != product_indices[to.index()])
        .collect()
}

/// Splits `parent` at random, checks the products, and returns them.
fn check_split(
    rng: &mut ChaCha8Rng,
    analyses: Analyses,
    intervals: &mut LiveIntervals,
    parent: IntervalId,
) -> Vec<IntervalId> {
    let (plan, product_indices) = generate_plan(rng, analyses.function.end());
    let adds_affinities = rng.random();
    let products = Vec::from_iter(ids(intervals.split(analyses, parent, &plan, adds_affinities)));
    assert_eq!(products.len(), PRODUCT_COUNT);
    let get_product = |point: Point| products[product_indices[point.index()]];
    let split_copies = list_split_copies(analyses, intervals.segments(parent), &product_indices);

    for &product in &products {
        let is_owned = |&point: &Point| get_product(point) == product;
        let expected_points = Vec::from_iter(iter_points(intervals.segments(parent)).filter(is_owned));
        assert_eq!(Vec::from_iter(iter_points(intervals.segments(product))), expected_points);
        assert_eq!(intervals[product].size as usize, expected_points.len());
        assert_eq!(intervals[product].vreg, intervals[parent].vreg);
        assert!(intervals[product].allowed.covers(intervals[parent].allowed));

        let list_uses = |id| intervals.uses(id).iter().map(|site| (site.inst, site.flags));
        assert!(list_uses(product).eq(list_uses(parent).filter(|(inst, _)| is_owned(&inst.early()))));

        // A product inherits the affinities at its points, and gets one for each end of a split copy.
        let list_affinity_points = |id| intervals.affinities(id).iter().map(|affinity| affinity.point);
        let added = split_copies.iter().filter(|_| adds_affinities).flat_map(|&(from, to)| [from, to]);
        let mut expected = Vec::from_iter(list_affinity_points(parent).chain(added).filter(is_owned));
        expected.sort_unstable();
        assert_eq!(Vec::from_iter(list_affinity_points(product)), expected);

        for affinity in intervals.affinities(product) {
            let CopyRelatedOperand::Virtual { vreg, end, .. } = affinity.copy_related else { continue };
            let other = intervals.interval_at(end);
            assert_eq!(intervals[other].vreg, vreg);
            let refers_back = intervals.affinities(other).iter().any(|reverse| {
                matches!(reverse.copy_related, CopyRelatedOperand::Virtual { end, .. } if intervals.interval_at(end) == product)
                    && reverse.cost == affinity.cost
            });
            assert!(refers_back, "{other} has no affinity with {product}");
        }
    }
    products
}

#[test]
fn products_partition_the_segments_uses_and_affinities_of_their_parent() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..150 {
        let function = generate_function(&mut rng, 12, &ALL_CLASSES);
        let (profile, mut intervals) = (Profile::new(&function), compute_intervals(&function));
        let analyses = Analyses::new(&function, &profile);
        for root in Vec::from_iter(intervals.roots()) {
            let segments = intervals.segments(root).to_vec();
            for product in check_split(&mut rng, analyses, &mut intervals, root) {
                check_split(&mut rng, analyses, &mut intervals, product);
            }
            assert_eq!(intervals.segments(root), segments);
        }
    }
}
