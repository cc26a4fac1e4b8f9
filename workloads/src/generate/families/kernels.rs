//! Families that repeat a small kernel of real code on which a value-by-value allocator does badly.

use alloc_core::{Inst, RematCost, VReg};

use crate::generate::emitter::{DEF, Operands, USE, create_terminator};
use crate::generate::generator::Generator;

impl Generator<'_> {
    /// Defines a new integer from `inputs`.
    fn define_from(&mut self, mnemonic: &'static str, remat: Option<RematCost>, inputs: &[VReg]) -> VReg {
        let result = self.emitter.add_vreg(self.target_info.integer_class);
        let mut operands = Operands::from([self.emitter.create_operand(result, DEF)]);
        operands.extend(inputs.iter().map(|&input| self.emitter.create_operand(input, USE)));
        self.emitter.emit(mnemonic, Inst { remat, ..Inst::default() }, operands);
        result
    }
}

/// Each loop reads every invariant base at every loop-carried offset. One reload per base is enough.
pub(super) fn emit_busy_loops(generator: &mut Generator) {
    let register_count = generator.target_info.register_count();
    generator.emit_until_full(|generator| {
        let offset_count = (register_count * 3 / 4).min(generator.remaining_size().isqrt()).max(1);
        let base_count = register_count.min(generator.remaining_size() / offset_count).max(1);
        let (bases, offsets) =
            (generator.define_integers(base_count), generator.define_integers(offset_count));
        generator.emit_loop(|generator| {
            offsets.iter().for_each(|&offset| generator.emit_update(offset, offset));
            for &base in &bases {
                offsets.iter().for_each(|&offset| generator.emit_store(&[base, offset]));
            }
        });
    });
}

/// The second instruction of each constant reads the first, so only the pair can be rematerialized.
pub(super) fn emit_remat_chains(generator: &mut Generator) {
    let value = generator.define_value(generator.target_info.integer_class);
    generator.emit_until_full(|generator| {
        let constants = Vec::from_iter((0..generator.target_info.register_count()).map(|_| {
            let high_part = generator.define_from("const", Some(RematCost::Cheap), &[]);
            generator.define_from("address", Some(RematCost::Cheap), &[high_part])
        }));
        generator.emit_loop(|generator| {
            for &constant in &constants {
                generator.emit_update(value, constant);
                generator.emit_call_with_argument(value, 0, generator.target_info.call_mask);
            }
        });
    });
}

/// Each level has a counter, a bound and addresses that it reads before and after the inner loop.
pub(super) fn emit_nested_induction(generator: &mut Generator) {
    fn emit_level(generator: &mut Generator, remaining_depth: usize, address_count: usize) {
        let (loop_values, addresses) =
            (generator.define_integers(2), generator.define_integers(address_count));
        generator.emit_loop(|generator| {
            generator.emit_if(0.3, |generator| {
                addresses.iter().for_each(|&address| generator.emit_store(&[address, loop_values[0]]));
                if remaining_depth > 1 {
                    emit_level(generator, remaining_depth - 1, address_count);
                }
                addresses.iter().for_each(|&address| generator.emit_store(&[address, loop_values[0]]));
            });
            generator.emit_update(loop_values[0], loop_values[1]);
        });
    }
    let depth = generator.parameters.loop_depth.max(1);
    let address_count = (generator.target_info.register_count() / depth).saturating_sub(3);
    generator.emit_until_full(|generator| emit_level(generator, depth, address_count));
}

/// Each handler rarely makes a call, and then either passes all the arguments on in a tail call or continues.
pub(super) fn emit_tail_calls(generator: &mut Generator) {
    let (call_mask, argument_registers) =
        (generator.target_info.call_mask, &generator.target_info.argument_registers);
    let arguments = generator.define_integers(argument_registers.len().max(1));
    let exit_probability = 1.0 / generator.parameters.size.max(32) as f32;
    generator.emit_until_full(|generator| {
        generator.emit_if(0.001, |generator| generator.emit_call_with_argument(arguments[0], 0, call_mask));
        let [exit, next] = [generator.emitter.create_label(), generator.emitter.create_label()];
        generator.emit_branch(&[(exit, exit_probability), (next, 1.0 - exit_probability)]);
        generator.emitter.start_block(exit);
        for (&reg, &argument) in argument_registers.iter().zip(&arguments) {
            generator.copy_to_physical(reg, generator.emitter.create_operand(argument, USE));
        }
        let operands = generator.take_live_registers(0);
        generator.emitter.emit("tail-call", Inst { call_mask, ..create_terminator() }, operands);
        generator.emitter.start_block(next);
    });
}
