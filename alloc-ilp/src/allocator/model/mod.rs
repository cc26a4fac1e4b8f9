//! Builds the spilling program of a function, value by value.
//!
//! A value has an *in register* variable at each reference, and one for each gap between references and
//! block boundaries. One variable per gap is enough: within a block, a value that does not keep its register
//! throughout a gap may as well leave it at once and return at the last moment. A *dirty* variable says that
//! the slot may be stale from a def or a block entry on, and implies a register. A load is charged where
//! *in register* rises, and a store where *dirty* falls. See `docs/ilp.md` for the whole program.
//!
//! Every solution can be lowered to code. Unlike the lower bound's, this model is therefore a restriction:
//! copy-related values share neither a register nor a slot, and a value occupies all of its lanes.

mod live_range;
mod moves;

use alloc_core::intervals::Segment;
use alloc_core::{BlockId, IndexVec, InstId, Point, VReg};
use smallvec::SmallVec;

use super::context::{Context, Site};
use super::frame::FrameRegion;
use super::program::{ONE, Program, Var, ZERO};
use super::values::Liveness;

/// Points at which `var` says whether a value is in a register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub segment: Segment,
    pub var: Var,
}

/// A value is stored at `site` if it is dirty before it and not after.
pub(super) struct StoreSite {
    pub site: Site,
    pub vreg: VReg,
    pub dirty: [Var; 2],
}

/// A value is loaded or rematerialized at `site` if it is in a register after it and not before.
struct LoadSite {
    site: Site,
    vreg: VReg,
    in_register: [Var; 2],
    liveness: Liveness,
    has_slot: Var,
}

/// The program, and what its variables mean.
pub(super) struct Model {
    pub program: Program,
    /// Sorted by point.
    pub pieces: IndexVec<VReg, Vec<Piece>>,
    pub stores: Vec<StoreSite>,
}

impl Model {
    /// Builds all but the rows of the program. `remat_weight` multiplies the costs and credits of remats.
    pub fn new(context: &Context, frame: &FrameRegion, remat_weight: f64) -> Self {
        let (function, values) = (context.analyses.function, &context.values);
        let model = Self {
            program: Program::new(context.registers.optional_saves.clone(), frame.save_cost),
            pieces: values.iter().map(|_| Vec::new()).collect(),
            stores: Vec::new(),
        };
        let mut builder = Builder {
            context,
            frame,
            remat_weight,
            model,
            loads: Vec::new(),
            is_kept: IndexVec::from_vec(vec![ONE; function.insts().len()]),
            foldable: IndexVec::from_vec(vec![SmallVec::new(); function.insts().len()]),
            block_ends: IndexVec::from_vec(vec![[State::ABSENT; 2]; function.blocks().len()]),
        };
        // A derived value comes before its inputs, whose uses depend on whether its def is kept.
        let mut order = Vec::from_iter(values.indices());
        order.sort_by_key(|&vreg| values[vreg].depth);
        order.into_iter().for_each(|vreg| builder.add_value(vreg));
        std::mem::take(&mut builder.loads).iter().for_each(|load| builder.add_load_clauses(load));
        builder.model
    }

    /// The *in register* variable of `vreg` at `point`.
    fn find_var(&self, vreg: VReg, point: Point) -> Var {
        let pieces = &self.pieces[vreg];
        let piece = pieces.get(pieces.partition_point(|piece| piece.segment.end <= point));
        piece.filter(|piece| piece.segment.start <= point).map_or(ZERO, |piece| piece.var)
    }
}

/// The variables of a value at one point.
#[derive(Clone, Copy)]
struct State {
    in_register: Var,
    dirty: Var,
}

impl State {
    const ABSENT: Self = Self { in_register: ZERO, dirty: ZERO };
}

struct Builder<'a> {
    context: &'a Context<'a>,
    frame: &'a FrameRegion,
    remat_weight: f64,
    model: Model,
    loads: Vec<LoadSite>,
    /// Whether each instruction is kept, which is a variable for the def of a derived value.
    is_kept: IndexVec<InstId, Var>,
    /// The *in register* variables of each instruction's foldable operands, of which at most one may be 0.
    foldable: IndexVec<InstId, SmallVec<Var, 2>>,
    /// The state of the current value at the entry and the exit of each block in which it is live.
    block_ends: IndexVec<BlockId, [State; 2]>,
}
