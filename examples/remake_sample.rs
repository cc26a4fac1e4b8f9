//! Regenerates the built-in sample from its C programs: `cargo run --example remake_sample`. Needs LLVM 22.

use std::path::Path;

use anyhow::{Result, ensure};
use ralab::Spec;
use ralab::peers::llvm::LlvmPeer;
use ralab_llvm::toolchain::{Compilation, Machine, Tool, Toolchain};
use workloads::sample::{self, Module};

fn main() -> Result<()> {
    // Relative source paths make the MIR identical in every checkout.
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads/sample"))?;
    let toolchain = Toolchain::default();
    let release = toolchain.get_release(Tool::Clang)?;
    ensure!(release == sample::RELEASE, "clang is from LLVM {release}, expected {}", sample::RELEASE);
    for machine in Machine::ALL {
        let mut texts = Vec::new();
        for program in sample::PROGRAMS {
            let ir = toolchain.source_to_ir(Path::new(&format!("{program}.c")), machine, &[])?;
            let compilation = Compilation::from_text(ir.clone(), release, &[])?;
            texts.push((program, sample::IR_STAGE, ir));
            texts.push((program, sample::INPUT_STAGE, compilation.emit_mir(&toolchain, &[])?));
            for spec in sample::PEERS.into_iter().filter(|_| machine != Machine::Wasm32) {
                let (name, options) = Spec::split(spec);
                let options = LlvmPeer::parse(name, options)
                    .expect("`sample::PEERS` lists only LLVM allocators")?
                    .list_options();
                texts.push((program, spec, compilation.emit_allocated_mir(&toolchain, &options)?.0));
            }
        }
        let modules: Vec<_> =
            texts.iter().map(|(program, stage, text)| Module { program, stage, text }).collect();
        let archive = sample::pack(&modules)?;
        println!("{machine}.xz: {} bytes", archive.len());
        ralab_llvm::files::write_whole(Path::new(&format!("{machine}.xz")), archive)?;
    }
    Ok(())
}
