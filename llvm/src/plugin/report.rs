//! What a compile through the plug-in did with each function.

use std::process::Output;

/// The result of running a compiler with the plug-in.
#[derive(Debug)]
pub struct CompileReport {
    /// The compiler's exit status, and the output of those streams that were piped.
    pub output: Output,
    /// The number of code generation pipelines that had the plug-in.
    pub pipeline_count: usize,
    /// The functions, in the order of each pipeline.
    pub functions: Vec<FunctionReport>,
}

/// One allocation of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionReport {
    /// The symbol name.
    pub name: String,
    /// Set for RISC-V's allocation of vector registers. Such a function has a second report, for the others.
    pub is_vector_run: bool,
    /// Who allocated the function.
    pub outcome: Outcome,
}

/// Who allocated a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The given allocator did, and the checker accepted the result.
    Allocated,
    /// LLVM's allocator did, since ralab cannot represent the function, for this cause.
    LeftToLlvm(String),
    /// The allocator failed or the checker rejected its result, for this cause. The compile failed.
    Failed(String),
}
