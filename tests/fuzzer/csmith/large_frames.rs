//! Generates C programs whose frames exceed the range of one addressing mode.
//!
//! Each function has scalars and arrays of random size and alignment. It writes them directly, which LLVM
//! may do through a shared base register, and reads them through their addresses in an opaque callee. So any
//! disagreement about the frame's layout changes the checksum. The programs have no undefined behavior.

use std::fmt::Write;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use workloads::generate::Random;

const PRELUDE: &str = r#"#include <stdio.h>
unsigned long checksum;
__attribute__((noinline, weak)) void mix(const void *address, unsigned long size) {
  for (const unsigned char *byte = address; size--; byte++) checksum = checksum * 1000003 + *byte;
}
"#;
const TYPES: [&str; 6] = ["unsigned char", "unsigned short", "unsigned", "unsigned long", "float", "double"];
/// Array lengths on both sides of each machine's offset ranges.
const MAX_LENGTHS: [u32; 5] = [8, 100, 1000, 10_000, 70_000];
const FUNCTION_COUNT: usize = 4;

pub fn generate_program(seed: u64) -> String {
    let mut random = Random::seed_from_u64(seed);
    let mut program = String::from(PRELUDE);
    for index in 0..FUNCTION_COUNT {
        write_function(&mut program, index, &mut random);
    }
    let entry = FUNCTION_COUNT - 1;
    program
        + &format!(
            "int main(int count, char **arguments) {{\n  f{entry}(count);\n  printf(\"checksum = %lX\\n\", checksum);\n}}\n"
        )
}

/// Writes `f{index}`, which calls the function before it.
fn write_function(out: &mut String, index: usize, random: &mut Random) {
    _ = writeln!(out, "__attribute__((noinline, weak)) void f{index}(unsigned long seed) {{");
    let local_count = random.random_range(4..20);
    let large_index = random.random_range(0..local_count);
    let mut elements = Vec::new();
    for local in 0..local_count {
        let element_type = TYPES.choose(random).expect("there are types");
        let alignment = match random.random_range(0..60) {
            0 => "_Alignas(64) ",
            1..6 => "_Alignas(16) ",
            _ => "",
        };
        if local != large_index && random.random_bool(0.75) {
            _ = writeln!(out, "  {alignment}{element_type} v{local};");
            elements.push(format!("v{local}"));
            continue;
        }
        let max_lengths = &MAX_LENGTHS[if local == large_index { 2..5 } else { 0..3 }];
        let max_length = *max_lengths.choose(random).expect("there are lengths");
        let length = random.random_range(max_length / 2..max_length);
        let dynamic_part = if local != large_index && random.random_bool(0.1) { " + seed % 4" } else { "" };
        _ = writeln!(out, "  {alignment}{element_type} v{local}[{length}{dynamic_part}];");
        let indices = [0, random.random_range(0..length), length - 1];
        elements.extend(indices.map(|index| format!("v{local}[{index}]")));
    }

    // These stay live across the calls, so that callee-saved registers and spill slots share the frame.
    let live_count = random.random_range(0..16);
    for value in 0..live_count {
        _ = writeln!(out, "  unsigned long live{value} = checksum >> {value}; mix(&seed, 1);");
    }
    for round in 0..2 {
        elements.shuffle(random);
        for element in &elements {
            _ = writeln!(out, "  {element} = (seed + {}) % 251;", random.random_range(0..1000));
        }
        if round == 0 && index > 0 {
            _ = writeln!(out, "  f{}(seed + 1);", index - 1);
        }
        for element in &elements {
            _ = writeln!(out, "  mix(&{element}, sizeof {element});");
        }
    }
    for value in 0..live_count {
        _ = writeln!(out, "  checksum = checksum * 31 + live{value};");
    }
    out.push_str("}\n");
}
