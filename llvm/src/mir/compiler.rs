//! The properties of a function that the plug-in sends from a running compiler.
//!
//! For a MIR file, the subtarget is derived from the IR and the machine data. Here LLVM states it.

use std::sync::Arc;

use crate::targets::{Context, Subtarget};

/// What the compiler states about a function, in place of the IR of a MIR file.
pub(crate) struct CompilerState {
    /// Has no custom call masks, which the parser collects.
    pub context: Arc<Context<'static>>,
    /// The subtarget of `context`.
    pub subtarget: &'static Subtarget,
    pub shrink_wraps: bool,
    pub entry_count: Option<u64>,
    /// The highest debug instruction number that the function has ever used.
    pub highest_instr_number: u64,
}
