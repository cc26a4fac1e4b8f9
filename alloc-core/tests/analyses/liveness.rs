//! Live intervals, compared with iterative dataflow.

use alloc_core::intervals::{LiveIntervals, covers};
use alloc_core::{Function, Operand, Point, Profile, VReg};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::fixtures::{GPR, generate_function};

/// Whether `vreg` is live at each point, computed by iterating to a fixed point.
fn compute_liveness(function: &Function, vreg: VReg) -> Vec<bool> {
    let (mut live, mut previous) = (vec![false; function.end().index()], Vec::new());
    while live != previous {
        previous.clone_from(&live);
        for (id, block) in function.blocks().iter_enumerated().rev() {
            let mut is_live = function.succs(id).any(|succ| live[function.blocks()[succ].start().index()]);
            for inst in alloc_core::ids(block.insts.clone()).rev() {
                let iter_operands =
                    || function.operands(inst).iter().filter(|operand| operand.reg == vreg.into());
                let is_written = iter_operands().any(Operand::is_def);
                live[inst.late().index()] = is_live || is_written;
                is_live = is_live && !is_written || iter_operands().any(Operand::is_read);
                live[inst.early().index()] = is_live;
            }
        }
    }
    live
}

#[test]
fn intervals_cover_exactly_the_points_at_which_a_value_is_live() {
    let (mut rng, mut intervals) = (ChaCha8Rng::seed_from_u64(1), LiveIntervals::default());
    for _ in 0..60 {
        // Often more virtual registers than one batch of the liveness solver holds.
        let function = generate_function(&mut rng, 100, &[GPR]);
        intervals.compute(&function, &Profile::new(&function));
        for vreg in function.vreg_classes().indices() {
            let segments = intervals.segments(LiveIntervals::root(vreg));
            let covered: Vec<bool> =
                (0..function.end().index()).map(|point| covers(segments, Point::new(point))).collect();
            assert_eq!(covered, compute_liveness(&function, vreg), "{vreg}");
        }
    }
}
