//! The replaceable policies that all allocators share: hints, the split policy and store placement.

mod copy_hints;
mod encoding_hints;
mod hints;
mod split;

pub use super::store_placement::{
    MinCutStores, SlotTraffic, StoreGraph, StorePlacement, StoreSite, StoresAtCheaperEnd, StoresAtDefs,
    StoresAtSpills,
};
pub use copy_hints::CopyHints;
pub use encoding_hints::EncodingHints;
pub use hints::{Hint, HintPolicy, Hints};
pub use split::{HugeRematRule, SplitPolicy, select_split_policy};
