//! The built-in machines, as data extracted from each supported release of LLVM.
//!
//! An [`Isa`] is what holds for every function on a machine. Features, the calling convention and the
//! stack frame determine the [`Subtarget`]. Nothing is decoded until it is needed.

mod condition;
mod context;
mod data;
mod isa;
mod opcode;
mod subtarget;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use alloc_core::Target;
use alloc_core::analysis::RegUnitSet;

use crate::Release;

pub use condition::{Condition, FrameFact};
pub use context::{CompilerRegisters, Context, Features};
pub use isa::Isa;
pub(crate) use isa::PerIsa;
pub use opcode::{Fold, Opcode, OpcodeFlags, OpcodeHints, Template, TemplateArg, Transfer};
pub use subtarget::Subtarget;

/// A set of register units of a built-in machine.
pub(crate) type UnitSet = RegUnitSet<5>;

/// The names of the built-in targets.
pub const NAMES: [&str; 5] = ["x86_64", "aarch64", "riscv64", "s390x", "wasm32"];

/// The embedded data files of one machine.
struct MachineFiles {
    name: &'static str,
    /// The processor and features of a function that names none.
    default_cpu: &'static str,
    default_features: &'static str,
    /// Its `machine.json`, as MessagePack.
    machine: &'static [u8],
    opcodes: &'static str,
    shapes: &'static str,
}

/// The sources in one release's directory of `machines/`, in the order of [`NAMES`].
macro_rules! sources {
    ($release:literal) => {
        [
            sources!($release, "x86_64", "x86-64", ""),
            sources!($release, "aarch64", "generic", ""),
            sources!($release, "riscv64", "generic-rv64", "+d,+zca"),
            sources!($release, "s390x", "z10", ""),
            sources!($release, "wasm32", "generic", ""),
        ]
    };
    ($release:literal, $name:literal, $cpu:literal, $features:literal) => {
        MachineFiles {
            name: $name,
            default_cpu: $cpu,
            default_features: $features,
            machine: include_bytes!(concat!(env!("OUT_DIR"), "/machines/", $release, "/", $name, ".msgpack")),
            opcodes: include_str!(concat!(env!("OUT_DIR"), "/machines/", $release, "/", $name, ".opcodes")),
            shapes: include_str!(concat!("../../machines/", $release, "/", $name, "/shapes.jsonl")),
        }
    };
}

/// One entry per release and machine, in the order of [`Release::ALL`] and [`NAMES`].
type PerMachine<T> = [[T; NAMES.len()]; Release::ALL.len()];

/// The embedded data of all machines.
static SOURCES: PerMachine<MachineFiles> = [sources!("llvm22"), sources!("llvm23")];

/// The machine called `name` in the default release.
pub fn get_default_isa(name: &str) -> Option<&'static Isa> {
    get_isa(name, Release::default())
}

/// The machine called `name`, as `release` describes it.
pub fn get_isa(name: &str, release: Release) -> Option<&'static Isa> {
    static DECODED: PerMachine<OnceLock<Isa>> = [const { [const { OnceLock::new() }; _] }; _];
    let (row, column) = (release.index(), NAMES.iter().position(|&candidate| candidate == name)?);
    Some(DECODED[row][column].get_or_init(|| Isa::decode(&SOURCES[row][column], release)))
}

/// A machine of the default release, as an ordinary C function with no frame pointer sees it.
pub fn get_builtin_target(name: &str) -> Option<Arc<Target>> {
    Some(get_default_isa(name)?.default_target().clone())
}

/// The name of the built-in target for `triple`, or `None` if there is no data for it.
pub(crate) fn find_target_name(triple: &str) -> Option<&'static str> {
    let mut parts = triple.split('-');
    let architecture = match parts.next()? {
        "amd64" | "x86_64h" => "x86_64",
        "arm64" => "aarch64",
        "systemz" => "s390x",
        other => other,
    };
    // These have other conventions, pointer sizes or unwinding than the extracted data describes.
    let unsupported =
        ["windows", "win32", "mingw", "cygwin", "uefi", "zos", "gnux32", "muslx32", "gnu_ilp32"];
    if parts.any(|part| unsupported.iter().any(|name| part.starts_with(name))) {
        return None;
    }
    NAMES.into_iter().find(|&name| name == architecture)
}
