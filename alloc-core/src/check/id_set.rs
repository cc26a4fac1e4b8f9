//! A sparse bit set, for the proof obligations at block boundaries.
//!
//! Obligations that are pending together have nearby ids, so thousands of them fit in a few dozen words.
//! Most sets fit in three words and need no heap allocation. With roaring bitmaps instead, the checker
//! executes a third more instructions, which adds 4 to 5% to a whole `ralab alloc`.

use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub(super) struct IdSet {
    /// The nonzero words with their word indices, in ascending order of index.
    words: SmallVec<(u32, u64), 3>,
}

#[inline]
fn iter_word_members((index, mut bits): (u32, u64)) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| index * 64 + bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl IdSet {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// An upper bound on the number of members.
    #[inline]
    pub fn max_len(&self) -> usize {
        self.words.len() * 64
    }

    #[inline]
    fn find_word(&self, index: u32) -> Result<usize, usize> {
        self.words.binary_search_by_key(&index, |&(index, _)| index)
    }

    #[inline]
    pub fn insert(&mut self, id: u32) {
        if let Some((_, bits)) = self.words.last_mut().filter(|(index, _)| *index == id / 64) {
            return *bits |= 1 << (id % 64);
        }
        match self.find_word(id / 64) {
            Ok(position) => self.words[position].1 |= 1 << (id % 64),
            Err(position) => self.words.insert(position, (id / 64, 1 << (id % 64))),
        }
    }

    /// Removes `id` and returns whether it was a member.
    #[inline]
    pub fn remove(&mut self, id: u32) -> bool {
        let Ok(position) = self.find_word(id / 64) else { return false };
        let before = self.words[position].1;
        self.words[position].1 &= !(1 << (id % 64));
        let after = self.words[position].1;
        if after == 0 {
            self.words.remove(position);
        }
        before != after
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.words.iter().copied().flat_map(iter_word_members)
    }

    /// Removes the members that are at least `start`, a multiple of 64, and passes each to `consume`.
    #[inline]
    pub fn drain_from(&mut self, start: u32, mut consume: impl FnMut(u32)) {
        debug_assert!(start.is_multiple_of(64), "start {start} is not at a word boundary");
        while let Some(&word) = self.words.last().filter(|&&(index, _)| index >= start / 64) {
            iter_word_members(word).for_each(&mut consume);
            self.words.pop();
        }
    }

    pub fn union_with(&mut self, other: &Self) {
        if self.is_empty() {
            *self = other.clone();
            return;
        }
        let (old_len, mut position) = (self.words.len(), 0);
        for &(index, bits) in &other.words {
            while position < old_len && self.words[position].0 < index {
                position += 1;
            }
            if position < old_len && self.words[position].0 == index {
                self.words[position].1 |= bits;
            } else {
                self.words.push((index, bits));
            }
        }
        if self.words.len() > old_len {
            self.words.sort_by_key(|&(index, _)| index);
        }
    }

    pub fn difference_with(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        }
        let mut others = other.words.iter().peekable();
        self.words.retain_mut(|(index, bits)| {
            while others.next_if(|other| other.0 < *index).is_some() {}
            *bits &= !others.next_if(|other| other.0 == *index).map_or(0, |other| other.1);
            *bits != 0
        });
    }
}
