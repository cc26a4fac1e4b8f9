//! Prints, parses and compares pseudorandom documents, rejects truncated ones, and catches panics.

use std::panic;

use json::JsonValue;

struct Generator(u64);

impl Generator {
    fn generate_number(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }

    fn generate_text(&mut self) -> String {
        const WORDS: [&str; 8] = ["spill", "reload", " ", "\"copy\"", "\n", "größe", "\u{1}", "live_range"];
        (0..=self.generate_number(6)).map(|_| WORDS[self.generate_number(8) as usize]).collect()
    }

    fn generate_value(&mut self, depth: u32) -> JsonValue {
        match if depth == 0 { self.generate_number(5) } else { 5 + self.generate_number(2) } {
            0 => JsonValue::Null,
            1 => (self.generate_number(2) == 0).into(),
            2 => self.generate_number(1 << 30).into(),
            3 => (self.generate_number(1 << 30) as f64 / -977.0).into(),
            4 => self.generate_text().into(),
            5 => JsonValue::Array((0..6).map(|_| self.generate_value(depth - 1)).collect()),
            _ => {
                let mut object = json::object::Object::new();
                for _ in 0..8 {
                    object.insert(&self.generate_text(), self.generate_value(depth - 1));
                }
                object.into()
            }
        }
    }
}

fn update_checksum(checksum: u64, text: &str) -> u64 {
    text.bytes().step_by(16).fold(checksum, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let (mut generator, mut checksum, mut error_count, mut panic_count) = (Generator(1), 0, 0, 0);
    for round in 0..60 {
        let document = generator.generate_value(4);
        let text = if round % 2 == 0 { document.dump() } else { document.pretty(2) };
        let parsed = json::parse(&text).expect("the printed document is valid");
        checksum = update_checksum(checksum, &parsed.dump()).wrapping_add((parsed == document).into());
        if let Err(error) = json::parse(&text[..text.floor_char_boundary(text.len() / 3)]) {
            error_count += 1;
            checksum = update_checksum(checksum, &error.to_string());
        }
        // `push` fails on an object, so that unwinding drops the document.
        let result = panic::catch_unwind(move || parsed.clone().push(round).unwrap());
        panic_count += u32::from(result.is_err());
    }
    println!("{error_count} errors, {panic_count} panics, checksum {checksum:016x}");
}
