//! `ralab._native`, which converts between Python's values and those of the `ralab` library.
//!
//! The Python modules beside this crate give its functions their keyword arguments. `_native.pyi` has the types.

mod assignment;
mod callbacks;
mod command_line;
mod definition;
mod evaluator;
mod experiment;
mod features;
mod function;
mod interval;
mod runtime;
mod weights;

use pyo3::prelude::*;

/// The allocator of the `ralab` program, so that times are comparable.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::assignment::Assignment;
    #[pymodule_export]
    use crate::command_line::run_command_line;
    #[pymodule_export]
    use crate::definition::Definition;
    #[pymodule_export]
    use crate::evaluator::{Episode, Evaluation, Evaluator};
    #[pymodule_export]
    use crate::experiment::{FunctionSet, Results, Runner};
    #[pymodule_export]
    use crate::features::{EvictionDecision, PriorityDecision, describe_features};
    #[pymodule_export]
    use crate::function::{Allocation, Block, Function, Instruction};
    #[pymodule_export]
    use crate::interval::{Interval, Use};
    #[pymodule_export]
    use crate::runtime::Error;
    #[pymodule_export]
    use crate::weights::{Network, Weights};
}
