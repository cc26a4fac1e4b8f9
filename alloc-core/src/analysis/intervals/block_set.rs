//! A bit set of blocks, used as a worklist.

use crate::ir::{BlockId, Function};

/// A set of blocks that can be drained in layout order, or popped in reverse layout order.
#[derive(Debug, Default)]
pub(super) struct BlockSet {
    words: Vec<u64>,
    /// The words at this index and above are zero, unless [`Self::insert`] set them.
    word_limit: usize,
}

impl BlockSet {
    pub fn reset(&mut self, function: &Function) {
        self.words.clear();
        self.words.resize(function.blocks().len().div_ceil(64), 0);
        self.word_limit = 0;
    }

    /// Inserts `block` for [`Self::drain_into`] only: it does not update `word_limit`, which `pop_last`
    /// relies on.
    #[inline]
    pub fn insert(&mut self, block: BlockId) {
        self.words[block.index() / 64] |= 1 << (block.index() % 64);
    }

    /// Inserts `block` if `condition` holds, without branching.
    #[inline]
    pub fn insert_if(&mut self, block: BlockId, condition: bool) {
        let word = block.index() / 64;
        self.words[word] |= u64::from(condition) << (block.index() % 64);
        self.word_limit = self.word_limit.max((word + 1) * usize::from(condition));
    }

    #[inline]
    pub fn pop_last(&mut self) -> Option<BlockId> {
        loop {
            let last = self.word_limit.checked_sub(1)?;
            if let Some(bit) = self.words[last].checked_ilog2() {
                self.words[last] ^= 1 << bit;
                return Some(BlockId::new(last * 64 + bit as usize));
            }
            self.word_limit = last;
        }
    }

    pub fn drain_into(&mut self, blocks: &mut Vec<BlockId>) {
        for (index, word) in self.words.iter_mut().enumerate() {
            while *word != 0 {
                blocks.push(BlockId::new(index * 64 + word.trailing_zeros() as usize));
                *word &= *word - 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_an_ordered_set() {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
        let (mut set, mut model) = (BlockSet { words: vec![0; 4], word_limit: 0 }, BTreeSet::new());
        for _ in 0..20_000 {
            let block = BlockId::new(rng.random_range(0..256));
            match rng.random_range(0..40) {
                0 => {
                    let mut drained = Vec::new();
                    set.drain_into(&mut drained);
                    assert_eq!(drained, Vec::from_iter(std::mem::take(&mut model)));
                }
                1..10 => assert_eq!(set.pop_last(), model.pop_last()),
                choice => {
                    set.insert_if(block, choice % 2 == 0);
                    model.extend((choice % 2 == 0).then_some(block));
                }
            }
        }
    }
}
