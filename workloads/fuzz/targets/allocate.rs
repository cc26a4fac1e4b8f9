//! Allocates and checks generated functions after mutations that the generator never makes.
#![no_main]

use alloc_core::{BlockId, OperandFlags, RematCost, Target, validate};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo, generate_register_file};
use workloads::{MutableEdge, MutableFunction};

#[derive(Arbitrary, Debug)]
struct Case {
    target: u8,
    seed: u8,
    pressure: u8,
    mutations: Vec<Mutation>,
}

/// Each number is an index modulo the item count.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Mutation {
    Remove { inst: u8 },
    Duplicate { inst: u8, block: u8, position: u8 },
    CopyOperand { inst: u8, from: u8, operand: u8 },
    ToggleFlags { inst: u8, operand: u8, flags: u8 },
    ToggleRemat { inst: u8 },
    AddEdge { from: u8, to: u8, weight: u8, splittable: bool },
}

fn wrap_index(number: u8, count: usize) -> Option<usize> {
    usize::from(number).checked_rem(count)
}

/// Returns the block of the instruction with index `inst`, and its index in that block.
fn locate_inst(function: &MutableFunction, inst: u8) -> Option<(BlockId, usize)> {
    let mut positions = function
        .blocks
        .iter_enumerated()
        .flat_map(|(id, block)| (0..block.insts.len()).map(move |position| (id, position)));
    positions.nth(wrap_index(inst, function.insts().count())?)
}

fn apply_mutation(function: &mut MutableFunction, mutation: Mutation) -> Option<()> {
    let block_count = function.blocks.len();
    let select_block = |number| wrap_index(number, block_count).map(BlockId::new);
    let clone_operands = |function: &MutableFunction<'_>, inst| {
        locate_inst(function, inst)
            .map(|(block, position)| function.blocks[block].insts[position].operands.clone())
    };
    match mutation {
        Mutation::Remove { inst } => {
            let (block, position) = locate_inst(function, inst)?;
            function.blocks[block].insts.remove(position);
        }
        Mutation::Duplicate { inst, block, position } => {
            let (source_block, original) = locate_inst(function, inst)?;
            let inst = function.blocks[source_block].insts[original].clone();
            let insts = &mut function.blocks[select_block(block)?].insts;
            insts.insert(wrap_index(position, insts.len() + 1)?, inst);
        }
        Mutation::CopyOperand { inst, from, operand } => {
            let ((block, position), operands) =
                (locate_inst(function, inst)?, clone_operands(function, from)?);
            function.blocks[block].insts[position]
                .operands
                .push(operands[wrap_index(operand, operands.len())?]);
        }
        Mutation::ToggleFlags { inst, operand, flags } => {
            let (block, position) = locate_inst(function, inst)?;
            let operands = &mut function.blocks[block].insts[position].operands;
            let operand = wrap_index(operand, operands.len())?;
            operands[operand].flags ^= OperandFlags::from_bits_truncate(flags);
        }
        Mutation::ToggleRemat { inst } => {
            let (block, position) = locate_inst(function, inst)?;
            let remat = &mut function.blocks[block].insts[position].inst.remat;
            *remat = remat.xor(Some(RematCost::Cheap));
        }
        Mutation::AddEdge { from, to, weight, splittable } => {
            let edge = MutableEdge { to: select_block(to)?, weight: weight.into(), splittable };
            function.blocks[select_block(from)?].edges.push(edge);
        }
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    let target_info =
        GeneratorTargetInfo::new(Target::new(generate_register_file(case.target.into())).into()).unwrap();
    let pressure = Some(usize::from(case.pressure % 8) + 1);
    let parameters = GeneratorParameters {
        size: 30,
        pressure,
        constraints: 0.4,
        edge_case_rate: 0.15,
        ..GeneratorParameters::default()
    };
    let original = FAMILIES[0].generate(&target_info, &parameters, case.seed.into());
    let mut function = MutableFunction::from_function(&original);
    for &mutation in case.mutations.iter().take(32) {
        let mut mutated = function.clone();
        if apply_mutation(&mut mutated, mutation).is_some() && validate(&mutated.build()).is_ok() {
            function = mutated;
        }
    }
    ralab_fuzz_targets::allocate_and_check(&function.build());
});
