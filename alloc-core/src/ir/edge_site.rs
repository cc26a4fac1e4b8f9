//! Insertion points for code on control-flow edges.

use crate::ir::{EdgeId, InsertPoint, InstId};

/// Where to insert code that must execute exactly when an edge is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeSite {
    /// After the label of a successor that has no other predecessor.
    Top(InstId),
    /// After this instruction, at the end of a predecessor that has no other successor.
    Bottom(InstId),
    /// In a new block that splits the edge.
    Split,
    /// No code can be inserted. A value that is not in the same register at both ends must cross the edge in
    /// its spill slot.
    Blocked,
}

impl EdgeSite {
    /// The insert point of this site on `edge`, or `None` if the site is blocked.
    pub fn to_insert_point(self, edge: EdgeId) -> Option<InsertPoint> {
        match self {
            Self::Top(inst) | Self::Bottom(inst) => Some(InsertPoint::After(inst)),
            Self::Split => Some(InsertPoint::Edge(edge)),
            Self::Blocked => None,
        }
    }
}
