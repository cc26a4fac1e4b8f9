//! Families in which the number of simultaneously live values is proportional to the function's size.

use alloc_core::{Inst, InstFlags, VReg};

use crate::generate::emitter::{Label, Operands, create_terminator};
use crate::generate::generator::Generator;

impl Generator<'_> {
    /// Calls `emit_step` with the values so far, and appends its result to them, until `final_size`
    /// instructions per value would fill the function. Returns the values.
    fn collect_live_values(
        &mut self,
        final_size: usize,
        mut emit_step: impl FnMut(&mut Self, &[VReg]) -> VReg,
    ) -> Vec<VReg> {
        let mut values = Vec::new();
        while values.is_empty() || self.remaining_size() > values.len() * final_size {
            values.push(emit_step(self, &values));
        }
        values
    }

    /// Emits a read of the last of `values`, and one of a random one.
    fn emit_near_and_far_reads(&mut self, values: &[VReg]) {
        let sources = Vec::from_iter(values.last().copied().into_iter().chain(self.choose_from(values)));
        self.emit_accumulation(&sources);
    }

    fn emit_final_reads(&mut self, values: &[VReg]) {
        values.iter().for_each(|&value| self.emit_store(&[value]));
    }
}

pub(super) fn emit_growing_block(generator: &mut Generator) {
    let values = generator.collect_live_values(1, |generator, values| {
        generator.emit_near_and_far_reads(values);
        generator.define_value(generator.target_info.integer_class)
    });
    generator.emit_final_reads(&values);
}

pub(super) fn emit_growing_branches(generator: &mut Generator) {
    let values = generator.collect_live_values(1, |generator, values| {
        generator.emit_if(0.5, |generator| {
            generator.emit_near_and_far_reads(values);
            generator.emit_statements(generator.remaining_size().min(4));
        });
        generator.define_value(generator.target_info.integer_class)
    });
    generator.emit_final_reads(&values);
}

/// The landing pad of each call releases the result of the previous call, and continues at the previous pad's
/// cleanup.
pub(super) fn emit_landing_pads(generator: &mut Generator) {
    let (call_mask, mut previous_cleanup) = (generator.target_info.call_mask, None::<Label>);
    let values = generator.collect_live_values(1, |generator, values| {
        let [landing_pad, cleanup, next] = [(); 3].map(|()| generator.emitter.create_label());
        let flags = InstFlags::USES_FRAME | InstFlags::TERMINATOR;
        generator.emitter.emit("invoke", Inst { call_mask, flags, ..Inst::default() }, Operands::new());
        generator.emitter.add_edge(next, 1.0, true);
        generator.emitter.add_edge(landing_pad, 1e-6, false);
        generator.emitter.start_block(landing_pad);
        generator.emitter.fall_through_to(cleanup);
        if let Some((&value, destination)) = values.last().zip(previous_cleanup.replace(cleanup)) {
            generator.emit_call_with_argument(value, 0, call_mask);
            generator.emitter.emit_jump(destination);
        } else {
            generator.emitter.emit("resume", create_terminator(), Operands::new());
        }
        generator.emitter.start_block(next);
        generator.define_value(generator.target_info.integer_class)
    });
    generator.emit_final_reads(&values);
}
