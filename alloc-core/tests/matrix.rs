//! The live-register matrix against a naive model, and the invariants of the assignment API.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use alloc_core::intervals::{LiveIntervals, Segment, covers};
use alloc_core::matrix::Footprint;
use alloc_core::target::{CallMaskSpec, ClassSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{
    AllocError, Assignment, ClassId, Function, FunctionBuilder, Inst, InstId, IntervalId, LaneMask, MaskId,
    Operand, OperandFlags, PReg, Pipeline, Point, Recorder, SubRegIdx, Target, TargetSpec, Unit, VReg,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const UNIT_COUNT: usize = 4;
const SINGLE: ClassId = ClassId::from_raw_unchecked(0);
const PAIR: ClassId = ClassId::from_raw_unchecked(1);
/// The registers that calls preserve.
const PRESERVED: [usize; 3] = [2, 3, 5];

/// Registers 0 to 3 have one unit each. Registers 4 and 5 are the pairs (0, 1) and (2, 3).
fn build_target() -> Arc<Target> {
    let lanes = [LaneMask::single(0), LaneMask::single(1)];
    let singles = (0..UNIT_COUNT)
        .map(|unit| RegisterSpec { units: vec![(Unit::new(unit), LaneMask::ALL)], ..Default::default() });
    let pairs = [0, 2].map(|low| RegisterSpec {
        units: (0..2).map(|half| (Unit::new(low + half), lanes[half])).collect(),
        sub_registers: (0..2).map(|half| (SubRegIdx::new(half + 1), PReg::new(low + half))).collect(),
        ..Default::default()
    });
    let make_class = |regs: std::ops::Range<usize>, lanes, disjoint_parts| {
        let order: Vec<PReg> = regs.map(PReg::new).collect();
        ClassSpec { members: order.clone(), order, lanes, disjoint_parts, ..Default::default() }
    };
    Arc::new(Target::new(TargetSpec {
        registers: singles.chain(pairs).collect(),
        sub_reg_indices: [LaneMask::ALL, lanes[0], lanes[1]]
            .map(|lanes| SubRegIndexSpec { lanes, ..Default::default() })
            .into_iter()
            .collect(),
        classes: vec![make_class(0..4, lanes[0], false), make_class(4..6, lanes[0] | lanes[1], true)].into(),
        call_masks: vec![CallMaskSpec { preserved: PRESERVED.map(PReg::new).into(), ..Default::default() }]
            .into(),
        tracks_lanes: true,
        ..Default::default()
    }))
}

/// The state of every unit at every point, as (unit, point) pairs.
#[derive(Default)]
struct Model {
    fixed: BTreeSet<(Unit, Point)>,
    calls: Vec<Point>,
    assigned: std::collections::BTreeMap<(Unit, Point), IntervalId>,
}

/// A block of several matrix words, with its fixed interference and calls.
fn generate_function(rng: &mut ChaCha8Rng) -> (Function, Model) {
    let (mut builder, mut model) = (FunctionBuilder::new("f", build_target()), Model::default());
    let values: Vec<_> = (0..24)
        .map(|index| [SINGLE, SINGLE, PAIR][index % 3])
        .map(|class| (builder.add_vreg(class), class))
        .collect();
    builder.start_block();
    for step in 0..120 {
        match rng.random_range(0..20) {
            0 => model.calls.push(
                builder.add_inst(Inst { call_mask: Some(MaskId::new(0)), ..Inst::default() }, []).late(),
            ),
            1 => {
                let unit = rng.random_range(0..UNIT_COUNT);
                let [def, read] = [OperandFlags::DEF, OperandFlags::empty()]
                    .map(|flags| builder.add_inst(Inst::default(), [Operand::phys(PReg::new(unit), flags)]));
                model.fixed.extend([def.late(), read.early()].map(|point| (Unit::new(unit), point)));
            }
            choice => {
                // Each value is accessed in one part of the block, so that many can be assigned at once.
                let (vreg, class) = values[(step / 5 + rng.random_range(0..3)) % values.len()];
                let flags = if choice < 13 { OperandFlags::DEF } else { OperandFlags::empty() };
                let sub = SubRegIdx::new(if class == PAIR { rng.random_range(0..3) } else { 0 });
                builder.add_inst(Inst::default(), [Operand::virt(vreg, class, flags).with_sub(sub)]);
            }
        }
    }
    (builder.finish(), model)
}

/// Calls `test` with the assignment of `function`, and does not rewrite.
fn run_with_assignment(pipeline: &mut Pipeline, function: &Function, test: impl FnOnce(&mut Assignment)) {
    let result = pipeline.run(function, &mut Recorder::default(), |assignment| {
        test(assignment);
        Err(AllocError::Unsupported("the test has finished".into()))
    });
    assert!(result.is_err());
}

/// The (unit, point) pairs that the interval `id` would occupy in `reg`.
fn list_occupied(assignment: &Assignment, id: IntervalId, reg: PReg) -> Vec<(Unit, Point)> {
    let mut ranges: Vec<_> = assignment.intervals.sub_ranges(id).collect();
    if ranges.is_empty() {
        ranges.push((LaneMask::ALL, assignment.intervals.segments(id)));
    }
    let mut occupied = Vec::new();
    for &(unit, unit_lanes) in &assignment.analyses.target.register(reg).units {
        let segments =
            ranges.iter().filter(|(lanes, _)| lanes.intersects(unit_lanes)).flat_map(|range| range.1);
        occupied.extend(
            segments
                .flat_map(|segment| alloc_core::ids(segment.start..segment.end))
                .map(|point| (unit, point)),
        );
    }
    occupied
}

/// Checks every query about the interval `id` in the register at `index`. Returns whether the register is free.
fn check_interval_queries(assignment: &Assignment, model: &Model, id: IntervalId, index: usize) -> bool {
    let (target, matrix, reg) =
        (assignment.analyses.target, &*assignment.matrix, assignment.order(id).reg(index));
    let occupied = list_occupied(assignment, id, reg);
    let is_fixed = occupied.iter().any(|key| model.fixed.contains(key));
    let expected: BTreeSet<_> = occupied.iter().filter_map(|key| model.assigned.get(key).copied()).collect();
    let is_clobbered = !PRESERVED.contains(&reg.index())
        && model.calls.iter().any(|&call| covers(assignment.intervals.segments(id), call));

    let (mut footprint, mut actual) = (Footprint::default(), BTreeSet::new());
    footprint.load(assignment.intervals, id);
    let _ = matrix.visit_interference(target, &footprint, reg, |other| {
        actual.insert(other);
        ControlFlow::Continue(())
    });
    assert_eq!(actual, expected);
    assert_eq!(matrix.has_fixed_interference(target, &footprint, reg), is_fixed);
    assert_eq!(matrix.is_free(target, &footprint, reg), !is_fixed && expected.is_empty());
    assert_eq!(assignment.usable(&footprint).has(index), !is_clobbered);
    assert_eq!(assignment.find_fixed_interference(id).has(index), is_fixed || is_clobbered);
    assert_eq!(assignment.find_candidate_regs(id).has(index), !is_fixed && !is_clobbered);
    !is_fixed && expected.is_empty()
}

fn check_segment_queries(assignment: &Assignment, model: &Model, reg: PReg, segment: Segment) {
    let (target, matrix) = (assignment.analyses.target, &*assignment.matrix);
    let get_keys = |point| target.register(reg).units.iter().map(move |&(unit, _)| (unit, point));
    let is_fixed = |&point: &Point| get_keys(point).any(|key| model.fixed.contains(&key));
    let is_free = |point| !is_fixed(&point) && !get_keys(point).any(|key| model.assigned.contains_key(&key));
    let get_points = || alloc_core::ids(segment.start..segment.end);
    assert_eq!(matrix.find_first_fixed_point(target, reg, segment), get_points().find(is_fixed));
    assert_eq!(matrix.is_free_in(target, reg, segment), get_points().all(is_free));
    assert_eq!(matrix.is_free_at(target, reg, segment.start), is_free(segment.start));
}

#[test]
fn queries_match_a_naive_model_under_random_assignments() {
    let (mut pipeline, mut assign_count, mut sub_range_count) = (Pipeline::default(), 0, 0);
    for seed in 0..20 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (function, mut model) = generate_function(rng);
        run_with_assignment(&mut pipeline, &function, |assignment| {
            let roots: Vec<_> = assignment.intervals.roots().collect();
            for _ in 0..200 {
                let id = roots[rng.random_range(0..roots.len())];
                let index = rng.random_range(0..assignment.order(id).regs().len());
                let reg = assignment.order(id).reg(index);
                if assignment.unassign(id).is_some() {
                    model.assigned.retain(|_, owner| *owner != id);
                } else if check_interval_queries(assignment, &model, id, index) {
                    assignment.assign(id, reg);
                    model
                        .assigned
                        .extend(list_occupied(assignment, id, reg).into_iter().map(|key| (key, id)));
                    assign_count += 1;
                    sub_range_count += assignment.intervals.sub_ranges(id).len();
                }
                let start = rng.random_range(0..function.end().index());
                let end = rng.random_range(start..function.end().index()) + 1;
                check_segment_queries(
                    assignment,
                    &model,
                    reg,
                    Segment { start: Point::new(start), end: Point::new(end) },
                );
            }
        });
    }
    assert!(
        assign_count > 300 && sub_range_count > 20,
        "{assign_count} assignments, {sub_range_count} sub-ranges"
    );
}

#[test]
fn assigned_segments_occupy_exactly_their_points() {
    let (function, _) = generate_function(&mut ChaCha8Rng::seed_from_u64(0));
    let mut pipeline = Pipeline::default();
    for vreg in function.vreg_classes().indices() {
        run_with_assignment(&mut pipeline, &function, |assignment| {
            let (root, target) = (LiveIntervals::root(vreg), function.target());
            let (reg, segments) =
                (assignment.order(root).reg(0), assignment.intervals.segments(root).to_vec());
            let get_points = || alloc_core::ids(Point::new(0)..function.end());
            let is_free = |assignment: &Assignment, point| assignment.matrix.is_free_at(target, reg, point);
            let expected: Vec<_> =
                get_points().map(|point| is_free(assignment, point) && !covers(&segments, point)).collect();
            segments.iter().for_each(|&segment| assignment.assign_segment(vreg, segment, reg));
            assert_eq!(get_points().map(|point| is_free(assignment, point)).collect::<Vec<_>>(), expected);
        });
    }
}

const A: VReg = VReg::from_raw_unchecked(0);
const B: VReg = VReg::from_raw_unchecked(1);
const R0: PReg = PReg::from_raw_unchecked(0);
const R1: PReg = PReg::from_raw_unchecked(1);

/// Calls `test` for `i1: A = def; i2: B = def; i3: use A, B`, with the segment in which both are live.
fn run_with_two_values(test: impl FnOnce(&mut Assignment, Segment)) {
    let mut builder = FunctionBuilder::new("f", build_target());
    let values = [(); 2].map(|()| builder.add_vreg(SINGLE));
    builder.start_block();
    for vreg in values {
        builder.add_inst(Inst::default(), [Operand::virt(vreg, SINGLE, OperandFlags::DEF)]);
    }
    builder.add_inst(Inst::default(), values.map(|vreg| Operand::virt(vreg, SINGLE, OperandFlags::empty())));
    let segment = Segment { start: InstId::new(2).late(), end: InstId::new(3).late() };
    run_with_assignment(&mut Pipeline::default(), &builder.finish(), |assignment| test(assignment, segment));
}

#[test]
fn segments_and_reservations_occupy_a_register_and_preferences_do_not() {
    run_with_two_values(|assignment, segment| {
        let is_free = |assignment: &Assignment| {
            [R0, R1].map(|reg| assignment.matrix.is_free_in(assignment.analyses.target, reg, segment))
        };
        assignment.set_preferred_reg(A, Some(R1));
        assert_eq!(is_free(assignment), [true, true]);
        let root = LiveIntervals::root(A);
        assert_eq!((assignment.map.reg(root), assignment.map.hint_reg(root)), (None, Some(R1)));
        assignment.reserve_register(segment, R0);
        assignment.assign_segment(B, segment, R1);
        assert_eq!(is_free(assignment), [false, false]);
        // A reservation is advisory, and an assignment takes precedence over a preference.
        assignment.assign(root, R0);
        assert_eq!(assignment.map.hint_reg(root), Some(R0));
    });
}

#[test]
#[should_panic(expected = "already assigned")]
fn an_interval_cannot_be_assigned_twice() {
    run_with_two_values(|assignment, _| {
        [R0, R1].into_iter().for_each(|reg| assignment.assign(LiveIntervals::root(A), reg))
    });
}

#[cfg(debug_assertions)]
mod debug_assertions {
    use super::*;

    #[test]
    #[should_panic(expected = "overlaps an assigned register")]
    fn a_segment_cannot_overlap_an_interval() {
        run_with_two_values(|assignment, segment| {
            assignment.assign(LiveIntervals::root(A), R0);
            assignment.assign_segment(B, segment, R0);
        });
    }

    #[test]
    #[should_panic(expected = "overlaps an assigned register")]
    fn an_interval_cannot_overlap_a_segment() {
        run_with_two_values(|assignment, segment| {
            assignment.assign_segment(B, segment, R0);
            assignment.assign(LiveIntervals::root(A), R0);
        });
    }

    #[test]
    #[should_panic(expected = "not live throughout")]
    fn a_segment_must_be_live() {
        run_with_two_values(|assignment, segment| {
            assignment.assign_segment(B, Segment { start: segment.start - 1, ..segment }, R0)
        });
    }

    #[test]
    #[should_panic(expected = "not in the allocation order")]
    fn a_register_must_be_in_the_allocation_order() {
        run_with_two_values(|assignment, segment| assignment.assign_segment(B, segment, PReg::new(4)));
    }
}
