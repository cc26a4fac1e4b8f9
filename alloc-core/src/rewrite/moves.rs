//! Moves before sequencing: copies, spills, reloads and rematerializations, grouped into parallel moves.

use crate::ir::{EdgeId, EdgeSite, Function, InsertPoint, InstId, MAX_FUNCTION_SIZE, Point, VReg};
use crate::target::PReg;

/// Orders the parallel moves that share an insert point. In an empty block, all three follow the label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum MoveStage {
    /// Code for the incoming edge, or reloads at a join.
    Entry,
    /// Code between two instructions of the block.
    Body,
    /// Code for an outgoing edge.
    Exit,
}

/// The position of one parallel move: all moves at one `MovePoint` take effect simultaneously.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MovePoint {
    pub insert_point: InsertPoint,
    stage: MoveStage,
    /// The program point at which the sources are in their registers.
    pub before: Point,
    /// The program point at which the destinations are in theirs.
    pub after: Point,
}

impl MovePoint {
    /// Between `inst` and the next instruction.
    #[inline]
    pub fn after_inst(inst: InstId) -> Self {
        Self {
            insert_point: InsertPoint::After(inst),
            stage: MoveStage::Body,
            before: inst.late(),
            after: inst.late() + 1,
        }
    }

    /// At the top of the block that starts with `label`, for all of its incoming edges at once.
    pub fn at_block_entry(label: InstId) -> Self {
        Self {
            insert_point: InsertPoint::After(label),
            stage: MoveStage::Entry,
            before: label.early(),
            after: label.early(),
        }
    }

    /// On edge `id`, or `None` if the edge can hold no code.
    #[inline]
    pub fn on_edge(function: &Function, id: EdgeId) -> Option<Self> {
        let (site, edge) = (function.edge_site(id), &function.edges()[id]);
        let stage = if matches!(site, EdgeSite::Top(_)) { MoveStage::Entry } else { MoveStage::Exit };
        let (before, after) = (function.blocks()[edge.from].end() - 1, function.blocks()[edge.to].start());
        Some(Self { insert_point: site.to_insert_point(id)?, stage, before, after })
    }

    /// Whether this was made by [`Self::at_block_entry`], so that `before` is in no single predecessor.
    #[inline]
    pub fn is_block_entry(&self) -> bool {
        self.before == self.after
    }
}

/// The operation of a [`Move`]. The spill slot is always that of the move's virtual register.
#[derive(Clone, Copy, Debug)]
pub(super) enum MoveKind {
    Spill { from: PReg },
    Copy { from: PReg, to: PReg },
    Reload { to: PReg },
    Remat { def: InstId, to: PReg },
}

/// One element of a parallel move.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub at: MovePoint,
    pub vreg: VReg,
    pub kind: MoveKind,
}

impl Move {
    /// The number of bits that [`Self::compute_sort_key`] may set.
    pub const SORT_KEY_BITS: u32 = 32;

    /// A key that orders moves by insert point, then by stage, then by operation.
    #[inline]
    pub fn compute_sort_key(&self) -> u64 {
        // There are at most `MAX_FUNCTION_SIZE` instructions and as many edges.
        const { assert!((2 * MAX_FUNCTION_SIZE as u64) << 4 <= 1 << Self::SORT_KEY_BITS) };
        let position = match self.at.insert_point {
            InsertPoint::After(inst) => u64::from(inst.raw()),
            InsertPoint::Edge(edge) => MAX_FUNCTION_SIZE as u64 + u64::from(edge.raw()),
        };
        // Spills overwrite no register, so they go first. Reloads read none, so they go last, and so do
        // rematerializations, whose operands stay in their registers throughout the parallel move.
        let operation_order = match self.kind {
            MoveKind::Spill { .. } => 0,
            MoveKind::Copy { .. } => 1,
            MoveKind::Reload { .. } | MoveKind::Remat { .. } => 2,
        };
        (position << 2 | self.at.stage as u64) << 2 | operation_order
    }
}
