//! Rematerializable pseudo-instructions that llc expands to several instructions after allocation.
//!
//! Each costs the sum of the instructions that it becomes. For most the opcode decides those. For AArch64's
//! immediates the value does: the forms that LLVM knows are tested from the shortest to the longest.
//!
//! Expansions that depend on the final frame layout, such as a large frame offset, are not known here. Code
//! is assumed to use the small code model, and on AArch64 to reach the stack guard through the GOT.

use alloc_core::RematCost;

use crate::mir::{MirInst, ParsedFunction};
use crate::targets::OpcodeFlags;

const fn build_sequence(cheap_count: u8, plain_count: u8, load_count: u8) -> RematCost {
    RematCost::Sequence([cheap_count, plain_count, load_count])
}

impl ParsedFunction<'_> {
    /// The cost of a rematerializable pseudo-instruction whose opcode flags do not give it.
    pub(super) fn get_expansion_cost(&self, inst: &MirInst) -> Option<RematCost> {
        if !inst.is(OpcodeFlags::REMAT) {
            return None;
        }
        let get_immediate = || self.args(inst).get(1)?.as_immediate().map(i64::cast_unsigned);
        Some(match inst.name {
            // AArch64.
            "MOVi32imm" => get_aarch64_word_cost(get_immediate()? as u32),
            "MOVi64imm" => get_aarch64_immediate_cost(get_immediate()?),
            // ADRP and ADD, with a MOVK between them for a memory tag.
            "MOVaddr" | "MOVaddrBA" | "MOVaddrCP" | "MOVaddrEXT" | "MOVaddrJT" | "MOVaddrTLS" => {
                build_sequence(1, 1 + u8::from(inst.text.contains("aarch64-tagged")), 0)
            }
            // ADRP and LDR; the guard then takes another LDR.
            "LOADgot" => build_sequence(0, 1, 1),
            "LOAD_STACK_GUARD" if self.subtarget.isa().name() == "aarch64" => build_sequence(0, 1, 2),
            // RISC-V: LUI or LI, then one operation. Instruction selection makes a `PseudoMovImm` of no
            // other constant.
            "PseudoMovAddr" | "PseudoMovImm" => build_sequence(1, 1, 0),
            // x86-64, optimized for size: PUSH and POP.
            "MOV32ImmSExti8" | "MOV64ImmSExti8" => build_sequence(0, 1, 1),
            _ => return None,
        })
    }
}

fn get_aarch64_word_cost(value: u32) -> RematCost {
    let is_single = [value as u16, (value >> 16) as u16].into_iter().any(is_fill)
        || is_bitmask(replicate_bits(value.into(), 32));
    if is_single { RematCost::Cheap } else { build_sequence(1, 1, 0) }
}

/// The first instruction and the logical immediates are as cheap as a move. MOVK and shifted operations are not.
fn get_aarch64_immediate_cost(value: u64) -> RematCost {
    let chunks = split_chunks(value);
    let count_chunks = |expected: u16| chunks.iter().filter(|&&chunk| chunk == expected).count();
    // MOVZ or MOVN sets one chunk and fills the others.
    let fill_count = count_chunks(0).max(count_chunks(u16::MAX));
    if fill_count >= 3 || is_bitmask(value) {
        return RematCost::Cheap;
    }
    if fill_count == 2 || is_bitmask_but_for_one_chunk(value) {
        return build_sequence(1, 1, 0);
    }
    if is_union_of_bitmasks(value) || is_union_of_bitmasks(!value) || is_xor_of_bitmasks(value) {
        return build_sequence(2, 0, 0);
    }
    let shifted_xor_count = count_shifted_xor_instructions(value);
    // Each form sets at least two chunks with one instruction, and the others with MOVK.
    let has_equal_halves = value.rotate_left(32) == value;
    let repeats_a_bitmask =
        |&chunk: &u16| count_chunks(chunk) > 1 && is_bitmask(replicate_bits(chunk.into(), 16));
    let ends_run = |chunk: u16| chunk.wrapping_add(1).is_power_of_two();
    let has_both_ends_of_run =
        chunks.iter().any(|&chunk| ends_run(chunk)) && chunks.iter().any(|&chunk| ends_run(!chunk));
    let takes_three =
        fill_count == 1 || has_equal_halves || chunks.iter().any(repeats_a_bitmask) || has_both_ends_of_run;
    let instruction_count = shifted_xor_count.unwrap_or(if takes_three { 3 } else { 4 });
    build_sequence(1, instruction_count - 1, 0)
}

