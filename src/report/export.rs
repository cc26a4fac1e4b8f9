//! Tables as LaTeX and Markdown. Every cell is escaped, so that it stays text.

use crate::output::GENERATED_MARKER;
use crate::results::table::Table;

fn format_row(cells: &[impl AsRef<str>], escape: fn(char) -> String, separator: &str) -> String {
    let format_cell = |cell: &str| {
        String::from_iter(cell.chars().map(|c| if c.is_control() { " ".into() } else { escape(c) }))
    };
    Vec::from_iter(cells.iter().map(|cell| format_cell(cell.as_ref()))).join(separator)
}

fn escape_latex(character: char) -> String {
    match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        // After `\\`, these would be its arguments.
        '[' | '*' => format!("{{{character}}}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        _ => character.into(),
    }
}

fn escape_markdown(character: char) -> String {
    if r"\`*_[]<>|&~$#".contains(character) { format!("\\{character}") } else { character.into() }
}

/// Formats a `tabular` environment, which needs the booktabs package. The title is a comment.
pub fn format_latex(table: &Table) -> String {
    let alignments = "l".repeat(table.text_columns) + &"r".repeat(table.header.len() - table.text_columns);
    let title = table.title.replace(char::is_control, " ");
    let header = format_row(&table.header, escape_latex, " & ");
    let rows =
        String::from_iter(table.rows.iter().map(|row| format_row(row, escape_latex, " & ") + " \\\\\n"));
    format!(
        "% {GENERATED_MARKER}\n% {title}\n\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{header} \\\\\n\\midrule\n\
         {rows}\\bottomrule\n\\end{{tabular}}\n"
    )
}

pub fn format_markdown(table: &Table) -> String {
    let alignments =
        "| --- ".repeat(table.text_columns) + &"| ---: ".repeat(table.header.len() - table.text_columns);
    let (title, header) =
        (format_row(&[&table.title], escape_markdown, ""), format_row(&table.header, escape_markdown, " | "));
    let rows = String::from_iter(
        table.rows.iter().map(|row| format!("| {} |\n", format_row(row, escape_markdown, " | "))),
    );
    format!("<!-- {GENERATED_MARKER} -->\n\n{title}\n\n| {header} |\n{alignments}|\n{rows}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_characters_stay_text() {
        let mut table = Table::new("Two\nlines:", &["name"], &["gap %"]);
        table.rows.push(vec!["[a_b|\\x]<\n".into(), "1,000".into()]);
        let latex = format_latex(&table);
        assert!(
            latex.contains("% Two lines:\n\\begin{tabular}{lr}\n\\toprule\nname & gap \\% \\\\\n"),
            "{latex}"
        );
        assert!(latex.contains(r"{[}a\_b\textbar{}\textbackslash{}x]\textless{}  & 1,000 \\"), "{latex}");
        assert!(format_markdown(&table).ends_with("| --- | ---: |\n| \\[a\\_b\\|\\\\x\\]\\<  | 1,000 |\n"));
    }
}
