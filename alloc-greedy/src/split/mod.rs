//! Live range splitting: the methods, and the [`Splitter`]s that choose among them.

mod block;
mod editor;
mod late_hint;
mod live_through;
mod local;
mod multi_register;
mod pooled;
mod region;
mod relocation;
mod splitters;

pub(crate) use block::estimate_block_split_cost;
pub(crate) use editor::SplitMethods;
pub use editor::{SplitEditor, Splitter};
pub(crate) use late_hint::LateHintSplitter;
pub(crate) use pooled::SplitOutcome;
pub(crate) use region::RegionSplitter;
pub(crate) use relocation::Relocator;
pub use splitters::{PerRegisterSplitter, PooledSplitter};
