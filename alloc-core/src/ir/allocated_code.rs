//! Iteration over allocated code: each instruction with its operands' locations and the edits after it.

use crate::ir::{
    Allocation, BlockId, EdgeId, Edit, Function, InsertPoint, InstDisposition, InstId, Location,
};
use crate::util::ids;

/// One instruction of a function, with what an [`Allocation`] says about it.
#[derive(Clone, Copy, Debug)]
pub struct AllocatedInst<'a> {
    /// The instruction in the function.
    pub id: InstId,
    /// Whether it is retained, deleted or replaced.
    pub disposition: InstDisposition,
    /// The location of each operand, in operand order.
    pub locations: &'a [Location],
    /// The edits that follow it, in execution order.
    pub edits: &'a [Edit],
}

impl Allocation {
    /// Iterates over the instructions of `block` in order, starting with its label.
    #[inline]
    pub fn iter_block<'a>(
        &'a self,
        function: &'a Function,
        block: BlockId,
    ) -> impl Iterator<Item = AllocatedInst<'a>> {
        let insts = function.blocks()[block].insts.clone();
        let mut remaining = self.get_edits_from(InsertPoint::After(insts.start));
        ids(insts).map(move |id| {
            let edit_count =
                remaining.iter().take_while(|edit| edit.insert_point == InsertPoint::After(id)).count();
            let edits;
            (edits, remaining) = remaining.split_at(edit_count);
            let locations = &self.locations[function.operand_ids(id)].raw;
            AllocatedInst { id, disposition: self.dispositions[id], locations, edits }
        })
    }

    /// Iterates over the edges that get a new block, in edge order, each with the edits in that block.
    pub fn iter_split_edges(&self) -> impl Iterator<Item = (EdgeId, &[Edit])> {
        let edge_edits = self.get_edits_from(InsertPoint::Edge(EdgeId::new(0)));
        edge_edits.chunk_by(|a, b| a.insert_point == b.insert_point).map(|edits| {
            match edits[0].insert_point {
                InsertPoint::Edge(edge) => (edge, edits),
                InsertPoint::After(_) => unreachable!("edits are sorted by insert point"),
            }
        })
    }

    /// The edits at `first` and at all later insert points.
    #[inline]
    fn get_edits_from(&self, first: InsertPoint) -> &[Edit] {
        &self.edits[self.edits.partition_point(|edit| edit.insert_point < first)..]
    }
}
