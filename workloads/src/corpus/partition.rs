//! Partitioning a module's functions into parts of about equal size, largest function first.
//!
//! `llvm-split` would do this by cloning, which reorders use lists and so changes the generated code.
//! `llvm-extract` keeps them, but must be told the functions. Names are assumed to need no escapes, as in C.

use std::cmp::Reverse;

use hashbrown::HashSet;

/// The names of the functions that the text `ir` defines, for each of `part_count` parts. Part 0 is meant to
/// hold the global variables too, so it has every function whose block addresses are taken.
pub(super) fn partition_functions(ir: &str, part_count: usize) -> Vec<Vec<&str>> {
    let pinned: HashSet<&str> = ir.split("blockaddress(@").skip(1).map(parse_name).collect();
    let mut functions = Vec::from_iter(ir.split("\ndefine ").skip(1).filter_map(|definition| {
        let definition = definition.split("\n}").next()?;
        Some((parse_name(definition.split_once('@')?.1), definition.lines().count()))
    }));
    functions.sort_by_key(|&(name, line_count)| (!pinned.contains(name), Reverse(line_count)));
    let (mut parts, mut sizes) = (vec![Vec::new(); part_count], vec![0; part_count]);
    for (name, line_count) in functions {
        let smallest = (0..part_count).min_by_key(|&index| sizes[index]).expect("part_count is not zero");
        let index = if pinned.contains(name) { 0 } else { smallest };
        parts[index].push(name);
        sizes[index] += line_count;
    }
    parts
}

fn parse_name(text: &str) -> &str {
    text.split(['(', ',']).next().unwrap_or_default().trim_matches('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balances_parts_and_keeps_block_addresses_with_the_globals() {
        let define = |name, size| format!("\ndefine void @{name}() {{{}\n}}\n", "\n  inst".repeat(size));
        let functions = [("small", 2), ("large", 9), ("medium", 5), ("dispatch", 1)];
        let ir = "@table = constant ptr blockaddress(@dispatch, %1)\ndeclare void @external()".to_owned()
            + &functions.map(|(name, size)| define(name, size)).concat();
        assert_eq!(partition_functions(&ir, 2), [vec!["dispatch", "medium", "small"], vec!["large"]]);
    }
}
