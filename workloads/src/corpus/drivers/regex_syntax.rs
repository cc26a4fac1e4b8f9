//! Parses pseudorandom regular expressions, prints them, and extracts their literal prefixes.

use regex_syntax::hir::literal::Extractor;

const ATOMS: [&str; 12] = [
    "spill", "re(load|mat)", "[a-f0-9]", "[^x-z&&[:alpha:]]", ".", r"\x41", "(?i-u:copy)", "[α-ω]", "^", r"\.", "(?:a|bc|def)",
    "[z-a]",
];
const SUFFIXES: [&str; 8] = ["", "", "", "*", "+?", "{2,3}", "?", "|"];

fn main() {
    let mut state = 1u64;
    let mut generate_index = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    let (mut checksum, mut literal_count, mut error_count) = (0u64, 0, 0);
    for round in 0..2000 {
        // Only every fourth pattern may contain the last atom, which is invalid.
        let atom_count = ATOMS.len() - usize::from(round % 4 != 0);
        let mut pattern = String::new();
        for index in 0..10 {
            pattern = pattern + ATOMS[generate_index(atom_count)] + SUFFIXES[generate_index(SUFFIXES.len())];
            if index % 4 == 3 {
                pattern = format!("({pattern})");
            }
        }
        let text = match regex_syntax::parse(&pattern) {
            Ok(hir) => {
                literal_count += Extractor::new().extract(&hir).len().unwrap_or(0);
                hir.to_string()
            }
            Err(error) => {
                error_count += 1;
                error.to_string()
            }
        };
        checksum = text.bytes().fold(checksum, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    }
    println!("{error_count} errors, {literal_count} literals, checksum {checksum:016x}");
}
