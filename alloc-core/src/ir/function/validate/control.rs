//! Validates control-flow edges, and the values that terminators define.

use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};

use super::{InvalidFunction, locate_error, require};
use crate::ir::{BlockId, Edge, Function, VReg};

pub(super) fn check_edges(function: &Function) -> Result<(), InvalidFunction> {
    let mut last_pred = index_vec![None; function.blocks().len()];
    for (id, block) in function.blocks().iter_enumerated() {
        check_successors(function, id, &mut last_pred).map_err(locate_error(block.last()))?;
    }
    Ok(())
}

fn check_successors(
    function: &Function,
    block: BlockId,
    last_pred: &mut IndexVec<BlockId, Option<BlockId>>,
) -> Result<(), String> {
    require!(
        function.succs(block).len() <= 1 || function.terminator(block).is_some(),
        "{block} has several successors, but no terminator"
    );
    for edge in function.succ_edges(block) {
        let Edge { to, probability, .. } = function.edges()[edge];
        require!(to != BlockId::ENTRY, "{block} has an edge to the entry block");
        require!(last_pred[to].replace(block) != Some(block), "{block} has two edges to {to}");
        require!(
            (0.0..=1.001).contains(&probability),
            "the edge from {block} to {to} has probability {probability}, which is not between 0 and 1"
        );
    }
    Ok(())
}

/// The accesses to one virtual register that a terminator defines.
#[derive(Default)]
struct Accesses {
    /// The unsplittable critical edges out of blocks whose terminators define the register.
    blocked_edges: Vec<Edge>,
    /// Each block that accesses the register, and whether it has an upward-exposed use.
    blocks: Vec<(BlockId, bool)>,
}

/// Rejects a terminator's def that is live across an unsplittable critical edge. No copy can be inserted
/// there, so all predecessors would have to agree on one register, which may be impossible.
pub(super) fn check_terminator_defs(function: &Function) -> Result<(), InvalidFunction> {
    let mut terminator_defs: Vec<(VReg, Accesses)> = find_accesses(function).into_iter().collect();
    if terminator_defs.is_empty() {
        return Ok(());
    }
    terminator_defs.sort_unstable_by_key(|&(vreg, _)| vreg);
    // For each block, the register last queried and whether it is live in. The tag avoids clearing the table.
    let mut live_in = index_vec![(None, false); function.blocks().len()];
    for (vreg, accesses) in terminator_defs {
        let mut worklist = Vec::new();
        for &(block, reads) in &accesses.blocks {
            live_in[block] = (Some(vreg), reads);
            worklist.extend(reads.then_some(block));
        }
        while let Some(block) = worklist.pop() {
            for pred in function.preds(block) {
                if live_in[pred].0 != Some(vreg) {
                    live_in[pred] = (Some(vreg), true);
                    worklist.push(pred);
                }
            }
        }
        if let Some(edge) = accesses.blocked_edges.iter().find(|edge| live_in[edge.to] == (Some(vreg), true))
        {
            return Err(locate_error(function.blocks()[edge.from].last())(format!(
                "{vreg} is defined by a terminator and live over the unsplittable edge to {}, \
                 which has several predecessors",
                edge.to
            )));
        }
    }
    Ok(())
}

fn find_accesses(function: &Function) -> HashMap<VReg, Accesses> {
    let mut terminator_defs: HashMap<VReg, Accesses> = HashMap::new();
    for &edge in function.edges() {
        let is_blocked = !edge.splittable && function.pred_edges(edge.to).len() > 1;
        let Some(terminator) = is_blocked.then(|| function.terminator(edge.from)).flatten() else { continue };
        let defs = function.operands(terminator).iter().filter(|operand| operand.is_def());
        for vreg in defs.filter_map(|def| def.reg.as_virtual()) {
            terminator_defs.entry(vreg).or_default().blocked_edges.push(edge);
        }
    }
    if terminator_defs.is_empty() {
        return terminator_defs;
    }
    for inst in function.insts().indices() {
        let (block, operands) = (function.block_of(inst), function.operands(inst));
        let reads = operands.iter().filter(|operand| operand.is_read() || operand.is_partial_def());
        let defs = operands.iter().filter(|operand| operand.is_def());
        for (operand, is_read) in reads.map(|read| (read, true)).chain(defs.map(|def| (def, false))) {
            if let Some(accesses) = operand.reg.as_virtual().and_then(|vreg| terminator_defs.get_mut(&vreg))
                && accesses.blocks.last().is_none_or(|&(last, _)| last != block)
            {
                accesses.blocks.push((block, is_read));
            }
        }
    }
    terminator_defs
}
