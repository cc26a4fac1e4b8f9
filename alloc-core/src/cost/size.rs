//! An estimate of the size of allocated code.

use super::{Score, is_constant};
use crate::ir::{Function, InstKind};

/// Estimates the instruction count of `function` after an allocation with this `score`.
///
/// A folded slot access counts as an instruction, since it lengthens one. Each callee-saved register counts
/// as one save and one restore.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// # let allocation = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/allocation.rs"));
/// use alloc_core::cost::{estimate_size, score};
///
/// // One of the four instructions is a copy, which is coalesced.
/// assert_eq!(estimate_size(&function, &score(&function, &allocation)), 3);
/// ```
pub fn estimate_size(function: &Function, score: &Score) -> u64 {
    // The score counts the copies and constants that remain.
    let insts = function.insts().iter_enumerated();
    let unscored = insts.filter(|&(id, inst)| inst.kind == InstKind::Plain && !is_constant(function, id));
    let scored_counts = score.count.to_named_values().map(|(_, count)| u64::from(count));
    unscored.count() as u64 + scored_counts.iter().sum::<u64>()
}
