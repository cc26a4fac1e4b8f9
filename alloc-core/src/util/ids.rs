//! Typed indices, and helpers for tables that they index.

use std::ops::Range;

/// Declares typed indices. Each has a raw integer type, and a format string for `Debug` and `Display`.
#[macro_export]
macro_rules! define_ids {
    ($($(#[$doc:meta])* $name:ident($raw:ident) = $format:literal;)*) => {$(
        #[allow(unused_imports)]
        use $crate::macro_support::*;
        $crate::macro_support::define_index_type! {
            $(#[$doc])*
            #[derive(Default)]
            pub struct $name = $raw;
            DISABLE_MAX_INDEX_CHECK = cfg!(not(debug_assertions));
            DEBUG_FORMAT = $format;
            DISPLAY_FORMAT = $format;
        }
    )*};
}
#[doc(hidden)]
pub mod macro_support {
    pub use oxc_index::define_index_type;
    pub use serde;
}

/// Iterates over the typed indices in `range`, in ascending order.
///
/// ```
/// use alloc_core::{BlockId, ids};
///
/// assert!(ids(BlockId::new(1)..BlockId::new(3)).eq([BlockId::new(1), BlockId::new(2)]));
/// ```
#[inline]
pub fn ids<I: oxc_index::Idx>(
    range: Range<I>,
) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone {
    (range.start.index()..range.end.index()).map(I::from_usize)
}

/// Replaces the contents of `table` by `len` copies of `value`, reusing its buffer.
#[inline]
pub fn reset_table<I: oxc_index::Idx, T: Clone>(table: &mut oxc_index::IndexVec<I, T>, len: usize, value: T) {
    table.clear();
    table.resize(len, value);
}

/// Replaces the contents of `keys` by the keys of the `items` that satisfy `predicate`, without branching on
/// its result.
///
/// # Panics
/// If `items` has no upper size bound.
#[inline]
pub fn filter_keys_into<K: Copy + Default, T>(
    keys: &mut Vec<K>,
    items: impl Iterator<Item = (K, T)>,
    mut predicate: impl FnMut(T) -> bool,
) {
    keys.resize(items.size_hint().1.expect("`items` must have an upper size bound"), K::default());
    let (slots, mut count) = (&mut keys[..], 0);
    for (key, item) in items {
        slots[count] = key;
        count += usize::from(predicate(item));
    }
    keys.truncate(count);
}
