//! Register allocation as linear and integer programming.
//!
//! [`compute_lower_bound`] proves how low the cost of a function's allocation can be. `docs/lower-bound.md`
//! states what it relaxes and why it is valid. [`IlpAllocator`] searches for an allocation near that bound, as
//! `docs/ilp.md` describes.

mod allocator;
mod analysis;
mod bound;
pub mod lp;
mod relaxation;

pub use allocator::{Config, IlpAllocator, kind};
pub use bound::{DEFAULT_WORK_LIMIT, LowerBound, compute_lower_bound};
