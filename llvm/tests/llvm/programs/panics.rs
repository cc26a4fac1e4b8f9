//! Catches panics, with code in several codegen units.

use std::collections::BTreeMap;

mod parser {
    #[inline(never)]
    pub fn parse_digit(word: &str) -> u32 {
        word.parse().expect("a digit")
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let mut counts = BTreeMap::new();
    for word in std::hint::black_box("3 1 four 1 5 nine 2 6 5").split(' ') {
        *counts.entry(std::panic::catch_unwind(|| parser::parse_digit(word)).ok()).or_insert(0) += 1;
    }
    println!("{counts:?}");
}
