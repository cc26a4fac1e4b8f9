//! Finds the function to explain.

use alloc_core::format_suggestion;
use anyhow::{Result, bail};

use crate::input::{Input, Loader};
use crate::names::demangle;

/// Finds the only function in `input` that matches `requested_name`. Returns its file and its index there.
pub fn find_function(loader: &Loader, input: &str, requested_name: Option<&str>) -> Result<(Input, usize)> {
    let (mut first_match, mut matches, mut other_names) = (None, Vec::new(), Vec::new());
    for source in loader.list_sources(input)? {
        let read = loader.read(&source)?;
        let (parsed, mut match_index) = (loader.parse(&read)?, None);
        for index in 0..parsed.function_count() {
            let (name, demangled) = (parsed.function_name(index), demangle(parsed.function_name(index)));
            if requested_name
                .is_none_or(|requested_name| requested_name == name || requested_name == demangled)
            {
                match_index = Some(index);
                matches.push(format!("{name} in {}", source.format_label()));
            } else {
                other_names.push(demangled);
            }
        }
        drop(parsed);
        first_match = first_match.or(match_index.map(|match_index| (read, match_index)));
    }
    match (first_match, requested_name) {
        (Some(first_match), _) if matches.len() == 1 => Ok(first_match),
        (Some(_), None) => {
            bail!("{input} has {} functions; name one with --function, such as {}", matches.len(), matches[0])
        }
        (Some(_), Some(requested_name)) => {
            bail!("`{requested_name}` is ambiguous; name a file and a symbol:\n  {}", matches.join("\n  "))
        }
        (None, Some(requested_name)) if !other_names.is_empty() => {
            let suggestion = format_suggestion(requested_name, other_names.iter().map(String::as_str));
            bail!("{input} has no function `{requested_name}`{suggestion}")
        }
        (None, _) => bail!("{input} has no functions"),
    }
}