fn split_chunks(value: u64) -> [u16; 4] {
    [0, 16, 32, 48].map(|shift| (value >> shift) as u16)
}

fn is_fill(chunk: u16) -> bool {
    chunk == 0 || chunk == u16::MAX
}

/// The periods that a bitmask immediate can have, in bits.
const PERIODS: [u32; 6] = [2, 4, 8, 16, 32, 64];

/// The union of all rotations of `bits` by multiples of `period`.
fn replicate_bits(bits: u64, period: u32) -> u64 {
    PERIODS
        .into_iter()
        .filter(|&shift| shift >= period)
        .fold(bits, |bits, shift| bits | bits.rotate_left(shift))
}

/// Whether a logical instruction can encode `value`: it has one run of ones in each period.
fn is_bitmask(value: u64) -> bool {
    let run_count = get_run_starts(value).count_ones();
    run_count.is_power_of_two() && value.rotate_left(64 / run_count) == value
}

/// The lowest bit of each run of ones. A run may wrap around.
fn get_run_starts(value: u64) -> u64 {
    value & !value.rotate_left(1)
}

/// Each run of ones in `value`.
fn iterate_runs(value: u64) -> impl Iterator<Item = u64> {
    let starts = get_run_starts(value);
    (0..64).filter(move |bit| starts >> bit & 1 == 1).map(move |start| {
        let rotated = value.rotate_right(start);
        (rotated & !rotated.wrapping_add(1)).rotate_left(start)
    })
}

/// Whether ORR and MOVK build `value`.
fn is_bitmask_but_for_one_chunk(value: u64) -> bool {
    [0, 16, 32, 48].map(|shift| 0xffff << shift).into_iter().any(|chunk: u64| {
        [0, u64::MAX, value.rotate_left(32)].iter().any(|filler| is_bitmask(value & !chunk | filler & chunk))
    })
}

/// Whether two ORRs build `value`: twice, the first uncovered run is repeated as densely as `value` allows.
fn is_union_of_bitmasks(value: u64) -> bool {
    let cover_next_run = |covered: u64| {
        let run = iterate_runs(value).find(|run| run & !covered != 0).unwrap_or(0);
        let mut bitmasks = PERIODS.into_iter().map(|period| replicate_bits(run, period));
        covered | bitmasks.find(|bitmask| bitmask & !value == 0).unwrap_or(run)
    };
    cover_next_run(cover_next_run(0)) == value
}

/// Whether ORR and EOR build `value`. The bitmask with the longer period changes at most two consecutive
/// runs of the other, so one of the first three runs of `value` is a run of that one, or of its complement.
fn is_xor_of_bitmasks(value: u64) -> bool {
    let mut candidates =
        iterate_runs(value).take(3).flat_map(|run| PERIODS.map(|period| replicate_bits(run, period)));
    candidates.any(|bitmask| is_bitmask(bitmask) && is_bitmask(value ^ bitmask))
}

/// The length of the shortest sequence that sets a low word under a high word of ones, and then combines
/// the register with itself, shifted left, by EOR or EON.
fn count_shifted_xor_instructions(value: u64) -> Option<u8> {
    let forms = (17..48).flat_map(|shift| [(shift, 0), (shift, u64::MAX)]);
    let counts = forms.filter_map(|(shift, inversion)| {
        let combined = value ^ inversion;
        let base = (combined ^ combined << shift) | u64::MAX << 32;
        let move_count = if split_chunks(base)[..2].contains(&u16::MAX) { 1 } else { 2 };
        (base ^ base << shift == combined).then_some(move_count + 1)
    });
    counts.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_aarch64_immediate_has_its_instruction_count() {
        for (value, expected) in [
            (0, [1, 0, 0]),
            (0xffff_1234_ffff_ffff, [1, 0, 0]),
            (0x5555_5555_5555_5555, [1, 0, 0]),
            (0x1234_0000_5678, [1, 1, 0]),
            (0x00ff_00ff_1234_00ff, [1, 1, 0]),
            (0x0505_0505_0505_0505, [2, 0, 0]),
            (0x1234_5678_9abc, [1, 2, 0]),
            (0x1234_5678_1234_5678, [1, 2, 0]),
            (0x91d3_a5c7_e2b4_f681, [1, 3, 0]),
        ] {
            assert_eq!(get_aarch64_immediate_cost(value).get_counts(), expected, "{value:#x}");
        }
    }
}
