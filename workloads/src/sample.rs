//! The built-in sample: the MIR that clang generates for the programs in `sample/`, with its IR and LLVM's
//! allocations from uninterrupted compiles.

use std::io::{Read, Write};
use std::sync::OnceLock;

use lzma_rust2::{XzOptions, XzReader, XzWriter};

use ralab_llvm::Release;
use ralab_llvm::toolchain::Machine;

/// The program names. The source of each is `sample/NAME.c`.
pub const PROGRAMS: [&str; 5] = ["codec", "hash", "interpreter", "numeric", "parser"];

/// The release that compiled the sample.
pub const RELEASE: Release = Release::Llvm22;

/// The LLVM peers whose allocations are stored.
pub const PEERS: [&str; 5] = [
    "llvm-greedy",
    "llvm-greedy:regalloc-csr-first-time-cost=16384",
    "llvm-greedy:regalloc-csr-first-time-cost=32768",
    "llvm-basic",
    "llvm-pbqp",
];

/// The [`Module::stage`] of the IR.
pub const IR_STAGE: &str = "ir";
/// The [`Module::stage`] of the MIR before allocation.
pub const INPUT_STAGE: &str = "input";

/// One module of the sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Module<'a> {
    /// One of [`PROGRAMS`].
    pub program: &'a str,
    /// [`IR_STAGE`], [`INPUT_STAGE`], or the one of [`PEERS`] that allocated it.
    pub stage: &'a str,
    /// The IR or MIR.
    pub text: &'a str,
}

/// Returns the MIR of `program` before register allocation.
pub fn get_input_mir(machine: Machine, program: &str) -> Option<&'static str> {
    find_module(machine, program, INPUT_STAGE)
}

/// Returns the IR that the MIR of `program` was compiled from.
pub fn get_ir(machine: Machine, program: &str) -> Option<&'static str> {
    find_module(machine, program, IR_STAGE)
}

/// Returns the MIR of `program` after allocation by `allocator`, one of [`PEERS`].
pub fn get_allocated_mir(machine: Machine, program: &str, allocator: &str) -> Option<&'static str> {
    find_module(machine, program, allocator)
}

fn find_module(machine: Machine, program: &str, stage: &str) -> Option<&'static str> {
    static DECOMPRESSED: [OnceLock<String>; Machine::ALL.len()] = [const { OnceLock::new() }; _];
    let text = DECOMPRESSED[machine as usize].get_or_init(|| decompress_archive(get_archive(machine)));
    parse_modules(text)
        .find(|module| (module.program, module.stage) == (program, stage))
        .map(|module| module.text)
}

fn get_archive(machine: Machine) -> &'static [u8] {
    match machine {
        Machine::X86_64 => include_bytes!("../sample/x86_64.xz"),
        Machine::Aarch64 => include_bytes!("../sample/aarch64.xz"),
        Machine::Riscv64 => include_bytes!("../sample/riscv64.xz"),
        Machine::S390x => include_bytes!("../sample/s390x.xz"),
        Machine::Wasm32 => include_bytes!("../sample/wasm32.xz"),
    }
}

/// Serializes `modules` as the contents of `sample/MACHINE.xz`: their fields, each terminated by a zero byte.
pub fn pack(modules: &[Module]) -> std::io::Result<Vec<u8>> {
    let mut out = XzWriter::new(Vec::new(), XzOptions::with_preset(4))?;
    for Module { program, stage, text } in modules {
        write!(out, "{program}\0{stage}\0{text}\0")?;
    }
    out.finish()
}

fn decompress_archive(archive: &[u8]) -> String {
    let mut text = String::new();
    XzReader::new(archive, false)
        .read_to_string(&mut text)
        .expect("the built-in sample is a valid xz archive");
    text
}

fn parse_modules(text: &str) -> impl Iterator<Item = Module<'_>> {
    let mut fields = text.split_terminator('\0');
    std::iter::from_fn(move || {
        Some(Module { program: fields.next()?, stage: fields.next()?, text: fields.next()? })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_machine_has_every_program_in_under_a_megabyte() {
        assert!(Machine::ALL.map(|machine| get_archive(machine).len()).iter().sum::<usize>() < 1_000_000);
        for machine in Machine::ALL {
            for program in PROGRAMS {
                assert_eq!(Machine::from_module(get_input_mir(machine, program).unwrap()), Some(machine));
                assert_eq!(Machine::from_module(get_ir(machine, program).unwrap()), Some(machine));
                for peer in PEERS {
                    assert_eq!(
                        get_allocated_mir(machine, program, peer).is_some(),
                        machine != Machine::Wasm32
                    );
                }
            }
        }
    }
}
