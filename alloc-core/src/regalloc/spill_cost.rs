//! The cost of spill code, in the units of the target's [`CostModel`](crate::CostModel).

use crate::ir::{EdgeId, EdgeSite, InstId, VReg};
use crate::regalloc::Assignment;

/// The cost of one execution of each kind of spill code for one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpillCost {
    /// The def that is rematerialized in place of a reload. Such a value needs no spill slot.
    pub remat_def: Option<InstId>,
    /// The cost of a reload, or of the rematerialization that replaces it.
    pub reload: f32,
    /// The cost of a store to the spill slot: 0 for a rematerialized value.
    pub store: f32,
    /// An upper bound on the total frequency of the stores. It is 0 for a rematerialized value, the
    /// frequency of the def for a value with one def (a store there is always enough), and `f32::MAX`
    /// for any other.
    pub max_store_frequency: f32,
}

impl Assignment<'_> {
    /// Returns the cost of reloading and of storing `vreg`.
    #[inline]
    pub fn compute_spill_cost(&self, vreg: VReg) -> SpillCost {
        if let Some((def, reload)) = self.find_remat(vreg) {
            return SpillCost { remat_def: Some(def), reload, store: 0.0, max_store_frequency: 0.0 };
        }
        let (analyses, costs) = (self.analyses, self.analyses.target.costs());
        let get_frequency = |def| analyses.profile.block_frequency(analyses.function.block_of(def));
        let max_store_frequency = self.intervals.get_unique_def(vreg).map_or(f32::MAX, get_frequency);
        SpillCost { remat_def: None, reload: costs.reload, store: costs.spill, max_store_frequency }
    }

    /// Returns the frequency-weighted cost of inserting an instruction of cost `inst_cost` on the edge
    /// `id`, or `None` if no code can be inserted there.
    #[inline]
    pub fn compute_edge_cost(&self, id: EdgeId, inst_cost: f32) -> Option<f32> {
        let function = self.analyses.function;
        let edge = &function.edges()[id];
        let (cost, inst_count) = match function.edge_site(id) {
            EdgeSite::Blocked => return None,
            // The block that splits an edge ends in a jump, unless the edge is a fallthrough.
            EdgeSite::Split if edge.to != edge.from + 1 => {
                (inst_cost + self.analyses.target.costs().jump, 2.0)
            }
            _ => (inst_cost, 1.0),
        };
        Some(
            self.analyses.profile.edge_frequency(function, id) * cost
                + inst_count * self.spill_options.size_cost,
        )
    }
}
