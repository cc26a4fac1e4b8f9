//! Sequentialized parallel copies, run on a simulated register file.

use std::collections::HashMap;
use std::ops::Range;

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::target::{ClassSpec, RegisterSpec, TargetSpec, Unit};

const UNIT_COUNT: usize = 12;
const MAX_WIDTH: usize = 3;
/// Single-unit registers that have no direct copy, and go through the class of width 1.
const CROSS_COPY_CLASS: ClassId = ClassId::from_raw_unchecked(MAX_WIDTH as _);
/// The units of `CROSS_COPY_CLASS`.
const CROSS_COPY_UNITS: Range<usize> = UNIT_COUNT..UNIT_COUNT + 4;

/// A register file with a tuple of every width up to `MAX_WIDTH` at every offset, and a class per width.
struct RegisterFile {
    target: Target,
    units: Vec<Range<usize>>,
}

impl RegisterFile {
    fn new() -> Self {
        let (mut spec, mut units) = (TargetSpec::default(), Vec::new());
        let tuple_classes = (1..=MAX_WIDTH).map(|width| (width, 0..UNIT_COUNT + 1 - width, None));
        for (width, offsets, cross_copy) in
            tuple_classes.chain([(1, CROSS_COPY_UNITS, Some(ClassId::new(0)))])
        {
            let add_register = |offset| {
                units.push(offset..offset + width);
                let units = (offset..offset + width).map(|unit| (Unit::new(unit), LaneMask::ALL)).collect();
                spec.registers.push(RegisterSpec { units, ..RegisterSpec::default() })
            };
            let members: Vec<PReg> = offsets.map(add_register).collect();
            spec.classes.push(ClassSpec {
                order: members.clone(),
                members,
                cross_copy,
                ..ClassSpec::default()
            });
        }
        Self { target: Target::new(spec), units }
    }

    fn get_units(&self, reg: PReg) -> Range<usize> {
        self.units[reg.index()].clone()
    }

    /// The register that consists of exactly `units`.
    fn find_reg(&self, units: Range<usize>) -> PReg {
        PReg::new(self.units.iter().position(|other| *other == units).unwrap())
    }

    fn find_class(&self, reg: PReg) -> ClassId {
        self.target.spec().classes.position(|class| class.members.contains(&reg)).unwrap()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct InstCounts {
    copies: usize,
    spills: usize,
    reloads: usize,
}

/// Executes each instruction as it is emitted. A unit's content is the index of the unit that held it first.
struct Simulator<'a> {
    file: &'a RegisterFile,
    copies: &'a [RegCopy],
    scratch_units: &'a [usize],
    contents: Vec<usize>,
    slots: HashMap<SlotId, Vec<usize>>,
    counts: InstCounts,
}

impl CopyEmitter for Simulator<'_> {
    fn get_class(&self, vreg: VReg) -> ClassId {
        self.file.find_class(self.copies.iter().find(|copy| copy.vreg == vreg).unwrap().from)
    }

    fn find_scratch(&self, class: ClassId, filter: impl Fn(PReg) -> bool) -> Option<PReg> {
        let is_free = |reg| self.file.get_units(reg).all(|unit| self.scratch_units.contains(&unit));
        self.file.target.class(class).members.iter().copied().find(|&reg| is_free(reg) && filter(reg))
    }

    fn get_live_lanes(&self, _: VReg) -> LaneMask {
        LaneMask::ALL
    }

    fn get_slot(&mut self, vreg: VReg) -> SlotId {
        SlotId::new(vreg.index())
    }

    fn push_edit(&mut self, _: VReg, kind: EditKind) {
        match kind {
            EditKind::Copy { from, to, .. } => {
                let has_direct_copy =
                    [from, to].iter().any(|&reg| self.file.find_class(reg) != CROSS_COPY_CLASS);
                assert!(has_direct_copy, "no instruction copies {from} to {to}");
                let (from, to) = (self.file.get_units(from), self.file.get_units(to));
                assert_eq!(from.len(), to.len());
                self.contents.copy_within(from, to.start);
                self.counts.copies += 1;
            }
            EditKind::Spill { from, to } => {
                self.slots.insert(to, self.contents[self.file.get_units(from)].to_vec());
                self.counts.spills += 1;
            }
            EditKind::Reload { from, to } => {
                self.contents[self.file.get_units(to)].copy_from_slice(&self.slots[&from]);
                self.counts.reloads += 1;
            }
            EditKind::Remat { .. } => panic!("a parallel copy emitted {kind:?}"),
        }
    }
}

/// Runs the parallel copy of the (source, destination) `pairs`. Asserts that each destination receives its
/// source's initial content, and that no other unit changes, except `scratch_units`.
fn simulate_copy(
    file: &RegisterFile,
    pairs: &[(Range<usize>, Range<usize>)],
    scratch_units: &[usize],
) -> InstCounts {
    let copies: Vec<RegCopy> = (pairs.iter().cloned().enumerate())
        .map(|(index, (from, to))| RegCopy {
            vreg: VReg::new(index),
            from: file.find_reg(from),
            to: file.find_reg(to),
        })
        .filter(|copy| copy.from != copy.to)
        .collect();
    let mut expected: Vec<usize> = (0..CROSS_COPY_UNITS.end).collect();
    let mut simulator = Simulator {
        file,
        copies: &copies,
        scratch_units,
        contents: expected.clone(),
        slots: HashMap::new(),
        counts: InstCounts::default(),
    };
    let mut parallel_copy = ParallelCopy::default();
    copies.iter().for_each(|&copy| parallel_copy.add_copy(copy));
    parallel_copy.emit_copies(&file.target, &mut simulator);

    for (from, to) in pairs.iter().cloned() {
        to.zip(from).for_each(|(to, from)| expected[to] = from);
    }
    scratch_units.iter().for_each(|&unit| expected[unit] = simulator.contents[unit]);
    assert_eq!(simulator.contents, expected, "copies {pairs:?}, scratch units {scratch_units:?}");
    assert!(parallel_copy.pending.is_empty() && parallel_copy.spilled.is_empty());
    simulator.counts
}

