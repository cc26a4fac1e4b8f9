//! The hooks around the allocation of a function.

use alloc_core::Function;

/// Is told when the allocation of a function starts and ends. All decisions in between concern that function.
pub trait FunctionObserver: Send + Sync {
    /// Called before the first decision.
    fn begin_function(&self, _function: &Function) {}

    /// Called after the last decision, with the cost of the allocation. It is not called if allocation fails.
    fn end_function(&self, function: &Function, cost: f64);
}
