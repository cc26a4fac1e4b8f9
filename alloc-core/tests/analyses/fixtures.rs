//! A small target with register pairs, and random functions for it.

use std::sync::Arc;

use alloc_core::intervals::{LiveIntervals, Segment};
use alloc_core::target::{ClassSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{
    BlockId, ClassId, Function, FunctionBuilder, Inst, InstFlags, InstKind, LaneMask, Operand, OperandFlags,
    PReg, Point, Profile, SubRegIdx, Target, TargetSpec, Unit,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, seq::IndexedRandom};

/// `r0` to `r3`.
pub const GPR: ClassId = ClassId::from_raw_unchecked(0);
/// `r0` and `r1`: a subclass of `GPR`.
pub const LOW_GPR: ClassId = ClassId::from_raw_unchecked(1);
/// `r2` and `r3`: a subclass of `GPR`.
pub const HIGH_GPR: ClassId = ClassId::from_raw_unchecked(2);
/// `r0_r1`, `r1_r2` and `r2_r3`, whose two lanes are tracked separately.
pub const PAIR: ClassId = ClassId::from_raw_unchecked(3);
/// `f0` and `f1`, which alias no register of another class.
pub const FPR: ClassId = ClassId::from_raw_unchecked(4);
pub const ALL_CLASSES: [ClassId; 5] = [GPR, LOW_GPR, HIGH_GPR, PAIR, FPR];

pub fn create_builder() -> FunctionBuilder {
    let single = |unit| RegisterSpec { units: vec![(Unit::new(unit), LaneMask::ALL)], ..Default::default() };
    let pair = |low| RegisterSpec {
        units: (0..2).map(|lane| (Unit::new(low + lane), LaneMask::single(lane))).collect(),
        sub_registers: (0..2).map(|lane| (SubRegIdx::new(1 + lane), PReg::new(low + lane))).collect(),
        ..Default::default()
    };
    let class = |regs: std::ops::Range<usize>| {
        let order = Vec::from_iter(regs.map(PReg::new));
        ClassSpec { members: order.clone(), order, lanes: LaneMask(1), ..Default::default() }
    };
    let classes = [
        class(0..4),
        ClassSpec { widest: Some(GPR), ..class(0..2) },
        ClassSpec { widest: Some(GPR), ..class(2..4) },
        ClassSpec { lanes: LaneMask(3), disjoint_parts: true, ..class(6..9) },
        class(4..6),
    ];
    let indices = [LaneMask::ALL, LaneMask(1), LaneMask(2)]
        .map(|lanes| SubRegIndexSpec { lanes, ..Default::default() });
    let spec = TargetSpec {
        registers: (0..6).map(single).chain((0..3).map(pair)).collect(),
        sub_reg_indices: indices.into_iter().collect(),
        classes: classes.into_iter().collect(),
        tracks_lanes: true,
        ..Default::default()
    };
    FunctionBuilder::new("random", Arc::new(Target::new(spec)))
}

/// Adds a terminator, and an edge for each (block index, weight) of `succs`.
pub fn end_block(builder: &mut FunctionBuilder, succs: impl IntoIterator<Item = (usize, f32)>) {
    builder.add_inst(Inst { flags: InstFlags::TERMINATOR, ..Inst::default() }, []);
    succs.into_iter().for_each(|(to, weight)| builder.add_edge(BlockId::new(to), weight, true));
}

/// A function with fewer than `max_size` blocks and virtual registers, whose CFG may be irreducible. A
/// quarter of its instructions are copies.
pub fn generate_function(rng: &mut ChaCha8Rng, max_size: usize, classes: &[ClassId]) -> Function {
    let mut builder = create_builder();
    let (block_count, vreg_count) = (rng.random_range(2..max_size), rng.random_range(1..max_size));
    let vregs = Vec::from_iter((0..vreg_count).map(|_| {
        let class = *classes.choose(rng).unwrap();
        (builder.add_vreg(class), class)
    }));
    let generate_operand = |rng: &mut ChaCha8Rng, mut flags: OperandFlags| {
        let &(vreg, class) = vregs.choose(rng).unwrap();
        let sub = SubRegIdx::new(if class == PAIR { rng.random_range(0..3) } else { 0 });
        flags.set(OperandFlags::UNDEF, flags == OperandFlags::DEF && sub != SubRegIdx::WHOLE && rng.random());
        Operand::virt(vreg, class, flags).with_sub(sub)
    };
    for _ in 0..block_count {
        builder.start_block();
        for _ in 0..rng.random_range(0..5) {
            let operands = [OperandFlags::DEF, OperandFlags::empty(), OperandFlags::empty()]
                .map(|flags| generate_operand(rng, flags));
            let (kind, count) =
                if rng.random_ratio(1, 4) { (InstKind::Copy, 2) } else { (InstKind::Plain, 3) };
            builder.add_inst(Inst { kind, ..Inst::default() }, operands.into_iter().take(count));
        }
        let mut succs = Vec::from_iter((0..rng.random_range(0..3)).map(|_| rng.random_range(1..block_count)));
        succs.dedup();
        end_block(&mut builder, succs.into_iter().map(|to| (to, 1.0)));
    }
    builder.finish()
}

pub fn compute_intervals(function: &Function) -> LiveIntervals {
    let mut intervals = LiveIntervals::default();
    intervals.compute(function, &Profile::new(function));
    intervals
}

pub fn iter_points(segments: &[Segment]) -> impl Iterator<Item = Point> {
    segments.iter().flat_map(|segment| alloc_core::ids(segment.start..segment.end))
}
