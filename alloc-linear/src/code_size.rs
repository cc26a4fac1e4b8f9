//! The weight of code size in the allocator's decisions.

/// Added to the frequency of every block. It charges for code size, and it keeps a block that is wrongly
/// estimated to be cold from getting arbitrarily bad code.
pub(crate) const SIZE_FREQUENCY: f32 = 0.05;
