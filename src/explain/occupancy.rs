//! What occupies each register at each program point of a finished allocation.

use alloc_core::matrix::LiveRegMatrix;
use alloc_core::{Function, IndexVec, PReg, Point, Trace, VReg, ids};
use hashbrown::HashMap;

/// Why a register is unavailable at a program point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// It overlaps the register of this value.
    Value(VReg),
    /// The call at that point clobbers it.
    Call,
    /// It overlaps a physical register that the function's instructions use.
    FixedRegister,
}

/// The obstacles in one register.
pub struct RegisterOccupancy {
    pub obstacles: IndexVec<Point, Option<Obstacle>>,
    /// The points that have an obstacle, in order.
    pub blocked_points: Vec<Point>,
}

/// Computes the occupancy of every register in `regs`.
pub fn compute_occupancy(
    function: &Function,
    trace: &Trace,
    regs: impl IntoIterator<Item = PReg>,
) -> HashMap<PReg, RegisterOccupancy> {
    let (target, mut matrix) = (function.target(), LiveRegMatrix::default());
    matrix.reset(function);
    let points = || ids(Point::new(0)..function.end());
    let compute_register = |reg| {
        let get_fixed = |point| (!matrix.is_free_at(target, reg, point)).then_some(Obstacle::FixedRegister);
        let mut obstacles: IndexVec<Point, _> = points().map(get_fixed).collect();
        for segment in trace.assigned_segments.iter().filter(|segment| target.overlap(segment.reg, reg)) {
            obstacles[segment.span.clone()].raw.fill(Some(Obstacle::Value(segment.vreg)));
        }
        for &call in matrix.call_insts() {
            // A call also writes its results and the link register.
            if obstacles[call.late()] == Some(Obstacle::FixedRegister)
                || function.insts()[call].call_mask.is_some_and(|mask| !target.preserves(mask, reg))
            {
                obstacles[call.late()] = Some(Obstacle::Call);
            }
        }
        let blocked_points = points().filter(|&point| obstacles[point].is_some()).collect();
        RegisterOccupancy { obstacles, blocked_points }
    };
    let mut occupancy = HashMap::new();
    for reg in regs {
        occupancy.entry(reg).or_insert_with(|| compute_register(reg));
    }
    occupancy
}
