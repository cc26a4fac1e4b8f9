//! Test-case reduction: minimizes a function while a predicate holds.
//!
//! The method is delta debugging. Each pass enumerates one kind of item (blocks, instructions, operands,
//! flags), and simplifies ranges of them, halving the range length down to one. A candidate is repaired, and
//! accepted if it is valid, has a lower complexity and satisfies the predicate. The passes repeat until none
//! makes progress, which terminates because complexity strictly decreases.
//!
//! The result is a local minimum. Each candidate copies the function, so reduction takes at least quadratic
//! time when few candidates are accepted.

mod passes;
mod repair;

use alloc_core::{Function, validate};

use crate::mutable_function::MutableFunction;
use passes::{PASSES, Pass};

/// Returns a function that satisfies `is_interesting` and that no pass can simplify further.
///
/// `function` must satisfy `is_interesting`, which is called only with valid functions.
///
/// ```
/// use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo};
///
/// let target_info = GeneratorTargetInfo::new(ralab_llvm::targets::get_builtin_target("x86_64").unwrap()).unwrap();
/// let function = FAMILIES[0].generate(&target_info, &GeneratorParameters { size: 50, ..GeneratorParameters::default() }, 1);
/// let reduced = workloads::reduce::reduce(&function, |candidate| candidate.instruction_count > 0);
/// assert_eq!(reduced.instruction_count, 1);
/// ```
pub fn reduce(function: &Function, is_interesting: impl FnMut(&Function) -> bool) -> Function {
    let mut reducer = Reducer { best: MutableFunction::from_function(function), is_interesting };
    while PASSES.iter().filter(|pass| reducer.run_pass(pass)).count() > 0 {}
    reducer.best.build()
}

/// Whether [`crate::spill_all`] allocates `function`, in which case running out of registers is a bug.
pub fn is_allocatable(function: &Function) -> bool {
    crate::spill_all(function).is_ok()
}

struct Reducer<'a, F> {
    best: MutableFunction<'a>,
    is_interesting: F,
}

impl<'a, F: FnMut(&Function) -> bool> Reducer<'a, F> {
    /// Applies `pass` to ranges of decreasing length. Ranges are visited backwards, so that uses are removed
    /// before their definitions. Returns whether any candidate was accepted.
    fn run_pass(&mut self, pass: &Pass) -> bool {
        let mut progressed = false;
        let mut length = (pass.count)(&self.best);
        while length > 0 {
            let mut end = (pass.count)(&self.best);
            while end > 0 {
                let start = end.saturating_sub(length);
                let mut candidate = self.best.clone();
                (pass.apply)(&mut candidate, start..end);
                progressed |= self.try_candidate(candidate);
                end = start.min((pass.count)(&self.best));
            }
            length = length.min((pass.count)(&self.best)) / 2;
        }
        progressed
    }

    fn try_candidate(&mut self, mut candidate: MutableFunction<'a>) -> bool {
        repair::repair_function(&mut candidate);
        if passes::compute_complexity(&candidate) >= passes::compute_complexity(&self.best) {
            return false;
        }
        let function = candidate.build();
        let is_accepted = validate(&function).is_ok() && (self.is_interesting)(&function);
        if is_accepted {
            self.best = candidate;
        }
        is_accepted
    }
}

#[cfg(test)]
mod tests;
