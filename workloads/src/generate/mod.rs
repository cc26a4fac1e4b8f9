//! Synthetic functions and register files, for benchmarks and fuzzing.
//!
//! A [`Family`] emits structured control flow and random statements in one forward pass. It derives the
//! calling convention and the roles of the register classes from the target description, so it works on any
//! target. An instruction is emitted only if its operands have a register assignment that avoids the live
//! physical registers. Every function therefore has an allocation, which [`crate::spill_all`] constructs.
//!
//! The code only approximates compiler output. A seed gives the same result on every machine and in every
//! release, so the order of the random draws in these modules must not change.
//!
//! ```
//! use workloads::generate::{Family, GeneratorParameters, GeneratorTargetInfo};
//!
//! let target_info = GeneratorTargetInfo::new(ralab_llvm::targets::get_builtin_target("x86_64").unwrap()).unwrap();
//! let parameters = GeneratorParameters { size: 200, ..GeneratorParameters::default() };
//! let function = Family::find("rare-call").unwrap().generate(&target_info, &parameters, 1);
//! assert!(alloc_core::validate(&function).is_ok());
//! ```

mod calls;
mod control;
mod debug;
mod edge_cases;
mod emitter;
mod families;
mod generator;
mod llvm_ir;
mod locals;
mod parameters;
mod register_file;
mod statements;
mod target_info;

use alloc_core::Function;
use rand::SeedableRng;

pub use families::FAMILIES;
pub use llvm_ir::generate_llvm_module;
pub use parameters::{GeneratorParameters, PARAMETERS, ParameterError};
pub use register_file::{generate_register_file, restrict_registers};
pub use target_info::GeneratorTargetInfo;

use generator::Generator;

/// The random number generator. Unlike `rand`'s standard one, its output is stable across versions.
pub type Random = rand::rngs::ChaCha8Rng;

/// A pattern of functions that scales to any size.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// The name on the command line.
    pub name: &'static str,
    /// A one-line description.
    pub about: &'static str,
    /// Whether the number of simultaneously live values is proportional to the size.
    pub has_growing_pressure: bool,
    /// Emits the code between the prologue and the return.
    body: fn(&mut Generator),
}

impl Family {
    /// Looks up `name` in [`FAMILIES`]. The error suggests a similar name.
    pub fn find(name: &str) -> Result<&'static Self, String> {
        let names = FAMILIES.iter().map(|family| family.name);
        let family = FAMILIES.iter().find(|family| family.name == name);
        family.ok_or_else(|| crate::syntax_error::format_unknown_name("family", name, names))
    }

    /// Generates a valid function named `FAMILY-SIZE-SEED`.
    pub fn generate(
        &self,
        target_info: &GeneratorTargetInfo,
        parameters: &GeneratorParameters,
        seed: u64,
    ) -> Function {
        let name = format!("{}-{}-{seed}", self.name, parameters.size);
        let mut generator = Generator::new(name, target_info, *parameters, Random::seed_from_u64(seed));
        generator.emit_prologue();
        (self.body)(&mut generator);
        let mut function = generator.finish();
        if let Some(target) = &target_info.locals_target {
            function = locals::virtualize_registers(&function, target);
        }
        debug::add_debug_values(&mut function, parameters.debug, seed);
        function
    }
}

#[cfg(test)]
pub(crate) mod tests;
