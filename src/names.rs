//! Formats symbol names and counts for display.

/// Demangles a Rust or C++ symbol. Any other name is returned unchanged.
pub fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let cpp = || cpp_demangle::Symbol::new(name).ok()?.demangle().ok();
    name.starts_with("_Z").then(cpp).flatten().unwrap_or_else(|| name.to_owned())
}

/// Shortens `text` to `limit` characters by eliding its middle, and replaces control characters.
pub fn truncate_middle(text: &str, limit: usize) -> String {
    let chars: Vec<char> = text.chars().map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    if chars.len() <= limit {
        return chars.into_iter().collect();
    }
    let head = limit / 3;
    chars[..head].iter().chain(&['…']).chain(&chars[chars.len() + head + 1 - limit..]).collect()
}

/// Formats `1234567` as `1,234,567`.
pub fn format_count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_rust_and_cpp_but_not_c() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(demangle("_ZN3Foo3barEi"), "Foo::bar(int)");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn truncation_keeps_both_ends() {
        assert_eq!(truncate_middle("abcdefghij", 6), "ab…hij");
    }
}
