//! The built-in [`Splitter`]s.

use super::editor::{SplitEditor, Splitter};

/// The splitter of `pricing=model`: a pooled split. If that is refused or exceeds its budget, it falls back on
/// LLVM's methods other than region splitting.
#[derive(Clone, Copy, Debug)]
pub struct PooledSplitter;

impl Splitter for PooledSplitter {
    fn split(&self, editor: &mut SplitEditor) {
        _ = editor.try_pooled_split()
            || editor.try_local_split()
            || editor.try_instruction_split()
            || editor.try_block_split();
    }
}

/// The splitter of `pricing=uniform`: LLVM's `trySplit`. A local interval gets a local split or else an
/// instruction split, and a global interval a region split or else a block split.
#[derive(Clone, Copy, Debug)]
pub struct PerRegisterSplitter;

impl Splitter for PerRegisterSplitter {
    fn split(&self, editor: &mut SplitEditor) {
        _ = editor.try_local_split()
            || editor.try_instruction_split()
            || editor.try_region_split()
            || editor.try_block_split();
    }
}
