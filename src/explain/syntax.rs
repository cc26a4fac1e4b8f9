//! Edits the text of instructions, in MIR or in the text format, for display.

/// Removes the operands and flags of a MIR instruction that are irrelevant to its allocation. An implicit
/// physical operand stays if `is_relevant` accepts its register's name.
pub fn simplify_mir(text: &str, is_relevant: impl Fn(&str) -> bool) -> String {
    let code = text.split_once(" :: ").map_or(text, |(code, _)| code);
    let (mut kept, mut has_operand) = (String::new(), false);
    for part in code.split(", ") {
        // The first operand has no comma before it, so it shares its part with the opcode.
        let (prefix, operand) = part.split_at(part.find("implicit").unwrap_or(0));
        let implicit_register = operand.strip_prefix("implicit").and_then(|rest| rest.rsplit_once(" $"));
        let is_dropped = implicit_register
            .is_some_and(|(flags, name)| flags.contains("dead") || !is_relevant(name))
            || operand.starts_with("debug-")
            || operand == "$noreg";
        if !is_dropped || !prefix.is_empty() {
            kept.push_str(if has_operand { ", " } else { "" });
            kept.push_str(if is_dropped { prefix } else { part });
            has_operand = !is_dropped;
        }
    }
    ["renamable ", "killed ", "nuw ", "nsw ", "nofpexcept "]
        .iter()
        .fold(kept.trim_end().to_owned(), |text, flag| text.replace(flag, ""))
}

/// Like [`simplify_mir`], but also removes what the input's column already shows.
pub fn simplify_result(text: &str) -> String {
    simplify_mir(text, |_| false).replace("undef ", "").replace("fold ", "").replace("tied ", "")
}

/// An occurrence of `%name.sub_register:class in class` in an instruction's text.
pub struct RegisterToken<'a> {
    /// The name, with its `%`.
    pub name: &'a str,
    /// The name of the sub-register index, or the empty string.
    pub sub_register: &'a str,
    pub is_def: bool,
}

/// Replaces each token of `text` for which `replace` returns a string.
pub fn replace_registers(text: &str, mut replace: impl FnMut(RegisterToken) -> Option<String>) -> String {
    let defs_end = text.find(" = ").unwrap_or(0);
    let find_word_end = |start: usize| {
        let length =
            text[start..].find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        length.map_or(text.len(), |length| start + length)
    };
    let skip_suffix = |start: usize, separator: &str| {
        if text[start..].starts_with(separator) { find_word_end(start + separator.len()) } else { start }
    };
    let (mut result, mut copied_end) = (String::new(), 0);
    for (start, _) in text.match_indices('%') {
        let name_end = find_word_end(start + 1);
        let sub_register_end = skip_suffix(name_end, ".");
        let flags = text[..start].rsplit(',').next().unwrap_or_default();
        let token = RegisterToken {
            name: &text[start..name_end],
            sub_register: text[name_end..sub_register_end].trim_start_matches('.'),
            is_def: start < defs_end || flags.split([' ', '-']).any(|word| word == "def"),
        };
        if let Some(replacement) = replace(token) {
            result.extend([&text[copied_end..start], &replacement]);
            copied_end = skip_suffix(skip_suffix(sub_register_end, ":"), " in ");
        }
    }
    result + &text[copied_end..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn irrelevant_operands_are_removed() {
        let simplify = |text| simplify_mir(text, |name| name == "rdi");
        assert_eq!(
            simplify("%1:gr32 = MOV32rm killed %0, 1, $noreg, 4, $noreg :: (load (s32))"),
            "%1:gr32 = MOV32rm %0, 1, 4"
        );
        assert_eq!(simplify("%2:gr32 = MOV32r0 implicit-def dead $eflags"), "%2:gr32 = MOV32r0");
        assert_eq!(
            simplify("RET implicit $rsp, implicit $rdi, implicit %3"),
            "RET implicit $rdi, implicit %3"
        );
    }

    #[test]
    fn tokens_have_a_name_a_sub_register_and_a_role() {
        let text = "undef %1.sub_8bit:gr32 = OP %12, %bb.3, implicit-def %1";
        let replaced = replace_registers(text, |RegisterToken { name, sub_register, is_def }| {
            (name != "%bb").then(|| format!("<{name} {sub_register} {is_def}>"))
        });
        assert_eq!(replaced, "undef <%1 sub_8bit true> = OP <%12  false>, %bb.3, implicit-def <%1  true>");
    }
}
