//! Other people's allocators, to compare with.

pub mod llvm;
pub mod regalloc2;
