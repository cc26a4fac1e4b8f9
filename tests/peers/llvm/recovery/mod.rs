//! LLVM's allocations, recovered from its MIR and put through the checker.

#[cfg(unix)]
mod commands;
mod forms;
mod interpreter;
mod planted_bugs;

use alloc_core::{InstDisposition, Location, ids};
use ralab_llvm::mir::{InstRole, Module, StandaloneFunction};
use ralab_llvm::toolchain::Machine;
use workloads::sample;

use super::MACHINES;

const PEERS: [&str; 3] = ["llvm-greedy", "llvm-basic", "llvm-pbqp"];

#[test]
fn every_allocation_of_the_sample_is_verified() {
    for (machine, program) in
        MACHINES.into_iter().flat_map(|machine| sample::PROGRAMS.map(|program| (machine, program)))
    {
        let input = Module::parse(sample::get_input_mir(machine, program).unwrap()).unwrap();
        let functions = Vec::from_iter((0..input.len()).map(|index| input.read(index).unwrap()));
        for peer in PEERS {
            let output = Module::parse(sample::get_allocated_mir(machine, program, peer).unwrap()).unwrap();
            for (index, mir) in functions.iter().enumerate() {
                let (allocated, name) = (output.listing(index).unwrap(), &mir.function.name);
                let recovered = mir
                    .verify_allocated(&allocated)
                    .unwrap_or_else(|error| panic!("{machine}, {peer}, {name}: {error}"));
                assert_eq!(recovered.roles.len(), allocated.insts.len());
                let is_kept = |inst| recovered.allocation.dispositions[inst] == InstDisposition::Kept;
                assert!(
                    recovered
                        .roles
                        .iter()
                        .all(|&role| !matches!(role, InstRole::Original(inst) if !is_kept(inst)))
                );
            }
        }
    }
}

#[test]
fn a_segment_covers_each_read_of_a_register() {
    let input = Module::parse(sample::get_input_mir(Machine::X86_64, "codec").unwrap()).unwrap();
    let output =
        Module::parse(sample::get_allocated_mir(Machine::X86_64, "codec", "llvm-greedy").unwrap()).unwrap();
    for index in 0..input.len() {
        let (mir, allocated) = (input.read(index).unwrap(), output.listing(index).unwrap());
        let (allocation, segments) =
            (mir.verify_allocated(&allocated).unwrap().allocation, mir.recover_segments(&allocated).unwrap());
        for inst in mir.function.insts().indices() {
            for id in
                ids(mir.function.operand_ids(inst)).filter(|&id| mir.function.all_operands()[id].is_read())
            {
                let (Some(vreg), Location::Reg(reg)) =
                    (mir.function.all_operands()[id].reg.as_virtual(), allocation.locations[id])
                else {
                    continue;
                };
                let mut own = segments.iter().filter(|assigned| (assigned.vreg, assigned.reg) == (vreg, reg));
                assert!(own.any(|assigned| (assigned.segment.start..assigned.segment.end).contains(&inst.early())), "{}", mir.text(inst));
            }
        }
    }
}

#[test]
fn a_mir_function_is_reduced_to_the_instruction_of_interest() {
    for (machine, opcode) in MACHINES.into_iter().zip(["JMP64r", "BR ", "PseudoBRIND", "BR "]) {
        let module = Module::parse(sample::get_input_mir(machine, "interpreter").unwrap()).unwrap();
        let mut functions =
            (0..module.len()).map(|index| StandaloneFunction::extract(&module.listing(index).unwrap()));
        let has_opcode = |text: &str| text.contains(&format!("    {opcode}"));
        let function = functions.find(|function| has_opcode(&function.to_string())).unwrap();
        assert!(function.count_insts() > 100);
        let text = function.reduce(has_opcode).to_string();
        let reduced = Module::parse(&text).unwrap();
        assert!(
            has_opcode(&text) && !text.contains("%ir") && reduced.read(0).unwrap().parsed().insts.len() <= 40,
            "{text}"
        );
    }
}
