//! Memoizes target queries that search all register classes and are made for every operand.

use std::cell::RefCell;
use std::thread::LocalKey;

use alloc_core::Target;
use hashbrown::HashMap;

/// One thread's results, keyed by the target's address and the packed arguments.
pub(super) type Memo<T> = RefCell<HashMap<(usize, u64), T>>;

/// Returns the cached result for `arguments`, the raw indices that the result depends on, or calls `compute`.
#[inline(always)]
pub(super) fn memoize<T: Copy>(
    memo: &'static LocalKey<Memo<T>>,
    target: &'static Target,
    arguments: [u16; 4],
    compute: impl FnOnce() -> T,
) -> T {
    let arguments = arguments.into_iter().fold(0, |packed, index| packed << u16::BITS | u64::from(index));
    let key = (std::ptr::from_ref(target).addr(), arguments);
    memo.with_borrow(|cache| cache.get(&key).copied()).unwrap_or_else(|| {
        std::hint::cold_path();
        let result = compute();
        memo.with_borrow_mut(|cache| cache.insert(key, result));
        result
    })
}