fn build_unit_pairs(pairs: impl IntoIterator<Item = (usize, usize)>) -> Vec<(Range<usize>, Range<usize>)> {
    pairs.into_iter().map(|(from, to)| (from..from + 1, to..to + 1)).collect()
}

/// Places tuples of the given `widths` at random disjoint offsets.
fn generate_layout(rng: &mut ChaCha8Rng, widths: &[usize]) -> Vec<Range<usize>> {
    let padding = vec![None; UNIT_COUNT - widths.iter().sum::<usize>()];
    let mut order: Vec<Option<usize>> = (0..widths.len()).map(Some).chain(padding).collect();
    order.shuffle(rng);
    let (mut layout, mut offset) = (vec![0..0; widths.len()], 0);
    for entry in order {
        let width = entry.map_or(1, |index| widths[index]);
        if let Some(index) = entry {
            layout[index] = offset..offset + width;
        }
        offset += width;
    }
    layout
}

#[test]
fn chain_needs_one_copy_per_value() {
    let pairs = build_unit_pairs((0..5).map(|unit| (unit, unit + 1)));
    assert_eq!(
        simulate_copy(&RegisterFile::new(), &pairs, &[]),
        InstCounts { copies: 5, spills: 0, reloads: 0 }
    );
}

#[test]
fn permutation_costs_one_extra_copy_or_one_spill_per_cycle() {
    let (file, mut rng) = (RegisterFile::new(), ChaCha8Rng::seed_from_u64(1));
    for _ in 0..500 {
        let mut permutation: Vec<usize> = (0..rng.random_range(2..UNIT_COUNT)).collect();
        permutation.shuffle(&mut rng);
        let moved_units = || (0..permutation.len()).filter(|&unit| permutation[unit] != unit);
        let is_cycle_minimum = |&first: &usize| {
            let cycle = std::iter::successors(Some(first), |&unit| Some(permutation[unit]));
            cycle.take(permutation.len()).all(|unit| unit >= first)
        };
        let (move_count, cycle_count) =
            (moved_units().count(), moved_units().filter(is_cycle_minimum).count());
        let mut pairs = build_unit_pairs(permutation.iter().copied().enumerate());
        pairs.shuffle(&mut rng);

        let expected = InstCounts { copies: move_count + cycle_count, spills: 0, reloads: 0 };
        assert_eq!(simulate_copy(&file, &pairs, &[UNIT_COUNT - 1]), expected, "{permutation:?}");
        let expected =
            InstCounts { copies: move_count - cycle_count, spills: cycle_count, reloads: cycle_count };
        assert_eq!(simulate_copy(&file, &pairs, &[]), expected, "{permutation:?}");
    }
}

#[test]
fn overlapping_tuples_arrive_with_and_without_scratch_registers() {
    let (file, mut rng) = (RegisterFile::new(), ChaCha8Rng::seed_from_u64(2));
    let (mut spill_count, mut avoided_spill_count) = (0, 0);
    for _ in 0..2000 {
        let mut widths: Vec<usize> =
            (0..rng.random_range(2..8)).map(|_| rng.random_range(1..=MAX_WIDTH)).collect();
        while widths.iter().sum::<usize>() > UNIT_COUNT {
            widths.pop();
        }
        let (sources, destinations) =
            (generate_layout(&mut rng, &widths), generate_layout(&mut rng, &widths));
        let free_units: Vec<usize> = (0..UNIT_COUNT)
            .filter(|unit| !sources.iter().chain(&destinations).any(|reg| reg.contains(unit)))
            .collect();
        let pairs: Vec<_> = sources.into_iter().zip(destinations).collect();

        let spills = simulate_copy(&file, &pairs, &[]).spills;
        spill_count += spills;
        avoided_spill_count += spills - simulate_copy(&file, &pairs, &free_units).spills;
    }
    assert!(
        0 < avoided_spill_count && avoided_spill_count < spill_count,
        "{avoided_spill_count} of {spill_count}"
    );
}

#[test]
fn tuple_that_overlaps_only_itself_is_one_copy() {
    let counts = simulate_copy(&RegisterFile::new(), &[(0..3, 1..4)], &[]);
    assert_eq!(counts, InstCounts { copies: 1, spills: 0, reloads: 0 });
}

#[test]
fn class_without_direct_copy_uses_its_cross_copy_class_or_its_slot() {
    let (file, first) = (RegisterFile::new(), CROSS_COPY_UNITS.start);
    let single = build_unit_pairs([(first, first + 1)]);
    assert_eq!(simulate_copy(&file, &single, &[0]), InstCounts { copies: 2, spills: 0, reloads: 0 });
    assert_eq!(simulate_copy(&file, &single, &[]), InstCounts { copies: 0, spills: 1, reloads: 1 });
    let swap = build_unit_pairs([(first, first + 1), (first + 1, first)]);
    assert_eq!(simulate_copy(&file, &swap, &[0]), InstCounts { copies: 2, spills: 1, reloads: 1 });
}
