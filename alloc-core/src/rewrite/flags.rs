//! Whether a rematerialization would clobber a live physical register, typically the condition flags.
//!
//! A bounded forward scan looks for the register's next read or def, and consults the successors'
//! live-in lists at the end of the block. It is conservative: an undecided register counts as live.

use crate::ir::{BlockId, Function, InsertPoint, InstId};
use crate::target::PReg;
use crate::util::ids;

/// The maximum number of instructions to scan for the next read or def.
const MAX_SCAN_DISTANCE: usize = 32;

/// Whether a copy of `def` at `insert_point` may overwrite a live physical register.
pub fn would_clobber(function: &Function, def: InstId, insert_point: InsertPoint) -> bool {
    let defs = function.operands(def).iter().filter(|operand| operand.is_def());
    defs.filter_map(|operand| operand.reg.as_physical()).any(|reg| match insert_point {
        InsertPoint::After(inst) => is_live_after(function, reg, inst),
        InsertPoint::Edge(edge) => is_live_in(function, reg, function.edges()[edge].to),
    })
}

fn is_live_in(function: &Function, reg: PReg, block: BlockId) -> bool {
    function.live_ins(block).iter().any(|&live| function.target().overlap(live, reg))
}

fn is_live_after(function: &Function, reg: PReg, inst: InstId) -> bool {
    let (target, block) = (function.target(), function.block_of(inst));
    for next in ids(inst + 1..function.blocks()[block].insts.end) {
        let operands = function.operands(next);
        let mut read_regs = operands
            .iter()
            .filter(|operand| operand.is_read())
            .filter_map(|operand| operand.reg.as_physical());
        if next > inst + MAX_SCAN_DISTANCE || read_regs.any(|read_reg| target.overlap(read_reg, reg)) {
            return true;
        }
        if operands.iter().any(|operand| operand.is_def() && operand.reg == reg.into()) {
            return false;
        }
    }
    function.succs(block).any(|succ| is_live_in(function, reg, succ))
}
