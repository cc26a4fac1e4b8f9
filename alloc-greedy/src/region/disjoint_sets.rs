//! A union-find structure over typed indices.

use alloc_core::{Idx, IndexVec};

/// Union-find, with path halving.
#[derive(Debug)]
pub(crate) struct DisjointSets<I: Idx>(IndexVec<I, I>);

impl<I: Idx> Default for DisjointSets<I> {
    fn default() -> Self {
        Self(IndexVec::new())
    }
}

impl<I: Idx> DisjointSets<I> {
    pub fn reset(&mut self, count: usize) {
        self.0.clear();
        self.grow(count);
    }

    /// Adds singleton sets until there are `count` members.
    #[inline]
    pub fn grow(&mut self, count: usize) {
        self.0.extend((self.0.len()..count).map(I::from_usize));
    }

    #[inline]
    pub fn find(&mut self, mut member: I) -> I {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    #[inline]
    pub fn union(&mut self, a: I, b: I) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}
