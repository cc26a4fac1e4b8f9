//! Insertion of debug values into a generated function.

use alloc_core::debug::{DebugValue, Variable};
use alloc_core::{Function, SubRegIdx, VReg};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Random;

const VARIABLE_COUNT: usize = 6;
/// The number of preceding operands that a debug value chooses from. Some are dead at the debug value.
const OPERAND_WINDOW: usize = 6;

/// Inserts a debug value after each non-terminator with the given `probability`. Instructions do not change.
pub(super) fn add_debug_values(function: &mut Function, probability: f64, seed: u64) {
    if probability == 0.0 {
        return;
    }
    let mut random = Random::seed_from_u64(!seed);
    let mut preceding_operands: Vec<(VReg, SubRegIdx)> =
        function.parameters.iter().map(|&vreg| (vreg, SubRegIdx::WHOLE)).collect();
    for after in function.insts().indices() {
        preceding_operands.extend(
            function
                .operands(after)
                .iter()
                .filter_map(|operand| Some((operand.reg.as_virtual()?, operand.sub))),
        );
        if function.insts()[after].is_terminator() || !random.random_bool(probability) {
            continue;
        }
        let count = *[0, 1, 1, 1, 1, 1, 1, 2].choose(&mut random).unwrap_or(&1);
        let operands = preceding_operands[preceding_operands.len().saturating_sub(OPERAND_WINDOW)..]
            .sample(&mut random, count)
            .copied()
            .collect();
        let variable = random.random_bool(0.9).then(|| Variable::new(random.random_range(0..VARIABLE_COUNT)));
        let expression = u32::from(random.random_bool(0.1));
        function.debug_values.push(DebugValue { after, variable, expression, operands });
    }
}
